"""The conditions that a candidate must meet to be promoted."""

import math
from dataclasses import dataclass

import torch
from scipy import stats

from layerwatch.lifecycle.settings import Margins

_ONE_SIDED_95 = 1.645

# A detector's `power` and `false_alarms`, its held-out `pool`, and the number of `clean_windows`.
Figures = dict[str, float]


@dataclass(frozen=True)
class Gate:
    """`needed` is the candidate's figure at the margin."""

    gate: str
    examples: int
    current: float
    candidate: float
    needed: float
    passed: bool


def better(name: str, current: torch.Tensor, candidate: torch.Tensor, margin: float) -> Gate:
    """By the margin, and by more than chance would give on these very examples."""
    chance = _ONE_SIDED_95 * float((candidate - current).std()) / math.sqrt(len(current))
    needed = float(current.mean()) + max(margin, chance, 1e-9)
    return at_least(name, len(current), float(current.mean()), float(candidate.mean()), needed)


def no_worse(name: str, current: torch.Tensor, candidate: torch.Tensor, margin: float) -> Gate:
    level = float(current.mean())
    return at_least(name, len(current), level, float(candidate.mean()), level - margin)


def at_least(name: str, examples: int, current: float, candidate: float, needed: float) -> Gate:
    return Gate(name, examples, current, candidate, needed, candidate >= needed)


def power(current: Figures, candidate: Figures, margins: Margins) -> Gate:
    rates = current["power"], candidate["power"]
    return at_least("power", int(candidate["pool"]), *rates, rates[0] - margins.lost_power)


def false_alarms(current: Figures, candidate: Figures, alpha: float, margins: Margins) -> Gate:
    """An exact binomial test, at 95%, of the rate on independent clean windows against alpha."""
    windows = int(candidate["clean_windows"])
    most = (
        float(stats.binom.ppf(0.95, windows, min(1, alpha + margins.extra_false_alarms))) / windows
    )
    rates = current["false_alarms"], candidate["false_alarms"]
    return Gate("false alarms", int(candidate["pool"]), *rates, most, rates[1] <= most)
