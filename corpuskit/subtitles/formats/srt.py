"""SubRip (SRT)."""

import re
from functools import lru_cache

lazy from pysrt import SubRipTime

from corpuskit.file_format import FileFormat
from corpuskit.subtitles.cues import Cue
from corpuskit.subtitles.formats.base import create_pattern_detector
from corpuskit.subtitles.formats.timed_blocks import (
    ARROW_TIMING_LINE,
    interpolate_invalid_timestamps,
    parse_block_timestamp,
    remove_blank_lines,
)

_STANDARD_CLOCK_TIME = re.compile(r"\d\d:\d\d:\d\d,", re.ASCII)
_MILLISECONDS = {f"{value:03}{padding}": value for value in range(1000) for padding in ("", " ")}


def read_srt(text: str) -> list[Cue]:
    header, *fields = ARROW_TIMING_LINE.split(text)
    starts, ends = fields[0::3], fields[1::3]
    bodies = _remove_sequence_numbers(header, fields[2::3])
    cues = list(map(Cue, map(_parse_timestamp, starts), map(_parse_timestamp, ends), bodies, strict=True))
    return interpolate_invalid_timestamps(cues, starts, ends)


def _parse_timestamp(timestamp: str) -> int:
    clock_time_ms, milliseconds = _parse_clock_time(timestamp[:9]), _MILLISECONDS.get(timestamp[9:])
    if clock_time_ms is None or milliseconds is None:
        # pysrt reads ",5" as 5 ms, and rejects a timestamp without hours or without a fraction.
        return parse_block_timestamp(timestamp)
    return clock_time_ms + milliseconds


@lru_cache(maxsize=1 << 14)  # all files share a few thousand values
def _parse_clock_time(prefix: str) -> int | None:
    """Convert the `HH:MM:SS,` of a timestamp to milliseconds. Return None for any other `prefix`."""
    return int(SubRipTime.from_string(f"{prefix}000").ordinal) if _STANDARD_CLOCK_TIME.fullmatch(prefix) else None


def _remove_sequence_numbers(header: str, bodies: list[str]) -> list[str]:
    """Remove the next cue's sequence number from the end of each body. A last line such as a year is kept."""
    first_number = header.rstrip().rpartition("\n")[2].strip()
    previous_number = int(first_number) if _is_sequence_number(first_number) else None
    texts = []
    for body in bodies[:-1]:
        text, _, last_line = body.rstrip().rpartition("\n")
        if _is_sequence_number(last_line := last_line.strip()):
            number = int(last_line)
            precedes_timing_line = not body.endswith("\n")
            if number - 1 == previous_number or (
                precedes_timing_line and (previous_number is not None or text.endswith("\n"))
            ):
                body, previous_number = text, number
        texts.append(body)
    texts.append(bodies[-1])
    return [remove_blank_lines(text.strip()) for text in texts]


def _is_sequence_number(line: str) -> bool:
    return line.isdecimal() and len(line) < 10


FORMAT = FileFormat("SubRip", (".srt",), create_pattern_detector(ARROW_TIMING_LINE), read_srt)
