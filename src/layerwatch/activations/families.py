"""One adapter for each family of model: where a request enters it, and which layers it reaches."""

import math
from collections.abc import Container
from dataclasses import dataclass
from typing import Any, ClassVar

from torch import nn

from layerwatch.activations.stand_in import StandIn
from layerwatch.errors import InputError
from layerwatch.inputs.batch import REAL
from layerwatch.inputs.layout import NARROWEST_EMBEDDING
from layerwatch.inputs.padding import Padding


@dataclass(frozen=True)
class Family:
    """A plain model, for which one call is one batch of examples."""

    model: Any

    # Whether a batch is a list of examples, which may differ in size.
    takes_lists: ClassVar[bool] = False

    def recognises(self) -> bool:
        return True

    def entry(self, inputs: Container[str]) -> Any:
        """The module that takes these inputs."""
        return self.model

    @property
    def body(self) -> list[nn.Module]:
        """The only parts worth reading, if the rest depends on more than the example."""
        return []

    def body_call(self) -> Any:
        """What runs the body alone, from the model's own inputs."""
        return self.body[0]

    def own_padding(self, main: str) -> Padding | None:
        """For a model that pads its inputs by itself."""
        return None

    def own_kind(self, shape: tuple[int, ...]) -> str | None:
        """The kind of inputs with this shape, if the family tells it."""
        return None

    @property
    def generates(self) -> bool:
        return hasattr(self.model, "can_generate") and bool(self.model.can_generate())


class EncoderDecoder(Family):
    """The decoder runs once for each token that it writes, so the encoder alone is read."""

    def recognises(self) -> bool:
        return getattr(getattr(self.model, "config", None), "is_encoder_decoder", False)

    def entry(self, inputs: Container[str]) -> Any:
        whole = "decoder_input_ids" in inputs or ("pixel_values" in inputs and not self.generates)
        return self.model if whole else self.model.get_encoder()


class LanguageModel(Family):
    """Its head is as wide as the vocabulary, and `generate` runs it on the last token only."""

    def recognises(self) -> bool:
        return self.generates and getattr(self.model, "base_model", self.model) is not self.model

    @property
    def body(self) -> list[nn.Module]:
        return [self.model.base_model]


class ObjectDetector(Family):
    """torchvision's detectors. After the backbone, a row is a proposal and not an image."""

    takes_lists = True

    def recognises(self) -> bool:
        resizes = hasattr(getattr(self.model, "transform", None), "batch_images")
        return resizes and hasattr(self.model, "backbone")

    @property
    def body(self) -> list[nn.Module]:
        return [self.model.transform, self.model.backbone]

    def body_call(self) -> Any:
        return lambda images: self.model.backbone(self.model.transform(images)[0].tensors)

    def own_padding(self, main: str) -> Padding:
        return Padding(main, REAL, (2, 3), felt=True, source="transform")


class DataAlone(Family):
    def recognises(self) -> bool:
        return isinstance(self.model, StandIn)

    def own_kind(self, shape: tuple[int, ...]) -> str:
        if len(shape) > 1:
            raise InputError(
                f"Examples of the shape {shape} need a model. Without one, give a table or "
                "embeddings, with one row for each example."
            )
        return "embedding" if math.prod(shape) >= NARROWEST_EMBEDDING else "table"


# A new family needs one entry here. The first that recognises the model is taken.
FAMILIES = EncoderDecoder, LanguageModel, ObjectDetector, DataAlone, Family


def family_of(model: nn.Module) -> Family:
    return next(one for one in (family(model) for family in FAMILIES) if one.recognises())
