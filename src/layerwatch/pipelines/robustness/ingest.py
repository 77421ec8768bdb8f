"""Hold some images out from training."""

from typing import Any

from kedro.pipeline import Node, Pipeline

from layerwatch.files.image_sets import ImageSet


def hold_out(images: ImageSet, settings: dict[str, Any]) -> tuple[ImageSet, ImageSet]:
    """A public set ends with its official test images, so `last` holds those out."""
    count = settings["held_out"]
    if settings["last"]:
        return images[:-count], images[-count:]
    return images.hold_out(count, settings["seed"])


def create_pipeline() -> Pipeline:
    return Pipeline(
        [Node(hold_out, ["source", "params:data"], ["raw_set", "held_out"], name="hold_out")]
    )
