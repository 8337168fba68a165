"""Link extraction, and the rules that select which links of a site to request."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from email.message import Message
from urllib.parse import unquote, urljoin, urlsplit

from scrapy.http import Headers, HtmlResponse
from scrapy.linkextractors import IGNORED_EXTENSIONS
from w3lib.html import get_base_url
from w3lib.url import safe_url_string

from corpuskit.errors import CorpuskitError
from corpuskit.subtitles.formats import SUBTITLE_SUFFIXES
from corpuskit.text.language_codes import LanguagePair, find_language_code, is_same_language
from spiders.arguments import decode_argument
from spiders.store import FILE_SUFFIXES
from spiders.urls import is_http_url, sanitize_url

_LINK_XPATH = (
    "//@href[parent::a or parent::area or ../@rel='next'] | //@src[parent::track or parent::frame or parent::iframe]"
)
_IGNORED_SUFFIXES = frozenset(f".{name}" for name in [*IGNORED_EXTENSIONS, "mkv", "idx", "sup", "nfo", "torrent"])
_SUFFIX_BY_MEDIA_TYPE = {
    b"text/vtt": ".vtt",
    b"text/srt": ".srt",
    b"application/x-subrip": ".srt",
    b"application/ttml+xml": ".ttml",
    b"application/zip": ".zip",
}
_SORT_QUERY = re.compile(r"C=[NMSD][;&]O=[AD]|sort=\w+&order=\w+")  # the same directory listing in another order
_TAGGED_URL = re.compile(r"(?P<stem>.+)\.(?P<tag>[A-Za-z]{2,3}(?:[-_][A-Za-z]{2,4})?)\.\w+")
_MAX_SEGMENT_REPEATS = 4  # breaks the cycle of a directory that is linked into itself
_BASE_ELEMENT_SEARCH_LENGTH = 4096


class LinkFilter:
    """Selects links by the --follow and --take patterns, and counts notable omissions in `skipped`."""

    def __init__(
        self,
        language_pairs: Sequence[LanguagePair],
        follow: Sequence[str] | str,
        take: Sequence[str] | str,
        skipped: Counter[str],
    ) -> None:
        self._language_pairs = language_pairs
        self._follow_patterns, self._take_patterns = compile_patterns(follow), compile_patterns(take)
        self._skipped = skipped
        self._sites: set[str] = set()
        self._start_directories: list[str] = []
        self.seen_urls: set[str] = set()

    def add_start_url(self, url: str) -> None:
        self._sites.add(get_site(url))
        self._start_directories.append(urlsplit(url).path.rpartition("/")[0] + "/")
        self.seen_urls.add(url)

    def allow_whole_site(self) -> None:
        """Lift the directory restriction, for a start URL such as a sitemap, whose path does not locate the pages."""
        self._start_directories.append("/")

    def is_on_site(self, url: str) -> bool:
        return get_site(url) in self._sites

    def is_below_start(self, url: str) -> bool:
        return bool(self._follow_patterns) or urlsplit(url).path.startswith(tuple(self._start_directories))

    def matches_take_pattern(self, url: str) -> bool:
        return matches_any(self._take_patterns, url)

    def is_file(self, url: str) -> bool:
        return get_suffix(urlsplit(url).path) in FILE_SUFFIXES or self.matches_take_pattern(url)

    def select_links(self, urls: list[str]) -> list[str]:
        """Return the unseen `urls` that should be requested, and mark all `urls` as seen."""
        new_urls = [url for url in dict.fromkeys(urls) if url not in self.seen_urls]
        self.seen_urls.update(new_urls)
        excluded = self._find_other_language_files(urls).intersection(new_urls)
        self._skipped.update(["files in other languages"] * len(excluded))
        return [url for url in new_urls if url not in excluded and self._should_request(url)]

    def _should_request(self, url: str) -> bool:
        if self.matches_take_pattern(url):
            return True
        parts = urlsplit(url)
        suffix = get_suffix(parts.path)
        if not self.is_on_site(url):
            if suffix in FILE_SUFFIXES:
                self._skipped["files on other sites (select them with --take)"] += 1
            return False
        if suffix in FILE_SUFFIXES:
            return not self._take_patterns
        if not is_page_url(url):
            return False
        if self._follow_patterns:
            return matches_any(self._follow_patterns, url)
        # Skipping the ancestors of the start directory confines the crawl of a directory listing to its subtree.
        directory = f"{parts.path.rstrip('/')}/"
        is_ancestor = all(start != directory and start.startswith(directory) for start in self._start_directories)
        return bool(parts.query) or not is_ancestor

    def _find_other_language_files(self, urls: list[str]) -> set[str]:
        """Return URLs such as `film.fr.srt`, if both languages of a requested pair exist for `film`.

        Without those siblings, an apparent language tag may be a word of the title.
        """
        if not self._language_pairs:
            return set()
        languages_by_stem: dict[str, dict[str, str]] = defaultdict(dict)  # then by URL
        for url in urls:
            match = _TAGGED_URL.fullmatch(url)
            if match and get_suffix(url) in SUBTITLE_SUFFIXES and (code := find_language_code(match["tag"])):
                languages_by_stem[match["stem"]][url] = code
        excluded: set[str] = set()
        for languages in languages_by_stem.values():
            requested = {
                code: {url for url in languages if is_same_language(languages[url], code)}
                for pair in self._language_pairs
                for code in pair
            }
            if any(requested[source] and requested[target] for source, target in self._language_pairs):
                excluded |= set(languages).difference(*requested.values())
        return excluded


def is_page_url(url: str) -> bool:
    """Return False for the URL of a file, of a reordered directory listing, or inside a cycle of directories."""
    parts = urlsplit(url)
    suffix = get_suffix(parts.path)
    if suffix in FILE_SUFFIXES or suffix in _IGNORED_SUFFIXES or _SORT_QUERY.fullmatch(parts.query):
        return False
    return max(Counter(parts.path.split("/")).values()) <= _MAX_SEGMENT_REPEATS


def get_site(url: str) -> str:
    """Return the host and port of `url`, without `www.` or a default port."""
    return urlsplit(url).netloc.lower().removeprefix("www.").removesuffix(":80").removesuffix(":443")


def get_suffix(path: str) -> str:
    _, dot, suffix = path.rpartition("/")[2].partition(";")[0].rpartition(".")
    return f".{suffix.lower()}" if dot else ""


def extract_links(page: HtmlResponse) -> list[str]:
    if page.selector.type != "html":
        return []
    links = page.selector.root.xpath(_LINK_XPATH, smart_strings=False)
    return list(resolve_links(links, find_base_url(page), page.encoding))


def find_base_url(page: HtmlResponse) -> str:
    return get_base_url(page.text[:_BASE_ELEMENT_SEARCH_LENGTH], page.url, page.encoding)


def resolve_links(links: Iterable[str], base_url: str, encoding: str = "utf-8") -> Iterator[str]:
    """Yield the absolute URL, without fragment, of each valid http or https link."""
    for link in links:
        try:
            url = safe_url_string(urljoin(base_url, link.strip().partition("#")[0]), encoding)
        except ValueError:
            continue
        if is_http_url(url):
            yield url


def infer_filename(headers: Headers, response_url: str, link_url: str) -> str:
    """Return the first name with a known suffix: from `link_url`, Content-Disposition, `response_url` or the query."""
    link_name = _get_last_segment(link_url)
    if get_suffix(link_name) in FILE_SUFFIXES:
        return link_name
    message = Message()
    message["Content-Disposition"] = (headers.get("Content-Disposition") or b"").decode("utf-8", "replace")
    attachment_name = re.split(r"[/\\]", message.get_filename(""))[-1]
    parameters = urlsplit(sanitize_url(link_url)).query.split("&")
    query_names = [unquote(parameter.rpartition("=")[2]).rpartition("/")[2] for parameter in parameters]
    media_type = (headers.get("Content-Type") or b"").partition(b";")[0].strip().lower()
    fallback = (attachment_name or link_name or "index") + _SUFFIX_BY_MEDIA_TYPE.get(media_type, "")
    candidates = (attachment_name, _get_last_segment(response_url), *query_names)
    return next((name for name in candidates if get_suffix(name) in FILE_SUFFIXES), fallback)


def _get_last_segment(url: str) -> str:
    return unquote(urlsplit(url).path.rpartition("/")[2].partition(";")[0])


def matches_any(patterns: list[re.Pattern[str]], url: str) -> bool:
    """Search the percent-encoded and the decoded `url`: a pattern may have `Ph%E1%BB%9F%201` or `Phở 1`."""
    return any(pattern.search(url) or pattern.search(unquote(url)) for pattern in patterns)


def compile_patterns(patterns: Sequence[str] | str) -> list[re.Pattern[str]]:
    try:
        return [re.compile(decode_argument(text)) for text in ([patterns] if isinstance(patterns, str) else patterns)]
    except re.error as error:
        raise CorpuskitError(f"{error.pattern!r} is not a regular expression: {error}") from None
