"""The fits and windows behind tests/stored/v1/shifted. The data is remade from fixed seeds."""

from dataclasses import dataclass, field
from functools import partial

import numpy as np
import pandas as pd
import support
import torch
from torch import nn

from layerwatch import Detector
from layerwatch.detectors.ks_boost.method import KsBoost

KEPT = ("p_value", "effect", "resembles", "layers", "estimated_accuracy", "harmful", "cautions")


@dataclass
class Case:
    model: nn.Module
    reference: object
    windows: list
    settings: dict = field(default_factory=dict)
    fitting: dict = field(default_factory=dict)
    groups: object = None

    def fit(self):
        return Detector(self.model.eval(), **self.settings).fit(self.reference, **self.fitting)


def normal(seed, *shape):
    """NumPy's legacy stream, which never changes."""
    return torch.from_numpy(np.random.RandomState(seed).standard_normal(shape)).float()


def table(method="default"):
    windows = [normal(1, 30, 8) + move for move in (0.25, 1)] + [normal(2, 300, 8) * 1.05]
    return Case(support.mlp(), normal(0, 200, 8), windows, {"method": method})


def labels():
    case = table()
    case.fitting["labels"] = (case.model(case.reference) + 0.1 * normal(3, 200, 3)).argmax(1)
    return case


def groups():
    def clusters(seed, count):
        return (normal(seed, count, 1, 8) + 0.3 * normal(seed + 1, count, 4, 8)).flatten(0, 1)

    windows = [clusters(2, 12) + move for move in (0.4, 1.5)]
    names = {"groups": np.arange(240) // 4}
    return Case(support.mlp(), clusters(0, 60), windows, {}, names, np.arange(48) // 4)


def copies():
    case = table()
    case.reference = case.reference[:100].repeat(2, 1)
    return case


def prepared():
    case, frame = table(), partial(pd.DataFrame, columns=list("abcdefgh"))
    return Case(case.model, frame(case.reference.numpy()), [frame(x.numpy()) for x in case.windows])


def images():
    def pictures(seed, count):
        smooth = nn.functional.interpolate(normal(seed, count, 1, 4, 4), 16, mode="bilinear")
        return (smooth.sigmoid() * 255).round() / 255

    noisy = (pictures(1, 20) + 0.05 * normal(2, 20, 1, 16, 16)).clamp(0, 1)
    windows = [noisy, torch.cat([noisy[:1], pictures(3, 15)]), 255 * noisy]
    case = Case(support.cnn().eval(), pictures(0, 80), windows, {"layers": ["2", "7"]})
    case.fitting["labels"] = case.model(case.reference).argmax(1)
    return case


def text(method="default"):
    news, chat = support.sentences(support.NEWS, 115, 0), support.sentences(support.CHAT, 15, 1)
    settings = {"method": method, "tokenizer": support.tokenizer()}
    return Case(support.text_model(), news[:100], [chat, chat[:2] + news[100:]], settings)


SMALL_BOOST = KsBoost(sensors=32, keep=8, training_windows=100, trees=20)
CASES = {
    "labels": labels,
    "groups": groups,
    "copies": copies,
    "prepared": prepared,
    "images": images,
    "text": text,
    "token_outputs": partial(text, SMALL_BOOST),
    "ks_boost": partial(table, SMALL_BOOST),
    "bbsd": partial(table, "bbsd"),
}


def answers(detector, case):
    results = [detector.test(window, case.groups) for window in case.windows]
    return [
        {key: getattr(one, key) for key in KEPT} | {"suspects": one.suspects[:3]} for one in results
    ]


def stream():
    rows = normal(9, 1200, 8)
    rows[600:] += 1
    return rows


def alarm_facts(monitor):
    alarm = monitor.alarm
    facts = {key: getattr(alarm, key) for key in ("at", "began", "layers", "suspects", "resembles")}
    return facts | {"accuracy": alarm.accuracy.value, "examples": monitor.examples}
