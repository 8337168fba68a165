import pytest
from support.toy_corpus import write_folder


@pytest.fixture(scope="session", autouse=True)
def one_thread():
    import torch

    torch.set_num_threads(1)


@pytest.fixture(scope="session")
def toy_folder(tmp_path_factory):
    return write_folder(tmp_path_factory.mktemp("data") / "dữ liệu")
