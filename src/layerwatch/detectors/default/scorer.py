"""Reduce one example's sensors to a few scores and a few coordinates."""

from dataclasses import dataclass
from functools import cached_property

import torch

from layerwatch.activations.channel_summaries import ChannelSummaries
from layerwatch.activations.sensors import CLASSES, INPUT, runs_of
from layerwatch.detectors.default.directions import Directions
from layerwatch.detectors.default.novelty import Novelty
from layerwatch.detectors.default.recognizer import Recognizer
from layerwatch.detectors.default.whitening import Whitening, soften
from layerwatch.detectors.method import Description
from layerwatch.inputs.form import cells_in
from layerwatch.statistics.histograms import Bins

_RECOGNIZED_AXES = 64
_LAYER_COORDINATES = 192
_OTHER_COORDINATES = 192


@dataclass(frozen=True)
class EvidenceColumns:
    """The named parts of a row of evidence, which is worked out here and nowhere else.

    First come the `scores`: the log `odds` of any corruption and of each one, the log
    `distances`, and the `novelty`. The whitened `coordinates` of each source follow, then the
    chance of each of the `common_classes`, the bin of each of a table's `cells`, and a text's
    `direction`.
    """

    odds: slice
    distances: slice
    novelty: slice
    scores: slice
    coordinates: slice
    common_classes: slice
    cells: slice
    direction: slice
    distance_of: dict[str, int]
    coordinates_of: dict[str, slice]

    @classmethod
    def of(
        cls, odds: int, novelty: int, widths: dict[str, int], classes: int, cells: int, axes: int
    ) -> EvidenceColumns:
        measured = [name for name in widths if name != CLASSES]  # The softmax has no distance.
        sizes = {"odds": odds, "distances": len(measured), "novelty": novelty}
        sizes |= {"coordinates": sum(widths.values()), "common_classes": classes, "cells": cells}
        parts = runs_of((sizes | {"direction": axes}).items())
        return cls(
            **parts,
            scores=slice(0, parts["novelty"].stop),
            distance_of={name: at for at, name in enumerate(measured, odds)},
            coordinates_of=runs_of(widths.items(), parts["novelty"].stop),
        )

    def means(self, evidence: torch.Tensor) -> torch.Tensor:
        """The distances, and the coordinates of the input and the layers."""
        inner = evidence[:, self.coordinates][:, : self.coordinate_groups["layers"].stop]
        return torch.cat([evidence[:, self.distances], inner], 1)

    @property
    def coordinate_groups(self) -> dict[str, slice]:
        """The input's, the layers' and the classes', counted within `coordinates`."""
        widths = {name: run.stop - run.start for name, run in self.coordinates_of.items()}
        first, last = widths.pop(INPUT, 0), widths.pop(CLASSES, 0)
        return runs_of([("input", first), ("layers", sum(widths.values())), ("classes", last)])


@dataclass(frozen=True)
class Scorer:
    """A table's `cells` are binned. So many of them are `nullable`, as `InputForm` marks them."""

    whitenings: dict[str, Whitening]
    recognizer: Recognizer | None
    novelty: Novelty | None
    common_classes: list[int]
    cells: Bins | None = None
    nullable: int = 0
    directions: Directions | None = None

    @cached_property
    def _coordinate_widths(self) -> dict[str, int]:
        of_layer = max(
            16, _LAYER_COORDINATES // max(1, len(self.whitenings.keys() - {INPUT, CLASSES}))
        )
        return {
            name: min(len(one.mean), _OTHER_COORDINATES if name in (INPUT, CLASSES) else of_layer)
            for name, one in self.whitenings.items()
        }

    @cached_property
    def columns(self) -> EvidenceColumns:
        odds = 1 + len(self.recognizer.corruptions) if self.recognizer else 0
        counts = len(self.common_classes), len(self.cells or ()), len(self.directions or ())
        return EvidenceColumns.of(odds, bool(self.novelty), self._coordinate_widths, *counts)

    def describe(self, sensors: ChannelSummaries, values: torch.Tensor) -> Description:
        """Its `features` are what the recognizer learns from."""
        features, distances, coordinates = self._whiten(values)
        odds = self.recognizer.log_odds(features) if self.recognizer else features[:, :0]
        novelty = self.novelty(sensors, values)[:, None] if self.novelty else features[:, :0]
        common = sensors.outputs(values)[:, self.common_classes]
        # Rounding keeps equal examples tied, though arithmetic varies with the batch's size.
        fine = (torch.cat([distances, novelty, coordinates, common], 1) * 256).round() / 256
        parts = [(odds * 32).round() / 32, fine]
        if self.cells:
            summaries = values[:, : len(self.cells) + self.nullable]
            parts.append(self.cells(cells_in(summaries, self.nullable)).float())
        if self.directions:
            parts.append((self.directions(features) * 256).round() / 256)
        evidence = torch.cat(parts, 1)
        of_input = 2 * len(self.whitenings[INPUT].mean) + 1 if INPUT in self.whitenings else 0
        inner = self.layer_distances(evidence)
        damage = soften(torch.column_stack([novelty / 2, 3 * inner.mean(1)]), 4)
        return Description(evidence, features, features[:, of_input:], inner, damage)

    def layer_distances(self, evidence: torch.Tensor) -> torch.Tensor:
        return evidence[:, [at for name, at in self.columns.distance_of.items() if name != INPUT]]

    def _whiten(self, values: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor, torch.Tensor]:
        features, distances, coordinates = [], [], []
        widths = [len(whitening.mean) for whitening in self.whitenings.values()]
        runs = values[:, : sum(widths)].split(widths, 1)
        for (name, whitening), run in zip(self.whitenings.items(), runs, strict=True):
            standard = whitening.standardize(run)
            white = standard @ whitening.axes
            distance = (white.square().mean(1, keepdim=True) + 0.01).log()
            features += [white, standard] if name == INPUT else [white[:, :_RECOGNIZED_AXES]]
            features.append(3 * distance)
            distances.append(distance[:, :0] if name == CLASSES else distance)
            coordinates.append(white[:, : self._coordinate_widths[name]])
        return (
            soften(torch.cat(features, 1), 4),
            torch.cat(distances, 1),
            soften(torch.cat(coordinates, 1), 8),
        )
