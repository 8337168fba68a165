import io
import os
import subprocess
import sys
from contextlib import redirect_stderr, redirect_stdout
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import patch

import huggingface_hub.constants
import pytest
from hypothesis import settings
from support.builders import CorpusOutput

from corpuskit.cli import main

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=50, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def user_environment(tmp_path_factory):
    """Keep small inputs from downloading or finding the default embeddings. Yield the unchanged environment."""
    original = dict(os.environ)
    with pytest.MonkeyPatch.context() as monkeypatch:
        for name, value in (("HF_HUB_OFFLINE", 1), ("HF_HUB_CACHE", str(tmp_path_factory.mktemp("hub-cache")))):
            monkeypatch.setenv(name, str(value))
            monkeypatch.setattr(huggingface_hub.constants, name, value)
        yield original


@pytest.fixture(scope="session")
def corpuskit():
    """Run the installed command. It must succeed, or fail if `fails` is set, and never print a traceback."""

    def run_command(*args, fails=False, env=None, **options):
        command = [Path(sys.executable).with_name("corpuskit"), *map(str, args)]
        environment = {**os.environ, **(env or {})}
        result = subprocess.run(command, capture_output=True, encoding="utf-8", env=environment, **options)
        assert "Traceback" not in result.stderr, result.stderr
        assert (result.returncode != 0) == fails, result.stderr
        return result

    return run_command


@pytest.fixture(scope="session")
def command():
    """Like the `corpuskit` fixture, but in-process, to avoid import time. `fails=None` accepts any exit code."""

    def run_command(*args, fails=False):
        stdout, stderr = io.TextIOWrapper(io.BytesIO(), encoding="utf-8", write_through=True), io.StringIO()
        with (
            patch.object(sys, "argv", ["corpuskit", *map(str, args)]),
            redirect_stdout(stdout),
            redirect_stderr(stderr),
            pytest.raises(SystemExit) as exit_info,
        ):
            main()
        assert fails is None or bool(exit_info.value.code) == fails, stderr.getvalue()
        return SimpleNamespace(
            code=exit_info.value.code, stdout=stdout.buffer.getvalue().decode(), stderr=stderr.getvalue()
        )

    return run_command


@pytest.fixture(scope="session")
def clean(command, tmp_path_factory):
    """Run `clean` and return a CorpusOutput with the messages as `stderr`, or only the messages if `fails` is set."""

    def run_command(*args, output=None, langs="en-vi", fails=False):
        output = output or tmp_path_factory.mktemp("output") / "corpus"
        result = command("clean", *args, "--langs", langs, "-o", output, "--jobs", 1, fails=fails)
        assert not result.stdout
        if fails:
            return result.stderr
        corpus = CorpusOutput(output)
        corpus.stderr = result.stderr
        return corpus

    return run_command


@pytest.fixture(scope="session")
def align(command):
    """Run `align` and return the printed (source, target) pairs."""

    def run_command(*args, langs="en-vi"):
        lines = command("align", *args, "--langs", langs, "--jobs", 1).stdout.split("\n")[:-1]
        return [(source, target) for source, target, _ in (line.split("\t") for line in lines)]

    return run_command
