"""The ground plane that CalibrationConfig fits, against an independent model of a camera on a pole."""

import numpy as np
import pytest
from pydantic import ValidationError

from edge_tracker.config.geometry import CalibrationConfig
from tests.support.synthetic_tracks import make_rectangle

CALIBRATION_POINTS_M = [[-11, 11], [11, 11], [25, 40], [-25, 40], [0, 10], [0, 50], [-14, 20], [9, 24]]
IMAGE_SQUARE = make_rectangle(0.1, 0.1, 0.9, 0.9)
GROUND_SQUARE_M = make_rectangle(0, 0, 9, 9)
COLLINEAR_IMAGE_POINTS = [[0.1, 0.1], [0.5, 0.5], [0.9, 0.9], [0.1, 0.9]]


def project_to_image(ground_points_m, distortion=0.0):
    """Return fractions of a 16:9 frame. The lens images at r a point that belongs at r / (1 + distortion * r²)."""
    x, y = np.array(ground_points_m, float).T
    undistorted = (x + 1j * (12 - 0.6 * y)) / (y + 6)
    distorted = undistorted
    for _ in range(100):  # fixed-point iteration
        distorted = undistorted * (1 + distortion * abs(distorted) ** 2)
    return np.column_stack([distorted.real / 16, distorted.imag / 9]) * np.hypot(16, 9) / 2 + 0.5


def fit_ground_plane(image_points, world_points, world_key="metres", **settings):
    points = [
        {"image": list(image_point), world_key: list(world_point)}
        for image_point, world_point in zip(image_points, world_points, strict=True)
    ]
    return CalibrationConfig.model_validate({"points": points, **settings}).fit_ground_plane(16 / 9)


@pytest.mark.parametrize(("distortion", "configured_distortion"), [(0, 0), (-0.25, -0.25), (-0.25, "fit")])
def test_ground_plane_maps_held_out_points_through_a_wide_lens(distortion, configured_distortion):
    image_points = project_to_image(CALIBRATION_POINTS_M, distortion)
    ground_plane = fit_ground_plane(image_points, CALIBRATION_POINTS_M, distortion=configured_distortion)
    held_out_points_m = np.array([[3, 15], [-8, 33]])
    held_out_image_points = project_to_image(held_out_points_m, distortion)

    assert ground_plane.rms_error_m < 0.02
    assert ground_plane.image_to_ground(held_out_image_points) == pytest.approx(held_out_points_m, abs=0.03)
    assert ground_plane.ground_to_image(held_out_points_m) == pytest.approx(held_out_image_points, abs=0.001)


def test_unmodeled_distortion_raises_the_rms_error():
    assert fit_ground_plane(project_to_image(CALIBRATION_POINTS_M, -0.25), CALIBRATION_POINTS_M).rms_error_m > 0.2


@pytest.mark.parametrize("longitude", [10.0, 179.9995])
def test_geographic_calibration_has_the_wgs84_scale(longitude):
    """At 60 degrees north, a degree is 111,412 m northward and 55,800 m eastward."""
    image_points = make_rectangle(0, 0, 1, 1)
    latlon_points = [[60 - y / 1000, (longitude + x / 1000 + 180) % 360 - 180] for x, y in image_points]
    ground_plane = fit_ground_plane(image_points, latlon_points, "latlon")
    bottom_right = np.ones((1, 2))

    assert ground_plane.image_to_ground(bottom_right)[0] == pytest.approx([55.8, -111.41], abs=0.01)
    assert ground_plane.image_to_lonlat(bottom_right)[0] == pytest.approx(latlon_points[2][::-1], abs=1e-7)


@pytest.mark.parametrize(
    ("image_points", "world_points", "expected_message"),
    [
        (COLLINEAR_IMAGE_POINTS, [[0, 0], [5, 5], [9, 9], [0, 9]], "degenerate"),
        (COLLINEAR_IMAGE_POINTS, GROUND_SQUARE_M, "degenerate"),
        (IMAGE_SQUARE, [[0, 0], [1, 0], [2, 0], [3, 0]], "degenerate"),
        (IMAGE_SQUARE, [[0, 0]] * 4, "degenerate"),
        ([[0.5, 0.5]] * 4, GROUND_SQUARE_M, "degenerate"),
        (IMAGE_SQUARE, [[0, 0], [9, 0], [0, 9], [9, 9]], "two swapped"),
        (IMAGE_SQUARE[:3], GROUND_SQUARE_M[:3], "at least 4"),
    ],
)
def test_calibration_config_rejects_points_that_determine_no_plane(image_points, world_points, expected_message):
    with pytest.raises(ValidationError, match=expected_message):
        fit_ground_plane(image_points, world_points)


def test_long_narrow_road_is_not_degenerate():
    road_m = make_rectangle(-1.75, 12, 1.75, 112)
    assert fit_ground_plane(project_to_image(road_m), road_m).rms_error_m < 0.01
