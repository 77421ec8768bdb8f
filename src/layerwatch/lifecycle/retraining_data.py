"""Decide what a candidate trains on, is judged on, and may take as its reference."""

import math
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import pandas as pd
import torch

from layerwatch.detectors.copies import first_copies
from layerwatch.detectors.method import ANOMALIES, NEW_CONTENT
from layerwatch.files.locations import Location, Stamp
from layerwatch.lifecycle.checking import Checks
from layerwatch.lifecycle.inbox import Inbox
from layerwatch.lifecycle.receipts import Receipts
from layerwatch.lifecycle.testing import RECENT, CheckState
from layerwatch.lifecycle.track import Examples, Original, Track
from layerwatch.robustness.cleaning.changes import UNSEEN_TRAINING_DATA

FEWEST_NEW = 40

_NEW_SHARE = 1 / 3
_MOST_REPEATS = 10
_MOST_CHECKS = 500


@dataclass(frozen=True)
class Plan:
    """`new_gate` is real if there are new labels, and otherwise old data under `corruption`.

    A plan with neither has no such gate, and adapts the network to the traffic.
    """

    training: Examples
    old_gate: Examples
    new_gate: Examples | None = None
    new_reference: Examples | None = None
    corruption: str | None = None


def select(examples: Examples, chosen: torch.Tensor) -> Examples:
    return examples[chosen.nonzero()[:, 0]]


def without(examples: Examples, *others: Examples) -> Examples:
    """The examples that none of `others` holds."""
    taken = torch.cat([other.fingerprints() for other in others])
    return select(examples, ~torch.isin(examples.fingerprints(), taken))


def distinct(examples: Examples) -> Examples:
    """One copy of each example. Repeats may be trained on, but are no further evidence."""
    return select(examples, first_copies(examples.fingerprints()))


def recent_traffic(checks: Checks, track: Track, state: CheckState) -> Examples | None:
    """Read the last checks' files again: those with a shift, if this version has met one."""
    folder, wanted = Location(state.folder or checks.settings.arrivals), Counter[str]()
    for entry in reversed(checks.history.entries(last=_MOST_CHECKS)):
        own = entry["version"] == state.version and (entry["shifted"] or not state.shift)
        if own and wanted.total() < RECENT:
            wanted.update(entry.get("files", {}))
    found, stamps = [], dict.fromkeys(wanted, Stamp(0, 0))
    for delivery in Inbox(track, folder, 0).deliveries(stamps, Receipts(folder, {}), RECENT):
        found += [some[-wanted[name] :] for name, some in delivery.examples.items()]
    return type(found[0]).join(found)[-RECENT:] if found else None


def cleaned_inbox(
    track: Track, old: Original, files: Mapping[str, Examples], notes: list[str]
) -> tuple[Examples, dict[str, pd.DataFrame]]:
    """The labelled examples that the old data lacks, and the tables `changes` and `cleaning`."""
    if not files:
        return old.gate[:0], {}
    examples, changes = track.clean(type(old.gate).join(list(files.values())))
    origins = pd.DataFrame(
        [(name, row) for name, some in files.items() for row in range(len(some))],
        columns=["file", "row"],
    )
    listed, summary = changes.table, changes.summary("the labelled data")
    table = origins.iloc[listed["row"]].reset_index(drop=True).join(listed.drop(columns="row"))
    notes += [
        f"Cleaning repaired {summary['repaired']:,} labelled examples, "
        f"and left {summary['doubtful']:,} suspects as they were.",
        *changes.notes,
    ]
    tables = {"changes": table, "cleaning": pd.DataFrame([summary])}
    return without(examples, old.training, old.gate, old.reference), tables


def inspect_old_data(track: Track, old: Original) -> pd.DataFrame:
    """Rows of the table `cleaning`. The first network has learnt this data as it is."""
    if old.trained_elsewhere:
        return pd.DataFrame([UNSEEN_TRAINING_DATA])
    return pd.DataFrame([track.clean(old.training)[1].summary("the old data", applied=False)])


def plans(
    track: Track,
    old: Original,
    inbox: Examples,
    learnt: torch.Tensor,
    shift: Mapping[str, Any] | None,
) -> list[Plan]:
    """What to try, in order. `learnt` marks what the current version has had.

    An example's content decides its part, so it never moves from training to a gate.
    """
    join, prints = type(inbox).join, inbox.fingerprints()
    is_new, part = ~torch.isin(prints, learnt), prints % 4
    training = join([old.training, select(inbox, ~is_new & (part < 2))])
    old_gate = join([old.gate, distinct(select(inbox, ~is_new & (part == 2)))])
    if len(prints[is_new].unique()) >= FEWEST_NEW:
        new, new_gate, reference = (
            select(inbox, is_new & chosen) for chosen in (part < 2, part == 2, part == 3)
        )
        wanted = _NEW_SHARE / (1 - _NEW_SHARE) * len(training) / max(1, len(new))
        repeats = min(_MOST_REPEATS, max(1, math.ceil(wanted)))
        unseen = distinct(join([reference, new_gate]))
        return [Plan(join([training, *[new] * repeats]), old_gate, distinct(new_gate), unseen)]
    if not shift or shift["resembles"] == NEW_CONTENT:
        return []
    # Only estimated accuracy can show that adapting has helped.
    adapting = [] if track.labels(old.reference) is None else [Plan(training, old_gate)]
    if (corruption := shift["resembles"]) in (None, ANOMALIES) or not len(training):
        return adapting
    corrupted = track.corrupt(training, corruption, seed=2, harsh=True)
    new_gate = track.corrupt(old_gate, corruption, seed=3, harsh=True)
    return [Plan(join([training, corrupted]), old_gate, new_gate, None, corruption), *adapting]
