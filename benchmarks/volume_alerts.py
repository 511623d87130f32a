"""Measures false and missed volume alerts on simulated traffic, through the collector's SQLite store.

Each sensor has two weeks of history, then four normal weeks, then a day with half of its lens covered, then two normal
days. The traffic has commuter peaks, weekends, city-wide weather, variation by day and by hour, and Poisson noise.
"""

import contextlib
import tempfile
import time
from datetime import datetime
from pathlib import Path
from zoneinfo import ZoneInfo

import numpy as np

from benchmarks.results import print_results
from edge_tracker.collector.alerts import update_volume_alerts
from edge_tracker.collector.message_store import MessageStore
from edge_tracker.collector.tables import parse_unix_time
from tests.collector.support import format_time, store_messages
from tests.support.message_factory import make_counts_message, make_line_row

SENSOR_COUNT = 100
HISTORY_DAYS = 14
NORMAL_DAYS = 28
RECOVERY_DAYS = 2
SECONDS_PER_HOUR = 3600
SECONDS_PER_DAY = 86_400
TIME_ZONE = ZoneInfo("Europe/Paris")
START_TIME = datetime(2026, 3, 3, tzinfo=TIME_ZONE).timestamp()  # the period includes a daylight saving change

DAILY_VOLUME_RANGE = (500, 30_000)  # road users; log-uniform over the sensors
DAY_SIGMA = 0.08  # of the logarithm, for each sensor and day
HOUR_SIGMA = 0.10
RAIN_PROBABILITY = 0.2
MAX_RAIN_REDUCTION = 0.2  # uniform over the sensors
WEEKEND_FACTOR = 0.65
LINE_FRACTION = 0.6
COVERED_FACTOR = 0.5


def compute_hourly_share(unix_time):
    """Return the fraction of a weekday's volume that falls in the hour at `unix_time`."""
    local_time = datetime.fromtimestamp(unix_time, TIME_ZONE)

    def compute_peak(center_hour, width_hours):
        return np.exp(-0.5 * ((local_time.hour - center_hour) / width_hours) ** 2)

    if local_time.weekday() >= 5:
        return WEEKEND_FACTOR * (0.005 + 0.09 * compute_peak(14, 4))
    return 0.003 + 0.045 * compute_peak(13, 4) + 0.065 * compute_peak(8, 1.2) + 0.065 * compute_peak(17, 1.6)


def make_hourly_message(sensor, unix_time, track_count, line_count):
    rows = [{"kind": "track", "class": "car", "count": int(track_count)}, make_line_row(int(line_count))]
    timing = {"start": format_time(unix_time), "seconds": SECONDS_PER_HOUR, "observed_seconds": SECONDS_PER_HOUR}
    return make_counts_message(rows=rows, sensor=sensor, **timing)


def simulate_fleet(store, sensor_count, seed):
    rng = np.random.default_rng(seed)
    daily_volumes = np.exp(rng.uniform(*np.log(DAILY_VOLUME_RANGE), sensor_count))
    rain_factors = 1 - rng.uniform(0, MAX_RAIN_REDUCTION, sensor_count)
    covered_day = HISTORY_DAYS + NORMAL_DAYS
    for day in range(covered_day + 1 + RECOVERY_DAYS):
        day_volumes = daily_volumes * rng.lognormal(0, DAY_SIGMA, sensor_count)
        if rng.random() < RAIN_PROBABILITY:
            day_volumes *= rain_factors
        if day == covered_day:
            day_volumes *= COVERED_FACTOR
        messages = []
        for hour in range(24):
            unix_time = START_TIME + day * SECONDS_PER_DAY + hour * SECONDS_PER_HOUR
            means = day_volumes * compute_hourly_share(unix_time) * rng.lognormal(0, HOUR_SIGMA, sensor_count)
            track_counts = rng.poisson(means)
            line_counts = rng.binomial(track_counts, LINE_FRACTION)
            for index in range(sensor_count):
                messages.append(make_hourly_message(f"s{index}", unix_time, track_counts[index], line_counts[index]))
        store_messages(store, messages)
        while not update_volume_alerts(store.database, TIME_ZONE):
            pass


def main(sensor_count=SENSOR_COUNT, seed=1):
    start_cpu_seconds = time.process_time()
    with (
        tempfile.TemporaryDirectory() as directory,
        contextlib.closing(MessageStore(str(Path(directory, "collector.sqlite")), create=True)) as store,
    ):
        simulate_fleet(store, sensor_count, seed)
        rows = store.database.execute("SELECT sensor, began, cleared FROM alerts")
    covered_time = START_TIME + (HISTORY_DAYS + NORMAL_DAYS) * SECONDS_PER_DAY
    alerts = [(sensor, parse_unix_time(began), cleared) for sensor, began, cleared in rows]
    false_alert_count = sum(began <= covered_time for _, began, _ in alerts)
    true_alerts = [alert for alert in alerts if alert[1] > covered_time]
    alerted_sensors = [sensor for sensor, _, _ in true_alerts]
    print_results(
        {
            f"false alerts per week, {sensor_count} sensors": false_alert_count / (NORMAL_DAYS / 7),
            "covered sensors with exactly one alert": sum(alerted_sensors.count(name) == 1 for name in alerted_sensors),
            "covered sensors without an alert": sensor_count - len(set(alerted_sensors)),
            "alerts still open two days later": sum(cleared is None for _, _, cleared in true_alerts),
            "median hours from midnight to the alert": float(
                np.median([began - covered_time for _, began, _ in true_alerts]) / SECONDS_PER_HOUR
            ),
            "CPU seconds": time.process_time() - start_cpu_seconds,
        }
    )


if __name__ == "__main__":
    main()
