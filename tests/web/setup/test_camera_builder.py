import pytest

from edge_tracker.config import CameraConfig
from edge_tracker.web.setup.camera_builder import build_camera
from edge_tracker.web.setup.shapes import Shape, ShapeSet

SQUARE = [(0.2, 0.2), (0.8, 0.2), (0.8, 0.8), (0.2, 0.8)]
CROSSED_SQUARE = [(0.2, 0.2), (0.8, 0.8), (0.8, 0.2), (0.2, 0.8)]
METRIC_POSITIONS = [("0", "0"), ("7,5", "0"), ("7,5", "10"), ("0", "10")]
GEOGRAPHIC_POSITIONS = [("51.5", "0"), ("51.5", "0.0002"), ("51.4999", "0.0002"), ("51.4999", "0")]


def build_with_shapes(shapes, units="metres"):
    shape_set = ShapeSet.from_camera(CameraConfig()).model_copy(update={"shapes": shapes, "units": units})
    return build_camera(shape_set, CameraConfig())


def make_calibration_points(positions):
    return [
        Shape(type="calibration-point", points=[point], position=position)
        for point, position in zip(SQUARE, positions, strict=True)
    ]


def test_positions_in_selected_unit_are_accepted():
    metric_camera = build_with_shapes(make_calibration_points(METRIC_POSITIONS)).camera
    geographic_camera = build_with_shapes(make_calibration_points(GEOGRAPHIC_POSITIONS), "degrees").camera
    assert metric_camera.calibration.points[2].metres == (7.5, 10)
    assert geographic_camera.calibration.points[2].latlon == (51.4999, 0.0002)


@pytest.mark.parametrize(("positions", "units"), [(METRIC_POSITIONS, "degrees"), (GEOGRAPHIC_POSITIONS, "metres")])
def test_positions_in_other_unit_are_refused(positions, units):
    [error] = build_with_shapes(make_calibration_points(positions), units).errors
    assert "implausible scale" in error


@pytest.mark.parametrize(
    ("fields", "expected_message"),
    [
        ({"type": "zone", "name": "Main St."}, "Zone “Main St.”: a name cannot end with “.”"),
        ({"type": "mask", "points": CROSSED_SQUARE}, "Mask 1: its outline crosses itself"),
        ({"type": "exclude", "points": [(0, 0), (0.5, 0.5), (1, 1)]}, "Exclude 1: the polygon has no area"),
        ({"type": "arm", "name": "a", "incoming_edge": "a b"}, "Arm “a”: a SUMO edge id must not"),
        ({"type": "line", "name": "a", "points": SQUARE[:2], "forward_name": "N/S"}, "Direction “N/S” of line “a”"),
    ],
)
def test_error_names_the_shape(fields, expected_message):
    [error] = build_with_shapes([Shape(**{"points": SQUARE, **fields})]).errors
    assert error.startswith(expected_message)


def test_saved_self_intersecting_mask_is_kept():
    camera = CameraConfig(masks=[CROSSED_SQUARE])
    assert build_camera(ShapeSet.from_camera(camera), camera) == (camera, [], [])
