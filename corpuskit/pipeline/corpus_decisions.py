"""The Python function `apply_decisions`, which rewrites a corpus in place to reflect its decisions file."""

import logging
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

from corpuskit.corpus.dataset import write_dataset_files
from corpuskit.corpus.output_directory import get_work_directory
from corpuskit.corpus.read import Corpus, is_corpus, is_dataset, open_corpora
from corpuskit.errors import CorpuskitError, translate_write_errors
from corpuskit.filesystem import lock_directory
from corpuskit.pipeline.decision_changes import plan_changes, reject_duplicates, separate_splits
from corpuskit.pipeline.decision_state import (
    AppliedDecisions,
    StoredShards,
    get_output_root,
    load_eval_sets,
    lock_decisions,
    read_corpus_decisions,
)
from corpuskit.pipeline.decision_writing import (
    commit_changes,
    complete_commit,
    discard_commit,
    has_pending_commit,
    stage_changes,
)
from corpuskit.testsets.downloads import DATASETS
from corpuskit.testsets.loading import TestSet, load_test_sets

logger = logging.getLogger(__name__)

_MAX_LOGGED_NOTES = 10


def apply_decisions(corpus: str | Path, *, eval: str | Path | Iterable[str | Path] = ()) -> list[Corpus]:
    """Rewrite a corpus or dataset to reflect its `decisions.toml`, and return the corpus of each language pair.

    Neither the inputs nor the work directory are needed. A decision that was applied before and is no longer in the
    file is undone.

    Args:
        corpus: A directory that `clean` wrote.
        eval: The `eval` sets of `clean`. Only a corpus of release 0.1.0 needs them, since it does not store them.

    Raises:
        CorpuskitError: The decisions file is invalid, it would drop every pair, or another run is writing `corpus`.

    >>> apply_decisions("corpus")[0].stats["pairs"]["rejected"]["decision"]
    """
    open_corpora(corpus)
    root = get_output_root(Path(corpus))
    with translate_write_errors(root), _lock_output(root):
        complete_commits(root)
        shards = list(map(StoredShards, open_corpora(root)))
        decisions = [read_corpus_decisions(stored.corpus.directory) for stored in shards]
        applied = [
            AppliedDecisions(own.entries, own.labels, stored.applied.external_entries)
            for stored, own in zip(shards, decisions, strict=True)
        ]
        apply_to_corpora(root, shards, applied, [eval] if isinstance(eval, str | Path) else list(eval))
    return open_corpora(corpus)


def complete_commits(root: Path) -> None:
    """Finish applying decisions to the corpora in `root`, if a killed process committed them. Hold the output lock."""
    if directories := _list_pending_commits(root):
        for directory in directories:
            complete_commit(directory)
        if is_dataset(root):
            write_dataset_files(root)
        for directory in directories:
            discard_commit(directory)


def recover_output(root: Path) -> None:
    """Take the output lock and call `complete_commits`, if there is anything to complete."""
    if _list_pending_commits(root):
        with _lock_output(root):
            complete_commits(root)


def _list_pending_commits(root: Path) -> list[Path]:
    directories = sorted(root.iterdir()) if is_dataset(root) else [root] if is_corpus(root) else []
    return list(filter(has_pending_commit, directories))


@contextmanager
def _lock_output(root: Path) -> Iterator[None]:
    with lock_decisions(root):  # creates the work directory
        lock_path = get_work_directory(root) / "lock"
    with lock_directory(root, lock_path):
        yield


def apply_to_corpora(
    root: Path, shards: list[StoredShards], applied: list[AppliedDecisions], eval_names: list[str | Path]
) -> None:
    """Make each corpus of `root`, given as `shards`, reflect its element of `applied`. Hold the output lock."""
    plans = [
        plan_changes(stored, own.merge_entries(own.entries), partial(_get_eval_sets, stored.corpus, eval_names))
        for stored, own in zip(shards, applied, strict=True)
    ]
    separate_splits(plans)
    for plan, own in zip(plans, applied, strict=True):
        reject_duplicates(plan)
        stage_changes(plan, own)
        for note in plan.notes[:_MAX_LOGGED_NOTES]:
            logger.warning("%s", note)
        if len(plan.notes) > _MAX_LOGGED_NOTES:
            logger.warning("%s more decisions match no pair", f"{len(plan.notes) - _MAX_LOGGED_NOTES:,}")
    for stored in shards:
        commit_changes(stored.corpus.directory)
    complete_commits(root)


def _get_eval_sets(corpus: Corpus, names: list[str | Path]) -> list[TestSet]:
    """Return the sets that `names` names, and those that `corpus` was checked against."""
    stored_sets, recorded_names = load_eval_sets(corpus.directory), corpus.stats["settings"].get("eval", [])
    if stored_sets is None and not names:
        if paths := [name for name in recorded_names if name not in DATASETS]:
            raise CorpuskitError(
                f"{corpus.directory.name} does not store its test sets ({', '.join(paths)}), and kept or edited pairs "
                "must be checked against them: run `corpuskit review` with the --eval option that `clean` had"
            )
        names = recorded_names
    return (stored_sets or []) + load_test_sets(names, corpus.langs)
