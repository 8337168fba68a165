"""Repair of lowercase l and capital I, which OCR of sans-serif subtitles confuses: `lt wiII` for `It will`."""

import re
from functools import partial

import polars as pl

from corpuskit.text.rows import map_masked_rows, map_matching_rows, match_masked_rows, vectorize_transform

# For each language, the words whose initial l must be an I. None of them starts a word with l and a consonant.
_L_BEFORE_CONSONANT = r"l[cdfghkmnpqrstvwz][\w'’]*|lb[eir]\w+"
_MISREAD_INITIAL_I = {
    "en": rf"{_L_BEFORE_CONSONANT}|l(?:['’](?:m|d|ve|[lI]{{2}}))?|lan|lll(?:egal|ness|inois|usion)\w*",
    "fr": rf"{_L_BEFORE_CONSONANT}|lls?",
    "it": rf"{_L_BEFORE_CONSONANT}|ll|l",
    **dict.fromkeys(("da", "no", "sv"), rf"{_L_BEFORE_CONSONANT}|l"),
    **dict.fromkeys(("de", "es", "fi", "id", "ms", "nl", "pt", "vi"), _L_BEFORE_CONSONANT),
}
_ABBREVIATION = re.compile(r"ltd|lcd|lg|lp|lv|lvl")
# Words that do start with I and a vowel.
_INITIAL_I_BEFORE_VOWEL = re.compile(
    r"I(?:an|ain|ago|on(?:s|e[ns]?|i\w+|o\w+)?|owa(?:ns?)?|ota|odi\w+|oan[an]\w*|eri|ets|eder(?:e|een)?|emand)"
)
_CORRECT_WORDS = {"en": ("AIs", "Io", "LinkedIn"), "id": ("Ia",), "it": ("Io",), "ms": ("Ia",), "pt": ("Ia",)}
_MISREAD_INITIAL_L = re.compile(r"I[aeiouyà-öø-ÿăĩũơư\u1ea1-\u1ef9]")
_MISREAD_ELISION = re.compile(r"(?<=[a-zà-ÿ,] )I(?=['’]\w)")  # I'homme; at the start of a sentence it would be L'
_CORRECT_INNER_I = re.compile(
    r"(?:Ma?c|D[ei]|L[ae])I[a-z]+|[A-Z]{2,}I['’]?s|\w*[a-z]I(?:n(?:fo|dex|put|t)\w*|tem\w*|D)|I+[a-z]{0,2}"
)

# Patterns that correct text does not have, even in identifiers such as userId and getItem.
_I_IN_LOWERCASE_WORD = r"[a-z]I(?:[aeiouy]|I(?:$|[^A-Z]))"
_CERTAIN_ENGLISH_ERROR = (
    r"""(?:^|[ \n"-])(?:l['’](?:m|ve|ll|II)|lt['’]s|lsn['’]t|l (?:don['’]t|can['’]t|was|am))(?:$|[ \n.,])"""
)
_POSSIBLE_ENGLISH_ERROR = "l['’]|lt['’]|lsn|l (?:don|can|was|am)"  # a necessary condition, of literals only
# Tesseract reads the pronoun I as a vertical bar.
_BAR_FOR_PRONOUN = (
    r"""(^|[ \n"-])\|(['’](?:m|ve|ll|d)| (?:\pL+n['’]t|am|was|have|had|will|would|can|could|should|must|do|did|just"""
    r"|never|think|thought|know|knew|mean|guess|want|need|love|hope|said|told|saw|got))(?-u:\b)"
)
_INITIAL_L_AT_SENTENCE_START = (
    r"(?:^|\n|[.?!-] )l(?:|[fkt]|ls?|ch|hr|st|[ns] (?:the|there|that|this|it|he|she|a)) [a-z]"
)
_EVIDENCE_BY_LANGUAGE = {"en": [_CERTAIN_ENGLISH_ERROR], "vi": [r" I[àáâãêòôùúăơư\u1ea1-\u1ef9]"]}
_SAMPLE_ROWS = 2000
_MIN_EVIDENCE_ROWS = 2
_MIN_EVIDENCE_FRACTION = 0.02
_WORD = re.compile(r"(?<![^\W\d]|[/@.])[^\W\d_]+(?:['’][^\W\d_]+)?(?![\w/@(])|(?<=\.\.)[^\W\d_]+(?:['’][^\W\d_]+)?")


def repair_ocr_errors(text: pl.Series, language: str) -> pl.Series:
    """Repair every row if enough rows show OCR errors, and otherwise only English rows with a certain error.

    `language` is a base code. A language without rules for word-initial letters is repaired only inside words.
    """
    if language == "ga":  # Irish prefixes a lowercase letter to a capital: na hIodáile
        return text
    if language == "en":
        text = map_matching_rows(text, r"\|", lambda rows: rows.str.replace_all(_BAR_FOR_PRONOUN, "${1}I${2}"))
    patterns = [_I_IN_LOWERCASE_WORD, *_EVIDENCE_BY_LANGUAGE.get(language, ())]
    if language in _MISREAD_INITIAL_I:
        patterns.append(_INITIAL_L_AT_SENTENCE_START)
    sample = text.gather_every(len(text) // _SAMPLE_ROWS + 1)
    evidence_count = sample.str.contains("|".join(patterns)).sum()
    repair_rows = vectorize_transform(partial(_repair_row, language=language))
    if evidence_count >= max(_MIN_EVIDENCE_ROWS, _MIN_EVIDENCE_FRACTION * len(sample)):
        return map_matching_rows(text, "[lI]", repair_rows)
    if language != "en":
        return text
    has_error = match_masked_rows(text, text.str.contains(_POSSIBLE_ENGLISH_ERROR), _CERTAIN_ENGLISH_ERROR)
    return map_masked_rows(text, has_error, repair_rows)


def _repair_row(row: str, language: str) -> str:
    def repair_match(match: re.Match[str]) -> str:
        is_liter = match[0] == "l" and row[: match.start()].rstrip()[-1:].isdigit()
        return match[0] if is_liter else _repair_word(match[0], language)

    if language in ("ca", "fr", "it"):
        row = _MISREAD_ELISION.sub("l", row)
    return _WORD.sub(repair_match, row)


def _repair_word(word: str, language: str) -> str:
    if ("l" not in word and "I" not in word) or word in _CORRECT_WORDS.get(language, ()):
        return word
    if language == "en" and re.fullmatch("A[Il]{2}|[Il]['’][Il]{2}", word):
        return word[:-2].replace("l", "I") + "ll"
    other_letters = re.sub("['’]s$|[lI'’]", "", word)
    if other_letters.isupper() and (len(other_letters) > 1 or word[0] == "l"):
        return word.replace("l", "I")
    initial, rest = word[0], word[1:]
    if language in _MISREAD_INITIAL_I:
        if re.fullmatch(_MISREAD_INITIAL_I[language], word) and not _ABBREVIATION.fullmatch(word):
            initial = "I"
        elif _MISREAD_INITIAL_L.match(word) and not _INITIAL_I_BEFORE_VOWEL.fullmatch(word):
            initial = "l"
    if other_letters and not other_letters.isupper():
        # A capital after an apostrophe is correct, as in l'Italie.
        rest = rest if _CORRECT_INNER_I.fullmatch(word) else re.sub(r"(?<!['’])I|I(?=I$)", "l", rest)
    return initial + rest
