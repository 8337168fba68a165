"""Repair of text corrupted by editors, converters and web pages.

The public functions take a string column. One regex search selects the rows to repair, so clean text costs one pass.
"""

import html
import re
import unicodedata
from collections.abc import Collection
from html.entities import html5

import polars as pl
lazy import ftfy

from corpuskit.text.code_pages import repair_misdecoded_utf8
from corpuskit.text.language_codes import get_base_language
from corpuskit.text.legacy_vietnamese import convert_legacy_vietnamese
from corpuskit.text.ocr import repair_ocr_errors
from corpuskit.text.right_to_left import RTL_LANGUAGES, repair_rtl_punctuation
from corpuskit.text.rows import map_matching_rows, vectorize_transform
from corpuskit.text.wrong_code_page import repair_wrong_code_page

# The UTF-8 continuation bytes 0x80 to 0xBF, decoded as Latin-1 or windows-1252.
_CONTINUATION_BYTE = "[\x80-\xbf€‚ƒ„…†‡ˆ‰Š‹ŒŽ‘’“”•–—˜™š›œžŸ]"
_MOJIBAKE = (
    f"[Â-ß]{_CONTINUATION_BYTE}|[à-ô]{_CONTINUATION_BYTE}{{2}}|[a-z]Ã|Ã [a-z ]|â€|[\x80\x91-\x97]"
    "|[РС][\xa0-\xbfЂЃѓЉЊЌЋЏђљњќћџЎўЈҐЄЇІіґєјЅѕї‚„†‡€‰‹][РС]"  # decoded as windows-1251
)
_ENTITY = r"&#?[0-9A-Za-z]{1,31};|#[0-9]{3,5};|& (?:amp|quot|apos|lt|gt|nbsp|# ?[0-9]{2,5}) ?;"
_NONSTANDARD_SPACE = r"[\t\r\x0b\x0c\x1c-\x1f\x85\xa0\u1680\u2000-\u200a\u2028\u2029\u202f\u205f\u3000]"
_INVISIBLE = (
    r"[\x00-\x08\x0e-\x1b\x7f-\x84\x86-\x9f\xad\u061c\u200e\u200f\u202a-\u202e\u2060-\u2064\u2066-\u2069\ufeff]"
)
# Joiners shape Persian, Indic scripts and emoji, and U+200B separates Thai and Khmer words. These scripts use none.
_SCRIPT_WITHOUT_JOINERS = r"[\x00-\u052f\u1e00-\u1fff\u2010-\u2027\u3000-\u9fff\uac00-\ud7a3]"
_JOINERS = r"[\u200b-\u200d]+"
# Combining marks, Hangul jamo and the characters that NFC replaces: text without them is already in NFC.
_MAYBE_NOT_NFC = (
    r"[\p{M}\u0374\u037e\u0387\u0958-\u095f\u09dc-\u09df\u0a33-\u0a5e\u0b5c\u0b5d\u0f43-\u0f69\u1100-\u11ff"
    r"\u1f71-\u1ffd\u2126\u212a\u212b\u2329\u232a\u2adc\uf900-\ufb4e\U0001d15e-\U0001d1c0\U0002f800-\U0002fa1d]"
)
# Latin ligatures, and Hebrew and Arabic glyph variants. The Arabic word ligatures, such as U+FDFA, are real characters.
_PRESENTATION_FORM = re.compile("[\ufb00-\ufb06\ufb20-\ufb28\ufb4f-\ufdc7\ufdf2\ufe70-\ufefc]")
# The œ, Œ and € of ISO 8859-15, decoded as windows-1252.
_MISDECODED_LATIN_9 = re.compile("[½¼](?=u|il|U|IL)|(?<=[0-9])¤|(?<=[0-9][ \xa0])¤|¤(?= ?[0-9])")
_LATIN_9_CANDIDATE = "[½¼][uiUI]|¤"
_NEEDS_REPAIR = "|".join(
    [
        _MOJIBAKE,
        _ENTITY,
        _NONSTANDARD_SPACE,
        _INVISIBLE,
        _JOINERS,
        _MAYBE_NOT_NFC,
        _PRESENTATION_FORM.pattern,
        _LATIN_9_CANDIDATE,
        r"[ \n][ \n]|^[ \n]|[ \n]$",
    ]
)

_COMPLETE_ENTITY = re.compile(r"&(?:amp;)*(#[0-9]{1,7};|#[xX][0-9A-Fa-f]{1,6};|[A-Za-z][0-9A-Za-z]{1,30};)")
_TOKENIZED_ENTITY = re.compile(r"&(?:amp;)?(?: amp ;){0,3} (amp|quot|apos|lt|gt|nbsp|# ?[0-9]{2,5}) ?;")
_BARE_ENTITY = re.compile(r"#([0-9]{3,5});")
_BARE_ENTITY_IN_WORD = re.compile(r"[^\W\d_]#[0-9]{3,5};|#[0-9]{3,5};(?:[^\W\d_]|#[0-9]{3,5};)")

# Mojibake that a later tool altered by straightening quotes or capitalizing, with the sequence to restore.
_ALTERED_MOJIBAKE = [
    (re.compile('á"(?=[\x80-\x9f\xa1-\xb9])'), "á»"),
    (re.compile('[âÂ]™[ª"]'), "♪"),
    (re.compile("(?<![\x80-\xff])'?\x80(?=[\x93\x94\x98\x99\x9c\x9d\xa6])"), "â\x80"),
]

# windows-1258 decoded as windows-1252 shows its tone marks as Ì, Ò, Þ, ì and ò after the vowel.
_MISDECODED_TONE = "[aãâeêioôõuýy][ÌÒÞ]|[ãâêôõý][ìò]"
_CP1252_TO_CP1258 = str.maketrans("ÃãÕõÝýÐðÌìÒòÞ", "ĂăƠơƯưĐđ\u0300\u0301\u0309\u0323\u0303")


def repair_text(text: pl.Series, languages: Collection[str] = ()) -> pl.Series:
    """Return `text` in NFC, without entities, mojibake, presentation forms, invisible characters or extra spaces.

    Line feeds are kept. `languages` are the codes of the languages that `text` may be in. Their legacy encodings are
    converted where the column proves them, so `text` must be as decoded, without normalization.
    """
    base_languages = sorted({get_base_language(language) for language in languages})
    text = repair_misdecoded_utf8(text)
    if "vi" in base_languages:
        text = convert_legacy_vietnamese(text)
    text = repair_wrong_code_page(text, base_languages)
    text = map_matching_rows(text, _NEEDS_REPAIR, _repair_rows)
    return text if base_languages and RTL_LANGUAGES.isdisjoint(base_languages) else repair_rtl_punctuation(text)


def repair_for_language(text: pl.Series, language: str) -> pl.Series:
    """Apply the repairs that are valid only if `text` is in `language`. It must have passed through `repair_text`."""
    language = get_base_language(language)
    if language == "vi":
        text = map_matching_rows(text, f"[ÐðƉ]|{_MISDECODED_TONE}", _repair_vietnamese)
    return repair_ocr_errors(text, language)


def _repair_rows(text: pl.Series) -> pl.Series:
    text = map_matching_rows(text, _ENTITY, vectorize_transform(_decode_entities))
    # This precedes the removal of spaces and control characters, which may be bytes of a misdecoded character.
    text = map_matching_rows(text, _MOJIBAKE, vectorize_transform(_fix_mojibake))
    text = map_matching_rows(text, _LATIN_9_CANDIDATE, vectorize_transform(_redecode_latin_9))
    text = map_matching_rows(text, _PRESENTATION_FORM.pattern, replace_presentation_forms)
    cleaned = (
        pl.first()
        .str.replace_all(_NONSTANDARD_SPACE, " ")
        .str.replace_all(r"([0-9])\xad([0-9])", "$1-$2")  # a soft hyphen between digits is a mistyped hyphen
        .str.replace_all(r"\x1b\[[0-9;]*m", "")  # ANSI color codes
        .str.replace_all(_INVISIBLE, "")
        .str.replace_all(f"(^|{_SCRIPT_WITHOUT_JOINERS}){_JOINERS}", "${1}")
        .str.replace_all(r" *\n[ \n]*", "\n")
        .str.replace_all(" {2,}", " ")
        .str.normalize("NFC")
        .str.strip_chars()
    )
    return text.to_frame().select(cleaned).to_series()


def _decode_entities(text: str) -> str:
    text = _TOKENIZED_ENTITY.sub(lambda match: f"&{match[1].replace(' ', '')};", text)  # split by a tokenizer
    text = _COMPLETE_ENTITY.sub(_decode_entity, text)
    # "Room #237; go" has no entity. A match adjacent to a letter means that the line has lost its ampersands.
    if _BARE_ENTITY_IN_WORD.search(text):
        text = _BARE_ENTITY.sub(lambda match: html.unescape(f"&{match[0]}"), text)
    return text


def _decode_entity(match: re.Match[str]) -> str:
    name = match[1]
    # html.unescape would also decode a prefix of an unknown name: "&notes;" as "¬es;".
    decoded = html.unescape(f"&{name}") if name.startswith("#") else html5.get(name, f"&{name}")
    return decoded.replace("\n", " ")  # a new line feed would break line-parallel text


def _fix_mojibake(text: str) -> str:
    for pattern, original in _ALTERED_MOJIBAKE:
        text = pattern.sub(original, text)
    text = "\n".join(ftfy.fix_encoding(line) for line in text.split("\n"))
    # The second byte of "à" is a no-break space, which other tools often strip.
    return re.sub(r"(?<=[a-z])Ã(?![^\W\d_])", "à", text)


def _redecode_latin_9(text: str) -> str:
    return _MISDECODED_LATIN_9.sub(lambda match: match[0].encode("cp1252").decode("iso8859-15"), text)


def replace_presentation_forms(text: pl.Series) -> pl.Series:
    forms = _PRESENTATION_FORM.findall("".join(map(chr, range(0xFB00, 0xFF00))))
    # NFKC decomposes an isolated vowel mark into a space and the mark.
    return text.str.replace_many({form: unicodedata.normalize("NFKC", form).lstrip() for form in forms})


def _repair_vietnamese(text: pl.Series) -> pl.Series:
    text = map_matching_rows(text, _MISDECODED_TONE, vectorize_transform(_redecode_as_cp1258)).str.normalize("NFC")
    # Đ is always syllable-initial, so the eth in an Icelandic name is preserved.
    return text.str.replace_all(r"(^|\P{Ll})[ÐƉ]", "${1}Đ").str.replace_all(r"(^|\PL)ð", "${1}đ")


def _redecode_as_cp1258(text: str) -> str:
    has_vietnamese_letters = re.search("[ăđơư\u1ea0-\u1ef9]", text)
    return text if has_vietnamese_letters else text.translate(_CP1252_TO_CP1258)
