"""Open the Kedro project: the one in the working folder, or the one that the package carries."""

import shutil
from pathlib import Path
from typing import Any

from layerwatch.errors import InputError, require_installed
from layerwatch.files.template import template


def project_file(name: str) -> Path:
    """`conf` or `prefect.yaml`: the working folder's if it has a project, or the template's."""
    return (Path.cwd() if Path("conf/base").is_dir() else template()) / name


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
