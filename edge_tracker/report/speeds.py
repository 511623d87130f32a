"""The speeds of one camera, in the whole view and by line and direction."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass

from edge_tracker.datatypes.classes import CLASS_NAMES
from edge_tracker.report.camera_data import CameraData
from edge_tracker.report.road_users import MOTOR_VEHICLE_CLASSES
from edge_tracker.report.speed_histogram import P85_FRACTION, SpeedHistogram, sum_histograms, sum_samples
from edge_tracker.report.speed_samples import SpeedSample

MIN_MOTOR_VEHICLE_FRACTION = 0.1  # of the sample count of the most frequent class


@dataclass(frozen=True)
class LocationSpeeds:
    """The speeds at one line and direction, or in the whole view if `line_name` is None."""

    line_name: str | None
    direction: str | None
    histograms_by_class: dict[str, SpeedHistogram]
    population: str  # motor vehicles or, where those are rare, the most frequent class
    population_classes: list[str]
    population_histogram: SpeedHistogram

    @property
    def p85_kmh(self) -> float | None:
        return self.population_histogram.estimate_quantile_kmh(P85_FRACTION)


def summarize_speeds(data: CameraData) -> list[LocationSpeeds]:
    """Return the whole view first, then the lines by name, each with forward before backward."""
    samples_by_location: dict[tuple[str | None, str | None], dict[str, list[SpeedSample]]] = defaultdict(dict)
    for (line_name, direction, class_name), samples in data.speed_samples.items():
        if any(sample.sample_count for sample in samples):
            samples_by_location[line_name, direction][class_name] = samples
    locations = sorted(samples_by_location, key=lambda location: (location[0] or "", location[1] == "backward"))
    return [_summarize_location(*location, samples_by_location[location]) for location in locations]


def _summarize_location(
    line_name: str | None, direction: str | None, samples_by_class: dict[str, list[SpeedSample]]
) -> LocationSpeeds:
    histograms: dict[str, SpeedHistogram] = {
        name: sum_samples(samples_by_class[name]) for name in CLASS_NAMES if name in samples_by_class
    }
    most_frequent_class = max(histograms, key=lambda class_name: histograms[class_name].sample_count)
    population = "motor vehicles"
    class_names = [class_name for class_name in histograms if class_name in MOTOR_VEHICLE_CLASSES]
    motor_vehicle_count = sum(histograms[class_name].sample_count for class_name in class_names)
    if motor_vehicle_count < MIN_MOTOR_VEHICLE_FRACTION * histograms[most_frequent_class].sample_count:
        population = f"{most_frequent_class}s"
        class_names = [most_frequent_class]
    histogram = sum_histograms([histograms[class_name] for class_name in class_names])
    return LocationSpeeds(line_name, direction, histograms, population, class_names, histogram)
