"""A complete benchmark: train and score each planned job, compare the corpora, and write the results."""

import logging
from collections.abc import Iterator
from contextlib import nullcontext
from dataclasses import replace
from importlib.metadata import version
from pathlib import Path

import msgspec

from corpuskit.benchmark.comparison import compare_corpora
from corpuskit.benchmark.evaluation import evaluate_run
from corpuskit.benchmark.planning import BenchmarkTask, get_run_path, plan_tasks
from corpuskit.benchmark.reporting.page import write_report_page
from corpuskit.benchmark.results import REPORT_FILE, BenchmarkResults, RunResult, lock_results_directory, write_results
from corpuskit.benchmark.settings import BenchmarkSettings
from nmt_baselines.config import Budget
from nmt_baselines.hardware import Hardware
from nmt_baselines.records import TrainingSummary
from nmt_baselines.runs import train_model

logger = logging.getLogger(__name__)


def run_experiment(settings: BenchmarkSettings, hardware: Hardware) -> BenchmarkResults:
    """Return the content of `results.json`, which is rewritten after each task. Only rank 0 scores and has runs."""
    output_directory = settings.output_directory
    with lock_results_directory(output_directory) if hardware.is_main_process else nullcontext():
        # The main process fills the caches before the other ranks read them.
        if not hardware.is_main_process:
            hardware.barrier()
        tasks, corpus_summaries = plan_tasks(settings, hardware)
        if hardware.is_main_process:
            hardware.barrier()
        logger.info("training on %s", hardware.description)
        results = BenchmarkResults(
            corpuskit=version("corpuskit-mt"),
            changes=list(settings.overrides),
            data=corpus_summaries,
            runs=[],
            comparisons=[],
        )
        sets_by_direction = {
            "-".join(job.languages): task.evaluation_sets for task in tasks for job in task.jobs.values()
        }
        for task in tasks:
            runs = list(_run_task(task, settings, hardware))
            if hardware.is_main_process:
                results["runs"] += runs
                results["comparisons"] += compare_corpora(runs, output_directory)
                write_results(output_directory, results)
                write_report_page(output_directory / REPORT_FILE, results, sets_by_direction)
        return results


def prepare_experiment(settings: BenchmarkSettings, hardware: Hardware) -> list[Path]:
    """Create and return the prepared directories that `run_experiment` would train on."""
    with lock_results_directory(settings.output_directory):
        tasks, _ = plan_tasks(settings, hardware)
    return list(dict.fromkeys(job.dataset.directory for task in tasks for job in task.jobs.values()))


def _run_task(task: BenchmarkTask, settings: BenchmarkSettings, hardware: Hardware) -> Iterator[RunResult]:
    """Train and score each seed on each corpus. Compared corpora all get the step count of the first run."""
    first_job, is_comparison = task.first_job, len(task.jobs) > 1
    budget = first_job.budget
    model, direction = first_job.config.name, "-".join(first_job.languages)
    for seed in settings.seeds:
        for corpus, job in task.jobs.items():
            run_path = get_run_path(settings, corpus, model, direction, seed)
            run_directory = settings.output_directory / run_path
            job = replace(job, budget=budget, seed=seed, run_name=run_path.as_posix())
            run = train_model(job, run_directory, hardware)
            if is_comparison:
                budget = Budget(steps=run["training"]["steps"])
            if hardware.is_main_process:
                yield RunResult(
                    corpus=corpus,
                    model=model,
                    direction=direction,
                    seed=seed,
                    folder=job.run_name,
                    parameters=run["training"]["parameters"],
                    scores=list(evaluate_run(job, run_directory, task.evaluation_sets, settings, hardware)),
                    recipe=run["recipe"],
                    budget=job.budget.to_record(),
                    training=msgspec.convert(run["training"], TrainingSummary),  # omits `parameters`
                )
