"""Retrain, evaluate, and promote a network together with its detector if the gates hold."""

import logging
from dataclasses import asdict, dataclass, field, replace
from typing import Any

import pandas as pd
import torch

from layerwatch.errors import InputError
from layerwatch.files.locations import Location
from layerwatch.files.spreadsheets import to_csv
from layerwatch.lifecycle import gates
from layerwatch.lifecycle.auditing import audit_pages
from layerwatch.lifecycle.checking import Checks
from layerwatch.lifecycle.gates import Gate
from layerwatch.lifecycle.inbox import FRESH, Inbox
from layerwatch.lifecycle.refitting import Refit, fewest_examples, refit
from layerwatch.lifecycle.retraining_data import (
    FEWEST_NEW,
    Plan,
    cleaned_inbox,
    distinct,
    inspect_old_data,
    plans,
    recent_traffic,
    without,
)
from layerwatch.lifecycle.settings import Lifecycle
from layerwatch.lifecycle.testing import CheckState
from layerwatch.lifecycle.track import Examples, Original, Track, Weights
from layerwatch.lifecycle.trials import Trial, make_trial, quality_gates
from layerwatch.lifecycle.truths import note_labels
from layerwatch.lifecycle.versions import Version, Versions, weights_digest
from layerwatch.reports.pages import render

logger = logging.getLogger(__name__)

# Traffic that a reference finds this unusual is not what that reference stands for.
_UNLIKE = 0.01
# An unlucky calibration set is no fault of the network.
_DRAWS = 3


@dataclass
class Outcome:
    """`version` is the candidate as stored, promoted or not."""

    promoted: bool = False
    version: Version | None = None
    gates: list[Gate] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    @property
    def passed(self) -> bool:
        return all(gate.passed for gate in self.gates)

    @property
    def table(self) -> list[dict[str, Any]]:
        return [asdict(gate) for gate in self.gates]


@dataclass
class _Candidate:
    weights: Weights
    fit: Refit
    learnt: torch.Tensor
    tables: dict[str, pd.DataFrame]


@dataclass(frozen=True)
class Retraining:
    track: Track
    settings: Lifecycle

    @property
    def versions(self) -> Versions:
        return Versions(Location(self.settings.store))

    def promoted(self) -> Version:
        """The promoted version. The first is the configured network, also once that is replaced."""
        last, configured = self.versions.promotions.last(), self.track.configured()
        if last is None or not all(self.versions.knows(*pair) for pair in configured.items()):
            old = self.track.original()
            subject = self.track.build(old.weights)
            fit = refit(self.track, subject, old.reference)
            fit = replace(fit, fitted=old.detector or fit.fitted)
            candidate = _Candidate(
                old.weights, fit, torch.zeros(0).long(), self.track.measure(subject, old.gate)
            )
            version = self._store(candidate, Outcome(), {"parent": None, **configured})
            reason = "the configured network was replaced" if last else "the first version"
            if self.versions.promote(version, last, reason) and last:
                logger.warning("The configured network was replaced, and is now %s.", version.name)
                Checks(self.settings).alerts.note_promotion(version.name, reason)
        assert (promoted := self.versions.promoted()) is not None
        return promoted

    def run(self) -> Outcome:
        track, settings, checks = self.track, self.settings, Checks(self.settings)
        state, settle = checks.state()[1], settings.checking.settle_seconds
        delivery = Inbox(track, Location(settings.labelled), settle).labelled()
        outcome = Outcome(
            notes=[f"Left out {name}: {why}" for name, why in delivery.waiting.items()]
        )
        refused = [note for note in outcome.notes if not note.endswith(FRESH)]
        if len(refused) > len(delivery.examples):
            raise InputError(f"{len(refused):,} labelled files cannot be used. {refused[0]}")
        if not delivery.examples and not state.shift:
            outcome.notes.append("Nothing to learn from: no labelled data, and no shift.")
            return outcome
        note_labels(checks.location, track, delivery.examples)
        self.promoted()
        assert (entry := self.versions.promotions.last()) is not None
        current, old = self.versions[entry["version"]], track.original()
        # Training on other class numbers would pass the gates, and renumber what is served.
        track.require_fitting_labels(track.build(current.load("weights")), old.gate)
        # The user's own network is checked before it is a stored version.
        in_force = state.version in (current.name, current.facts.get("configured"))
        state = state if in_force else CheckState()
        if not track.stores_traffic:
            state = replace(state, recent=recent_traffic(checks, track, state))
            state = state if state.recent else CheckState()
        inbox, tables = cleaned_inbox(track, old, delivery.examples, outcome.notes)
        learnt = current.load("learnt")
        candidate = None
        for data in plans(track, old, inbox, learnt, state.shift):
            if not (
                trial := make_trial(
                    track, settings, current, data, old, state.recent, outcome.notes
                )
            ):
                continue
            if outcome.version:
                outcome.notes.append(
                    f"The candidate {outcome.version.name} failed before this one."
                )
            if candidate := self._evaluate(current, trial, data, old, state.recent, outcome):
                fresh = learnt[:0] if data.new_reference is None else inbox.fingerprints()
                candidate.learnt = torch.cat([learnt, fresh]).unique()
                cleaning = pd.concat([inspect_old_data(track, old), tables.get("cleaning")])
                candidate.tables |= tables | {"cleaning": cleaning}
            origin = {"corruption": data.corruption, "adapted": data.new_gate is None}
            facts = {"parent": current.name, "passed": bool(candidate), **origin}
            outcome.version = self._store(candidate, outcome, facts)
            if candidate:
                break
        if outcome.version is None:
            outcome.notes.append(
                f"Nothing to learn from: fewer than {FEWEST_NEW} newly labelled examples, and no "
                "shift that resembles a known corruption or that adapting would help with. "
                "A new reference alone is no repair."
            )
        elif candidate is not None:
            outcome.promoted = self.versions.promote(outcome.version, entry, "passed the gates")
            if outcome.promoted:
                checks.alerts.note_promotion(outcome.version.name, "it passed the gates")
                checks.alerts.deliver()
            else:
                outcome.notes.append("Not promoted: another version was, while this one trained.")
        return outcome

    def _evaluate(
        self,
        current: Version,
        trial: Trial,
        data: Plan,
        old: Original,
        recent: Examples,
        outcome: Outcome,
    ) -> _Candidate | None:
        """Fill in the outcome's gates. None unless they all hold."""
        track = self.track
        subjects = track.build(current.load("weights")), track.build(trial.weights)
        outcome.gates = quality_gates(
            track, self.settings.margins, subjects, data, old, trial.unseen
        )
        if not outcome.passed or not (
            fit := self._refit(subjects[1], data, old, recent, outcome.notes)
        ):
            return None
        figures, margins = (current.facts["detector"], fit.figures), self.settings.margins
        outcome.gates += [
            gates.power(*figures, margins),
            gates.false_alarms(*figures, fit.fitted.settings.alpha, margins),
        ]
        if not outcome.passed:
            return None
        return _Candidate(
            trial.weights, fit, torch.zeros(0).long(), track.measure(subjects[1], data.old_gate)
        )

    def _refit(
        self, subject: Any, data: Plan, old: Original, recent: Examples | None, notes: list[str]
    ) -> Refit | None:
        """On labelled data if the traffic is like it, so that accuracy can still be estimated."""
        traffic = None if recent is None else distinct(without(recent, data.training))
        unseen = type(old.gate).join([old.reference, old.gate])
        choices = {"newly labelled data": data.new_reference, "the old reference": unseen}
        fewest = fewest_examples(self.track)
        for name, examples in (choices | {"recent traffic, without labels": traffic}).items():
            if examples is None or len(examples) < fewest:
                continue
            fit = refit(self.track, subject, examples)
            if traffic and examples is not traffic:
                result = fit.test(self.track.inputs(subject, traffic))
                if (result.p_value or 0) <= _UNLIKE:
                    continue
            for seed in range(1, _DRAWS):
                if gates.false_alarms(
                    fit.figures, fit.figures, fit.fitted.settings.alpha, self.settings.margins
                ).passed:
                    break
                notes.append("A detector alarmed too often, so its reference was drawn again.")
                fit = refit(self.track, subject, examples, seed)
            notes.append(f"The detector was fitted on {name}: {len(examples):,} examples.")
            return fit
        notes.append(f"Not promoted: a detector needs {fewest:,} examples like the traffic.")
        return None

    def _store(
        self, candidate: _Candidate | None, outcome: Outcome, facts: dict[str, Any]
    ) -> Version:
        """A rejected candidate leaves only its report."""
        facts, parts, pages = facts | {"gates": outcome.table, "notes": outcome.notes}, {}, {}
        if candidate is not None:
            facts["detector"] = candidate.fit.figures
            facts["weights"] = facts.get("weights") or weights_digest(candidate.weights)
            parts = {
                "weights": candidate.weights,
                "detector": candidate.fit.fitted,
                "learnt": candidate.learnt,
            }
            pages = audit_pages(self.settings, facts, candidate.tables)
        if outcome.gates:
            pages["gates.csv"] = to_csv(pd.DataFrame(outcome.table))
        pages["report.html"] = render("retraining.html", facts=facts)
        return self.versions.store(parts, pages, facts)
