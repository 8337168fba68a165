"""The aligner's view of a document without timing."""

import polars as pl

from corpuskit.subtitles.sentences import TERMINATORS, BoundaryType
from corpuskit.text.language_codes import get_base_language, uses_word_spacing

_MIN_TERMINATED_FRACTION = 0.25  # of the sentences; below it the document is unpunctuated, as Thai always is
_CLAUSE_SPACE_LANGUAGES = frozenset({"th", "lo", "km", "my"})  # a space separates clauses and sentences, not words
_CLOSING_MARKS = r"""[\s"'”’»«“)\]」』）]*$"""


def build_prose_sentences(segments: pl.DataFrame, language: str) -> pl.DataFrame:
    """Convert `segments`, with `text` and optionally `paragraph`, to the aligner's input. Empty rows are dropped.

    The columns are `text`, `cut` and `separator` as in `build_sentences`, `ends_paragraph`, and `index`, which is the
    row number in `segments`.
    """
    text = pl.col("text")
    is_terminated = text.str.contains(f"[{TERMINATORS}]{_CLOSING_MARKS}")
    is_punctuated = is_terminated.mean() >= _MIN_TERMINATED_FRACTION
    boundary = (
        pl.when(text.str.contains(f"[:;：；]{_CLOSING_MARKS}"))
        .then(BoundaryType.TRAIL.value)
        .when(~is_terminated)
        .then(pl.when(is_punctuated).then(BoundaryType.WEAK.value).otherwise(BoundaryType.CUE.value))
        .when(text.shift(-1).str.contains(r"^\W*\p{Ll}"))
        .then(BoundaryType.OPEN.value)
        .otherwise(BoundaryType.STOP.value)
    )
    has_spaces = uses_word_spacing(language) or get_base_language(language) in _CLAUSE_SPACE_LANGUAGES
    ends_paragraph = pl.lit(False)
    if "paragraph" in segments:
        ends_paragraph = pl.col("paragraph").ne_missing(pl.col("paragraph").shift(-1))
    return (
        segments.with_row_index("index")
        .filter(text != "")
        .select(
            "index",
            "text",
            cut=boundary.cast(pl.Int8),
            separator=pl.when(is_terminated & (not has_spaces)).then(pl.lit("")).otherwise(pl.lit(" ")),
            ends_paragraph=ends_paragraph,
        )
    )
