"""Selection of training pairs by `score`, and by a rank that also rewards information.

`score` alone favors stock phrases, which are certain but teach a model little. A sentence's information is the sum of
the inverse document frequencies of its distinct words, so repetition and boilerplate add little to it.
"""

import zlib
from collections.abc import Callable, Iterator

import numpy as np
import polars as pl

from corpuskit.corpus.read import Corpus
from corpuskit.errors import CorpuskitError
lazy from corpuskit.text.tokenization import tokenize_words

BATCH_ROWS = 20_000
_SIDES = ("source", "target")
_BUCKET_COUNT = 1 << 22  # words are counted by hash, so that memory does not grow with the vocabulary
_MIN_ERROR_PROBABILITY = 0.02  # bounds the odds, so that a score of 1 cannot outweigh a lack of information
# The weight of a sentence is a Hill function of its information: near 0 for a stock phrase, near 1 from about 20 words.
_HALF_SATURATION_NATS = 30.0  # about 9 words
_HILL_EXPONENT = 3


def select_training_pairs(corpus: Corpus, min_score: float | None, top: int | None) -> Iterator[pl.DataFrame]:
    """Yield, in stored order, the `top` highest-ranked training pairs among those that reach `min_score`.

    None disables either limit. No frame is empty. Raise CorpuskitError if no pair reaches `min_score`.
    """

    def read_candidates() -> Iterator[pl.DataFrame]:
        for batch in corpus.batches("train", BATCH_ROWS):
            yield batch if min_score is None else batch.filter(pl.col("score") >= pl.lit(min_score, pl.Float32))

    indexes = None if top is None else _find_top_indexes(read_candidates, top)
    candidate_count = 0
    for batch in read_candidates():
        start, candidate_count = candidate_count, candidate_count + len(batch)
        if indexes is not None:
            batch = batch[indexes[slice(*np.searchsorted(indexes, [start, candidate_count]))] - start]
        if len(batch):
            yield batch
    if min_score is not None and not candidate_count:
        raise CorpuskitError(f"no training pair of {corpus.directory} has a score of at least {min_score}")


def _find_top_indexes(read_candidates: Callable[[], Iterator[pl.DataFrame]], count: int) -> np.ndarray:
    """Return the sorted indexes of the `count` highest-ranked candidates. Memory is proportional to `count`."""
    idf = _compute_idf(read_candidates())
    frames = [pl.DataFrame(schema={"rank": pl.Float64, "index": pl.Int64})]
    candidate_count = buffered_count = 0

    def select_top() -> pl.DataFrame:
        return pl.concat(frames).top_k(min(count, buffered_count), by=["rank", "index"], reverse=[False, True])

    for batch in read_candidates():
        indexes = np.arange(candidate_count, candidate_count + len(batch))
        frames.append(pl.DataFrame({"rank": _compute_ranks(batch, idf), "index": indexes}))
        candidate_count += len(batch)
        buffered_count += len(batch)
        if buffered_count > 2 * count:
            frames, buffered_count = [select_top()], count
    return select_top()["index"].sort().to_numpy()


def _compute_idf(batches: Iterator[pl.DataFrame]) -> np.ndarray:
    """Return the inverse document frequencies in nats, [sides, buckets], where a document is a sentence."""
    frequencies, pair_count = np.zeros((len(_SIDES), _BUCKET_COUNT), np.uint32), 0
    for batch in batches:
        pair_count += len(batch)
        for side, side_frequencies in zip(_SIDES, frequencies, strict=True):
            np.add.at(side_frequencies, _list_distinct_words(batch[side])[1], np.uint32(1))
    return np.log(np.float32(pair_count + 1) / np.maximum(frequencies, 1, dtype=np.float32))


def _compute_ranks(batch: pl.DataFrame, idf: np.ndarray) -> np.ndarray:
    """Return the odds of `score` times a saturating function of the less informative side's information."""
    information = np.full(len(batch), np.inf)
    for side, side_idf in zip(_SIDES, idf, strict=True):
        rows, buckets = _list_distinct_words(batch[side])
        information = np.minimum(information, np.bincount(rows, side_idf[buckets], len(batch)))
    scores = batch["score"].fill_nan(0).fill_null(0).to_numpy()
    ratios = (information / _HALF_SATURATION_NATS) ** _HILL_EXPONENT
    return scores / (1 - scores + _MIN_ERROR_PROBABILITY) * ratios / (1 + ratios)


def _list_distinct_words(sentences: pl.Series) -> tuple[np.ndarray, np.ndarray]:
    """Return the row and the hash bucket of each sentence's distinct words, ignoring case."""
    text = tokenize_words(sentences)
    buckets = np.array([zlib.crc32(form.encode()) for form in text.lowercase_forms], np.int64) % _BUCKET_COUNT
    keys = pl.Series(text.sentence_ids.astype(np.int64) * _BUCKET_COUNT + buckets[text.ids]).unique(maintain_order=True)
    return np.divmod(keys.to_numpy(), _BUCKET_COUNT)
