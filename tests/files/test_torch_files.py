import os

import pytest
import torch
from support import cnn

from layerwatch import InputError
from layerwatch.files.torch_files import read_torch_file


@pytest.fixture(params=[True, False], ids=["zip", "before_zip"])
def saved(request, tmp_path):
    def save(content):
        torch.save(content, tmp_path / "a.pt", _use_new_zipfile_serialization=request.param)
        return tmp_path / "a.pt"

    return save


def test_tensors_come_back_as_they_were_saved(saved):
    whole = torch.randn(4, 6)
    state = cnn().state_dict() | {"view": whole.T[1:, ::2], "whole": whole, "none": whole[:0] * 1}
    state |= {str(one): (3 * whole).to(one) for one in (torch.half, torch.bool, torch.int8)}
    read = read_torch_file(saved({"epoch": 3, "model": state, "p": torch.nn.Parameter(whole)}))
    torch.testing.assert_close(read["model"], state, rtol=0, atol=0)
    assert read["epoch"] == 3
    assert torch.equal(read["p"], whole)


def test_no_code_runs(saved, tmp_path):
    class Trap:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    with pytest.raises(InputError, match="mkdir, which only running code"):
        read_torch_file(saved({"a": Trap()}))
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize("kept", [0, 0.02, 0.5, 0.99])
def test_a_file_that_was_cut_is_named(saved, kept):
    content = (path := saved(cnn().state_dict())).read_bytes()
    path.write_bytes(content[: int(kept * len(content))])
    with pytest.raises(InputError, match=r"a\.pt is damaged"):
        read_torch_file(path)
