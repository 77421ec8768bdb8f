"""The thesis method's sensors: single outputs sampled from all layers."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import torch

from layerwatch.activations.network import Network
from layerwatch.activations.sensors import side_by_side
from layerwatch.activations.taps import Tap, read_taps
from layerwatch.errors import InputError
from layerwatch.inputs.form import InputForm


@dataclass(frozen=True)
class SampledOutputs:
    """For each tap, the positions of its sensors in one example's flattened output."""

    taps: list[Tap]
    positions: list[torch.Tensor]

    @classmethod
    def plan(
        cls, taps: Sequence[Tap], count: int | None, seed: int, by_channel: bool = False
    ) -> SampledOutputs:
        """Share `count` sensors evenly among the taps, or take every output for None."""
        generator = torch.Generator().manual_seed(seed)
        sizes = [tap.channels if by_channel else math.prod(tap.shape) for tap in taps]
        share = max(sizes) if count is None else math.ceil(count / len(taps))
        drawn = [torch.randperm(size, generator=generator)[:share].sort().values for size in sizes]
        return cls(list(taps), drawn)

    @property
    def sources(self) -> list[tuple[str, int]]:
        return [(tap.layer, len(at)) for tap, at in zip(self.taps, self.positions, strict=True)]

    def keep(self, columns: torch.Tensor) -> SampledOutputs:
        """Only the sensors at the given ascending columns."""
        chosen = torch.zeros(sum(map(len, self.positions)), dtype=torch.bool)
        chosen[columns] = True
        marks = chosen.split([len(at) for at in self.positions])
        used = [index for index, mark in enumerate(marks) if mark.any()]
        positions = [self.positions[index][marks[index]] for index in used]
        return SampledOutputs([self.taps[index] for index in used], positions)

    def measure(
        self, network: Network, form: InputForm, inputs: dict[str, torch.Tensor]
    ) -> torch.Tensor:
        def pick(index: int, output: torch.Tensor, mask: torch.Tensor | None) -> torch.Tensor:
            tap = self.taps[index]
            if output.shape[1:] != tap.shape:
                raise InputError(
                    f"ks_boost needs inputs of one size, but layer {tap.layer!r} gave the shapes "
                    f"{tap.shape} and {tuple(output.shape[1:])}. Use the default method."
                )
            at = torch.unravel_index(self.positions[index].to(output.device), tap.shape)
            return output.movedim(0, -1)[at].T.float()

        return side_by_side(read_taps(network, form, inputs, self.taps, pick))
