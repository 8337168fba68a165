"""How `clean` uses the decisions of the corpus that it replaces, and of the corpora among its inputs.

It builds the new corpus as if there were none, and applies them last, so that they can still be undone.
"""

import logging
import shutil
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import polars as pl

from corpuskit.corpus.output_directory import open_previous_corpora
from corpuskit.corpus.read import Corpus, is_dataset, open_corpora
from corpuskit.corpus.schema import DOCUMENTS_NAME
from corpuskit.corpus.stats import STATS_NAME
from corpuskit.errors import CorpuskitError
from corpuskit.pipeline.corpus_decisions import apply_decisions, apply_to_corpora
from corpuskit.pipeline.decision_state import (
    DECISIONS_NAME,
    AppliedDecisions,
    StoredShards,
    get_split,
    load_eval_sets,
    read_corpus_decisions,
    save_eval_sets,
)
from corpuskit.pipeline.decisions import Decision, Decisions, read_decisions
from corpuskit.pipeline.stored_corpora import matches_languages
from corpuskit.testsets.loading import TestSet
from corpuskit.text.language_codes import LanguagePair, is_same_language

logger = logging.getLogger(__name__)

_MIRRORED_FIELDS = (("document", "target_document"), ("source", "target"), ("new_source", "new_target"))


def read_run_decisions(path: str | None, output: Path) -> Decisions:
    """Return the `--decisions` file at `path` with the pins of the files in `output`, which are also validated."""
    directories = [corpus.directory for corpus in open_valid_corpora(output)]
    is_own_file = path and Path(path).resolve() in [(directory / DECISIONS_NAME).resolve() for directory in directories]
    decisions = read_decisions(Path(path)) if path and not is_own_file else Decisions()
    pins = {name: other for directory in directories for name, other in read_corpus_decisions(directory).pins.items()}
    return replace(decisions, pins=pins | decisions.pins)


def protect_decisions(
    output: Path, input_paths: Sequence[Path], language_pairs: Sequence[LanguagePair], eval_names: Sequence[str]
) -> None:
    """Apply or refuse the decisions that the run would otherwise lose.

    Rejected pairs are not read from an input corpus, so a keep or an edit of one must be applied first.
    """
    for corpus in open_valid_corpora(output):
        is_reversed = corpus.langs[::-1] in language_pairs and corpus.langs not in language_pairs
        if is_reversed and read_corpus_decisions(corpus.directory).entries:
            raise CorpuskitError(f"{output} has decisions for {corpus.langs}: keep that direction, or change --output")
    for path in input_paths:
        if any(map(_has_pending_restoration, open_valid_corpora(path))):
            if path.resolve() != output:
                raise CorpuskitError(f"{path} has pending decisions: first run `corpuskit review {path} --apply`")
            apply_decisions(output, eval=eval_names)


def _has_pending_restoration(corpus: Corpus) -> bool:
    """Return whether a `keep` or `edit` that is not applied yet matches a rejected pair."""
    stored = StoredShards(corpus)
    applied = set(stored.applied.entries)
    entries = read_corpus_decisions(corpus.directory).entries
    pending = Decisions([entry for entry in entries if entry.action != "drop" and entry not in applied])
    return bool(pending.entries) and any(
        pending.match_pairs(stored.read_undecided(name))[1] for name in stored.names if not get_split(name)
    )


def _bind_shared_documents(entries: list[Decision], corpus: Corpus, input_corpora: Sequence[Corpus]) -> list[Decision]:
    """Restrict the `entries` of `corpus` to its own pairs, where another input has a document of the same name."""
    other_paths = [other.directory / DOCUMENTS_NAME for other in input_corpora if entries and other is not corpus]
    shared_names = {name for path in other_paths for name in pl.read_parquet(path, glob=False)["document"]}
    ambiguous = {entry for entry in entries if entry.document in shared_names and not (entry.source or entry.target)}
    if not ambiguous:
        return entries
    stored, decisions = StoredShards(corpus), Decisions(entries)
    bound = [entry for entry in entries if entry not in ambiguous]
    is_ambiguous = pl.col("document").is_in([entry.document for entry in ambiguous])
    for name in stored.names:
        rows = stored.read_undecided(name).filter(is_ambiguous)
        actions = decisions.resolve_entries(rows)[0].drop("is_document_level")
        rows = actions.hstack(rows.select("document", "source", "target")).drop_nulls("action")
        bound += [Decision(**row) for row in rows.iter_rows(named=True)]
    return list(dict.fromkeys(bound))


def restore_undecided(corpus: Corpus, directory: Path) -> Corpus:
    """Return `corpus` with its undecided data shards. Those that differ from the stored ones go below `directory`."""
    stored = StoredShards(corpus)
    shards: dict[str, list[Path]] = {}
    for name in stored.names:
        if split := get_split(name):
            if name not in stored.changed_names:
                shards.setdefault(split, []).append(corpus.directory / name)
            elif len(rows := stored.read_undecided(name)):
                shards.setdefault(split, []).append(stored.write_shard(rows, name, directory / str(corpus.langs)))
    return replace(corpus, shards=shards)


def restore_undecided_inputs(input_paths: Sequence[Path], directory: Path) -> list[Path]:
    """Replace each corpus that decisions have changed by a copy below `directory`, without its drops and edits."""
    paths = []
    for index, path in enumerate(input_paths):
        corpora = list(map(StoredShards, open_valid_corpora(path)))
        if any(stored.changed_names for stored in corpora):
            copy = directory / str(index) / path.resolve().name
            for stored in corpora:
                _copy_undecided_input(stored, copy / stored.corpus.directory.relative_to(path))
            if is_dataset(path):
                shutil.copyfile(path / STATS_NAME, copy / STATS_NAME)
            path = copy
        paths.append(path)
    return paths


def apply_inherited_decisions(
    new_output: Path, output: Path, input_paths: Sequence[Path], run_decisions: Decisions, eval_sets: Sequence[TestSet]
) -> None:
    """Apply the decisions of `output` and of the input corpora to `new_output`, and the edits of `run_decisions`."""
    previous_directories = {corpus.langs: corpus.directory for corpus in open_previous_corpora(output)}
    input_corpora = [corpus for path in input_paths for corpus in open_valid_corpora(path)]
    corpora, applied = open_corpora(new_output), []
    for corpus in corpora:
        own_directory = previous_directories.get(corpus.langs, output / corpus.directory.relative_to(new_output))
        external_entries: list[Decision] = []
        test_sets = list(eval_sets)
        for other in input_corpora:
            if matches_languages(other, corpus.langs):
                entries = StoredShards(other).applied.external_entries
                if other.directory.resolve() != own_directory:
                    entries = entries + read_corpus_decisions(other.directory).entries
                entries = _bind_shared_documents(entries, other, input_corpora)
                is_reversed = not is_same_language(other.langs.source, corpus.langs.source)
                external_entries += map(_mirror_entry, entries) if is_reversed else entries
                test_sets += [stored for stored in load_eval_sets(other.directory) or () if stored not in test_sets]
        save_eval_sets(corpus.directory, test_sets)
        external_entries += [entry for entry in run_decisions.entries if entry.action == "edit"]
        own = read_corpus_decisions(own_directory)
        applied.append(AppliedDecisions(own.entries, own.labels, external_entries))
    if corpora[0].stats["settings"]["score_only"] or all(own == AppliedDecisions() for own in applied):
        return
    if entry_count := sum(len(own.entries) for own in applied):
        logger.info("applying %s of %s (entries: %s)", DECISIONS_NAME, output.name, f"{entry_count:,}")
    apply_to_corpora(new_output, list(map(StoredShards, corpora)), applied, [])


def open_valid_corpora(path: Path) -> list[Corpus]:
    """Return nothing for a damaged corpus, which the step that reads or replaces it reports."""
    try:
        return open_previous_corpora(path)
    except CorpuskitError:
        return []


def _copy_undecided_input(stored: StoredShards, directory: Path) -> None:
    """Rejected shards are not read as input, so the pairs that decisions have restored stay in the data shards."""
    for name in filter(get_split, stored.names):
        rows = stored.read_undecided(name)
        if len(restored := stored.overrides.filter(pl.col("stored_shard") == name, pl.col("shard") != name)):
            rows = pl.concat([rows, restored.select(rows.columns)]).with_row_index()
            rows = rows.sort(pl.col("index").min().over("document"), "position", maintain_order=True)
        if len(rows):
            stored.write_shard(rows, name, directory)
    for name in (STATS_NAME, DOCUMENTS_NAME):
        if (stored.corpus.directory / name).exists():
            shutil.copyfile(stored.corpus.directory / name, directory / name)


def _mirror_entry(entry: Decision) -> Decision:
    """Return `entry` for a corpus with the opposite direction."""
    fields = {name: getattr(entry, other) for pair in _MIRRORED_FIELDS for name, other in (pair, pair[::-1])}
    return replace(entry, **fields)
