import os
import pickle

import pytest
import torch

from layerwatch import InputError
from layerwatch.files import archive
from layerwatch.files.archive import load_archive, save_archive


@pytest.fixture
def path(tmp_path):
    save_archive(tmp_path / "a.lw", {"x": torch.arange(1000.0)})
    return tmp_path / "a.lw"


def test_a_tree_comes_back_whole(tmp_path):
    tree = {
        "tensor": [torch.rand(2, 3).T.bfloat16(), torch.tensor(3), torch.empty(0)],
        "b": (1.5, None),
    }
    save_archive(tmp_path / "a.lw", tree)
    loaded = load_archive(tmp_path / "a.lw")
    torch.testing.assert_close(loaded["tensor"], tree["tensor"], rtol=0, atol=0)
    assert loaded["b"] == (1.5, None)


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
