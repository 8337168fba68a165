"""Scrapy settings. `RateLimitMiddleware` applies each spider's `delay`, so DOWNLOAD_DELAY is not set."""

BOT_NAME = "corpuskit"
SPIDER_MODULES = ["spiders"]

ROBOTSTXT_OBEY = True
ROBOTSTXT_USER_AGENT = BOT_NAME
RETRY_TIMES = 4
DEFAULT_REQUEST_HEADERS = {"Accept": "*/*"}

# Scrapy's defaults accept any certificate and open two control ports.
DOWNLOAD_VERIFY_CERTIFICATES = True
TELNETCONSOLE_ENABLED = False
REMOTE_CONTROL_ENABLED = False
# Importing these two extensions takes a quarter of the startup time.
EXTENSIONS = {"scrapy.extensions.telnet.TelnetConsole": None, "scrapy.extensions.remote_control.RemoteControl": None}
REFERRER_POLICY = "same-origin"

# Limits bodies that are held in memory: pages, API responses and subtitles. Archives are streamed.
DOWNLOAD_MAXSIZE = 64 * 2**20
DOWNLOAD_WARNSIZE = 0

# DEBUG records include full URLs, and a download URL can contain a token.
LOG_LEVEL = "INFO"
RETRY_GIVE_UP_LOG_LEVEL = "DEBUG"

DOWNLOADER_MIDDLEWARES = {
    "scrapy.downloadermiddlewares.offsite.OffsiteMiddleware": None,
    "scrapy.downloadermiddlewares.uriuserinfo.UriUserInfoMiddleware": None,
    "scrapy.downloadermiddlewares.httpauth.HttpAuthMiddleware": None,
    "spiders.middleware.RequestSecurityMiddleware": 50,  # before the request for robots.txt
    "spiders.middleware.RateLimitMiddleware": 800,  # sees a response before the retry and redirect middleware
    "spiders.middleware.ArchiveMiddleware": 810,
}
# These cost CPU time for every response, and have no effect on these spiders.
SPIDER_MIDDLEWARES = {
    "scrapy.spidermiddlewares.start.StartSpiderMiddleware": None,
    "scrapy.spidermiddlewares.urllength.UrlLengthMiddleware": None,
    "scrapy.spidermiddlewares.depth.DepthMiddleware": None,
    "scrapy.spidermiddlewares.metacopy.MetaCopyDetectionMiddleware": None,
}
ITEM_PIPELINES = {"spiders.pipeline.StorePipeline": 100}
