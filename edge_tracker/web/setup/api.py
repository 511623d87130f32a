"""The routes of the setup page. static/api.js is the client.

Several tabs can be open, so each request names its camera, and a save states the version that it replaces.
"""

from __future__ import annotations

import base64
from pathlib import Path
from typing import Literal, TypeVar

from pydantic import BaseModel, Field, ValidationError

from edge_tracker.config import CameraConfig
from edge_tracker.datatypes.class_colors import CLASS_COLORS
from edge_tracker.errors import UserError
from edge_tracker.web.server import JsonObject, LoopbackServer
from edge_tracker.web.setup import proposals
from edge_tracker.web.setup.camera_builder import build_camera
from edge_tracker.web.setup.config_files import ConfigFiles
from edge_tracker.web.setup.config_writer import list_renames
from edge_tracker.web.setup.coordinates import PositionText, Units, format_position, parse_pair
from edge_tracker.web.setup.preview import PreviewThread
from edge_tracker.web.setup.preview_pool import PreviewPool
from edge_tracker.web.setup.shape_statistics import evaluate_shapes
from edge_tracker.web.setup.shapes import FieldText, ShapeSet, compute_geometry_version, dump_geometry
from edge_tracker.web.setup.track_overlay import COORDINATE_DECIMALS, extract_paths, extract_positions

STATIC_DIRECTORY = Path(__file__).with_name("static")
MAX_IDLE_WARNING_SECONDS = 120

Request = TypeVar("Request", bound=BaseModel)


class _CameraRequest(BaseModel):
    camera: str


class _PollRequest(_CameraRequest):
    view: Literal["oblique", "overhead"]
    scene_version: str | None  # of the scene that the client has
    is_user_active: bool


class _ImageRequest(_CameraRequest):
    time: float = Field(ge=0, allow_inf_nan=False)


class _ShapeRequest(_CameraRequest):
    shape_set: ShapeSet


class _ProposalRequest(_ShapeRequest):
    type: Literal["line", "arm"]


class _SaveRequest(_ShapeRequest):
    version: str


class _PairRequest(BaseModel):
    text: FieldText
    units: Units


class SetupApi:
    """The first camera's preview starts at once, so a bad source raises UserError."""

    def __init__(
        self, server: LoopbackServer, files: ConfigFiles, previews: PreviewPool, idle_timeout_seconds: float
    ) -> None:
        self._server = server
        self._files = files
        self._previews = previews
        self._idle_timeout_seconds = idle_timeout_seconds
        self._get_preview(files.default_camera_name)

    def register_routes(self) -> None:
        server = self._server
        server.add_static_directory(STATIC_DIRECTORY)
        server.add_json_route("api/open-camera", self.open_camera)
        server.add_json_route("api/poll-preview", self.poll_preview)
        server.add_json_route("api/read-image", self.read_image)
        server.add_json_route("api/split-position", self.split_position)
        server.add_json_route("api/check-shapes", self.check_shapes)
        server.add_json_route("api/propose-shapes", self.propose_shapes)
        server.add_json_route("api/save-shapes", self.save_shapes)

    def open_camera(self, body: JsonObject) -> JsonObject:
        """Read the files again, and return the shapes of `camera`, or of the default camera if that is empty."""
        camera_name = _parse_request(_CameraRequest, body).camera or self._files.default_camera_name
        self._files.reload_config()
        camera = self._get_camera(camera_name)
        return {
            "sensor": self._files.config.sensor_id,
            "cameras": list(self._files.config.cameras),
            "camera": camera_name,
            "config_path": str(self._files.edited_path.absolute()),
            "version": compute_geometry_version(dump_geometry(camera)),
            "notices": self._files.list_notices(camera_name),
            "class_colors": CLASS_COLORS,
            "shape_set": ShapeSet.from_camera(camera).model_dump(),
        }

    def poll_preview(self, body: JsonObject) -> JsonObject:
        """Return the preview's state, and its paths unless the client already has them."""
        request = _parse_request(_PollRequest, body)
        preview = self._get_preview(request.camera)
        status = preview.status  # read before the scene, which is final if the status is
        scene = preview.scene
        predictions = preview.predictions
        width, height = scene.frame_size
        positions = extract_positions(predictions, scene.frame_size, request.view) if predictions else []
        response: JsonObject = {
            "status": status,
            "aspect_ratio": width / height,
            "positions": [position._asdict() for position in positions],
            "image_version": preview.image_version,
            "image_note": preview.image_note,
            "seekable_seconds": preview.seekable_seconds,
            "seconds_until_exit": None if request.is_user_active else self._get_seconds_until_exit(),
        }
        scene_version = f"{scene.creation_time} {request.view}"
        if request.scene_version != scene_version:
            paths = [
                {"class_name": path.class_name, "points": path.points.round(COORDINATE_DECIMALS).tolist()}
                for path in extract_paths(scene.tracks, scene.frame_size, request.view)
            ]
            response["scene"] = {"version": scene_version, "paths": paths}
        return response

    def read_image(self, body: JsonObject) -> str | None:
        """Return the data URL of a recording's frame at `time`, or of a live camera's backdrop."""
        request = _parse_request(_ImageRequest, body)
        jpeg = self._get_preview(request.camera).read_image(request.time)
        return f"data:image/jpeg;base64,{base64.b64encode(jpeg).decode()}" if jpeg else None

    def split_position(self, body: JsonObject) -> PositionText | None:
        """Return the texts of both fields if `text` is a pair of coordinates."""
        request = _parse_request(_PairRequest, body)
        position = parse_pair(request.text, request.units)
        return format_position(position) if position else None

    def check_shapes(self, body: JsonObject) -> JsonObject:
        """Validate `shape_set`, and count the previewed tracks with its valid shapes."""
        request = _parse_request(_ShapeRequest, body)
        camera, errors, remaining_steps = build_camera(request.shape_set, self._get_camera(request.camera))
        preview = self._get_preview(request.camera)
        evaluation = evaluate_shapes(request.shape_set, camera, preview.camera, preview.scene)
        return {
            **evaluation._asdict(),
            "grid": evaluation.grid._asdict() if evaluation.grid else None,
            "error": " ".join(errors),
            "remaining_steps": " ".join(remaining_steps),
        }

    def propose_shapes(self, body: JsonObject) -> list[proposals.PointList]:
        """Return the points of new shapes of `type`."""
        request = _parse_request(_ProposalRequest, body)
        shapes = request.shape_set.select_shapes(request.type)
        existing_shapes = [shape.points for shape in shapes if len(shape.points) > 1]
        scene = self._get_preview(request.camera).scene
        paths = extract_paths(scene.tracks, scene.frame_size, request.shape_set.view)
        if request.type == "line":
            return proposals.propose_lines([path.points for path in paths], scene.frame_size, existing_shapes)
        vehicle_paths = [path.points for path in paths if path.class_name != "pedestrian"]
        return proposals.propose_arms(vehicle_paths, scene.frame_size, existing_shapes)

    def save_shapes(self, body: JsonObject) -> JsonObject:
        """Save `shape_set` if the files still have `version`, and return the new version."""
        request = _parse_request(_SaveRequest, body)
        self._files.reload_config()
        saved_camera = self._get_camera(request.camera)
        old_geometry = dump_geometry(saved_camera)
        if request.version != compute_geometry_version(old_geometry):
            raise UserError(
                f"Not saved. Another tab or an editor has changed camera “{request.camera}” since this tab loaded it. "
                "Reload the page to see those changes, then repeat yours."
            )
        camera, errors, remaining_steps = build_camera(request.shape_set, saved_camera)
        if errors or remaining_steps:
            raise UserError(" ".join(["Not saved.", *errors, *remaining_steps]))
        self._files.save_camera(request.camera, old_geometry, dump_geometry(camera), list_renames(request.shape_set))
        return {"version": compute_geometry_version(dump_geometry(self._get_camera(request.camera)))}

    def _get_camera(self, camera_name: str) -> CameraConfig:
        if camera_name not in self._files.config.cameras:
            raise UserError(f"The configuration has no camera named {camera_name!r}.")
        return self._files.config.cameras[camera_name]

    def _get_preview(self, camera_name: str) -> PreviewThread:
        self._get_camera(camera_name)
        return self._previews.get_preview(self._files.config, camera_name)

    def _get_seconds_until_exit(self) -> float | None:
        """Return the remaining time of the idle timeout once a warning is due, and None before."""
        remaining_seconds = self._idle_timeout_seconds - self._server.get_idle_seconds()
        is_warning_due = remaining_seconds < min(MAX_IDLE_WARNING_SECONDS, self._idle_timeout_seconds / 2)
        return remaining_seconds if is_warning_due else None


def _parse_request(request_type: type[Request], body: JsonObject) -> Request:
    try:
        return request_type.model_validate(body)
    except ValidationError as error:
        first_error = error.errors(include_input=False)[0]
        raise UserError(f"{'.'.join(map(str, first_error['loc']))}: {first_error['msg']}") from None
