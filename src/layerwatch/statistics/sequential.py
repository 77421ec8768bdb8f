"""A sequential test that holds its false-alarm rate for 95% of calibration sets.

Each *bet* turns a score's rank into an e-value: a number whose clean mean is at most 1. Their
Shiryaev-Roberts sums grow by at most one a clean example on average, so the weighted sum needs
on average at least N examples to reach N.
"""

import math
from dataclasses import dataclass, replace
from functools import cache, partial
from typing import NamedTuple

import numpy as np
import torch
from scipy.special import betaincinv, ndtr, ndtri

UNLUCKY_REFERENCES = 0.05

# The part of that risk which is spent on bets of a `Loss`, if there are any.
_RISK_OF_LOSSES = 0.25


@dataclass(frozen=True)
class Loss:
    """Of the examples that score up to `below`, only the part `left` still comes."""

    below: float
    left: float


# Or the share of examples that has moved, and by how many standard deviations of a normal score.
Alternative = tuple[float, float] | Loss


class Bet(NamedTuple):
    """That a column of scores rises, or falls if `sign` is -1, in the way of `alternative`."""

    column: int
    alternative: Alternative
    weight: float
    sign: int = 1


_CUTS = ndtr(np.arange(-2, 4.01, 0.5))


@dataclass(frozen=True)
class Bets:
    """Bet i looks up the bin of score `scores[i]` in row i of `log_e`; `edges` cut the bins.

    The scores are `columns` of the evidence, each times its sign.
    """

    columns: torch.Tensor
    signs: torch.Tensor
    edges: torch.Tensor
    scores: torch.Tensor
    log_e: torch.Tensor
    log_prior: torch.Tensor

    @classmethod
    def fit(cls, clean: torch.Tensor, bets: list[Bet], run_length: float = 1) -> Bets:
        """Clean rows that come in runs are as sure as one row from each run would be."""
        size = max(1, round(len(clean) / run_length))
        ranks = np.unique(np.append((_CUTS * (size + 1)).round().clip(1, size), size)).astype(int)
        gaps = np.diff(ranks, prepend=0, append=size + 1)
        keys = [(bet.column, bet.sign, getattr(bet.alternative, "below", math.inf)) for bet in bets]
        distinct, scores = torch.tensor(keys).unique(dim=0, return_inverse=True)
        columns, signs, below = distinct[:, 0].long(), distinct[:, 1].long(), distinct[:, 2:]
        ordered = (clean[:, columns] * signs).sort(0).values.T
        edges = ordered[:, ranks * len(clean) // size - 1].where(below.isinf(), below)
        counts = (ordered <= below).sum(1) * size // len(clean)
        losses = int(below.isfinite().sum())
        risk = UNLUCKY_REFERENCES * (1 - _RISK_OF_LOSSES * bool(losses)) / len(bets)
        of_moves = cache(partial(_log_e_values, gaps, risk=risk))

        def table(alternative: Alternative, count: int) -> np.ndarray:
            if not isinstance(alternative, Loss):
                return of_moves(alternative)
            own_risk = UNLUCKY_REFERENCES * _RISK_OF_LOSSES / losses
            # The lower bound of Clopper and Pearson, which serves all bets on one score.
            least = betaincinv(count, size + 1 - count, own_risk) if count else 0
            ratios = np.append(alternative.left, np.ones(len(ranks)))
            return np.asarray(np.log(ratios / (1 - least * (1 - alternative.left))))

        tables = map(table, (bet.alternative for bet in bets), counts[scores].tolist(), strict=True)
        prior = torch.tensor([bet.weight for bet in bets], dtype=torch.float64)
        log_e, log_prior = torch.from_numpy(np.stack(list(tables))), (prior / prior.sum()).log()
        return cls(columns, signs, edges.contiguous(), scores, log_e, log_prior)

    def __call__(self, scores: torch.Tensor) -> torch.Tensor:
        """Log e-values of shape (bets, examples). A tie falls in the lower bin, which is safe."""
        bins = torch.searchsorted(self.edges, (scores[:, self.columns] * self.signs).T.contiguous())
        return self.log_e.gather(1, bins[self.scores])


def _log_e_values(gaps: np.ndarray, alternative: tuple[float, float], risk: float) -> np.ndarray:
    share, move = alternative
    ends = np.append(0, gaps.cumsum()) / gaps.sum()
    ratios = 1 - share + share * np.diff(ndtr(ndtri(ends) - move)) / np.diff(ends)
    return np.asarray(np.log(ratios / mean_bound(ratios, gaps, risk)))


def mean_bound(values: np.ndarray, gaps: np.ndarray, risk: float) -> float:
    """A bound on the clean mean of `values` that fails with probability `risk` at most.

    Whatever the scores' law, bins that span `gaps` gaps between order statistics have true
    probabilities that are Dirichlet(gaps). This is Chernoff's bound for that law.
    """
    tilts = np.concatenate([np.geomspace(1e-4, 0.5, 60), 1 - np.geomspace(0.5, 1e-4, 30)])[:, None]
    low, high = float(values @ gaps / gaps.sum()), float(values.max())
    for _ in range(30):
        middle = (low + high) / 2
        exponent = np.log1p(-tilts * (values - middle) / (values.max() - middle + 1e-300)) @ gaps
        low, high = (low, middle) if exponent.max() >= -math.log(risk) else (middle, high)
    return high


@dataclass(frozen=True)
class ShiryaevRoberts:
    """Each bet's log Shiryaev-Roberts sum, its rise from its lowest point, and where that began.

    `last` is the position of the latest term.
    """

    log_sums: torch.Tensor
    rises: torch.Tensor
    starts: torch.Tensor
    last: int

    @classmethod
    def empty(cls, bets: Bets, position: int = 0) -> ShiryaevRoberts:
        zeros = torch.zeros_like(bets.log_prior)
        return cls(zeros - torch.inf, zeros, zeros.long() + position, position - 1)

    def level(self, bets: Bets) -> float:
        """The logarithm of the sum that is held against the threshold."""
        return float((self.log_sums + bets.log_prior).logsumexp(0))

    def onset(self, bets: Bets) -> int:
        """Where the leading bet began to win."""
        return int(self.starts[(self.log_sums + bets.log_prior).argmax()])

    def tempered(self, power: float) -> ShiryaevRoberts:
        """As if each e-value so far had been raised to this power."""
        return replace(self, log_sums=self.log_sums * power, rises=self.rises * power)

    def advance(
        self,
        bets: Bets,
        terms: torch.Tensor,
        positions: torch.Tensor,
        spans: torch.Tensor,
        every: float,
    ) -> tuple[ShiryaevRoberts, int, bool]:
        """Take log e-values at rising positions, each of which stands for `spans` examples.

        Stops at the one that alarms. Gives the sums, the terms used, and whether it alarmed.
        """
        walk = torch.nn.functional.pad(terms.cumsum(1), (1, 0))
        entries = spans.double().log() - walk[:, :-1]
        paths = torch.cat([self.log_sums[:, None], entries], 1).logcumsumexp(1)[:, 1:] + walk[:, 1:]
        crossed = ((paths + bets.log_prior[:, None]).logsumexp(0) >= math.log(every)).nonzero()
        stop = int(crossed[0]) + 1 if len(crossed) else len(positions)
        lowest, at = torch.cat([-self.rises[:, None], walk[:, 1 : stop + 1]], 1).min(1)
        starts = torch.where(at == 0, self.starts, positions[(at - 1).clamp_min(0)] + 1)
        sums = paths[:, stop - 1].clone(), walk[:, stop] - lowest, starts, int(positions[stop - 1])
        return ShiryaevRoberts(*sums), stop, bool(len(crossed))
