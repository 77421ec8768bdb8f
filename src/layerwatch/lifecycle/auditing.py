"""Audit versions, and the networks of the pipeline `robustness`."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from layerwatch.errors import InputError, unknown
from layerwatch.files.locations import Location, store_root
from layerwatch.files.spreadsheets import from_csv, to_csv
from layerwatch.lifecycle.settings import Lifecycle
from layerwatch.lifecycle.track import NETWORK
from layerwatch.lifecycle.versions import Versions
from layerwatch.robustness.audit import evidence, scoring
from layerwatch.robustness.audit.checklist import Checklist
from layerwatch.robustness.audit.evidence import Findings
from layerwatch.storage.journal import Journal

_LATEST = 100


def of_system(versions: Versions, report: Location | None = None) -> Findings:
    """From a track's history, and from the folder that its pipeline reports to."""
    found: Findings = {}
    if report is not None and (power := report / "power.csv").exists():
        found |= evidence.of_power(from_csv(power.read().decode()), str(power))
    checks, promotions = Journal(versions.location / "checks"), versions.promotions
    if tested := [entry for entry in checks.entries(last=_LATEST) if entry["examples"]]:
        facts = f"{tested[-1]['examples']:,} examples were checked at {tested[-1]['time']}"
        found["shift_monitored"] = True, facts
    if current := versions.promoted():
        lost = checks.lost() + promotions.lost()
        kept = f"{len(checks):,} checks and {len(promotions):,} promotions in {versions.location}"
        found["runs_logged"] = (
            not lost,
            f"{lost:,} entries are missing among {kept}" if lost else kept,
        )
        found["can_roll_back"] = _can_roll_back(versions, current.facts)
    return found


def of_version(
    versions: Versions, facts: Mapping[str, Any], tables: Mapping[str, pd.DataFrame]
) -> Findings:
    """From what a version's `version.json` and its own tables hold."""
    found = evidence.of_model(NETWORK, tables) | {"can_roll_back": _can_roll_back(versions, facts)}
    if figures := facts.get("detector"):
        found["false_alarms_measured"] = (
            True,
            f"power {figures['power']:.2f} and false alarms {figures['false_alarms']:.3f}, "
            f"on {figures['pool']:,} held-out examples",
        )
    return found


def _can_roll_back(versions: Versions, facts: Mapping[str, Any]) -> tuple[bool, str]:
    if facts["parent"] is None:
        return False, "there is no earlier version"
    try:
        versions.restorable(facts["parent"])
    except InputError as error:
        return False, str(error)
    return True, f"the weights and the detector of {facts['parent']} open"


def audit_pages(
    settings: Lifecycle, facts: Mapping[str, Any], tables: Mapping[str, pd.DataFrame]
) -> dict[str, str]:
    """The files to attach to a version: its measurements, and the audit that rests on them."""
    chosen = settings.audit
    checklist = Checklist.read(Path(chosen.checklist) if chosen.checklist else None)
    answers = checklist.read_answers(Path(chosen.answers)) if chosen.answers else {}
    versions = Versions(Location(settings.store))
    found = of_system(versions) | of_version(versions, facts, tables)
    table = scoring.audit(checklist, chosen.field, {"this version": found}, answers)
    files = {f"{name}.csv": to_csv(one) for name, one in {**tables, "audit": table}.items()}
    return files | {"audit.html": scoring.audit_page(table, chosen.field)}


def gather_evidence(
    track: str, env: str, models: Sequence[str], own: Location | None = None
) -> dict[str, Findings]:
    """From the store's usual folders, or from the history of the user's `own` model.

    Without names, it covers the promoted and the plain network.
    """
    store = Location(store_root())
    versions, reports = (
        Versions(own or store / f"09_lifecycle/{track}/{env}"),
        store / "08_reporting",
    )
    system = of_system(versions, None if own else reports / f"{track}_shift/{env}")
    tables = (
        evidence.read_tables(reports / f"robustness/{env}") if track == "image" and not own else {}
    )
    measured = list(dict.fromkeys(tables["robustness"]["model"])) if "robustness" in tables else []
    promoted = {entry["version"]: entry["version"] for entry in versions.promotions.entries()}
    promoted |= {"promoted": current.name} if (current := versions.promoted()) else {}
    found = {}
    for name in models or [*promoted][-1:] + measured[:1]:
        if name in promoted:
            version = versions[promoted[name]]
            its = evidence.read_tables(version.location)
            found[name] = system | of_version(versions, version.facts, its)
        elif name in measured:
            found[name] = system | evidence.of_model(name, tables)
        else:
            raise unknown("model", name, [*measured, *promoted])
    return found or {"this project": system}
