import pytest
import torch
from sklearn import metrics
from torch import nn

from layerwatch import InputError, robustness
from layerwatch.corruptions.draws import Draws
from layerwatch.corruptions.natural import NATURAL, STRENGTHS, natural
from layerwatch.models.training import Training
from layerwatch.robustness.hardening import Objective, Recipe

BRIEF = Training(epochs=2, batch_size=64, learning_rate=0.004, max_shift=0)


@pytest.mark.parametrize("name", [*NATURAL, "rain+blur"])
def test_each_strength_changes_images_more(name, digits):
    images = 0.1 + 0.6 * digits.images[:32].expand(-1, 3, -1, -1) / 255
    changes = [
        (natural(images, name, level, Draws(0)) - images).abs().mean() for level in STRENGTHS
    ]
    assert changes[0] > 0
    assert changes == sorted(changes)


def test_adversarial_training_helps_and_leaves_the_original(classifier, digits, unseen):
    before = classifier[0].weight.clone()
    hardened = robustness.harden(
        classifier, digits[:2000], Recipe({"linf": 0.15, "l2": 1}, 2), BRIEF, True
    )
    plain, better = (
        robustness.worst_case(one, *unseen, "linf", 0.15, attacks=["pgd"]).accuracy
        for one in (classifier, hardened)
    )
    assert better > plain + 0.15
    assert torch.equal(before, classifier[0].weight)


def test_training_on_a_corruption_helps_against_it(classifier, digits):
    hardened = robustness.harden(
        classifier, digits[:3000], Recipe(corruptions=["fog"]), BRIEF, True
    )
    images, labels = digits.images[-500:] / 255, digits.labels[-500:]
    foggy = natural(images, "fog", 5, Draws(0))
    plain, better = (
        robustness.generalisation(one, images, labels, foggy) for one in (classifier, hardened)
    )
    assert better["under_shift"] > plain["under_shift"] + 0.1
    assert plain["worst_subpopulation"] < plain["accuracy"]
    adapted = robustness.adaptation(classifier, foggy, labels, (0, 5))
    assert adapted[5] > adapted[0] + 0.1


def test_a_curriculum_rises_only_while_accuracy_is_reached(classifier, unseen):
    objective = Objective(classifier, Recipe({"linf": 0.5}, 3, curriculum=0.6), 0, None)
    for _ in range(60):
        objective(*unseen, 0.5)
    classifier.eval()
    assert 0.15 < objective.strength < 0.55


def test_uncertainty_against_scikit_learn_and_by_hand(classifier, unseen):
    measured, chances = (
        robustness.uncertainty(classifier, *unseen),
        classifier(unseen[0]).double().softmax(1).detach(),
    )
    assert measured["log_loss"] == pytest.approx(metrics.log_loss(unseen[1], chances), rel=1e-4)
    assert measured["brier_score"] == pytest.approx(
        metrics.brier_score_loss(unseen[1], chances), rel=1e-4
    )
    sure = robustness.uncertainty(
        robustness.Classifier(nn.Flatten(), "logits"),
        torch.tensor([[1.0, 0]] * 4),
        torch.tensor([0, 0, 1, 1]),
    )
    assert sure["calibration_error"] == pytest.approx(torch.tensor(1.0).sigmoid() - 0.5)


@pytest.mark.parametrize(
    "setting", [{"corruptions": ["hail"]}, {"curriculum": 80}, {"ramp": [0.7, 0.3]}]
)
def test_a_bad_recipe_is_named(setting):
    with pytest.raises(InputError, match="hail|curriculum|ramp"):
        Recipe(**setting)
