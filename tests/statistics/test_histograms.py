import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from layerwatch.statistics.histograms import Bins, PooledCounts, among_many, bin_counts


def p_values(clean, window, bins):
    """Of each column's three tests, without their shares of alpha."""
    counts = bin_counts(bins(window))
    pooled = PooledCounts(bin_counts(bins(clean)) + counts, len(window))
    found = pooled.surprises(counts[pooled.used][None], lambda moves: torch.ones(moves.shape[1]))
    return (-found[0].double()).exp() * torch.tensor([0.35, 0.45, 0.2])


@given(st.lists(st.floats(-1e9, 1e9, width=32), min_size=1, max_size=200))
def test_bins_keep_the_order_of_values(values):
    column = torch.tensor([*sorted(values), torch.nan])[:, None]
    *filled, empty = Bins.fit(column)(column)[:, 0].tolist()
    assert filled == sorted(filled)
    assert empty == 0 < filled[0]


def test_a_new_value_among_few_has_a_bin_of_its_own():
    bins = Bins.fit(torch.tensor([1.0, 5, 9]).repeat(20)[:, None])
    assert len(bins(torch.tensor([0.0, 1, 3, 5, 7, 9, 10])[:, None]).unique()) == 7


def test_the_tests_agree_with_scipy():
    clean, window = torch.randint(6, (4000, 1)).float(), torch.randint(6, (3000, 1)).float()
    window[:200] = 5
    _, ranks, whole = p_values(clean, window, Bins.fit(clean))[0]
    assert ranks == pytest.approx(stats.mannwhitneyu(clean, window).pvalue[0], rel=0.05)
    table = [np.bincount(side[:, 0].long()) for side in (clean, window)]
    exact = stats.chi2_contingency(table, lambda_="log-likelihood").pvalue
    assert np.log(float(whole)) == pytest.approx(np.log(exact), rel=0.2)


@pytest.mark.parametrize("size", [1, 10, 300])
def test_clean_columns_are_seldom_surprising(size):
    def columns(rows):
        rare = (torch.rand(rows, 1000) < 0.01).float()
        return torch.cat([torch.randn(rows, 1000), rare, torch.randint(20, (rows, 1000))], 1)

    found = p_values(columns(500), columns(size), Bins.fit(columns(300)))
    assert ((found < 0.01).double().mean(0) < 0.016).all()


def test_evidence_allows_for_the_number_of_columns():
    found = among_many(torch.tensor([0.001, 1e-200], dtype=torch.float64).log().neg(), 10)
    assert found.tolist() == pytest.approx([-np.log10(1 - 0.999**10), 199], abs=0.01)
