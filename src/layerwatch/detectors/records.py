"""What a history keeps of one period. Scheduled checks and monitors write the same record."""

import uuid
from dataclasses import replace
from typing import Any

from layerwatch.detectors.result import Result
from layerwatch.detectors.wording import INPUT_ITSELF, strength
from layerwatch.storage.archive import archive_bytes

Record = dict[str, Any]
Files = dict[str, bytes | str]

_MOST_SOURCES = 40
_COPIED = "shifted", "harmful", "estimated_accuracy", "estimated_error", "effect", "resembles"


def period_record(result: Result, examples: int, nearness: float) -> tuple[Record, Files]:
    """Its facts, and the files that they refer to, by their names in the history's folder."""
    key, estimate = uuid.uuid4().hex, result.accuracy
    sources = result.columns or {INPUT_ITSELF: result.input_evidence or 0} | result.layers
    record: Record = {name: getattr(result, name) for name in _COPIED} | {
        "examples": examples,
        "evidence": 1.0 if result.shifted else round(nearness, 3),
        "interval": estimate and [estimate.low, estimate.high],
        "sources": {name: strength(sources[name]) for name in list(sources)[:_MOST_SOURCES]},
        "model": result.model,
        "summary": repr(result),
        "result": f"results/{key}.lw",
    }
    # The ordinary examples are the same in every period, and only suspects need them.
    kept = result if result.previews else replace(result, ordinary=[])
    files: Files = {record["result"]: archive_bytes(kept)}
    if result.shifted:
        record["report"] = f"shifts/{key}.html"
        files[record["report"]] = result.to_html()
    return record, files
