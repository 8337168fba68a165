"""The spider for TED talks. There is no public API: a talk's page embeds player data that links to the subtitles."""

import re
import time
from collections.abc import AsyncIterator, Sequence
from functools import partial
from typing import Any
from urllib.parse import quote, unquote

from scrapy.http import TextResponse

from corpuskit.errors import CorpuskitError, InvalidFileError
from spiders.arguments import parse_flag, parse_list
from spiders.items import Download, FileMetadata
from spiders.languages import AMARA_CODES
from spiders.responses import JsonObject, get_field, parse_json, parse_sitemap
from spiders.service import CrawlTask, HttpStatusError, ServiceSpider, SkipTask

# The talks of the IWSLT 2015 English-Vietnamese test sets. A talk's id is stable; its slug can change.
TEST_TALK_IDS = {
    "tst2012": {1328, 1330, 1337, 1346, 1353, 1359, 1366, 1368, 1371, 1373, 1378, 1381, 1382, 1404},
    "tst2013": {1518, 1532, 1534, 1541, 1553, 1592, 1600, 1610, 1617, 1634, 1647, 1654, 1659, 1665, 1666, 1685,
                1694, 1699},
    "tst2015": {1922, 1932, 1939, 1954, 1961, 1997, 2007, 2017, 2024, 2045, 2102, 2183},
}  # fmt: skip
_FIRST_YEAR = 2006
_MAX_PAGE_ATTEMPTS = 4
_HLS_PLAYLIST_NAME = "/manifest.m3u8"
_SLUG_IN_URL = re.compile(r"/talks/([^/?#]+)")
_VIDEO_DATA_PATH = "props.pageProps.videoData"


class TedSpider(ServiceSpider):
    name = "ted"
    default_base_url = "https://www.ted.com"
    language_codes = AMARA_CODES
    obeys_robots = True
    no_results_hint = ": no listed talk has both languages"

    def __init__(
        self, year: Sequence[int] | str = (), include_test_talks: bool | str = False, **arguments: Any
    ) -> None:
        super().__init__(**arguments)
        self.years = parse_list(year)
        self.include_test_talks = parse_flag(include_test_talks)
        self.slugs = [_parse_slug(target) for target in self.targets]
        self._seen_talk_ids: set[int] = set()

    def get_journal_scope(self) -> list[object]:
        return [*super().get_journal_scope(), self.years, self.include_test_talks]

    async def discover_tasks(self) -> AsyncIterator[CrawlTask]:
        for slug in self.slugs:
            yield CrawlTask(slug, partial(self._download_talk, slug))
        sitemap_names = self.years
        if not sitemap_names and not self.slugs:
            sitemap_names = [*map(str, range(time.gmtime().tm_year, _FIRST_YEAR - 1, -1)), "curator-approved"]
        for sitemap_name in sitemap_names:
            for slug in await self._fetch_slugs(sitemap_name):
                yield CrawlTask(slug, partial(self._download_talk, slug))

    async def _fetch_slugs(self, sitemap_name: str) -> list[str]:
        url = f"{self.base_url}/sitemaps/talks-{quote(sitemap_name)}.xml.gz"
        try:
            body = (await self.fetch_response(url)).body
        except HttpStatusError as error:
            if error.status != 404 or self.years:
                self.report_failure(url, str(error))
            return []
        try:
            page_urls = parse_sitemap(body).page_urls
        except InvalidFileError as error:
            self.report_failure(url, str(error))
            return []
        return [unquote(match[1]) for page_url in page_urls if (match := _SLUG_IN_URL.search(page_url))]

    async def _download_talk(self, slug: str) -> AsyncIterator[Download]:
        page_url = f"{self.base_url}/talks/{quote(slug, safe='')}"
        # Only the page has the talk's id. Keys use the slug instead, so that a stored talk needs no request.
        record = next(filter(None, (self.store.find_record(f"ted:{slug}:{code}") for code in self.langs)), None)
        if record and record.work and self.reuse_work(record.work):
            return
        video = await self._fetch_video_data(page_url)
        talk_id = _parse_talk_id(video)
        if not self.include_test_talks and any(talk_id in talk_ids for talk_ids in TEST_TALK_IDS.values()):
            raise SkipTask("in an IWSLT test set (see --include-test-talks)")
        work = f"ted:{talk_id}"
        if talk_id in self._seen_talk_ids or self.reuse_work(work):
            return
        self._seen_talk_ids.add(talk_id)
        title, speaker = (get_field(video, name, str, "") for name in ("title", "presenterDisplayName"))
        stored_records = {record.language: record for record in self.store.list_work_records(work)}
        tracks = await self._fetch_tracks(video)
        for code, requested_language in self.select_codes(tracks).items():
            language = self.language_codes.normalize_code(code)
            if language in stored_records:
                self.reuse_record(stored_records[language])
                continue
            metadata = FileMetadata(
                key=f"ted:{slug}:{requested_language}",
                path_segments=(f"{talk_id}-{slug}.{language}.vtt",),
                url=f"{page_url}?language={quote(code)}",
                license="cc-by-nc-nd-4.0",
                work=work,
                language=language,
                attribution=", ".join(filter(None, (speaker, title, "TED and its volunteer translators"))),
            )
            yield await self.fetch_subtitle(get_field(tracks[code], "webvtt", str), metadata)

    async def _fetch_video_data(self, url: str) -> JsonObject:
        """Retry with backoff, because a response with status 200 sometimes lacks the data."""
        for attempt in range(_MAX_PAGE_ATTEMPTS):
            if attempt:
                self.delay_host(url, None, attempt - 1)
            page = await self.fetch_response(url)
            script = page.css("script#__NEXT_DATA__::text").get() if isinstance(page, TextResponse) else None
            page_data = parse_json(script) if script else None
            if get_field(page_data, _VIDEO_DATA_PATH, dict, None):
                break
        if page_data is None:
            raise InvalidFileError("the script `__NEXT_DATA__` is missing in the page: the site may have changed")
        return get_field(page_data, _VIDEO_DATA_PATH, dict)

    async def _fetch_tracks(self, video: JsonObject) -> dict[str, JsonObject]:
        """Return the talk's subtitle tracks by TED's language code."""
        legacy_player_json = get_field(video, "playerData", str, None)
        if legacy_player_json and "videoPlayerData" not in video:
            player = parse_json(legacy_player_json)
        else:
            player = get_field(video, "videoPlayerData", dict)
        listed_codes = [get_field(item, "languageCode", str) for item in get_field(player, "languages", list, [])]
        if listed_codes and not self.language_codes.match_pairs(self.language_pairs, listed_codes):
            raise SkipTask(self.missing_language_reason)
        metadata = await self.fetch_json(_get_metadata_url(player))
        return {get_field(track, "code", str): track for track in get_field(metadata, "subtitles", list)}


def _get_metadata_url(player: JsonObject) -> str:
    if url := get_field(player, "resources.hls.metadata", str, None):
        return url
    # Some players have only the playlist URL, and the metadata is in the same directory.
    playlist_url = get_field(player, "resources.hls.stream", str, "")
    if _HLS_PLAYLIST_NAME in playlist_url:
        return playlist_url.replace(_HLS_PLAYLIST_NAME, "/metadata.json")
    if not playlist_url and get_field(player, "external", dict, None):
        raise SkipTask("hosted outside TED")
    return get_field(player, "resources.hls.metadata", str)  # raises an error that names the field


def _parse_talk_id(video: JsonObject) -> int:
    talk_id = str(get_field(video, "id", (str, int)))
    if not talk_id.isdecimal():
        raise InvalidFileError("the field `id` is not a number in the response: the service may have changed")
    return int(talk_id)


def _parse_slug(target: str) -> str:
    if match := _SLUG_IN_URL.search(target):
        return unquote(match[1])
    if "/" in target:
        raise CorpuskitError("a ted target must be a URL such as https://www.ted.com/talks/SLUG, or the SLUG")
    return target
