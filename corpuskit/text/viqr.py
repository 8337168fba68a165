"""Conversion of VIQR (RFC 1456), which writes Vietnamese diacritics as ASCII punctuation: `Vie^.t` is `Việt`."""

import re
import unicodedata
from functools import lru_cache

import polars as pl

from corpuskit.text.rows import map_masked_rows, vectorize_transform
from corpuskit.text.vietnamese_syllables import ONSETS, is_vietnamese_syllable

_COMBINING_MARKS = str.maketrans("(^+*'`?~.", "\u0306\u0302\u031b\u031b\u0301\u0300\u0309\u0303\u0323")
VIQR_MARKER = r"[aeoAEO.]\^|[uoUO][+*]|[aeiouyAEIOUY][`~]|[aA]\(|(?:^|[ \n])[dD]{2}"  # a cheap necessary condition
# A syllable that is neither unaccented Vietnamese with punctuation nor another language. "?" and "." do not count.
_UNAMBIGUOUS_SYLLABLE = (
    rf"(?i)(?:^|[\s\x22])(?:(?:dd|{ONSETS})?[iuoy]{{0,2}}(?:[aeo][.]?\^|[uo][+*]|a\([.'`?~cmnpt])"
    rf"|(?:dd|{ONSETS})[aeiouy]{{1,2}}[`~]|dd[aeiouy])[a-z+*^'`?~.]{{0,6}}(?:$|[\s\x22,;:!)\\])"
)
_WORD = re.compile(
    r"(?i)(?:[ou][+*]['`?~.]?|[aeo]['`?~.]\^|[aeo]\^['`?~.]?|a\(['`?~.]?|a['`?~.]\((?=[cmnpt])|[aeiouy]['`?~.]?|[a-z])+"
)
_ESCAPE = re.compile(r"\\([(^+*'`?~.dD])")
_MIN_ROW_SYLLABLES = 3  # to convert a row of a column that is mostly not in VIQR
_MIN_COLUMN_FRACTION = 0.3  # of the rows with an unambiguous syllable, to convert every row

# A final "." or "?" before a capital or at the end of a row is either a tone mark or punctuation. These syllables are
# more frequent in that position than their toneless forms followed by punctuation.
_TONED_AT_ROW_END = re.compile(
    "bộ|chủ|cả|cử|dụ|hả|hệ|họ|hổ|khoẻ|khổ|kể|kỷ|lệ|mẹ|mở|nghệ|ngủ|nhẹ|nhỉ|nhỏ|phủ|quả|rẻ|sẻ|sợ|sử|thể|thở|thủ|thử|trẻ|trị"
    "|trợ|trụ|tuệ|tệ|tử|vệ|vợ|vụ|để|đỏ|đủ|ạ|ở"
)
_TONED_BEFORE_CAPITAL = re.compile(
    f"{_TONED_AT_ROW_END.pattern}|bị|bỏ|chỉ|chị|cổ|cụ|dự|giả|hoạ|hạ|hộ|kẻ|lộ|mộ|nghỉ|nghị|nổ|nợ|phụ|quỷ|sở|sự|thuỵ|thuỷ"
    "|thẻ|thị|thổ|trả|tả|tỉ|tổ|tự|tỷ|vị|xử|đệ|đổ|độ|ả"
)


def convert_viqr(text: pl.Series, column_length: int) -> pl.Series:
    """Convert the VIQR rows of `text`, which holds the candidate rows of a column of `column_length` rows."""
    if not text.str.contains(VIQR_MARKER).any():
        return text
    syllable_counts = text.str.count_matches(_UNAMBIGUOUS_SYLLABLE)
    is_dominant = (syllable_counts > 0).sum() >= max(_MIN_COLUMN_FRACTION * column_length, 2)
    is_proven = syllable_counts >= _MIN_ROW_SYLLABLES
    # Rows with only "?" and "." as marks are converted only among VIQR rows. Alone, they are unaccented text.
    mask = text.is_not_null() if is_dominant and (syllable_counts > 1).any() else is_proven
    return map_masked_rows(text, mask, vectorize_transform(_convert_row))


def _convert_row(row: str) -> str:
    return _ESCAPE.sub(r"\1", _WORD.sub(_convert_match, row))


def _convert_match(match: re.Match[str]) -> str:
    word, following = match[0], match.string[match.end() : match.end() + 4]
    syllable = _decode_syllable(word)
    if word[-1] in ".?'(" and not (syllable and _is_tone_mark(word[-1], syllable, following)):
        return (_decode_syllable(word[:-1]) or word[:-1]) + word[-1]
    return syllable or word


def _is_tone_mark(mark: str, syllable: str, following: str) -> bool:
    """Return whether the final `mark` of `syllable` is a diacritic, given the next four characters."""
    if mark not in ".?":
        return True
    if mark == "." and following.startswith(".."):
        return following.startswith("...")  # an ellipsis has three periods
    next_character = following.lstrip()[:1]
    is_repeated_question = mark == "?" and following.startswith(("?", "!"))
    if not is_repeated_question and (next_character.islower() or following.startswith(tuple(".,;:?!\\"))):
        return True
    toned_syllables = _TONED_BEFORE_CAPITAL if next_character.isalnum() else _TONED_AT_ROW_END
    return bool(toned_syllables.fullmatch(syllable.lower()))


@lru_cache(maxsize=1 << 15)
def _decode_syllable(word: str) -> str | None:
    """Return None if `word` is no Vietnamese syllable, as for `Joe's`, `Reddit` and `site.com`."""
    if word[:2].lower() == "dd":
        word = ("đ" if word[0] == "d" else "Đ") + word[2:]
    # The circumflex and the breve must precede the tone mark for NFC to compose them.
    word = re.sub(r"(['`?~.])([(^])", r"\2\1", word)
    syllable = unicodedata.normalize("NFC", word.translate(_COMBINING_MARKS))
    return syllable if is_vietnamese_syllable(syllable) else None
