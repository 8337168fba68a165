"""The rows that a corpus's decisions change, after added pairs are decontaminated and deduplicated again.

A pair is "added" if a decision edits it or overrides its filter, or if it was the duplicate of a pair whose whole
document is now dropped. Shards are read one at a time, and only the rows that may change stay in memory.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import polars as pl

from corpuskit.corpus.deduplication import DUPLICATE_REASON
from corpuskit.corpus.partitions import hash_pairs
from corpuskit.corpus.schema import STEP_REASONS
from corpuskit.corpus.shards import HELD_OUT_SPLITS, TRAIN
from corpuskit.corpus.splits import SPLIT_OVERLAP_REASON
from corpuskit.pipeline.decision_state import LOCATION, StoredShards, get_split
from corpuskit.pipeline.decisions import DECISION_REASON, Decisions
from corpuskit.testsets.decontamination import DOCUMENT_REASON, PAIR_REASON
from corpuskit.testsets.loading import TestSet
from corpuskit.testsets.overlap import OverlapIndex
from corpuskit.text.sentence_hash import hash_sentences

_SIDES = ("source", "target")
_SPLITS_BY_PRECEDENCE = (*HELD_OUT_SPLITS, TRAIN)
_IS_ADDED = pl.col("new_reason").is_null()
_NO_TEXT = pl.lit(None, pl.String)


@dataclass
class ChangePlan:
    shards: StoredShards
    # The undecided rows that may change, with `new_source`, `new_target`, `new_reason`, `new_split` and `is_edited`.
    changes: pl.DataFrame
    held_out: pl.DataFrame  # `source`, `target` and `split` of the undecided held-out pairs
    notes: list[str]


def predict_reason(reason: pl.Expr) -> pl.Expr:
    """Return the reason that `action` gives a row with the undecided `reason`, before added pairs are checked."""
    action = pl.col("action")
    return (
        pl.when(action == "drop")
        .then(pl.lit(DECISION_REASON))
        .when((action == "edit") & (reason != DOCUMENT_REASON) | (action == "keep") & ~reason.is_in(list(STEP_REASONS)))
        .then(_NO_TEXT)
        .otherwise(reason)
    )


def plan_changes(shards: StoredShards, decisions: Decisions, get_eval_sets: Callable[[], list[TestSet]]) -> ChangePlan:
    """Match `decisions`, give each added pair a split, and check it against the `--eval` sets."""
    matched, documents, held_out, matched_indexes = [], [], [], set[int]()
    for name in shards.names:
        rows = shards.read_undecided(name).with_columns(split=pl.lit(get_split(name), pl.String))
        entries, indexes = decisions.resolve_entries(rows)
        matched_indexes |= indexes
        matched.append(rows.hstack(entries).filter(pl.col("action").is_not_null()))
        documents.append(rows.select("document", "split", "reason").unique())
        held_out.append(rows.filter(pl.col("split").is_in(HELD_OUT_SPLITS)).select(*_SIDES, "split"))

    changes = pl.concat(matched).with_columns(new_reason=predict_reason(pl.col("reason")))
    changes = pl.concat([changes, _find_restorable_duplicates(shards, changes)], how="diagonal")
    changes = changes.with_columns(pl.coalesce(f"new_{side}", side) for side in _SIDES).with_columns(
        is_edited=(pl.col("new_source") != pl.col("source")) | (pl.col("new_target") != pl.col("target"))
    )
    changes = changes.filter(pl.col("is_edited") | pl.col("new_reason").ne_missing(pl.col("reason")))
    changes = _assign_splits(changes, pl.concat(documents))
    if changes["new_reason"].has_nulls():
        changes = _reject_overlap(changes, get_eval_sets(), _IS_ADDED, PAIR_REASON)
    return ChangePlan(shards, changes, pl.concat(held_out), decisions.describe_unmatched_entries(matched_indexes))


def separate_splits(plans: Sequence[ChangePlan]) -> None:
    """Keep each sentence in one split, also across the language pairs of a dataset. Updates `changes`."""
    for index, split in enumerate(HELD_OUT_SPLITS):
        lower_splits = _SPLITS_BY_PRECEDENCE[index + 1 :]
        added = pl.concat(
            plan.changes.filter(_IS_ADDED, new_split=split).select(source="new_source", target="new_target")
            for plan in plans
        )
        existing = pl.concat(plan.held_out.filter(split=split) for plan in plans)
        added_sets, existing_sets = (
            [TestSet(split, rows["source"].to_list(), rows["target"].to_list())] if len(rows) else []
            for rows in (added, existing)
        )
        for plan in plans:
            is_checked = _IS_ADDED & pl.col("new_split").is_in(lower_splits)
            plan.changes = _reject_overlap(plan.changes, added_sets + existing_sets, is_checked, SPLIT_OVERLAP_REASON)
            if added_sets:
                _reject_unchanged_rows(plan, OverlapIndex(added_sets), lower_splits)


def reject_duplicates(plan: ChangePlan) -> None:
    """Reject each added pair that equals an unchanged kept pair, or an added one of higher precedence."""
    settings = plan.shards.corpus.stats["settings"]
    keeps_duplicates = settings.get("preset") == "paper" or DUPLICATE_REASON in settings.get("off", ())
    if keeps_duplicates or settings.get("score_only") or not plan.changes["new_reason"].has_nulls():
        return
    changes = plan.changes.with_columns(pair_hash=compute_pair_hashes(plan.changes, "new_source", "new_target"))
    existing_hashes = set[int]()
    for name in filter(get_split, plan.shards.names):
        hashes = compute_pair_hashes(_read_unchanged_rows(plan, name))
        existing_hashes.update(hashes.filter(hashes.is_in(changes["pair_hash"].implode())))
    precedence = pl.col("new_split").cast(pl.Enum(_SPLITS_BY_PRECEDENCE))
    changes = changes.sort(precedence, pl.col("reason").is_not_null(), maintain_order=True)
    is_duplicate = pl.col("pair_hash").is_in(pl.Series(list(existing_hashes), dtype=pl.UInt64).implode())
    is_duplicate |= ~pl.when(_IS_ADDED).then("pair_hash").is_first_distinct()
    plan.changes = _reject_added_rows(changes, is_duplicate, DUPLICATE_REASON).drop("pair_hash")


def compute_pair_hashes(rows: pl.DataFrame, source_column: str = "source", target_column: str = "target") -> pl.Series:
    hashes = {"source_hash": hash_sentences(rows[source_column]), "target_hash": hash_sentences(rows[target_column])}
    return pl.Series("pair_hash", hash_pairs(pl.DataFrame(hashes)))


def _find_restorable_duplicates(shards: StoredShards, matched: pl.DataFrame) -> pl.DataFrame:
    """Return the duplicates of pairs in dropped documents. Those of a pair that was dropped by itself stay dropped."""
    dropped = matched.filter(pl.col("is_document_level"), pl.col("reason").is_null(), action="drop")
    freed = [matched.clear()]
    if len(dropped):
        hashes = compute_pair_hashes(dropped).implode()
        overridden = matched.filter(pl.col("action") != "keep")
        for name in shards.names:
            if not get_split(name):
                rows = shards.read_undecided(name).filter(reason=DUPLICATE_REASON)
                rows = rows.filter(compute_pair_hashes(rows).is_in(hashes))
                freed.append(rows.join(overridden, on=LOCATION, how="anti", maintain_order="left"))
    return pl.concat(freed, how="diagonal")


def _assign_splits(changes: pl.DataFrame, documents: pl.DataFrame) -> pl.DataFrame:
    """A rejected pair joins the split of its document, or train if the document has pairs in several splits."""
    splits = pl.col("split").drop_nulls()
    documents = documents.group_by("document").agg(
        document_split=pl.when(splits.n_unique() == 1).then(splits.first()).otherwise(pl.lit(TRAIN)),
        is_contaminated=(pl.col("reason") == DOCUMENT_REASON).any() & (splits.len() == 0),
    )
    changes = changes.join(documents, on="document", how="left", maintain_order="left")
    changes = _reject_added_rows(changes, pl.col("is_contaminated"), DOCUMENT_REASON)
    changes = changes.with_columns(new_split=pl.coalesce("split", "document_split", pl.lit(TRAIN)))
    return changes.drop("split", "document_split", "is_contaminated", "action", "is_document_level")


def _reject_added_rows(changes: pl.DataFrame, condition: pl.Expr, reason: str) -> pl.DataFrame:
    return changes.with_columns(new_reason=pl.coalesce("new_reason", pl.when(condition).then(pl.lit(reason))))


def _reject_overlap(changes: pl.DataFrame, test_sets: list[TestSet], is_checked: pl.Expr, reason: str) -> pl.DataFrame:
    if not test_sets or changes.filter(is_checked).is_empty():
        return changes
    matches = OverlapIndex(test_sets).find_matches(changes.select(source="new_source", target="new_target"))
    return _reject_added_rows(changes, is_checked & pl.lit(matches["line"].is_not_null()), reason)


def _read_unchanged_rows(plan: ChangePlan, name: str) -> pl.DataFrame:
    changed_rows = plan.changes.filter(shard=name)["row"].implode()
    return plan.shards.read_undecided(name).filter(~pl.col("row").is_in(changed_rows))


def _reject_unchanged_rows(plan: ChangePlan, index: OverlapIndex, splits: Sequence[str]) -> None:
    for name in plan.shards.names:
        if (split := get_split(name)) in splits and len(rows := _read_unchanged_rows(plan, name)):
            rejected = rows.filter(index.find_matches(rows)["line"].is_not_null()).with_columns(
                new_source="source",
                new_target="target",
                new_reason=pl.lit(SPLIT_OVERLAP_REASON),
                new_split=pl.lit(split),
                is_edited=False,
            )
            plan.changes = pl.concat([plan.changes, rejected], how="diagonal")
