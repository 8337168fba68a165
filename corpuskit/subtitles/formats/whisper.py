"""Whisper's JSON transcripts, as openai-whisper, WhisperX, whisper.cpp and the transformers pipeline write them."""

import re
from typing import Annotated

import msgspec

from corpuskit.errors import InvalidFileError
from corpuskit.file_format import FileFormat
from corpuskit.subtitles.cues import Cue
from corpuskit.subtitles.formats.base import DEFAULT_DURATION_MS

type _Time = Annotated[float, msgspec.Meta(ge=0, le=1e12)]  # the bounds exclude NaN and infinity

_STRING_BODY = r'(?:[^"\\\n]++|\\.)*+'
_OBJECT_START = re.compile(r"\s*+\{")
# The whole transcript precedes the segments, so the head of a file can end inside that string.
_TRUNCATED_TRANSCRIPT = re.compile(
    rf'\s*+\{{\s*+(?:"(?:task|language|duration)"[^,]*+,\s*+)*+"text"\s*+:\s*+"{_STRING_BODY}\\?\Z'
)
_SEGMENTS = re.compile(r'"(?:segments|chunks|transcription)"\s*+:\s*+\[\s*+\{([^\]}]{0,1000})')
_KEY = re.compile(r'"(\w++)"\s*+:')
# Python's `json` writes these for a score such as `avg_logprob`, although they are not JSON.
_NON_FINITE_VALUE = re.compile(r'(?<=\w":)\s*+(?:NaN|-?Infinity)(?=\s*+[,}])')


class _Offsets(msgspec.Struct):
    start_ms: _Time = msgspec.field(name="from")
    end_ms: _Time = msgspec.field(name="to")


class _Segment(msgspec.Struct):
    text: str
    start: _Time | None = None  # seconds
    end: _Time | None = None
    timestamp: tuple[_Time | None, _Time | None] | None = None  # of transformers, in seconds
    offsets: _Offsets | None = None  # of whisper.cpp


class _Transcript(msgspec.Struct):
    segments: list[_Segment] = []
    chunks: list[_Segment] = []
    transcription: list[_Segment] = []


def detect_whisper_json(text: str) -> int | None:
    if not _OBJECT_START.match(text):
        return None
    if segments := _SEGMENTS.search(text):
        keys = set(_KEY.findall(segments[1]))  # of the first segment, up to its first nested value
        is_timed_text = keys >= {"start", "text"} or not keys.isdisjoint(("timestamp", "timestamps", "offsets"))
        return 0 if is_timed_text and "translation" not in keys else None
    return 0 if _TRUNCATED_TRANSCRIPT.match(text) else None


def read_whisper_json(text: str) -> list[Cue]:
    try:
        transcript = msgspec.json.decode(_NON_FINITE_VALUE.sub("null", text), type=_Transcript)
    except (msgspec.DecodeError, RecursionError) as error:
        raise InvalidFileError(f"The Whisper JSON file is invalid: {error}.") from error
    cues: list[Cue] = []
    for segment in transcript.segments or transcript.chunks or transcript.transcription:
        start_ms, end_ms = _get_times_ms(segment)
        if start_ms is None:
            start_ms = cues[-1].end_ms if cues else 0
        end_ms = start_ms + DEFAULT_DURATION_MS if end_ms is None else max(start_ms, end_ms)
        if segment.text.strip():
            cues.append(Cue(start_ms, end_ms, segment.text.strip()))
    if not cues:
        raise InvalidFileError("The Whisper JSON file has no timed segments.")
    return cues


def _get_times_ms(segment: _Segment) -> list[int | None]:
    if segment.offsets:
        return [round(segment.offsets.start_ms), round(segment.offsets.end_ms)]
    times = segment.timestamp or (segment.start, segment.end)
    return [None if seconds is None else round(1000 * seconds) for seconds in times]


FORMAT = FileFormat("Whisper JSON", (), detect_whisper_json, read_whisper_json)
