"""Options, messages and progress display that the commands share."""

import logging
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Annotated

import typer
lazy from rich.console import Console
lazy from rich.progress import Progress

Inputs = Annotated[list[Path], typer.Argument(metavar="INPUT", help="Files, directories and zip archives.")]
Langs = Annotated[str, typer.Option(metavar="SRC-TGT", help="Source and target language, as in en-vi or en-pt_BR.")]
LanguagePairs = Annotated[
    str,
    typer.Option("--langs", metavar="SRC-TGT,...", help="Language pairs, as in en-vi, en-pt_BR or en-vi,en-ja."),
]
Jobs = Annotated[
    int | None, typer.Option("--jobs", "-j", min=1, help="Number of processes.", show_default="one per core")
]
Lexicon = Annotated[
    list[Path] | None,
    typer.Option(help="A corpus or bitext with auxiliary training pairs for the lexicon. Repeatable."),
]
DecisionsFile = Annotated[
    Path | None,
    typer.Option("--decisions", help="A TOML file that keeps or drops documents and pairs, and pins file pairs."),
]

_LOGGER_NAMES = ("corpuskit", "spiders", "nmt_baselines")
_MAX_LISTED_LINES = 10


class _MessageHandler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        print_message(record.getMessage())


@contextmanager
def print_log_messages() -> Iterator[None]:
    """Print the packages' log records of level INFO and above to stderr. The loggers are restored on exit."""
    handler = _MessageHandler(logging.INFO)
    with ExitStack() as restore:
        for logger in map(logging.getLogger, _LOGGER_NAMES):
            restore.callback(logger.setLevel, logger.level)
            restore.callback(setattr, logger, "propagate", logger.propagate)
            restore.callback(logger.removeHandler, handler)
            logger.setLevel(logging.INFO)
            logger.propagate = False  # a root handler that a dependency installs would print each record again
            logger.addHandler(handler)
        yield


@contextmanager
def open_progress_bar() -> Iterator[Callable[[str, int, int], None] | None]:
    """Yield a progress callback that draws a bar, or None if stderr is not a terminal."""
    if not sys.stderr.isatty():
        yield None
        return
    with Progress(console=Console(stderr=True), transient=True) as bar:
        task = bar.add_task("Starting", total=None)
        yield lambda step, done, total: bar.update(task, description=step, completed=done, total=total)


def print_message(message: str) -> None:
    """Print to stderr. Control characters become `?`, since a file name could contain terminal escape sequences."""
    print("".join(char if char.isprintable() or char == "\n" else "?" for char in message), file=sys.stderr)


def print_truncated_list(lines: Iterable[str], overflow_suffix: str) -> None:
    """Print the first lines, and then the number of omitted lines followed by `overflow_suffix`."""
    lines = list(lines)
    for line in lines[:_MAX_LISTED_LINES]:
        print_message(line)
    if len(lines) > _MAX_LISTED_LINES:
        print_message(f"  and {len(lines) - _MAX_LISTED_LINES:,} more{overflow_suffix}")
