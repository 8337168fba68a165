"""Keeps the runs in an output directory valid when a named dataset gains an optional test set.

Decontamination against one more set changes the training text, which would restart every run.
"""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

from corpuskit.benchmark.data.encoding import encode_training_texts
from corpuskit.benchmark.data.evaluation_sets import EvaluationSet
from corpuskit.benchmark.data.sources import DataSource
from corpuskit.benchmark.data.training_text import prepare_training_text
from corpuskit.benchmark.settings import BenchmarkSettings
from corpuskit.testsets.loading import load_optional_sets
from corpuskit.text.language_codes import LanguagePair
from nmt_baselines.errors import BaselineError
from nmt_baselines.runs import RUN_FILE, read_run_record


def match_stored_runs(
    evaluation_sets: list[EvaluationSet],
    sources: Sequence[DataSource],
    langs: LanguagePair,
    settings: BenchmarkSettings,
) -> tuple[list[EvaluationSet], list[str]]:
    """Return `evaluation_sets` and notes for the user.

    The optional sets get `is_decontaminated=False` if only then does the training text match a stored run.
    """
    optional_references = [each.target for each in load_optional_sets([*settings.data, *settings.evals], langs)]
    optional_names = [each.name for each in evaluation_sets[1:] if each.lines[langs.target] in optional_references]
    if not optional_names or not (stored_fingerprints := _read_data_fingerprints(settings, langs)):
        return evaluation_sets, []

    def matches_stored_run(sets: list[EvaluationSet]) -> bool:
        texts = [prepare_training_text(source, sets, langs, settings.cache_directory) for source in sources]
        return any(
            dataset.fingerprint in fingerprints
            for vocabulary_size, fingerprints in stored_fingerprints.items()
            for dataset in encode_training_texts(texts, sets, vocabulary_size, settings.cache_directory)
        )

    earlier_sets = [replace(each, is_decontaminated=each.name not in optional_names) for each in evaluation_sets]
    if matches_stored_run(evaluation_sets) or not matches_stored_run(earlier_sets):
        return evaluation_sets, []
    return earlier_sets, [
        f"pairs that overlap {name} were not removed, because the runs in the output directory were trained before "
        "it was downloaded. To train without them, use a new output directory."
        for name in optional_names
    ]


def _read_data_fingerprints(settings: BenchmarkSettings, langs: LanguagePair) -> dict[int, set[str]]:
    """Return the fingerprints of the prepared data of the stored runs in `langs`, by vocabulary size."""
    fingerprints: dict[int, set[str]] = {}
    for run_pattern in ("*/*", "*/*/*"):  # MODEL/DIRECTION and CORPUS/MODEL/DIRECTION
        for path in sorted(settings.output_directory.glob(f"{run_pattern}/{RUN_FILE}")):
            with suppress(BaselineError):  # training reports a corrupt record if the command uses that run
                record = read_run_record(path.parent)
                if set(record["languages"]) == set(langs):
                    fingerprints.setdefault(record["recipe"]["subwords"], set()).add(record["data"])
    return fingerprints
