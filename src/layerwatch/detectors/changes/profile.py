"""What the reference was like, in measures that a person can read."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import torch

from layerwatch.detectors.changes.change import Change, describe_change
from layerwatch.detectors.changes.measures import ANSWER, CELLS, GROUPS, texts_of
from layerwatch.detectors.changes.vocabulary import Vocabulary
from layerwatch.inputs.batch import ROW, Batch
from layerwatch.inputs.form import InputForm
from layerwatch.inputs.image import Image
from layerwatch.inputs.layout import CATEGORY, Column
from layerwatch.statistics.histograms import (
    Bins,
    PooledCounts,
    among_many,
    bin_counts,
    rank_scores,
)

Preview = np.ndarray | str | dict[str, str]

SHOWN_CELLS = 40

_SUBJECTS = {ROW: "column", CELLS: "column", ANSWER: "answers"}
_MOST_DESCRIBED = 48
_SAMPLE, _SAMPLED_VALUES = 2000, 2**18
_RUNS_A_BLOCK, _FEWEST_BLOCKS = 4, 8
_CLEAR_MOVE = 3.0


@dataclass(frozen=True)
class Histograms:
    """One group of measures on the calibration set: `counts` in its bins, and a `sample` of values.

    Runs or groups multiply the variance of each column's counts by its `inflation`.
    """

    columns: list[Column]
    bins: Bins
    counts: torch.Tensor
    inflation: torch.Tensor
    sample: torch.Tensor

    @classmethod
    def fit(
        cls,
        columns: list[Column],
        fit: torch.Tensor,
        clean: torch.Tensor,
        blocks: torch.Tensor | None,
    ) -> Histograms:
        """Bins are learnt apart, or else the reference would fit them better than any window."""
        fit, clean = fit[:, : len(columns)], clean[:, : len(columns)]
        bins = Bins.fit(fit, [column.role == CATEGORY for column in columns])
        counts = bin_counts(own := bins(clean))
        size = min(len(clean), _SAMPLE, max(100, _SAMPLED_VALUES // len(columns)))
        sample = clean.sort(0).values[((torch.arange(size) + 0.5) * len(clean) / size).long()]
        return cls(columns, bins, counts, _inflation(own, counts, blocks), sample)

    def surprises(self, window: torch.Tensor, longer_runs: float) -> torch.Tensor:
        """See `PooledCounts.surprises`."""
        counts = bin_counts(self.bins(window[:, : len(self.columns)]))
        pooled = PooledCounts(self.counts + counts, len(window))
        return pooled.surprises(counts[pooled.used][None], lambda _: self.inflation * longer_runs)[
            0
        ]


def _inflation(
    bins: torch.Tensor, counts: torch.Tensor, blocks: torch.Tensor | None
) -> torch.Tensor:
    """From the blocks' sums of each column's ranks, and of its empty cells."""
    if blocks is None:
        return torch.ones(len(counts))
    found = []
    for scores in rank_scores(counts).T.gather(0, bins), (bins == 0).float():
        scores = scores - scores.mean(0)
        sums = torch.zeros(int(blocks.max()) + 1, len(counts)).index_add_(0, blocks, scores)
        found.append(sums.square().sum(0) / (scores.square().sum(0) + 1e-9))
    # So few blocks may well understate it.
    return torch.maximum(*found).clamp_min(1) * (1 + math.sqrt(8 / len(blocks.unique())))


@dataclass(frozen=True)
class Profile:
    """Histograms by group of measures, and `ordinary` examples from these `rows` of the reference.

    `dependence` is the number of its examples that are worth one independent example. Images have
    `pixels`: each channel's black, and its span up to white.
    """

    groups: dict[str, Histograms]
    vocabulary: Vocabulary | None
    dependence: float
    pixels: torch.Tensor | None = None
    ordinary: list[Preview] = field(default_factory=list)
    rows: list[int] = field(default_factory=list)

    @classmethod
    def fit(
        cls,
        names: Mapping[str, list[Column]],
        parts: tuple[Batch, Batch],
        groups: torch.Tensor | None,
        run_length: float,
        texts: Sequence[str],
    ) -> Profile:
        """From the measures of the fitting part and of the calibration set, with its groups."""
        (fit, clean), blocks = parts, groups
        dependence = run_length if groups is None else len(groups) / len(groups.unique())
        if run_length > 1:
            length = min(_RUNS_A_BLOCK * run_length, len(clean) / _FEWEST_BLOCKS)
            blocks, dependence = torch.arange(len(clean)) // math.ceil(length), run_length
        histograms = {
            key: Histograms.fit(names[key], fit.tensors[key], clean.tensors[key], blocks)
            for key in GROUPS
            if key in clean.tensors and names[key]
        }
        return cls(histograms, Vocabulary.of(texts) if texts else None, dependence)

    def with_labels(self, labels: Mapping[str, Mapping[str, str]]) -> Profile:
        """With names for further codes of these columns."""

        def named(one: Column) -> Column:
            return (
                replace(one, labels={**labels[one.name], **one.labels})
                if one.name in labels
                else one
            )

        groups = {
            key: replace(group, columns=[*map(named, group.columns)])
            if key in (ROW, CELLS)
            else group
            for key, group in self.groups.items()
        }
        return replace(self, groups=groups)

    def compare(
        self, window: Batch, independent: int, shifted: bool, tokenizer: Any
    ) -> dict[str, Any]:
        """The fields of a result that say what changed, from the measures of its examples."""
        taken = [key for key in self.groups if key in window.tensors]
        inflation = max(1, len(window) / independent)
        found = []
        for key in (key for key in taken if {*GROUPS[key]}.isdisjoint(taken)):
            tests = self.groups[key].surprises(
                window.tensors[key], max(1, inflation / self.dependence)
            )
            moved = (tests[:, 1] > _CLEAR_MOVE).tolist()
            found += [(best, key, at, moved[at]) for at, best in enumerate(tests.amax(1).tolist())]
        found.sort(key=lambda one: -one[0])
        evidence = among_many(torch.tensor([one[0] for one in found]), max(1, len(found))).tolist()
        columns, changes = {}, list[Change]()
        for (_, key, at, has_moved), strength in zip(found, evidence, strict=True):
            group, subject = self.groups[key], _SUBJECTS.get(key, "property")
            column, sides = group.columns[at], (group.sample[:, at], window.tensors[key][:, at])
            if subject == "column":
                columns[column.name] = strength
            if len(changes) < _MOST_DESCRIBED:
                before, after = (side.numpy() for side in sides)
                changes.append(describe_change(column, subject, strength, before, after, has_moved))
        facts = {"columns": columns, "changes": changes, "ordinary": self.ordinary}
        if shifted and self.vocabulary:
            rising, falling = self.vocabulary.changes(texts_of(window, tokenizer), inflation)
            facts |= {"rising_words": rising, "falling_words": falling}
        return facts

    def preview(self, form: InputForm, example: Batch, tokenizer: Any) -> Preview:
        """A table's row by its columns, and any other example as its kind shows it."""
        key = ROW if ROW in example.tensors and ROW in self.groups else CELLS
        if isinstance(form.kind, Image) and self.pixels is not None:
            unit = form.kind.in_unit_range(example.tensors[form.main].cpu(), self.pixels)
            example = replace(example, tensors=example.tensors | {form.main: unit})
        if key not in self.groups:
            shown: Preview = form.preview(example, tokenizer)
            return shown
        cells = example.tensors[ROW] if key == ROW else form.cells(example.tensors)
        pairs = zip(self.groups[key].columns[:SHOWN_CELLS], cells[0].tolist(), strict=False)
        return {column.name: column.show(value) for column, value in pairs}
