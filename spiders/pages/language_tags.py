"""Language tags in URLs, and the identity of a page across spellings of its URL."""

import re
from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import NamedTuple
from urllib.parse import unquote, urlsplit

from corpuskit.text.language_codes import find_language_code, get_base_language
from spiders.languages import STANDARD_CODES
from spiders.links import get_site
from spiders.urls import LANGUAGE_PARAMETER_NAME, strip_session_tokens

HOST_SLOT, PATH_SLOT = "host", "path"

_OPTIONAL_ENDING = re.compile(r"/(?:(?:index|default)\.(?:s?html?|php|aspx?|jsp))?$|\.html?$", re.IGNORECASE)
_TRACKING_PARAMETER = re.compile(r"(?:utm_\w+|fbclid|gclid|msclkid)=")
_URL = re.compile(r"\w+://(?P<host>[^/?]*)(?P<path>[^?]*)(?P<query>.*)")
_SUBDOMAIN = re.compile(r"(?:www\.)?(?P<removed>(?P<tag>[\w-]+)\.)(?=[\w-]+\.|localhost\b)")
_PARAMETER = re.compile(rf"(?<=[?&])(?P<removed>(?:{LANGUAGE_PARAMETER_NAME})=(?P<tag>[\w-]+)(?:&|$))", re.IGNORECASE)
_SEGMENT = re.compile(r"(?P<removed>/(?P<tag>[^/]*))")
_SUFFIX = r"(?:\.(?:[sx]?html?|php|aspx?|jsp))"
_REGIONAL_TAG, _SIMPLE_TAG = r"[A-Za-z]{2}[-_](?:[A-Za-z]{2}|[Hh]an[st])", r"[A-Za-z]{2,}"
# about.pt-BR.html, about_en.html, about.html.en and en.html; then en_about.html.
_FILE_NAME_PATTERNS = [
    re.compile(pattern)
    for tag in (_REGIONAL_TAG, _SIMPLE_TAG)
    for pattern in (
        rf"(?P<removed>[._-](?P<tag>{tag})){_SUFFIX}?/?$",
        rf"/(?P<removed>(?P<tag>{tag}){_SUFFIX})$",
        rf"/(?P<removed>(?P<tag>{tag})[._-])[^/]+{_SUFFIX}$",
    )
]


class UrlTag(NamedTuple):
    """A part of a URL that may name a language."""

    slot: str  # HOST_SLOT, PATH_SLOT and the segment's index, "query" or "name"
    text: str
    language: str | None  # the requested language that `text` names; None for another language
    span: tuple[int, int]  # of `text` in the URL
    removal_span: tuple[int, int]  # with its separator or parameter name


@lru_cache(maxsize=4096)  # navigation links repeat on every page
def get_page_id(url: str) -> str:
    """Return `url` without scheme, `www.`, `index.php`, `.html`, final slash, and session or tracking parameters."""
    parts = urlsplit(strip_session_tokens(url))
    parameters = sorted(text for text in parts.query.split("&") if text and not _TRACKING_PARAMETER.match(text))
    return f"{get_site(url)}{unquote(_OPTIONAL_ENDING.sub('', parts.path))}?{'&'.join(parameters)}".removesuffix("?")


@lru_cache(maxsize=4096)
def match_language(tag: str, languages: tuple[str, ...]) -> str | None:
    """Return the item of `languages` that `tag` names, such as `pt` for `pt-BR`. An exact match has priority."""
    code = STANDARD_CODES.normalize_code(tag)
    if code in languages:
        return code
    # A tag without a region also matches a requested region, but `zh` is never Traditional Chinese.
    generalized = [language for language in languages if get_base_language(language) == code]
    if code == "zh":
        generalized = [language for language in generalized if STANDARD_CODES.match_languages([code], [language])]
    matches = (language for language in languages if STANDARD_CODES.match_languages([language], [tag]))
    return next(matches, generalized[0] if generalized else None)


def find_url_tags(url: str, languages: tuple[str, ...]) -> list[UrlTag]:
    """Return the language tags in the query, subdomain, path segments and file name of `url`, in this order."""
    tags: list[UrlTag] = []
    for slot, match in _match_slots(url):
        text = match["tag"]
        if not (find_language_code(text) or text.lower() in languages):
            continue
        start, end = match.span("tag")
        if not any(tag.language and start < tag.span[1] and tag.span[0] < end for tag in tags):
            tags.append(UrlTag(slot, text, match_language(text, languages), (start, end), match.span("removed")))
    return tags


def replace_tags(url: str, tags: Sequence[UrlTag], text: str) -> str:
    """Return `url` with `text` instead of each of `tags`. An empty `text` removes them with their separators."""
    for start, end in sorted((tag.span if text else tag.removal_span for tag in tags), reverse=True):
        url = url[:start] + text + url[end:]
    return url.rstrip("?&")


def strip_language(url: str, languages: tuple[str, ...]) -> str:
    """Return `url` without the tags that name one of `languages`."""
    return replace_tags(url, [tag for tag in find_url_tags(url, languages) if tag.language], "")


def _match_slots(url: str) -> Iterator[tuple[str, re.Match[str]]]:
    if not (parts := _URL.match(url)):
        return
    yield from (("query", match) for match in _PARAMETER.finditer(url, *parts.span("query")))
    if match := _SUBDOMAIN.match(url, *parts.span("host")):
        yield HOST_SLOT, match
    path_start, path_end = parts.span("path")
    for index, match in enumerate(_SEGMENT.finditer(url, path_start, path_end)):
        yield f"{PATH_SLOT}{index}", match
    name_start = max(url.rfind("/", path_start, path_end - 1), path_start)
    for pattern in _FILE_NAME_PATTERNS:
        if match := pattern.search(url, name_start, path_end):
            yield "name", match
