"""The `corpuskit` command. Each subcommand has a module, which imports its implementation lazily."""

import os
import sys
from typing import Annotated, Any
lazy from importlib.metadata import version

import typer

from corpuskit.cli.align import align
from corpuskit.cli.benchmark import benchmark
from corpuskit.cli.clean import clean
from corpuskit.cli.crawl import crawl
from corpuskit.cli.evaluate import evaluate
from corpuskit.cli.export import export
from corpuskit.cli.help import HelpCommand, HelpGroup
from corpuskit.cli.push_hub import push_hub
from corpuskit.cli.reproduce import reproduce
from corpuskit.cli.review import review
from corpuskit.cli.terminal import print_log_messages, print_message
from corpuskit.cli.translate import translate
from corpuskit.errors import CorpuskitError, translate_write_errors


class _Command(HelpCommand):
    def invoke(self, ctx: Any) -> Any:
        with translate_write_errors(ctx.params.get("output") or "standard output or a temporary file"):
            return super().invoke(ctx)


app = typer.Typer(
    cls=HelpGroup,
    context_settings={"help_option_names": ["--help", "-h"], "max_content_width": 120},
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)


def _print_version(is_requested: bool) -> None:
    if is_requested:
        print(f"corpuskit {version('corpuskit-mt')}")
        raise typer.Exit


@app.callback()
def _parse_global_options(
    version: Annotated[bool, typer.Option("--version", callback=_print_version, help="Print the version.")] = False,
) -> None:
    """Build parallel corpora for machine translation.

    Example: corpuskit clean films/ --langs en-vi -o corpus/

    Exit codes: 0 success, 1 error, 2 usage error, 130 interrupted by Ctrl-C.
    """


for _command in (crawl, clean, align, review, export, push_hub, benchmark, translate, evaluate, reproduce):
    app.command(cls=_Command)(_command)


def main() -> None:
    if sys.getfilesystemencoding() == "ascii":
        # Under LC_ALL=C, Python decodes non-ASCII paths to surrogate escapes, which polars cannot open.
        os.execve(sys.executable, sys.orig_argv, os.environ | {"PYTHONUTF8": "1"})
    sys.stdout = sys.stdout or open(os.devnull, "w")  # noqa: PTH123, SIM115 - a shell's `>&-` leaves it None
    try:
        with print_log_messages():
            app()
    except CorpuskitError as error:
        print_message(f"error: {error}")
        sys.exit(1)
    except OSError as error:
        print_message(
            f"error: {error.filename}: {error.strerror}" if error.filename else f"error: {error.strerror or error}"
        )
        sys.exit(1)
