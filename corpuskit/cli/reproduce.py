"""`corpuskit reproduce`: `crawl`, `clean` and `benchmark` in sequence, with the settings of Phan-Vu et al. (2019)."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from corpuskit.cli.benchmark import (
    Beams,
    Device,
    Epochs,
    Minutes,
    Overrides,
    Precision,
    Seeds,
    Steps,
    Threads,
    parse_beams,
    print_results,
    split_list,
)
from corpuskit.cli.crawl import crawl
from corpuskit.cli.terminal import Jobs, open_progress_bar, print_message
from corpuskit.errors import CorpuskitError
lazy from corpuskit.benchmark.commands import run_benchmark
lazy from corpuskit.benchmark.paper_cost import build_cost_table
lazy from corpuskit.benchmark.reporting.published import build_phan_vu_tables
lazy from corpuskit.benchmark.reporting.tables import build_result_tables, format_table
lazy from corpuskit.benchmark.session import open_session, tune_allocator
lazy from corpuskit.benchmark.settings import build_budget
lazy from corpuskit.corpus.read import is_corpus, open_corpus
lazy from corpuskit.pipeline.commands import clean
lazy from corpuskit.testsets.downloads import download_dataset
lazy from corpuskit.testsets.loading import load_optional_sets
lazy from corpuskit.text.language_codes import LanguagePair, parse_language_pairs

_DATASET = "iwslt15"
_OPUS_CORPUS = "OpenSubtitles@v2018"  # the release that was current when the paper was written
_PAPER_MODELS = "RNN_paper,B_base,B1,B2,B3,C_base,C1,C2,Combined"


def reproduce(
    output: Annotated[
        Path, typer.Option("--output", "-o", help="Directory for the download, the corpus and the runs.")
    ] = Path("paper"),
    models: Annotated[
        str, typer.Option(metavar="NAME,...", help="The paper's presets, or architectures sized for the budget.")
    ] = _PAPER_MODELS,
    langs: Annotated[str, typer.Option(metavar="SRC-TGT,...", help="en-vi, vi-en or both.")] = "en-vi,vi-en",
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only print the cost.")] = False,
    yes: Annotated[bool, typer.Option("--yes", "-y", help="Start without asking on a terminal.")] = False,
    jobs: Jobs = None,
    minutes: Minutes = None,
    steps: Steps = None,
    epochs: Epochs = None,
    beam: Beams = "",
    seeds: Seeds = 1,
    overrides: Overrides = None,
    device: Device = "auto",
    precision: Precision = "auto",
    threads: Threads = None,
) -> None:
    """Reproduce Phan-Vu et al. (2019) from public data, and print the paper's tables with our scores.

    It crawls OPUS OpenSubtitles, merges it with IWSLT'15, cleans it against tst2012, tst2013 and tst2015, and trains
    the presets in both directions. It states its cost first. Rerun the command to resume.

    Example: corpuskit reproduce --dry-run

    Example: corpuskit reproduce --models B_base,C_base --minutes 30 -o paper/
    """
    directions, model_names, beams = parse_language_pairs(langs), split_list(models), parse_beams(beam)
    if any(set(direction) != {"en", "vi"} for direction in directions):
        raise CorpuskitError(f"--langs must be en-vi, vi-en or both, got {langs!r}")
    if not model_names:
        raise CorpuskitError("--models must not be empty")
    with open_session(device, precision, threads, distributed=False) as hardware:
        budget = build_budget(minutes, steps, epochs)
        print(format_table(build_cost_table(model_names, directions, budget, overrides or (), seeds, hardware)))
    corpus_directory = output / "corpus"
    # Cleaning again after an upgrade could change the corpus, which would restart every run.
    has_corpus = is_corpus(corpus_directory)
    print(
        f"The corpus in {corpus_directory} is reused, and finished runs are not trained again."
        if has_corpus
        else f"The corpus is built first, from IWSLT'15 (133,317 pairs) and {_OPUS_CORPUS} (about 3.5 million).",
        flush=True,
    )
    if dry_run or not (yes or _confirm_start()):
        return
    if not has_corpus:
        _build_corpus(output / "raw", corpus_directory, jobs)
    tune_allocator()
    results = run_benchmark(
        corpus_directory,
        list(map(str, directions)),
        output / "runs",
        models=model_names,
        evals=_DATASET,
        minutes=minutes,
        steps=steps,
        epochs=epochs,
        beams=beams,
        seeds=seeds,
        overrides=overrides or (),
        device=device,
        precision=precision,
        threads=threads,
    )
    print_results([*build_result_tables(results), *build_phan_vu_tables(results)], output / "runs")


def _confirm_start() -> bool:
    """Ask only on a terminal, so that a batch job never waits for input."""
    return not (sys.stdin and sys.stdin.isatty()) or typer.confirm("Start?", default=True, err=True)


def _build_corpus(raw_directory: Path, corpus_directory: Path, jobs: int | None) -> None:
    langs = LanguagePair("en", "vi")
    print_message(f"downloading {_DATASET}")
    dataset_directory = download_dataset(_DATASET, train=True)
    if not load_optional_sets([_DATASET], langs):
        raise CorpuskitError(f"the paper needs tst2015: put tst2015.en and tst2015.vi in {dataset_directory}")
    print_message(f"downloading {_OPUS_CORPUS} from OPUS")
    crawl("opus", [_OPUS_CORPUS], langs=str(langs), output=raw_directory)
    if not any(raw_directory.glob("opus/**/*.zip")):
        raise CorpuskitError(f"{_OPUS_CORPUS} was not downloaded: rerun the command to resume")
    print_message("cleaning")
    training_files = [dataset_directory / f"train.{language}" for language in langs]
    # The `clean` command would limit this process's threads, which training needs.
    with open_progress_bar() as progress:
        inputs = [raw_directory, *training_files]
        clean(inputs, str(langs), corpus_directory, eval=_DATASET, jobs=jobs, progress=progress)
    kept_count = open_corpus(corpus_directory).stats["pairs"]["kept"]
    print_message(f"kept {kept_count:,} pairs; see {corpus_directory / 'report.html'} for details")
