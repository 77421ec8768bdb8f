"""Baselines that run KS on one number a sentence: its beam's probability, or its word count."""

from collections.abc import Callable
from dataclasses import replace

import pandas as pd
import torch

from layerwatch.files.text_sets import TextSet
from layerwatch.models.translator import Translator
from layerwatch.statistics.ks import KsReference
from layerwatch.studies.grid import RUN_COLUMNS
from layerwatch.studies.suite import CLEAN, Protocol
from layerwatch.studies.text_suite import TextSuite


def word_count_runs(suite: TextSuite, protocol: Protocol, alpha: float) -> pd.DataFrame:
    return _runs("word_count", TextSet.word_counts, suite, protocol, alpha)


def beam_runs(
    translator: Translator,
    suite: TextSuite,
    protocol: Protocol,
    alpha: float,
    reference_size: int,
    lines: dict[str, int],
) -> pd.DataFrame:
    """Translating is slow, so this takes only so many `lines` of each set."""
    return _runs(
        "beam",
        lambda some: translator.confidence(some.sources),
        suite.sample(lines, protocol.seed),
        replace(protocol, reference_size=reference_size),
        alpha,
    )


def _runs(
    method: str,
    measure: Callable[[TextSet], torch.Tensor],
    suite: TextSuite,
    protocol: Protocol,
    alpha: float,
) -> pd.DataFrame:
    values = {name: measure(lines).float()[:, None] for name, lines in suite.versions.items()}
    runs = []
    for split in range(protocol.splits):
        reference, pool = protocol.split(len(values[CLEAN]), split)
        test = KsReference(values[CLEAN][reference]).test
        of_pool = values | {CLEAN: values[CLEAN][pool]}
        for window in suite.windows(pool, protocol, split):
            p_value = float(test(window.rows_of(of_pool))[0])
            runs.append((method, *window.cell, split, p_value, p_value <= alpha))
    return pd.DataFrame(runs, columns=RUN_COLUMNS)
