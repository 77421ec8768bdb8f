"""Detection delay and time beside alibi-detect's MMDDriftOnline. Run `make peers` first."""

import subprocess
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from common import DATA, publish, trained

from layerwatch import Detector
from layerwatch.detectors.fitted import FittedDetector
from layerwatch.detectors.window import read_window
from layerwatch.studies.failing_loudly import failing_loudly
from layerwatch.studies.streams import first_alarm

REFERENCE, POOL, CALM, LONGEST = 2000, 4000, 50, 300
SHIFTS = ("m_gn", "l_gn", "s_img", "m_img", "l_img", "adv")
TIMED = ((160, 1), (1024, 64))  # Examples, and their batch size.
CLEAN_STREAMS, CLEAN_LENGTH, STREAMS = 8, 3000, 4


def false_alarm_gap(fitted: FittedDetector, every: float, streams: list[torch.Tensor]) -> float:
    alarms = 0
    for stream in streams:
        while (gap := first_alarm(fitted, stream, every)) < np.inf:
            alarms, stream = alarms + 1, stream[int(gap) :]
    return CLEAN_STREAMS * CLEAN_LENGTH / alarms if alarms else np.inf


@torch.inference_mode()
def added_seconds(detector: Detector, model: torch.nn.Module, batches: tuple) -> float:
    """For each example, when all are read."""
    seconds = []
    for watched in (False, True) * 7:
        monitor, start = detector.watch(1e12, share=1) if watched else None, time.perf_counter()
        for batch in batches:
            model(batch)
        if monitor:
            monitor.close()
        seconds.append(time.perf_counter() - start)
    return np.median(np.diff(seconds)[::2]) / sum(map(len, batches))


def main() -> None:
    subject, data = trained("cifar10")
    suite = failing_loudly(subject, data[-POOL:], 0.1, 0, DATA / "02_intermediate/attacks")
    generator, model = np.random.default_rng(0), subject.model
    reference = data.images[:REFERENCE] / 255
    pool = torch.cat([suite.versions[name] for name in ("none", *SHIFTS)]) / 255
    clean = [generator.permutation(POOL)[:CLEAN_LENGTH] for _ in range(CLEAN_STREAMS)]
    cases = [
        (shift, delta) for shift in SHIFTS for delta in (0.1, 0.5, 1.0) for _ in range(STREAMS)
    ]
    streams = []
    for shift, delta in cases:
        moved = (generator.random(CALM + LONGEST) < delta) & (np.arange(CALM + LONGEST) >= CALM)
        streams.append(
            generator.permutation(POOL)[: len(moved)] + POOL * (1 + SHIFTS.index(shift)) * moved
        )
    with tempfile.TemporaryDirectory() as folder, torch.no_grad():
        hidden = [torch.cat([model[:-1](x) for x in some.split(256)]) for some in (reference, pool)]
        np.savez(Path(folder) / "streams.npz", *hidden, clean, streams, CALM)
        peer = Path(__file__).with_name("watch_peers_alibi.py")
        subprocess.run([".venv-alibi/bin/python", peer, folder], check=True)
        theirs = dict(np.load(Path(folder) / "alibi.npz"))

    detector = Detector(model).fit(reference)
    parts = pool.split(POOL)
    evidence = torch.cat(
        [
            read_window(subject.network, detector.fitted, x).readings.tensors["evidence"]
            for x in parts
        ]
    )
    fitted, promises = detector.fitted, (1000, 500, 250, 120, 60)
    gaps = [false_alarm_gap(fitted, one, [evidence[rows] for rows in clean]) for one in promises]
    matched = max([0, *(at for at, gap in enumerate(gaps) if gap >= theirs["gap"])])
    added = [added_seconds(detector, model, pool[:n].split(size)) for n, size in TIMED]
    results = [("MMDDriftOnline", theirs["gap"], [theirs["seconds"]] * 2, theirs["delays"])]
    for at in dict.fromkeys((0, matched)):
        delays = [
            min(LONGEST, first_alarm(fitted, evidence[rows], promises[at], CALM))
            for rows in streams
        ]
        results.append((f"Layerwatch, {promises[at]}", gaps[at], added, delays))
    deltas = np.array([delta for _, delta in cases])
    rows = [
        {
            "method": name,
            "between_false_alarms": float(gap),
            "ms_at_batch_1": 1000 * float(each[0]),
            "ms_at_batch_64": 1000 * float(each[1]),
            "delay": np.mean(delays),
        }
        | {
            f"delay_at_{delta}": np.array(delays)[deltas == delta].mean()
            for delta in (0.1, 0.5, 1.0)
        }
        for name, gap, each, delays in results
    ]
    publish("watch_peers", pd.DataFrame(rows))


if __name__ == "__main__":
    main()
