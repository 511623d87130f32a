import numpy as np
import pytest

from edge_tracker.evaluation.verification.estimators import compute_geh, estimate_relative_error

POPULATION_SIZE = 600
SAMPLE_SIZE = 12
TRIAL_COUNT = 1000


def test_estimate_equals_worked_example():
    # ratio 57/60; leave-one-out residuals -0.6, 1.5, -1; standard error 1.9; t 4.303; hypot(8.175, 3.689) = 8.969
    estimate = estimate_relative_error(np.array([10, 20, 30]), np.array([9, 20, 28]), sampled_fraction=0.19)

    margin = 8.969 * 0.9 / 60
    assert estimate == pytest.approx((-0.05, -0.05 - margin, -0.05 + margin), abs=1e-4)


def test_sample_without_miscount_does_not_claim_certainty():
    counts = np.array([25, 25, 25, 25])

    assert estimate_relative_error(counts, counts, 0) == pytest.approx((0, -0.0369, 0.0369), abs=1e-4)


@pytest.mark.parametrize(
    ("manual_counts", "automatic_counts", "sampled_fraction", "expected"),
    [
        ([0, 0], [1, 0], 0.1, (None, None, None)),
        ([10], [11], 0.1, (0.1, None, None)),
        ([10], [11], 1.0, (0.1, 0.1, 0.1)),
    ],
)
def test_degenerate_samples(manual_counts, automatic_counts, sampled_fraction, expected):
    estimate = estimate_relative_error(np.array(manual_counts), np.array(automatic_counts), sampled_fraction)

    assert estimate == pytest.approx(expected)


@pytest.mark.parametrize(("mean_count", "miss_rate"), [(20, 0.005), (20, 0.1), (2, 0.05), (60, 0.03)])
def test_confidence_interval_covers_true_error(mean_count, miss_rate):
    rng = np.random.default_rng(0)
    manual_counts = rng.poisson(mean_count * rng.gamma(4, 0.25, POPULATION_SIZE))
    # The miss rate varies between intervals, as it does with queues and light.
    misses = rng.binomial(manual_counts, (miss_rate * rng.gamma(2, 0.5, POPULATION_SIZE)).clip(0, 1))
    automatic_counts = manual_counts - misses + rng.poisson(0.2 * miss_rate * manual_counts)
    true_error = automatic_counts.sum() / manual_counts.sum() - 1

    covered_count = 0
    for _ in range(TRIAL_COUNT):
        indices = rng.choice(POPULATION_SIZE, SAMPLE_SIZE, replace=False)
        estimate = estimate_relative_error(
            manual_counts[indices], automatic_counts[indices], SAMPLE_SIZE / POPULATION_SIZE
        )
        covered_count += estimate.low <= true_error <= estimate.high

    assert covered_count / TRIAL_COUNT >= 0.94


@pytest.mark.parametrize(
    ("manual_count", "automatic_count", "seconds", "expected"),
    [(1000, 1100, 3600, 3.086), (250, 275, 900, 3.086), (0, 0, 60, 0), (0, 2, 3600, 2)],
)
def test_geh_uses_hourly_flows(manual_count, automatic_count, seconds, expected):
    assert compute_geh(manual_count, automatic_count, seconds) == pytest.approx(expected, abs=1e-3)
