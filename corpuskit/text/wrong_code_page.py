"""Repair of single-byte text that was decoded with another code page: Croatian `noć` as `noæ`.

The result is valid Unicode, so only the language's alphabet reveals the error.
"""

from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

import polars as pl

from corpuskit.text.rows import map_masked_rows, map_matching_rows

_WESTERN = ("cp1252",)
_CENTRAL_EUROPEAN = ("cp1250", "iso8859-2")
_BALTIC = ("cp1257",)
_CYRILLIC = ("cp1251", "koi8-u")
_ARABIC = ("cp1256",)
_SERBO_CROATIAN_LETTERS = "čćđšž"


def _list_letters(first: str, last: str) -> str:
    return "".join(map(chr, range(ord(first), ord(last) + 1)))


_CYRILLIC_LETTERS = _list_letters("а", "џ") + "ґ"
_ARABIC_LETTERS = _list_letters("ء", "ْ") + "پٹچژڈگکڑںھہےی"

# For each language, its non-ASCII lowercase letters and the code pages that it is stored in.
_ALPHABETS: dict[str, tuple[str, tuple[str, ...]]] = {
    "ca": ("àçèéíïòóúü", _WESTERN),
    "da": ("åæéø", _WESTERN),
    "de": ("äöüßé", _WESTERN),
    "es": ("áéíñóúü", _WESTERN),
    "fi": ("åäöšž", _WESTERN),
    "fr": ("àâçèéêëîïôùûüÿœ", _WESTERN),
    "is": ("áæéíðóöúýþ", _WESTERN),
    "it": ("àèéìòóù", _WESTERN),
    "nl": ("áèéëíïóöúü", _WESTERN),
    "no": ("åæéèêòóôø", _WESTERN),
    "pt": ("àáâãçéêíóôõúü", _WESTERN),
    "sv": ("åäéö", _WESTERN),
    "bs": (_SERBO_CROATIAN_LETTERS, _CENTRAL_EUROPEAN),
    "cs": ("áčďéěíňóřšťúůýž", _CENTRAL_EUROPEAN),
    "hr": (_SERBO_CROATIAN_LETTERS, _CENTRAL_EUROPEAN),
    "hu": ("áéíóöőúüű", _CENTRAL_EUROPEAN),
    "pl": ("ąćęłńóśźż", _CENTRAL_EUROPEAN),
    "ro": ("ăâîșşțţ", _CENTRAL_EUROPEAN),
    "sk": ("áäčďéíĺľňóôŕšťúýž", _CENTRAL_EUROPEAN),
    "sl": (_SERBO_CROATIAN_LETTERS, _CENTRAL_EUROPEAN),
    "sr": (_SERBO_CROATIAN_LETTERS + _CYRILLIC_LETTERS, (*_CENTRAL_EUROPEAN, "cp1251")),
    "et": ("äõöüšž", _BALTIC),
    "lt": ("ąčęėįšųūž", _BALTIC),
    "lv": ("āčēģīķļņšūž", _BALTIC),
    "tr": ("âçğıİîöşûü", ("cp1254",)),
    **dict.fromkeys(("be", "bg", "mk", "ru", "uk"), (_CYRILLIC_LETTERS, _CYRILLIC)),
    **dict.fromkeys(("ar", "fa", "ur"), (_ARABIC_LETTERS, _ARABIC)),
    "el": (_list_letters("ά", "ώ") + "ΐ", ("cp1253",)),
    "he": (_list_letters("א", "ת"), ("cp1255",)),
    "th": (_list_letters("ก", "๎"), ("cp874",)),
}
# Editors and players default to windows-1252, and detectors confuse the other code pages.
_WRONG_CODE_PAGES = ("cp1252", "cp1250", "iso8859-2", "cp1257", "cp1254", "cp1251")
_LATIN_CODE_PAGES = (*_WESTERN, *_CENTRAL_EUROPEAN, *_BALTIC, "cp1254")
_C1_CONTROLS = "".join(map(chr, range(0x80, 0xA0)))
_MIN_EVIDENCE_ROWS = 2
_MIN_EVIDENCE_FRACTION = 0.01  # of the non-ASCII rows; correct text has fewer loanwords that look like the error
_MIN_EXPLAINED_FRACTION = 0.8  # of the evidence rows, for another candidate language to explain them
_PUNCTUATION = "«»‹›‘’‚“”„–—…•·´°©®™\xa0\xad"
_SUPERSCRIPT_ABBREVIATION = r"\b(?:[kcdm]?m[²³]|[nN][ºª])"


class _Confusion(NamedTuple):
    """The effect on one language of decoding its code page with a wrong one. The patterns are polars regexes."""

    replacements: dict[str, str]  # from the wrong character to the right one
    suspects: str  # characters that are not in the alphabet, and whose replacements are
    impossible_character: str  # a pattern for the letters that the wrong code page cannot produce
    evidence_word: str  # a pattern for a word that has a suspect and is not a name


def repair_wrong_code_page(text: pl.Series, languages: Sequence[str]) -> pl.Series:
    """Redecode the rows of `text` if that puts them in the alphabet of one of `languages`, given as base codes."""
    for language in filter(_ALPHABETS.__contains__, languages):
        suspects = "".join(confusion.suspects for confusion in _list_confusions(language))
        if suspects and text.str.contains(f"[{suspects}]").sum() >= _MIN_EVIDENCE_ROWS:
            other_languages = [other for other in languages if other != language and other in _ALPHABETS]
            text = _repair_language(text, language, other_languages)
    return text


def _repair_language(text: pl.Series, language: str, other_languages: list[str]) -> pl.Series:
    def repair_rows(rows: pl.Series) -> pl.Series:
        candidates = [
            (confusion, _find_evidence(rows, confusion, language)) for confusion in _list_confusions(language)
        ]
        confusion, is_evidence = max(candidates, key=lambda candidate: candidate[1].sum())
        evidence = rows.filter(is_evidence)
        if len(evidence) < max(_MIN_EVIDENCE_ROWS, _MIN_EVIDENCE_FRACTION * len(rows)) or any(
            _is_in_alphabet(evidence, other).sum() >= _MIN_EXPLAINED_FRACTION * len(evidence)
            for other in other_languages
        ):
            return rows
        is_possible = ~rows.str.contains(confusion.impossible_character)
        is_correct = _is_in_alphabet(rows, language)
        is_foreign = ~is_correct & ~_is_in_alphabet(rows.str.replace_many(confusion.replacements), language)
        intact_count, foreign_count = int((is_correct & ~is_possible).sum()), int(is_foreign.sum())
        if len(evidence) > intact_count + 2 * foreign_count:
            mask = is_possible  # the whole column was misdecoded, names included
        elif intact_count > foreign_count:
            mask = is_evidence  # a concatenation of correct and misdecoded files
        else:
            return rows
        return map_masked_rows(rows, mask, lambda selected: selected.str.replace_many(confusion.replacements))

    return map_matching_rows(text, r"[^\x00-\x7f]", repair_rows)


def _find_evidence(text: pl.Series, confusion: _Confusion, language: str) -> pl.Series:
    """Return a mask of the rows that have an evidence word, and only letters of `language` once they are redecoded."""
    mask = text.str.contains(f"[{confusion.suspects}]")
    indices = mask.arg_true()
    rows = text.gather(indices).str.replace_all(_SUPERSCRIPT_ABBREVIATION, "")
    redecoded = rows.str.replace_many(confusion.replacements)
    is_evidence = (
        rows.str.contains(confusion.evidence_word)
        & ~rows.str.contains(confusion.impossible_character)
        & _is_in_alphabet(redecoded, language)
        # A change of script or to uppercase inside a word refutes the code page.
        & ~redecoded.str.contains(r"\p{Ll}[\p{Lu}&&[^A-Z]]|[A-Za-z][\p{Cyrillic}\p{Greek}]")
    )
    return mask.scatter(indices, is_evidence)


def _is_in_alphabet(text: pl.Series, language: str) -> pl.Series:
    letters = _get_letters(language)
    return ~text.str.contains(rf"[\pL&&[^A-Za-z{letters}]]")


def _get_letters(language: str) -> str:
    """Return the non-ASCII letters of `language` in both cases."""
    lowercase = _ALPHABETS[language][0]
    return "".join(letter for letter in lowercase + lowercase.upper() if not letter.isascii())


@cache
def _list_confusions(language: str) -> list[_Confusion]:
    letters = _get_letters(language)
    confusions = []
    for wrong_code_page in _WRONG_CODE_PAGES:
        wrong_characters = _decode_upper_half(wrong_code_page)
        for code_page in _ALPHABETS[language][1]:
            pairs = list(zip(wrong_characters, _decode_upper_half(code_page), strict=True))
            if wrong_code_page == "cp1252" != code_page:  # Latin-1 differs from it only in these bytes
                pairs += zip(_C1_CONTROLS, _decode_upper_half(code_page), strict=False)
            replacements = {wrong: right for wrong, right in pairs if wrong != right and not right.isspace()}
            suspects = "".join(
                wrong
                for wrong, right in replacements.items()
                if right in letters and wrong not in letters + _PUNCTUATION
            )
            if not suspects or (wrong_code_page == "cp1251" and code_page not in _LATIN_CODE_PAGES):
                continue
            if wrong_code_page == "cp1251":  # a word of Cyrillic letters alone can be a correct foreign word
                word = rf"(?:[A-Za-z]+[{suspects}]|[{suspects}][a-z])"
            elif code_page in _LATIN_CODE_PAGES:
                word = rf"(?:\p{{Ll}}+[{suspects}]|[{suspects}]+\pL|[A-Z]{{2,}}[{suspects}])"
            else:
                word = rf"[{suspects}]{{3,}}(?:$|[^A-Za-z])"
            impossible = rf"[\pL&&[^A-Za-z{wrong_characters}]]"
            confusions.append(_Confusion(replacements, suspects, impossible, rf"(?:^|[^\pL\d]){word}"))
    return confusions


def _decode_upper_half(code_page: str) -> str:
    """Decode the bytes 0x80 to 0xFF. An unassigned byte maps to the code point of its value, as in browsers."""
    return "".join(bytes([value]).decode(code_page, "ignore") or chr(value) for value in range(0x80, 0x100))
