import shutil

import pytest
from own_support import prepare, receiver


@pytest.fixture(scope="session")
def _prepared(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder := tmp_path_factory.mktemp("lender"))
        prepare()
    return folder


@pytest.fixture
def lender(_prepared, tmp_path, monkeypatch):
    """The working folder has a user's weights, old data and detector."""
    shutil.copytree(_prepared, tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def hook(monkeypatch):
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    monkeypatch.setattr("layerwatch.lifecycle.alerts._PAUSES", (0, 0, 0))
    with receiver() as server:
        yield server
