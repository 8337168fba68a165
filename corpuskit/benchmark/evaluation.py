"""Decoding and scoring of every evaluation set, for each requested checkpoint, beam size and length penalty."""

import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path
from typing import Any

import polars as pl

from corpuskit.benchmark.data.evaluation_sets import EvaluationSet
from corpuskit.benchmark.results import DecodingRecord, SetScores
from corpuskit.benchmark.scoring import Hypotheses, score_system
from corpuskit.benchmark.settings import BenchmarkSettings
from nmt_baselines.config import DecodingConfig, TrainingConfig
from nmt_baselines.hardware import Hardware
from nmt_baselines.runs import read_run_record
from nmt_baselines.storage import compute_fingerprint, read_json, write_json
from nmt_baselines.training import BEST_FILE, MODEL_FILE, TrainingJob
from nmt_baselines.translator import Translator


@dataclass(frozen=True)
class CheckpointSystem:
    """A `TranslationSystem` that decodes with one checkpoint, and caches the translations beside it."""

    job: TrainingJob
    checkpoint_path: Path
    weights: str  # the checkpoint's label
    load_translator: Callable[[], Translator]  # called only if a translation is not cached
    decoding: DecodingConfig
    hardware: Hardware

    def translate_set(self, evaluation_set: EvaluationSet) -> Hypotheses:
        source, target = self.job.languages
        lines, run_directory = self.job.dataset.sets[evaluation_set.name][source], self.checkpoint_path.parent
        variant_key = compute_fingerprint(
            read_run_record(run_directory),
            self.checkpoint_path.name,
            str(self.decoding),
            self.hardware.decoding_precision,
        )
        cache_path = run_directory / "translations" / f"{compute_fingerprint(variant_key, lines)}.json"
        if not cache_path.exists():
            write_json(cache_path, self._decode_lines(lines))
        cached = read_json(cache_path)
        record = DecodingRecord(
            weights=self.weights,
            beam=self.decoding.beam,
            length_penalty=f"{self.decoding.penalty}:{self.decoding.alpha:g}",
            lines_translated_in_pieces=cached["lines_translated_in_pieces"],
            lines_at_length_limit=cached["lines_at_length_limit"],
            decoding_seconds=cached["decoding_seconds"],
        )
        return Hypotheses(
            evaluation_set.formats[target].from_tokens(pl.Series(cached["tokens"], dtype=pl.String)), record
        )

    def _decode_lines(self, lines: list[list[str]]) -> dict[str, Any]:
        translator = self.load_translator()
        start_time = time.monotonic()
        translations = translator.translate_subwords(lines, self.decoding, self.hardware)
        return {
            "tokens": [translation.text for translation in translations],
            "lines_translated_in_pieces": sum(translation.segment_count > 1 for translation in translations),
            "lines_at_length_limit": sum(translation.is_truncated for translation in translations),
            "decoding_seconds": time.monotonic() - start_time,
        }


def evaluate_run(
    job: TrainingJob,
    run_directory: Path,
    evaluation_sets: Sequence[EvaluationSet],
    settings: BenchmarkSettings,
    hardware: Hardware,
) -> Iterator[SetScores]:
    """Yield the scores of each variant on each set.

    The first variant writes its hypotheses to `run_directory`, and each other variant to a subdirectory.
    """
    output_directory, target = settings.output_directory, job.languages[1]
    run_path = run_directory.relative_to(output_directory).as_posix()
    set_names = ", ".join(evaluation_set.name for evaluation_set in evaluation_sets)
    for checkpoint_index, (weights, file_name) in enumerate(_list_checkpoints(job.config).items()):
        load_translator = cache(partial(Translator.load, run_directory / file_name, hardware.device))
        for decoding_index, decoding in enumerate(settings.list_decoding_configs(job.config)):
            job.logger.info("translating %s with %s, %s", set_names, weights, decoding)
            system = CheckpointSystem(job, run_directory / file_name, weights, load_translator, decoding, hardware)
            variant = f"{weights}-{decoding}" if checkpoint_index or decoding_index else ""
            yield from score_system(
                system, evaluation_sets, target, output_directory, run_path, settings.sentence_scores, variant
            )


def _list_checkpoints(config: TrainingConfig) -> dict[str, str]:
    """Map the label of each checkpoint that training wrote to its file name. The final model comes first."""
    if not config.averages:
        return {"best": MODEL_FILE}
    file_names = {str(averaging): f"{averaging}.pt" for averaging in config.averages}
    return file_names | {str(config.averages[0]): MODEL_FILE, "best": BEST_FILE}
