"""TMPlayer: one `H:MM:SS:text` line per cue, without an end time."""

import re
from itertools import groupby

from corpuskit.errors import InvalidFileError
from corpuskit.file_format import FileFormat
from corpuskit.subtitles.cues import Cue
from corpuskit.subtitles.formats.base import create_pattern_detector, split_pipe_lines

# The separator is ":", "=" or a space. The multiline variant numbers the lines of a cue: `0:01:02,1=text`.
_LINE_PREFIX = r"\n[ \t]*+(\d{1,2}):([0-5]\d):([0-5]\d)(?:,\d=|[:= ])"
_CUE_LINE = re.compile(_LINE_PREFIX + "(.*)")
# A second timestamp or a tab indicates another format. A text corpus can contain one such line, but not three in a row.
_SIGNATURE_LINE = _LINE_PREFIX + r"(?![\d ,>-]{0,12}\d:\d\d:\d\d)[^\t\n]*+(?:\n(?=\n))*+"
_SIGNATURE = re.compile(rf"{_SIGNATURE_LINE}(?:{_SIGNATURE_LINE}|\Z){{2}}")
_BASE_DURATION_MS = 1000
_DURATION_PER_CHARACTER_MS = 55


def read_tmplayer(text: str) -> list[Cue]:
    """A cue ends after an estimated reading time or at the next timestamp, whichever is earlier."""
    lines = [
        (((int(hours) * 60 + int(minutes)) * 60 + int(seconds)) * 1000, split_pipe_lines(body))
        for hours, minutes, seconds, body in _CUE_LINE.findall(text)
    ]
    cues: list[Cue] = []
    for start_ms, group in groupby(lines, key=lambda line: line[0]):
        if cues and cues[-1].start_ms < start_ms < cues[-1].end_ms:
            cues[-1] = cues[-1]._replace(end_ms=start_ms)
        if cue_text := "\n".join(body for _, body in group if body):
            duration_ms = _BASE_DURATION_MS + _DURATION_PER_CHARACTER_MS * len(cue_text)
            cues.append(Cue(start_ms, start_ms + duration_ms, cue_text))
    if not cues:
        raise InvalidFileError("The file has timestamps but no text.")
    return cues


FORMAT = FileFormat("TMPlayer", (), create_pattern_detector(_SIGNATURE), read_tmplayer)
