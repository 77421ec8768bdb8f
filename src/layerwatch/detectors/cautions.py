"""Name the mistakes that look like a shift."""

from dataclasses import dataclass

import torch

from layerwatch.activations.channel_summaries import CLASSES, INPUT
from layerwatch.activations.form import InputForm
from layerwatch.activations.sensors import Sensors
from layerwatch.files.archive import storable

_OTHER_RANGE = 20
_SURE_GAP = 3
_FAINT = 2


def marks(form: InputForm, sensors: Sensors, values: torch.Tensor) -> torch.Tensor:
    """Each example's range of pixels, and the model's doubt. Either is 0 where there is none."""
    (first, _), (last, classes) = sensors.sources[0], sensors.sources[-1]
    span = doubt = values.new_zeros(len(values))
    if form.kind == "image" and first == INPUT:
        channels = form.as_images(torch.empty(0, *form.shape)).shape[1]
        span = values[:, channels : 2 * channels].amax(1) - values[:, :channels].amin(1)
    if last == CLASSES:
        doubt = 1 - values[:, -classes:].amax(1)
    return torch.stack([span, doubt], 1)


@storable
@dataclass(frozen=True)
class Usual:
    """The reference's mean marks, and the variance of its mean doubt."""

    span: float
    doubt: float
    doubt_variance: float

    @classmethod
    def of(cls, marks: torch.Tensor) -> "Usual":
        span, doubt = marks.mean(0).tolist()
        return cls(span, doubt, float(marks[:, 1].var(correction=0)) / len(marks))

    def cautions(self, marks: torch.Tensor, evidence: dict[str, float]) -> list[str]:
        """For a shifted window, with the evidence of each source in running order."""
        window = Usual.of(marks)
        if (
            min(window.span, self.span) > 0
            and not 1 / _OTHER_RANGE < window.span / self.span < _OTHER_RANGE
        ):
            return [
                f"The window's pixels span {window.span:.3g}, and the reference's {self.span:.3g}. "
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
