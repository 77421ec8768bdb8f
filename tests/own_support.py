"""A lender's network and table, which are no part of either track, and a receiver of alerts."""

import json
import os
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from click.testing import CliRunner
from torch import nn

from layerwatch.cli import main

MODEL = "--model own_support:network --weights weights.pt"
RETRAINING = "--train own_support:train --quality own_support:quality --reference old.csv"


def network():
    return nn.Sequential(nn.Linear(3, 32), nn.ReLU(), nn.Linear(32, 2))


def train(model, inputs, labels):
    optimizer = torch.optim.Adam(model.parameters(), 0.02)
    for _ in range(200):
        optimizer.zero_grad()
        nn.functional.cross_entropy(model(inputs), labels).backward()
        optimizer.step()


def quality(model, inputs, labels):
    return model(inputs).argmax(1) == labels


def loans(count, day, broken=0.0, days=1):
    """In a `broken` share of the rows, the income comes with a wrong offset."""
    draws = np.random.default_rng(day)
    income, debt, age = draws.normal(size=(3, count))
    times = pd.Timestamp("2026-01-01") + pd.to_timedelta(day + days * np.arange(count) / count, "D")
    return pd.DataFrame(
        {
            "loan_id": [f"L{day}-{at}" for at in range(count)],
            "created_at": times.round("s"),
            "branch": np.where(np.arange(count) % 4, "north", "<b>south"),
            "income": income + 6 * (np.arange(count) % 4 < 4 * broken),
            "debt": debt,
            "age": age,
            "repaid": (income - debt + draws.normal(size=count) / 3 > 0).astype(int),
        }
    )


def save(frame, path):
    """As a file that came a while ago."""
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    frame.to_csv(path, index=False)
    earlier = Path(path).stat().st_mtime - 100
    os.utime(path, (earlier, earlier))


def run(line, code=0):
    done = CliRunner().invoke(main, line)
    assert done.exit_code == code, done.output
    return done.output


def prepare():
    """In the working folder: the weights, the old data and the detector."""
    torch.manual_seed(0)
    rows = loans(2000, 900)
    train(
        model := network(),
        torch.tensor(rows.iloc[:, 3:6].to_numpy("f4")),
        torch.tensor(rows["repaid"]),
    )
    torch.save(model.state_dict(), "weights.pt")
    save(loans(2400, 901), "old.csv")
    run(f"fit old.csv {MODEL} --labels repaid")


@contextmanager
def receiver():
    """Its `url`, the `alerts` that it took, and the `statuses` that it gives first."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            alert = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            status = server.statuses.pop() if server.statuses else 200
            server.alerts += [alert] * (status == 200)
            self.send_response(status)
            self.end_headers()

        def log_message(self, *values):
            pass

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.url, server.alerts, server.statuses = (
            f"http://127.0.0.1:{server.server_port}/key",
            [],
            [],
        )
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server
        server.shutdown()
