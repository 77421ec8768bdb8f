"""Run alibi-detect, in its own environment, on the windows that peers.py exported."""

import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd
from alibi_detect.cd import ClassifierDrift, KSDrift, MMDDrift
from sklearn.ensemble import RandomForestClassifier


def main(folder: Path, count: int) -> None:
    np.random.seed(0)
    arrays = np.load(folder / "windows.npz")
    hidden, softmax = arrays["hidden reference"], arrays["softmax reference"]
    forest = RandomForestClassifier(20, min_samples_leaf=3, random_state=0)
    detectors = {
        "KSDrift on the softmax": ("softmax", KSDrift(softmax)),
        "KSDrift": ("hidden", KSDrift(hidden)),
        "MMDDrift": ("hidden", MMDDrift(hidden, backend="pytorch")),
        "ClassifierDrift": ("hidden", ClassifierDrift(hidden, forest, "sklearn", train_size=0.5)),
    }
    rows = []
    for name, (features, detector) in detectors.items():
        for index in range(count):
            window = arrays[f"{features} {index}"]
            start = time.perf_counter()
            alarm = bool(detector.predict(window)["data"]["is_drift"])
            rows.append((name, index, alarm, time.perf_counter() - start))
    table = pd.DataFrame(rows, columns=["method", "window", "alarm", "seconds"])
    table.to_csv(folder / "alibi.csv", index=False)


if __name__ == "__main__":
    main(Path(sys.argv[1]), int(sys.argv[2]))
