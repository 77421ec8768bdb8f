import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from sklearn import datasets
from support import NEWS, sentences
from translation_support import russian

from layerwatch.files.text_sets import TextSet
from layerwatch.robustness import clean_images, clean_parallel, clean_table
from layerwatch.robustness.cleaning.changes import Changes
from layerwatch.robustness.cleaning.spelling import tidy_labels


def faults(changes):
    return dict(zip(changes.table["row"], changes.table["fault"], strict=True))


def suspected(changes):
    return changes.table.query("action == 'suspected'")


def changed(changes):
    return changes.table.query("action != 'suspected'")


def test_a_table_gets_each_repair_and_stays_as_it_was():
    table = datasets.load_wine(as_frame=True).frame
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
    assert cleaned.loc[7:9, "target"].tolist() == ["barolo", "barollo", "barolo"]
    assert suspected(changes).set_index("row").loc[8, "after"] == "barolo"
    assert cleaned["proline"].max() < 2000
    assert not {10, 30, 178} & set(cleaned.index)
    assert cleaned.notna().all().all()
    pd.testing.assert_frame_equal(table, source)


def test_labels_that_only_look_alike_stay_apart():
    common = ["normal", "type 11", "hypertension", "Australia", "type A", "stage II", "A", "AA"]
    rare = ["abnormal", "type 1", "hypotension", "Austria", "type B", "stage III", "A-", "a", "Aa"]
    labels = [*common * 50, *rare, "cat", "car", "-1", "1", "1 2", "12"]
    assert list(tidy_labels(labels, Changes(len(labels), ["spelling"]))) == labels


def test_labels_that_were_only_typed_otherwise_are_one():
    labels = ["yes", "yes", "no", "no", "not sure", "not sure", "YES", "No ", "not_sure"]
    tidy = tidy_labels(labels, Changes(len(labels), ["spelling"]))
    assert list(tidy[6:]) == ["yes", "no", "not sure"]


@pytest.mark.parametrize("name", ["iris", "wine", "breast_cancer", "digits"])
@pytest.mark.parametrize("thinned", [False, True])
def test_a_clean_real_table_is_left_alone(name, thinned):
    table = getattr(datasets, f"load_{name}")(as_frame=True).frame
    if thinned:
        rest = table[table["target"] != 1]
        table = pd.concat([rest, table[table["target"] == 1][: 1 + len(rest) // 49]])
    same = clean_table(table, "target")[0].reindex(table.index) == table
    assert same.to_numpy().mean() >= 0.995
    assert same["target"].groupby(table["target"]).mean().min() >= 0.95


@pytest.mark.parametrize("distance", [0.5, 1, 1.5, 2])
def test_a_rare_class_that_overlaps_keeps_its_labels(distance):
    random = np.random.default_rng(1)
    rare = random.random(6000) < 0.02
    table = pd.DataFrame(random.normal(size=(6000, 4)) + distance * rare[:, None]).assign(y=rare)
    assert clean_table(table, "y")[0]["y"][rare].mean() >= 0.97


@given(st.integers(0, 999), st.sampled_from([30, 300, 3000]))
def test_valid_values_of_skewed_columns_stay(seed, size):
    random = np.random.default_rng(seed)
    table = pd.DataFrame(
        {
            "amount": random.lognormal(3, 2.5, size).round(2),
            "wealth": random.pareto(0.8, size),
            "visits": random.negative_binomial(0.2, 0.01, size),
            "claims": random.exponential(900, size) * (random.random(size) < 0.3),
            "code": np.where(np.arange(size) < 2, 99_999, random.integers(0, 90, size)),
        }
    )
    pd.testing.assert_frame_equal(clean_table(table)[0], table)


@given(st.integers(0, 999), st.integers(1, 12), st.integers(2, 6), st.sampled_from([50, 2000]))
def test_answers_that_are_equal_by_chance_stay(seed, questions, choices, size):
    answers = np.random.default_rng(seed).integers(1, 1 + choices, (size, questions))
    cleaned, changes = clean_table(table := pd.DataFrame(answers))
    assert len(cleaned) >= 0.995 * size
    assert len(changes.table) == table.duplicated().sum()


def test_long_ids_tell_rows_apart_also_from_a_held_out_split():
    table = pd.DataFrame(
        {"id": 2**62 + np.arange(500), "x": np.arange(500) % 7, "tags": [[1]] * 500}
    )
    cleaned, changes = clean_table(table, held_out=table[:1].astype({"x": float}))
    assert changes.table["row"].tolist() == [0]
    assert cleaned["id"].tolist()[-499:] == table["id"].tolist()[1:]


def test_rows_of_zeros_and_equal_inputs_with_other_labels_stay():
    table = pd.DataFrame(np.random.default_rng(0).random((300, 5))).assign(y=0)
    table.iloc[:40, :5], table.iloc[41] = 0, [*table.iloc[42, :5], 1]
    assert changed(clean_table(table, "y")[1]).empty


def test_empty_cells_are_filled_only_in_a_nearly_full_measurement():
    table = pd.DataFrame({name: np.arange(300) / 7 for name in ("full", "gappy")})
    table["note"], table["city"] = ["late"] * 10 + [None] * 290, ["Oslo"] * 299 + [""]
    table.loc[:2, "full"] = table.loc[:39, "gappy"] = np.nan
    cleaned, changes = clean_table(table)
    pd.testing.assert_frame_equal(cleaned.drop(columns="full"), table.drop(columns="full"))
    assert cleaned["full"][0] == table["full"].median()
    assert suspected(changes).query("column != ''")["column"].value_counts().to_dict() == {
        "gappy": 40,
        "city": 1,
    }
    assert "'note' is mostly empty" in changes.notes[0]


@pytest.mark.parametrize("backend", ["numpy_nullable", "pyarrow", None])
def test_any_type_of_column_is_repaired_and_kept(backend):
    table = datasets.load_wine(as_frame=True).frame.astype({"target": "int8"}).assign(note="text")
    table.loc[9, "target"], table["id"] = 2, range(len(table))
    table = table.convert_dtypes(dtype_backend=backend) if backend else table
    cleaned = clean_table(table, "target")[0]
    assert (cleaned.loc[9, "target"], list(cleaned.dtypes)) == (0, list(table.dtypes))


def test_leaks_are_dropped_from_a_table_of_two_measurements():
    table = pd.DataFrame(np.random.default_rng(0).normal(size=(400, 2)))
    assert list(clean_table(table, held_out=table[:50])[0].index) == [*range(50, 400)]


def test_a_categorical_label_keeps_its_type():
    table = pd.DataFrame({"x": [1.5, 2, 3], "y": pd.Categorical(["cat", "cat", "CAT"])})
    cleaned = clean_table(table, "y")[0]
    assert (cleaned["y"].dtype, set(cleaned["y"])) == ("category", {"cat"})


def test_unusual_images_and_an_empty_class_stay(digits):
    images, labels = digits.images[:1000].clone(), digits.labels[:1000].clone()
    images[:5], images[5:25], labels[5:25] = 255 - images[:5], 0, 10
    cleaned, _, changes = clean_images(images, labels, faults=["missing", "duplicate", "outlier"])
    assert torch.equal(cleaned, images)
    assert suspected(changes).query("fault == 'outlier'")["row"].tolist() == [*range(5)]


def test_valid_sentence_pairs_stay():
    sources = list(dict.fromkeys(sentences(NEWS, 200, 0)))
    targets = russian(sources)
    sources += ["Thank you."] * 9 + [sources[0], "Il faut bien le faire.", "vote"]
    targets += ["Спасибо."] * 9 + [targets[0] + " же", "Il faut bien le faire.", "5\xa0%"]
    lines = TextSet(sources, targets)
    assert clean_parallel(lines)[0] == lines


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
    _, repaired, changes = clean_images(digits.images[:3000], labels, faults=["wrong_label"])
    flagged = changes.table["row"]
    assert (torch.tensor(repaired) != digits.labels[:3000]).sum() < 200
    assert (changed(changes)["row"] >= 300).sum() <= 6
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
    sources[6], targets[6] = sources[5], targets[5]
    cleaned, changes = clean_parallel(TextSet(sources, targets), TextSet(sources[7:8], [""]))
    assert faults(changes) == {
        1: "missing",
        2: "outlier",
        3: "spelling",
        4: "wrong_label",
        6: "duplicate",
        7: "duplicate",
    }
    assert suspected(changes).empty
    assert cleaned.targets[1] == russian(sources[3:4])[0]
