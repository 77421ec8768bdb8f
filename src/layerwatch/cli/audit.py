"""The command `layerwatch audit`."""

import json
from pathlib import Path

import click

from layerwatch.cli.guard import EXISTING, NEW_FILE, guarded, refuse_overwriting
from layerwatch.cli.operate import TRACK, history_of
from layerwatch.cli.options import HISTORY
from layerwatch.project import OWN_FILE


@click.command()
@click.option(
    "--model",
    "models",
    multiple=True,
    help="A model in robustness.csv, a version, or `promoted`. Give two to compare them.",
)
@click.option("--field", help="The field of use; by default, the checklist's first.")
@click.option("--answers", type=EXISTING, help="YAML with a yes or a no for each question.")
@click.option("--checklist", type=EXISTING, help="YAML with your own questions and weights.")
@TRACK
@HISTORY
@click.option("--env", "-e", default="local", show_default=True, help="Whose outputs to read.")
@click.option("--out", "-o", type=NEW_FILE, default="audit.html", show_default=True)
@click.option("--json", "as_json", is_flag=True, help="Print the result as JSON.")
def audit(
    models: tuple[str, ...],
    field: str | None,
    answers: Path | None,
    checklist: Path | None,
    track: str,
    history: str | None,
    env: str,
    out: Path,
    as_json: bool,
) -> None:
    """Score risk from a checklist, the outputs in this folder, and your answers."""
    with guarded():
        from layerwatch.files.atomic import write_atomically
        from layerwatch.lifecycle.auditing import gather_evidence
        from layerwatch.robustness.audit import scoring
        from layerwatch.robustness.audit.checklist import Checklist

        refuse_overwriting(out, answers, checklist)
        questions = Checklist.read(checklist)
        given, field = (
            questions.read_answers(answers) if answers else {},
            field or questions.fields[0],
        )
        own = history_of(track, env, history) if history or Path(OWN_FILE).is_file() else None
        table = scoring.audit(questions, field, gather_evidence(track, env, models, own), given)
        write_atomically(out, scoring.audit_page(table, field))
    risks = scoring.risks(table)
    lines = [f"{model}: risk {risk:.0f} of 100" for model, risk in risks.items()]
    whole = {"field": field, "risks": risks, "questions": table.to_dict("records")}
    click.echo(json.dumps(whole) if as_json else "\n".join([*lines, f"The reasons are in {out}"]))
