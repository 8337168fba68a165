import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from support.toy_corpus import prepare_dataset

from nmt_baselines.batches import BatchSampler
from nmt_baselines.bpe_dropout import MergeTable
from nmt_baselines.presets import PRESETS
from nmt_baselines.vocabulary import EOS_ID, SPECIAL_TOKENS, Vocabulary

# `ab` is only an operand, and `x` is missing, so that `xc ` cannot be split.
CODES = "#version: 0.2\na b\nab c</w>\nx c</w>\nb abc</w>\n"
VOCABULARY = Vocabulary([*SPECIAL_TOKENS, "a", "b", "c ", "abc ", "xc ", "babc "])
MERGES = MergeTable(VOCABULARY.symbols, CODES)


def sample_subwords(sentences, probability, seed=0):
    ids = np.array(VOCABULARY.encode_subwords(subword for sentence in sentences for subword in sentence), np.int32)
    lengths = np.array(list(map(len, sentences)), np.int32)
    ids, lengths = MERGES.sample_segmentation(ids, lengths, probability, np.random.default_rng(seed))
    return [[VOCABULARY.symbols[index] for index in row] for row in np.split(ids, np.cumsum(lengths))[:-1]]


@given(
    st.lists(st.lists(st.sampled_from(VOCABULARY.symbols[len(SPECIAL_TOKENS) :]), max_size=8), min_size=1, max_size=8),
    st.floats(0, 1),
    st.integers(0, 100),
)
def test_each_sentence_keeps_its_text(sentences, probability, seed):
    assert list(map("".join, sample_subwords(sentences, probability, seed))) == list(map("".join, sentences))


def test_merges_are_undone_from_the_last_with_the_given_probability():
    assert sample_subwords([["babc ", "xc "]], 1) == [["b", "a", "b", "c ", "xc "]]
    lengths = list(map(len, sample_subwords([["babc "]] * 4000, 0.3)))
    assert [lengths.count(length) / 4000 for length in (1, 2, 4)] == pytest.approx([0.7, 0.21, 0.09], abs=0.02)


def test_epochs_differ_in_segmentation_and_every_target_subword_has_a_logit(toy_directory, tmp_path):
    config = PRESETS["C_base"].with_overrides(["bpe_dropout=0.3", "target_side_only=true", "subwords=40"])
    dataset = prepare_dataset(toy_directory, tmp_path, "--set", "subwords=40")
    source, target, vocabulary = dataset.load_training_pairs(("en", "vi"), config)
    sampler = BatchSampler(source, target, config, seed=1)

    def read_targets(epoch):
        steps = range(epoch * len(sampler), (epoch + 1) * len(sampler))
        batches = [sampler.load_batch(sampler.get_rows(step), torch.device("cpu")) for step in steps]
        return sorted(row[: row.index(EOS_ID)] for batch in batches for row in batch.target_ids.tolist())

    first, second = read_targets(0), read_targets(1)
    assert first != second
    assert read_targets(0) == first
    assert sorted(map(vocabulary.decode_ids, first)) == sorted(map(vocabulary.decode_ids, second))
    assert max(map(max, first)) < vocabulary.target_size < len(vocabulary)
