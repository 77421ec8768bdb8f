"""Test what has arrived since the last check, each file exactly once."""

import uuid
from dataclasses import dataclass, field, replace
from typing import Any

import torch

from layerwatch.detectors.result import Result
from layerwatch.detectors.stream.sequential_test import Guarantee, SequentialTest
from layerwatch.detectors.verdict import give_verdict
from layerwatch.detectors.window import MOST_TESTED, read_window
from layerwatch.files.archive import storable
from layerwatch.files.places import Place
from layerwatch.lifecycle.inbox import Delivery, Receipt, collect
from layerwatch.lifecycle.journal import Entry, Journal
from layerwatch.lifecycle.settings import Lifecycle
from layerwatch.lifecycle.track import Examples, Track
from layerwatch.lifecycle.versions import Version
from layerwatch.statistics.sequential import Sums

_RECENT = 5000


@storable
@dataclass(frozen=True)
class CheckState:
    """What one check hands to the next.

    `recent` samples the latest traffic, from the start of the shift if there is one.
    `shift` is the latest check that found one under this `version`.
    """

    receipts: dict[str, Receipt] = field(default_factory=dict)
    version: str | None = None
    sums: Sums | None = None
    position: int = 0
    recent: Examples = None
    shift: dict[str, Any] | None = None


@dataclass(frozen=True)
class Checks:
    settings: Lifecycle

    @property
    def place(self) -> Place:
        return Place(self.settings.store)

    @property
    def history(self) -> Journal:
        return Journal(self.place / "checks")

    def state(self) -> tuple[Entry | None, CheckState]:
        while last := self.history.last():
            try:
                return last, (self.place / last["state"]).load()
            except FileNotFoundError:
                if last == self.history.last():  # Or else a later check has just removed it.
                    raise
        return None, CheckState()

    def run(self, track: Track, version: Version) -> tuple[Entry | None, dict[str, str]]:
        """The new entry of the history, if any file was new, and the files that must wait."""
        while True:
            last, state = self.state()
            folder, settle = Place(self.settings.arrivals), self.settings.checking.settle_seconds
            delivery = collect(track, folder, settle, state.receipts, most=MOST_TESTED)
            if not delivery.receipts:
                return None, delivery.waiting
            try:
                return self._commit(track, version, last, state, delivery), delivery.waiting
            except FileExistsError:  # Another run was quicker; see what it has left.
                continue

    def _commit(
        self, track: Track, version: Version, last: Entry | None, state: CheckState, new: Delivery
    ) -> Entry:
        if state.version != version.name:
            state = CheckState(state.receipts, version.name)
        facts: dict[str, Any] = {"examples": 0, "shifted": False, "retrain": False}
        name, pages = f"states/{uuid.uuid4().hex}.lw", {}
        if new.examples:
            state, facts, result = self._test(track, version, state, new)
            if facts["shifted"]:
                facts["report"] = f"shifts/{uuid.uuid4().hex}.html"
                pages[facts["report"]] = result.to_html()
        files = {file: len(examples) for file, examples in new.examples.items()}
        try:
            (self.place / name).save(replace(state, receipts=state.receipts | new.receipts))
            for page, text in pages.items():
                (self.place / page).write(text)
            entry = self.history.append(
                last, version=version.name, **facts, files=files, waiting=new.waiting, state=name
            )
        except OSError:
            # A bucket may have taken the entry although its answer was lost.
            if name not in [entry["state"] for entry in self.history.entries(last=3)]:
                for written in (name, *pages):
                    (self.place / written).delete()
            raise
        if last:
            (self.place / last["state"]).delete()
        return entry

    def _test(
        self, track: Track, version: Version, state: CheckState, new: Delivery
    ) -> tuple[CheckState, dict[str, Any], Result]:
        settings, parts = self.settings.checking, list(new.examples.values())
        examples = type(parts[0]).join(parts)
        subject, fitted = track.build(version.load("weights")), version.load("detector")
        window = read_window(subject.network, fitted, track.inputs(subject, examples))
        result = give_verdict(fitted, window, None, settings.tolerance, None)
        generator = torch.Generator().manual_seed(state.position)
        # Files are often sorted, as by class. Correlated traffic must keep its order.
        order = torch.randperm(len(window.rows), generator=generator)
        order = order if settings.block == 1 else order.sort().values
        test = SequentialTest(
            fitted.aggregator, Guarantee(settings.false_alarm_every, settings.block)
        )
        sums, at = test.advance(
            state.sums or Sums.empty(test.bets, state.position),
            window.evidence[order],
            state.position + window.rows,
        )
        estimate, shifted = result.accuracy, at is not None
        harmful = None if estimate is None else shifted and estimate.loss > settings.tolerance
        facts = {
            "examples": len(examples),
            "shifted": shifted,
            "retrain": shifted and result.effect > settings.effect_threshold
            if harmful is None
            else harmful,
            "harmful": harmful,
            "estimated_accuracy": result.estimated_accuracy,
            "effect": result.effect,
            "resembles": result.resembles if shifted else None,
        }
        recent = examples[torch.randperm(len(examples), generator=generator)]
        if state.recent is not None and (state.shift or not shifted):
            recent = type(recent).join([recent, state.recent])
        if shifted and state.shift and state.shift["resembles"] != facts["resembles"]:
            recent = recent[: len(examples)]
        state = replace(
            state,
            sums=None if shifted else sums,
            position=state.position + len(examples),
            recent=recent[:_RECENT],
            shift=facts if shifted else state.shift,
        )
        names = [
            f"{file}, example {at}"
            for file, some in new.examples.items()
            for at in range(len(some))
        ]
        return state, facts, replace(result, names=names)

    def unannounced(self) -> list[Entry]:
        """Shifts whose event may not have gone out, as when a run died just after its commit."""
        done = (self.place / "announced").files()
        latest = self.history.entries(last=20)
        return [entry for entry in latest if entry["shifted"] and str(entry["number"]) not in done]

    def mark_announced(self, entry: Entry) -> None:
        (self.place / "announced" / str(entry["number"])).write(entry["time"])
