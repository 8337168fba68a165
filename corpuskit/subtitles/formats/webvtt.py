"""WebVTT."""

import re

from corpuskit.file_format import FileFormat
from corpuskit.subtitles.cues import Cue
from corpuskit.subtitles.formats.base import create_pattern_detector
from corpuskit.subtitles.formats.timed_blocks import ARROW_TIMING_LINE, parse_blocks

_SIGNATURE = re.compile(r"\nWEBVTT")
_NON_CUE_BLOCK = re.compile(r"\n\n(?:NOTE|STYLE|REGION)(?=\s|\Z).*(?:\n(?![\d:.]++ *+-->).+)*+")
_VOICE_TAG = re.compile(r"<v[ .]([^<>]*+)>")
_SPAN_TAG = re.compile(r"</?(?:v|lang|[cibu])(?:[ .][^<>\n]*+)?>")


def read_webvtt(text: str) -> list[Cue]:
    _, *fields = ARROW_TIMING_LINE.split(_NON_CUE_BLOCK.sub("\n", text))
    bodies = fields[2::3]
    for index, body in enumerate(bodies[:-1]):
        # A single line between a blank line and the next timing line is that cue's identifier.
        before, _, last_line = body.rpartition("\n")
        if last_line and before.rstrip(" \t").endswith("\n") and (before.strip() or before.endswith("\n")):
            bodies[index] = before
    return parse_blocks(fields[0::3], fields[1::3], [_remove_span_tags(body) for body in bodies])


def _remove_span_tags(body: str) -> str:
    """Remove span tags. If `body` has several voices, each voice tag becomes a dialogue dash."""
    if "<" not in body:
        return body
    if len(set(_VOICE_TAG.findall(body))) > 1:
        body = re.sub(r"(?:- ?)?<v[ .][^<>]*+>(?:- ?)?", "\n- ", body)
    return _SPAN_TAG.sub("", body)


FORMAT = FileFormat("WebVTT", (".vtt", ".webvtt"), create_pattern_detector(_SIGNATURE), read_webvtt)
