"""What `adapt` wins back on other images than it saw, and what it costs. Needs LAYERWATCH_DATA."""

import time
from collections.abc import Callable, Iterator
from functools import partial

import pandas as pd
import torch
from common import over_references, publish
from labelled_suites import REFERENCE, Case, corrupted, order
from other_networks import trained_resnet20
from trained_models import FOLDER, image_network, images

from layerwatch.corruptions.natural import NATURAL
from layerwatch.files.image_sets import to_unit

WINDOW, SCORED = 500, 2000
# Shifts that cost less are too near the noise to measure a share of.
CLEAR_LOSS = 0.05


def windows(labels: torch.Tensor) -> dict[str, Callable[[torch.Tensor], torch.Tensor]]:
    """Ways to choose rows among some: for the window, and likewise for scoring."""
    first, *others = labels.unique(sorted=False)[order(10, int(labels[0]))[:4]]
    return {
        "one class": lambda rows: rows[labels[rows] == first],
        "three classes": lambda rows: rows[torch.isin(labels[rows], torch.stack(others))],
        "classes in runs": lambda rows: rows[:WINDOW][labels[rows[:WINDOW]].argsort()],
        "20 examples": lambda rows: rows[:20],
        "100 examples": lambda rows: rows[:100],
    }


def measure(network: str, seed: int) -> Iterator[dict]:
    if network == "resnet20":
        subject, data = trained_resnet20(FOLDER)
        model, normalize = subject.model, subject.preparation.normalize
    else:
        name, design = network.split("-")
        model, data, normalize = image_network(name, design), images(name)[1], lambda x: x
    data = data[order(len(data), seed)]
    reference, pool = data[:REFERENCE], data[REFERENCE:][: 2 * SCORED]
    case = Case(model, (normalize(to_unit(reference.images)), reference.labels), {})
    detector, (seen, others) = case.fit(labelled=False), torch.arange(len(pool)).chunk(2)
    versions = {"clean": to_unit(pool.images)} | corrupted(pool, seed)
    hard = list(windows(pool.labels).items())

    def accuracy(inputs: torch.Tensor, rows: torch.Tensor, model: torch.nn.Module) -> float:
        answers = case.outputs(inputs[rows], model).argmax(1)
        return float((answers == pool.labels[rows]).double().mean())

    clean = accuracy(normalize(versions["clean"]), others, model)
    for at, (shift, unit) in enumerate(versions.items()):
        inputs, ways = normalize(unit), {"balanced": lambda rows: rows[:WINDOW]}
        ways |= dict(hard if shift == "clean" else [hard[(at + seed) % len(hard)]])
        for way, choose in ways.items():
            scored, start = (
                choose(others) if "class" in way and "runs" not in way else others,
                time.time(),
            )
            repair = detector.adapt(inputs[choose(seen)])
            seconds, before = time.time() - start, accuracy(inputs, scored, model)
            after = accuracy(inputs, scored, repair.model) if repair.accepted else before
            family = "natural" if shift in (*NATURAL, "noise", "swapped_channels") else "left out"
            facts = {"network": network, "shift": shift, "family": family, "window": way}
            figures = {"clean": clean, "before": before, "after": after, "seconds": seconds}
            yield facts | figures | {"accepted": repair.accepted}


def won_back(rows: pd.DataFrame) -> pd.Series:
    lost, won = rows["clean"] - rows["before"], rows["after"] - rows["before"]
    shares = {"mean_share": (won / lost).mean(), "pooled_share": won.sum() / lost.sum()}
    means = rows[["clean", "before", "after", "accepted", "seconds"]].mean()
    return pd.Series({"windows": len(rows), **means, **shares})


def costs(rows: pd.DataFrame) -> pd.Series:
    gain = 100 * (rows["after"] - rows["before"])
    counts = {"windows": len(rows), "accepted": rows["accepted"].sum(), "harmed": (gain < -1).sum()}
    return pd.Series(counts | {"worst": gain.min(), "mean_gain": gain.mean()})


def main() -> None:
    networks = ("resnet20", "mnist-resnet", "mnist-plain", "cifar10-group_norm")
    rows = over_references("adaptation", {name: partial(measure, name) for name in networks})
    harmful = rows.query("window == 'balanced' and clean - before >= @CLEAR_LOSS")
    by_network = harmful.groupby(["network", "family"], sort=False).apply(won_back)
    publish("adaptation", by_network.reset_index())
    publish("adaptation_costs", rows.groupby("window", sort=False).apply(costs).reset_index())


if __name__ == "__main__":
    main()
