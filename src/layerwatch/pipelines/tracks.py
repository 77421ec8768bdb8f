"""Build what checks and retraining work on, from the pipelines' own nodes and configuration."""

from functools import cache, partial
from typing import Any

from layerwatch.errors import unknown
from layerwatch.lifecycle.image_track import ImageTrack
from layerwatch.lifecycle.retraining import Retraining
from layerwatch.lifecycle.settings import Lifecycle
from layerwatch.lifecycle.text_track import TextTrack
from layerwatch.lifecycle.track import Track
from layerwatch.pipelines.image import nodes
from layerwatch.pipelines.translation.nodes import build_network, obtain_checkpoint


def open_track(context: Any, name: str) -> Retraining:
    """`context` is Kedro's. Nothing is loaded until it is needed."""
    if name not in context.params["lifecycle"]:
        raise unknown("track", name, context.params["lifecycle"])
    settings, own = dict(context.params["lifecycle"][name]), context.params[name]
    source, device = context.catalog.get(f"{name}.source"), context.params["device"]
    track: Track
    if name == "image":
        chosen = {"model": own["model"], "device": device}
        track = ImageTrack(
            lambda: nodes.hold_out(source.load(), own["data"]),
            partial(nodes.obtain_weights, training=own["training"], **chosen),
            partial(nodes.build_network, **chosen),
            own["detector"],
            partial(_classes, settings.pop("classes"), source),
            bool(own["model"]["name"]),
            device,
        )
    else:

        @cache
        def checkpoint() -> dict[str, bytes]:
            if own["model"]["name"]:  # Then no other text need be read.
                return {}
            return obtain_checkpoint(source.load()[2], own["model"], own["training"], device)

        track = TextTrack(
            source.clean_lines,
            lambda: build_network(checkpoint(), own["model"], device),
            own["detector"],
            source.language,
        )
    return Retraining(track, Lifecycle.of(settings))


def _classes(listed: list[Any] | None, source: Any) -> list[Any] | None:
    return listed or getattr(source, "class_names", list)()
