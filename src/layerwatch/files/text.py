"""Read text files."""

from pathlib import Path

from layerwatch.errors import FileError


def read_text(path: Path) -> str:
    """UTF-8, with or without a byte order mark, and with any line ending as a line feed."""
    try:
        text = path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        raise FileError(path, f"is not UTF-8 text ({error}). Save it as UTF-8.") from error
    if "\0" in text:
        raise FileError(path, "holds zero bytes, so it is not UTF-8 text. Save it as UTF-8.")
    return text


def aligned_lines(path: Path) -> list[str]:
    """Every line, trimmed, up to the last that is not blank."""
    return [line.strip() for line in read_text(path).rstrip().split("\n")]


def read_lines(path: Path) -> dict[int, str]:
    """The lines that are not blank, trimmed, by their number counted from 1."""
    lines = enumerate(aligned_lines(path), 1)
    return {number: line for number, line in lines if line}
