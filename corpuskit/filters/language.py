"""Filters based on language identification: wrong language, partial translation, and unaccented Vietnamese."""

import re
from collections.abc import Callable
from dataclasses import replace

import numpy as np
import polars as pl

from corpuskit.corpus.schema import DocumentKind
from corpuskit.filters.batch import Batch, Filter
from corpuskit.filters.language_evidence import identify_languages
from corpuskit.filters.state import FilterState
from corpuskit.filters.untranslated_spans import score_untranslated_spans
from corpuskit.language.identification import get_profile_columns
from corpuskit.text.language_codes import get_base_language

_PRIOR_LOG_ODDS = 2.5  # nats in favor of the declared language
_SELF_TRAINING_ITERATIONS = 2
_PARTIAL_THRESHOLD = 1.75
# URLs, mail addresses, query strings, paths, identifiers and slugs have no language.
_CODE = (
    r"(?:https?:|www\.)[!-~]+|[A-Za-z0-9.-]+\.(?:com|org|net)(?-u:\b)[!-~]*"
    r"|[!-~]*[A-Za-z0-9](?:[=@_\\]|/[!-~]+/|-[A-Za-z0-9]+-)[A-Za-z0-9][!-~]*"
)
# A short quotation or parenthesis is a title or a gloss.
_QUOTATION = r'["“„«(「『《] ?(?:[^"“”„«»()「」『』《》.?! ]+ ?){1,5}[?!]? ?["”“»)」』》]'

_UNACCENTED_SYLLABLE = re.compile(r"(?:ngh?|[cgknpt]h|tr|qu|gi|[bcdghklmnrstvx])?[aeiouy]{1,3}(?:ch|n[gh]|[cmnpt])?")
_MIN_SYLLABLES = 5


def score_wrong_language(batch: Batch) -> np.ndarray:
    """Return the probability that either side is not in its declared language."""
    log_odds = _rescore_masked(
        batch, lambda pairs: np.maximum(*compute_language_log_odds(pairs)), _CODE, _PRIOR_LOG_ODDS
    )
    return (1 + np.tanh((log_odds - _PRIOR_LOG_ODDS) / 4)) / 2


def compute_language_log_odds(batch: Batch) -> list[np.ndarray]:
    """Return, for each side, the log odds [pairs] that it is not in its declared language."""
    return [log_odds.sentences for log_odds in batch.get_or_compute(identify_languages)]


def score_partial_translation(batch: Batch) -> np.ndarray:
    """Return the weight of each pair's highest-scoring span of words in the other side's language."""
    return _rescore_masked(batch, score_untranslated_spans, f"{_QUOTATION}|{_CODE}", _PARTIAL_THRESHOLD / 2)


def score_missing_accents(batch: Batch) -> np.ndarray:
    """Return the fraction of valid Vietnamese syllables in a Vietnamese side that is pure ASCII, and else 0."""
    scores = np.zeros(len(batch), np.float32)
    for side, log_odds in zip(batch.sides, batch.get_or_compute(identify_languages), strict=True):
        if get_base_language(side.language) == "vi":
            words = side.words
            is_ascii = side.text.str.len_bytes().to_numpy() == side.character_counts
            tokens, _ = words.list_tokens(np.flatnonzero(is_ascii))
            tokens = tokens[~side.is_name[tokens] & ~side.is_number[tokens]]
            forms, form_indexes = np.unique(words.ids[tokens], return_inverse=True)
            matches = [_UNACCENTED_SYLLABLE.fullmatch(words.lowercase_forms[form]) for form in forms.tolist()]
            # Many short English words match the syllable pattern.
            is_syllable = np.array(list(map(bool, matches)), np.bool_) & (log_odds.word_types[forms] < 3.5)
            rows = words.find_sentences(tokens)
            word_counts = np.bincount(rows, minlength=len(batch))
            fractions = np.bincount(rows, is_syllable[form_indexes], len(batch)) / np.maximum(word_counts, 1)
            scores = (fractions * (word_counts >= _MIN_SYLLABLES)).astype(np.float32)
    return scores


def score_untranslated_document(batch: Batch) -> pl.Series:
    """Return the fraction of each subtitle document's target characters that are copied or in the wrong language."""
    is_subtitle = batch.pairs["kind"] == DocumentKind.SUBTITLES
    if not is_subtitle.any():
        return pl.zeros(len(batch), eager=True)
    is_copy = (batch.source.hashes == batch.target.hashes).to_numpy()
    is_untranslated = is_copy | (batch.get_or_compute(score_wrong_language) > 0.5)
    lengths = batch.target.character_counts
    pairs = batch.pairs.with_columns(length=lengths, untranslated_length=lengths * is_untranslated)
    fraction = (pl.col("untranslated_length").sum() / pl.col("length").sum()).over("document")
    return pairs.select(pl.when(is_subtitle).then(fraction).otherwise(0)).to_series()


def fit_word_counts(sample: Batch) -> FilterState:
    """Count each side's words, in the sentences that are identified as its declared language.

    A language without a profile is identified by these counts, so the estimate is iterated (self-training).
    """
    state = _count_native_words(sample)
    if not all(map(get_profile_columns, sample.langs)):
        for _ in range(_SELF_TRAINING_ITERATIONS):
            state = _count_native_words(Batch(sample.pairs, sample.langs, state))
    return state


def _count_native_words(sample: Batch) -> FilterState:
    word_counts = []
    is_copy = (sample.source.hashes == sample.target.hashes).to_numpy()
    for side, log_odds in zip(sample.sides, identify_languages(sample), strict=True):
        words = side.words
        token_mask = np.repeat((log_odds.sentences < _PRIOR_LOG_ODDS) & ~is_copy, words.lengths)
        form_counts = np.bincount(words.ids[token_mask], minlength=len(words.forms)).tolist()
        counts: dict[str, int] = {}
        for form, count in zip(words.lowercase_forms, form_counts, strict=True):
            counts[form] = counts.get(form, 0) + count
        # Leave-one-out counts: one occurrence may be in the sentence that is being scored.
        word_counts.append({form: count - 1 for form, count in counts.items() if count > 1})
    return replace(sample.state, word_counts=word_counts)


def _rescore_masked(batch: Batch, score: Callable[[Batch], np.ndarray], pattern: str, min_score: float) -> np.ndarray:
    """Return `score(batch)`. Pairs above `min_score` are scored again with the matches of `pattern` removed."""
    scores = score(batch)
    rows = np.flatnonzero(scores > min_score)
    pairs = batch.pairs[rows].select("source", "target", row=rows)
    pairs = pairs.filter(pl.any_horizontal(pl.col("source", "target").str.contains(pattern)))
    if len(pairs):
        masked = pairs.with_columns(pl.col("source", "target").str.replace_all(pattern, ","))
        scores[pairs["row"].to_numpy()] = score(Batch(masked, batch.langs, batch.state))
    return scores


NO_ACCENTS = Filter(
    "no_accents", score_missing_accents, 0.7, "The fraction of Vietnamese syllables in a line without diacritics."
)
UNTRANSLATED_DOCUMENT = Filter(
    "untranslated_document", score_untranslated_document, 0.5, "The untranslated fraction of the subtitle file."
)
PARTIAL = Filter(
    "partial",
    score_partial_translation,
    _PARTIAL_THRESHOLD,
    "The weight of a span of words in the other side's language.",
)
WRONG_LANGUAGE = Filter(
    "wrong_language", score_wrong_language, 0.5, "The probability that a side is in another language."
)
