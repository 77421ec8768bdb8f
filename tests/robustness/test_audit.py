import json

import pytest
from click.testing import CliRunner

from layerwatch.cli import main

CHECKLIST = """
fields: [toys, planes]
questions:
  robustness_measured: {evidence: true, weights: {toys: 1, planes: 6}}
  certified: {evidence: true, weights: {toys: 1, planes: 2}}
  has_owner: {question: "<b>Owner?</b>", remedy: Name one., weights: {toys: 2, planes: 2}}
"""


@pytest.fixture
def audit(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (reports := tmp_path / "data/08_reporting/robustness/local").mkdir(parents=True)
    (reports / "robustness.csv").write_text(
        "model,norm,epsilon,n,clean,attacked,certified\nplain,linf,.3,9,1,0,0\nhard,linf,.3,9,1,.9,.8\n"
    )
    (tmp_path / "list.yml").write_text(CHECKLIST)

    def run(*options, answers=""):
        (tmp_path / "answers.yml").write_text(answers, encoding="utf-8-sig")
        return CliRunner().invoke(main, ["audit", "--answers=answers.yml", "--json", *options])

    return run


def test_risk_follows_evidence_answers_and_field(audit, tmp_path):
    def risks(field, answers=""):
        options = "--checklist=list.yml", f"--field={field}", "--model=plain", "--model=hard"
        return json.loads(audit(*options, answers=answers).stdout)["risks"]

    assert risks("toys") == {"plain": 75, "hard": 50}
    assert risks("planes", "certified: yes") == {"plain": 40, "hard": 20}
    page = (tmp_path / "audit.html").read_text()
    assert "&lt;b&gt;Owner?" in page
    assert "Name one." in page
    assert risks("planes", "Has owner: ' YES'\r\n\r\n") == {"plain": 20, "hard": 0}


def test_a_project_without_outputs_has_the_full_risk(audit):
    assert list(json.loads(audit("--env=empty").stdout)["risks"].values()) == [100]


@pytest.mark.parametrize(
    ("options", "answers", "message"),
    [
        (["--field=space"], "", "Unknown field 'space'"),
        (["--model=hadr"], "", "Unknown model 'hadr'"),
        ([], "data_right: yes", "Unknown question"),
        ([], "data_rights: perhaps", "yes or no"),
        ([], "a: [", "as YAML"),
        (["--out=answers.yml"], "", "is one of the inputs"),
    ],
)
def test_mistakes_are_named(audit, options, answers, message):
    result = audit(*options, answers=answers)
    assert result.exit_code == 2
    assert message in result.stderr


@pytest.mark.parametrize(
    ("rows", "answer", "source"),
    [
        ("new,100,,9,5", True, "9 were repaired and 5 are in doubt"),
        ("new,100,,0,6", False, "6 are in doubt"),
        ("new,100,,0,0\nold,100,wrong_label,0,0", False, "old was not checked for: wrong_label"),
        (None, False, "no evidence"),
    ],
)
def test_data_is_clean_only_if_all_of_it_was_checked(audit, tmp_path, rows, answer, source):
    reports = tmp_path / "data/08_reporting/robustness/local"
    (reports / "changes.csv").write_text("row,fault,action,column,before,after\n")
    if rows:
        (reports / "cleaning.csv").write_text(f"part,examples,unchecked,repaired,doubtful\n{rows}")
    (found,) = [
        one for one in json.loads(audit().stdout)["questions"] if one["name"] == "data_clean"
    ]
    assert found["answer"] == answer
    assert source in found["source"]
