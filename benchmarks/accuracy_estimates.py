"""Errors of estimated accuracy beside ATC's and COTT's. Needs LAYERWATCH_DATA and Hugging Face."""

from collections.abc import Callable, Iterator
from functools import partial

import pandas as pd
from common import over_references, publish
from labelled_suites import SUITES, Case
from sklearn.metrics import f1_score

from layerwatch.detectors.accuracy.estimate import TOLERANCE
from layerwatch.studies.accuracy_baselines import published_estimates

LARGE_LOSS = 0.08


def measure(cases: Callable[[int], Iterator[Case]], seed: int) -> Iterator[dict]:
    for case in cases(seed):
        detector, clean = case.fit(), case.outputs(case.reference[0]).softmax(1)
        for (suite, name), (inputs, labels) in case.windows.items():
            found, softmax = detector.test(inputs).accuracy, case.outputs(inputs).softmax(1)
            answers, average = softmax.argmax(1), "binary" if softmax.shape[1] == 2 else "macro"
            truth = {
                "accuracy": float((answers == labels).double().mean()),
                "true_f1": f1_score(labels, answers, average=average, zero_division=0),
            }
            peers = published_estimates(clean, case.reference[1], softmax)
            yield {"suite": suite, "window": name} | truth | vars(found) | peers


def summarise(windows: pd.DataFrame) -> pd.Series:
    """Errors are in points."""
    truth, verdict = windows["accuracy"], windows["harmful"]
    loss = windows["reference"] - truth
    errors = 100 * windows[["value", "atc", "cott"]].sub(truth, axis=0).abs().mean()
    return pd.Series(
        {
            "windows": len(windows),
            **errors.rename({"value": "error"}),
            "f1_error": 100 * (windows["f1"] - windows["true_f1"]).abs().mean(),
            "coverage": truth.between(windows["low"], windows["high"]).mean(),
            "reach": 50 * (windows["high"] - windows["low"]).mean(),
            "harmless": (loss <= TOLERANCE).sum(),
            "called_harmful": verdict[loss <= TOLERANCE].eq(True).sum(),
            "left_in_doubt": verdict[loss <= TOLERANCE].isna().sum(),
            "large_losses": (loss >= LARGE_LOSS).sum(),
            "called_harmless": verdict[loss >= LARGE_LOSS].eq(False).sum(),
            "only_in_doubt": verdict[loss >= LARGE_LOSS].isna().sum(),
        }
    )


def main() -> None:
    windows = over_references("accuracy", {k: partial(measure, one) for k, one in SUITES.items()})
    table = windows.groupby("suite", sort=False).apply(summarise)
    table.loc["mean of the suites"], table.loc["all windows"] = table.mean(), summarise(windows)
    publish("accuracy", table.reset_index())


if __name__ == "__main__":
    main()
