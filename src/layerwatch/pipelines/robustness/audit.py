"""Audit the networks side by side."""

from pathlib import Path
from typing import Any

import pandas as pd
from kedro.pipeline import Node, Pipeline

from layerwatch.files.places import Place
from layerwatch.lifecycle.auditing import of_system
from layerwatch.lifecycle.versions import Versions
from layerwatch.robustness.audit import evidence
from layerwatch.robustness.audit.checklist import Checklist
from layerwatch.robustness.audit.scoring import audit, audit_page


def audit_networks(settings: dict[str, Any], **tables: pd.DataFrame) -> tuple[pd.DataFrame, str]:
    checklist = Checklist.read(settings["checklist"] and Path(settings["checklist"]))
    answers = checklist.read_answers(Path(settings["answers"])) if settings["answers"] else {}
    system = of_system(Versions(Place(settings["lifecycle"])), Place(settings["shift_report"]))
    models = tables["reliability"]["model"].tolist()
    shown = dict.fromkeys([models[0], models[-1]])
    found = {model: system | evidence.of_model(model, tables) for model in shown}
    table = audit(checklist, settings["field"], found, answers)
    return table, audit_page(table, settings["field"])


def create_pipeline() -> Pipeline:
    inputs = {name: f"{name}_table" for name in evidence.TABLES} | {"settings": "params:audit"}
    return Pipeline([Node(audit_networks, inputs, ["audit_table", "audit"], name="audit")])
