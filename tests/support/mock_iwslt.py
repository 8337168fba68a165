"""A loopback mirror of the `iwslt15` dataset, with other text."""

import hashlib
import io
import tarfile
from contextlib import contextmanager
from dataclasses import replace

import pytest
from support.loopback import LoopbackServer

from corpuskit.testsets.downloads import DATASETS


@contextmanager
def serve_iwslt(directory, cache_directory):
    """Serve `train`, `tst2012`, `tst2013` and `tst2015` of `directory` as upstream does, and patch in the checksums."""
    dataset, checksums = DATASETS["iwslt15"], {}
    with LoopbackServer() as mirror, pytest.MonkeyPatch.context() as monkeypatch:
        for stem, archive_name in dataset.archives.items():
            buffer = io.BytesIO()
            with tarfile.open(fileobj=buffer, mode="w:gz") as archive:
                for path in (directory / f"{stem}.{language}" for language in dataset.langs):
                    archive.add(path, path.name)
                    checksums[path.name] = hashlib.sha256(path.read_bytes()).hexdigest()
            mirror.pages[f"/{archive_name}"] = buffer.getvalue()
        for stem, optional_set in dataset.optional_sets.items():
            for language in dataset.langs:
                file_name, content = f"{optional_set.stem}.{language}", (directory / f"{stem}.{language}").read_bytes()
                mirror.pages[f"/{file_name}"], checksums[file_name] = content, hashlib.sha256(content).hexdigest()
        monkeypatch.setitem(DATASETS, "iwslt15", replace(dataset, sha256=checksums))
        monkeypatch.setenv("CORPUSKIT_MIRROR", f"{mirror.url}/")
        monkeypatch.setenv("CORPUSKIT_CACHE", str(cache_directory))
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        yield mirror
