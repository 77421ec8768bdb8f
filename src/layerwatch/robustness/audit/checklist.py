"""Read a checklist and the user's answers."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import yaml

from layerwatch.errors import InputError, unknown, with_settings
from layerwatch.files.names import column_key
from layerwatch.files.text import read_text

_WORDS = dict.fromkeys(("yes", "y", "true", "1"), True)
_WORDS |= dict.fromkeys(("no", "n", "false", "0"), False)


@dataclass(frozen=True)
class Question:
    name: str
    question: str = ""
    remedy: str = ""
    weights: Mapping[str, float] | None = None
    evidence: bool = False


@dataclass(frozen=True)
class Checklist:
    fields: list[str]
    questions: list[Question]

    @classmethod
    def read(cls, path: Path | None = None) -> Checklist:
        """The user's, or the one that the package carries."""
        path = path or Path(__file__).with_name("checklist.yml")
        content = _read_mapping(path)
        fields, entries = content.get("fields"), content.get("questions")
        if (
            not isinstance(fields, list)
            or not isinstance(entries, dict)
            or not fields
            or not entries
        ):
            raise InputError(f"{path} needs a list of `fields` and a mapping of `questions`.")
        questions = []
        for name, entry in entries.items():
            weights = entry.get("weights") if isinstance(entry, dict) else None
            for field in fields:
                weight = weights.get(field) if isinstance(weights, dict) else None
                if not isinstance(weight, int | float) or not 0 <= weight < float("inf"):
                    raise InputError(f"{path}: {name} needs a weight of 0 or more for {field}.")
            questions.append(with_settings(partial(Question, str(name)), entry))
        return cls(list(map(str, fields)), questions)

    def read_answers(self, path: Path) -> dict[str, bool]:
        """A yes or a no by question. A blank is no answer."""
        known, answers = {column_key(one.name): one for one in self.questions}, {}
        for name, answer in _read_mapping(path).items():
            if (question := known.get(column_key(name))) is None:
                raise unknown(f"question in {path}", name, (one.name for one in self.questions))
            if answer is None or not (word := str(answer).strip().casefold()):
                continue
            if word not in _WORDS:
                raise InputError(f"{path}: answer {name} with yes or no, not {answer!r}.")
            answers[question.name] = _WORDS[word]
        return answers


def _read_mapping(path: Path) -> dict[Any, Any]:
    try:
        content = yaml.safe_load(read_text(path)) or {}
    except yaml.YAMLError as error:
        raise InputError(f"Cannot read {path} as YAML: {error}") from error
    if not isinstance(content, dict):
        raise InputError(f"{path} must hold lines of the form `name: value`.")
    return content
