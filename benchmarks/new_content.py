"""Power on classes that a network has not seen, and on a lost class or swapped colours.

Needs LAYERWATCH_DATA and Hugging Face.
"""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import torch
from common import over_references, publish
from labelled_suites import REFERENCE, Case, order
from other_networks import trained_resnet20
from sklearn.metrics import roc_auc_score
from torch import nn
from torch.nn import functional
from trained_models import FOLDER, image_network, images, source_classifier, texts_by_source

from layerwatch import Detector
from layerwatch.detectors.window import read_window
from layerwatch.files.arrays import read_npz
from layerwatch.files.image_sets import ImageSet, to_unit

# How many new examples, among how many.
CELLS = ((10, 10), (5, 10), (10, 20), (10, 50), (20, 200))
WINDOWS, DRAWS = 40, 399
KNOWN_DIGITS = (0, 1, 3, 4, 6, 7, 9)
KNOWN_SOURCES, NEW_SOURCES = ("news", "everyday", "films", "restaurants"), ("medicine", "phones")


def rejections(detector: Detector, old: Any, new: Any, seed: int) -> dict[str, float]:
    """Each example is read once, and windows are drawn from those readings."""
    network, fitted = detector._network, detector.fitted
    old, new = (read_window(network, fitted, x).readings.tensors["evidence"] for x in (old, new))

    def rate(count: int, size: int) -> float:
        draws = (seed * WINDOWS + at for at in range(WINDOWS))
        parts = (
            (old[order(len(old), at)[: size - count]], new[order(len(new), at)[:count]])
            for at in draws
        )
        return np.mean([fitted.p_value(torch.cat(pair), DRAWS) <= 0.05 for pair in parts])

    clean = [fitted.p_value(one, DRAWS) <= 0.05 for size in (10, 20, 50) for one in old.split(size)]
    return {"power": np.mean([rate(*cell) for cell in CELLS]), "false_alarms": np.mean(clean)}


def rankings(case: Case, head: nn.Linear, window: Any) -> dict[str, torch.Tensor]:
    """The published scores; neighbours are by Sun et al. (2022), with the best of three counts."""
    kept: list[torch.Tensor] = []
    with head.register_forward_pre_hook(lambda _, inputs: kept.append(inputs[0])):
        logits, _ = case.outputs(window), case.outputs(case.reference[0])
    own, known = functional.normalize(torch.cat(kept)).tensor_split([len(logits)])
    nearest = (own @ known.T).topk(50).values
    found = {"softmax": -logits.double().softmax(1).amax(1), "energy": -logits.logsumexp(1)}
    return found | {f"neighbours {count}": -nearest[:, count - 1] for count in (1, 10, 50)}


def compare(
    name: str, case: Case, old: Any, new: Any, seed: int, headless: nn.Module | None = None
) -> Iterator[dict]:
    baseline = Detector(case.model, method="bbsd_full", tokenizer=case.tokenizer).fit(
        case.reference[0]
    )
    theirs = {f"bbsd_{k}": one for k, one in rejections(baseline, old, new, seed).items()}
    size = min(len(new), 1000)
    window = old[:size] + new[:size] if case.tokenizer else torch.cat([old[:size], new[:size]])
    head = [one for one in case.model.modules() if isinstance(one, nn.Linear)][-1]
    auroc = partial(roc_auc_score, np.arange(2 * size) >= size)
    theirs |= {key: auroc(one) for key, one in rankings(case, head, window).items()}
    detectors = {name: case.fit(labelled=False)}
    if headless is not None:
        detectors[f"{name}, no logits"] = Detector(headless).fit(case.reference[0])
    for label, detector in detectors.items():
        ours = rejections(detector, old, new, seed)
        named = [detector.test(new[at : at + 50]).resembles for at in range(0, 300, 50)]
        ours |= {"auroc": auroc(detector.test(window).scores)}
        ours |= {"called_new": named.count("new content") / len(named)}
        yield {"case": label} | ours | theirs
    if not case.tokenizer:
        yield from lost_class(name, case, detectors[name], old, seed)
    if headless is not None and old.shape[1] == 3:
        yield swapped(name, case, (detectors[name], baseline), old, seed)


def lost_class(name: str, case: Case, detector: Detector, old: Any, seed: int) -> Iterator[dict]:
    """The monitor has its default settings, and gets batches of 16 or of 64."""
    labels = case.windows["old", "labels"][1]
    for lost, size in zip(labels.unique()[order(7, seed)[:4]], (16, 16, 64, 64), strict=True):
        with detector.watch() as monitor, torch.no_grad():
            for batch in old[labels != lost].split(size):
                if case.model(batch) is not None and monitor.alarm:
                    break
        delay = monitor.alarm.at if monitor.alarm else np.inf
        yield {"case": f"{name}, a lost class, batch {size}", "delay": delay}


def swapped(name: str, case: Case, detectors: tuple, old: Any, seed: int) -> dict:
    new = case.windows["old", "swapped"][0]
    ours, theirs = (rejections(one, old[1000:], new, seed) for one in detectors)
    return (
        {"case": f"{name}, swapped channels"} | ours | {f"bbsd_{k}": x for k, x in theirs.items()}
    )


def photos(seed: int) -> Iterator[dict]:
    """CIFAR-100's classes from 50 on; the method was developed on the others."""
    subject, cifar = trained_resnet20(FOLDER)
    cifar, other = (
        cifar[order(len(cifar), seed)],
        ImageSet.from_arrays(*read_npz(FOLDER / "photos/cifar100.npz")),
    )
    rest, other = cifar[REFERENCE:], other.images[other.labels >= 50]
    parts = (
        cifar.images[:REFERENCE],
        rest.images,
        other[order(len(other), seed)],
        rest.images[:1000].flip(1),
    )
    reference, old, new, flipped = (subject.preparation.normalize(to_unit(one)) for one in parts)
    windows = {("old", "labels"): (old, rest.labels), ("old", "swapped"): (flipped, None)}
    case, headless = (
        Case(subject.model, (reference, None), windows),
        nn.Sequential(*list(subject.model)[:-1]),
    )
    yield from compare("CIFAR-100", case, old, new, seed, headless)


def digits(seed: int) -> Iterator[dict]:
    data = images("mnist")[1]
    data = data[order(len(data), seed)]
    known, unit = torch.isin(data.labels, torch.tensor(KNOWN_DIGITS)), to_unit(data.images)
    reference, old = unit[known].tensor_split([REFERENCE])
    windows = {("old", "labels"): (old, data.labels[known][REFERENCE:])}
    for design in ("resnet", "plain"):
        model = image_network("mnist", design, KNOWN_DIGITS)
        case, headless = (
            Case(model, (reference, None), windows),
            model[:-1] if design == "plain" else None,
        )
        yield from compare(f"MNIST, {design}", case, old, unit[~known], seed, headless)


def texts(seed: int) -> Iterator[dict]:
    model, tokenizer = source_classifier(KNOWN_SOURCES, training=400)
    known = [text for name in KNOWN_SOURCES for text in texts_by_source()[name][400:]]
    new = [text for name in NEW_SOURCES for text in texts_by_source()[name]]
    known, new = ([one[at] for at in order(len(one), seed)] for one in (known, new))
    case = Case(model, (known[:1000], None), {}, tokenizer)
    yield from compare("Texts", case, known[1000:], new[:400], seed)


def main() -> None:
    rows = over_references("new_content", {one.__name__: one for one in (photos, digits, texts)})
    lost = rows["delay"].notna()
    table = rows[~lost].drop(columns=["delay", "seed"]).groupby("case", sort=False).mean()
    table["ratio_of_misses"] = (1 - table["power"]) / (1 - table["bbsd_power"])
    publish("new_content", table.reset_index())
    delays = rows[lost].groupby("case", sort=False)["delay"]
    found = {"median": delays.median(), "within_1000": delays.apply(lambda x: (x <= 1000).mean())}
    publish("lost_class", pd.DataFrame(found).reset_index())


if __name__ == "__main__":
    main()
