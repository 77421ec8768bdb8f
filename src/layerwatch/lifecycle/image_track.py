"""Checks and retraining for an image classifier."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path, PurePosixPath
from typing import Any, ClassVar

import pandas as pd
import torch

from layerwatch.detectors.accuracy.label_check import require_fitting_labels
from layerwatch.detectors.corrupting import corrupt_images
from layerwatch.errors import InputError, unknown, with_settings
from layerwatch.files.arrays import read_npy, read_npz
from layerwatch.files.image_sets import ImageSet, to_bytes
from layerwatch.files.images import holds_images, is_image, read_image, unit_images
from layerwatch.files.preparation import Preparation
from layerwatch.lifecycle.track import NETWORK, Original, Weights
from layerwatch.lifecycle.versions import weights_digest
from layerwatch.models.image_classifier import ImageClassifier
from layerwatch.models.training import Training, predict
from layerwatch.robustness.classifier import logits_of
from layerwatch.robustness.cleaning.changes import Changes
from layerwatch.robustness.cleaning.images import clean_images
from layerwatch.robustness.hardening import Recipe, harden
from layerwatch.robustness.tables import quick_tables

_UNLABELLED = -1


@dataclass
class ImageTrack:
    """The pipeline supplies the data's two parts, the first weights and a way to build on them."""

    stores_traffic: ClassVar[bool] = True

    split: Callable[[], tuple[ImageSet, ImageSet]]
    first_weights: Callable[[ImageSet], Weights]
    build_on: Callable[[Weights, ImageSet], ImageClassifier]
    detector_settings: dict[str, Any]
    classes: Callable[[], list[Any] | None] = list
    own_model: bool = False
    device: str = "auto"

    @cached_property
    def _parts(self) -> tuple[ImageSet, ImageSet]:
        return self.split()

    def original(self) -> Original:
        training, held_out = self._parts
        weights = self.first_weights(training)
        elsewhere = self.own_model or not len(training)
        if not len(training):
            training, held_out = held_out[::3], ImageSet.join([held_out[1::3], held_out[2::3]])
        return Original(weights, training, held_out[::2], held_out[1::2], elsewhere)

    def configured(self) -> dict[str, str]:
        if not self.own_model:  # The pipeline's own network follows from the data.
            return {}
        no_images = ImageSet(torch.empty(0), torch.empty(0))
        return {"weights": weights_digest(self.first_weights(no_images))}

    def build(self, weights: Weights) -> ImageClassifier:
        return self.build_on(weights, self._parts[1])

    def takes(self, name: str) -> bool:
        return is_image(Path(name)) or name.lower().endswith((".npz", ".npy"))

    def companions(self, name: str) -> list[str]:
        return []

    def read(self, path: Path, name: str, labelled: bool) -> ImageSet:
        """Images are brought to the size and channels of the original ones."""
        if is_image(path):
            pixels = read_image(path)[None]
            labels = [self._class_of(name)] if labelled else None
        else:
            is_plain = name.lower().endswith(".npy")
            pixels, listed = (read_npy(path), None) if is_plain else read_npz(path)
            labels = None if listed is None else listed.tolist()
            if not holds_images(pixels) or (labelled and len(labels or ()) != len(pixels)):
                raise InputError(f"{name} must hold uint8 `images`{', with `labels`' * labelled}.")
        shape = channels, height, width = self._parts[1].images.shape[1:]
        images = unit_images(pixels, Preparation(height if height == width else None, channels))
        if images.shape[1:] != shape or not images.isfinite().all():
            raise InputError(f"{name} must hold finite pixels of the shape {tuple(shape)}.")
        if not labelled:
            return ImageSet(to_bytes(images), torch.full((len(images),), _UNLABELLED))
        if odd := set(labels or ()) - set(range(self._class_count)):
            raise InputError(f"{name} has the label {odd.pop()!r}, which is not a class.")
        return ImageSet(to_bytes(images), torch.tensor(labels, dtype=torch.long))

    @cached_property
    def _class_count(self) -> int:
        return 1 + int(torch.cat([part.labels for part in self._parts]).max())

    @cached_property
    def _class_names(self) -> list[str]:
        return [str(one).casefold() for one in self.classes() or range(self._class_count)]

    def _class_of(self, name: str) -> int:
        """The nearest folder above the image that is named after a class."""
        names = self._class_names
        folders = [folder.strip().casefold() for folder in PurePosixPath(name).parent.parts]
        for known in names, [str(number) for number in range(self._class_count)]:
            for folder in reversed(folders):
                if folder in known:
                    return known.index(folder)
        raise unknown("class folder", "/".join(folders), names)

    def inputs(self, subject: ImageClassifier, examples: ImageSet) -> Any:
        return subject.inputs(examples.images)

    def details(self, examples: ImageSet) -> dict[str, Any]:
        return {"key": examples.fingerprints().numpy()}

    def labels(self, examples: ImageSet) -> torch.Tensor | None:
        return None if _UNLABELLED in examples.labels else examples.labels

    def require_fitting_labels(self, subject: ImageClassifier, examples: ImageSet) -> None:
        require_fitting_labels(examples.labels, logits_of(subject, examples.images).softmax(1))

    def corruptions(self) -> list[str]:
        return ["noise", "blur", "warp", "exposure", "occlusion"]

    def corrupt(self, examples: ImageSet, name: str, seed: int, harsh: bool = False) -> ImageSet:
        return replace(examples, images=corrupt_images(examples.images, name, seed, harsh))

    def quality(self, subject: ImageClassifier, examples: ImageSet) -> torch.Tensor:
        return (predict(subject, examples.images) == examples.labels).double()

    def train(self, weights: Weights, examples: ImageSet, settings: dict[str, Any]) -> Weights:
        subject, settings = self.build(weights), dict(settings)
        if settings.pop("from_scratch", False):
            for layer in subject.modules():
                getattr(layer, "reset_parameters", lambda: None)()
        recipe = with_settings(Recipe, settings.pop("recipe", None) or {})
        if recipe.ramp:
            raise InputError("Retraining keeps the network's layers, so it cannot add a ramp.")
        classifier, adam = subject.as_classifier(), settings.pop("adam", False)
        hardened = harden(classifier, examples, recipe, with_settings(Training, settings), adam)
        classifier.load_state_dict(hardened.state_dict())
        return dict(subject.model.cpu().state_dict())

    def clean(self, examples: ImageSet) -> tuple[ImageSet, Changes]:
        images, labels, changes = clean_images(
            examples.images, examples.labels.tolist(), device=self.device
        )
        return ImageSet(images, torch.tensor(labels, dtype=torch.long)), changes

    def measure(self, subject: ImageClassifier, examples: ImageSet) -> dict[str, pd.DataFrame]:
        return quick_tables(NETWORK, subject.as_classifier(), examples)
