"""Run the manual's Python, and hold its links and commands to the product."""

import re
import shlex

import pytest
from project_support import ROOT, examples
from support import cnn

from layerwatch import Detector
from layerwatch.cli import main

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
# These need a finished run or pretrained models, so other tests run them.
ELSEWHERE = "pipeline.md", "models.md"
WITH_PYTHON = [one for one in PAGES if "```python" in one.read_text() and one.name not in ELSEWHERE]


def name(page):
    return page.name


@pytest.mark.parametrize("page", WITH_PYTHON, ids=name)
def test_the_python_examples_run(page, digits, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    model, pixels = cnn().eval(), digits.images / 255
    given = {"model": model, "reference": pixels[:300], "reference_labels": digits.labels[:300]}
    given |= {"window": 1 - pixels[300:428], "images": pixels[:32], "labels": digits.labels[:32]}
    given["detector"] = Detector(model).fit(pixels[:100])
    for code in examples(page, "python"):
        exec(code, given)
    assert capsys.readouterr().out


@pytest.mark.parametrize("page", PAGES, ids=name)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        path = page.parent / target if target else page
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", path.read_text().lower(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", one).replace(" ", "-") for one in headings]


def test_commands_and_their_options_exist():
    blocks = "\n".join(code for page in PAGES for code in examples(page, "sh"))
    lines = re.findall(r"\blayerwatch (.*)", blocks)
    assert len(lines) > 5
    for line in lines:
        command, *words = shlex.split(line, comments=True)
        known = {option for one in main.commands[command].params for option in one.opts}
        assert {word.partition("=")[0] for word in words if word[0] == "-"} <= known, line
