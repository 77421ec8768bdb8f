"""`adapt` wins accuracy back without labels, and leaves the network alone where it would not."""

import copy

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from support import CHAT, NEWS, mlp, sentences, text_model, tokenizer
from torch import nn
from torchvision.transforms.functional import gaussian_blur

from layerwatch import Detector, InputError
from layerwatch.activations.corrections import Correction
from layerwatch.activations.devices import seeded
from layerwatch.activations.taps import Tap
from layerwatch.models.training import Training, train

NORMS = {"batch": nn.BatchNorm2d, "group": lambda size: nn.GroupNorm(2, size), "none": nn.Identity}


def faded(images):
    return 0.3 + 0.25 * gaussian_blur(images, 3, 0.8)


def accuracy(model, images, labels):
    with torch.no_grad():
        return float((model(images).argmax(1).cpu() == labels).float().mean())


@pytest.fixture(scope="module", params=NORMS)
def detector(request, digits):
    with seeded(0):
        layers = []
        for before, after in ((1, 12), (12, 24), (24, 32)):
            layers += [nn.Conv2d(before, after, 3, 2, 1), NORMS[request.param](after), nn.ReLU()]
        model = nn.Sequential(*layers, nn.Flatten(), nn.Linear(512, 10))
    train(model, digits[:2400], Training(epochs=5, batch_size=64, learning_rate=0.005), adam=True)
    return model.eval(), Detector(model).fit(digits.images[2400:3400] / 255)


@pytest.fixture
def traffic(digits):
    return digits.images[3400:] / 255, digits.labels[3400:]


def test_it_wins_back_two_thirds_on_other_images(detector, traffic):
    (model, detector), (images, labels) = detector, traffic
    weights, shifted = copy.deepcopy(model.state_dict()), faded(images)
    clean, before = (accuracy(model, one[400:], labels[400:]) for one in (images, shifted))
    assert before < clean - 0.05
    for window in (shifted[:400], shifted[:400][labels[:400].argsort()]):
        repair = detector.adapt(window)
        assert repair.accepted, repair
        assert (
            accuracy(repair.model, shifted[400:], labels[400:]) > before + (clean - before) * 2 / 3
        )
    assert repair.model.state_dict().keys() == weights.keys()
    assert all(torch.equal(one, weights[key]) for key, one in model.state_dict().items())
    assert all(one.grad is None or not one.grad.any() for one in repair.model.parameters())


def test_it_costs_nothing_on_harmless_skewed_or_small_windows(detector, traffic):
    (model, detector), (images, labels) = detector, traffic
    grainy = (images + 0.02 * torch.randn_like(images)).clamp(0, 1)
    chosen = [labels >= 0, labels < 3, *(labels == one for one in (1, 4, 8))]
    for version in (images, grainy, gaussian_blur(images, 3, 1)):
        for some, size in [*((one, 80) for one in chosen), (chosen[0], 20), (chosen[0], 5)]:
            repair, rest = (
                detector.adapt(version[some][:size]),
                (version[some][80:], labels[some][80:]),
            )
            assert repair.accepted or repair.model is model
            assert accuracy(repair.model, *rest) >= accuracy(model, *rest) - 0.01


def test_a_saved_detector_adapts_alike_on_any_device(detector, traffic, tmp_path, device):
    (model, detector), window = detector, faded(traffic[0][:150])
    detector.save(tmp_path / "detector.lw")
    loaded = Detector.load(tmp_path / "detector.lw", copy.deepcopy(model).to(device))
    with torch.inference_mode():
        first, again = (one.adapt(window).model.cpu()(window) for one in (detector, loaded))
    assert (first.argmax(1) == again.argmax(1)).float().mean() > 0.98


def test_what_cannot_be_adapted_says_why():
    rows = torch.randn(300, 8)
    bare = nn.Sequential(nn.Linear(8, 8, bias=False), nn.ReLU(), nn.Linear(8, 3))
    assert "no hidden layer with a bias" in Detector(bare).fit(rows).adapt(rows + 2).reason
    detector = Detector(mlp()).fit(rows)
    assert "No shift" in detector.adapt(torch.randn(100, 8)).reason
    assert "distinct examples" in detector.adapt((rows[:3] + 2).repeat(50, 1)).reason
    with pytest.raises(InputError, match="default method"):
        Detector(mlp(), method="bbsd").fit(rows).adapt(rows + 2)


def test_an_encoder_is_brought_back_to_its_clean_embeddings():
    with seeded(0):
        model = nn.Sequential(
            nn.Linear(8, 32), nn.ReLU(), nn.Linear(32, 32), nn.Tanh(), nn.Linear(32, 64)
        )
    rows = torch.randn(2000, 8)
    repair = Detector(model, output="other").fit(rows[:1000]).adapt(rows[1000:1500] / 2 + 2)
    clean, shifted = model(rows[1500:]), rows[1500:] / 2 + 2
    assert (repair.model(shifted) - clean).norm() < (model(shifted) - clean).norm() / 5


def test_other_words_are_no_damage_to_undo():
    model = text_model()
    detector = Detector(model, tokenizer=tokenizer()).fit(sentences(NEWS, 300, 0))
    assert detector.adapt(sentences(CHAT, 100, 1)).model is model


@given(st.integers(0, 999), st.sampled_from(["batch", "group", "convolution"]))
def test_a_folded_correction_equals_the_applied_one(seed, kind):
    with seeded(seed), torch.no_grad():
        layer = (NORMS | {"convolution": lambda size: nn.Conv2d(size, size, 1)})[kind](4)
        inputs, tap = torch.randn(5, 4, 3, 3), Tap("", 0, 0, 1, (4, 3, 3))
        layer(2 * inputs + 1)
        correction = Correction(torch.randn(4).exp(), torch.randn(4))
        layer.eval()
        applied = (
            layer(correction.apply(tap, inputs))
            if kind == "batch"
            else correction.apply(tap, layer(inputs))
        )
        correction.fold(layer)
        assert torch.allclose(layer(inputs), applied, atol=1e-4)
