"""The same ablation on a table: scikit-learn's 8x8 digits as 64 columns, under an MLP."""

from dataclasses import replace

import pandas as pd
import torch
from ablation import WITHOUT
from common import publish
from sklearn.datasets import load_digits
from torch import nn

from layerwatch import Detector
from layerwatch.activations.network import Network
from layerwatch.inputs.batch import PLAIN
from layerwatch.studies.suite import CLEAN, Protocol, Shift, draw_windows


def versions_of(rows: torch.Tensor) -> dict[str, torch.Tensor]:
    return {
        CLEAN: rows,
        "averaged_pairs": (0.75 * rows + 0.25 * rows.roll(1, 0)).round(),
        "swapped_columns": rows[:, [*range(27), 28, 27, *range(29, 64)]],
        "coarser_steps": (rows / 4).round() * 4,
        "capped": rows.clamp_max(14),
        "stuck_column": rows.index_fill(1, torch.tensor([36]), 0),
    }


def main() -> None:
    torch.manual_seed(0)
    rows, labels = (torch.tensor(part) for part in load_digits(return_X_y=True))
    order = torch.randperm(len(rows))
    rows, labels = rows[order].float(), labels[order]
    model = nn.Sequential(nn.Linear(64, 64), nn.ReLU(), nn.Linear(64, 10))
    optimizer = torch.optim.Adam(model.parameters(), 3e-3)
    for _ in range(200):
        optimizer.zero_grad()
        nn.functional.cross_entropy(model(rows[:500]), labels[:500]).backward()
        optimizer.step()
    network, versions, labels = Network(model), versions_of(rows[500:]), labels[500:]
    shifts = [Shift(name, name, "table") for name in versions if name != CLEAN]
    protocol = Protocol(700, splits=10, windows=40, clean_windows=600, sizes=(10, 50, 200), seed=0)
    runs = []
    for split in range(protocol.splits):
        reference, pool = protocol.split(len(labels), split)
        fitted = Detector(model).fit(versions[CLEAN][reference]).fitted
        whole = fitted.aggregator
        with torch.no_grad():
            evidence = {
                name: whole.describe(
                    whole.sensors.measure(network, fitted.form, {PLAIN: x[pool]})
                ).evidence
                for name, x in versions.items()
            }
        windows = list(draw_windows(shifts, labels[pool], protocol, split))
        for part, settings in WITHOUT.items():
            if "input_summaries" in settings:
                continue
            dropped = settings.get("without_statistics", ())
            weights = {name: share for name, share in whole.weights.items() if name not in dropped}
            variant = replace(fitted, aggregator=replace(whole, weights=weights))
            for window in windows:
                p_value = variant.p_value(window.rows_of(evidence), protocol.permutations)
                runs.append(
                    (part, "false_alarms" if window.delta == 0 else "power", p_value <= 0.05)
                )
    table = pd.DataFrame(runs, columns=["without", "kind", "alarm"])
    publish(
        "ablation_table", table.pivot_table("alarm", "without", "kind", sort=False).reset_index()
    )


if __name__ == "__main__":
    main()
