"""`corpuskit review`."""

import os
import signal
import sys
from pathlib import Path
from typing import Annotated
lazy import webbrowser

import typer

from corpuskit.cli.terminal import print_message
lazy from corpuskit.pipeline.corpus_decisions import apply_decisions
lazy from corpuskit.review.server import open_review

# With an arena per thread, the memory that one request frees is not reused by the next, which runs in another thread.
_POLARS_MALLOC_OPTIONS = "narenas:1"


def review(
    corpus: Annotated[Path, typer.Argument(metavar="CORPUS", help="A directory that `corpuskit clean` wrote.")],
    port: Annotated[
        int, typer.Option(min=0, max=65535, metavar="N", help="TCP port on 127.0.0.1.", show_default="a free port")
    ] = 0,
    browser: Annotated[bool, typer.Option(help="Open the page in a browser, when run from a terminal.")] = True,
    apply: Annotated[
        bool, typer.Option("--apply", help="Apply the corpus's decisions.toml and exit, without serving the page.")
    ] = False,
    eval: Annotated[
        list[str] | None,
        typer.Option(metavar="SET", help="The --eval sets of a corpus that release 0.1.0 wrote. Repeatable."),
    ] = None,
) -> None:
    """Search, correct and audit a corpus in a local page.

    Example: corpuskit review corpus/
    """
    os.environ.setdefault("_RJEM_MALLOC_CONF", _POLARS_MALLOC_OPTIONS)
    if apply:
        for applied in apply_decisions(corpus, eval=eval or ()):
            pairs, changed_count = applied.stats["pairs"], applied.stats["decisions"]["changed"]
            print_message(
                f"{applied.langs}: kept {pairs['kept']:,} of {pairs['found']:,} pairs; "
                f"the decisions change {changed_count:,}"
            )
        return
    with open_review(corpus, port=port, eval=eval or ()) as server:
        # The handler that polars installs would abort the queries of the server's threads.
        signal.signal(signal.SIGINT, signal.default_int_handler)
        print(server.url, flush=True)
        print_message(f"reviewing {corpus} at the URL above; press Ctrl-C to stop")
        if browser and sys.stdout.isatty() and _has_graphical_browser():
            webbrowser.open(server.url)
        server.wait()


def _has_graphical_browser() -> bool:
    """Without a display, `webbrowser` would start a text-mode browser in this terminal."""
    return sys.platform != "linux" or bool(os.environ.keys() & {"DISPLAY", "WAYLAND_DISPLAY", "BROWSER"})
