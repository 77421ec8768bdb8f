"""Audit versions, and the networks of the pipeline `robustness`."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import pandas as pd

from layerwatch.errors import unknown
from layerwatch.files.places import Place, store_root
from layerwatch.files.spreadsheets import to_csv
from layerwatch.lifecycle.settings import Lifecycle
from layerwatch.lifecycle.track import NETWORK
from layerwatch.lifecycle.versions import Versions
from layerwatch.robustness.audit import evidence, scoring
from layerwatch.robustness.audit.checklist import Checklist
from layerwatch.robustness.audit.evidence import Evidence

_OF_ANY_VERSION: Evidence = {
    "can_roll_back": (True, "it is a version of the retraining flow"),
    "runs_logged": (True, "the retraining flow keeps its history"),
    "false_alarms_measured": (True, "version.json"),
}


def audit_pages(settings: Lifecycle, tables: Mapping[str, pd.DataFrame]) -> dict[str, str]:
    """The files to attach to a version: its measurements, and the audit that rests on them."""
    chosen = settings.audit
    checklist = Checklist.read(Path(chosen.checklist) if chosen.checklist else None)
    answers = checklist.read_answers(Path(chosen.answers)) if chosen.answers else {}
    found = evidence.of_system(Place(settings.store)) | _OF_ANY_VERSION
    found |= evidence.of_model(NETWORK, tables)
    table = scoring.audit(checklist, chosen.field, {"this version": found}, answers)
    files = {f"{name}.csv": to_csv(one) for name, one in {**tables, "audit": table}.items()}
    return files | {"audit.html": scoring.audit_page(table, chosen.field)}


def gather_evidence(track: str, env: str, models: Sequence[str]) -> dict[str, Evidence]:
    """From the store's usual folders. Without names: the promoted and the plain network."""
    store = Place(store_root())
    versions, reports = Versions(store / f"09_lifecycle/{track}/{env}"), store / "08_reporting"
    system = evidence.of_system(versions.place, reports / f"{track}_shift/{env}")
    tables = evidence.read_tables(reports / f"robustness/{env}") if track == "image" else {}
    measured = list(dict.fromkeys(tables["robustness"]["model"])) if "robustness" in tables else []
    promoted = {entry["version"]: entry["version"] for entry in versions.promotions.entries()}
    promoted |= {"promoted": current.name} if (current := versions.promoted()) else {}
    found = {}
    for name in models or [*promoted][-1:] + measured[:1]:
        if name in promoted:
            own = evidence.read_tables(versions[promoted[name]].place)
            found[name] = system | _OF_ANY_VERSION | evidence.of_model(NETWORK, own)
        elif name in measured:
            found[name] = system | evidence.of_model(name, tables)
        else:
            raise unknown("model", name, [*measured, *promoted])
    return found or {"this project": system}
