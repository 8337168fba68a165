"""The crawl manifest, `manifest.jsonl`: its record type and its parser, which `crawl` and `clean` share."""

import json
import os
from collections.abc import Mapping
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any, TypedDict

from corpuskit.errors import CorpuskitError
lazy from corpuskit.corpus.schema import UNKNOWN  # imports polars, which `crawl` does not need

MANIFEST_NAME = "manifest.jsonl"
FORMAT_VERSION = 1

_LINE_PREFIX = b'{"format": '


class ForeignFileError(CorpuskitError):
    """A file has the name of a manifest or journal, but corpuskit did not write it."""


@dataclass(frozen=True, kw_only=True, slots=True)
class ManifestRecord:
    """One downloaded file. The field names are the JSON keys. An edited manifest may lack any of them but `path`."""

    path: str  # relative to the crawl directory, with "/" separators
    source: str | None = None  # the spider's name
    work: str | None = None  # shared by the files that are translations of each other
    language: str | None = None
    url: str | None = None
    license: str | None = None
    attribution: str | None = None
    sha256: str | None = None
    bytes: int | None = None
    time: str | None = None  # of the download, ISO 8601 in UTC
    key: str | None = None  # identifies the file across runs


class Provenance(TypedDict, total=False):
    """The `InputFile` fields that come from the manifest."""

    origin: str
    license: str
    work: str | None
    language: str | None


_TEXT_FIELDS = [field.name for field in fields(ManifestRecord) if field.name != "bytes"]


def read_manifest(directory: Path) -> dict[Path, Provenance] | None:
    """Return the provenance of each listed file, or None if `directory` is not a crawl."""
    path = directory / MANIFEST_NAME
    try:
        if not path.is_file():
            return None
        records = read_manifest_records(path)
    except OSError, ForeignFileError:
        return None  # discovery then treats it as an ordinary file, and reports why it is unusable
    return {
        directory / to_filesystem_name(record.path): Provenance(
            origin=record.url or UNKNOWN, license=record.license or UNKNOWN, work=record.work, language=record.language
        )
        for record in records
    }


def read_manifest_records(path: Path) -> list[ManifestRecord]:
    """Return the last record of each file in the manifest at `path`. Raises what `read_versioned_lines` raises."""
    records = (_convert_record(line) for line in read_versioned_lines(path) if line.get("path"))
    return list({record.path: record for record in records}.values())


def read_versioned_lines(path: Path) -> list[dict[str, Any]]:
    """Parse an append-only JSON Lines file whose objects have a `format` key, skipping damaged lines.

    Raises ForeignFileError if the file is of another kind, and CorpuskitError if its format is too new.
    """
    objects: list[dict[str, Any]] = []
    is_foreign = False
    with path.open("rb") as lines:
        for line in lines:
            try:
                value = json.loads(line)
            except ValueError, RecursionError:
                # A kill truncates the last line, and a power failure can fill it with zero bytes.
                is_foreign |= not _LINE_PREFIX.startswith(line.strip(b"\0 \r\n")[: len(_LINE_PREFIX)])
                continue
            if isinstance(value, dict) and isinstance(value.get("format"), int):
                if value["format"] > FORMAT_VERSION:
                    raise CorpuskitError(
                        f"{path} has format {value['format']}, and this version reads up to format {FORMAT_VERSION}: "
                        "upgrade corpuskit"
                    )
                objects.append(value)
            elif not objects:
                is_foreign = True
                break
    if is_foreign and not objects:
        raise ForeignFileError(f"{path} was not written by corpuskit: use another directory")
    return objects


def format_versioned_line(values: Mapping[str, object]) -> bytes:
    """Encode `values` as one line for `read_versioned_lines`."""
    line = json.dumps({"format": FORMAT_VERSION, **values}, ensure_ascii=False)
    return line.encode("utf-8", "replace") + b"\n"


def to_filesystem_name(name: str) -> str:
    """Return the str that denotes the UTF-8 bytes of `name` on disk. A crawl writes UTF-8 names in every locale."""
    return os.fsdecode(name.encode("utf-8", "replace"))


def _convert_record(line: dict[str, Any]) -> ManifestRecord:
    """Coerce values to their field types, and replace lone surrogates: an edited line must not lose its license."""
    texts = {name: str(line[name]).encode("utf-8", "replace").decode() for name in _TEXT_FIELDS if line.get(name)}
    size = line.get("bytes")
    return ManifestRecord(bytes=size if isinstance(size, int) else None, **texts)
