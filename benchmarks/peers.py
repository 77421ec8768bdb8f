"""The default method beside alibi-detect, on the same reference and windows.

Needs `make peers`, and finished `--env=mnist` and `--env=cifar10` runs. The peers are slow, so
the grid is small: δ = 0.5, three window sizes and a reference of 1,000.
"""

import subprocess
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from common import publish, shifted

from layerwatch import Detector
from layerwatch.studies.suite import CLEAN, Protocol, draw_windows

PROTOCOL = Protocol(1000, splits=2, windows=4, clean_windows=60, sizes=(10, 50, 200), deltas=(0.5,))


def compare(env: str, split: int, folder: Path) -> pd.DataFrame:
    subject, suite = shifted(env, 6000)
    reference, pool = PROTOCOL.split(len(suite.labels), split)
    detector = Detector(subject.model).fit(subject.inputs(suite.versions[CLEAN][reference]))
    versions = {name: images[pool] for name, images in suite.versions.items()}
    windows = list(draw_windows(suite.shifts, suite.labels[pool], PROTOCOL, split))
    arrays, rows = {}, []

    @torch.no_grad()
    def export(name: str, images: torch.Tensor) -> float:
        start = time.perf_counter()
        hidden = torch.cat([subject.model[:-1](part) for part in subject.inputs(images)])
        arrays[f"hidden {name}"] = hidden.numpy()
        arrays[f"softmax {name}"] = subject.model.fc(hidden).softmax(1).numpy()
        return time.perf_counter() - start

    export("reference", suite.versions[CLEAN][reference])
    forward_seconds = []
    for index, window in enumerate(windows):
        images = window.rows_of(versions)
        forward_seconds.append(export(str(index), images))
        start = time.perf_counter()
        alarm = detector.test(subject.inputs(images)).shifted
        rows.append(("layerwatch", index, alarm, time.perf_counter() - start))
    np.savez(folder / "windows.npz", **arrays)
    script = Path(__file__).with_name("peers_alibi.py")
    subprocess.run([".venv-alibi/bin/python", script, folder, str(len(windows))], check=True)
    theirs = pd.read_csv(folder / "alibi.csv")
    theirs["seconds"] += np.take(forward_seconds, theirs["window"])
    runs = pd.concat([pd.DataFrame(rows, columns=theirs.columns), theirs])
    return runs.assign(data=env, clean=[windows[i].shift.name == CLEAN for i in runs["window"]])


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        fits = [(env, split) for env in ("mnist", "cifar10") for split in range(PROTOCOL.splits)]
        runs = pd.concat([compare(env, split, Path(folder)) for env, split in fits])
    table = runs[~runs["clean"]].pivot_table("alarm", "method", "data", margins=True).drop("All")
    table["false_alarms"] = runs[runs["clean"]].groupby("method")["alarm"].mean()
    table["seconds"] = runs.groupby("method")["seconds"].mean()
    publish("peers", table.reset_index())


if __name__ == "__main__":
    main()
