import re

import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from edge_tracker.web.setup.yaml_editor import update_value

KEY_PATH = ("cameras", "north", "edited")
seeded_settings = settings(max_examples=100, derandomize=True, database=None, deadline=None)

# Includes names that YAML reads as another type unless they are quoted.
names = st.sampled_from(["curb", "gate-2", "Café gate", "no", "null", "0123", "1_0", "A&B, O'Hare", "a: b"])
coordinates = st.integers(0, 10_000).map(lambda value: value / 10_000)
polygons = st.lists(st.lists(coordinates, min_size=2, max_size=2), min_size=1, max_size=8)
named_polygons = st.dictionaries(names, polygons, min_size=1, max_size=3)
nested_polygons = st.dictionaries(st.sampled_from(["arms", "corners"]), named_polygons, min_size=1)
values = st.none() | names | polygons | named_polygons | nested_polygons


def build_document(value):
    camera = {"source": "a.mp4", "fps": 5}
    if value is not None:
        camera = {"source": "a.mp4", "edited": value, "fps": 5}
    return {"sensor_id": "pole", "cameras": {"north": camera, "south": {"edited": [1, 2]}}, "health_seconds": 60}


@st.composite
def generate_files(draw):
    """Return the value at KEY_PATH and a YAML text that contains it, in a random style and with random comments."""
    value = draw(values)
    text = yaml.safe_dump(
        build_document(value),
        default_flow_style=draw(st.sampled_from([False, None, True])),  # block, mixed or flow
        indent=draw(st.sampled_from([2, 4])),
        width=10_000,
        allow_unicode=True,
        sort_keys=draw(st.booleans()),
    )
    rng = draw(st.randoms(use_true_random=True))
    lines = []
    for line_index, line in enumerate(text.splitlines()):
        if rng.random() < 0.2:
            lines.append(f"# above {line_index}")
        lines.append(f"{line}  # after {line_index}" if rng.random() < 0.2 else line)
    return value, "\n".join(lines) + draw(st.sampled_from(["\n", ""]))


def find_comments(text):
    """Return the generated comments in order. Deleting a key may move two of them onto one line."""
    return re.findall(r"# (?:above|after) \d+", text)


def is_subsequence(expected_items, items):
    remaining_items = iter(items)
    return all(item in remaining_items for item in expected_items)


@seeded_settings
@given(generate_files(), values)
def test_update_changes_only_target_value_and_keeps_comments(file, new_value):
    old_value, text = file
    edited_text = update_value(text, KEY_PATH, old_value, new_value)
    assert yaml.safe_load(edited_text) == build_document(new_value)
    assert find_comments(edited_text) == find_comments(text)


@seeded_settings
@given(generate_files(), values)
def test_update_keeps_block_lines_of_other_keys(file, new_value):
    old_value, text = file
    other_key_pattern = re.compile(r" *(sensor_id|source|fps|south|health_seconds):")
    other_lines = [line for line in text.splitlines() if other_key_pattern.match(line)]
    assert is_subsequence(other_lines, update_value(text, KEY_PATH, old_value, new_value).splitlines())


@seeded_settings
@given(st.lists(values, min_size=1, max_size=4))
def test_updates_followed_by_deletion_restore_original_text(new_values):
    original_text = "cameras:\n    north:  # by the library\n        fps: 5\n\n    # spare\n    south: {}\n"
    text = original_text
    old_value = None
    for new_value in [*new_values, None]:
        text = update_value(text, KEY_PATH, old_value, new_value)
        assert yaml.safe_load(text)["cameras"]["north"].get("edited") == new_value
        old_value = new_value
    assert text == original_text


@pytest.mark.parametrize("text", ["", "# no keys yet", "cameras:\n", "cameras: {}\n", "cameras:\n  north:\n"])
def test_update_creates_missing_parent_mappings(text):
    edited_text = update_value(text, KEY_PATH, None, [1, 2])
    assert yaml.safe_load(edited_text) == {"cameras": {"north": {"edited": [1, 2]}}}


def test_update_rejects_path_through_alias():
    text = "cameras:\n  south: &shared {fps: 5}\n  north: *shared\n"
    with pytest.raises(ValueError, match="'north' is a YAML alias"):
        update_value(text, KEY_PATH, None, [1, 2])


@pytest.mark.parametrize("text", ["arms: {a: 1}\n", "arms: {a: 1,}\n", "x: &x 1\narms: {a: *x  # first\n}\n"])
def test_new_key_is_last_in_flow_mapping(text):
    new_text = update_value(text, ("arms",), {"a": 1}, {"a": 1, "b": 2})
    assert list(yaml.safe_load(new_text)["arms"].items()) == [("a", 1), ("b", 2)]


def test_number_sign_in_replaced_string_is_not_a_comment():
    assert update_value('title: "Site #4"  # kept\n', ("title",), "Site #4", "Mill") == "title: Mill  # kept\n"
