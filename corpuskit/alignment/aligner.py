"""Sentence alignment of two documents: by timing where they have it and the text confirms it, and by text elsewhere."""

from collections.abc import Callable, Iterator
from functools import cached_property
from typing import Literal, NamedTuple

import numpy as np
import polars as pl

from corpuskit.alignment.anchors import AnchorCandidates, AnchorChain, find_anchor_candidates, find_anchor_chain
from corpuskit.alignment.captions import find_caption_side, project_boundaries
from corpuskit.alignment.content import ContentEvidence, build_content_evidence
from corpuskit.alignment.crf import Links, predict_links
from corpuskit.alignment.lattice import AlignmentLattice, DocumentSentences, build_lattice
from corpuskit.alignment.length_agreement import compute_length_log_odds
from corpuskit.alignment.neighbors import find_mutual_neighbors
from corpuskit.alignment.time_map import TimeMap, estimate_time_map
from corpuskit.alignment.vectors import DocumentVectors
from corpuskit.alignment.weights import load_weights
from corpuskit.alignment.word_matches import StemIndex, WordMatches, build_stem_indexes, find_word_matches
from corpuskit.language.lexicon import Lexicon

MIN_CONFIDENCE = 0.5
_TIME_BAND_RADIUS_SECONDS = 2.5
_MIN_TEXT_BAND_RADIUS, _MAX_TEXT_BAND_RADIUS = 6, 60  # sentences: at an anchor, and far from any anchor
_SYNC_TOLERANCE_SECONDS = 0.5
_MAX_REWIND_SECONDS = 10
_MIN_LINKED_FRACTION = 0.7  # of the characters between the first and the last link, for a text-only alignment
_MIN_PROSE_LINKED_FRACTION = 0.4  # of the characters of either document; the other may have additional chapters
_MAX_SEARCHED_GAP_ROWS = 12  # between two anchors; a shorter gap is searched in full, since it may hide an omission
_MIN_RATIO_ANCHORS = 6
_CONCLUSIVE_ANCHOR_SCORE = 40  # nats
_MIN_ORDER_SCORE_PER_LINK = 0.5  # nats
_FREE_ORDER_LINKS = 4  # fewer links than this have too little order to test


class Span(NamedTuple):
    """A half-open range of sentence indexes."""

    start: int
    end: int

    @property
    def length(self) -> int:
        return self.end - self.start


class _LinkCoverage(NamedTuple):
    """Character counts of one document."""

    linked: float
    spanned: float  # from the first link to the last
    total: float


class DocumentAligner:
    """Aligns `source` and `target`, which are both from `build_sentences` or both from `build_prose_sentences`.

    `vectors` are their embeddings, and `stem_indexes` are from `build_stem_indexes`, which is faster for many
    documents at once. Intermediate results are computed lazily.
    """

    def __init__(
        self,
        source: pl.DataFrame,
        target: pl.DataFrame,
        lexicon: Lexicon | None,
        vectors: tuple[DocumentVectors | None, DocumentVectors | None] = (None, None),
        stem_indexes: tuple[StemIndex, StemIndex] | None = None,
    ) -> None:
        self.is_timed = "start_ms" in source
        self._lexicon, self._stem_indexes = lexicon, stem_indexes
        if self.is_timed:
            self.time_map = estimate_time_map(source, target)
        else:
            self.time_map = TimeMap(1.0, np.zeros(len(source)), np.zeros(len(source), np.bool_), 0.0, 0.0)
        self._source = _describe_sentences(source, self.time_map.map_times, vectors[0])
        self._target = _describe_sentences(target, np.asarray, vectors[1])

    @cached_property
    def confidence(self) -> float:
        """The confidence, from 0 to 1, that the two documents are translations of each other."""
        if self.timing_confidence > 0.99:
            return self.timing_confidence
        anchors = self._anchors
        return max(self.timing_confidence, _compute_confidence(anchors.log_likelihood_ratio, anchors.coverage))

    def confirm_translation(self) -> float:
        """Return `confidence`, after running the CRF if there is no timing and the anchors are inconclusive.

        Documents on one topic share words, and lengths match by chance, but neither depends on sentence order. A
        translation therefore scores higher than its reversed sentences do.
        """
        if self.is_timed:
            return self.confidence
        if self._anchors.log_likelihood_ratio >= _CONCLUSIVE_ANCHOR_SCORE and self.confidence >= MIN_CONFIDENCE:
            return self.confidence
        source, target = self._source, self._target
        vectors = source.vectors, target.vectors and target.vectors.reverse_sentences()
        control = DocumentAligner(source.sentences, target.sentences.reverse(), self._lexicon, vectors)
        links, log_partition = self._prediction
        order_score = log_partition - control._prediction[1]
        return _sigmoid(order_score - _MIN_ORDER_SCORE_PER_LINK * (len(links.spans) - _FREE_ORDER_LINKS))

    @cached_property
    def timing_confidence(self) -> float:
        """The confidence from the time map and the sentence lengths alone."""
        if not self.is_timed:
            return 0.0
        return _compute_confidence(self.time_map.log_likelihood_ratio, self.time_map.coverage) * self._length_agreement

    @cached_property
    def timing_reliable_mask(self) -> np.ndarray:
        """[source sentences]: whether the time map is consistent with the sentence lengths and the nearby anchors."""
        anchors, source, target = self._anchors, self._source, self._target
        mask = self.time_map.matched_mask & (self._length_agreement > 0.5)
        if self.is_timed and len(anchors.source_indexes) > 3:
            source_lag = source.start_times[anchors.source_indexes] - target.end_times[anchors.target_indexes]
            target_lag = target.start_times[anchors.target_indexes] - source.end_times[anchors.source_indexes]
            is_synchronous = (np.maximum(source_lag, target_lag) < _SYNC_TOLERANCE_SECONDS).astype(np.float64)
            moving_average = np.convolve(np.pad(is_synchronous, 4, "mean"), np.full(9, 1 / 9), "valid")
            agreement = np.interp(np.arange(len(mask)), anchors.source_indexes, moving_average)
            mask = (mask & (agreement > 0.4)) | (anchors.covered_mask & (agreement > 0.8))
        return mask

    @property
    def method(self) -> Literal["time", "text"]:
        """The evidence that guides most of the alignment."""
        return "time" if self.timing_reliable_mask.mean() >= 0.5 else "text"

    def estimate_pair_count(self) -> float:
        """Estimate the number of links without running the CRF. The time map's score is added to break ties.

        Without timing, the result is the anchors' score, which grows with the number of links.
        """
        uses_timing = self.timing_confidence >= MIN_CONFIDENCE
        if not uses_timing and self.confidence < MIN_CONFIDENCE:
            return 0.0
        if not self.is_timed:
            return self._anchors.log_likelihood_ratio
        mask = self.time_map.matched_mask if uses_timing else self._anchors.covered_mask
        return float(min(mask.sum(), len(self._target.lengths)) + uses_timing * self.time_map.log_likelihood_ratio / 10)

    def estimate_shared_spans(self) -> tuple[Span, Span]:
        """Estimate, without running the CRF, which source and target sentences cover the same part of the work."""
        source, target = self._source, self._target
        if self.timing_confidence < MIN_CONFIDENCE:
            rows, columns = self._anchors.source_indexes, self._anchors.target_indexes
            return _enclose_indexes(rows), _enclose_indexes(columns)
        # Sentences outside a part may match it by chance. They map to earlier times, so keep the longest monotonic run.
        rows = np.flatnonzero(self.time_map.matched_mask)
        run_starts = np.flatnonzero(np.diff(source.start_times[rows]) < -_MAX_REWIND_SECONDS) + 1
        rows = max(np.split(rows, run_starts), key=len)
        start_time = max(source.start_times[rows].min(), target.start_times.min())
        end_time = min(source.end_times[rows].max(), target.end_times.max())

        def mark_time_range(document: DocumentSentences) -> np.ndarray:
            midpoints = (document.start_times + document.end_times) / 2
            return (midpoints >= start_time) & (midpoints <= end_time)

        columns = np.flatnonzero(mark_time_range(target))
        return _enclose_indexes(rows[mark_time_range(source)[rows]]), _enclose_indexes(columns)

    def compute_linked_fraction(self, links: Links) -> float:
        """Return the fraction of characters in `links`, averaged over the two documents."""
        return float(np.mean([coverage.linked / coverage.total for coverage in self._measure_coverage(links)]))

    def is_summary(self, links: Links) -> bool:
        """Return whether one document summarizes the other: the timing is unreliable and `links` are sparse."""
        if self.method == "time":
            return False
        if not self.is_timed:
            return all(side.linked / side.total < _MIN_PROSE_LINKED_FRACTION for side in self._measure_coverage(links))
        return any(side.linked / side.spanned < _MIN_LINKED_FRACTION for side in self._measure_coverage(links))

    def find_links(self, keep_unsupported: bool = False) -> Links:
        """Run the CRF. Timed links with neither reliable timing nor a nearby anchor need `keep_unsupported`."""
        links, _ = self._prediction
        if not self.is_timed:
            return links
        is_kept = (self.timing_reliable_mask | self._near_anchor_mask | keep_unsupported)[links.spans[:, 0]]
        return Links(links.spans[is_kept], links.posteriors[is_kept])

    def project_caption_boundaries(self, links: Links) -> tuple[pl.DataFrame, pl.DataFrame, Links]:
        """Return the source, the target and `links`, with new boundaries if one side has automatic captions."""
        documents = self._source, self._target
        sentences = [document.sentences for document in documents]
        if self.is_timed and (side := find_caption_side(*documents)) is not None:
            sentences[side], links = project_boundaries(documents, side, links, self._lexicon)
        return sentences[0], sentences[1], links

    def build_lattice(self, timing_mask: np.ndarray) -> AlignmentLattice:
        """The band follows the time map where `timing_mask` [source sentences] is true, and the anchors elsewhere."""
        band = self._compute_time_band()
        if not timing_mask.all():
            text_band = self._compute_text_band(timing_mask, (band[0] + band[1])[:-1] // 2)
            is_timed_row = np.append(timing_mask, True) & np.append(True, timing_mask)
            band = np.where(is_timed_row, band[0], text_band[0]), np.where(is_timed_row, band[1], text_band[1])
        if not self.is_timed:
            band = self._widen_band_at_omissions(*band)
        return build_lattice(self._source, self._target, self._length_ratio, timing_mask, band, self._word_matches)

    def build_content(self, lattice: AlignmentLattice) -> ContentEvidence | None:
        """Return None for timed documents without embeddings, whose weights have no content features."""
        if self.is_timed and not self._source.vectors:
            return None
        anchor_indexes = self._anchors.source_indexes, self._anchors.target_indexes
        return build_content_evidence((self._source, self._target), lattice, self._word_matches, anchor_indexes)

    @cached_property
    def _prediction(self) -> tuple[Links, float]:
        lattice, vectors = self.build_lattice(self.timing_reliable_mask), self._source.vectors
        weights = load_weights(self.is_timed, vectors.kind if vectors else None)
        return predict_links(lattice, self.build_content(lattice), weights, adapts_prior=not self.is_timed)

    def _widen_band_at_omissions(self, starts: np.ndarray, ends: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Add the rectangle between two anchors to the band, if it has few rows."""
        anchor_rows = np.concatenate([[0], self._anchors.source_indexes, [len(starts) - 1]])
        anchor_columns = np.concatenate([[0], self._anchors.target_indexes, [len(self._target.lengths)]])
        rows = np.arange(len(starts))
        following = np.searchsorted(anchor_rows, rows).clip(1)
        is_short_gap = np.diff(anchor_rows)[following - 1] <= _MAX_SEARCHED_GAP_ROWS
        return (
            np.where(is_short_gap, np.minimum(starts, anchor_columns[following - 1]), starts),
            np.where(is_short_gap, np.maximum(ends, anchor_columns[following] + 1), ends),
        )

    def _compute_time_band(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the minimum and maximum column of each row. Row i lies between source sentences i - 1 and i."""
        source, target = self._source, self._target
        previous_ends = np.append(source.start_times[0], source.end_times)
        next_starts = np.append(source.start_times, source.end_times[-1])
        min_times = np.minimum(previous_ends, next_starts) - _TIME_BAND_RADIUS_SECONDS
        max_times = np.maximum(previous_ends, next_starts) + _TIME_BAND_RADIUS_SECONDS
        return (
            np.searchsorted(np.maximum.accumulate(target.end_times), min_times) - 1,
            np.searchsorted(np.maximum.accumulate(target.start_times), max_times) + 1,
        )

    def _compute_text_band(self, timing_mask: np.ndarray, time_centers: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Interpolate by character count between the rows whose column is fixed by the timing or by an anchor."""
        anchor_rows, anchor_columns = self._anchors.source_indexes, self._anchors.target_indexes
        rows = np.arange(len(timing_mask) + 1)
        columns = np.where(timing_mask, time_centers, -1)
        columns[anchor_rows] = np.where(timing_mask[anchor_rows], columns[anchor_rows], anchor_columns)
        fixed_rows = np.append(np.flatnonzero(columns >= 0), rows[-1])
        fixed_columns = np.append(columns[columns >= 0], len(self._target.lengths))
        if fixed_rows[0] > 0:
            fixed_rows, fixed_columns = np.append(0, fixed_rows), np.append(0, fixed_columns)
        character_offsets = np.append(0, np.cumsum(self._source.lengths))
        centers = np.interp(character_offsets, character_offsets[fixed_rows], fixed_columns)
        nearest_ranks = np.rint(np.interp(rows, fixed_rows, np.arange(len(fixed_rows)))).astype(np.int64)
        radii = np.minimum(_MIN_TEXT_BAND_RADIUS + np.abs(rows - fixed_rows[nearest_ranks]) / 2, _MAX_TEXT_BAND_RADIUS)
        return (centers - radii).astype(np.int64), (centers + radii).astype(np.int64) + 1

    def _measure_coverage(self, links: Links) -> Iterator[_LinkCoverage]:
        spans_by_side = links.spans.T.reshape(2, 2, -1)
        for document, (starts, ends) in zip((self._source, self._target), spans_by_side, strict=True):
            offsets = np.append(0, np.cumsum(document.lengths))
            linked = (offsets[ends] - offsets[starts]).sum()
            yield _LinkCoverage(linked, offsets[ends[-1]] - offsets[starts[0]], offsets[-1])

    @cached_property
    def _word_matches(self) -> WordMatches:
        text_pair = self._source.sentences["text"], self._target.sentences["text"]
        source, target = self._stem_indexes or build_stem_indexes([text_pair], self._lexicon)[0]
        return find_word_matches(source, target, self._lexicon)

    @cached_property
    def _anchors(self) -> AnchorChain:
        source, target, neighbors = self._source, self._target, None
        if source.vectors and target.vectors:
            vectors = source.vectors.sentence_vectors, target.vectors.sentence_vectors
            neighbors = find_mutual_neighbors(*vectors, source.lengths)
        candidates = find_anchor_candidates(self._word_matches, neighbors)
        if self.is_timed:
            return self._chain_anchors(candidates, self._length_ratio)
        # The ratio of the totals is wrong if chapters are missing, and that of the means if sentences are split.
        ratios = target.lengths.sum() / source.lengths.sum(), target.lengths.mean() / source.lengths.mean()
        chains = (self._chain_anchors(candidates, ratio) for ratio in ratios)
        return max(chains, key=lambda chain: chain.log_likelihood_ratio)

    def _chain_anchors(self, candidates: AnchorCandidates, length_ratio: float) -> AnchorChain:
        lengths = self._source.lengths * length_ratio, self._target.lengths
        mean_length = max(side.mean() for side in lengths)
        return find_anchor_chain(candidates, *((np.cumsum(side) - side / 2) / mean_length for side in lengths))

    @cached_property
    def _near_anchor_mask(self) -> np.ndarray:
        window = np.ones(2 * _MIN_TEXT_BAND_RADIUS + 1)
        return np.convolve(np.pad(self._anchors.covered_mask, _MIN_TEXT_BAND_RADIUS), window, "valid") > 0

    @cached_property
    def _synchronous_lengths(self) -> np.ndarray:
        """[2, pairs]: the lengths of the source and target sentences that start and end at the same time."""
        source, target = self._source, self._target
        target_starts = np.maximum.accumulate(target.start_times)
        indexes = np.searchsorted(target_starts, source.start_times - _SYNC_TOLERANCE_SECONDS)
        indexes = indexes.clip(max=len(target_starts) - 1)
        differences = np.maximum(
            np.abs(target.start_times[indexes] - source.start_times),
            np.abs(target.end_times[indexes] - source.end_times),
        )
        is_synchronous = (differences < _SYNC_TOLERANCE_SECONDS) & self.time_map.matched_mask
        return np.stack([source.lengths[is_synchronous], target.lengths[indexes[is_synchronous]]])

    @cached_property
    def _length_ratio(self) -> float:
        """Target characters per source character."""
        if not self.is_timed:
            return self._estimate_prose_length_ratio()
        source_lengths, target_lengths = self._synchronous_lengths
        if len(source_lengths) >= 10:
            return float(target_lengths.sum() / source_lengths.sum())
        source_speed, target_speed = (
            np.median(document.lengths / np.maximum(document.end_times - document.start_times, 0.5))
            for document in (self._source, self._target)
        )
        return float(target_speed / source_speed)

    def _estimate_prose_length_ratio(self) -> float:
        """Compare the text between consecutive anchors, except where an omission makes the ratio an outlier."""
        source, target, anchors = self._source, self._target, self._anchors
        if len(anchors.source_indexes) < _MIN_RATIO_ANCHORS:
            return float(target.lengths.sum() / source.lengths.sum())
        source_lengths, target_lengths = (
            np.diff((np.cumsum(document.lengths) - document.lengths / 2)[indexes])
            for document, indexes in ((source, anchors.source_indexes), (target, anchors.target_indexes))
        )
        log_ratios = np.log(target_lengths / source_lengths)
        is_typical = np.abs(log_ratios - np.quantile(log_ratios, 0.5, method="nearest")) < 0.7
        return float(target_lengths[is_typical].sum() / source_lengths[is_typical].sum())

    @cached_property
    def _length_agreement(self) -> float:
        """The probability that the synchronous sentences are translations, judged by their lengths."""
        return _sigmoid(compute_length_log_odds(self._synchronous_lengths))


def _describe_sentences(
    sentences: pl.DataFrame, map_times: Callable[[np.ndarray], np.ndarray], vectors: DocumentVectors | None
) -> DocumentSentences:
    start_times, end_times = (
        map_times(sentences[column].to_numpy()) / 1000 if column in sentences else np.zeros(len(sentences))
        for column in ("start_ms", "end_ms")
    )
    lengths = sentences["text"].str.len_chars().to_numpy() + 1.0
    return DocumentSentences(sentences, start_times, end_times, lengths, vectors)


def _enclose_indexes(indexes: np.ndarray) -> Span:
    return Span(int(indexes[0]), int(indexes[-1]) + 1) if len(indexes) else Span(0, 0)


def _compute_confidence(log_likelihood_ratio: float, coverage: float) -> float:
    """A high score alone is not sufficient, because two episodes may share an opening or a recap."""
    return _sigmoid(log_likelihood_ratio / 2 - 1.5) * _sigmoid((coverage - 0.35) * 14)


def _sigmoid(log_odds: float) -> float:
    return float((1 + np.tanh(log_odds / 2)) / 2)
