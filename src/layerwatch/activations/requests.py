"""Find the examples in the arguments of a served model's call."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch.nn.utils.rnn import PackedSequence

from layerwatch.activations.arguments import stacked, unpacked
from layerwatch.errors import InputError
from layerwatch.inputs.batch import MASK, PLAIN, REAL, Tensors, place_key
from layerwatch.inputs.form import InputForm


@dataclass
class Generation:
    """One call of `generate`, for so many `prompts`. Only its first forward pass is `read`."""

    prompts: int | None
    mask: torch.Tensor | None
    read: bool = False

    @classmethod
    def of(cls, main: str, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> Generation:
        given = (*arguments[:1], *(keywords.get(key) for key in ("inputs", main, "input_ids")))
        prompts = next((len(one) for one in given if torch.is_tensor(one)), None)
        return cls(prompts, keywords.get(MASK))

    def distinct(self, inputs: Tensors) -> tuple[int, Tensors]:
        """Beams and samples repeat each prompt. Gives how often, and the inputs with their mask."""
        main = inputs[next(iter(inputs))]
        copies = max(1, len(main) // (self.prompts or len(main)))
        if self.mask is None or self.mask.shape[1:] != main.shape[1:]:
            return copies, inputs
        # With a static cache, the model itself gets a mask of another shape.
        return copies, inputs | {MASK: self.mask.to(main.device).repeat_interleave(copies, 0)}


def goes_on(keywords: Mapping[str, Any]) -> bool:
    """Whether a call continues a text that the model has in its cache."""
    cache = keywords.get("past_key_values")
    return cache is not None and bool(cache.get_seq_length())


def request_inputs(
    form: InputForm, parameters: Sequence[str], arguments: tuple[Any, ...], keywords: dict[str, Any]
) -> Tensors:
    """The main input first, then those that the sensors need, with examples along axis 0."""
    given = dict(zip(parameters, arguments, strict=False)) | keywords
    first = given.get(parameters[0], next(iter(given.values()), None))
    named: Mapping[str, Any] = first if isinstance(first, Mapping) else given
    if isinstance(first, PackedSequence):
        named = unpacked(first)
    elif place_key(0) in form.ranks:
        placed = first if isinstance(first, list | tuple) else arguments
        named = {place_key(at): one for at, one in enumerate(placed)}
    elif form.main == PLAIN:
        named = given | (stacked(first) if isinstance(first, list | tuple) else {PLAIN: first})
    for key in (form.main, *form.others):
        if not torch.is_tensor(named.get(key)):
            raise InputError(f"The model was called without a tensor as {key or 'its input'}.")
    masks = (REAL, form.padding.key) if form.padding else (MASK,)
    keys = [form.main, *form.others, *(key for key in masks if torch.is_tensor(named.get(key)))]
    inputs = {key: named[key] for key in keys if key != MASK or named[key].ndim <= 2}
    if inputs[form.main].ndim == form.ranks[form.main]:
        inputs = {key: tensor[None] for key, tensor in inputs.items()}
    elif form.time_first:
        inputs = {key: x.transpose(0, 1) if x.ndim > 1 else x for key, x in inputs.items()}
    if MASK in form.ranks and MASK not in inputs and form.kind.has_tokens:
        inputs[MASK] = torch.ones_like(inputs[form.main])
    return form.marked(inputs)
