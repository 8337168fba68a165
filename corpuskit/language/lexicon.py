"""A bilingual lexicon trained on sentence pairs without supervision.

The model is IBM model 1 with a diagonal alignment prior, trained by EM. Both directions are trained jointly by
agreement: a link's expected count is the geometric mean of its two posteriors. A rare word would overfit the pairs that
contain it, so the model is cross-fitted: pairs are assigned to folds by their source words, and each pair is scored
with the counts of other folds.
"""

import json
import zlib
from dataclasses import dataclass
from functools import cached_property, lru_cache
from pathlib import Path
from typing import NamedTuple

import numpy as np

from corpuskit.jit import jit_compile
from corpuskit.language.expectation_step import LinkTable, Side, build_link_table, run_expectation_step
from corpuskit.text.factorize import StringIndex, factorize_strings
from corpuskit.text.tokenization import TokenizedText

FOLD_COUNT = 12
MAX_TOKENS = 400  # per side; later tokens are ignored, since the cost grows with the product of the two lengths
_MIN_LINK_COUNTS = (0, 0.02, 0.08)  # per EM iteration: entries with a lower count are pruned before it
_MIN_ASSOCIATION = 0.04  # co-occurrences above chance, divided by the geometric mean of the two word counts
_NULL_ALIGNMENT_PRIOR = 0.15


@dataclass(frozen=True)
class Vocabulary:
    """The stems of one language. The ID `len(stems)` represents out-of-vocabulary stems."""

    stems: list[str]
    counts: np.ndarray  # [groups, stems + 1]: occurrences outside each group of folds

    @cached_property
    def _index(self) -> StringIndex:
        return StringIndex(self.stems)

    def get_ids(self, stems: list[str]) -> np.ndarray:
        return self._index.find_indexes(stems).astype(np.int32)


@dataclass(frozen=True)
class TokenEvidence:
    """Out-of-fold statistics for the tokens of one side, given the other side of each pair."""

    likelihood_ratios: np.ndarray  # [tokens]: the likelihood ratio P(token | other side) / P(token)
    word_counts: np.ndarray  # [tokens]: the stem's count in the training data
    aligned_counts: np.ndarray  # [tokens]: the expected number of those occurrences that were aligned


@dataclass(frozen=True)
class Lexicon:
    """A sparse table of link counts. An entry is a pair of a source stem and a target stem."""

    source: Vocabulary
    target: Vocabulary
    source_ids: np.ndarray  # [entries], ascending
    target_ids: np.ndarray  # [entries]
    link_counts: np.ndarray  # [groups, entries]: expected counts outside each group of folds

    @property
    def group_count(self) -> int:
        """Folds that are congruent modulo this number form a group."""
        return len(self.link_counts)

    def compute_evidence(self, source: TokenizedText, target: TokenizedText) -> tuple[TokenEvidence, TokenEvidence]:
        """Score the source tokens and the target tokens of the sentence pairs (`source[i]`, `target[i]`)."""
        groups = assign_folds(source) % self.group_count
        sides, evidence, totals = [], [], []
        for words, vocabulary, aligned_counts in zip(
            (source, target), (self.source, self.target), self._aligned_counts, strict=True
        ):
            ids = np.empty(len(words.ids), np.int32)
            evidence.append(TokenEvidence(*np.zeros((3, len(ids)), np.float32)))
            _gather_token_counts(
                words.ids, words.offsets, groups, vocabulary.get_ids(words.stems), vocabulary.counts, aligned_counts,
                ids, evidence[-1].word_counts, evidence[-1].aligned_counts,
            )  # fmt: skip
            sides.append(Side(ids, words.offsets, evidence[-1].word_counts + 1, evidence[-1].likelihood_ratios))
            totals.append(np.float32(vocabulary.counts.sum() / self.group_count))
        for group, table in enumerate(self._link_tables):
            run_expectation_step(sides, table, np.flatnonzero(groups == group), MAX_TOKENS, collect_counts=False)
        for side, total in zip(sides, totals, strict=True):
            np.divide(side.probabilities, side.word_counts, out=side.probabilities)
            np.multiply(side.probabilities, total, out=side.probabilities)
        return evidence[0], evidence[1]

    def __reduce__(self) -> tuple[type[Lexicon], tuple]:
        """Pickle the fields without the cached properties."""
        return Lexicon, (self.source, self.target, self.source_ids, self.target_ids, self.link_counts)

    def save(self, path: Path) -> None:
        """Write an .npz file for `load_lexicon`."""
        np.savez(
            path,
            stems=np.frombuffer(json.dumps([self.source.stems, self.target.stems]).encode(), np.uint8),
            source_counts=self.source.counts,
            target_counts=self.target.counts,
            source_ids=self.source_ids,
            target_ids=self.target_ids,
            link_counts=self.link_counts,
        )

    @cached_property
    def translation_table(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Source IDs, target IDs and association scores in [0, 1] of the entries supported by more than one fold."""
        link_counts = self.link_counts.min(axis=0)
        source_counts = self.source.counts.max(axis=0)[self.source_ids]
        target_counts = self.target.counts.max(axis=0)[self.target_ids]
        scores = link_counts / (np.sqrt(source_counts * target_counts) + 0.5)
        is_reliable = (link_counts > 0.25) & (scores > 0.04)
        return self.source_ids[is_reliable], self.target_ids[is_reliable], scores[is_reliable]

    @cached_property
    def _link_tables(self) -> list[LinkTable]:
        """The entries that have a count, for each group."""
        sizes = len(self.source.stems) + 1, len(self.target.stems) + 1
        return [
            build_link_table(self.source_ids[counts > 0], self.target_ids[counts > 0], counts[counts > 0], *sizes)
            for counts in self.link_counts
        ]

    @cached_property
    def _aligned_counts(self) -> list[np.ndarray]:
        """The source and target marginals of `link_counts`, each [groups, stems + 1]."""
        return [
            np.array([np.bincount(ids, counts, len(vocabulary.stems) + 1) for counts in self.link_counts], np.float32)
            for ids, vocabulary in ((self.source_ids, self.source), (self.target_ids, self.target))
        ]


@lru_cache(maxsize=1)
def load_lexicon(path: Path) -> Lexicon:
    """Read a file written by `Lexicon.save`. The last result is cached by `path`."""
    with np.load(path) as arrays:
        source_stems, target_stems = json.loads(arrays["stems"].tobytes())
        source = Vocabulary(source_stems, arrays["source_counts"])
        target = Vocabulary(target_stems, arrays["target_counts"])
        return Lexicon(source, target, arrays["source_ids"], arrays["target_ids"], arrays["link_counts"])


def assign_folds(source: TokenizedText) -> np.ndarray:
    """Return each sentence's fold, [sentences]. It depends only on the stems, not on the batch or the release."""
    checksums = np.fromiter(map(zlib.crc32, map(str.encode, source.stems)), np.int64, len(source.forms))
    return source.sum_form_values(checksums % FOLD_COUNT).astype(np.int32) % FOLD_COUNT


def train_lexicon(source: TokenizedText, target: TokenizedText, model_count: int = 1) -> Lexicon:
    """Train on the sentence pairs (`source[i]`, `target[i]`). `model_count` is a divisor of FOLD_COUNT.

    With 1, EM runs once and each fold's counts are subtracted afterwards. A pair then still influences which entries
    survive pruning, so it scores better than an unseen pair. With more, the folds form `model_count` groups, and each
    group gets the counts of an EM run that never saw it.
    """
    folds = assign_folds(source)
    group_count = model_count if model_count > 1 else FOLD_COUNT
    source_vocabulary, source_ids = _build_vocabulary(source, folds, group_count)
    target_vocabulary, target_ids = _build_vocabulary(target, folds, group_count)
    if model_count == 1:
        partitions = [np.flatnonzero(folds == fold) for fold in range(FOLD_COUNT)]
        entry_sources, entry_targets, fold_counts = _run_em(
            _Sentences(source_ids, source.lengths), _Sentences(target_ids, target.lengths), partitions
        )
        link_counts = fold_counts.sum(axis=0) - fold_counts
        return Lexicon(source_vocabulary, target_vocabulary, entry_sources, entry_targets, link_counts)

    keys, counts = [], []
    for group in range(model_count):
        is_training = folds % model_count != group
        source_sentences, target_sentences = (
            _Sentences(ids[np.repeat(is_training, words.lengths)], words.lengths[is_training])
            for words, ids in ((source, source_ids), (target, target_ids))
        )
        entry_sources, entry_targets, [group_counts] = _run_em(source_sentences, target_sentences)
        keys.append(entry_sources.astype(np.int64) << 32 | entry_targets)
        counts.append(group_counts)
    entries, indexes = np.unique(np.concatenate(keys), return_inverse=True)
    link_counts = np.zeros((model_count, len(entries)), np.float32)
    link_counts[np.repeat(np.arange(model_count), list(map(len, keys))), indexes] = np.concatenate(counts)
    entry_sources, entry_targets = (entries >> 32).astype(np.int32), (entries & 0xFFFFFFFF).astype(np.int32)
    return Lexicon(source_vocabulary, target_vocabulary, entry_sources, entry_targets, link_counts)


class _Sentences(NamedTuple):
    ids: np.ndarray  # [tokens]: stem IDs
    lengths: np.ndarray  # [sentences]

    @property
    def offsets(self) -> np.ndarray:
        return np.append(0, np.cumsum(self.lengths))


def _run_em(
    source: _Sentences, target: _Sentences, partitions: list[np.ndarray] | None = None
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the entries' source IDs and target IDs, and their expected counts, [partitions, entries].

    `partitions` are arrays of sentence indexes. By default, there is one with all sentences.
    """
    source_counts, target_counts = (np.bincount(side.ids).astype(np.float32) for side in (source, target))
    entry_sources, entry_targets, cooccurrences = _count_cooccurrences(source, target, target_counts)
    # Initialize with the co-occurrence count, discounted by how often either word occurs without the other.
    link_counts = cooccurrences**2 / (source_counts[entry_sources] + target_counts[entry_targets] + cooccurrences) / 2
    token_counts = source_counts.take(source.ids), target_counts.take(target.ids)
    for iteration, min_count in enumerate(_MIN_LINK_COUNTS, 1):
        is_kept = link_counts >= min_count
        entry_sources, entry_targets, link_counts = entry_sources[is_kept], entry_targets[is_kept], link_counts[is_kept]
        table = build_link_table(entry_sources, entry_targets, link_counts, len(source_counts), len(target_counts))
        sides = [
            Side(side.ids, side.offsets, counts, counts * np.float32(_NULL_ALIGNMENT_PRIOR / max(len(counts), 1)))
            for side, counts in zip((source, target), token_counts, strict=True)
        ]
        is_partitioned = iteration == len(_MIN_LINK_COUNTS)
        partition_counts = np.array(
            [
                run_expectation_step(sides, table, pairs, MAX_TOKENS, collect_counts=True)
                for pairs in (partitions if partitions and is_partitioned else [np.arange(len(source.lengths))])
            ]
        )
        link_counts = partition_counts.sum(axis=0)
    return entry_sources, entry_targets, partition_counts


def _build_vocabulary(words: TokenizedText, folds: np.ndarray, group_count: int) -> tuple[Vocabulary, np.ndarray]:
    """Return the vocabulary of `words`, counted outside each group of folds, and each token's stem ID, [tokens]."""
    stem_ids, first_indices = factorize_strings(words.stems)
    ids, stems = stem_ids.astype(np.int32)[words.ids], [words.stems[form] for form in first_indices.tolist()]
    width = len(stems) + 1
    flat_indices = np.repeat(folds % group_count * width, words.lengths) + ids
    group_counts = np.bincount(flat_indices, minlength=group_count * width).reshape(group_count, width)
    counts = (group_counts.sum(axis=0) - group_counts).astype(np.float32)
    return Vocabulary(stems, counts), ids


def _count_cooccurrences(
    source: _Sentences, target: _Sentences, target_counts: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return source IDs, target IDs and co-occurrence counts, each [entries], of stem pairs above `_MIN_ASSOCIATION`.

    `target_counts` is the count of each target stem.
    """
    sentence_ids = np.repeat(np.arange(len(source.lengths)), source.lengths)
    postings = np.sort(source.ids.astype(np.int64) << 32 | sentence_ids).astype(np.uint32)
    posting_offsets = np.append(0, np.cumsum(np.bincount(source.ids)))
    capacity = (source.lengths * target.lengths).sum() + 1  # memory pages that are never written are not allocated
    entry_sources, entry_targets = np.empty(capacity, np.int32), np.empty(capacity, np.int32)
    cooccurrences = np.empty(capacity, np.float32)
    entry_count = _collect_associated_entries(
        postings, posting_offsets, target.ids.view(np.uint32), target.offsets.view(np.uint64), target_counts,
        np.zeros(len(target_counts), np.int32), entry_sources, entry_targets, cooccurrences,
    )  # fmt: skip
    return entry_sources[:entry_count], entry_targets[:entry_count], cooccurrences[:entry_count]


@jit_compile(error_model="numpy")
def _collect_associated_entries(
    postings: np.ndarray,
    posting_offsets: np.ndarray,
    target_ids: np.ndarray,
    target_offsets: np.ndarray,
    target_counts: np.ndarray,
    accumulator: np.ndarray,
    entry_sources: np.ndarray,
    entry_targets: np.ndarray,
    cooccurrences: np.ndarray,
) -> int:
    """Fill the last three arrays and return the entry count.

    `postings` and `posting_offsets` are an inverted index from source stems to sentence pairs. `accumulator` is zeroed
    scratch space, [target stems].
    """
    entry_count = 0
    for source_id in range(len(posting_offsets) - 1):
        candidate_end, context_token_count = entry_count, np.int64(0)
        source_count = posting_offsets[source_id + 1] - posting_offsets[source_id]
        for index in range(posting_offsets[source_id], posting_offsets[source_id + 1]):
            start, end = target_offsets[postings[index]], target_offsets[postings[index] + 1]
            context_token_count += np.int64(end - start)
            for token in range(start, end):
                target_id = target_ids[token]
                count = accumulator[target_id]
                entry_targets[np.uint64(candidate_end)], accumulator[target_id] = target_id, count + 1
                candidate_end += count == 0
        chance_rate, min_squared_excess = context_token_count / len(target_ids), _MIN_ASSOCIATION**2 * source_count
        for index in range(entry_count, candidate_end):
            target_id, entry = np.uint32(entry_targets[index]), np.uint64(entry_count)
            count, accumulator[target_id] = accumulator[target_id], 0
            excess = count - chance_rate * target_counts[target_id]
            entry_sources[entry], entry_targets[entry], cooccurrences[entry] = source_id, target_id, count
            entry_count += excess * abs(excess) >= min_squared_excess * target_counts[target_id]
    return entry_count


@jit_compile()
def _gather_token_counts(
    form_ids: np.ndarray,
    offsets: np.ndarray,
    groups: np.ndarray,
    stem_ids_by_form: np.ndarray,
    stem_counts: np.ndarray,
    aligned_stem_counts: np.ndarray,
    stem_ids: np.ndarray,
    word_counts: np.ndarray,
    aligned_counts: np.ndarray,
) -> None:
    """Fill the last three arrays, [tokens], from the [groups, stems] tables and the `groups` of the sentences."""
    for sentence in range(len(groups)):
        group = np.uint32(groups[sentence])
        for token in range(np.uint64(offsets[sentence]), np.uint64(offsets[sentence + 1])):
            stem_ids[token] = stem = np.uint32(stem_ids_by_form[np.uint64(form_ids[token])])
            word_counts[token], aligned_counts[token] = stem_counts[group, stem], aligned_stem_counts[group, stem]
