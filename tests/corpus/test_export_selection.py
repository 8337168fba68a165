"""--min-score and --top."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.grammar import generate_sentence_pairs
from support.stored_corpus import make_shard, write_corpus

from corpuskit import export
from corpuskit.corpus.export_formats import FORMATS

PAIRS = list(dict.fromkeys(generate_sentence_pairs(60)))


def export_pairs(corpus, **options):
    [path] = export(corpus, corpus.with_name("pairs.tsv"), "tsv", force=True, **options)
    return [tuple(line.split("\t")) for line in path.read_text(encoding="utf-8").splitlines()]


@pytest.mark.parametrize("format", FORMATS)
def test_only_training_pairs_are_selected(tmp_path, format):
    shards = {"train": [make_shard(PAIRS[:4], score=[0.9, 0.5, 1.0, 0.89])], "test": [make_shard(PAIRS[4:9])]}
    corpus = write_corpus(tmp_path / "corpus", shards)
    for options, train_count in [({"min_score": 0.9}, 2), ({"top": 3}, 3), ({"top": 10**30, "min_score": 0.6}, 3)]:
        counts = export(corpus, f"{tmp_path}/out/", format, force=True, **options)
        assert {path.stem: count for path, count in counts.items()} == {"train": train_count, "test": 5}


def test_top_prefers_pairs_that_are_both_certain_and_informative(tmp_path):
    uninformative = [("Thank you!", "Cảm ơn!"), ("Hey!", "Này!"), ("No, " * 30 + "no.", "Không, " * 30 + "không.")]
    scores = [1.0] * len(uninformative) + [0.97, 0.5] * 20
    corpus = write_corpus(tmp_path / "corpus", {"train": [make_shard(uninformative + PAIRS[:40], score=scores)]})
    selected = export_pairs(corpus, top=10)
    assert len(selected) == 10
    assert set(selected) <= set(PAIRS[:40:2])


def test_top_counts_the_words_of_a_script_without_spaces(tmp_path):
    pairs = [("Thanks a lot!", "谢谢！"), ("The ferry leaves the harbor at dawn.", "渡轮在黎明时分离开港口。")]
    shard = make_shard(pairs, ["en", "zh"], score=[0.99, 0.98])
    assert export_pairs(write_corpus(tmp_path / "corpus", {"train": [shard]}, langs=["en", "zh"]), top=1) == pairs[1:]


@settings(max_examples=5)
@given(scores=st.lists(st.sampled_from([0.0, 0.6, 0.9]), min_size=24, max_size=24), top=st.integers(1, 24))
def test_top_keeps_the_stored_order_and_is_independent_of_the_shards(tmp_path_factory, scores, top):
    shard = make_shard(PAIRS[:25], score=[*scores, 0.9])
    selections = []
    for frames in ([shard], list(shard.iter_slices(5))):
        corpus = write_corpus(tmp_path_factory.mktemp("top") / "corpus", {"train": frames})
        selections.append(export_pairs(corpus, top=top, min_score=0.5))
    assert selections[0] == selections[1] == sorted(selections[0], key=PAIRS.index)
    assert len(selections[0]) == min(top, 25 - scores.count(0.0))
