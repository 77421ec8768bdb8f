"""What checks and retraining need to know of images, of text or of a user's own data."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar, Protocol

import pandas as pd
import torch

from layerwatch.detectors.fitted import FittedDetector
from layerwatch.robustness.cleaning.changes import Changes

# What a version's own tables call its network.
NETWORK = "network"

# An ImageSet, a TextSet or OwnExamples: all have a length, take rows, join and give fingerprints.
Examples = Any
Weights = dict[str, torch.Tensor]


@dataclass(frozen=True)
class Original:
    """The first network, and old data in three parts that share no example.

    A network that was `trained_elsewhere` has learnt from other data than `training`. The user may
    have a `detector` for it already.
    """

    weights: Weights
    training: Examples
    gate: Examples
    reference: Examples
    trained_elsewhere: bool = False
    detector: FittedDetector | None = None


class Track(Protocol):
    # Whether a check's state keeps a sample of the traffic. If not, its files are read again.
    stores_traffic: ClassVar[bool]

    @property
    def detector_settings(self) -> dict[str, Any]: ...

    def original(self) -> Original: ...

    def configured(self) -> dict[str, str]:
        """Digests of what the user has configured, such as the `weights`, which may be replaced."""

    def build(self, weights: Weights) -> Any:
        """An object with the `network`, and the `preparation` of its files."""

    def takes(self, name: str) -> bool:
        """Whether a file of this name holds inputs."""

    def companions(self, name: str) -> list[str]:
        """The other files that a labelled file needs."""

    def read(self, path: Path, name: str, labelled: bool) -> Examples: ...

    def inputs(self, subject: Any, examples: Examples) -> Any: ...

    def details(self, examples: Examples) -> dict[str, Any]:
        """For each example, the `key` that a late label has too.

        It may also have a `name`, a `time` in seconds, a `segment` and a `label`.
        """

    def labels(self, examples: Examples) -> torch.Tensor | None:
        """Classes for estimating accuracy, if every example has one."""

    def require_fitting_labels(self, subject: Any, examples: Examples) -> None:
        """Refuse classes that the network numbers otherwise."""

    def corruptions(self) -> list[str]:
        """A few of each kind, to measure a detector's power with."""

    def corrupt(
        self, examples: Examples, name: str, seed: int, harsh: bool = False
    ) -> Examples: ...

    def quality(self, subject: Any, examples: Examples) -> torch.Tensor:
        """From 0 to 1, for each example."""

    def clean(self, examples: Examples) -> tuple[Examples, Changes]: ...

    def measure(self, subject: Any, examples: Examples) -> dict[str, pd.DataFrame]:
        """The tables that a version's audit rests on."""

    def train(self, weights: Weights, examples: Examples, settings: dict[str, Any]) -> Weights: ...
