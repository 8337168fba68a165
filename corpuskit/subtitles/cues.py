"""The cue record that every format reader returns."""

from typing import NamedTuple


class Cue(NamedTuple):
    start_ms: int
    end_ms: int
    text: str  # lines joined by "\n"
