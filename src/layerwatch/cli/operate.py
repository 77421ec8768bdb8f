"""The commands that work on a project: its pipelines, its flows and its versions."""

import os
import threading
from contextlib import suppress
from pathlib import Path
from typing import Any

import click

from layerwatch.cli.guard import guarded
from layerwatch.cli.options import CHECKING, HISTORY, MODEL, RETRAINING, with_options
from layerwatch.cli.own import own_project
from layerwatch.errors import InputError, require_installed, unknown
from layerwatch.project import (
    OWN,
    OWN_FILE,
    copy_template,
    histories,
    open_session,
    write_own_project,
)

ENV = click.option("--env", "-e", help="A folder in conf/.")
TRACK = click.option(
    "--track", type=click.Choice(["image", "translation"]), default="image", show_default=True
)
_NO_FILES = {"model_args", "labels", "time", "period", "segment", "device", "webhook"}
_POOL = click.Choice(["cpu", "gpu"])


@click.command()
@click.option("--pipeline", "-p", default="image_shift", show_default=True)
@ENV
@click.option("--params", default="", metavar="A.B=1,C=2", help="Override parameters.")
def run(pipeline: str, env: str | None, params: str) -> None:
    """Run a pipeline in this folder, as `kedro run` does."""
    with guarded(quiet=False):
        require_installed("kedro", "pipelines")
        from kedro.framework.project import pipelines
        from omegaconf import OmegaConf

        overrides: Any = OmegaConf.from_dotlist([one for one in params.split(",") if one])
        with open_session(env, OmegaConf.to_container(overrides)) as session:  # type: ignore[arg-type]
            if pipeline not in pipelines:
                raise unknown("pipeline", pipeline, pipelines)
            session.run(pipeline_names=[pipeline])


@click.command()
@click.argument("folder", type=click.Path(file_okay=False, path_type=Path), default=".")
@with_options(MODEL + CHECKING + RETRAINING)
@click.option("--arrivals", help="The folder that your traffic arrives in; by default, arrivals.")
@click.option("--labelled", help="The folder that labelled data arrives in; by default, labelled.")
def init(folder: Path, **options: Any) -> None:
    """Write a project in FOLDER: for your own model if options name it, or else for the tracks."""
    with guarded():
        if not any(value is not None for value in options.values()):
            copy_template(folder)
            written = "conf/"
        else:
            project, written = own_project(_seen_from(folder, options), False), OWN_FILE
            write_own_project(folder, project.as_yaml(), project.train is not None)
            for name in [project.arrivals] + [project.labelled] * (project.train is not None):
                if "://" not in name and not (folder / name).exists():
                    (folder / name).mkdir(parents=True)
    click.echo(f"Wrote {written} and prefect.yaml in {folder}")


def _seen_from(folder: Path, options: dict[str, Any]) -> dict[str, Any]:
    """The project runs in its own folder, so the files that were named here get their way there."""
    found = dict(options)
    for key in options.keys() - _NO_FILES:
        path, colon, name = str(options[key] or "").partition(".py:")
        if (
            path
            and Path(file := path + ".py" * bool(colon)).exists()
            and not Path(file).is_absolute()
        ):
            found[key] = os.path.relpath(file, folder) + f":{name}" * bool(colon)
    return found


@click.command()
@ENV
@HISTORY
@click.option("--port", default=4200, show_default=True)
@click.option("--pages-port", type=int, help="For the dashboards; by default, the next port.")
@click.option("--pool", "pools", type=_POOL, multiple=True, help="Work on this pool alone.")
def serve(
    env: str | None, history: str | None, port: int, pages_port: int | None, pools: tuple[str, ...]
) -> None:
    """Start a local Prefect server, its workers, its deployments and the dashboards, until Ctrl-C.

    With --history, serve that history's dashboard alone, which needs no Prefect.
    """
    with guarded(quiet=False):
        from layerwatch.files.locations import Location, store_root
        from layerwatch.lifecycle.history import History
        from layerwatch.lifecycle.serving import REPORTS, serving

        if history:
            with serving({"history": History(history).location}, pages_port or port) as address:
                click.echo(f"The dashboard is at {address}/history/; Ctrl-C stops it.")
                with suppress(KeyboardInterrupt):
                    threading.Event().wait()
            return
        services = _services()
        folders = histories(env) | {REPORTS: f"{store_root()}/08_reporting"}
        places = {name: Location(folder) for name, folder in folders.items()}
        with serving(places, pages_port or port + 1) as address:
            services.serve(port, env, pools or services.POOLS, address)


@click.command()
@click.option("--api-url", default="http://127.0.0.1:4200/api", show_default=True)
@click.option("--pool", type=_POOL, default="gpu", show_default=True)
@click.option("--name", help="The worker's name in Prefect.")
def worker(api_url: str, pool: str, name: str | None) -> None:
    """Join a pool of a running server, until Ctrl-C."""
    with guarded(quiet=False):
        _services().work(api_url, pool, name)


def _services() -> Any:
    require_installed("prefect", "orchestration")
    from layerwatch.flows import services

    return services


@click.command()
@TRACK
@ENV
@HISTORY
def versions(track: str, env: str | None, history: str | None) -> None:
    """List the promotions. The last one is in force."""
    with guarded():
        entries = _versions(track, env, history).promotions.entries()
    lines = [f"{entry['time']}  {entry['version']}  {entry['reason']}" for entry in entries]
    click.echo("\n".join(lines) or "No version has been promoted.")


@click.command()
@TRACK
@ENV
@HISTORY
@click.option("--to", help="A version; by default, the one that the current one was trained from.")
def rollback(track: str, env: str | None, history: str | None, to: str | None) -> None:
    """Promote an earlier network and its detector again."""
    with guarded():
        version = _versions(track, env, history).roll_back(to)
    click.echo(f"Promoted {version.name}")


def _versions(track: str, env: str | None, history: str | None) -> Any:
    from layerwatch.lifecycle.versions import Versions

    return Versions(history_of(track, env, history))


def history_of(track: str, env: str | None, history: str | None) -> Any:
    """The one that was named, that of the user's own project, or a track's."""
    from layerwatch.files.locations import Location

    if history and not Location(history).exists():
        raise InputError(f"There is no history at {history}.")
    folders = {OWN: history} if history else histories(env)
    return Location(folders.get(OWN) or folders[track])


COMMANDS = [run, init, serve, worker, versions, rollback]
