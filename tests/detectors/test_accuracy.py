import json
from pathlib import Path

import numpy as np
import pytest
import torch
from click.testing import CliRunner
from support import mlp

from layerwatch import Detector
from layerwatch.activations.devices import seeded
from layerwatch.cli import main
from layerwatch.models.small_cnn import small_cnn
from layerwatch.models.training import Training, train


@pytest.fixture(scope="module")
def fitted(digits):
    with seeded(0):
        model = small_cnn()
    train(model, digits[:2500], Training(epochs=4, batch_size=64, learning_rate=0.05))
    reference = digits[2500:4000]
    return model, Detector(model).fit(reference.images / 255, labels=reference.labels)


def truth(model, images, labels):
    return float((model(images).argmax(1) == labels).float().mean())


def test_the_estimate_follows_shifts_that_fitting_never_saw(fitted, digits):
    (model, detector), images, labels = fitted, digits.images[4000:] / 255, digits.labels[4000:]
    clean = detector.test(images)
    assert clean.accuracy.low <= truth(model, images, labels) <= clean.accuracy.high
    assert clean.accuracy.high - clean.accuracy.low < 0.06
    stripes = images * (torch.arange(28) % 7 < 3)
    for shifted in (1 - images, stripes, torch.cat([stripes[:500], images[500:]])):
        result, real = detector.test(shifted), truth(model, shifted, labels)
        confidence = float(model(shifted).softmax(1).amax(1).mean().detach())
        assert abs(result.estimated_accuracy - real) < max(0.06, abs(confidence - real) / 2)
        assert result.harmful
        assert not detector.test(shifted, tolerance=0.99).harmful
    assert "harmful" in repr(result)


def test_unscaled_pixels_are_not_priced_by_the_confidence_that_they_bring(fitted, digits):
    (model, detector), labels = fitted, digits.labels[4000:]
    window = digits.images[4000:] + 100.0
    assert model(window).softmax(1).amax(1).mean() > 0.98
    found = detector.test(window).accuracy
    assert found.value == pytest.approx(truth(model, window, labels), abs=0.15)
    with detector.watch(share=1) as monitor:
        model(window)
    assert monitor.accuracy.harmful is not False


def test_dimmer_digits_that_lose_nothing_are_not_harmful(fitted, digits):
    (model, detector), images, labels = fitted, digits.images[4000:] / 255, digits.labels[4000:]
    assert truth(model, 0.7 * images, labels) > truth(model, images, labels) - 0.02
    result = detector.test(0.7 * images)
    assert (result.shifted, result.harmful) == (True, False)


def test_a_new_class_balance_or_faint_noise_is_harmless(fitted, digits):
    zeros = digits.images[4000:][digits.labels[4000:] == 0] / 255
    for window in (zeros, (zeros + 0.02 * torch.randn_like(zeros)).clamp(0, 1)):
        result = fitted[1].test(window)
        assert result.shifted
        assert result.estimated_accuracy > 0.85


def test_a_new_class_balance_does_not_multiply_damage(fitted, digits):
    zeros = digits.images[4000:][digits.labels[4000:] == 0] / 255
    window = torch.cat([zeros[:50], zeros[50:].roll(3, 3)])
    real = truth(fitted[0], window, 0)
    assert fitted[1].test(window).estimated_accuracy == pytest.approx(real, abs=0.2)


def test_it_is_saved_and_the_monitor_agrees(fitted, digits, tmp_path):
    (model, detector), window = fitted, 1 - digits.images[4000:4300] / 255
    detector.save(tmp_path / "detector.lw")
    expected = detector.test(window).accuracy
    loaded = Detector.load(tmp_path / "detector.lw", model)
    assert loaded.test(window).estimated_accuracy == pytest.approx(expected.value)
    with detector.watch(share=1) as monitor:
        model(window)
    assert expected.low < monitor.estimated_accuracy < expected.high  # It has no judge.
    assert monitor.alarm.accuracy.harmful


def test_without_labels_there_is_no_estimate():
    result = Detector(mlp(), alpha=0.1).fit(torch.randn(30, 8)).test(torch.randn(1, 8))
    assert result.harmful is result.estimated_accuracy is None


def test_the_command_takes_labels_from_a_column(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rows = torch.randn(400, 8)
    table = torch.column_stack([mlp()(rows).argmax(1), rows]).numpy()
    np.savetxt("data.csv", table, delimiter=";", header="Kind;a;b;c;d;e;f;g;h", comments="")
    common = ["data.csv", "--model=support:mlp"]
    assert CliRunner().invoke(main, ["fit", *common, "--labels=kind"]).exit_code == 0
    checked = CliRunner().invoke(main, ["check", *common, "--json"])
    assert json.loads(checked.stdout)["accuracy"]["reference"] == 1


def test_the_command_takes_the_names_of_the_classes(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rows, names = torch.randn(400, 8), np.array(["pear", "apple", "fig"])
    np.save("rows.npy", rows)
    Path("labels.txt").write_text("\n".join(names[mlp()(rows).argmax(1)]))
    Path("classes.txt").write_text("Pear\r\nApple \r\n\r\nFig", encoding="utf-8-sig")
    common = ["rows.npy", "--model=support:mlp"]
    CliRunner().invoke(main, ["fit", *common, "--labels=labels.txt", "--classes=classes.txt"])
    checked = CliRunner().invoke(main, ["check", *common, "--json"])
    assert json.loads(checked.stdout)["accuracy"]["reference"] == 1
