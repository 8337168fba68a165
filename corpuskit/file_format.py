"""The record that describes one input format."""

from collections.abc import Callable
from dataclasses import dataclass


@dataclass(frozen=True)
class FileFormat[Reader]:
    """One entry of a format registry, such as `corpuskit.subtitles.formats.SUBTITLE_FORMATS`."""

    name: str
    suffixes: tuple[str, ...]  # in lower case, with the dot
    detect: Callable[[str], int | None]  # the offset of the format's first signature in decoded text, or None
    read: Reader


def detect_no_signature(text: str) -> None:
    """The `detect` function of a format that has no signature in decoded text."""


def normalize_head(head: bytes) -> bytes:
    """Remove the byte order mark, leading whitespace and NUL bytes, so ASCII signatures match in UTF-16 and UTF-32."""
    return head.replace(b"\0", b"").lstrip(b"\xef\xbb\xbf\xff\xfe").lstrip()
