"""What is known about one sensor, from its messages. The collector and `watch` share it. Times are Unix times."""

from __future__ import annotations

from msgspec import Struct, field

from edge_tracker.protocol import schema, topics

DEFAULT_HEALTH_INTERVAL_SECONDS = 60.0  # for release 0.1.0, which does not state its interval
MISSED_HEALTH_MESSAGES = 3
SILENCE_MARGIN_SECONDS = 10.0
MAX_CLOCK_OFFSET_SECONDS = 60.0  # between a sensor and the collector
START_TIME_TOLERANCE_SECONDS = 2.0  # `time` and `uptime_seconds` are both rounded
MAX_KNOWN_PROCESSES = 4
OFFLINE_STATUSES = (topics.STATUS_STOPPED, topics.STATUS_OFFLINE)


class CameraSummary(Struct):
    name: str
    state: str
    turned: bool
    frames_per_second: float


class HealthSummary(Struct):
    """The fields of `schema.Health` that are displayed or that indicate a fault."""

    time: float
    received_time: float
    interval_seconds: float
    version: str
    config: str | None
    reload_error: str | None
    clock_synced: bool | None
    clock_steps: int
    cpu_percent: float
    outbox_depth: int
    outbox_growth_count: int  # health messages in which the depth rose, since it last fell
    disk_ok: bool
    dropped_count: int
    refused_count: int
    cameras: list[CameraSummary]

    def list_warnings(self) -> list[str]:
        """Describe the counters that only a restart resets."""
        counters = {"messages dropped": self.dropped_count, "messages rejected": self.refused_count}
        return [f"{count:,} {label}" for label, count in counters.items() if count]


class DaemonProcess(Struct):
    device: str | None
    start_time: float
    last_time: float

    def was_running_at(self, unix_time: float) -> bool:
        margin_seconds = START_TIME_TOLERANCE_SECONDS
        return self.start_time + margin_seconds < unix_time < self.last_time - margin_seconds


class SensorState(Struct):
    status: str = topics.STATUS_ONLINE
    status_time: float = 0.0
    heard_time: float = 0.0  # Messages about individuals never set it, because it would reveal their exact time.
    is_retired: bool = False
    has_live_camera: bool = True
    health: HealthSummary | None = None
    processes: list[DaemonProcess] = field(default_factory=list)
    duplicate_id_time: float | None = None  # when two devices were last seen to use this sensor id
    title: str | None = None
    lonlat: tuple[float, float] | None = None

    @property
    def silence_timeout_seconds(self) -> float:
        interval_seconds = self.health.interval_seconds if self.health else DEFAULT_HEALTH_INTERVAL_SECONDS
        return MISSED_HEALTH_MESSAGES * interval_seconds + SILENCE_MARGIN_SECONDS

    @property
    def has_finished(self) -> bool:
        """Whether the sensor has stopped after a run over recordings, which is not a fault."""
        return self.status == topics.STATUS_STOPPED and not self.has_live_camera

    def is_camera_in_service(self, camera_name: str | None) -> bool:
        """Return False if the sensor is retired or has finished, or no longer has the camera."""
        if self.is_retired or self.has_finished:
            return False
        return self.health is None or any(camera.name == camera_name for camera in self.health.cameras)

    def has_duplicate_id(self, now: float) -> bool:
        return self.duplicate_id_time is not None and now < self.duplicate_id_time + self.silence_timeout_seconds

    def apply_status(self, status: str | None, received_time: float) -> None:
        """Apply a status. The broker repeats it at each subscription, so only a change shows that the sensor is up."""
        self.is_retired = status is None
        if status is None:
            return
        if not self.heard_time or (status != self.status and status != topics.STATUS_OFFLINE):
            self.heard_time = received_time
        if status != self.status:
            self.status = status
            self.status_time = received_time

    def apply_counts(self, counts: schema.Counts, received_time: float) -> None:
        self.heard_time = received_time
        if counts.run is None:  # release 0.1.0, whose health has no `has_live_camera`
            self.has_live_camera = counts.clock_synced is not None
        site = counts.layout.site
        self.title = site.title or self.title
        self.lonlat = site.lonlat or self.lonlat

    def apply_health(self, health: schema.Health, received_time: float) -> None:
        self.heard_time = received_time
        if self._record_process(health):
            self.duplicate_id_time = received_time
        if self._is_outdated(health, received_time):
            return
        if self.has_duplicate_id(received_time):
            self.apply_status(topics.STATUS_ONLINE, received_time)  # the other device may have published `stopped`
        if health.has_live_camera is not None:
            self.has_live_camera = health.has_live_camera
        self.health = _summarize_health(health, received_time, self.health)

    def _is_outdated(self, health: schema.Health, received_time: float) -> bool:
        """Return whether `health` is from a backlog, as opposed to a clock that was set back."""
        previous = self.health
        if previous is None or health.time.timestamp() >= previous.time:
            return False
        was_clock_ahead = previous.time > received_time + MAX_CLOCK_OFFSET_SECONDS
        has_stepped = health.clock_steps > previous.clock_steps
        # After a boot without a real-time clock, all health is older than the accepted one, which then goes stale.
        is_previous_stale = received_time > previous.received_time + self.silence_timeout_seconds
        return not (was_clock_ahead or has_stepped or (health.clock_synced is False and is_previous_stale))

    def _record_process(self, health: schema.Health) -> bool:
        """Record the process that sent `health`, and return whether another one was running at the same time.

        A process is identified by its device and start time, because a cloned disk has the same device id.
        """
        health_time = health.time.timestamp()
        start_time = health_time - health.uptime_seconds
        for process in self.processes:
            if process.device == health.device and abs(process.start_time - start_time) <= START_TIME_TOLERANCE_SECONDS:
                previous_time = process.last_time
                process.last_time = max(previous_time, health_time)
                break
        else:
            previous_time = None
            process = DaemonProcess(health.device, start_time, health_time)
            self.processes = [*self.processes, process][-MAX_KNOWN_PROCESSES:]

        for other in self.processes:
            # A clock step also changes the apparent start time, but the earlier value then never returns.
            if other is process or (other.device == process.device and (previous_time is None or health.clock_steps)):
                continue
            is_new_evidence = previous_time is None or other.last_time >= previous_time
            if other.was_running_at(health_time) or (is_new_evidence and process.was_running_at(other.last_time)):
                return True
            # Two devices that report almost simultaneously are never within each other's margins.
            shared_seconds = min(health_time, other.last_time) - max(process.start_time, other.start_time)
            if is_new_evidence and shared_seconds > START_TIME_TOLERANCE_SECONDS:
                return True
        return False


def _summarize_health(health: schema.Health, received_time: float, previous: HealthSummary | None) -> HealthSummary:
    outbox = health.outbox
    health_time = health.time.timestamp()
    interval_seconds = health.interval_seconds
    if interval_seconds is None:
        measured_seconds = min(health_time - previous.time, health.uptime_seconds) if previous else 0.0
        interval_seconds = max(DEFAULT_HEALTH_INTERVAL_SECONDS, measured_seconds)
    growth_count = 0
    if previous is not None and outbox.depth >= previous.outbox_depth:
        growth_count = previous.outbox_growth_count
        if outbox.depth > previous.outbox_depth:
            growth_count += 1
    return HealthSummary(
        time=health_time,
        received_time=received_time,
        interval_seconds=interval_seconds,
        version=health.version,
        config=health.config,
        reload_error=health.reload_error,
        clock_synced=health.clock_synced,
        clock_steps=health.clock_steps,
        cpu_percent=health.cpu_percent,
        outbox_depth=outbox.depth,
        outbox_growth_count=growth_count,
        disk_ok=outbox.disk_ok,
        dropped_count=outbox.shed_tracks + outbox.shed_counts + outbox.shed_other,
        refused_count=outbox.refused,
        cameras=[
            CameraSummary(camera.name, camera.state, camera.turned, camera.frames_per_second)
            for camera in health.cameras
        ],
    )
