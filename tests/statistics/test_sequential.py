import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from layerwatch.statistics.sequential import Bet, Bets, Loss, ShiryaevRoberts, mean_bound

ALTERNATIVES = [Bet(0, one, 1) for one in ((1, 0.25), (1, 1), (0.1, 3))]


def first_alarm(bets, scores, every, run_length=1, chunk=5000):
    sums = ShiryaevRoberts.empty(bets)
    for rows in torch.arange(len(scores)).split(chunk):
        terms = bets(scores[rows]) / run_length
        sums, _, crossed = sums.advance(bets, terms, rows, torch.ones_like(rows), every)
        if crossed:
            return sums.last, sums
    return None, sums


@pytest.mark.parametrize("risk", [0.05, 0.001])
def test_the_bound_holds_on_draws_from_the_dirichlet_law(risk):
    gaps, values = np.array([150, 40, 9, 1, 1]), np.array([0.5, 1, 4, 20, 60])
    means = np.random.default_rng(0).dirichlet(gaps, 200_000) @ values
    assert risk / 200 < (means > mean_bound(values, gaps, risk)).mean() <= risk


def test_e_values_have_a_true_mean_of_at_most_one_for_95_percent_of_references():
    grid, unlucky = (torch.arange(20_000)[:, None] + 0.5) / 20_000, 0
    for _ in range(200):
        means = Bets.fit(torch.rand(60, 1), ALTERNATIVES)(grid).exp().mean(1)
        unlucky += bool(means.max() > 1)
        assert means.min() > 0.3
    assert unlucky <= 10


def test_bets_on_a_loss_are_e_values_too_and_find_it():
    plan = [*ALTERNATIVES, Bet(0, Loss(below=0.1, left=0.03), 1)]
    grid = (torch.arange(20_000)[:, None] + 0.5) / 20_000
    means = [Bets.fit(torch.rand(300, 1), plan)(grid).exp().mean(1).max() for _ in range(200)]
    assert sum(mean > 1 for mean in means) <= 10
    clean, stream = torch.rand(2000, 1), 0.1 + 0.9 * torch.rand(300, 1)
    assert first_alarm(Bets.fit(clean, plan), stream, 1e5)[0] < 200


def test_the_sums_follow_the_recursion_of_shiryaev_and_roberts():
    bets, scores = Bets.fit(torch.randn(500, 1), ALTERNATIVES), torch.randn(300, 1) + 0.3
    expected = torch.zeros(3, dtype=torch.float64)
    for e_values in bets(scores).exp().T:
        expected = (expected + 1) * e_values
    assert torch.allclose(first_alarm(bets, scores, 1e30, chunk=7)[1].log_sums, expected.log())


@given(st.integers(1, 90), st.integers(1, 9))
def test_the_alarm_does_not_depend_on_how_the_stream_is_cut(chunk, block):
    generator = torch.Generator().manual_seed(block)
    bets = Bets.fit(torch.randn(500, 1, generator=generator), ALTERNATIVES)
    scores = torch.randn(400, 1, generator=generator) + 3 * (torch.arange(400) >= 200)[:, None]
    (at, sums), (whole, all_sums) = (first_alarm(bets, scores, 1e4, block, n) for n in (chunk, 400))
    assert at == whole >= 200
    assert sums.onset(bets) == all_sums.onset(bets)


@pytest.mark.parametrize("draw", [torch.randn, lambda *shape: torch.randint(3, shape).float()])
def test_clean_streams_far_longer_than_the_reference_keep_the_rate(draw):
    lengths = [
        first_alarm(Bets.fit(draw(100, 1), ALTERNATIVES), draw(20_000, 1), 500)[0] or 20_000
        for _ in range(20)
    ]
    assert np.median(lengths) > 500


def test_tempering_keeps_the_rate_on_repeated_frames():
    bets = Bets.fit(torch.randn(2000, 1), ALTERNATIVES)
    streams = [torch.randn(400, 1).repeat_interleave(25, 0)[7:] for _ in range(20)]
    plain, blocked = (
        np.mean([first_alarm(bets, one, 2000, block)[0] or len(one) for one in streams])
        for block in (1, 25)
    )
    assert plain < 500 < 2000 < blocked
