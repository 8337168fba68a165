"""Remove text that a file repeats for display reasons, or because a speech recognizer looped."""

import operator
from itertools import compress, count, groupby, pairwise

from corpuskit.subtitles.cues import Cue

_MIN_READABLE_DURATION_MS = 500  # a shorter cue is an animation frame
_ADJACENCY_TOLERANCE_MS = 50
_MAX_LOOP_PERIOD = 3  # cues
_MIN_LOOP_COUNT = 3  # consecutive occurrences
_MIN_SHORT_LOOP_COUNT = 5  # people do say "No." three times
_MAX_SHORT_TEXT_LENGTH = 15  # characters
_MIN_DURATION_PER_CHARACTER_MS = 25


def remove_repetitions(cues: list[Cue]) -> list[Cue]:
    """Return the sorted `cues` without roll-up lines, recognizer loops, layers and animation frames."""
    # Loops are removed before merging, which would extend a cue over the speech that its adjacent copies replaced.
    return _merge_duplicate_cues(_remove_loops(_deduplicate_roll_up(cues)))


def _remove_loops(cues: list[Cue]) -> list[Cue]:
    """Keep only the first occurrence of up to `_MAX_LOOP_PERIOD` cues that repeat consecutively.

    A recognizer in a loop emits its last output in place of the speech, so the copies have no translation. A real
    chant is reduced to one occurrence in both languages, which loses only duplicate pairs.
    """
    keys = [cue.text.lower().replace("\n", " ").strip("- .,!?…。") for cue in cues]
    removed_indexes: set[int] = set()
    for period in range(1, _MAX_LOOP_PERIOD + 1):
        copy_indexes = compress(count(period), map(operator.eq, keys, keys[period:], strict=False))
        for _, group in groupby(enumerate(copy_indexes), key=lambda item: item[1] - item[0]):
            run = [index for _, index in group]
            if _is_loop(cues[run[0] - period : run[-1] + 1], period):
                removed_indexes.update(run)
    return [cue for index, cue in enumerate(cues) if index not in removed_indexes] if removed_indexes else cues


def _is_loop(cues: list[Cue], period: int) -> bool:
    """Return whether `cues`, whose texts repeat with `period`, are a loop rather than layers, frames or emphasis."""
    originals = cues[:period]
    for start_ms, end_ms, text in originals:
        if end_ms - start_ms < max(_MIN_READABLE_DURATION_MS, _MIN_DURATION_PER_CHARACTER_MS * len(text)):
            return False
    sequential_count = 1 + sum(cue.start_ms >= last.end_ms - _ADJACENCY_TOLERANCE_MS for last, cue in pairwise(cues))
    # A CJK character carries about as much as three letters.
    length = max(sum(3 if character >= "\u3040" else 1 for character in cue.text) for cue in originals)
    min_count = _MIN_SHORT_LOOP_COUNT if length <= _MAX_SHORT_TEXT_LENGTH else _MIN_LOOP_COUNT
    return sequential_count >= min_count * period


def _deduplicate_roll_up(cues: list[Cue]) -> list[Cue]:
    """Roll-up captions repeat each line above the next one. Keep only the earliest occurrence."""
    sample = list(pairwise(cues[:200]))
    overlap_count = sum(
        1
        for previous, current in sample
        if "\n" in current.text and _compute_overlap_length(previous.text, current.text)
    )
    if not overlap_count or overlap_count < len(sample) / 4:
        return cues
    deduplicated = cues[:1]
    for previous, current in pairwise(cues):
        text = current.text[_compute_overlap_length(previous.text, current.text) :]
        if text:
            deduplicated.append(current._replace(text=text))
    return deduplicated


def _compute_overlap_length(previous: str, current: str) -> int:
    """Return the length of the longest prefix of `current` that equals the last lines of `previous`."""
    lines = previous.split("\n")[-4:]
    for line_index in range(len(lines)):
        tail = "\n".join(lines[line_index:]) + "\n"
        if (current + "\n").startswith(tail):
            return len(tail)
    return 0


def _merge_duplicate_cues(cues: list[Cue]) -> list[Cue]:
    """Merge the layers and animation frames of one line. Two speakers who each say "No." remain two cues."""
    merged: list[Cue] = []
    last_occurrences: dict[str, tuple[int, int]] = {}  # text → (index in `merged`, duration in ms)
    for cue in cues:
        start_ms, end_ms, text = cue
        index = len(merged)
        if text in last_occurrences:
            previous_index, previous_duration_ms = last_occurrences[text]
            gap_ms = start_ms - merged[previous_index].end_ms
            is_frame = min(previous_duration_ms, end_ms - start_ms) < _MIN_READABLE_DURATION_MS
            if gap_ms < -_ADJACENCY_TOLERANCE_MS or (
                gap_ms <= _ADJACENCY_TOLERANCE_MS and (is_frame or len(text) > 20)
            ):
                index = previous_index
        elif merged and start_ms - merged[-1].end_ms <= _ADJACENCY_TOLERANCE_MS and text.startswith(merged[-1].text):
            is_typewriter_frame = (
                last_occurrences[merged[-1].text][1] < _MIN_READABLE_DURATION_MS
                and len(text) - len(merged[-1].text) < 15
            )
            if is_typewriter_frame:
                index -= 1
                del last_occurrences[merged[-1].text]
        if index == len(merged):
            merged.append(cue)
        else:
            merged[index] = Cue(merged[index].start_ms, max(merged[index].end_ms, end_ms), text)
        last_occurrences[text] = index, end_ms - start_ms
    return merged
