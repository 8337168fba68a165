"""Remove the dashes that mark a sentence as continued in the next cue, as is customary in the Nordic countries."""

import re

import polars as pl

from corpuskit.subtitles.cues import Cue

_DASHES = "-‐‑–"
# Excludes "--", which marks an interruption, and a price such as "50,-".
_TRAILING_DASH = re.compile(rf"(?<=[^{_DASHES}\s.!?])(?<!\d,) ?[{_DASHES}]\Z")
_LEADING_DASH = re.compile(rf"[{_DASHES}](?![{_DASHES}]) ?")
_SECOND_TURN = re.compile(rf"\n[{_DASHES}]")
_MAX_GAP_MS = 5000
_MIN_CONVENTION_COUNT = 2
_MIN_CONVENTION_FRACTION = 0.02  # of the cues
_MIN_LOWERCASE_FRACTION = 0.6  # of the cues that follow a trailing dash
_MIN_MARKED_FRACTION = 0.33  # of the cues that start in lowercase


def remove_continuation_dashes(cues: list[Cue], texts: pl.Series) -> pl.Series:
    """Return `texts`, the text column of the sorted `cues`, without continuation dashes.

    A trailing dash, a leading dash and a lowercase letter indicate a continuation. A trailing dash without the other
    two can mark an interruption, so it is removed only if the file repeats the pattern.
    """
    indexes = [
        index
        for index in texts.str.contains(rf"[{_DASHES}]\z").arg_true()
        if index + 1 < len(cues)
        and cues[index + 1].start_ms - cues[index].end_ms <= _MAX_GAP_MS
        and _TRAILING_DASH.search(texts[index])
    ]
    if not indexes:
        return texts
    rows = texts.to_list()
    paired = {index for index in indexes if _LEADING_DASH.match(rows[index + 1])}
    lowercase = {index for index in indexes if rows[index + 1].lstrip(f'{_DASHES} "“”„«»')[:1].islower()}
    # Unlike an ordinary dash, the convention accounts for many of the cues that start in lowercase.
    lowercase_count = int(texts.str.contains(rf"\A[{_DASHES} ]*\p{{Ll}}").sum())
    if len(lowercase) < _MIN_MARKED_FRACTION * lowercase_count:
        return texts
    continued = paired & lowercase
    min_count = max(_MIN_CONVENTION_COUNT, _MIN_CONVENTION_FRACTION * len(cues), _MIN_LOWERCASE_FRACTION * len(indexes))
    if len(continued) >= min_count:
        continued |= {index for index in paired if not _SECOND_TURN.search(rows[index + 1])} | lowercase
    elif len(lowercase) >= min_count:  # Finnish subtitles have no leading dash
        continued |= set(indexes) - paired
    for index in continued:
        rows[index] = rows[index][:-1].rstrip()
        if index in paired:
            rows[index + 1] = rows[index + 1][1:].lstrip()
    return pl.Series(rows, dtype=pl.String)
