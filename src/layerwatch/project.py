"""Open the Kedro project: the one in the working folder, or the one that the package carries."""

import logging
import shutil
import warnings
from pathlib import Path
from typing import Any

import yaml

from layerwatch.errors import InputError, require_installed
from layerwatch.files.atomic import write_atomically
from layerwatch.files.template import template

OWN_FILE, OWN = "layerwatch.yml", "own"


def project_file(name: str) -> Path:
    """`conf` or `prefect.yaml`: the working folder's if it has a project, or the template's."""
    own = Path("conf/base").is_dir() or (Path(OWN_FILE).is_file() and Path(name).exists())
    return (Path.cwd() if own else template()) / name


def open_session(env: str | None = None, parameters: dict[str, Any] | None = None) -> Any:
    require_installed("kedro", "pipelines")
    from kedro.framework.project import configure_project
    from kedro.framework.session import KedroSession

    conf = project_file("conf")
    if env and not (conf / env).is_dir():
        known = sorted(path.name for path in conf.iterdir() if path.is_dir())
        hint = "" if Path("conf/base").is_dir() else " `layerwatch init` lets you add your own."
        raise InputError(f"Unknown env {env!r}. {conf} has {', '.join(known)}.{hint}")
    configure_project("layerwatch")
    return KedroSession.create(Path.cwd(), False, env or None, parameters, str(conf))


def copy_template(folder: Path) -> None:
    """Start a project of one's own, without overwriting anything."""
    if taken := [name for name in ("conf", "prefect.yaml") if (folder / name).exists()]:
        raise InputError(f"{folder} already has {taken[0]}.")
    shutil.copytree(template() / "conf", folder / "conf")
    shutil.copy(template() / "prefect.yaml", folder)


def write_own_project(folder: Path, settings: str, retrains: bool) -> None:
    """The settings of the user's model, and the deployments that it needs and no others."""
    if taken := [name for name in (OWN_FILE, "prefect.yaml") if (folder / name).exists()]:
        raise InputError(f"{folder} already has {taken[0]}.")
    shipped = yaml.safe_load((template() / "prefect.yaml").read_text())
    own = {"name": OWN, "parameters": {"track": OWN}}
    check, retrain = (shipped["definitions"][name] | own for name in ("check", "retrain"))
    match = {"prefect.resource.id": f"layerwatch.{OWN}", "layerwatch.retrain": "yes"}
    trigger = {"type": "event", "name": "retrain-on-shift", "expect": ["layerwatch.shift"]}
    deployments = [check] + [retrain | {"triggers": [trigger | {"match": match}]}] * retrains
    schedule = {"name": shipped["name"], "pull": shipped["pull"], "deployments": deployments}
    write_atomically(folder / OWN_FILE, settings)
    write_atomically(folder / "prefect.yaml", yaml.safe_dump(schedule, sort_keys=False))


def histories(env: str | None) -> dict[str, str]:
    """The folder of each history in this project, by its track."""
    if Path(OWN_FILE).is_file():
        settings = yaml.safe_load(Path(OWN_FILE).read_text())
        return {OWN: settings.get("history") or "history"}
    logging.disable(logging.WARNING)  # Kedro would bury a command's one line.
    try:
        with warnings.catch_warnings(action="ignore"), open_session(env) as session:
            tracks = session.load_context().config_loader["parameters"]["lifecycle"]
    finally:
        logging.disable(logging.NOTSET)
    return {name: settings["store"] for name, settings in tracks.items()}
