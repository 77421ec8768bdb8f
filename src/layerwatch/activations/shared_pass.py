"""Let several sets of sensors read one forward pass."""

from collections.abc import Iterable, Sequence
from typing import Any

import torch
from torch.utils._pytree import tree_map_only

from layerwatch.activations.network import Listener, Network
from layerwatch.activations.sensors import Sensors, read
from layerwatch.inputs.batch import Batch
from layerwatch.inputs.form import InputForm


class SharedPass(Network):
    """Replays a batch's pass. Sensors that change the inputs first, as ODIN does, run their own."""

    def __init__(self, network: Network, sensors: Sequence[Sensors]) -> None:
        vars(self).update(vars(network))
        self._sensors = sensors
        self._heard = {name for one in sensors for name, _ in one.sources} & self.layers.keys()
        self._inputs: dict[str, torch.Tensor] = {}
        self._calls: list[tuple[str, Any]] = []

    def read(self, form: InputForm, batch: Batch) -> tuple[torch.Tensor, list[torch.Tensor]]:
        """The batch's rows, and the values of each set of sensors."""
        self._inputs, self._calls = super().place(batch), []
        return batch.rows, [read(one, self, form, batch) for one in self._sensors]

    def place(self, batch: Batch) -> dict[str, torch.Tensor]:
        return self._inputs

    def run(
        self,
        inputs: dict[str, torch.Tensor],
        time_first: bool = False,
        layers: Iterable[str] = (),
        listener: Listener = lambda name, output: None,
    ) -> Any:
        if inputs is not self._inputs:
            return super().run(_copy(inputs), time_first, layers, listener)
        if not self._calls:
            super().run(_copy(inputs), time_first, self._heard, self._record)
        for name, output in self._calls:
            listener(name, output)
        return self._calls[-1][1]

    def _record(self, name: str, output: Any) -> None:
        self._calls.append((name, _copy(output)))


def _copy(tensors: Any) -> Any:
    """A later layer may overwrite what an earlier one gave."""
    return tree_map_only(torch.Tensor, torch.clone, tensors)
