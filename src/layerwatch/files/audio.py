"""Read sound files."""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import soundfile

from layerwatch.errors import FileError

AUDIO_SUFFIXES = {".wav", ".flac", ".ogg", ".opus", ".mp3", ".aif", ".aiff"}

_MOST_SECONDS = 30


class Clip(NamedTuple):
    """One channel's `samples`, from -1 to 1, and their `rate` in a second."""

    samples: np.ndarray
    rate: int

    def at_rate(self, rate: int | None) -> np.ndarray:
        from scipy.signal import resample_poly  # Slow to import, and seldom needed.

        if rate is None or rate == self.rate:
            return self.samples
        common = math.gcd(rate, self.rate)
        return np.asarray(resample_poly(self.samples, rate // common, self.rate // common), "f4")


def is_audio(path: Path) -> bool:
    return path.suffix.lower() in AUDIO_SUFFIXES


def read_clip(path: Path) -> Clip:
    """Its first 30 seconds, with the channels averaged."""
    try:
        with soundfile.SoundFile(path) as file:
            frames = file.read(_MOST_SECONDS * file.samplerate, "float32", always_2d=True)
            rate = file.samplerate
    except soundfile.SoundFileError as error:
        raise FileError(path, f"cannot be read as sound: {error}") from error
    if not len(frames):
        raise FileError(path, "holds no sound.")
    return Clip(frames.mean(1), rate)


class AudioFiles:
    """Clips, read one at a time, for a model that takes this `rate`, or else the first's."""

    def __init__(self, paths: Sequence[Path], rate: int | None) -> None:
        self._paths, self.rate = paths, rate or read_clip(paths[0]).rate

    def __len__(self) -> int:
        return len(self._paths)

    def __getitem__(self, row: int) -> Clip:
        return read_clip(self._paths[row])
