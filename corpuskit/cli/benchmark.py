"""`corpuskit benchmark`."""

import sys
from pathlib import Path
from typing import Annotated, Any

import typer

from corpuskit.cli.terminal import print_message
from corpuskit.errors import CorpuskitError
lazy from corpuskit.benchmark.commands import prepare_benchmark, run_benchmark
lazy from corpuskit.benchmark.reporting.tables import Table, build_result_tables, format_table
lazy from corpuskit.benchmark.results import REPORT_FILE, RESULTS_FILE
lazy from corpuskit.benchmark.session import tune_allocator

_BUDGET_PANEL = "Budget per model, direction and seed"
_EXPERIMENT_PANEL = "Experiments"
_HARDWARE_PANEL = "Hardware"

Minutes = Annotated[float | None, typer.Option(help="Training time.", rich_help_panel=_BUDGET_PANEL)]
Steps = Annotated[int | None, typer.Option(help="Number of optimizer steps.", rich_help_panel=_BUDGET_PANEL)]
Epochs = Annotated[float | None, typer.Option(help="Number of epochs.", rich_help_panel=_BUDGET_PANEL)]
Beams = Annotated[
    str, typer.Option(metavar="N,...", help="Beam sizes, such as 1,5,10.", rich_help_panel=_EXPERIMENT_PANEL)
]
Seeds = Annotated[
    int,
    typer.Option(min=1, max=100, help="Number of training runs, with seeds from 1.", rich_help_panel=_EXPERIMENT_PANEL),
]
Overrides = Annotated[
    list[str] | None,
    typer.Option(
        "--set",
        metavar="NAME=VALUE",
        help="Override a training setting of each model, such as dropout=0.3. Repeatable.",
        rich_help_panel=_EXPERIMENT_PANEL,
    ),
]
Device = Annotated[str, typer.Option(help="auto (CUDA if available), cpu or cuda.", rich_help_panel=_HARDWARE_PANEL)]
Precision = Annotated[
    str, typer.Option(help="auto (train in bf16 if it is native), fp32 or bf16.", rich_help_panel=_HARDWARE_PANEL)
]
Threads = Annotated[
    int | None,
    typer.Option(help="Number of CPU threads.", show_default="one per core", rich_help_panel=_HARDWARE_PANEL),
]


def benchmark(
    data: Annotated[
        list[str],
        typer.Argument(
            metavar="DATA",
            help="A corpus, a directory of line-parallel files, a Hub dataset (USER/NAME) or iwslt15. "
            "Several are compared.",
        ),
    ],
    langs: Annotated[
        str, typer.Option(metavar="SRC-TGT,...", help="Translation direction, such as en-vi; en-vi,vi-en trains both.")
    ],
    models: Annotated[
        str,
        typer.Option(
            metavar="NAME,...",
            help="Architectures, sized for the budget: rnn, convs2s, transformer, miniformer. "
            "The papers' presets: RNN_paper, B_base, B1, B2, B3, C_base, C1, C2, Combined, Mini-Former.",
        ),
    ] = "transformer",
    output: Annotated[Path, typer.Option("--output", "-o", help="Directory for models and results.")] = Path("runs"),
    evals: Annotated[
        list[str] | None,
        typer.Option(
            "--eval",
            metavar="SET",
            help="Additional sets to score: iwslt15, a directory of test sets, or the stem of one. Repeatable.",
        ),
    ] = None,
    validation: Annotated[
        str | None, typer.Option(metavar="SET", help="Name or stem of the set that selects checkpoints.")
    ] = None,
    minutes: Minutes = None,
    steps: Steps = None,
    epochs: Epochs = None,
    beam: Beams = "",
    length_penalty: Annotated[
        str,
        typer.Option(
            metavar="FUNCTION:ALPHA,...",
            help="Length penalties, such as f1:0.6,f2:1.",
            rich_help_panel=_EXPERIMENT_PANEL,
        ),
    ] = "",
    average: Annotated[
        str,
        typer.Option(
            metavar="N@PERCENT,...",
            help="Average N checkpoints at an interval of PERCENT of an epoch, such as 8@3,16@1.5.",
            rich_help_panel=_EXPERIMENT_PANEL,
        ),
    ] = "",
    seeds: Seeds = 1,
    overrides: Overrides = None,
    sentence_scores: Annotated[
        bool,
        typer.Option(
            "--sentence-scores",
            help="Add Wu and Xing's sentence-level BLEU-1 to BLEU-4 and ROUGE.",
            rich_help_panel=_EXPERIMENT_PANEL,
        ),
    ] = False,
    prepare_only: Annotated[
        bool,
        typer.Option("--prepare-only", help="Only prepare the data, and print its directories for nmt_baselines."),
    ] = False,
    device: Device = "auto",
    precision: Precision = "auto",
    threads: Threads = None,
) -> None:
    """Train translation models on a corpus and score them. Rerunning the command resumes an interrupted run.

    Example: corpuskit benchmark iwslt15 --langs en-vi --models rnn,transformer --minutes 4 -o runs/
    """
    tune_allocator()
    beams = parse_beams(beam)
    common_arguments: dict[str, Any] = {
        "data": data,
        "langs": split_list(langs),
        "output": output,
        "models": split_list(models),
        "evals": evals or (),
        "validation": validation,
        "minutes": minutes,
        "steps": steps,
        "epochs": epochs,
        "overrides": overrides or (),
        "device": device,
        "precision": precision,
        "threads": threads,
    }
    if prepare_only:
        print(*prepare_benchmark(**common_arguments), sep="\n")
        return
    results = run_benchmark(
        **common_arguments,
        beams=beams,
        length_penalties=split_list(length_penalty),
        averages=split_list(average),
        seeds=seeds,
        sentence_scores=sentence_scores,
    )
    if results["runs"]:  # empty on the other ranks of a torchrun job
        print_results(build_result_tables(results), output)


def print_results(tables: list[Table], output_directory: Path | None) -> None:
    sys.stdout.reconfigure(encoding="utf-8", errors="replace")  # type: ignore[union-attr]
    for table in tables:
        print(format_table(table), flush=True)
    if output_directory:
        print_message(f"wrote {output_directory / RESULTS_FILE} and {output_directory / REPORT_FILE}")


def parse_beams(text: str) -> list[int]:
    if not all(size.isdecimal() for size in split_list(text)):
        raise CorpuskitError(f"--beam must be a list of integers, such as 1,5,10, got {text!r}")
    return list(map(int, split_list(text)))


def split_list(text: str) -> list[str]:
    return [item.strip() for item in text.split(",") if item.strip()]
