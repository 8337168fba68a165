"""Conversion of the translated units of a localization file to sentence pairs."""

from collections.abc import Iterable, Iterator
from functools import lru_cache
from itertools import batched
from typing import NamedTuple

import polars as pl

from corpuskit.errors import InvalidFileError
from corpuskit.inputs.columns import find_language_index, resolve_language_name
from corpuskit.inputs.readers.base import BATCH_ROWS
from corpuskit.text.language_codes import LanguagePair, get_base_language

MAX_LOCALIZATION_BYTES = 128 << 20  # the parsers load a whole file
_SCHEMA = {"source": pl.String, "target": pl.String, "position": pl.Int64}


class Unit(NamedTuple):
    original: str
    translation: str
    position: int
    labels: tuple[str | None, str | None]  # the declared languages of `original` and `translation`


def convert_units(units: Iterable[Unit], langs: LanguagePair) -> Iterator[pl.DataFrame]:
    """Yield the nonblank `units` that are in `langs`, in either direction. Raise InvalidFileError if there is none."""
    other_labels = None
    has_pair = False
    for batch in batched(units, BATCH_ROWS, strict=False):
        rows = []
        for original, translation, position, labels in batch:
            if (is_reversed := _is_reversed(labels, langs)) is None:
                other_labels = labels
            elif original.strip() and translation.strip():
                texts = (translation, original) if is_reversed else (original, translation)
                rows.append((*(" ".join(text.split()) for text in texts), position))
        if rows:
            has_pair = True
            yield pl.DataFrame(rows, schema=_SCHEMA, orient="row")
    if not has_pair and other_labels:
        direction = f"from {other_labels[0]} " if other_labels[0] else ""
        raise InvalidFileError(f"translates {direction}into {other_labels[1] or 'another language'}", "other_language")
    if not has_pair:
        raise InvalidFileError("has no translated unit that is not marked as fuzzy", "empty")


@lru_cache(maxsize=256)
def _is_reversed(labels: tuple[str | None, str | None], langs: LanguagePair) -> bool | None:
    """Return whether the original is in `langs.target`, or None if `labels` do not match `langs`."""
    if not any(labels):
        return get_base_language(langs.target) == "en"  # most software is written in English
    codes = [label and _resolve_label(label, langs) for label in labels]
    for is_reversed, order in enumerate((tuple(langs), langs[::-1])):
        sides = zip(labels, codes, order, order[::-1], strict=True)
        if all(not label or find_language_index([code], *pair) is not None for label, code, *pair in sides):
            return bool(is_reversed)
    return None


def _resolve_label(label: str, langs: LanguagePair) -> str | None:
    tag = label.partition("@")[0].partition(".")[0]  # a POSIX locale such as sr_RS.UTF-8@latin
    return resolve_language_name(tag, langs) or resolve_language_name(tag.replace("_", "-").partition("-")[0], langs)
