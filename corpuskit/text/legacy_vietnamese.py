"""Conversion of the Vietnamese font encodings VNI and TCVN3, and of VIQR, to Unicode.

No detector or codec knows the font encodings, so their bytes arrive decoded with an arbitrary code page. A candidate
conversion is accepted if it turns a row's non-ASCII words into well-formed syllables.
"""

import re
import unicodedata
from collections import Counter
from collections.abc import Callable
from functools import lru_cache
from itertools import product

import polars as pl

from corpuskit.text.code_pages import SINGLE_BYTE_CODE_PAGES
from corpuskit.text.rows import map_masked_rows, map_matching_rows
from corpuskit.text.vietnamese_syllables import is_vietnamese_syllable
from corpuskit.text.viqr import VIQR_MARKER, convert_viqr

type _Decoder = Callable[[str], str]  # from the windows-1252 reading of a font encoding's bytes
type _Conversion = tuple[str, _Decoder]  # the code page that the bytes were decoded with, and their real decoder

_UNICODE_ONLY_LETTER = r"[\u1ea0-\u1ef9]"  # in no single-byte code page, and in most rows of correct Vietnamese
# The ranges that single-byte code pages decode to, without quotes and dashes.
_NON_ASCII = r"[\x80-\u0e5b\u2020-\u2025\u2030-\u25ff\uf8ff-\ufb02]"
_FONT_MARKER = rf"[A-Za-z]{_NON_ASCII}|{_NON_ASCII}[A-Za-z]|{_NON_ASCII}{{2}}"
_MIN_SYLLABLES = 3  # restored in one row, to prove a conversion
# A row that could prove a conversion. Most columns have none, and cost only this search.
_POSSIBLE_PROOF = rf"(?s)(?:{_NON_ASCII}.*){{{_MIN_SYLLABLES}}}|(?:(?:{VIQR_MARKER}).*){{2}}"
_SAMPLE_ROWS = 6
_MAX_CONVERSIONS = 4  # per column; blocks of one file can be detected as different code pages
_CACHE_SIZE = 1 << 15
_MAX_LOWERCASE_START_FRACTION = 0.05  # of the rows; above it, rows continue sentences, as subtitle cues do
_TONED_SENTENCE_START = re.compile(r'(?:^(?:- ?)?|(?<!\.)[.?!]\s)"?[à-ãè-éì-íò-óõù-úýĩũ\u1ea1-\u1ef9]')
_WORD = re.compile(r"[^\x00-@\[-`{-\x7f\xa0‘’“”–—…♪]+")

_TCVN3_LETTERS = str.maketrans(
    "¡¢£¤¥¦§¨©ª«¬\xad®µ¶·¸¹»¼½¾ÆÇÈÉÊËÌÎÏÐÑÒÓÔÕÖ×ØÜÝÞßáâãäåæçèéêëìíîïñòóôõö÷øùúûüýþ¯º¿ÀÁÂÃÄÅÍÙÚÛàðÿ",
    "ĂÂÊÔƠƯĐăâêôơưđàảãáạằẳẵắặầẩẫấậèẻẽéẹềểễếệìỉĩíịòỏõóọồổỗốộờởỡớợùủũúụừửữứựỳỷỹýỵẰẲẴẮẦẨẪẤỀỂỄẾỒỔỖỐ",
)
# PDF extractors replace TCVN3's µ and soft hyphen with a Greek mu and a minus sign.
_TCVN3_LOOKALIKES = str.maketrans("μ−", "µ\xad")

_VNI_LETTERS = dict(zip("ôöñæóòî", "ơưđỉĩịỵ", strict=True))
# VNI writes the diacritics of a vowel as one character after it.
_VNI_TONES = dict(zip("ùøûõï", "\u0301\u0300\u0309\u0303\u0323", strict=True))
_VNI_DIACRITICS = (
    _VNI_TONES
    | {mark: "\u0302" + tone for mark, tone in zip("âáàåãä", ("", *_VNI_TONES.values()), strict=True)}
    | {mark: "\u0306" + tone for mark, tone in zip("êéèúüë", ("", *_VNI_TONES.values()), strict=True)}
)
_VNI_CHARACTERS = str.maketrans(
    _VNI_LETTERS
    | {code.upper(): letter.upper() for code, letter in _VNI_LETTERS.items()}
    | _VNI_DIACRITICS
    | {code.upper(): marks for code, marks in _VNI_DIACRITICS.items()}
)


def convert_legacy_vietnamese(text: pl.Series) -> pl.Series:
    """Convert the rows of `text` that are in VNI, TCVN3 or VIQR. Unicode rows and other languages are unchanged."""
    column_length = len(text)

    def convert_rows(rows: pl.Series) -> pl.Series:
        rows = map_matching_rows(rows, _FONT_MARKER, lambda matches: _convert_font_encodings(matches, column_length))
        return convert_viqr(rows, column_length)

    is_candidate = ~text.str.contains(_UNICODE_ONLY_LETTER)
    if not text.filter(is_candidate).str.contains(_POSSIBLE_PROOF).any():
        return text
    return map_masked_rows(text, is_candidate, convert_rows)


def _convert_font_encodings(text: pl.Series, column_length: int) -> pl.Series:
    rows = text.to_list()
    malformed = [index for index, row in enumerate(rows) if _count_words(row)[1]]
    converted_indices: set[int] = set()
    for _ in range(_MAX_CONVERSIONS):
        # Searching every code page is slow, and is needed only if a whole file was misdetected.
        code_pages = SINGLE_BYTE_CODE_PAGES if 20 * len(malformed) >= column_length else ("cp1252",)
        if not (conversion := _detect_conversion([rows[index] for index in malformed], code_pages)):
            break
        # If the conversion applies to most rows, it also applies to those that happen to look correct without it.
        is_dominant = 2 * len(malformed) > column_length
        for index in range(len(rows)) if is_dominant else malformed:
            if index not in converted_indices and (converted := _convert_row(rows[index], conversion)):
                gain = _score_row(converted) - _score_row(rows[index])
                is_well_formed = not _count_words(converted)[1]
                if (gain > 0 or (gain == 0 and is_well_formed)) if is_dominant else (gain > 1 and is_well_formed):
                    rows[index] = converted
                    converted_indices.add(index)
        if conversion[1] is _decode_tcvn3:
            _capitalize_sentences(rows, converted_indices)
        remaining = [index for index in malformed if index not in converted_indices]
        if len(remaining) == len(malformed):
            break
        malformed = remaining
    return pl.Series(rows, dtype=pl.String)


def _capitalize_sentences(rows: list[str], indices: set[int]) -> None:
    """Restore in place the sentence-initial capitals with a tone mark, for which TCVN3 has no codes."""
    lowercase_count = sum(bool(re.match("[a-zđ]", rows[index])) for index in indices)
    rows_are_sentences = lowercase_count <= _MAX_LOWERCASE_START_FRACTION * len(indices)
    for index in indices:
        rows[index] = _TONED_SENTENCE_START.sub(
            lambda match: match[0].upper() if match.start() or rows_are_sentences else match[0], rows[index]
        )


def _detect_conversion(rows: list[str], code_pages: tuple[str, ...]) -> _Conversion | None:
    """Return the conversion that restores the most syllables in a sample of `rows`, or None if none is proven."""
    sample = rows if len(code_pages) == 1 else _sample_long_rows(rows)
    scores: Counter[_Conversion] = Counter()
    proven = set()
    for row, conversion in product(sample, product(code_pages, (_decode_vni, _decode_tcvn3))):
        syllable_count, malformed_count = _count_words(_convert_row(row, conversion) or "")
        scores[conversion] += max(syllable_count - malformed_count, 0)
        if syllable_count >= _MIN_SYLLABLES + 4 * malformed_count:
            proven.add(conversion)
    return next((conversion for conversion, _ in scores.most_common() if conversion in proven), None)


def _sample_long_rows(rows: list[str]) -> list[str]:
    """Return the starts of `_SAMPLE_ROWS` rows. Long rows have the rare letters that distinguish similar code pages."""
    candidates = rows[:: len(rows) // (8 * _SAMPLE_ROWS) + 1]
    return [row[:150] for row in sorted(candidates, key=len, reverse=True)[:_SAMPLE_ROWS]]


def _convert_row(row: str, conversion: _Conversion) -> str | None:
    """Return None if the conversion's code page cannot have produced `row`."""
    code_page, decode_word = conversion
    if code_page != "cp1252":
        try:
            row = row.encode(code_page).decode("cp1252", "replace")
        except UnicodeEncodeError:
            return None
    converted = " ".join(map(decode_word, row.split(" ")))
    return converted.upper() if decode_word is _decode_tcvn3 and _is_tcvn3_uppercase(row) else converted


@lru_cache(maxsize=_CACHE_SIZE)
def _decode_vni(word: str) -> str:
    return unicodedata.normalize("NFC", word.translate(_VNI_CHARACTERS))


@lru_cache(maxsize=_CACHE_SIZE)
def _decode_tcvn3(word: str) -> str:
    decoded = word.translate(_TCVN3_LOOKALIKES).translate(_TCVN3_LETTERS)
    return decoded.upper() if _is_tcvn3_uppercase(word) else decoded


def _is_tcvn3_uppercase(text: str) -> bool:
    """TCVN3 has no codes for capitals with a tone mark: it uses the lowercase codes with an all-capitals font."""
    return not re.search("[a-z¨-®]", text) and bool(re.search("[A-Z¡-§µ-þ][A-Z¡-§]", text))


def _score_row(row: str) -> int:
    syllable_count, malformed_count = _count_words(row)
    return syllable_count - malformed_count


def _count_words(row: str) -> tuple[int, int]:
    """Return how many of the non-ASCII words in `row` are Vietnamese syllables, and how many are not."""
    labels = "".join(map(_label_words, row.split(" ")))
    return labels.count("+"), labels.count("-")


@lru_cache(maxsize=_CACHE_SIZE)
def _label_words(token: str) -> str:
    """Return a `+` for each non-ASCII syllable in `token`, and a `-` for each other non-ASCII word."""
    words = _WORD.findall(unicodedata.normalize("NFC", token))
    return "".join(
        "+" if is_vietnamese_syllable(word) and (word[1:] == word[1:].lower() or word.isupper()) else "-"
        for word in words
        if not word.isascii()
    )
