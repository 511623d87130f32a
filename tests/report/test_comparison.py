import pytest

from tests.report.factories import BINS_PER_DAY, BINS_PER_HOUR, MONDAY_BIN_INDEX
from tests.support.message_factory import format_json_lines, make_counts_message, make_line_row

MONDAY_OPTIONS = ("--from", "2026-03-30", "--to", "2026-03-30")
TUESDAY_COMPARISON_OPTIONS = ("--compare-from", "2026-03-31", "--compare-to", "2026-03-31")


def make_hour(days_after_monday, hour, count_per_bin):
    first_index = MONDAY_BIN_INDEX + days_after_monday * BINS_PER_DAY + hour * BINS_PER_HOUR
    return [make_counts_message(first_index + index, [make_line_row(count_per_bin)]) for index in range(BINS_PER_HOUR)]


def test_only_hours_observed_in_both_periods_are_compared(make_report):
    before = [*make_hour(0, 3, 1), *make_hour(0, 8, 100)]
    after = make_hour(1, 8, 80)[:2]
    report = make_report(before + after, *MONDAY_OPTIONS, *TUESDAY_COMPARISON_OPTIONS)
    assert ["kerb", "all road users", "400.0", "320.0", "-20.0%"] in report.get_section_rows("Before and after")
    assert report.get_key_metric("Road users") == "404 across kerb"


def test_comparison_of_different_hours_says_so(make_report):
    report = make_report([*make_hour(0, 3, 10), *make_hour(1, 8, 20)], *MONDAY_OPTIONS, *TUESDAY_COMPARISON_OPTIONS)
    assert ["kerb", "forward", "40.0", "80.0", "+100.0%"] in report.get_section_rows("Before and after")
    assert "observed different hours of the day" in report.text


@pytest.mark.parametrize(
    ("options", "expected_error"),
    [
        ((*MONDAY_OPTIONS, *TUESDAY_COMPARISON_OPTIONS), "no counts messages that match --compare-from"),
        ((*MONDAY_OPTIONS, "--compare-from", "soon"), "--compare-from: expected a date"),
        (TUESDAY_COMPARISON_OPTIONS, "need --from or --to"),
    ],
)
def test_invalid_comparison_is_named_in_error(run_cli, tmp_path, output_directory, options, expected_error):
    input_path = tmp_path / "messages.jsonl"
    input_path.write_text(format_json_lines(make_hour(0, 8, 1)))
    result = run_cli("report", input_path, "--out", output_directory, "--timezone", "UTC", *options)
    assert result.exit_code != 0
    assert expected_error in result.stderr
