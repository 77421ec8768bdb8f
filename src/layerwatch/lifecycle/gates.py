"""The conditions that a candidate must meet to be promoted."""

import math
from dataclasses import dataclass

import torch

from layerwatch.lifecycle.settings import Margins

_ONE_SIDED_95 = 1.645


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


def detector_gates(
    current: dict[str, float], candidate: dict[str, float], alpha: float, margins: Margins
) -> list[Gate]:
    """From each detector's `pool`, `power` and `false_alarms`."""
    pool, most = int(candidate["pool"]), alpha + margins.extra_false_alarms
    rates = current["false_alarms"], candidate["false_alarms"]
    least = current["power"] - margins.lost_power
    return [
        at_least("power", pool, current["power"], candidate["power"], least),
        Gate("false alarms", pool, *rates, most, rates[1] <= most),
    ]
