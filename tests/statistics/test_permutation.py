import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from layerwatch.detectors.default.window_statistics import doubled_ranks
from layerwatch.statistics.permutation import combined_p_value, permuted_sums, tail_shares

small_integers = st.lists(st.integers(-4, 4), min_size=2, max_size=6)


@given(small_integers, small_integers)
def test_few_subsets_give_scipys_exact_p_value(clean, window):
    expected = stats.permutation_test(
        (window, clean), lambda a, b: np.sum(a), alternative="greater", n_resamples=np.inf
    )
    sums = permuted_sums(torch.tensor(clean + window).float()[:, None], len(window), 999, 0)
    assert combined_p_value(tail_shares(sums), torch.ones(1)) == pytest.approx(expected.pvalue)


@pytest.mark.parametrize("size", [1, 7, 45])
def test_random_subsets_are_even_and_without_repeats(size):
    members = permuted_sums(torch.eye(50), size, 4999, 0)
    assert members[0].tolist() == [0] * (50 - size) + [1] * size
    assert set(members.flatten().tolist()) == {0, 1}
    assert (members.sum(1) == size).all()
    assert members.mean(0) == pytest.approx(torch.full((50,), size / 50), abs=0.02)


@pytest.mark.parametrize("size", [503, 1100])
def test_large_windows_in_blocks_agree_with_scipy(size):
    rows = torch.randn(1700, 300)
    rows[-size:, :100] += 0.1
    p_values = tail_shares(permuted_sums(rows, size, 1999, 0))[0].numpy()
    expected = stats.ttest_ind(rows[-size:], rows[:-size], alternative="greater").pvalue
    assert np.abs(p_values - expected).mean() < 0.03
    assert stats.kstest(p_values[100:], "uniform").pvalue > 0.01


@given(st.lists(st.tuples(st.integers(-9, 9), st.integers(0, 999)), min_size=1, max_size=30))
def test_ranks_equal_scipys(rows):
    expected = 2 * stats.rankdata(rows, axis=0) - 1
    np.testing.assert_array_equal(doubled_ranks(torch.tensor(rows) / 32), expected)
