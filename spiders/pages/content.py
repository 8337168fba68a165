"""A fetched HTML page: its links, its `hreflang` alternates, and a check of the language of its text."""

import codecs
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from scrapy.http import HtmlResponse
from w3lib.encoding import http_content_type_encoding
lazy import polars as pl

from spiders.links import extract_links, find_base_url, resolve_links
from spiders.pages.language_tags import get_page_id
from spiders.store import hash_text
lazy from corpuskit.language import identification
lazy from corpuskit.text.tokenization import tokenize_words

_ALTERNATE_XPATH = (
    "//*[self::link or self::a][@hreflang and @href][contains(translate(@rel, 'ALTERN', 'altern'), 'alternate')]"
)
_NON_PROSE_ELEMENTS = (
    "head", "script", "style", "noscript", "template", "nav", "header", "footer", "aside", "select", "pre", "code",
)  # fmt: skip
_TEXT_XPATH = f"//text()[not({' or '.join(f'ancestor::{name}' for name in _NON_PROSE_ELEMENTS)})]"
_LINK_HEADER_ENTRY = re.compile(r'<([^<>]*)>((?:"[^"]*"|[^<"])*)')
_ALTERNATE_PARAMETER = re.compile(r';\s*rel\s*=\s*(?:"[^"]*)?\balternate\b', re.IGNORECASE)
_HREFLANG_PARAMETER = re.compile(r';\s*hreflang\s*=\s*"?([\w-]+)', re.IGNORECASE)

_MIN_PASSAGE_BYTES = 24
_MIN_SAMPLE_BYTES = 200
_MAX_SAMPLE_PASSAGES, _MAX_PASSAGE_LENGTH = 100, 500
_MIN_LANGUAGE_FRACTION = 0.25  # low, because a partly translated page still has sentence pairs


class Alternate(NamedTuple):
    hreflang: str
    url: str


@dataclass(frozen=True)
class Page:
    url: str  # after redirects
    content: bytes
    links: list[str]
    alternates: list[Alternate]
    declared_language: str  # from `<html lang>` or Content-Language; templates often have a constant there
    title: str
    text_hash: str | None  # None if the page has no text
    passages: list[str]  # the longest text nodes

    @cached_property
    def id(self) -> str:
        return get_page_id(self.url)

    def has_text_in(self, language: str) -> bool | None:
        """Return whether enough text is in `language` or a related one. None: too little text, or no profile."""
        if sum(len(passage.encode()) for passage in self.passages) < _MIN_SAMPLE_BYTES:
            return None
        if not identification.get_profile_columns(language):
            return None
        accepted_languages = (language, *identification.get_related_languages(language))
        columns = {column for code in accepted_languages for column in identification.get_profile_columns(code)}
        sizes = [len(passage.encode()) for passage in self.passages]
        matching_size = sum(size for size, column in zip(sizes, self._best_columns, strict=True) if column in columns)
        return matching_size >= _MIN_LANGUAGE_FRACTION * sum(sizes)

    @cached_property
    def _best_columns(self) -> list[int]:
        words = tokenize_words(pl.Series(self.passages, dtype=pl.String))
        return identification.score_sentences(words, identification.score_word_types(words)).argmax(axis=1).tolist()


def parse_page(response: HtmlResponse) -> Page | None:
    """Return None if the body of `response` is not HTML."""
    if response.selector.type != "html":
        return None
    root = response.selector.root
    texts = [text for node in root.xpath(_TEXT_XPATH, smart_strings=False) if (text := " ".join(node.split()))]
    passages = [text for text in texts if len(text.encode()) >= _MIN_PASSAGE_BYTES and any(map(str.isalpha, text))]
    passages.sort(key=len, reverse=True)
    element_links = ((element.get("hreflang"), element.get("href")) for element in root.xpath(_ALTERNATE_XPATH))
    header_language = (response.headers.get("Content-Language") or b"").decode("latin-1")
    return Page(
        url=response.url,
        content=_get_content(response),
        links=extract_links(response),
        alternates=[
            *resolve_alternates(element_links, find_base_url(response)),
            *resolve_alternates(_parse_link_headers(response), response.url),
        ],
        declared_language=(root.get("lang") or root.get("xml:lang") or header_language).strip(),
        title=root.findtext(".//title", "").strip(),
        text_hash=hash_text(" ".join(texts)) if texts else None,
        passages=[passage[:_MAX_PASSAGE_LENGTH] for passage in passages[:_MAX_SAMPLE_PASSAGES]],
    )


def resolve_alternates(links: Iterable[tuple[str, str]], base_url: str) -> Iterator[Alternate]:
    """Yield the valid `links`, each an hreflang value and a URL. `x-default` names no language, and is omitted."""
    for hreflang, link in links:
        if hreflang.strip().lower() not in ("", "x-default"):
            yield from (Alternate(hreflang.strip(), url) for url in resolve_links([link], base_url))


def _parse_link_headers(response: HtmlResponse) -> Iterator[tuple[str, str]]:
    """Yield the hreflang value and URL of each alternate in the Link headers (RFC 8288)."""
    for header in response.headers.getlist("Link"):
        for link, parameters in _LINK_HEADER_ENTRY.findall(header.decode("utf-8", "replace")):
            if _ALTERNATE_PARAMETER.search(parameters):
                yield from ((hreflang, link) for hreflang in _HREFLANG_PARAMETER.findall(parameters))


def _get_content(response: HtmlResponse) -> bytes:
    """Return the body. If Content-Type names a legacy encoding, which a file cannot keep, convert it to UTF-8."""
    header_encoding = http_content_type_encoding((response.headers.get("Content-Type") or b"").decode("latin-1"))
    if header_encoding in (None, "utf-8"):
        return response.body
    try:
        if response.body.decode("utf-8").isascii() == response.text.isascii():
            return response.body  # ASCII, or UTF-8 under a server's default charset
    except UnicodeDecodeError:
        pass
    return codecs.BOM_UTF8 + response.text.encode()  # the byte order mark overrides any `<meta charset>`
