"""The `certified` network on MNIST's official test set, under our attacks and under AutoAttack.

Needs a finished `kedro run --pipeline=robustness --env=mnist`, and `pip install pyautoattack`.
"""

import pandas as pd
import torch
from common import publish
from layerwatch.pipelines.robustness.train_model import build_networks
from pyautoattack import AutoAttack

from layerwatch import robustness
from layerwatch.project import open_session
from layerwatch.robustness.classifier import logits_of


def main() -> None:
    with open_session("mnist") as session:
        context = session.load_context()
    weights, test = (context.catalog.load(f"robustness.{name}") for name in ("weights", "held_out"))
    own = context.params["robustness"]
    model = build_networks(weights, test, own["model"], own["recipes"], "cpu")["certified"]
    images, labels = test.images[:1000] / 255, test.labels[:1000]
    marks = {"clean": logits_of(model, test.images).argmax(1) == test.labels}
    for epsilon in (0.1, 0.3):
        marks[f"certified at {epsilon}"] = robustness.certify(
            model, test.images, test.labels, epsilon
        )
    marks["certified at 0.3, the attacked images"] = marks["certified at 0.3"][:1000]
    marks["our attacks at 0.3"] = robustness.worst_case(model, images, labels, "linf", 0.3).survived
    attack = AutoAttack(model.requires_grad_(False), norm="Linf", eps=0.3, device="cpu", seed=0)
    attacked = attack.run_standard_evaluation(images, labels, batch_size=500)[0]
    assert (attacked - images).abs().max() <= 0.3 + 1e-5
    marks["AutoAttack at 0.3"] = logits_of(model, attacked).argmax(1) == labels
    marks["both"] = torch.logical_and(marks["our attacks at 0.3"], marks["AutoAttack at 0.3"])
    rows = [(name, len(right), float(right.double().mean())) for name, right in marks.items()]
    publish("mnist_targets", pd.DataFrame(rows, columns=["accuracy", "images", "share"]))


if __name__ == "__main__":
    main()
