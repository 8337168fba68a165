"""Rewriting a corpus in place with the changes of its decisions.

The new shards are staged, and one rename commits them. If the process is killed after that, `complete_commit` moves
the remaining files and regenerates the records; before that, the corpus is unchanged.
"""

import hashlib
import shutil
from collections import Counter
from pathlib import Path

import msgspec
import polars as pl

from corpuskit.corpus.card import CARD_NAME, preserve_edited_card, render_card
from corpuskit.corpus.provenance import count_sources
from corpuskit.corpus.read import open_corpus
from corpuskit.corpus.report import write_report
from corpuskit.corpus.schema import DOCUMENTS_NAME
from corpuskit.corpus.stats import STATS_NAME, AuditRecord, build_source_records, write_stats
from corpuskit.errors import CorpuskitError
from corpuskit.pipeline.audit import IS_AUDITED, compute_audit_keys, estimate_precision
from corpuskit.pipeline.decision_changes import ChangePlan
from corpuskit.pipeline.decision_state import (
    APPLIED_NAME,
    LOCATION,
    OVERRIDES_NAME,
    STATE_DIRECTORY,
    AppliedDecisions,
    StoredShards,
    get_split,
)
from corpuskit.pipeline.decisions import Decisions

_STAGING_NAME = f"{STATE_DIRECTORY}/staging"
_COMMIT_NAME = f"{STATE_DIRECTORY}/commit"
_MANIFEST_NAME = "manifest.json"
_FIRST_REJECTED_SHARD = "rejected/pairs-00000.parquet"
_DOCUMENT_COLUMNS = ["document", "target_document"]
_NEW_COLUMNS = ["new_source", "new_target", "new_reason", "new_split", "is_edited"]


class _Manifest(msgspec.Struct):
    deleted_shards: list[str]
    changed_count: int
    edited_count: int
    audit: AuditRecord | None


def stage_changes(plan: ChangePlan, applied: AppliedDecisions) -> None:
    """Write the shards that differ, and the new state, to the staging directory."""
    shards = plan.shards
    staging = shards.corpus.directory / _STAGING_NAME
    shutil.rmtree(staging, ignore_errors=True)
    (staging / STATE_DIRECTORY).mkdir(parents=True)
    changes = plan.changes.filter(pl.col("is_edited") | pl.col("new_reason").ne_missing(pl.col("reason")))
    changes = _choose_destinations(shards, changes.sort(LOCATION)).with_row_index("change")
    names = {*changes["shard"].unique(), *changes["stored_shard"].unique(), *shards.changed_names}

    locations, deleted_names = [pl.DataFrame(schema={"change": pl.UInt32, "stored_row": pl.UInt32})], []
    for name in names:
        rows = _build_shard(shards, name, changes)
        locations.append(rows.with_row_index("stored_row").select("change", "stored_row").drop_nulls())
        if len(rows) or name == _FIRST_REJECTED_SHARD:  # a glob of the rejected shards must always match
            shards.write_shard(rows, name, staging)
        else:
            deleted_names.append(name)
    if not any(map(get_split, {*shards.stored_names, *names}.difference(deleted_names))):
        shutil.rmtree(staging)
        raise CorpuskitError(f"the decisions would drop every pair of {shards.corpus.langs}: undo one of them")

    overrides = changes.join(pl.concat(locations), on="change", maintain_order="left")
    overrides.drop("change", "after_row", *_NEW_COLUMNS).write_parquet(staging / OVERRIDES_NAME)
    (staging / APPLIED_NAME).write_bytes(msgspec.json.encode(applied))
    audit = _compute_audit(shards, changes, Decisions(labels=applied.labels)) if applied.labels else None
    manifest = _Manifest(deleted_names, len(changes), int(changes["is_edited"].sum()), audit)
    (staging / _MANIFEST_NAME).write_bytes(msgspec.json.encode(manifest))


def commit_changes(directory: Path) -> None:
    (directory / _STAGING_NAME).rename(directory / _COMMIT_NAME)


def has_pending_commit(directory: Path) -> bool:
    return (directory / _COMMIT_NAME).exists()


def complete_commit(directory: Path) -> None:
    """Move the committed files into the corpus in `directory`, and regenerate its records. This is idempotent."""
    commit = directory / _COMMIT_NAME
    manifest = msgspec.json.decode((commit / _MANIFEST_NAME).read_bytes(), type=_Manifest)
    for path in list(commit.glob("*/*")):
        (directory / path.parent.name).mkdir(exist_ok=True)
        path.replace(directory / path.relative_to(commit))
    for name in manifest.deleted_shards:
        (directory / name).unlink(missing_ok=True)
    _update_records(directory, manifest, commit)
    write_report(directory)


def discard_commit(directory: Path) -> None:
    shutil.rmtree(directory / _STAGING_NAME, ignore_errors=True)
    shutil.rmtree((directory / _COMMIT_NAME).rename(directory / _STAGING_NAME))


def _choose_destinations(shards: StoredShards, changes: pl.DataFrame) -> pl.DataFrame:
    """Add `stored_shard`, and `after_row`: the index of the undecided row there that the changed row follows.

    A restored pair goes next to its neighbors in the document, and a dropped pair goes to the last rejected shard.
    """
    is_kept, was_kept = pl.col("new_reason").is_null(), pl.col("reason").is_null()
    restored = changes.filter(is_kept, ~was_kept).select(*LOCATION, "document", "position", "new_split")
    last_names = {get_split(name): name for name in shards.names}
    destinations = pl.col("new_split").replace_strict(
        {split: name for split, name in last_names.items() if split},
        default=pl.format("data/{}-00000.parquet", "new_split"),
        return_dtype=pl.String,
    )
    neighbors = [restored.clear().select("document", "position", "new_split", stored_shard="shard", after_row="row")]
    for name in filter(get_split, shards.names) if len(restored) else ():
        rows = shards.read_undecided(name).filter(pl.col("document").is_in(restored["document"].unique().implode()))
        neighbors.append(
            rows.select(
                "document", "position", new_split=pl.lit(get_split(name)), stored_shard="shard", after_row="row"
            )
        )
    restored = restored.sort("position").join_asof(
        pl.concat(neighbors).with_columns(neighbor_position="position").sort("position"),
        on="position",
        by=["document", "new_split"],
        strategy="nearest",
        check_sortedness=False,
    )
    after_row = pl.col("after_row").cast(pl.Int64) - (pl.col("position") < pl.col("neighbor_position")).cast(pl.Int64)
    changes = changes.join(
        restored.select(*LOCATION, "stored_shard", after_row), on=LOCATION, how="left", maintain_order="left"
    )
    return changes.with_columns(
        stored_shard=pl.when(is_kept == was_kept)
        .then("shard")
        .when(is_kept)
        .then(pl.coalesce("stored_shard", destinations))
        .otherwise(pl.lit(last_names.get(None, _FIRST_REJECTED_SHARD))),
        after_row=pl.when(is_kept == was_kept).then("row").otherwise("after_row"),
    )


def _build_shard(shards: StoredShards, name: str, changes: pl.DataFrame) -> pl.DataFrame:
    """Return the rows of shard `name` after `changes`. `change` is null in an unchanged row."""
    changed = changes.filter(stored_shard=name).with_columns(
        source="new_source",
        target="new_target",
        reason="new_reason",
        reason_score=pl.lit(None, pl.Float32),
        # The stored score is that of another text, and `export --min-score` would discard the correction.
        score=pl.when("is_edited").then(1).otherwise("score"),
    )
    changed = changed.sort("after_row", "document", "position", nulls_last=True, maintain_order=True)
    if name not in shards.names:
        return changed
    unchanged = shards.read_undecided(name).filter(~pl.col("row").is_in(changes.filter(shard=name)["row"].implode()))
    rows = pl.concat([unchanged.with_columns(after_row=pl.col("row").cast(pl.Int64)), changed], how="diagonal")
    return rows.sort("after_row", nulls_last=True, maintain_order=True)


def _compute_audit(shards: StoredShards, changes: pl.DataFrame, decisions: Decisions) -> AuditRecord | None:
    samples = []
    for name in shards.names:
        rows = shards.read_undecided(name)
        rows = rows.update(changes.select(*LOCATION, reason="new_reason"), on=LOCATION, include_nulls=True)
        rows = rows.with_columns(decisions.resolve_labels(rows)).filter(IS_AUDITED)
        samples.append(rows.select("correct", compute_audit_keys(rows)))
    return estimate_precision(pl.concat(samples).sort("audit_key", "correct", nulls_last=True)["correct"])


def _update_records(directory: Path, manifest: _Manifest, temporary_directory: Path) -> None:
    """Recount `stats.json` and `documents.parquet` from the shards, and render the card."""
    corpus = open_corpus(directory)
    stats, splits, sources, content_hash = corpus.stats, Counter[str](), Counter[tuple[str, str]](), hashlib.sha256()
    kept_counts = []
    for split, paths in corpus.shards.items():
        for path in paths:
            rows = pl.read_parquet(path, columns=[*_DOCUMENT_COLUMNS, "origin", "license"], glob=False)
            splits[split] += len(rows)
            sources += count_sources(rows)
            kept_counts.append(rows.group_by(_DOCUMENT_COLUMNS).agg(kept=pl.len().cast(pl.Int64)))
            content_hash.update(split.encode() + path.read_bytes())
    reasons = Counter[str]()
    for path in sorted((directory / "rejected").glob("pairs-*.parquet")):
        counts = pl.read_parquet(path, columns=["reason"], glob=False)["reason"].value_counts().sort("reason")
        reasons.update(dict(counts.iter_rows()))

    names = [CARD_NAME, STATS_NAME]
    if (documents_path := directory / DOCUMENTS_NAME).exists():
        documents = pl.read_parquet(documents_path, glob=False).with_columns(kept=pl.lit(0, pl.Int64))
        documents = documents.update(pl.concat(kept_counts).group_by(_DOCUMENT_COLUMNS).sum(), on=_DOCUMENT_COLUMNS)
        documents.write_parquet(temporary_directory / documents_path.name)
        names.append(documents_path.name)

    stats["pairs"] = stats["pairs"] | {"kept": splits.total(), "rejected": dict(reasons.most_common())}
    stats["splits"], stats["sources"] = dict(splits), build_source_records(sources)
    stats["decisions"] = {"changed": manifest.changed_count, "edited": manifest.edited_count}
    stats.pop("audit", None)
    if manifest.audit:
        stats["audit"] = manifest.audit
    card = render_card(stats, content_hash.hexdigest()).encode()
    preserve_edited_card(directory, stats, new_card=card)
    stats["card_sha256"] = hashlib.sha256(card).hexdigest()
    (temporary_directory / CARD_NAME).write_bytes(card)
    write_stats(temporary_directory, stats)
    for name in names:
        (temporary_directory / name).replace(directory / name)
