import pytest
from support.mock_hub import MockHub


@pytest.fixture
def hub(tmp_path, monkeypatch):
    with MockHub(tmp_path / "home") as hub:
        hub.configure_client(monkeypatch)
        yield hub


@pytest.fixture
def push(command, hub, monkeypatch):
    """Run `push-hub` in-process against `hub`, with `env` added to the environment."""

    def run_push(directory, *options, repo="reader/films", env=None, fails=False):
        with monkeypatch.context() as patch:
            for name, value in (env or {}).items():
                patch.setenv(name, value)
            return command("push-hub", directory, repo, *options, fails=fails)

    return run_push
