import os

import pytest
import torch
from hypothesis import settings
from support import cnn, mlp

from layerwatch import Detector
from layerwatch.files.image_sets import IMAGE_SETS

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")
os.environ["DO_NOT_TRACK"] = "1"
os.environ["PREFECT_SERVER_ANALYTICS_ENABLED"] = "false"


@pytest.fixture(autouse=True)
def _seed():
    torch.manual_seed(0)


@pytest.fixture(params=["cpu", "cuda"])
def device(request):
    if request.param == "cuda" and not torch.cuda.is_available():
        pytest.skip("needs a GPU")
    return request.param


@pytest.fixture(scope="session")
def digits():
    return IMAGE_SETS["digits"](None).hold_out(5000, seed=0)[1]


@pytest.fixture(scope="session")
def image_detector(digits):
    return Detector(cnn()).fit(digits.images[:600] / 255)


@pytest.fixture(scope="session")
def table_detector():
    return Detector(mlp()).fit(torch.randn(1000, 8, generator=torch.Generator().manual_seed(9)))
