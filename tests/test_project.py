import ast
import subprocess
import sys
from pathlib import Path

import nbclient
import nbformat
import pytest

import layerwatch

ROOT = Path(__file__).parents[1]
PACKAGE = ROOT / "src/layerwatch"
LIBRARY = [
    "errors",
    "progress",
    "files",
    "storage",
    "statistics",
    "corruptions",
    "inputs",
    "activations",
    "models",
    "reports",
    "detectors",
    "robustness",
    "lifecycle",
    "studies",
]
ORDER = [
    *LIBRARY,
    "datasets",
    "pipelines",
    "pipeline_registry",
    "settings",
    "project",
    "flows",
    "commands",
    "cli",
    "__init__",
]


def imports(path):
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.Import | ast.ImportFrom):
            prefix = [node.module] if isinstance(node, ast.ImportFrom) else []
            yield from (".".join([*prefix, alias.name]).split(".") for alias in node.names)


def test_imports_point_one_way():
    for path in PACKAGE.rglob("*.py"):
        own = path.relative_to(PACKAGE).with_suffix("").parts[0]
        for package, *inside in imports(path):
            assert package != "prefect" or own == "flows", path
            assert package != "kedro" or own not in LIBRARY, path
            assert package != "layerwatch" or ORDER.index(inside[0]) <= ORDER.index(own), path


def test_production_loads_no_study():
    program = "import sys, layerwatch.lifecycle.retraining, layerwatch.lifecycle.image_track"
    program += ", layerwatch.lifecycle.text_track, layerwatch.commands; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", program], text=True).split()
    assert "layerwatch.lifecycle.checking" in loaded
    assert not [name for name in loaded if name.startswith(("layerwatch.studies", "kedro"))]


@pytest.mark.parametrize("name", layerwatch.__all__)
def test_a_public_type_is_importable_and_documented(name):
    public = getattr(layerwatch, name)
    assert public.__name__ == name
    assert not public.__doc__.startswith(f"{name}(")


def test_the_notebook_reaches_its_verdicts():
    notebook = nbformat.read(ROOT / "notebooks/from_model_to_verdict.ipynb", as_version=4)
    nbclient.execute(notebook, cwd=ROOT / "notebooks", timeout=300)
    shown = [
        out["data"] for cell in notebook.cells for out in cell.get("outputs", ()) if "data" in out
    ]
    pages = [data["text/html"] for data in shown if "text/html" in data]
    assert "No shift detected" in pages[0]
    assert "Shift detected" in pages[1]
    assert "<b>blur</b>" in pages[1]
