import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from layerwatch.statistics.ks import KsReference, uniformity_p_values


def assert_equals_scipy(reference, window):
    expected = stats.ks_2samp(reference, window, method="asymp")
    batched = KsReference(torch.tensor(reference))
    statistics = batched.statistics(batched.locate(torch.tensor(window)))
    np.testing.assert_allclose(statistics, expected.statistic, atol=1e-15)
    np.testing.assert_allclose(batched.test(torch.tensor(window)), expected.pvalue, 1e-4, 1e-250)


@given(*[st.lists(st.integers(-3, 3), min_size=least, max_size=40) for least in (2, 1)])
def test_equals_scipy_on_heavy_ties(reference, window):
    assert_equals_scipy(np.array(reference, float)[:, None], np.array(window, float)[:, None])


@pytest.mark.parametrize(("first", "second"), [(500, 10), (2000, 100), (300, 300), (900, 3000)])
def test_equals_scipy_on_smooth_and_rectified_sensors(first, second):
    generator = np.random.default_rng(0)
    reference = generator.normal(size=(first, 24))
    window = generator.normal(size=(second, 24)) + 2 * np.linspace(0, 1, 24) ** 3
    reference[:, ::2], window[:, ::2] = reference[:, ::2].clip(0), window[:, ::2].clip(0)
    assert_equals_scipy(reference, window)


@given(*[st.lists(st.floats(-1e30, 1e30), min_size=2, max_size=40)] * 2)
def test_equals_scipy_on_values_of_any_size(reference, window):
    assert_equals_scipy(np.array(reference)[:, None], np.array(window)[:, None])


def test_sizes_whose_product_overflows_32_bits():
    generator = np.random.default_rng(0)
    assert_equals_scipy(generator.normal(size=(50_000, 1)), generator.normal(size=(60_000, 1)))


def test_uniformity_equals_scipy():
    samples = np.random.default_rng(0).uniform(size=(20, 40)) ** np.linspace(1, 3, 20)[:, None]
    expected = [stats.kstest(row, "uniform").pvalue for row in samples]
    np.testing.assert_allclose(uniformity_p_values(samples), expected, 1e-4)
