"""Operates the setup page in a browser."""

from playwright.sync_api import expect

PREVIEW_TIMEOUT_MS = 90_000
UPDATE_TIMEOUT_MS = 30_000


def convert_to_page_pixels(page, point):
    bounds = page.locator("#shapes").bounding_box()
    x, y = point
    return bounds["x"] + x * bounds["width"], bounds["y"] + y * bounds["height"]


def draw_shape(page, tool_label, points):
    page.locator("#tools").get_by_role("button", name=tool_label).click()
    is_polygon = len(points) > 2
    for point in [*points, points[0]] if is_polygon else points:
        page.mouse.click(*convert_to_page_pixels(page, point))


def drag_pointer(page, start_point, end_point):
    page.mouse.move(*convert_to_page_pixels(page, start_point))
    page.mouse.down()
    page.mouse.move(*convert_to_page_pixels(page, end_point), steps=3)
    page.mouse.up()


def open_recording_page(page, login_url):
    page.goto(login_url)
    expect(page.locator("#preview-status")).to_contain_text("The whole recording", timeout=PREVIEW_TIMEOUT_MS)


def save_shapes(page):
    page.get_by_role("button", name="Save", exact=True).click()
    expect(page.locator("#save-status")).to_contain_text("Saved to", timeout=UPDATE_TIMEOUT_MS)


def wait_for_summary(page, shape_type, expected_text):
    summary = page.locator(f".shape-row.{shape_type} .summary").last
    expect(summary).to_contain_text(expected_text, timeout=UPDATE_TIMEOUT_MS)
    return summary.inner_text()


def wait_for_text(page, selector, expected_text):
    expect(page.locator(selector)).to_contain_text(expected_text, timeout=UPDATE_TIMEOUT_MS)
