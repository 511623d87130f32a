"""Privacy guard: a message can hold only bounded numbers, enums, timestamps, ids and configured names."""

import json
import math
from typing import Annotated, Any, get_args

import pytest
from pydantic import ConfigDict, Field, ValidationError, create_model

from edge_tracker.datatypes.classes import CLASS_NAMES
from edge_tracker.protocol import schema
from edge_tracker.protocol.receipts import Receipt

NAME_PATTERN = "^[^/+#]{1,64}$"
# The only fields that may hold configured text, with the pattern of each.
CONFIGURED_TEXT_PATTERNS = {
    **dict.fromkeys(("sensor", "camera", "name", "from", "to", "zones", "forward_name", "backward_name"), NAME_PATTERN),
    **dict.fromkeys(("sumo_in", "sumo_out"), r"""^[^\x00-\x20\x7f|\\;,'"<>&]{1,128}$"""),
    "title": r"^[^\x00-\x1f\x7f]{1,120}$",
}
# Adding a pattern here allows the device to publish a new kind of text.
ALLOWED_PATTERNS = {
    "^[0-9a-f]{32}$",
    "^[0-9a-f]{16}$",
    r"^[0-9]{1,4}(\.[0-9]{1,4}){0,3}$",
    r"^[1-8][1-8][vp]\+?$",
}
MAX_NESTED_ARRAY_ITEMS = 2  # a point; anything longer could be a row of pixels

LIVE_PAYLOAD = {"id": "a" * 32, "sensor": "Zürich", "camera": "north", "time": 0, "positions": []}


def find_unsafe_fields(model):
    """Return a description of each field of `model` that could hold an image or free text."""
    json_schema = model.model_json_schema()
    return list(check_node(json_schema, model.__name__, json_schema.get("$defs", {})))


def check_node(node, field_name, definitions):
    node_type = node.get("type")
    if "$ref" in node:
        yield from check_node(definitions[node["$ref"].removeprefix("#/$defs/")], field_name, definitions)
    elif "anyOf" in node or "oneOf" in node:
        for alternative in node.get("anyOf", []) + node.get("oneOf", []):
            yield from check_node(alternative, field_name, definitions)
    elif node_type == "object":
        if node.get("additionalProperties") is not False:
            yield f"{field_name}: arbitrary keys"
        for property_name, property_node in node.get("properties", {}).items():
            yield from check_node(property_node, property_name, definitions)
    elif node_type == "array":
        if node.get("maxItems", math.inf) > schema.MAX_ROWS:
            yield f"{field_name}: unbounded array"
        for item_node in node.get("prefixItems") or [node["items"]]:
            if item_node.get("type") == "array" and item_node.get("maxItems", math.inf) > MAX_NESTED_ARRAY_ITEMS:
                yield f"{field_name}: two-dimensional array"
            yield from check_node(item_node, field_name, definitions)
    elif "const" in node or "enum" in node or node.get("format") == "date-time":
        return
    elif node_type in ("integer", "number"):
        if "minimum" not in node or "maximum" not in node:
            yield f"{field_name}: unbounded number"
    elif node_type == "string":
        is_configured_text = (field_name, node.get("pattern")) in CONFIGURED_TEXT_PATTERNS.items()
        if not is_configured_text and node.get("pattern") not in ALLOWED_PATTERNS:
            yield f"{field_name}: bytes or free text"
    elif node_type not in ("boolean", "null"):
        yield f"{field_name}: untyped"


def find_leaf_classes(model):
    if not model.__subclasses__():
        return [model]
    return [leaf for subclass in model.__subclasses__() for leaf in find_leaf_classes(subclass)]


@pytest.mark.parametrize("model", schema.MESSAGE_MODELS.values())
def test_message_model_has_no_unsafe_field(model):
    assert find_unsafe_fields(model) == []


def test_message_models_lists_every_message_class():
    models = {model for model in find_leaf_classes(schema.Message) if model.__module__.startswith("edge_tracker")}
    assert models <= set(schema.MESSAGE_MODELS.values())


@pytest.mark.parametrize(
    "field_type",
    [
        bytes,
        str,
        Annotated[str, Field(max_length=64)],
        Annotated[str, Field(pattern="^[A-Za-z0-9+/=]*$")],
        schema.Name,
        schema.Title,
        Any,
        int,
        dict[str, schema.Count],
        tuple[schema.Share, ...],
        Annotated[list[Annotated[list[schema.Share], Field(max_length=64)]], Field(max_length=64)],
        create_model("Nested", __base__=schema.StrictModel, thumbnail=(bytes | None, None)),
        create_model("Extensible", __config__=ConfigDict(extra="allow")),
    ],
)
def test_guard_detects_injected_unsafe_field(field_type):
    model = create_model("Injected", __base__=schema.Track, snapshot=(field_type, ...))
    assert find_unsafe_fields(model) != []


def test_published_json_schema_matches_models(pytestconfig):
    """To regenerate the file: python -m scripts.message_schema"""
    published_path = pytestconfig.rootpath / "docs" / "messages.schema.json"
    assert json.loads(published_path.read_text()) == schema.build_json_schema()


def test_road_user_values_match_class_names():
    assert get_args(schema.RoadUser) == tuple(CLASS_NAMES)


def test_message_topic_contains_sensor_and_camera():
    assert schema.Live.model_validate(LIVE_PAYLOAD).topic == "edge-tracker/Zürich/north/live"


@pytest.mark.parametrize(
    "invalid_fields", [{"crop": "AAAA"}, {"camera": "a/b"}, {"id": "hello"}, {"id": "a" * 32 + "\n"}, {"schema": 2}]
)
def test_message_rejects_invalid_field(invalid_fields):
    with pytest.raises(ValidationError):
        schema.Live.model_validate(LIVE_PAYLOAD | invalid_fields)


def test_receipt_has_no_unsafe_field():
    assert find_unsafe_fields(Receipt) == []
