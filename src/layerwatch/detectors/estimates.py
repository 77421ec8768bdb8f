"""The fields of a result about accuracy and about class shares."""

from typing import Any

import torch

from layerwatch.activations.answers import Answers
from layerwatch.detectors.accuracy.estimate import AccuracyEstimate
from layerwatch.detectors.accuracy.judge import Hearing
from layerwatch.detectors.accuracy.weighing import Heard, harshness, weigh_signs
from layerwatch.detectors.fitted import FittedDetector
from layerwatch.inputs.batch import Batch

NO_ESTIMATES = {"accuracy": None, "class_shares": None, "class_changes": None}

# Unfamiliar rows may have other labels too, which is rare for unfamiliar images or texts.
_STRANGE, _STRANGE_ROWS = 0.1, 0.45


def estimates(
    fitted: FittedDetector,
    shifted: bool,
    readings: Batch,
    independent: int,
    tolerance: float,
    hearing: Hearing | None = None,
) -> dict[str, Any]:
    found = dict[str, Any](NO_ESTIMATES)
    found["accuracy"] = estimate_accuracy(fitted, shifted, readings, tolerance, hearing)
    if fitted.balance and (likeliest := readings.tensors.get("likeliest")) is not None:
        table = fitted.form.kind.has_columns
        shares = fitted.balance.shares(Answers.unpacked(likeliest), table)
        if hearing:  # Damage gives the network favourite answers, which the judge has less.
            before, after = (
                fitted.balance.shares(Answers.unpacked(one), table)
                for one in (likeliest[hearing.at], hearing.guesses[0]["likeliest"])
            )
            shares = (shares + hearing.part * (after - before)).clip(0)
        found["class_shares"] = shares = shares / shares.sum()
        found["class_changes"] = fitted.balance.changes(shares, independent) if shifted else {}
    return found


def estimate_accuracy(
    fitted: FittedDetector,
    shifted: bool,
    readings: Batch,
    tolerance: float,
    hearing: Hearing | None = None,
) -> AccuracyEstimate | None:
    if fitted.accuracy is None:
        return None
    heard, evidence, table = None, readings.tensors["evidence"], fitted.form.kind.has_columns
    if hearing:
        signs = torch.stack([one["correctness"] for one in hearing.guesses])
        answers = None
        if fitted.balance:
            own, judged = readings.tensors["likeliest"], hearing.guesses[0]["likeliest"]
            answers = Answers.unpacked(own), Answers.unpacked(judged)
        remoteness = fitted.remoteness(evidence[hearing.at])
        # A table's population may truly have moved, and then restoring it proves nothing.
        heard = Heard(hearing.at, signs, hearing.part, not table, remoteness, answers)
        evidence = hearing.guesses[0]["evidence"]
    remote = fitted.remoteness(evidence) if shifted else 0
    strangeness = max(min(1, remote) * (_STRANGE_ROWS if table else _STRANGE), harshness(remote))
    signs = readings.tensors["correctness"]
    return weigh_signs(fitted.accuracy, signs, tolerance, shifted, strangeness, heard)
