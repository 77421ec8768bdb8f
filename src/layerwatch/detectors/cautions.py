"""Name the mistakes that look like a shift."""

from dataclasses import dataclass

import torch

from layerwatch.activations.sensors import CLASSES, INPUT, Sensors, runs_of
from layerwatch.inputs.form import InputForm

_OTHER_RANGE = 20
_WELL_BELOW_ZERO = 0.2
_SURE_GAP = 3
_FAINT = 2


def example_levels(form: InputForm, sensors: Sensors, values: torch.Tensor) -> torch.Tensor:
    """Each example's lowest and highest value, and the model's doubt; 0 where there is none."""
    runs, zeros = runs_of(sensors.sources), values.new_zeros(len(values), 2)
    extremes = form.kind.value_range(values[:, runs[INPUT]]) if INPUT in runs else zeros
    doubt = 1 - values[:, runs[CLASSES]].amax(1) if CLASSES in runs else zeros[:, 0]
    return torch.column_stack([extremes, doubt])


@dataclass(frozen=True)
class Levels:
    """The means of `example_levels`, and the variance of the mean doubt."""

    low: float
    high: float
    doubt: float
    doubt_variance: float

    @classmethod
    def of(cls, levels: torch.Tensor) -> Levels:
        low, high, doubt = levels.mean(0).tolist()
        return cls(low, high, doubt, float(levels[:, 2].var(correction=0)) / len(levels))

    def cautions(self, window: Levels, evidence: dict[str, float]) -> list[str]:
        """For a shifted window, with the evidence of each source in running order."""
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

    def _dwarfs(self, other: Levels) -> bool:
        """As levels up to 255 do pixels up to 1, and as normalised pixels do plain ones."""
        span, its_span = self.high - self.low, other.high - other.low
        normalised = other.low >= 0 and self.low < -_WELL_BELOW_ZERO * span
        return its_span > 0 and (span > _OTHER_RANGE * its_span or normalised)
