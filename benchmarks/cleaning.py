"""What cleaning changes in clean real data, and what it finds of planted errors."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
import torch
from common import DATA, publish
from sklearn import datasets

from layerwatch.files.downloads import data_folder
from layerwatch.files.image_sets import IMAGE_SETS
from layerwatch.files.text_sets import TextSet
from layerwatch.robustness import clean_images, clean_parallel, clean_table
from layerwatch.studies.planted_errors import repair_effects

RARE = 0.02


def real_tables() -> Iterator[tuple[str, pd.DataFrame, str]]:
    for name in ("iris", "wine", "breast_cancer", "digits"):
        yield name, getattr(datasets, f"load_{name}")(as_frame=True).frame, "target"
    folder = data_folder("tables")
    heart, gas = pd.read_csv(folder / "heart_hospitals.csv"), np.load(folder / "gas.npz")
    yield "heart", heart, "num"
    yield "heart, ill or not", heart.replace(-9, np.nan).assign(num=heart["num"] > 0), "num"
    yield "gas", pd.DataFrame(gas["features"]).assign(gas=gas["labels"]), "gas"
    yield "weather", pd.read_csv(folder / "weather.csv"), "target"
    census = pd.read_parquet(folder / "census_reference.parquet")
    yield "census", census, "employed"
    yield "census without ids", census.drop(columns=["id", "predicted_probability"]), "employed"


def samples(labels: np.ndarray, most: int) -> Iterator[tuple[bool, np.ndarray]]:
    """All rows, and then those that are left when one class is thinned."""
    yield False, np.arange(len(labels))
    generator = np.random.default_rng(2027)
    for rare in np.unique(labels)[:most]:
        own, rest = np.flatnonzero(labels == rare), np.flatnonzero(labels != rare)
        count = max(1, round(len(rest) * RARE / (1 - RARE)))
        yield True, np.union1d(rest, generator.permutation(own)[:count])


def harm(changes, labels: np.ndarray, after, columns: int) -> dict[str, float]:
    actions, same = changes.table["action"], np.zeros(len(labels), bool)
    same[changes.kept] = labels[changes.kept] == np.asarray(after)
    cells = (actions == "dropped").sum() + (actions == "replaced").sum() / columns
    return {
        "changed": cells / len(labels),
        "lost_of_a_class": 1 - pd.Series(same).groupby(labels).mean().min(),
        "suspected": changes.summary("")["doubtful"] / len(labels),
    }


def on_clean_data() -> Iterator[dict]:
    for name, table, label in real_tables():
        labels = table[label].to_numpy()
        for thinned, rows in samples(labels, most=10):
            cleaned, changes = clean_table(table.iloc[rows], label)
            figures = harm(changes, labels[rows], cleaned[label], table.shape[1])
            yield {"data": name, "thinned": thinned} | figures
    for name in ("mnist", "cifar10"):
        images = IMAGE_SETS[name](DATA / "01_raw")[-12_000:]
        for thinned, rows in samples(images.labels.numpy(), most=3):
            some = images[torch.from_numpy(rows)]
            _, after, changes = clean_images(some.images, some.labels)
            yield {"data": name, "thinned": thinned} | harm(changes, some.labels.numpy(), after, 2)
    for path in sorted(
        [*data_folder("en_ru").glob("*.tsv"), *data_folder("documents").glob("*.tsv")]
    ):
        pairs = pd.read_csv(path, sep="\t", quoting=3, na_filter=False)
        changes = clean_parallel(TextSet(list(pairs["en"]), list(pairs["ru"])))[1]
        one_class = np.zeros(len(pairs))
        yield {"data": path.stem, "thinned": False} | harm(changes, one_class, 0, 2)


if __name__ == "__main__":
    worst = pd.DataFrame(on_clean_data()).groupby(["data", "thinned"], sort=False).max()
    publish("cleaning_harm", worst.reset_index())
    mnist = IMAGE_SETS["mnist"](DATA / "01_raw")
    publish("cleaning_planted", repair_effects(mnist[:12_000], mnist[60_000:61_000], 0.1))
