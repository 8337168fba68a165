"""Atomic writes and versioned reads of JSON files and checkpoints. Loading a checkpoint never executes code."""

import hashlib
import json
import os
import pickle
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

import torch

from nmt_baselines.errors import BaselineError

FORMAT_VERSION = 1


@contextmanager
def open_atomic(path: Path) -> Iterator[IO[bytes]]:
    """Yield a temporary file that replaces `path` after it is complete and synced to disk."""
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary_path = path.with_name(f".{path.name}.partial")
    try:
        with temporary_path.open("wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        temporary_path.replace(path)
    finally:
        temporary_path.unlink(missing_ok=True)


def write_text(path: Path, text: str) -> None:
    with open_atomic(path) as file:
        file.write(text.encode("utf-8", errors="replace"))


def write_json(path: Path, record: Mapping[str, object], indent: int | None = None) -> None:
    write_text(path, json.dumps({"format_version": FORMAT_VERSION, **record}, ensure_ascii=False, indent=indent) + "\n")


def read_json(path: Path) -> dict[str, Any]:
    """Return the object that `write_json` stored, without `format_version`."""
    try:
        return _pop_format_version(json.loads(path.read_bytes()), path)
    except ValueError as error:
        raise BaselineError(f"{path} is corrupt: {error}") from error


def write_checkpoint(path: Path, record: Mapping[str, object]) -> None:
    with open_atomic(path) as file:
        try:
            torch.save({"format_version": FORMAT_VERSION, **record}, file)
        except RuntimeError as error:  # PyTorch's exception for a full disk
            raise BaselineError(f"cannot write {path}: {error.__context__ or error}") from error


def read_checkpoint(path: Path) -> dict[str, Any]:
    """Return the record that `write_checkpoint` stored, with its tensors on the CPU."""
    with path.open("rb") as file:
        try:
            return _pop_format_version(torch.load(file, map_location="cpu", weights_only=True), path)
        except (pickle.UnpicklingError, RuntimeError, EOFError, OSError, LookupError, ValueError) as error:
            raise BaselineError(f"{path} is corrupt, or contains objects other than tensors and primitives") from error


def compute_fingerprint(*values: object) -> str:
    """Return 16 hexadecimal digits of the SHA-256 of JSON-serializable `values`. Key order has no effect."""
    return hashlib.sha256(json.dumps([FORMAT_VERSION, *values], sort_keys=True).encode("ascii")).hexdigest()[:16]


def _pop_format_version(record: Any, path: Path) -> dict[str, Any]:
    """Return `record` without `format_version`. Raise BaselineError if the version is missing or unsupported."""
    version = record.pop("format_version", None) if isinstance(record, dict) else None
    if not isinstance(version, int):
        raise BaselineError(f"{path} was not written by this program: it has no format_version")
    if version > FORMAT_VERSION:
        raise BaselineError(f"{path} has format version {version}, and this release reads {FORMAT_VERSION}: upgrade it")
    return record
