"""Correct each channel so that a window gives it the mean and variance of clean data.

A change of class balance moves channels too, and must not be undone. So the clean data that a
window is held against has the window's own classes, as far as those can be told under the damage.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import torch

from layerwatch.activations.channel_summaries import ChannelSummaries
from layerwatch.activations.corrections import Correction, changing
from layerwatch.activations.network import Network
from layerwatch.activations.sampling import uniform_hash
from layerwatch.activations.sensors import read
from layerwatch.detectors.adaptation.targets import Targets, example_moments
from layerwatch.inputs.batch import Batch, rebatch
from layerwatch.inputs.form import InputForm
from layerwatch.statistics.shares import beyond_chance, most_likely_shares

FEWEST_EXAMPLES = 16

# The part of the layers that feels damage far more than it feels classes.
_EARLY = 0.4
# What sampling would give is taken off a correction this many times.
_CAUTION = 1.5
# The imbalance that damage leaves behind, for each answer that the corrections have changed.
_LEFT_BY_DAMAGE = 0.3
_WIDEST_GAIN = 100.0
_MOST_KEPT_VALUES = 2**25


def room_for_inputs(form: InputForm) -> int:
    """How many examples of a window may be kept to adapt to."""
    return max(4 * FEWEST_EXAMPLES, _MOST_KEPT_VALUES // math.prod(form.shape))


def shuffled_batches(inputs: Sequence[Batch], rows: torch.Tensor, form: InputForm) -> list[Batch]:
    """Those rows of the inputs. A batch from a run of one class would be no fair sample."""
    chosen = filter(len, (batch.take(torch.isin(batch.rows, rows)) for batch in inputs))
    mixed = (x.take(uniform_hash(x.rows, 7).argsort()) for x in rebatch(chosen, len(rows) + 1))
    return sorted((part for x in mixed for part in x.split(form.size_of(x))), key=len, reverse=True)


@dataclass(frozen=True)
class Aligned:
    """The sensors' `values` under the `corrections`, and under those of the `early` layers alone.

    `shares` are those that the window's clusters were taken to have.
    """

    corrections: list[Correction]
    values: torch.Tensor
    early: torch.Tensor
    shares: torch.Tensor


@dataclass(frozen=True)
class Aligner:
    """Works on `batches` of one window, and gives their rows in that order."""

    network: Network
    form: InputForm
    sensors: ChannelSummaries
    targets: Targets
    batches: Sequence[Batch]

    def align(self, before: torch.Tensor, rounds: int) -> Aligned:
        """Guess the classes under the early layers' corrections, and then correct all in turn.

        `before` has each example's cluster in the network as it is.
        """
        targets = self.targets
        goals = targets.given(targets.prior)
        corrections, early = self.towards(goals[: max(1, round(_EARLY * len(goals)))])
        values, shares = early, targets.prior
        for _ in range(rounds):
            shares = self._shares(targets.memberships(self.sensors, values), before)
            corrections, values = self.towards(targets.given(shares))
        return Aligned(corrections, values, early, shares)

    def _shares(self, memberships: torch.Tensor, before: torch.Tensor) -> torch.Tensor:
        prior = self.targets.prior
        shares = most_likely_shares(memberships, prior, rounds=3)
        shares = beyond_chance(shares, prior, len(before) / _CAUTION)
        changed = float((memberships.argmax(1) != before).float().mean())
        imbalance = float((shares - prior).abs().sum()) / 2 + 1e-9
        return prior.lerp(shares, max(0, 1 - _LEFT_BY_DAMAGE * changed / imbalance))

    def towards(self, goals: Sequence[torch.Tensor]) -> tuple[list[Correction], torch.Tensor]:
        """Corrections of the first taps, to give them these means and variances; and the values."""
        taps, size = self.targets.taps[: len(goals)], float(self.targets.counts.sum())
        tallies, corrections = [_Tally() for _ in taps], dict[int, Correction]()

        def correct(index: int, values: torch.Tensor) -> torch.Tensor:
            tallies[index].add(example_moments(taps[index], values, batch))
            corrections[index] = tallies[index].correction(goals[index].to(values.device), size)
            return corrections[index].apply(taps[index], values)

        parts = []
        with changing(self.network, taps, correct):
            for batch in self.batches:
                parts.append(read(self.sensors, self.network, self.form, batch))
        found = [corrections[index] for index in range(len(taps))]
        # A small first batch was corrected on too little evidence.
        settled = 4 * len(self.batches[0]) >= sum(map(len, self.batches))
        return found, torch.cat(parts) if settled else self.read(found)

    def read(self, corrections: Sequence[Correction] = ()) -> torch.Tensor:
        """The sensors' values under these corrections."""
        taps = self.targets.taps[: len(corrections)]
        with changing(self.network, taps, lambda at, x: corrections[at].apply(taps[at], x)):
            return torch.cat([read(self.sensors, self.network, self.form, x) for x in self.batches])


class _Tally:
    """Sums over the examples so far: of each one's two moments, and of their products."""

    count, sums, products = 0, torch.zeros(()), torch.zeros(())

    def add(self, moments: torch.Tensor) -> None:
        mean, square = moments.unbind(1)
        products = torch.stack(
            [(mean * mean).sum(0), (mean * square).sum(0), square.square().sum(0)]
        )
        self.count, self.sums = self.count + len(moments), self.sums + moments.sum(0)
        self.products = self.products + products

    def correction(self, goal: torch.Tensor, reference_size: float) -> Correction:
        """A layer's change of level, and of spread, is shrunk by what sampling would give."""
        (mean, square), (of_means, mixed, of_squares) = (
            self.sums / self.count,
            self.products / self.count,
        )
        floor = 1e-3 * goal[1].mean() + 1e-6 * goal[0].square() + 1e-20
        variance = (square - mean.square()).clamp_min(0) + floor
        move, ratio = goal[0] - mean, ((goal[1] + floor) / variance).log()
        of_level = of_means - mean.square()
        of_spread = (
            of_squares - square.square() - 4 * mean * (mixed - mean * square - mean * of_level)
        )
        luck = _CAUTION * (1 / self.count + 1 / reference_size)
        level = 1 - luck * (of_level / variance).mean() / (move.square() / variance).mean()
        spread = 1 - luck * (of_spread / variance / variance).mean() / ratio.square().mean()
        trusted = self.count >= FEWEST_EXAMPLES
        gain = (
            (trusted * spread.clamp(0, 1) * ratio / 2).exp().clamp(1 / _WIDEST_GAIN, _WIDEST_GAIN)
        )
        gain = gain.nan_to_num(1)
        offset = mean * (1 - gain) + (trusted * level.clamp(0, 1) * move).nan_to_num(0)
        return Correction(gain, offset.nan_to_num(0))
