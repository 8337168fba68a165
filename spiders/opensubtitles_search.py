"""OpenSubtitles search: resolves a title to one film or series, and lists episodes within the pagination limit."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable
from dataclasses import dataclass

from corpuskit.errors import InvalidFileError
from spiders.opensubtitles_uploads import Feature, Upload, parse_upload
from spiders.responses import JsonObject, get_field
from spiders.service import Query

_IMDB_ID = re.compile(r"(?:.*/title/)?tt(\d+)(?:[/?].*)?|(\d{6,})", re.IGNORECASE)
_TITLE_AND_YEAR = re.compile(r"(.+?)\s*\((\d{4})\)")
_MAX_RESULTS = 1000  # a page beyond this offset is HTTP 400, whatever `total_pages` says
_DEFAULT_PAGE_SIZE = 50
_PARTITION_PARAMETERS = ("season_number", "episode_number")  # also attributes of Feature
_MAX_NUMBERING_GAP = 5  # consecutive seasons or episodes without results after which a listing ends
_MAX_YEARS_PER_SEASON = 2
_MAX_SUGGESTIONS = 5


@dataclass(frozen=True)
class ResultPage:
    uploads: list[Upload]
    page_count: int  # the number of pages that can be requested
    is_capped: bool  # whether the query has results beyond those pages


@dataclass(frozen=True)
class TitleCandidate:
    """One film or series among the results of a text search."""

    title: str
    imdb_id: int | None
    first_feature: Feature  # the film, or the earliest known episode
    download_count: int

    def __str__(self) -> str:
        details = filter(None, [self.first_feature.year, self.imdb_id and f"tt{self.imdb_id:07}"])
        return f"{self.title} ({', '.join(map(str, details))})"

    def could_start_in(self, year: int) -> bool:
        """Test the first year of a series, which results lack, against the air year of its earliest known episode.

        One year of tolerance allows for a pilot or a premiere in another country.
        """
        feature = self.first_feature
        if feature.year is None:
            return False
        earliest_year = feature.year - _MAX_YEARS_PER_SEASON * max(feature.season_number - 1, 0)
        return earliest_year - 1 <= year <= feature.year + 1


class FeatureSearch:
    """Queries `GET /subtitles` through `fetch_json(path, query)`, for `code_pairs` of the service's codes."""

    def __init__(
        self,
        fetch_json: Callable[[str, Query], Awaitable[JsonObject]],
        log_warning: Callable[[str], None],
        code_pairs: list[list[str]],
    ) -> None:
        self._fetch_json = fetch_json
        self._log_warning = log_warning
        self._all_codes = ",".join(sorted({code for codes in code_pairs for code in codes}))
        # Nearly every feature has English subtitles, so the other language finds the pairs in fewer pages.
        self._rarer_codes = sorted({source if target == "en" else target for source, target in code_pairs})

    async def list_uploads(self, feature: Feature) -> list[Upload]:
        """Query each language separately if the results are capped: one language could displace the others."""
        query: Query = {"id": feature.id, "languages": self._all_codes}
        first_page = await self._fetch_page(query)
        if not first_page.is_capped:
            return await self._fetch_uploads(query, first_page)
        codes = self._all_codes.split(",")
        return [upload for code in codes for upload in await self._fetch_uploads({**query, "languages": code})]

    async def find_popular(self) -> AsyncIterator[Feature]:
        """Yield the features of last month's most downloaded subtitles, then those of the top 1,000 of all time."""
        for code in self._rarer_codes:
            body = await self._fetch_json("discover/most_downloaded", {"language": code})
            for hit in get_field(body, "data", list):
                yield parse_upload(hit).feature
        for code in self._rarer_codes:
            async for page in self._iterate_pages({"order_by": "download_count", "languages": code}):
                for upload in page.uploads:
                    yield upload.feature

    async def find_target(self, target: str, is_series: bool) -> AsyncIterator[Feature]:
        """Yield the film or the episodes that `target` names: an IMDb id or URL, `Title` or `Title (year)`."""
        series_query: Query
        if match := _IMDB_ID.fullmatch(target):
            imdb_id = int(match[1] or match[2])
            uploads = (await self._fetch_page({"imdb_id": imdb_id})).uploads
            # Results that are episodes of the series `imdb_id` could be capped, and need the listing below.
            if uploads and uploads[0].feature.series_imdb_id != imdb_id:
                for upload in uploads:
                    yield upload.feature
                return
            series_query = {"parent_imdb_id": imdb_id}
        else:
            feature = (await self._resolve_title(target, is_series)).first_feature
            if not is_series:
                yield feature
                return
            series_query = _get_series_query(feature)
        episode = None
        async for episode in self._list_episodes(series_query, _PARTITION_PARAMETERS):
            yield episode
        if episode is None:
            raise InvalidFileError(f"no film or series with this id has subtitles in {' or '.join(self._rarer_codes)}")

    async def _resolve_title(self, target: str, is_series: bool) -> TitleCandidate:
        """Return the most downloaded exact match. The search is fuzzy, and other works must not consume quota."""
        match = _TITLE_AND_YEAR.fullmatch(target)
        title, year = (match[1], int(match[2])) if match else (target, None)
        candidates = _group_candidates(await self._search_title(title, year, is_series), is_series)
        matches = [candidate for candidate in candidates if _is_same_title(candidate.title, title)]
        if year is not None:
            matches = [candidate for candidate in matches if candidate.could_start_in(year)]
            matches = [candidate for candidate in matches if candidate.first_feature.year == year] or matches
        if not matches:
            candidates.sort(key=lambda candidate: not _is_same_title(candidate.title, title))
            kind = "series" if is_series else "film (for a series, add --series)"
            hint = f"; the search returned {_format_candidates(candidates)}" if candidates else ""
            raise InvalidFileError(f"no such {kind} has subtitles in {' or '.join(self._rarer_codes)}{hint}")
        best, *others = sorted(matches, key=lambda candidate: -candidate.download_count)
        if others:
            self._log_warning(f"{target}: using {best}. Give a year or IMDb id to select {_format_candidates(others)}")
        return best

    async def _search_title(self, title: str, year: int | None, is_series: bool) -> list[Upload]:
        query: dict[str, str | int] = {"query": title.lower(), "type": "episode" if is_series else "movie"}
        uploads: list[Upload] = []
        if year is not None and is_series:
            # Pilots date a series, and cannot be displaced from the results by a longer series of the same name.
            pilot_query: Query = {**query, "season_number": 1, "episode_number": 1, "languages": self._all_codes}
            uploads += (await self._fetch_page(pilot_query)).uploads
        elif year is not None:
            query["year"] = year
        has_match = False
        async for page in self._iterate_pages(query):
            uploads += page.uploads
            # Results are ranked by relevance, so the first page without the title follows its last match.
            if any(_is_same_title(_get_title(upload.feature, is_series), title) for upload in page.uploads):
                has_match = True
            elif has_match:
                break
        return uploads

    async def _list_episodes(self, query: Query, parameters: tuple[str, ...]) -> AsyncIterator[Feature]:
        """Yield the episodes for `query` in order. If its results are capped, partition it by `parameters[0]`."""
        first_page = await self._fetch_page(query)
        if not (first_page.is_capped and parameters):
            uploads = await self._fetch_uploads(query, first_page)
            for feature in sorted((upload.feature for upload in uploads), key=_get_episode_order):
                yield feature
            return
        # The response does not list the seasons, so probe the numbers that follow each one with results.
        parameter = parameters[0]
        pending_numbers = {getattr(upload.feature, parameter) for upload in first_page.uploads}
        pending_numbers.update(range(_MAX_NUMBERING_GAP + 1))
        while pending_numbers:
            pending_numbers.remove(number := min(pending_numbers))
            async for feature in self._list_episodes({**query, parameter: number}, parameters[1:]):
                if getattr(feature, parameter) == number:
                    pending_numbers.update(range(number + 1, number + _MAX_NUMBERING_GAP + 1))
                    yield feature

    async def _fetch_uploads(self, query: Query, first_page: ResultPage | None = None) -> list[Upload]:
        return [upload async for page in self._iterate_pages(query, first_page) for upload in page.uploads]

    async def _iterate_pages(self, query: Query, first_page: ResultPage | None = None) -> AsyncIterator[ResultPage]:
        page_number, page = 1, first_page or await self._fetch_page(query)
        yield page
        while page.uploads and page_number < page.page_count:
            page_number += 1
            yield (page := await self._fetch_page({**query, "page": page_number}))

    async def _fetch_page(self, query: Query) -> ResultPage:
        """The API redirects a query that has unsorted or default parameters, such as `page=1`."""
        defaults = {"ai_translated": "exclude", "languages": ",".join(self._rarer_codes)}
        body = await self._fetch_json("subtitles", {**defaults, **query})
        uploads = [parse_upload(hit) for hit in get_field(body, "data", list)]
        total_pages = get_field(body, "total_pages", int)
        max_pages = _MAX_RESULTS // (get_field(body, "per_page", int, 0) or _DEFAULT_PAGE_SIZE)
        return ResultPage(uploads, min(total_pages, max_pages), is_capped=total_pages > max_pages)


def _group_candidates(uploads: Iterable[Upload], is_series: bool) -> list[TitleCandidate]:
    """Return the distinct films or series of `uploads`, in order of first occurrence."""
    groups: dict[object, list[Upload]] = defaultdict(list)
    for upload in uploads:
        feature = upload.feature
        groups[(feature.series_imdb_id or feature.series_id) if is_series else feature.id].append(upload)
    groups.pop(None, None)
    candidates = []
    for group in groups.values():
        # Specials (season 0) and undated episodes say little about the first year.
        first = min(
            (upload.feature for upload in group),
            key=lambda feature: (feature.year is None, feature.season_number == 0, _get_episode_order(feature)),
        )
        imdb_id = first.series_imdb_id if is_series else first.imdb_id
        download_count = sum(upload.download_count for upload in group)
        candidates.append(TitleCandidate(_get_title(first, is_series), imdb_id, first, download_count))
    return candidates


def _get_series_query(episode: Feature) -> Query:
    if episode.series_imdb_id:
        return {"parent_imdb_id": episode.series_imdb_id}
    return {"parent_feature_id": episode.series_id or 0}


def _get_title(feature: Feature, is_series: bool) -> str:
    return feature.series_title if is_series else feature.title


def _get_episode_order(feature: Feature) -> tuple[int, int]:
    return feature.season_number, feature.episode_number


def _format_candidates(candidates: list[TitleCandidate]) -> str:
    return ", ".join(map(str, candidates[:_MAX_SUGGESTIONS]))


def _is_same_title(first: str, second: str) -> bool:
    return _normalize_title(first) == _normalize_title(second)


def _normalize_title(title: str) -> str:
    """Remove case, diacritics, punctuation, spaces and a leading "the"."""
    title = unicodedata.normalize("NFKD", title.casefold().replace("&", "and"))
    return "".join(filter(str.isalnum, title.removeprefix("the ")))
