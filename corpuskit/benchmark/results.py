"""Typed records of `results.json`, and writing it. Their keys are part of the file format.

Values that only training or decoding provides are None for a system that `evaluate` scored.
"""

import json
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Literal, NotRequired, TypedDict

from corpuskit.filesystem import lock_directory, replace_atomically
from nmt_baselines.records import BudgetRecord, SerializedConfig, TrainingSummary

RESULTS_FILE = "results.json"
REPORT_FILE = "report.html"
_FORMAT_VERSION = 1

SetRole = Literal["validation", "test"]


class MetricScore(TypedDict):
    score: float
    interval: list[float]  # bounds of the 95% bootstrap interval
    signature: str  # sacreBLEU's
    hypotheses: str  # file name, relative to the `folder` of the set's scores
    references: str


class SetMetrics(TypedDict):
    """The scores of one system's hypotheses on one evaluation set."""

    uncased_only: bool  # whether the references are truecased, so that every metric ignores case
    metrics: dict[str, MetricScore]  # the name of a case-insensitive metric ends in `_uncased`
    sentence_means: NotRequired[dict[str, float]]


class DecodingRecord(TypedDict):
    weights: str | None  # `best`, or an averaging label such as `average8@3`
    beam: int | None
    length_penalty: str | None
    lines_translated_in_pieces: int | None
    lines_at_length_limit: int | None
    decoding_seconds: float | None


class SetScores(SetMetrics, DecodingRecord):
    """The scores of one translation system on one evaluation set."""

    test_set: str
    role: SetRole
    variant: str  # empty for the first checkpoint, beam size and length penalty
    folder: str  # relative to the output directory
    lines: int


class RunResult(TypedDict):
    corpus: str  # for `evaluate`, this and `model` are the name of the system
    model: str
    direction: str
    seed: int
    folder: str  # relative to the output directory
    parameters: int | None
    scores: list[SetScores]
    recipe: SerializedConfig | None
    budget: BudgetRecord | None
    training: TrainingSummary | None


class PairCounts(TypedDict):
    pairs_read: int
    overlap_removed: dict[str, int]  # by evaluation set
    empty_or_overlong: int
    pairs: int  # kept for training
    words: dict[str, int]  # by language


class CorpusSummary(PairCounts):
    corpus: str
    languages: list[str]  # sorted
    validation: str  # the name of the set that selects checkpoints
    notes: list[str]


class CorpusComparison(TypedDict):
    model: str
    direction: str
    test_set: str
    corpora: list[str]  # baseline, candidate
    first: list[float]  # the baseline's BLEU per seed
    second: list[float]  # the candidate's
    gain: float
    interval: list[float]  # bounds of the 95% bootstrap interval of `gain`
    p_value: float
    beyond_seeds: bool | None  # the result of the t-test over seeds; None with too few seeds
    better: str | None  # the significantly better corpus
    verdict: str


class BenchmarkResults(TypedDict):
    """The content of `results.json`, without `format_version`."""

    corpuskit: str  # version
    changes: list[str]  # the `--set` overrides
    data: list[CorpusSummary]
    runs: list[RunResult]
    comparisons: list[CorpusComparison]


def get_metric(scores: SetMetrics, name: str) -> MetricScore:
    """Return `tokenised_bleu`, `sacrebleu` or `chrf`: the case-sensitive score, or else the case-insensitive one."""
    return scores["metrics"].get(name) or scores["metrics"][f"{name}_uncased"]


def lock_results_directory(output_directory: Path) -> AbstractContextManager[None]:
    return lock_directory(output_directory, output_directory / ".lock")


def write_results(output_directory: Path, results: BenchmarkResults) -> None:
    text = json.dumps({"format_version": _FORMAT_VERSION, **results}, ensure_ascii=False, indent=1)
    write_text_atomically(output_directory / RESULTS_FILE, f"{text}\n")


def write_text_atomically(path: Path, text: str) -> None:
    with replace_atomically(path) as temporary_path:
        temporary_path.write_bytes(text.encode(errors="replace"))  # a file name can contain surrogate escapes
