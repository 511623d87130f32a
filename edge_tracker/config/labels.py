"""Settings that label a camera's counts in messages and reports, and have no effect on the counts themselves."""

from __future__ import annotations

from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from edge_tracker.config.fields import ConfigModel, Name

MAX_TITLE_LENGTH = 120
MAX_SUMO_EDGE_ID_LENGTH = 128
SUMO_RESERVED_CHARACTERS = " |\\;,'\"<>&"
COMPASS_ABBREVIATIONS = {
    "NORTH": "N",
    "NORTHEAST": "NE",
    "EAST": "E",
    "SOUTHEAST": "SE",
    "SOUTH": "S",
    "SOUTHWEST": "SW",
    "WEST": "W",
    "NORTHWEST": "NW",
}


def _abbreviate_compass(value: Any) -> Any:
    """Convert spellings such as `ne` and `North-East` to the abbreviation."""
    if not isinstance(value, str):
        return value
    letters = value.upper().replace("-", "").replace(" ", "")
    return COMPASS_ABBREVIATIONS.get(letters, letters)


def _validate_title(title: str) -> str:
    if any(character < " " or character == "\x7f" for character in title):
        raise ValueError("a title must be one line, without control characters")
    return title


def _validate_sumo_edge_id(edge_id: str) -> str:
    if not edge_id.isprintable() or set(edge_id) & set(SUMO_RESERVED_CHARACTERS):
        raise ValueError(f"a SUMO edge id must not contain spaces or any of {SUMO_RESERVED_CHARACTERS.strip()}")
    return edge_id


Latitude = Annotated[float, Field(ge=-85, le=85)]
Longitude = Annotated[float, Field(ge=-180, le=180)]
Compass = Annotated[Literal["N", "NE", "E", "SE", "S", "SW", "W", "NW"], BeforeValidator(_abbreviate_compass)]
Title = Annotated[str, Field(min_length=1, max_length=MAX_TITLE_LENGTH), AfterValidator(_validate_title)]
SumoEdgeId = Annotated[
    str, Field(min_length=1, max_length=MAX_SUMO_EDGE_ID_LENGTH), AfterValidator(_validate_sumo_edge_id)
]


class SiteConfig(ConfigModel):
    """The location that a camera observes."""

    title: Title | None = None
    latlon: tuple[Latitude, Longitude] | None = None
    traffic_side: Literal["right", "left"] = "right"


class LineDirectionsConfig(ConfigModel):
    """The names of the two directions in which a line is crossed."""

    forward: Name | None = None
    backward: Name | None = None

    @model_validator(mode="after")
    def _validate_names_differ(self) -> LineDirectionsConfig:
        if self.forward is not None and self.forward == self.backward:
            raise ValueError("`forward` and `backward` have the same name")
        return self


class SumoEdgesConfig(ConfigModel):
    """The edges of a SUMO network that enter and leave the intersection at one arm."""

    incoming: SumoEdgeId | None = None
    outgoing: SumoEdgeId | None = None
