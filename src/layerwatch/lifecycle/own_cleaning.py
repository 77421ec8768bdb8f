"""Clean a user's labelled examples, whatever their kind."""

from dataclasses import replace

import numpy as np
import pandas as pd
import torch

from layerwatch.activations.feed import feed
from layerwatch.activations.network import Network
from layerwatch.activations.sensors import read
from layerwatch.detectors.fitted import FittedDetector
from layerwatch.inputs.batch import Batch, join
from layerwatch.lifecycle.own_examples import OwnExamples
from layerwatch.lifecycle.own_inputs import detector_inputs
from layerwatch.robustness.cleaning.changes import Changes
from layerwatch.robustness.cleaning.tables import clean_table

_LABEL = "(label)"
_MOST_FEATURES = 64


def clean_own(
    network: Network, fitted: FittedDetector, examples: OwnExamples, classes: torch.Tensor | None
) -> tuple[OwnExamples, Changes]:
    """Copies are dropped, and wrong labels repaired. The inputs stay as the model will meet them.

    Any example but a table's row is judged by what the network's last hidden layer makes of it.
    """
    items = examples.items
    table = _features(network, fitted, examples) if isinstance(items, list) else items
    if classes is not None:
        table = table.assign(**{_LABEL: classes.numpy()})
    label = None if classes is None else _LABEL
    cleaned, changes = clean_table(table, label, faults=["duplicate", "wrong_label"])
    kept = examples[torch.from_numpy(changes.kept)]
    if classes is None:
        return kept, changes
    pairs = zip(kept.notes, classes[changes.kept].tolist(), cleaned[_LABEL].tolist(), strict=True)
    names = fitted.balance and fitted.balance.names
    notes = [
        note if old == new else note._replace(label=names[new] if names else new)
        for note, old, new in pairs
    ]
    return replace(kept, notes=notes), changes


def _features(network: Network, fitted: FittedDetector, examples: OwnExamples) -> pd.DataFrame:
    sensors, form = fitted.aggregator.sensors, fitted.form
    with network.undisturbed(seed=0):
        parts = [
            Batch(
                {"": getattr(sensors, "hidden", torch.clone)(read(sensors, network, form, batch))},
                batch.rows,
            )
            for batch in feed(network, form, detector_inputs(network, fitted, examples))
        ]
    values = join(parts).in_order().tensors[""]
    # Arithmetic varies with the batch, so a copy takes its original's values.
    _, firsts, places = np.unique(examples.fingerprints(), return_index=True, return_inverse=True)
    return pd.DataFrame(
        values[firsts[places], :: 1 + values.shape[1] // (_MOST_FEATURES + 1)].numpy()
    )
