"""The zip container of DOCX and EPUB files."""

import io
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager

lazy from lxml import etree

from corpuskit.documents.formats.base import MAX_DOCUMENT_BYTES, check_text_size
from corpuskit.errors import InvalidFileError

_OLE_SIGNATURE = b"\xd0\xcf\x11\xe0"
_MARKUP_SUFFIXES = (".xml", ".rels", ".opf", ".xhtml", ".html", ".htm")
_MAX_COMPRESSION_RATIO = 200
_UNCONDITIONAL_LIMIT_BYTES = 4 << 20


@contextmanager
def open_package(data: bytes, format_name: str) -> Iterator[zipfile.ZipFile]:
    """Open `data` after checking its decompressed size. Errors in its structure are raised as InvalidFileError."""
    if data.startswith(_OLE_SIGNATURE):
        raise InvalidFileError(
            f"a password-protected or legacy file: save it as unprotected {format_name}", "encrypted"
        )
    try:
        with zipfile.ZipFile(io.BytesIO(data)) as package:
            _validate_size(package, len(data))
            yield package
    # A missing part raises KeyError, a password RuntimeError, and a part of the wrong type ValueError.
    except (
        *(zipfile.BadZipFile, zlib.error, etree.XMLSyntaxError),
        *(EOFError, OSError, KeyError, RuntimeError, ValueError),
    ) as error:
        raise InvalidFileError(f"not readable as {format_name}: {str(error).strip('"')[:200]}") from error


def _validate_size(package: zipfile.ZipFile, stored_size: int) -> None:
    members = package.infolist()
    limit = min(MAX_DOCUMENT_BYTES, max(_UNCONDITIONAL_LIMIT_BYTES, _MAX_COMPRESSION_RATIO * stored_size))
    if sum(member.file_size for member in members) > limit:
        raise InvalidFileError(f"decompresses to more than {limit >> 20} MB", "too_large")
    for member in members:
        # These methods decompress a whole block at once, whatever size the member declares.
        if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
            raise ValueError(f"{member.filename} is not compressed with Deflate")
        with package.open(member) as stream:
            stream.read(member.file_size + 1)  # fails the CRC check if the declared size is too small
    check_text_size(sum(member.file_size for member in members if member.filename.lower().endswith(_MARKUP_SUFFIXES)))
