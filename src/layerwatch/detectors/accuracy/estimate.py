"""An estimate of accuracy, and whether the loss matters."""

from dataclasses import dataclass

from layerwatch.errors import InputError

TOLERANCE = 0.02


@dataclass(frozen=True)
class AccuracyEstimate:
    """`low` to `high` is meant to hold the true accuracy on those examples nine times in ten.

    `harmful` means that there is a shift, and that it costs more than the tolerance.
    """

    value: float
    low: float
    high: float
    reference: float
    harmful: bool

    @property
    def loss(self) -> float:
        return self.reference - self.value

    def __str__(self) -> str:
        verdict = "harmful" if self.harmful else "harmless"
        return (
            f"{self.value:.1%} ({self.low:.1%} to {self.high:.1%}), "
            f"against {self.reference:.1%} on the reference: {verdict}"
        )


def require_tolerance(tolerance: float) -> float:
    if not 0 <= tolerance < 1:
        raise InputError(
            f"tolerance is a loss of accuracy from 0 to below 1, not {tolerance}. "
            "For 2 points, write 0.02."
        )
    return tolerance
