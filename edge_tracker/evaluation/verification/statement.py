"""Builds the accuracy statement that the review page and the report print."""

from __future__ import annotations

from collections.abc import Collection, Sequence

from edge_tracker.datatypes.classes import CLASS_NAMES
from edge_tracker.evaluation.verification.estimators import CONFIDENCE_LEVEL
from edge_tracker.evaluation.verification.targets import describe_classes
from edge_tracker.formats.verification import Accuracy, AccuracyRow, Verification

GEH_THRESHOLD = 5  # the usual acceptance limit for an hourly flow
SECONDS_PER_MINUTE = 60
MINUTES_PER_HOUR = 60


def build_statement(
    verification: Verification,
    rows: Sequence[AccuracyRow],
    *,
    interval_count: int,
    tallied_seconds: float,
    observed_seconds: float,
    classes: Collection[str],
    has_untallied_targets: bool,
    has_setup_changed: bool,
) -> str:
    """Return the method, the result, and every condition that limits the result."""
    coverage = (
        f"{_format_quantity(interval_count, 'interval')} "
        f"({_format_duration(tallied_seconds)} of {_format_duration(observed_seconds)} observed)"
    )
    sentences = _describe_method(verification, coverage, interval_count)
    sentences += [_describe_total(row) for row in rows if row.kind == "total"]
    sentences += _describe_geh(rows)
    if has_untallied_targets:
        sentences.append("Lines and movements that were not tallied are unverified.")
    if len(classes) < len(CLASS_NAMES):
        sentences.append(f"The tally covers only: {describe_classes(classes)}.")
    if has_setup_changed:
        sentences.append("The geometry or the model was changed after tallying, so the result may be optimistic.")
    return " ".join(sentences)


def format_accuracy_table(accuracy: Accuracy) -> str:
    """Return the rows as plain text. The label is last, so that names in any script leave the columns aligned."""
    interval_heading = f"{accuracy.confidence_level:.0%} interval"
    lines = [f"{'Manual':>7} {'Auto':>7} {'Error':>8} {interval_heading:>19} {'GEH':>5}"]
    for row in accuracy.rows:
        error = "-" if row.error is None else _format_error(row.error)
        bounds = _format_bounds(row) or "-"
        counts = f"{row.manual_count:>7} {row.automatic_count:>7}"
        lines.append(f"{counts} {error:>8} {bounds:>19} {row.geh:>5.1f}  {row.label}")
    return "\n".join(lines)


def _format_bounds(row: AccuracyRow) -> str | None:
    if row.error_low is None or row.error_high is None or row.error_low == row.error_high:
        return None
    return f"{_format_error(row.error_low)} to {_format_error(row.error_high)}"


def _format_error(error: float) -> str:
    """Format a fraction as a percentage with its sign."""
    return "0.0%" if round(error, 3) == 0 else f"{error:+.1%}"


def _describe_method(verification: Verification, coverage: str, interval_count: int) -> list[str]:
    sample = verification.sample
    if verification.imported_tally or sample is None:
        return [
            f"The counts were compared with an imported manual tally of {coverage}.",
            "The intervals were chosen by the tally's author and are assumed to be representative.",
        ]
    sentences = [
        f"The counts were compared with a manual tally of {coverage}, drawn at random with seed {sample.seed} "
        "and tallied from the video with the automatic counts hidden."
    ]
    if interval_count < len(sample.intervals):
        sentences.append(f"Only {interval_count} of the {len(sample.intervals)} intervals drawn have been tallied.")
    revised_count = sum(interval.is_revised for interval in sample.intervals if interval.finished_setup is not None)
    if revised_count:
        sentences.append(f"The tally of {_format_quantity(revised_count, 'interval')} was reopened and revised.")
    return sentences


def _describe_total(row: AccuracyRow) -> str:
    counts = f"{row.label}: {row.automatic_count:,} automatic against {row.manual_count:,} manual"
    if row.error is None:
        return f"{counts}."
    if row.error_low is None or row.error_high is None:
        uncertainty = "one interval gives no confidence interval"
    elif row.error_low == row.error_high:
        uncertainty = "all observed time was tallied, so there is no sampling error"
    else:
        uncertainty = f"{CONFIDENCE_LEVEL:.0%} confidence interval {_format_bounds(row)}"
    return f"{counts}, an error of {_format_error(row.error)} ({uncertainty})."


def _describe_geh(rows: Sequence[AccuracyRow]) -> list[str]:
    flow_rows = [row for row in rows if row.kind in ("line", "movement") and (row.manual_count or row.automatic_count)]
    if not flow_rows:
        return ["The tallied intervals have no traffic, so they do not measure the accuracy."]
    passing_count = sum(row.geh < GEH_THRESHOLD for row in flow_rows)
    return [f"GEH is below {GEH_THRESHOLD} for {passing_count} of {_format_quantity(len(flow_rows), 'flow')}."]


def _format_quantity(count: int, noun: str) -> str:
    return f"{count} {noun}" if count == 1 else f"{count} {noun}s"


def _format_duration(duration_seconds: float) -> str:
    total_minutes, seconds = divmod(round(duration_seconds), SECONDS_PER_MINUTE)
    hours, minutes = divmod(total_minutes, MINUTES_PER_HOUR)
    parts = [f"{value} {unit}" for value, unit in ((hours, "h"), (minutes, "min"), (seconds, "s")) if value]
    return " ".join(parts) or "0 s"
