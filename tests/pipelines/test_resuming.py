import pytest

from layerwatch.pipelines.resuming import stages_of
from layerwatch.project import open_session


@pytest.mark.parametrize("pipeline", ["image_shift", "translation_shift", "robustness"])
def test_each_stage_comes_after_those_that_it_reads(pipeline, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with open_session() as session:
        stages = list(stages_of(pipeline, session.load_context()).values())
    made = set()
    for stage in stages:
        stored = {name for name in stage.nodes.inputs() if not name.startswith("params:")}
        assert {name for name in stored - made if not name.endswith(".source")} == set()
        made |= stage.stored_outputs().keys()
    assert len(stages) >= 7
