"""Numbers spelled out as words, from CLDR's rule-based number formats."""

from contextlib import suppress
from functools import cache

import polars as pl
lazy from unicode_rbnf import FormatPurpose, RbnfEngine

from corpuskit.text.language_codes import get_base_language
from corpuskit.text.tokenization import tokenize_words

MAX_SPELLED_NUMBER = 100


@cache
def spell_number(number: int, language: str) -> frozenset[tuple[str, ...]]:
    """Return the lowercase tokens of each cardinal and ordinal form of `number`; none if CLDR lacks `language`."""
    spellings: set[str] = set()
    if engine := _load_engine(get_base_language(language)):
        for purpose in (FormatPurpose.CARDINAL, FormatPurpose.ORDINAL):
            with suppress(ValueError):  # the language has no rules for this purpose
                spellings.update(engine.format_number(number, purpose).text_by_ruleset.values())
    words = tokenize_words(pl.Series([spelling.replace("\xad", "") for spelling in spellings], dtype=pl.String))
    tokens = [words.lowercase_forms[form] for form in words.ids]
    return frozenset(tuple(tokens[start:end]) for start, end in zip(words.offsets, words.offsets[1:], strict=False)) - {
        ()
    }


@cache
def _load_engine(language: str) -> RbnfEngine | None:
    return RbnfEngine.for_language(language) if language in RbnfEngine.get_supported_languages() else None
