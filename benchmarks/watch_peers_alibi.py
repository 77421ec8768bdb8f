"""Run MMDDriftOnline, in its own environment, on the streams that watch_peers.py exported."""

import sys
import time
from pathlib import Path

import numpy as np
import torch
from alibi_detect.cd import MMDDriftOnline


def main(folder: Path) -> None:
    np.random.seed(0)
    torch.manual_seed(0)
    reference, pool, clean, streams, calm = np.load(folder / "streams.npz").values()
    detector = MMDDriftOnline(
        reference, ert=1000, window_size=20, backend="pytorch", n_bootstraps=2500, verbose=False
    )

    def alarms(rows: np.ndarray):
        detector.reset_state()
        for at, row in enumerate(rows):
            if detector.predict(pool[row], return_test_stat=False)["data"]["is_drift"]:
                yield at
                detector.reset_state()

    start = time.perf_counter()
    false_alarms = sum(len(list(alarms(rows))) for rows in clean)
    seconds = (time.perf_counter() - start) / clean.size
    delays = [
        next((at + 1 - calm for at in alarms(rows) if at >= calm), len(rows) - calm)
        for rows in streams
    ]
    gap = clean.size / max(1, false_alarms)
    np.savez(folder / "alibi.npz", gap=gap, seconds=seconds, delays=delays)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
