"""Removal of the CSV quoting and the Python list syntax that a conversion script has left in the text."""

import ast
import re

import numpy as np
import polars as pl

from corpuskit.text.language_codes import LanguagePair, uses_word_spacing
from corpuskit.text.rows import (
    broadcast_to_rows,
    count_by_group,
    map_masked_rows,
    map_matching_rows,
    match_masked_rows,
    vectorize_transform,
)

_QUOTED_FIELD = r'^"(?:[^"]|"")+"$'
# One doubled quote is ambiguous: it also occurs between two adjacent quotations, as in "Go.""Now."
_ESCAPED_QUOTATION = r'^"[^"]*""[^"]+""'
_ADJACENT_QUOTATIONS = r'^"[^"]+[.!?,…]""[^"\s]'
_MIN_COMMA_FIELDS = 3
_MIN_FULLY_QUOTED_FIELDS = 6
_MAX_CONTRADICTING_RATIO = 0.05

_ESCAPE = r"""\\(?:[\\'"nrt]|x[0-9a-f]{2}|u[0-9a-fA-F]{4}|U000[0-9a-f]{5})"""
_STRING_LITERAL = rf"""(?:'(?:[^'\\\r\n\x00]|{_ESCAPE})*'|"(?:[^"\\\r\n\x00]|{_ESCAPE})*")"""
_STRING_LIST = rf"^ *\[{_STRING_LITERAL}(?:, ?{_STRING_LITERAL})*\] *$"
_PROSE = re.compile(r"\S\s+\S|[.!?]$|[^\x00-\x7f]")
_ESCAPED_NO_BREAK_SPACE = r"^[^\\]*[^\s\\:\x22'`](?:\\xa0| \\xa0\w)(?:[^\\]|\\xa0)*$"


def remove_serialization_artifacts(
    pairs: pl.DataFrame, langs: LanguagePair, groups: np.ndarray | None = None
) -> pl.DataFrame:
    """Unquote CSV fields and join lists of sentences in `source` and `target`.

    The evidence for a row is all of `pairs`, or the rows that have the same index in `groups`.
    """
    sides = pairs["source"], pairs["target"]
    return pairs.with_columns(
        _join_string_lists(_unquote_csv_fields(text, other_text, groups), language)
        for text, other_text, language in zip(sides, sides[::-1], langs, strict=True)
    )


def _unquote_csv_fields(text: pl.Series, other_side: pl.Series, groups: np.ndarray | None) -> pl.Series:
    """Unquote the rows of `text` that a CSV writer has quoted. A row such as "Go home." can also be a quotation."""
    is_field = match_masked_rows(text, text.str.starts_with('"'), _QUOTED_FIELD)
    if not is_field.any():
        return text
    is_escaped = match_masked_rows(text, is_field, _ESCAPED_QUOTATION)
    is_escaped &= ~match_masked_rows(text, is_escaped, _ADJACENT_QUOTATIONS)
    field_counts, escaped_counts = count_by_group(is_field, groups), count_by_group(is_escaped, groups)
    tolerances = _MAX_CONTRADICTING_RATIO * field_counts
    # A CSV writer leaves no quote outside a quoted field. It quotes all fields, or else only those that need it.
    may_be_csv = count_by_group(text.str.contains('"', literal=True) & ~is_field, groups) <= tolerances
    if not may_be_csv.any() and not escaped_counts.any():
        return text
    has_comma = text.str.contains(",", literal=True)
    is_csv_column = may_be_csv & (
        (escaped_counts > 0)
        | (field_counts >= np.maximum(_MIN_FULLY_QUOTED_FIELDS, count_by_group(text != "", groups) - tolerances))
        # Exactly the rows with a comma are quoted.
        | ((field_counts >= _MIN_COMMA_FIELDS) & (count_by_group(has_comma != is_field, groups) <= tolerances))
    )
    mask = is_field & broadcast_to_rows(is_csv_column, groups)
    if escaped_counts.any():  # a mixture of corpora, of which one is quoted
        is_one_sided = ~other_side.str.contains(r'["“”„«»「『]') & ~text.str.contains('""', literal=True)
        mask |= is_escaped | (is_field & has_comma & is_one_sided & broadcast_to_rows(escaped_counts > 0, groups))
    return map_masked_rows(text, mask, lambda rows: rows.str.slice(1).str.head(-1).str.replace_all('""', '"'))


def _join_string_lists(text: pl.Series, language: str) -> pl.Series:
    """Replace a row such as `['One.', 'Two.']` with its sentences, and a literal `\\xa0` after a word with a space."""
    separator = " " if uses_word_spacing(language) else ""

    def join_strings(literal: str) -> str:
        strings = ast.literal_eval(literal.strip())
        # `repr` uses double quotes only around an apostrophe, so ["Moon River"] is a caption. ['a', 'b'] is code.
        is_caption = len(strings) == 1 and "'" not in literal
        if is_caption or not any(map(_PROSE.search, strings)):
            return literal
        joined = separator.join(filter(None, map(str.strip, strings)))
        return joined.encode("utf-16", "surrogatepass").decode("utf-16", "replace")

    def repair_rows(rows: pl.Series) -> pl.Series:
        rows = map_matching_rows(rows, _STRING_LIST, vectorize_transform(join_strings))
        return map_matching_rows(rows, _ESCAPED_NO_BREAK_SPACE, lambda r: r.str.replace_all(r" ?(?:\\xa0)+ ?", " "))

    return map_matching_rows(text, r"""\[['"]|\\xa0""", repair_rows)
