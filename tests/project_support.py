"""The real `kedro run` in a copy of the project, and pages in a real browser."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import yaml

ROOT = Path(__file__).parents[1]
BIN = Path(sys.executable).parent


def examples(page, language):
    return re.findall(rf"```{language}\n(.*?)```", page.read_text(), re.DOTALL)


def make_project(project, parameters, catalog=None):
    """The environment `mine` holds `parameters` and `catalog`."""
    shutil.copy(ROOT / "pyproject.toml", project)
    shutil.copytree(ROOT / "src", project / "src")
    shutil.copytree(ROOT / "conf/base", project / "conf/base")
    for env in ("mine", "local"):
        (project / "conf" / env).mkdir()
    (project / "conf/mine/parameters.yml").write_text(yaml.safe_dump(parameters))
    (project / "conf/mine/catalog.yml").write_text(yaml.safe_dump(catalog or {}))
    return project


def kedro_run(project, pipeline):
    command = [BIN / "kedro", "run", f"--pipeline={pipeline}", "--env=mine"]
    done = subprocess.run(command, cwd=project, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout[-4000:] + done.stderr[-4000:]
    return project / "data/08_reporting" / pipeline / "mine"


def browse(url, folder, *options):
    """The page's DOM once its scripts have run. No host but this machine resolves."""
    flags = "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking"
    flags += " --disable-component-update --disable-sync --no-proxy-server --dump-dom"
    flags += " --no-sandbox" if hasattr(os, "geteuid") and os.geteuid() == 0 else ""
    offline = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"
    profile = f"--user-data-dir={folder / 'profile'}"
    command = ["chromium", *flags.split(), offline, profile, *options, url]
    return subprocess.check_output(command, text=True, timeout=180)


def pictures_shown(report, folder):
    """The number of pictures, once none is broken, nothing is fetched and nothing overflows."""
    probe = """<script>onload = () => document.title = [
        [...document.images].filter(image => !image.naturalWidth).length,
        performance.getEntriesByType("resource").length,
        document.documentElement.scrollWidth > innerWidth,
        document.images.length,
    ].join(" ")</script>"""
    page = folder / "page.html"
    page.write_text(report.read_text() + probe)
    title = browse(page.as_uri(), folder).partition("<title>")[2].partition("</title>")[0]
    assert title.startswith("0 0 false "), title
    return int(title.split()[-1])


def small_translation(project, model):
    """Parameters and a catalog. `model` is a name, or else a Transformer is trained."""
    from support import CHAT, NEWS
    from translation_support import TINY_TRAINING, write_parallel

    parameters = {
        "data": {"match_lengths": ["chat"]},
        "model": {"name": model, "prompt": ""},
        "training": TINY_TRAINING,
        "beam": {"reference_size": 30, "lines": {"none": 60, "chat": 30}},
        "quality": {"probabilities": [0, 0.5], "lines": 20},
        "documents": {"block": 4, "windows": 10},
        "traffic": {"real": False, "references": 1},
        "protocol": {
            "reference_size": 400,
            "splits": 2,
            "windows": 4,
            "clean_windows": 60,
            "sizes": [10, 20, 100],
        },
    }
    source = {
        "type": "layerwatch.datasets.texts.TextSetsDataset",
        "language": "ru",
        "reference": write_parallel(project / "news.en", NEWS, 600, 1),
        "shifts": {"chat": write_parallel(project / "chat.en", CHAT, 60, 2)},
        "training": [
            write_parallel(project / "pairs.en", NEWS, 600, 3),
            write_parallel(project / "words.en", CHAT, 6, 4),  # So that it can spell them.
        ],
    }
    chat = (project / "chat.en").read_text().splitlines()
    (project / "chat.en").write_text("".join(f"=<script> {line}\n" for line in chat))
    return {"translation": parameters}, {"translation.source": source}


def small_translation_project(project, model=None):
    return make_project(project, *small_translation(project, model))


def conda_environment(name, packages, pip=()):
    """The programs of an environment that is built once, from conda-forge."""
    folder = ROOT / f".venv-{name}"
    if not (folder / "built").exists():
        shutil.rmtree(folder, ignore_errors=True)
        create = ["micromamba", "create", "-qy", "-p", folder, "-c", "conda-forge", *packages]
        subprocess.run(create, check=True)
        if pip:
            subprocess.run([folder / "bin/python", "-m", "pip", "install", "-q", *pip], check=True)
        (folder / "built").touch()
    return folder / "bin"
