"""Find out, by two small forward passes, what padding does to a model."""

from dataclasses import replace
from typing import Any

import torch

from layerwatch.activations.network import ModelError, Network
from layerwatch.activations.survey import Survey
from layerwatch.activations.taps import main_tensor
from layerwatch.inputs.batch import MASK, Batch
from layerwatch.inputs.form import InputForm
from layerwatch.inputs.padding import Padding


def find_padding(network: Network, form: InputForm, found: Survey, probe: Batch) -> Padding | None:
    """None if the inputs have no padding, or if the model takes only one size."""
    layers = list(dict.fromkeys(tap.layer for tap in found.taps))
    if own := network.family.own_padding(form.main):
        return replace(own, following=layers)
    optional = [] if network.forward else network.parameters(form.ranks)
    padding = Padding.among(probe.tensors, form.main, optional)
    if padding is None or form.kind.has_columns:
        return None
    plain = next(padding.trimmed(probe.take(torch.zeros(2, dtype=torch.long))))

    def run(batch: Batch) -> tuple[dict[str, torch.Size], torch.Tensor | None]:
        shapes = {}

        def note(layer: str, output: Any) -> None:
            if tensor := main_tensor(output):
                shapes[layer] = tensor[0].shape

        with network.undisturbed(seed=0):
            output = main_tensor(network.run(network.place(batch), form.time_first, layers, note))
        return shapes, output[0].float() if output else None

    try:
        short, before = run(plain)
        long, after = run(replace(plain, tensors=padding.widened(plain.tensors)))
    except ModelError:
        return None
    if form.kind.has_tokens and padding.key == MASK:  # Its layers have one position a token.
        return padding
    same = (
        before is not None
        and after is not None
        and before.shape == after.shape
        and torch.allclose(before, after, rtol=1e-4, atol=1e-5)
    )
    following = [name for name in layers if short.get(name) != long.get(name)]
    return replace(padding, felt=not same, following=following)
