"""The test sets of the corpora that a run reads or excludes, which its new training pairs must not overlap either."""

from collections.abc import Sequence

import polars as pl

from corpuskit.corpus.read import Corpus
from corpuskit.corpus.shards import HELD_OUT_SPLITS
from corpuskit.pipeline.decision_state import load_eval_sets
from corpuskit.pipeline.stored_corpora import read_stored_pairs
from corpuskit.testsets.loading import TestSet


def load_inherited_test_sets(
    input_corpora: Sequence[Corpus], excluded_corpora: Sequence[Corpus], eval_sets: Sequence[TestSet]
) -> list[TestSet]:
    """Return the stored `--eval` sets of all corpora, except `eval_sets`, and the splits that the excluded hold out.

    The held-out splits of `input_corpora` remain splits, so they need no test set.
    """
    test_sets: list[TestSet] = []
    for corpus in (*input_corpora, *excluded_corpora):
        stored_sets = load_eval_sets(corpus.directory) or ()
        test_sets += [test_set for test_set in stored_sets if test_set not in (*eval_sets, *test_sets)]
    return test_sets + [
        _read_split(corpus, split) for corpus in excluded_corpora for split in HELD_OUT_SPLITS if split in corpus.shards
    ]


def _read_split(corpus: Corpus, split: str) -> TestSet:
    pairs = pl.concat(read_stored_pairs(path, corpus.langs, corpus.langs) for path in corpus.shards[split])
    source, target, documents = (pairs[name].to_list() for name in ("source", "target", "document"))
    return TestSet(f"{corpus.directory.resolve().name}-{split}", source, target, documents, corpus.langs)
