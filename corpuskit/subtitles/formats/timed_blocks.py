"""Parsing for the formats that alternate timing lines and text lines: SRT, WebVTT and SBV.

A cue extends from its timing line to the next timing line, so neither a blank line inside a cue nor a missing blank
line between cues loses text.
"""

import re

from corpuskit.errors import InvalidFileError
from corpuskit.subtitles.cues import Cue
from corpuskit.subtitles.formats.base import DEFAULT_DURATION_MS
from corpuskit.subtitles.timestamps import parse_timestamp_ms

# Also matches a timing line with a typo, which must not be read as cue text. The first alternative for
# the end time only saves backtracking.
ARROW_TIMING_LINE = re.compile(
    r"\n[ \t]*+(?:\d{1,6}+[ \t]++)?(-?\d{1,4}+: ?\d\w?[:,.][\w:,. ]{1,20}+)\t*+(?:-{1,3} ?>|[–—]>|→|--&gt;)"
    r"[ \t]*+([0-9]{2}:[0-9]{2}:[0-9]{2},[0-9]{3}(?=\n)|(?:[\w.-]|[:,] ?(?=\d)){0,24}+).*"
)
_INVALID_TIME_MS = -1
_MAX_INVALID_FRACTION = 0.1


def parse_blocks(starts: list[str], ends: list[str], bodies: list[str]) -> list[Cue]:
    """Build one cue from each start timestamp, end timestamp and body."""
    cues = [
        Cue(parse_block_timestamp(start), parse_block_timestamp(end), remove_blank_lines(body.strip()))
        for start, end, body in zip(starts, ends, bodies, strict=True)
    ]
    if not cues:
        raise InvalidFileError("The file has a header but no cues.")
    return interpolate_invalid_timestamps(cues, starts, ends)


def parse_block_timestamp(timestamp: str) -> int:
    """Return milliseconds. An invalid `timestamp` becomes -1 until `interpolate_invalid_timestamps` replaces it."""
    time_ms = parse_timestamp_ms(timestamp)
    return _INVALID_TIME_MS if time_ms is None else time_ms


def remove_blank_lines(text: str) -> str:
    if "\n\n" not in text:
        return text
    # A number that starts a paragraph is the sequence number of a cue whose timing line is missing.
    return re.sub(r"\n\n++(?:\d{1,6}\n(?=.))?", "\n", text)


def interpolate_invalid_timestamps(cues: list[Cue], starts: list[str], ends: list[str]) -> list[Cue]:
    """Estimate invalid times in `cues` from the preceding cue, in place, so that a few typos lose no text.

    `starts` and `ends` are the unparsed timestamps, which the error message quotes.
    """
    invalid_indexes = [index for index, cue in enumerate(cues) if cue.start_ms < 0 or cue.end_ms < 0]
    if len(invalid_indexes) > _MAX_INVALID_FRACTION * len(cues):
        index = invalid_indexes[0]
        timestamp = starts[index] if cues[index].start_ms < 0 else ends[index]
        raise InvalidFileError(
            f"{len(invalid_indexes)} of {len(cues)} cues have an invalid timestamp "
            f"(maximum {_MAX_INVALID_FRACTION:.0%}): cue {index + 1} has {timestamp.strip()!r}."
        )
    if not any(cue.text for cue in cues):
        raise InvalidFileError("The file has timestamps but no text.")
    for index in invalid_indexes:
        start_ms, end_ms, text = cues[index]
        if start_ms < 0:
            start_ms = max(cues[index - 1].end_ms if index else 0, end_ms - DEFAULT_DURATION_MS)
        cues[index] = Cue(start_ms, end_ms if end_ms > start_ms else start_ms + DEFAULT_DURATION_MS, text)
    return cues
