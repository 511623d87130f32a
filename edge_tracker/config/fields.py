"""The base model and the field types that the configuration sections share."""

from __future__ import annotations

import re
import unicodedata
from typing import Annotated

from pydantic import AfterValidator, BaseModel, ConfigDict, Field

MAX_NAME_LENGTH = 64
# A name is used as an MQTT topic level and in file names. The pattern allows up to MAX_NAME_LENGTH characters.
NAME_PATTERN = r"\w(?:[\w .,&()'\N{RIGHT SINGLE QUOTATION MARK}\N{EN DASH}-]{0,62}[\w)])?"

COLLINEARITY_TOLERANCE = 1e-9  # of a cross product, in squared fractions of the frame


class ConfigModel(BaseModel):
    """The base class of all configuration sections. Validation errors omit the input, which may be a password."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, hide_input_in_errors=True)


def _validate_name(text: str) -> str:
    """Return `text` in Unicode normal form C, or raise ValueError."""
    name = unicodedata.normalize("NFC", text)
    # One character past the limit is enough to fail the match, and bounds the work for a long string.
    name_prefix = name[: MAX_NAME_LENGTH + 1]
    if not re.fullmatch(NAME_PATTERN, _replace_combining_marks(name_prefix)):
        raise ValueError(
            f"a name must be 1 to {MAX_NAME_LENGTH} letters, digits, spaces or _ - . , & ( ) ', "
            "and must not contain / + or #"
        )
    return name


def _replace_combining_marks(text: str) -> str:
    r"""Replace each combining mark with a letter. Many scripts write vowels as marks, which `\w` does not match."""
    if text.isascii():
        return text
    return "".join("a" if unicodedata.category(character).startswith("M") else character for character in text)


def _validate_polygon(vertices: tuple[tuple[float, float], ...]) -> tuple[tuple[float, float], ...]:
    x0, y0 = vertices[0]
    cross_products = ((x1 - x0) * (y2 - y0) - (x2 - x0) * (y1 - y0) for x1, y1 in vertices for x2, y2 in vertices)
    if all(abs(cross_product) < COLLINEARITY_TOLERANCE for cross_product in cross_products):
        raise ValueError("the polygon has no area, because all of its points are on one line")
    return vertices


Name = Annotated[str, AfterValidator(_validate_name)]
Fraction = Annotated[float, Field(ge=0, le=1)]
Point = tuple[Fraction, Fraction]  # (x, y) as fractions of the frame's width and height
Polygon = Annotated[tuple[Point, ...], Field(min_length=3, max_length=100), AfterValidator(_validate_polygon)]
