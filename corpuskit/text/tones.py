"""Vietnamese tone-mark placement in open syllables with oa, oe or uy: hòa is the old style, hoà the new."""

import unicodedata
from functools import cache
from typing import Literal

import polars as pl

from corpuskit.text.rows import map_masked_rows

ToneStyle = Literal["old", "new"]

TONE_MARKS = "\u0300\u0301\u0303\u0309\u0323"
_VOWEL_PAIRS = ("oa", "oe", "uy")


def normalize_tone_placement(text: pl.Series, style: ToneStyle) -> pl.Series:
    """Convert NFC `text` to `style`. Case is preserved, as are hoàn and quý, which have a single spelling."""
    replacements = _build_replacements(style)

    def replace_vowels(rows: pl.Series) -> pl.Series:
        # A polars regex has no replacement callback, so the vowels are tagged with a noncharacter for a second pass.
        tagged = rows.str.replace_all(_build_style_pattern(_get_other_style(style)), "${1}${2}\uffff")
        return tagged.str.replace_many({f"{vowels}\uffff": converted for vowels, converted in replacements.items()})

    return map_masked_rows(text, text.str.contains_any(list(replacements)), replace_vowels)


def detect_tone_style(text: pl.Series) -> ToneStyle | None:
    """Return the majority style of the syllables in `text`, or None on a tie."""
    old_count, new_count = (text.str.count_matches(_build_style_pattern(style)).sum() for style in ("old", "new"))
    return None if old_count == new_count else "old" if old_count > new_count else "new"


def _get_other_style(style: ToneStyle) -> ToneStyle:
    return "old" if style == "new" else "new"


def _build_style_pattern(style: ToneStyle) -> str:
    """Match vowels in `style` as group 2, after group 1. The u of qu is part of the consonant and does not match."""
    return rf"([^qQ]|\b)({'|'.join(_build_replacements(_get_other_style(style)))})\b"


@cache
def _build_replacements(style: ToneStyle) -> dict[str, str]:
    """Map the other style's vowel pairs to those of `style`, in every combination of letter cases."""
    old_to_new = {
        unicodedata.normalize("NFC", first + tone + second): unicodedata.normalize("NFC", first + second + tone)
        for vowels in _VOWEL_PAIRS
        for first in (vowels[0], vowels[0].upper())
        for second in (vowels[1], vowels[1].upper())
        for tone in TONE_MARKS
    }
    return old_to_new if style == "new" else {new: old for old, new in old_to_new.items()}
