"""An input file on disk or in a zip archive, with decompression and size limits."""

import bz2
import gzip
import io
import lzma
import math
import zipfile
import zlib
from collections.abc import Callable, Iterator
from compression import zstd
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any, BinaryIO

import xxhash

from corpuskit.corpus.schema import UNKNOWN
from corpuskit.errors import InvalidFileError
from corpuskit.subtitles.video import extract_track

MAX_SUBTITLE_BYTES = 64 << 20  # an ASS file with embedded fonts can reach half of this
# Text compresses about 4:1. The maximum ratio applies only above UNCONDITIONAL_LIMIT_BYTES of decompressed data.
MAX_COMPRESSION_RATIO = 200
UNCONDITIONAL_LIMIT_BYTES = 80 << 20
_BLOCK_BYTES = 1 << 18

_DECOMPRESSORS: dict[str, Callable[[BinaryIO], Any]] = {
    ".gz": gzip.open,
    ".xz": lzma.open,
    ".bz2": bz2.open,
    ".zst": zstd.open,
}
COMPRESSION_SUFFIXES = tuple(_DECOMPRESSORS)


@dataclass(frozen=True)
class ArchiveInfo:
    """The properties of a zip member that depend on its archive."""

    directory_hash: str  # identifies the version of the archive
    total_size: int  # of all members, decompressed
    compressed_size: int  # of this member


@dataclass(frozen=True)
class InputFile:
    """A picklable reference to a file, a zip member or a subtitle track of a video, with its provenance."""

    document: str  # its name in the corpus: a relative path
    path: Path
    member: str | None = None  # the member name, if `path` is a zip archive
    size: int = 0  # in bytes, before any gz, xz, bz2 or zst decompression
    content_hash: str = ""  # a hash of the content, for cache keys
    origin: str = UNKNOWN
    license: str = UNKNOWN
    work: str | None = None  # the title identifier from a crawl manifest
    language: str | None = None
    stream_index: int | None = None  # of a subtitle track, if `path` is a video
    # Excluded from the repr, which is part of cache keys: changing one zip member does not invalidate the others.
    archive: ArchiveInfo | None = field(default=None, repr=False, compare=False)

    def __hash__(self) -> int:
        return hash(self.document)

    @property
    def stored_size(self) -> int:
        """The bytes that the file occupies on disk."""
        return self.archive.compressed_size if self.archive else self.size

    @property
    def archive_fraction(self) -> float:
        """The weight by which the members of one archive divide the unconditional limits; 1 outside an archive."""
        return self.size / max(self.archive.total_size, 1) if self.archive else 1.0

    @property
    def compression(self) -> str | None:
        suffix = self.document[self.document.rfind(".") :].lower()
        return suffix if suffix in _DECOMPRESSORS else None

    @property
    def name(self) -> str:
        """The last component of `document`, without a compression suffix."""
        name = self.document.rpartition("/")[2]
        return name[: -len(self.compression)] if self.compression else name

    @cached_property
    def suffix(self) -> str:
        """In lower case: `.srt` for `Film.SRT.gz`."""
        _, dot, suffix = self.name.lower().rpartition(".")
        return dot + suffix if dot else ""

    def open(self) -> BinaryIO:
        """Open the decompressed content. Every error in opening or reading it is raised as InvalidFileError."""
        if self.stream_index is not None:
            return io.BytesIO(extract_track(self.path, self.content_hash, self.stream_index))
        with convert_read_errors(), ExitStack() as layers:
            stream: Any
            if self.member is not None and self.archive:
                stream = _open_cached_archive(self.path, self.archive.directory_hash).open(self.member)
            else:
                stream = self.path.open("rb", buffering=-1 if self.compression else 0)
            compressed_stream = layers.enter_context(stream)
            if self.compression:
                stream = layers.enter_context(_DECOMPRESSORS[self.compression](compressed_stream))
            return io.BufferedReader(_SizeLimitedStream(self, stream, compressed_stream, layers.pop_all()))

    def read_head(self, size: int) -> bytes:
        if self.member is None and self.stream_index is None and not self.compression:
            # The layers of `open` would triple the time.
            with convert_read_errors(), self.path.open("rb", buffering=0) as stream:
                return stream.read(size)
        with self.open() as stream:
            return stream.read(size)

    def read_bytes(self, max_bytes: int = MAX_SUBTITLE_BYTES) -> bytes:
        """Read the whole content. Raise InvalidFileError if it exceeds `max_bytes`."""
        content = bytearray()
        with self.open() as stream:
            while block := stream.read(_BLOCK_BYTES):
                content += block
                if max(self.size, len(content)) > max_bytes:
                    raise InvalidFileError(f"a file of this type can have at most {max_bytes >> 20} MB", "too_large")
        return bytes(content)


def compute_decompression_limit(compressed_bytes: int, archive_fraction: float = 1.0) -> int:
    return max(math.ceil(UNCONDITIONAL_LIMIT_BYTES * archive_fraction), MAX_COMPRESSION_RATIO * compressed_bytes)


def hash_file(path: Path) -> str:
    """Return the XXH3 hash of the file at `path`. It runs at several GB/s, so the disk limits the speed."""
    with convert_read_errors(), path.open("rb", buffering=0) as stream:
        digest = xxhash.xxh3_128()
        while block := stream.read(_BLOCK_BYTES):
            digest.update(block)
    return digest.hexdigest()


@lru_cache(maxsize=8)
def _open_cached_archive(path: Path, _directory_hash: str) -> zipfile.ZipFile:
    """Return a cached handle, so that the central directory is parsed once per process, not once per member."""
    return zipfile.ZipFile(path)


@contextmanager
def convert_read_errors() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InvalidFileError(f"cannot be read: {error.strerror or error}") from error
    # zipfile raises the last three for a missing member, an unknown method or a password, and a malformed name.
    except (
        EOFError,
        zlib.error,
        lzma.LZMAError,
        zstd.ZstdError,
        zipfile.BadZipFile,
        KeyError,
        RuntimeError,
        ValueError,
    ) as error:
        raise InvalidFileError(f"cannot be decompressed: {error}") from error


class _SizeLimitedStream(io.RawIOBase):
    """Stops a decompression bomb early by counting decompressed bytes. A size in a header cannot be trusted."""

    def __init__(self, file: InputFile, stream: BinaryIO, compressed_stream: BinaryIO, layers: ExitStack) -> None:
        self._stream = stream
        self._compressed_stream = compressed_stream
        self._file = file
        self._layers = layers
        self._decompressed_bytes = 0

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        with convert_read_errors():
            byte_count: int = self._stream.readinto(buffer)  # type: ignore[attr-defined]
        self._decompressed_bytes += byte_count
        compressed_bytes = min(self._compressed_stream.tell(), self._file.stored_size)
        if self._decompressed_bytes > compute_decompression_limit(compressed_bytes, self._file.archive_fraction):
            raise InvalidFileError(f"decompresses to more than {MAX_COMPRESSION_RATIO} times its size", "too_large")
        return byte_count

    def close(self) -> None:
        self._layers.close()
        super().close()


def join_licenses(source: InputFile, target: InputFile) -> str:
    """Return the SPDX conjunction of both licenses, because a pair is subject to both."""
    return " AND ".join(dict.fromkeys([source.license, target.license]))
