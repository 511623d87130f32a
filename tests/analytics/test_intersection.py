import numpy as np
import pytest

from edge_tracker.analytics.intersection import IntersectionArms
from tests.support.synthetic_tracks import ARMS, FRAME_SIZE, run_scenario

HOMOGRAPHIES = {
    "overhead": np.eye(3),
    "oblique": np.array([[1, 0.6, 0], [0.1, 0.35, 0], [0.2, -0.7, 1]]),
}


def make_radial_arms(*angles_degrees, lengths=None):
    """Return (4, 2) rectangles that point away from the origin, at angles counterclockwise from the bottom."""
    arms = []
    for angle_degrees, length in zip(angles_degrees, lengths or [0.4] * len(angles_degrees), strict=True):
        vertices = np.array([-0.06 + 0.12j, 0.06 + 0.12j, 0.06 + length * 1j, -0.06 + length * 1j])
        vertices *= np.exp(-1j * np.radians(angle_degrees))
        arms.append(np.column_stack([vertices.real, vertices.imag]))
    return arms


def project_to_frame(vertices, homography):
    projected = np.column_stack([vertices, np.ones(len(vertices))]) @ homography.T
    return 0.5 + projected[:, :2] / projected[:, 2:] / 2


@pytest.mark.parametrize("homography", HOMOGRAPHIES.values(), ids=HOMOGRAPHIES)
@pytest.mark.parametrize(
    ("arm_polygons", "expected_turns"),
    [
        (make_radial_arms(0, 90, 180, 270), ["right", "through", "left"]),
        (make_radial_arms(0, 55, 180, 235), ["right", "through", "left"]),
        (make_radial_arms(0, 90, 270), ["right", "left"]),
        (make_radial_arms(0, 90, 180, lengths=[0.15, 0.5, 0.15]), ["right", "through"]),
        (make_radial_arms(0, 180, 270), ["through", "left"]),
        (make_radial_arms(0, 70, 125, 180, 270), ["right", "right", "through", "left"]),
    ],
)
def test_turn_names_are_independent_of_perspective(arm_polygons, expected_turns, homography):
    polygons = {f"a{index}": project_to_frame(polygon, homography) for index, polygon in enumerate(arm_polygons)}
    arms = IntersectionArms(polygons, (1920, 1080))
    assert [arms.get_turn(0, destination) for destination in range(len(polygons))] == ["u-turn", *expected_turns]


def test_short_arm_that_widens_outward_has_the_correct_direction():
    widening_arm = [[0.62, 0.42], [0.66, 0.33], [0.66, 0.67], [0.62, 0.58]]
    arms = IntersectionArms({"s": ARMS["z1"], "e": widening_arm, "w": ARMS["z4"]}, FRAME_SIZE)

    assert arms.compute_bearings() == pytest.approx([180, 70, 280], abs=25)
    assert arms.get_turn(2, 1) == "through"
    assert arms.get_turn(0, 1) == "right"


def test_layout_numbers_arms_by_trailing_digit_and_has_their_bearings():
    published = run_scenario(duration_seconds=1, intersection={"arms": dict(reversed(ARMS.items()))})
    arms = published.get_payloads("counts")[0]["layout"]["arms"]

    assert {arm["name"]: arm["number"] for arm in arms} == {"z1": 1, "z2": 2, "z3": 3, "z4": 4}
    assert {arm["name"]: arm["bearing"] % 360 for arm in arms} == {"z1": 180, "z2": 90, "z3": 0, "z4": 270}
