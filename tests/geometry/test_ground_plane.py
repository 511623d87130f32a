import numpy as np
import pytest

from edge_tracker.geometry.ground_plane import GroundPlane

# A road that is 10 m wide and 40 m long, in perspective. Its horizon is at y = 0.2.
ROAD_IMAGE_POINTS = [(0.1, 1.0), (0.9, 1.0), (0.6, 0.4), (0.4, 0.4)]
ROAD_POINTS_M = [(0, 0), (10, 0), (10, 40), (0, 40)]
IMAGE_GRID = np.array([(x, y) for x in (0.1, 0.5, 0.9) for y in (0.4, 0.7, 1.0)])


def fit_plane(image_points=ROAD_IMAGE_POINTS, world_points=ROAD_POINTS_M, is_geographic=False, distortion=0.0):
    return GroundPlane(
        image_points, world_points, is_geographic=is_geographic, aspect_ratio=16 / 9, distortion=distortion
    )


def test_intersection_of_diagonals_maps_to_center_of_road():
    assert fit_plane().image_to_ground(np.array([(0.5, 0.52)]))[0] == pytest.approx((5, 20))


def test_points_near_and_above_horizon_map_to_nan():
    assert np.isnan(fit_plane().image_to_ground(np.array([(0.5, 0.201), (0.5, 0.1)]))).all()


@pytest.mark.parametrize("distortion", [0.0, -0.2, 0.2])
def test_ground_to_image_inverts_image_to_ground(distortion):
    plane = fit_plane(distortion=distortion)
    assert plane.ground_to_image(plane.image_to_ground(IMAGE_GRID)) == pytest.approx(IMAGE_GRID)


def test_fit_recovers_distortion_coefficient():
    ground_points_m = fit_plane(distortion=-0.237).image_to_ground(IMAGE_GRID)
    assert fit_plane(IMAGE_GRID, ground_points_m, distortion=None).distortion == pytest.approx(-0.237)


def test_geographic_calibration_spans_antimeridian():
    latlon = np.array([(0, 179.9999), (0, -179.9999), (0.0004, -179.9999), (0.0004, 179.9999)])
    plane = fit_plane(world_points=latlon, is_geographic=True)
    image_points = np.array(ROAD_IMAGE_POINTS)
    # At the equator, a degree is 111,319 m of longitude and 110,574 m of latitude.
    assert plane.image_to_ground(image_points)[2] == pytest.approx((22.264, 44.230), abs=1e-3)
    assert plane.image_to_lonlat(image_points) == pytest.approx(latlon[:, ::-1], abs=1e-9)


@pytest.mark.parametrize(
    ("arguments", "expected_message"),
    [
        ({"image_points": [(0.1, 1), (0.5, 1), (0.9, 1), (0.4, 0.4)]}, "degenerate"),
        ({"world_points": [(0, 0), (10, 0), (0, 40), (10, 40)]}, "swapped"),
        ({"distortion": None}, "at least 6 points"),
    ],
)
def test_invalid_calibration_is_rejected(arguments, expected_message):
    with pytest.raises(ValueError, match=expected_message):
        fit_plane(**arguments)
