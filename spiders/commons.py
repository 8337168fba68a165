"""The spider for Wikimedia Commons, whose subtitles are wiki pages with titles such as `TimedText:Film.webm.vi.srt`."""

import re
import time
from collections import defaultdict
from collections.abc import AsyncIterator
from functools import partial
from typing import Any
from urllib.parse import unquote, urlencode, urljoin

from w3lib.html import remove_tags, replace_entities

from corpuskit.errors import CorpuskitError, InvalidFileError
from corpuskit.text.language_codes import get_base_language
from spiders.base import CrawlStopped
from spiders.items import Download, FileMetadata
from spiders.languages import COMMONS_CODES
from spiders.responses import JsonObject, get_field, parse_json, parse_retry_after
from spiders.service import CrawlTask, Query, ServiceSpider, create_subtitle_download

_TIMED_TEXT_NAMESPACE = 102
_PAGE_TITLE = re.compile(r"[^:]+:(?P<media>.+)\.(?P<code>[^.]+)\.(srt|vtt)")
_TRANSIENT_ERROR_CODES = ("maxlag", "ratelimited")
_MAX_ATTEMPTS = 6
_DEFAULT_RETRY_SECONDS = 5
_PAUSE_SECONDS = 900


class CommonsSpider(ServiceSpider):
    name = "commons"
    default_base_url = "https://commons.wikimedia.org/w/api.php"
    default_delay = 0.35  # the rate limit is 200 requests per minute
    language_codes = COMMONS_CODES

    def __init__(self, **arguments: Any) -> None:
        super().__init__(**arguments)
        if not re.search(r"\S@\S|https?://\S|User:\S", self.contact):
            raise CorpuskitError(
                "Wikimedia requires the operator's email address or URL: set --contact or CORPUSKIT_CONTACT"
            )

    async def discover_tasks(self) -> AsyncIterator[CrawlTask]:
        for target in self.targets or [""]:
            media_name = None
            async for media_name, titles in self._list_media(target and f"{_parse_media_name(target)}."):
                codes = self.language_codes.select_codes(self.language_pairs, titles)
                if not codes:
                    self.stats.skipped[self.missing_language_reason] += 1
                else:
                    selected_titles = {code: titles[code] for code in codes}
                    yield CrawlTask(media_name, partial(self._download_media, media_name, selected_titles))
            if target and media_name is None:
                self.report_failure(target, "no file of this name has subtitles in a requested language")

    async def _list_media(self, prefix: str) -> AsyncIterator[tuple[str, dict[str, str]]]:
        """Yield each media file name that starts with `prefix`, with its subtitle page titles by language code."""
        query: dict[str, str | int] = {
            "list": "allpages",
            "apnamespace": _TIMED_TEXT_NAMESPACE,
            "apfilterredir": "nonredirects",
            "aplimit": 500,
        }
        if prefix:
            query["apprefix"] = prefix
        base_languages = set(map(get_base_language, self.langs))
        pending_titles: dict[str, dict[str, str]] = defaultdict(dict)  # by media name, then by language code
        cursor: JsonObject = {}
        while True:
            body = await self._query_api(query | cursor)
            title = ""
            for page in get_field(body, "query.allpages", list):
                title = get_field(page, "title", str)
                match = _PAGE_TITLE.fullmatch(title)
                if match and get_base_language(self.language_codes.normalize_code(match["code"])) in base_languages:
                    pending_titles[match["media"]][match["code"]] = title  # vtt sorts last, and the player prefers it
            previous_cursor, cursor = cursor, get_field(body, "continue", dict, {})
            is_last_page = not cursor or cursor == previous_cursor
            # Titles are sorted, so only a media name that is a prefix of the last title can recur on the next page.
            for media_name in list(pending_titles):
                if is_last_page or (title and not title.partition(":")[2].startswith(f"{media_name}.")):
                    yield media_name, pending_titles.pop(media_name)
            if is_last_page:
                return

    async def _download_media(self, media_name: str, titles: dict[str, str]) -> AsyncIterator[Download]:
        work = f"commons:{media_name}"
        if self.reuse_work(work):
            return
        media_attribution = await self._fetch_media_attribution(media_name)
        for code, title in titles.items():
            if self.reuse_file(key := f"{work}:{code}"):
                continue
            query = {"prop": "revisions", "rvprop": "ids|content", "rvslots": "main", "titles": title}
            body = await self._query_api(query)
            if get_field(body, "query.pages.0.missing", bool, False):
                raise InvalidFileError(f"{title} has been deleted")
            revision_id = get_field(body, "query.pages.0.revisions.0.revid", int)
            permalink_query = urlencode({"title": title.replace(" ", "_"), "oldid": revision_id})
            language = self.language_codes.normalize_code(code)
            metadata = FileMetadata(
                key=key,
                path_segments=(f"{media_name}.{language}.{title.rpartition('.')[2]}",),
                url=urljoin(self.base_url, f"index.php?{permalink_query}"),
                license="cc-by-sa-4.0",  # applies to all text on Commons
                work=work,
                language=language,
                attribution=f"the authors of {title}, revision {revision_id}, on Wikimedia Commons{media_attribution}",
            )
            content = get_field(body, "query.pages.0.revisions.0.slots.main.content", str)
            yield create_subtitle_download(metadata, content.encode("utf-8", "replace"))

    async def _fetch_media_attribution(self, media_name: str) -> str:
        body = await self._query_api({"prop": "imageinfo", "iiprop": "extmetadata", "titles": f"File:{media_name}"})
        metadata = get_field(body, "query.pages.0.imageinfo.0.extmetadata", dict, {})
        values = (get_field(metadata, f"{name}.value", str, "") for name in ("Artist", "LicenseShortName"))
        attribution = ", ".join(" ".join(replace_entities(remove_tags(value)).split()) for value in values if value)
        return f"; media: {attribution}" if attribution else ""

    async def _query_api(self, query: Query) -> JsonObject:
        """Send `action=query`, and retry transient errors, which the API reports with status 200."""
        query = {"action": "query", "format": "json", "formatversion": 2, "maxlag": 5, **query}
        for _ in range(_MAX_ATTEMPTS):
            response = await self.fetch_response(self.base_url, query)
            body = parse_json(response.body)
            error_code = get_field(body, "error.code", str, None)
            if error_code is None:
                return body
            if error_code not in _TRANSIENT_ERROR_CODES:
                raise InvalidFileError(f"API error: {get_field(body, 'error.info', str, error_code)}")
            delay = parse_retry_after(response.headers)
            self.delay_host(self.base_url, _DEFAULT_RETRY_SECONDS if delay is None else delay)
        self.pause_until(time.time() + _PAUSE_SECONDS, f"Commons reports `{error_code}` after {_MAX_ATTEMPTS} attempts")
        raise CrawlStopped


def _parse_media_name(target: str) -> str:
    """Return `Film.webm` for `film.webm`, `File:Film.webm` or the URL of the file's page."""
    name = unquote(target.partition("/wiki/")[2]) or target
    name = re.sub(r"^(file|timedtext):", "", name, flags=re.IGNORECASE).replace("_", " ")
    return name[:1].upper() + name[1:]
