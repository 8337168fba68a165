import random
import warnings

import pytest
from hypothesis import given
from hypothesis import strategies as st
from nltk.translate.bleu_score import sentence_bleu
from sacrebleu.metrics import BLEU

from nmt_baselines.metrics import compute_sentence_means
from nmt_baselines.significance import compare_systems

TOKEN_LISTS = st.lists(st.sampled_from("abc"), min_size=1, max_size=9)


@given(TOKEN_LISTS, TOKEN_LISTS, st.integers(1, 4))
def test_bleu_of_one_order_agrees_with_nltk(hypothesis, reference, order):
    with warnings.catch_warnings(action="ignore"):
        expected = sentence_bleu([reference], hypothesis, [float(n == order) for n in range(1, 5)])
    assert compute_sentence_means([hypothesis], [reference])[f"BLEU-{order}"] == pytest.approx(expected)


def test_rouge_is_a_mean_over_sentences():
    means = compute_sentence_means([list("acbd"), []], [list("abcdef"), list("x")])
    assert [means[f"ROUGE-1-{measure}"] for measure in "PRF"] == pytest.approx([1 / 2, 4 / 6 / 2, 0.8 / 2])
    assert [means[f"ROUGE-L-{measure}"] for measure in "PRF"] == pytest.approx([3 / 4 / 2, 3 / 6 / 2, 0.6 / 2])
    assert means["ROUGE-2-F"] == 0


def test_significance_requires_both_the_bootstrap_and_the_t_test():
    rng = random.Random(0)
    references = [" ".join(rng.choices("abcdefgh", k=12)) for _ in range(100)]

    def simulate_system(*accuracies):
        return [
            [" ".join(word if rng.random() < accuracy else "x" for word in line.split()) for line in references]
            for accuracy in accuracies
        ]

    def compare_bleu(baseline, candidate):
        return compare_systems(baseline, candidate, references, BLEU(tokenize="none"))

    baseline = simulate_system(0.7, 0.7, 0.7)
    consistent, high_variance, identical = (
        compare_bleu(baseline, simulate_system(0.8, 0.8, 0.8)),
        compare_bleu(baseline, simulate_system(0.68, 0.68, 0.99)),
        compare_bleu(baseline, baseline),
    )
    assert consistent.is_significant
    assert 0 < consistent.interval[0] < consistent.bleu_delta < consistent.interval[1]
    assert consistent.baseline_scores == pytest.approx(
        [BLEU(tokenize="none").corpus_score(lines, [references]).score for lines in baseline]
    )
    assert (high_variance.p_value < 0.05, high_variance.is_significant) == (True, False)
    assert (identical.p_value, identical.is_significant) == (1, False)
