"""Generations of input files, which make a rerun with added files incremental.

The files of the first run are generation 0, and those that a rerun adds are the next generation. A generation is
aligned and scored with models that depend only on it and on earlier ones. Adding files therefore changes no earlier
pair or score, and the earlier steps stay cached.
"""

import logging
from collections.abc import Mapping, Sequence
from pathlib import Path

import polars as pl

from corpuskit.corpus.output_directory import INPUTS_NAME
from corpuskit.corpus.read import wrap_parquet_errors
from corpuskit.corpus.stats import NoiseEstimate
from corpuskit.errors import CorpuskitError
from corpuskit.inputs.discovery import DiscoveredFiles
from corpuskit.pipeline.scoring import ScoringResult

logger = logging.getLogger(__name__)

type Generations = Mapping[str, int]  # by the `document` of an input file; consecutive numbers from 0

_SCHEMA = pl.Schema({"document": pl.String, "generation": pl.Int64})


def assign_generations(files: DiscoveredFiles, previous_output: Path | None, pins: Mapping[str, str]) -> Generations:
    """Keep the generations recorded in `previous_output`, and put the other `files` in a new one."""
    recorded = _read_generations(previous_output) if previous_output else {}
    next_generation = max(recorded.values(), default=0) + 1
    documents = sorted(file.document for file in (*files.subtitles, *files.documents, *files.bitexts))
    generations = {document: recorded.get(document, next_generation) for document in documents}
    added_count = sum(document not in recorded for document in documents)
    if 0 < added_count < len(documents):
        logger.info("adding %s new files; earlier pairs keep their scores unless --refilter is set", f"{added_count:,}")
    for pinned in pins.items():
        if generations.keys() >= set(pinned):  # a pinned file must not pair with another in an earlier generation
            generations |= dict.fromkeys(pinned, max(generations[document] for document in pinned))
    ranks = {generation: rank for rank, generation in enumerate(sorted(set(generations.values())))}
    return {document: ranks[generation] for document, generation in generations.items()}


def write_generations(directory: Path, generations: Generations) -> None:
    pl.DataFrame(list(generations.items()), _SCHEMA, orient="row").write_parquet(directory / INPUTS_NAME)


def merge_scoring_results(results: Sequence[ScoringResult]) -> ScoringResult:
    """Concatenate the results of the generations. Noise estimates for one kind of input are averaged."""
    estimates: dict[str, NoiseEstimate] = {}
    for estimate in (estimate for result in results for estimate in result.noise_estimates):
        if earlier := estimates.get(estimate["input"]):
            pair_count = earlier["pairs"] + estimate["pairs"]
            noise_count = sum(part["pairs"] * part["noise_rate"] for part in (earlier, estimate))
            estimate = estimate | {"pairs": pair_count, "noise_rate": round(noise_count / pair_count, 4)}
        estimates[estimate["input"]] = estimate
    return ScoringResult(
        [paths for result in results for paths in result.layer_paths],
        [path for result in results for path in result.state_directories],
        list(estimates.values()),
        max((result.embeddings for result in results), key=lambda record: any(record.values())),
        list(dict.fromkeys(note for result in results for note in result.notes)),
    )


def _read_generations(directory: Path) -> dict[str, int]:
    path = directory / INPUTS_NAME
    if not path.exists():
        return {}
    try:
        with wrap_parquet_errors(path):
            return dict(pl.read_parquet(path, glob=False).select(*_SCHEMA).cast(_SCHEMA).drop_nulls().iter_rows())
    except CorpuskitError as error:
        logger.warning("all files are aligned and scored again, since %s", error)
        return {}
