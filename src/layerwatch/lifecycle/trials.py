"""Make a candidate's weights, by training or by adapting, and compare its quality."""

from typing import Any, NamedTuple

from layerwatch.detectors.adaptation.repair import repair
from layerwatch.lifecycle import gates
from layerwatch.lifecycle.gates import Gate
from layerwatch.lifecycle.refitting import refit
from layerwatch.lifecycle.retraining_data import Plan, distinct
from layerwatch.lifecycle.settings import Lifecycle, Margins
from layerwatch.lifecycle.track import Examples, Original, Track, Weights
from layerwatch.lifecycle.versions import Version

_ESTIMATED = "There were no new labels, so quality on the new data is only estimated."


class Trial(NamedTuple):
    """New `weights`. If they come from no new labels, `unseen` is traffic to estimate them on."""

    weights: Weights
    unseen: Examples | None


def make_trial(
    track: Track,
    settings: Lifecycle,
    current: Version,
    data: Plan,
    old: Original,
    recent: Examples,
    notes: list[str],
) -> Trial | None:
    """None if the plan is to adapt, and that would not help."""
    before, labelled = current.load("weights"), data.new_reference is not None
    if data.new_gate is not None:
        notes += [] if labelled else [_ESTIMATED]
        after = track.train(before, data.training, settings.retraining)
        return Trial(after, None if labelled else recent)
    subject, traffic = track.build(before), distinct(recent)
    # The version's own detector may stand for shifted traffic, or be too old to adapt with.
    fit = refit(track, subject, old.reference)
    found = repair(fit.network, fit.fitted, track.inputs(subject, traffic[::2]))
    notes.append(repr(found))
    if not found.accepted:
        return None
    notes += [] if _ESTIMATED in notes else [_ESTIMATED]
    return Trial(dict(found.model.cpu().state_dict()), traffic[1::2])


def quality_gates(
    track: Track,
    margins: Margins,
    subjects: tuple[Any, Any],
    data: Plan,
    old: Original,
    unseen: Examples | None,
) -> list[Gate]:
    """For the current network and the candidate: better on new data, and no worse on old."""
    found = []
    if data.new_gate is not None:
        name = "new data" if data.corruption is None else f"old data under {data.corruption}"
        before, after = (track.quality(one, data.new_gate) for one in subjects)
        found.append(gates.better(name, before, after, margins.gain_on_new))
    before, after = (track.quality(one, data.old_gate) for one in subjects)
    found.append(gates.no_worse("old data", before, after, margins.loss_on_old))
    if unseen is not None and track.labels(old.reference) is not None:
        current, candidate = (
            refit(track, one, old.reference).test(track.inputs(one, unseen)).estimated_accuracy or 0
            for one in subjects
        )
        needed = current + margins.gain_on_new
        found.append(gates.at_least("new data, estimated", len(unseen), current, candidate, needed))
    return found
