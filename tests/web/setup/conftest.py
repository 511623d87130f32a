import pytest


@pytest.fixture
def page(browser, request):
    """A browser page, with the context options of an indirect parameter. The test fails if a script raises."""
    script_errors = []
    with browser.new_context(**getattr(request, "param", {})) as context:
        context.on("weberror", lambda error: script_errors.append(error.error))
        yield context.new_page()
    assert not script_errors


@pytest.fixture
def detection_sequence(write_sequence):
    """A recording without pixels, in which six cars drive from left to right."""
    rows = [
        [30 * car_index + step + 1, 20 * step, 250 + 10 * car_index, 80, 40, 0.9, 3]
        for car_index in range(6)
        for step in range(45)
    ]
    return write_sequence(sorted(rows))
