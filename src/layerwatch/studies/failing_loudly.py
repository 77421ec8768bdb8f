"""The ten image shifts of Rabanser, Günnemann and Lipton (2019)."""

import math
from pathlib import Path

import torch

from layerwatch.corruptions.draws import Draws
from layerwatch.corruptions.images import affine
from layerwatch.files.digests import digest
from layerwatch.files.image_sets import ImageSet, to_bytes, to_unit
from layerwatch.models.image_classifier import ImageClassifier
from layerwatch.storage.archive import load_archive, save_archive
from layerwatch.studies.adversarial import minimal_fgsm
from layerwatch.studies.suite import CLEAN, Shift, Suite

_NOISE = {"s_gn": 1, "m_gn": 10, "l_gn": 100}
# Degrees, translation, zoom, and the axes that are flipped half of the time.
_WARPS = {
    "s_img": (10, 0.05, 0.1, ()),
    "m_img": (40, 0.2, 0.2, (3,)),
    "l_img": (90, 0.4, 0.4, (2, 3)),
}

SHIFTS = [
    *(Shift(name, name, "noise") for name in _NOISE),
    *(Shift(name, name, "geometry") for name in _WARPS),
    Shift("adv", "adv", "noise"),
    Shift("ko", CLEAN, "balance", knock_out=True),
    Shift("m_img+ko", "m_img", "geometry", knock_out=True),
    Shift("oz+m_img", "m_img", "geometry", only_zero=True),
]


def failing_loudly(
    model: ImageClassifier, data: ImageSet, largest_epsilon: float, seed: int, store: Path
) -> Suite:
    """Shift every image once in each way. The attack is stored under a digest of its inputs."""
    draws = Draws(seed)
    unit = to_unit(data.images)
    versions = {CLEAN: data.images}
    for name, deviation in _NOISE.items():
        versions[name] = to_bytes(unit + draws.normal(*unit.shape) * deviation / 255)
    for name, settings in _WARPS.items():
        versions[name] = to_bytes(_warp(unit, draws, *settings))
    made_of = [data.images, data.labels, *model.state_dict().values()]
    path = (
        store / f"fgsm-{digest(f'{largest_epsilon} {model} {model.preparation}', made_of)[:16]}.lw"
    )
    if not path.exists():
        save_archive(path, minimal_fgsm(model, data, largest_epsilon))
    return Suite(versions | {"adv": load_archive(path)}, data.labels, SHIFTS)


def _warp(
    images: torch.Tensor,
    draws: Draws,
    degrees: int,
    move: float,
    zoom: float,
    flips: tuple[int, ...],
) -> torch.Tensor:
    amounts = 2 * draws.uniform(len(images), 5) - 1
    angles = amounts[:, 0] * math.radians(degrees)
    images = affine(images, angles, 1 + zoom * amounts[:, 1:3], move * amounts[:, 3:], "border")
    for axis in flips:
        images = torch.where(draws.chance(images), images.flip(axis), images)
    return images
