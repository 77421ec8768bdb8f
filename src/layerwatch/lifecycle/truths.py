"""Match labels that arrive late with the answers that were given at the time."""

import json
from collections.abc import Mapping

import numpy as np
import pandas as pd

from layerwatch.files.digests import fingerprint
from layerwatch.files.locations import Location
from layerwatch.lifecycle.track import Examples, Track
from layerwatch.storage.archive import load_archive, save_archive
from layerwatch.storage.journal import Journal

_UNKNOWN = -1


def read_truths(history: Location) -> dict[str, list[int]]:
    """By `check.period`: how many answers were right, and how many have a label."""
    return dict((history / "truths.json").read_json().get("periods", {}))


def add_truths(history: Location, keys: np.ndarray, classes: np.ndarray) -> None:
    """Labels that were given before are only held against the checks that have come since."""
    known = (history / "truths.json").read_json() or {"periods": {}, "labels": {}}
    labels = pd.Series(classes, keys).groupby(level=0).last()
    name = f"{fingerprint(labels.index.to_numpy().tobytes() + labels.to_numpy().tobytes()):x}"
    journal = Journal(history / "checks")
    newest, done = (journal.last() or {"number": 0})["number"], known["labels"].get(name, 0)
    for entry in journal.entries(last=newest - done) if newest > done else ():
        if "answers" not in entry:
            continue
        own, answers, periods = load_archive(history / entry["answers"]).T
        if (found := (places := labels.index.get_indexer(own)) >= 0).any():
            file = history / f"truths/{entry['number']}.lw"
            right = load_archive(file) if file.exists() else np.full(len(own), _UNKNOWN, np.int8)
            right[found] = labels.to_numpy()[places[found]] == answers[found]
            save_archive(file, right)
            for at in np.unique(periods[found]):
                some = right[periods == at]
                counts = [int((some == 1).sum()), int((some != _UNKNOWN).sum())]
                known["periods"][f"{entry['number']}.{at}"] = counts
    if newest > done:
        known["labels"][name] = newest
        (history / "truths.json").write(json.dumps(known))


def note_labels(history: Location, track: Track, files: Mapping[str, Examples]) -> None:
    """Labelled examples may be ones that were checked."""
    if parts := list(files.values()):
        examples = type(parts[0]).join(parts)
        if (labels := track.labels(examples)) is not None and not labels.is_floating_point():
            add_truths(history, np.asarray(track.details(examples)["key"]), labels.numpy())
