"""CatBoost's trees as tensors, so that a saved detector needs neither CatBoost nor a pickle."""

import json
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch


@dataclass(frozen=True)
class Trees:
    """Oblivious trees: level i of a tree gives bit i of its leaf's index."""

    features: torch.Tensor
    borders: torch.Tensor
    leaves: torch.Tensor

    @classmethod
    def of(cls, model: Any) -> Trees:
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder) / "trees.json"
            model.save_model(str(path), format="json")
            trees = json.loads(path.read_bytes())["oblivious_trees"]
        depth = max(len(tree["splits"] or ()) for tree in trees)
        features = torch.zeros(len(trees), depth, dtype=torch.long)
        borders = torch.full((len(trees), depth), torch.inf)
        leaves = torch.zeros(len(trees), 2**depth, dtype=torch.float64)
        for index, tree in enumerate(trees):
            for level, split in enumerate(tree["splits"] or ()):
                features[index, level] = split["float_feature_index"]
                borders[index, level] = split["border"]
            values = torch.tensor(tree["leaf_values"], dtype=torch.float64)
            leaves[index, : len(values)] = values
        return cls(features, borders, leaves)

    def __call__(self, features: np.ndarray) -> np.ndarray:
        """The log odds of a shift, for each row."""
        bits = features.astype(np.float32)[:, self.features.numpy()] > self.borders.numpy()
        leaves = bits @ (1 << np.arange(bits.shape[-1]))
        return np.asarray(self.leaves.numpy()[np.arange(len(self.leaves)), leaves].sum(1))
