"""Draw the first split's reference, and make anomalies from its fitting part."""

from dataclasses import replace
from typing import Any

from kedro.pipeline import Node, Pipeline

from layerwatch.activations.feed import OpenReference
from layerwatch.benchmark.study import Studied, Study
from layerwatch.benchmark.suite import Protocol
from layerwatch.errors import with_settings
from layerwatch.files.image_sets import ImageSet
from layerwatch.files.text_sets import TextSet


def plan_study(
    methods: dict[str, Any], detector: dict[str, Any], protocol: dict[str, Any]
) -> tuple[Study, Protocol]:
    return Study.of(methods, **detector), with_settings(Protocol, protocol)


def corrupt_reference(
    network: Studied, held_out: ImageSet | TextSet, study: Study, protocol: Protocol
) -> dict[str, OpenReference]:
    reference = held_out[protocol.split(len(held_out), 0)[0]]
    streams = study.corrupt(network, getattr(reference, "images", reference))
    return {key: replace(stream, batches=list(stream.batches)) for key, stream in streams.items()}


def create_pipeline() -> Pipeline:
    return Pipeline(
        [
            Node(
                plan_study,
                ["params:methods", "params:detector", "params:protocol"],
                ["study", "protocol"],
                name="plan_study",
            ),
            Node(
                corrupt_reference,
                ["network", "held_out", "study", "protocol"],
                "corrupted",
                name="corrupt_reference",
            ),
        ]
    )
