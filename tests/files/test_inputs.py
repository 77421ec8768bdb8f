import gzip
import io
import struct

import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from layerwatch import InputError
from layerwatch.files.image_sets import load_image_set
from layerwatch.files.inputs import open_inputs
from layerwatch.files.preparation import Preparation

NUMBERS = [[1.5, -2], [3, 4.25], [5, 6]]
PIXELS = np.random.default_rng(0).integers(256, size=(3, 10, 12), dtype=np.uint8)


def opened(path, content, text=False, groups=None, labels=None, **preparation):
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return open_inputs(path, Preparation(**preparation), text, groups, labels)


def cells(path, content, **settings):
    frame = opened(path, content, **settings).examples.astype(object)
    return frame.where(frame.notna(), None).to_numpy().tolist()


def workbook(**sheets):
    with pd.ExcelWriter(file := io.BytesIO()) as writer:
        for name, rows in sheets.items():
            pd.DataFrame([dict(enumerate(row)) for row in rows]).to_excel(
                writer, sheet_name=name, header=False, index=False
            )
    return file.getvalue()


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
    assert cells(tmp_path / "a.CSV", content, labels="label", columns=columns) == NUMBERS


def test_other_tables_and_column_order(tmp_path):
    frame = pd.DataFrame(NUMBERS, columns=["a", "b"])[["b", "a"]]
    lines = frame.to_json(orient="records", lines=True)
    array = frame.to_json(orient="records")
    sheets = workbook(
        notes=[["Ask Sales"]], data=[["Staff"], [], ["B", "A"], *frame.to_numpy().tolist()]
    )
    for suffix, content in (
        ("parquet", frame.to_parquet()),
        ("jsonl", lines),
        ("json", array),
        ("xlsx", sheets),
    ):
        assert cells(tmp_path / f"t.{suffix}", content, columns=["a", "b"]) == NUMBERS
    assert cells(tmp_path / "t.csv", "1.5,-2\n3,4.25\n5,6") == NUMBERS
    assert cells(tmp_path / "t.jsonl", "[1.5,-2]\n[3,4.25]") == [[[1.5, -2]], [[3, 4.25]]]


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ("depth\n3,5\n10\n-0,25\n", [[3.5], [10], [-0.25]]),
        ("a;b\n1.200,5;7.000\n3;12\n", [[1200.5, 7000], [3, 12]]),
        ('a,b\n"1,200.5","7,000"\n3,12\n', [[1200.5, 7000], [3, 12]]),
        ("a,b\n1.250,2.500\n3.125,4.000\n", [[1.25, 2.5], [3.125, 4]]),
        ("7,N/A,9\n4,5,6\n", [[7, None, 9], [4, 5, 6]]),
        ("7,8,\n4,5,6\n1,2,3\n", [[7, 8, None], [4, 5, 6], [1, 2, 3]]),
        ("30,red\n41,blue\n52,red\n", [[30, "red"], [41, "blue"], [52, "red"]]),
        ("shop,2023,2024\nx,5,6\n", [["x", 5, 6]]),
        ("1999,2000\n5,6\n", [[5, 6]]),
        ("1999,2000\n2004,1987\n", [[1999, 2000], [2004, 1987]]),
        ("shop,a\nx,5\ny,6\nGrand total,11\n", [["x", 5], ["y", 6]]),
        (
            "a,b,c\nkg,(years),\n1,2,3\n4,#DIV/0!,6\n7,8,9\nSource: survey\n",
            [[1, 2, 3], [4, None, 6], [7, 8, 9]],
        ),
        ('a\n""\n1.5\n\n""\n2\n', [[None], [1.5], [None], [2]]),
        ("kind,a\ntotal,5\npart,6\ntotal,7\n", [["total", 5], ["part", 6], ["total", 7]]),
        ("Unnamed: 0.1,Unnamed: 0,a\n0,0,5\n1,1,6\n", [[5], [6]]),
        ("zip,country\n01234,NA\n56789,FR\n", [["01234", "NA"], ["56789", "FR"]]),
        ('n\tline\n1\t"Stop\n2\tand go."\n', [[1, '"Stop'], [2, 'and go."']]),
        ('n\tline\n1\t"say ""a"""\n2\t"two\nlines"\n', [[1, 'say "a"'], [2, "two\nlines"]]),
    ],
)
def test_a_table_that_could_be_misread(tmp_path, content, expected):
    assert cells(tmp_path / "a.csv", content) == expected


@given(
    st.lists(st.tuples(st.floats(-1e6, 1e6), st.integers(3000, 10**9)), min_size=1, max_size=9),
    st.sampled_from([(",", "."), (";", ","), ("\t", "."), ("\t", ",")]),
)
def test_written_numbers_are_read_back(tmp_path_factory, rows, marks):
    frame = pd.DataFrame([(0.5, 5000), *rows], columns=["a", "b"])
    content = frame.to_csv(sep=marks[0], decimal=marks[1])
    found = cells(tmp_path_factory.mktemp("table") / "a.csv", content)
    np.testing.assert_allclose(found, frame, rtol=1e-12, atol=1e-14)


def test_a_long_cell_is_read(tmp_path):
    assert cells(tmp_path / "a.csv", f"n,text\n1,{'ab ' * 10**5}x\n")[0][1] == "ab " * 10**5 + "x"


def test_groups_are_matched_to_files_by_name(tmp_path):
    (folder := tmp_path / "images").mkdir()
    for name in "abc":
        Image.fromarray(PIXELS[0]).save(folder / f"{name}.png")

    def groups(content):
        (path := tmp_path / "groups.txt").write_text(content)
        return open_inputs(folder, Preparation(), False, str(path)).groups

    assert groups("file,video\nc.png,two\na.png,one\nb.png,one") == ["one", "one", "two"]
    with pytest.raises(InputError, match="no group for b.png"):
        groups("a.png;one\nc.png;two")
    with pytest.raises(InputError, match="none of the examples"):
        groups("x.png,one\ny.png,one\nz.png,two")


def test_a_linked_class_folder_and_signed_levels(tmp_path):
    (elsewhere := tmp_path / "elsewhere").mkdir()
    (root := tmp_path / "root").mkdir()
    (root / "scans").symlink_to(elsewhere)
    (elsewhere / "loop").symlink_to(root)
    levels = np.array([[-1000, 0], [1000, 2000]], np.int32)
    Image.fromarray(levels).save(elsewhere / "a.tif")
    inputs = open_inputs(root, Preparation(), False)
    assert inputs.names == ["scans/a.tif"]
    np.testing.assert_allclose(inputs.examples[0][0], levels / 65535, atol=1e-7)


def test_text_from_lines_and_tables(tmp_path):
    lines = opened(tmp_path / "a.txt", "\ufeffone, two\r\n\r\nтри\u2028четыре\r\n", text=True)
    assert (lines.examples, lines.names) == (["one, two", "три\u2028четыре"], ["line 1", "line 3"])
    table = opened(tmp_path / "a.csv", 'doc,Text\nx,"a; b, c"\ny,NA\n', text=True, groups="doc")
    assert (table.examples["Text"].tolist(), table.groups) == (["a; b, c", "NA"], ["x", "y"])


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.csv", "a;b\n1;2\n3;7.500\n", "line 3, column 'b'.*decimal or a thousands"),
        ("a.csv", "a,b\n1,640\n3,7.500\n", "line 3, column 'b'.*decimal or a thousands"),
        ("a.csv", "a;b\n1,234;2\n3;4\n", "line 2.*decimal or a thousands"),
        ("a.csv", "a,b\n1,2\n1,2\n3,4,5\n", "line 4: 3 cells"),
        ("a.json", '{"a": [1]}', "one JSON array"),
        ("a.csv", "a,b\n", "no rows"),
        ("a.csv", "a,b\n1,2".encode("utf-16"), "not UTF-8"),
        ("a.jsonl", '{"a": 1}\n{"a": \n', "line 2: not JSON"),
        ("a.parquet", b"PAR1", "Cannot read.*a.parquet"),
        ("a.npz", b"PK\3\4", "a.npz cannot be read"),
        ("a.idx", b"\0\0\x08\x01\0\0\0\x09abc", "truncated"),
        ("a.xlsx", b"", "cannot be read as a workbook"),
        pytest.param("a.xlsx", workbook(x=[[1]], y=[[2]]), r"worksheets \['x', 'y'\]", id="sheets"),
        ("a.doc", b"", "Cannot tell"),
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
