"""Answer questions from the project's own outputs."""

from collections.abc import Mapping

import pandas as pd

from layerwatch.files.locations import Location
from layerwatch.files.spreadsheets import from_csv

# By question: the answer, and what it rests on. A question without evidence is absent.
Findings = dict[str, tuple[bool, str]]

TABLES = ("robustness", "natural", "reliability", "cleaning")

_MOST_IN_DOUBT = 0.05


def read_tables(folder: Location) -> dict[str, pd.DataFrame]:
    places = {name: folder / f"{name}.csv" for name in TABLES}
    return {name: from_csv(one.read().decode()) for name, one in places.items() if one.exists()}


def of_power(table: pd.DataFrame, source: str) -> Findings:
    """From a pipeline's power.csv, which must hold both clean and shifted windows."""
    tested = table[table["runs"] > 0]
    clean = tested["shift"] == "none"
    counts = int(tested[clean]["runs"].sum()), int(tested[~clean]["runs"].sum())
    facts = f"{source} has {counts[0]:,} clean and {counts[1]:,} shifted tests"
    return {"false_alarms_measured": (all(counts), facts)}


def _of_cleaning(parts: pd.DataFrame) -> tuple[bool, str]:
    """Every part of the training data was checked for every fault, and little is left in doubt."""
    for part, faults in zip(parts["part"], parts["unchecked"], strict=True):
        if isinstance(faults, str) and faults:
            return False, f"{part} was not checked for: {faults.replace(' ', ', ')}"
    examples, repaired, doubtful = parts[["examples", "repaired", "doubtful"]].sum().astype(int)
    facts = f"of {examples:,} examples, {repaired:,} were repaired and {doubtful:,} are in doubt"
    return bool(examples and doubtful <= _MOST_IN_DOUBT * examples), facts


def of_model(model: str, tables: Mapping[str, pd.DataFrame]) -> Findings:
    found: Findings = {}
    own = {
        name: rows
        for name, table in tables.items()
        if "model" in table and len(rows := table[table["model"].astype(str) == model])
    }
    if "cleaning" in tables:
        found["data_clean"] = _of_cleaning(tables["cleaning"])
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
