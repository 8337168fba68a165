"""Compares `corpuskit crawl` with a bare Scrapy spider on loopback, and measures its peak memory on a large download.

Usage: python benchmarks/crawl.py [--files 5000] [--rounds 7] [--megabytes 1024]
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import threading
import time
import zipfile
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any, NamedTuple

CORPUSKIT_PATH = str(Path(sys.executable).with_name("corpuskit"))
CUES_PER_FILE = 700  # a feature film

# The baseline only downloads and writes files: no robots.txt, validation, manifest or log.
BARE_SPIDER = """
import sys
from pathlib import Path
import scrapy
from scrapy.crawler import AsyncCrawlerProcess

class BareSpider(scrapy.Spider):
    name = "bare"
    start_urls = [sys.argv[1]]

    def parse(self, response):
        if response.url.endswith(".srt"):
            Path(sys.argv[2], response.url.rpartition("/")[2]).write_bytes(response.body)
        else:
            yield from response.follow_all(css="a")

disabled = ["scrapy.extensions.telnet.TelnetConsole", "scrapy.extensions.remote_control.RemoteControl"]
process = AsyncCrawlerProcess({"LOG_ENABLED": False, "EXTENSIONS": dict.fromkeys(disabled)})
process.crawl(BareSpider)
process.start()
"""


class Measurement(NamedTuple):
    seconds: float
    cpu_seconds: float
    peak_megabytes: float  # of the largest process


class QuietHandler(SimpleHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *_: Any) -> None:
        pass


def measure_command(command: list[str], **environment: str) -> Measurement:
    start_time = time.perf_counter()
    process = subprocess.Popen(command, env=os.environ | environment, stderr=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"failed: {command}")
    return Measurement(time.perf_counter() - start_time, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024)


def write_films(directory: Path, file_count: int) -> None:
    cues = "".join(
        f"{cue + 1}\n00:{cue // 12:02}:{cue % 12 * 5:02},000 --> 00:{cue // 12:02}:{cue % 12 * 5 + 3:02},000\n"
        f"This is line {cue} of the film FILM.\n\n"
        for cue in range(CUES_PER_FILE)
    )
    for file_index in range(file_count):
        path = directory / f"{file_index // 200}" / f"film{file_index // 2}.{('en', 'vi')[file_index % 2]}.srt"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(cues.replace("FILM", str(file_index)), encoding="utf-8")


def compare_throughput(server_root: Path, url: str, file_count: int, round_count: int) -> None:
    write_films(server_root / "films", file_count)
    commands = {
        "bare Scrapy": [sys.executable, "-c", BARE_SPIDER, f"{url}/films/"],
        "corpuskit": [CORPUSKIT_PATH, "crawl", "site", f"{url}/films/", "--langs", "en-vi", "--delay", "0", "-o"],
    }
    measurements: dict[str, list[Measurement]] = {name: [] for name in commands}
    for round_index in range(round_count):
        for name in sorted(commands, reverse=round_index % 2 == 1):
            with tempfile.TemporaryDirectory() as output:
                measurements[name].append(measure_command([*commands[name], output]))
                if len(list(Path(output).rglob("*.srt"))) != file_count:
                    sys.exit(f"{name} did not download all files")
    for name, runs in measurements.items():
        seconds, cpu_seconds, peak_megabytes = map(statistics.median, zip(*runs, strict=True))
        print(f"{name:12} {file_count / seconds:6.0f} files/s {cpu_seconds:6.1f} CPU s {peak_megabytes:5.0f} MB")
    # Both runs of a round see a similar system load, so their ratio varies less than either time.
    for label, field in (("wall time", "seconds"), ("CPU time", "cpu_seconds")):
        ratios = [
            getattr(bare, field) / getattr(full, field) for bare, full in zip(*measurements.values(), strict=True)
        ]
        print(f"ratio by {label}: median {statistics.median(ratios):.0%}, from {min(ratios):.0%} to {max(ratios):.0%}")


def measure_download(server_root: Path, url: str, megabytes: int) -> None:
    with (
        zipfile.ZipFile(server_root / "en-vi.txt.zip", "w") as archive,
        archive.open("x.en", "w", force_zip64=True) as member,
    ):
        for _ in range(megabytes):
            member.write(bytes(2**20))
    corpus = {"corpus": "Large", "version": "v1", "source": "en", "target": "vi", "url": f"{url}/en-vi.txt.zip"}
    (server_root / "api").mkdir(exist_ok=True)
    (server_root / "api" / "index.html").write_text(json.dumps({"corpora": [corpus]}), encoding="utf-8")
    for source, target in (("opus", "Large"), ("site", corpus["url"])):
        with tempfile.TemporaryDirectory() as output:
            command = [CORPUSKIT_PATH, "crawl", source, target, "--langs", "en-vi", "--delay", "0", "-o", output]
            seconds, _, peak_megabytes = measure_command(command, CORPUSKIT_OPUS_URL=f"{url}/api")
        print(f"{source:4} {megabytes:5} MB download: {seconds:5.1f} s, peak memory {peak_megabytes:.0f} MB")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--files", type=int, default=5000)
    parser.add_argument("--rounds", type=int, default=7)
    parser.add_argument("--megabytes", type=int, default=1024)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as server_root:
        ThreadingHTTPServer.request_queue_size = 64
        server = ThreadingHTTPServer(("127.0.0.1", 0), lambda *args: QuietHandler(*args, directory=server_root))
        threading.Thread(target=server.serve_forever, daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}"
        compare_throughput(Path(server_root), url, options.files, options.rounds)
        for megabytes in (10, options.megabytes):
            measure_download(Path(server_root), url, megabytes)


if __name__ == "__main__":
    main()
