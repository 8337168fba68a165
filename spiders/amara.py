"""The spider for Amara: the published subtitles of individual videos, or of all videos of a team."""

import os
import re
from collections.abc import AsyncIterator, Sequence
from functools import partial
from typing import Any
from urllib.parse import quote, urljoin

from scrapy.http import Response

from corpuskit.errors import CorpuskitError, InvalidFileError
from spiders.arguments import decode_argument, parse_list
from spiders.items import UNKNOWN_LICENSE, Download, FileMetadata
from spiders.languages import AMARA_CODES
from spiders.responses import JsonObject, get_field
from spiders.service import CrawlTask, HttpStatusError, Query, ServiceSpider
from spiders.urls import get_origin

_VIDEO_ID_IN_URL = re.compile(r"/videos/([A-Za-z0-9]+)")
_VARIABLES_BY_HEADER = {"X-api-key": "AMARA_API_KEY", "X-api-username": "AMARA_USERNAME"}
_CREDENTIALS_HINT = "set AMARA_API_KEY and AMARA_USERNAME to those of a team member"


class AccessDeniedError(InvalidFileError):
    """Amara responded with HTTP 401 or 403."""


class AmaraSpider(ServiceSpider):
    """Video lists, video details and subtitle files are public. Only the language list requires an API key."""

    name = "amara"
    default_base_url = "https://amara.org/api"
    language_codes = AMARA_CODES
    missing_language_reason = "not published in both languages"

    def __init__(self, team: Sequence[str] | str = (), license: str = "", **arguments: Any) -> None:
        super().__init__(**arguments)
        self.teams = parse_list(team)
        self.user_license = decode_argument(license)
        self.video_ids = [_parse_video_id(target) for target in self.targets]
        if not self.teams and not self.video_ids:
            raise CorpuskitError("amara requires video URLs, video ids or --team: the API cannot list all videos")
        headers = {header: os.environ.get(variable, "").strip() for header, variable in _VARIABLES_BY_HEADER.items()}
        self.credentials[get_origin(self.base_url)] = {header: value for header, value in headers.items() if value}
        self.secrets.append(headers["X-api-key"])
        self._can_list_languages = bool(headers["X-api-key"])

    def get_journal_scope(self) -> list[object]:
        return [*super().get_journal_scope(), self.teams]

    async def fetch_response(self, url: str, query: Query | None = None, **request_options: Any) -> Response:
        try:
            return await super().fetch_response(url, query, **request_options)
        except HttpStatusError as error:
            if error.status in (401, 403):
                raise AccessDeniedError(f"{error} ({_CREDENTIALS_HINT})") from None
            raise

    async def discover_tasks(self) -> AsyncIterator[CrawlTask]:
        for video_id in self.video_ids:
            yield CrawlTask(video_id, partial(self._download_video, video_id, None))
        for team in self.teams:
            try:
                video = None
                async for video in self._paginate_objects(f"{self.base_url}/videos/", {"team": team}):
                    video_id = get_field(video, "id", str)
                    yield CrawlTask(video_id, partial(self._download_video, video_id, video))
                if video is None:
                    reason = f"no videos are listed: check the name, or if the team is private, {_CREDENTIALS_HINT}"
                    self.report_failure(f"team {team}", reason)
            except InvalidFileError as error:
                self.report_failure(f"team {team}", str(error))
                self.is_incomplete = True

    async def _paginate_objects(self, url: str, query: Query) -> AsyncIterator[JsonObject]:
        page = await self.fetch_json(url, {**query, "format": "json", "limit": 100})
        visited_urls = set()
        while True:
            objects = get_field(page, "objects", list)
            for item in objects:
                yield item
            next_url = get_field(get_field(page, "meta", dict), "next", str, None)
            if not next_url or not objects or next_url in visited_urls:
                return
            visited_urls.add(next_url)
            page = await self.fetch_json(urljoin(url, next_url))

    async def _download_video(self, video_id: str, video: JsonObject | None) -> AsyncIterator[Download]:
        work, video_url = f"amara:{video_id}", f"{self.base_url}/videos/{quote(video_id, safe='')}"
        if self.reuse_work(work):
            return
        video = video or await self.fetch_json(f"{video_url}/", {"format": "json"})
        title, team = (get_field(video, name, str, "") for name in ("title", "team"))
        for code in await self._select_languages(video, video_url):
            if not self.reuse_file(key := f"{work}:{code}"):
                url = f"{video_url}/languages/{quote(code, safe='')}/subtitles/?format=srt"
                language = self.language_codes.normalize_code(code)
                metadata = FileMetadata(
                    key=key,
                    path_segments=(f"{video_id}-{title}.{language}.srt",),
                    url=url,
                    license=self.user_license or UNKNOWN_LICENSE,
                    work=work,
                    language=language,
                    attribution=", ".join(filter(None, (title, team, "Amara's volunteers"))),
                )
                yield await self.fetch_subtitle(url, metadata)

    async def _select_languages(self, video: JsonObject, video_url: str) -> list[str]:
        """Return Amara's codes of the published tracks to download. With an API key, they must be marked complete."""
        tracks = get_field(video, "languages", list)
        published = {get_field(track, "code", str) for track in tracks if get_field(track, "published", bool)}
        codes = self.select_codes(published)
        if self._can_list_languages:
            try:
                complete = {
                    get_field(track, "language_code", str)
                    async for track in self._paginate_objects(f"{video_url}/languages/", {})
                    if get_field(track, "subtitles_complete", bool)
                }
            except AccessDeniedError:
                self._can_list_languages = False
                self.log_warning(
                    "Amara rejected AMARA_API_KEY and AMARA_USERNAME: incomplete subtitles are not skipped"
                )
            else:
                codes = self.select_codes(published & complete, "not marked complete in both languages")
        return list(codes)


def _parse_video_id(target: str) -> str:
    if match := _VIDEO_ID_IN_URL.search(target):
        return match[1]
    if not target.isalnum():
        raise CorpuskitError("an amara target must be a video URL or a video id; for a team, use --team")
    return target
