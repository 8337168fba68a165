"""Decode and parse a subtitle file. The format is detected from the content, not from the file name."""

import re
from pathlib import PurePath

import polars as pl

from corpuskit.errors import InvalidFileError
from corpuskit.subtitles.cues import Cue
from corpuskit.subtitles.escapes import convert_bar_line_breaks, unescape_line_breaks
from corpuskit.subtitles.formats import detect_subtitle_format, normalize_newlines
from corpuskit.subtitles.formats.base import SubtitleFormat
from corpuskit.subtitles.formats.unsupported import detect_unsupported_format
from corpuskit.text.decoding import decode_text
from corpuskit.text.markup import strip_markup

MAX_CUES = 200_000  # ten hours of speech have about 12,000
MAX_CHARACTERS = 10_000_000  # ten hours of speech have about 500,000
MAX_HOURS = 100  # the time map's memory grows with the latest time
_MAX_OUT_OF_RANGE_FRACTION = 0.1

_CONTAINER_SIGNATURES = {
    (b"PK\x03\x04", b"Rar!", b"7z\xbc\xaf", b"\x1f\x8b", b"\xfd7zXZ"): "an archive, not subtitles; unpack it first",
    (b"\x1aE\xdf\xa3",): "a Matroska video; extract its subtitles first",
}
_HTML_TAG = re.compile(r"<(?:html|!doctype html|head|body)[\s>]", re.IGNORECASE)
_TIMESTAMP = re.compile(r"\d:\d\d:\d\d|\d:\d\d[.,]\d")
_MIN_TIMESTAMP_COUNT = 5  # in the detection prefix of a file in an unknown subtitle format
_DETECTION_PREFIX_LENGTH = 2000  # characters; the whole text is searched only if this prefix has no signature


def read_cues(data: bytes, name: str) -> list[Cue]:
    """Return the cues in `data`, in file order and without markup. A track of only signs or songs has none.

    Raises InvalidFileError if `data` is not a subtitle file. `name` is used only in the error message.
    """
    for signatures, description in _CONTAINER_SIGNATURES.items():
        if data.startswith(signatures):
            raise InvalidFileError(f"The file contains {description}.", "unsupported")
    if unsupported_format := detect_unsupported_format(data):
        raise InvalidFileError(unsupported_format.message, "unsupported")
    text = decode_text(data).replace("\ufeff", "").strip("\x00\x1a \t\r\n")
    if not text:
        raise InvalidFileError("The file is empty.")
    text = normalize_newlines(text)
    cues = _enforce_limits(_select_format(text, name).read(text))
    if any(mark in text for mark in "<{\\&"):
        texts = pl.Series([cue.text.replace("{}", "") for cue in cues], dtype=pl.String)  # an empty override block
        texts = strip_markup(texts, "\n")
        cues = [cue if new == cue.text else Cue(cue[0], cue[1], new) for cue, new in zip(cues, texts, strict=True)]
    cues = convert_bar_line_breaks(cues) if "|" in text else cues
    return unescape_line_breaks(cues) if "\\n" in text else cues


def _enforce_limits(cues: list[Cue]) -> list[Cue]:
    """Reject an oversized file. A few times beyond `MAX_HOURS` are typos, and are clamped so that no text is lost."""
    if not cues:
        return cues
    starts_ms, ends_ms, texts = zip(*cues, strict=True)
    if len(cues) > MAX_CUES or sum(map(len, texts)) > MAX_CHARACTERS:
        raise InvalidFileError(
            f"The file has more than {MAX_CUES:,} cues or {MAX_CHARACTERS:,} characters.", "too_large"
        )
    max_time_ms = MAX_HOURS * 3_600_000
    if max(starts_ms + ends_ms) <= max_time_ms:
        return cues
    if (out_of_range_count := sum(start_ms > max_time_ms for start_ms in starts_ms)) > _MAX_OUT_OF_RANGE_FRACTION * len(
        cues
    ):
        raise InvalidFileError(f"{out_of_range_count} of {len(cues)} cues start after more than {MAX_HOURS} hours.")
    return [Cue(min(start_ms, max_time_ms), min(end_ms, max_time_ms), text) for start_ms, end_ms, text in cues]


def _select_format(text: str, name: str) -> SubtitleFormat:
    match = detect_subtitle_format(text[:_DETECTION_PREFIX_LENGTH]) or detect_subtitle_format(text)
    file_format, offset = match or (None, None)
    if offset != 0 and text.startswith("\n<") and _HTML_TAG.search(text):
        raise InvalidFileError("The file is a web page, not subtitles; the download probably failed.")
    if file_format is not None:
        return file_format
    suffix = PurePath(name).suffix.lower()
    if unsupported_format := detect_unsupported_format(b"", suffix):
        raise InvalidFileError(unsupported_format.message, "unsupported")
    if len(_TIMESTAMP.findall(text, 0, _DETECTION_PREFIX_LENGTH)) >= _MIN_TIMESTAMP_COUNT:
        raise InvalidFileError("The file has timestamps, but in an unknown format; convert it to SRT.", "unsupported")
    expected = suffix.lstrip(".").upper() or "SRT"
    raise InvalidFileError(f"The file has no timed lines: it is not {expected} or another known subtitle format.")
