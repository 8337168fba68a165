"""Language identification: naive Bayes over langdetect's character n-gram profiles, vectorized over word types."""

import heapq
import json
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np
from langdetect.detector_factory import PROFILES_DIRECTORY
from langdetect.utils.ngram import NGram

from corpuskit.language.row_sums import sum_rows
from corpuskit.text.factorize import factorize_keys
from corpuskit.text.language_codes import find_language_code, get_base_language
from corpuskit.text.tokenization import TokenizedText

_UNSEEN_NGRAM_PROBABILITY = 1e-5
_MAX_WORD_PENALTY = 6.0  # nats; any single word may be a loanword or a technical term
_NAME_WEIGHT = 0.25
_MIN_LATIN_VOWEL_PROBABILITY = 0.02
_MAX_TRAINING_WORDS = 10_000
_SPACE = ord(" ")
_SUFFIX_MASKS = np.array([(1 << 21 * length) - 1 for length in (1, 2, 3)])

# Within each group, character n-grams often mistake one language for another. Many members have no profile.
RELATED_LANGUAGE_GROUPS = tuple(
    frozenset(group.split())
    for group in (
        "id ms jv su min ace ban bjn",
        "hr sr bs sh cnr sl",
        "bg mk sr cnr",  # Serbian and Montenegrin in Cyrillic
        "ru uk be rue",
        "cs sk",
        "pl szl csb",
        "da no nn sv",
        "nl af fy li",
        "de gsw lb nds bar",
        "en sco",
        "es gl ast an lad",
        "pt gl mwl",
        "ca oc",
        "it co scn nap vec lmo",
        "ro mo",
        "fi krl",
        "lv ltg",
        "tr az crh gag tk",
        "hi mr ne bho mai mag awa hne sa",
        "bn as",
        "fa prs ps ur pnb",
        "ar arz ary apc acm aeb ars",
        "he yi",
        "tl fil ceb war ilo",
        "zu xh ss nr nd",
        "st tn nso",
        "rw rn",
        "zh yue wuu",
    )
)


@dataclass(frozen=True)
class LanguageProfiles:
    languages: list[str]
    ngrams: np.ndarray  # [n-grams], sorted; 21 bits per character
    log_ratios: np.ndarray  # [n-grams + 1, languages], relative to an unseen n-gram; the last row is for unseen ones


def list_known_languages() -> list[str]:
    """Return the language of each column of the score matrices."""
    return load_profiles().languages


def get_profile_columns(language: str) -> list[int]:
    """Return the score columns of `language`: two for Chinese, none if it has no profile."""
    return list(_index_profile_columns().get(get_base_language(language), ()))


@cache
def _index_profile_columns() -> dict[str, list[int]]:
    columns: dict[str, list[int]] = {}
    for column, language in enumerate(list_known_languages()):
        columns.setdefault(get_base_language(language), []).append(column)
    return columns


def get_related_languages(language: str) -> frozenset[str]:
    """Return the base codes of the other languages that share one of RELATED_LANGUAGE_GROUPS with `language`."""
    base = get_base_language(language)
    return frozenset(code for group in RELATED_LANGUAGE_GROUPS if base in group for code in group if code != base)


def are_related_languages(language: str, other: str) -> bool:
    """Return whether the two codes name different languages that the profiles may confuse, such as `id` and `ms`."""
    return get_base_language(other) in get_related_languages(language)


def uses_latin_script(language: str) -> bool:
    """Return whether `language` has a profile, and the letter "a" is frequent in it."""
    profiles = load_profiles()
    log_ratios = profiles.log_ratios[np.searchsorted(profiles.ngrams, ord("a")), get_profile_columns(language)]
    return bool((log_ratios > np.log(_MIN_LATIN_VOWEL_PROBABILITY / _UNSEEN_NGRAM_PROBABILITY)).any())


def score_word_types(words: TokenizedText) -> np.ndarray:
    """Return each word type's log-likelihood [forms, languages], minus its maximum over the languages."""
    scores, max_scores = _compute_log_likelihoods(*_extract_trigrams(words.forms, words.form_lengths))
    scores -= max_scores[:, None]
    return np.maximum(scores, -_MAX_WORD_PENALTY, out=scores)


def score_word_types_with_profile(
    words: TokenizedText, word_counts: Mapping[str, int]
) -> tuple[np.ndarray, np.ndarray]:
    """Return the scores of `score_word_types`, and the scores [forms] of a profile that is trained on `word_counts`.

    The trained profile takes part in the maximum over the languages.
    """
    training_words = heapq.nlargest(_MAX_TRAINING_WORDS, word_counts, key=word_counts.__getitem__)
    training_lengths = np.array(list(map(len, training_words)))
    training_ngrams = _expand_trigrams(_extract_trigrams(training_words, training_lengths)[0])
    ngram_counts = np.repeat([word_counts[word] for word in training_words], 3 * (training_lengths + 1))
    trigrams, offsets = _extract_trigrams(words.forms, words.form_lengths)
    ngrams = _expand_trigrams(trigrams)
    ngram_ids, first_indexes = factorize_keys(np.concatenate([training_ngrams, ngrams]))
    counts = np.bincount(ngram_ids[: len(training_ngrams)], ngram_counts, len(first_indexes))
    log_ratios = np.log1p(counts / (ngram_counts.sum() / 3) / _UNSEEN_NGRAM_PROBABILITY)[
        ngram_ids[len(training_ngrams) :]
    ]
    # langdetect's profiles have neither the space unigram nor n-grams that span two words.
    log_ratios[(ngrams == _SPACE) | ((ngrams >> 42 > 0) & (ngrams >> 21 & 0x1FFFFF == _SPACE))] = 0
    trained_scores = np.diff(np.append(0, np.cumsum(log_ratios))[3 * offsets]).astype(np.float32) / 3
    scores, max_scores = _compute_log_likelihoods(trigrams, offsets)
    max_scores = np.maximum(max_scores, trained_scores)
    return (
        np.maximum(scores - max_scores[:, None], -_MAX_WORD_PENALTY),
        np.maximum(trained_scores - max_scores, -_MAX_WORD_PENALTY),
    )


def _extract_trigrams(words: list[str], lengths: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the trigram that ends at each character of the space-padded `words`, and each word's offset."""
    text = "  " + " ".join([*words, ""])
    characters = _normalize_characters(np.frombuffer(text.encode("utf-32-le"), np.uint32))
    return characters[:-2] << 42 | characters[1:-1] << 21 | characters[2:], np.append(0, np.cumsum(lengths + 1))


def _expand_trigrams(trigrams: np.ndarray) -> np.ndarray:
    """Return the suffixes of length 1, 2 and 3 of each trigram, [3 * trigrams]."""
    return (trigrams[:, None] & _SUFFIX_MASKS).ravel()


def _compute_log_likelihoods(trigrams: np.ndarray, offsets: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the scores [words, languages] for the output of `_extract_trigrams`, and each word's maximum."""
    profiles = load_profiles()
    trigram_ids, first_indexes = factorize_keys(trigrams)
    ngrams = _expand_trigrams(trigrams[first_indexes])
    rows = np.searchsorted(profiles.ngrams, ngrams)
    rows[profiles.ngrams.take(rows, mode="clip") != ngrams] = len(profiles.ngrams)
    # The three n-grams that end at a character are strongly correlated, so they are averaged.
    weights = np.full(len(rows), 1 / 3, np.float32)
    trigram_scores, _ = sum_rows(profiles.log_ratios, rows, np.arange(0, len(rows) + 1, 3), weights)
    return sum_rows(trigram_scores, trigram_ids, offsets, np.ones(len(trigrams), np.float32))


def score_sentences(words: TokenizedText, word_type_scores: np.ndarray) -> np.ndarray:
    """Sum `word_type_scores` to [sentences, languages]. Names, which are language-neutral, have a reduced weight."""
    is_name = words.is_capitalized[words.ids] & ~words.after_symbol
    return sum_rows(word_type_scores, words.ids, words.offsets, np.where(is_name, np.float32(_NAME_WEIGHT), 1))[0]


def _normalize_characters(code_points: np.ndarray) -> np.ndarray:
    """Apply the profiles' normalization: lowercase, and one character for each class of kana or accented vowels."""
    table = np.bincount(code_points.ravel())
    present = np.flatnonzero(table)
    table[present] = [ord(NGram.normalize(chr(code_point).lower()[0])) for code_point in present.tolist()]
    return table.take(code_points)


@cache
def load_profiles() -> LanguageProfiles:
    languages, ngrams, probabilities = [], [], []
    for path in sorted(Path(PROFILES_DIRECTORY).iterdir()):
        profile = json.loads(path.read_bytes())
        characters = np.array(list(profile["freq"]), "U3").view(np.uint32).reshape(-1, 3)
        orders = (characters > 0).sum(axis=1)
        characters = _normalize_characters(characters)
        languages.append(find_language_code(profile["name"]) or profile["name"])
        ngrams.append((characters[:, 0] << 42 | characters[:, 1] << 21 | characters[:, 2]) >> 21 * (3 - orders))
        probabilities.append(np.array(list(profile["freq"].values())) / np.array(profile["n_words"])[orders - 1])
    unique_ngrams, rows = np.unique(np.concatenate(ngrams), return_inverse=True)
    columns = np.repeat(np.arange(len(languages)), list(map(len, probabilities)))
    ratios = np.zeros((len(unique_ngrams) + 1, len(languages)), np.float32)
    values = (np.concatenate(probabilities) / _UNSEEN_NGRAM_PROBABILITY).astype(np.float32)
    np.add.at(ratios.ravel(), rows * len(languages) + columns, values)
    ratios[np.flatnonzero(unique_ngrams == _SPACE)] = 0
    return LanguageProfiles(languages, unique_ngrams, np.log1p(ratios, out=ratios))
