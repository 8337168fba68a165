"""Writing the files of a corpus from scored shards and their statuses."""

import hashlib
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import polars as pl

from corpuskit.corpus.card import CARD_NAME, render_card
from corpuskit.corpus.provenance import count_sources, fill_provenance
from corpuskit.corpus.schema import (
    DOCUMENTS_NAME,
    FORMAT_NAME,
    FORMAT_VERSION,
    PAIR_COLUMNS,
    SPLITS,
    AlignmentRecord,
    RejectedFile,
)
from corpuskit.corpus.shards import IS_KEPT, MapFunction, ScoredShard, read_layers
from corpuskit.corpus.stats import (
    CorpusStats,
    EmbeddingsRecord,
    FilterRecord,
    NoiseEstimate,
    build_source_records,
    write_stats,
)
from corpuskit.text.language_codes import LanguagePair

_REJECTED_STEM = "rejected/pairs"
_DOCUMENT_COLUMNS = ["document", "target_document"]
_STORED_COLUMNS = ["translation", *_DOCUMENT_COLUMNS, "position", "start_ms", "end_ms", "score", "origin", "license"]
_ALIGNMENT_SCHEMA: dict[str, pl.DataType] = {
    **dict.fromkeys(_DOCUMENT_COLUMNS, pl.String()),
    "confidence": pl.Float64(),
    "method": pl.String(),
    "time_map": pl.List(pl.Struct({"source_ms": pl.Int64, "target_ms": pl.Int64})),
    "paired_share": pl.Float64(),
    "gap_positions": pl.List(pl.Int64),
    "path": pl.List(pl.Struct({"source": pl.Int64, "target": pl.Int64})),
}


@dataclass(frozen=True)
class WriteStats:
    """Counts of the pairs written, for one shard or summed over all shards."""

    reasons: Counter[str]  # rejected pairs by reason
    splits: Counter[str]  # kept pairs by split
    sources: Counter[tuple[str, str]]  # kept pairs by host and license
    documents: pl.DataFrame  # `document`, `target_document`, `pairs` and `kept`
    content_hash: str  # of the kept pairs


def write_pairs(
    shards: Sequence[ScoredShard],
    custom_score_paths: Sequence[Path],
    langs: LanguagePair,
    score_columns: list[str],
    map_function: MapFunction,
    directory: Path,
    labels: Sequence[Mapping[str, str]] = (),
) -> WriteStats:
    """Write `data/SPLIT-*.parquet` and `rejected/pairs-*.parquet` in `directory`, with one task per shard.

    `custom_score_paths` has, for each shard, a Parquet file with the scores of custom filters, which the shard lacks.
    `score_columns` names the filters whose scores are stored as columns.
    `labels` has, for each shard, the `origin` and `license` that replace an unknown one.
    """
    for name in ("data", "rejected"):
        (directory / name).mkdir(parents=True)
    task = partial(_write_shard, langs, score_columns, directory)
    shard_stats = list(map_function(task, shards, custom_score_paths, labels or [{}] * len(shards), range(len(shards))))
    # A task writes only the files that it has rows for, so renumber the files consecutively.
    for stem in (*(f"data/{split}" for split in SPLITS), _REJECTED_STEM):
        for index, path in enumerate(sorted(directory.glob(f"{stem}-*.parquet"))):
            path.rename(directory / f"{stem}-{index:05}.parquet")
    return WriteStats(
        sum((stats.reasons for stats in shard_stats), Counter()),
        sum((stats.splits for stats in shard_stats), Counter()),
        sum((stats.sources for stats in shard_stats), Counter()),
        pl.concat(stats.documents for stats in shard_stats).group_by(_DOCUMENT_COLUMNS, maintain_order=True).sum(),
        hashlib.sha256("".join(stats.content_hash for stats in shard_stats).encode()).hexdigest(),
    )


def write_records(
    directory: Path,
    langs: LanguagePair,
    written: WriteStats,
    alignments: list[AlignmentRecord],
    used_file_count: int,
    rejected_files: list[RejectedFile],
    *,
    settings: dict[str, Any],
    filters: dict[str, FilterRecord],
    score_columns: list[str],
    test_sets: list[str],
    notes: list[str],
    noise_estimates: list[NoiseEstimate] | None = None,
    embeddings: EmbeddingsRecord | None = None,
) -> CorpusStats:
    """Write `documents.parquet`, `rejected/files.parquet`, the card and `stats.json` in `directory`.

    `written` is the result of `write_pairs`. Each keyword argument is stored in `stats.json` under its own name,
    unless it is None.
    """
    alignment_table = pl.DataFrame(alignments, _ALIGNMENT_SCHEMA)
    documents = written.documents.join(alignment_table, on=_DOCUMENT_COLUMNS, how="left", maintain_order="left")
    documents.select(*_ALIGNMENT_SCHEMA, "pairs", "kept").write_parquet(directory / DOCUMENTS_NAME)
    files = pl.DataFrame(list(map(vars, rejected_files)), dict.fromkeys(("document", "reason", "detail"), pl.String))
    files.write_parquet(directory / "rejected" / "files.parquet")
    kept_count = written.splits.total()
    stats: CorpusStats = {
        "format": FORMAT_NAME,
        "format_version": FORMAT_VERSION,
        "langs": list(langs),
        "files": {
            "found": used_file_count + len(rejected_files),
            "used": used_file_count,
            "rejected": _sort_by_count(Counter(file.reason for file in rejected_files)),
        },
        "pairs": {
            "found": kept_count + written.reasons.total(),
            "kept": kept_count,
            "rejected": _sort_by_count(written.reasons),
        },
        "splits": {split: written.splits[split] for split in SPLITS if written.splits[split]},
        "sources": build_source_records(written.sources),
        "settings": settings,
        "filters": filters,
        "score_columns": score_columns,
        "test_sets": test_sets,
        "notes": notes,
    }
    if noise_estimates is not None:
        stats["noise_estimates"] = noise_estimates
    if embeddings is not None:
        stats["embeddings"] = embeddings
    card = render_card(stats, written.content_hash).encode()
    (directory / CARD_NAME).write_bytes(card)
    stats["card_sha256"] = hashlib.sha256(card).hexdigest()
    write_stats(directory, stats)
    return stats


def _write_shard(
    langs: LanguagePair,
    score_columns: list[str],
    directory: Path,
    shard: ScoredShard,
    custom_score_path: Path,
    labels: Mapping[str, str],
    shard_index: int,
) -> WriteStats:
    custom_scores = pl.read_parquet(custom_score_path, glob=False).drop("reason")
    built_in_columns = [name for name in score_columns if name not in custom_scores]
    rows = shard.read_columns(*PAIR_COLUMNS, "score", *built_in_columns).with_columns(*custom_scores)
    rows = fill_provenance(rows, labels)
    side_by_language = {langs.source: "source", langs.target: "target"}
    rows = rows.with_columns(
        translation=pl.struct(pl.col(side_by_language[code]).alias(code) for code in sorted(side_by_language))
    )
    columns = [*_STORED_COLUMNS, *score_columns]

    content_hash, split_counts = hashlib.sha256(), Counter[str]()
    for split in SPLITS:
        if len(split_rows := rows.filter(IS_KEPT, pl.col("split") == split)):
            path = directory / "data" / f"{split}-{shard_index:07}.parquet"
            split_rows.select(columns).rechunk().write_parquet(path, compression_level=1)
            content_hash.update(split.encode() + path.read_bytes())
            split_counts[split] = len(split_rows)
    rejected = rows.filter(~IS_KEPT)
    if len(rejected) or shard_index == 0:  # at least one file, so that a glob always matches
        path = directory / f"{_REJECTED_STEM}-{shard_index:07}.parquet"
        reason_scores = _read_reason_scores(shard, rows).filter(rows["reason"].is_not_null())
        rejected.select(*columns, "reason", reason_scores).rechunk().write_parquet(path)

    documents = rows.group_by(_DOCUMENT_COLUMNS, maintain_order=True).agg(
        pairs=pl.len().cast(pl.Int64), kept=IS_KEPT.sum().cast(pl.Int64)
    )
    reason_counts = Counter(dict(rejected["reason"].value_counts().iter_rows()))
    source_counts = count_sources(rows.select("origin", "license", "reason").filter(IS_KEPT))
    return WriteStats(reason_counts, split_counts, source_counts, documents, content_hash.hexdigest())


def _read_reason_scores(shard: ScoredShard, rows: pl.DataFrame) -> pl.Series:
    """Return each row's score from the filter that its `reason` names; null if the reason is not a filter."""
    reasons = rows["reason"].drop_nulls().unique().to_list()
    rows = rows.with_columns(*read_layers(shard.layer_paths, [name for name in reasons if name not in rows]))
    scores = {"low_score": 1 - pl.col("score")} | {name: pl.col(name) for name in reasons if name in rows}
    selected = pl.coalesce(pl.when(pl.col("reason") == name).then(score) for name, score in scores.items())
    return rows.select(reason_score=selected.cast(pl.Float32)).to_series()


def _sort_by_count(counts: Counter[str]) -> dict[str, int]:
    return dict(sorted(counts.items(), key=lambda item: (-item[1], item[0])))
