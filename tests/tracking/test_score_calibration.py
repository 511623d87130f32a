import numpy as np
import pytest

from edge_tracker.tracking.score_calibration import MAX_HISTOGRAM_DETECTIONS, ScoreCalibrator


def record_score_clusters(calibrator, cluster_means, observation_count=40, scores_per_cluster=20):
    rng = np.random.default_rng(0)
    for _ in range(observation_count):
        calibrator.record_scores(rng.normal(np.repeat(cluster_means, scores_per_cluster), 0.02).clip(0, 1))


@pytest.mark.parametrize(
    ("cluster_means", "expected_threshold"),
    [
        pytest.param((0.2, 0.6), 0.4, id="low-scoring-detector"),
        pytest.param((0.3, 0.9), 0.6, id="high-scoring-detector"),
        pytest.param((0.05, 0.35), 0.3, id="lower-limit"),
        pytest.param((0.7, 0.98), 0.65, id="upper-limit"),
    ],
)
def test_calibrator_learns_threshold_between_score_clusters(cluster_means, expected_threshold):
    calibrator = ScoreCalibrator()
    record_score_clusters(calibrator, cluster_means)
    assert calibrator.threshold == pytest.approx(expected_threshold, abs=0.02)


def test_calibrator_keeps_threshold_below_single_cluster():
    calibrator = ScoreCalibrator()
    record_score_clusters(calibrator, [0.6])
    assert calibrator.threshold < 0.55


def test_calibrator_keeps_fixed_threshold():
    calibrator = ScoreCalibrator(fixed_threshold=0.25)
    record_score_clusters(calibrator, (0.3, 0.9))
    assert calibrator.threshold == 0.25


def test_calibrated_score_is_linear_from_threshold_to_top_score():
    calibrator = ScoreCalibrator(fixed_threshold=0.41)
    calibrator.record_scores(np.full(10, 0.81))
    calibrated_scores = calibrator.calibrate_scores(np.array([0.21, 0.41, 0.61, 0.81, 1.0]))
    assert calibrated_scores == pytest.approx([-0.5, 0, 0.5, 1, 1])
    assert calibrator.high_confidence_score == pytest.approx(0.57)


def test_calibrator_ignores_empty_observation():
    calibrator = ScoreCalibrator()
    calibrator.record_scores(np.empty(0))
    assert calibrator.threshold == 0.5
    assert not calibrator.histogram.any()


def test_calibrator_decays_old_scores():
    calibrator = ScoreCalibrator()
    record_score_clusters(calibrator, (0.2, 0.6), scores_per_cluster=5000)
    record_score_clusters(calibrator, (0.3, 0.9), observation_count=200, scores_per_cluster=5000)
    assert calibrator.histogram.sum() == pytest.approx(MAX_HISTOGRAM_DETECTIONS)
    assert calibrator.threshold == pytest.approx(0.6, abs=0.03)
