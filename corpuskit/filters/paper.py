"""The two rules of Phan-Vu et al. (2019), as the paper states them. They apply to the non-English side."""

import numpy as np
from langdetect import DetectorFactory, LangDetectException, detect

from corpuskit.errors import CorpuskitError
from corpuskit.filters.batch import Batch, BatchSide, Filter
from corpuskit.language.identification import get_profile_columns
from corpuskit.language.wordnet import load_lemmas
from corpuskit.text.language_codes import LanguagePair, get_base_language


def validate_paper_languages(langs: LanguagePair) -> None:
    other_languages = [language for language in langs if get_base_language(language) != "en"]
    if len(other_languages) != 1 or not get_profile_columns(other_languages[0]):
        raise CorpuskitError(f"--preset paper needs English and a language with a langdetect profile, not {langs}")


def score_wordnet_fraction(batch: Batch) -> np.ndarray:
    words = _get_non_english_side(batch).words
    is_english = np.array([form in load_lemmas() for form in words.lowercase_forms], np.bool_)
    return words.sum_by_sentence(is_english[words.ids]) / np.maximum(words.lengths, 1)


def score_langdetect_mismatch(batch: Batch) -> list[bool]:
    DetectorFactory.seed = 0  # langdetect samples n-grams at random
    side = _get_non_english_side(batch)
    return [_detect_language(text) != get_base_language(side.language) for text in side.text]


def _detect_language(text: str) -> str | None:
    try:
        return detect(text).partition("-")[0]
    except LangDetectException:  # a line without letters
        return None


def _get_non_english_side(batch: Batch) -> BatchSide:
    return batch.target if get_base_language(batch.langs.source) == "en" else batch.source


# The threshold is below 0.5 because the paper also drops a line at exactly 0.5.
WORDNET = Filter("wordnet", score_wordnet_fraction, 0.499, "The fraction of the translation's words in WordNet.")
LANGDETECT = Filter(
    "langdetect", score_langdetect_mismatch, 0.5, "langdetect assigns the translation another language."
)
