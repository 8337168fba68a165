"""Decoding of bytes with an undeclared character encoding. Every reader of user text goes through `decode_text`."""

import codecs

import chardet

from corpuskit.text.code_pages import repair_misdetected_utf8

_EXCLUDED_ENCODINGS = (
    *("utf-7", "hz"),  # 7-bit encodings, whose escape sequences also occur in ASCII text
    # Rare code pages, whose letters chardet prefers to the symbols of windows-1252: œ or Ŋ to ½.
    *(f"iso8859-{number}" for number in (4, 10, 14, 15, 16)),
)


def decode_text(data: bytes) -> str:
    """Decode `data` with the detected encoding. Valid UTF-8 is returned unchanged, apart from a byte order mark.

    A stray byte in UTF-8 affects only its own line. Invalid bytes become U+FFFD, which the `encoding` filter rejects.
    """
    encoding = detect_encoding(data)
    return repair_misdetected_utf8(data.decode(encoding, errors="replace"), encoding)


def detect_encoding(data: bytes) -> str:
    """Return the canonical name of the Python codec for `data`, such as `utf-8`, `utf-16-le` or `cp1252`."""
    result = chardet.detect(
        data,
        max_bytes=max(len(data), 1),
        encoding_era=chardet.EncodingEra.ALL & ~chardet.EncodingEra.MAINFRAME,
        exclude_encodings=_EXCLUDED_ENCODINGS,
        prefer_superset=True,
    )
    return codecs.lookup(result["encoding"] or "utf-8").name
