from datetime import datetime
from zoneinfo import ZoneInfo

import pytest

from edge_tracker.analytics.events import LineCrossing, TurningMovement
from edge_tracker.analytics.time_interval import TimeInterval
from edge_tracker.config import CameraConfig
from edge_tracker.datatypes.classes import BICYCLE, CAR, TRUCK
from edge_tracker.evaluation.verification.accuracy import CountedRecording
from edge_tracker.evaluation.verification.automatic_counts import AutomaticCounts
from edge_tracker.evaluation.verification.tally_import.importer import import_tally
from edge_tracker.evaluation.verification.tally_import.times import RecordingClock
from edge_tracker.evaluation.verification.targets import TargetCatalog

TIME_ZONE = ZoneInfo("Europe/Paris")


def make_square(x, y):
    return [[x - 0.1, y - 0.1], [x + 0.1, y - 0.1], [x + 0.1, y + 0.1], [x - 0.1, y + 0.1]]


@pytest.fixture(scope="session")
def recording():
    """Two hours, of which 6000 s to 6600 s are a gap. In the first 15 minutes, 10 cars and 1 truck cross forward."""
    arms = {"north": (0.5, 0.1), "east": (0.9, 0.5), "south": (0.5, 0.9), "west": (0.1, 0.5)}
    camera = CameraConfig(
        lines={"Rue d'Été": [[0.5, 0], [0.5, 1]], "path": [[0, 0.5], [1, 0.5]]},
        intersection={
            "arms": {name: make_square(*center) for name, center in arms.items()},
            "corners": {"bank": make_square(0.2, 0.2), "park": make_square(0.8, 0.2)},
        },
    )
    events = [LineCrossing(10.0 * index, CAR, "Rue d'Été", True) for index in range(10)]
    events += [
        LineCrossing(899.9, TRUCK, "Rue d'Été", True),
        LineCrossing(900.0, CAR, "Rue d'Été", True),
        LineCrossing(20.0, CAR, "Rue d'Été", False),
        LineCrossing(30.0, CAR, "path", True),
        LineCrossing(40.0, BICYCLE, "path", True),
        TurningMovement(50.0, CAR, "south", "west", "left"),
        TurningMovement(60.0, CAR, "south", None, "incomplete"),
    ]
    observed_intervals = [TimeInterval(0, 6000), TimeInterval(6600, 7200)]
    return CountedRecording(TargetCatalog(camera, (1000, 1000)), AutomaticCounts(events), observed_intervals, "setup")


@pytest.fixture
def import_content(recording):
    """A function that imports text or bytes for `recording`, which by default starts on 6 May 2026 at 07:00."""

    def import_with_clock(content, start=datetime(2026, 5, 6, 7), duration_seconds=7200):
        clock = RecordingClock(start.replace(tzinfo=TIME_ZONE).timestamp(), duration_seconds, TIME_ZONE)
        return import_tally("tally.csv", content.encode() if isinstance(content, str) else content, recording, clock)

    return import_with_clock
