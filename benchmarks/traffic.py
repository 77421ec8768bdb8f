"""Real traffic in its order of arrival, with default settings.

`python benchmarks/traffic.py [SUITE...]` needs LAYERWATCH_DATA, and Hugging Face for `documents`.
"""

import sys

import numpy as np
import pandas as pd
import torch
from common import DATA, publish
from scipy.signal import lfilter
from torch import nn

from layerwatch import Detector
from layerwatch.activations.network import Network
from layerwatch.files.downloads import data_folder
from layerwatch.files.image_sets import IMAGE_SETS
from layerwatch.models.loading import load_model
from layerwatch.studies import traffic_suites
from layerwatch.studies.suite import CLEAN
from layerwatch.studies.traffic import Traffic, traffic_table

REFERENCES, WINDOWS, SEED = 10, 40, 2027


def perceptron() -> nn.Module:
    return nn.Sequential(nn.Linear(8, 32), nn.ReLU(), nn.Linear(32, 2)).eval()


def writers() -> Traffic:
    path = data_folder("mnist") / "train_writers.npz"
    return traffic_suites.writers(IMAGE_SETS["mnist"](DATA / "01_raw"), path, REFERENCES, SEED)


def documents() -> Traffic:
    loaded = load_model("hf:sentence-transformers/all-MiniLM-L6-v2")
    texts = traffic_suites.read_documents(data_folder("documents"))
    return traffic_suites.documents(
        Network(loaded.model, loaded.tokenizer), *texts, REFERENCES, SEED
    )


def frames() -> Traffic:
    """Eight normal values, each correlated by 0.95 with its last."""
    generator = np.random.default_rng(SEED)

    def rows(count: int) -> torch.Tensor:
        noise = generator.normal(size=(count + 500, 8))
        return torch.from_numpy(
            lfilter([(1 - 0.95**2) ** 0.5], [1, -0.95], noise, axis=0)[500:]
        ).float()

    draws = (
        (rows(10_000), {CLEAN: rows(20_000), "moved": rows(4000) + 1.5})
        for _ in range(2 * REFERENCES)
    )
    return Traffic("frames", Network(perceptron()), (10, 100, 500, 2000), draws)


def weather() -> Traffic:
    """Ten years train. Alternate later years are the reference, and the others the traffic."""
    table = torch.tensor(pd.read_csv(data_folder("tables") / "weather.csv").to_numpy()).float()
    days, rain = table[:, :-1], table[:3650, -1].long()
    days, model = (days - days[:3650].mean(0)) / days[:3650].std(0), perceptron()
    optimizer = torch.optim.Adam(model.parameters(), 0.01)
    for _ in range(300):
        optimizer.zero_grad()
        nn.functional.cross_entropy(model(days[:3650]), rain).backward()
        optimizer.step()
    years = days[3650:].split(365)
    even, odd = torch.cat(years[::2]), torch.cat(years[1::2])
    return Traffic(
        "weather", Network(model), (30, 91, 365), [(even, {CLEAN: odd}), (odd, {CLEAN: even})]
    )


def large_windows(references: int = 300, windows: int = 10) -> pd.DataFrame:
    """How many references of 500 alarm on most clean windows of 5,000 MNIST digits."""
    digits = IMAGE_SETS["mnist"](DATA / "01_raw").images / 255
    rows = nn.functional.avg_pool2d(digits[:, :, 2:26, 2:26], 4).flatten(1)
    model, rates = nn.Sequential(nn.Linear(36, 32), nn.ReLU(), nn.Linear(32, 10)), []
    for _ in range(references):
        reference, *parts = rows[torch.randperm(len(rows))].split([500, *[5000] * 13, 4500])
        detector = Detector(model).fit(reference)
        rates.append(np.mean([detector.test(part).shifted for part in parts[:windows]]))
    shares = {
        f"alarm on {share:.0%} or more": int((np.array(rates) >= share).sum())
        for share in (0.5, 0.9)
    }
    return pd.DataFrame([{"references": references, "false_alarms": np.mean(rates)} | shares])


if __name__ == "__main__":
    suites = {one.__name__: one for one in (writers, documents, frames, weather, large_windows)}
    for name in sys.argv[1:] or suites:
        torch.manual_seed(SEED)
        made = suites[name]()
        publish(
            f"traffic_{name}", made if name == "large_windows" else traffic_table([made], WINDOWS)
        )
