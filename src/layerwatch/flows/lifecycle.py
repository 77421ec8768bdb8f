"""The flows that check arriving data and retrain."""

import uuid
from typing import Any

from prefect import flow, get_run_logger
from prefect.client.orchestration import get_client
from prefect.events import Event, Resource

from layerwatch.files.locations import Location
from layerwatch.flows.artifacts import show_report, show_table
from layerwatch.flows.context import kedro_context
from layerwatch.lifecycle.checking import Checks
from layerwatch.lifecycle.journal import Entry
from layerwatch.pipelines.tracks import open_track

_SHOWN = ("number", "time", "version", "examples", "shifted", "effect", "estimated_accuracy")


@flow(name="check", retries=1, retry_delay_seconds=5)
def check(
    track: str = "image", env: str | None = None, params: dict[str, Any] | None = None
) -> Entry | None:
    """Test the files that have arrived since the last check, and announce a shift."""
    logger = get_run_logger()
    with kedro_context(env, params) as context:
        retraining = open_track(context, track)
        checks, entry = Checks(retraining.settings), None
        if Location(retraining.settings.arrivals).files():
            entry, waiting = checks.run(retraining.track, retraining.promoted())
            for name, why in list(waiting.items())[:100]:
                logger.warning("%s waits: %s", name, why)
    logger.info("Result: %s", {key: entry.get(key) for key in _SHOWN} if entry else "nothing new")
    for shift in checks.unannounced():
        _announce(track, shift)
        checks.mark_announced(shift)
        show_report(f"{track}-shift", checks.location / shift["report"])
    if entry:
        latest = reversed(checks.history.entries(last=50))
        show_table(f"{track}-checks", ({key: one.get(key) for key in _SHOWN} for one in latest))
    return entry


def _announce(track: str, entry: Entry) -> None:
    """`emit_event` only queues, and a shift must not be marked as announced before it is."""
    event = Event(
        id=uuid.uuid5(uuid.NAMESPACE_URL, entry["state"]),
        event="layerwatch.shift",
        resource=Resource(
            {
                "prefect.resource.id": f"layerwatch.{track}",
                "layerwatch.retrain": "yes" if entry["retrain"] else "no",
            }
        ),
        payload={key: value for key, value in entry.items() if key not in ("files", "waiting")},
    )
    with get_client(sync_client=True) as client:
        client.request("POST", "/events", json=[event.model_dump(mode="json")])


@flow(name="retrain", retries=1, retry_delay_seconds=5)
def retrain(
    track: str = "image", env: str | None = None, params: dict[str, Any] | None = None
) -> bool:
    """Retrain and evaluate. Returns whether a new version was promoted."""
    logger = get_run_logger()
    with kedro_context(env, params) as context:
        outcome = open_track(context, track).run()
    for note in outcome.notes:
        logger.info("%s", note)
    if outcome.version:
        logger.info("%s %s", "Promoted" if outcome.promoted else "Rejected", outcome.version.name)
        show_table(f"{track}-gates", outcome.table)
        show_report(f"{track}-retraining", outcome.version.location / "report.html")
    if outcome.version and outcome.promoted:
        show_report(f"{track}-audit", outcome.version.location / "audit.html")
    return outcome.promoted
