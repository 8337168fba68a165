"""`corpuskit evaluate`."""

from pathlib import Path
from typing import Annotated

import typer

from corpuskit.cli.benchmark import print_results
from corpuskit.cli.terminal import Langs
from corpuskit.process_tuning import tune_process
lazy from corpuskit.benchmark import commands
lazy from corpuskit.benchmark.reporting.tables import build_result_tables


def evaluate(
    hypotheses: Annotated[
        list[Path],
        typer.Argument(
            metavar="HYPOTHESIS",
            help="A text file with one translation per source line, a directory of them, or - for standard input. "
            "Each system is compared with the first.",
        ),
    ],
    evals: Annotated[
        list[str],
        typer.Option(
            "--eval",
            metavar="SET",
            help="iwslt15, a directory of test sets, the stem of one, or a file of references. Repeatable.",
        ),
    ],
    langs: Langs,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", help="Directory for results.json, report.html and the scored text.")
    ] = None,
    sentence_scores: Annotated[
        bool, typer.Option("--sentence-scores", help="Add Wu and Xing's sentence-level BLEU-1 to BLEU-4 and ROUGE.")
    ] = False,
) -> None:
    """Score any system's translations with the metrics of `benchmark`, and test the differences between systems.

    Example: corpuskit evaluate nllb.vi llm.vi --eval iwslt15 --langs en-vi -o results/
    """
    tune_process()
    results = commands.evaluate(hypotheses, langs, output, evals=evals, sentence_scores=sentence_scores)
    print_results(build_result_tables(results), output)
