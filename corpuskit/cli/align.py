"""`corpuskit align`."""

import sys
from typing import Annotated, Literal

import typer
lazy import polars as pl

import corpuskit
from corpuskit.cli.terminal import DecisionsFile, Inputs, Jobs, Langs, Lexicon, open_progress_bar, print_message
from corpuskit.process_tuning import tune_process

_ROWS_PER_WRITE = 20_000


def align(
    inputs: Inputs,
    langs: Langs,
    segmentation: Annotated[
        Literal["sentences", "lines"] | None,
        typer.Option(help="Read every plain-text file as a document. With lines, each line is one sentence."),
    ] = None,
    output_format: Annotated[
        Literal["tsv", "links"],
        typer.Option("--format", help="Print the sentences, or their 0-based indexes as in [0, 1]:[0]."),
    ] = "tsv",
    embeddings: Annotated[
        str | None,
        typer.Option(
            metavar="NAME|DIRECTORY|none",
            help="Static multilingual embeddings.",
            show_default="automatic, for documents",
        ),
    ] = None,
    semantic: Annotated[
        str | None,
        typer.Option(
            metavar="MODEL",
            help="A slower and more accurate sentence encoder: a directory, or a name such as "
            "sentence-transformers/LaBSE.",
        ),
    ] = None,
    lexicon: Lexicon = None,
    decisions: DecisionsFile = None,
    jobs: Jobs = None,
) -> None:
    """Pair subtitle files or documents and print aligned sentences (source, target, document), without filtering.

    Example: corpuskit align Film.en.srt Film.vi.srt --langs en-vi > pairs.tsv
    """
    tune_process()
    with open_progress_bar() as progress:
        result = corpuskit.align(
            inputs,
            langs,
            segmentation=segmentation,
            embeddings=embeddings,
            semantic=semantic,
            lexicon=lexicon or (),
            decisions=decisions,
            jobs=jobs,
            progress=progress,
        )
    table = result.pairs.select("source", "target")
    if output_format == "links":
        sides = (pl.col(column).cast(pl.List(pl.String)).list.join(", ") for column in result.links.columns)
        table = result.links.select(pl.format("[{}]:[{}]", *sides))
    table = table.with_columns(result.pairs["document"].str.replace_all(r"\p{Cc}", " "))
    for rows in table.iter_slices(_ROWS_PER_WRITE):
        sys.stdout.buffer.write(rows.write_csv(separator="\t", include_header=False, quote_style="never").encode())
    sys.stdout.buffer.flush()
    for document in result.documents:
        print_message(
            "{document} + {target_document}: {pairs:,} pairs by {method}, confidence {confidence:.2f}, "
            "{paired_share:.0%} of the ".format(**document)
            + ("text" if document.get("path") else "dialogue")
        )
    for file in result.rejected:
        print_message(f"skipped {file.document} ({file.reason}): {file.detail}")
    for note in result.notes:
        print_message(f"note: {note}")
