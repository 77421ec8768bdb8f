"""Versions of a network with its detector, and which of them is promoted."""

import json
import uuid
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any, Protocol

import torch

from layerwatch.errors import InputError, unknown
from layerwatch.files.digests import digest
from layerwatch.files.locations import Location
from layerwatch.storage.archive import load_archive, save_archive
from layerwatch.storage.journal import Entry, Journal

ROLLED_BACK = "rolled back"


class InForce(Protocol):
    """A stored version, or the model and the detector that the user has configured."""

    @property
    def name(self) -> str: ...

    def load(self, part: str) -> Any: ...


def weights_digest(weights: Mapping[str, Any]) -> str:
    return digest("", [weights[name] for name in sorted(weights) if torch.is_tensor(weights[name])])


@dataclass(frozen=True)
class Version:
    """A folder that never changes once its `version.json` exists."""

    name: str
    location: Location

    @property
    def facts(self) -> dict[str, Any]:
        return dict(json.loads((self.location / "version.json").read()))

    def load(self, part: str) -> Any:
        """`weights`, `detector`, or `learnt`: the fingerprints of the inbox as it then was."""
        return load_archive(self.location / f"{part}.lw")


@dataclass(frozen=True)
class Versions:
    location: Location

    @property
    def promotions(self) -> Journal:
        return Journal(self.location / "promotions")

    def __getitem__(self, name: str) -> Version:
        return Version(name, self.location / "versions" / name)

    def promoted(self) -> Version | None:
        entry = self.promotions.last()
        return None if entry is None else self[entry["version"]]

    def knows(self, key: str, value: str) -> bool:
        """Whether the latest first version, or one that was promoted since, has this digest."""
        for entry in reversed(self.promotions.entries()):
            version = self[entry["version"]]
            facts = version.facts
            if key == "weights" and key not in facts:  # Format 1 kept no digests.
                facts[key] = weights_digest(version.load("weights"))
            if facts.get(key) == value:
                return True
            if facts["parent"] is None and entry["reason"] != ROLLED_BACK:
                break
        return False

    def store(
        self, parts: Mapping[str, Any], pages: Mapping[str, str], facts: Mapping[str, Any]
    ) -> Version:
        """Write a new version in full. Nothing uses it until it is promoted."""
        version = self[f"{datetime.now(UTC):%Y%m%d-%H%M%S}-{uuid.uuid4().hex[:6]}"]
        try:
            for name, part in parts.items():
                save_archive(version.location / f"{name}.lw", part)
            for name, text in {**pages, "version.json": json.dumps(facts, indent=1)}.items():
                (version.location / name).write(text)
        except OSError:  # Leftovers would keep a full disk full.
            for name in version.location.files():
                (version.location / name).delete()
            raise
        return version

    def promote(self, version: Version, after: Entry | None, reason: str) -> bool:
        """False if another promotion has come since `after`, which the gates compared with."""
        try:
            self.promotions.append(after, version=version.name, reason=reason)
        except FileExistsError:
            return False
        return True

    def restorable(self, name: str) -> Version:
        """A version that was once promoted, and whose files still open."""
        if name not in (
            known := dict.fromkeys(one["version"] for one in self.promotions.entries())
        ):
            raise unknown("promoted version", name, known)
        for part in ("weights", "detector", "learnt"):
            try:
                self[name].load(part)
            except FileNotFoundError as error:
                raise InputError(f"The version {name} has lost its {part}.lw.") from error
        return self[name]

    def roll_back(self, to: str | None = None) -> Version:
        """Promote an earlier version again: by default, the one that the current one replaced."""
        entries = self.promotions.entries()
        if not entries:
            raise InputError(f"No version has been promoted in {self.location}.")
        target = to or self[entries[-1]["version"]].facts["parent"]
        if target is None:
            raise InputError(f"{entries[-1]['version']} is the first version.")
        if not self.promote(self.restorable(target), entries[-1], ROLLED_BACK):
            raise InputError("Another version was promoted just now. Look, and try again.")
        return self[target]
