"""Estimates the cycle of a traffic signal from the autocorrelation of activity segments."""

from __future__ import annotations

import math
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from edge_tracker.analytics.activities import GROUP_SUFFIX
from edge_tracker.analytics.events import ActivityInterval

MIN_PERIOD_SECONDS = 20
MAX_PERIOD_SECONDS = 240
HISTORY_SECONDS = 1800
MIN_CYCLES_IN_HISTORY = 1.8
CANDIDATE_PERIOD_COUNT = 1500
MAX_PERIOD_MULTIPLE = 20
SMOOTHING_SECONDS = 10  # single vehicles do not repeat, but platoons do
MIN_VARIANCE = 1e-6
MIN_SEGMENT_COUNT = 30
MIN_SEGMENTS_PER_PHASE = 3
PHASE_ACTIVITY_FRACTION = 0.95

# The significance threshold, in standard errors of the autocorrelation of aperiodic traffic, is interpolated by the
# length of the history: a longer one resolves more periods, so one of them is more likely to fit by chance.
SIGNIFICANCE_HISTORY_SECONDS = (300, HISTORY_SECONDS)
SIGNIFICANCE_STANDARD_ERRORS = (3.0, 4.7)


@dataclass(frozen=True)
class SignalPhase:
    label: str
    cycle_fraction: float  # the shortest part of the cycle that holds PHASE_ACTIVITY_FRACTION of this movement
    segment_count: int


@dataclass(frozen=True)
class SignalCycle:
    period_seconds: float | None  # None if the activity is not periodic
    confidence: float  # the autocorrelation of the activity at a lag of one period
    phases: tuple[SignalPhase, ...] = ()


NO_CYCLE = SignalCycle(period_seconds=None, confidence=0.0)


def estimate_signal_cycle(segments: Iterable[ActivityInterval]) -> SignalCycle:
    segments = list(segments)
    if len(segments) < MIN_SEGMENT_COUNT:
        return NO_CYCLE
    start_time = min(segment.start for segment in segments)
    history_seconds = math.ceil(max(segment.end for segment in segments) - start_time)
    max_period_seconds = min(MAX_PERIOD_SECONDS, int(history_seconds / MIN_CYCLES_IN_HISTORY))
    if max_period_seconds <= MIN_PERIOD_SECONDS:
        return NO_CYCLE

    segment_labels = [segment.label.rstrip(GROUP_SUFFIX) for segment in segments]
    labels = sorted(set(segment_labels))
    activity = np.zeros((len(labels), history_seconds))
    for label, segment in zip(segment_labels, segments, strict=True):
        start_second = math.floor(segment.start - start_time)
        end_second = math.ceil(segment.end - start_time)
        activity[labels.index(label), start_second:end_second] = 1

    cycle = _estimate_period(activity, max_period_seconds)
    if cycle.period_seconds is None:
        return NO_CYCLE
    phases = tuple(
        SignalPhase(label, _compute_cycle_fraction(label_activity, cycle.period_seconds), segment_labels.count(label))
        for label, label_activity in zip(labels, activity, strict=True)
        if segment_labels.count(label) >= MIN_SEGMENTS_PER_PHASE
    )
    return SignalCycle(cycle.period_seconds, cycle.confidence, phases)


def _estimate_period(activity: np.ndarray, max_period_seconds: int) -> SignalCycle:
    """Return the cycle, without phases, of the (labels, seconds) indicator array `activity`."""
    history_seconds = activity.shape[1]
    lags = np.arange(history_seconds)
    autocovariance = _compute_smoothed_autocovariance(activity)
    total_variance = autocovariance[:, 0].sum()
    if total_variance < MIN_VARIANCE:
        return NO_CYCLE
    autocorrelation = autocovariance.sum(axis=0) / total_variance

    # Only lags after the first zero crossing count: one long platoon is not a cycle.
    first_zero_lag = int((autocorrelation <= 0).argmax())
    if not 0 < first_zero_lag < max_period_seconds:
        return NO_CYCLE

    # Each period is scored on its first multiple, its first two, and so on: an adaptive signal repeats once, a
    # fixed-time one many times. Twice the true period correlates as well, but has half as many multiples.
    periods = np.geomspace(max(first_zero_lag, MIN_PERIOD_SECONDS), max_period_seconds, CANDIDATE_PERIOD_COUNT)
    multiples = periods[:, None] * np.arange(1, MAX_PERIOD_MULTIPLE + 1)
    pair_counts = np.where(multiples <= history_seconds / MIN_CYCLES_IN_HISTORY, history_seconds - multiples, 0)
    weighted_correlations = np.interp(multiples, lags, autocorrelation) * pair_counts
    scores = weighted_correlations.cumsum(axis=1) / np.sqrt(pair_counts.cumsum(axis=1) + 1)
    period_seconds = float(periods[scores.max(axis=1).argmax()])
    confidence = float(np.interp(period_seconds, lags, autocorrelation))

    # Bartlett's formula, for independent movements.
    standard_error = math.sqrt(2 * (autocovariance[:, :first_zero_lag] ** 2).sum()) / total_variance
    threshold = np.interp(history_seconds, SIGNIFICANCE_HISTORY_SECONDS, SIGNIFICANCE_STANDARD_ERRORS)
    if scores.max() < threshold * standard_error or confidence <= 0:
        return NO_CYCLE
    return SignalCycle(period_seconds, min(confidence, 1.0))


def _compute_smoothed_autocovariance(activity: np.ndarray) -> np.ndarray:
    """Return the (labels, lags) unbiased autocovariance of `activity` after a box filter of SMOOTHING_SECONDS."""
    history_seconds = activity.shape[1]
    padded_length = 2 * history_seconds
    spectrum = np.fft.rfft(activity - activity.mean(axis=1, keepdims=True), padded_length)
    box_filter_response = np.sinc(np.fft.rfftfreq(padded_length) * SMOOTHING_SECONDS)
    power = abs(spectrum * box_filter_response) ** 2
    return np.fft.irfft(power)[:, :history_seconds] / (history_seconds - np.arange(history_seconds))


def _compute_cycle_fraction(activity: np.ndarray, period_seconds: float) -> float:
    """Return the shortest fraction of the cycle that holds PHASE_ACTIVITY_FRACTION of the (seconds,) `activity`."""
    slot_count = round(period_seconds)
    slots = (np.arange(len(activity)) / period_seconds % 1 * slot_count).astype(int)
    histogram = np.bincount(slots, weights=activity, minlength=slot_count)
    # Two cycles, so that a window can wrap around.
    cumulative_activity = np.concatenate([[0], histogram, histogram]).cumsum()
    required_activity = PHASE_ACTIVITY_FRACTION * histogram.sum()
    window_ends = cumulative_activity.searchsorted(cumulative_activity[:slot_count] + required_activity)
    return float((window_ends - np.arange(slot_count)).min() / slot_count)
