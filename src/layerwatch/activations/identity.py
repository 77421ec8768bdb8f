"""Tell whether a model is the one that a detector was fitted on."""

from dataclasses import dataclass

import torch

from layerwatch.activations.network import Network, plain_name
from layerwatch.activations.offloading import whole_state
from layerwatch.errors import InputError
from layerwatch.files.digests import digest

_PACKED = "_packed_params._packed_params"


@dataclass(frozen=True)
class Identity:
    """The model's class, each weight's shape and digest, and the types of its torch.nn layers."""

    name: str
    weights: dict[str, tuple[str, str]]
    layers: dict[str, str]

    @classmethod
    def of(cls, network: Network) -> Identity:
        weights = {
            plain_name(name): (f"{tuple(tensor.shape)} {tensor.dtype}", _weight_digest(tensor))
            for name, entry in whole_state(network.model)
            for tensor in (entry[:1] if isinstance(entry, tuple) else [entry])
            if isinstance(tensor, torch.Tensor)
        }
        # Other libraries rename their classes between releases, so only torch's are compared.
        layers = {
            name: type(module).__name__
            for name, module in network.layers.items()
            if type(module).__module__.startswith("torch.nn.")
        }
        return cls(type(network.model).__name__, weights, layers)

    def require(self, network: Network) -> None:
        """Refuse any other network, naming the first difference."""
        other = Identity.of(network)
        # Format 1 knew nothing of the packed weights of quantised layers.
        shapes = {k: x for k, x in other._shapes.items() if k in self.weights or _PACKED not in k}
        pairs = (self._shapes, shapes), (self.layers, other.layers)
        for fitted, given in pairs:
            for name in fitted | given:
                if fitted.get(name) != given.get(name):
                    raise InputError(
                        f"The detector was fitted on a different network ({self.name}) than this "
                        f"{other.name}: {name} was {fitted.get(name, 'absent')}, "
                        f"and is {given.get(name, 'absent')}."
                    )
        changed = [name for name in self.weights if self.weights[name] != other.weights[name]]
        if changed:
            raise InputError(
                f"The detector was fitted on different weights of {self.name}: {len(changed)} "
                f"tensors differ, first {changed[0]}. Use the original weights, or fit again."
            )

    @property
    def _shapes(self) -> dict[str, str]:
        return {name: shape for name, (shape, _) in self.weights.items()}


def _weight_digest(tensor: torch.Tensor) -> str:
    return digest("", [tensor.dequantize() if tensor.is_quantized else tensor])[:16]


def weight_versions(network: Network) -> list[tuple[int, int]]:
    """A cheap value that changes when the weights are trained, loaded or replaced."""
    return [
        (weight.data_ptr(), 0 if weight.is_inference() else weight._version)
        for weight in network.model.parameters()
    ]
