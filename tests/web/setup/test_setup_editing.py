import json

import pytest
from playwright.sync_api import expect

from edge_tracker.config import load_config
from tests.support.setup_page import (
    UPDATE_TIMEOUT_MS,
    convert_to_page_pixels,
    draw_shape,
    open_recording_page,
    save_shapes,
    wait_for_summary,
    wait_for_text,
)
from tests.support.setup_process import run_setup_command

PHONE_OPTIONS = {"viewport": {"width": 390, "height": 664}, "has_touch": True, "is_mobile": True}
GATE = ((0.5, 0.9), (0.5, 0.1))
TRIANGLE = [(0.1, 0.1), (0.3, 0.1), (0.3, 0.3)]
ARMS = {
    "a": [[0, 0], [0.2, 0], [0, 0.2]],
    "b": [[1, 0], [0.8, 0], [1, 0.2]],
    "c": [[1, 1], [0.8, 1], [1, 0.8]],
}


@pytest.fixture
def config_path(page, detection_sequence, tmp_path):
    """The path of a file with the cameras north and south. `page` shows north."""
    path = tmp_path / "site.yaml"
    cameras = {
        "north": {"source": str(detection_sequence), "lines": {"gate": GATE}, "intersection": {"arms": ARMS}},
        "south": {"source": str(detection_sequence)},
    }
    path.write_text(json.dumps({"cameras": cameras}))
    with run_setup_command("--config", path) as login_url:
        open_recording_page(page, login_url)
        yield path


def paste_text(page, field, text):
    page.context.grant_permissions(["clipboard-read", "clipboard-write"])
    page.evaluate("text => navigator.clipboard.writeText(text)", text)
    field.select_text()
    field.press("Control+V")


def swipe_finger(page, start_pixels, offset_pixels):
    session = page.context.new_cdp_session(page)
    step_count = 10
    for step in range(step_count + 1):
        x, y = (start + offset * step / step_count for start, offset in zip(start_pixels, offset_pixels, strict=True))
        event_type = "touchMove" if step else "touchStart"
        session.send("Input.dispatchTouchEvent", {"type": event_type, "touchPoints": [{"x": x, "y": y}]})
    session.send("Input.dispatchTouchEvent", {"type": "touchEnd", "touchPoints": []})


def test_tabs_cannot_overwrite_each_other(page, config_path):
    second_tab = page.context.new_page()
    open_recording_page(second_tab, page.url)
    draw_shape(page, "Mask", TRIANGLE)
    save_shapes(page)
    saved_text = config_path.read_text()

    second_tab.get_by_role("button", name="Flip").click()
    second_tab.get_by_role("button", name="Save", exact=True).click()
    wait_for_text(second_tab, "#error", "Another tab or an editor has changed")
    assert config_path.read_text() == saved_text

    second_tab.on("dialog", lambda dialog: dialog.accept())
    second_tab.locator("#camera").select_option("south")
    expect(second_tab.locator(".shape-row")).to_have_count(0, timeout=UPDATE_TIMEOUT_MS)
    draw_shape(second_tab, "Zone", TRIANGLE)
    page.get_by_role("button", name="Flip").click()
    save_shapes(page)
    save_shapes(second_tab)

    north, south = load_config(config_path).cameras.values()
    assert (north.lines, len(north.masks), north.zones) == ({"gate": GATE[::-1]}, 1, {})
    assert (south.lines, south.masks, list(south.zones)) == ({}, (), ["zone-1"])


def test_labels_and_pasted_position_are_saved(page, config_path):
    page.get_by_label("Along the arrow").fill("Eastbound")
    wait_for_summary(page, "line", "6 Eastbound, 0 backward")
    arm_row = page.locator(".shape-row.arm").first
    arm_row.get_by_label("Compass side").select_option("NW")
    arm_row.get_by_label("SUMO edge in").fill("-123#0")
    page.get_by_label("Title").fill("<b>High St</b> #4: north")
    for text, expected_values in [
        ("39.904200, 116.407400", ["39.9042", "116.4074"]),
        ("33°51'36\"S 151°12'36\"E", ["-33.86", "151.21"]),
        ("51.507351, \N{MINUS SIGN}0.127758", ["51.507351", "-0.127758"]),
    ]:
        paste_text(page, page.get_by_label("Latitude", exact=True), text)
        for label, expected_value in zip(["Latitude", "Longitude"], expected_values, strict=True):
            expect(page.get_by_label(label, exact=True)).to_have_value(expected_value, timeout=UPDATE_TIMEOUT_MS)
    for name in ("Mill Rd", "High St"):
        arm_row.get_by_label("Name").fill(name)
        save_shapes(page)

    camera = load_config(config_path).cameras["north"]
    assert camera.site.title == "<b>High St</b> #4: north"
    assert camera.site.latlon == (51.507351, -0.127758)
    assert camera.line_directions["gate"].forward == "Eastbound"
    assert list(camera.intersection.arms) == ["High St", "b", "c"]
    assert camera.intersection.compass == {"High St": "NW"}
    assert camera.intersection.sumo_edges["High St"].incoming == "-123#0"


def test_undo_redo_and_arrow_keys_act_in_single_steps(page, config_path):
    name_field = page.locator(".shape-row.line").get_by_label("Name")
    name_field.select_text()
    name_field.press_sequentially("bridge")
    page.locator("#tools").get_by_role("button", name="Zone").click()
    for point in TRIANGLE[:2]:
        page.mouse.click(*convert_to_page_pixels(page, point))
    for button_name, expected_count in [("Undo", 1), ("Redo", 2), ("Undo", 1), ("Undo", 0)]:
        page.get_by_role("button", name=button_name).click()
        expect(page.locator(".draft .handle")).to_have_count(expected_count)
        expect(name_field).to_have_value("bridge")
    page.get_by_role("button", name="Undo").click()
    expect(name_field).to_have_value("gate")
    page.keyboard.press("Control+Shift+Z")
    expect(name_field).to_have_value("bridge")

    draw_shape(page, "Calibration point", [(0.3, 0.6)])
    expect(page.get_by_label("x, metres")).to_be_focused()
    handle = page.locator("#shapes .calibration-point .handle")
    initial_x, initial_y = (float(handle.get_attribute(name)) for name in ("cx", "cy"))
    for key in ("5", "ArrowUp", "ArrowRight"):
        page.keyboard.press(key)
    expect(page.get_by_label("x, metres")).to_have_value("5")
    assert float(handle.get_attribute("cx")) > initial_x
    assert float(handle.get_attribute("cy")) < initial_y


@pytest.mark.parametrize("page", [PHONE_OPTIONS], indirect=True)
def test_phone_draws_by_tapping_and_scrolls_by_swiping(page, config_path):
    assert page.evaluate("document.documentElement.scrollWidth") == PHONE_OPTIONS["viewport"]["width"]
    page.touchscreen.tap(*convert_to_page_pixels(page, (0.5, 0.5)))
    expect(page.locator("#shapes .line.selected")).to_have_count(1)
    swipe_finger(page, convert_to_page_pixels(page, GATE[1]), (0, 40))
    assert page.evaluate("scrollY") == 0
    save_shapes(page)
    assert load_config(config_path).cameras["north"].lines["gate"][1][1] > 0.2

    swipe_finger(page, convert_to_page_pixels(page, (0.5, 0.6)), (0, -100))
    assert page.evaluate("scrollY") > 0
    expect(page.get_by_role("button", name="Save", exact=True)).to_be_disabled()

    page.reload()
    wait_for_text(page, "#preview-status", "The whole recording")
    page.locator("#tools").get_by_role("button", name="Zone").tap()
    for point in [(0.2, 0.3), (0.4, 0.3), (0.4, 0.7)]:
        page.touchscreen.tap(*convert_to_page_pixels(page, point))
    page.get_by_role("button", name="Finish").tap()
    expect(page.locator(".shape-row.zone").get_by_label("Name")).to_be_in_viewport()
