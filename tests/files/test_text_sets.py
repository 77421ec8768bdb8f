import io
import tarfile

import pytest

from layerwatch import InputError
from layerwatch.files.text_sets import TextSet, load_text_set

PAIRS = TextSet(["One.", "Two\u2028halves."], ["Раз.", "Два."])


def parallel(folder, source, target):
    (folder / "a.en").write_bytes(source.encode())
    (folder / "a.ru").write_bytes(target.encode())
    return load_text_set(str(folder / "a.en"), "ru", folder)


@pytest.mark.parametrize(
    ("source", "target"),
    [
        ("One.\nTwo\u2028halves.", "Раз.\nДва.\n"),
        ("\ufeffOne.\r\nTwo\u2028halves.\r\n\r\n", "\ufeffРаз.\r\nДва."),
        ("\nOne. \n\nTwo\u2028halves.\n", "\nРаз.\n\nДва.\n"),
    ],
)
def test_lines_stay_aligned_however_they_were_saved(tmp_path, source, target):
    assert parallel(tmp_path, source, target) == PAIRS


def test_sides_of_different_lengths_are_named(tmp_path):
    with pytest.raises(InputError, match=r"a\.en has 2 lines, but its translation has 1"):
        parallel(tmp_path, "One.\nTwo.", "Раз.")


def test_the_shifts_archive_is_read_from_its_markup(tmp_path):
    with tarfile.open(tmp_path / "dev-data.tar", "w") as tar:
        for name, text in (("src.en", "Q &amp; A"), ("ref.ru", "Вопросы")):
            content = f'<doc>\n<seg id="1">{text}</seg>\n</doc>'.encode()
            member = tarfile.TarInfo(f"dev-data/newstest2019-enru-{name}.sgm")
            member.size = len(content)
            tar.addfile(member, io.BytesIO(content))
    assert load_text_set("shifts_news", "ru", tmp_path) == TextSet(["Q & A"], ["Вопросы"])
