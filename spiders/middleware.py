"""Downloader middleware: request security, rate limiting, and streaming of archives to disk."""

import asyncio
import time
from collections.abc import Callable
from ipaddress import IPv4Address, IPv6Address, ip_address
from urllib.parse import urlsplit
from urllib.request import getproxies, proxy_bypass

from scrapy import Request, signals
from scrapy.crawler import Crawler
from scrapy.exceptions import CannotResolveHostError, IgnoreRequest, StopDownload
from scrapy.http import Headers, Response
from scrapy.robotstxt import RobotParser
from scrapy.utils.defer import maybe_deferred_to_future
from twisted.internet.error import DNSLookupError

from corpuskit.errors import InvalidFileError
from spiders.base import CrawlStopped, SpiderComponent
from spiders.responses import parse_retry_after
from spiders.urls import Origin, get_origin, is_http_url

_POLL_INTERVAL_SECONDS = 0.2  # bounds the time that a delayed request takes to notice a shutdown
_RATE_LIMIT_PAUSE_SECONDS = 3600


class RequestSecurityMiddleware(SpiderComponent):
    """Blocks requests to private IP addresses (SSRF), and attaches credentials by origin, also after a redirect."""

    def __init__(self, crawler: Crawler) -> None:
        super().__init__(crawler)
        self._allowed_hosts: set[str] = set()

    async def process_request(self, request: Request) -> None:
        if not is_http_url(request.url):
            raise IgnoreRequest("the URL scheme is not http or https")
        if "@" in urlsplit(request.url).netloc:
            raise IgnoreRequest("the URL contains a user name")
        origin = get_origin(request.url)
        if origin.host not in self._allowed_hosts:
            await self._check_host(origin)
            self._allowed_hosts.add(origin.host)
        credentials = self.spider.credentials
        for headers in credentials.values():
            for name in headers:
                request.headers.pop(name, None)
        request.headers.update(credentials.get(origin, {}))

    async def _check_host(self, origin: Origin) -> None:
        """Reject a private IP address, unless one of the spider's `trusted_hosts` has it."""
        trusted_hosts = self.spider.trusted_hosts
        if origin.host in trusted_hosts:
            return
        ip = await _resolve_host(origin.host)
        if ip is None:
            if not _uses_proxy(origin):
                raise CannotResolveHostError(origin.host)
        elif not ip.is_global and ip not in [await _resolve_host(host) for host in trusted_hosts]:
            raise IgnoreRequest(f"the host has a private address ({ip})")


async def _resolve_host(host: str) -> IPv4Address | IPv6Address | None:
    """Resolve through Scrapy's DNS cache, so that the connection uses the IP address that was checked."""
    from twisted.internet import reactor

    try:
        ip = ip_address(host)
    except ValueError:
        try:
            ip = ip_address(await maybe_deferred_to_future(reactor.resolve(host)))  # type: ignore[arg-type]
        except DNSLookupError, UnicodeError:
            return None
    return getattr(ip, "ipv4_mapped", None) or ip


def _uses_proxy(origin: Origin) -> bool:
    return origin.scheme in getproxies() and not proxy_bypass(origin.host)


class RateLimitMiddleware(SpiderComponent):
    """Enforces the delay between requests to a host. Scrapy's DOWNLOAD_DELAY cannot apply a Retry-After."""

    def __init__(self, crawler: Crawler) -> None:
        super().__init__(crawler)
        self._retry_statuses = {int(status) for status in crawler.settings.getlist("RETRY_HTTP_CODES")}
        self._max_retries = crawler.settings.getint("RETRY_TIMES")
        self._responsive_hosts: set[str] = set()
        self._crawl_delays: dict[str, float] = {}  # by host, from robots.txt
        self._hosts_without_robots: set[str] = set()  # whose robots.txt is a server error
        crawler.signals.connect(self._apply_robots_rules, signals.robots_parsed)

    async def process_request(self, request: Request) -> None:
        spider, host = self.spider, urlsplit(request.url).netloc
        if host in self._hosts_without_robots and not (spider.is_stopping or request.meta.get("dont_obey_robotstxt")):
            raise IgnoreRequest("the host returns a server error for robots.txt")
        while not spider.is_stopping and (delay := spider.next_request_times.get(host, 0) - time.monotonic()) > 0:
            await asyncio.sleep(min(delay, _POLL_INTERVAL_SECONDS))
        if spider.is_stopping:
            raise CrawlStopped
        spider.next_request_times[host] = time.monotonic() + max(spider.delay, self._crawl_delays.get(host, 0))

    def process_response(self, request: Request, response: Response) -> Response:
        self._responsive_hosts.add(urlsplit(request.url).netloc)
        if response.status in self._retry_statuses:
            retry_count = request.meta.get("retry_times", 0)
            delay = parse_retry_after(response.headers)
            if response.status == 429 and retry_count >= self._max_retries:
                resume_time = time.time() + max(delay or 0, _RATE_LIMIT_PAUSE_SECONDS)
                self.spider.pause_until(resume_time, f"HTTP 429 after {retry_count} retries")
            elif delay is not None or retry_count < self._max_retries:
                self.spider.delay_host(request.url, delay, retry_count)
        return response

    def process_exception(self, request: Request, exception: Exception) -> None:
        # A host that has never responded gets one retry: a wrong URL is more likely than an overloaded server.
        is_responsive = urlsplit(request.url).netloc in self._responsive_hosts or "archive" in request.meta
        retry_count = request.meta.get("retry_times", 0)
        if retry_count >= (self._max_retries if is_responsive else 1):
            request.meta["dont_retry"] = True
        elif not isinstance(exception, IgnoreRequest):
            self.spider.delay_host(request.url, None, retry_count)

    def _apply_robots_rules(self, robotparser: RobotParser, request: Request, response: Response) -> None:
        parts = urlsplit(request.url)
        self._crawl_delays[parts.netloc] = robotparser.crawl_delay(self.crawler.settings["ROBOTSTXT_USER_AGENT"]) or 0
        self.spider.delay_host(request.url, self._crawl_delays[parts.netloc])
        # RFC 9309: a server error for robots.txt disallows everything.
        if response.status >= 500:
            self._hosts_without_robots.add(parts.netloc)
        if response.status >= 500 and parts.hostname in self.spider.trusted_hosts:
            self.spider.stop_with_error(f"{parts.hostname} returns HTTP {response.status} for robots.txt: retry later")


class ArchiveMiddleware(SpiderComponent):
    """Passes the headers and body chunks of each attempt to the `PartialArchive` in `request.meta["archive"]`."""

    def __init__(self, crawler: Crawler) -> None:
        super().__init__(crawler)
        self._is_connected = False

    def process_request(self, request: Request) -> None:
        if archive := request.meta.get("archive"):
            archive.prepare_request(request)
            if not self._is_connected:  # deferred, because a handler runs for every chunk of every response
                self.crawler.signals.connect(self._handle_headers, signals.headers_received)
                self.crawler.signals.connect(self._handle_chunk, signals.bytes_received)
                self._is_connected = True

    def process_response(self, request: Request, response: Response) -> Response:
        self._end_attempt(request)
        return response

    def process_exception(self, request: Request, exception: Exception) -> None:
        if self._end_attempt(request):
            request.meta["retry_times"] = 0

    def _end_attempt(self, request: Request) -> bool:
        """Return whether the attempt made resumable progress."""
        try:
            return "archive" in request.meta and request.meta["archive"].end_attempt()
        except OSError as error:
            self.spider.stop_with_disk_error(error)
            raise CrawlStopped from None

    def _handle_headers(self, headers: Headers, request: Request) -> None:
        if archive := request.meta.get("archive"):
            self._call_or_abort(archive.process_headers, headers, request)

    def _handle_chunk(self, data: bytes, request: Request) -> None:
        if archive := request.meta.get("archive"):
            self.spider.stats.streamed_bytes += len(data)
            self._call_or_abort(archive.write_chunk, data, request)

    def _call_or_abort[T](self, method: Callable[[T], None], argument: T, request: Request) -> None:
        """Turn errors into StopDownload. Scrapy logs any other exception of a signal handler, and continues."""
        try:
            method(argument)
        except InvalidFileError as error:
            self.spider.report_failure(request.url, str(error))
            raise StopDownload from None
        except OSError as error:
            self.spider.stop_with_disk_error(error)
        if self.spider.is_stopping:
            raise StopDownload
