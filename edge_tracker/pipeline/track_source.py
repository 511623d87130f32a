"""The tracks of one camera's recording or track file. `run`, `review` and `setup` all read them here."""

from __future__ import annotations

import logging
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass, replace
from datetime import datetime
from pathlib import Path
from zoneinfo import ZoneInfo

import numpy as np

from edge_tracker.config import CameraConfig, Config
from edge_tracker.errors import ConfigError
from edge_tracker.formats.track_file import Polygons, RecordingInfo, is_track_file, verify_track_file
from edge_tracker.pipeline.outputs import PipelineOutput
from edge_tracker.pipeline.progress_display import ProgressDisplay
from edge_tracker.pipeline.segments.jobs import WorkerSetup
from edge_tracker.pipeline.segments.layout import plan_segments
from edge_tracker.pipeline.segments.reader import SegmentedTrackReader
from edge_tracker.pipeline.segments.worker_pool import count_usable_cores, get_default_worker_count
from edge_tracker.pipeline.track_readers import FileTrackReader, FrameTrackReader, TrackReader
from edge_tracker.vision.attention.pass_interval import MIN_INTERVAL_SECONDS
from edge_tracker.vision.detection.detector import Detector
from edge_tracker.vision.sources.reader import is_live_source
from edge_tracker.vision.sources.recording_plan import RecordingPlan, plan_recording
from edge_tracker.vision.sources.recordings import is_recording
from edge_tracker.vision.sources.start_times import StartTimeOrigin

ENGINE_DIRECTORY_NAME = "engines"
START_TIME_SOURCES = {
    StartTimeOrigin.OPTION: "option",
    StartTimeOrigin.NAME: "file_name",
    StartTimeOrigin.TAG: "container",
    StartTimeOrigin.MODIFIED: "modification_time",
}

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class RecordingOptions:
    """The command line's SOURCE..., --start, --timezone and --jobs."""

    sources: tuple[str, ...] = ()  # empty for the camera's `source`
    start_time: float | None = None  # Unix time
    timezone: ZoneInfo | None = None
    job_count: int | None = None


class TrackSource:
    """`get_detector` is called only for a recording with pixels. `plan` is None for a track file."""

    def __init__(
        self,
        config: Config,
        camera_name: str,
        options: RecordingOptions,
        get_detector: Callable[[], Detector],
    ) -> None:
        self._config = config
        self._camera_name = camera_name
        self._camera = config.cameras[camera_name]
        self._options = options
        sources = options.sources or (self._camera.source or "",)
        _validate_sources(sources)
        self.plan: RecordingPlan | None = None
        self.reader: TrackReader
        if is_track_file(sources[0]):
            self.info, self.reader = self._open_track_file(Path(sources[0]))
        else:
            self.plan = plan_recording(
                sources,
                self._camera.fps,
                start_time=options.start_time,
                timezone=options.timezone,
                default_class=self._camera.default_class,
            )
            detector = get_detector() if self.plan.has_pixels else None
            self.info = self._describe_recording(sources, self.plan, detector)
            self.reader = self._open_recording(self.plan, detector)
        if self.info.start_time_source == START_TIME_SOURCES[StartTimeOrigin.MODIFIED]:
            start_text = datetime.fromtimestamp(self.info.start_time).astimezone(options.timezone).isoformat()
            logger.warning(
                "%s: states no start time; assuming %s, from its modification time. Pass --start to set it",
                sources[0],
                start_text,
            )

    def create_progress_display(self) -> ProgressDisplay:
        return ProgressDisplay(self._camera_name, self.reader.progress, self.info.duration_seconds)

    def read_outputs(self) -> Iterator[PipelineOutput]:
        """Yield all outputs, and show the progress. It can be called once."""
        with closing(self.create_progress_display()) as display:
            while not self.reader.is_finished:
                yield from self.reader.read_outputs()
                display.update_display()

    def close(self) -> None:
        self.reader.close()

    def _open_track_file(self, path: Path) -> tuple[RecordingInfo, TrackReader]:
        info = verify_track_file(path)
        if self._options.start_time is not None:
            start_time_source = START_TIME_SOURCES[StartTimeOrigin.OPTION]
            info = replace(info, start_time=self._options.start_time, start_time_source=start_time_source)
        polygons = _list_excluded_polygons(self._camera)
        if any(polygon not in polygons for polygon in info.excluded_polygons):
            raise ConfigError(
                f"{path}: was tracked with a `masks` or `exclude` area that the configuration lacks, so the road users "
                "there are missing; restore the area, or run on the video again"
            )
        added_polygons = [polygon for polygon in polygons if polygon not in info.excluded_polygons]
        if added_polygons:
            logger.warning("%s: new `masks` or `exclude` areas are applied to the boxes, not to the video", path)
        return info, FileTrackReader(path, added_polygons)

    def _describe_recording(
        self, sources: tuple[str, ...], plan: RecordingPlan, detector: Detector | None
    ) -> RecordingInfo:
        start_time = plan.start_time
        if plan.start_time_origin is StartTimeOrigin.MODIFIED:
            start_time -= start_time % self._config.counts.bin_seconds
        return RecordingInfo(
            start_time=start_time,
            start_time_source=START_TIME_SOURCES[plan.start_time_origin],
            recording_id=plan.compute_fingerprint(),
            model_digest=detector.digest if detector else None,
            duration_seconds=plan.measure_duration_seconds(),
            source_paths=tuple(str(Path(source).absolute()) for source in sources),
            fps=self._camera.fps,
            timezone=self._options.timezone.key if self._options.timezone else None,
            excluded_polygons=_list_excluded_polygons(self._camera),
        )

    def _open_recording(self, plan: RecordingPlan, detector: Detector | None) -> TrackReader:
        config = self._config
        job_count = self._options.job_count
        intervals = plan_segments(plan.list_spans())
        # Live positions come from a tracker in this process, and live cameras need the other cores.
        can_split = config.privacy.level != "live" and not any(map(is_live_source, config.cameras.values()))
        if detector and can_split and len(intervals) > 1:
            job_count = job_count or get_default_worker_count(detector.provider, config.detector.threads)
            setup = WorkerSetup(config, self._camera_name, plan, self.info, config.state_dir / ENGINE_DIRECTORY_NAME)
            return SegmentedTrackReader(setup, intervals, max(job_count // len(config.cameras), 1))
        has_spare_core = (job_count or count_usable_cores()) > 1
        return FrameTrackReader(
            config,
            self._camera_name,
            detector,
            plan,
            self.info.duration_seconds,
            decode_ahead_seconds=MIN_INTERVAL_SECONDS if has_spare_core else 0.0,
        )


@contextmanager
def open_track_source(config: Config, camera_name: str, options: RecordingOptions) -> Iterator[TrackSource]:
    """Open a source that loads its own detector if it needs one."""
    with closing(TrackSource(config, camera_name, options, lambda: Detector(config.detector))) as source:
        yield source


def _validate_sources(sources: tuple[str, ...]) -> None:
    if not all(map(is_recording, sources)):
        raise ConfigError("SOURCE: expected recordings only, got a stream or a camera device")
    if len(sources) > 1 and any(map(is_track_file, sources)):
        raise ConfigError("SOURCE: a track file must be the only source")


def _list_excluded_polygons(camera: CameraConfig) -> Polygons:
    return [np.array(polygon).tolist() for polygon in (*camera.masks, *camera.exclude)]
