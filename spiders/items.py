"""The items that spiders yield."""

from dataclasses import dataclass
from pathlib import Path

UNKNOWN_LICENSE = "unknown"


@dataclass(frozen=True, kw_only=True)
class FileMetadata:
    """The destination of a file, and its fields in the manifest."""

    key: str  # stable across runs, and known before the download
    path_segments: tuple[str, ...]  # untrusted directory names, then the file name; the store sanitizes them
    url: str
    license: str
    work: str | None = None
    language: str | None = None
    attribution: str | None = None


@dataclass(frozen=True)
class Download:
    metadata: FileMetadata
    content: bytes | Path  # a path if the body was streamed to disk
