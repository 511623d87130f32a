import base64
import json
import re
import subprocess
from urllib.parse import urlsplit

import cv2
import numpy as np
import pytest
from playwright.sync_api import expect

from edge_tracker.config import load_config
from edge_tracker.vision.backdrop import THUMBNAIL_LONG_SIDE_PIXELS
from edge_tracker.vision.masking import MASK_COLOR_BGR
from tests.support.cameras import HttpCamera
from tests.support.daemon_process import build_command, count_line_crossings
from tests.support.setup_page import (
    PREVIEW_TIMEOUT_MS,
    UPDATE_TIMEOUT_MS,
    convert_to_page_pixels,
    drag_pointer,
    draw_shape,
    open_recording_page,
    save_shapes,
    wait_for_summary,
    wait_for_text,
)
from tests.support.setup_process import run_setup_command

COMMAND_TIMEOUT_SECONDS = 90
TRIANGLE = [(0.1, 0.1), (0.3, 0.1), (0.3, 0.3)]
POINT_TOLERANCE = 0.01


def read_displayed_image(page):
    expect(page.locator("#image")).to_be_visible(timeout=PREVIEW_TIMEOUT_MS)
    _, _, encoded_jpeg = page.locator("#image").get_attribute("src").partition(",")
    return cv2.imdecode(np.frombuffer(base64.b64decode(encoded_jpeg), np.uint8), cv2.IMREAD_COLOR)


def count_daemon_crossings(config_path):
    command = build_command("run", "--config", config_path)
    stdout = subprocess.run(command, capture_output=True, check=True, timeout=COMMAND_TIMEOUT_SECONDS).stdout
    messages = map(json.loads, stdout.splitlines())
    return count_line_crossings(message["payload"] for message in messages if message["topic"].endswith("counts"))


def test_saved_line_has_same_count_on_page_and_in_daemon(page, short_clip, tmp_path):
    config_path = tmp_path / "site.yaml"
    config_header = "# By the library.\ncameras:\n  yard:  # north\n"
    config_path.write_text(f"{config_header}    source: {short_clip}\n")
    line_points = [(0.7, 0.1), (0.7, 0.9)]
    responses = []
    page.on("response", lambda response: responses.append(response))

    with run_setup_command("--config", config_path) as login_url:
        open_recording_page(page, login_url)
        draw_shape(page, "Line", line_points)
        page.get_by_label("Name").fill("Café gate")
        draw_shape(page, "Zone", [(0.4, 0.3), (0.8, 0.3), (0.8, 0.7)])
        wait_for_summary(page, "zone", "visits")
        page_count = sum(map(int, re.findall(r"\d+", wait_for_summary(page, "line", "forward"))))
        save_shapes(page)

    origin, _, _ = login_url.partition("/?")
    assert all(response.url.startswith(origin) for response in responses)
    assert config_path.read_text().startswith(config_header)
    saved_points = load_config(config_path).cameras["yard"].lines["Café gate"]
    np.testing.assert_allclose(saved_points, line_points, atol=POINT_TOLERANCE)
    assert page_count >= 4
    assert count_daemon_crossings(config_path) == page_count


def test_live_camera_is_saved_to_new_file_only_with_valid_shapes(page, street_images, tmp_path):
    config_path = tmp_path / "new.yaml"
    with (
        HttpCamera(street_images) as camera,
        run_setup_command(camera.url, "--camera", "north", "--config", config_path) as login_url,
    ):
        page.goto(login_url)
        expect(page.locator("#legend")).to_contain_text("pedestrian", timeout=PREVIEW_TIMEOUT_MS)
        assert max(read_displayed_image(page).shape) == THUMBNAIL_LONG_SIDE_PIXELS
        expect(page.locator("#frame-control")).to_be_hidden()
        draw_shape(page, "Arm", TRIANGLE)
        wait_for_text(page, "#check-note", "at least 3 arms")
        expect(page.locator("#error")).to_be_hidden()
        page.get_by_role("button", name="Save").click()
        expected_error = "Not saved. An intersection needs at least 3 arms"
        expect(page.locator("#error")).to_contain_text(expected_error, timeout=UPDATE_TIMEOUT_MS)
        assert not config_path.exists()

        page.get_by_role("button", name="Undo").click()
        draw_shape(page, "Mask", TRIANGLE)
        save_shapes(page)

    saved_camera = load_config(config_path).cameras["north"]
    assert saved_camera.source == camera.url
    assert len(saved_camera.masks) == 1


def test_editor_moves_inserts_and_deletes_vertices(page, detection_sequence, tmp_path):
    config_path = tmp_path / "new.yaml"
    with run_setup_command(detection_sequence, "--camera", "north", "--config", config_path) as login_url:
        open_recording_page(page, login_url)
        draw_shape(page, "Exclude", [(0.1, 0.1), (0.5, 0.1), (0.5, 0.5)])
        drag_pointer(page, (0.4, 0.2), (0.5, 0.3))  # the whole shape
        drag_pointer(page, (0.6, 0.6), (0.7, 0.7))  # the third vertex
        drag_pointer(page, (0.4, 0.2), (0.4, 0.1))  # the midpoint of the first edge
        page.mouse.click(*convert_to_page_pixels(page, (0.6, 0.2)))
        page.keyboard.press("Delete")
        for _ in range(20):
            page.keyboard.press("ArrowRight")
        save_shapes(page)

    [saved_points] = load_config(config_path).cameras["north"].exclude
    np.testing.assert_allclose(saved_points, [(0.22, 0.2), (0.42, 0.1), (0.72, 0.7)], atol=POINT_TOLERANCE)


def test_proposed_line_counts_all_tracks_and_can_be_flipped(page, detection_sequence, tmp_path):
    with run_setup_command(detection_sequence, "--config", tmp_path / "new.yaml") as login_url:
        open_recording_page(page, login_url)
        page.get_by_role("button", name="Propose lines").click()
        wait_for_summary(page, "line", "0 forward, 6 backward")
        page.get_by_role("button", name="Flip").click()
        wait_for_summary(page, "line", "6 forward, 0 backward")
        page.get_by_role("button", name="Remove").click()
        expect(page.locator(".shape-row")).to_have_count(0)


def test_calibration_points_give_fit_error_and_grid(page, detection_sequence, tmp_path):
    with run_setup_command(detection_sequence, "--config", tmp_path / "new.yaml") as login_url:
        open_recording_page(page, login_url)
        for x, y in [(0.2, 0.2), (0.8, 0.2), (0.8, 0.8), (0.2, 0.8)]:
            draw_shape(page, "Calibration point", [(x, y)])
            expect(page.get_by_label("x, metres").last).to_be_focused()
            page.get_by_label("x, metres").last.fill(str(50 * x))
            page.get_by_label("y, metres").last.fill(str(30 * y))
        wait_for_summary(page, "calibration-point", "Add a fifth")
        expect(page.locator("#calibration-status")).to_contain_text("2 m wide")


def test_camera_selection_loads_shapes_of_that_camera(page, detection_sequence, tmp_path):
    config_path = tmp_path / "site.yaml"
    cameras = {
        name: {"source": str(detection_sequence), "lines": {f"{name} gate": [[0.5, 0.1], [0.5, 0.9]]}}
        for name in ("north", "south")
    }
    config_path.write_text(json.dumps({"cameras": cameras}))
    with run_setup_command("--config", config_path) as login_url:
        open_recording_page(page, login_url)
        expect(page.get_by_label("Name")).to_have_value("north gate")
        page.locator("#camera").select_option("south")
        expect(page.get_by_label("Name")).to_have_value("south gate", timeout=UPDATE_TIMEOUT_MS)
        expect(page.locator("#camera")).to_have_value("south")


def test_setup_exits_when_idle(detection_sequence, tmp_path):
    options = ["--config", tmp_path / "new.yaml", "--port", 0, "--idle-minutes", 0.01]
    command = build_command("setup", detection_sequence, *options)
    result = subprocess.run(command, capture_output=True, text=True, check=True, timeout=COMMAND_TIMEOUT_SECONDS)
    assert "idle" in result.stdout


@pytest.mark.parametrize("sources", [["card"], ["card/20260512_080000.mp4", "card/20260512_080002.mp4"], ["a.tracks"]])
def test_recording_shows_its_frames_with_masks_applied(page, sources, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "card").mkdir()
    for file_name, color in [("20260512_080000.mp4", "red"), ("20260512_080002.mp4", "blue")]:
        encode_command = ["ffmpeg", "-v", "error", "-f", "lavfi", "-i", f"color={color}:320x180:rate=2:duration=2"]
        subprocess.run([*encode_command, f"card/{file_name}"], check=True)
    (tmp_path / "site.yaml").write_text(json.dumps({"cameras": {"mast": {"masks": [TRIANGLE]}}}))
    if sources == ["a.tracks"]:
        run_command = build_command("run", "card", "--config", "site.yaml", "--save-tracks", "a.tracks")
        subprocess.run(run_command, capture_output=True, check=True, timeout=COMMAND_TIMEOUT_SECONDS)

    with run_setup_command(*sources, "--config", "site.yaml") as login_url:
        open_recording_page(page, login_url)
        first_image = read_displayed_image(page)
        first_url = page.locator("#image").get_attribute("src")
        page.get_by_label("Frame").fill("3")
        expect(page.locator("#image")).not_to_have_attribute("src", first_url, timeout=UPDATE_TIMEOUT_MS)
        later_image = read_displayed_image(page)

    for image, expected_bgr in [(first_image, (0, 0, 255)), (later_image, (255, 0, 0))]:
        np.testing.assert_allclose(image[120, 200], expected_bgr, atol=20)
        np.testing.assert_allclose(image[28, 80], MASK_COLOR_BGR, atol=10)


def test_unsaved_mask_changes_counts(page, detection_sequence, tmp_path):
    with run_setup_command(detection_sequence, "--config", tmp_path / "new.yaml") as login_url:
        open_recording_page(page, login_url)
        draw_shape(page, "Line", [(0.3, 0.95), (0.3, 0.05)])
        wait_for_summary(page, "line", "6 forward")
        draw_shape(page, "Mask", [(0.05, 0.02), (0.98, 0.02), (0.98, 0.98), (0.05, 0.98)])
        wait_for_summary(page, "line", "0 forward")
        wait_for_text(page, "#check-note", "estimates until you save")
        save_shapes(page)
        expect(page.locator("#check-note")).to_be_hidden(timeout=UPDATE_TIMEOUT_MS)


def test_legend_omits_parked_cars_and_page_reports_other_source(page, write_sequence, tmp_path):
    moving_rows = [[step + 1, 20 * step, 250, 80, 40, 0.9, 3] for step in range(45)]
    parked_rows = [[step + 1, 300, 50, 80, 40, 0.9, 3] for step in range(45)]
    config_path = tmp_path / "site.yaml"
    config_path.write_text("cameras:\n  mast:\n    source: other.mp4\n")
    with run_setup_command(write_sequence(sorted(moving_rows + parked_rows)), "--config", config_path) as login_url:
        open_recording_page(page, login_url)
        expect(page.locator("#legend")).to_have_text("car 1", timeout=UPDATE_TIMEOUT_MS)
        wait_for_text(page, "#notices", "saving does not change it")


def test_missing_config_directory_is_refused_at_start(detection_sequence, tmp_path):
    command = build_command("setup", detection_sequence, "--config", tmp_path / "missing" / "new.yaml")
    result = subprocess.run(command, capture_output=True, text=True, check=False, timeout=COMMAND_TIMEOUT_SECONDS)
    assert result.returncode != 0
    assert "missing does not exist" in result.stderr


def test_idle_timeout_warns_first_and_unsaved_changes_can_be_restored(page, detection_sequence, tmp_path):
    config_path = tmp_path / "site.yaml"
    camera = {"source": str(detection_sequence), "zones": {"a": TRIANGLE, "b": TRIANGLE}}
    config_path.write_text(json.dumps({"cameras": {"mast": camera}}))
    with run_setup_command("--config", config_path, "--idle-minutes", 0.15) as login_url:
        open_recording_page(page, login_url)
        page.get_by_label("Name").first.fill("renamed")
        expect(page.locator("#idle-warning")).to_be_visible(timeout=UPDATE_TIMEOUT_MS)
        wait_for_text(page, "#error", "Setup has stopped")
    page.on("dialog", lambda dialog: dialog.accept())
    with run_setup_command("--config", config_path, "--port", urlsplit(login_url).port) as login_url:
        open_recording_page(page, login_url)
        page.get_by_role("button", name="Restore them").click()
        save_shapes(page)
    assert list(load_config(config_path).cameras["mast"].zones) == ["renamed", "b"]
