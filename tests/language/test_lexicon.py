"""The lexicon's numba kernels, compared with direct evaluations of their definitions."""

import math
from collections import Counter
from itertools import product

import numpy as np
import polars as pl
import pytest

from corpuskit.language import expectation_step, lexicon
from corpuskit.language.lexicon import FOLD_COUNT, MAX_TOKENS, assign_folds, load_lexicon, train_lexicon
from corpuskit.text.tokenization import tokenize_words

# The kernel quantizes distances, and rounding at a bin boundary can select the adjacent bin, whose prior differs by 1%.
TOLERANCE = 0.012


def generate_bitext(seed, pair_count=60):
    """Return tokenized sides in which the word N usually translates to N + 100, with repeats and empty sentences."""
    rng = np.random.default_rng(seed)
    sources = [rng.zipf(1.4, rng.integers(9)) % 25 for _ in range(pair_count)]
    targets = [rng.permutation([*words[rng.random(len(words)) < 0.8], *rng.integers(25, size=2)]) for words in sources]
    targets[0] = np.array([], int)
    return tokenize_numbers(sources), tokenize_numbers(words + 100 for words in targets)


def tokenize_numbers(sentences):
    return tokenize_words(pl.Series([" ".join(map(str, words)) for words in sentences]))


def list_token_indices(words, sentence):
    return range(words.offsets[sentence], words.offsets[sentence + 1])


def run_brute_force_e_step(source, target, link_counts, folds):
    """Return both sides' token probabilities, and expected counts by (fold, source ID, target ID)."""
    source_probabilities, target_probabilities = (side.probabilities.astype(float) for side in (source, target))
    expected_counts = Counter()
    for pair, fold in enumerate(folds):
        source_tokens, target_tokens = (list_token_indices(side, pair)[:MAX_TOKENS] for side in (source, target))
        forward, backward = {}, {}
        for (source_position, i), (target_position, j) in product(enumerate(source_tokens), enumerate(target_tokens)):
            if link_count := link_counts[fold].get((source.ids[i], target.ids[j])):
                distance = (source_position + 0.5) / len(source_tokens) - (target_position + 0.5) / len(target_tokens)
                prior = expectation_step._DIAGONAL_PRIOR[int(abs(distance) * expectation_step._PRIOR_BINS)]
                forward[i, j] = prior / len(source_tokens) * link_count / source.word_counts[i]
                backward[i, j] = prior / len(target_tokens) * link_count / target.word_counts[j]
                target_probabilities[j] += forward[i, j]
                source_probabilities[i] += backward[i, j]
        for i, j in forward:
            posteriors = forward[i, j] / target_probabilities[j], backward[i, j] / source_probabilities[i]
            expected_counts[fold, source.ids[i], target.ids[j]] += math.sqrt(math.prod(posteriors))
    return source_probabilities, target_probabilities, expected_counts


def check_e_step(source, target, seed, collect_counts):
    rng = np.random.default_rng(seed)
    entries = [entry for entry in product(range(len(source.forms)), range(len(target.forms))) if rng.random() < 0.3]
    entry_sources, entry_targets = np.array(entries, np.int32).T.copy()
    link_counts = rng.uniform(0.1, 3, (FOLD_COUNT, len(entries))).astype(np.float32)
    folds = rng.integers(FOLD_COUNT, size=len(source))
    word_counts = [np.bincount(words.ids)[words.ids].astype(np.float32) for words in (source, target)]
    sides = [
        expectation_step.Side(words.ids.astype(np.int32), words.offsets, counts, counts * (0.15 / len(counts)))
        for words, counts in zip((source, target), word_counts, strict=True)
    ]
    counts_by_entry = [dict(zip(entries, row, strict=True)) for row in link_counts]
    *probabilities, expected_counts = run_brute_force_e_step(*sides, counts_by_entry, folds)

    counts = []
    for fold, row in enumerate(link_counts):
        sizes = len(source.forms), len(target.forms)
        table = expectation_step.build_link_table(entry_sources, entry_targets, row, *sizes)
        pairs = np.flatnonzero(folds == fold)
        counts.append(expectation_step.run_expectation_step(sides, table, pairs, MAX_TOKENS, collect_counts))

    for side, expected in zip(sides, probabilities, strict=True):
        np.testing.assert_allclose(side.probabilities, expected, rtol=TOLERANCE)
    for fold, row in enumerate(counts):
        expected = [expected_counts[fold, *entry] for entry in entries if collect_counts]
        np.testing.assert_allclose(row, expected, rtol=TOLERANCE)


@pytest.mark.parametrize("collect_counts", [True, False])
@pytest.mark.parametrize("seed", range(3))
def test_e_step_matches_brute_force(seed, collect_counts):
    check_e_step(*generate_bitext(seed), seed, collect_counts)


def test_e_step_ignores_tokens_beyond_the_limit():
    long_sentence, short_sentence = np.arange(MAX_TOKENS + 20) % 30, np.arange(7)
    source, target = [long_sentence, short_sentence], [short_sentence, long_sentence]
    check_e_step(tokenize_numbers(source), tokenize_numbers(target), seed=0, collect_counts=True)


@pytest.mark.parametrize("seed", range(3))
def test_cooccurrence_counts_match_brute_force(seed):
    source, target = generate_bitext(seed)
    source_counts, target_counts = np.bincount(source.ids), np.bincount(target.ids)
    cooccurrences = np.zeros((len(source_counts), len(target_counts)))
    for pair in range(len(source)):
        for i, j in product(list_token_indices(source, pair), list_token_indices(target, pair)):
            cooccurrences[source.ids[i], target.ids[j]] += 1
    chance_counts = np.outer(cooccurrences.sum(axis=1), target_counts / target_counts.sum())
    association = (cooccurrences - chance_counts) / np.sqrt(np.outer(source_counts, target_counts))
    expected = np.where(association >= lexicon._MIN_ASSOCIATION, cooccurrences, 0)

    sides = (lexicon._Sentences(words.ids.astype(np.int32), words.lengths) for words in (source, target))
    entry_sources, entry_targets, counts = lexicon._count_cooccurrences(*sides, target_counts.astype(np.float32))

    assert 0 < len(counts) == np.count_nonzero(expected) < np.count_nonzero(cooccurrences)
    np.testing.assert_array_equal(counts, expected[entry_sources, entry_targets])
    assert (np.diff(entry_sources) >= 0).all()


def test_training_recovers_translations_and_survives_serialization(tmp_path):
    source, target = generate_bitext(seed=0, pair_count=1500)
    trained = train_lexicon(source, target)
    trained.save(tmp_path / "lexicon.npz")
    loaded = load_lexicon(tmp_path / "lexicon.npz")

    entries = sorted(zip(*loaded.translation_table, strict=True), key=lambda entry: entry[2])
    best = {
        int(loaded.source.stems[source_id]): int(loaded.target.stems[target_id]) for source_id, target_id, _ in entries
    }
    assert best == {word: word + 100 for word in range(25)}
    np.testing.assert_array_equal(
        *(model.compute_evidence(source, target)[1].likelihood_ratios for model in (trained, loaded))
    )


def test_words_of_a_single_fold_get_no_evidence_from_it():
    source, target = tokenize_numbers([[1, 2]] * 5 + [[3]] * 5), tokenize_numbers([[7, 8]] * 5 + [[9]] * 5)
    assert len(set(assign_folds(source))) == 2
    for evidence in train_lexicon(source, target).compute_evidence(source, target):
        assert not evidence.likelihood_ratios.any() and not evidence.word_counts.any()


def test_a_cross_fitted_lexicon_scores_a_pair_as_if_it_were_unseen():
    rng = np.random.default_rng(0)
    sentences = [[" ".join(rng.choice(list("abcdefghij"), 4)) for _ in range(300)] for _ in range(2)]
    source, target = (tokenize_words(pl.Series(side)) for side in sentences)
    is_held_out = lexicon.assign_folds(source) % 3 == 0
    changed_target = tokenize_words(pl.Series(np.where(is_held_out, "a a b b", sentences[1])))
    first, second = (
        train_lexicon(source, side, model_count=3).compute_evidence(source, target)[0]
        for side in (target, changed_target)
    )
    tokens = np.repeat(is_held_out, source.lengths)
    assert first.likelihood_ratios[tokens] == pytest.approx(second.likelihood_ratios[tokens], rel=1e-4)
    assert first.likelihood_ratios[~tokens] != pytest.approx(second.likelihood_ratios[~tokens], rel=1e-4)
