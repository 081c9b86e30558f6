import pytest
import torch

from workers.batches import Data
from workers.datasets.cache import Request


@pytest.fixture
def data_dir(tmp_path, monkeypatch):
    (tmp_path / "data").mkdir()
    monkeypatch.setenv("ACTUNE_DATA_DIR", str(tmp_path / "data"))
    return tmp_path / "data"


@pytest.fixture
def prepare(data_dir):
    return lambda name, **settings: Request({"name": name, **settings}, confined=True).prepare()


@pytest.fixture(scope="session")
def digits():
    return Data(Request({"name": "digits"}, confined=True).prepare(), torch.device("cpu"))
