"""Test one delivery period by period, and make the records of its check."""

import uuid
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import torch

from layerwatch.detectors.fitted import FittedDetector
from layerwatch.detectors.given import with_new_labels
from layerwatch.detectors.records import Files, Record, period_record
from layerwatch.detectors.repeats import REPEATS
from layerwatch.detectors.stream.engine import StreamEngine
from layerwatch.detectors.stream.sequential_test import Guarantee
from layerwatch.detectors.stream.state import StreamState
from layerwatch.detectors.tables import TableRows
from layerwatch.detectors.window import Window, read_window
from layerwatch.errors import InputError, RowError
from layerwatch.lifecycle.deliveries import Judged, judge_delivery
from layerwatch.lifecycle.periods import split_periods
from layerwatch.lifecycle.receipts import FirstReceipt
from layerwatch.lifecycle.settings import Checking
from layerwatch.lifecycle.track import Examples, Track
from layerwatch.lifecycle.versions import InForce
from layerwatch.storage.archive import archive_bytes

RECENT = 5000

_MOST_SEGMENTS, _UNUSUAL = 20, 0.95
_OF_A_SHIFT = (
    "shifted",
    "harmful",
    "estimated_accuracy",
    "effect",
    "resembles",
    "examples",
    "retrain",
)


@dataclass(frozen=True)
class CheckState:
    """What one check hands to the next.

    `recent` samples the latest traffic, from the start of the shift if there is one. `shift` is the
    latest check that found one under this `version`. Only format 1 has `receipts` of its own; they
    now lie in `segments`. The last files came from `folder`.
    """

    receipts: dict[str, FirstReceipt] = field(default_factory=dict)
    version: str | None = None
    stream: StreamState = StreamState()
    recent: Examples = None
    shift: dict[str, Any] | None = None
    segments: dict[str, int] = field(default_factory=dict)
    folder: str | None = None


@dataclass(frozen=True)
class Tester:
    """The network and the detector in force. They are loaded once something has arrived."""

    track: Track
    version: InForce
    settings: Checking

    @cached_property
    def fitted(self) -> FittedDetector:
        found: FittedDetector = self.version.load("detector")
        return found

    @cached_property
    def subject(self) -> Any:
        return self.track.build(self.version.load("weights"))

    def read(self, examples: Examples, kept: int = 0) -> Window:
        inputs = self.track.inputs(self.subject, examples)
        return read_window(self.subject.network, self.fitted, inputs, kept)

    def unusable(self, files: Mapping[str, Examples]) -> dict[str, str]:
        """The files that the network or the detector refuses, each with the cause."""
        names, parts = list(files), list(files.values())
        _ = self.fitted, self.subject  # If these cannot be loaded, no file is to blame.
        try:
            self.read(type(parts[0]).join(parts))
        except InputError as error:
            if len(names) > 1:
                halves = names[: len(names) // 2], names[len(names) // 2 :]
                first, second = (self.unusable({x: files[x] for x in half}) for half in halves)
                return first | second
            if isinstance(error, RowError):
                return {names[0]: f"{self._details(files)['name'].iloc[error.row]} {error.cause}"}
            return {names[0]: str(error)}
        return {}

    def _details(self, files: Mapping[str, Examples]) -> pd.DataFrame:
        origins = [
            (x, f"{x}, example {at}") for x, some in files.items() for at in range(len(some))
        ]
        own = self.track.details(type(next(iter(files.values()))).join([*files.values()]))
        return pd.DataFrame(origins, columns=["file", "name"]).assign(time=np.nan).assign(**own)

    def test(
        self, state: CheckState, files: Mapping[str, Examples]
    ) -> tuple[CheckState, Record, Files]:
        """The next state, the facts of the check, and the files that they refer to."""
        settings, fitted, network = self.settings, self.fitted, self.subject.network
        parts, details = list(files.values()), self._details(files)
        examples = type(parts[0]).join(parts)
        if fitted.layout and isinstance(
            rows := self.track.inputs(self.subject, examples), TableRows
        ):
            fitted = with_new_labels(fitted, rows)
        guarantee = Guarantee(settings.false_alarm_every, settings.block)
        engine = StreamEngine(
            fitted, guarantee, state.stream, settings.tolerance, network.tokenizer
        )
        records, written, answers = list[Record](), Files(), []
        for at, (time, order) in enumerate(split_periods(details["time"], settings.period)):
            own, some = details.iloc[order], examples[torch.from_numpy(order.copy())]
            judged = judge_delivery(engine, network, fitted, self.read, some, own)
            result = replace(judged.result, time=time or judged.result.time)
            record, pages = period_record(result, len(order), engine.nearness)
            record |= {"period": time, "retrain": self._needs_retraining(judged)}
            records.append(record | self._segments(own, judged) | _truth(own, judged))
            written |= pages
            state = self._remembering(state, judged, record)
            if judged.answers is not None:
                answers.append(np.c_[own["key"], judged.answers.numpy(), np.full(len(own), at)])
        facts = _whole(records)
        if answers:
            facts["answers"] = f"answers/{uuid.uuid4().hex}.lw"
            written[facts["answers"]] = archive_bytes(np.concatenate(answers).astype(np.int64))
        return replace(state, stream=engine.snapshot()), facts, written

    def _needs_retraining(self, judged: Judged) -> bool:
        """A frozen source is announced, but is nothing to learn from."""
        result = judged.result
        shifted = result.shifted and result.resembles != REPEATS
        large = shifted and (result.effect or 0) > self.settings.effect_threshold
        return bool(large if result.harmful is None else result.harmful)

    def _remembering(self, state: CheckState, judged: Judged, record: Record) -> CheckState:
        examples, shifted = judged.examples, record["shifted"] and record["resembles"] != REPEATS
        shift = {key: record[key] for key in _OF_A_SHIFT} if shifted else state.shift
        if not self.track.stores_traffic:
            return replace(state, shift=shift)
        generator = torch.Generator().manual_seed(state.stream.examples)
        recent = examples[torch.randperm(len(examples), generator=generator)]
        if state.recent is not None and (state.shift or not shifted):
            recent = type(recent).join([recent, state.recent])
        if shifted and state.shift and state.shift["resembles"] != record["resembles"]:
            recent = recent[: len(examples)]
        return replace(state, recent=recent[:RECENT], shift=shift)

    def _segments(self, details: pd.DataFrame, judged: Judged) -> Record:
        """The largest segments' examples, and those that score above 95% of clean ones."""
        if "segment" not in details or details["segment"].isna().all():
            return {}
        fitted = self.fitted
        level = fitted.calibration.derived("unusual", lambda x: fitted.scores(x).quantile(_UNUSUAL))
        unusual = pd.Series((judged.scores > level).numpy())
        counts = unusual.groupby(details["segment"].to_numpy()).agg(["size", "sum"])
        largest = counts.nlargest(_MOST_SEGMENTS, "size")
        return {
            "segments": dict(zip(map(str, largest.index), largest.to_numpy().tolist(), strict=True))
        }


def _truth(details: pd.DataFrame, judged: Judged) -> Record:
    """For examples that came with their labels: how many answers were right, of how many."""
    if judged.answers is None or "label" not in details or details["label"].isna().all():
        return {}
    right = details["label"].to_numpy() == judged.answers.numpy()
    return {"truth": [int(right.sum()), int(details["label"].notna().sum())]}


def _whole(records: list[Record]) -> Record:
    """A check of several periods has the facts of its gravest one, or else of its last."""
    if len(records) == 1:
        return records[0]
    gravest = max(reversed(records), key=lambda one: (one["retrain"], one["shifted"]))
    return gravest | {"examples": sum(one["examples"] for one in records), "periods": records}
