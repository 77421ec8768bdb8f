"""A sequential test that holds its false-alarm rate for 95% of calibration sets.

Each *bet* turns a score's rank into an e-value: a number whose clean mean is at most 1. Their
Shiryaev-Roberts sums grow by at most one a clean example on average, so the weighted sum needs
on average at least N examples to reach N.
"""

import math
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import torch
from scipy.special import ndtr, ndtri

UNLUCKY_REFERENCES = 0.05

# The share of examples that has moved, and by how many standard deviations of a normal score.
Alternative = tuple[float, float]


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
    def fit(cls, clean: torch.Tensor, bets: list[Bet]) -> "Bets":
        size = len(clean)
        ranks = np.unique(np.append((_CUTS * (size + 1)).round().clip(1, size), size)).astype(int)
        gaps = np.diff(ranks, prepend=0, append=size + 1)
        _, alternatives, weights, _ = zip(*bets, strict=True)
        pairs, scores = torch.tensor([(bet.column, bet.sign) for bet in bets]).unique(
            dim=0, return_inverse=True
        )
        columns, signs = pairs.T
        risk = UNLUCKY_REFERENCES / len(bets)
        tables = {one: _log_e_values(gaps, one, risk) for one in set(alternatives)}
        prior = torch.tensor(weights, dtype=torch.float64)
        return cls(
            *(columns, signs, (clean[:, columns] * signs).sort(0).values[ranks - 1].T.contiguous()),
            scores,
            torch.from_numpy(np.stack([tables[one] for one in alternatives])),
            (prior / prior.sum()).log(),
        )

    def __call__(self, scores: torch.Tensor) -> torch.Tensor:
        """Log e-values of shape (bets, examples). A tie falls in the lower bin, which is safe."""
        bins = torch.searchsorted(self.edges, (scores[:, self.columns] * self.signs).T.contiguous())
        return self.log_e.gather(1, bins[self.scores])


def _log_e_values(gaps: np.ndarray, alternative: Alternative, risk: float) -> np.ndarray:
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

    `last` is the position of the latest term, and `open_*` describe a block that is not
    complete: the sum of its e-values, and how many were read in which block.
    """

    log_sums: torch.Tensor
    rises: torch.Tensor
    starts: torch.Tensor
    last: int
    open_total: torch.Tensor
    open_size: int = 0
    open_number: int = 0

    @classmethod
    def empty(cls, bets: Bets, position: int = 0) -> "ShiryaevRoberts":
        zeros = torch.zeros_like(bets.log_prior)
        return cls(zeros - torch.inf, zeros, zeros.long() + position, position - 1, zeros)

    def level(self, bets: Bets) -> float:
        """The logarithm of the sum that is held against the threshold."""
        return float((self.log_sums + bets.log_prior).logsumexp(0))

    def onset(self, bets: Bets) -> int:
        """Where the leading bet began to win."""
        return int(self.starts[(self.log_sums + bets.log_prior).argmax()])

    def advance(
        self, bets: Bets, scores: torch.Tensor, positions: torch.Tensor, every: float, block: int
    ) -> tuple["ShiryaevRoberts", int | None]:
        """Take examples at rising stream positions; stop at the one that alarms, if one does."""
        terms, ends, sums = bets(scores), positions, self
        if block > 1:
            terms, ends, sums = self._in_blocks(terms, positions, block)
        if not len(ends):
            return sums, None
        before = torch.cat([torch.tensor([sums.last]), ends[:-1]])
        walk = torch.nn.functional.pad(terms.cumsum(1), (1, 0))
        # A term stands for every example since the one before it, read or not.
        entries = (ends - before).double().log() - walk[:, :-1]
        paths = torch.cat([sums.log_sums[:, None], entries], 1).logcumsumexp(1)[:, 1:] + walk[:, 1:]
        crossed = ((paths + bets.log_prior[:, None]).logsumexp(0) >= math.log(every)).nonzero()
        stop = int(crossed[0]) + 1 if len(crossed) else len(ends)
        lowest, at = torch.cat([-sums.rises[:, None], walk[:, 1 : stop + 1]], 1).min(1)
        starts = torch.where(at == 0, sums.starts, ends[(at - 1).clamp_min(0)] + 1)
        last = int(ends[stop - 1])
        log_sums, rises = paths[:, stop - 1].clone(), walk[:, stop] - lowest
        sums = replace(sums, log_sums=log_sums, rises=rises, starts=starts, last=last)
        return sums, last if len(crossed) else None

    def _in_blocks(
        self, terms: torch.Tensor, positions: torch.Tensor, block: int
    ) -> tuple[torch.Tensor, torch.Tensor, "ShiryaevRoberts"]:
        """One term for every second block: the mean e-value, valid under any dependence in it.

        Leaving a block out keeps the terms independent wherever the traffic's own runs begin.
        """
        numbers = torch.cat([torch.tensor([self.open_number]), positions // block])
        numbers, index = numbers.unique(return_inverse=True)
        values = torch.cat([self.open_total[:, None], terms.exp()], 1)
        totals = terms.new_zeros(len(terms), len(numbers)).index_add_(1, index, values)
        sizes = index[1:].bincount(minlength=len(numbers))
        sizes[index[0]] += self.open_size
        complete = numbers < (positions[-1] + 1) // block
        used, is_open = complete & (numbers % 2 == 0) & (sizes > 0), int(~complete[-1])
        left = replace(
            self,
            open_total=totals[:, -1] * is_open,
            open_size=int(sizes[-1]) * is_open,
            open_number=int(numbers[-1]),
        )
        return (totals / sizes)[:, used].log(), (numbers[used] + 1) * block - 1, left
