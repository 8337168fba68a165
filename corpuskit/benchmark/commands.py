"""The Python functions `run_benchmark`, `prepare_benchmark`, `translate` and `evaluate`.

Importing them does not load PyTorch.
"""

import logging
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import batched
from pathlib import Path

from corpuskit.benchmark.results import BenchmarkResults
from corpuskit.benchmark.session import open_session
from corpuskit.errors import CorpuskitError
lazy from corpuskit.benchmark.experiment import prepare_experiment, run_experiment
lazy from corpuskit.benchmark.external_systems import evaluate_systems
lazy from corpuskit.benchmark.settings import BenchmarkSettings, build_budget
lazy from corpuskit.benchmark.translation import TextTranslator
lazy from corpuskit.text.language_codes import parse_language_pair
lazy from nmt_baselines.config import AveragingConfig

Names = str | Sequence[str]
Locations = str | Path | Sequence[str | Path]

DEFAULT_BLOCK_SIZE = 2000

logger = logging.getLogger(__name__)


def run_benchmark(
    data: Locations,
    langs: Names,
    output: str | Path = "runs",
    *,
    models: Names = "transformer",
    evals: Locations = (),
    validation: str | Path | None = None,
    minutes: float | None = None,
    steps: int | None = None,
    epochs: float | None = None,
    beams: Sequence[int] = (),
    length_penalties: Names = (),
    averages: Names = (),
    seeds: int = 1,
    overrides: Names = (),
    sentence_scores: bool = False,
    device: str = "auto",
    precision: str = "auto",
    threads: int | None = None,
) -> BenchmarkResults:
    """Train `models` on `data`, score them, and return the content of `results.json` in `output`.

    An interrupted run resumes, and a finished run is not trained again. Under `torchrun`, only rank 0 returns runs.

    Args:
        data: A corpus, line-parallel files, a Hub dataset (`USER/NAME`) or `iwslt15`. Several are compared.
        langs: Translation directions, such as `"en-vi"` or `["en-vi", "vi-en"]`.
        output: The directory for models and results.
        models: Names of architectures or presets.
        evals: Additional evaluation sets.
        validation: The name or stem of the set that selects checkpoints.
        minutes: Training time per model, direction and seed. Pass at most one of `minutes`, `steps` and `epochs`.
        steps: Number of optimizer steps.
        epochs: Number of epochs.
        beams: Beam sizes to score. The default is the model's own.
        length_penalties: Length penalties to score, such as `"f1:0.6"`. The default is the model's own.
        averages: Checkpoint averages to score, such as `"8@3"`: 8 checkpoints at an interval of 3% of an epoch.
        seeds: Number of training runs, with seeds from 1.
        overrides: Training settings, such as `"dropout=0.3"`.
        sentence_scores: Whether to add Wu and Xing's sentence-level BLEU and ROUGE.
        device: `auto`, `cpu` or `cuda`.
        precision: `auto`, `fp32` or `bf16`.
        threads: Number of CPU threads. The default is PyTorch's current setting.

    >>> run_benchmark("iwslt15", "en-vi", minutes=4)["runs"][0]["scores"][1]["metrics"]["chrf"]["score"]
    """
    if seeds < 1:
        raise CorpuskitError(f"seeds must be at least 1, got {seeds}")
    with open_session(device, precision, threads) as hardware:
        settings = replace(
            _build_settings(data, langs, output, models, evals, validation, minutes, steps, epochs, overrides),
            seeds=range(1, seeds + 1),
            averages=[AveragingConfig.from_string(text) for text in _list_strings(averages)],
            beams=beams,
            length_penalties=_list_strings(length_penalties),
            sentence_scores=sentence_scores,
        )
        return run_experiment(settings, hardware)


def prepare_benchmark(
    data: Locations,
    langs: Names,
    output: str | Path = "runs",
    *,
    models: Names = "transformer",
    evals: Locations = (),
    validation: str | Path | None = None,
    minutes: float | None = None,
    steps: int | None = None,
    epochs: float | None = None,
    overrides: Names = (),
    device: str = "auto",
    precision: str = "auto",
    threads: int | None = None,
) -> list[Path]:
    """Create and return the prepared directories that `run_benchmark` would train on with the same arguments.

    The models, the budget and the hardware determine the vocabulary size. `python -m nmt_baselines` reads the result.
    """
    with open_session(device, precision, threads) as hardware:
        settings = _build_settings(data, langs, output, models, evals, validation, minutes, steps, epochs, overrides)
        return prepare_experiment(settings, hardware)


def translate(
    run: str | Path,
    lines: str | Iterable[str],
    *,
    beam: int | None = None,
    length_penalty: str | None = None,
    block_size: int = DEFAULT_BLOCK_SIZE,
    device: str = "auto",
    precision: str = "auto",
    threads: int | None = None,
) -> Iterator[str]:
    """Load the model of `run`, and return an iterator with one translation for each of `lines`.

    A warning is logged for each line that is translated in segments or reaches the length limit.

    Args:
        run: A run directory, such as `runs/transformer/en-vi`, or a checkpoint in it.
        lines: Untokenized source lines. A single string is one line.
        beam: The beam size. The default is the model's own.
        length_penalty: `f1:ALPHA` or `f2:ALPHA`. The default is the model's own.
        block_size: Number of lines to read before translating them.
        device: `auto`, `cpu` or `cuda`.
        precision: `auto`, `fp32` or `bf16`.
        threads: Number of CPU threads. The default is PyTorch's current setting.

    >>> list(translate("runs/transformer/en-vi", ["Thank you very much."]))
    """
    if block_size < 1:
        raise CorpuskitError(f"block_size must be at least 1, got {block_size}")
    with open_session(device, precision, threads, distributed=False) as hardware:
        translator = TextTranslator(Path(run), hardware, beam, length_penalty)

    def generate_translations() -> Iterator[str]:
        for block_index, block in enumerate(
            batched([lines] if isinstance(lines, str) else lines, block_size, strict=False)
        ):
            # A session per block: the caller's code runs between blocks, and must see its own PyTorch settings.
            with open_session(device, precision, threads, distributed=False):
                translations = translator.translate_lines(block)
            for line_number, translation in enumerate(translations, block_index * block_size + 1):
                if translation.segment_count > 1:
                    logger.warning("line %d: translated in %d segments", line_number, translation.segment_count)
                if translation.is_truncated:
                    logger.warning("line %d: the translation was truncated at the length limit", line_number)
                yield translation.text

    return generate_translations()


def evaluate(
    hypotheses: Locations | Mapping[str, str | Path | Iterable[str]],
    langs: str,
    output: str | Path | None = None,
    *,
    evals: Locations,
    sentence_scores: bool = False,
) -> BenchmarkResults:
    """Score any system's translations as `run_benchmark` does, and compare each system with the first.

    It needs no PyTorch. The result has an entry in `runs` per system, in which the values of training are None.

    Args:
        hypotheses: Text files with one translation per source line, or directories of them. A mapping names the
            systems, and each value is a path or the translated lines of one set.
        langs: The translation direction, such as `"en-vi"`.
        output: The directory for `results.json`, `report.html` and the scored text. By default, no file is written.
        evals: The sets that were translated: `iwslt15`, directories, stems, or files of references.
        sentence_scores: Whether to add Wu and Xing's sentence-level BLEU and ROUGE.

    >>> evaluate({"nllb": lines}, "en-vi", evals="iwslt15")["runs"][0]["scores"][0]["metrics"]["chrf"]["score"]
    """
    systems = hypotheses if isinstance(hypotheses, Mapping) else list(map(Path, _list_strings(hypotheses)))
    for name, value in {"hypotheses": systems, "evals": (set_names := _list_strings(evals))}.items():
        if not value:
            raise CorpuskitError(f"{name} must not be empty")
    output_directory = None if output is None else Path(output)
    return evaluate_systems(systems, set_names, parse_language_pair(langs), output_directory, sentence_scores)


def _build_settings(
    data: Locations,
    langs: Names,
    output: str | Path,
    models: Names,
    evals: Locations,
    validation: str | Path | None,
    minutes: float | None,
    steps: int | None,
    epochs: float | None,
    overrides: Names,
) -> BenchmarkSettings:
    for name, value in {"data": data, "langs": langs, "models": models}.items():
        if not _list_strings(value):
            raise CorpuskitError(f"{name} must not be empty")
    return BenchmarkSettings(
        data=_list_strings(data),
        directions=list(dict.fromkeys(map(parse_language_pair, _list_strings(langs)))),
        models=_list_strings(models),
        output_directory=Path(output),
        # The run fingerprint distinguishes 4 from 4.0, and the command line passes floats.
        budget=build_budget(minutes, steps, epochs),
        evals=_list_strings(evals),
        validation=None if validation is None else str(validation),
        overrides=_list_strings(overrides),
    )


def _list_strings(values: Locations) -> list[str]:
    return [str(values)] if isinstance(values, str | Path) else list(map(str, values))
