import pytest

from layerwatch import InputError
from layerwatch.files.labels import read_labels

IMAGES = ["cats/a.png", "dogs/b.png", "dogs/c.png"]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("labels.txt", "0\r\n1\r\n\r\n1"),
        ("labels.csv", "0\n1\n1\n"),
        ("labels.csv", "My labels\n\nlabel\n0\n1\n1\n"),
        ("labels.CSV", "\ufeffKind\n0\n1.0\n1\n"),
        ("labels.csv", "File;Label\ndogs\\c.png;1\ncats\\a.png;0\ndogs\\b.png;1\n"),
    ],
)
def test_labels_follow_the_images(tmp_path, name, content):
    (tmp_path / name).write_bytes(content.encode())
    assert read_labels(str(tmp_path / name), tmp_path, IMAGES).tolist() == [0, 1, 1]


@pytest.mark.parametrize("name", ["subfolders", "labels.txt", "labels.csv"])
def test_labels_may_be_names(tmp_path, monkeypatch, name):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "labels.txt").write_text("cats\n dogs\r\n\ndogs")
    (tmp_path / "labels.csv").write_text("Label\ncats\ndogs\ndogs")
    assert read_labels(name, tmp_path, IMAGES).tolist() == ["cats", "dogs", "dogs"]


def test_a_table_of_other_images_is_refused(tmp_path):
    (tmp_path / "labels.csv").write_text("file,label\nc.png,1\na.png,0\nb.png,1\n")
    with pytest.raises(InputError, match="names each image once, as in 'cats/a.png'"):
        read_labels(str(tmp_path / "labels.csv"), tmp_path, IMAGES)


def test_an_empty_cell_among_class_names_is_named(tmp_path):
    (tmp_path / "labels.csv").write_text("id,label\n0,cats\n1,\n2,dogs\n3,dogs\n")
    with pytest.raises(InputError, match=r"line 3.*is missing"):
        read_labels(str(tmp_path / "labels.csv"), tmp_path / "rows.npy", None)
