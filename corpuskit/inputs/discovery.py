"""Recursive discovery of input files, and assignment of their unique `document` names."""

import os
import re
import stat
import unicodedata
import zipfile
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cache
from operator import attrgetter
from pathlib import Path
from typing import NamedTuple

import xxhash

from corpuskit.corpus.provenance import sanitize_origin
from corpuskit.corpus.read import is_corpus, is_dataset, open_corpora
from corpuskit.corpus.schema import EXPORT_LOG_NAME, RejectedFile
from corpuskit.errors import CorpuskitError, InvalidFileError
from corpuskit.inputs.document_selection import Segmentation, select_documents
from corpuskit.inputs.files import (
    MAX_COMPRESSION_RATIO,
    ArchiveInfo,
    InputFile,
    compute_decompression_limit,
    convert_read_errors,
    hash_file,
)
from corpuskit.inputs.formats import FileKind, classify_file, is_documentation
from corpuskit.inputs.info_json import find_video_provenance, has_info_files, is_info_file
from corpuskit.inputs.manifest import MANIFEST_NAME, Provenance, read_manifest
from corpuskit.inputs.videos import list_track_files

MAX_ARCHIVE_BYTES = 200 << 30
MAX_ARCHIVE_MEMBERS = 1_000_000
MAX_DIRECTORY_DEPTH = 200  # below an input directory or in an archive; every operation on a path is linear in its depth
_DEPTH_ERROR = f"directories can be nested at most {MAX_DIRECTORY_DEPTH} deep"
_ZIP_ENCRYPTED, _ZIP_UTF8_NAME = 0x1, 0x800
_CONTROL_CHARACTER = re.compile(r"[\x00-\x1f]")

_Entry = InputFile | RejectedFile


@dataclass
class DiscoveredFiles:
    """Each list is sorted by document."""

    subtitles: list[InputFile] = field(default_factory=list)
    bitexts: list[InputFile] = field(default_factory=list)
    rejected: list[RejectedFile] = field(default_factory=list)
    documents: list[InputFile] = field(default_factory=list)


def discover_files(
    inputs: Sequence[Path], skip: Sequence[Path] = (), segmentation: Segmentation | None = None
) -> DiscoveredFiles:
    """List and classify the files in `inputs`: files, directories and zip archives.

    Paths in `skip` are excluded when they occur inside an input directory. With `segmentation`, every plain-text
    file is a document, whatever its name and layout.
    """
    files, rejected = _classify_inputs(inputs, skip)
    for video in files.pop(FileKind.VIDEO):
        try:
            files[FileKind.SUBTITLE] += list_track_files(video)
        except InvalidFileError as error:
            rejected.append(RejectedFile(video.document, error.reason, error.detail))
    has_other_input = bool(files[FileKind.SUBTITLE] or files[FileKind.BITEXT])
    documents = select_documents(files[FileKind.DOCUMENT], files[FileKind.TEXT], has_other_input, bool(segmentation))
    return _collect_files(files, rejected, documents)


def discover_bitext_files(inputs: Sequence[Path], skip: Sequence[Path] = ()) -> DiscoveredFiles:
    """Like `discover_files`, for a caller that aligns nothing: all plain text is bitext, and documents are rejected."""
    files, rejected = _classify_inputs(inputs, skip)
    rejected += [RejectedFile(file.document, "not_text", "a video") for file in files[FileKind.VIDEO]]
    return _collect_files(files, rejected, documents=set())


def _collect_files(
    files: dict[FileKind, list[InputFile]], rejected: list[RejectedFile], documents: set[InputFile]
) -> DiscoveredFiles:
    rejected = rejected + [
        RejectedFile(file.document, "not_bitext", "a documentation file")
        if is_documentation(file)
        else RejectedFile(file.document, "unsupported", "not line-parallel text: align it with corpuskit clean first")
        for file in files[FileKind.DOCUMENT]
        if file not in documents
    ]
    bitexts = [file for file in files[FileKind.BITEXT] + files[FileKind.TEXT] if file not in documents]
    get_name = attrgetter("document")
    return DiscoveredFiles(
        sorted(files[FileKind.SUBTITLE], key=get_name),
        sorted(bitexts, key=get_name),
        sorted(rejected, key=get_name),
        sorted(documents, key=get_name),
    )


def _classify_inputs(
    inputs: Sequence[Path], skip: Sequence[Path]
) -> tuple[dict[FileKind, list[InputFile]], list[RejectedFile]]:
    for path in inputs:
        if not os.path.lexists(path):
            raise CorpuskitError(f"{path} does not exist")
    # Symlinks are not resolved, so they keep their names. Sorting puts a directory before its descendants.
    roots = sorted({Path(os.path.abspath(path)) for path in inputs})  # noqa: PTH100
    walker = _DirectoryWalker(roots, skip)
    entries = _assign_unique_names({root: list(walker.visit_root(root)) for root in roots})
    files: dict[FileKind, list[InputFile]] = {kind: [] for kind in FileKind}
    rejected = []
    for entry in sorted(entries, key=attrgetter("document")):
        if isinstance(entry, RejectedFile):
            rejected.append(entry)
            continue
        try:
            kind = classify_file(entry)
            # Only accepted text is hashed, so that a directory of videos is not read.
            is_hashed = not entry.member and kind is not FileKind.VIDEO
            files[kind].append(replace(entry, content_hash=hash_file(entry.path)) if is_hashed else entry)
        except InvalidFileError as error:
            rejected.append(RejectedFile(entry.document, error.reason, error.detail))
    return files, rejected


class _Node(NamedTuple):
    """A file or directory that is yet to be visited."""

    path: Path
    real_path: str
    document: str  # empty for an input directory
    in_crawl: bool

    @property
    def display_name(self) -> str:
        return self.document or _sanitize_name(self.path.name)


class _DirectoryWalker:
    """Depth-first traversal that visits each real path once, and attaches provenance from crawl manifests."""

    def __init__(self, roots: Sequence[Path], skip: Sequence[Path]) -> None:
        self._roots = {os.path.realpath(path) for path in roots}
        self._skip = {os.path.realpath(path) for path in skip}
        self._visited: dict[str, _Node] = {}  # the first visit of each real path
        self._crawls: dict[Path, bool] = {}
        self._provenance: dict[Path, Provenance] = {}
        self._has_info_files = cache(has_info_files)

    def visit_root(self, root: Path) -> Iterator[_Entry]:
        # Ancestors are searched for a manifest, so that a subdirectory of a crawl keeps its licenses.
        in_crawl = any(self._is_crawl(directory) for directory in root.parents)
        document = "" if os.path.isdir(root) else _sanitize_name(root.name)  # noqa: PTH112
        stack = [_Node(root, os.path.realpath(root), document, in_crawl)]
        links: list[_Node] = []  # followed last, so that a file's own name has priority
        while stack or links:
            node = (stack or links).pop()
            try:
                status = node.path.stat()
                if not self._mark_visited(node):
                    continue
                if not stat.S_ISDIR(status.st_mode):
                    yield from self._visit_file(node.path, node.document, status)
                    continue
                if node.document.count("/") >= MAX_DIRECTORY_DEPTH:
                    raise InvalidFileError(_DEPTH_ERROR, "too_large")
                in_crawl = self._is_crawl(node.path) or node.in_crawl
                for name, is_link in sorted(self._list_children(node, in_crawl), reverse=True):
                    path, real_path = node.path / name, f"{node.real_path.rstrip(os.sep)}{os.sep}{name}"
                    if is_link or "/" in name:
                        real_path = os.path.realpath(path)
                    if real_path in self._skip and "/" not in name:
                        continue
                    child = _Node(path, real_path, f"{node.document}/{_sanitize_name(name)}".lstrip("/"), in_crawl)
                    if _is_system_file(name) or (name.startswith(".") and os.path.isdir(path)):  # noqa: PTH112
                        yield RejectedFile(child.document, "hidden", "a hidden directory or a system file")
                    else:
                        (links if is_link else stack).append(child)
            except OSError as error:
                yield RejectedFile(node.display_name, "unreadable", f"cannot be read: {error.strerror}")
            except InvalidFileError as error:
                yield RejectedFile(node.display_name, error.reason, error.detail)

    def _mark_visited(self, node: _Node) -> bool:
        """Return whether this is the first visit of `node`. Raise InvalidFileError for a second path to one file."""
        first_node = self._visited.setdefault(node.real_path, node)
        if first_node is node or first_node.path == node.path:
            return first_node is node  # False for an input that is also inside an input directory
        raise InvalidFileError(f"resolves to the same path as {first_node.display_name}", "duplicate_file")

    def _is_crawl(self, directory: Path) -> bool:
        if directory not in self._crawls:
            provenance = read_manifest(directory)
            self._crawls[directory] = provenance is not None
            self._provenance.update(provenance or {})
        return self._crawls[directory]

    def _list_children(self, node: _Node, in_crawl: bool) -> list[tuple[str, bool]]:
        """Return each child's relative path, which only for the shard of a corpus has a slash, and if it is a link."""
        directory = node.path
        if is_corpus(directory) or is_dataset(directory):
            if node.real_path not in self._roots:
                # Probably built from the sibling files. Reading it would restore pairs of edited or deleted files.
                raise InvalidFileError("an earlier corpus: pass it as an input to read it", "earlier_corpus")
            try:
                corpora = open_corpora(directory)
                paths = [shard for corpus in corpora for shards in corpus.shards.values() for shard in shards]
                return [(path.relative_to(directory).as_posix(), path.is_symlink()) for path in paths]
            except CorpuskitError as error:
                # The detail is stored in the corpus, which must not contain local paths.
                raise InvalidFileError(str(error).replace(str(directory), _sanitize_name(directory.name))) from error
        return [
            (child.name, child.is_symlink())
            for child in os.scandir(directory)
            if child.name != EXPORT_LOG_NAME
            and not (in_crawl and child.name.startswith("."))
            and not (child.name == MANIFEST_NAME and self._is_crawl(directory))
        ]

    def _visit_file(self, path: Path, document: str, status: os.stat_result) -> Iterator[_Entry]:
        if not stat.S_ISREG(status.st_mode):
            raise InvalidFileError("a pipe or a device: save its content to a file", "not_a_file")
        if (path.name == MANIFEST_NAME and self._is_crawl(path.parent)) or is_info_file(path):
            return
        file = InputFile(document, path, size=status.st_size)
        provenance = self._provenance.get(path)
        if not provenance and self._has_info_files(str(path).removesuffix(path.name)):
            provenance = find_video_provenance(path)
        if provenance:
            file = replace(file, **provenance)
            file = replace(file, origin=sanitize_origin(file.origin))
        if file.suffix == ".zip" and not file.compression:
            yield from _list_members(file)
        else:
            yield file


def _list_members(archive: InputFile) -> Iterator[_Entry]:
    if archive.size > MAX_ARCHIVE_BYTES:
        raise InvalidFileError(f"an archive can have at most {MAX_ARCHIVE_BYTES >> 30} GB", "too_large")
    with convert_read_errors():
        zip_file = zipfile.ZipFile(archive.path)
        zip_file.close()  # the central directory stays available
    members = [member for member in zip_file.infolist() if not member.filename.endswith(("/", "\\"))]
    if not members:
        raise InvalidFileError("the archive contains no files", "empty")
    if len(members) > MAX_ARCHIVE_MEMBERS:
        raise InvalidFileError(f"an archive can contain at most {MAX_ARCHIVE_MEMBERS:,} files", "too_large")
    total_size = sum(member.file_size for member in members)
    if total_size > compute_decompression_limit(archive.size):
        raise InvalidFileError(f"decompresses to more than {MAX_COMPRESSION_RATIO} times its size", "too_large")
    directory = [(member.filename, member.header_offset, member.compress_size, member.CRC) for member in members]
    directory_hash = xxhash.xxh3_128_hexdigest(ascii(directory).encode())
    for member in members:
        parts = _split_member_name(member)
        document = "/".join([archive.document, *parts])
        if any(map(_is_system_file, parts)) or any(part.startswith(".") for part in parts[:-1]):
            yield RejectedFile(document, "hidden", "a hidden directory or a system file")
        elif len(parts) - 1 > MAX_DIRECTORY_DEPTH:
            yield RejectedFile(document, "too_large", _DEPTH_ERROR)
        elif member.flag_bits & _ZIP_ENCRYPTED:
            yield RejectedFile(document, "encrypted", "protected by a password: extract the archive first")
        elif stat.S_ISLNK(member.external_attr >> 16):
            yield RejectedFile(document, "not_a_file", "a symlink inside an archive")
        elif zip_file.getinfo(member.filename) is not member:
            yield RejectedFile(f"{document} (replaced)", "duplicate_file", "a later member has the same name")
        else:
            yield InputFile(
                document,
                archive.path,
                member.filename,
                member.file_size,
                f"{member.file_size}:{member.CRC:08x}",  # reading verifies the CRC against the content
                archive.origin,
                archive.license,
                archive=ArchiveInfo(directory_hash, total_size, member.compress_size),
            )


def _split_member_name(member: zipfile.ZipInfo) -> list[str]:
    name = member.filename
    if not member.flag_bits & _ZIP_UTF8_NAME:
        # macOS and Linux write UTF-8 names without setting the UTF-8 flag.
        with suppress(UnicodeError):
            name = name.encode("cp437").decode("utf-8")
    return [part for part in _sanitize_name(name).replace("\\", "/").split("/") if part not in ("", ".", "..")]


def _is_system_file(name: str) -> bool:
    return name.startswith(("._", "~$", ".~lock.")) or name.lower() in (
        "__macosx",
        ".ds_store",
        "thumbs.db",
        "desktop.ini",
        EXPORT_LOG_NAME,
    )


def _sanitize_name(name: str) -> str:
    """Convert the file system name `name` to valid UTF-8 in NFC, with spaces instead of control characters."""
    text = name.encode("utf-8", "surrogateescape").decode("utf-8", "replace")
    return _CONTROL_CHARACTER.sub(" ", unicodedata.normalize("NFC", text))


def _assign_unique_names(entries: dict[Path, list[_Entry]]) -> Iterator[_Entry]:
    """Prefix the documents of each root with the minimum number of parent directory names that makes them unique."""
    parent_parts = {root: (root if os.path.isdir(root) else root.parent).parts[1:] for root in entries}  # noqa: PTH112
    # Roots in one directory have the same prefix, so that train.en and train.vi still pair.
    depths = dict.fromkeys(parent_parts.values(), 0)

    def format_prefix(root: Path) -> str:
        parts = parent_parts[root]
        return "".join(f"{_sanitize_name(name)}/" for name in parts[len(parts) - depths[parts] :])

    while len(entries) > 1:
        roots_by_document = defaultdict(set)
        for root in entries:
            prefix = format_prefix(root)
            for entry in entries[root]:
                # Rejected files such as .DS_Store do not count as collisions.
                if isinstance(entry, InputFile):
                    roots_by_document[prefix + entry.document].add(root)
        colliding = {parent_parts[root] for roots in roots_by_document.values() if len(roots) > 1 for root in roots}
        if not (extendable := [parts for parts in colliding if depths[parts] < len(parts)]):
            break
        for parts in extendable:
            depths[parts] += 1

    # Names can still be equal, as when two differ only in their Unicode form.
    name_counts: Counter[str] = Counter()
    for root in entries:
        prefix = format_prefix(root)
        for entry in entries[root]:
            document = prefix + entry.document
            directory, slash, name = document.rpartition("/")
            stem, dot, suffixes = name.partition(".")
            original_name = document
            while name_counts[document]:
                name_counts[original_name] += 1
                document = f"{directory}{slash}{stem} ({name_counts[original_name]}){dot}{suffixes}"
            name_counts[document] += 1
            yield entry if document == entry.document else replace(entry, document=document)
