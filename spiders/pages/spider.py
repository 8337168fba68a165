"""The spider of `crawl site --pages`. Requests are awaited one at a time, so a page is saved with its translation."""

from collections import deque
from collections.abc import AsyncIterator, Sequence
from dataclasses import replace
from typing import Any, Self
from urllib.parse import unquote, urljoin, urlsplit

from scrapy import Request, signals
from scrapy.crawler import Crawler
from scrapy.exceptions import StopDownload
from scrapy.http import Headers, HtmlResponse, Response

from corpuskit.errors import CorpuskitError, InvalidFileError
from corpuskit.inputs.manifest import ManifestRecord
from corpuskit.text.language_codes import parse_language_pairs
from spiders.base import CrawlStopped
from spiders.items import Download
from spiders.links import get_suffix, is_page_url, resolve_links
from spiders.pages.content import Page, parse_page, resolve_alternates
from spiders.pages.frontier import Candidate, Frontier
from spiders.pages.language_tags import get_page_id, match_language
from spiders.pages.matching import PageMatcher
from spiders.responses import parse_sitemap
from spiders.store import PAGE_SUFFIX, hash_text
from spiders.urls import may_have_token
from spiders.website import MAX_PAGES_SKIP_REASON, ROBOTS_SKIP_REASON, WebsiteSpider

_HTML_MEDIA_TYPES = (b"text/html", b"application/xhtml+xml")
_SCRIPT_SUFFIXES = frozenset({".html", ".htm", ".xhtml", ".shtml", ".php", ".asp", ".aspx", ".jsp"})
_SITEMAP_SUFFIXES = (".xml", ".xml.gz")
_MAX_SITEMAP_COUNT = 1000
_MAX_CACHE_BYTES = 32 * 2**20
_MISSING_PAGE_NAME = "corpuskit-missing-page"
_UNPAIRED_SKIP_REASON = "pages without a counterpart"


class PageLimitReached(Exception):
    """The run has requested `max_pages` pages."""


class PageSpider(WebsiteSpider):
    """The journal maps the key of each visited page to the URLs that the visit added to the frontier."""

    name = "pages"
    no_results_hint = ": no page has a translation by hreflang or by a language tag in its URL"

    def __init__(self, langs: str | None = None, follow: Sequence[str] | str = (), **arguments: Any) -> None:
        super().__init__(**arguments)
        if not self.targets:
            raise CorpuskitError("site requires a start URL, as in https://example.org/en/")
        if not langs:
            raise CorpuskitError("--pages requires a language pair, as in --langs en-vi")
        self.language_pairs = parse_language_pairs(langs)
        self.langs = tuple(dict.fromkeys(language for pair in self.language_pairs for language in pair))
        self.frontier, self.matcher = Frontier(self.langs, follow), PageMatcher(self.langs)
        self._journal_scope = [sorted(map(sorted, self.language_pairs)), follow]
        self._page_cache: dict[str, Page] = {}  # by the id of the requested URL and of the final one; oldest first
        self._cache_bytes = 0
        self._unavailable_ids: set[str] = set()
        self._visited_ids: set[str] = set()
        self._unpaired_ids: set[str] = set()
        self._saved_ids_by_text_hash: dict[str | None, str] = {}
        self._counted_keys: set[str] = set()
        self._new_records: list[ManifestRecord] = []
        self._not_found_pages: dict[tuple[str, str], Page | None] = {}  # by host and language
        self._request_count = 0
        self._has_progressed = False

    @classmethod
    def from_crawler(cls, crawler: Crawler, *args: Any, **kwargs: Any) -> Self:
        spider = super().from_crawler(crawler, *args, **kwargs)
        # A cookie would select the language of the pages whose URL has no tag.
        crawler.settings.set("COOKIES_ENABLED", False, priority="spider")
        crawler.signals.connect(spider._abort_other_media_type, signals.headers_received)
        return spider

    def get_journal_scope(self) -> list[object]:
        return [*super().get_journal_scope(), *self._journal_scope]

    async def generate_output(self) -> AsyncIterator[ManifestRecord]:
        new_work_count = 0
        try:
            await self._seed_frontier()
            while self.frontier and new_work_count != self.limit:
                await self._visit_work(self.frontier.pop_url())
                new_work_count += bool(self._new_records)
                while self._new_records:
                    yield self._new_records.pop(0)
            self.is_incomplete = bool(self.frontier)
        except PageLimitReached:
            self.stats.skipped[MAX_PAGES_SKIP_REASON] = len(self.frontier) + 1
            self.is_incomplete = True
            for record in self._new_records:
                yield record
        except OSError as error:
            self.stop_with_disk_error(error)
        finally:
            if self._unpaired_ids:
                self.stats.skipped[_UNPAIRED_SKIP_REASON] = len(self._unpaired_ids)

    async def _seed_frontier(self) -> None:
        sitemap_urls = [url for url in self.targets if urlsplit(url).path.endswith(_SITEMAP_SUFFIXES)]
        start_urls = []
        for target in self.targets:
            if target in sitemap_urls:
                self.frontier.extend_scope(urljoin(target, "/"))
            else:
                start_urls += await self._resolve_start_url(target)
        for url in start_urls:
            self.frontier.extend_scope(url)
        self.frontier.queue_urls(start_urls, is_start=True)
        await self._read_sitemaps([*sitemap_urls, *(urljoin(url, "/sitemap.xml") for url in start_urls)])

    async def _resolve_start_url(self, target: str) -> list[str]:
        """Return `target`, its URL after redirects, and its translations' URLs. All of them define the scope."""
        journal_key = f"start {hash_text(target)}"
        if (urls := self.journal.previous_entries.get(journal_key)) is None:
            if not (page := await self._load_page(target)):
                return []
            urls = [page.url]
            if any(get_page_id(url) == page.id for _, url in page.alternates):
                urls += [url for hreflang, url in page.alternates if match_language(hreflang, self.langs)]
            self._write_journal({journal_key: urls})
        return [*urls, target]

    async def _read_sitemaps(self, urls: list[str]) -> None:
        """Also read the sitemaps in robots.txt, which a resumed crawl fetches only with its first request here."""
        pending_urls, read_urls, robots_urls = deque(urls), set[str](), set[str]()
        while len(read_urls) < _MAX_SITEMAP_COUNT:
            pending_urls += sorted(filter(self.frontier.is_on_site, self.robots_sitemap_urls - robots_urls))
            robots_urls |= self.robots_sitemap_urls
            if not pending_urls:
                return
            if (url := pending_urls.popleft()) in read_urls:
                continue
            read_urls.add(url)
            try:
                sitemap = parse_sitemap((await self._fetch_response(Request(url))).body)
            except InvalidFileError as error:
                is_speculative = url in urls and url not in self.targets and url not in self.robots_sitemap_urls
                if not is_speculative:
                    self._report_request_error(url, error)
                continue
            pending_urls += filter(self.frontier.is_on_site, resolve_links(sitemap.sitemap_urls, url))
            for page_link, links in sitemap.alternates.items():
                requested_links = [link for link in links if match_language(link[0], self.langs)]
                for page_url in resolve_links([page_link], url):
                    self.matcher.sitemap_alternates[get_page_id(page_url)] = [*resolve_alternates(requested_links, url)]
            self.frontier.add_links(resolve_links(sitemap.page_urls, url))

    async def _visit_work(self, start_url: str) -> None:
        """Visit a page, its translations, and theirs. The journal gets all or none, so a resumed work is complete."""
        pending_urls, entries, initial_request_count = [start_url], {}, self._request_count
        while pending_urls:
            url = pending_urls.pop()
            if (page_id := get_page_id(url)) in self._visited_ids:
                continue
            self._visited_ids.add(page_id)
            key = _get_key(page_id)
            self._count_stored_page(key)
            if (journaled_urls := self.journal.previous_entries.get(key)) is not None:
                self.frontier.queue_urls(journaled_urls)
            elif page := await self._load_page(url):
                if page.id == page_id:
                    links = self._follow_links(page)
                    next_urls = await self._pair_page(page)
                else:
                    links, next_urls = [], [page.url] if self.frontier.is_in_scope(page.url) else []
                pending_urls += next_urls
                entries[key] = links + next_urls
        self._write_journal(entries)
        self._has_progressed |= bool(entries) or self._request_count > initial_request_count

    def _write_journal(self, entries: dict[str, list[str]]) -> None:
        """Omit an entry that may have a token in a URL. A resumed crawl requests its page again."""
        for key, urls in entries.items():
            if not any(map(may_have_token, urls)):
                self.journal.add_entry(key, urls)

    def _follow_links(self, page: Page) -> list[str]:
        if not self.frontier.is_on_site(page.url):
            return []
        requested_urls = [url for hreflang, url in page.alternates if match_language(hreflang, self.langs)]
        other_urls = {url for _, url in page.alternates}.difference(requested_urls)
        return self.frontier.add_links(url for url in [*requested_urls, *page.links] if url not in other_urls)

    async def _pair_page(self, page: Page) -> list[str]:
        """Save `page` with each translation that its work lacks. Return the URLs of the work's other pages."""
        counterpart_urls = []
        if language := self.matcher.identify_language(page):
            for pair in (pair for pair in self.language_pairs if language in pair):
                other_language = pair.target if language == pair.source else pair.source
                if counterpart := await self._find_counterpart(page, language, other_language):
                    counterpart_urls.append(counterpart.url)
        if self.store.find_record(_get_key(page.id)):
            self._saved_ids_by_text_hash.setdefault(page.text_hash, page.id)
        else:
            self._unpaired_ids.add(page.id)
        return counterpart_urls

    async def _find_counterpart(self, page: Page, language: str, other_language: str) -> Page | None:
        """Find and save the translation of `page` into `other_language`."""
        alternate_urls = self.matcher.list_counterpart_urls(page, language, other_language)
        candidates = [*map(Candidate, alternate_urls or [])]
        for candidate in self.frontier.list_candidates(page.url, language, other_language):
            if alternate_urls is None or not candidate.is_guess:
                candidates.append(candidate)
        stored_record = self._list_work_records(page).get(other_language)
        for url, rewrite, is_guess in candidates:
            if not is_page_url(url) or (stored_record and stored_record.key != _get_key(get_page_id(url))):
                continue
            other = await self._load_page(url, is_guess)
            is_paired = (
                other is not None
                and self.matcher.is_translation(page, language, other, other_language, url)
                and not (is_guess and await self._is_not_found_page(other, other_language))
                and self._save_pair({language: page, other_language: other})
            )
            if rewrite:
                self.frontier.record_outcome(rewrite, is_paired)
            if is_paired:
                return other
        return None

    async def _is_not_found_page(self, page: Page, language: str) -> bool:
        """Detect a soft 404, by comparing `page` with the response for a URL that cannot exist."""
        if self.matcher.is_home_page(page):
            return False
        scope = urlsplit(page.url).netloc, language
        if scope not in self._not_found_pages:
            self._not_found_pages[scope] = await self._load_page(urljoin(page.url, _MISSING_PAGE_NAME), is_guess=True)
        not_found_page = self._not_found_pages[scope]
        if not_found_page is None or _MISSING_PAGE_NAME not in not_found_page.url:
            return False
        return not_found_page.text_hash == page.text_hash or "" != not_found_page.title == page.title

    def _save_pair(self, pages: dict[str, Page]) -> bool:
        """Store `pages`, keyed by language, as one work, together with any pages that share a work with either.

        Return False, and store nothing, if one duplicates a saved page or the work would have a language twice.
        """
        if any(self._saved_ids_by_text_hash.get(page.text_hash, page.id) != page.id for page in pages.values()):
            return False
        records = [record for page in pages.values() for record in self._list_work_records(page).values()]
        members = {(language, _get_key(page.id)) for language, page in pages.items()}
        members |= {(record.language or "", record.key or "") for record in records}
        if any(len(set(column)) < len(members) for column in zip(*members, strict=True)):
            return False
        work = records[0].work if records else f"site:{hash_text(pages[min(pages)].id)}"
        for record in records:
            if record.work != work:
                self.store.write_record(replace(record, work=work))
        for language, page in pages.items():
            self._saved_ids_by_text_hash[page.text_hash] = page.id
            self._unpaired_ids.discard(page.id)
            if not self.store.find_record(key := _get_key(page.id)):
                metadata = self.build_metadata(key, page.url, _build_filename(page, language), work, language)
                if not (new_record := self.save_download(Download(metadata, page.content))):
                    raise CrawlStopped
                self._new_records.append(new_record)
                self._counted_keys.add(key)
        return True

    def _list_work_records(self, page: Page) -> dict[str | None, ManifestRecord]:
        """Return, by language, the stored pages of the work of `page`, itself included."""
        record = self.store.find_record(_get_key(page.id))
        records = self.store.list_work_records(record.work) if record and record.work else []
        return {record.language: record for record in records}

    def _count_stored_page(self, key: str) -> None:
        if key not in self._counted_keys and self.reuse_file(key):
            self._counted_keys.add(key)

    async def _load_page(self, url: str, is_guess: bool = False) -> Page | None:
        """Return the page at `url`, or None after an error or for another media type. A guess reports no errors."""
        page_id = get_page_id(url)
        if page_id in self._page_cache or page_id in self._unavailable_ids:
            return self._page_cache.get(page_id)
        # The first work of a run may exceed the limit. Otherwise no rerun could get past it.
        if self._request_count >= self.max_pages and self._has_progressed:
            raise PageLimitReached
        self._request_count += 1
        page = None
        try:
            response = await self._fetch_response(
                Request(url, headers={"Accept": "text/html, */*"}, meta={"page": True})
            )
            if isinstance(response, HtmlResponse) and "download_stopped" not in response.flags:
                page = parse_page(response)
        except InvalidFileError as error:
            if not is_guess:
                self._report_request_error(url, error)
        if page is None:
            self._unavailable_ids.add(page_id)
        else:
            self._cache_page(page_id, page)
        return page

    def _cache_page(self, requested_id: str, page: Page) -> None:
        for page_id in {requested_id, page.id} - self._page_cache.keys():
            self._page_cache[page_id] = page
            self._cache_bytes += len(page.content)
        while self._cache_bytes > _MAX_CACHE_BYTES and len(self._page_cache) > 2 * len(self.langs):
            self._cache_bytes -= len(self._page_cache.pop(next(iter(self._page_cache))).content)

    async def _fetch_response(self, request: Request) -> Response:
        response = await self.send_request(request)
        if self.is_stopping:
            raise CrawlStopped
        if response.status >= 300:
            raise InvalidFileError(f"HTTP {response.status}")
        return response

    def _report_request_error(self, url: str, error: InvalidFileError) -> None:
        if "robots.txt" in str(error) and url not in self.targets:
            self.stats.skipped[ROBOTS_SKIP_REASON] += 1
        else:
            self.report_failure(url, str(error))

    def _abort_other_media_type(self, headers: Headers, request: Request) -> None:
        media_type = (headers.get("Content-Type") or _HTML_MEDIA_TYPES[0]).lower()
        if request.meta.get("page") and not media_type.startswith(_HTML_MEDIA_TYPES):
            raise StopDownload(fail=False)


def _get_key(page_id: str) -> str:
    return f"site:page:{hash_text(page_id)}"


def _build_filename(page: Page, language: str) -> str:
    """Return a name such as `about.en.html`. A hash distinguishes pages that differ only in their query."""
    name = unquote(urlsplit(page.url).path.rpartition("/")[2].partition(";")[0])
    stem = (name.rpartition(".")[0] if get_suffix(name) in _SCRIPT_SUFFIXES else name) or "index"
    query_hash = f"-{hash_text(page.id)[:8]}" if "?" in page.id else ""
    return f"{stem.removesuffix(f'.{language}')}{query_hash}.{language}{PAGE_SUFFIX}"
