"""Content checks that keep error pages from being saved as subtitles or archives."""

import re

from corpuskit.errors import InvalidFileError
lazy from corpuskit.subtitles.read import read_cues

ARCHIVE_SUFFIXES = frozenset({".zip", ".tar", ".tgz", ".gz", ".bz2", ".xz", ".rar", ".7z"})
SIGNATURE_BYTES = 262  # tar's magic number is at offset 257

_ARCHIVE_SIGNATURES = {  # suffix: (offset, magic number)
    ".zip": (0, b"PK\x03\x04"),
    ".gz": (0, b"\x1f\x8b"),
    ".bz2": (0, b"BZh"),
    ".xz": (0, b"\xfd7zXZ"),
    ".rar": (0, b"Rar!\x1a"),
    ".7z": (0, b"7z\xbc\xaf"),
    ".tar": (257, b"ustar"),
}
_MARKUP_OR_JSON = re.compile(rb'(?:\xef\xbb\xbf)?\s*(?:<|\[?\s*\{\s*")')
_SUBTITLE_SIGNATURE = re.compile(rb"\d --> \d[\d:]{4,8}[,.]\d|\[Script Info\]|:\d\d\.\d{3},\d+:\d\d:")


def detect_archive_suffix(head: bytes) -> str | None:
    """Return the suffix of the archive format whose magic number is in `head`, the first bytes of a file."""
    signatures = _ARCHIVE_SIGNATURES.items()
    return next((suffix for suffix, (offset, magic) in signatures if head.startswith(magic, offset)), None)


def starts_like_subtitle(content: bytes) -> bool:
    """Test for a subtitle signature in the first KiB. HTML or JSON that quotes a subtitle does not count."""
    return not _MARKUP_OR_JSON.match(content) and _SUBTITLE_SIGNATURE.search(content, 0, 1024) is not None


def validate_subtitle(content: bytes, name: str) -> None:
    """Raise InvalidFileError unless `content` is a subtitle file.

    Parsing takes longer than downloading, so only a file without a known signature is parsed.
    """
    if not starts_like_subtitle(content) and not read_cues(content, name):
        raise InvalidFileError("the file has no cues")
