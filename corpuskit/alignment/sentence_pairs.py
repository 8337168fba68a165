"""From a pair of tracks to rows of sentence pairs and an alignment record."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np
import polars as pl

from corpuskit.alignment.aligner import MIN_CONFIDENCE, DocumentAligner, Span
from corpuskit.alignment.crf import Links
from corpuskit.alignment.pairing import TrackPair
from corpuskit.alignment.word_matches import build_stem_indexes
from corpuskit.corpus.schema import PAIR_COLUMNS, AlignmentRecord, PathPoint, TimeMapPoint
from corpuskit.inputs.files import join_licenses
from corpuskit.language.lexicon import Lexicon
from corpuskit.subtitles.sentences import join_sentence_spans

LINKED_PAIR_COLUMNS = pl.Schema([*PAIR_COLUMNS.items(), ("link", pl.Float32())])  # `link` is the CRF's posterior
_MAX_PLOT_POINTS = 60  # sufficient for the report
_MIN_COPY_WORDS = 3  # in lowercase; identical sides with fewer may be a name, a title or a number


@dataclass(frozen=True)
class Mismatch:
    """The result for two tracks that are not translations of each other."""

    detail: str  # completes the phrase "does not match DOCUMENT"


class AlignedPairs(NamedTuple):
    rows: pl.DataFrame  # LINKED_PAIR_COLUMNS
    index_ranges: np.ndarray  # [rows, 4]: as `Links.spans`, but in the numbering of the files' sentences
    record: AlignmentRecord


def align_track_pairs(pairs: Sequence[TrackPair], lexicon: Lexicon | None) -> Iterator[AlignedPairs | Mismatch]:
    """Yield a result for each of `pairs`. The rows of one source track are numbered consecutively."""
    sentences = [
        (pair.source.load_sentences(pair.source_span), pair.target.load_sentences(pair.target_span)) for pair in pairs
    ]
    stem_indexes = build_stem_indexes([(source["text"], target["text"]) for source, target in sentences], lexicon)
    row_counts: Counter[Path] = Counter()
    for pair, (source, target), indexes in zip(pairs, sentences, stem_indexes, strict=True):
        vectors = pair.source.load_vectors(pair.source_span), pair.target.load_vectors(pair.target_span)
        aligner = DocumentAligner(source, target, lexicon, vectors, indexes)
        result = _extract_pairs(pair, aligner, first_position=row_counts[pair.source.path] + 1)
        row_counts[pair.source.path] += 0 if isinstance(result, Mismatch) else len(result.rows)
        yield result


def _extract_pairs(pair: TrackPair, aligner: DocumentAligner, first_position: int) -> AlignedPairs | Mismatch:
    """A pinned `pair` needs only one link."""
    confidence = aligner.confirm_translation()
    if confidence < MIN_CONFIDENCE and not pair.is_pinned:
        return Mismatch(f"in {pair.source.evidence} (confidence {confidence:.2f}, minimum {MIN_CONFIDENCE})")
    links = aligner.find_links(keep_unsupported=confidence < MIN_CONFIDENCE)
    if not len(links.spans) or (aligner.is_summary(links) and not pair.is_pinned):
        return Mismatch("sentence by sentence: one of them seems to be a loose summary")
    paired_share = aligner.compute_linked_fraction(links)
    source, target, links = aligner.project_caption_boundaries(links)
    if not aligner.is_timed:
        links = _drop_untranslated_links(source, target, links)
        if not len(links.spans):
            return Mismatch("as a translation: their text is the same")
    has_gap = (links.spans[1:, [0, 2]] != links.spans[:-1, [1, 3]]).any(axis=1)
    record = AlignmentRecord(
        document=pair.source.file.document,
        target_document=pair.target.file.document,
        confidence=confidence,
        method=aligner.method,
        time_map=_sample_time_map_points(source, target, links) if aligner.is_timed else [],
        path=[] if aligner.is_timed else _sample_path_points(pair, links),
        gap_positions=(first_position + 1 + np.flatnonzero(has_gap)).tolist(),
        paired_share=paired_share,
        pairs=len(links.spans),
    )
    source_indexes, target_indexes = _list_indexes(source, pair.source_span), _list_indexes(target, pair.target_span)
    i0, i, j0, j = links.spans.T
    ranges = np.stack([source_indexes[i0], source_indexes[i - 1] + 1, target_indexes[j0], target_indexes[j - 1] + 1], 1)
    return AlignedPairs(_build_rows(pair, source, target, links, first_position), ranges, record)


def _list_indexes(sentences: pl.DataFrame, span: Span | None) -> np.ndarray:
    """Return the index in its file of each of `sentences`, which are the rows `span` of a track."""
    if "index" in sentences:
        return sentences["index"].to_numpy().astype(np.int64)
    return np.arange(len(sentences)) + (span.start if span else 0)


def _drop_untranslated_links(source: pl.DataFrame, target: pl.DataFrame, links: Links) -> Links:
    """A passage that the translator left in the source language guides the alignment, but is not a pair."""
    source_texts, target_texts = (
        pl.Series(join_sentence_spans(sentences, spans.tolist()))
        for sentences, spans in ((source, links.spans[:, :2]), (target, links.spans[:, 2:]))
    )
    word_counts = source_texts.str.count_matches(r"\b[\p{Ll}\p{Lo}]|\p{Han}\p{Han}")
    is_kept = ((source_texts != target_texts) | (word_counts < _MIN_COPY_WORDS)).to_numpy()
    return Links(links.spans[is_kept], links.posteriors[is_kept])


def _sample_path_points(pair: TrackPair, links: Links) -> list[PathPoint]:
    """Return evenly spaced link starts and both ends of the longest gaps, between the corners of the two files."""
    spans = links.spans + np.repeat([span.start if span else 0 for span in (pair.source_span, pair.target_span)], 2)
    starts = np.vstack([spans[:, [0, 2]], [pair.source.sentence_count, pair.target.sentence_count]])
    previous_ends = np.vstack([[0, 0], spans[:, [1, 3]]])
    gaps = np.argsort((previous_ends - starts).sum(axis=1), kind="stable")[: _MAX_PLOT_POINTS // 6]
    stride = len(starts) // (_MAX_PLOT_POINTS // 2) + 1
    points = np.vstack([[0, 0], starts[::stride], starts[-1], starts[gaps], previous_ends[gaps]])
    return [PathPoint(source=source, target=target) for source, target in np.unique(points, axis=0).tolist()]


def _build_rows(
    pair: TrackPair, source: pl.DataFrame, target: pl.DataFrame, links: Links, first_position: int
) -> pl.DataFrame:
    row_count, source_file, target_file = len(links.spans), pair.source.file, pair.target.file
    constants = {
        "document": source_file.document,
        "target_document": target_file.document,
        "origin": target_file.origin,
        "license": join_licenses(source_file, target_file),
    }
    columns: dict[str, list[str] | np.ndarray] = {
        "source": join_sentence_spans(source, links.spans[:, :2].tolist()),
        "target": join_sentence_spans(target, links.spans[:, 2:].tolist()),
        "position": first_position + np.arange(row_count),
        "link": links.posteriors,
    }
    if pair.source.is_timed:
        columns["start_ms"] = source["start_ms"].to_numpy()[links.spans[:, 0]]
        columns["end_ms"] = source["end_ms"].to_numpy()[links.spans[:, 1] - 1]
    return pl.DataFrame(
        [
            pl.Series(name, columns[name], dtype)
            if name in columns
            else pl.Series(name, [constants.get(name)], dtype).new_from_index(0, row_count)
            for name, dtype in LINKED_PAIR_COLUMNS.items()
        ]
    )


def _sample_time_map_points(source: pl.DataFrame, target: pl.DataFrame, links: Links) -> list[TimeMapPoint]:
    """Return the start times of the link with the median offset in each block of consecutive links."""
    source_times = source["start_ms"].to_numpy()[links.spans[:, 0]]
    target_times = target["start_ms"].to_numpy()[links.spans[:, 2]]
    offsets = target_times - source_times
    block_size = max(len(offsets) // _MAX_PLOT_POINTS + 1, min(len(offsets), 5), 1)
    blocks = offsets[: len(offsets) // block_size * block_size].reshape(-1, block_size)
    medians = np.argsort(blocks, axis=1)[:, block_size // 2] + block_size * np.arange(len(blocks))
    return [TimeMapPoint(source_ms=int(source_times[link]), target_ms=int(target_times[link])) for link in medians]
