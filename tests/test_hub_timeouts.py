import os
import socket
import subprocess
import sys

import pytest
from huggingface_hub import constants

from corpuskit.hub_timeouts import limit_hub_timeouts

TIMEOUT_NAMES = ["HF_HUB_ETAG_TIMEOUT", "HF_HUB_DOWNLOAD_TIMEOUT"]


@pytest.mark.parametrize("name", TIMEOUT_NAMES)
@pytest.mark.parametrize(
    ("value", "expected"),
    [("1500000000", 3600), ("inf", 3600), ("0", 10), ("-5", 10), ("nan", 10), ("soon", 10), ("", 10), ("0.5", 1)],
)
def test_invalid_environment_variable_is_replaced_and_restored(monkeypatch, name, value, expected):
    monkeypatch.setenv(name, value)
    with limit_hub_timeouts():
        assert os.environ[name] == str(expected)
    assert os.environ[name] == value


@pytest.mark.parametrize("name", TIMEOUT_NAMES)
@pytest.mark.parametrize(("value", "expected"), [(1_500_000_000, 3600), (-5, 10), (45, 45)])
def test_imported_constant_is_replaced_and_restored_after_an_exception(monkeypatch, name, value, expected):
    monkeypatch.delenv(name, raising=False)
    monkeypatch.setattr(constants, name, value)
    with pytest.raises(KeyError), limit_hub_timeouts(), socket.socket() as unconnected_socket:
        unconnected_socket.settimeout(getattr(constants, name))
        assert unconnected_socket.gettimeout() == expected
        raise KeyError
    assert getattr(constants, name) == value
    assert name not in os.environ


def test_first_import_succeeds_with_a_non_numeric_timeout():
    program = (
        "import sys\n"
        "from corpuskit.hub_timeouts import limit_hub_timeouts\n"
        "assert 'huggingface_hub' not in sys.modules\n"
        "with limit_hub_timeouts():\n"
        "    print(sys.modules['huggingface_hub.constants'].HF_HUB_ETAG_TIMEOUT)\n"
    )
    environment = os.environ | {"HF_HUB_ETAG_TIMEOUT": "soon"}
    result = subprocess.run([sys.executable, "-c", program], env=environment, capture_output=True, text=True)
    assert result.stdout == "10\n", result.stderr
