"""Time one peer's tests, in its own environment, on the features that speed.py exported."""

import json
import sys
import time

import numpy as np


def detectors(peer: str, reference: np.ndarray) -> dict:
    if peer == "alibi-detect":
        from alibi_detect.cd import KSDrift, MMDDrift

        return {"KSDrift": KSDrift(reference), "MMDDrift": MMDDrift(reference, backend="pytorch")}
    from dataeval.shift import DriftMMD, DriftUnivariate

    return {
        "DriftUnivariate": DriftUnivariate().fit(reference),
        "DriftMMD": DriftMMD().fit(reference),
    }


if __name__ == "__main__":
    peer, (reference, window), seconds = sys.argv[1], np.load(sys.argv[2]).values(), {}
    for name, detector in detectors(peer, reference).items():
        start = time.perf_counter()
        detector.predict(window)
        seconds[f"{peer} {name}"] = time.perf_counter() - start
    print(json.dumps(seconds))
