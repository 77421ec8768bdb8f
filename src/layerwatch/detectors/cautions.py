"""Name the mistakes that look like a shift."""

from dataclasses import dataclass

import torch

from layerwatch.activations.channel_summaries import CLASSES, INPUT
from layerwatch.activations.form import InputForm
from layerwatch.activations.sensors import Sensors
from layerwatch.files.archive import storable

_OTHER_RANGE = 20
_WELL_BELOW_ZERO = 0.2
_SURE_GAP = 3
_FAINT = 2


def marks(form: InputForm, sensors: Sensors, values: torch.Tensor) -> torch.Tensor:
    """Each example's lowest and highest pixel, and the model's doubt; 0 where there is none."""
    (first, _), (last, classes) = sensors.sources[0], sensors.sources[-1]
    low = high = doubt = values.new_zeros(len(values))
    if form.kind == "image" and first == INPUT:
        channels = form.as_images(torch.empty(0, *form.shape)).shape[1]
        low, high = values[:, :channels].amin(1), values[:, channels : 2 * channels].amax(1)
    if last == CLASSES:
        doubt = 1 - values[:, -classes:].amax(1)
    return torch.stack([low, high, doubt], 1)


def other_size(form: InputForm, shape: tuple[int, ...] | None) -> list[str]:
    if form.kind == "tokens" or shape in (None, form.shape):
        return []
    return [
        f"The window's examples have the shape {shape}, and the reference's first {form.shape}."
    ]


@storable
@dataclass(frozen=True)
class Usual:
    """The reference's mean marks, and the variance of its mean doubt."""

    low: float
    high: float
    doubt: float
    doubt_variance: float

    @classmethod
    def of(cls, marks: torch.Tensor) -> "Usual":
        low, high, doubt = marks.mean(0).tolist()
        return cls(low, high, doubt, float(marks[:, 2].var(correction=0)) / len(marks))

    def cautions(self, marks: torch.Tensor, evidence: dict[str, float]) -> list[str]:
        """For a shifted window, with the evidence of each source in running order."""
        window = Usual.of(marks)
        if self._dwarfs(window) or window._dwarfs(self):
            return [
                f"The window's pixels typically run from {window.low:.3g} to {window.high:.3g}, "
                f"and the reference's from {self.low:.3g} to {self.high:.3g}. "
                "Were both scaled in the same way?"
            ]
        early = list(evidence.values())[: max(1, len(evidence) // 2)]
        chance = (window.doubt_variance + self.doubt_variance) ** 0.5
        if (
            window.doubt > max(1.3 * self.doubt, self.doubt + _SURE_GAP * chance)
            and max(early) < _FAINT
        ):
            return [
                f"The inputs look usual, but confidence is {1 - window.doubt:.1%}, against "
                f"{1 - self.doubt:.1%} on the reference. If the network was trained on the "
                "reference, all new data looks shifted: fit on held-out data."
            ]
        return []

    def _dwarfs(self, other: "Usual") -> bool:
        """As levels up to 255 do pixels up to 1, and as normalised pixels do plain ones."""
        span, its_span = self.high - self.low, other.high - other.low
        normalised = other.low >= 0 and self.low < -_WELL_BELOW_ZERO * span
        return its_span > 0 and (span > _OTHER_RANGE * its_span or normalised)
