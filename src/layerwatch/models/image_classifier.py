"""An image classifier, with the preparation of its pixels."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import torch
from torch import nn

from layerwatch.activations.network import Network
from layerwatch.activations.outputs import (
    ONE_CLASS_EACH,
    Meaning,
    class_logits,
    infer_meaning,
    require_classes,
)
from layerwatch.activations.taps import main_tensor
from layerwatch.files.image_sets import to_unit
from layerwatch.files.preparation import Preparation
from layerwatch.inputs.batch import PLAIN
from layerwatch.models.resnet import Standardize


@dataclass(frozen=True)
class _Prepared:
    images: torch.Tensor
    preparation: Preparation

    def __iter__(self) -> Iterator[torch.Tensor]:
        return (self.preparation.normalize(to_unit(part)) for part in self.images.split(256))


class ImageClassifier(nn.Module):
    """Maps pixels from 0 to 1 to logits. Detectors watch the model inside, as its user would."""

    def __init__(self, model: nn.Module, preparation: Preparation) -> None:
        super().__init__()
        self.model, self.preparation = model.eval(), preparation
        self.meaning: Meaning = "logits"
        self._precision = self.network.precision

    def learn_meaning(self, images: torch.Tensor) -> ImageClassifier:
        """Find out from some 8-bit images what the model returns."""
        network = self.network
        with network.undisturbed(seed=0):
            inputs = {PLAIN: next(iter(self.inputs(images))).to(network.device, network.precision)}
            self.meaning = infer_meaning(network, inputs, False, ONE_CLASS_EACH)
        require_classes(self.meaning, "The image track")
        return self

    @property
    def network(self) -> Network:
        return Network(self.model)

    def inputs(self, images: torch.Tensor) -> Iterable[torch.Tensor]:
        """Batches of 8-bit images as the model takes them."""
        return _Prepared(images, self.preparation)

    def as_classifier(self) -> nn.Module:
        """The same function in plain layers where that is possible, so that it can be traced."""
        if hasattr(self.model, "config"):  # Hugging Face wraps its logits.
            return self
        steps = self.preparation
        if set(steps.mean) == {0} and set(steps.deviation) == {1}:
            return self.model
        standardize = Standardize(torch.tensor(steps.mean), torch.tensor(steps.deviation))
        return nn.Sequential(standardize.to(self.network.device), self.model)

    def forward(self, images: torch.Tensor) -> torch.Tensor:
        found = main_tensor(self.model(self.preparation.normalize(images).to(self._precision)))
        assert found is not None
        return class_logits(self.meaning, found[0].float())
