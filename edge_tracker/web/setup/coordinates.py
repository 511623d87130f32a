"""Parses ground positions as people type or paste them: with decimal commas, as pairs, or in degrees and minutes."""

from __future__ import annotations

import re
from typing import Literal, NamedTuple

import numpy as np

from edge_tracker.errors import UserError

Units = Literal["metres", "degrees"]
Position = tuple[float, float]  # (x, y) or (latitude, longitude)
PositionText = tuple[str, str]

AXIS_NAMES = {"metres": ("x", "y"), "degrees": ("latitude", "longitude")}
AXIS_LIMITS = {"metres": (100_000_000, 100_000_000), "degrees": (85, 180)}  # of the absolute value
EXAMPLES = {"metres": "7.5", "degrees": "51.507351 or 51°30'26.5\"N"}
HEMISPHERE_AXES = {"N": 0, "S": 0, "E": 1, "W": 1}
MINUTES_PER_DEGREE = 60
SECONDS_PER_MINUTE = 60
MAX_DECIMALS = 9

ASCII_REPLACEMENTS = str.maketrans(
    {
        **dict.fromkeys("\N{MINUS SIGN}\N{EN DASH}\N{EM DASH}\N{HYPHEN}\N{NON-BREAKING HYPHEN}", "-"),
        **dict.fromkeys("\N{PRIME}\N{RIGHT SINGLE QUOTATION MARK}\N{ACUTE ACCENT}", "'"),
        **dict.fromkeys("\N{DOUBLE PRIME}\N{RIGHT DOUBLE QUOTATION MARK}", '"'),
        **dict.fromkeys("\N{MASCULINE ORDINAL INDICATOR}\N{RING ABOVE}", "°"),
        **dict.fromkeys("\N{ZERO WIDTH SPACE}\N{LEFT-TO-RIGHT MARK}\N{RIGHT-TO-LEFT MARK}", ""),
        "\N{FULLWIDTH COMMA}": ",",
    }
)
NUMBER = r"(?:\d+(?:[.,]\d+|\.)?|\.\d+)"
METERS_PATTERN = re.compile(rf"([+-]?{NUMBER}) ?M?")
DIGIT_GROUPS_PATTERN = re.compile(r"[+-]?[1-9]\d{0,2}(?:[ ,]\d{3})+(?:[.,]\d+)? ?M?")
DECIMAL_DEGREES_PATTERN = re.compile(rf"({NUMBER}) ?°?")
DEGREES_MINUTES_PATTERN = re.compile(rf"(\d+) ?[°: ] ?({NUMBER}) ?'?")
DEGREES_MINUTES_SECONDS_PATTERN = re.compile(rf"(\d+) ?[°: ] ?(\d+) ?[': ] ?({NUMBER}) ?(?:\"|'')?")
SIGNED_ANGLE_PATTERN = re.compile(r"([NSEW+-]?) ?(.*?) ?([NSEW]?)")
PAIR_SEPARATOR_PATTERN = re.compile(r" ?[,;/] ?| |(?<=[NSEW])(?=\d)")


class _Coordinate(NamedTuple):
    value: float
    axis: int | None = None  # known only from a hemisphere letter


def parse_position(texts: PositionText, units: Units) -> Position | None:
    """Return the position in the two fields, or None if one is empty. Either field may hold both coordinates."""
    position = parse_pair(texts[0], units) or parse_pair(texts[1], units)
    if position is None:
        first, second = (_parse_field(text, axis, units) for axis, text in enumerate(texts))
        if first is None or second is None:
            return None
        position = (first, second)
    for value, name, limit in zip(position, AXIS_NAMES[units], AXIS_LIMITS[units], strict=True):
        if abs(value) > limit:
            raise UserError(f"{name} must be between -{limit} and {limit}, but is {format_coordinate(value)}.")
    return position


def parse_pair(text: str, units: Units) -> Position | None:
    """Return both coordinates if `text` can be read as a pair in exactly one way, and not as one coordinate."""
    text = _normalize_text(text)
    if _parse_coordinate(text, units) or DIGIT_GROUPS_PATTERN.fullmatch(text):
        return None
    positions = set()
    for separator in PAIR_SEPARATOR_PATTERN.finditer(text):
        first = _parse_coordinate(text[: separator.start()], units)
        second = _parse_coordinate(text[separator.end() :], units)
        if not first or not second or (first.axis is None) != (second.axis is None):
            continue
        if first.axis is None or (first.axis, second.axis) == (0, 1):
            positions.add((first.value, second.value))
        elif (first.axis, second.axis) == (1, 0):
            positions.add((second.value, first.value))
    return positions.pop() if len(positions) == 1 else None


def format_coordinate(value: float) -> str:
    return np.format_float_positional(value, trim="-")


def format_position(position: Position | None) -> PositionText:
    return (format_coordinate(position[0]), format_coordinate(position[1])) if position else ("", "")


def _parse_field(raw_text: str, axis: int, units: Units) -> float | None:
    text = _normalize_text(raw_text)
    if not text:
        return None
    name = AXIS_NAMES[units][axis]
    coordinate = _parse_coordinate(text, units)
    if coordinate and coordinate.axis in (None, axis):
        return coordinate.value
    if coordinate:
        raise UserError(f"“{raw_text}” is not a {name}. Swap the two fields.")
    if units == "metres" and DIGIT_GROUPS_PATTERN.fullmatch(text):
        raise UserError(f"“{raw_text}” is ambiguous. Type {name} with a decimal point and no thousands separator.")
    if units == "metres" and (_parse_degrees(text) or parse_pair(text, "degrees")):
        raise UserError(f"“{raw_text}” is in degrees. Set “Calibrate in” to latitude and longitude.")
    raise UserError(f"cannot read “{raw_text}” as {name}. Type a value such as {EXAMPLES[units]}.")


def _normalize_text(text: str) -> str:
    return " ".join(text.translate(ASCII_REPLACEMENTS).upper().split()).strip("()[] ,;")


def _parse_coordinate(text: str, units: Units) -> _Coordinate | None:
    if units == "degrees":
        return _parse_degrees(text)
    match = METERS_PATTERN.fullmatch(text)
    return _Coordinate(_parse_number(match[1])) if match and not DIGIT_GROUPS_PATTERN.fullmatch(text) else None


def _parse_degrees(text: str) -> _Coordinate | None:
    signed_match = SIGNED_ANGLE_PATTERN.fullmatch(text)
    assert signed_match, "the pattern matches any line"
    prefix, angle_text, suffix = signed_match.groups()
    sign = prefix + suffix
    match = DECIMAL_DEGREES_PATTERN.fullmatch(angle_text)
    # Without a hemisphere or a symbol, numbers that are separated by spaces are a pair.
    if not match and (sign in HEMISPHERE_AXES or "°" in angle_text or ":" in angle_text):
        match = DEGREES_MINUTES_PATTERN.fullmatch(angle_text) or DEGREES_MINUTES_SECONDS_PATTERN.fullmatch(angle_text)
    if not match or len(sign) > 1:
        return None
    degrees, minutes, seconds, *_ = [*map(_parse_number, match.groups()), 0, 0]
    if minutes >= MINUTES_PER_DEGREE or seconds >= SECONDS_PER_MINUTE:
        return None
    if minutes or seconds:
        degrees = round(degrees + (minutes + seconds / SECONDS_PER_MINUTE) / MINUTES_PER_DEGREE, MAX_DECIMALS)
    return _Coordinate(-degrees if sign in ("-", "S", "W") else degrees, HEMISPHERE_AXES.get(sign))


def _parse_number(text: str) -> float:
    return float(text.replace(",", "."))
