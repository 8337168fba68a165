"""The base class of all spiders: common arguments, the store, failure reporting and shutdown."""

import logging
import os
import re
import sys
import time
from collections.abc import AsyncIterator, Sequence
from dataclasses import replace
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any, Self, cast
from urllib.parse import urlsplit

import certifi
import scrapy
from scrapy import exceptions, signals
from scrapy.crawler import Crawler
from scrapy.http import Response
from scrapy.utils.defer import deferred_from_coro
from twisted.python.failure import Failure

from corpuskit.errors import CorpuskitError, InvalidFileError
from corpuskit.inputs.manifest import ManifestRecord
from corpuskit.text.language_codes import find_language_code
from spiders.arguments import decode_argument, parse_list, parse_number
from spiders.items import Download
from spiders.journal import Journal
from spiders.stats import CrawlStats
from spiders.store import Store, hash_text
from spiders.urls import Origin, is_http_url, sanitize_url

VERSION = version("corpuskit-mt")

_MAX_RETRY_AFTER_SECONDS = 300  # a longer Retry-After stops the crawl, which reports when to resume
_MAX_MESSAGE_LENGTH = 600
_LANGUAGE_TAG_AND_SUFFIX = re.compile(r"([._-][A-Za-z]{2,3}([_-][A-Za-z]{2})?)?\.\w+$")
_OVERSIZE_MESSAGE = "the response exceeds the size limit"
_NETWORK_ERROR_MESSAGES: dict[type[BaseException], str] = {
    exceptions.CannotResolveHostError: "the host name cannot be resolved",
    exceptions.DownloadConnectionRefusedError: "the connection was refused",
    exceptions.DownloadTimeoutError: "the request timed out",
    exceptions.DownloadCancelledError: _OVERSIZE_MESSAGE,
    exceptions.ResponseDataLossError: "the connection was lost",
    exceptions.DownloadFailedError: "the connection failed",
}

logger = logging.getLogger("spiders")


class CrawlStopped(exceptions.IgnoreRequest):
    """A request was abandoned because the crawl is stopping. It does not count as a failure."""


class SourceSpider(scrapy.Spider):
    """Arguments may be strings, as `scrapy crawl -a` passes them. `|` then separates several `targets`."""

    default_delay = 1.0  # seconds between two requests to a host
    no_results_hint = ""
    user_license: str | None = None  # from --license, for files whose source states none

    def __init__(
        self,
        targets: Sequence[str] | str = (),
        output: Path | str = "raw",
        limit: int | str | None = None,
        delay: float | str | None = None,
        contact: str | None = None,
    ) -> None:
        super().__init__()
        self.targets = list(dict.fromkeys(filter(None, parse_list(targets))))
        self.output_directory = Path(output)
        self.limit = None if limit is None else parse_number("limit", limit, int, minimum=1)
        self.delay = self.default_delay if delay is None else parse_number("delay", delay, float, minimum=0)
        self.contact = " ".join(decode_argument(contact or os.environ.get("CORPUSKIT_CONTACT", "")).split())
        self.stats = CrawlStats()
        self.trusted_hosts: set[str] = set()  # chosen by the user, so they may have private IP addresses
        self.credentials: dict[Origin, dict[str, str]] = {}  # request headers, by the origin that receives them
        self.secrets: list[str] = []  # redacted from messages, because a service may echo them in an error
        self.next_request_times: dict[str, float] = {}  # by host, on the monotonic clock
        self.is_incomplete = False  # after a limit or a failed listing; keeps the journal for the next run
        self.writes_files = True
        self._counted_works: set[str] = set()
        self._is_store_open = False
        self._is_stop_requested = False

    @classmethod
    def from_crawler(cls, crawler: Crawler, *args: Any, **kwargs: Any) -> Self:
        spider = super().from_crawler(crawler, *args, **kwargs)
        crawler.settings.set("USER_AGENT", spider.get_user_agent(), priority="spider")
        if sys.platform != "linux":  # on other systems, Twisted finds no root certificates
            os.environ.setdefault("SSL_CERT_FILE", certifi.where())
        if spider.delay:
            crawler.settings.set("CONCURRENT_REQUESTS", 2, priority="spider")
        crawler.signals.connect(spider._handle_exception, signals.spider_error)
        crawler.signals.connect(spider._handle_exception, signals.item_error)
        crawler.signals.connect(spider.check_results, signals.spider_idle)
        return spider

    def generate_output(self) -> AsyncIterator[object]:
        """Yield either items or start requests."""
        raise NotImplementedError

    def get_journal_scope(self) -> list[object]:
        """Return the arguments that determine what is crawled. The hash of their `repr` names the journal file."""
        return [self.targets]

    def get_source_name(self) -> str:
        """Return the manifest's `source`, which also names the subdirectory of the files."""
        return self.name

    def get_user_agent(self) -> str:
        return f"corpuskit/{VERSION} ({self.contact or 'subtitle crawler'}) Scrapy/{scrapy.__version__}"

    async def start(self) -> AsyncIterator[object]:
        has_items = False
        try:
            if self.writes_files:
                self.store = Store(self.output_directory, self.get_source_name())
                scope_hash = hash_text(repr(self.get_journal_scope()))
                self.journal = Journal(self.store.state_directory / f"{self.name}-{scope_hash}.jsonl")
                self._is_store_open = True
            async for output in self.generate_output():
                has_items = not isinstance(output, scrapy.Request)
                yield output
        except CrawlStopped:
            return
        except CorpuskitError as error:
            self.stop_with_error(str(error))
        if has_items and not self.is_stopping:
            # If the last item is still in the pipeline, Scrapy notices only after 5 s that the spider is idle.
            raise exceptions.CloseSpider("finished")

    def closed(self, reason: str) -> None:
        if self._is_store_open:
            self.journal.close(is_finished=reason in ("finished", "no results") and not self.is_incomplete)
            self.store.close()
        for message in filter(None, (str(self.stats), self.stats.pause_message, self.stats.error_message)):
            self.logger.warning(message)  # shown only by `scrapy crawl`

    @property
    def is_stopping(self) -> bool:
        return self._is_stop_requested or not self.crawler.engine.running

    def reuse_file(self, key: str, license: str | None = None) -> bool:
        """Return whether an earlier run downloaded `key`. If so, count the file, and update it to `license`."""
        record = self.store.find_record(key)
        if record is not None:
            self.reuse_record(record, license)
        return record is not None

    def reuse_record(self, record: ManifestRecord, license: str | None = None) -> None:
        self.count_file(record, is_new=False)
        if (license := license or self.user_license) and license != record.license:
            self.store.write_record(replace(record, license=license))

    def save_download(self, download: Download) -> ManifestRecord | None:
        """Store and count `download`. After a disk error, stop the crawl and return None."""
        try:
            record = self.store.save_download(download)
        except OSError as error:
            self.stop_with_disk_error(error)
            return None
        self.count_file(record, is_new=True)
        return record

    def count_file(self, record: ManifestRecord, is_new: bool) -> None:
        if is_new:
            self.stats.new_file_count += 1
        else:
            self.stats.existing_file_count += 1
        self._counted_works.add(record.work or _infer_work(record.path))
        self.stats.work_count = len(self._counted_works)

    async def send_request(self, request: scrapy.Request) -> Response:
        """Return the response, of any status. Raise InvalidFileError if none arrives after the retries."""
        try:
            return await self.crawler.engine.download_async(request)
        except Exception as error:
            if self.is_stopping or isinstance(error, exceptions.StopDownload):
                raise CrawlStopped from None
            raise InvalidFileError(describe_request_error(error)) from None

    def log_warning(self, message: str) -> None:
        logger.warning(self._redact_message(message))

    def report_failure(self, subject: str, reason: str) -> None:
        """Count and log the failure of one work, file or URL. The crawl continues."""
        self.stats.failure_count += 1
        self.log_warning(f"failed: {sanitize_url(subject) if is_http_url(subject) else subject}: {reason}")

    def delay_host(self, url: str, seconds: float | None, attempt: int = 0) -> None:
        """Delay requests to the host of `url` by `seconds`, or if that is None, by exponential backoff on `attempt`."""
        parts = urlsplit(url)
        if seconds is None:
            seconds = max(self.delay, 0.02) * 2**attempt
        elif seconds > _MAX_RETRY_AFTER_SECONDS:
            self.pause_until(time.time() + min(seconds, 1e8), f"{parts.hostname} requests a {seconds:,.0f} s delay")
        next_time = max(self.next_request_times.get(parts.netloc, 0), time.monotonic() + seconds)
        self.next_request_times[parts.netloc] = next_time

    def pause_until(self, timestamp: float, reason: str, is_quota: bool = False) -> None:
        """Stop, and report `timestamp` as the time to resume. With no file yet it is an error, unless `is_quota`."""
        resume_time = time.strftime("%Y-%m-%d %H:%M UTC", time.gmtime(timestamp + 59))
        message = f"{reason}: run the same command again after {resume_time}"
        if not (self.stats.file_count or is_quota):
            self.stop_with_error(message)
        elif not self._is_stop_requested:
            self.stats.pause_message = message
            self.stop_crawl("paused")

    def stop_with_error(self, message: str) -> None:
        if not self._is_stop_requested:
            self.stats.error_message = self._redact_message(message)
            self.stop_crawl("error")

    def stop_with_disk_error(self, error: OSError) -> None:
        directory = decode_argument(str(self.output_directory))
        self.stop_with_error(f"cannot write to {directory}: {error.strerror or error}")

    def stop_crawl(self, reason: str) -> None:
        if not self._is_stop_requested:
            self._is_stop_requested = True
            deferred_from_coro(self.crawler.engine.close_spider_async(reason=reason, error=reason == "error"))

    def check_results(self) -> None:
        """Called when no request is pending."""
        if not (self.stats.file_count or self.stats.listing or self._is_stop_requested):
            hint = ": see the failures above" if self.stats.failure_count else self.no_results_hint
            self.stats.error_message = f"nothing was found{hint}"
            raise exceptions.CloseSpider("no results", error=True)

    def _handle_exception(self, failure: Failure) -> None:
        if isinstance(failure.value, OSError):
            self.stop_with_disk_error(failure.value)
        else:
            self.report_failure(self.name, f"unexpected {type(failure.value).__name__}: {failure.value}")
            self.is_incomplete = True

    def _redact_message(self, message: str) -> str:
        """Mask `secrets`, truncate, and replace control characters, which could be terminal escape sequences."""
        for secret in filter(None, self.secrets):
            message = message.replace(secret, "***")
        return "".join(character if character.isprintable() else " " for character in message[:_MAX_MESSAGE_LENGTH])


class SpiderComponent:
    """A middleware or item pipeline of a `SourceSpider`."""

    def __init__(self, crawler: Crawler) -> None:
        self.crawler = crawler
        self.spider = cast(SourceSpider, crawler.spider)

    @classmethod
    def from_crawler(cls, crawler: Crawler) -> Self:
        return cls(crawler)


def describe_request_error(error: BaseException) -> str:
    """Return a message without the URL. Scrapy's own messages include it, with any token."""
    if isinstance(error, exceptions.IgnoreRequest):
        return _OVERSIZE_MESSAGE if "DOWNLOAD_MAXSIZE" in str(error) else str(error)
    if "certificate" in str(error).lower() or "VerificationError" in repr(error):
        return "the TLS certificate is not valid"
    messages = (message for error_type, message in _NETWORK_ERROR_MESSAGES.items() if isinstance(error, error_type))
    return next(messages, type(error).__name__)


def _infer_work(path: str) -> str:
    """Group the files of a site, which have no `work`, by name: `film.en.srt` and `vi/film.srt` are one work."""
    directory, _, name = path.rpartition("/")
    return f"{_strip_language_directories(directory)}/{_LANGUAGE_TAG_AND_SUFFIX.sub('', name)}"


@cache
def _strip_language_directories(directory: str) -> str:
    return "/".join(name for name in directory.split("/") if not find_language_code(name))
