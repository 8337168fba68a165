"""Parsing of response bodies and headers. Error messages name the unexpected field."""

import gzip
import io
import json
import time
import zlib
from email.utils import parsedate_to_datetime
from typing import Any, NamedTuple

from lxml import etree
from scrapy.http import Headers

from corpuskit.errors import InvalidFileError

type JsonObject = dict[str, Any]

_REQUIRED: Any = object()
_MAX_SITEMAP_BYTES = 64 * 2**20  # the protocol allows 50 MB


class Sitemap(NamedTuple):
    page_urls: list[str]
    sitemap_urls: list[str]
    alternates: dict[str, list[tuple[str, str]]]  # by page URL: the hreflang value and URL of each xhtml:link


def parse_json(text: str | bytes) -> Any:
    try:
        return json.loads(text)
    except ValueError, RecursionError:
        raise InvalidFileError("the response is not JSON") from None


def get_field(document: Any, path: str, expected_type: type | tuple[type, ...], default: Any = _REQUIRED) -> Any:
    """Return the value at a dotted `path` of a JSON `document`, such as `meta.next` or `files.0.file_id`.

    If the value is missing or not of `expected_type`, return `default`, or without one raise InvalidFileError.
    """
    value = document
    for key in path.split("."):
        if isinstance(value, list) and key.isdigit():
            value = value[int(key)] if int(key) < len(value) else None
        else:
            value = value.get(key) if isinstance(value, dict) else None
    if isinstance(value, expected_type):
        return value
    if default is not _REQUIRED:
        return default
    problem = "is missing" if value is None else f"has the unexpected type {type(value).__name__}"
    raise InvalidFileError(f"the field `{path}` {problem} in the response: the service may have changed")


def parse_sitemap(body: bytes) -> Sitemap:
    """Parse an XML or text sitemap, which may be gzipped."""
    try:
        if body.startswith(b"\x1f\x8b"):
            body = gzip.GzipFile(fileobj=io.BytesIO(body)).read(_MAX_SITEMAP_BYTES)
        if body.startswith(b"http"):
            return Sitemap(body.decode("utf-8", "replace").split(), [], {})
        return _parse_xml_sitemap(body)
    # The recovering parser accepts invalid text, such as &#xD800;, which then fails when it is read.
    except OSError, EOFError, UnicodeError, zlib.error, etree.XMLSyntaxError:
        raise InvalidFileError("the response is not a sitemap") from None


def _parse_xml_sitemap(body: bytes) -> Sitemap:
    root = etree.fromstring(body.lstrip(), etree.XMLParser(recover=True, resolve_entities=False))
    if root is None or not str(root.tag).endswith(("urlset", "sitemapindex")):
        raise InvalidFileError("the response is not a sitemap")
    pages, sitemaps = (root.iterfind(f"{{*}}{tag}/{{*}}loc") for tag in ("url", "sitemap"))
    alternates: dict[str, list[tuple[str, str]]] = {}
    for link in root.iterfind("{*}url/{*}link[@hreflang][@href]"):
        page_url = link.getparent().findtext("{*}loc", "").strip()
        alternates.setdefault(page_url, []).append((link.get("hreflang"), link.get("href")))
    return Sitemap(
        [(loc.text or "").strip() for loc in pages], [(loc.text or "").strip() for loc in sitemaps], alternates
    )


def parse_retry_after(headers: Headers) -> float | None:
    """Return the delay in seconds of a Retry-After header, which holds seconds or an HTTP date."""
    value = (headers.get("Retry-After") or b"").decode("latin-1").strip()
    try:
        if value.replace(".", "", 1).isdigit():
            return float(value)
        return max(parsedate_to_datetime(value).timestamp() - time.time(), 0)
    except ValueError, OverflowError:
        return None
