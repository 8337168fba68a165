"""The `crawl` function."""

import gc
import logging
import signal
import subprocess
import sys

import pytest
from support.crawl_content import make_listing, make_subtitle
from support.loopback import LoopbackServer

from corpuskit.errors import CorpuskitError
from spiders.run import crawl


def snapshot_process_state():
    signal_handlers = [signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)]
    log_handlers = [list(logging.getLogger(name).handlers) for name in ("", "spiders", "scrapy")]
    return signal_handlers, log_handlers, gc.get_freeze_count(), "twisted.internet.reactor" in sys.modules


def test_crawl_can_be_called_repeatedly_and_leaves_process_state_unchanged(serve, tmp_path, caplog, capfd):
    site = serve(LoopbackServer())
    site.pages = {"/": make_listing("film.srt", "missing.srt"), "/film.srt": make_subtitle(1, "en")}
    initial_state, updates = snapshot_process_state(), []

    first = crawl("site", site.url, output=tmp_path, delay=0, on_progress=updates.append)
    second = crawl("site", [site.url], output=str(tmp_path), delay=0)

    assert updates[-1] == first
    assert (first.new_file_count, first.existing_file_count, first.failure_count) == (1, 0, 1)
    assert (second.new_file_count, second.existing_file_count, second.failure_count) == (0, 1, 1)
    assert caplog.record_tuples == [("spiders", logging.WARNING, f"failed: {site.url}/missing.srt: HTTP 404")] * 2
    assert snapshot_process_state() == initial_state
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize(
    ("source", "arguments", "expected_message"),
    [
        ("nowhere", {}, "unknown source 'nowhere'"),
        ("site", {"year": 2020}, "--year does not apply to site"),
        ("site", {"limit": 0}, "limit must be a number of at least 1, not 0"),
    ],
)
def test_invalid_arguments_raise_before_any_output(tmp_path, source, arguments, expected_message):
    with pytest.raises(CorpuskitError, match=expected_message):
        crawl(source, output=tmp_path / "raw", **arguments)
    assert not (tmp_path / "raw").exists()


def test_caller_does_not_import_scrapy_and_spiders_do_not_import_polars():
    program = """
import pkgutil, sys
from spiders.run import PAGE_SPIDER, SOURCES
assert "scrapy" not in sys.modules
for path in [*SOURCES.values(), PAGE_SPIDER, "spiders.worker"]:
    pkgutil.resolve_name(path)
assert "polars" not in sys.modules
"""
    result = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
