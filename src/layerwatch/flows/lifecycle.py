"""The flows that check arriving data and retrain."""

import uuid
from pathlib import Path
from typing import Any

from prefect import flow, get_run_logger
from prefect.client.orchestration import get_client
from prefect.events import Event, Resource

from layerwatch.files.locations import Location
from layerwatch.flows.artifacts import show_report, show_table
from layerwatch.flows.context import kedro_context, send_logs
from layerwatch.lifecycle.checking import Checks
from layerwatch.lifecycle.operating import check_own, run_check
from layerwatch.lifecycle.own_project import OwnProject
from layerwatch.lifecycle.own_track import OwnTrack
from layerwatch.lifecycle.retraining import Retraining
from layerwatch.lifecycle.scanning import all_files
from layerwatch.pipelines.tracks import open_track
from layerwatch.project import OWN, OWN_FILE
from layerwatch.storage.journal import Entry

_SHOWN = ("number", "time", "version", "examples", "shifted", "effect", "estimated_accuracy")


@flow(name="check", retries=1, retry_delay_seconds=5)
def check(
    track: str = "image", env: str | None = None, params: dict[str, Any] | None = None
) -> Entry | None:
    """Test the files that have arrived since the last check, and announce a shift."""
    logger = get_run_logger()
    if track == OWN:
        project = _own_project(params)
        checks, (checked, silence) = Checks(project.lifecycle), check_own(project)
    else:
        with kedro_context(env, params) as context:
            retraining = open_track(context, track)
            checks = Checks(settings := retraining.settings)
            # A track that nobody has ever sent data to is not in use.
            if not checks.history.last() and not all_files(Location(settings.arrivals)):
                logger.info("Result: nothing new")
                return None
            checked, silence = run_check(settings, retraining.track, retraining.promoted)
    for name, why in list(checked.waiting.items())[:100]:
        logger.warning("%s waits: %s", name, why)
    entry = checked.entries[-1] if checked.entries else None
    logger.info(
        "Result: %s", {key: entry.get(key) for key in _SHOWN} if entry else silence or "nothing new"
    )
    for shift in checks.unannounced():
        _announce(track, shift)
        checks.mark_announced(shift)
        _show(checks, f"{track}-shift", shift["report"])
    if entry:
        latest = reversed(checks.history.entries(last=50))
        show_table(f"{track}-checks", ({key: one.get(key) for key in _SHOWN} for one in latest))
        _show(checks, f"{track}-dashboard", "")
    return entry


def _own_project(params: dict[str, Any] | None) -> OwnProject:
    send_logs()
    return OwnProject.of(params or {}, Path(OWN_FILE))


def _show(checks: Checks, name: str, page: str) -> None:
    show_report(name, checks.location / page, checks.alerts.link(page))


def _announce(track: str, entry: Entry) -> None:
    """`emit_event` only queues, and a shift must not be marked as announced before it is."""
    event = Event(
        id=uuid.uuid5(uuid.NAMESPACE_URL, entry["report"]),
        event="layerwatch.shift",
        resource=Resource(
            {
                "prefect.resource.id": f"layerwatch.{track}",
                "layerwatch.retrain": "yes" if entry["retrain"] else "no",
            }
        ),
        payload={
            key: value for key, value in entry.items() if key not in ("files", "waiting", "periods")
        },
    )
    with get_client(sync_client=True) as client:
        client.request("POST", "/events", json=[event.model_dump(mode="json")])


@flow(name="retrain", retries=1, retry_delay_seconds=5)
def retrain(
    track: str = "image", env: str | None = None, params: dict[str, Any] | None = None
) -> bool:
    """Retrain and evaluate. Returns whether a new version was promoted."""
    logger = get_run_logger()
    if track == OWN:
        project = _own_project(params)
        outcome = (retraining := Retraining(OwnTrack(project), project.lifecycle)).run()
    else:
        with kedro_context(env, params) as context:
            outcome = (retraining := open_track(context, track)).run()
    checks = Checks(retraining.settings)
    for note in outcome.notes:
        logger.info("%s", note)
    if outcome.version:
        logger.info("%s %s", "Promoted" if outcome.promoted else "Rejected", outcome.version.name)
        show_table(f"{track}-gates", outcome.table)
        _show(checks, f"{track}-retraining", f"versions/{outcome.version.name}/report.html")
    if outcome.version and outcome.promoted:
        _show(checks, f"{track}-audit", f"versions/{outcome.version.name}/audit.html")
    return outcome.promoted
