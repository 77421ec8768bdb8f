"""Answer questions from the project's own outputs."""

from collections.abc import Mapping

import pandas as pd

from layerwatch.files.places import Place
from layerwatch.files.spreadsheets import from_csv

# By question: the answer, and what it rests on. A question without evidence is absent.
Evidence = dict[str, tuple[bool, str]]

TABLES = ("robustness", "natural", "reliability", "changes")


def read_tables(folder: Place) -> dict[str, pd.DataFrame]:
    places = {name: folder / f"{name}.csv" for name in TABLES}
    return {name: from_csv(one.read().decode()) for name, one in places.items() if one.exists()}


def of_system(lifecycle: Place, *reports: Place) -> Evidence:
    """From a track's history, and from the folders that its pipelines report to."""
    found: Evidence = {}
    checks, promotions = (len((lifecycle / name).files()) for name in ("checks", "promotions"))
    if checks:
        found["shift_monitored"] = True, f"checks in {lifecycle}: {checks}"
    if promotions:
        found["can_roll_back"] = True, f"promotions in {lifecycle}: {promotions}"
        found["runs_logged"] = True, f"the history in {lifecycle}"
    for folder in reports:
        if (folder / "power.csv").exists():
            found["false_alarms_measured"] = True, str(folder / "power.csv")
    return found


def of_model(model: str, tables: Mapping[str, pd.DataFrame]) -> Evidence:
    found: Evidence = {}
    own = {
        name: rows
        for name, table in tables.items()
        if "model" in table and len(rows := table[table["model"].astype(str) == model])
    }
    if "changes" in tables:
        found["data_clean"] = True, f"changes.csv lists {len(tables['changes'])} repairs"
    if "robustness" in own:
        rows = own["robustness"][own["robustness"]["epsilon"] > 0]
        norm = "linf" if "linf" in set(rows["norm"]) else "l2"
        hardest = rows[rows["norm"] == norm].nlargest(1, "epsilon").iloc[0]
        budget, best = f"{norm} {hardest['epsilon']:.3g}", rows["certified"].max()
        found["robustness_measured"] = True, f"budgets in robustness.csv: {len(rows)}"
        kept = f"{hardest['attacked']:.0%} at {budget}, and {hardest['clean']:.0%} clean"
        found["withstands_attacks"] = bool(hardest["attacked"] >= hardest["clean"] / 2 > 0), kept
        found["certified"] = bool(best >= 0.5), f"at best {best:.0%} certified"
    if "natural" in own:
        means = own["natural"].groupby(own["natural"]["strength"] > 0)["accuracy"].mean()
        lost = float(means[False] - means[True])
        found["withstands_corruptions"] = lost < 0.15, f"they cost {100 * lost:.1f} points"
    if "reliability" in own:
        error = float(own["reliability"]["calibration_error"].iloc[0])
        found["calibrated"] = error <= 0.05, f"its calibration error is {error:.3f}"
    return found
