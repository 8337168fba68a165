"""Sentence segmentation of cues.

The text is split at every ambiguous boundary, and each boundary gets a confidence type. The aligner, which also has
the other language, merges segments again if that scores higher.
"""

import re
from collections.abc import Iterable, Sequence
from enum import IntEnum
from itertools import islice, pairwise
from typing import Literal

import numpy as np
import polars as pl

from corpuskit.subtitles.cues import Cue
from corpuskit.text.language_codes import ORDINAL_PERIOD_LANGUAGES, get_base_language, uses_word_spacing


class BoundaryType(IntEnum):
    """The evidence for a sentence boundary at the end of a segment. The names are keys of the aligner's weights."""

    TURN = 0  # another speaker follows
    STOP = 1  # a period, question mark or exclamation mark
    TRAIL = 2  # an ellipsis or a dash, then a capital
    OPEN = 3  # the punctuation and the next word disagree
    HESITATION = 4  # as TRAIL, but within a cue
    WEAK = 5  # a capital that can belong to a proper noun, or a pause
    CUE = 6  # the end of a cue in unpunctuated text


_LONG_PAUSE_MS = 5000
_MAX_SEGMENT_LENGTH = 600  # characters; a longer segment is split at its cue boundaries
_MIN_PERIODS_PER_CUE = 0.15  # below this ratio, a file is treated as unpunctuated
_MAX_MISSING_PERIOD_RATIO = 0.05  # missing periods per period in a fully punctuated file
_SHORT_PAUSE_MS = 300

# Sentinels for the start of a cue and of a turn. Text repair has removed all control characters from the input.
_CUE_SEPARATOR, _TURN_SEPARATOR = "\x1e", "\x1f"
# The full stops of the Latin, CJK, Indic, Armenian, Urdu, Ethiopic, Myanmar, Khmer, Tibetan, Mongolian, Syriac,
# Canadian syllabic, Ol Chiki, Meetei Mayek, Lisu and Vai scripts.
_PERIODS = ".。｡．।॥։۔።။។៕།༎᠃᠉܁܂᙮᱾᱿꯫꓿꘎"
TERMINATORS = _PERIODS + "!?…！？‼⁇⁈⁉‽؟፧߹꘏"
_ELLIPSES_AND_DASHES = ("..", "…", "۔۔", "-", "—")
_CLAUSE_SEPARATORS = ",;，、،؛፣၊"
# What writers type for a full stop that their keyboard lacks: (script, substitute, replacement of the same length).
_PERIOD_SUBSTITUTES = [
    (r"[\u0900-\u0b7f]", "||", "।।"),
    (r"[\u0900-\u0b7f]", "|", "।"),
    (r"[\u1200-\u135a]", "::", "።።"),
    (r"[\u1200-\u135a]", "፡፡", "።።"),
    (r"[\u0531-\u0587]", ":", "։"),
]
_CLOSING_MARKS = "\"'”’»«“)\\]」』）"
_OPENING_MARKS = "\"'“‘«»„([¿¡「『（"
_BOUNDARY_CANDIDATE = re.compile(
    rf"(?=[{TERMINATORS};{_CUE_SEPARATOR}{_TURN_SEPARATOR}—-])"
    rf"(?:(?P<mark>(?<![{TERMINATORS}])[{TERMINATORS};]++|--|—|-(?=[{_CUE_SEPARATOR}{_TURN_SEPARATOR}]))"
    rf"(?:[{_CLOSING_MARKS}]| »(?!\w))*+)?"
    rf"(?P<gap>[ {_CUE_SEPARATOR}{_TURN_SEPARATOR}]+|(?<=[。｡！？])(?=.)|(?<=[।።．‼⁉])(?=[^\W\dA-Za-zＡ-ｚ]))"
    rf"(?=(?P<leading_ellipsis>\.\.+ ?|… ?)?[{re.escape(_OPENING_MARKS)}]* ?(?P<word>\w*))"
)
_DOUBLE_ELLIPSIS = re.compile(rf"(?:\.\.\.|…) ?{_CUE_SEPARATOR}(?:\.\.\.|…) ?")
_WORD_AFTER_UNPUNCTUATED_CUE = re.compile(rf"{_CUE_SEPARATOR}(?<=\w{_CUE_SEPARATOR})(\w\w+)")
# Japanese captions mark a continued sentence with an arrow or a long dash, and thoughts and narration with brackets.
_JAPANESE_CONTINUATION_MARK = re.compile(r"(?m) ?[➡→⇒⸺]\ufe0f?$|➡\ufe0f?")
_JAPANESE_CAPTION_BRACKETS = re.compile(r" ?[《》〈〉≪≫＜＞⦅⦆｟｠]+ ?")
_CJK = r"[\u3001-\u9fff\uf900-\ufaff\uff01-\uff9f\U00020000-\U0003134f]"
_CJK_SPACE = re.compile(r"(?<=[\u3041-\u9fff]) (?=[\u3041-\u9fff])")
_CJK_LINE_BREAK = re.compile(rf"(?<={_CJK})\n++|\n++(?={_CJK})")
_SPACE_AFTER_FULL_WIDTH_MARK = re.compile(r"(?<=[。｡！？，、]) ")
_MIN_CLAUSE_SPACE_RATIO = 0.03  # spaces between CJK characters per segment
_LAST_WORD = re.compile(r"[\w.'’]*$")
_INITIALS = re.compile(r"(?:[^\W\d]\.)*[^\W\d]")
# Abbreviations that precede a name or a number, and so rarely end a sentence.
_NONBREAKING_PREFIXES = frozenset({
    "Mr", "Mrs", "Ms", "Dr", "Prof", "St", "Mt", "Lt", "Sgt", "Capt", "Col", "Gen", "Cpl", "Pvt", "Maj", "Cmdr", "Adm",
    "Det", "Insp", "Rev", "Sen", "Gov", "Rep", "Hon", "Fr", "Ft", "vs", "cf", "Fig", "e.g", "i.e", "Sr", "Sra", "Srta",
    "Dra", "Ud", "Uds", "Hr", "Nr", "bzw", "ca", "z.B", "d.h", "Mme", "Mlle", "MM", "Sig", "Dott", "dhr", "mevr",
    "Mevr", "ul", "TP", "Tp", "TS", "ThS", "GS", "PGS", "BS", "MR", "MRS", "DR", "ул", "им",
})  # fmt: skip


def build_sentences(cues: list[Cue], language: str) -> pl.DataFrame:
    """Segment `cues`, the output of `keep_dialogue`, into one row per sentence.

    The columns are `text`, `start_ms`, `end_ms`, `cut` (a `BoundaryType`), `separator` (what joins the row to the next
    one), and `timed_start` and `timed_end`, which are true if the time is a cue boundary. A time inside a cue is
    interpolated linearly by character offset.
    """
    *times_ms, texts = zip(*cues, strict=True)
    if get_base_language(language) == "ja":
        texts = tuple(map(_remove_japanese_caption_marks, texts))
    text = _DOUBLE_ELLIPSIS.sub(_CUE_SEPARATOR, _CUE_SEPARATOR.join(texts)).removeprefix("- ")
    text = text.replace(f"{_CUE_SEPARATOR}- ", _CUE_SEPARATOR + _TURN_SEPARATOR).replace("\n- ", _TURN_SEPARATOR)
    starts_ms, ends_ms = np.array(times_ms, np.int64)
    pauses_ms = (starts_ms[1:] - ends_ms[:-1]).tolist()
    begins, ends, boundary_types = _find_boundaries(_normalize_periods(text).replace("\n", " "), pauses_ms, language)

    cue_ends = np.cumsum([len(cue) + 1 for cue in text.split(_CUE_SEPARATOR)]) - 1
    cue_begins = np.concatenate([[0], cue_ends[:-1] + 1])

    def interpolate_times(offsets: list[int]) -> tuple[np.ndarray, np.ndarray]:
        indexes = np.searchsorted(cue_ends, offsets)
        positions, lengths = offsets - cue_begins[indexes], np.maximum(cue_ends - cue_begins, 1)[indexes]
        times_ms = starts_ms[indexes] + (ends_ms - starts_ms)[indexes] * positions // lengths
        return times_ms, (positions <= 1) | (positions == lengths)

    (start_ms, timed_start), (end_ms, timed_end) = interpolate_times(begins), interpolate_times(ends)
    multiline_text = text.replace(_CUE_SEPARATOR, "\n").replace(_TURN_SEPARATOR, "\n")
    segments = [multiline_text[begin:end].strip() for begin, end in zip(begins, ends, strict=True)]
    if uses_word_spacing(language):
        segments = [segment.replace("\n", " ").replace("  ", " ") for segment in segments]
        separators = [" "] * len(segments)
    else:
        segments, separators = _join_unspaced_lines(segments, boundary_types)
    sentences = pl.DataFrame(
        {
            "text": pl.Series(segments, dtype=pl.String),
            "start_ms": start_ms,
            "end_ms": np.maximum(end_ms, start_ms),
            "cut": np.array(boundary_types, np.int8),
            "separator": pl.Series(separators, dtype=pl.String),
            "timed_start": timed_start,
            "timed_end": timed_end,
        }
    )
    has_alphanumeric = sentences["text"].str.contains(r"[\p{L}\p{N}]")
    # Skip `filter` if possible: it blocks on the polars thread pool.
    return sentences if has_alphanumeric.all() else sentences.filter(has_alphanumeric)


def join_sentence_spans(sentences: pl.DataFrame, spans: Iterable[Sequence[int]]) -> list[str]:
    """Return the text of each `(begin, end)` row range of `sentences`, the output of `build_sentences`."""
    texts, separators = sentences["text"].to_list(), sentences["separator"].to_list()
    return [
        texts[begin]
        if end == begin + 1
        else "".join(texts[index] + separators[index] for index in range(begin, end - 1)) + texts[end - 1]
        for begin, end in spans
    ]


def _remove_japanese_caption_marks(text: str) -> str:
    text = _JAPANESE_CAPTION_BRACKETS.sub("\n", _JAPANESE_CONTINUATION_MARK.sub("\n", text))
    return "\n".join(filter(None, text.replace("-\n", "- ").split("\n")))


def _normalize_periods(text: str) -> str:
    """Replace `_PERIOD_SUBSTITUTES` without changing offsets, if `text` ends a cue with one."""
    for script, substitute, period in _PERIOD_SUBSTITUTES:
        if substitute + _CUE_SEPARATOR in text or text.endswith(substitute):
            # The pattern starts with a literal, so that the search is fast in files of other scripts.
            literal = re.escape(substitute)
            contexts = (script, f"{script}[ {_CLOSING_MARKS}]", f"{script}[{_CLOSING_MARKS}] ")
            lookbehinds = "|".join(f"(?<={context}{literal})" for context in contexts)
            text = re.sub(f"{literal}(?:{lookbehinds})", period, text)
    return text


def _join_unspaced_lines(segments: list[str], boundary_types: list[BoundaryType]) -> tuple[list[str], list[str]]:
    """Join the lines of each segment in a language without word spacing. Also return each segment's separator.

    A line break next to a CJK character is only layout, unless the file writes spaces in place of commas: then the
    space is the only clause separator, as it always is in Thai. Full-width punctuation includes its own spacing.
    """
    text = "\n".join(segments)
    comma_count = text.count("，") + text.count("、")
    has_clause_spaces = len(_CJK_SPACE.findall(text)) > max(comma_count, _MIN_CLAUSE_SPACE_RATIO * len(segments))

    def join_lines(lines: str, keeps_space: bool) -> str:
        if not keeps_space:
            lines = _CJK_LINE_BREAK.sub("", lines)
        return _SPACE_AFTER_FULL_WIDTH_MARK.sub("", " ".join(lines.split()))

    separators = []
    for (segment, next_segment), boundary in zip(pairwise(segments), boundary_types, strict=False):
        is_clause_end = has_clause_spaces or boundary in (BoundaryType.CUE, BoundaryType.TURN)
        separators.append(" " if " " in join_lines(f"{segment[-1:]}\n{next_segment[:1]}", is_clause_end) else "")
    return [join_lines(segment, has_clause_spaces) for segment in segments], [*separators, ""]


def _find_boundaries(text: str, pauses_ms: list[int], language: str) -> tuple[list[int], list[int], list[BoundaryType]]:
    """Return the start offset in `text`, the end offset and the boundary type of each segment.

    `pauses_ms` holds the gap between each cue and the next.
    """
    language = get_base_language(language)
    period_count = sum(text.count(period) for period in _PERIODS if period in text)
    is_unpunctuated = period_count - 3 * text.count("...") < _MIN_PERIODS_PER_CUE * len(pauses_ms)
    # A capitalized word that also occurs in lowercase is not a proper noun, so it starts a sentence.
    vocabulary = set(text.split())
    # In a fully punctuated file, a proper noun after an unpunctuated cue and a short pause continues the sentence.
    missing_period_count = sum(
        word.lower() in vocabulary for word in _WORD_AFTER_UNPUNCTUATED_CUE.findall(text) if word.istitle()
    )
    is_fully_punctuated = not is_unpunctuated and missing_period_count < _MAX_MISSING_PERIOD_RATIO * period_count

    def is_sentence_start(word: str) -> bool:
        return word.lower() != word and word.lower() in vocabulary

    begins, ends, boundary_types = [0], [], []
    cue_breaks: list[tuple[int, int]] = []  # cue boundaries inside the current segment
    pauses = iter(pauses_ms)
    for match in _BOUNDARY_CANDIDATE.finditer(text):
        mark, gap, leading_ellipsis, word = match.groups("")
        end, begin = match.span("gap")
        is_cue_boundary, pause_ms = _CUE_SEPARATOR in gap, 0
        if is_cue_boundary:
            pause_ms = next(pauses) if len(gap) == 1 else max(islice(pauses, gap.count(_CUE_SEPARATOR)))
        is_next_lowercase = word[:1].islower()
        if mark == ";" and language != "el":  # the Greek question mark
            mark = ""

        boundary: BoundaryType | None
        if _TURN_SEPARATOR in gap:
            boundary = BoundaryType.WEAK if is_next_lowercase and not mark and is_cue_boundary else BoundaryType.TURN
        elif mark.endswith(_ELLIPSES_AND_DASHES):
            if is_next_lowercase or (mark[-1] in "-—" and not is_cue_boundary):
                boundary = None
            elif leading_ellipsis:
                boundary = BoundaryType.WEAK
            else:
                boundary = BoundaryType.TRAIL if is_cue_boundary else BoundaryType.HESITATION
        elif mark == "." and (abbreviation := _classify_abbreviation(text, match.start(), language, word)):
            if abbreviation == "prefix" or is_next_lowercase:
                boundary = None
            else:
                boundary = BoundaryType.OPEN if is_sentence_start(word) else BoundaryType.WEAK
        elif mark:
            boundary = BoundaryType.STOP if not is_next_lowercase else BoundaryType.OPEN if is_cue_boundary else None
        elif not is_cue_boundary:
            boundary = None
        elif text[end - 1] in _CLAUSE_SEPARATORS or is_next_lowercase:
            boundary = BoundaryType.CUE if is_unpunctuated else None
        elif is_fully_punctuated and pause_ms < _SHORT_PAUSE_MS and not is_sentence_start(word):
            boundary = None
        elif is_sentence_start(word):
            boundary = BoundaryType.OPEN
        else:
            boundary = BoundaryType.CUE if is_unpunctuated else BoundaryType.WEAK
        if pause_ms > _LONG_PAUSE_MS:
            if boundary == BoundaryType.OPEN:
                boundary = BoundaryType.STOP
            elif boundary in (None, BoundaryType.WEAK):
                boundary = BoundaryType.WEAK if is_next_lowercase else BoundaryType.OPEN

        if boundary is None and (end - begins[-1] <= _MAX_SEGMENT_LENGTH or not is_cue_boundary):
            cue_breaks += [(end, begin)] * is_cue_boundary
            continue
        if boundary is None:
            for earlier_end, earlier_begin in cue_breaks:
                ends.append(earlier_end)
                begins.append(earlier_begin)
                boundary_types.append(BoundaryType.CUE)
        ends.append(end)
        begins.append(begin)
        boundary_types.append(BoundaryType.CUE if boundary is None else boundary)
        cue_breaks = []
    return begins, [*ends, len(text)], [*boundary_types, BoundaryType.STOP]


def _classify_abbreviation(
    text: str, period_index: int, language: str, next_word: str
) -> Literal["prefix", "ambiguous"] | None:
    """Classify the word before `period_index`: a nonbreaking prefix, an ambiguous initial or ordinal, or None."""
    tail = text[max(period_index - 6, 0) : period_index]
    if tail.isalpha():
        return None
    word = tail.rpartition(" ")[2]
    if not word.isalpha():
        word = _LAST_WORD.search(word)[0].lstrip(".")  # type: ignore[index]
    elif len(word) > 1 and word != "No":
        return "prefix" if word in _NONBREAKING_PREFIXES else None
    if word in _NONBREAKING_PREFIXES or (word == "No" and next_word.isdigit()):
        return "prefix"
    if (_INITIALS.fullmatch(word) and (word.isupper() or "." in word)) or (
        word.isdigit() and len(word) < 3 and language in ORDINAL_PERIOD_LANGUAGES
    ):
        return "ambiguous"
    return None
