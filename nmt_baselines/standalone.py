"""A command line that trains one model on a prepared directory. It requires only PyTorch, NumPy and sacreBLEU."""

import argparse
import json
import logging
import sys
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

from nmt_baselines.auto_config import list_config_versions
from nmt_baselines.config import Budget
from nmt_baselines.errors import BaselineError
from nmt_baselines.hardware import Hardware, open_hardware, retain_freed_memory
from nmt_baselines.prepared import PreparedDataset
from nmt_baselines.runs import select_stored_config, train_model
from nmt_baselines.storage import write_text
from nmt_baselines.training import MODEL_FILE, TrainingJob
from nmt_baselines.translator import Translator

JobRunner = Callable[[TrainingJob, Path, Hardware], dict[str, object]]

_SIGINT_EXIT_CODE = 130
_PRINTED_KEYS = ("hardware", "parameters", "steps", "epochs", "seconds", "target_tokens_per_second")


def run_command(
    run_job: JobRunner, program: str, description: str | None, default_minutes: float | None = None
) -> None:
    """Build a job from the command line, pass it to `run_job`, and print the result as JSON."""
    arguments = _build_parser(program, description).parse_args()
    logging.basicConfig(format="%(message)s")
    logging.getLogger("nmt_baselines").setLevel(logging.INFO)
    retain_freed_memory()
    try:
        with open_hardware(arguments.device, arguments.precision, arguments.threads) as hardware:
            dataset = PreparedDataset.load(arguments.prepared)
            source, _, target = arguments.langs.partition("-")
            budget = Budget(arguments.minutes, arguments.steps, arguments.epochs) or Budget(default_minutes)
            configs, budget = list_config_versions(
                arguments.model, arguments.langs, budget, hardware, dataset.training_tokens
            )
            build_job = partial(TrainingJob, dataset, (source, target), budget=budget, seed=arguments.seed)
            configs = [config.with_overrides(arguments.set) for config in configs]
            job = build_job(select_stored_config(configs, build_job, arguments.output, hardware))
            results = run_job(job, arguments.output, hardware)
        if hardware.is_main_process:
            print(json.dumps(results, indent=1), flush=True)
    except (BaselineError, OSError) as error:
        sys.exit(f"error: {error}")
    except KeyboardInterrupt:
        sys.exit(_SIGINT_EXIT_CODE)


def train_and_score(job: TrainingJob, run_directory: Path, hardware: Hardware) -> dict[str, object]:
    """Train, and write each set's translation to `SET.tokens` in `run_directory`. Only rank 0 returns results."""
    job.logger.info("training on %s", hardware.description)
    training = dict(train_model(job, run_directory, hardware)["training"])
    if not hardware.is_main_process:
        return {}
    source, target = job.languages
    translator = Translator.load(run_directory / MODEL_FILE, hardware.device)
    set_results = {}
    for set_name, lines in job.dataset.sets.items():
        start_time = time.monotonic()
        translations = translator.translate_subwords(lines[source], job.config.decoding, hardware)
        seconds = time.monotonic() - start_time
        hypotheses = [translation.text for translation in translations]
        write_text(run_directory / f"{set_name}.tokens", "".join(f"{line}\n" for line in hypotheses))
        metric_name = "tokenised_bleu_uncased" if set_name in job.dataset.truecased[target] else "tokenised_bleu"
        bleu = job.dataset.compute_bleu(set_name, target, hypotheses)
        set_results[set_name] = {metric_name: bleu, "decoding_seconds": seconds}
    return {key: training[key] for key in _PRINTED_KEYS} | {"sets": set_results}


def _build_parser(program: str, description: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog=program,
        description=description,
        epilog=f"Example: {program} PREPARED --langs en-vi --model transformer --minutes 4 -o run/",
    )
    parser.add_argument("prepared", type=Path, help="a directory that `corpuskit benchmark --prepare-only` printed")
    parser.add_argument("--langs", required=True, metavar="SRC-TGT", help="translation direction, such as en-vi")
    parser.add_argument("--model", default="transformer", metavar="NAME", help="an architecture or a paper's preset")
    parser.add_argument("--output", "-o", type=Path, required=True, metavar="PATH", help="run directory")
    parser.add_argument("--minutes", type=float, metavar="X", help="training time")
    parser.add_argument("--steps", type=int, metavar="N", help="number of optimizer steps")
    parser.add_argument("--epochs", type=float, metavar="X", help="number of epochs")
    parser.add_argument("--seed", type=int, default=1, choices=range(1, 101), metavar="1..100", help="random seed")
    parser.add_argument("--set", action="append", default=[], metavar="NAME=VALUE", help="override a training setting")
    parser.add_argument("--device", default="auto", metavar="NAME", help="auto, cpu or cuda")
    parser.add_argument("--precision", default="auto", metavar="NAME", help="auto, fp32 or bf16")
    parser.add_argument("--threads", type=int, metavar="N", help="number of CPU threads (default: one per core)")
    return parser
