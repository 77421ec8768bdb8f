"""Labels give the right accuracy, or are refused."""

import json
from pathlib import Path

import numpy as np
import pytest
import torch
from click.testing import CliRunner
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from torch import nn

from layerwatch import Detector, InputError
from layerwatch.cli import main
from layerwatch.detectors.accuracy.label_check import require_fitting_labels
from layerwatch.files.image_sets import load_image_set


def picker(classes=12, *ending):
    """Its class is the largest of the first inputs."""
    model = nn.Sequential(nn.Flatten(), nn.Linear(64, classes, bias=False), *ending)
    model[1].weight.data = 8 * torch.eye(classes, 64)
    return model


def accuracy(model, rows, labels):
    return Detector(model).fit(rows, labels).test(rows[:50]).accuracy.reference


def test_every_way_to_write_the_classes_gives_the_same_accuracy():
    rows = torch.randn(300, 64)
    classes, names = rows[:, :12].argmax(1), np.array([f"kind {at}" for at in range(12)])
    for labels in (
        classes.float()[:, None],
        np.eye(12)[classes],
        [str(one) for one in classes.tolist()],
        [str(one + 1) for one in classes.tolist()],
        names[classes],
        np.sort(names)[classes],
    ):
        assert accuracy(picker(), rows, labels) == 1


@pytest.mark.parametrize("ending", [[], [nn.Sigmoid()]], ids=["logit", "sigmoid"])
def test_one_output_gets_its_true_accuracy(ending):
    rows = torch.randn(3000, 64)
    labels = torch.rand(3000) < (8 * rows[:, 0]).sigmoid()
    result = Detector(picker(1, *ending)).fit(rows[:2000], labels[:2000]).test(rows[2000:])
    real = ((rows[2000:, 0] > 0) == labels[2000:]).double().mean().item()
    assert result.estimated_accuracy == pytest.approx(real, abs=0.025)


@pytest.mark.parametrize("method", ["default", "msp"])
def test_a_final_softmax_is_not_applied_twice(method):
    rows = torch.randn(200, 64)
    plain, ended = (
        Detector(model, method=method, layers="1").fit(rows[:150]).test(rows[150:] / 2)
        for model in (picker(3), picker(3, nn.Softmax(1)))
    )
    assert ended.scores == pytest.approx(plain.scores, abs=0.05)
    assert ended.cautions == plain.cautions


@pytest.mark.parametrize(
    ("ending", "spoil", "message"),
    [
        ([], lambda classes: classes.flip(0), "which chance would give"),
        ([], lambda classes: (classes + 1) % 4, "number the classes otherwise"),
        ([], lambda classes: torch.tensor([0, 1, 3, 2])[classes], "number the classes otherwise"),
        ([], lambda classes: classes + 1, "has the label 4"),
        ([], lambda classes: classes / 7, "A regression has no classes"),
        ([], lambda classes: torch.rand(400, 4) < 0.5, "outputs do not follow the labels"),
        ([], lambda classes: [None, *classes.tolist()[1:]], "Row 0 has no label"),
        ([], lambda classes: list("abcde" * 80), "5 names"),
        ([nn.Sigmoid()], lambda classes: classes, "gives 4 labels at once"),
    ],
)
def test_labels_that_do_not_fit_are_refused(ending, spoil, message):
    rows = torch.randn(400, 64)
    with pytest.raises(InputError, match=message):
        Detector(picker(4, *ending)).fit(rows, spoil(rows[:, :4].argmax(1)))


@given(
    st.integers(0, 999),
    st.sampled_from([2, 10, 200]),
    st.sampled_from([20, 200, 2000]),
    st.sampled_from([0.4, 1, 5]),
    st.sampled_from([0, 4]),
)
def test_the_right_labels_of_a_weak_or_lopsided_model_pass(seed, classes, size, skill, bias):
    generator = torch.Generator().manual_seed(seed)
    logits = skill * torch.randn(size, classes, generator=generator) + bias * torch.eye(classes)[0]
    chances = logits.softmax(1)
    assert (
        require_fitting_labels(chances.multinomial(1, generator=generator)[:, 0], chances) is None
    )


def test_numbered_files_and_folders_are_read_in_the_order_of_their_numbers(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    pixels, classes = torch.randint(100, (240, 64), dtype=torch.uint8), torch.arange(240) % 12
    pixels[range(240), classes] = 255
    for row, label in enumerate(classes.tolist()):
        for path in Path(f"flat/{row}.png"), Path(f"classes/{label}/{row}.png"):
            path.parent.mkdir(parents=True, exist_ok=True)
            Image.fromarray(pixels[row].view(8, 8).numpy()).save(path)
    np.savetxt("labels.txt", classes, "%d")
    for folder, labels in ("flat", "labels.txt"), ("classes", "subfolders"):
        common = [folder, f"--model={__file__}:picker"]
        assert CliRunner().invoke(main, ["fit", *common, f"--labels={labels}"]).exit_code == 0
        printed = CliRunner().invoke(main, ["check", *common, "--json"]).stdout
        assert json.loads(printed)["accuracy"]["reference"] == 1
    for order, offset in (None, 0), (range(11, -1, -1), 11):
        loaded = load_image_set("classes", tmp_path, None, None, order)
        assert torch.equal(loaded.images.flatten(1).argmax(1), (offset - loaded.labels).abs())
