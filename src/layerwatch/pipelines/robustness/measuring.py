"""The nodes that attack, certify and audit the networks, and report on them."""

from pathlib import Path
from typing import Any

import pandas as pd
import torch

from layerwatch.corruptions.draws import Draws
from layerwatch.corruptions.natural import NATURAL, natural
from layerwatch.errors import with_settings
from layerwatch.files.image_sets import ImageSet, to_bytes, to_unit
from layerwatch.files.locations import Location
from layerwatch.lifecycle.auditing import of_system
from layerwatch.lifecycle.versions import Versions
from layerwatch.models.autoencoder import Autoencoder
from layerwatch.pipelines.robustness.training import read_recipes
from layerwatch.reports.robustness_study import robustness_report
from layerwatch.robustness.audit import evidence
from layerwatch.robustness.audit.checklist import Checklist
from layerwatch.robustness.audit.scoring import audit, audit_page, risks
from layerwatch.robustness.certificates.smoothing import Smoothed
from layerwatch.robustness.reliability import under_natural_corruptions
from layerwatch.robustness.tables import Models, certified_table
from layerwatch.studies import robustness_tables as study
from layerwatch.studies.robustness_tables import Attacking, smoothed_table


def attack(networks: Models, images: ImageSet, settings: dict[str, Any]) -> Any:
    return study.attack_models(networks, images, with_settings(Attacking, settings))


def attack_beyond_norms(
    networks: Models, autoencoder: Autoencoder, images: ImageSet, settings: dict[str, Any]
) -> Any:
    return study.beyond_norms(networks, autoencoder, images, with_settings(Attacking, settings))


def measure_reliability(
    networks: Models, images: ImageSet, settings: dict[str, Any], recipes: dict[str, Any]
) -> tuple[pd.DataFrame, pd.DataFrame, pd.DataFrame]:
    some = images[: settings["examples"]]
    natural = under_natural_corruptions(networks, some.images, some.labels)
    seen = {name: recipe.corruptions for name, recipe in read_recipes(recipes).items()}
    reliability = study.reliability_table(networks, some, settings["shots"])
    return natural, study.hardening_table(natural, seen), reliability


def certify_networks(
    networks: Models,
    images: ImageSet,
    attacks: pd.DataFrame,
    survivors: dict[str, torch.Tensor],
    recipes: dict[str, Any],
    smoothing: dict[str, Any],
) -> pd.DataFrame:
    smoothed = [
        smoothed_table(
            f"{name}_smoothed",
            Smoothed(networks[name], recipe.noise, smoothing["samples"], smoothing["confidence"]),
            images[: int(attacks["n"].max())],
            smoothing["radii"],
        )
        for name, recipe in read_recipes(recipes).items()
        if recipe.noise
    ]
    return pd.concat([certified_table(networks, images, attacks, survivors), *smoothed])


def audit_networks(settings: dict[str, Any], **tables: pd.DataFrame) -> tuple[pd.DataFrame, str]:
    checklist = Checklist.read(settings["checklist"] and Path(settings["checklist"]))
    answers = checklist.read_answers(Path(settings["answers"])) if settings["answers"] else {}
    system = of_system(
        Versions(Location(settings["lifecycle"])), Location(settings["shift_report"])
    )
    models = tables["reliability"]["model"].tolist()
    shown = dict.fromkeys([models[0], models[-1]])
    found = {model: system | evidence.of_model(model, tables) for model in shown}
    table = audit(checklist, settings["field"], found, answers)
    return table, audit_page(table, settings["field"])


def write_report(
    attacked: dict[str, torch.Tensor],
    painted: dict[str, torch.Tensor],
    smoothing: dict[str, Any],
    **tables: pd.DataFrame,
) -> tuple[str, dict[str, bytes]]:
    clean = to_unit(attacked["clean"])
    corrupted = {f"{name}, 3": to_bytes(natural(clean, name, 3, Draws(0))) for name in NATURAL}
    shown = {
        name: images.permute(0, 2, 3, 1).numpy()
        for name, images in (attacked | painted | corrupted).items()
    }
    facts = {"confidence": smoothing["confidence"], "risks": risks(tables["audit"])}
    return robustness_report(tables, shown, facts)
