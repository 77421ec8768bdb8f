"""Estimates for tables with broken columns, and for models that choose no one class of a few."""

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import f1_score
from torch import nn
from torch.nn import functional

from layerwatch import Detector, InputError
from layerwatch.activations.devices import seeded
from layerwatch.detectors.accuracy.f1 import class_f1

# For each task: its outputs, its loss, and its labels from three hidden scores.
TASKS = {
    "classes": (3, functional.cross_entropy, lambda scores: scores.argmax(1)),
    "one logit": (1, functional.binary_cross_entropy_with_logits, lambda x: (x[:, :1] > 0).float()),
    "labels": (3, functional.binary_cross_entropy_with_logits, lambda x: (x > 0).float()),
    "regression": (1, functional.mse_loss, lambda scores: 10 + scores[:, :1]),
}


@pytest.fixture(scope="module", params=TASKS)
def task(request):
    """The first column matters most, and the last not at all."""
    outputs, loss, labelling = TASKS[request.param]
    with seeded(0):
        rows, slopes = torch.randn(6000, 6), torch.randn(6, 3) / 2
        slopes[0], slopes[5] = torch.tensor([2, -2, 0.5]), 0
        labels = labelling(rows @ slopes + 0.3 * torch.randn(6000, 3))
        model = nn.Sequential(nn.Linear(6, 32), nn.ReLU(), nn.Linear(32, outputs))
    optimizer = torch.optim.Adam(model.parameters(), 0.03)
    for _ in range(300):
        optimizer.zero_grad()
        loss(model(rows[:3000]), labels[:3000]).backward()
        optimizer.step()
    return (
        request.param,
        model,
        Detector(model).fit(rows[3000:5000], labels[3000:5000]),
        rows[5000:],
        labels[5000:],
    )


def truth(name, outputs, labels):
    """The true value and F1."""
    if name == "regression":
        return float((outputs - labels).abs().mean()), None
    answers = outputs.argmax(1) if name == "classes" else (outputs > 0).float()
    average = {"classes": "macro", "one logit": "binary", "labels": "micro"}[name]
    return float((answers == labels).float().mean()), f1_score(labels, answers, average=average)


@pytest.mark.parametrize(
    ("column", "filling", "harmful"), [(None, 0, False), (5, 0, False), (0, 0, True), (0, -3, True)]
)
def test_a_missing_column_is_priced_by_what_it_was_worth(task, column, filling, harmful, tmp_path):
    name, model, detector, rows, labels = task
    window = rows if column is None else rows.index_fill(1, torch.tensor(column), filling)
    detector.save(tmp_path / "detector.lw")
    result = Detector.load(tmp_path / "detector.lw", model).test(window)
    value, f1 = truth(name, model(window).detach(), labels)
    assert result.harmful is harmful
    assert result.accuracy.low <= value <= result.accuracy.high
    if name == "regression":
        assert result.estimated_error == pytest.approx(value, rel=0.2)
        assert result.estimated_accuracy is result.estimated_f1 is None
        assert "error:" in repr(result)
    else:
        assert result.estimated_accuracy == pytest.approx(value, abs=0.05)
        assert result.estimated_f1 == pytest.approx(f1, abs=0.07)


def test_targets_that_do_not_fit_are_refused(task):
    _, model, _, rows, labels = task
    with pytest.raises(InputError, match="order"):
        Detector(model).fit(rows, labels.flip(0))


def test_twenty_thousand_classes_by_name():
    centres, names = (
        functional.normalize(torch.randn(20_000, 32)),
        [f"item {at}" for at in range(20_000)],
    )
    model = nn.Sequential(nn.Linear(32, 32), nn.Linear(32, 20_000, bias=False))
    nn.init.eye_(model[0].weight), nn.init.zeros_(model[0].bias)
    model[1].weight.data = centres / 0.15**2
    classes = torch.randint(20_000, (1500,))
    rows = centres[classes] + 0.15 * torch.randn(1500, 32)
    given = [names[at].upper() for at in classes[:1000]]
    detector = Detector(model).fit(rows[:1000], given, classes=names)
    for window in (rows[1000:], rows[1000:] + 0.15 * torch.randn(500, 32)):
        real = float((model(window).argmax(1) == classes[1000:]).float().mean())
        found = detector.test(window).accuracy
        assert found.value == pytest.approx(real, abs=0.04 + 0.2 * abs(found.reference - real))
        assert found.harmful is (real < found.reference - 0.1)
    with pytest.raises(InputError, match="'other', which classes does not list"):
        Detector(model).fit(rows[:1000], ["other", *given[1:]], classes=names)


@given(st.integers(0, 999), st.integers(2, 12))
def test_f1_from_sure_chances_is_that_of_scikit_learn(seed, count):
    answers, labels = np.random.default_rng(seed).integers(count, size=(2, 30))
    found = class_f1(torch.tensor(answers), torch.tensor(labels)[:, None], torch.ones(30, 1), count)
    expected = f1_score(labels, answers, average="binary" if count == 2 else "macro")
    assert found == pytest.approx(expected, abs=1e-5)
