import hashlib
import json
import os
import signal
import subprocess
import sys
import threading
from contextlib import ExitStack
from pathlib import Path

import pytest
from support.loopback import DROP

TIMEOUT_SECONDS = 120
_SERVICES = ("OPENSUBTITLES", "TED", "AMARA", "COMMONS", "OPUS")


@pytest.fixture(autouse=True)
def _block_real_services(monkeypatch):
    for name in list(os.environ):
        if name.startswith(("CORPUSKIT_", *_SERVICES)) or name.lower().endswith("_proxy"):
            monkeypatch.delenv(name)
    for name in _SERVICES:
        monkeypatch.setenv(f"CORPUSKIT_{name}_URL", "unset")


@pytest.fixture
def serve():
    """Return a function that registers a server for shutdown at the end of the test."""
    with ExitStack() as servers:
        yield servers.enter_context


class CrawlRunner:
    """Runs `corpuskit crawl` with the output `directory`, `--delay 0`, and `--langs en-vi` unless overridden."""

    def __init__(self, corpuskit, directory):
        self._corpuskit, self.directory = corpuskit, directory

    def __call__(self, *args, **options):
        return self._corpuskit(*self._build_arguments(args), timeout=TIMEOUT_SECONDS, **options)

    def run_until_killed(self, server, substring, *args, env=None, respond=None, signal_number=signal.SIGKILL):
        """Send `signal_number` at the first request whose URL has `substring`, and return stderr.

        If given, `respond(request, kill)` handles that request and chooses when to call `kill`.
        """
        command = [Path(sys.executable).with_name("corpuskit"), *self._build_arguments(args)]
        has_exited = threading.Event()

        def kill():
            process.send_signal(signal_number)
            if signal_number == signal.SIGKILL:
                has_exited.wait(TIMEOUT_SECONDS)  # the worker process must exit by itself, with its request pending
            return DROP

        server.script(substring, (lambda request: respond(request, kill)) if respond else (lambda request: kill()))
        with subprocess.Popen(command, env={**os.environ, **(env or {})}, stderr=subprocess.PIPE, text=True) as process:
            stderr = process.communicate(timeout=TIMEOUT_SECONDS)[1]
        has_exited.set()
        assert process.returncode == (-signal.SIGKILL if signal_number == signal.SIGKILL else 130), stderr
        assert "Traceback" not in stderr
        return stderr

    def read_manifest(self, allow_updates=False):
        """Return the records by path, and assert that they list exactly the visible files, with correct hashes."""
        lines = [json.loads(line) for line in (self.directory / "manifest.jsonl").read_bytes().splitlines()]
        records = {record["path"]: record for record in lines}
        assert allow_updates or len(records) == len(lines)
        assert {path: record["sha256"] for path, record in records.items()} == {
            path.relative_to(self.directory).as_posix(): hashlib.sha256(path.read_bytes()).hexdigest()
            for path in self.directory.glob("[!.]*/**/[!.]*")
            if path.is_file()
        }
        return records

    def list_works(self, **options):
        return sorted((record["work"], record["language"]) for record in self.read_manifest(**options).values())

    def read_all_bytes(self):
        """Return the concatenated contents and paths of all output files, hidden ones included."""
        return b"".join(path.read_bytes() + os.fsencode(path) for path in self.directory.rglob("*") if path.is_file())

    def _build_arguments(self, args):
        return ["crawl", "--langs", "en-vi", "--delay", "0", "-o", str(self.directory), *map(str, args)]


@pytest.fixture
def crawl(corpuskit, tmp_path):
    return CrawlRunner(corpuskit, tmp_path / "phụ đề" / "raw")
