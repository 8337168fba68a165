"""Language-independent dialogue extraction from cues."""

import re
from collections.abc import Collection

import polars as pl

from corpuskit.subtitles.annotations import CAPTION_SOURCE_SYMBOLS, detect_annotation_conventions, remove_annotations
from corpuskit.subtitles.continuation import remove_continuation_dashes
from corpuskit.subtitles.credits import find_credits
from corpuskit.subtitles.cues import Cue
from corpuskit.subtitles.repetitions import remove_repetitions
from corpuskit.text.repair import repair_text

# Column-level prefilters: only the cues that match are processed individually.
_ANNOTATION_PREFILTER = rf"[\[\](（［【*#:：♪♫♬♩🎵🎶¶{CAPTION_SOURCE_SYMBOLS}]"
_DASH_PREFILTER = r"(?m:^)[-‐‑‒–—―−－]|[ .!?…。！？][-‐‑‒–—―−－]|>>"
_UPPERCASE_ONLY = r"\A[^\p{Ll}\p{Lo}\[(=]*\p{Lu}{3}[^\p{Ll}\p{Lo}\[(=]*\z"

_LEADING_DASH = re.compile(r"(?:[-‐‑‒–—―−－] ?)++|>>++ ?")
_TURN_AFTER_SENTENCE = re.compile(r'(?:(?<=[.!?…"”]) |(?<=[.!?。！？]) ?|(?<=--) )[-‐‑‒–—―−－](?!-) ?(?=\S)| >>++ ?')
_TURN_AFTER_WORD = re.compile(r" [-–—] ?(?=\S)")
_LETTER_OR_DIGIT = re.compile(r"[^\W_]")
_REDUNDANT_SPACE = re.compile(r" (?= |[,.](?: |$))")
_MAX_SENTENCE_GAP_MS = 1000


def keep_dialogue(cues: list[Cue], languages: Collection[str] = ()) -> list[Cue]:
    """Return the speech in `cues`, repaired and sorted by start time. A dash-marked turn starts a line with "- ".

    `languages` are the codes of the languages that `cues` may be in. They enable the repair of legacy encodings.
    """
    cues = sorted(cues, key=lambda cue: cue.start_ms)
    column = repair_text(pl.Series([cue.text for cue in cues], dtype=pl.String), languages)
    column = remove_continuation_dashes(cues, column)
    texts = column.to_list()
    conventions = detect_annotation_conventions(texts)
    non_speech_indexes = find_credits(cues, column) | _find_on_screen_text(cues, column)
    annotated_indexes = set(column.str.contains(_ANNOTATION_PREFILTER).arg_true().to_list())
    dash_indexes = set(column.str.contains(_DASH_PREFILTER).arg_true().to_list())

    dialogue: list[Cue] = []
    for index, (cue, text) in enumerate(zip(cues, texts, strict=True)):
        if index in annotated_indexes:
            speech = remove_annotations(text, conventions)
            if speech != text:
                text = _REDUNDANT_SPACE.sub("", speech)
                dash_indexes.add(index)
        if index in dash_indexes:
            text = _normalize_turn_dashes(text)
        if index not in non_speech_indexes and _LETTER_OR_DIGIT.search(text):
            dialogue.append(cue if text == cue.text else Cue(cue.start_ms, cue.end_ms, text))
    return remove_repetitions(dialogue)


def _find_on_screen_text(cues: list[Cue], texts: pl.Series) -> set[int]:
    """Return the indexes of uppercase cues without final punctuation. Shouted speech has final punctuation."""
    uppercase_indexes = texts.str.contains(_UPPERCASE_ONLY).arg_true().to_list()
    if len(uppercase_indexes) > max(1, len(cues) / 4):
        return set()
    on_screen_indexes: set[int] = set()
    speech_indexes: set[int] = set()
    for index in reversed(uppercase_indexes):
        start_ms, end_ms, text = cues[index]
        previous = cues[index - 1]
        is_continuation = index and start_ms - previous.end_ms < _MAX_SENTENCE_GAP_MS and previous.text[-1:].islower()
        precedes_speech = index + 1 in speech_indexes and cues[index + 1].start_ms - end_ms < _MAX_SENTENCE_GAP_MS
        is_speech = text.rstrip('"”» ').endswith((".", "!", "?", "…", ",", "-", "—")) or precedes_speech
        (speech_indexes if is_speech or is_continuation else on_screen_indexes).add(index)
    return on_screen_indexes


def _normalize_turn_dashes(text: str) -> str:
    """Start each turn in `text` on a separate line with "- ", and drop lines without a letter or digit."""
    lines = text.split("\n")
    dashes = [_LEADING_DASH.match(line.lstrip()) for line in lines]
    has_single_dash = len(dashes) - dashes.count(None) == 1
    output_lines: list[str] = []
    is_turn = False
    for line, dash in zip(lines, dashes, strict=True):
        line = line.strip()
        if dash and not (has_single_dash and dash.end() == 1 and line[1:2].isdigit()):  # keep a minus sign
            line = line[dash.end() :]
            if has_single_dash and line[:1].islower() and ">" not in dash[0]:
                if output_lines:  # a mid-sentence dash at a line break
                    output_lines[-1] += " " + dash[0].strip()
            else:
                is_turn = True
        if not _LETTER_OR_DIGIT.search(line):
            continue  # the dash of a removed sound description applies to the next line
        if is_turn and has_single_dash and len(lines) == 1:
            line = _TURN_AFTER_WORD.sub(_replace_inline_dash, line)
        line = _TURN_AFTER_SENTENCE.sub(_replace_inline_dash, line)
        output_lines.append("- " + line if is_turn else line)
        is_turn = False
    return "\n".join(output_lines)


def _replace_inline_dash(dash: re.Match[str]) -> str:
    next_character = dash.string[dash.end() : dash.end() + 2].lstrip('¿¡"“.…')[:1]
    return "\n- " if ">" in dash[0] or (next_character.isalpha() and not next_character.islower()) else dash[0]
