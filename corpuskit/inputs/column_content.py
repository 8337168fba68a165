"""Tests of a table's sampled cells that distinguish parallel sentences from metadata."""

import re
from collections.abc import Sequence

import numpy as np
import polars as pl

from corpuskit.text.language_codes import LanguagePair, find_language_code
lazy from corpuskit.inputs.swapped_sides import compute_language_margins  # imports numba, which is slow
lazy from corpuskit.text.repair import repair_text

type Cells = Sequence[str]  # one column of the sampled rows, stripped

MIN_SAMPLE_ROWS = 5  # fewer rows are insufficient for statistics
_MAX_CELL_CHARACTERS = 1000  # bounds the time of the regular expressions
_NON_SENTENCE = re.compile(
    r"[\W\d_]++|[-+]?[\d.]++e[-+]?\d+|\d{4}-\d\d-\d\d[T ][\d:.+Z-]+|(?i:true|false)"  # numbers, dates and Booleans
    r"|\w++://\S++|www\.\S++|(?=[!-~]*?(?:[\d_/]|\w\.\w\w))[!-~]++"  # URLs, identifiers, paths and domain names
)
_FILE_NAME = re.compile(r".{,1000}\.[A-Za-z]\w{1,6}(?:/\S+)?")
_SENTENCE_END = re.compile(r"[.!?…。！？।؟۔][\"'”’»」]?\Z")
_DIGITS = re.compile(r"\d+")
_TEMPLATE_CHARACTERS = 20
_MAX_TEMPLATE_RATIO = 0.3
_MIN_LANGUAGE_FRACTION = 0.6
_MIN_LANGUAGE_MARGIN = -2.0  # in nats, relative to the most probable language


def compute_non_sentence_fraction(cells: Cells) -> float:
    """Return the fraction of non-empty `cells` that are numbers, identifiers or language codes; 1 if all are empty."""
    values = [cell[:_MAX_CELL_CHARACTERS] for cell in cells if cell]
    distinct_values = set(values)
    # Single words such as "it" and "no" are codes too, so a column of codes must also be repetitive.
    if 2 * len(distinct_values) <= len(values) and all(map(find_language_code, distinct_values)):
        return 1.0
    return sum(bool(_NON_SENTENCE.fullmatch(value)) for value in values) / len(values) if values else 1.0


def is_repetitive(cells: Cells, reference: Cells) -> bool:
    """Return whether `cells` repeat a few templates, as labels and attributions do, while `reference` varies."""
    return _count_templates(cells) <= _MAX_TEMPLATE_RATIO * _count_templates(reference)


def is_metadata(cells: Cells, other_side: Cells) -> bool:
    """Return whether `cells` cannot be translations of `other_side`.

    A sentence can repeat because it has many translations, so repetition counts only without final punctuation.
    """
    if compute_non_sentence_fraction(cells) - compute_non_sentence_fraction(other_side) > 0.7:
        return True
    return is_repetitive(cells, other_side) and 2 * sum(bool(_SENTENCE_END.search(c[-2:])) for c in cells) < len(cells)


def contains_file_names(cells: Cells) -> bool:
    return any(cells) and all(_FILE_NAME.fullmatch(cell) for cell in cells if cell)


def correlate_lengths(cells: Cells, other_cells: Cells) -> float:
    """Return the Pearson correlation of the log lengths, which is about 0.9 for translations; 0 if it is undefined."""
    lengths = np.log1p([[len(cell) for cell in column] for column in (cells, other_cells)])
    return float(np.corrcoef(lengths)[0, 1]) if len(cells) > 1 and np.ptp(lengths, axis=1).all() else 0.0


def identify_column_sides(cells: Cells, langs: LanguagePair) -> tuple[bool, bool]:
    """Return whether most `cells` can be in the source language, and in the target language.

    A column that matches no requested language can be in one that has no profile.
    """
    text = repair_text(pl.Series([cell for cell in cells if cell], dtype=pl.String), langs)
    margins = compute_language_margins(text, langs)
    is_source, is_target = (margins > _MIN_LANGUAGE_MARGIN).mean(axis=0) >= _MIN_LANGUAGE_FRACTION
    if not is_source and not is_target:
        is_source, is_target = np.isnan(margins).all(axis=0)
    return bool(is_source), bool(is_target)


def _count_templates(cells: Cells) -> int:
    return len({_DIGITS.sub("", cell[:_MAX_CELL_CHARACTERS])[:_TEMPLATE_CHARACTERS] for cell in cells})
