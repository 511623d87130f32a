import numpy as np
import pytest

from tests.support.synthetic_tracks import INTERSECTION, make_car, make_pedestrian, make_rectangle, run_scenario

APPROACH_WAYPOINTS = ((0, 550, 950), (4, 550, 550))  # from the arm z1 into the intersection

# Each case is a track and its (origin, destination, turn), or None.
MOVEMENT_CASES = {
    "through": (make_car(*APPROACH_WAYPOINTS, (9, 550, 50)), ("z1", "z3", "through")),
    "right": (make_car(*APPROACH_WAYPOINTS, (8, 950, 550)), ("z1", "z2", "right")),
    "left": (make_car(*APPROACH_WAYPOINTS, (5, 500, 450), (9, 50, 450)), ("z1", "z4", "left")),
    "u-turn": (make_car(*APPROACH_WAYPOINTS, (6, 450, 550), (10, 450, 950)), ("z1", "z1", "u-turn")),
    "cuts across another arm": (
        make_car(*APPROACH_WAYPOINTS, (5, 615, 500), (6, 550, 420), (9, 550, 50)),
        ("z1", "z3", "through"),
    ),
    "waits on the stop line": (
        make_car((0, 550, 950), (3, 550, 600), (70, 550, 600), (76, 550, 50), jitter_pixels=8),
        ("z1", "z3", "through"),
    ),
    "barely inside both arms": (make_car((0, 550, 610), (3, 550, 390)), ("z1", "z3", "through")),
    "just outside both arms": (make_car((0, 550, 570), (3, 550, 430)), ("z1", "z3", "through")),
    "ends just before the destination": (make_car(*APPROACH_WAYPOINTS, (5, 550, 430)), ("z1", "z3", "through")),
    "starts just after the origin": (make_car((0, 570, 450), (5, 50, 450)), ("z2", "z4", "through")),
    "ends in the intersection": (make_car(*APPROACH_WAYPOINTS), ("z1", None, "incomplete")),
    "ends beside another arm": (make_car((0, 585, 950), (4, 585, 500)), ("z1", None, "incomplete")),
    "ends in the origin": (make_car((0, 550, 950), (2, 550, 750)), ("z1", None, "incomplete")),
    "starts in the intersection": (make_car((0, 550, 500), (4, 550, 50)), (None, "z3", "incomplete")),
    "only in the intersection": (make_car((0, 450, 500), (2, 550, 500)), (None, None, "incomplete")),
    "parked": (make_car((0, 550, 800), (60, 550, 800), jitter_pixels=4), None),
    "on another street": (make_car((0, 50, 50), (4, 250, 50)), None),
    "pedestrian crosses": (make_pedestrian((0, 350, 650), (20, 650, 650)), ("c1", "c2", "crossing")),
    "pedestrian crosses diagonally": (make_pedestrian((0, 350, 650), (30, 650, 350)), ("c1", "c3", "diagonal")),
    "pedestrian stays on the sidewalk": (make_pedestrian((0, 350, 900), (20, 350, 650), (40, 50, 650)), None),
    "pedestrian returns to the origin": (make_pedestrian((0, 350, 650), (9, 450, 650), (18, 350, 650)), None),
    "pedestrian ends in the road": (make_pedestrian((0, 350, 650), (10, 500, 650)), ("c1", None, "incomplete")),
    "pedestrian starts in the road": (make_pedestrian((0, 500, 650), (10, 650, 650)), (None, "c2", "incomplete")),
}


def count_movements(track, intersection=INTERSECTION, **settings):
    return run_scenario(track, intersection=intersection, **settings).get_totals("movement", "from", "to", "turn")


@pytest.mark.parametrize("batch_seconds", [0.2, 1.2, 20])
@pytest.mark.parametrize(("track", "expected"), MOVEMENT_CASES.values(), ids=MOVEMENT_CASES)
def test_movement_has_the_expected_origin_destination_and_turn(track, expected, batch_seconds):
    assert count_movements(track, batch_seconds=batch_seconds) == ({expected: 1} if expected else {})


def test_pedestrian_that_crosses_two_roads_has_two_movements():
    pedestrian = make_pedestrian((0, 350, 650), (20, 650, 650), (40, 650, 350))
    assert count_movements(pedestrian) == {("c1", "c2", "crossing"): 1, ("c2", "c3", "crossing"): 1}


def test_movement_is_detected_between_thin_arms():
    arms = {
        "s": make_rectangle(0.4, 0.6, 0.6, 0.63),
        "e": make_rectangle(0.6, 0.4, 0.63, 0.6),
        "n": make_rectangle(0.4, 0.37, 0.6, 0.4),
    }
    car = make_car(*APPROACH_WAYPOINTS, (8, 950, 550))
    assert count_movements(car, fps=3, intersection={"arms": arms}) == {("s", "e", "right"): 1}


@pytest.mark.parametrize(
    ("quarter_turns", "destination", "turn"), [(1, "z2", "right"), (3, "z4", "left"), (4, "z1", "u-turn")]
)
def test_movement_is_detected_on_a_roundabout(quarter_turns, destination, turn):
    angles = np.linspace(0.3, quarter_turns * np.pi / 2 - 0.3, 20)
    circle_waypoints = [(4 + 2 * angle, 500 + 95 * np.sin(angle), 500 + 95 * np.cos(angle)) for angle in angles]
    exit_angle = quarter_turns * np.pi / 2 - 0.05
    exit_waypoint = (8 + 2 * angles[-1], 500 + 450 * np.sin(exit_angle), 500 + 450 * np.cos(exit_angle))
    car = make_car((0, 530, 950), *circle_waypoints, exit_waypoint)
    assert count_movements(car) == {("z1", destination, turn): 1}
