"""Score things that the network has never seen. They look undamaged, and show at its far end."""

from dataclasses import dataclass, replace

import torch
from torch.nn import functional

from layerwatch.activations.channel_summaries import ChannelSummaries
from layerwatch.statistics.clusters import spherical_k_means
from layerwatch.statistics.principal_axes import principal_axes

_AXES, _NEIGHBOURS = 128, 5
_ENOUGH_KNOWN, _MOST_KNOWN = 800, 1024
# Of the energy, the neighbours, the nearest centre, and the distance within that one's cluster.
_WEIGHTS = torch.tensor([0.84, 0.42, 0.42, 0.32])
# Below this mean confidence the output is hardly a classifier's, and its energy counts for less.
_CONFIDENT = 0.5
_FEWEST_IN_CLASS = 12
_RIDGE = 0.3


@dataclass(frozen=True)
class Novelty:
    """A weighted sum of the output's energy, and of three distances in the last hidden layer.

    The `known` examples and the `centres` of their clusters are directions from `mean`, along the
    layer's widest `axes`. Each cluster lies around its row of `levels`, with a spread that
    `whitening` undoes. A window has new content if this score moves `lead` times as far as any
    sign of damage.
    """

    mean: torch.Tensor
    axes: torch.Tensor
    known: torch.Tensor
    centres: torch.Tensor
    levels: torch.Tensor
    whitening: torch.Tensor
    weights: torch.Tensor
    offset: float
    lead: float

    @classmethod
    def fit(cls, sensors: ChannelSummaries, clean: torch.Tensor, lead: float) -> Novelty:
        """Half of the examples become known, or more if they are few. The rest give the scales."""
        count = max(-(-len(clean) // 2), min(3 * len(clean) // 4, _ENOUGH_KNOWN))
        learnt, others = torch.cat([clean[::2], clean[1::2]]).tensor_split([count])
        values, answers = sensors.hidden(learnt), sensors.answers(learnt)
        variances, axes = principal_axes(values - (mean := values.mean(0)))
        # A little whitening keeps the few axes that part the classes from deciding alone.
        axes = (axes / (variances / (variances.mean() + 1e-30) + 1).pow(0.25))[:, -_AXES:]
        directions, placed = _directions(values, mean, axes), functional.normalize(values) @ axes
        trust = min(1, float(answers.chances[:, :1].sum(1).mean()) / _CONFIDENT)
        if trust == 1 and sensors.classes * _FEWEST_IN_CLASS <= len(values):
            classes = answers.classes[:, 0].unique(return_inverse=True)[1]
            centres = functional.normalize(
                functional.one_hot(classes).T.float() @ directions, eps=0.1
            )
        else:
            centres = spherical_k_means(directions)
        members = functional.one_hot((directions @ centres.T).argmax(1), len(centres)).float()
        levels = members.T @ placed / members.sum(0).clamp_min(1)[:, None]
        variances, within = principal_axes(placed - members @ levels)
        whitening = within / (variances + _RIDGE * variances.mean() + 1e-8).sqrt()
        known = directions[:: -(-len(values) // _MOST_KNOWN)].clone()
        draft = cls(mean, axes, known, centres, levels, whitening, _WEIGHTS, 0, lead)
        signs = draft._signs(sensors, others)
        weights = _WEIGHTS * torch.tensor([trust, 1, 1, 1]) / signs.std(0).clamp_min(0.01)
        return replace(draft, weights=weights, offset=float((signs @ weights).mean()))

    def __call__(self, sensors: ChannelSummaries, values: torch.Tensor) -> torch.Tensor:
        return self._signs(sensors, values) @ self.weights - self.offset

    def _signs(self, sensors: ChannelSummaries, values: torch.Tensor) -> torch.Tensor:
        hidden = sensors.hidden(values)
        own = _directions(hidden, self.mean, self.axes)
        neighbours = (own @ self.known.T).topk(min(len(self.known), _NEIGHBOURS)).values.mean(1)
        nearest, cluster = (own @ self.centres.T).max(1)
        within = (functional.normalize(hidden) @ self.axes - self.levels[cluster]) @ self.whitening
        # The root of an angle is about as skewed as the energy.
        angles = [(1.001 - cosine).pow(0.25) for cosine in (neighbours, nearest)]
        energy = sensors.answers(values).energy
        return torch.stack([energy, *angles, within.square().sum(1).log1p()], 1)


def _directions(values: torch.Tensor, mean: torch.Tensor, axes: torch.Tensor) -> torch.Tensor:
    """An example at the mean has none, whatever rounding has left of it."""
    centred = functional.normalize(values - mean, eps=1e-3 * float(mean.norm()) + 1e-12)
    return functional.normalize(centred @ axes, eps=0.1)
