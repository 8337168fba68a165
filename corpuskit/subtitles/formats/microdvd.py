"""MicroDVD: one `{start}{end}text` line per cue, with times in frames."""

import re

from corpuskit.file_format import FileFormat
from corpuskit.subtitles.cues import Cue
from corpuskit.subtitles.formats.base import DEFAULT_DURATION_MS, create_pattern_detector, split_pipe_lines

_CUE_LINE = re.compile(r"\n[ \t]*+\{(\d{1,9})\}\{(\d{0,9})\}(.*)")
_DEFAULT_FRAME_RATE = 23.976


def read_microdvd(text: str) -> list[Cue]:
    """The first line may state the frame rate. If the default is wrong, the aligner's time map corrects it."""
    lines = _CUE_LINE.findall(text)
    frame_rate = _DEFAULT_FRAME_RATE
    if int(lines[0][0]) <= 1 and re.fullmatch(r"[1-9]\d{1,2}(?:[.,]\d+)?", lines[0][2].strip()):
        frame_rate = float(lines.pop(0)[2].replace(",", "."))
    cues = []
    for start, end, body in lines:
        start_ms = round(int(start) * 1000 / frame_rate)
        end_ms = round(int(end) * 1000 / frame_rate) if end else start_ms + DEFAULT_DURATION_MS
        cues.append(Cue(start_ms, end_ms, split_pipe_lines(body)))
    return cues


FORMAT = FileFormat("MicroDVD", (".sub",), create_pattern_detector(_CUE_LINE), read_microdvd)
