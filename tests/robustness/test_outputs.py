"""One function gives the same figures, whichever way its output is written."""

import copy

import pytest
import torch
from torch import nn

from layerwatch import InputError, robustness
from layerwatch.files.image_sets import ImageSet
from layerwatch.models.training import Training


class Difference(nn.Module):
    def forward(self, logits):
        return logits[:, 1] - logits[:, 0]


ENDINGS = {
    "softmax": [nn.Softmax(1)],
    "log_softmax": [nn.LogSoftmax(1)],
    "one_logit": [Difference()],
    "one_logit_column": [Difference(), nn.Unflatten(0, (-1, 1))],
    "sigmoid": [Difference(), nn.Sigmoid()],
}


@pytest.fixture
def binary():
    model, images = nn.Sequential(nn.Flatten(), nn.Linear(64, 2)), torch.rand(60, 1, 8, 8)
    model[1].weight.data = 8 * (model[1].weight - model[1].weight.mean(1, keepdim=True)).detach()
    return model.eval(), images, model(images).softmax(1).multinomial(1)[:, 0]


@pytest.mark.parametrize("ending", ENDINGS.values(), ids=ENDINGS)
def test_the_ending_changes_no_figure(binary, ending):
    model, images, labels = binary
    other = nn.Sequential(*model, *ending)
    for measure in (
        lambda one: robustness.uncertainty(one, images, labels),
        lambda one: robustness.worst_case(one, images, labels, "linf", 0.02, queries=5).loss,
        lambda one: robustness.Smoothed(one, 0.1, 100).certify(images)[0].tolist(),
        lambda one: robustness.pointwise_robustness(one, images, "l2").median().item(),
    ):
        assert measure(other) == pytest.approx(measure(model), rel=0.02)


def test_one_logit_is_certified_and_probabilities_are_refused(binary):
    model, images, labels = binary
    head = nn.Linear(64, 1)
    head.weight.data, head.bias.data = model[1].weight.diff(dim=0), model[1].bias.diff()
    proven = robustness.certify(nn.Sequential(nn.Flatten(), head), images, labels, 0.01)
    assert 0 < proven.sum() < 60
    assert torch.equal(proven, robustness.certify(model, images, labels, 0.01))
    with pytest.raises(InputError, match="without its last Softmax"):
        robustness.certify(nn.Sequential(model, nn.Softmax(1)), images, labels, 0.01)


def test_a_small_lone_output_needs_a_word():
    model, images = nn.Sequential(nn.Flatten(), nn.Identity()), torch.tensor([[0.2], [0.8]])
    with pytest.raises(InputError, match="a logit or a probability"):
        robustness.Smoothed(model, 0.01).predict(images)
    for output, classes in {"binary_logit": [1, 1], "binary_probability": [0, 1]}.items():
        stated = robustness.Classifier(model, output)
        assert robustness.Smoothed(stated, 0.01).predict(images).tolist() == classes


def test_what_has_no_one_class_is_refused(binary):
    model, images, labels = binary
    for message, (wrong, targets) in {
        "several labels at once": (nn.Sequential(model, nn.Sigmoid()), labels),
        "do not mark exactly one class": (model, torch.ones(60, 2)),
        "A regression has no classes": (nn.Sequential(model, Difference()), torch.rand(60)),
        "labels are names": (model, ["field", "lake"] * 30),
        "one row of class scores": (nn.Conv2d(1, 2, 1), labels),
    }.items():
        with pytest.raises(InputError, match=message):
            robustness.uncertainty(wrong, images, targets)


@pytest.mark.parametrize("shape", [(64,), (8, 8)])
def test_flat_inputs_are_attacked_as_images_are(binary, shape):
    model, images, labels = binary
    flat = images.reshape(60, *shape)
    worst = robustness.worst_case(model, flat, labels, "linf", 0.02)
    assert worst.images.shape == flat.shape
    assert worst.accuracy == robustness.worst_case(model, images, labels, "linf", 0.02).accuracy
    with pytest.raises(InputError, match=r"shape \(N, C, H, W\)"):
        robustness.patch_attack(model, flat, labels)


@pytest.mark.parametrize("precision", [torch.float16, torch.bfloat16])
def test_half_precision_is_attacked_and_hardened_but_not_certified(binary, precision):
    model, images, labels = binary
    half = copy.deepcopy(model).to(precision)
    exact, rounded = (robustness.worst_case(m, images, labels, "linf", 0.02) for m in (model, half))
    assert rounded.accuracy == pytest.approx(exact.accuracy, abs=0.04)
    training = Training(epochs=30, batch_size=20, learning_rate=0.05, max_shift=0)
    hardened = robustness.harden(half, ImageSet(images, labels), robustness.Recipe(), training)
    assert hardened[1].weight.dtype == precision
    before, after = (
        robustness.uncertainty(m, images, labels)["log_loss"] for m in (half, hardened)
    )
    assert after < before
    with pytest.raises(InputError, match="half precision"):
        robustness.certify(half, images, labels, 0.01)
