"""The commands that work on a project: its pipelines, its flows and its versions."""

from pathlib import Path
from typing import Any

import click

from layerwatch.cli.guard import guarded
from layerwatch.errors import require_installed, unknown
from layerwatch.project import copy_template, open_session

ENV = click.option("--env", "-e", help="A folder in conf/.")
TRACK = click.option(
    "--track", type=click.Choice(["image", "translation"]), default="image", show_default=True
)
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
def init(folder: Path) -> None:
    """Copy conf/ and prefect.yaml into FOLDER, to change them for your own model."""
    with guarded():
        copy_template(folder)
    click.echo(f"Wrote conf/ and prefect.yaml in {folder}")


@click.command()
@ENV
@click.option("--port", default=4200, show_default=True)
@click.option("--pool", "pools", type=_POOL, multiple=True, help="Work on this pool alone.")
def serve(env: str | None, port: int, pools: tuple[str, ...]) -> None:
    """Start a local Prefect server, its pools, workers and deployments, until Ctrl-C."""
    with guarded(quiet=False):
        services = _services()
        open_session(env).close()
        services.serve(port, env, pools or services.POOLS)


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
def versions(track: str, env: str | None) -> None:
    """List the promotions. The last one is in force."""
    with guarded():
        entries = _versions(track, env).promotions.entries()
    lines = [f"{entry['time']}  {entry['version']}  {entry['reason']}" for entry in entries]
    click.echo("\n".join(lines) or "No version has been promoted.")


@click.command()
@TRACK
@ENV
@click.option("--to", help="A version; by default, the one that the current one was trained from.")
def rollback(track: str, env: str | None, to: str | None) -> None:
    """Promote an earlier network and its detector again."""
    with guarded():
        version = _versions(track, env).roll_back(to)
    click.echo(f"Promoted {version.name}")


def _versions(track: str, env: str | None) -> Any:
    from layerwatch.files.locations import Location
    from layerwatch.lifecycle.versions import Versions

    with open_session(env) as session:
        return Versions(Location(session.load_context().params["lifecycle"][track]["store"]))


COMMANDS = [run, init, serve, worker, versions, rollback]
