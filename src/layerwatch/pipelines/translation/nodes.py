"""The translation track's own nodes."""

import tempfile
from pathlib import Path
from typing import Any

import pandas as pd

from layerwatch.activations.devices import choose_device
from layerwatch.datasets.texts import TextSource
from layerwatch.detectors.fitting import Fitting
from layerwatch.errors import InputError, with_settings
from layerwatch.files.text_sets import SOURCE_LANGUAGE, TextSet, documents_folder
from layerwatch.models.fairseq.training import CHECKPOINT, TranslatorTraining, trained_translator
from layerwatch.models.loading import load_model
from layerwatch.models.translator import Translator
from layerwatch.reports.text_study import text_report
from layerwatch.studies import traffic_suites
from layerwatch.studies.suite import CLEAN, Protocol
from layerwatch.studies.tables import mean_power
from layerwatch.studies.text_baselines import beam_runs, word_count_runs
from layerwatch.studies.text_suite import TextSuite, text_suite
from layerwatch.studies.traffic import traffic_table
from layerwatch.studies.translation_quality import quality_curve

_DOCUMENT_LINES = 2000


def gather(source: TextSource, settings: dict[str, Any]) -> tuple[TextSet, TextSet, TextSuite]:
    clean, shifts, pairs = source
    shifts = {name: lines[: settings["lines_a_shift"]] for name, lines in shifts.items()}
    return pairs, clean, text_suite(clean, shifts, settings["match_lengths"], settings["seed"])


def obtain_checkpoint(
    pairs: TextSet, model: dict[str, Any], training: dict[str, Any], device: str
) -> dict[str, bytes]:
    """The files of a translator that is trained on `pairs`; none if the model is named."""
    if model["name"]:
        return {}
    settings = dict(training)
    store, languages = Path(settings.pop("store")), (SOURCE_LANGUAGE, settings.pop("language"))
    chosen = with_settings(TranslatorTraining, settings)
    path = trained_translator(pairs, languages, chosen, store, choose_device(device))
    return {file.name: file.read_bytes() for file in path.parent.glob("[!.]*")}


def build_network(checkpoint: dict[str, bytes], model: dict[str, Any], device: str) -> Translator:
    if not model["name"] and CHECKPOINT not in checkpoint:
        raise InputError("No translator has been trained yet: run translation_train_model first.")
    # The checkpoint may have come through a bucket, from the machine that trained it.
    with tempfile.TemporaryDirectory() as folder:
        for name, content in checkpoint.items():
            Path(folder, name).write_bytes(content)
        name = model["name"] or f"fairseq:{Path(folder, CHECKPOINT)}"
        loaded = load_model(name, model["weights"], model["arguments"])
    prompt = model["prompt"] if model["name"] else ""
    return Translator(loaded.model.to(choose_device(device)), loaded.tokenizer, prompt)


def add_baselines(
    runs: pd.DataFrame,
    network: Translator,
    suite: TextSuite,
    study: Fitting,
    protocol: Protocol,
    beam: dict[str, Any],
) -> pd.DataFrame:
    alpha = study.settings.alpha
    baselines = [
        word_count_runs(suite, protocol, alpha),
        beam_runs(network, suite, protocol, alpha, **beam),
    ]
    return pd.concat([runs, *baselines], ignore_index=True)


def meet_documents(
    network: Translator, suite: TextSuite, traffic: dict[str, Any], documents: dict[str, Any]
) -> pd.DataFrame:
    """Real documents if there are any. Otherwise stretches of the clean lines stand in for them."""
    if traffic["real"] and (folder := documents_folder()):
        texts, shifted = traffic_suites.read_documents(folder)
    else:
        shifted = {name: lines.sources[:_DOCUMENT_LINES] for name, lines in suite.versions.items()}
        clean, block = shifted.pop(CLEAN), documents["block"]
        texts = [clean[at : at + block] for at in range(0, len(clean), block)]
    draws = traffic["references"], traffic["seed"]
    return traffic_table(
        [traffic_suites.documents(network.network, texts, shifted, *draws)], documents["windows"]
    )


def measure_quality(
    network: Translator, suite: TextSuite, settings: dict[str, Any]
) -> pd.DataFrame:
    return quality_curve(network, suite, **settings)


def write_report(
    suite: TextSuite,
    study: Fitting,
    protocol: Protocol,
    model: str | None,
    baseline: str,
    beam: dict[str, Any],
    runs: pd.DataFrame,
    **tables: pd.DataFrame,
) -> tuple[str, dict[str, bytes]]:
    deltas = runs[runs["shift"] != CLEAN].groupby(["shift", "method", "n"])["delta"].nunique()
    facts = {
        "alpha": study.settings.alpha,
        "protocol": protocol,
        "model": model or "the Transformer that this run trained",
        "baseline": baseline,
        "beam": beam,
        "lines": {name: len(lines) for name, lines in suite.versions.items()},
        "partial": [list(cell) for cell in deltas[deltas < len(protocol.deltas)].index],
    }
    return text_report(tables | {"by_size": mean_power(runs, "shift", "n")}, facts)
