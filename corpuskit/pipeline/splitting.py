"""The steps that complete the splits and keep them apart.

A pair can have a split before any is sampled: from a stored corpus, from its file's name or `split` column, or
from the previous run. Each held-out split is then sampled up to its size, and everything else is decontaminated
against it as for `--eval`. The language pairs of a dataset hold out the same units where they can, and each is
decontaminated against the held-out splits of all.
"""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import polars as pl

from corpuskit.corpus.deduplication import DUPLICATE_REASON
from corpuskit.corpus.partitions import hash_pairs
from corpuskit.corpus.shards import (
    HELD_OUT_SPLITS,
    IS_KEPT,
    TEST,
    TRAIN,
    VALIDATION,
    MapFunction,
    ScoredShard,
    create_step_paths,
)
from corpuskit.corpus.splits import (
    SPLIT_OVERLAP_REASON,
    SplitKeys,
    collect_split_keys,
    extend_documents,
    extend_related_units,
    sample_split,
)
from corpuskit.errors import CorpuskitError
from corpuskit.inputs.bitext import INPUT_SPLIT_COLUMN
from corpuskit.pipeline.previous_splits import PreviousSplits
from corpuskit.testsets.decontamination import mark_contaminated_pairs
from corpuskit.testsets.loading import TestSet
from corpuskit.testsets.overlap import OverlapIndex

# A retained split is extended only if it has shrunk below this fraction of its size, so that it normally stays as is.
_MIN_RETAINED_FRACTION = 0.5
_SPLIT_PATTERNS = {
    TRAIN: "train(?:ing)?",
    TEST: "test(?:ing)?|tst",
    VALIDATION: "dev(?:el(?:opment)?)?|e?val|valid(?:ation)?",
}

# The split that a table's `split` column states, as in `dev`, `test_2` or `tst2013`. Null for another value.
STATED_SPLIT = pl.coalesce(
    pl.when(pl.col(INPUT_SPLIT_COLUMN).str.contains(rf"(?i)(?:^|[^a-z])(?:news|dev)?(?:{pattern})(?:[^a-z]|$)")).then(
        pl.lit(split)
    )
    for split, pattern in _SPLIT_PATTERNS.items()
)


@dataclass(frozen=True)
class InitialSplit:
    """What the input of a shard says about the split of its pairs."""

    split: str | None = None  # None leaves the pairs free to be sampled
    by_document: Mapping[str, str] = field(default_factory=dict)  # overrides `split`
    is_exempt: bool = False  # the filters do not drop its pairs
    exempts_documents: bool = True  # whether those of `by_document` are exempt
    has_split_column: bool = False  # STATED_SPLIT applies to the pairs that `split` does not hold out


@dataclass
class SplitJob:
    """The pairs of one language pair. `assign_splits` replaces `shards`."""

    name: str
    shards: list[ScoredShard]
    directory: Path
    previous: PreviousSplits | None = None


def assign_initial_splits(
    shards: Sequence[ScoredShard],
    initial_splits: Sequence[InitialSplit],
    previous: PreviousSplits | None,
    binding_reasons: Collection[str],
    map_function: MapFunction,
    directory: Path,
) -> list[ScoredShard]:
    """Set `split` where it is known, and undo the rejections of exempt pairs, except for `binding_reasons`."""
    if previous is None and all(initial == InitialSplit() for initial in initial_splits):
        return list(shards)
    task = partial(_assign_initial_split, previous, list(binding_reasons))
    return list(map_function(task, shards, initial_splits, create_step_paths(directory, "initial-splits", shards)))


def assign_splits(
    jobs: Sequence[SplitJob],
    map_function: MapFunction,
    validation: int = 0,
    test: int = 0,
    seed: int = 0,
    decontaminate: bool = True,
) -> None:
    """Set the `split` of each kept pair. `validation` and `test` are minimum pair counts per language pair."""
    sizes = dict(zip(HELD_OUT_SPLITS, (test, validation), strict=True))
    counts = {job.name: _count_splits(job.shards, map_function) for job in jobs}
    # The smallest corpus samples first: it has the fewest units to choose from.
    jobs = sorted(jobs, key=lambda job: (counts[job.name].total(), job.name))

    def create_size_error(job: SplitJob) -> CorpuskitError:
        requested = " and ".join(f"{size:,} {split}" for split, size in sizes.items() if size)
        return CorpuskitError(
            f"holding out {requested} pairs would leave no training data{f' in {job.name}' if len(jobs) > 1 else ''}: "
            f"{counts[job.name].total():,} pairs were kept, splits do not overlap, and a document is never divided. "
            "Ask for fewer pairs, or add input"
        )

    for index, (split, size) in enumerate(sizes.items()):
        if size and (failed_job := _fill_split(jobs, split, size, seed, map_function)):
            raise create_size_error(failed_job)
        if decontaminate and (size or any(job_counts[split] for job_counts in counts.values())):
            overlap_index = OverlapIndex(
                [part for job in jobs for part in _read_held_out_sets(job.shards, split, job.previous, map_function)]
            )
            exempt_splits = HELD_OUT_SPLITS[: index + 1]
            for job in jobs:
                job.shards = mark_contaminated_pairs(
                    job.shards, overlap_index, map_function, job.directory / split, exempt_splits, SPLIT_OVERLAP_REASON
                )
    for job in jobs:
        paths = create_step_paths(job.directory, TRAIN, job.shards)
        job.shards = list(map_function(_assign_rest_to_train, job.shards, paths))
        if any(sizes.values()) and not _count_splits(job.shards, map_function)[TRAIN]:
            raise create_size_error(job)


def _fill_split(
    jobs: Sequence[SplitJob], split: str, size: int, seed: int, map_function: MapFunction
) -> SplitJob | None:
    """Bring `split` of each job up to `size` pairs. Return a job that has too few, or else None."""
    keys: SplitKeys = set()
    checked_key_counts: dict[str, int] = {}

    def count_pairs(job: SplitJob) -> int:
        return _count_splits(job.shards, map_function)[split]

    def publish_keys(job: SplitJob) -> None:
        if len(jobs) > 1:
            keys.update(collect_split_keys(job.shards, split, map_function))

    def add_related_units(job: SplitJob) -> None:
        if len(keys) > checked_key_counts.get(job.name, 0):
            checked_key_counts[job.name] = len(keys)
            directory = job.directory / split / f"related-{len(keys)}"
            job.shards = extend_related_units(job.shards, split, keys, map_function, directory)
            publish_keys(job)

    for job in jobs:
        if job.previous and (documents := [name for name, other in job.previous.documents.items() if other == split]):
            job.shards = extend_documents(
                job.shards, split, documents, map_function, job.directory / split / "retained"
            )
        publish_keys(job)
    # This also preserves the earlier training data of other language pairs when one is added.
    min_size = _MIN_RETAINED_FRACTION * size if any(job.previous for job in jobs) else size
    incomplete_jobs = [job for job in jobs if count_pairs(job) < min_size]
    for job in incomplete_jobs:
        add_related_units(job)
        if (count := count_pairs(job)) < min_size:
            if (
                shards := sample_split(job.shards, split, size - count, seed, map_function, job.directory / split)
            ) is None:
                return job
            job.shards = shards
            publish_keys(job)
    # A unit can reach a language pair through another, as from en-vi through en-ja to ja-zh.
    for job in incomplete_jobs * (len(jobs) - 1):
        add_related_units(job)
    return None


def _assign_initial_split(
    previous: PreviousSplits | None, binding_reasons: list[str], shard: ScoredShard, initial: InitialSplit, path: Path
) -> ScoredShard:
    split = pl.col("document").replace_strict(initial.by_document, default=initial.split, return_dtype=pl.String)
    rows = shard.read_columns("document").with_columns(split=split)
    is_exempt = pl.lit(initial.is_exempt)
    if initial.exempts_documents:
        is_exempt |= pl.col("document").is_in(list(initial.by_document))
    held_out_split = pl.when(pl.col("split") != TRAIN).then("split")
    if initial.has_split_column:
        rows = rows.with_columns(shard.read_columns(INPUT_SPLIT_COLUMN).select(stated_split=STATED_SPLIT))
        rows = rows.with_columns(split=pl.coalesce(held_out_split, "stated_split", "split"))
        is_exempt |= pl.col("stated_split").is_in(HELD_OUT_SPLITS).fill_null(False)
    if previous:
        rows = rows.with_columns(previous.find_splits(shard))
        rows = rows.with_columns(split=pl.coalesce(held_out_split, "previous_split", "split"))
        if previous.has_same_filters:  # added input changes the fitted filters, which must not shrink a split
            is_exempt |= pl.col("previous_split").is_not_null()
    reason = pl.when(~is_exempt | pl.col("reason").is_in(binding_reasons)).then("reason")
    return shard.with_status(rows.with_columns(reason=reason), path)


def _count_splits(shards: Sequence[ScoredShard], map_function: MapFunction) -> Counter[str | None]:
    """Count the kept pairs by split."""
    return sum(map_function(_count_shard_splits, shards), Counter())


def _count_shard_splits(shard: ScoredShard) -> Counter[str | None]:
    return Counter(dict(shard.read_columns().filter(IS_KEPT)["split"].value_counts().iter_rows()))


def _read_held_out_sets(
    shards: Sequence[ScoredShard], split: str, previous: PreviousSplits | None, map_function: MapFunction
) -> list[TestSet]:
    """Return the pairs of `split` as they will be stored, and separately those that it has lost."""
    rows = pl.concat(map_function(partial(_read_split_rows, split), shards))
    columns = "source", "target", "document"
    parts = [rows.filter(IS_KEPT), rows.filter(pl.col("reason") != DUPLICATE_REASON)]
    if previous:
        is_missing = ~pl.col("pair_hash").is_in(pl.Series(hash_pairs(rows)).implode())
        parts.append(previous.pairs.filter(is_missing, previous_split=split))
    return [TestSet(split, *(part[name].to_list() for name in columns)) for part in parts if len(part)]


def _read_split_rows(split: str, shard: ScoredShard) -> pl.DataFrame:
    columns = "source", "target", "document", "source_hash", "target_hash"
    return shard.read_columns(*columns).filter(split=split).select(*columns, "reason")


def _assign_rest_to_train(shard: ScoredShard, path: Path) -> ScoredShard:
    split = pl.when(IS_KEPT).then(pl.col("split").fill_null(TRAIN))
    return shard.with_status(shard.read_columns().with_columns(split=split), path)
