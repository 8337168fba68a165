"""`corpuskit export`."""

from pathlib import Path
from typing import Annotated, Literal

import typer

import corpuskit
from corpuskit.cli.terminal import print_message


def export(
    corpus: Annotated[Path, typer.Argument(metavar="CORPUS", help="A directory that `corpuskit clean` wrote.")],
    format: Annotated[
        Literal["moses", "tsv", "jsonl", "tmx", "chat", "xlsx"],
        typer.Option(case_sensitive=False, metavar="FORMAT", help="moses, tsv, jsonl, tmx, chat or xlsx."),
    ],
    output: Annotated[
        str,
        typer.Option(
            "--output",
            "-o",
            metavar="PATH",
            help="A file, a Moses prefix, or a directory ending in /. A .gz, .xz, .bz2 or .zst suffix compresses.",
        ),
    ],
    split: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="Export only this split. By default, each split has separate files."),
    ] = None,
    min_score: Annotated[
        float | None, typer.Option(metavar="X", help="Export only the training pairs with a score of at least X.")
    ] = None,
    top: Annotated[
        int | None,
        typer.Option(metavar="N", help="Export only the N training pairs that rank highest by score and information."),
    ] = None,
    prompt: Annotated[
        str | None,
        typer.Option(
            metavar="TEMPLATE",
            help=r"For chat: the user message, with {text}, and optionally {source_language}, {target_language} "
            r"and \n for a newline.",
        ),
    ] = None,
    both_directions: Annotated[
        bool, typer.Option("--both-directions", help="For chat: also write each example from target to source.")
    ] = False,
    context: Annotated[
        int, typer.Option(metavar="N", help="For chat: join up to N consecutive pairs of a document into one example.")
    ] = 1,
    force: Annotated[
        bool,
        typer.Option(
            "--force", help="Replace files whose content differs, and delete earlier exports that would leak."
        ),
    ] = False,
) -> None:
    """Write a corpus as Moses files, TSV, JSON Lines, TMX, chat messages or a workbook.

    Example: corpuskit export corpus/ --format moses -o out/films
    """
    record_counts = corpuskit.export(
        corpus,
        output,
        format,
        split=split,
        min_score=min_score,
        top=top,
        prompt=None if prompt is None else prompt.replace(r"\n", "\n"),
        both_directions=both_directions,
        context=context,
        force=force,
    )
    for path, record_count in record_counts.items():
        print_message(f"{path}: {record_count:,} {'examples' if format == 'chat' else 'pairs'}")
