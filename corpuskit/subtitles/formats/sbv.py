"""SBV and SubViewer: a `start,end` timing line above each cue."""

import re

from corpuskit.file_format import FileFormat
from corpuskit.subtitles.cues import Cue
from corpuskit.subtitles.formats.base import create_pattern_detector
from corpuskit.subtitles.formats.timed_blocks import parse_blocks

_TIMING_LINE = re.compile(r"\n[ \t]*+(\d{1,4}:\d\d:\w\w\.\w{1,3}), ?(\d{1,4}:\d\d:\w\w\.\w{1,3})[ \t]*+(?=\n|\Z)")


def read_sbv(text: str) -> list[Cue]:
    _, *fields = _TIMING_LINE.split(text)
    return parse_blocks(fields[0::3], fields[1::3], [body.replace("[br]", "\n") for body in fields[2::3]])


FORMAT = FileFormat("SBV", (".sbv",), create_pattern_detector(_TIMING_LINE), read_sbv)
