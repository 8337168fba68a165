"""Detection of partial translations: spans of words that are in the language of the pair's other side."""

import numpy as np

from corpuskit.filters.batch import Batch
from corpuskit.filters.language_evidence import MAX_SHORT_WORD_LENGTH, identify_languages, look_up_unigram_counts
from corpuskit.language.english import FUNCTION_WORDS
from corpuskit.language.wordnet import is_content_word
from corpuskit.text.language_codes import get_base_language
from corpuskit.text.tokenization import TokenizedText

_MIN_FOREIGN_LOG_ODDS = 1.0  # above this, a word belongs to the other side's language
_MAX_NATIVE_LOG_ODDS = -1.0  # below this, it belongs to its own side's language

# Word weights in an untranslated span. Terms and loanwords are nouns, so function words are the strongest evidence.
_FUNCTION_WORD_WEIGHT, _FREQUENT_WORD_WEIGHT, _CONTENT_WORD_WEIGHT, _NEUTRAL_WORD_WEIGHT = 1.0, 0.7, 0.45, 0.2
_SENTENCE_FINAL_BONUS = 0.8
_MIN_HEADLINE_WORDS = 7
_TERM_FACTOR = 0.75  # for a span without function words
_UNSHARED_FACTOR = 0.7  # for a word that the other side lacks
_MIN_FUNCTION_WORD_FREQUENCY = 0.001  # relative to all tokens


def score_untranslated_spans(batch: Batch) -> np.ndarray:
    """Return the weight of each pair's highest-scoring span."""
    return np.maximum(_score_side_spans(batch, 0), _score_side_spans(batch, 1))


def _compute_foreign_word_weights(batch: Batch, side_index: int) -> np.ndarray:
    """Return each word type's weight [forms] in an untranslated span: 0 unless it is in the other side's language."""
    words = batch.sides[side_index].words
    log_odds = batch.get_or_compute(identify_languages)[side_index].word_types
    counts = batch.get_or_compute(look_up_unigram_counts)[side_index]
    is_frequent = counts.foreign >= _MIN_FUNCTION_WORD_FREQUENCY * counts.foreign_total
    is_foreign = log_odds > _MIN_FOREIGN_LOG_ODDS
    is_short = words.form_lengths <= MAX_SHORT_WORD_LENGTH
    is_function_word = is_short & (is_frequent | (counts.foreign_total < 1 / _MIN_FUNCTION_WORD_FREQUENCY))
    if get_base_language(batch.sides[1 - side_index].language) == "en":
        forms, candidates = words.lowercase_forms, np.flatnonzero(log_odds > 0)
        is_function_word &= counts.foreign_total >= 1 / _MIN_FUNCTION_WORD_FREQUENCY
        is_function_word[[form for form in candidates.tolist() if forms[form] in FUNCTION_WORDS]] = True
        # WordNet identifies English words whose n-grams are ambiguous.
        ambiguous = candidates[~is_short[candidates] & ~is_foreign[candidates]].tolist()
        is_foreign[[form for form in ambiguous if is_content_word(forms[form])]] = True
    letters = np.flatnonzero(is_foreign & (words.form_lengths == 1)).tolist()
    is_foreign[[form for form in letters if words.forms[form] not in ("a", "I")]] = False  # variables and initials
    content_weights = np.where(is_frequent, _FREQUENT_WORD_WEIGHT, _CONTENT_WORD_WEIGHT)
    return is_foreign * np.where(is_function_word, _FUNCTION_WORD_WEIGHT, content_weights)


def _score_side_spans(batch: Batch, side_index: int) -> np.ndarray:
    """Return the maximum weight of a span of foreign words, for sentences that also have native words."""
    words, other_words = batch.sides[side_index].words, batch.sides[1 - side_index].words
    form_weights = _compute_foreign_word_weights(batch, side_index)
    scores = np.zeros(len(batch), np.float32)
    # The arrays below cover only the tokens of sentences with at least two foreign words.
    rows = np.flatnonzero(words.sum_form_values(form_weights > 0) > 1)
    if not len(rows):
        return scores
    tokens, row_indexes = words.list_tokens(rows)
    ids, sentence_ids, is_shared = words.ids[tokens], rows[row_indexes], batch.shared_token_masks[side_index][tokens]
    is_short = words.form_lengths[ids] <= MAX_SHORT_WORD_LENGTH
    is_capitalized = words.is_capitalized[ids] & ~_mark_headlines(other_words, rows)[row_indexes]
    is_name = _mark_names(words, tokens, sentence_ids, is_capitalized, form_weights[ids] == _FUNCTION_WORD_WEIGHT)
    log_odds = batch.get_or_compute(identify_languages)[side_index].word_types
    is_native = (log_odds[ids] < _MAX_NATIVE_LOG_ODDS) & ~(is_shared & (is_short | is_name))

    weights = form_weights[ids] * np.where(is_shared, 1, _UNSHARED_FACTOR) * ~is_name
    is_function_word = (form_weights[ids] == _FUNCTION_WORD_WEIGHT) & ~is_name
    # "Of" between two content words is part of a term, as in "proof of work".
    is_content = (weights > 0) & ~is_function_word
    joins_term = (
        (ids == (words.forms.index("of") if "of" in words.forms else -1))
        & np.roll(is_content, 1)
        & np.roll(is_content, -1)
    )
    weights[joins_term], is_function_word[joins_term] = 0, False
    weights[_mark_title_connectors(is_name, is_short | is_function_word)] = 0

    span_ids = np.cumsum(is_native | (np.diff(sentence_ids, prepend=-1) > 0)) - 1
    last_tokens = np.flatnonzero(np.diff(sentence_ids, append=-1) != 0)
    last_spans = span_ids[last_tokens]
    # Even in a title-case headline, capitalized content words are names if the translation continues after them.
    weights[words.is_capitalized[ids] & ~is_function_word & ~np.isin(span_ids, last_spans, kind="table")] = 0
    is_copied = is_shared & ~is_native
    totals, copied_counts = np.bincount(span_ids, weights), np.bincount(span_ids, is_copied)
    totals += (totals > 0) * _NEUTRAL_WORD_WEIGHT * np.minimum(np.bincount(span_ids, is_copied & (weights == 0)), 3)
    totals *= (np.bincount(span_ids, weights > 0) > 1) | (copied_counts > 2)  # "the Post" is a name
    totals *= np.where(np.bincount(span_ids, is_function_word) > 0, 1, _TERM_FACTOR)
    # An unfinished translation continues in the other language to the end of the sentence.
    is_unfinished = is_shared[last_tokens] & (copied_counts[last_spans] >= 2) & (totals[last_spans] > 0)
    totals[last_spans] += _SENTENCE_FINAL_BONUS * is_unfinished
    np.maximum.at(scores, sentence_ids, totals[span_ids].astype(np.float32))
    return scores * (np.bincount(sentence_ids, is_native, len(batch)) > 0)


def _mark_headlines(words: TokenizedText, rows: np.ndarray) -> np.ndarray:
    """Return whether each of `rows` is long and has only capitalized words. Capitals then identify no name."""
    has_lowercase = words.sum_form_values(~words.is_number & ~words.is_capitalized, rows) > 0
    return ~has_lowercase & (words.sum_form_values(~words.is_number, rows) >= _MIN_HEADLINE_WORDS)


def _mark_names(
    words: TokenizedText,
    tokens: np.ndarray,
    sentence_ids: np.ndarray,
    is_name: np.ndarray,
    is_function_word: np.ndarray,
) -> np.ndarray:
    """Return `is_name` without the function words that start a sentence. Each array is [tokens]."""
    ids = words.ids[tokens]
    is_pronoun, is_acronym = np.zeros(len(tokens), np.bool_), np.zeros(len(tokens), np.bool_)
    candidates = np.flatnonzero(is_name & is_function_word)
    candidate_forms = np.array([words.forms[form] for form in ids[candidates].tolist()], np.str_)
    is_pronoun[candidates] = candidate_forms == "I"
    is_acronym[candidates] = np.strings.isupper(candidate_forms) & (np.strings.str_len(candidate_forms) > 1)
    is_short = words.form_lengths[ids] <= MAX_SHORT_WORD_LENGTH
    starts_title = _mark_title_starts(is_name, is_short & ~np.roll(is_pronoun, 1), sentence_ids)
    starts_sentence = is_function_word & (words.after_symbol[tokens] | is_pronoun) & ~is_acronym & ~starts_title
    return is_name & ~starts_sentence


def _mark_title_starts(is_name: np.ndarray, is_short: np.ndarray, sentence_ids: np.ndarray) -> np.ndarray:
    """Return whether a name follows each token, after at most two short words, as in "War of the Worlds"."""
    precedes_name = np.zeros_like(is_name)
    for distance in (3, 2, 1):
        in_sentence = np.roll(sentence_ids, -distance) == sentence_ids
        precedes_name = in_sentence & (np.roll(is_name, -distance) | (np.roll(is_short, -distance) & precedes_name))
    return precedes_name


def _mark_title_connectors(is_name: np.ndarray, is_short: np.ndarray) -> np.ndarray:
    """Return whether each token is one of at most two short words between names, as in "Lord of the Rings"."""
    padded = np.pad(is_name, 2)
    second_previous, previous, following, second_following = padded[:-4], padded[1:-3], padded[3:-1], padded[4:]
    is_first = previous & (following | (second_following & np.roll(is_short, -1)))
    return is_short & (is_first | (second_previous & following & np.roll(is_short, 1)))
