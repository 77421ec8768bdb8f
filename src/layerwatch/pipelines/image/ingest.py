"""Pool the images, and hold some out from training."""

from typing import Any

from kedro.pipeline import Node, Pipeline

from layerwatch.files.image_sets import ImageSet


def hold_out(images: ImageSet, settings: dict[str, Any]) -> tuple[ImageSet, ImageSet]:
    return images.hold_out(settings["held_out"] or len(images), settings["seed"])


def create_pipeline() -> Pipeline:
    return Pipeline(
        [Node(hold_out, ["source", "params:data"], ["training_set", "held_out"], name="hold_out")]
    )
