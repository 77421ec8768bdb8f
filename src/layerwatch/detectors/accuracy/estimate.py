"""An estimate of a model's quality, and whether the loss matters."""

from dataclasses import dataclass

from layerwatch.errors import InputError

TOLERANCE = 0.02
ACCURACY, MEAN_ABSOLUTE_ERROR = "accuracy", "mean absolute error"


@dataclass(frozen=True)
class AccuracyEstimate:
    """How well the model does on some examples, estimated without their labels.

    Attributes:
        value: The estimate. For a multi-label model, the accuracy counts each label's decision.
        low: The lower end of an interval that is meant to hold the truth nine times in ten.
        high: Its upper end.
        reference: The same figure, counted on the reference's labels.
        harmful: Whether there is a shift that costs more than the tolerance. It is None in doubt:
            if the loss is too near the tolerance to tell, or if the interval allows a large one.
        metric: `accuracy`, or for a regression `mean absolute error`.
        f1: The estimated F1: of class 1 if there are two, the mean over classes if there are more,
            and over all decisions for a multi-label model. None for a regression.
        reference_f1: The same, counted on the reference's labels.
    """

    value: float
    low: float
    high: float
    reference: float
    harmful: bool | None
    metric: str = ACCURACY
    f1: float | None = None
    reference_f1: float | None = None

    @property
    def loss(self) -> float:
        """How much worse than on the reference: the fall of accuracy, or the rise of error."""
        return (self.reference - self.value) * (1 if self.metric == ACCURACY else -1)

    def of(self, metric: str) -> float | None:
        """The value, if it is of that metric."""
        return self.value if self.metric == metric else None

    def __str__(self) -> str:
        verdict = {True: "harmful", False: "harmless", None: "may be harmful"}[self.harmful]
        form = ".1%" if self.metric == ACCURACY else ".3g"
        return (
            f"{self.value:{form}} ({self.low:{form}} to {self.high:{form}}), "
            f"against {self.reference:{form}} on the reference: {verdict}"
        )


def require_tolerance(tolerance: float) -> float:
    if not 0 <= tolerance < 1:
        raise InputError(
            f"tolerance is a loss of accuracy from 0 to below 1, not {tolerance}. "
            "For 2 points, write 0.02."
        )
    return tolerance
