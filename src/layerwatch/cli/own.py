"""The commands that operate a user's own model. They need neither Kedro nor Prefect."""

import json
from pathlib import Path
from typing import Any

import click

from layerwatch.cli.guard import ERROR, NEW_FILE, SHIFT, guarded
from layerwatch.cli.options import MODEL, ONLY_RETRAINING, with_options
from layerwatch.errors import InputError
from layerwatch.project import OWN_FILE

_NESTED = {
    "checking": ("tolerance", "period", "false_alarm_every"),
    "alerts": ("webhook", "silence_hours"),
}
_MOST_LISTED = 10


def own_project(options: dict[str, Any], from_file: bool) -> Any:
    """The options, laid over layerwatch.yml if that is wanted."""
    from layerwatch.lifecycle.own_project import OwnProject

    if from_file and not Path(OWN_FILE).is_file():
        raise InputError(f"Name a folder, or run this beside the {OWN_FILE} that `init` writes.")
    flat = dict(options)
    nested = {key: {name: flat.pop(name, None) for name in _NESTED[key]} for key in _NESTED}
    return OwnProject.of(flat | nested, Path(OWN_FILE) if from_file else None)


def check(
    folder: str | None, options: dict[str, Any], as_json: bool, report: Path | None
) -> tuple[str, int]:
    """What `check --history` prints, and its exit code."""
    from layerwatch.detectors.result import Result
    from layerwatch.lifecycle.operating import check_own

    project = own_project(options | {"arrivals": folder}, folder is None)
    checked, silence = check_own(project)
    for name, why in list(checked.waiting.items())[:_MOST_LISTED]:
        click.echo(f"{name} waits: {why}", err=True)
    if not checked.entries:
        text = (
            json.dumps({"shifted": False, "size": 0}) if as_json else silence or "Nothing is new."
        )
        return text, ERROR if checked.refused else 0
    periods = [one for entry in checked.entries for one in entry.get("periods", [entry])]
    shifted = [one for one in periods if one["shifted"]]
    result = Result.load(f"{project.history}/{(shifted or periods)[-1]['result']}")
    if report is not None:
        result.to_html(report)
    counts = {"periods": len(periods), "shifted_periods": len(shifted)}
    counts["examples"] = sum(one["examples"] for one in periods)
    lead = "Checked {examples:,} examples in {periods:,} periods; {shifted_periods:,} had shifted."
    last = f" The last {'such ' * bool(shifted)}period, of {result.time[:16].replace('T', ' ')}:\n"
    text = (lead.format(**counts) + last) * (len(periods) > 1) + repr(result)
    return json.dumps(result.to_dict() | counts) if as_json else text, SHIFT if shifted else 0


@click.command()
@click.argument("labelled", required=False)
@with_options(MODEL + ONLY_RETRAINING)
def retrain(labelled: str | None, **options: Any) -> None:
    """Retrain your model on LABELLED, and promote it if the gates hold.

    Exits with 0 if it was promoted or there was nothing to learn, 1 if it was rejected, and 2 for
    an error. Without LABELLED, the settings come from layerwatch.yml.
    """
    with guarded():
        from layerwatch.lifecycle.own_track import OwnTrack
        from layerwatch.lifecycle.retraining import Retraining

        project = own_project(options | {"labelled": labelled}, labelled is None)
        if labelled and not Path(labelled).exists():
            raise InputError(f"{labelled} does not exist.")
        outcome = Retraining(OwnTrack(project), project.lifecycle).run()
    lines = outcome.notes + [
        f"{one.gate}: {one.current:.3f} to {one.candidate:.3f}, with the limit {one.needed:.3f}: "
        + ("passed" if one.passed else "failed")
        for one in outcome.gates
    ]
    if outcome.version:
        lines.append(f"{'Promoted' if outcome.promoted else 'Rejected'} {outcome.version.name}")
    click.echo("\n".join(lines))
    click.get_current_context().exit(int(bool(outcome.version) and not outcome.promoted))


@click.command()
@click.argument("history", default="history")
@click.option("--out", "-o", type=NEW_FILE, default="dashboard.html", show_default=True)
def dashboard(history: str, out: Path) -> None:
    """Draw HISTORY as one page that needs no network."""
    with guarded():
        from layerwatch.lifecycle.history import History

        History(history).dashboard(out)
    click.echo(f"Wrote {out}")
