"""Test what has arrived since the last check, each file exactly once."""

import uuid
from dataclasses import dataclass, field, replace
from typing import Any

import torch

from layerwatch.detectors.repeats import REPEATS
from layerwatch.detectors.result import Result
from layerwatch.detectors.stream.engine import StreamEngine
from layerwatch.detectors.stream.sequential_test import Guarantee
from layerwatch.detectors.stream.state import StreamState
from layerwatch.detectors.window import MOST_TESTED
from layerwatch.files.locations import Location
from layerwatch.lifecycle.deliveries import judge_delivery
from layerwatch.lifecycle.inbox import Delivery, Receipt, collect
from layerwatch.lifecycle.journal import Entry, Journal
from layerwatch.lifecycle.settings import Lifecycle
from layerwatch.lifecycle.track import Examples, Track
from layerwatch.lifecycle.versions import Version
from layerwatch.storage.archive import archive_bytes, load_archive, save_archive

_RECENT = 5000
_IN_HISTORY = ("shifted", "harmful", "estimated_accuracy", "effect", "resembles")


@dataclass(frozen=True)
class CheckState:
    """What one check hands to the next.

    `recent` samples the latest traffic, from the start of the shift if there is one.
    `shift` is the latest check that found one under this `version`.
    """

    receipts: dict[str, Receipt] = field(default_factory=dict)
    version: str | None = None
    stream: StreamState = StreamState()
    recent: Examples = None
    shift: dict[str, Any] | None = None


@dataclass(frozen=True)
class Checks:
    settings: Lifecycle

    @property
    def location(self) -> Location:
        return Location(self.settings.store)

    @property
    def history(self) -> Journal:
        return Journal(self.location / "checks")

    def state(self) -> tuple[Entry | None, CheckState]:
        while last := self.history.last():
            try:
                return last, load_archive(self.location / last["state"], "check_state")
            except FileNotFoundError:
                if last == self.history.last():  # Or else a later check has just removed it.
                    raise
        return None, CheckState()

    def run(self, track: Track, version: Version) -> tuple[Entry | None, dict[str, str]]:
        """The new entry of the history, if any file was new, and the files that must wait."""
        while True:
            last, state = self.state()
            folder, settle = Location(self.settings.arrivals), self.settings.checking.settle_seconds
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
        name, pages = f"states/{(key := uuid.uuid4().hex)}.lw", dict[str, bytes | str]()
        if new.examples:
            state, facts, result = self._test(track, version, state, new)
            facts["result"] = f"results/{key}.lw"
            pages[facts["result"]] = archive_bytes(result)
            if result.shifted:
                facts["report"] = f"shifts/{key}.html"
                pages[facts["report"]] = result.to_html()
        files = {file: len(examples) for file, examples in new.examples.items()}
        try:
            save_archive(
                self.location / name, replace(state, receipts=state.receipts | new.receipts)
            )
            for page, text in pages.items():
                (self.location / page).write(text)
            entry = self.history.append(
                last, version=version.name, **facts, files=files, waiting=new.waiting, state=name
            )
        except OSError:
            # A bucket may have taken the entry although its answer was lost.
            if name not in [entry["state"] for entry in self.history.entries(last=3)]:
                for written in (name, *pages):
                    (self.location / written).delete()
            raise
        if last:
            (self.location / last["state"]).delete()
        return entry

    def _test(
        self, track: Track, version: Version, state: CheckState, new: Delivery
    ) -> tuple[CheckState, dict[str, Any], Result]:
        settings, fitted = self.settings.checking, version.load("detector")
        subject = track.build(version.load("weights"))
        guarantee = Guarantee(settings.false_alarm_every, settings.block)
        engine = StreamEngine(
            fitted, guarantee, state.stream, settings.tolerance, subject.network.tokenizer
        )
        result, examples = judge_delivery(engine, track, subject, fitted, new.examples)
        # A frozen source is announced, but is nothing to learn from.
        shifted = result.shifted and result.resembles != REPEATS
        large = shifted and (result.effect or 0) > settings.effect_threshold
        facts = {key: getattr(result, key) for key in _IN_HISTORY}
        facts["examples"] = sum(map(len, new.examples.values()))
        facts["retrain"] = large if result.harmful is None else result.harmful
        generator = torch.Generator().manual_seed(state.stream.examples)
        recent = examples[torch.randperm(len(examples), generator=generator)]
        if state.recent is not None and (state.shift or not shifted):
            recent = type(recent).join([recent, state.recent])
        if shifted and state.shift and state.shift["resembles"] != result.resembles:
            recent = recent[: len(examples)]
        shift = dict(facts) if shifted else state.shift
        state = replace(state, stream=engine.snapshot(), recent=recent[:_RECENT], shift=shift)
        return state, facts, result

    def unannounced(self) -> list[Entry]:
        """Shifts whose event may not have gone out, as when a run died just after its commit."""
        done = (self.location / "announced").files()
        latest = self.history.entries(last=20)
        return [entry for entry in latest if entry["shifted"] and str(entry["number"]) not in done]

    def mark_announced(self, entry: Entry) -> None:
        (self.location / "announced" / str(entry["number"])).write(entry["time"])
