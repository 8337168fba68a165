"""The output directory: the downloaded files, and the manifest from which a later run learns what exists."""

import hashlib
import re
import time
import unicodedata
from collections import defaultdict
from contextlib import ExitStack
from pathlib import Path

from corpuskit.filesystem import lock_directory, replace_atomically
from corpuskit.inputs.manifest import MANIFEST_NAME, ManifestRecord, read_manifest_records, to_filesystem_name
from corpuskit.subtitles.formats import SUBTITLE_SUFFIXES
from spiders.items import Download
from spiders.journal import AppendOnlyFile
from spiders.urls import sanitize_url
from spiders.validation import ARCHIVE_SUFFIXES

FILE_SUFFIXES = SUBTITLE_SUFFIXES | ARCHIVE_SUFFIXES
PAGE_SUFFIX = ".html"
VALIDATOR_SUFFIX = ".version"  # of the sidecar file that holds a partial download's ETag or Last-Modified value

_UNSAFE_CHARACTERS = re.compile(r'[\x00-\x1f\x7f-\x9f\ud800-\udfff<>:"/\\|?*]')
_WINDOWS_DEVICE_NAME = re.compile(r"(con|prn|aux|nul|com\d|lpt\d)(\.|$)", re.IGNORECASE)
_MAX_NAME_BYTES = 150
_NAME_TAIL_BYTES = 48
_MAX_DIRECTORY_DEPTH = 12


def hash_text(text: str) -> str:
    """Return 20 hexadecimal digits of the SHA-256 of `text`. Stored keys and file names depend on this value."""
    return hashlib.sha256(text.encode("utf-8", "replace")).hexdigest()[:20]


def sanitize_filename(name: str) -> str:
    """Return `name` as one portable, non-hidden path segment. A long name keeps its language tag and suffix."""
    name = _UNSAFE_CHARACTERS.sub("_", unicodedata.normalize("NFC", name)).strip(". ") or "_"
    if len(encoded := name.encode("utf-8")) > _MAX_NAME_BYTES:
        head, tail = encoded[: _MAX_NAME_BYTES - _NAME_TAIL_BYTES], encoded[-_NAME_TAIL_BYTES:]
        name = f"{head.decode('utf-8', 'ignore')}~{tail.decode('utf-8', 'ignore')}"
    return f"_{name}" if _WINDOWS_DEVICE_NAME.match(name) else name


def convert_to_dict(record: ManifestRecord) -> dict[str, object]:
    """A shallow, faster `dataclasses.asdict`."""
    return {name: getattr(record, name) for name in record.__dataclass_fields__}


class Store:
    """Saves the files of the spider `source` under `directory`, which it locks until `close`."""

    def __init__(self, directory: Path, source: str) -> None:
        self.directory = directory
        self.state_directory = directory / ".crawl"  # hidden, so `clean` skips it
        self._source = source
        self._records_by_path: dict[str, ManifestRecord] = {}  # case-folded, as macOS and Windows compare names
        self._records_by_key: dict[str, ManifestRecord] = {}
        self._records_by_work: dict[str, dict[str, ManifestRecord]] = defaultdict(dict)  # then by path
        self._subdirectories: dict[tuple[str, ...], tuple[str, Path]] = {}
        with ExitStack() as resources:
            resources.enter_context(lock_directory(directory, self.state_directory / "lock"))
            manifest_path = directory / MANIFEST_NAME
            for record in read_manifest_records(manifest_path) if manifest_path.exists() else []:
                if self._has_file(record):
                    self._index_record(record)
            self._manifest = AppendOnlyFile(manifest_path)
            resources.callback(self._manifest.close)
            self._resources = resources.pop_all()

    def find_record(self, key: str) -> ManifestRecord | None:
        return self._records_by_key.get(key)

    def list_work_records(self, work: str) -> list[ManifestRecord]:
        return list(self._records_by_work.get(work, {}).values())

    def list_source_records(self) -> list[ManifestRecord]:
        return [record for record in self._records_by_path.values() if record.source == self._source]

    def save_download(self, download: Download) -> ManifestRecord:
        """Move the file into position before appending its record, so that every listed file is complete."""
        metadata, content = download.metadata, download.content
        if isinstance(content, bytes):
            digest, size = hashlib.sha256(content).hexdigest(), len(content)
        else:
            digest, size = _hash_file(content), content.stat().st_size
        relative_path, path = self._choose_path(metadata.path_segments, digest)
        if isinstance(content, bytes):
            with replace_atomically(path) as temporary_path:
                temporary_path.write_bytes(content)
        else:
            content.replace(path)
        record = ManifestRecord(
            path=relative_path,
            source=self._source,
            work=metadata.work,
            language=metadata.language,
            url=sanitize_url(metadata.url),
            license=metadata.license,
            attribution=metadata.attribution,
            sha256=digest,
            bytes=size,
            time=time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime()),
            key=metadata.key,
        )
        self.write_record(record)
        if isinstance(content, Path):
            content.with_suffix(VALIDATOR_SUFFIX).unlink(missing_ok=True)
        return record

    def write_record(self, record: ManifestRecord) -> None:
        """Append `record` to the manifest, where it supersedes earlier records of the same path."""
        self._manifest.append(convert_to_dict(record))
        self._index_record(record)

    def close(self) -> None:
        self._resources.close()

    def _has_file(self, record: ManifestRecord) -> bool:
        """A file that the user edited counts. One that was deleted, or is empty after a power failure, does not."""
        path = self.directory / to_filesystem_name(record.path)
        return record.key is not None and path.is_file() and path.stat().st_size > 0

    def _index_record(self, record: ManifestRecord) -> None:
        self._records_by_path[record.path.casefold()] = record
        if record.key:
            self._records_by_key[record.key] = record
        if record.work:
            self._records_by_work[record.work][record.path] = record

    def _choose_path(self, segments: tuple[str, ...], digest: str) -> tuple[str, Path]:
        """Return a manifest path and its file path, which is unused or already holds content with `digest`."""
        prefix, directory = self._create_subdirectory(segments[:-1])
        name = sanitize_filename(segments[-1])
        record, path = self._records_by_path.get((prefix + name).casefold()), directory / to_filesystem_name(name)
        has_case_collision = record is not None and record.path != prefix + name
        if has_case_collision or (path.exists() and path.stat().st_size and _hash_file(path) != digest):
            name = f"{digest[:12]}-{name}"
            path = directory / to_filesystem_name(name)
        return prefix + name, path

    def _create_subdirectory(self, segments: tuple[str, ...]) -> tuple[str, Path]:
        """Return the manifest path prefix and the directory for `segments`."""
        if segments not in self._subdirectories:
            # A directory must not have a name that a file could need.
            names = [
                f"{name}_" if name.lower().endswith((*FILE_SUFFIXES, PAGE_SUFFIX)) else name
                for name in map(sanitize_filename, segments)
            ]
            prefix = "/".join([self._source, *names[:_MAX_DIRECTORY_DEPTH], ""])
            directory = self.directory / to_filesystem_name(prefix)
            directory.mkdir(parents=True, exist_ok=True)
            self._subdirectories[segments] = prefix, directory
        return self._subdirectories[segments]


def _hash_file(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
