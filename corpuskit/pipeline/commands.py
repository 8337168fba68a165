"""The Python function `clean`. `corpuskit.pipeline.cleaning` has the steps of `clean`."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from corpuskit.corpus.output_directory import (
    get_work_directory,
    lock_output_directory,
    open_previous_corpora,
    replace_output_directory,
)
from corpuskit.corpus.read import Corpus, open_corpora, open_corpus
from corpuskit.errors import CorpuskitError, translate_write_errors
from corpuskit.extras import require_extra
from corpuskit.filters.batch import Filter
from corpuskit.filters.paper import validate_paper_languages
from corpuskit.inputs.discovery import discover_files
from corpuskit.pipeline.cache import ProgressCallback, StepCache
from corpuskit.pipeline.cleaning import CleanRequest, build_output
from corpuskit.pipeline.config import CleanConfig, load_config
from corpuskit.pipeline.corpus_decisions import complete_commits
from corpuskit.pipeline.decision_state import lock_decisions
from corpuskit.pipeline.exclusion import open_excluded_corpora
from corpuskit.pipeline.executors import Workers
from corpuskit.pipeline.generations import assign_generations
from corpuskit.pipeline.inherited_decisions import (
    apply_inherited_decisions,
    open_valid_corpora,
    protect_decisions,
    read_run_decisions,
    restore_undecided,
    restore_undecided_inputs,
)
from corpuskit.pipeline.inherited_test_sets import load_inherited_test_sets
from corpuskit.pipeline.replaced_output import (
    back_up_lost_pairs,
    warn_if_license_relabels_files,
    warn_of_unchecked_sets,
)
from corpuskit.pipeline.script_conversion import add_converted_lines, strip_chinese_region, validate_script_conversion
from corpuskit.pipeline.stored_corpora import find_corpus, matches_languages
from corpuskit.testsets.loading import load_test_sets
from corpuskit.text.language_codes import LanguagePair, parse_language_pairs

Paths = str | Path | Iterable[str | Path]


def clean(
    inputs: Paths,
    langs: str,
    output: str | Path = "corpus",
    *,
    config: str | Path | None = None,
    columns: str | Sequence[str | int] | None = None,
    segmentation: str | None = None,
    chinese_script: str | None = None,
    license: str | None = None,
    origin: str | None = None,
    preset: str | None = None,
    thresholds: Mapping[str, float] | None = None,
    off: str | Iterable[str] | None = None,
    filters: Filter | Iterable[Filter] | None = None,
    min_score: float | None = None,
    score_only: bool | None = None,
    keep_scores: bool | None = None,
    refilter: bool | None = None,
    embeddings: str | Path | None = None,
    semantic: str | Path | None = None,
    lexicon: Paths | None = None,
    decisions: str | Path | None = None,
    eval: Paths | None = None,
    exclude: Paths | None = None,
    validation: int | None = None,
    test: int | None = None,
    seed: int | None = None,
    jobs: int | None = None,
    scheduler: str | None = None,
    progress: ProgressCallback | None = None,
) -> Corpus | list[Corpus]:
    """Build a corpus from subtitles, documents and line-parallel text, and return it opened.

    With several language pairs, build a dataset and return the corpus of each pair.

    A setting that is None takes its value from `config`, or else its default.

    Args:
        inputs: Files, directories and zip archives.
        langs: The source and target language, as in "en-vi", or several pairs, as in "en-vi,en-ja".
        output: The corpus directory. An existing corpus there is replaced, and its splits are kept unless
            `seed`, `validation` or `test` differ. It may be one of `inputs`, to add to it.
        config: A TOML file of settings. Arguments override it, except that `thresholds` and `off` add to it.
        columns: The source and the target column of tables, as header names or 1-based numbers.
        segmentation: Read every plain-text input as a document, split into "sentences" or "lines".
        chinese_script: Convert Chinese text to "simplified" or "traditional" instead of rejecting the other script.
        license: The license of the input that states none, as in "cc-by-4.0".
        origin: The origin of the input that states none: a URL or any text.
        preset: The filter preset, "default" or "paper".
        thresholds: By filter name, the score above which a pair is dropped.
        off: Names of filters to disable, or "duplicate".
        filters: Custom filters, which run after the preset's.
        min_score: Drop pairs whose `score` is below this value, from 0 to 1.
        score_only: Drop no pair, and add each filter's score as a column.
        keep_scores: Add each filter's score as a column.
        refilter: Filter the pairs of a corpus among `inputs` again, as any filter option does, and fit the models
            to all files at once instead of keeping those of earlier runs.
        embeddings: The name or directory of static multilingual embeddings, or "none". By default, automatic.
        semantic: The name or directory of a sentence encoder that rescores uncertain pairs.
        lexicon: Corpora or bitexts with auxiliary training pairs for the lexicon.
        decisions: A TOML file that keeps or drops documents and pairs, and pins file pairs. The
            `decisions.toml` in `output` is applied as well.
        eval: Test sets to remove from the corpus: dataset names, directories or file stems.
        exclude: Corpora whose pairs are dropped, as are training pairs that overlap their test sets.
        validation: The size of the validation split in pairs, by default 0.
        test: The size of the test split in pairs, by default 0.
        seed: The random seed for split assignment, by default 0.
        jobs: The number of processes, by default one per core.
        scheduler: The address of a dask scheduler to run on.
        progress: Called with the step's name and its completed and total task counts.

    Raises:
        CorpuskitError: A setting or the input is invalid, or no pair is kept.

    >>> clean(["films/", "ted.tsv"], "en-vi", "corpus", eval=["iwslt15"]).stats["pairs"]["kept"]
    """
    overrides = {
        "columns": columns,
        "segmentation": segmentation,
        "chinese_script": chinese_script,
        "license": license,
        "origin": origin,
        "preset": preset,
        "thresholds": thresholds,
        "off": off,
        "filters": filters,
        "min_score": min_score,
        "score_only": score_only,
        "keep_scores": keep_scores,
        "refilter": refilter,
        "embeddings": embeddings,
        "semantic": semantic,
        "lexicon": lexicon,
        "decisions": decisions,
        "eval": eval,
        "exclude": exclude,
        "validation": validation,
        "test": test,
        "seed": seed,
    }
    language_pairs, input_paths, output = parse_language_pairs(langs), list_paths(inputs), Path(output).resolve()
    settings = load_config(config, overrides)
    _validate_settings(settings, language_pairs)
    grows_output = _validate_output(output, input_paths, settings, language_pairs)
    protect_decisions(output, input_paths, language_pairs, settings.eval)
    user_decisions = read_run_decisions(settings.decisions, output)
    input_pairs = [strip_chinese_region(language_pair, settings.chinese_script) for language_pair in language_pairs]
    test_sets = load_test_sets(settings.eval, *input_pairs)
    excluded_corpora = open_excluded_corpora(settings.exclude, language_pairs)
    input_corpora = [corpus for path in input_paths for corpus in open_valid_corpora(path)]
    inherited_sets = [] if settings.score_only else load_inherited_test_sets(input_corpora, excluded_corpora, test_sets)
    settings_paths = [Path(path) for path in (config, settings.decisions) if path]
    work_directory = get_work_directory(output)
    skipped_paths = [output, work_directory, *settings_paths]
    files = discover_files(input_paths, skipped_paths, settings.segmentation)

    with (
        translate_write_errors(work_directory),
        lock_output_directory(output) as scratch_directory,
        Workers(jobs, scheduler) as workers,
    ):
        cache = StepCache(work_directory, workers, progress)
        complete_commits(output)
        if (restored_paths := restore_undecided_inputs(input_paths, scratch_directory / "inputs")) != input_paths:
            files = discover_files(restored_paths, skipped_paths, settings.segmentation)
        # As an input, the output supplies its splits itself.
        previous_corpora = [] if grows_output else open_previous_corpora(output)
        previous_corpora = [restore_undecided(corpus, scratch_directory / "previous") for corpus in previous_corpora]
        is_rerun = not settings.refilter and any(find_corpus(previous_corpora, pair) for pair in language_pairs)
        generations = assign_generations(files, output if is_rerun else None, user_decisions.pins)
        request = CleanRequest(
            language_pairs, settings, user_decisions, test_sets, inherited_sets, excluded_corpora, files, generations
        )
        new_output = build_output(request, previous_corpora, cache, scratch_directory)
        eval_sets = [add_converted_lines(test_set, settings.chinese_script) for test_set in test_sets]
        apply_inherited_decisions(new_output, output, input_paths, user_decisions, eval_sets + inherited_sets)
        warn_if_license_relabels_files(settings.license, previous_corpora, new_output)
        warn_of_unchecked_sets([*previous_corpora, *input_corpora], new_output)
        with lock_decisions(output):
            if not grows_output:
                back_up_lost_pairs(output, new_output)
            replace_output_directory(new_output, output)
        cache.prune_cache()
    return open_corpora(output) if len(language_pairs) > 1 else open_corpus(output)


def _validate_settings(settings: CleanConfig, language_pairs: list[LanguagePair]) -> None:
    if settings.preset == "paper":
        for language_pair in language_pairs:
            validate_paper_languages(language_pair)
    if settings.semantic:
        require_extra("semantic", "sentence_transformers")
    if settings.chinese_script:
        validate_script_conversion(language_pairs, settings.chinese_script)
    if settings.columns and len(language_pairs) > 1:
        raise CorpuskitError("--columns selects one language pair: for several, name the columns after their languages")


def _validate_output(
    output: Path, input_paths: list[Path], settings: CleanConfig, language_pairs: list[LanguagePair]
) -> bool:
    """Raise CorpuskitError if replacing `output` would lose an input. Return whether it is a corpus among them."""
    paths = [path.resolve() for path in input_paths]
    grown_corpora = open_previous_corpora(output) if output in paths else []
    paths = [path for path in paths if not (grown_corpora and path == output)]
    if any(
        path.resolve().is_relative_to(output) for path in paths + list_paths([*settings.lexicon, *settings.exclude])
    ):
        raise CorpuskitError(f"output {output} contains an input and would replace it: choose another output")
    for corpus in grown_corpora:
        if not any(
            matches_languages(corpus, strip_chinese_region(pair, settings.chinese_script)) for pair in language_pairs
        ):
            raise CorpuskitError(f"output {output} would lose its {corpus.langs} pairs: add them to --langs")
    return bool(grown_corpora)


def list_paths(paths: Paths) -> list[Path]:
    return [Path(paths)] if isinstance(paths, str | Path) else list(map(Path, paths))
