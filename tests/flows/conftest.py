"""A real Prefect server and real workers, started by the product's own commands."""

import os
import re
import secrets
import socket
import subprocess
import time
from contextlib import ExitStack, contextmanager

import psutil
import pytest
import yaml
from lifecycle_support import PARAMETERS
from project_support import BIN, ROOT, make_project, small_translation

from layerwatch.flows.services import api_client

SMALL_STUDY = {
    "methods": dict.fromkeys(
        yaml.safe_load((ROOT / "conf/base/parameters.yml").read_text())["image"]["methods"].keys()
        - {"default", "bbsd"}
    ),
    "traffic": {"references": 1, "windows": 2},
    "shifts": {"largest_epsilon": 0.01},
    "protocol": {
        "reference_size": 200,
        "splits": 2,
        "windows": 2,
        "clean_windows": 20,
        "sizes": [20],
    },
}


class Site:
    def __init__(self, project):
        self.project, self.port = project, self.free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        self.api = api_client(self.url)
        self.environment = os.environ | {
            "OMP_NUM_THREADS": "1",
            "COLUMNS": "250",  # Kedro's logs would be wrapped in the middle of what is sought.
            "NO_PROXY": "127.0.0.1,127.0.0.2,localhost",
            "PREFECT_API_URL": f"{self.url}/api",
            "PREFECT_HOME": str(project / "data/prefect"),
            "PREFECT_SERVER_ANALYTICS_ENABLED": "false",
            "PREFECT_SERVER_SERVICES_SCHEDULER_LOOP_SECONDS": "3",
            "RAY_USAGE_STATS_ENABLED": "0",
            "RAY_AUTH_MODE": "token",
            "RAY_AUTH_TOKEN": secrets.token_hex(),
        }

    @staticmethod
    def free_port():
        with socket.socket() as probe:
            probe.bind(("127.0.0.1", 0))
            return probe.getsockname()[1]

    @staticmethod
    def until(condition, seconds=300):
        deadline = time.monotonic() + seconds
        while not (result := condition()):
            assert time.monotonic() < deadline, "waited in vain"
            time.sleep(0.3)
        return result

    @contextmanager
    def running(self, name, *command, **variables):
        log = self.project / f"{name}.log"
        with log.open("w") as output:
            settings = {"cwd": self.project, "env": self.environment | variables}
            process = psutil.Popen(command, stdout=output, stderr=subprocess.STDOUT, **settings)
        process.log = log
        try:
            yield process
        finally:
            family = process.children(recursive=True) if process.poll() is None else []
            if process.poll() is None:
                process.terminate()
                process.wait(60)
            process.left = psutil.wait_procs(family, 5)[1]
            for member in process.left:
                member.kill()

    def await_line(self, process, line):
        self.until(lambda: process.poll() is not None or line in process.log.read_text())
        assert process.poll() is None, process.log.read_text()

    def worker(self, pool):
        options = [f"--api-url={self.url}/api", f"--pool={pool}", f"--name=the-{pool}-worker"]
        return self.running(pool, BIN / "layerwatch", "worker", *options)

    def ask(self, path, **body):
        response = self.api.post(path, json=body)
        assert response.is_success, response.text
        return response.json()

    def deployment(self, name):
        return self.api.get(f"/deployments/name/{name}").json()["id"]

    def start(self, name, **parameters):
        path = f"/deployments/{self.deployment(name)}/create_flow_run"
        return self.ask(path, parameters=parameters)["id"]

    def runs(self, name, state):
        chosen = {"deployments": {"id": {"any_": [self.deployment(name)]}}}
        return self.ask(
            "/flow_runs/filter", flow_runs={"state": {"type": {"any_": [state]}}}, **chosen
        )

    def logs(self, run):
        found = self.ask("/logs/filter", logs={"flow_run_id": {"any_": [run]}})
        return "\n".join(log["message"] for log in found)

    def finish(self, run, seconds=400):
        def state():
            kind = self.api.get(f"/flow_runs/{run}").json()["state_type"]
            return kind in ("COMPLETED", "FAILED", "CRASHED", "CANCELLED") and kind

        assert self.until(state, seconds) == "COMPLETED", self.logs(run)
        return self.logs(run)


@pytest.fixture
def new_site():
    return Site


@pytest.fixture(scope="package")
def site(tmp_path_factory):
    parameters, catalog = small_translation(project := tmp_path_factory.mktemp("site"), None)
    parameters |= PARAMETERS | {"image": PARAMETERS["image"] | SMALL_STUDY}
    training = {"epochs": 6, "batch_size": 32, "learning_rate": 0.005}
    of_text = {"translation": {"checking": {"settle_seconds": 0}, "retraining": training}}
    parameters["lifecycle"] = parameters["lifecycle"] | of_text
    site = Site(make_project(project, parameters, catalog))
    # The shipped schedules, on a day that is far away.
    shipped = (ROOT / "prefect.yaml").read_text()
    (site.project / "prefect.yaml").write_text(
        re.sub(r'cron: "[^"]*"', 'cron: "0 0 29 2 *"', shipped)
    )
    serve = [BIN / "layerwatch", "serve", "--env=mine", f"--port={site.port}", "--pool=cpu"]
    serve.append(f"--pages-port={site.free_port()}")
    with site.running("serve", *serve) as server, ExitStack() as site.gpu_worker:
        site.await_line(server, "is serving")
        site.gpu = site.gpu_worker.enter_context(site.worker("gpu"))
        yield site
    assert (server.returncode, server.left) == (0, [])
