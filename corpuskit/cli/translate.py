"""`corpuskit translate`."""

import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated

import typer

from corpuskit.cli.benchmark import Device, Precision, Threads
lazy from corpuskit.benchmark import commands
lazy from corpuskit.benchmark.session import tune_allocator
lazy from corpuskit.text.decoding import decode_text


def translate(
    run: Annotated[Path, typer.Argument(help="A run directory, such as runs/transformer/en-vi, or a checkpoint.")],
    beam: Annotated[int | None, typer.Option(help="Beam size.", show_default="the model's")] = None,
    length_penalty: Annotated[
        str | None, typer.Option(metavar="FUNCTION:ALPHA", help="f1:ALPHA or f2:ALPHA.", show_default="the model's")
    ] = None,
    device: Device = "auto",
    precision: Precision = "auto",
    threads: Threads = None,
) -> None:
    """Translate standard input line by line, with a model from `benchmark`.

    Example: echo "Thank you very much." | corpuskit translate runs/transformer/en-vi
    """
    tune_allocator()
    is_interactive = sys.stdin.isatty()
    translations = commands.translate(
        run,
        map(decode_text, sys.stdin.buffer) if is_interactive else _read_input_lines(),
        beam=beam,
        length_penalty=length_penalty,
        block_size=1 if is_interactive else commands.DEFAULT_BLOCK_SIZE,
        device=device,
        precision=precision,
        threads=threads,
    )
    for translation in translations:
        sys.stdout.buffer.write(f"{translation}\n".encode())
        sys.stdout.buffer.flush()


def _read_input_lines() -> Iterator[str]:
    """Yield the lines of standard input. It is read completely first, since encoding detection needs all of it."""
    text = decode_text(sys.stdin.buffer.read()).replace("\r\n", "\n")
    # As for `wc` and `paste`, a lone CR does not end a line, unless the input has no LF.
    newline = "\n" if "\n" in text else "\r"
    if text:
        yield from text.removesuffix(newline).split(newline)
