"""The nodes of `evaluate_power` that both tracks share."""

from kedro.pipeline import Node

from layerwatch.benchmark import tables
from layerwatch.benchmark.grid import read_suite, run_grid


def grid_nodes(output: str) -> list[Node]:
    """The tables are made from `runs`, which is `output` or grows out of it."""
    return [
        Node(read_suite, ["network", "suite", "readings"], "values", name="read_suite"),
        Node(
            run_grid,
            ["network", "suite", "study", "protocol", "detectors", "values"],
            output,
            name="test_windows",
        ),
        Node(tables.power_table, "runs", "power", name="tabulate_power"),
        Node(
            tables.differences,
            ["runs", "params:baseline"],
            "differences",
            name="compare_with_baseline",
        ),
    ]
