"""The subtitle format registry. To add a format, write a module with a `FORMAT` record and list it here.

`detect` and `read` take the output of `normalize_newlines`. The spiders import this package for its suffixes, so
format modules import pysrt and lxml lazily.
"""

import re

from corpuskit.file_format import normalize_head
from corpuskit.subtitles.formats import (
    microdvd,
    mpl2,
    sami,
    sbv,
    srt,
    substation,
    tmplayer,
    ttml,
    webvtt,
    whisper,
    youtube,
)
from corpuskit.subtitles.formats.base import SubtitleFormat
from corpuskit.subtitles.formats.unsupported import detect_unsupported_format

SUBTITLE_FORMATS: tuple[SubtitleFormat, ...] = (
    ttml.FORMAT,
    sami.FORMAT,
    youtube.JSON3_FORMAT,
    whisper.FORMAT,
    youtube.SRV_FORMAT,
    substation.FORMAT,
    webvtt.FORMAT,
    srt.FORMAT,
    sbv.FORMAT,
    microdvd.FORMAT,
    mpl2.FORMAT,
    tmplayer.FORMAT,
)
SUBTITLE_SUFFIXES = frozenset(suffix for file_format in SUBTITLE_FORMATS for suffix in file_format.suffixes)

_OPTIONAL_CUE_NUMBER = re.compile(r"\s*+\d*+\s*+")
_MIN_SIGNATURE_COUNT = 5


def normalize_newlines(text: str) -> str:
    """Convert line endings to LF and prepend one: a pattern that starts with LF is much faster than one with `^`."""
    return "\n" + text.replace("\r\r\n", "\n").replace("\r\n", "\n").replace("\r", "\n")


def detect_subtitle_format(text: str) -> tuple[SubtitleFormat, int] | None:
    """Return the format whose signature occurs first in `text`, and the offset of that signature.

    The first signature decides because cue text can resemble another format. Registry order breaks ties.
    """
    matches = [(entry, offset) for entry in SUBTITLE_FORMATS if (offset := entry.detect(text)) is not None]
    return min(matches, key=lambda match: match[1], default=None)


def has_subtitle_signature(head: bytes) -> bool:
    """Return whether `head`, the first bytes of a file in any encoding, belongs to a subtitle file.

    This includes recognized but unsupported formats, so that `read_cues` reports them.
    """
    if detect_unsupported_format(head):
        return True
    text = normalize_newlines(normalize_head(head).decode("latin-1"))
    if (match := detect_subtitle_format(text)) is None:
        return False
    file_format, offset = match
    if _OPTIONAL_CUE_NUMBER.fullmatch(text, 0, offset):
        return True
    # A text corpus can contain a stray timing line, so a file that starts with other text needs several.
    for _ in range(_MIN_SIGNATURE_COUNT - 1):
        text = text[offset + 1 :]
        if (next_offset := file_format.detect(text)) is None:
            return False
        offset = next_offset
    return True
