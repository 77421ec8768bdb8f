"""Checks and retraining for a user's own model, whatever its data."""

import copy
import hashlib
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
import pandas as pd
import torch
from torch import nn

from layerwatch.activations.network import Network
from layerwatch.detectors.fitted import FittedDetector
from layerwatch.detectors.given import network_for
from layerwatch.errors import InputError
from layerwatch.files.digests import fingerprint
from layerwatch.files.locations import Location
from layerwatch.files.preparation import Preparation
from layerwatch.lifecycle.inbox import Inbox
from layerwatch.lifecycle.own_cleaning import clean_own
from layerwatch.lifecycle.own_examples import OwnExamples
from layerwatch.lifecycle.own_files import OwnFiles
from layerwatch.lifecycle.own_inputs import detector_inputs, model_inputs
from layerwatch.lifecycle.own_labels import ClassNumbers
from layerwatch.lifecycle.own_project import OwnProject
from layerwatch.lifecycle.track import Original, Weights
from layerwatch.lifecycle.versions import InForce, Version, Versions, weights_digest
from layerwatch.models.loading import LoadedModel, find_in_code, open_model
from layerwatch.robustness.cleaning.changes import Changes
from layerwatch.storage.archive import load_archive

_SCORED_PARTS = 20


@dataclass(frozen=True)
class OwnSubject:
    network: Network
    preparation: Preparation
    classes: list[str] | None


@dataclass(frozen=True)
class Configured:
    """The user's own weights and detector, before retraining has stored any version."""

    name: str
    track: OwnTrack

    def load(self, part: str) -> Any:
        """Its weights are in the model already."""
        return self.track.fitted if part == "detector" else None


@dataclass
class OwnTrack:
    """Nothing is loaded until it is needed."""

    stores_traffic: ClassVar[bool] = False

    project: OwnProject

    @cached_property
    def fitted(self) -> FittedDetector:
        if not Path(self.project.detector).is_file():
            raise InputError(f"There is no detector {self.project.detector}. Run `layerwatch fit`.")
        found: FittedDetector = load_archive(self.project.detector, "detector")
        return found

    @cached_property
    def _loaded(self) -> LoadedModel | None:
        names = "model", "weights", "model_args", "tokenizer", "processor", "device"
        return open_model(**{name: getattr(self.project, name) for name in names})

    @cached_property
    def network(self) -> Network:
        parts = {
            key: getattr(self._loaded, key, None) for key in ("model", "tokenizer", "processor")
        }
        return network_for(self.fitted, self.project.detector, **parts)

    @cached_property
    def files(self) -> OwnFiles:
        preparation = self.fitted.preparation or (
            self._loaded.preparation if self._loaded else Preparation()
        )
        named = self.project.labels, self.project.time, self.project.segment
        return OwnFiles(self.network, self.fitted, preparation, *named)

    @cached_property
    def class_numbers(self) -> ClassNumbers:
        return ClassNumbers.of(self.fitted, self.project.classes)

    def configured(self) -> dict[str, str]:
        weights = weights_digest(self.network.model.state_dict())
        name = hashlib.sha256(Path(self.project.detector).read_bytes()).hexdigest()[:8]
        return {"configured": f"configured-{name}", "weights": weights}

    def in_force(self) -> InForce:
        """The promoted version, unless the user has configured another network since."""
        versions = Versions(Location(self.project.history))
        configured, promoted = self.configured(), versions.promoted()
        if promoted and all(versions.knows(*pair) for pair in configured.items()):
            # A first version keeps the name that its stream began under.
            return Version(promoted.facts.get("configured", promoted.name), promoted.location)
        self.fitted.identity.require(self.network)
        return Configured(configured["configured"], self)

    @property
    def detector_settings(self) -> dict[str, Any]:
        settings = vars(self.fitted.settings) | {"kind": self.fitted.form.kind_name}
        return {key: value for key, value in settings.items() if key != "method"}

    def original(self) -> Original:
        if self._loaded is None:
            raise InputError("Retraining needs a model, and the detector was fitted on data alone.")
        self.in_force()  # It refuses weights that no detector belongs to.
        weights = {name: one.cpu().clone() for name, one in self.network.model.state_dict().items()}
        return replace(self._old_data, weights=weights)

    @cached_property
    def _old_data(self) -> Original:
        if self.project.reference is None:
            raise InputError(
                "Retraining needs `reference`: labelled data that the model never saw."
            )
        held_out = self._read_labelled(self.project.reference)
        # Equal examples share a fingerprint, and so a part.
        part = held_out.fingerprints() % (2 if self.project.training else 3)
        gate, reference, training = (held_out[(part == at).nonzero()[:, 0]] for at in range(3))
        if self.project.training:
            training = self._read_labelled(self.project.training)
        return Original({}, training, gate, reference, not self.project.training, self.fitted)

    def _read_labelled(self, source: str) -> OwnExamples:
        if not Path(source).exists():
            raise InputError(f"There is no file or folder {source}.")
        found = Inbox(self, Location(source), 0).labelled()
        if found.waiting or not found.examples:
            raise InputError(next(iter(found.waiting.values()), f"{source} holds no examples."))
        return OwnExamples.join(list(found.examples.values()))

    def build(self, weights: Weights | None) -> OwnSubject:
        network = self.network
        if weights is not None:
            (model := copy.deepcopy(network.model)).load_state_dict(weights)
            network = Network(model, network.tokenizer, None, network.processor)
            network.autocast = self.network.autocast
        return OwnSubject(network, self.files.preparation, self.class_numbers.names)

    def takes(self, name: str) -> bool:
        return self.files.takes(name)

    def companions(self, name: str) -> list[str]:
        return []

    def read(self, path: Path, name: str, labelled: bool) -> OwnExamples:
        examples = self.files.read(path, name, labelled)
        if labelled:
            self.class_numbers([note.label for note in examples.notes])
        return examples

    def inputs(self, subject: OwnSubject, examples: OwnExamples) -> Any:
        return detector_inputs(subject.network, self.fitted, examples)

    def details(self, examples: OwnExamples) -> dict[str, Any]:
        names, labels, times, segments, *_ = zip(*examples.notes, strict=True)
        keys = np.array([fingerprint(name.encode(errors="replace")) for name in names])
        found = {"name": names, "key": keys, "time": times, "segment": segments}
        return found | {"label": self.class_numbers.where_known(labels)}

    def labels(self, examples: OwnExamples) -> torch.Tensor | None:
        labels = [note.label for note in examples.notes]
        return None if any(one is None for one in labels) else self.class_numbers(labels)

    def require_fitting_labels(self, subject: OwnSubject, examples: OwnExamples) -> None:
        """Fitting the first version's detector on the old data has checked that."""

    def corruptions(self) -> list[str]:
        return [one.__name__ for one in self.fitted.form.kind.corruptions[:5]]

    def corrupt(
        self, examples: OwnExamples, name: str, seed: int, harsh: bool = False
    ) -> OwnExamples:
        return replace(
            examples, notes=[note._replace(corruption=name, harsh=harsh) for note in examples.notes]
        )

    def _function(self, setting: str) -> Callable[..., Any]:
        if (name := getattr(self.project, setting)) is None:
            raise InputError(
                f"Retraining needs `{setting}`: a function, named as file.py:{setting}."
            )
        if not callable(found := find_in_code(name)):
            raise InputError(f"{name} is a {type(found).__name__}, and not a function.")
        return found  # type: ignore[no-any-return]

    def _arguments(self, network: Network, examples: OwnExamples) -> tuple[Any, ...]:
        labels = self.labels(examples)
        assert labels is not None
        return (
            network.model,
            model_inputs(network, self.fitted, examples),
            labels.to(network.device),
        )

    def quality(self, subject: OwnSubject, examples: OwnExamples) -> torch.Tensor:
        """A function that gives one figure is asked for parts, whose spread shows its luck."""
        function, network = self._function("quality"), subject.network

        def score(some: OwnExamples) -> torch.Tensor:
            with network.undisturbed(seed=0):
                return torch.as_tensor(function(*self._arguments(network, some))).double().cpu()

        if (scores := score(examples)).numel() == 1 < len(examples):
            count = min(_SCORED_PARTS, len(examples))
            scores = torch.stack([score(examples[at::count]) for at in range(count)])
        elif scores.numel() != len(examples):
            raise InputError("`quality` must give one figure, or one for each example.")
        if not scores.isfinite().all():
            raise InputError("`quality` gave NaN or infinity.")
        return scores.flatten()

    def clean(self, examples: OwnExamples) -> tuple[OwnExamples, Changes]:
        labels = self.labels(examples)
        is_class = labels is not None and not labels.is_floating_point()
        return clean_own(self.network, self.fitted, examples, labels if is_class else None)

    def measure(self, subject: OwnSubject, examples: OwnExamples) -> dict[str, pd.DataFrame]:
        """Attacks and certificates need to know the inputs' range, as the image track does."""
        return {}

    def train(self, weights: Weights, examples: OwnExamples, settings: dict[str, Any]) -> Weights:
        network = self.build(weights).network
        arguments = self._arguments(network, examples)
        with torch.enable_grad():
            network.model.train()
            trained = self._function("train")(*arguments)
        model = trained if isinstance(trained, nn.Module) else network.model
        return dict(model.cpu().state_dict())
