"""What a monitor knows when it finds a shift."""

from dataclasses import dataclass, field

import numpy as np

from layerwatch.detectors.accuracy.estimate import AccuracyEstimate


@dataclass(frozen=True, eq=False)
class Alarm:
    """Examples are counted from 0, over all that passed the model under this monitor.

    Attributes:
        at: The example that settled it.
        began: Where the shift probably began.
        layers: Each layer's evidence since then, as in a `Result`.
        suspects: The most suspect examples since then, worst first.
        previews: An image or a text for each suspect.
        accuracy: On the examples since then, for a detector fitted with labels.
    """

    at: int
    began: int
    layers: dict[str, float]
    input_evidence: float | None
    resembles: str | None
    suspects: list[int]
    accuracy: AccuracyEstimate | None
    previews: list[np.ndarray | str] = field(repr=False)

    def __str__(self) -> str:
        felt = ", ".join(sorted(self.layers, key=lambda name: -self.layers[name])[:3])
        like = f", like {self.resembles}" if self.resembles else ""
        return f"Shift at example {self.at:,}, since about {self.began:,}{like}; felt in {felt}"
