"""The settings of checks and of retraining."""

import os
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from layerwatch.detectors.accuracy.estimate import require_tolerance
from layerwatch.errors import InputError, with_settings
from layerwatch.lifecycle.periods import require_period


@dataclass(frozen=True)
class Checking:
    """A file is left alone for `settle_seconds` after it was last written.

    Examples with times of their own are tested by the `period`, such as `day`.
    """

    false_alarm_every: float = 1_000_000
    block: int = 1
    tolerance: float = 0.02
    effect_threshold: float = 0.2
    settle_seconds: float = 60
    period: str | None = None

    def __post_init__(self) -> None:
        require_period(self.period)
        require_tolerance(self.tolerance)


@dataclass(frozen=True)
class Alerting:
    """`link` is the dashboard's address, and `name` what an alert calls the model."""

    webhook: str | None = None
    silence_hours: float | None = 24
    link: str | None = None
    name: str | None = None

    def __post_init__(self) -> None:
        if self.webhook and not re.match(r"https?://[^/\s]+(/\S*)?$", self.webhook, re.IGNORECASE):
            raise InputError("The webhook must be a URL that starts with https:// or http://.")


@dataclass(frozen=True)
class Margins:
    """Quality is accuracy, or chrF divided by 100. False alarms are counted above alpha."""

    gain_on_new: float = 0.01
    loss_on_old: float = 0.01
    extra_false_alarms: float = 0
    lost_power: float = 0.2


@dataclass(frozen=True)
class Auditing:
    """The field of use, and the paths of the user's own checklist and answers."""

    field: str = "general"
    checklist: str | None = None
    answers: str | None = None


@dataclass(frozen=True)
class Lifecycle:
    """`store` holds versions and history; `arrivals` and `labelled` are the user's folders."""

    store: str
    arrivals: str
    labelled: str
    checking: Checking = Checking()
    alerts: Alerting = Alerting()
    margins: Margins = Margins()
    audit: Auditing = Auditing()
    retraining: dict[str, Any] = field(default_factory=dict)

    @classmethod
    def of(cls, settings: Mapping[str, Any]) -> Lifecycle:
        nested = {"checking": Checking, "alerts": Alerting, "margins": Margins, "audit": Auditing}
        # A webhook's URL is a secret, which a command line or a project's file would show.
        alerts = dict(settings.get("alerts") or {})
        alerts["webhook"] = alerts.get("webhook") or os.environ.get("LAYERWATCH_WEBHOOK")
        settings = {**settings, "alerts": alerts}
        built = {key: with_settings(kind, settings.get(key) or {}) for key, kind in nested.items()}
        return with_settings(cls, {**settings, **built})
