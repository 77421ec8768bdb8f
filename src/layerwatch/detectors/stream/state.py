"""All that a stream's test remembers. It is bounded, and can be saved."""

from dataclasses import dataclass, field

import torch

from layerwatch.detectors.repeats import RecentInputs
from layerwatch.detectors.stream.sequential_test import Guarantee
from layerwatch.detectors.suspects import Suspects
from layerwatch.inputs.batch import Batch
from layerwatch.statistics.sequential import ShiryaevRoberts


@dataclass(frozen=True)
class Episode:
    """An alarm: the `sums` that raised it, and the `readings` and `suspects` since it began."""

    sums: ShiryaevRoberts
    readings: Batch
    suspects: Suspects
    frozen: bool = False


@dataclass(frozen=True)
class Aftermath:
    """A shift that was reported, and may still go on.

    It was last `confirmed` at that position, and has never needed more than `wait` examples for
    that. The next attempt has run `since` a position, unless it is yet to begin. `sample` holds
    the shift's own evidence, which `sums` hold the stream against.
    """

    confirmed: int
    wait: int
    since: int | None = None
    sample: torch.Tensor | None = None
    sums: ShiryaevRoberts | None = None


@dataclass(frozen=True)
class StreamState:
    """Of the `examples` that passed, some were `read`, and those that were no repeats `counted`.

    `recent` holds the latest that counted, and `run_length` was learnt from them. A monitor notes
    its `detector` and `guarantee`, so that it resumes under no others.
    """

    detector: str | None = None
    guarantee: Guarantee | None = None
    sums: ShiryaevRoberts | None = None
    examples: int = 0
    read: int = 0
    counted: int = 0
    last_read: int = -1
    alarms: int = 0
    run_length: float = 1.0
    recent: Batch | None = None
    inputs: RecentInputs = field(default_factory=RecentInputs)
    suspects: Suspects = field(default_factory=Suspects)
    episode: Episode | None = None
    aftermath: Aftermath | None = None
