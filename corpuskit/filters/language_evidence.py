"""Log odds that a word or a sentence is not in its declared language, from n-gram profiles and corpus word counts.

"Native" refers to a side's declared language, "foreign" to that of the other side, and "third" to any other language.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from corpuskit.filters.batch import Batch, BatchSide
from corpuskit.jit import jit_compile
from corpuskit.language.chinese_script import count_other_script_excess
from corpuskit.language.english import CLOSED_CLASS_WORDS
from corpuskit.language.identification import (
    are_related_languages,
    get_profile_columns,
    get_related_languages,
    score_word_types,
    score_word_types_with_profile,
    uses_latin_script,
)
from corpuskit.language.row_sums import sum_rows
from corpuskit.language.wordnet import load_lemmas
from corpuskit.text.language_codes import get_base_language
from corpuskit.text.rows import match_masked_rows
from corpuskit.text.tokenization import TokenizedText

MAX_SHORT_WORD_LENGTH = 3  # letters
_MIN_PROFILE_TOKENS = 2000  # for training a profile on the corpus
_TRAINED_PROFILE_BONUS = 1.0  # nats per word
# Token weights. A capitalized word is likely to be a name if the other side has it too.
_CAPITALIZED_WEIGHT, _SHARED_WEIGHT, _SHARED_NAME_WEIGHT = 0.6, 0.7, 0.1
_TOKEN_WEIGHTS = np.array(  # [is shared, is capitalized, follows a symbol]
    [[[1, 1], [_CAPITALIZED_WEIGHT, 1]], [[_SHARED_WEIGHT] * 2, [_SHARED_NAME_WEIGHT] * 2]], np.float32
)
_MIN_WORD_LOG_ODDS = np.float32(-10)  # that of an excluded language
_LEMMA_DISCOUNT = 0.7
_RELATED_LANGUAGE_PENALTY = 1.0  # nats per word
_MULTIPLE_COMPARISON_PENALTY = 1.0  # nats; one of 55 profiles often fits a line by chance
_SHORT_LINE_PENALTY_FOREIGN, _SHORT_LINE_PENALTY_THIRD = 1.0, 3.0  # nats, divided by the word count
_SMALL_CORPUS_TOKENS = 3000
_SMALL_CORPUS_PENALTY = 3.0  # nats, for lines of up to three words
_NON_LATIN_WORD = r"[\p{L}--\p{Latin}]{2}"  # a single Greek letter is a variable
_MAYBE_NON_LATIN = r"[^\x00-\u024f\u1e00-\u1eff\u2000-\u206f]"  # this pattern is faster to compile
_OTHER_SCRIPT_LOG_ODDS = 6.0  # per Chinese character


class LanguageLogOdds(NamedTuple):
    """Log odds against the declared language of one side."""

    word_types: np.ndarray  # [forms]: for the foreign language
    sentences: np.ndarray  # [sentences]: for the most likely other language


@dataclass(frozen=True)
class UnigramCounts:
    """The corpus counts of one side's word types: on that side (native), and on the other side (foreign)."""

    native: np.ndarray  # [forms]
    foreign: np.ndarray  # [forms]
    native_total: int
    foreign_total: int


def look_up_unigram_counts(batch: Batch) -> list[UnigramCounts]:
    word_index, table = batch.state.count_table
    totals = [int(counts.sum(dtype=np.int64)) + 1 for counts in table]
    unigram_counts = []
    for index, side in enumerate(batch.sides):
        counts = table.take(word_index.find_indexes(side.words.lowercase_forms), axis=1)
        unigram_counts.append(UnigramCounts(counts[index], counts[1 - index], totals[index], totals[1 - index]))
    return unigram_counts


def identify_languages(batch: Batch) -> list[LanguageLogOdds]:
    return [_identify_side_language(batch, side_index) for side_index in range(2)]


def _identify_side_language(batch: Batch, side_index: int) -> LanguageLogOdds:
    """Interpolate the corpus's unigram counts with the character n-gram profiles, which cover rare words."""
    side, other_language = batch.sides[side_index], batch.langs[1 - side_index]
    words, counts = side.words, batch.get_or_compute(look_up_unigram_counts)[side_index]
    scores, native_scores = _score_profiles(batch, side_index)
    foreign_columns = get_profile_columns(other_language)
    if foreign_columns:
        ngram_log_odds = scores[:, foreign_columns].max(axis=1) - native_scores
    else:
        ngram_log_odds = np.zeros_like(native_scores)
    if not get_profile_columns(side.language):  # `native_scores` are optimistic
        ngram_log_odds = np.maximum(ngram_log_odds, ngram_log_odds / 2)
    scaled_native_counts = counts.native * counts.foreign_total / counts.native_total
    count_log_odds = np.clip(np.log((counts.foreign + 0.5) / (scaled_native_counts + 0.5)), -4, 4)
    count_weights = (counts.native + counts.foreign) / (counts.native + counts.foreign + 3)
    word_log_odds = np.where(words.is_number, 0, count_weights * count_log_odds + (1 - count_weights) * ngram_log_odds)
    if are_related_languages(side.language, other_language):
        # They share most of their vocabulary, so a word that only one side has used is weak evidence.
        word_log_odds = np.minimum(word_log_odds, word_log_odds / 2)

    # A word that is frequent on this side is no evidence of a third language, whatever its n-grams suggest.
    discounts = (np.minimum(np.log1p(counts.native) / 3, 1) * (count_log_odds < 1)).astype(np.float32)
    if get_base_language(side.language) == "en":
        is_closed_class, is_lemma = _look_up_english_words(words, (counts.native < 20) & (native_scores < -1))
        discounts = np.maximum(discounts, np.maximum(is_closed_class, is_lemma * np.float32(_LEMMA_DISCOUNT)))
        np.minimum(word_log_odds, 0, out=word_log_odds, where=is_closed_class)
    penalties = np.zeros(scores.shape[1], np.float32)
    penalties[_list_related_columns(side.language)] = _RELATED_LANGUAGE_PENALTY
    penalties[get_profile_columns(side.language) + foreign_columns] = np.inf
    _convert_to_third_log_odds(scores, native_scores, discounts, penalties)
    scores[words.is_number] = 0

    weights, foreign_log_odds = np.empty(len(words.ids), np.float32), np.empty(len(words), np.float32)
    _compute_token_weights(
        words.ids, words.offsets, words.is_capitalized, words.after_symbol, batch.shared_token_masks[side_index],
        word_log_odds.astype(np.float32), weights, foreign_log_odds,
    )  # fmt: skip
    _, third_log_odds = sum_rows(scores, words.ids, words.offsets, weights)
    inverse_lengths = _compute_short_line_factors(side)
    log_odds = np.maximum(
        foreign_log_odds - _SHORT_LINE_PENALTY_FOREIGN * inverse_lengths,
        third_log_odds - _SHORT_LINE_PENALTY_THIRD * inverse_lengths - _MULTIPLE_COMPARISON_PENALTY,
    )
    # In a small corpus, no word counts correct the profiles' errors on frequent short words.
    sparsity = max(1 - max(counts.native_total, len(words.ids)) / _SMALL_CORPUS_TOKENS, 0)
    log_odds -= sparsity * _SMALL_CORPUS_PENALTY * np.minimum(3 * inverse_lengths, 1)
    if (excess := count_other_script_excess(words, side.language)) is not None:
        np.maximum(log_odds, _OTHER_SCRIPT_LOG_ODDS * excess, out=log_odds, where=excess > 0)
    return LanguageLogOdds(word_log_odds, log_odds)


def _score_profiles(batch: Batch, side_index: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the n-gram scores of one side's word types: [forms, languages], and [forms] for the native language."""
    side = batch.sides[side_index]
    if native_columns := get_profile_columns(side.language):
        scores = score_word_types(side.words)
        return scores, scores[:, native_columns].max(axis=1)
    counts = batch.get_or_compute(look_up_unigram_counts)[side_index]
    if counts.native_total < _MIN_PROFILE_TOKENS:
        # The language gets the maximum score, so only the unigram counts are evidence against it.
        return score_word_types(side.words), np.zeros(len(side.words.forms), np.float32)
    scores, trained_scores = score_word_types_with_profile(side.words, batch.state.word_counts[side_index])
    # The closest profile and the related ones cover rare words, and a second script such as Latin for Serbian.
    totals = np.einsum("f,fl->l", counts.native, scores)
    totals[get_profile_columns(batch.langs[1 - side_index])] = -np.inf
    columns = [int(totals.argmax()), *_list_related_columns(side.language)]
    native_scores = np.maximum(trained_scores, scores[:, columns].max(axis=1))
    # A profile from little text underrates the words that it has not seen.
    return scores, np.minimum(native_scores + _TRAINED_PROFILE_BONUS, 0)


def _list_related_columns(language: str) -> list[int]:
    return [column for related in get_related_languages(language) for column in get_profile_columns(related)]


def _look_up_english_words(words: TokenizedText, lemma_candidates: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return two masks [forms]: the closed-class words, and the WordNet lemmas among `lemma_candidates` [forms]."""
    forms, lemmas = words.lowercase_forms, load_lemmas()
    is_closed_class = np.fromiter(map(CLOSED_CLASS_WORDS.__contains__, forms), np.bool_, len(forms))
    # Short lemmas are mostly abbreviations that are function words in other languages.
    candidates = np.flatnonzero(lemma_candidates & (words.form_lengths > MAX_SHORT_WORD_LENGTH)).tolist()
    is_lemma = np.zeros(len(forms), np.bool_)
    is_lemma[[form for form in candidates if forms[form] in lemmas]] = True
    return is_closed_class, is_lemma


@jit_compile()
def _convert_to_third_log_odds(
    scores: np.ndarray, native_scores: np.ndarray, discounts: np.ndarray, penalties: np.ndarray
) -> None:
    """Convert `scores`, [forms, languages], in place to discounted log odds against the native language."""
    for form in range(len(scores)):
        native_score, discount = native_scores[form], discounts[form]
        for column in range(len(penalties)):
            log_odds = scores[form, column] - native_score
            log_odds -= (max(log_odds, np.float32(0)) + np.float32(0.5)) * discount
            scores[form, column] = max(log_odds - penalties[column], _MIN_WORD_LOG_ODDS)


@jit_compile()
def _compute_token_weights(
    ids: np.ndarray,
    offsets: np.ndarray,
    is_capitalized: np.ndarray,
    after_symbol: np.ndarray,
    is_shared: np.ndarray,
    form_values: np.ndarray,
    weights: np.ndarray,
    sums: np.ndarray,
) -> None:
    """Fill the `weights` of the tokens' evidence, and each sentence's weighted sum of `form_values`.

    Names and repetitions say little about the language.
    """
    for sentence in range(len(sums)):
        total, previous_id = np.float32(0), -1
        for token in range(np.uint64(offsets[sentence]), np.uint64(offsets[sentence + 1])):
            form = np.uint64(ids[token])
            weight = _TOKEN_WEIGHTS[
                np.uint8(is_shared[token]), np.uint8(is_capitalized[form]), np.uint8(after_symbol[token])
            ]
            weights[token] = weight = weight * np.float32(ids[token] != previous_id)
            total += weight * form_values[form]
            previous_id = ids[token]
        sums[sentence] = total


def _compute_short_line_factors(side: BatchSide) -> np.ndarray:
    """Return each sentence's inverse word count, which scales the penalty for n-gram scores of a word or two.

    The factor is 0 for such a line in a non-Latin script if the language uses Latin, since that is unambiguous.
    """
    factors = 1 / np.maximum(side.words.lengths, 1).astype(np.float32)
    if uses_latin_script(side.language):
        rows = np.flatnonzero(side.words.lengths <= 2)
        lines = side.text.gather(rows)
        is_non_latin = match_masked_rows(lines, lines.str.contains(_MAYBE_NON_LATIN), _NON_LATIN_WORD)
        factors[rows[is_non_latin.to_numpy()]] = 0
    return factors
