import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from nmt_baselines.config import DecodingConfig
from nmt_baselines.models.base import LOGIT_BLOCK_SIZE, DecoderState, Model
from nmt_baselines.search import _select_top_candidates, run_beam_search
from nmt_baselines.translator import _split_long_line
from nmt_baselines.vocabulary import BOS_ID, EOS_ID

A, B, C = EOS_ID + 1, EOS_ID + 2, EOS_ID + 3


class BigramModel(Model):
    """The next token's probability depends only on the previous token."""

    def __init__(self, probabilities):
        super().__init__()
        self.table = torch.full((C + 1, C + 1), 1e-9)
        for previous, next_probabilities in probabilities.items():
            self.table[previous, list(next_probabilities)] = torch.tensor(list(next_probabilities.values()))

    def encode(self, source_ids):
        return DecoderState({})

    def decode(self, decoder_input_ids, state):
        return self.table[decoder_input_ids].log(), state

    def get_output_layer(self):
        return torch.eye(C + 1), None


def search_bigram_model(probabilities, *decoding):
    return run_beam_search(BigramModel(probabilities), torch.tensor([[A, A, EOS_ID]]), DecodingConfig(*decoding))[0]


def test_beam_search_finds_a_hypothesis_that_greedy_decoding_misses():
    table = {BOS_ID: {A: 0.6, B: 0.4}, A: {EOS_ID: 0.4, B: 0.3, C: 0.3}, B: {EOS_ID: 1.0}, C: {EOS_ID: 1.0}}
    assert search_bigram_model(table, 1).ids == [A]
    assert search_bigram_model(table, 2).ids == [B]
    # B starts log(0.6 / 0.4) = 0.405 behind A.
    assert [search_bigram_model(table, 2, "f1", 0, threshold).ids for threshold in (0.3, 0.5)] == [[A], [B]]


@pytest.mark.parametrize(
    ("penalty", "alpha", "expected_ids"), [("f1", 0, [A]), ("f1", 1, [A]), ("f1", 3, [B, C]), ("f2", 1, [B, C])]
)
def test_a_length_penalty_lets_a_longer_hypothesis_win_after_a_shorter_one_has_finished(penalty, alpha, expected_ids):
    # log 0.55 = -0.598 and log 0.45 = -0.799, a ratio of 1.336; f1's ratio is (8/7)^α, and f2's is (3/2)^α.
    table = {BOS_ID: {A: 0.55, B: 0.45}, A: {EOS_ID: 1.0}, B: {C: 1.0}, C: {EOS_ID: 1.0}}
    assert search_bigram_model(table, 2, penalty, alpha).ids == expected_ids


def test_output_is_never_empty_and_truncation_is_flagged():
    assert search_bigram_model({BOS_ID: {EOS_ID: 0.9, A: 0.1}, A: {EOS_ID: 1.0}}, 100)[::2] == ([A], False)
    assert search_bigram_model({BOS_ID: {A: 1.0}, A: {A: 1.0}}, 1)[::2] == ([A] * 14, True)


@given(st.integers(1, 4), st.integers(1, 6), st.integers(1, 80), st.integers(0, 1000))
def test_blockwise_top_k_equals_a_full_sort(parent_count, block_count, beam, seed):
    rng = torch.Generator().manual_seed(seed)
    scores = torch.randn(3, parent_count, generator=rng)
    log_probabilities = torch.randn(3, parent_count, block_count * LOGIT_BLOCK_SIZE, generator=rng)
    totals = scores[..., None] + log_probabilities
    rows = torch.arange(3 * parent_count).view(3, parent_count)
    top_scores, top_rows, tokens = _select_top_candidates(scores, rows, log_probabilities.flatten(0, 1), beam)
    assert torch.equal(top_scores, totals.flatten(1).sort(descending=True).values[:, :beam])
    assert torch.equal(top_scores, totals.flatten(0, 1)[top_rows, tokens])


@given(st.lists(st.sampled_from(["word ", "sub", ", ", ". ", "? "]), max_size=60), st.integers(3, 20))
def test_long_line_is_split_losslessly_into_short_segments(subwords, max_length):
    segments = list(_split_long_line(subwords, max_length))
    assert [subword for segment in segments for subword in segment] == subwords
    assert all(0 < len(segment) <= max_length for segment in segments)
    assert len(subwords) > max_length or len(segments) <= 1
