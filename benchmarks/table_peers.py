"""`Detector()` beside Evidently and NannyML on the census table, at equal false alarms.

Needs `make peers`, and the census tables under LAYERWATCH_DATA. Rows are shuffled, which the peers
assume. Each of their measures is standardised on clean windows, and a configuration alarms on the
largest of its measures. Every threshold, ours too, passes 95% of the clean windows.
"""

import os
import subprocess
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
from common import publish

from layerwatch import Detector

REFERENCE, SIZES, CLEAN, SHIFTED, SEEDS = 10_000, (100, 1000), 200, 30, 3
NUMBERS = ["AGEP", "predicted_probability"]
LOGGED = ["prediction", "predicted_probability"]
ONE_COLUMN = ["moved", "recoded", "new category", "empty cells"]


def census(name: str) -> pd.DataFrame:
    frame = pd.read_parquet(Path(os.environ["LAYERWATCH_DATA"]) / f"tables/census_{name}.parquet")
    frame = frame.drop(columns=["id", "year", "employed"], errors="ignore")
    return frame.astype({name: object for name in frame if name not in NUMBERS})


def shift(
    rows: pd.DataFrame, kind: str, strength: float, draws: np.random.Generator
) -> tuple[pd.DataFrame, str | None]:
    """Also gives the column that was changed. At the `strength` 1, a shift is faint."""
    categories = [name for name in rows if name not in NUMBERS + LOGGED]
    name, cells = draws.choice(categories), None
    some, scale = draws.permutation(len(rows)), strength / len(rows) ** 0.5
    match kind:
        case "moved":
            name, cells = "AGEP", (rows["AGEP"] + round(70 * scale)).clip(upper=95)
        case "recoded":
            usual = rows[name].value_counts().index
            cells = rows[name].mask(some < 1.5 * scale * len(rows), usual[min(1, len(usual) - 1)])
        case "new category" | "empty cells":
            value = "new" if kind == "new category" else None
            cells = rows[name].mask(some < 3 * strength**2, value)
        case "shuffled column":  # As a wrong join does. Each column alone stays as it was.
            name = draws.choice(["AGEP", "MAR", "RELP", "SCHL", "DIS"])
            mixed = rows[name].to_numpy()[draws.permutation(len(rows))]
            cells = rows[name].mask(some < 10 * scale * len(rows), mixed)
    return (rows, None) if cells is None else (rows.assign(**{name: cells}), name)


def windows(
    pool: pd.DataFrame, later: pd.DataFrame, size: int, draws: np.random.Generator
) -> Iterator[tuple[str, pd.DataFrame, str | None]]:
    kinds = [*ONE_COLUMN, "shuffled column", "later years"]
    for kind in ["clean"] * CLEAN + kinds * SHIFTED:
        rows = (later if kind == "later years" else pool).sample(size, random_state=draws)
        yield kind, *shift(rows.reset_index(drop=True), kind, 1, draws)


def compare(seed: int, size: int, folder: Path) -> Iterator[dict]:
    draws = np.random.default_rng([seed, size])
    rows = census("reference").sample(frac=1, random_state=seed)
    reference, pool = rows[:REFERENCE].reset_index(drop=True), rows[REFERENCE:]
    kinds, frames, _ = zip(*windows(pool, census("analysis"), size, draws), strict=True)
    start = time.perf_counter()
    detector = Detector().fit(reference)
    fitted = time.perf_counter()
    results = [detector.test(frame) for frame in frames]
    seconds = fitted - start, (time.perf_counter() - fitted) / len(frames)
    kinds = pd.Series(kinds)
    clean = (kinds == "clean").to_numpy()

    def row(method: str, alarms: np.ndarray, fit: float, test: float) -> dict:
        rates = pd.Series(alarms).groupby(kinds).mean()
        power = {"power": rates.drop("clean").mean()}
        return {"method": method, "size": size, **power, **rates, "fit": fit, "test": test}

    def at_equal_rate(scores: np.ndarray) -> np.ndarray:
        return scores > np.quantile(scores[clean], 0.95)

    yield row("Layerwatch, by default", np.array([one.shifted for one in results]), *seconds)
    yield row("Layerwatch", at_equal_rate(-np.array([one.p_value for one in results])), *seconds)
    reference.astype({"prediction": str}).to_parquet(folder / "reference.parquet")
    pd.concat(frames).astype({"prediction": str}).to_parquet(folder / "windows.parquet")
    for peer in "evidently", "nannyml":
        script = Path(__file__).with_name(f"table_peers_{peer}.py")
        subprocess.run([f".venv-{peer}/bin/python", script, folder, str(size)], check=True)
        for name, (measures, *times) in pd.read_json(folder / "found.json", typ="series").items():
            values = np.array(measures, float)
            scores = (values - values[clean].mean(0)) / (values[clean].std(0) + 1e-9)
            yield row(name, at_equal_rate(np.nanmax(scores, 1)), *times)
    for strength in 1, 2:
        yield naming(detector, pool, size, strength, draws)


def naming(
    detector: Detector, pool: pd.DataFrame, size: int, strength: float, draws: np.random.Generator
) -> dict:
    """How often the shifted column is ranked first, and how often any other is named."""
    found = []
    for kind in ONE_COLUMN * SHIFTED:
        frame, name = shift(pool.sample(size, random_state=draws), kind, strength, draws)
        result = detector.test(frame)
        others = result.to_dict()["columns"].keys() - {name}
        found.append((result.shifted, next(iter(result.columns)) == name, bool(others)))
    rates = dict(zip(["power", "ranked first", "others named"], np.mean(found, 0), strict=True))
    return {"method": f"naming at strength {strength}", "size": size, **rates}


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        runs = [(seed, size) for seed in range(SEEDS) for size in SIZES]
        rows = [row for run in runs for row in compare(*run, Path(folder))]
    table = pd.DataFrame(rows).groupby(["size", "method"], sort=False).mean()
    publish("table_peers", table.reset_index())


if __name__ == "__main__":
    main()
