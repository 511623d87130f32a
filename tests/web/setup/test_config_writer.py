import stat

import pytest

from edge_tracker.config import load_config
from edge_tracker.errors import UserError
from edge_tracker.web.setup.camera_builder import build_camera
from edge_tracker.web.setup.config_writer import list_renames, save_geometry
from edge_tracker.web.setup.shapes import ShapeSet, dump_geometry

CONFIG_TEXT = """# The library.
sensor_id: 0123
cameras:
  north:
    source: rtsp://192.0.2.1/a   # sub-stream
    lines:
      # Both lanes.
      curb: [[0.1, 0.7], [0.9, 0.7]]  # surveyed
      old: [[0, 0], [1, 1]]
    # More to come.
"""
NEW_GEOMETRY = {"lines": {"curb": [[0.1, 0.7], [0.9, 0.7]], "no": [[0.5, 0.0], [0.5, 1.0]]}}
EDITED_CONFIG_TEXT = CONFIG_TEXT.replace("old: [[0, 0], [1, 1]]", '"no": [[0.5, 0.0], [0.5, 1.0]]')


def load_geometry(config_paths):
    return dump_geometry(load_config(*config_paths).cameras["north"])


def replace_geometry(config_paths, new_geometry):
    save_geometry(config_paths, "north", load_geometry(config_paths), new_geometry, source=None)


@pytest.fixture
def config_path(tmp_path):
    path = tmp_path / "site.yaml"
    path.write_text(CONFIG_TEXT)
    return path


@pytest.mark.parametrize(("encoding", "line_ending"), [("utf-8", "\n"), ("utf-8-sig", "\r\n")])
def test_save_preserves_all_other_bytes(config_path, encoding, line_ending):
    config_path.write_text(CONFIG_TEXT, encoding=encoding, newline=line_ending)
    replace_geometry([config_path], NEW_GEOMETRY)
    assert config_path.read_bytes() == EDITED_CONFIG_TEXT.replace("\n", line_ending).encode(encoding)


def test_save_preserves_mode_and_symbolic_link(config_path, tmp_path):
    config_path.chmod(0o640)
    link_path = tmp_path / "link.yaml"
    link_path.symlink_to(config_path)

    replace_geometry([link_path], NEW_GEOMETRY)

    assert config_path.read_text() == EDITED_CONFIG_TEXT
    assert stat.S_IMODE(config_path.stat().st_mode) == 0o640
    assert link_path.is_symlink()
    assert set(tmp_path.iterdir()) == {config_path, link_path}


def test_save_rejects_deleting_shape_of_earlier_file(config_path, tmp_path):
    override_path = tmp_path / "override.yaml"
    override_path.write_text("sensor_id: other\n")
    with pytest.raises(UserError, match="earlier file"):
        replace_geometry([config_path, override_path], NEW_GEOMETRY)
    assert override_path.read_text() == "sensor_id: other\n"


def test_save_rejects_changing_anchor_that_another_camera_uses(config_path):
    text = "cameras:\n  north:\n    lines: &shared\n      curb: [[0, 0], [1, 1]]\n  south:\n    lines: *shared\n"
    config_path.write_text(text)
    with pytest.raises(UserError, match="anchor"):
        replace_geometry([config_path], NEW_GEOMETRY)
    assert config_path.read_text() == text


def test_save_rejects_file_changed_since_it_was_loaded(config_path):
    with pytest.raises(UserError, match="changed since"):
        save_geometry([config_path], "north", old_geometry={}, new_geometry=NEW_GEOMETRY, source=None)
    assert config_path.read_text() == CONFIG_TEXT


@pytest.mark.parametrize("camera_name", ["north", "mast"])
@pytest.mark.parametrize(
    "initial_text",
    ["cameras:\n  north: {source: a.mp4}\n", '{"cameras": {"north": {"fps": 5}}}', CONFIG_TEXT],
    ids=["flow style", "JSON", "block style"],
)
def test_all_shape_types_round_trip_through_page_and_file(config_path, pytestconfig, camera_name, initial_text):
    camera = load_config(pytestconfig.rootpath / "configs/junction.yaml").cameras[camera_name]
    shape_set = ShapeSet.model_validate_json(ShapeSet.from_camera(camera).model_dump_json())
    rebuilt_camera, errors, remaining_steps = build_camera(shape_set, camera)
    assert errors + remaining_steps == []

    config_path.write_text(initial_text)
    replace_geometry([config_path], dump_geometry(rebuilt_camera))
    assert load_geometry([config_path]) == dump_geometry(camera)

    replace_geometry([config_path], {})
    assert load_geometry([config_path]) == {}


JUNCTION_TEXT = """cameras:
  north:
    intersection:
      arms:
        # By the bank.
        a: [[0, 0], [0.2, 0], [0, 0.2]]  # one way
        b: [[1, 0], [0.8, 0], [1, 0.2]]
        c: [[1, 1], [0.8, 1], [1, 0.8]]
        d: [[0, 1], [0.2, 1], [0, 0.8]]
      compass: {a: N, b: E}
"""


def rename_arms(config_path, new_names, removed_name=None):
    camera = load_config(config_path).cameras["north"]
    shape_set = ShapeSet.from_camera(camera)
    shape_set.shapes = [shape for shape in shape_set.shapes if shape.name != removed_name]
    for shape in shape_set.shapes:
        shape.saved_name = shape.name
        shape.name = new_names.get(shape.name, shape.name)
    new_geometry = dump_geometry(build_camera(shape_set, camera).camera)
    save_geometry([config_path], "north", dump_geometry(camera), new_geometry, renames=list_renames(shape_set))


def test_rename_changes_only_the_name(config_path):
    config_path.write_text(JUNCTION_TEXT)
    rename_arms(config_path, {"a": "Main St"})
    assert config_path.read_text() == JUNCTION_TEXT.replace("a: ", '"Main St": ')


def test_two_arms_can_swap_names(config_path):
    config_path.write_text(JUNCTION_TEXT)
    rename_arms(config_path, {"a": "b", "b": "a"})
    expected_text = JUNCTION_TEXT.replace("a: ", "x: ").replace("b: ", "a: ").replace("x: ", "b: ")
    assert config_path.read_text() == expected_text


def test_arm_can_take_name_of_removed_arm(config_path):
    config_path.write_text(JUNCTION_TEXT)
    rename_arms(config_path, {"a": "b"}, removed_name="b")
    intersection = load_config(config_path).cameras["north"].intersection
    assert list(intersection.arms) == ["b", "c", "d"]
    assert intersection.arms["b"][0] == (0, 0)
    assert intersection.compass == {"b": "N"}
