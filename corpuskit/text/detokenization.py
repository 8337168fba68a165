"""Detection and detokenization of text in Moses or Penn Treebank tokenization, as column operations."""

import numpy as np
import polars as pl

from corpuskit.text.language_codes import get_base_language
from corpuskit.text.rows import broadcast_to_rows, count_by_group, map_masked_rows, map_matching_rows

# Only commas and periods count as evidence: French and much informal text put a space before ? ! : and ;.
_SPLIT_PUNCTUATION = (
    r"[^\s.] [,،，、](?: |$)|[^\s.] [.。](?: [^.]|$)| &apos;|(?:^| )&quot; | @-@ | n't | '(?:re|ll|ve) "
)
_ATTACHED_PUNCTUATION = r"[^\s\d.][,،] |[^\s.]{4}[.?!]$|\S[，。]"
_SAMPLE_LINES = 2000
_MIN_SPLIT_LINES = 2
_MIN_SPLIT_RATIO = 0.75  # of the lines with evidence. Raw corpora are below 0.05, tokenized ones above 0.99.

MOSES_ESCAPES = {
    "&": "&amp;", "|": "&#124;", "<": "&lt;", ">": "&gt;", "'": "&apos;", '"': "&quot;", "[": "&#91;", "]": "&#93;",
}  # fmt: skip
MOSES_UNESCAPES = {entity: character for character, entity in MOSES_ESCAPES.items()}
_UNESCAPES = {
    **MOSES_UNESCAPES,
    "-LRB-": "(", "-RRB-": ")", "-LSB-": "[", "-RSB-": "]", "-LCB-": "{", "-RCB-": "}", "``": '"', " ''": ' "',
    " @-@ ": "-", " @/@ ": "/", " @,@ ": ",", " @.@ ": ".", "@@ ": "",
}  # fmt: skip
# HTML entities that predate tokenization and were split by it.
_SPLIT_ENTITIES = {"& amp ;": "&", "& quot ;": '"', "& apos ;": "'", "& lt ;": "<", "& gt ;": ">"}
_LOW_QUOTE_LANGUAGES = frozenset({"de", "cs", "sk", "sl", "bg", "lt", "et", "is"})  # „so“: the high quote closes
_SPACED_PERCENT_LANGUAGES = frozenset({"fr", "de", "cs", "sk", "sv", "fi", "no"})
_ELIDING_LANGUAGES = frozenset({"fr", "it", "ca", "ga"})
_UNSPACED_SCRIPT = r"[\p{Han}\p{Hiragana}\p{Katakana}ー\u3001-\u303f\uff01-\uff1f]"
# `(?-u:\B)` and `(?-u:\b)` replace a lookahead, which polars regexes lack. The Unicode forms are much slower.
_CLITIC = r"(?i) (n['’]t|['’](?:s|t|m|d|re|ve|ll))(?-u:\b)"
_SPLIT_CLITIC = r"(\pL) (['’]) (s|t|m|d|re|ve|ll)( |$)"
# In a line with an odd number of quotes, a match means that the first closes a quotation from an earlier line.
_FIRST_QUOTE_CLOSES = r'^[^"]*(?:[.?!] ?"|, ?" \p{Ll}|[^"]"(?:$| ?[,.;?!)]))'


def is_tokenized(text: pl.Series) -> bool:
    """Return whether a sample of the lines in `text` has its punctuation split into separate tokens."""
    return bool(find_tokenized_groups(text.gather_every(len(text) // _SAMPLE_LINES + 1), None)[0])


def find_tokenized_groups(text: pl.Series, groups: np.ndarray | None) -> np.ndarray:
    """Return whether each group of lines in `text` is tokenized. `groups` is as in `count_by_group`."""
    split_counts = count_by_group(has_split_punctuation(text), groups)
    evidence_counts = split_counts + count_by_group(text.str.contains(_ATTACHED_PUNCTUATION), groups)
    return np.asarray(split_counts >= np.maximum(_MIN_SPLIT_LINES, _MIN_SPLIT_RATIO * evidence_counts))


def has_split_punctuation(text: pl.Series) -> pl.Series:
    """Return a mask of the rows with a comma, period, clitic or Moses escape as a separate token."""
    return text.str.contains(_SPLIT_PUNCTUATION)


def is_untokenized(text: pl.Series) -> pl.Series:
    """Return a mask of the rows that have attached punctuation and no split punctuation."""
    mask = text.str.contains(_ATTACHED_PUNCTUATION)
    indices = mask.arg_true()
    return mask.scatter(indices, ~has_split_punctuation(text.gather(indices)))


def detokenize_text(text: pl.Series, language: str, groups: np.ndarray | None = None) -> pl.Series:
    """Unescape and detokenize `text` by the rules of `language`. On raw text it would remove intentional spaces.

    `groups` has the index of each row's corpus, if there are several.
    """
    language = get_base_language(language)
    text = text.str.replace_many(_UNESCAPES)
    text = map_matching_rows(text, "& ", _join_entities)
    text = map_matching_rows(text, "['’]", lambda lines: _join_apostrophes(lines, language))
    text = map_matching_rows(text, '"', _join_quotes)
    text = map_matching_rows(text, r"[$£€¥#] [0-9]|[0-9] : [0-9]", _join_numbers)
    text = text.str.replace_many(_build_punctuation_replacements(language), leftmost=True)
    # A period that starts a token is not attached to the previous one, as in ".5" and ".com".
    text = text.str.replace_all(r" \.(?-u:\B)", ".")
    if language in ("zh", "ja", "yue"):
        text = text.str.replace_all(f" ?({_UNSPACED_SCRIPT}) ?", "$1")
    # Vietnamese word segmenters join syllables with an underscore, and do so in most lines.
    if language == "vi":
        has_underscore = text.str.contains("_", literal=True)
        is_segmented = count_by_group(has_underscore, groups) > count_by_group(~has_underscore, groups)
        mask = has_underscore & broadcast_to_rows(is_segmented, groups)
        text = map_masked_rows(text, mask, lambda rows: rows.str.replace_all(r"(\pL)_", "$1 "))
    return text


def _build_punctuation_replacements(language: str) -> dict[str, str]:
    opening, closing = "([{¿¡„", ",)]}…،؟।"
    opening, closing = (opening, closing + "“") if language in _LOW_QUOTE_LANGUAGES else (opening + "“", closing + "”")
    if language != "fr":
        closing += "?!:;"
    if language not in _SPACED_PERCENT_LANGUAGES:
        closing += "%"
    if language == "de":
        opening, closing = opening + "»", closing + "«"
    elif language != "fr":
        opening, closing = opening + "«", closing + "»"
    replacements = {" : / / ": "://", " / ": "/", " - - ": " -- "}
    if language == "en":
        replacements |= {" gon na ": " gonna ", " wan na ": " wanna "}
    return replacements | {f"{mark} ": mark for mark in opening} | {f" {mark}": mark for mark in closing}


def _join_entities(text: pl.Series) -> pl.Series:
    return text.str.replace_many(_SPLIT_ENTITIES).str.replace_all(r"& # ?([0-9]+) ;", "&#$1;")


def _join_numbers(text: pl.Series) -> pl.Series:
    text = text.str.replace_all(r"(^|[^0-9] |[A-Z])([$£€¥#]) ([0-9])", "$1$2$3")
    return text.str.replace_all(r"([0-9]) : ([0-5][0-9])(?-u:\b)", "$1:$2")


def _join_apostrophes(text: pl.Series, language: str) -> pl.Series:
    if language in _ELIDING_LANGUAGES:
        text = text.str.replace_all(r"(?i)(\pL|\b(?:[cdjlmnst]|qu) )(['’]) (\pL)", "$1$2$3")
        text = text.str.replace_all(r"(?i)\b([cdjlmnst]|qu) (['’]\pL)", "$1$2")
    elif language not in ("nl", "af"):  # where 's and 't are words
        text = text.str.replace_all(_CLITIC, "$1")
    return map_matching_rows(text, " ['’]|^'|‘ ", _join_detached_apostrophes)


def _join_detached_apostrophes(text: pl.Series) -> pl.Series:
    return (
        text.str.replace_all(_SPLIT_CLITIC, "$1$2$3$4")
        .str.replace_all(r"\b([OoDdLlYy]|[Mm]a) (['’]\pL)", "$1$2")  # O'Brien, o'clock, ma'am
        .str.replace_all(r" (['’]) ([0-9]0s|[0-9][0-9] )", " $1$2")  # the '60s
        .str.replace_all(r"(^|[^s] )' (.*?) '( |$)", "$1'$2'$3")
        .str.replace_all(r"(s|in) '( |$)", "$1'$2")  # the boys' room, goin'
        .str.replace_many({"‘ ": "‘", " ’ ": "’ "})
    )


def _join_quotes(text: pl.Series) -> pl.Series:
    """Pair straight quotes alternately. A row that continues a quotation gets a temporary opening quote."""
    is_continuation = (text.str.count_matches('"', literal=True) % 2 == 1) & text.str.contains(_FIRST_QUOTE_CLOSES)
    joined = ('"' + text).zip_with(is_continuation, text).str.replace_all(r'" ?([^"]*?) ?("|$)', '"$1$2')
    return joined.str.slice(1).zip_with(is_continuation, joined)
