"""Multi-object tracking for a fixed camera: detections in, tracks out. No I/O, no clock and no threads."""

from edge_tracker.datatypes.detections import Detections, Observation
from edge_tracker.datatypes.tracks import Tracks
from edge_tracker.tracking.tracker import Tracker

__all__ = ["Detections", "Observation", "Tracker", "Tracks"]
