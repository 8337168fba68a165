"""Language-independent features of the noise in real corpora: one template with other names, added clauses, copies."""

import numpy as np

from corpuskit.filters import heuristics, language
from corpuskit.filters.adequacy import compute_similarities, predict_adequacy
from corpuskit.filters.batch import Batch, BatchSide
from corpuskit.filters.features import TokenScores, extract_lexical_features, score_tokens
from corpuskit.filters.numbers import NumberMatches, has_converted_number, match_numbers
from corpuskit.filters.punctuation import INNER_MARKS, SYMBOLS, classify_boundaries, count_marks
from corpuskit.filters.similarity import FEATURE_NAMES, compute_word_cosines
from corpuskit.jit import jit_compile

_LEXICAL_FEATURES = (
    "mean_log_ratio",
    "negative_log_ratio",
    "coverage",
    "expected_word_coverage",
    "unmatched_name_count",
)
_TOKEN_FEATURES = (
    "longest_gap", "leading_gap", "trailing_gap", "unmatched_capitalized", "unmatched_unknown", "copied_words",
    "copied_lowercase_words", "unexplained_numbers",
)  # fmt: skip
_COUNT_FEATURES = [0, 1, 2, 7]  # the indexes of the _TOKEN_FEATURES that are logarithms of counts
_WORD_FEATURES = ("fraction", "inexact_fraction", "mass", "capitalized_mass", "capitalized_fraction", "run", "cosine")
_UNRELATED_WORD_COSINE, _TRANSLATED_WORD_COSINE = 0.2, 0.55
_RUN_DECAY = 0.35  # of a word's weight; a run grows while its words are less explained than this


def extract_quality_features(batch: Batch) -> dict[str, np.ndarray]:
    """Return named [pairs] features. Those of a side enter as the lower and the higher of the two sides' values."""
    adequacy = batch.get_or_compute(predict_adequacy)
    numbers = batch.get_or_compute(match_numbers)
    sides = [
        {name: lexical[name] for name in _LEXICAL_FEATURES}
        | _summarize_tokens(side, scores, is_shared, side_numbers)
        | {
            "foreign_log_odds": np.clip(log_odds / np.maximum(side.words.lengths, 1), -3, 3),
            "unmatched_number_fraction": side_numbers.unmatched_counts / np.maximum(side_numbers.counts, 1),
        }
        for side, lexical, scores, is_shared, side_numbers, log_odds in zip(
            batch.sides,
            batch.get_or_compute(extract_lexical_features),
            batch.get_or_compute(score_tokens),
            batch.shared_token_masks,
            numbers,
            language.compute_language_log_odds(batch),
            strict=True,
        )
    ]
    is_converted = np.zeros(len(batch), np.bool_)
    rows = np.flatnonzero(numbers[0].unmatched_counts + numbers[1].unmatched_counts)
    is_converted[rows] = has_converted_number(batch, rows)
    source_boundaries, target_boundaries = batch.get_or_compute(classify_boundaries)
    mark_counts = batch.get_or_compute(count_marks)
    symbol_counts = mark_counts[SYMBOLS]
    features = {
        "unrelated_log_ratio": np.clip(adequacy.unrelated_log_ratios, -12, 6),
        "truncated_log_ratio": np.clip(adequacy.truncated_log_ratios, -12, 6),
        "wrong_language": batch.get_or_compute(language.WRONG_LANGUAGE.score),
        "number_conflict": (numbers[0].unmatched_counts > 0) & (numbers[1].unmatched_counts > 0) & ~is_converted,
        "log_length": np.log(batch.source.character_counts + batch.target.character_counts + 10),
        "length_z_score": np.minimum(batch.get_or_compute(heuristics.score_length_ratio), 6),
        "non_text": batch.get_or_compute(heuristics.score_non_text),
        "partial": np.minimum(batch.get_or_compute(language.PARTIAL.score), 3),
        "converted_number": is_converted,
        "has_final_mark": ~source_boundaries[4] & ~target_boundaries[4],
        "final_mark_mismatch": source_boundaries[4] != target_boundaries[4],
        "ellipsis_mismatch": source_boundaries[5] != target_boundaries[5],
        "initial_case_mismatch": source_boundaries[6] != target_boundaries[6],
        "symbol_difference": np.log1p(np.abs(symbol_counts[0] - symbol_counts[1])),
    }
    for name, (source, target) in zip(("comma", "sentence", "bracket"), mark_counts[INNER_MARKS], strict=True):
        features[f"{name}_difference"] = np.log1p(np.abs(source - target))
    surplus_digits = _count_digits(batch.source, numbers[0]) - _count_digits(batch.target, numbers[1])
    for side_features, sign in zip(sides, (1, -1), strict=True):
        side_features["surplus_digits"] = np.log1p(np.maximum(sign * surplus_digits, 0).sum(axis=0), dtype=np.float32)
    features |= _combine_sides(*sides)
    # One number weighs more in a short pair.
    features["number_length_product"] = features["max_unmatched_number_fraction"] * (features["log_length"] - 5)
    return features


def extract_embedding_features(batch: Batch) -> dict[str, np.ndarray]:
    """Return named [pairs] features from the embedding model; zeros for the pairs that it does not score."""
    assert batch.state.similarity is not None
    rows, similarities = batch.get_or_compute(compute_similarities)
    columns = np.zeros((len(FEATURE_NAMES), len(batch)), np.float32)
    columns[:, rows] = similarities.T
    features = {f"similarity_{name}": column for name, column in zip(FEATURE_NAMES, columns, strict=True)}
    if (model := batch.state.similarity.model).is_static:  # an encoder's token vectors already reflect whole words
        cosines = compute_word_cosines(model, batch.source.words, batch.target.words)
        features |= _combine_sides(*(_summarize_words(batch, index, cosines[index]) for index in range(2)))
    return features


def _combine_sides(source: dict[str, np.ndarray], target: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    bounds = {"min": np.minimum, "max": np.maximum}
    return {
        f"{bound}_{name}": select(source[name], target[name]) for name in source for bound, select in bounds.items()
    }


def _count_digits(side: BatchSide, numbers: NumberMatches) -> np.ndarray:
    """Return [9, pairs]: the counts of the digits 1 to 9, outside numbers that were matched in another notation."""
    tokens = np.flatnonzero(side.is_number & ~numbers.is_equivalent)
    forms, inverse = np.unique(side.words.ids[tokens], return_inverse=True)
    numerals = np.array([side.words.stems[form][:20] for form in forms.tolist()], np.str_)
    rows, pair_count = side.words.find_sentences(tokens), len(side.words)
    return np.array(
        [np.bincount(rows, np.strings.count(numerals, digit)[inverse], pair_count) for digit in "123456789"]
    )


def _summarize_words(batch: Batch, side_index: int, cosines: np.ndarray) -> dict[str, np.ndarray]:
    """Summarize the words of one side that neither a copy, nor the lexicon, nor their best `cosines` explain."""
    words = batch.sides[side_index].words
    sum_tokens = words.sum_by_sentence
    weights = (np.minimum(words.form_lengths, 8) / 6 * ~words.is_number)[words.ids]  # function words are short
    is_inexact = ~batch.shared_token_masks[side_index] & ~batch.get_or_compute(match_numbers)[side_index].is_equivalent
    masses = weights * is_inexact * np.interp(cosines, (_UNRELATED_WORD_COSINE, _TRANSLATED_WORD_COSINE), (1, 0))
    masses *= np.clip(1 - batch.get_or_compute(score_tokens)[side_index].log_ratios / 2, 0, 1)
    mass, capitalized_mass = sum_tokens(masses), sum_tokens(masses * words.is_capitalized[words.ids])
    weight, inexact_weight = sum_tokens(weights) + 0.5, sum_tokens(weights * is_inexact) + 1
    values = (
        mass / weight,
        mass / inexact_weight,
        np.sqrt(mass),
        np.sqrt(capitalized_mass),
        capitalized_mass / weight,
        np.sqrt(_find_max_subarray_sums(masses - _RUN_DECAY * weights, words.offsets)),
        (sum_tokens(cosines * weights * is_inexact) + 0.5) / inexact_weight,
    )
    return {f"word_{name}": value for name, value in zip(_WORD_FEATURES, values, strict=True)}


@jit_compile()
def _find_max_subarray_sums(values: np.ndarray, offsets: np.ndarray) -> np.ndarray:
    """Run Kadane's algorithm on each sentence's token `values`."""
    sums = np.zeros(len(offsets) - 1, np.float32)
    for sentence in range(len(sums)):
        running_sum = 0.0
        for token in range(offsets[sentence], offsets[sentence + 1]):
            running_sum = max(running_sum + values[token], 0.0)
            sums[sentence] = max(sums[sentence], running_sum)
    return sums


def _summarize_tokens(
    side: BatchSide, scores: TokenScores, is_shared: np.ndarray, numbers: NumberMatches
) -> dict[str, np.ndarray]:
    words = side.words
    features = np.zeros((len(_TOKEN_FEATURES), len(words)), np.float32)
    _accumulate_token_features(
        words.ids, words.offsets, words.is_capitalized, words.is_number, is_shared, numbers.is_unmatched,
        scores.log_ratios, scores.link_probabilities, features,
    )  # fmt: skip
    features[_COUNT_FEATURES] = np.log1p(features[_COUNT_FEATURES])
    return dict(zip(_TOKEN_FEATURES, features, strict=True))


@jit_compile()
def _accumulate_token_features(
    ids: np.ndarray,
    offsets: np.ndarray,
    is_capitalized: np.ndarray,
    is_number: np.ndarray,
    is_shared: np.ndarray,
    is_unmatched_number: np.ndarray,
    log_ratios: np.ndarray,
    link_probabilities: np.ndarray,
    features: np.ndarray,
) -> None:
    """Fill `features`, [_TOKEN_FEATURES, sentences]. A gap is a run of tokens that the other side does not explain."""
    for sentence in range(len(offsets) - 1):
        start, end = offsets[sentence], offsets[sentence + 1]
        gap = leading_gap = longest_gap = capitalized = unknown = copied = copied_lowercase = numbers = 0
        for position in range(end - start):
            token = np.uint64(start + position)
            form = np.uint64(ids[token])
            is_gap = not is_shared[token] | (log_ratios[token] > 1)
            is_copied_word = is_shared[token] & ~is_number[form]
            copied += is_copied_word
            copied_lowercase += is_copied_word & ~is_capitalized[form]
            gap = (gap + 1) * is_gap
            leading_gap += gap > position
            longest_gap = max(longest_gap, gap)
            capitalized += is_gap & is_capitalized[form] & (position > 0)
            unknown += is_gap & (link_probabilities[token] < 0.2)
            numbers += is_gap & is_unmatched_number[token]
        length = max(end - start, 1)
        features[0, sentence] = longest_gap
        features[1, sentence] = leading_gap
        features[2, sentence] = gap
        features[3, sentence] = capitalized / length
        features[4, sentence] = unknown / length
        features[5, sentence] = copied / length
        features[6, sentence] = copied_lowercase / length
        features[7, sentence] = numbers
