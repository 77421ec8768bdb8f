"""Figures of the power study, as PNG files."""

import io
import math

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure


def _png(figure: Figure) -> bytes:
    png = io.BytesIO()
    figure.savefig(png, format="png", dpi=110)
    return png.getvalue()


def _draw_curves(axes: Axes, table: pd.DataFrame, methods: list[str], bands: bool) -> None:
    for index, method in enumerate(methods):
        rows = table[table["method"] == method].sort_values("n")
        colour, power, margin = f"C{index}", rows["power"], rows["power_margin"]
        axes.plot(rows["n"], power, "o-", color=colour, markersize=3, label=method)
        if bands:
            axes.fill_between(
                rows["n"], power - margin, power + margin, color=colour, alpha=0.15, lw=0
            )
    axes.set(xscale="log", ylim=(0, 1.02))
    axes.grid(alpha=0.25)


def power_curves(by_size: pd.DataFrame, methods: list[str]) -> bytes:
    """Mean power against window size, from `method, n, power, power_margin`."""
    figure = Figure((8.5, 4.2), layout="constrained")
    axes = figure.subplots()
    _draw_curves(axes, by_size, methods, bands=True)
    axes.set(xlabel="Window size", ylabel="Mean power")
    figure.legend(loc="outside right center", frameon=False)
    return _png(figure)


def power_by_shift(table: pd.DataFrame, methods: list[str]) -> bytes:
    """The same curves, in one panel for each value of `shift`."""
    shifts = table["shift"].unique()
    rows, columns = math.ceil(len(shifts) / 5), min(5, len(shifts))
    figure = Figure((10, max(3.4, 0.8 + 2 * rows)), layout="constrained")
    panels = figure.subplots(rows, columns, sharex=True, sharey=True, squeeze=False).ravel()
    for axes, shift in zip(panels, shifts, strict=False):
        _draw_curves(axes, table[table["shift"] == shift], methods, bands=False)
        axes.set_title(shift, fontsize=10)
    figure.legend(
        *panels[0].get_legend_handles_labels(), loc="outside upper center", ncols=6, frameon=False
    )
    figure.supxlabel("Window size", fontsize=10)
    figure.supylabel("Power", fontsize=10)
    return _png(figure)


def importance_heat_map(table: pd.DataFrame) -> bytes:
    """Shares from `method, block, importance`, one row a method."""
    shares = table.pivot_table("importance", "method", "block", fill_value=0, sort=False)
    figure = Figure((9, 1.2 + 0.5 * len(shares)), layout="constrained")
    axes = figure.subplots()
    axes.imshow(shares, cmap="Blues", vmin=0, aspect="auto")
    axes.set_xticks(
        range(shares.shape[1]), shares.columns, rotation=30, ha="right", parse_math=False
    )
    axes.set_yticks(range(len(shares)), shares.index, parse_math=False)
    darkest = shares.to_numpy().max()
    for row, values in enumerate(shares.to_numpy()):
        for column, share in enumerate(values):
            colour = "white" if share > 0.6 * darkest else "black"
            axes.text(column, row, f"{share:.0%}", ha="center", va="center", color=colour)
    return _png(figure)


def quality_curves(table: pd.DataFrame) -> bytes:
    """BLEU and chrF from `set, probability, bleu, chrf`. A set with one row is a level."""
    figure = Figure((9, 3.4), layout="constrained")
    for axes, metric in zip(figure.subplots(1, 2), ("BLEU", "chrF"), strict=True):
        for index, (name, rows) in enumerate(table.groupby("set", sort=False)):
            scores, colour = rows[metric.lower()], f"C{index}"
            if len(rows) > 1:
                axes.plot(rows["probability"], scores, "o-", color=colour, label="clean, shuffled")
            else:
                axes.axhline(scores.iloc[0], linestyle="--", color=colour, label=name)
        axes.set(xlabel="Probability that a token is shuffled", ylabel=metric)
        axes.grid(alpha=0.25)
    axes.legend(frameon=False)
    return _png(figure)


def accuracy_estimates(table: pd.DataFrame) -> bytes:
    """`estimate` from `low` to `high`, `atc` and `cott`, each against `accuracy`."""
    figure = Figure((9, 3.2), layout="constrained")
    panels = figure.subplots(1, 3, sharex=True, sharey=True)
    panels[0].vlines(table["accuracy"], table["low"], table["high"], alpha=0.3)
    names = {"estimate": "Layerwatch", "atc": "ATC", "cott": "COTT"}
    for axes, (column, name) in zip(panels, names.items(), strict=True):
        axes.axline((1, 1), slope=1, color="grey", linewidth=0.8)
        axes.plot(table["accuracy"], table[column], "o", markersize=3)
        axes.set(title=name, xlabel="True accuracy")
    panels[0].set_ylabel("Estimate")
    return _png(figure)


def accuracy_panels(table: pd.DataFrame, panel: str, along: str, columns: int) -> bytes:
    """`accuracy` against the column `along`, with a line a `model` and a panel for each value."""
    panels, models = table[panel].unique(), list(table["model"].unique())
    rows = math.ceil(len(panels) / columns)
    figure = Figure((10, 1 + 2.4 * rows), layout="constrained")
    grid, lines = figure.subplots(rows, columns, sharey=True, squeeze=False).ravel(), {}
    for axes, name in zip(grid, panels, strict=False):
        for model, own in table[table[panel] == name].groupby("model", sort=False):
            style = {"color": f"C{models.index(model)}", "markersize": 3}
            (lines[model],) = axes.plot(own[along], own["accuracy"], "o-", **style)
        axes.set(title=name, xlabel=along, ylim=(0, 1.02))
        axes.grid(alpha=0.25)
    for axes in grid[len(panels) :]:
        axes.remove()
    figure.legend(lines.values(), lines, loc="outside upper center", ncols=5, frameon=False)
    figure.supylabel("Accuracy", fontsize=10)
    return _png(figure)
