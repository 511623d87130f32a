"""The routes of the player and of the Playback view."""

from __future__ import annotations

import base64
import functools
from bisect import bisect_left
from typing import Annotated

import msgspec
import numpy as np

from edge_tracker.analytics.trajectories import get_ground_points
from edge_tracker.datatypes.classes import CLASS_NAMES, ClassName
from edge_tracker.errors import UserError
from edge_tracker.web.review.event_index import describe_event, get_event_time, get_track_ids
from edge_tracker.web.review.recording import ReviewedRecording
from edge_tracker.web.review.requests import Index, RequestSeconds, create_json_handler
from edge_tracker.web.server import JsonObject, LoopbackServer

EVENT_PAGE_SIZE = 100
PATH_HALF_DURATION_SECONDS = 120  # of a selected track, around its event
COORDINATE_DECIMALS = 4


class TrackSelection(msgspec.Struct, frozen=True):
    ids: Annotated[tuple[int, ...], msgspec.Meta(max_length=2)]
    time: RequestSeconds


class FrameRequest(msgspec.Struct):
    time: RequestSeconds
    is_blind: bool
    selected_tracks: TrackSelection | None = None


class EventsRequest(msgspec.Struct):
    """Selects the page that has the event at `index`, or else the first event at or after `time`."""

    filter: Index
    class_name: ClassName | None = None
    index: Index | None = None
    time: RequestSeconds = 0


class PlaybackApi:
    def __init__(self, recording: ReviewedRecording) -> None:
        self._recording = recording
        # Every frame repeats the selection.
        self._read_paths = functools.lru_cache(maxsize=2)(self._read_paths_uncached)

    def register_routes(self, server: LoopbackServer) -> None:
        server.add_json_route("api/get-frame", create_json_handler(FrameRequest, self.get_frame))
        server.add_json_route("api/list-events", create_json_handler(EventsRequest, self.list_events))

    def get_frame(self, request: FrameRequest) -> JsonObject:
        """Return the frame at `request.time` and, unless the request is blind, its boxes and the running counts."""
        recording = self._recording
        time = min(request.time, recording.clock.duration_seconds)
        response: JsonObject = {
            "time": time,
            "local_time": recording.clock.format_local_time(time),
            "image": None,
            "is_observed": recording.is_observed(time),
        }
        frame = recording.player.read_frame(time) if recording.player else None
        if frame:
            response["time"] = frame.time
            response["image"] = f"data:image/jpeg;base64,{base64.b64encode(frame.jpeg).decode()}"
        if not request.is_blind:
            response["boxes"] = self._describe_boxes(response["time"], request.selected_tracks)
            response["running_counts"] = [counter.count_events_until(time) for counter in recording.counters]
        return response

    def list_events(self, request: EventsRequest) -> JsonObject:
        recording = self._recording
        if request.filter >= len(recording.event_filters):
            raise UserError(f"There is no event filter with the index {request.filter}. Reload the page.")
        events = recording.event_filters[request.filter].select_events(request.class_name)
        index = bisect_left(events, request.time, key=get_event_time) if request.index is None else request.index
        offset = max(min(index, len(events) - 1), 0) // EVENT_PAGE_SIZE * EVENT_PAGE_SIZE
        page = [
            {
                "time": event.time,
                "local_time": recording.clock.format_local_time(event.time),
                "label": describe_event(event, recording.counted.catalog),
                "class_name": CLASS_NAMES[event.class_id],
                "track_ids": get_track_ids(event),
            }
            for event in events[offset : offset + EVENT_PAGE_SIZE]
        ]
        return {"index": index, "offset": offset, "page_size": EVENT_PAGE_SIZE, "total": len(events), "events": page}

    def _describe_boxes(self, time: float, selection: TrackSelection | None) -> list[JsonObject]:
        """Return the boxes at `time`. A selected track has its path, and is listed even if it has no box then."""
        boxes: dict[int, JsonObject] = {
            box.track_id: {
                "id": box.track_id,
                "class_name": CLASS_NAMES[box.class_id],
                "xyxy": self._convert_to_fractions(box.xyxy.reshape(2, 2)).ravel().tolist(),
            }
            for box in self._recording.boxes.interpolate_boxes(time)
        }
        if selection and abs(time - selection.time) <= PATH_HALF_DURATION_SECONDS:
            for track_id, path in self._read_paths(selection).items():
                boxes.setdefault(track_id, {"id": track_id})["path"] = path
        return list(boxes.values())

    def _read_paths_uncached(self, selection: TrackSelection) -> dict[int, list[list[float]]]:
        rows = self._recording.boxes.read_rows(
            selection.time - PATH_HALF_DURATION_SECONDS, selection.time + PATH_HALF_DURATION_SECONDS
        )
        points = self._convert_to_fractions(get_ground_points(rows["xyxy"].astype(float), self._recording.camera.view))
        return {track_id: points[rows["id"] == track_id].tolist() for track_id in selection.ids}

    def _convert_to_fractions(self, points: np.ndarray) -> np.ndarray:
        return (points / self._recording.frame_size).round(COORDINATE_DECIMALS)
