"""The `crawl` function. This module does not import Scrapy."""

import logging
import os
import pickle
import signal
import subprocess
import sys
from collections.abc import Callable, Sequence
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import IO, cast

from corpuskit.errors import CorpuskitError
from spiders.stats import CrawlStats

SOURCES = {
    "site": "spiders.site:SiteSpider",
    "opensubtitles": "spiders.opensubtitles:OpenSubtitlesSpider",
    "ted": "spiders.ted:TedSpider",
    "amara": "spiders.amara:AmaraSpider",
    "commons": "spiders.commons:CommonsSpider",
    "opus": "spiders.opus:OpusSpider",
}
PAGE_SPIDER = "spiders.pages.spider:PageSpider"
# A terminal sends SIGINT to both processes, and only the parent handles it.
_WORKER_PROGRAM = """
import signal
signal.signal(signal.SIGINT, signal.SIG_IGN)
from spiders.worker import main
main()
"""

logger = logging.getLogger("spiders")


def crawl(
    source: str,
    targets: Sequence[str] | str = (),
    *,
    langs: str | None = None,
    output: Path | str = "raw",
    limit: int | None = None,
    delay: float | None = None,
    contact: str | None = None,
    license: str | None = None,
    pages: bool = False,
    follow: Sequence[str] | str = (),
    take: Sequence[str] | str = (),
    max_pages: int | None = None,
    series: bool = False,
    popular: bool = False,
    year: Sequence[int] | int = (),
    include_test_talks: bool = False,
    team: Sequence[str] | str = (),
    on_progress: Callable[[CrawlStats], None] | None = None,
) -> CrawlStats:
    """Download subtitles or pages from `source` into the directory `output`, resuming any earlier crawl there.

    Scrapy runs in a child process, because Twisted's reactor cannot be restarted and changes process-wide state.
    Each file or work that fails is logged as a warning of the `spiders` logger, and the crawl continues.

    Args:
        source: site, opensubtitles, ted, amara, commons or opus.
        targets: Start URLs, titles, IMDb ids, talks, videos, media files or corpus names, depending on `source`.
        langs: The language pairs, such as "en-vi" or "en-vi,en-ja". A work needs one of them. Optional for site.
        output: The directory for the files and the manifest.
        limit: The maximum number of new works, or for site without `pages`, of new files.
        delay: Seconds between requests to a host. The default depends on `source`.
        contact: An email address or URL for the User-Agent header. Required for commons.
        license: The license id to record for the files (site, amara, opus).
        pages: Whether to save the HTML pages that have a translation in `langs`, instead of subtitles (site).
        follow: Regular expressions for the URLs of pages to visit (site).
        take: Regular expressions for the URLs of files to download, on any host (site).
        max_pages: The maximum number of pages to visit, 100,000 by default (site).
        series: Whether the titles name series instead of films (opensubtitles).
        popular: Whether to download the most downloaded works (opensubtitles).
        year: The years whose talks to download (ted).
        include_test_talks: Whether to download the talks of the IWSLT test sets too (ted).
        team: The teams whose videos to download (amara).
        on_progress: Called with the counts four times a second, and with the final counts also before an exception.

    Returns:
        The final counts. `pause_message` is set if a quota or rate limit ended the run.

    Raises:
        CorpuskitError: An argument is invalid, credentials are rejected, or nothing is found.
        KeyboardInterrupt: After the requests in progress have finished, or at once on a second interrupt.
    """
    if source not in SOURCES:
        raise CorpuskitError(f"unknown source {source!r}: choose from {', '.join(SOURCES)}")
    if pages and source != "site":
        raise CorpuskitError(f"--pages does not apply to {source}")
    lists = {"targets": targets, "follow": follow, "take": take, "year": year, "team": team}
    flags = {"series": series, "popular": popular, "include_test_talks": include_test_talks}
    scalars = {
        "langs": langs,
        "output": output,
        "limit": limit,
        "delay": delay,
        "contact": contact,
        "license": license,
        "max_pages": max_pages,
    }
    # Defaults are omitted, so that the worker can reject any argument that the spider does not accept.
    arguments = {
        **{name: [value] if isinstance(value, str | int) else list(value) for name, value in lists.items() if value},
        **{name: value for name, value in flags.items() if value},
        **{name: value for name, value in scalars.items() if value is not None},
    }
    stats = _run_worker(PAGE_SPIDER if pages else SOURCES[source], arguments, on_progress)
    if stats.error_message:
        raise CorpuskitError(stats.error_message)
    return stats


def _run_worker(spider_path: str, arguments: object, on_progress: Callable[[CrawlStats], None] | None) -> CrawlStats:
    """Run `spiders.worker`, whose docstring defines the protocol, and return its last stats."""
    stats, is_interrupted = CrawlStats(), False
    with _start_worker() as worker:
        _send_message(worker, (spider_path, arguments))
        while True:
            try:
                message = pickle.load(cast(IO[bytes], worker.stdout))
                if isinstance(message, CorpuskitError):
                    raise message
                if isinstance(message, CrawlStats):
                    stats = message
                    if on_progress:
                        on_progress(stats)
                else:
                    logger.warning(message)
            except EOFError, pickle.UnpicklingError:
                exit_status = worker.wait()
                break
            except KeyboardInterrupt:
                if is_interrupted:
                    raise
                is_interrupted = True
                _send_message(worker, "stop")
    if is_interrupted:
        raise KeyboardInterrupt
    if exit_status:
        raise CorpuskitError(f"the crawler process exited with status {exit_status}: rerun to resume")
    return stats


def _start_worker() -> subprocess.Popen[bytes]:
    command = [sys.executable, "-P", "-c", _WORKER_PROGRAM]
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path))}
    with ExitStack() as restore:
        if sys.platform != "win32":
            # The child inherits the mask, which protects its interpreter startup, before it can ignore SIGINT.
            previous_mask = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
            restore.callback(signal.pthread_sigmask, signal.SIG_SETMASK, previous_mask)
        return subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, env=environment)


def _send_message(worker: subprocess.Popen[bytes], message: object) -> None:
    with suppress(BrokenPipeError):  # the caller reports the worker's exit status
        os.write(cast(IO[bytes], worker.stdin).fileno(), pickle.dumps(message))
