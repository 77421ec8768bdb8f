"""Start and stop a Prefect server, its pools, its deployments and workers."""

import os
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import httpx
import psutil

from layerwatch.errors import InputError
from layerwatch.project import project_file

POOLS = ("cpu", "gpu")

_PREFECT = (sys.executable, "-m", "prefect")
_HEARTBEAT_SECONDS = 30
_STOPS = ("SIGINT", "SIGTERM", "SIGHUP", "SIGBREAK")  # No system has all of them.
_QUIET = {
    "DO_NOT_TRACK": "1",
    "PREFECT_SERVER_ANALYTICS_ENABLED": "false",
    "PREFECT_CLOUD_ENABLE_ORCHESTRATION_TELEMETRY": "false",
    "PREFECT_SERVER_UI_SHOW_PROMOTIONAL_CONTENT": "false",
    "RAY_USAGE_STATS_ENABLED": "0",
}
_DEFAULTS = {
    "PREFECT_FLOWS_HEARTBEAT_FREQUENCY": str(_HEARTBEAT_SECONDS),
    "PREFECT_WORKER_QUERY_SECONDS": "2",
    "PREFECT_LOGGING_TO_API_WHEN_MISSING_FLOW": "ignore",
    "OMP_WAIT_POLICY": "passive",  # Several runs may share the cores.
    "TQDM_DISABLE": "1",
}


def serve(port: int, env: str | None, pools: Sequence[str], pages: str) -> None:
    """Run until interrupted. The server listens on this machine only, as do the `pages`."""
    with socket.socket() as probe:
        if probe.connect_ex(("127.0.0.1", port)) == 0:
            raise InputError(f"Port {port} is in use. Choose another with --port.")
    url = f"http://127.0.0.1:{port}"
    settings = _environment(f"{url}/api") | {
        "LAYERWATCH_ENV": env or "local",
        "LAYERWATCH_PAGES": pages,
    }
    with _until_stopped() as running:
        command = [*_PREFECT, "server", "start", "--host", "127.0.0.1", "--port", str(port)]
        server = running.enter_context(_process(command, settings))
        _await_health(url, server)
        os.environ.update(settings)  # Prefect reads its settings when it is imported.
        with api_client(url) as api:
            _prepare(api)
        deploy = ["deploy", "--all", "--prefect-file", str(project_file("prefect.yaml"))]
        subprocess.run([*_PREFECT, "--no-prompt", *deploy], env=settings, check=True)
        workers = [running.enter_context(_worker(pool, None, settings)) for pool in pools]
        places = f"Prefect's UI is at {url}, and the dashboards are at {pages}"
        print(f"Layerwatch is serving. {places}; Ctrl-C stops it.", flush=True)
        _watch_over([server, *workers])


def work(api_url: str, pool: str, name: str | None) -> None:
    """Join a pool of a server that is running elsewhere."""
    with _until_stopped() as running:
        _watch_over([running.enter_context(_worker(pool, name, _environment(api_url)))])


def _environment(api_url: str) -> dict[str, str]:
    home = {"PREFECT_HOME": os.environ.get("PREFECT_HOME") or str(Path("data/prefect").resolve())}
    Path(home["PREFECT_HOME"]).mkdir(parents=True, exist_ok=True)
    own = {"PREFECT_API_URL": api_url, "LAYERWATCH_PROJECT": str(Path.cwd())}
    path = {"PATH": os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])}
    return _DEFAULTS | home | dict(os.environ) | _QUIET | own | path


def api_client(url: str) -> httpx.Client:
    """Prefect's own client tries again while the server's database is busy."""
    from prefect.client.base import PrefectHttpxSyncClient

    options = {"base_url": f"{url}/api", "trust_env": False, "timeout": 60}
    return PrefectHttpxSyncClient(raise_on_all_errors=False, **options)  # type: ignore[arg-type]


def _await_health(url: str, server: psutil.Popen) -> None:
    while server.poll() is None:
        with suppress(httpx.TransportError):
            if httpx.get(f"{url}/api/health", trust_env=False).is_success:
                return
        time.sleep(0.3)
    raise InputError("The Prefect server stopped while starting; its messages are above.")


def _prepare(api: httpx.Client) -> None:
    """Prefect's own command for making a pool would ask GitHub for its template."""
    from prefect.workers.process import ProcessWorker

    template = ProcessWorker.get_default_base_job_template()
    for pool in POOLS:
        if not api.get(f"/work_pools/{pool}").is_success:
            made = {"name": pool, "type": "process", "base_job_template": template}
            api.post("/work_pools/", json=made).raise_for_status()
    # A run whose worker was killed would stay Running for ever, and never be retried.
    alive = ("Pending", "Submitting", "Running", "heartbeat")
    ends = ("Completed", "Failed", "Cancelled", "Crashed")
    silence = {
        "type": "event",
        "posture": "Proactive",
        "match": {"prefect.resource.id": "prefect.flow-run.*"},
        "after": [f"prefect.flow-run.{event}" for event in alive],
        "expect": [f"prefect.flow-run.{event}" for event in alive + ends],
        "for_each": ["prefect.resource.id"],
        "threshold": 1,
        "within": 3 * _HEARTBEAT_SECONDS,
    }
    crash = {"type": "change-flow-run-state", "state": "CRASHED", "message": "Its worker is gone."}
    name = "layerwatch-lost-runs"
    if name not in [one["name"] for one in api.post("/automations/filter").json()]:
        automation = {"name": name, "trigger": silence, "actions": [crash]}
        api.post("/automations/", json=automation).raise_for_status()


@contextmanager
def _worker(pool: str, name: str | None, settings: dict[str, str]) -> Iterator[psutil.Popen]:
    command = [*_PREFECT, "worker", "start", "--pool", pool, "--type", "process"]
    command += ["--install-policy", "never", "--name", name or f"{socket.gethostname()}-{pool}"]
    with _process(command, settings) as process:
        yield process


@contextmanager
def _process(command: list[str], settings: dict[str, str]) -> Iterator[psutil.Popen]:
    """Ends the process and all that it started; a worker can hang when it is asked politely."""
    process = psutil.Popen(command, env=settings, start_new_session=True)
    try:
        yield process
    finally:
        family = [process, *process.children(recursive=True)] if process.poll() is None else []
        for end, patience in ((psutil.Process.terminate, 8), (psutil.Process.kill, 2)):
            for member in family:
                with suppress(psutil.NoSuchProcess):
                    end(member)
            family = psutil.wait_procs(family, patience)[1]


@contextmanager
def _until_stopped() -> Iterator[ExitStack]:
    stops = [one for one in signal.Signals if one.name in _STOPS]
    for stop in stops:
        signal.signal(stop, signal.default_int_handler)
    with ExitStack() as running, suppress(KeyboardInterrupt):
        try:
            yield running
        finally:
            for stop in stops:  # A second Ctrl-C must not leave processes behind.
                signal.signal(stop, signal.SIG_IGN)


def _watch_over(processes: list[psutil.Popen]) -> None:
    while all(process.poll() is None for process in processes):
        time.sleep(0.5)
    raise InputError("A Prefect process stopped; its messages are above.")
