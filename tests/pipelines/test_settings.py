import shutil

import yaml
from project_support import ROOT

from layerwatch.project import open_session


def test_a_copied_configuration_gains_new_stages_and_keeps_its_edits(tmp_path, monkeypatch):
    shutil.copytree(ROOT / "conf/base", tmp_path / "conf/base")
    (tmp_path / "conf/local").mkdir()
    path = tmp_path / "conf/base/parameters.yml"
    parameters = yaml.safe_load(path.read_text())
    traffic = parameters["image"].pop("traffic")
    del parameters["image"]["methods"]["odin"]
    path.write_text(yaml.safe_dump(parameters))
    path = tmp_path / "conf/base/catalog.yml"
    path.write_text(path.read_text().replace("{track}.traffic", "{track}.other"))
    monkeypatch.chdir(tmp_path)
    with open_session() as session:
        context = session.load_context()
    found = context.params["image"]
    assert "08_reporting/image_shift/local/traffic.csv" in str(context.catalog["image.traffic"])
    assert found["traffic"] == traffic
    assert set(found["methods"]) == set(parameters["image"]["methods"])
