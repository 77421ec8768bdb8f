import numpy as np
import pytest
import torch
from scipy import stats
from support import mlp

from layerwatch import Detector, InputError
from layerwatch.detectors.ks_boost.method import KsBoost


def clean_p_values(detector, size, count):
    return [detector.test(torch.randn(size, 8)).p_value for _ in range(count)]


def test_p_values_are_uniform_from_a_window_of_one():
    p_values = {size: [] for size in (1, 2, 10, 300)}
    for seed in range(30):
        detector = Detector(mlp(), seed=seed).fit(torch.randn(200, 8))
        for size, found in p_values.items():
            # Large windows against one reference are too alike to count as several.
            found += clean_p_values(detector, size, 10 if size < 100 else 2)
    for size, found in p_values.items():
        assert stats.kstest(found, "uniform").pvalue > 0.001, size
    assert np.mean(np.concatenate(list(p_values.values())) <= 0.05) < 0.075


def test_the_thesis_method_holds_alpha_at_any_size():
    p_values = []
    for seed in range(6):
        method = KsBoost(keep=8, training_windows=200, trees=30)
        detector = Detector(mlp(), method=method, seed=seed).fit(torch.randn(1000, 8))
        for size, count in (1, 30), (7, 30), (60, 20), (2000, 2):
            p_values += clean_p_values(detector, size, count)
    assert 0.01 < np.mean(np.array(p_values) <= 0.05) < 0.085


@pytest.mark.parametrize("method", ["bbsd", "bbsd_full"])
def test_a_baseline_does_not_alarm_on_every_tiny_window(method):
    detector = Detector(mlp(), method=method).fit(torch.randn(300, 8))
    assert np.mean(np.array(clean_p_values(detector, 2, 200)) <= 0.05) < 0.1


@pytest.mark.parametrize("distinct", [1, 4])
def test_repeated_examples_do_not_alarm(distinct):
    rows = torch.randn(distinct, 8)
    detector = Detector(mlp()).fit(rows[torch.randint(distinct, (1000,))])
    windows = [rows[torch.randint(distinct, (size,))] for size in (1, 3, 10, 40) for _ in range(25)]
    assert np.mean([detector.test(window).shifted for window in windows]) < 0.12
    assert detector.test(torch.randn(10, 8)).shifted


def clusters(count, size, move=0.0):
    rows = torch.randn(count, 1, 8) + 0.2 * torch.randn(count, size, 8) + move
    return rows.flatten(0, 1), [f"video {i}" for i in range(count) for _ in range(size)]


def test_groups_stop_false_alarms_on_clusters_of_any_size():
    reference, names = clusters(200, 10)
    grouped, naive = Detector(mlp()).fit(reference, groups=names), Detector(mlp()).fit(reference)
    windows = [clusters(8, size) for size in (1, 10, 30) for _ in range(30)]
    assert np.mean([grouped.test(*window).shifted for window in windows]) < 0.13
    for unnamed in (grouped, naive):
        assert np.mean([unnamed.test(rows).shifted for rows, _ in windows]) < 0.13
    assert grouped.test(*clusters(20, 10, move=1)).shifted


def test_a_group_that_the_window_cuts_short_does_not_alarm():
    def writers(count):
        rows = 0.4 * torch.randn(count, 1, 8) + torch.randn(count, 50, 8)
        return rows.flatten(0, 1), torch.arange(count).repeat_interleave(50)

    reference, names = writers(150)
    detector = Detector(mlp()).fit(reference, groups=names)
    windows = [[part[48:152] for part in writers(4)] for _ in range(150)]
    assert np.mean([detector.test(*window).shifted for window in windows]) < 0.1


def test_a_window_far_larger_than_the_reference_says_so(table_detector):
    result = table_detector.test(torch.randn(5000, 8))
    assert "8.3 times the calibration set" in result.cautions[0]
    assert table_detector.test(torch.randn(5000, 8) + 0.3).shifted


def test_twenty_gross_outliers_are_found_in_ten_thousand(table_detector):
    window = torch.randn(10_000, 8)
    assert not table_detector.test(window).shifted
    window[::500] *= 12
    result = table_detector.test(window)
    assert result.shifted
    assert all(row % 500 == 0 for row in result.suspects)


def test_a_rare_clean_kind_that_the_reference_lacks_is_no_shift():
    """One row in 45 is odd, and one calibration set of 120 in fifteen then has none."""
    alarms = []
    for _ in range(20):
        window = torch.randn(360, 8)
        window[:8] *= 12
        alarms.append(Detector(mlp(), alpha=0.002).fit(torch.randn(200, 8)).test(window).shifted)
    assert sum(alarms) <= 1


def test_a_small_alpha_is_reached_or_refused():
    detector = Detector(mlp(), alpha=0.001).fit(torch.randn(200, 8))
    assert detector.test(torch.randn(10, 8) + 5).shifted
    with pytest.raises(InputError, match="cannot be reached.*1/121"):
        detector.test(torch.randn(1, 8))
