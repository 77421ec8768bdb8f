"""Decide what a candidate trains on, is judged on, and may take as its reference."""

import math
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd
import torch

from layerwatch.lifecycle.track import Examples, Original, Track

FEWEST_NEW = 40

_NEW_SHARE = 1 / 3
_MOST_REPEATS = 10


@dataclass(frozen=True)
class Plan:
    """`new_gate` is real if there are new labels, and otherwise old data under `corruption`."""

    training: Examples
    old_gate: Examples
    new_gate: Examples
    new_reference: Examples | None
    corruption: str | None


def select(examples: Examples, chosen: torch.Tensor) -> Examples:
    return examples[chosen.nonzero()[:, 0]]


def without(examples: Examples, *others: Examples) -> Examples:
    """One copy of each example that none of `others` holds."""
    prints = examples.fingerprints()
    first = torch.from_numpy(np.sort(np.unique(prints.numpy(), return_index=True)[1]))
    taken = torch.cat([prints[:0], *(other.fingerprints() for other in others)])
    return examples[first[~torch.isin(prints[first], taken)]]


def cleaned_inbox(
    track: Track, old: Original, files: Mapping[str, Examples], notes: list[str]
) -> tuple[Examples, pd.DataFrame | None]:
    """The labelled examples that the old data lacks, and their repairs by `file` and `row`."""
    if not files:
        return old.gate[:0], None
    examples, changes = track.clean(type(old.gate).join(list(files.values())))
    origins = pd.DataFrame(
        [(name, row) for name, some in files.items() for row in range(len(some))],
        columns=["file", "row"],
    )
    table = (
        origins.iloc[changes.table["row"]]
        .reset_index(drop=True)
        .join(changes.table.drop(columns="row"))
    )
    notes += [f"Cleaning the labelled data made {len(table):,} changes.", *changes.notes]
    return without(examples, old.training, old.gate, old.reference), table


def plan(
    track: Track, old: Original, inbox: Examples, learnt: torch.Tensor, corruption: str | None
) -> Plan | None:
    """None if there is nothing to learn from. `learnt` marks what the current version has had.

    An example's content decides its part, so it never moves from training to a gate.
    """
    join, prints = type(inbox).join, inbox.fingerprints()
    is_new, part = ~torch.isin(prints, learnt), prints % 4
    training = join([old.training, select(inbox, ~is_new & (part < 2))])
    old_gate = join([old.gate, select(inbox, ~is_new & (part == 2))])
    if is_new.sum() >= FEWEST_NEW:
        new, new_gate, reference = (
            select(inbox, is_new & chosen) for chosen in (part < 2, part == 2, part == 3)
        )
        wanted = _NEW_SHARE / (1 - _NEW_SHARE) * len(training) / max(1, len(new))
        repeats = min(_MOST_REPEATS, max(1, math.ceil(wanted)))
        return Plan(join([training, *[new] * repeats]), old_gate, new_gate, reference, None)
    if corruption is None or not len(training):
        return None
    corrupted = track.corrupt(training, corruption, seed=2)
    new_gate = track.corrupt(old_gate, corruption, seed=3)
    return Plan(join([training, corrupted]), old_gate, new_gate, None, corruption)
