"""The base class of the two spiders of `crawl site`: start URLs, `max_pages`, and the sitemaps in robots.txt."""

from typing import Any, Self
from urllib.parse import unquote, urlsplit

from scrapy import signals
from scrapy.crawler import Crawler
from scrapy.http import Response
from scrapy.robotstxt import RobotParser
from w3lib.http import basic_auth_header
from w3lib.url import safe_url_string

from corpuskit.errors import CorpuskitError
from spiders.arguments import decode_argument, parse_number
from spiders.base import SourceSpider
from spiders.items import UNKNOWN_LICENSE, FileMetadata
from spiders.links import resolve_links
from spiders.urls import get_origin, is_http_url

ROBOTS_SKIP_REASON = "links forbidden by robots.txt"
MAX_PAGES_SKIP_REASON = "pages beyond --max-pages"


class WebsiteSpider(SourceSpider):
    def __init__(self, max_pages: int | str = 100_000, license: str = "", **arguments: Any) -> None:
        super().__init__(**arguments)
        self.targets = [self._register_start_url(target) for target in self.targets]
        self.max_pages = parse_number("max_pages", max_pages, int, minimum=1)
        self.user_license = decode_argument(license)
        self.robots_sitemap_urls: set[str] = set()

    @classmethod
    def from_crawler(cls, crawler: Crawler, *args: Any, **kwargs: Any) -> Self:
        spider = super().from_crawler(crawler, *args, **kwargs)
        crawler.signals.connect(spider._collect_robots_sitemaps, signals.robots_parsed)
        return spider

    def get_source_name(self) -> str:
        return "site"

    def build_metadata(
        self, key: str, url: str, name: str, work: str | None = None, language: str | None = None
    ) -> FileMetadata:
        """Describe the file `name`, in a directory that mirrors the host and path of `url`."""
        parts = urlsplit(url)
        host = parts.hostname or ""
        directories = [unquote(segment.partition(";")[0]) for segment in parts.path.split("/")[:-1] if segment]
        return FileMetadata(
            key=key,
            path_segments=(host, *directories, name),
            url=url,
            license=self.user_license or UNKNOWN_LICENSE,
            work=work,
            language=language,
            attribution=host,
        )

    def _register_start_url(self, target: str) -> str:
        """Trust the host of `target`, move any user info to an Authorization header, and return the normalized URL."""
        url = target if "://" in target else f"https://{target}"
        if not is_http_url(url):
            raise CorpuskitError("site requires an http or https URL, as in https://example.org/subtitles/")
        parts = urlsplit(url)
        public_parts = parts._replace(netloc=parts.netloc.rpartition("@")[2], path=parts.path or "/", fragment="")
        url = safe_url_string(public_parts.geturl())
        origin = get_origin(url)
        self.trusted_hosts.add(origin.host)
        if parts.username:
            header = basic_auth_header(unquote(parts.username), unquote(parts.password or ""), encoding="utf-8")
            self.credentials[origin] = {"Authorization": header.decode("ascii")}
        return url

    def _collect_robots_sitemaps(self, robotparser: RobotParser, response: Response) -> None:
        self.robots_sitemap_urls.update(resolve_links(robotparser.sitemaps(), response.url))
