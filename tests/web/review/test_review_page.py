import base64
import json
import shutil
from pathlib import Path
from urllib.parse import urlsplit

import cv2
import numpy as np
import pytest
from playwright.sync_api import expect

from edge_tracker.formats.verification import read_verification
from edge_tracker.vision.masking import MASK_COLOR_BGR

UPDATE_TIMEOUT_MS = 30_000
PHONE_VIEWPORT = {"width": 390, "height": 800}
VERIFICATION_PATH = Path("junction.verification.json")

expect.set_options(timeout=UPDATE_TIMEOUT_MS)


@pytest.fixture
def page(browser):
    """A page that accepts confirmations. The test fails if a script in its context raises an exception."""
    script_errors = []
    with browser.new_context() as context:
        context.on("weberror", lambda web_error: script_errors.append(web_error.error))
        context.on("dialog", lambda dialog: dialog.accept())
        yield context.new_page()
    assert not script_errors


def draw_sample(page, size):
    page.get_by_role("link", name="Tally").click()
    page.get_by_label("Intervals").fill(str(size))
    page.get_by_role("button", name="Draw sample").click()
    expect(page.locator("#interval-title")).to_contain_text("Interval 1")


def press_keys(page, keys):
    for key in keys.split():
        page.keyboard.press(key)


def get_board_count(page, label):
    return page.locator("#tally-board").get_by_title(label).locator("strong")


def get_row_cells(page, table_selector, label):
    return page.locator(f"{table_selector} tr", has_text=label).locator("td")


def list_saved_marks():
    intervals = read_verification(VERIFICATION_PATH).sample.intervals
    return [(mark.target.direction, mark.class_name) for interval in intervals for mark in interval.marks]


def has_horizontal_overflow(page):
    return page.evaluate("document.documentElement.scrollWidth > innerWidth")


def test_playback_jumps_to_each_kind_of_event_with_masks_applied(page, start_review):
    with start_review() as login_url:
        page.goto(login_url)
        expect(page.locator("h1")).to_have_text("<b>Mill Road</b>")
        expect(page.locator("#overlay .shape")).to_have_count(5)
        expect(get_row_cells(page, "#running-counts", "gate, eastbound")).to_have_text(["gate, eastbound", "0", "3"])

        page.get_by_label("Kind of event").select_option("Line crossings")
        expect(page.locator("#event-range")).to_have_text("1 to 3 of 3")
        press_keys(page, "n n")
        expect(page.locator("#clock")).to_contain_text("08:00:15")
        expect(get_row_cells(page, "#running-counts", "gate, eastbound").nth(1)).to_have_text("2")
        stage = page.locator("#stage").bounding_box()
        box = page.locator("#overlay .selected rect").last.bounding_box()
        assert (box["x"] + box["width"] / 2 - stage["x"]) / stage["width"] == pytest.approx(0.8, abs=0.04)

        for filter_label, expected_text, expected_track_count in [
            ("Movements", "west to east (through)", 1),
            ("Near misses", "Near miss with truck", 2),
            ("Incomplete movements", "south to unknown (incomplete)", 1),
        ]:
            page.get_by_label("Kind of event").select_option(filter_label)
            page.locator("#event-list button", has_text=expected_text).first.click()
            expect(page.locator("#overlay .selected polyline")).to_have_count(expected_track_count)

        page.keyboard.press("Space")
        expect(page.locator("#clock")).to_contain_text("08:00:28")
        jpeg = base64.b64decode(page.locator("#frame").get_attribute("src").partition(",")[2])

    image = cv2.imdecode(np.frombuffer(jpeg, np.uint8), cv2.IMREAD_COLOR)
    assert image[30, 60] == pytest.approx(MASK_COLOR_BGR, abs=2)
    assert image[200, 300].tolist() == [255, 255, 255]


def test_blind_tally_survives_a_reload_and_gives_the_accuracy(page, start_review):
    with start_review() as login_url:
        page.goto(login_url)
        draw_sample(page, size=3)

        press_keys(page, "1 t 1 2 Backspace ArrowRight")
        page.reload()
        expect(get_board_count(page, "gate, eastbound")).to_have_text("2")
        expect(page.locator("#save-status")).to_have_text("Saved")
        assert list_saved_marks() == [("forward", "car"), ("forward", "truck")]
        with page.expect_response("**/get-frame") as frame_response:
            page.keyboard.press("ArrowRight")
        assert frame_response.value.json().keys() == {"time", "local_time", "image", "is_observed"}
        expect(page.locator("#overlay .box")).to_have_count(0)
        expect(page.locator("#running-counts")).to_be_hidden()

        for interval_number in (2, 3):
            page.keyboard.press("Enter")
            expect(page.locator("#interval-title")).to_contain_text(f"Interval {interval_number}")
            page.keyboard.press("1")
        page.keyboard.press("Enter")

        expect(page.locator("#statement")).to_contain_text("3 automatic against 4 manual, an error of -25.0%")
        # 360 against 480 an hour give a GEH of 5.9.
        expected_cells = ["gate, eastbound", "4", "3", "-25.0%", "\N{EN DASH}", "25.0%", "5.9"]
        expect(get_row_cells(page, "#accuracy-tables", "gate, eastbound")).to_have_text(expected_cells)
        assert read_verification(VERIFICATION_PATH).accuracy.statement == page.locator("#statement").text_content()

        page.locator("#differences button").first.click()
        expect(page.locator("#playback-view")).to_be_visible()


def test_selected_interval_survives_a_reload(page, start_review):
    with start_review() as login_url:
        page.goto(login_url)
        draw_sample(page, size=3)
        page.locator("#interval-buttons button").last.click()
        expect(page.locator("#interval-title")).to_contain_text("Interval 3")

        page.reload()

        expect(page.locator("#interval-title")).to_contain_text("Interval 3")


def test_two_tabs_share_one_tally(page, start_review):
    with start_review() as login_url:
        page.goto(login_url)
        draw_sample(page, size=2)
        other_page = page.context.new_page()
        other_page.goto(page.url.partition("#")[0])
        expect(other_page.locator("#interval-title")).to_contain_text("Interval 1")

        page.keyboard.press("1")
        press_keys(other_page, "1 2")
        for tab in (page, other_page):
            expect(get_board_count(tab, "gate, eastbound")).to_have_text("2")
            expect(get_board_count(tab, "gate, backward")).to_have_text("1")

        # The other tab has not yet seen that the interval is finished when its key is pressed.
        other_page.route("**/get-tally", lambda route: route.abort())
        page.keyboard.press("Enter")
        expect(page.locator("#interval-title")).to_contain_text("Interval 2")
        with other_page.expect_response("**/add-mark") as mark_response:
            other_page.keyboard.press("1")
        other_page.unroute("**/get-tally")

        assert "Interval 1 is already finished" in mark_response.value.text()
        expect(other_page.locator("#last-mark")).to_have_text("This interval is finished.")
        expect(get_board_count(other_page, "gate, eastbound")).to_have_text("2")
        assert len(list_saved_marks()) == 3


def test_key_presses_survive_a_restart_with_changed_geometry(page, start_review):
    with start_review() as login_url:
        page.goto(login_url)
        draw_sample(page, size=2)
        press_keys(page, "1 Enter")
        expect(page.locator("#interval-title")).to_contain_text("Interval 2")
    page.keyboard.press("2")
    expect(page.locator("#error-text")).to_contain_text("Review has stopped")
    expect(page.locator("#save-status")).to_have_text("Not saved yet")

    config = json.loads(Path("site.yaml").read_text())
    config["cameras"]["mast"]["lines"] = {"added": [[0.1, 0.1], [0.1, 0.9]], "gate": [[0.8, 0.2], [0.8, 0.1]]}
    Path("site.yaml").write_text(json.dumps(config))
    with start_review(port=urlsplit(login_url).port) as new_login_url:
        statement = read_verification(VERIFICATION_PATH).accuracy.statement
        page.goto(new_login_url)
        expect(page.locator("#save-status")).to_have_text("Saved")

    assert "0 automatic against 1 manual" in statement
    assert "changed after tallying" in statement
    assert list_saved_marks() == [("forward", "car"), ("backward", "car")]


def test_phone_can_tally_and_import_without_horizontal_scrolling(page, start_review):
    page.set_viewport_size(PHONE_VIEWPORT)
    with start_review() as login_url:
        page.goto(login_url)
        expect(page.locator("#event-list button").first).to_be_visible()
        assert not has_horizontal_overflow(page)

        draw_sample(page, size=1)
        page.get_by_role("button", name="truck").click()
        page.locator("#tally-board").get_by_title("gate, eastbound").click()
        expect(page.locator("#last-mark")).to_have_text("Last: truck, gate, eastbound")
        expect(page.locator("#stage")).to_be_in_viewport(ratio=1)
        assert not has_horizontal_overflow(page)

        page.get_by_role("link", name="Accuracy").click()
        expect(page.locator("#statement")).to_contain_text("unverified")
        Path("tally.csv").write_text("start,seconds,from,to,car\n08:00:00,10,west,east,1\n08:00:10,10,west,mars,2\n")
        page.locator("#tally-file").set_input_files("tally.csv")
        expect(page.locator("#error-text")).to_contain_text("tally.csv: row 3: 'west mars' is not")
        Path("tally.csv").write_text(Path("tally.csv").read_text().replace("mars", "east"))
        page.locator("#tally-file").set_input_files("tally.csv")
        expect(page.locator("#statement")).to_contain_text("Movements: 2 automatic against 3 manual")
        assert not has_horizontal_overflow(page)

        page.get_by_role("button", name="Remove import").click()
        expect(page.locator("#statement")).to_contain_text("unverified")
        assert list_saved_marks() == [("forward", "truck")]


def test_detections_without_video_play_but_cannot_be_tallied(page, start_review):
    shutil.rmtree("junction/img1")
    with start_review() as login_url:
        page.goto(login_url)
        page.locator("#event-list button").first.click()
        expect(page.locator("#overlay .selected rect")).to_have_count(2)
        expect(page.locator("#frame-notice")).to_contain_text("no video")

        page.get_by_role("link", name="Tally").click()
        page.get_by_role("button", name="Draw sample").click()
        expect(page.locator("#error-text")).to_contain_text("no video to tally")
