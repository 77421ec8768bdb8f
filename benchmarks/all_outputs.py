"""The thesis method with every output of ResNet-18 as a sensor. Needs an `--env=cifar10` run."""

import resource
import time

import pandas as pd
from common import publish, shifted

from layerwatch import Detector
from layerwatch.activations.feed import open_reference
from layerwatch.detectors.ks_boost.method import KsBoost

REFERENCE, WINDOW = 2000, 100


def main() -> None:
    subject, suite = shifted("cifar10", REFERENCE + 40 * WINDOW)
    reference = suite.versions["none"][:REFERENCE]
    method = KsBoost(sensors=None, training_windows=400)
    opened = open_reference(subject.network, subject.inputs(reference))
    planned = method.plan_sensors(subject.network, opened.form, opened.survey, None, 0)
    start = time.perf_counter()
    detector = Detector(subject.model, method=method).fit(subject.inputs(reference))
    row = {
        "sensors": sum(n for _, n in planned.sources),
        "fit_seconds": time.perf_counter() - start,
    }
    for shift in ("none", "m_img", "l_gn"):
        windows = suite.versions[shift][REFERENCE:].split(WINDOW)
        row[shift] = sum(detector.test(subject.inputs(one)).shifted for one in windows) / len(
            windows
        )
    row["peak_gb"] = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9
    publish("all_outputs", pd.DataFrame([row]))


if __name__ == "__main__":
    main()
