"""Reads the start of a recording or of a track file, and shows its frames with the masks applied."""

from __future__ import annotations

import time
from collections.abc import Callable, Sequence
from contextlib import closing
from datetime import timedelta

from edge_tracker.config import Config
from edge_tracker.datatypes.tracks import Tracks
from edge_tracker.errors import ConfigError, UserError
from edge_tracker.formats.track_file import is_track_file
from edge_tracker.pipeline.outputs import PipelineOutput, TrackerReset, ViewTransform, get_track_batches
from edge_tracker.pipeline.track_readers import FrameTrackReader, TrackReader
from edge_tracker.pipeline.track_source import RecordingOptions, TrackSource
from edge_tracker.vision.detection.detector import Detector
from edge_tracker.vision.playback import RecordingPlayer, TransformHistory
from edge_tracker.vision.sources.recording_plan import RecordingPlan, plan_recording
from edge_tracker.web.review.video_lookup import plan_stored_recording, plan_video
from edge_tracker.web.setup.preview import MAX_TRACK_ROWS, PreviewThread, SceneSnapshot

FRAME_NOTE = "A frame of your recording, with the saved masks applied."
NO_VIDEO_NOTE = "This source has only detections, so there is no frame to show."


class RecordingPreview(PreviewThread):
    """Reads until the end, MAX_TRACK_ROWS or a change of the view. The constructor raises UserError for a bad source.

    `video_paths` is the recording of a track file, if it has moved.
    """

    def __init__(
        self,
        config: Config,
        camera_name: str,
        options: RecordingOptions,
        video_paths: Sequence[str],
        load_detector: Callable[[], Detector],
    ) -> None:
        camera = config.cameras[camera_name]
        super().__init__(camera, "Reading the recording", NO_VIDEO_NOTE)
        self._transforms = TransformHistory()
        self._player: RecordingPlayer | None = None
        self._batches: list[Tracks] = []
        self._row_count = 0
        self._has_view = False
        self._has_view_changed = False
        self._reader: TrackReader

        sources = options.sources or (camera.source or "",)
        if any(map(is_track_file, sources)):
            source = TrackSource(config, camera_name, options, load_detector)
            self._reader = source.reader
            self._duration_seconds = source.info.duration_seconds
            try:
                self._open_player(plan_stored_recording(source.info, video_paths))
            except UserError as error:
                if video_paths:
                    raise
                self.image_note = f"There is no frame to show. {error}."
        elif video_paths:
            raise ConfigError("--video applies only if SOURCE is a .tracks file")
        else:
            plan = plan_recording(
                sources,
                camera.fps,
                start_time=options.start_time,
                timezone=options.timezone,
                default_class=camera.default_class,
            )
            self._duration_seconds = plan.measure_duration_seconds()
            # A TrackSource would track a long recording in segments, which delays the first paths by minutes.
            detector = load_detector() if plan.has_pixels else None
            self._reader = FrameTrackReader(config, camera_name, detector, plan, self._duration_seconds)
            self._open_player(plan)

    def read_image(self, time_seconds: float) -> bytes | None:
        # The camera's motion, and thus the position of the masks, is unknown beyond `seekable_seconds`.
        frame = self._player.read_frame(min(time_seconds, self.seekable_seconds)) if self._player else None
        return frame.jpeg if frame else None

    def close(self) -> None:
        super().close()
        if self._player:
            self._player.close()

    def _open_player(self, plan: RecordingPlan) -> None:
        video_plan = plan_video(plan)
        if video_plan:
            self._player = RecordingPlayer(video_plan, self.camera.masks, self._transforms)
            self.image_note = FRAME_NOTE
            self.image_version = time.monotonic()

    def _track_source(self) -> None:
        total_text = _format_duration(self._duration_seconds)
        with closing(self._reader) as reader:
            while not (reader.is_finished or self._is_stop_requested or self._is_at_limit):
                for output in reader.read_outputs():
                    self._add_output(output)
                position_text = _format_duration(reader.progress.position_seconds)
                self.status = f"Reading the recording: {position_text} of {total_text}"
                if self.scene.is_update_due and self.scene.tracks.finalized_until < self.seekable_seconds:
                    self._update_scene()
        self._update_scene()

        partial_status = f"The first {_format_duration(self.seekable_seconds)} of {total_text}"
        if not self._has_view:
            self.status = "The recording has no frames"
        elif self._has_view_changed:
            self.status = f"{partial_status}; then the camera's view changes"
        else:
            self.status = f"The whole recording: {total_text}" if reader.is_finished else partial_status

    @property
    def _is_at_limit(self) -> bool:
        return self._has_view_changed or self._row_count > MAX_TRACK_ROWS

    def _add_output(self, output: PipelineOutput) -> None:
        if self._has_view_changed:
            return
        for batch in get_track_batches([output]):
            self._batches.append(batch)
            self._row_count += len(batch.ids)
            self.seekable_seconds = max(self.seekable_seconds, min(batch.finalized_until, self._duration_seconds))
        if isinstance(output, ViewTransform):
            self._transforms.add_transform(output.time, output.reference_to_frame)
        elif isinstance(output, TrackerReset) and self._has_view:
            self._has_view_changed = True
            self.seekable_seconds = max(min(self.seekable_seconds, output.time), 0)
        elif isinstance(output, TrackerReset):
            self._has_view = True
            self.scene = SceneSnapshot(output.frame_size, Tracks(0))

    def _update_scene(self) -> None:
        tracks = Tracks.concatenate_batches(self._batches, self.seekable_seconds)
        self.scene = SceneSnapshot(self.scene.frame_size, tracks)


def _format_duration(seconds: float) -> str:
    return str(timedelta(seconds=round(seconds)))
