"""The settings of a user's own model: a command's options, or the file layerwatch.yml."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import yaml

from layerwatch.errors import InputError, with_settings
from layerwatch.files.locations import with_home
from layerwatch.files.text import read_text
from layerwatch.lifecycle.settings import Lifecycle

# So short a wait is sat out, so that a check just after a delivery finds it.
_SETTLE_SECONDS = 1


@dataclass(frozen=True)
class OwnProject:
    """docs/operating.md explains each setting."""

    arrivals: str = "arrivals"
    history: str = "history"
    detector: str = "detector.lw"
    model: str | None = None
    weights: str | None = None
    model_args: dict[str, Any] = field(default_factory=dict)
    tokenizer: str | None = None
    processor: str | None = None
    device: str = "auto"
    time: str | None = None
    segment: str | None = None
    labels: str | None = None
    classes: str | None = None
    late_labels: str | None = None
    labelled: str = "labelled"
    reference: str | None = None
    training: str | None = None
    train: str | None = None
    quality: str | None = None
    checking: dict[str, Any] = field(default_factory=dict)
    alerts: dict[str, Any] = field(default_factory=dict)
    margins: dict[str, Any] = field(default_factory=dict)
    audit: dict[str, Any] = field(default_factory=dict)

    @classmethod
    def of(cls, options: Mapping[str, Any], file: Path | None = None) -> OwnProject:
        """The file's settings, with the options that were given laid over them."""
        try:
            stored = (yaml.safe_load(read_text(file)) or {}) if file else {}
        except yaml.YAMLError as error:
            raise InputError(f"Cannot read {file} as YAML: {error}") from error
        if not isinstance(stored, dict):
            raise InputError(f"{file} must hold lines of the form `name: value`.")
        settings = {key: value for key, value in stored.items() if value is not None}
        for key, value in options.items():
            if isinstance(value, dict):
                given = {name: one for name, one in value.items() if one is not None}
                settings[key] = settings.get(key, {}) | given
            elif value is not None:
                settings[key] = str(value)
        return with_settings(cls, with_home(settings))

    @property
    def lifecycle(self) -> Lifecycle:
        folders = {"store": self.history, "arrivals": self.arrivals, "labelled": self.labelled}
        nested = {key: getattr(self, key) for key in ("alerts", "margins", "audit")}
        checking = {"settle_seconds": _SETTLE_SECONDS} | self.checking
        return Lifecycle.of(folders | nested | {"checking": checking})

    def as_yaml(self) -> str:
        """With every setting that has a default, so that the file shows what can be changed."""
        lifecycle = asdict(self.lifecycle)
        settings = asdict(self) | {
            key: lifecycle[key] for key in ("checking", "alerts", "margins", "audit")
        }
        settings["alerts"]["webhook"] = self.alerts.get("webhook")
        return (
            "# Your model, as `layerwatch check`, `retrain` and `serve` use it.\n"
            + yaml.safe_dump(settings, sort_keys=False)
        )
