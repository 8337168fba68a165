"""The steps of `clean` in order, from discovered files to a complete corpus or dataset directory."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import polars as pl

from corpuskit.corpus.dataset import write_dataset_files
from corpuskit.corpus.deduplication import EXCLUDED_REASON, mark_duplicates
from corpuskit.corpus.read import Corpus
from corpuskit.corpus.report import write_report
from corpuskit.corpus.shards import HELD_OUT_SPLITS, MapFunction, ScoredShard, create_step_paths
from corpuskit.corpus.write import write_pairs, write_records
from corpuskit.errors import CorpuskitError
from corpuskit.filters.heuristics import EMPTY
from corpuskit.inputs.discovery import DiscoveredFiles
from corpuskit.pipeline.cache import StepCache
from corpuskit.pipeline.config import CleanConfig
from corpuskit.pipeline.decisions import DECISION_REASON, Decisions
from corpuskit.pipeline.exclusion import exclude_corpora
from corpuskit.pipeline.generations import Generations, merge_scoring_results, write_generations
from corpuskit.pipeline.ingestion import RawShard
from corpuskit.pipeline.input_shards import InputReader, InputShards, MissingLexiconError, read_auxiliary_shards
from corpuskit.pipeline.previous_splits import load_previous_splits
from corpuskit.pipeline.scoring import ScoringResult, score_shards
from corpuskit.pipeline.script_conversion import add_converted_lines, convert_shards, strip_chinese_region
from corpuskit.pipeline.splitting import SplitJob, assign_initial_splits, assign_splits
from corpuskit.pipeline.stored_corpora import find_corpus
from corpuskit.pipeline.thresholds import apply_thresholds
from corpuskit.pipeline.tracks import TrackOptions
from corpuskit.testsets.decontamination import mark_contaminated_pairs
from corpuskit.testsets.loading import TestSet, describe_unchecked_sets
from corpuskit.testsets.overlap import OverlapIndex
from corpuskit.text.language_codes import LanguagePair

_MAX_NOTES = 1000
# These reject even a pair that is exempt from the filters.
_NON_EXEMPTIBLE_REASONS = (EMPTY.name, DECISION_REASON)


@dataclass(frozen=True)
class CleanRequest:
    """What the language pairs of a run have in common."""

    language_pairs: list[LanguagePair]
    config: CleanConfig
    decisions: Decisions
    test_sets: list[TestSet]  # those of `--eval`
    inherited_test_sets: list[TestSet]  # see `load_inherited_test_sets`
    excluded_corpora: list[Corpus]
    files: DiscoveredFiles
    generations: Generations


@dataclass(frozen=True)
class _PreparedCorpus:
    """A corpus before its splits are completed."""

    split_job: SplitJob
    custom_score_paths: list[Path]
    inputs: InputShards
    scoring: ScoringResult
    unmatched_notes: list[str]  # on the decisions that match no pair


def build_output(
    request: CleanRequest, previous_corpora: Sequence[Corpus], cache: StepCache, scratch_directory: Path
) -> Path:
    """Write the corpus, or the dataset of several language pairs, below `scratch_directory`, and return its path."""
    config, language_pairs, root = request.config, request.language_pairs, scratch_directory / "corpus"
    is_dataset = len(language_pairs) > 1
    eval_index = _build_overlap_index(request.test_sets, config)
    builders = [
        _CorpusBuilder(langs, request, auxiliary_shards, eval_index, cache, scratch_directory / str(langs))
        for langs, auxiliary_shards in _read_lexicon_inputs(request, cache).items()
    ]
    corpora = [builder.prepare_corpus(find_corpus(previous_corpora, builder.langs)) for builder in builders]
    split_settings = config.validation, config.test, config.seed, not config.score_only
    assign_splits([corpus.split_job for corpus in corpora], partial(cache.map_tasks, step="Splitting"), *split_settings)
    unmatched_notes = _intersect_notes([corpus.unmatched_notes for corpus in corpora])
    for builder, corpus in zip(builders, corpora, strict=True):
        directory = root / str(builder.langs) if is_dataset else root
        builder.write_corpus(replace(corpus, unmatched_notes=unmatched_notes), directory)
    if is_dataset:
        write_dataset_files(root, list(map(str, language_pairs)))
    write_generations(root, request.generations)
    return root


def _build_overlap_index(test_sets: Sequence[TestSet], config: CleanConfig) -> OverlapIndex:
    return OverlapIndex([add_converted_lines(test_set, config.chinese_script) for test_set in test_sets])


def _read_lexicon_inputs(request: CleanRequest, cache: StepCache) -> dict[LanguagePair, list[RawShard]]:
    """Return the auxiliary shards of each language pair. At least one pair must have some."""
    paths, script = list(map(Path, request.config.lexicon)), request.config.chinese_script
    auxiliary_shards, errors = {}, []
    for langs in request.language_pairs:
        try:
            shards = read_auxiliary_shards(paths, strip_chinese_region(langs, script), cache)
        except MissingLexiconError as error:
            shards = []
            errors.append(error)
        auxiliary_shards[langs] = convert_shards(shards, langs, script, cache)
    if len(errors) == len(request.language_pairs):
        raise errors[0]
    return auxiliary_shards


def _intersect_notes(note_lists: Sequence[list[str]]) -> list[str]:
    common_notes = set(note_lists[0]).intersection(*note_lists)
    return [note for note in note_lists[0] if note in common_notes]


@dataclass(frozen=True)
class _CorpusBuilder:
    langs: LanguagePair
    request: CleanRequest
    auxiliary_shards: list[RawShard]
    eval_index: OverlapIndex
    cache: StepCache
    scratch_directory: Path

    def prepare_corpus(self, previous_corpus: Corpus | None) -> _PreparedCorpus:
        request, config, directory = self.request, self.request.config, self.scratch_directory
        language_pairs = tuple(strip_chinese_region(langs, config.chinese_script) for langs in request.language_pairs)
        options = TrackOptions(language_pairs, bool(config.chinese_script), request.generations)
        inputs = InputReader(
            self.langs, config, request.decisions.pins, self.auxiliary_shards, self.eval_index, self.cache, options
        ).read_shards(request.files)
        scored_shards, scoring = self._score_generations(inputs)
        filtered_shards, unmatched_notes = self._filter_shards(inputs, scored_shards, scoring)

        map_splitting, map_duplicates = self._bind_step("Splitting"), self._bind_step("Finding duplicates")
        previous = None
        if previous_corpus is not None:
            previous = load_previous_splits(previous_corpus, self.langs, config, filtered_shards, map_splitting)
        shards = assign_initial_splits(
            filtered_shards, inputs.initial_splits, previous, _NON_EXEMPTIBLE_REASONS, map_splitting, directory
        )
        map_overlap = self._bind_step("Checking test sets")
        shards = mark_contaminated_pairs(shards, self.eval_index, map_overlap, directory)
        shards = exclude_corpora(shards, request.excluded_corpora, self.langs, map_duplicates, directory)
        # Unlike a set of `--eval`, an inherited one may be added to the corpus as a held-out split.
        inherited = _build_overlap_index(request.inherited_test_sets, config)
        shards = mark_contaminated_pairs(shards, inherited, map_overlap, directory / "inherited", HELD_OUT_SPLITS)
        if config.drops_duplicates:
            shards = mark_duplicates(shards, map_duplicates, directory)
        split_job = SplitJob(str(self.langs), shards, directory, previous)
        custom_score_paths = [shard.status_path for shard in filtered_shards]
        return _PreparedCorpus(split_job, custom_score_paths, inputs, scoring, unmatched_notes)

    def _bind_step(self, step: str) -> MapFunction:
        return partial(self.cache.map_tasks, step=step)

    def _score_generations(self, inputs: InputShards) -> tuple[list[RawShard], ScoringResult]:
        """Return the shards that do not pass through, and their scores. Earlier generations are auxiliary data."""
        passed_shards, auxiliary_shards = set(inputs.passed_shards), self.auxiliary_shards
        has_other_pairs = bool(passed_shards) or len(inputs.generations) > 1
        scored_shards, results = [], []
        for generation in inputs.generations:
            shards = [shard for shard in generation if shard not in passed_shards]
            auxiliary_shards = auxiliary_shards + [shard for shard in generation if shard in passed_shards]
            results.append(
                score_shards(shards, auxiliary_shards, self.langs, self.request.config, self.cache, has_other_pairs)
            )
            scored_shards += shards
            auxiliary_shards = auxiliary_shards + shards
        return scored_shards, merge_scoring_results(results)

    def _filter_shards(
        self, inputs: InputShards, shards: list[RawShard], scoring: ScoringResult
    ) -> tuple[list[ScoredShard], list[str]]:
        """Apply the thresholds to `shards`, and the decisions to all. Also return the notes on unmatched decisions."""
        status_paths, unmatched_notes = apply_thresholds(
            scoring.layer_paths,
            self.langs,
            scoring.state_directories,
            self.request.config,
            self.request.decisions,
            self.cache,
            self.scratch_directory,
        )
        scored = {
            shard: ScoredShard(paths[0], status_path, paths[1:])
            for shard, paths, status_path in zip(shards, scoring.layer_paths, status_paths, strict=True)
        }
        passed, still_unmatched_notes = self._pass_through(inputs.passed_shards)
        scored |= dict(zip(inputs.passed_shards, passed, strict=True))
        notes = _intersect_notes([unmatched_notes, still_unmatched_notes])
        return [scored[shard] for shard in inputs.ingestion.shards], notes

    def _pass_through(self, shards: Sequence[RawShard]) -> tuple[list[ScoredShard], list[str]]:
        """Also return the notes on the decisions that match no pair of `shards`."""
        pairs_paths = [shard.path for shard in shards]
        status_paths = create_step_paths(self.scratch_directory, "decisions", shards)
        task = partial(_apply_decisions, self.request.decisions)
        matched_indexes = self.cache.map_tasks(task, pairs_paths, status_paths, step="Applying decisions")
        notes = self.request.decisions.describe_unmatched_entries(set().union(*matched_indexes))
        return list(map(ScoredShard, pairs_paths, status_paths, strict=True)), notes

    def write_corpus(self, corpus: _PreparedCorpus, directory: Path) -> None:
        config, test_sets = self.request.config, self.request.test_sets
        inputs, ingestion, scoring = corpus.inputs, corpus.inputs.ingestion, corpus.scoring
        active_filters = config.get_active_filters()
        score_columns = [rule.name for rule in active_filters] if config.keep_scores or config.score_only else []
        # Beside new input, --license and --origin describe that input and not the stored pairs.
        unlabeled_shards = set(inputs.stored_shards if len(inputs.stored_shards) < len(ingestion.shards) else ())
        labels = [{} if shard in unlabeled_shards else config.labels for shard in ingestion.shards]
        written = write_pairs(
            corpus.split_job.shards,
            corpus.custom_score_paths,
            self.langs,
            score_columns,
            self._bind_step("Writing"),
            directory,
            labels,
        )
        if not written.splits:
            reasons = ", ".join(f"{count:,} as {reason}" for reason, count in written.reasons.most_common(3))
            noun = f"{self.langs} pair" if len(self.request.language_pairs) > 1 else "pair"
            advice = (
                "the input has nothing new"
                if EXCLUDED_REASON in written.reasons
                else "check --langs, or inspect with --score-only"
            )
            raise CorpuskitError(f"every {noun} was dropped ({reasons}): {advice}")
        # A document can be both stored and aligned again. Deduplication prefers the stored pairs, which come first.
        alignments = {(record["document"], record["target_document"]): record for record in ingestion.documents[::-1]}
        notes = describe_unchecked_sets(config.eval, test_sets) + inputs.notes + scoring.notes
        notes += corpus.unmatched_notes + list(dict.fromkeys(ingestion.notes))
        test_set_names = [test_set.name for test_set in test_sets + self.request.inherited_test_sets]
        write_records(
            directory,
            self.langs,
            written,
            list(alignments.values()),
            len(ingestion.used),
            ingestion.rejected,
            settings=config.to_record(),
            filters={
                rule.name: {"description": rule.description, "threshold": None if config.score_only else rule.threshold}
                for rule in active_filters
            },
            score_columns=score_columns,
            test_sets=list(dict.fromkeys(test_set_names + inputs.test_set_names)),
            noise_estimates=scoring.noise_estimates,
            embeddings=scoring.embeddings,
            notes=notes[:_MAX_NOTES],
        )
        write_report(directory)


def _apply_decisions(decisions: Decisions, pairs_path: Path, status_path: Path) -> set[int]:
    """Write the status of a shard that is not filtered. Return the indexes of the decisions that matched a pair."""
    pairs = pl.read_parquet(pairs_path, columns=None if decisions.entries else ["position"], glob=False)
    keep, matched_indexes = decisions.match_pairs(pairs)
    keep.to_frame().select(reason=pl.when(~pl.col("keep")).then(pl.lit(DECISION_REASON))).write_parquet(status_path)
    return matched_indexes
