import foolbox
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from support import cnn
from torch import nn

from layerwatch import InputError, robustness
from layerwatch.robustness.attacks.budget import Budget, lengths
from layerwatch.robustness.attacks.worst_case import ATTACKS

DUAL = {"linf": 1, "l2": 2}


@given(st.sampled_from(list(DUAL)), st.floats(0, 1), st.floats(0, 50))
def test_projection_keeps_the_budget_and_the_range(norm, epsilon, reach):
    images = torch.rand(4, 3, 5, 5)
    moved = Budget(norm, epsilon).project(images + reach * torch.randn_like(images), images)
    assert lengths(moved - images, norm).max() <= epsilon + 1e-5
    assert 0 <= moved.min() <= moved.max() <= 1


@pytest.mark.parametrize("norm", DUAL)
def test_a_linear_model_has_its_exact_distances_and_worst_case(linear, norm):
    model, images, labels, margins, weights = linear
    exact = margins / weights.norm(DUAL[norm])
    found = robustness.pointwise_robustness(model, images, norm, steps=200)
    assert (found >= exact - 1e-5).all()
    assert (found / exact).median() < 1.03
    epsilon = float(exact.sort().values[24:26].mean())
    worst = robustness.worst_case(model, images, labels, norm, epsilon)
    assert torch.equal(worst.survived, exact > epsilon)
    loss = nn.functional.softplus(epsilon * weights.norm(DUAL[norm]) - margins).mean()
    assert worst.loss == pytest.approx(float(loss), rel=0.01)
    assert robustness.adversarial_frequency(exact, epsilon) == 0.5
    assert robustness.adversarial_severity(exact, epsilon) == pytest.approx(
        exact.sort()[0][:25].mean()
    )


@pytest.mark.parametrize(
    ("norm", "epsilon", "name"), [("linf", 0.1, "LinfPGD"), ("l2", 1.5, "L2PGD")]
)
def test_our_worst_case_is_no_weaker_than_foolbox(classifier, unseen, norm, epsilon, name):
    wrapped = foolbox.PyTorchModel(classifier, (0, 1), device="cpu")
    fooled = getattr(foolbox.attacks, name)()(wrapped, *unseen, epsilons=epsilon)[2]
    worst = robustness.worst_case(classifier, *unseen, norm, epsilon, queries=30)
    assert 0 < worst.survived.sum() <= (~fooled).sum()
    assert list(worst.by_attack) == ["clean", *ATTACKS, "others"]
    assert torch.equal(classifier(worst.images).argmax(1) == unseen[1], worst.survived)
    assert not worst.masked_gradient_signs


def test_targeted_examples_reach_their_class(classifier, unseen):
    targets = (unseen[1] + 3) % 10
    nearest = robustness.nearest_adversarial(classifier, unseen[0], targets, "l2", targeted=True)
    reached = classifier(nearest.images).argmax(1) == targets
    assert torch.equal(reached, nearest.distances.isfinite())
    assert nearest.found > 0.9
    assert nearest.median > robustness.nearest_adversarial(classifier, *unseen, "l2").median


def test_a_rounding_defence_is_flagged(classifier, unseen):
    class Rounding(nn.Module):
        def forward(self, images):
            return classifier((images * 16).round() / 16)

    worst = robustness.worst_case(Rounding(), *unseen, "linf", 0.25, steps=5)
    assert len(worst.masked_gradient_signs) == 2


def test_a_patch_stays_in_its_square(classifier, unseen):
    patched, survived = robustness.patch_attack(classifier, *unseen, share=0.1)
    assert (patched != unseen[0]).flatten(1).sum(1).max() <= 81
    assert torch.equal(classifier(patched).argmax(1) == unseen[1], survived)
    assert survived.float().mean() < 0.5


def test_the_model_is_left_as_it_was(unseen, device):
    model = cnn().to(device).train()
    before = {name: one.clone() for name, one in model.state_dict().items()}
    with torch.no_grad():
        robustness.worst_case(model, *unseen, "l2", 1, steps=2, queries=2)
        robustness.pointwise_robustness(model, unseen[0], steps=2)
    assert model.training
    assert all(one.requires_grad and one.grad is None for one in model.parameters())
    assert all(torch.equal(before[name], one) for name, one in model.state_dict().items())


def test_mistakes_are_named(classifier, unseen):
    images, labels = unseen
    for message, arguments in {
        "Row 0 has pixels outside": (images - 0.5, labels, "linf", 0.1),
        "write 8 / 255": (images, labels, "linf", 8),
        "Unknown norm": (images, labels, "l1", 1),
        "Row 0 has the label -1": (images, 0 * labels - 1, "l2", 1),
        r"model failed on a batch of \(16, 28, 28, 1\)": (images.movedim(1, 3), labels, "l2", 1),
        "one label for each": (images, labels[1:], "l2", 1),
    }.items():
        with pytest.raises(InputError, match=message):
            robustness.worst_case(classifier, *arguments)


def test_labels_may_be_a_column_or_an_array(classifier, unseen):
    images, labels = unseen
    expected = robustness.generalisation(classifier, images, labels, images)
    for form in (labels[:, None], labels.float().numpy(), labels.tolist()):
        assert robustness.generalisation(classifier, images, form, images) == expected
