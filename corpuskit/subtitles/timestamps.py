"""Timestamp parsing."""

import re

_TIMESTAMP = re.compile(r"(-?)(?:(\d{1,4}):)?(\d{1,3}):(\d{1,2})(?:[.,:](\d{0,9}))?", re.ASCII)


def parse_timestamp_ms(timestamp: str) -> int | None:
    """Convert `[H:]M:S[,fraction]`, such as `1:02:03,5` or `02:03.500`, to milliseconds.

    Returns None if `timestamp` is invalid, and 0 if it is negative.
    """
    match = _TIMESTAMP.fullmatch(timestamp.replace(" ", ""))
    if match is None:
        return None
    negative, hours, minutes, seconds, fraction = match.groups("0")
    milliseconds = int(fraction[:3].ljust(3, "0"))
    return 0 if negative else ((int(hours) * 60 + int(minutes)) * 60 + int(seconds)) * 1000 + milliseconds
