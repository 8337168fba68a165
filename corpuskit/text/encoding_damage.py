"""Detection of encoding damage that cannot be repaired, because the original characters are lost."""

import polars as pl

from corpuskit.text.language_codes import get_base_language
from corpuskit.text.vietnamese_syllables import ONSETS

# U+FFFD, a private-use character, or UTF-8 that was decoded with a single-byte code page and could not be restored.
_MOJIBAKE = (
    r"\x{FFFD}|[ÃÂ][\x{80}-\x{BF}]|â€|(?:^| )(?:[cdjlmns]|qu)â [aeéèiouyhAEÉIOUH]"
    r"|á[»º][\x{80}-\x{BF}\x{2010}-\x{2122}]|[\x{E000}-\x{F8FF}]"
    r"|\p{Ll}â (?:s|t|ll|re|ve) |\pL¨[¡-º]"  # an apostrophe that lost two bytes; an accented letter of GBK
)
# Letter sequences of windows-1258, VNI and TCVN3 text that was not converted.
_VIETNAMESE_MOJIBAKE = r"[^uU]ý[a-zà-õ]|[aeouôö][øû]|ñö|öô|\pL[µ¶¸¹¾¿]\p{Ll}"

# A conversion to a code page replaces each character that it lacks with "?". A real question mark ends a word, and is
# followed by a space, a capital or punctuation.
_LOST_LETTERS = (
    r"(?:^|[\s(])\?+\p{Ll}+\b.*\S\?+\p{Ll}|\p{Ll}\?+\p{Ll}.*\pL\?+\p{Ll}"  # two damaged words
    r"|(?:^|\pL\s|[.,]\s)\?+\p{Ll}"  # at the start of a word
    r"|(?:^|\s)\?{2,},? \?+,? \?{2,}|^\W?\?{2,},? \?{2,}|^\W?\?{3,} ?[\w(]|\?{4,}\w|^\W?\?{5,}\W?$"  # another script
)
_LOST_INNER_LETTER = r"\pL\?+\p{Ll}"
# English and Vietnamese are often typed without a space after a question mark, so the fragments must not be words.
_LOST_INNER_LETTER_BY_LANGUAGE = {
    "en": r"\b[b-df-hj-np-tv-xzB-DF-HJ-NP-TV-XZ]+\?+[a-z]|\pL\?+(?:[b-hj-tv-z]|ll|re|ve)\b",
    "vi": (
        rf"\b(?i:{ONSETS})\?+\p{{Ll}}|\pL\?+(?:ch|ng|nh|[acimnoptuy])\b"
        rf"|\b(?:{ONSETS})\?+(?: \p{{Ll}}|[.,])|\b(?i:ngh?|nh|ch|ph|th|tr)\?"
    ),
}
# A cheap necessary condition for the patterns above: "?" before a letter or another "?", or after only consonants.
_UNUSUAL_QUESTION_MARK = r'\?[^\s"”.,!)]|(?:^|[ "(])[b-df-hj-np-tv-xđB-DF-HJ-NP-TV-XĐ]{1,3}\?'
_URL_OR_QUERY = r"\S*(?:://|www\.)\S*|\S*\?[\w.\[\]%-]+=\S*|\S*(?:/[\w-]*|\w\.[a-z]{2,4})\?\w\S*"


def has_encoding_damage(text: pl.Series, language: str) -> pl.Series:
    """Return a mask of the rows with U+FFFD, unrepaired mojibake, or letters replaced by "?" as in `B?n nên ?i ng?`.

    Question marks in URLs and query strings are ignored.
    """
    language = get_base_language(language)
    mojibake = f"{_MOJIBAKE}|{_VIETNAMESE_MOJIBAKE}" if language == "vi" else _MOJIBAKE
    lost_letters = f"{_LOST_LETTERS}|{_LOST_INNER_LETTER_BY_LANGUAGE.get(language, _LOST_INNER_LETTER)}"
    mask = text.str.contains(f"{mojibake}|{_UNUSUAL_QUESTION_MARK}")
    indices = mask.arg_true()
    rows = text.gather(indices)
    is_damaged = rows.str.contains(mojibake) | rows.str.replace_all(_URL_OR_QUERY, "").str.contains(lost_letters)
    return mask.scatter(indices, is_damaged)
