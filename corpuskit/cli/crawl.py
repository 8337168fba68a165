"""`corpuskit crawl`."""

import time
from dataclasses import asdict, fields
from pathlib import Path
from typing import Annotated, Any

import typer
lazy from rich.console import Console
lazy from rich.text import Text

from corpuskit.cli.terminal import print_message
from corpuskit.errors import CorpuskitError
lazy from spiders import run
lazy from spiders.stats import CorpusListing, CrawlStats

_LOG_INTERVAL_SECONDS = 10


def _create_option(sources: str, metavar: str, help_text: str, **settings: Any) -> Any:
    return typer.Option(metavar=metavar, help=help_text, rich_help_panel=f"Options of {sources}", **settings)


def _create_flag(sources: str, name: str, help_text: str) -> Any:
    return typer.Option(name, help=help_text, rich_help_panel=f"Options of {sources}")


def crawl(
    source: Annotated[str, typer.Argument(metavar="SOURCE", help="site, opensubtitles, ted, amara, commons or opus.")],
    targets: Annotated[
        list[str] | None,
        typer.Argument(metavar="TARGET", help="Start URLs, titles, IMDb ids, talks, videos or corpus names."),
    ] = None,
    langs: Annotated[
        str | None,
        typer.Option(metavar="SRC-TGT", help="Language pairs, as in en-vi or en-vi,en-ja. Optional for site."),
    ] = None,
    output: Annotated[
        Path, typer.Option("--output", "-o", metavar="PATH", help="Output directory for the files and the manifest.")
    ] = Path("raw"),
    limit: Annotated[
        int | None,
        typer.Option(metavar="N", min=1, help="Maximum number of new works (site without --pages: new files)."),
    ] = None,
    delay: Annotated[
        float | None,
        typer.Option(metavar="SECONDS", min=0, help="Delay between requests. Default: the service's rate limit, or 1."),
    ] = None,
    contact: Annotated[
        str | None,
        typer.Option(
            metavar="TEXT", help="Your email address or URL, for the User-Agent header. Required for commons."
        ),
    ] = None,
    license: Annotated[
        str | None, _create_option("site, amara and opus", "ID", "License to record for the files, as in cc-by-4.0.")
    ] = None,
    pages: Annotated[
        bool, _create_flag("site", "--pages", "Save the pages that have a translation in --langs, not subtitles.")
    ] = False,
    follow: Annotated[
        list[str] | None, _create_option("site", "REGEX", "Visit only pages whose URL matches. Repeatable.")
    ] = None,
    take: Annotated[
        list[str] | None, _create_option("site", "REGEX", "Download only URLs that match, on any host. Repeatable.")
    ] = None,
    max_pages: Annotated[
        int | None, _create_option("site", "N", "Maximum number of pages per run. Default: 100,000.", min=1)
    ] = None,
    series: Annotated[bool, _create_flag("opensubtitles", "--series", "The titles name series, not films.")] = False,
    popular: Annotated[bool, _create_flag("opensubtitles", "--popular", "Download the most popular works.")] = False,
    year: Annotated[
        list[int] | None, _create_option("ted", "N", "Download the talks in this year's sitemap. Repeatable.")
    ] = None,
    include_test_talks: Annotated[
        bool, _create_flag("ted", "--include-test-talks", "Also download the talks of the IWSLT test sets.")
    ] = False,
    team: Annotated[
        list[str] | None, _create_option("amara", "NAME", "Download this team's videos. Repeatable.")
    ] = None,
) -> None:
    """Download subtitles or translated pages from a website or a service. Rerun the command to resume.

    Example: corpuskit crawl site https://example.org/subtitles/ --langs en-vi -o raw/

    Example: corpuskit crawl site https://example.org/en/ --pages --langs en-vi -o raw/

    Example: corpuskit crawl ted --langs en-vi --limit 1 -o trial/
    """
    display = _ProgressDisplay()
    try:
        with display.status:
            run.crawl(
                source,
                targets or (),
                langs=langs,
                output=output,
                limit=limit,
                delay=delay,
                contact=contact,
                license=license,
                pages=pages,
                follow=follow or (),
                take=take or (),
                max_pages=max_pages,
                series=series,
                popular=popular,
                year=year or (),
                include_test_talks=include_test_talks,
                team=team or (),
                on_progress=display.show_progress,
            )
    except KeyboardInterrupt:
        _print_summary(display.stats, output)
        print_message("interrupted: run the same command again to resume")
        raise typer.Exit(130) from None
    except CorpuskitError:
        _print_summary(display.stats, output)
        raise
    if display.stats and display.stats.listing:
        _print_listing(display.stats.listing, has_several_pairs="," in (langs or ""))
    else:
        _print_summary(display.stats, output)


def _print_listing(listing: list[CorpusListing], has_several_pairs: bool) -> None:
    columns = [field.name for field in fields(CorpusListing) if has_several_pairs or field.name != "langs"]
    print(*columns, sep="\t")
    for row in map(asdict, listing):
        print(*("" if row[name] is None else row[name] for name in columns), sep="\t")


def _print_summary(stats: CrawlStats | None, output_directory: Path) -> None:
    """Print nothing if `stats` is None, which means that the spider did not start."""
    if stats is None:
        return
    for reason, count in stats.skipped.most_common():
        print_message(f"skipped {count:,}: {reason}")
    print_message(f"{stats} in {output_directory}")
    if stats.pause_message:
        print_message(stats.pause_message)


class _ProgressDisplay:
    """Shows the counts as a status line on a terminal or as a periodic line in a log."""

    def __init__(self) -> None:
        self.stats: CrawlStats | None = None  # the latest
        self._console = Console(stderr=True)
        self.status = self._console.status("starting")
        self._last_log_time = time.monotonic()

    def show_progress(self, stats: CrawlStats) -> None:
        self.stats = stats
        line = f"{stats}, {stats.streamed_bytes / 1e6:,.0f} MB streamed" if stats.streamed_bytes else str(stats)
        if self._console.is_terminal:
            self.status.update(Text(line))
        elif time.monotonic() - self._last_log_time > _LOG_INTERVAL_SECONDS:
            self._last_log_time = time.monotonic()
            print_message(f"progress: {line}")
