"""Small models that learn from the reference's labels, which also hold for its corrupted copies."""

from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch.nn import functional

from layerwatch.detectors.method import Description
from layerwatch.statistics import perceptron

_STEPS = 300
_FEATURE_NOISE = 0.5
_RIDGE = 1e-4


class Lessons(NamedTuple):
    """Clean and corrupted examples, with the `truth` of the reference's row behind each."""

    values: torch.Tensor
    features: torch.Tensor
    damage: torch.Tensor
    truth: torch.Tensor
    rows: torch.Tensor
    weights: torch.Tensor


@dataclass(frozen=True)
class SecondOpinion:
    """A probe names the class from the inner layers; `blend` weighs that with the softmax."""

    probe: list[torch.Tensor]
    blend: torch.Tensor

    def chances(self, softmax: torch.Tensor, features: torch.Tensor) -> torch.Tensor:
        """Each class's chance of being the true one."""
        opinion = perceptron.forward(self.probe, features).softmax(1)
        answers = softmax.argmax(1, keepdim=True)
        correct = (_cues(softmax, opinion) @ self.blend).sigmoid()[:, None]
        others = (opinion + 1e-4).scatter(1, answers, 0)
        return (others / others.sum(1, keepdim=True) * (1 - correct)).scatter(1, answers, correct)


def class_features(described: Description, reads_input: bool) -> torch.Tensor:
    return described.features if reads_input else described.layer_features


def confidence_cues(chances: torch.Tensor) -> list[torch.Tensor]:
    """How sure the model is, from the chances of all its classes or of the likeliest."""
    best = chances.topk(2).values
    lead, entropy = -best.clamp_min(1e-7).log().diff()[:, 0], -torch.xlogy(chances, chances).sum(1)
    return [lead.log1p(), (entropy + 1e-4).log() / 3, best[:, 0]]


def _cues(softmax: torch.Tensor, opinion: torch.Tensor) -> torch.Tensor:
    agreed = opinion.gather(1, softmax.argmax(1, keepdim=True))[:, 0]
    more = agreed, agreed.logit(1e-3) / 3, torch.ones_like(agreed)
    return torch.stack([*confidence_cues(softmax), *more], 1)


def second_opinions(lessons: Lessons, softmax: torch.Tensor, seed: int) -> list[SecondOpinion]:
    """Two probes, each blended on the half of the examples that it has not learnt."""
    generator, half = (
        torch.Generator().manual_seed(seed),
        lessons.rows.unique(return_inverse=True)[1] % 2,
    )
    features, probes, heard = lessons.features, [], torch.empty_like(softmax)
    for own in (half != 0, half != 1):
        probes.append(probe(features[own], lessons.truth[own], softmax.shape[1], generator))
        heard[~own] = perceptron.forward(probes[-1], features[~own]).softmax(1)
    blend = logistic(_cues(softmax, heard), softmax.argmax(1) == lessons.truth, lessons.weights)
    return [SecondOpinion(one, blend) for one in probes]


def probe(
    features: torch.Tensor, classes: torch.Tensor, count: int, generator: torch.Generator
) -> list[torch.Tensor]:
    """A perceptron that names one of so many classes. Noise keeps it from learning by heart."""
    noisy = features + _FEATURE_NOISE * torch.randn(features.shape, generator=generator)
    steps = min(_STEPS, max(60, len(features) // 10))
    drawn = torch.randint(len(features), (steps, perceptron.BATCH), generator=generator)
    start = perceptron.initial_weights(features.shape[1], count, generator)
    return perceptron.descend(start, noisy, drawn, classes[drawn])


def logistic(inputs: torch.Tensor, outcomes: torch.Tensor, weights: torch.Tensor) -> torch.Tensor:
    """The slopes of a weighted logistic regression. Two rows of zeros give it both outcomes."""
    from sklearn.linear_model import LogisticRegression  # Slow to import, and needed only here.

    model = LogisticRegression(
        alpha=_RIDGE, fit_intercept=False, solver="newton-cholesky", tol=1e-10
    )
    rows, shares = functional.pad(inputs, (0, 0, 0, 2)).double(), weights.double() / weights.sum()
    model.fit(rows.numpy(), [*outcomes.tolist(), False, True], [*shares.tolist(), 1e-9, 1e-9])
    return torch.from_numpy(model.coef_[0]).float()
