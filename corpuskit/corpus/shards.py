"""The interface of the corpus-wide steps: decontamination, deduplication and split assignment.

A scored shard is never rewritten. The status of its rows is in a second, small Parquet file with the same row order.
Each step takes the shards and returns them with new status files, which it writes below `directory`:

    shards = [ScoredShard(pairs_path, status_path), ...]  # `status_path` needs only `reason`; it may be `pairs_path`
    shards = mark_contaminated_pairs(shards, OverlapIndex(test_sets), map_function, directory)
    shards = mark_duplicates(shards, map_function, directory)
    shards = sample_split(shards, "test", 1000, seed, map_function, directory)
    shards[0].read_columns("source", "target")  # those columns and the status columns

Any step may be omitted. Decontamination comes first, so that no pair is dropped as the duplicate of one that is then
dropped with its document. The status columns are `reason` (null for a kept pair), `split` (null until it is assigned)
and `test_set` (the set that the pair overlaps), which decontamination adds.
"""

from collections.abc import Callable, Iterable, Sequence, Sized
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import polars as pl

from corpuskit.corpus.schema import SPLITS, DocumentKind

MapFunction = Callable[..., Iterable[Any]]  # has the signature of `Executor.map`

TRAIN, VALIDATION, TEST = SPLITS
HELD_OUT_SPLITS = (TEST, VALIDATION)  # in order of precedence, when they overlap

IS_KEPT = pl.col("reason").is_null()

_STATUS_COLUMNS = ("reason", "test_set", "split")


@dataclass(frozen=True)
class ScoredShard:
    pairs_path: Path  # with its overlays, has PAIR_COLUMNS, `kind`, `source_hash` and `target_hash`
    status_path: Path
    overlay_paths: tuple[Path, ...] = ()  # see `read_layers`

    @property
    def layer_paths(self) -> tuple[Path, ...]:
        return self.pairs_path, *self.overlay_paths

    def read_columns(self, *columns: str) -> pl.DataFrame:
        """Return the given `columns` of the pairs, followed by the status columns."""
        status = pl.scan_parquet(self.status_path, glob=False).select(
            pl.selectors.by_name(_STATUS_COLUMNS, require_all=False).cast(pl.String)
        )
        if "split" not in status.collect_schema():
            status = status.with_columns(split=pl.lit(None, pl.String))
        if not columns:
            return status.collect()
        return read_layers(self.layer_paths, columns).hstack(status.collect())

    def read_document_names(self) -> pl.Series:
        """Return the film, talk or article of each pair, or null where `document` only names a bitext file."""
        rows = read_layers(self.layer_paths, ["document", "kind"])
        return rows.select(pl.when(pl.col("kind") != DocumentKind.BITEXT).then("document")).to_series()

    def with_status(self, rows: pl.DataFrame, path: Path) -> ScoredShard:
        """Write the status columns of `rows` to `path`, and return the shard with that status file."""
        rows.select(pl.selectors.by_name(_STATUS_COLUMNS, require_all=False)).write_parquet(path)
        return replace(self, status_path=path)


def write_layer(columns: pl.DataFrame, path: Path) -> None:
    """Write an intermediate file of the work directory, with the fastest compression that halves text."""
    columns.write_parquet(path, compression="zstd", compression_level=1, statistics=False)


def read_layers(paths: Sequence[Path], names: Sequence[str] | None = None) -> pl.DataFrame:
    """Read the columns `names`, by default all, from Parquet files that have the same rows.

    A file adds columns to the earlier ones, or overrides their values where its own are not null. So each step stores
    only what it changes, and the text is stored once. Names that no file has are omitted.
    """
    columns: dict[str, pl.Series] = {}
    for path in paths:
        selection = pl.selectors.all() if names is None else pl.selectors.by_name(names, require_all=False)
        for column in pl.scan_parquet(path, glob=False).select(selection).collect():
            is_partial = column.name in columns and column.has_nulls()
            columns[column.name] = column.zip_with(column.is_not_null(), columns[column.name]) if is_partial else column
    return pl.DataFrame([columns[name] for name in names or columns if name in columns])


def create_step_paths(directory: Path, step_name: str, tasks: Sized) -> list[Path]:
    """Create the subdirectory `step_name`, and return an output path in it for each task."""
    (directory / step_name).mkdir(parents=True, exist_ok=True)
    return [directory / step_name / f"{index:05}" for index in range(len(tasks))]


def reject_rows(condition: pl.Expr, reason: str) -> pl.Expr:
    """Return the `reason` column, set to `reason` in the kept rows that meet `condition`."""
    return pl.coalesce("reason", pl.when(condition).then(pl.lit(reason)))
