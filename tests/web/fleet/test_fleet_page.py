"""`collect --http`, with a real broker and Chromium."""

import contextlib
import re
import time
import urllib.error
import urllib.request
from datetime import timezone

import pytest
import yaml
from playwright.sync_api import expect
from prometheus_client.parser import text_string_to_metric_families

from benchmarks.volume_alerts import make_hourly_message
from edge_tracker.collector.fleet_summary import list_day_hours
from edge_tracker.collector.message_store import MessageStore
from tests.collector.support import make_health_message, run_query, start_collector, store_messages
from tests.support.servers import Mosquitto, wait_until

SENSOR_COUNT = 30
SECONDS_PER_WEEK = 7 * 86_400
MARKUP_NAME = "<img src=x>"
FAULTY_SENSOR = "Straße & 1"
TIMEOUT_MS = 30_000


@pytest.fixture(scope="module")
def page_url(tmp_path_factory):
    database_path = tmp_path_factory.mktemp("fleet") / "collector.sqlite"
    messages = [make_health_message(sensor=f"pole{index:02}") for index in range(SENSOR_COUNT - 2)]
    messages += [
        (f"edge-tracker/{MARKUP_NAME}/status", b"online"),
        make_health_message(sensor=FAULTY_SENSOR, state="down"),
    ]
    # Tomorrow has the same counts, in case the test runs across midnight.
    for hour in (list_day_hours(time.time() + offset, timezone.utc)[0] for offset in (0, 86_400)):
        for weeks_ago, count in enumerate([150, 100, 90, 110]):
            topic, payload = make_hourly_message(FAULTY_SENSOR, hour - weeks_ago * SECONDS_PER_WEEK, count, 1)
            messages.append((topic, payload | {"layout": {"site": {"title": "<b>Quay</b>", "lonlat": [2.35, 48.85]}}}))
    with contextlib.closing(MessageStore(str(database_path), create=True)) as store:
        store_messages(store, messages)
    with Mosquitto() as broker, start_collector(broker, database_path, "--http", 0, "--timezone", "UTC") as collector:
        wait_until(lambda: run_query(database_path, "SELECT * FROM alerts"), description="the alert")
        yield collector.page_url


@pytest.mark.parametrize("width", [1366, 360])
def test_page_shows_health_volumes_and_report(browser, page_url, width):
    with browser.new_page(viewport={"width": width, "height": 768}) as page:
        errors = []
        request_urls = []
        page.on("pageerror", lambda error: errors.append(error))
        page.on("console", lambda message: errors.append(message.text))
        page.on("request", lambda request: request_urls.append(request.url))
        page.goto(page_url)
        rows = page.locator("#sensor-rows tr")

        expect(rows.first).to_have_text(f"{FAULTY_SENSOR}<b>Quay</b>north: camera down150+50%", timeout=TIMEOUT_MS)
        expect(rows.nth(1)).to_contain_text(MARKUP_NAME)
        expect(page.locator("#plan circle")).to_have_count(SENSOR_COUNT)
        expect(page.locator("#detail")).to_contain_text("150 road users since 00:00; usually 100")
        assert page.evaluate("document.documentElement.scrollWidth") <= width

        with page.expect_popup() as popup_info:
            page.get_by_role("link", name="Open report").click()
        expect(popup_info.value.locator("body")).to_contain_text(FAULTY_SENSOR, timeout=TIMEOUT_MS)

        page.get_by_role("button", name="Next").click()
        expect(rows).to_have_count(SENSOR_COUNT - 25)
        page.get_by_role("searchbox").fill("POLE07")
        expect(rows).to_have_count(1, timeout=TIMEOUT_MS)
        page.locator("#plan circle").click()
        expect(page.locator("#detail-name")).to_have_text("pole07")

    assert errors == []
    assert all(url.startswith(page_url) for url in request_urls)


def test_metrics_have_the_series_that_the_example_rules_use(page_url, pytestconfig):
    with urllib.request.urlopen(f"{page_url}metrics") as response:
        families = {family.name: family for family in text_string_to_metric_families(response.read().decode())}
    [group] = yaml.safe_load((pytestconfig.rootpath / "deploy" / "prometheus-rules.yaml").read_text())["groups"]

    for rule in group["rules"]:
        [name] = re.findall(r"edge_tracker_\w+", rule["expr"])
        assert families[name].samples
    [alert] = families["edge_tracker_fleet_alert"].samples
    assert alert.labels == {"sensor": FAULTY_SENSOR, "camera": "north", "fault": "camera_down"}
    assert sum(sample.value for sample in families["edge_tracker_fleet_camera_ok"].samples) == SENSOR_COUNT - 2


@pytest.mark.parametrize(
    ("path", "request_options", "expected_status"),
    [
        ("report", {}, 400),
        ("report?sensor=%00", {}, 400),
        ("report?sensor=unknown", {}, 422),
        ("report?sensor=pole01&from=yesterday", {}, 422),
        ("api/volumes?" + "sensor=a&" * 51, {}, 400),
        ("api/sensors", {"method": "POST"}, 405),
        ("api/sensors", {"headers": {"Host": "other.invalid"}}, 403),
    ],
)
def test_server_refuses_invalid_request(page_url, path, request_options, expected_status):
    with pytest.raises(urllib.error.HTTPError) as error_info:
        urllib.request.urlopen(urllib.request.Request(page_url + path, **request_options))
    with error_info.value as error:
        assert error.code == expected_status
