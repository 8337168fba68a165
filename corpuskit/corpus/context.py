"""Joining of consecutive pairs of one document into a longer example."""

import logging
from collections.abc import Iterable, Iterator

import polars as pl

from corpuskit.corpus.document_kind import DOCUMENT_NAME
from corpuskit.corpus.read import Corpus, wrap_parquet_errors
from corpuskit.corpus.schema import DOCUMENTS_NAME

logger = logging.getLogger(__name__)

_DOCUMENT_COLUMNS = ["document", "target_document"]
_GAPS_DTYPE = pl.List(pl.Int64)


def join_consecutive_pairs(corpus: Corpus, batches: Iterable[pl.DataFrame], max_pairs: int) -> Iterator[pl.DataFrame]:
    """Yield frames whose `source` and `target` each have up to `max_pairs` lines, one per pair of `batches`.

    A pair that is dropped, not selected or in another split leaves a gap in `position`. An unaligned sentence does not,
    so those gaps come from the alignment records.
    """
    alignments = _read_alignments(corpus)
    continues_previous = pl.all_horizontal(
        pl.col(_DOCUMENT_COLUMNS) == pl.col(_DOCUMENT_COLUMNS).shift(),
        pl.col("position").diff() == 1,
        ~pl.col("follows_gap"),
    ).fill_null(False)
    index_in_run = pl.int_range(pl.len()).over("run")
    pending: list[pl.DataFrame] = []  # the last example, which the next batch can extend
    unknown_count = 0
    for batch in batches:
        pairs = _mark_gaps(batch, alignments)
        unknown_count += pairs["follows_gap"].null_count()
        pairs = pl.concat([*pending, pairs]).with_columns(run=(~continues_previous).cum_sum())
        pairs = pairs.with_columns(example=(index_in_run % max_pairs == 0).cum_sum())
        is_last = pl.col("example") == pl.col("example").last()
        pending = [pairs.filter(is_last).drop("run", "example")]
        yield _join_lines(pairs.filter(~is_last))
    for pairs in pending:
        yield _join_lines(pairs.with_columns(example=0))
    if unknown_count:
        logger.warning(
            "--context left %s pairs of %s single, since it has no record of their documents' unaligned sentences: "
            "run `clean` on the original files to record them",
            f"{unknown_count:,}",
            corpus.directory,
        )


def _read_alignments(corpus: Corpus) -> pl.DataFrame:
    """Return the document columns and `gap_positions` of each aligned pair of documents. Null means unknown."""
    path = corpus.directory / DOCUMENTS_NAME
    with wrap_parquet_errors(path):
        documents = pl.scan_parquet(path, glob=False).drop_nulls("method")
        if "gap_positions" not in documents.collect_schema():
            documents = documents.with_columns(gap_positions=pl.lit(None, _GAPS_DTYPE))
        no_gaps = pl.when(pl.col("paired_share") == 1).then(pl.lit([], _GAPS_DTYPE))
        return documents.select(*_DOCUMENT_COLUMNS, gap_positions=pl.coalesce("gap_positions", no_gaps)).collect()


def _mark_gaps(batch: pl.DataFrame, alignments: pl.DataFrame) -> pl.DataFrame:
    """Add `follows_gap`: whether an unaligned sentence precedes the pair, or null if that is unknown."""
    alignments = alignments.join(batch, on=_DOCUMENT_COLUMNS, how="semi")
    # Merged corpora can have several records for one pair of documents.
    documents = alignments.group_by(_DOCUMENT_COLUMNS).agg(has_record=pl.col("gap_positions").is_not_null().all())
    gaps = alignments.explode("gap_positions").select(*_DOCUMENT_COLUMNS, position="gap_positions", is_gap=True)
    # Pairs that were aligned elsewhere and then read from a table, such as an export or OPUS, have no record.
    is_line_parallel = pl.col("start_ms").is_null() & ~pl.col("document").str.contains(DOCUMENT_NAME)
    is_known = pl.coalesce("has_record", is_line_parallel)
    return (
        batch.join(documents, on=_DOCUMENT_COLUMNS, how="left", maintain_order="left")
        .join(gaps.unique(), on=[*_DOCUMENT_COLUMNS, "position"], how="left", maintain_order="left")
        .select(*batch.columns, follows_gap=pl.when(is_known).then(pl.col("is_gap").is_not_null()))
    )


def _join_lines(pairs: pl.DataFrame) -> pl.DataFrame:
    return pairs.group_by("example", maintain_order=True).agg(pl.col("source", "target").str.join("\n")).drop("example")
