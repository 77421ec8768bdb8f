"""Reduce one example's sensors to a few scores and a few coordinates."""

from dataclasses import dataclass

import torch

from layerwatch.activations.channel_summaries import CLASSES, INPUT
from layerwatch.detectors.default.recognizer import Recognizer
from layerwatch.detectors.default.whitening import Whitening, soften
from layerwatch.files.archive import storable

_RECOGNIZED_AXES = 64
_LAYER_COORDINATES = 192
_OTHER_COORDINATES = 192


@storable
@dataclass(frozen=True)
class Scorer:
    """Evidence has three runs of columns: log odds, log distances, then coordinates."""

    whitenings: dict[str, Whitening]
    recognizer: Recognizer | None

    @property
    def odds_width(self) -> int:
        return 1 + len(self.recognizer.corruptions) if self.recognizer else 0

    @property
    def measured(self) -> list[str]:
        """The sources that get a distance. The softmax gives only coordinates."""
        return [name for name in self.whitenings if name != CLASSES]

    @property
    def coordinate_widths(self) -> dict[str, int]:
        layers = max(1, len(self.whitenings.keys() - {INPUT, CLASSES}))
        of_layer = max(16, _LAYER_COORDINATES // layers)
        return {
            name: min(
                len(whitening.mean), _OTHER_COORDINATES if name in (INPUT, CLASSES) else of_layer
            )
            for name, whitening in self.whitenings.items()
        }

    def features(self, values: torch.Tensor) -> torch.Tensor:
        """What the recognizer learns from."""
        return self._whiten(values)[0]

    def evidence(self, values: torch.Tensor) -> torch.Tensor:
        return self.describe(values)[1]

    def describe(self, values: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        """The features and the evidence."""
        features, distances, coordinates = self._whiten(values)
        odds = self.recognizer.log_odds(features) if self.recognizer else features[:, :0]
        # Rounding keeps equal examples tied, though arithmetic varies with the batch's size.
        fine = (torch.cat([distances, coordinates], 1) * 256).round() / 256
        return features, torch.cat([(odds * 32).round() / 32, fine], 1)

    def _whiten(self, values: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor, torch.Tensor]:
        features, distances, coordinates = [], [], []
        runs = values.split([len(whitening.mean) for whitening in self.whitenings.values()], 1)
        widths = self.coordinate_widths
        for (name, whitening), run in zip(self.whitenings.items(), runs, strict=True):
            standard = whitening.standardize(run)
            white = standard @ whitening.axes
            distance = (white.square().mean(1, keepdim=True) + 0.01).log()
            features += [white, standard] if name == INPUT else [white[:, :_RECOGNIZED_AXES]]
            features.append(3 * distance)
            distances.append(distance[:, :0] if name == CLASSES else distance)
            coordinates.append(white[:, : widths[name]])
        return (
            soften(torch.cat(features, 1), 4),
            torch.cat(distances, 1),
            soften(torch.cat(coordinates, 1), 8),
        )
