"""Wire the stages that both tracks share."""

from collections.abc import Callable
from typing import Any

from kedro.pipeline import Node

from layerwatch.detectors.fitting import Fitting
from layerwatch.pipelines import nodes
from layerwatch.studies import grid, tables

Stages = dict[str, list[Node]]


def step(function: Callable[..., Any], inputs: str | dict[str, str], outputs: str) -> Node:
    """A node named after its function. Data sets are listed with spaces between them."""
    taken = inputs.split() if isinstance(inputs, str) else inputs
    return Node(
        function, taken, outputs.split() if " " in outputs else outputs, name=function.__name__
    )


def by_name(names: str, pattern: str = "{}") -> dict[str, str]:
    """Keyword inputs, each from the data set that `pattern` makes of its name."""
    return {name: pattern.format(name) for name in names.split()}


def fitting_stages() -> Stages:
    return {
        "corrupt": [
            step(
                nodes.plan_study, "params:methods params:detector params:protocol", "study protocol"
            ),
            step(nodes.corrupt_reference, "study network held_out protocol", "corrupted"),
        ],
        "extract_activations": [step(nodes.read_sensors, "study network corrupted", "readings")],
        "filter_sensors": [step(Fitting.filter_sensors, "study readings", "kept_sensors")],
        "fit_aggregator": [
            step(nodes.fit_methods, "study network readings kept_sensors", "detectors"),
            step(nodes.choose_detector, "detectors params:saved_method", "detector"),
        ],
    }


def grid_nodes(output: str) -> list[Node]:
    """The tables are made from `runs`, which is `output` or grows out of it."""
    return [
        step(grid.read_suite, "network suite readings", "values"),
        step(grid.run_grid, "network suite study protocol detectors values", output),
        step(tables.power_table, "runs", "power"),
        step(tables.differences, "runs params:baseline", "differences"),
    ]
