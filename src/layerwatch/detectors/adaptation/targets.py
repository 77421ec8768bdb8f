"""What each channel is like on clean data, for any mix of the reference's content."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import torch
from torch.nn import functional

from layerwatch.activations.channel_summaries import ChannelSummaries, channel_moments
from layerwatch.activations.corrections import changing, correctable_taps
from layerwatch.activations.network import Network
from layerwatch.activations.sampling import Reservoir
from layerwatch.activations.sensors import read
from layerwatch.activations.survey import Survey
from layerwatch.activations.taps import Tap
from layerwatch.detectors.adaptation.columns import donors_of
from layerwatch.inputs.batch import Batch, mask_of, rebatch
from layerwatch.inputs.form import InputForm
from layerwatch.statistics.clusters import spherical_k_means

_MOST_EXAMPLES = 1024
_MOST_CLASSES = 32
_SHARPNESS = 20
# An output that is less sure of itself than this is an embedding, or no use as a judge.
_DECISIVE = 0.2


@dataclass(frozen=True)
class Targets:
    """For each cluster of content, the mean and mean square of every channel of the `taps`.

    The clusters are a classifier's classes if those are few. Otherwise they have `centres`, as
    directions from `origin` in the last hidden layer. `counts` holds the examples of each, and
    `confidence` the classifier's mean chance of its answer, or 0 if it is none. A table also keeps
    some clean rows as `donors`.
    """

    taps: list[Tap]
    moments: torch.Tensor
    counts: torch.Tensor
    origin: torch.Tensor
    centres: torch.Tensor | None
    confidence: float
    donors: torch.Tensor | None

    @classmethod
    def fit(
        cls,
        network: Network,
        form: InputForm,
        found: Survey,
        sensors: ChannelSummaries,
        clean: tuple[Sequence[Batch], torch.Tensor],
    ) -> Targets:
        """From `clean` inputs, and the sensors' values on the fitting part."""
        (inputs, values), sample = clean, Reservoir(_MOST_EXAMPLES, seed=0)
        for batch in inputs:
            sample.add(batch)
        probe = sample.sample()[0].take(torch.zeros(2, dtype=torch.long))
        taps = correctable_taps(network, found, lambda: read(sensors, network, form, probe))
        hidden = sensors.hidden(values)
        confidence = float(sensors.answers(values).chances[:, :1].sum(1).mean())
        confidence *= confidence >= _DECISIVE
        by_class = confidence and sensors.classes <= _MOST_CLASSES
        centres = (
            None if by_class else spherical_k_means(functional.normalize(hidden - hidden.mean(0)))
        )
        clusters = sensors.classes if centres is None else len(centres)
        sums = torch.zeros(clusters, 2, sum(tap.channels for tap in taps))
        rows = values[:, : form.main_width]
        donors = donors_of(rows) if form.kind.has_columns else None
        draft = cls(taps, sums, torch.zeros(clusters), hidden.mean(0), centres, confidence, donors)
        for batch in rebatch(sample.sample(), form.size_of) if taps else ():
            moments, own = draft._measure(network, form, sensors, batch)
            sums.index_add_(0, own, moments)
            draft.counts.add_(own.bincount(minlength=clusters))
        # A tenth of an average example serves a cluster that has none.
        usual = sums.sum(0) / draft.counts.sum().clamp_min(1)
        counts = draft.counts + 0.1
        return replace(draft, moments=(sums + 0.1 * usual) / counts[:, None, None], counts=counts)

    def _measure(
        self, network: Network, form: InputForm, sensors: ChannelSummaries, batch: Batch
    ) -> tuple[torch.Tensor, torch.Tensor]:
        parts = [torch.full((len(batch), 2, tap.channels), math.nan) for tap in self.taps]

        def note(index: int, values: torch.Tensor) -> torch.Tensor:
            parts[index] = example_moments(self.taps[index], values, batch).cpu()
            return values

        with changing(network, self.taps, note):
            values = read(sensors, network, form, batch)
        return torch.cat(parts, 2), self.memberships(sensors, values).argmax(1)

    @cached_property
    def prior(self) -> torch.Tensor:
        return self.counts / self.counts.sum()

    def memberships(self, sensors: ChannelSummaries, values: torch.Tensor) -> torch.Tensor:
        """Each example's chance of each cluster."""
        if self.centres is None:
            return sensors.outputs(values)
        directions = functional.normalize(sensors.hidden(values) - self.origin)
        return (_SHARPNESS * directions @ self.centres.T).softmax(1)

    def given(self, shares: torch.Tensor) -> list[torch.Tensor]:
        """Each tap's means and variances, on clean data whose clusters have these shares."""
        mean, square = torch.tensordot(shares.float(), self.moments, 1)
        both = torch.stack([mean, (square - mean.square()).clamp_min(0)])
        return list(both.split_with_sizes([tap.channels for tap in self.taps], 1))


def example_moments(tap: Tap, values: torch.Tensor, batch: Batch) -> torch.Tensor:
    """Of the shape (examples, 2, channels). They are NaN if the layer has another layout now."""
    if (arranged := tap.arrange(values, len(batch))) is None:
        return values.new_full((len(batch), 2, tap.channels), math.nan)
    mask = None if (real := mask_of(batch.tensors)) is None else real.to(values.device)
    return torch.stack(channel_moments(arranged.movedim(tap.channel_axis, -1), mask, True), 1)
