"""Tell a webhook of shifts, of silence and of failures. An alert is kept until it is delivered."""

import json
import logging
import time
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

import httpx

from layerwatch.files.digests import fingerprint
from layerwatch.files.locations import Location
from layerwatch.lifecycle.settings import Alerting
from layerwatch.lifecycle.testing import CheckState
from layerwatch.storage.journal import Entry, now

logger = logging.getLogger(__name__)

_PAUSES, _TIMEOUT = (0, 0.5, 2), 10
_TOLD = "period", "examples", "effect", "harmful", "estimated_accuracy", "resembles", "model"
_LONGEST_TEXT = 2500
# Slack reads these three as markup, and would ping a channel for a category named <!channel>.
_ESCAPES = str.maketrans({"&": "&amp;", "<": "&lt;", ">": "&gt;"})


@dataclass(frozen=True)
class Alerts:
    """Those of the history at `location`."""

    location: Location
    settings: Alerting

    def link(self, page: str = "") -> str | None:
        """Where `layerwatch serve` shows a page of this history, if it has ever been served."""
        address = self.settings.link or (self.location / "served.json").read_json().get("address")
        return address and f"{address.rstrip('/')}/{page}"

    def note_shifts(self, facts: Entry, earlier: Entry | None, state: CheckState) -> None:
        """A shift that goes on is told once, and again when it becomes harmful."""
        before = earlier.get("periods", [earlier])[-1] if earlier else {}
        before = before if earlier and earlier["version"] == state.version else {}
        position = state.stream.examples - facts["examples"]
        for period in facts.get("periods", [facts]):
            worse = period.get("harmful") and not before.get("harmful")
            if period["shifted"] and (worse or not before.get("shifted")):
                told = {key: period[key] for key in _TOLD}
                self._note(
                    "shift",
                    f"{state.version} {position}",
                    _sentence(period),
                    period["report"],
                    told,
                )
            before, position = period, position + period["examples"]

    def note_trouble(self, kind: str, text: str | None, key: str = "") -> None:
        """`silence` or a `failure`, which is told once while it lasts. None ends it."""
        file = self.location / f"{kind}.json"
        if text is None:
            file.delete()
        elif (known := file.read_json()).get("key") != (key := key or text):
            self._note(kind, f"{key} {now()}", text)
            file.write(json.dumps({"key": key, "text": text, "since": now()}))
        else:
            file.write(json.dumps(known | {"text": text}))

    def note_promotion(self, version: str, reason: str) -> None:
        text = f"The version {version} is now in force, since {reason}."
        self._note("promotion", version, text, f"versions/{version}/report.html")

    def note_refusals(self, causes: list[str]) -> None:
        if causes:
            text = f"{len(causes):,} new file(s) cannot be tested. The first: {causes[0]}"
            self._note("refusal", f"{text} {now()}", text)

    def silence(self, latest: Entry | None) -> str | None:
        """Note that no example has come for too long, and say so."""
        if latest is None and not (start := self.location / "started").exists():
            start.write(now())
        since = latest["time"] if latest else start.read().decode()
        hours = (datetime.now(UTC) - datetime.fromisoformat(since)).total_seconds() / 3600
        silent = self.settings.silence_hours and hours > self.settings.silence_hours
        text = f"No new data has arrived for {hours:.3g} hours, since {since}." if silent else None
        self.note_trouble("silence", text, since)
        return text

    def _note(
        self, kind: str, key: str, text: str, page: str = "", facts: dict[str, Any] | None = None
    ) -> None:
        if not self.settings.webhook:
            return
        name, link = (
            self.settings.name or self.location.url.rstrip("/").split("/")[-1],
            self.link(page),
        )
        text = f"Layerwatch, {name}: {text[:_LONGEST_TEXT]}".translate(_ESCAPES)
        alert = {"id": f"{kind}-{fingerprint(key.encode()):x}", "kind": kind, "time": now()}
        alert |= {"text": f"{text} {link}" if link else text, "link": link or ""}
        content = alert | (facts or {}) | {"order": time.time()}
        (self.location / f"outbox/{alert['id']}.json").write(json.dumps(content))

    def deliver(self) -> None:
        """Oldest first. What the receiver does not take stays for the next check."""
        if not self.settings.webhook:
            return
        outbox = self.location / "outbox"
        alerts = {name: (outbox / name).read_json() for name in outbox.files()}
        for name in sorted(filter(alerts.get, alerts), key=lambda name: alerts[name].pop("order")):
            if problem := self._post(self.settings.webhook, alerts[name]):
                logger.warning("An alert waits for the next check: the webhook %s.", problem)
                return
            (outbox / name).delete()

    def _post(self, url: str, alert: dict[str, Any]) -> str | None:
        """What went wrong, if anything. It never names the URL, which is a secret."""
        logging.getLogger("httpx").setLevel(logging.WARNING)
        for pause in _PAUSES:
            time.sleep(pause)
            try:
                if (answer := httpx.post(url, json=alert, timeout=_TIMEOUT)).is_success:
                    return None
                problem = f"answered with {answer.status_code}"
            except httpx.HTTPError as error:
                problem = f"could not be reached ({type(error).__name__})"
        return problem


def _sentence(period: Entry) -> str:
    lines: list[str] = period["summary"].split("\n")[1:]
    facts = dict(line.strip().partition(":")[::2] for line in lines)
    text: str = f"The inputs have shifted, in a period of {period['examples']:,} examples"
    text += f" on {period['period'][:10]}." if period["period"] else "."
    text += " They are nothing but repeats." if period["resembles"] == "repeats" else ""
    for key, words in ("changed", "What changed most"), ("accuracy", "Estimated accuracy"):
        text += f" {words}: {facts[key].strip()}." if key in facts else ""
    return text
