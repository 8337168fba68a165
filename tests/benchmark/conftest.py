import pytest
import torch
from support.toy_corpus import write_toy_dataset


@pytest.fixture(scope="session", autouse=True)
def limit_torch_threads():
    torch.set_num_threads(1)


@pytest.fixture(scope="session")
def toy_directory(tmp_path_factory):
    return write_toy_dataset(tmp_path_factory.mktemp("data") / "dữ liệu")
