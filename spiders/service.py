"""The base class of spiders for services that list works with their languages. Requests are awaited one at a time."""

from collections.abc import AsyncIterator, Callable, Collection, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any
from urllib.parse import urlencode

from scrapy import Request
from scrapy.http import Response

from corpuskit.errors import CorpuskitError, InvalidFileError
from corpuskit.text.language_codes import parse_language_pairs
from spiders.base import CrawlStopped, SourceSpider
from spiders.items import Download, FileMetadata
from spiders.languages import STANDARD_CODES
from spiders.responses import get_field, parse_json
from spiders.urls import get_origin, get_service_url, is_http_url
from spiders.validation import validate_subtitle

type Query = Mapping[str, str | int]

_MAX_CONSECUTIVE_FAILURES = 20
_FAILED = "failed"  # the journal value of a failed task; any other value is a skip reason
_COMPLETE_PREFIX = "complete "  # of the journal key of a downloaded work; the value is the keys of its new files


class HttpStatusError(InvalidFileError):
    """A response has an error status. `body` is its parsed JSON, or None."""

    def __init__(self, response: Response) -> None:
        self.status = response.status
        self.body = None
        with suppress(InvalidFileError):
            self.body = parse_json(getattr(response, "body", b""))
        details = (get_field(self.body, path, str, None) for path in ("message", "detail", "error", "errors.0"))
        super().__init__(": ".join(filter(None, [f"HTTP {self.status}", next(filter(None, details), None)])))


class SkipTask(Exception):
    """The task's work is not eligible. The message is the reason in "skipped 3: <reason>"."""


@dataclass(frozen=True)
class CrawlTask:
    """The download of one work: a film, episode, talk, video or corpus."""

    name: str  # identifies the task in messages and in the journal
    download_files: Callable[[], AsyncIterator[Download]]  # yields the files that are not in the store


class ServiceSpider(SourceSpider):
    """A subclass sets `name` and `default_base_url`, and implements `discover_tasks`."""

    default_base_url: str
    language_codes = STANDARD_CODES
    obeys_robots = False  # robots.txt applies to pages; an API has its own terms
    missing_language_reason = "not in both languages"

    def __init__(self, langs: str | None = None, **arguments: Any) -> None:
        super().__init__(**arguments)
        if not langs:
            raise CorpuskitError(f"{self.name} requires a language pair, as in --langs en-vi")
        self.language_pairs = parse_language_pairs(langs)
        self.langs = list(dict.fromkeys(language for pair in self.language_pairs for language in pair))
        self.base_url = get_service_url(self.name, self.default_base_url)
        self.trusted_hosts.add(get_origin(self.base_url).host)
        self._last_url = self.base_url

    def discover_tasks(self) -> AsyncIterator[CrawlTask]:
        raise NotImplementedError

    def get_journal_scope(self) -> list[object]:
        return [*super().get_journal_scope(), self.base_url, *map(sorted, self.language_pairs)]

    async def generate_output(self) -> AsyncIterator[object]:
        self._correct_stored_languages()
        seen_names: set[str] = set()
        attempt_count = consecutive_failures = 0
        async for task in self._iterate_tasks():
            if task.name in seen_names:
                continue
            seen_names.add(task.name)
            previous_outcome = self.journal.previous_entries.get(task.name)
            if previous_outcome not in (None, _FAILED):
                self.stats.skipped[previous_outcome] += 1
                continue
            counts_toward_limit = False
            try:
                downloaded: list[FileMetadata] = []
                async for download in task.download_files():
                    counts_toward_limit, consecutive_failures = True, 0
                    downloaded.append(download.metadata)
                    yield download
                if downloaded and (work := downloaded[0].work):
                    self.journal.add_entry(_COMPLETE_PREFIX + work, [metadata.key for metadata in downloaded])
            except SkipTask as reason:
                self.stats.skipped[str(reason)] += 1
                self.journal.add_entry(task.name, str(reason))
            except InvalidFileError as error:
                self.report_failure(task.name, str(error))
                self.journal.add_entry(task.name, _FAILED)
                # A task that failed in an earlier run is retried, but must not keep later tasks from being reached.
                counts_toward_limit = counts_toward_limit or previous_outcome is None
                consecutive_failures += previous_outcome is None
            if consecutive_failures == _MAX_CONSECUTIVE_FAILURES:
                raise CorpuskitError(
                    f"{consecutive_failures} consecutive works failed: the service is down or has changed"
                )
            attempt_count += counts_toward_limit
            if attempt_count == self.limit:
                self.is_incomplete = True
                return

    def reuse_work(self, work: str) -> bool:
        """Return whether the store has `work` in every requested pair that it exists in. If so, count the files.

        Only the journal tells a work that lacks a pair from one whose download was interrupted.
        """
        records = {record.language: record for record in self.store.list_work_records(work) if record.language}
        matches = STANDARD_CODES.match_pairs(self.language_pairs, records)
        journaled_keys = self.journal.previous_entries.get(_COMPLETE_PREFIX + work)
        is_journaled = matches and journaled_keys and all(map(self.store.find_record, journaled_keys))
        if len(matches) < len(self.language_pairs) and not is_journaled:
            return False
        for language in STANDARD_CODES.select_codes(matches, records):
            self.reuse_record(records[language])
        return True

    def select_codes(self, service_codes: Collection[str], skip_reason: str | None = None) -> dict[str, str]:
        """Map the `service_codes` of a work to the requested languages. Raise SkipTask if no pair is complete."""
        if codes := self.language_codes.select_codes(self.language_pairs, service_codes):
            return codes
        raise SkipTask(skip_reason or self.missing_language_reason)

    async def fetch_response(self, url: str, query: Query | None = None, **request_options: Any) -> Response:
        """Send a request with sorted `query` parameters. Raise InvalidFileError if it fails after the retries."""
        if not is_http_url(url):
            raise InvalidFileError("the response contains a link that is not an http or https URL")
        self._last_url = url
        meta = {"dont_obey_robotstxt": not self.obeys_robots, **request_options.pop("meta", {})}
        full_url = f"{url}?{urlencode(sorted(query.items()))}" if query else url
        response = await self.send_request(Request(full_url, meta=meta, **request_options))
        if response.status >= 300:
            raise CrawlStopped if self.is_stopping else HttpStatusError(response)
        return response

    async def fetch_json(self, url: str, query: Query | None = None) -> Any:
        return parse_json((await self.fetch_response(url, query, headers={"Accept": "application/json"})).body)

    async def fetch_subtitle(self, url: str, metadata: FileMetadata) -> Download:
        return create_subtitle_download(metadata, (await self.fetch_response(url)).body)

    async def _iterate_tasks(self) -> AsyncIterator[CrawlTask]:
        try:
            async for task in self.discover_tasks():
                yield task
        except InvalidFileError as error:
            self.report_failure(self._last_url, str(error))
            self.is_incomplete = True

    def _correct_stored_languages(self) -> None:
        """Relabel records that hold a nonstandard service code. Version 0.1.0 stored Cantonese as `zh` or `zh_CA`."""
        for record in self.store.list_source_records():
            if language := self.language_codes.get_override(record.language or ""):
                self.store.write_record(replace(record, language=language))


def create_subtitle_download(metadata: FileMetadata, content: bytes) -> Download:
    """Raise InvalidFileError unless `content` is a subtitle file."""
    try:
        validate_subtitle(content, metadata.path_segments[-1])
    except InvalidFileError as error:
        raise InvalidFileError(f"the response for {metadata.language} is not a subtitle file: {error}") from None
    return Download(metadata, content)
