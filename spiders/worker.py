"""The child process in which `crawl` runs one spider. Every message is a pickle.

stdin carries the spider's import path and arguments, then optionally a request for a graceful stop. EOF on stdin
means that the parent has exited or given up, and ends this process at once; the store is safe against a kill.
stdout carries warnings (str), progress (CrawlStats), and any CorpuskitError about the arguments.
"""

import asyncio
import gc
import inspect
import logging
import os
import pickle
import pkgutil
import sys
import threading
from collections.abc import Callable, Mapping
from typing import Any, cast

from scrapy.crawler import AsyncCrawlerProcess
from scrapy.settings import Settings

from corpuskit.errors import CorpuskitError
from spiders.base import SourceSpider, logger

_PROGRESS_INTERVAL_SECONDS = 0.25
# Scrapy's log and statistics are not shown, and only one spider is loaded.
_SETTINGS = {"LOG_INSTALL_ROOT_HANDLER": False, "LOG_VERSIONS": [], "DOWNLOADER_STATS": False, "SPIDER_MODULES": []}


class _ForwardingHandler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        _send_message(record.getMessage())


def main() -> None:
    logger.addHandler(_ForwardingHandler(logging.WARNING))
    logging.getLogger().addHandler(logging.NullHandler())  # Scrapy's records repeat ours, with tracebacks and tokens
    try:
        _run_spider(*_receive_message())
    except CorpuskitError as error:
        _send_message(error)
    except Exception:
        sys.excepthook(*sys.exc_info())
        os._exit(1)
    os._exit(0)  # interpreter finalization would abort on the lock of stdin, which a thread is reading


def _run_spider(spider_path: str, arguments: Mapping[str, object]) -> None:
    spider_class = pkgutil.resolve_name(spider_path)
    parameters = {name for base in spider_class.__mro__ for name in inspect.signature(base.__init__).parameters}
    if unsupported := sorted(arguments.keys() - parameters):
        command = "site --pages" if spider_class.name == "pages" else spider_class.name
        raise CorpuskitError(f"--{unsupported[0].replace('_', '-')} does not apply to {command}")

    settings = Settings()
    settings.setmodule("spiders.settings", priority="project")
    settings.setdict(_SETTINGS, priority="cmdline")
    process = AsyncCrawlerProcess(settings)
    crawler = process.create_crawler(spider_class)
    task = process.crawl(crawler, **arguments)
    loop = task.get_loop()

    def send_progress() -> None:
        if crawler.spider is not None:
            _send_message(cast(SourceSpider, crawler.spider).stats)
        loop.call_later(_PROGRESS_INTERVAL_SECONDS, send_progress)

    def request_stop() -> None:
        asyncio.run_coroutine_threadsafe(process.stop(), loop)

    send_progress()
    threading.Thread(target=_watch_parent, args=(request_stop,), daemon=True).start()
    gc.freeze()  # Scrapy creates many reference cycles, and each collection would traverse all imported objects
    process.start(install_signal_handlers=False)
    task.result()  # re-raises the spider's errors about its arguments
    send_progress()


def _watch_parent(request_stop: Callable[[], None]) -> None:
    while True:
        _receive_message()
        request_stop()


def _receive_message() -> Any:
    try:
        return pickle.load(sys.stdin.buffer)
    except EOFError, pickle.UnpicklingError:
        os._exit(1)


def _send_message(message: object) -> None:
    try:
        pickle.dump(message, sys.stdout.buffer)
        sys.stdout.buffer.flush()
    except BrokenPipeError:
        os._exit(1)
