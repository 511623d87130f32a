"""Decodes the `speeds` and `line_speeds` of `counts` messages.

A year has over half a million of them, and pydantic models would double the report's time. These structs repeat the
constraints of `schema.Speeds` and `schema.LineSpeeds`, and a test compares the two.
"""

from __future__ import annotations

from functools import lru_cache
from typing import Annotated, Literal, get_args

from msgspec import Meta, Raw, Struct, field
from msgspec.json import Decoder
from pydantic import TypeAdapter

from edge_tracker.protocol import schema
from edge_tracker.protocol.parsing import decode_json, translate_validation_errors

Count = Annotated[int, Meta(ge=0, le=schema.MAX_EXACT_INTEGER)]
Kmh = Annotated[float, Meta(ge=0, le=schema.MAX_SPEED_KMH)]
SpeedKey = tuple[str | None, str | None, str]  # line name, direction and class name; the whole view has no line


class SpeedSample(Struct, forbid_unknown_fields=True, gc=False):
    """The speeds of one class in one bin."""

    class_name: schema.RoadUser = field(name="class")
    sample_count: Count = field(name="n")
    mean_kmh: Kmh
    p85_kmh: Kmh
    step_kmh: Literal[1, 5]
    histogram: Annotated[tuple[Count, ...], Meta(max_length=schema.MAX_SPEED_KMH + 1)]

    @property
    def key(self) -> SpeedKey:
        return None, None, self.class_name


class LineSpeedSample(SpeedSample):
    name: str
    direction: schema.Direction

    @property
    def key(self) -> SpeedKey:
        return self.name, self.direction, self.class_name


_NAME_ADAPTER: TypeAdapter[str] = TypeAdapter(schema.Name)
_SPEEDS_DECODER = Decoder(Annotated[list[SpeedSample], Meta(max_length=len(get_args(schema.RoadUser)))])
_LINE_SPEEDS_DECODER = Decoder(Annotated[list[LineSpeedSample], Meta(max_length=schema.MAX_ROWS)])


def decode_speed_samples(speeds_json: bytes | Raw, line_speeds_json: bytes | Raw) -> list[SpeedSample]:
    """Decode both JSON arrays into one list. Raises InvalidMessageError."""
    line_samples = decode_json(line_speeds_json, _LINE_SPEEDS_DECODER)
    for sample in line_samples:
        sample.name = _validate_name(sample.name)
    return [*decode_json(speeds_json, _SPEEDS_DECODER), *line_samples]


@lru_cache(maxsize=schema.MAX_SHAPES)
def _validate_name(name: str) -> str:
    with translate_validation_errors():
        return _NAME_ADAPTER.validate_python(name)
