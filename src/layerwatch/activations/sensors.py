"""What every set of sensors offers."""

from collections.abc import Iterable, Sequence
from typing import Protocol

import numpy as np
import torch

from layerwatch.activations.network import Network
from layerwatch.errors import RowError
from layerwatch.inputs.batch import Batch
from layerwatch.inputs.form import InputForm, first_not_finite

INPUT = "(input)"
CLASSES = "(classes)"
# What the model said, if it is no softmax that can be read whole. Only estimates use it.
ANSWERS = "(answers)"


class Sensors(Protocol):
    """Numbers read from one forward pass, in consecutive runs that each have a source."""

    @property
    def sources(self) -> list[tuple[str, int]]:
        """The name and width of each run."""

    def measure(
        self, network: Network, form: InputForm, inputs: dict[str, torch.Tensor]
    ) -> torch.Tensor:
        """A float32 tensor of shape (examples, sensors)."""


def read(sensors: Sensors, network: Network, form: InputForm, batch: Batch) -> torch.Tensor:
    """One row of sensor values, on the CPU, for each row of the batch."""
    values = sensors.measure(network, form, network.place(batch)).cpu()
    return values.mean(0, keepdim=True) if batch.in_pieces else values


def side_by_side(runs: Sequence[torch.Tensor]) -> torch.Tensor:
    """The layers of a large model may lie on several devices."""
    return torch.cat([run.to(runs[0].device) for run in runs], 1)


def runs_of(widths: Iterable[tuple[str, int]], start: int = 0) -> dict[str, slice]:
    """The columns of consecutive runs, by name."""
    runs = {}
    for name, width in widths:
        runs[name], start = slice(start, start + width), start + width
    return runs


def source_names(sensors: Sensors) -> np.ndarray:
    """The source of each column."""
    return np.repeat([name for name, _ in sensors.sources], [n for _, n in sensors.sources])


def require_finite(sensors: Sensors, values: torch.Tensor, rows: torch.Tensor) -> None:
    """Name the first row and layer with NaN or infinity."""
    if (index := first_not_finite(values)) is not None:
        source = str(source_names(sensors)[~values[index].isfinite().numpy()][0])
        raise RowError(rows[index], f"gives NaN or infinity in {source!r}.")
