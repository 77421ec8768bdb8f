import numpy as np
import pandas as pd
import torch
from sklearn.datasets import load_wine
from support import NEWS, sentences
from translation_support import russian

from layerwatch.files.text_sets import TextSet
from layerwatch.robustness import clean_images, clean_parallel, clean_table
from layerwatch.robustness.cleaning.changes import Changes
from layerwatch.robustness.cleaning.labels import tidy_labels


def faults(changes):
    return dict(zip(changes.table["row"], changes.table["fault"], strict=True))


def test_a_table_gets_each_repair_and_stays_as_it_was():
    table = load_wine(as_frame=True).frame
    table["target"] = table["target"].map({0: "barolo", 1: "grignolino", 2: "barbera"})
    table.loc[3, "alcohol"], table.loc[5, "proline"] = np.nan, 1e6
    table.loc[[7, 8, 9, 10], "target"] = [" Barolo", "barollo", "barbera", None]
    table = pd.concat([table, table.iloc[[20]]], ignore_index=True)
    source = table.copy()
    cleaned, changes = clean_table(table, "target", held_out=table.iloc[[30]])
    expected = {3: "missing", 5: "outlier", 7: "spelling", 8: "spelling", 9: "wrong_label"}
    expected |= {10: "missing", 30: "duplicate", 178: "duplicate"}
    assert expected.items() <= faults(changes).items()
    assert len(faults(changes)) <= len(expected) + 4
    assert set(cleaned.loc[:50, "target"]) == {"barolo"}
    assert cleaned.notna().all().all()
    pd.testing.assert_frame_equal(table, source)


def test_labels_that_only_look_alike_stay_apart():
    labels = ["normal"] * 50 + ["abnormal", "type 1", "cat", "car", "-1", "1"] + ["type 11"] * 9
    assert list(tidy_labels(labels, Changes(len(labels), ["spelling"]))) == labels


def test_images_get_each_repair(digits):
    images, labels = digits.images[:1500] / 255, digits.labels[:1500].tolist()
    images[1, 0, 14, 14], images[2], images[3], images[5] = (
        torch.nan,
        0,
        torch.rand(1, 28, 28),
        images[4],
    )
    chosen = ["missing", "duplicate", "outlier"]
    cleaned, kept, changes = clean_images(images, labels, digits.images[6:7], chosen)
    assert faults(changes) == {
        1: "missing",
        2: "missing",
        3: "outlier",
        5: "duplicate",
        6: "duplicate",
    }
    assert kept == [labels[row] for row in changes.kept]
    assert torch.equal(cleaned[3:], digits.images[7:1500])
    assert images[1].isnan().any()


def test_a_cluster_of_outliers_goes_but_a_rare_class_stays(digits):
    images, labels = digits.images[:2000] / 255, digits.labels[:2000].clone()
    images[:20], images[20:30], labels[20:30] = torch.rand(20, 1, 28, 28), 1 - images[20:30], 10
    assert clean_images(images, labels, faults=["outlier"])[2].table["row"].tolist() == [*range(20)]


def test_wrong_labels_are_found_but_unlearnable_ones_are_left(digits):
    labels = digits.labels[:3000].clone()
    labels[:300] = (labels[:300] + torch.randint(1, 10, (300,))) % 10
    flagged = clean_images(digits.images[:3000], labels, faults=["wrong_label"])[2].table["row"]
    assert (flagged < 300).sum() > 264
    assert (flagged < 300).mean() > 0.8
    changes = clean_images(digits.images[:300], torch.randint(10, (300,)), faults=["wrong_label"])[
        2
    ]
    assert changes.table.empty
    assert "not checked" in changes.notes[0]


def test_parallel_text_gets_each_repair():
    sources = list(dict.fromkeys(sentences(NEWS, 100, 0)))
    targets = russian(sources)
    targets[1], targets[2], targets[3] = "", targets[2] * 30, targets[3].replace(" ", "  ")
    sources[4] = targets[4] = "the vote rose on monday"
    sources[6] = sources[5]
    cleaned, changes = clean_parallel(TextSet(sources, targets), TextSet(sources[7:8], [""]))
    assert faults(changes) == {
        1: "missing",
        2: "outlier",
        3: "spelling",
        4: "wrong_label",
        6: "duplicate",
        7: "duplicate",
    }
    assert cleaned.targets[1] == russian(sources[3:4])[0]
