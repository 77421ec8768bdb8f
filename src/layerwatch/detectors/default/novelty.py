"""Score things that the network has never seen. They look undamaged, and show at its far end."""

from dataclasses import dataclass

import torch
from torch.nn import functional

from layerwatch.activations.channel_summaries import ChannelSummaries

_AXES, _MOST_KNOWN, _NEIGHBOURS = 128, 1024, 5
# Below this mean confidence the output is hardly a classifier's, and its energy counts for less.
_CONFIDENT = 0.5


@dataclass(frozen=True)
class Novelty:
    """A weighted sum of the distance to the nearest `known` examples, and of the output's energy.

    Those examples are directions from `mean` in the last hidden layer, along its widest `axes`.
    A window has new content if this score moves `lead` times as far as any sign of damage.
    """

    mean: torch.Tensor
    axes: torch.Tensor
    known: torch.Tensor
    weights: torch.Tensor
    offset: float
    lead: float

    @classmethod
    def fit(cls, sensors: ChannelSummaries, clean: torch.Tensor, lead: float) -> "Novelty":
        values = sensors.hidden(clean)
        centred = (values - (mean := values.mean(0))).double()
        variances, axes = torch.linalg.eigh(centred.T @ centred / len(clean))
        # A little whitening keeps the few axes that part the classes from deciding alone.
        axes = (axes / (variances / (variances.mean() + 1e-30) + 1).pow(0.25))[:, -_AXES:].float()
        step = -(-len(clean) // _MOST_KNOWN)
        known, answers = _directions(values[::step], mean, axes), sensors.answers(clean[::step])
        # Each known example is its own nearest neighbour.
        signs = torch.stack([_remoteness(known, known, skipped=1), answers.energy], 1)
        trust = min(1, float(answers.chances[:, :1].sum(1).mean()) / _CONFIDENT)
        weights = torch.tensor([1, trust]) / signs.std(0).clamp_min(0.01)
        return cls(mean, axes, known, weights, float((signs @ weights).mean()), lead)

    def __call__(self, sensors: ChannelSummaries, values: torch.Tensor) -> torch.Tensor:
        own = _directions(sensors.hidden(values), self.mean, self.axes)
        signs = torch.stack([_remoteness(own, self.known), sensors.answers(values).energy], 1)
        return signs @ self.weights - self.offset


def _directions(values: torch.Tensor, mean: torch.Tensor, axes: torch.Tensor) -> torch.Tensor:
    """An example at the mean has none, whatever rounding has left of it."""
    centred = functional.normalize(values - mean, eps=1e-3 * float(mean.norm()) + 1e-12)
    return functional.normalize(centred @ axes, eps=0.1)


def _remoteness(own: torch.Tensor, known: torch.Tensor, skipped: int = 0) -> torch.Tensor:
    """The root of the angle, which is about as skewed as the energy."""
    nearest = (own @ known.T).topk(min(len(known), _NEIGHBOURS + skipped)).values[:, skipped:]
    return (1.001 - nearest.mean(1)).pow(0.25)
