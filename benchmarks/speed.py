"""Time every interface at its usual size and at ten times that, with peak memory.

Usage: python benchmarks/speed.py [library] [peers] [ks] [command] [stages] [million]
Run `make peers` first. Each job runs in a process of its own, so that its peak is its own.
"""

import resource
import sys
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context

import pandas as pd
import speed_commands
import speed_library
from common import publish

JOBS = {
    "library": [partial(speed_library.fit_test_watch, size) for size in (10_000, 100_000)],
    "peers": [speed_library.beside_peers],
    "ks": [speed_library.batched_ks],
    "million": [speed_library.huge_window],
    "command": [partial(speed_commands.fit_and_check, size) for size in (1000, 10_000)],
    "stages": [partial(speed_commands.pipeline_stages, size) for size in (5000, 50_000)],
}


def measured(job) -> list[dict]:
    return [
        {"peak_gb": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6} | row for row in job()
    ]


def main(parts: list[str]) -> None:
    columns = ["work", "n", "seconds", "against", "its_seconds", "ratio", "peak_gb"]
    with ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1) as pool:
        for part in parts or JOBS:
            rows = [row for rows in pool.map(measured, JOBS[part]) for row in rows]
            table = pd.DataFrame(rows, columns=columns)
            publish(f"speed_{part}", table.assign(ratio=table["seconds"] / table["its_seconds"]))


if __name__ == "__main__":
    main(sys.argv[1:])
