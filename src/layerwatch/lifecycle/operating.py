"""One scheduled check with its alerts, as the command and the flow both run it."""

from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from layerwatch.errors import InputError
from layerwatch.files.locations import Location
from layerwatch.lifecycle.checking import Checked, Checks
from layerwatch.lifecycle.own_labels import note_late_labels
from layerwatch.lifecycle.own_project import OwnProject
from layerwatch.lifecycle.own_track import OwnTrack
from layerwatch.lifecycle.settings import Lifecycle
from layerwatch.lifecycle.track import Track
from layerwatch.lifecycle.versions import InForce


class CheckOutcome(NamedTuple):
    """What was `checked`, and a sentence on the `silence` if no data has come for too long."""

    checked: Checked
    silence: str | None


def run_check(
    settings: Lifecycle,
    track: Track,
    version: Callable[[], InForce],
    then: Callable[[], None] = lambda: None,
) -> CheckOutcome:
    """Whatever stops the check is alerted too, and then raised."""
    checks = Checks(settings)
    alerts = checks.alerts
    try:
        checked = checks.run(track, version())
        alerts.note_refusals([f"{name}: {checked.waiting[name]}" for name in checked.refused])
        then()
        alerts.note_trouble("failure", None)
        return CheckOutcome(checked, alerts.silence(checks.latest()))
    except Exception as error:
        cause = error if isinstance(error, InputError | OSError) else repr(error)
        with suppress(OSError):
            alerts.note_trouble("failure", f"The check failed. {cause}")
        raise
    finally:
        alerts.deliver()


def check_own(project: OwnProject) -> CheckOutcome:
    """Check a user's own model, and match any late labels with its earlier answers."""
    track, history = OwnTrack(project), Location(project.history)

    def late_labels() -> None:
        if project.late_labels:
            source = Path(project.late_labels)
            note_late_labels(history, source, track.fitted, track.class_numbers, project.labels)

    return run_check(project.lifecycle, track, track.in_force, late_labels)
