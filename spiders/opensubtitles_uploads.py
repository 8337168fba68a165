"""Typed records for OpenSubtitles search results, and selection of the two uploads most likely to align."""

import math
import re
from dataclasses import dataclass
from itertools import product

from corpuskit.text.entities import unescape_html
from spiders.responses import JsonObject, get_field
from spiders.urls import is_http_url

_WEBSITE_URL = "https://www.opensubtitles.com/en"
_EXCLUDING_FLAGS = ("ai_translated", "machine_translated", "foreign_parts_only")
_MAX_CANDIDATES = 100  # per language


@dataclass(frozen=True)
class Feature:
    """A film or an episode. The API's term for both is "feature"."""

    id: int
    title: str
    year: int | None  # for an episode, the year in which that episode aired
    imdb_id: int | None
    series_title: str
    series_id: int | None
    series_imdb_id: int | None
    season_number: int
    episode_number: int

    @property
    def display_name(self) -> str:
        if self.series_title:
            return f"{self.series_title} S{self.season_number:02}E{self.episode_number:02}"
        return f"{self.title} {self.year or ''}".strip()


@dataclass(frozen=True)
class Upload:
    """One uploaded subtitle."""

    feature: Feature
    file_id: int | None  # None if the upload is unusable: machine-translated, forced-only, or split into several files
    language_code: str  # the service's, in lowercase
    release_tokens: frozenset[str]  # of the name of the video release that the subtitle is timed for
    fps: float  # 0 if unknown
    download_count: int
    quality_score: float  # from 0 to about 1
    page_url: str
    uploader: str

    @property
    def key(self) -> str:
        return f"opensubtitles:file:{self.file_id}"


def parse_upload(hit: JsonObject) -> Upload:
    """Convert one item of the `data` array of a search response."""
    attributes = get_field(hit, "attributes", dict)

    def get_flag(name: str) -> bool:
        return bool(get_field(attributes, name, (bool, int), False))

    feature = _parse_feature(get_field(attributes, "feature_details", dict))
    is_single_file = len(get_field(attributes, "files", list)) == 1 and get_field(attributes, "nb_cd", int, 1) <= 1
    is_usable = is_single_file and not any(map(get_flag, _EXCLUDING_FLAGS))
    download_count = max(get_field(attributes, "download_count", int, 0), 0)
    popularity = math.log10(1 + download_count) / 10
    return Upload(
        feature=feature,
        file_id=get_field(attributes, "files.0.file_id", int) if is_usable else None,
        language_code=get_field(attributes, "language", str, "").lower(),
        release_tokens=frozenset(re.findall(r"[^\W_]+", _get_text(attributes, "release").casefold())),
        fps=get_field(attributes, "fps", (int, float), 0),
        download_count=download_count,
        quality_score=popularity + 0.2 * get_flag("from_trusted") + 0.2 * (not get_flag("hearing_impaired")),
        page_url=_get_page_url(attributes, feature),
        uploader=_get_text(attributes, "uploader.name"),
    )


def select_best_pair(sources: list[Upload], targets: list[Upload]) -> tuple[Upload, Upload]:
    sources, targets = (
        sorted(uploads, key=lambda upload: -upload.quality_score)[:_MAX_CANDIDATES] for uploads in (sources, targets)
    )
    return max(product(sources, targets), key=lambda pair: _score_pair(*pair))


def _score_pair(source: Upload, target: Upload) -> tuple[bool, float]:
    """Rank the same release first, which implies the same timing. Then weigh name similarity, fps and quality."""
    all_tokens = source.release_tokens | target.release_tokens
    jaccard_index = len(source.release_tokens & target.release_tokens) / max(len(all_tokens), 1)
    fps_score = 0.5 if not (source.fps and target.fps) else abs(source.fps - target.fps) < 0.01
    return jaccard_index == 1, 3 * jaccard_index + 2 * fps_score + source.quality_score + target.quality_score


def _parse_feature(details: JsonObject) -> Feature:
    return Feature(
        id=get_field(details, "feature_id", int),
        title=_get_text(details, "title"),
        year=get_field(details, "year", int, None),
        imdb_id=get_field(details, "imdb_id", int, None),
        series_title=_get_text(details, "parent_title"),
        series_id=get_field(details, "parent_feature_id", int, None),
        series_imdb_id=get_field(details, "parent_imdb_id", int, None),
        season_number=get_field(details, "season_number", int, 0),
        episode_number=get_field(details, "episode_number", int, 0),
    )


def _get_text(document: JsonObject, path: str) -> str:
    """The API escapes text as HTML: `Love &amp; Family`."""
    return unescape_html(get_field(document, path, str, ""))


def _get_page_url(attributes: JsonObject, feature: Feature) -> str:
    """Return the upload's web page. `url` is often null; then use the site's redirect for an id."""
    if is_http_url(url := get_field(attributes, "url", str, "")):
        return url
    if legacy_id := get_field(attributes, "legacy_subtitle_id", int, None):
        return f"{_WEBSITE_URL}/subtitles/legacy/{legacy_id}"
    return f"{_WEBSITE_URL}/features/redirect/{feature.id}"
