"""Decontamination: drops the pairs that overlap a test set, and whole documents that match a test document.

`corpuskit.corpus.shards` describes the step's interface.
"""

from collections.abc import Sequence
from functools import partial
from pathlib import Path

import polars as pl

from corpuskit.corpus.shards import MapFunction, ScoredShard, create_step_paths, reject_rows
from corpuskit.testsets.overlap import OverlapIndex

PAIR_REASON = "test_overlap"
DOCUMENT_REASON = "test_document"

# A document is contaminated if it matches enough distinctive test lines, and these are a minimum fraction either
# of its pairs or of a window of consecutive lines in a test document. The window finds a talk inside a long
# compilation, whose chance matches are scattered.
_MIN_MATCHED_LINES = 3
_MIN_DOCUMENT_FRACTION = 0.1
_WINDOW_LINES = 30
_MIN_WINDOW_FRACTION = 1 / 3
# A test line that this many other documents contain, such as the opening of a series, does not count in a window.
_MIN_RECURRENCES = 3


def mark_contaminated_pairs(
    shards: Sequence[ScoredShard],
    index: OverlapIndex,
    map_function: MapFunction,
    directory: Path,
    exempt_splits: Sequence[str] = (),
    pair_reason: str = PAIR_REASON,
) -> list[ScoredShard]:
    """Drop kept pairs as `pair_reason` or `test_document`, and record the set's name in the `test_set` column.

    The pairs of `exempt_splits` are neither dropped nor evidence against their documents.
    """
    if not shards or not index.test_sets:
        return list(shards)
    paths = create_step_paths(directory, "overlap", shards)
    marked_shards, evidence = zip(
        *map_function(partial(_mark_pairs, index, exempt_splits, pair_reason), shards, paths), strict=True
    )
    contaminated_documents = _find_contaminated_documents(pl.concat(evidence), index)
    if contaminated_documents.is_empty():
        return list(marked_shards)
    paths = create_step_paths(directory, "test-documents", shards)
    return list(map_function(partial(_mark_documents, contaminated_documents, exempt_splits), marked_shards, paths))


def _mask_exempt_rows(columns: pl.Expr, exempt_splits: Sequence[str]) -> pl.Expr:
    return pl.when(~pl.col("split").is_in(list(exempt_splits)).fill_null(False)).then(columns)


def _mark_pairs(
    index: OverlapIndex, exempt_splits: Sequence[str], reason: str, shard: ScoredShard, path: Path
) -> tuple[ScoredShard, pl.DataFrame]:
    """Also return each document's pair count and matched test lines. Rejected pairs count as evidence too."""
    rows = shard.read_columns("source", "target")
    rows = rows.with_columns(*index.find_matches(rows), shard.read_document_names())
    rows = rows.with_columns(_mask_exempt_rows(pl.col("test_set", "document"), exempt_splits))
    rows = rows.with_columns(reason=reject_rows(pl.col("test_set").is_not_null(), reason))
    evidence = (
        rows.group_by("document")
        .agg(pairs=pl.len(), line=pl.col("line").filter("distinctive").unique())
        .drop_nulls("document")
    )
    return shard.with_status(rows, path), evidence


def _find_contaminated_documents(evidence: pl.DataFrame, index: OverlapIndex) -> pl.DataFrame:
    """Return each contaminated `document`, with the test set that it matches most often as `matched_set`."""
    test_lines = index.lines.select(
        "test_set",
        "test_document",
        line=pl.int_range(pl.len()),
        test_document_lines=pl.len().over("test_set", "test_document"),
    )
    matches = (
        evidence.with_columns(pl.col("pairs").sum().over("document"))
        .explode("line")
        .unique(["document", "line"])
        .join(test_lines, on="line")
        .sort("document", "line")
    )
    window_matches = pl.int_range(1, pl.len() + 1) - pl.col("line").search_sorted(
        pl.col("line") - _WINDOW_LINES, "right"
    )
    min_window_matches = pl.max_horizontal(
        _MIN_MATCHED_LINES, _MIN_WINDOW_FRACTION * pl.min_horizontal(_WINDOW_LINES, "test_document_lines")
    )
    matches = matches.with_columns(
        has_min_fraction=pl.len().over("document")
        >= pl.max_horizontal(_MIN_MATCHED_LINES, _MIN_DOCUMENT_FRACTION * pl.col("pairs"))
    )
    is_recurring = (~pl.col("has_min_fraction")).sum().over("line") >= _MIN_RECURRENCES
    return (
        matches.filter(pl.col("has_min_fraction") | ~is_recurring)
        .with_columns(fills_window=window_matches.over("document", "test_set", "test_document") >= min_window_matches)
        .group_by("document")
        .agg(
            matched_set=pl.col("test_set").mode().min(),
            is_contaminated=(pl.col("fills_window") | pl.col("has_min_fraction")).any(),
        )
        .filter("is_contaminated")
        .drop("is_contaminated")
    )


def _mark_documents(
    contaminated_documents: pl.DataFrame, exempt_splits: Sequence[str], shard: ScoredShard, path: Path
) -> ScoredShard:
    rows = shard.read_columns("document").join(contaminated_documents, on="document", how="left", maintain_order="left")
    rows = rows.with_columns(_mask_exempt_rows(pl.col("matched_set"), exempt_splits))
    rows = rows.with_columns(
        reason=reject_rows(pl.col("matched_set").is_not_null(), DOCUMENT_REASON),
        test_set=pl.coalesce("test_set", "matched_set"),
    )
    return shard.with_status(rows, path)
