"""The sentences of the translation track, with their translations where there are any."""

import csv
import html
import logging
import os
import re
import tarfile
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import torch

from layerwatch.errors import FileError, InputError, require
from layerwatch.files.digests import fingerprint
from layerwatch.files.downloads import data_folder, download
from layerwatch.files.text import aligned_lines

logger = logging.getLogger(__name__)

SOURCE_LANGUAGE = "en"

_NEWS = ("wmt14/full", "wmt15", "wmt16", "wmt17", "wmt18", "wmt19", "wmt20")
_ROCS_MT = "https://raw.githubusercontent.com/rbawden/RoCS-MT/HEAD/v1"
_GOEMOTIONS = "https://raw.githubusercontent.com/google-research/google-research/HEAD/goemotions"
_SHIFTS = "https://storage.yandexcloud.net/yandex-research/shifts/translation"


@dataclass(frozen=True)
class TextSet:
    """`targets` holds an empty string for a sentence without a translation."""

    sources: list[str]
    targets: list[str]

    @classmethod
    def of(cls, name: object, sources: list[str], targets: list[str] | None = None) -> TextSet:
        """Pair the lines up, and skip those with a blank source."""
        if targets is not None and len(targets) != len(sources):
            cause = f"has {len(sources)} lines, but its translation has {len(targets)}."
            raise FileError(Path(str(name)), cause)
        kept = [row for row, line in enumerate(sources) if line]
        if len(kept) < len(sources):
            logger.warning("%s: skipped %d blank lines.", name, len(sources) - len(kept))
        return cls(sources, targets or [""] * len(sources))[torch.tensor(kept)]

    @classmethod
    def join(cls, parts: Iterable[TextSet]) -> TextSet:
        pairs = [pair for part in parts for pair in zip(part.sources, part.targets, strict=True)]
        return cls([source for source, _ in pairs], [target for _, target in pairs])

    def __len__(self) -> int:
        return len(self.sources)

    def __getitem__(self, rows: torch.Tensor | slice) -> TextSet:
        chosen = range(len(self))[rows] if isinstance(rows, slice) else rows.tolist()
        return TextSet([self.sources[at] for at in chosen], [self.targets[at] for at in chosen])

    def fingerprints(self) -> torch.Tensor:
        return torch.tensor([fingerprint(line.encode()) for line in self.sources], dtype=torch.long)

    def translated(self) -> TextSet:
        return self[torch.tensor([row for row, line in enumerate(self.targets) if line])]

    def word_counts(self) -> torch.Tensor:
        return torch.tensor([len(line.split()) for line in self.sources])


def read_parallel(path: Path, language: str) -> TextSet:
    """One sentence a line; the file beside it that ends in `.language` translates it."""
    other = path.with_suffix(f".{language}")
    targets = aligned_lines(other) if other.is_file() and other != path else None
    return TextSet.of(path, aligned_lines(path), targets)


def from_sacrebleu(name: str, pair: str, domain: str | None = None) -> TextSet:
    """English is the source, whichever way the pair of languages runs."""
    dataset = _sacrebleu_set(name)
    try:
        files = dict(zip(dataset.fieldnames(pair), dataset.get_files(pair), strict=True))
    except (OSError, SystemExit) as error:
        raise InputError(
            f"sacrebleu could not download {name}: {error}. Set LAYERWATCH_DATA to work offline."
        ) from error
    sides = [aligned_lines(Path(at)) for at in (files["src"], dataset.get_reference_files(pair)[0])]
    lines = TextSet(*(sides if pair.startswith(f"{SOURCE_LANGUAGE}-") else sides[::-1]))
    if domain is not None:
        domains = aligned_lines(Path(files["domain"]))
        lines = lines[torch.tensor([row for row, one in enumerate(domains) if one == domain])]
    return TextSet.of(name, lines.sources, lines.targets)


def _sacrebleu_set(name: str) -> Any:
    return require("sacrebleu.dataset", "translation").DATASETS[name]


def _from_english(name: str, language: str, domain: str | None = None) -> TextSet:
    """Without translations if the set has none in that language."""
    if (pair := f"en-{language}") in _sacrebleu_set(name).langpairs:
        return from_sacrebleu(name, pair, domain)
    return TextSet.of(name, from_sacrebleu(name, "en-ru", domain).sources)


def _news(language: str, downloads: Path) -> TextSet:
    return TextSet.join(_from_english(name, language) for name in _NEWS)


def _wmt22_social(language: str, downloads: Path) -> TextSet:
    return _from_english("wmt22", language, domain="social")


def _rocs_mt(language: str, downloads: Path) -> TextSet:
    sources = aligned_lines(download(f"{_ROCS_MT}/src/RoCS-MT.src.raw-manseg.en", downloads))
    if language not in ("cs", "de", "fr", "ru", "uk"):
        return TextSet.of("RoCS-MT", sources)
    targets = aligned_lines(download(f"{_ROCS_MT}/ref/RoCS-MT.ref.{language}", downloads))
    return TextSet.of("RoCS-MT", sources, targets)


def _goemotions(language: str, downloads: Path) -> TextSet:
    rows = aligned_lines(download(f"{_GOEMOTIONS}/data/train.tsv", downloads / "goemotions"))
    return TextSet.of("GoEmotions", [row[0] for row in csv.reader(rows[:15_000], delimiter="\t")])


def _shifts(archive: str, members: Sequence[str], language: str, downloads: Path) -> TextSet:
    sides = []
    with tarfile.open(download(f"{_SHIFTS}/{archive}.tar", downloads)) as tar:
        for member in members:
            file = tar.extractfile(f"{archive}/{member}")
            text = file.read().decode() if file else ""
            segments = map(html.unescape, re.findall(r"<seg[^>]*>(.*?)</seg>", text))
            lines = segments if member.endswith(".sgm") else text.rstrip("\n").split("\n")
            sides.append([line.strip() for line in lines])
    return TextSet.of(members[0], sides[0], sides[1] if language == "ru" else None)


_SHIFTS_NEWS = "newstest2019-enru-src.en.sgm", "newstest2019-enru-ref.ru.sgm"

# A set's files in LAYERWATCH_DATA, and how to get it from its publisher.
TEXT_SETS: dict[str, tuple[str | None, Callable[[str, Path], TextSet]]] = {
    "news": ("news/*.en", _news),
    "rocs_mt": ("reddit/rocs_mt_raw.en", _rocs_mt),
    "wmt22_social": ("reddit/wmt22_social.en", _wmt22_social),
    "goemotions": ("reddit/goemotions.en", _goemotions),
    "shifts_news": (None, partial(_shifts, "dev-data", _SHIFTS_NEWS)),
    "shifts_reddit": (None, partial(_shifts, "dev-data", ("reddit_dev.en", "reddit_dev.ru"))),
}


def load_text_set(source: str, language: str, downloads: Path) -> TextSet:
    """A public set by name, or a text file. `language` is that of the translations."""
    if source not in TEXT_SETS:
        if not Path(source).is_file():
            raise InputError(f"The source {source!r} is not a file or one of {list(TEXT_SETS)}.")
        return read_parallel(Path(source), language)
    pattern, fetch = TEXT_SETS[source]
    if pattern is None or (folder := data_folder(Path(pattern).parent.name)) is None:
        return fetch(language, downloads)
    if not (paths := sorted(folder.glob(Path(pattern).name))):
        raise InputError(f"LAYERWATCH_DATA has no {pattern}.")
    return TextSet.join(read_parallel(path, language) for path in paths)


def documents_folder() -> Path | None:
    """Where LAYERWATCH_DATA has text in the order of its documents, if it has any."""
    root = os.environ.get("LAYERWATCH_DATA")
    return folder if root and (folder := Path(root) / "documents").is_dir() else None
