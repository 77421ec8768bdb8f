import gzip
import struct

import numpy as np
import pandas as pd
import pytest
import torch
from PIL import Image

from layerwatch import InputError
from layerwatch.files.image_sets import load_image_set
from layerwatch.files.inputs import open_inputs
from layerwatch.files.preparation import Preparation

NUMBERS = [[1.5, -2], [3, 4.25], [5, 6]]
PIXELS = np.random.default_rng(0).integers(256, size=(3, 10, 12), dtype=np.uint8)


def opened(path, content, text=False, groups=None, **preparation):
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return open_inputs(path, Preparation(**preparation), text, groups)


@pytest.mark.parametrize("columns", [None, ["age", "net pay"]])
@pytest.mark.parametrize(
    "content",
    [
        "age,net pay\n1.5,-2\n3,4.25\n5,6\n",
        "\ufeffAGE;Net_Pay\r\n1,5;-2\r\n3;4,25\r\n5;6",
        "Staff, 2026\t\n\nage\tnet pay\n1.5\t-2\n\t\n3\t4.25\n\n5\t6\n",
        'sep=,\n"age", "net pay",\n"1.5", -2,\n3, 4.25,\n5, 6,\n',
        ",age,net pay,label\n0,1.5,-2,a\n1,3,4.25,b\n2,5,6,c\n",
    ],
)
def test_csv_as_people_save_it(tmp_path, content, columns):
    assert opened(tmp_path / "a.CSV", content, columns=columns).examples.tolist() == NUMBERS


def test_other_tables_and_column_order(tmp_path):
    frame = pd.DataFrame(NUMBERS, columns=["a", "b"])[["b", "a"]]
    lines = frame.to_json(orient="records", lines=True)
    for name, content in ("t.parquet", frame.to_parquet()), ("t.jsonl", lines):
        assert opened(tmp_path / name, content, columns=["a", "b"]).examples.tolist() == NUMBERS
    assert opened(tmp_path / "t.csv", "1.5,-2\n3,4.25\n5,6").examples.tolist() == NUMBERS
    assert opened(tmp_path / "t.jsonl", "[1.5,-2]\n[3,4.25]\n[5,6]").examples.tolist() == NUMBERS


def test_text_from_lines_and_tables(tmp_path):
    lines = opened(tmp_path / "a.txt", "\ufeffone, two\r\n\r\nтри\u2028четыре\r\n", text=True)
    assert (lines.examples, lines.names) == (["one, two", "три\u2028четыре"], ["line 1", "line 3"])
    table = opened(tmp_path / "a.csv", 'doc,Text\nx,"a; b, c"\ny,NA\n', text=True, groups="doc")
    assert (table.examples, table.groups) == (["a; b, c", "NA"], ["x", "y"])


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.csv", "a,b\n1,2\n3,\n", "line 3, column 'b'.*not a finite number"),
        ("a.csv", "a;b\n1,234;2\n3;4\n", "line 2.*decimal or a thousands"),
        ("a.csv", "a,b\n1,2\n1,2\n3,4,5\n", "line 4: 3 cells"),
        ("a.csv", "a,A\n1,2\n", "2 columns named"),
        ("a.csv", "a,b\n", "no rows"),
        ("a.csv", "a,b\n1,2".encode("utf-16"), "not UTF-8"),
        ("a.jsonl", '{"a": 1}\n{"a": \n', "line 2: not JSON"),
        ("a.parquet", b"PAR1", "Cannot read.*a.parquet"),
        ("a.npz", b"PK\3\4", "a.npz cannot be read"),
        ("a.idx", b"\0\0\x08\x01\0\0\0\x09abc", "truncated"),
        ("a.xlsx", b"", "Cannot tell"),
    ],
)
def test_a_bad_file_is_named(tmp_path, name, content, message):
    with pytest.raises(InputError, match=message):
        opened(tmp_path / name, content)


def test_a_pickled_array_is_refused(tmp_path):
    np.save(tmp_path / "a.npy", np.array([{}]), allow_pickle=True)
    with pytest.raises(InputError, match="cannot be read"):
        open_inputs(tmp_path / "a.npy", Preparation(), False)


def test_image_arrays_agree_in_every_format(tmp_path):
    np.save(tmp_path / "a.npy", PIXELS[:, None])
    np.savez(tmp_path / "a.npz", images=PIXELS[..., None], labels=[0, 1, 2])
    idx = b"\0\0\x08\x03" + struct.pack(">3I", *PIXELS.shape) + PIXELS.tobytes()
    (tmp_path / "a-idx3-ubyte.gz").write_bytes(gzip.compress(idx))
    expected = (torch.tensor(PIXELS)[:, None] / 255 - 0.5) / 2
    for path in tmp_path.iterdir():
        batches = open_inputs(path, Preparation(mean=[0.5], deviation=[2]), False).examples
        torch.testing.assert_close(torch.cat(list(batches)), expected)


def test_one_picture_saved_in_many_ways_reads_the_same(tmp_path):
    grey = Image.fromarray(PIXELS[0])
    grey.save(tmp_path / "grey.PNG")
    grey.convert("RGBA").save(tmp_path / "alpha.png")
    grey.convert("P").save(tmp_path / "palette.png")
    Image.fromarray(PIXELS[0].astype(np.uint16) * 257).save(tmp_path / "deep.png")
    exif = Image.Exif()
    exif[0x0112] = 6
    grey.transpose(Image.Transpose.ROTATE_90).save(tmp_path / "turned.png", exif=exif)
    for stray in "notes.txt", "._grey.png":
        (tmp_path / stray).write_text("not an image")
    for channels in 1, 3:
        images = open_inputs(tmp_path, Preparation(channels=channels), False).examples
        expected = (torch.tensor(PIXELS[0]) / 255).expand(5, channels, -1, -1)
        torch.testing.assert_close(torch.stack([images[i] for i in range(len(images))]), expected)


def test_a_truncated_image_is_named(tmp_path):
    Image.fromarray(PIXELS[0]).save(path := tmp_path / "cut.png")
    path.write_bytes(path.read_bytes()[:80])
    with pytest.raises(InputError, match="cut.png"):
        open_inputs(tmp_path, Preparation(), False).examples[0]


def test_class_folders_are_labelled_by_name(tmp_path):
    for name, pixels in zip(["dog/a.png", "cat/b.png", "dog/c.png"], PIXELS, strict=True):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        Image.fromarray(pixels).save(tmp_path / name)
    images = load_image_set(str(tmp_path), tmp_path, size=8, channels=3)
    assert (images.images.shape, images.labels.tolist()) == ((3, 3, 8, 8), [0, 1, 1])
