"""The spider for any website or directory listing. It follows links and sitemaps to subtitle files and archives."""

from collections import Counter, defaultdict
from collections.abc import AsyncIterator, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, Self
from urllib.parse import urljoin, urlsplit

from scrapy import Request, signals
from scrapy.crawler import Crawler
from scrapy.exceptions import IgnoreRequest, StopDownload
from scrapy.http import Headers, HtmlResponse, Response
from scrapy.spidermiddlewares.httperror import HttpError
from twisted.python.failure import Failure

from corpuskit.errors import CorpuskitError, InvalidFileError
from corpuskit.subtitles.formats import SUBTITLE_SUFFIXES
from corpuskit.text.language_codes import parse_language_pairs
from spiders.base import describe_request_error
from spiders.items import Download
from spiders.links import LinkFilter, extract_links, get_site, get_suffix, infer_filename, resolve_links
from spiders.notices import describe_notice, read_short_texts, reject_service_notice
from spiders.partial_archive import PartialArchive
from spiders.responses import parse_sitemap
from spiders.store import FILE_SUFFIXES, hash_text
from spiders.urls import sanitize_url, strip_session_tokens
from spiders.validation import (
    ARCHIVE_SUFFIXES,
    detect_archive_suffix,
    starts_like_subtitle,
    validate_subtitle,
)
from spiders.website import MAX_PAGES_SKIP_REASON, ROBOTS_SKIP_REASON, WebsiteSpider

_MAX_ARCHIVE_BYTES = 16 * 2**30
_MAX_BUFFERED_BYTES = 8 * 2**20  # a larger archive whose URL has no archive suffix is requested again as a stream
_MEDIA_TYPE_PREFIXES = (b"video/", b"audio/", b"image/", b"font/")


class SiteSpider(WebsiteSpider):
    """`meta["link"]` is a request's URL before redirects. It determines the file's key, path and manifest URL."""

    name = "site"
    no_results_hint = ": start from a page that links to subtitle files, or see --pages, --follow and --take"

    def __init__(
        self,
        langs: str | None = None,
        follow: Sequence[str] | str = (),
        take: Sequence[str] | str = (),
        **arguments: Any,
    ) -> None:
        super().__init__(**arguments)
        if len(set(map(get_site, self.targets))) != 1:
            raise CorpuskitError("site requires start URLs on one host, as in https://example.org/subtitles/")
        self.link_filter = LinkFilter(parse_language_pairs(langs) if langs else [], follow, take, self.stats.skipped)
        self._journal_scope = [langs, follow, take]
        self._default_sitemap_url = urljoin(self.targets[0], "/sitemap.xml")
        self._stable_keys: dict[str, str] = {}  # by URL, for URLs whose token changes at every visit
        self._page_count = self._file_count = 0
        self._single_text_files: dict[str, list[tuple[str, str, bytes]]] = defaultdict(list)  # URL, name and content

    @classmethod
    def from_crawler(cls, crawler: Crawler, *args: Any, **kwargs: Any) -> Self:
        spider = super().from_crawler(crawler, *args, **kwargs)
        crawler.signals.connect(spider._abort_large_response, signals.headers_received)
        return spider

    def get_journal_scope(self) -> list[object]:
        return [*super().get_journal_scope(), *self._journal_scope]

    async def generate_output(self) -> AsyncIterator[Request]:
        self.link_filter.seen_urls.update(self.targets)
        for url in self.targets:
            if not self.reuse_file(self._get_key(url)):
                yield self._build_request(url)

    def parse(self, response: Response) -> Iterator[Request | Download]:
        link_url = response.meta["link"]
        if link_url in self.targets:
            self.link_filter.add_start_url(response.url)
        if response.meta.get("retry_as_stream"):
            yield self._build_request(link_url, is_archive=True)
        elif "download_stopped" not in response.flags:
            yield from self._parse_body(response, link_url)
        if link_url in self.targets and isinstance(response, HtmlResponse):
            yield from self._request_sitemaps([*sorted(self.robots_sitemap_urls), self._default_sitemap_url])

    def check_results(self) -> None:
        """Save the subtitles with a single text. One that several URLs return is a notice, in any language."""
        while self._single_text_files:
            text, files = self._single_text_files.popitem()
            if len(files) > 1:
                for url, _, _ in files:
                    self.report_failure(url, f"not saved: {describe_notice(text)}")
            else:
                for download in self._emit_download(*files[0]):
                    self.save_download(download)
        super().check_results()

    def _parse_body(self, response: Response, link_url: str) -> Iterator[Request | Download]:
        is_page = False
        try:
            if file := self._extract_file(response, link_url):
                name, content = file
                is_subtitle = get_suffix(name) in SUBTITLE_SUFFIXES
                if is_subtitle and isinstance(content, bytes) and len(texts := read_short_texts(content, name)) == 1:
                    self._single_text_files[next(iter(texts))].append((link_url, name, content))
                else:
                    yield from self._emit_download(link_url, name, content)
                return
            is_page = True
        except InvalidFileError as error:
            self.report_failure(link_url, f"not saved: {error}")
        # A URL with a file suffix may return a page about the file, so that page's links are followed too.
        if isinstance(response, HtmlResponse) and self.link_filter.is_on_site(response.url):
            urls = extract_links(response)
            self._assign_stable_keys(urls, link_url)
            urls = self.link_filter.select_links(urls)
            if is_page and all(sanitize_url(url) == url for url in urls):
                self.journal.add_entry(hash_text(link_url), urls)
            yield from self._request_links(urls)
        elif is_page and response.url.endswith((".xml", ".xml.gz")):
            if link_url in self.targets:
                self.link_filter.allow_whole_site()
            yield from self._parse_sitemap(response)

    def _extract_file(self, response: Response, link_url: str) -> tuple[str, bytes | Path] | None:
        """Return the name and content of a file, or None for a page. Raise InvalidFileError for an invalid file."""
        name = infer_filename(response.headers, response.url, link_url)
        suffix = get_suffix(name)
        if archive := response.meta.get("archive"):
            return name, archive.verify_file()
        is_file = suffix in FILE_SUFFIXES or self.link_filter.matches_take_pattern(link_url)
        if not (is_file or starts_like_subtitle(response.body)) or name.endswith(".xml.gz"):
            return None
        if archive_suffix := detect_archive_suffix(response.body):
            return (name if suffix in ARCHIVE_SUFFIXES else name + archive_suffix), response.body
        validate_subtitle(response.body, name)
        reject_service_notice(response.body, name)
        return (name if suffix in SUBTITLE_SUFFIXES else f"{name}.srt"), response.body

    def _emit_download(self, url: str, name: str, content: bytes | Path) -> Iterator[Download]:
        if self._file_count == self.limit:
            return  # the request was in flight when the limit was reached
        self._file_count += 1
        yield Download(self.build_metadata(self._get_key(url), url, name), content)
        if self._file_count == self.limit:
            self.stop_crawl("limit")

    def _get_key(self, url: str) -> str:
        """The key is a hash, because the URL may contain a token."""
        return self._stable_keys.get(url) or f"site:{hash_text(url)}"

    def _assign_stable_keys(self, urls: list[str], page_url: str) -> None:
        """Exclude tokens from keys, except where only the token distinguishes two links of the page."""
        stripped_urls = {url: strip_session_tokens(url) for url in urls}
        counts = Counter(stripped_urls.values())
        for url, stripped_url in stripped_urls.items():
            if stripped_url != url and counts[stripped_url] == 1 and url not in self.link_filter.seen_urls:
                self._stable_keys[url] = f"site:{hash_text(self._get_key(page_url) + stripped_url)}"

    def _request_links(self, urls: list[str]) -> Iterator[Request]:
        """For a page that an interrupted run has visited, use the links in the journal instead of a request."""
        stack = [urls]
        while stack:
            for url in stack.pop():
                if self.reuse_file(self._get_key(url)):
                    continue
                if (journaled_urls := self.journal.previous_entries.get(hash_text(url))) is not None:
                    stack.append(self.link_filter.select_links(journaled_urls))
                elif self.link_filter.is_file(url) or self._reserve_page():
                    yield self._build_request(url)

    def _build_request(self, url: str, is_archive: bool = False) -> Request:
        is_file = self.link_filter.is_file(url) and not url.endswith(".xml.gz")
        meta: dict[str, object] = {"link": url}
        if is_archive or (is_file and get_suffix(urlsplit(url).path) in ARCHIVE_SUFFIXES):
            archive = PartialArchive(self.store.state_directory, self._get_key(url), _MAX_ARCHIVE_BYTES)
            meta |= archive.get_request_meta()
        # Files have priority, so that an interrupted crawl has results and signed URLs do not expire in the queue.
        return Request(url, errback=self._handle_request_error, meta=meta, priority=int(is_file), dont_filter=True)

    def _request_sitemaps(self, urls: Iterable[str]) -> Iterator[Request]:
        for url in urls:
            if url not in self.link_filter.seen_urls and self.link_filter.is_on_site(url):
                self.link_filter.seen_urls.add(url)
                if self._reserve_page():
                    # The default URL is speculative, so its errors are not failures.
                    is_speculative = url == self._default_sitemap_url and url not in self.robots_sitemap_urls
                    yield Request(
                        url,
                        self._parse_sitemap,
                        errback=self._handle_request_error,
                        meta={} if is_speculative else {"sitemap": url},
                        priority=-1,
                        dont_filter=True,
                    )

    def _parse_sitemap(self, response: Response) -> Iterator[Request]:
        try:
            sitemap = parse_sitemap(response.body)
        except InvalidFileError as error:
            if "sitemap" in response.meta:
                self.report_failure(response.url, str(error))
            return
        yield from self._request_sitemaps(resolve_links(sitemap.sitemap_urls, response.url))
        urls = list(filter(self.link_filter.is_below_start, resolve_links(sitemap.page_urls, response.url)))
        yield from self._request_links(self.link_filter.select_links(urls))

    def _reserve_page(self) -> bool:
        """Count one page, and return whether it is within `max_pages`."""
        self._page_count += 1
        if self._page_count > self.max_pages:
            self.stats.skipped[MAX_PAGES_SKIP_REASON] += 1
            self.is_incomplete = True
        return self._page_count <= self.max_pages

    def _handle_request_error(self, failure: Failure) -> None:
        error, meta = failure.value, failure.request.meta  # type: ignore[attr-defined]
        url = meta.get("link") or meta.get("sitemap")
        if self.is_stopping or isinstance(error, StopDownload) or url is None:
            return
        if isinstance(error, HttpError):
            self.report_failure(url, f"HTTP {error.response.status}")
        elif isinstance(error, IgnoreRequest) and "robots.txt" in str(error) and url not in self.targets:
            self.stats.skipped[ROBOTS_SKIP_REASON] += 1
        elif error is not None:
            self.report_failure(url, describe_request_error(error))

    def _abort_large_response(self, headers: Headers, body_length: int | str, request: Request) -> None:
        """Avoid buffering a video or a large archive whose URL has no recognizable suffix."""
        is_media = (headers.get("Content-Type") or b"").startswith(_MEDIA_TYPE_PREFIXES)
        is_large = isinstance(body_length, int) and body_length > _MAX_BUFFERED_BYTES
        if not (is_media or is_large) or "archive" in request.meta or "link" not in request.meta:
            return
        suffix = get_suffix(infer_filename(headers, request.url, request.meta["link"]))
        if suffix in ARCHIVE_SUFFIXES and is_large:
            request.meta["retry_as_stream"] = True
            raise StopDownload(fail=False)
        if suffix not in FILE_SUFFIXES and is_media:
            raise StopDownload(fail=False)
