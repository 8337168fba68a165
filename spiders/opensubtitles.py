"""The spider for the OpenSubtitles REST API. Only downloads consume the daily quota, so selection precedes them."""

import json
import os
import re
import time
from collections import defaultdict
from collections.abc import AsyncIterator, Mapping
from datetime import datetime
from functools import partial
from typing import Any
from urllib.parse import urlsplit

from scrapy.http import Response

from corpuskit.errors import CorpuskitError, InvalidFileError
from spiders.arguments import parse_flag
from spiders.base import VERSION, CrawlStopped
from spiders.items import UNKNOWN_LICENSE, Download, FileMetadata
from spiders.languages import OPENSUBTITLES_CODES
from spiders.notices import reject_service_notice
from spiders.opensubtitles_search import FeatureSearch
from spiders.opensubtitles_uploads import Feature, Upload, select_best_pair
from spiders.responses import JsonObject, get_field, parse_json
from spiders.service import CrawlTask, HttpStatusError, Query, ServiceSpider, SkipTask, create_subtitle_download
from spiders.urls import get_origin, get_service_url

_SECONDS_PER_DAY = 24 * 3600
_VARIABLES_BY_STATUS = {401: "OPENSUBTITLES_USERNAME and OPENSUBTITLES_PASSWORD", 403: "OPENSUBTITLES_API_KEY"}


class OpenSubtitlesSpider(ServiceSpider):
    name = "opensubtitles"
    default_base_url = "https://api.opensubtitles.com/api/v1"
    default_delay = 0.25  # the rate limit is 5 requests per second
    language_codes = OPENSUBTITLES_CODES
    missing_language_reason = "no complete, human-made subtitle in both languages"

    def __init__(self, series: bool | str = False, popular: bool | str = False, **arguments: Any) -> None:
        super().__init__(**arguments)
        self.series, self.popular = parse_flag(series), parse_flag(popular)
        if not self.targets and not self.popular:
            raise CorpuskitError("opensubtitles requires titles, IMDb ids or --popular")
        api_key = os.environ.get("OPENSUBTITLES_API_KEY", "").strip()
        if not api_key:
            raise CorpuskitError(
                "set OPENSUBTITLES_API_KEY: a key is free at https://www.opensubtitles.com/en/consumers"
            )
        self._account = {name: os.environ.get(f"OPENSUBTITLES_{name.upper()}", "") for name in ("username", "password")}
        if any(self._account.values()) and not all(self._account.values()):
            raise CorpuskitError("set both OPENSUBTITLES_USERNAME and OPENSUBTITLES_PASSWORD, or neither")
        self.secrets += [api_key, self._account["password"]]
        self.credentials[get_origin(self.base_url)] = {"Api-Key": api_key}
        self._vip_url = get_service_url("opensubtitles_vip", self.base_url.replace("://api.", "://vip-api."))
        self._api_url = self.base_url
        self._needs_login = all(self._account.values())
        self._quota_reset_time: float | None = None  # set once the quota is exhausted

    def get_user_agent(self) -> str:
        return f"corpuskit v{VERSION}"  # the format that the API requires

    def get_journal_scope(self) -> list[object]:
        return [*super().get_journal_scope(), self.series, self.popular]

    async def fetch_response(self, url: str, query: Query | None = None, **request_options: Any) -> Response:
        try:
            return await super().fetch_response(url, query, **request_options)
        except HttpStatusError as error:
            if error.status in _VARIABLES_BY_STATUS and url.startswith(f"{self._api_url}/"):
                variables = _VARIABLES_BY_STATUS[error.status]
                raise CorpuskitError(f"OpenSubtitles denied access ({error}): check {variables}") from None
            raise

    async def discover_tasks(self) -> AsyncIterator[CrawlTask]:
        languages = get_field(await self._fetch_endpoint("infos/languages", {}), "data", list)
        available_codes = [get_field(language, "language_code", str).lower() for language in languages]
        matches = self.language_codes.match_pairs(self.language_pairs, available_codes)
        if unavailable_pairs := [pair for pair in self.language_pairs if pair not in matches]:
            raise CorpuskitError(f"OpenSubtitles does not have both languages of {unavailable_pairs[0]}")
        search = FeatureSearch(self._fetch_endpoint, self.log_warning, list(matches.values()))
        features_by_target = {target: search.find_target(target, self.series) for target in self.targets}
        if self.popular:
            features_by_target["--popular"] = search.find_popular()
        for target, features in features_by_target.items():
            try:
                async for feature in features:
                    name = f"{feature.display_name} [{feature.id}]"
                    yield CrawlTask(name, partial(self._download_feature, search, feature))
            except InvalidFileError as error:
                self.report_failure(target, str(error))

    async def _download_feature(self, search: FeatureSearch, feature: Feature) -> AsyncIterator[Download]:
        work = f"opensubtitles:{feature.id}"
        if self.reuse_work(work):
            return
        uploads = [upload for upload in await search.list_uploads(feature) if upload.file_id is not None]
        for upload in self._select_uploads(uploads):
            if not self.reuse_file(upload.key):
                language = self.language_codes.normalize_code(upload.language_code)
                filename = f"{feature.id}-{feature.display_name}.{language}.srt"
                metadata = FileMetadata(
                    key=upload.key,
                    path_segments=(filename,),
                    url=upload.page_url,
                    license=UNKNOWN_LICENSE,
                    work=work,
                    language=language,
                    attribution=", ".join(filter(None, (feature.display_name, upload.uploader, "OpenSubtitles"))),
                )
                content = (await self.fetch_response(await self._request_download_url(upload))).body
                download = create_subtitle_download(metadata, content)
                reject_service_notice(content, filename)
                yield download

    def _select_uploads(self, uploads: list[Upload]) -> list[Upload]:
        """Return one upload per language of the complete pairs. Raise SkipTask if there is no such pair.

        An upload that is stored, or selected for an earlier pair, determines the other side of the next pair.
        """
        uploads_by_code: dict[str, list[Upload]] = defaultdict(list)
        for upload in uploads:
            uploads_by_code[upload.language_code].append(upload)
        matches = self.language_codes.match_pairs(self.language_pairs, uploads_by_code)
        if not matches:
            raise SkipTask(self.missing_language_reason)
        candidates = {
            code: [upload for upload in side if self.store.find_record(upload.key)] or side
            for code, side in uploads_by_code.items()
        }
        selected: dict[str, Upload] = {}
        for source_code, target_code in matches.values():
            for upload in select_best_pair(candidates[source_code], candidates[target_code]):
                selected[upload.language_code] = upload
                candidates[upload.language_code] = [upload]
        return list(selected.values())

    async def _request_download_url(self, upload: Upload) -> str:
        """Consume one download of the quota. If none is left, pause the crawl and raise CrawlStopped."""
        if self._quota_reset_time is None:
            if self._needs_login:
                await self._create_session()
            try:
                body = await self._post_json("download", {"file_id": upload.file_id})
            except HttpStatusError as error:
                # Other errors also have status 406.
                mentions_quota = re.search(r"quota|allowed \d+", str(error))
                if error.status != 406 or not (get_field(error.body, "remaining", int, 1) <= 0 or mentions_quota):
                    raise
                self._quota_reset_time = _parse_reset_time(error.body)
            else:
                if get_field(body, "remaining", int, 1) <= 0:
                    self._quota_reset_time = _parse_reset_time(body)
                return get_field(body, "link", str)
        self.pause_until(self._quota_reset_time, "the download quota is exhausted", is_quota=True)
        raise CrawlStopped

    async def _create_session(self) -> None:
        """Log in once per run, and only before a download: logins have their own low rate limit."""
        self._needs_login = False
        try:
            body = await self._post_json("login", self._account)
            token = get_field(body, "token", str)
        except InvalidFileError as error:
            raise CorpuskitError(f"cannot log in to OpenSubtitles: {error}") from None
        self.secrets.append(token)
        headers = self.credentials[get_origin(self.base_url)] | {"Authorization": f"Bearer {token}"}
        # `base_url` names the host for further requests. Only the service's VIP host may receive the credentials.
        if get_field(body, "base_url", str, "") == urlsplit(self._vip_url).netloc:
            self._api_url = self._vip_url
            self.trusted_hosts.add(get_origin(self._vip_url).host)
        self.credentials[get_origin(self._api_url)] = headers

    async def _fetch_endpoint(self, path: str, query: Query) -> JsonObject:
        return await self.fetch_json(f"{self._api_url}/{path}", query)

    async def _post_json(self, path: str, payload: Mapping[str, object]) -> JsonObject:
        response = await self.fetch_response(
            f"{self._api_url}/{path}",
            method="POST",
            body=json.dumps(payload),
            headers={"Accept": "application/json", "Content-Type": "application/json"},
            meta={"dont_redirect": path == "login"},  # a redirect could send the password to another host
        )
        return parse_json(response.body)


def _parse_reset_time(body: object) -> float:
    """Return the Unix time at which the quota resets: `reset_time_utc`, or else the next midnight UTC."""
    try:
        return datetime.fromisoformat(get_field(body, "reset_time_utc", str, "")).timestamp()
    except ValueError:
        return (time.time() // _SECONDS_PER_DAY + 1) * _SECONDS_PER_DAY
