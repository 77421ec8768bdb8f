import dataclasses
import os
import pickle
from pathlib import Path

import numpy as np
import pytest
import torch
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from layerwatch import InputError
from layerwatch.storage import archive
from layerwatch.storage.archive import load_archive, save_archive
from layerwatch.storage.schema import RECORDS, alternatives


@pytest.fixture
def path(tmp_path):
    save_archive(tmp_path / "a.lw", {"x": torch.arange(1000.0)})
    return tmp_path / "a.lw"


def test_a_tree_comes_back_whole(tmp_path):
    tree = {
        "tensor": [torch.rand(2, 3).T.bfloat16(), torch.tensor(3), torch.empty(0)],
        "b": [1.5, None],
    }
    save_archive(tmp_path / "a.lw", tree)
    loaded = load_archive(tmp_path / "a.lw")
    torch.testing.assert_close(loaded["tensor"], tree["tensor"], rtol=0, atol=0)
    assert loaded["b"] == [1.5, None]


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda raw: raw[:-100], "truncated"),
        (lambda raw: b"", "truncated"),
        (lambda raw: raw[:-1] + b"\x01", "damaged"),
        (lambda raw: pickle.dumps({"x": 1}), "not a Layerwatch file"),
    ],
)
def test_a_bad_file_is_named(path, damage, message):
    path.write_bytes(damage(path.read_bytes()))
    with pytest.raises(InputError, match=f"a.lw .*{message}"):
        load_archive(path)


def test_a_newer_format_is_refused(path, monkeypatch):
    with monkeypatch.context() as newer:
        newer.setattr(archive, "FORMAT_VERSION", archive.FORMAT_VERSION + 1)
        save_archive(path, {})
    with pytest.raises(InputError, match="newer Layerwatch"):
        load_archive(path)


def test_a_failed_save_leaves_the_old_file_and_no_litter(path, monkeypatch):
    def full_disk(descriptor):
        raise OSError("No space left on device")

    monkeypatch.setattr(os, "fsync", full_disk)
    with pytest.raises(OSError, match="No space"):
        save_archive(path, {})
    assert len(load_archive(path)["x"]) == 1000
    assert list(path.parent.iterdir()) == [path]


PLAIN = {
    "none": st.none(),
    "bool": st.booleans(),
    "int": st.integers(1, 2**31),
    "float": st.floats(0.001, 0.999),
    "str": st.text(max_size=5),
    "any": st.none() | st.floats(allow_nan=False) | st.text(max_size=3),
    "array": st.integers(0, 3).map(np.arange),
    "tensor": st.builds(
        lambda shape, dtype: (9 * torch.rand(shape)).to(dtype),
        st.lists(st.integers(0, 3), max_size=3),
        st.sampled_from([torch.float32, torch.bfloat16, torch.int64, torch.uint8, torch.bool]),
    ),
}
# Fields whose classes accept fewer values than their types have.
NARROWER = {
    "settings.layers": st.sampled_from([None, ["a"]]),
    "settings.kind": st.sampled_from([None, "table"]),
    "settings.output": st.sampled_from([None, "logits"]),
    "preparation.deviation": st.just((0.5,)),
    "default_method.without_statistics": st.sampled_from([(), ("odds_move",)]),
    "guarantee.false_alarm_every": st.floats(2, 1e9),
}


def values_of(allowed):
    options = []
    for name, items in set(alternatives(allowed).values()):
        if name in RECORDS:
            record = RECORDS[name]
            fields = {
                record.renamed.get(key, key): NARROWER.get(f"{name}.{key}") or values_of(kind)
                for key, kind in record.fields.items()
            }
            options.append((name, st.builds(record.build, **fields)))
        elif name == "dict":
            options.append((name, st.dictionaries(PLAIN["str"], values_of(items), max_size=2)))
        elif items:
            listed = st.lists(values_of(items), max_size=2)
            options.append((name, listed.map(tuple) if name == "tuple" else listed))
        else:
            options.append((name, PLAIN[name]))
    return st.one_of([one for _, one in sorted(options, key=lambda pair: pair[0])])


def spelled_out(value):
    """Every field that the class has, whether or not the schema lists it."""
    if dataclasses.is_dataclass(value):
        fields = {one.name: getattr(value, one.name) for one in dataclasses.fields(value)}
        return type(value), spelled_out(fields)
    if isinstance(value, dict | list | tuple):
        items = value.items() if isinstance(value, dict) else enumerate(value)
        return type(value), [(key, spelled_out(item)) for key, item in items]
    return (value.dtype, value.shape, value.tolist()) if hasattr(value, "dtype") else value


@pytest.mark.parametrize("name", RECORDS)
@settings(max_examples=6, suppress_health_check=list(HealthCheck))
@given(data=st.data())
def test_every_record_comes_back_whole(name, data, tmp_path):
    record, value = RECORDS[name], data.draw(values_of(name))
    attributes = {record.renamed.get(key, key) for key in record.fields}
    assert attributes == {one.name for one in dataclasses.fields(record.build)}
    save_archive(tmp_path / "a.lw", value)
    assert spelled_out(load_archive(tmp_path / "a.lw", name)) == spelled_out(value)


@pytest.fixture(scope="module", params=[1, 2], ids=["format_1", "format_2"])
def sound(request):
    old = Path(__file__).parents[1] / "stored/v1/table.odin.detector.lw"
    return old.read_bytes() if request.param == 1 else archive.archive_bytes(load_archive(old))


@settings(max_examples=300, suppress_health_check=list(HealthCheck))
@given(place=st.floats(0, 1, exclude_max=True), flip=st.integers(1, 255), cut=st.booleans())
def test_a_damaged_file_is_refused_or_reads_the_same(sound, tmp_path, place, flip, cut):
    at, path = int(place * len(sound)), tmp_path / "a.lw"
    path.write_bytes(sound)
    expected = spelled_out(load_archive(path))
    path.write_bytes(sound[:at] + (b"" if cut else bytes([sound[at] ^ flip]) + sound[at + 1 :]))
    try:
        outcome = spelled_out(load_archive(path))
    except InputError as error:
        outcome = str(error)
    assert outcome == expected or "a.lw" in outcome


@pytest.mark.parametrize(
    ("document", "message"),
    [
        ({"receipt": {"stamp": "", "size": 1, "sha256": ""}}, "receipt lacks the field examples"),
        ({"guarantee": {"false_alarm_every": 9, "block": 1, "more": 1}}, "has the field more"),
        ({"guarantee": {"false_alarm_every": "9", "block": 1}}, "type str, and not float"),
        ({"guarantee": {"false_alarm_every": 9, "block": 0}}, "block counts examples"),
        ({"os.system": {}}, "does not know"),
        ({"tensor": 7}, "does not hold"),
        ({}, "does not hold"),
    ],
)
def test_a_wrong_document_under_a_right_checksum_is_named(path, monkeypatch, document, message):
    monkeypatch.setattr(archive, "encode", lambda content, tensors: content)
    save_archive(path, document)
    with pytest.raises(InputError, match=message):
        load_archive(path)


def test_another_class_of_the_same_name_is_not_stored(path):
    with pytest.raises(InputError, match="Settings cannot be stored"):
        save_archive(path, dataclasses.make_dataclass("Settings", [])())


def test_text_beyond_the_limit_of_a_header_is_stored(path):
    save_archive(path, ["x" * 10**6] * 101)
    assert len(load_archive(path)) == 101
    assert int.from_bytes(path.read_bytes()[:8], "little") < 1000
