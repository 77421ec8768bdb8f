"""Turn answers into penalties, and penalties into a page."""

from collections.abc import Mapping

import pandas as pd

from layerwatch.errors import unknown
from layerwatch.reports.pages import render
from layerwatch.robustness.audit.checklist import Checklist
from layerwatch.robustness.audit.evidence import Findings


def audit(
    checklist: Checklist, field: str, evidence: Mapping[str, Findings], answers: Mapping[str, bool]
) -> pd.DataFrame:
    """One row for each model in `evidence` and each question. What nobody answers is a no."""
    if field not in checklist.fields:
        raise unknown("field", field, checklist.fields)
    rows = []
    for model, found in evidence.items():
        for one in checklist.questions:
            if one.evidence:
                answer, source = found.get(one.name, (False, "no evidence"))
            else:
                answer = answers.get(one.name, False)
                source = "the user's answer" if one.name in answers else "not answered"
            weight = (one.weights or {})[field]
            asked = one.question or one.name
            rows.append(
                (model, one.name, asked, answer, source, weight, weight * (not answer), one.remedy)
            )
    columns = ["model", "name", "question", "answer", "source", "weight", "penalty", "remedy"]
    return pd.DataFrame(rows, columns=columns)


def risks(table: pd.DataFrame) -> dict[str, float]:
    """Each model's penalties, in percent of the most that there could be."""
    totals = table.groupby("model", sort=False)[["penalty", "weight"]].sum()
    return dict((100 * totals["penalty"] / totals["weight"]).fillna(0))


def audit_page(table: pd.DataFrame, field: str) -> str:
    costliest = table.sort_values("weight", ascending=False, kind="stable")
    questions = [rows.to_dict("records") for _, rows in costliest.groupby("name", sort=False)]
    return render("audit.html", field=field, risks=risks(table), questions=questions)
