"""Measures the live page and the metrics with 1,000 sensors. With a directory argument, it saves screenshots there."""

import contextlib
import sys
import tempfile
import time
import urllib.request
from pathlib import Path

import numpy as np
from playwright.sync_api import sync_playwright

from benchmarks.results import print_results
from benchmarks.volume_alerts import TIME_ZONE, compute_hourly_share, make_hourly_message
from edge_tracker.collector.fleet_summary import list_day_hours
from edge_tracker.collector.hourly_volumes import REFERENCE_WEEKS, SECONDS_PER_WEEK, VIEW_SERIES
from edge_tracker.collector.message_store import MessageStore
from tests.collector.support import make_health_message, run_query, start_collector, store_messages
from tests.support.servers import Mosquitto, find_executable, wait_until

SENSOR_COUNT = 1000
FAULTS_BY_INDEX = {12: {"state": "down"}, 77: {"turned": True}, 301: {"state": "frozen"}, 640: {"clock_synced": False}}
CENTER_LONLAT = (2.35, 48.86)
LONLAT_SIGMA_DEGREES = (0.04, 0.018)
VIEWPORTS = {"laptop": {"width": 1366, "height": 900}, "phone": {"width": 375, "height": 812}}
REQUEST_COUNT = 5


def fill_database(store):
    """Store health and one bin for each sensor, and the hourly volumes of this weekday in the past weeks."""
    rng = np.random.default_rng(0)
    now = time.time()
    hours = list_day_hours(now, TIME_ZONE)
    shares = [compute_hourly_share(hour) for hour in hours]
    messages = []
    volume_rows = []
    for index in range(SENSOR_COUNT):
        sensor = f"pole-{index:04}"
        daily_volume = rng.uniform(1000, 20_000)
        site = {"title": f"Junction {index}", "lonlat": rng.normal(CENTER_LONLAT, LONLAT_SIGMA_DEGREES).tolist()}
        topic, payload = make_hourly_message(sensor, hours[0] - 3600, 0, 0)
        messages.append((topic, payload | {"layout": {"site": site}}))
        messages.append(make_health_message(sensor=sensor, **FAULTS_BY_INDEX.get(index, {})))
        for week in range(REFERENCE_WEEKS + 1):
            counts = rng.poisson(daily_volume * rng.lognormal(0, 0.08) * np.array(shares))
            for hour, count in zip(hours, counts.tolist(), strict=True):
                key = {"sensor": sensor, "camera": "north", "hour": hour - week * SECONDS_PER_WEEK}
                if key["hour"] + 3600 < now:
                    volume_rows.append({**key, "series": VIEW_SERIES, "count": count, "observed_seconds": 3600})
    store_messages(store, messages)
    with store.database.open_transaction():
        store.database.insert_rows("hourly_volumes", volume_rows)


def measure_request_ms(url):
    durations_seconds = []
    for _ in range(REQUEST_COUNT):
        start_time = time.monotonic()
        with urllib.request.urlopen(url) as response:
            response.read()
        durations_seconds.append(time.monotonic() - start_time)
    return round(1000 * np.median(durations_seconds))


def measure_page(page_url, screenshot_directory):
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=find_executable("chromium", "chromium"))
        for name, viewport in VIEWPORTS.items():
            page = browser.new_page(viewport=viewport)
            start_time = time.monotonic()
            page.goto(page_url)
            page.wait_for_selector("#detail .chart")
            print_results({f"page load at {name} width, s": time.monotonic() - start_time})
            if screenshot_directory:
                page.screenshot(path=Path(screenshot_directory, f"{name}.png"), full_page=name == "phone")


def main(screenshot_directory=None):
    with tempfile.TemporaryDirectory() as directory, Mosquitto() as broker:
        database_path = Path(directory, "collector.sqlite")
        with contextlib.closing(MessageStore(str(database_path), create=True)) as store:
            fill_database(store)
        with start_collector(broker, database_path, "--http", 0, "--timezone", TIME_ZONE.key) as collector:
            wait_until(lambda: run_query(database_path, "SELECT * FROM alerts"), description="the alerts")
            volumes_path = "api/volumes?" + "&".join(f"sensor=pole-{index:04}" for index in range(25))
            for path in ("api/sensors", volumes_path, "metrics"):
                print_results({f"{path.partition('?')[0]}, ms": measure_request_ms(collector.page_url + path)})
            measure_page(collector.page_url, screenshot_directory)


if __name__ == "__main__":
    main(*sys.argv[1:])
