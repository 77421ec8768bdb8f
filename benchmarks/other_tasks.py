"""Estimates for one logit, several labels at once, and a regression. Needs LAYERWATCH_DATA."""

import copy
from collections.abc import Iterator

import pandas as pd
import torch
from common import over_references, publish
from labelled_suites import REFERENCE, WINDOW, Case, corrupted, order, with_broken_columns
from torch import nn
from torch.nn import functional
from trained_models import FOLDER, descend, image_network, images, table_network

from layerwatch.activations.devices import seeded
from layerwatch.files.image_sets import to_unit

LOSSES = {
    "one logit": functional.binary_cross_entropy_with_logits,
    "several labels": functional.binary_cross_entropy_with_logits,
    "regression": functional.mse_loss,
}


def measure(data: str, task: str, case: Case) -> Iterator[dict]:
    """Errors are in points, and for a regression in percent of its true error."""
    detector = case.fit()
    for inputs, labels in case.windows.values():
        found, outputs = detector.test(inputs).accuracy, case.outputs(inputs)
        scores = (outputs - labels).abs() if task == "regression" else (outputs > 0) == labels
        truth = float(scores.double().mean())
        unit = truth if task == "regression" else 1
        errors = {"error": found.value - truth, "without_estimate": found.reference - truth}
        row = {key: 100 * abs(one) / unit for key, one in errors.items()}
        yield {"data": data, "task": task, **row, "coverage": found.low <= truth <= found.high}


def weather(seed: int) -> Iterator[dict]:
    """Rain, three of the readings against their medians, and the first reading itself."""
    days = torch.tensor(pd.read_csv(FOLDER / "tables/weather.csv").to_numpy()).float()
    reference, spare, training = order(len(days), seed).tensor_split(
        [REFERENCE, REFERENCE + WINDOW]
    )
    for task, (rows, labels) in {
        "one logit": (days[:, :-1], days[:, -1:]),
        "several labels": (days[:, 3:], (days[:, :3] > days[:, :3].median(0).values).float()),
        "regression": (days[:, 1:], (days[:, :1] - days[:, 0].mean()) / days[:, 0].std()),
    }.items():
        model = table_network(rows[training], labels[training], labels.shape[1], seed, LOSSES[task])
        windows = with_broken_columns(rows[spare], labels[spare], "", list(range(rows.shape[1])))
        yield from measure(
            "weather", task, Case(model, (rows[reference], labels[reference]), windows)
        )


def digits(seed: int) -> Iterator[dict]:
    """Whether a digit is odd, its four bits, and its value, by a new head on the plain network."""
    body, (training, held_out) = image_network("mnist", "plain")[:-1], images("mnist")
    held_out, training = held_out[order(len(held_out), seed)], training[:10_000]
    reference, pool = held_out[:REFERENCE], held_out[-WINDOW:]
    features = Case(body, (None, None), {}).outputs(to_unit(training.images))
    bits = (torch.arange(10)[:, None] >> torch.arange(4) & 1).float()
    values = torch.arange(10.0)[:, None]
    for task, of in {
        "one logit": bits[:, :1],
        "several labels": bits,
        "regression": values,
    }.items():
        with seeded(seed):
            head = nn.Sequential(
                nn.Linear(features.shape[1], 64), nn.ReLU(), nn.Linear(64, of.shape[1])
            )
            descend(head, features, of[training.labels], 1500, LOSSES[task])
        windows = {("", k): (one, of[pool.labels]) for k, one in corrupted(pool, seed).items()}
        model = nn.Sequential(*copy.deepcopy(body), *head).eval()
        case = Case(model, (to_unit(reference.images), of[reference.labels]), windows)
        yield from measure("digits", task, case)


def main() -> None:
    rows = over_references("other_tasks", {"weather": weather, "digits": digits})
    table = rows.drop(columns="seed").groupby(["data", "task"], sort=False).mean()
    publish("other_tasks", table.reset_index())


if __name__ == "__main__":
    main()
