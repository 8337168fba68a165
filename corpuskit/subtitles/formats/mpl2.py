"""MPL2: one `[start][end]text` line per cue, with times in tenths of a second."""

import re

from corpuskit.file_format import FileFormat
from corpuskit.subtitles.cues import Cue
from corpuskit.subtitles.formats.base import DEFAULT_DURATION_MS, create_pattern_detector, split_pipe_lines

_CUE_LINE = re.compile(r"\n[ \t]*+\[(\d{1,9})\]\[(\d{0,9})\](.*)")
# Two lines are required, since a sentence can start with citation marks such as "[1][2]".
_SIGNATURE = re.compile(r"\n[ \t]*+\[\d{1,9}\]\[\d{0,9}\].*+\s*+(?:\[\d{1,9}\]\[|\Z)")
_TIME_UNIT_MS = 100


def read_mpl2(text: str) -> list[Cue]:
    cues = []
    for start, end, body in _CUE_LINE.findall(text):
        start_ms = int(start) * _TIME_UNIT_MS
        end_ms = int(end) * _TIME_UNIT_MS if end else start_ms + DEFAULT_DURATION_MS
        cues.append(Cue(start_ms, end_ms, split_pipe_lines(body)))
    return cues


FORMAT = FileFormat("MPL2", (".mpl", ".mpl2"), create_pattern_detector(_SIGNATURE), read_mpl2)
