"""The schema of every published message: bounded numbers, enums, timestamps, ids and configured names.

No field holds bytes or free text. A test traverses these models and fails on any field that could hold either.

Class names, docstrings and field descriptions are published in the JSON Schema, so the class names are public.
"""

from __future__ import annotations

from typing import Annotated, Any, ClassVar, Final, Literal, get_args

from pydantic import AwareDatetime, BaseModel, ConfigDict, Field, WithJsonSchema
from pydantic.json_schema import models_json_schema

from edge_tracker.config import fields
from edge_tracker.protocol import topics

SCHEMA_VERSION: Final = 1

MAX_PAYLOAD_BYTES = 2**21  # no configuration produces a longer payload
MAX_PATH_POINTS = 64
MAX_ITEMS = 1000  # events, activities or positions in one message
MAX_ROWS = 5000  # in one counts message
MAX_SHAPES = 200  # lines, and likewise zones, of one camera
MAX_ARMS = 8  # and likewise corners; an activity label has one digit for each
MAX_PHASES = 128
MAX_CAMERAS = 64
MAX_BIN_SECONDS = 86_400
MAX_SPEED_KMH = 300
MAX_EXACT_INTEGER = 2**53  # JavaScript reads larger JSON integers inexactly
MAX_AMOUNT = 1e12
MAX_STREAMS = 16  # in one health message or receipt
MAX_TIME_STEP_SECONDS = 3600

# The published pattern is looser than the validator, because \w matches only ASCII in JSON Schema.
Name = Annotated[fields.Name, WithJsonSchema({"type": "string", "pattern": "^[^/+#]{1,64}$"})]
Id = Annotated[str, Field(pattern="^[0-9a-f]{32}$", description="A random identifier")]
Digest = Annotated[str, Field(pattern="^[0-9a-f]{16}$")]
Version = Annotated[str, Field(pattern=r"^[0-9]{1,4}(\.[0-9]{1,4}){0,3}$")]
Title = Annotated[str, Field(pattern=r"^[^\x00-\x1f\x7f]{1,120}$", description="A configured title")]
SumoEdgeId = Annotated[str, Field(pattern=r"""^[^\x00-\x20\x7f|\\;,'"<>&]{1,128}$""")]
Label = Annotated[
    str,
    Field(
        pattern=r"^[1-8][1-8][vp]\+?$",
        description="Entry number, exit number, v (vehicle) or p (pedestrian), and + for a group",
    ),
]
RoadUser = Literal["pedestrian", "bicycle", "motorcycle", "car", "bus", "truck"]
Direction = Literal["forward", "backward"]
Turn = Literal["left", "through", "right", "u-turn", "crossing", "diagonal", "incomplete"]
Compass = Literal["N", "NE", "E", "SE", "S", "SW", "W", "NW"]
StartTimeSource = Literal["option", "file_name", "container", "modification_time"]
ReloadError = Literal["invalid_config", "invalid_model", "restart_required"]
Count = Annotated[int, Field(ge=0, le=MAX_EXACT_INTEGER)]
SequenceNumber = Annotated[int, Field(ge=1, le=MAX_EXACT_INTEGER)]
Amount = Annotated[float, Field(ge=0, le=MAX_AMOUNT)]
Share = Annotated[float, Field(ge=0, le=1)]
Kmh = Annotated[float, Field(ge=0, le=MAX_SPEED_KMH)]
Point = Annotated[tuple[Share, Share], Field(description="Fractions of the frame size: x to the right, y downward")]
LonLat = tuple[Annotated[float, Field(ge=-180, le=180)], Annotated[float, Field(ge=-90, le=90)]]


class StrictModel(BaseModel):
    """An immutable model that rejects unknown fields.

    An attribute ends in an underscore if its JSON name is reserved in Python or pydantic (`class_`, `schema_`).
    """

    model_config = ConfigDict(
        frozen=True,
        extra="forbid",
        allow_inf_nan=False,
        alias_generator=lambda name: name.rstrip("_"),
        populate_by_name=True,
        defer_build=True,
    )


class LineRow(StrictModel):
    kind: Literal["line"] = "line"
    name: Name
    direction: Direction
    class_: RoadUser
    count: Count


class ZoneRow(StrictModel):
    kind: Literal["zone"] = "zone"
    name: Name
    class_: RoadUser
    count: Count = Field(description="Number of visits that ended in this bin")
    dwell_seconds: Amount | None = Field(description="Sum of the full durations of those visits")
    occupied_seconds: Amount | None = Field(description="Time in the zone during this bin, summed over road users")
    peak: Count = Field(description="Maximum simultaneous occupancy")


class MovementRow(StrictModel):
    kind: Literal["movement"] = "movement"
    from_: Name | None
    to: Name | None
    turn: Turn
    class_: RoadUser
    count: Count


class ConflictRow(StrictModel):
    kind: Literal["conflict"] = "conflict"
    class_: RoadUser = Field(description="Class of the road user that passed the conflict point first")
    second_class: RoadUser
    count: Count


class TrackRow(StrictModel):
    """The number of moving road users whose tracks ended in this bin."""

    kind: Literal["track"] = "track"
    class_: RoadUser
    count: Count


Row = Annotated[LineRow | ZoneRow | MovementRow | ConflictRow | TrackRow, Field(discriminator="kind")]


class Speeds(StrictModel):
    class_: RoadUser
    n: Count
    mean_kmh: Kmh
    p85_kmh: Kmh
    step_kmh: Literal[1, 5]
    histogram: tuple[Count, ...] = Field(
        max_length=MAX_SPEED_KMH + 1, description="Element i counts the speeds from i * step_kmh to (i + 1) * step_kmh"
    )


class LineSpeeds(Speeds):
    """The speeds at which one class crossed one line in one direction."""

    name: Name
    direction: Direction


class Phase(StrictModel):
    label: Label
    share: Share = Field(description="Fraction of the signal cycle during which this movement is active")


class Cycle(StrictModel):
    period_seconds: Amount | None = Field(description="Null if the activity is not periodic")
    confidence: Share
    phases: tuple[Phase, ...] = Field((), max_length=MAX_PHASES)


class Line(StrictModel):
    name: Name
    ends: tuple[Point, Point]
    forward_name: Name | None = Field(None, description="The configured name of the forward direction")
    backward_name: Name | None = None


class Place(StrictModel):
    name: Name
    number: int = Field(ge=1, le=MAX_ARMS, description="The digit of this arm or corner in activity labels")
    bearing: float = Field(
        ge=0, le=360, description="Direction away from the intersection, in degrees clockwise from the top of the image"
    )
    compass: Compass | None = Field(None, description="The configured side of the intersection on which the arm lies")
    sumo_in: SumoEdgeId | None = Field(None, description="The SUMO edge that enters the intersection from this arm")
    sumo_out: SumoEdgeId | None = Field(None, description="The SUMO edge that leaves the intersection by this arm")


class Site(StrictModel):
    title: Title | None = None
    lonlat: LonLat | None = None
    traffic_side: Literal["right", "left"] = "right"


class Layout(StrictModel):
    """The configured geometry, for drawing diagrams and for reporting zero on a line that has no rows."""

    aspect: Amount | None = Field(None, description="Frame width divided by frame height")
    lines: tuple[Line, ...] = Field((), max_length=MAX_SHAPES)
    zones: tuple[Name, ...] = Field((), max_length=MAX_SHAPES)
    arms: tuple[Place, ...] = Field((), max_length=MAX_ARMS)
    corners: tuple[Place, ...] = Field((), max_length=MAX_ARMS)
    calibration_error_m: Amount | None = None
    site: Site = Field(default_factory=Site)


class Run(StrictModel):
    """One camera's processing by one execution of `edge-tracker run`."""

    id: Id
    began: AwareDatetime = Field(description="When the processing began, which orders the runs")
    source: Literal["live", "recording"]
    recording: Digest | None = Field(None, description="A hash that identifies the recording; null for a live camera")
    start: AwareDatetime = Field(description="The time of the first frame")
    end: AwareDatetime = Field(description="The time of the last frame processed so far")


class InputQuality(StrictModel):
    """What was skipped in this bin, and what was assumed about the source."""

    damaged_frames: Count = 0
    stray_timestamps: Count = Field(0, description="Frames whose implausible timestamp was ignored")
    skipped_files: Count = Field(0, description="Files of the recording that could not be read")
    gap_seconds: Amount = Field(0, description="Unobserved time without frames")
    frozen_seconds: Amount = Field(0, description="Unobserved time with a frozen picture")
    blank_seconds: Amount = Field(0, description="Unobserved time with a black or covered picture")
    assumed_fps: Amount | None = Field(None, description="The frame rate used for a source without timestamps")
    start_time_source: StartTimeSource | None = Field(None, description="Null for a live camera")


class Message(StrictModel):
    kind: ClassVar[str]  # the message type, which is the last level of the topic

    schema_: Literal[1] = SCHEMA_VERSION
    id: Id
    sensor: Name

    @property
    def topic(self) -> str:
        return topics.build_topic(self.sensor, self.kind)

    def to_json(self) -> str:
        return self.model_dump_json(by_alias=True)


class CameraMessage(Message):
    camera: Name

    @property
    def topic(self) -> str:
        return topics.build_topic(self.sensor, self.kind, self.camera)


class NumberedMessage(CameraMessage):
    """The outbox sets both fields. A stream numbers counts from 1, and separately all individual messages from 1."""

    stream: Id | None = Field(None, description="Identifies the numbering; null if no broker is configured")
    sequence: SequenceNumber | None = None


class IndividualMessage(NumberedMessage):
    """A queued message about individual road users."""

    run_id: Id | None = Field(None, description="The run.id of the counts that include these road users")
    time_step: int | None = Field(None, ge=1, le=MAX_TIME_STEP_SECONDS, description="The privacy.time_step, in seconds")


class Counts(NumberedMessage):
    """One time bin, or the part of it that one run observed. Parts share a start, differ in id, and are summed."""

    kind = topics.COUNTS

    start: AwareDatetime
    seconds: int = Field(ge=1, le=MAX_BIN_SECONDS)
    observed_seconds: float = Field(ge=0, le=MAX_BIN_SECONDS)
    partial: bool = Field(False, description="The run started, the run ended or the clock stepped during this bin")
    clock_synced: bool | None = Field(None, description="Null for a recording")
    clock_stepped: bool = False
    camera_turned: bool = False
    setup: Digest = Field(description="A hash of the geometry and the model")
    suppressed_below: Count = Field(0, description="Rows with a count below this value are omitted")
    rows: tuple[Row, ...] = Field((), max_length=MAX_ROWS)
    speeds: tuple[Speeds, ...] = Field((), max_length=len(get_args(RoadUser)))
    cycle: Cycle | None = Field(None, description="Null if no intersection is configured")
    layout: Layout = Field(default_factory=Layout)
    line_speeds: tuple[LineSpeeds, ...] = Field((), max_length=MAX_ROWS)
    device: Id | None = Field(None, description="Identifies the device; null if no broker is configured")
    run: Run | None = None
    input: InputQuality | None = None


class TrackMovement(StrictModel):
    from_: Name | None
    to: Name | None
    turn: Turn


class TrackCrossing(StrictModel):
    name: Name
    direction: Direction


class Track(IndividualMessage):
    """A finished track. The path holds only unmasked points that other road users share, and can be empty."""

    kind = topics.TRACKS

    class_: RoadUser
    start: AwareDatetime
    end: AwareDatetime
    path: tuple[Point, ...] = Field(max_length=MAX_PATH_POINTS)
    path_lonlat: tuple[LonLat, ...] | None = Field(None, max_length=MAX_PATH_POINTS)
    speed_kmh: Kmh | None = Field(None, description="Mean speed while moving; null without calibration")
    movement: TrackMovement | None = Field(None, description="Null if the track made no movement at an intersection")
    lines: tuple[TrackCrossing, ...] = Field((), max_length=MAX_SHAPES, description="In the order of crossing")


class CrossingEvent(StrictModel):
    kind: Literal["crossing"] = "crossing"
    time: AwareDatetime
    class_: RoadUser
    name: Name
    direction: Direction


class VisitEvent(StrictModel):
    kind: Literal["visit"] = "visit"
    time: AwareDatetime = Field(description="End time of the visit")
    class_: RoadUser
    name: Name
    dwell_seconds: Amount


class MovementEvent(StrictModel):
    kind: Literal["movement"] = "movement"
    time: AwareDatetime
    class_: RoadUser
    from_: Name | None
    to: Name | None
    turn: Turn


class ConflictEvent(StrictModel):
    kind: Literal["conflict"] = "conflict"
    time: AwareDatetime
    class_: RoadUser = Field(description="Class of the road user that passed the conflict point first")
    second_class: RoadUser
    pet_seconds: Amount = Field(description="Post-encroachment time")
    place: Point | None = Field(description="Position of the conflict point; null in a mask or off the shared paths")
    lonlat: LonLat | None = None


Event = Annotated[CrossingEvent | VisitEvent | MovementEvent | ConflictEvent, Field(discriminator="kind")]


class Events(IndividualMessage):
    kind = topics.EVENTS

    events: tuple[Event, ...] = Field(max_length=MAX_ITEMS)


class Activity(StrictModel):
    label: Label
    start: AwareDatetime
    seconds: Amount
    confidence: Share


class Activities(IndividualMessage):
    kind = topics.ACTIVITIES

    segments: tuple[Activity, ...] = Field(
        max_length=MAX_ITEMS, description="Activity intervals; p means one or more pedestrians"
    )
    clips: tuple[Activity, ...] = Field(max_length=MAX_ITEMS, description="The labels of each 3-second clip")


class Position(StrictModel):
    track: Id
    class_: RoadUser
    point: Point


class Live(CameraMessage):
    kind = topics.LIVE

    time: AwareDatetime
    positions: tuple[Position, ...] = Field(max_length=MAX_ITEMS)


class CameraHealth(StrictModel):
    name: Name
    state: Literal["starting", "ok", "down", "frozen", "blank", "ended"]
    turned: bool
    frames_per_second: Amount
    looks_per_second: Amount
    lag_seconds: Amount
    dropped_looks: Count
    reconnects: Count


class OutboxHealth(StrictModel):
    depth: Count
    bytes: Count
    disk_ok: bool
    shed_tracks: Count
    shed_counts: Count
    shed_other: Count
    refused: Count
    reconnects: Count
    resets: Count = Field(0, description="Times that a damaged outbox file was replaced")
    resent: Count = Field(0, description="Counts messages sent again because the collector lacked them")
    unconfirmed: Count | None = Field(
        None, description="Kept counts messages that the latest receipt lacks; null without a receipt"
    )
    no_subscriber: Count = Field(0, description="Messages that the broker acknowledged but had no subscriber for")


class StreamState(StrictModel):
    """The sequence numbers that were assigned before this health message was queued."""

    stream: Id
    last_counts: Count = Field(description="The highest sequence number of a counts message, or 0")
    first_kept_counts: SequenceNumber = Field(description="Counts messages with a lower number cannot be sent again")
    last_individual: Count = Field(description="The highest number of a tracks, events or activities message, or 0")


class Health(Message):
    """Counters are totals since the daemon started."""

    kind = topics.HEALTH

    time: AwareDatetime
    uptime_seconds: Amount
    version: Version
    runtime_version: Version | None
    model: Digest | None
    provider: Literal["cpu", "cuda", "tensorrt"] | None
    clock_synced: bool | None
    clock_steps: Count
    cpu_percent: Amount
    memory_mb: Amount
    outbox: OutboxHealth
    cameras: tuple[CameraHealth, ...] = Field(max_length=MAX_CAMERAS)
    device: Id | None = Field(None, description="Identifies the device; null if no broker is configured")
    streams: tuple[StreamState, ...] = Field((), max_length=MAX_STREAMS)
    config: Digest | None = Field(None, description="A hash of the running configuration")
    reload_error: ReloadError | None = Field(None, description="Why the configuration on disk is not the running one")
    interval_seconds: Amount | None = Field(None, description="The longest time until the next health message")
    has_live_camera: bool | None = Field(None, description="False for a run over recordings, which is expected to end")


MESSAGE_MODELS: dict[str, type[Message]] = {
    model.kind: model for model in (Counts, Track, Events, Activities, Live, Health)
}


def build_json_schema() -> dict[str, Any]:
    """Return the JSON Schema that is published as docs/messages.schema.json."""
    root_schemas, definitions = models_json_schema([(model, "validation") for model in MESSAGE_MODELS.values()])
    return {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "title": "edge-tracker messages",
        "anyOf": list(root_schemas.values()),
        **definitions,
    }
