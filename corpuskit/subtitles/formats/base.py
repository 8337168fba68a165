"""Types, defaults and signature detectors that the format modules have in common."""

import re
from collections.abc import Callable

from corpuskit.file_format import FileFormat
from corpuskit.subtitles.cues import Cue

type SubtitleFormat = FileFormat[Callable[[str], list[Cue]]]
type Detector = Callable[[str], int | None]

DEFAULT_DURATION_MS = 3000  # of a cue whose end time is missing or invalid
OPEN_ENDED_DURATION_MS = 5000  # of a cue in a format that displays it until the next event, when none follows

# The XML declaration, processing instructions, comments and a DOCTYPE with an optional internal subset.
_XML_PROLOG = r"(?>\s++|<!--(?s:.*?)-->|<[?!][^>\[]*+(?:\[[^\]]*+\]\s*+)?>)*+"


def create_pattern_detector(pattern: re.Pattern[str]) -> Detector:
    """Create a `FileFormat.detect` function that returns the offset of the first match of `pattern`."""

    def find_signature(text: str) -> int | None:
        return match.start() if (match := pattern.search(text)) else None

    return find_signature


def create_xml_detector(root_pattern: str) -> Detector:
    """Create a `FileFormat.detect` function that returns 0 if `root_pattern` matches after the XML prolog."""
    pattern = re.compile(f"{_XML_PROLOG}(?:{root_pattern})", re.IGNORECASE)

    def find_signature(text: str) -> int | None:
        return 0 if pattern.match(text) else None

    return find_signature


def split_pipe_lines(body: str) -> str:
    """Replace the `|` line separators in `body` with LF, and remove each line's leading `/` (italics)."""
    return "\n".join(line.strip().removeprefix("/") for line in body.split("|"))
