"""Retrain, evaluate, and promote a network together with its detector if the gates hold."""

from dataclasses import asdict, dataclass, field
from typing import Any

import pandas as pd
import torch

from layerwatch.files.places import Place
from layerwatch.files.spreadsheets import to_csv
from layerwatch.lifecycle import gates
from layerwatch.lifecycle.checking import Checks
from layerwatch.lifecycle.gates import Gate
from layerwatch.lifecycle.inbox import collect
from layerwatch.lifecycle.refitting import FEWEST_EXAMPLES, Refit, refit
from layerwatch.lifecycle.retraining_data import FEWEST_NEW, Plan, plan, without
from layerwatch.lifecycle.settings import Lifecycle
from layerwatch.lifecycle.track import Examples, Original, Track
from layerwatch.lifecycle.versions import Version, Versions
from layerwatch.reports.pages import render

# Traffic that a reference finds this unusual is not what that reference stands for.
_UNLIKE = 0.01


@dataclass
class Outcome:
    """`version` is the candidate as stored, promoted or not."""

    promoted: bool = False
    version: Version | None = None
    gates: list[Gate] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    @property
    def table(self) -> list[dict[str, Any]]:
        return [asdict(gate) for gate in self.gates]


@dataclass(frozen=True)
class Retraining:
    track: Track
    settings: Lifecycle

    @property
    def versions(self) -> Versions:
        return Versions(Place(self.settings.store))

    def promoted(self) -> Version:
        """The promoted version. The first is the pipeline's network, with a detector of its own."""
        if self.versions.promoted() is None:
            old = self.track.original()
            fit = refit(self.track, self.track.build(old.weights), old.reference)
            parts = {
                "weights": old.weights,
                "detector": fit.fitted,
                "learnt": torch.zeros(0).long(),
            }
            version = self._store(parts, Outcome(), {"parent": None, "detector": fit.figures})
            self.versions.promote(version, None, "the first version")
        assert (promoted := self.versions.promoted()) is not None
        return promoted

    def run(self) -> Outcome:
        track, settings, state = self.track, self.settings, Checks(self.settings).state()[1]
        settle = settings.checking.settle_seconds
        delivery = collect(track, Place(settings.labelled), settle, {}, labelled=True)
        outcome = Outcome(
            notes=[f"Left out {name}: {why}" for name, why in delivery.waiting.items()]
        )
        if not delivery.examples and not state.shift:
            outcome.notes.append("Nothing to learn from: no labelled data, and no shift.")
            return outcome
        self.promoted()
        assert (entry := self.versions.promotions.last()) is not None
        current, old = self.versions[entry["version"]], track.original()
        shift, recent = (
            (state.shift, state.recent) if state.version == current.name else (None, None)
        )
        inbox = type(old.gate).join([old.gate[:0], *delivery.examples.values()])
        inbox = without(inbox, old.training, old.gate, old.reference)
        learnt = current.load("learnt")
        data = plan(track, old, inbox, learnt, shift["resembles"] if shift else None)
        if data is None:
            outcome.notes.append(
                f"Nothing to learn from: fewer than {FEWEST_NEW} newly labelled examples, and no "
                "shift that resembles a known corruption. A new reference alone is no repair."
            )
            return outcome
        before = current.load("weights")
        after = track.train(before, data.training, settings.retraining)
        subjects = track.build(before), track.build(after)
        outcome.gates = self._quality_gates(subjects, data, old, recent, outcome.notes)
        facts: dict[str, Any] = {"parent": current.name, "corruption": data.corruption}
        parts: dict[str, Any] = {}
        if all(gate.passed for gate in outcome.gates):
            fit = self._refit(subjects[1], data, old, recent, outcome.notes)
            if fit is not None:
                figures, alpha = current.facts["detector"], fit.fitted.settings.alpha
                outcome.gates += gates.detector_gates(figures, fit.figures, alpha, settings.margins)
                facts["detector"] = fit.figures
                learnt = learnt if data.corruption else torch.cat([learnt, inbox.fingerprints()])
                parts = {"weights": after, "detector": fit.fitted, "learnt": learnt.unique()}
        passed = bool(parts) and all(gate.passed for gate in outcome.gates)
        outcome.version = self._store(parts if passed else {}, outcome, facts | {"passed": passed})
        outcome.promoted = passed and self.versions.promote(
            outcome.version, entry, "passed the gates"
        )
        if passed and not outcome.promoted:
            outcome.notes.append("Not promoted: another version was, while this one trained.")
        return outcome

    def _quality_gates(
        self, subjects: Any, data: Plan, old: Original, recent: Examples, notes: list[str]
    ) -> list[Gate]:
        track, margins = self.track, self.settings.margins
        new, kept = (
            [track.quality(subject, examples) for subject in subjects]
            for examples in (data.new_gate, data.old_gate)
        )
        name = "new data" if data.corruption is None else f"old data under {data.corruption}"
        found = [
            gates.better(name, new[0], new[1], margins.gain_on_new),
            gates.no_worse("old data", kept[0], kept[1], margins.loss_on_old),
        ]
        if data.corruption is None:
            return found
        notes.append("There were no new labels, so quality on the new data is only estimated.")
        if track.labels(old.reference) is not None:
            current, candidate = (
                refit(track, one, old.reference).detector.test(track.inputs(one, recent))
                for one in subjects
            )
            if current.accuracy and candidate.accuracy:
                levels = current.accuracy.value, candidate.accuracy.value
                needed = levels[0] + margins.gain_on_new
                found.append(gates.at_least("new data, estimated", len(recent), *levels, needed))
        return found

    def _refit(
        self, subject: Any, data: Plan, old: Original, recent: Examples | None, notes: list[str]
    ) -> Refit | None:
        """On labelled data if the traffic is like it, so that accuracy can still be estimated."""
        traffic = None if recent is None else without(recent, data.training)
        choices = {"newly labelled data": data.new_reference, "the old reference": old.reference}
        for name, examples in (choices | {"recent traffic, without labels": traffic}).items():
            if examples is None or len(examples) < FEWEST_EXAMPLES:
                continue
            fit = refit(self.track, subject, examples)
            if traffic and examples is not traffic:
                result = fit.detector.test(self.track.inputs(subject, traffic))
                if result.p_value <= _UNLIKE:
                    continue
            notes.append(f"The detector was fitted on {name}: {len(examples):,} examples.")
            return fit
        notes.append(f"Not promoted: a detector needs {FEWEST_EXAMPLES} examples like the traffic.")
        return None

    def _store(self, parts: dict[str, Any], outcome: Outcome, facts: dict[str, Any]) -> Version:
        facts = facts | {"gates": outcome.table, "notes": outcome.notes}
        pages = {"report.html": render("retraining.html", facts=facts)}
        if outcome.gates:
            pages["gates.csv"] = to_csv(pd.DataFrame(outcome.table))
        return self.versions.store(parts, pages, facts)
