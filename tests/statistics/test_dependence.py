import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from support import frames, runs

from layerwatch.statistics.dependence import run_length, sorted_by_class
from layerwatch.statistics.permutation import rotated_sums


@pytest.mark.parametrize("length", [3, 20, 100])
def test_the_length_of_equal_runs_is_found(length):
    assert run_length(runs(100, length, features=32), 15) == pytest.approx(
        length, rel=0.25, abs=1.5
    )


@pytest.mark.parametrize("seed", range(10))
def test_faint_runs_are_found_in_a_short_reference(seed):
    torch.manual_seed(seed)
    topics = torch.randn(60, 32).repeat_interleave(16, 0)
    assert 8 < run_length(0.35 * topics + torch.randn(960, 32), 15) < 32


@given(st.integers(100, 5000), st.integers(1, 16), st.floats(0, 5), st.sampled_from([2, 8, 32]))
def test_sorted_sources_are_no_runs(size, sources, spread, width):
    generator = torch.Generator().manual_seed(size)
    levels, rows = (torch.randn(count, width, generator=generator) for count in (sources, size))
    order = torch.randint(sources, (size,), generator=generator).sort().values
    assert run_length(rows + spread * levels[order], 15) == 1


def test_frames_have_their_integrated_autocorrelation_time():
    assert run_length(frames(20_000, 0.9), 15) == pytest.approx((1 + 0.9) / (1 - 0.9), rel=0.25)


@given(st.integers(1, 3000), st.floats(0, 1), st.floats(0, 1), st.floats(0, 50))
def test_a_shift_that_begins_and_ends_is_no_run(size, begin, end, move):
    rows = torch.randn(size, 16, generator=torch.Generator().manual_seed(size))
    rows[int(begin * size) : int(end * size)] += move
    assert run_length(rows, 3) == 1


def test_classes_in_order_are_told_from_runs_of_one_class():
    classes = torch.arange(100).repeat_interleave(30)
    answers = classes.where(torch.rand(3000) < 0.8, torch.randint(100, (3000,)))
    assert sorted_by_class(answers)
    assert not sorted_by_class(answers % 10)
    assert not sorted_by_class(torch.randint(1000, (500,)))
    rows = runs(100, 30, features=32)
    assert run_length(rows, 15, answers) == 1 < run_length(rows, 15, answers % 10)


@given(st.integers(1, 39))
def test_rotated_sums_are_those_of_the_rolled_rows(size):
    rows = torch.randn(40, 3)
    expected = torch.stack([rows.roll(turn, 0)[-size:].sum(0) for turn in range(40)])
    found, inside = rotated_sums(rows, size, 99, run_length=5), [0, *range(size, 41 - size)]
    torch.testing.assert_close(found[inside], expected[inside], atol=1e-4, rtol=0)
    mean = size * rows.mean(0)
    assert ((found - mean).abs() >= (expected - mean).abs() - 1e-4).all()
