import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from support import cnn
from torch import nn

from layerwatch import InputError, robustness
from layerwatch.models.autoencoder import fit_autoencoder
from layerwatch.models.resnet import resnet18
from layerwatch.models.small_cnn import Ramp
from layerwatch.models.training import Training
from layerwatch.robustness.attacks.semantic import semantic_attack
from layerwatch.robustness.certificates.intervals import IntervalBounds, around


class Mixed(nn.Module):
    def __init__(self):
        super().__init__()
        self.ramp, self.conv, self.norm = Ramp(0.2, 0.7), nn.Conv2d(1, 2, 3), nn.BatchNorm2d(2)
        self.out = nn.Linear(4, 3)
        nn.init.constant_(self.norm.weight, -2)

    def forward(self, images):
        maps = self.norm(self.conv(1 - self.ramp(images) * -3))
        both = torch.cat([maps.relu() - maps, torch.tanh(maps) / -2], dim=1)
        return self.out(both.mean((2, 3)).view(images.size(0), -1))


@pytest.fixture(scope="module")
def hardened(classifier, digits):
    recipe = robustness.Recipe(certified=0.1)
    training = Training(epochs=6, batch_size=64, learning_rate=0.005, max_shift=0)
    return robustness.harden(classifier, digits[:3000], recipe, training, adam=True)


@given(st.sampled_from([Mixed, cnn, lambda: resnet18(1, 3, 4)]), st.floats(0, 0.3))
@torch.no_grad()
def test_bounds_hold_every_sampled_output(build, epsilon):
    model, image = build().double().eval(), torch.rand(1, 1, 12, 12).double()
    (low, high), bounds = around(image, epsilon), IntervalBounds(model)
    outputs = model(low + (high - low) * (2 * torch.rand(50, 1, 12, 12) - 0.5).clamp(0, 1))
    lower, upper = bounds(low, high)
    assert (lower - 1e-9 <= outputs).all()
    assert (outputs <= upper + 1e-9).all()
    assert (
        outputs - outputs[:, :1] <= bounds.worst_logits(low, high, torch.tensor([0])) + 1e-9
    ).all()


def test_a_linear_model_is_certified_exactly(linear, device):
    model, images, labels, margins, weights = linear
    proven = robustness.certify(model.to(device), images, labels, 0.02)
    assert torch.equal(proven, margins - 1e-3 > 0.02 * weights.norm(1))


def test_no_attack_breaks_a_certified_image(hardened, classifier, unseen):
    proven = robustness.certify(hardened, *unseen, 0.1)
    assert robustness.certify(classifier, *unseen, 0.1).sum() == 0
    assert proven.float().mean() > 0.5
    assert robustness.worst_case(hardened, *unseen, "linf", 0.1).survived[proven].all()


def test_no_semantic_attack_breaks_a_latent_certificate(hardened, digits, unseen):
    autoencoder = fit_autoencoder(digits[:2000], torch.device("cpu"), steps=150)
    proven = robustness.certify_latent(hardened, autoencoder, *unseen, 0.02)
    near, far = (
        hardened(semantic_attack(hardened, autoencoder, *unseen, radius)).argmax(1) == unseen[1]
        for radius in (0.02, 2)
    )
    assert proven.float().mean() > 0.4
    assert near[proven].all()
    assert not far[proven].all()


class Squared(nn.Module):
    def forward(self, values):
        return values * values


class Aliased(nn.Module):
    def forward(self, values):
        same = values = values.relu()
        values += 1
        return same


class Bent(nn.ReLU):
    def forward(self, values):
        return values.abs()


@pytest.mark.parametrize(
    ("layer", "message"),
    [
        (nn.GELU(), r"GELU \(1\)"),
        (nn.LayerNorm(64), "LayerNorm"),
        (Squared(), "mul"),
        (Bent(), "abs"),
        (Aliased(), "computes something else"),
    ],
)
def test_what_cannot_be_bounded_is_refused(linear, layer, message):
    model, images, labels, *_ = linear
    with pytest.raises(InputError, match=message):
        robustness.certify(nn.Sequential(model[0], layer, model[1]), images, labels, 0.01)


def test_smoothing_never_claims_more_than_a_linear_models_true_radius(linear):
    model, images, labels, margins, weights = linear
    exact, smoothed = margins / weights.norm(), robustness.Smoothed(model, 0.25, samples=2000)
    classes, radii = smoothed.certify(images)
    assert (radii <= exact).all()
    assert radii.mean() > 0.6 * exact.mean()
    assert torch.equal(classes[radii > 0], labels[radii > 0])
    attacked = smoothed.predict(smoothed.attack(images, labels, float(radii.median()))) == labels
    assert attacked[radii >= radii.median()].all()
    assert not attacked.all()
