"""Measure the review server on a synthetic corpus: the time of each request, and the peak memory. Linux only.

python benchmarks/review.py [--pairs 1000000]
"""

import argparse
import json
import os
import re
import subprocess
import sys
import tempfile
import time
import urllib.request
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from corpuskit.corpus.schema import FORMAT_NAME, FORMAT_VERSION

SHARD_ROWS = 50_000
DOCUMENT_ROWS = 500
VOCABULARY_SIZE = 50_000
MEAN_WORD_COUNT = 18  # about as in TED talks
ALPHABETS = {"en": "etaoinshrdlucmfw", "vi": "nhtcgimaàôưệóđ"}


def write_corpus(directory: Path, pair_count: int) -> None:
    """Write word-for-word translations with Zipf-distributed words. Pairs with a score below 0.35 are rejected."""
    rng = np.random.default_rng(0)
    vocabularies = {
        code: pl.Series(["".join(rng.choice(list(letters), rng.integers(2, 8))) for _ in range(VOCABULARY_SIZE)])
        for code, letters in ALPHABETS.items()
    }
    for name in ("data", "rejected"):
        (directory / name).mkdir(parents=True)
    kept_count = 0
    for index, start in enumerate(range(0, pair_count, SHARD_ROWS)):
        row_count = min(SHARD_ROWS, pair_count - start)
        row_ids = np.repeat(np.arange(start, start + row_count), 1 + rng.poisson(MEAN_WORD_COUNT - 1, row_count))
        word_ids = (VOCABULARY_SIZE ** rng.random(len(row_ids))).astype(int) - 1
        words = pl.DataFrame({"row": row_ids} | {code: words.gather(word_ids) for code, words in vocabularies.items()})
        sentences = words.group_by("row", maintain_order=True).agg(pl.all().str.join(" "))
        rows = sentences.select(
            translation=pl.struct(*ALPHABETS),
            document=pl.format("talks/talk {}.en.srt", pl.col("row") // DOCUMENT_ROWS),
            target_document=pl.format("talks/talk {}.vi.srt", pl.col("row") // DOCUMENT_ROWS),
            position=pl.col("row") % DOCUMENT_ROWS + 1,
            start_ms=pl.col("row") % DOCUMENT_ROWS * 3000,
            end_ms=pl.col("row") % DOCUMENT_ROWS * 3000 + 2500,
            score=pl.Series(rng.beta(1.5, 0.3, row_count), dtype=pl.Float32),
            origin=pl.lit("unknown"),
            license=pl.lit("unknown"),
        )
        kept, rejected = rows.filter(pl.col("score") >= 0.35), rows.filter(pl.col("score") < 0.35)
        kept.write_parquet(directory / "data" / f"train-{index:05}.parquet", compression_level=1)
        rejected = rejected.with_columns(reason=pl.lit("low_score"), reason_score=1 - pl.col("score"))
        rejected.write_parquet(directory / "rejected" / f"pairs-{index:05}.parquet")
        kept_count += len(kept)
    stats = {
        "format": FORMAT_NAME,
        "format_version": FORMAT_VERSION,
        "langs": list(ALPHABETS),
        "files": {"found": 0, "used": 0, "rejected": {}},
        "pairs": {"found": pair_count, "kept": kept_count, "rejected": {"low_score": pair_count - kept_count}},
        "splits": {"train": kept_count},
        "settings": {},
        "filters": {"low_score": {"description": "", "threshold": 0.65}},
    } | {key: [] for key in ("sources", "score_columns", "test_sets", "notes")}
    (directory / "stats.json").write_text(json.dumps(stats), encoding="utf-8")


class Server:
    def __init__(self, process: subprocess.Popen[str]) -> None:
        assert process.stdout
        self.pid = process.pid
        self.base_url, self.secret = process.stdout.readline().strip().split("/#")
        self.opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))

    def post(self, path: str, body: Any = None) -> Any:
        headers = {"Authorization": f"Bearer {self.secret}"}
        request = urllib.request.Request(f"{self.base_url}/api/{path}", json.dumps(body).encode(), headers)
        with self.opener.open(request) as response:
            return json.load(response)

    def get_cpu_seconds(self) -> float:
        fields = Path(f"/proc/{self.pid}/stat").read_text().rpartition(")")[2].split()
        return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")

    def wait_until_idle(self) -> None:
        previous_seconds = -1.0
        while (seconds := self.get_cpu_seconds()) - previous_seconds > 0.015:
            previous_seconds = seconds
            time.sleep(1)

    def print_row(self, label: str, seconds: float, cpu_seconds: float) -> None:
        peak_kib = int(re.findall(r"VmHWM:\s+(\d+)", Path(f"/proc/{self.pid}/status").read_text())[0])
        print(
            f"{label:32} {seconds:6.2f} s {cpu_seconds:6.2f} s CPU   peak {peak_kib * 1024 / 1e6:5.0f} MB", flush=True
        )

    @contextmanager
    def measure(self, label: str) -> Iterator[None]:
        start, cpu_start = time.perf_counter(), self.get_cpu_seconds()
        yield
        self.print_row(label, time.perf_counter() - start, self.get_cpu_seconds() - cpu_start)


def measure_requests(server: Server) -> None:
    with server.measure("lexicon and indexes (background)"):
        while server.post("en-vi/words", ["a", "b"]) is None:
            time.sleep(0.5)
        server.wait_until_idle()
    with server.measure("first page"):
        server.post("en-vi/summary")
        page = server.post("en-vi/page", {})
    pair = page["pairs"][7]
    requests = {
        "last page": {"offset": page["total"] - 1},
        "search, a rare phrase": {"query": {"text": pair["target"][:20].upper()}},
        "search, a common word": {"query": {"text": pair["source"][:2]}},
        "filter by document and reason": {"query": {"document": "talk 12", "reason": "low_score"}},
        "sort by score": {"query": {"sort": "score"}},
        "sort by reason": {"query": {"sort": "reason"}},
        "sort by text": {"query": {"sort": "target"}},
        "doubtful pairs": {"query": {"view": "queue"}},
        "threshold": {"query": {"view": "threshold", "threshold": 0.6}},
    }
    for label, request in requests.items():
        with server.measure(label):
            server.post("en-vi/page", request)
    selection = {"version": page["version"], "ids": [pair["id"]]}
    with server.measure("neighbors and marked words"):
        server.post("en-vi/details", selection)
        server.post("en-vi/words", [pair["source"], pair["target"]])
    for label in ("audit, first pair", "audit, next pair"):
        with server.measure(label):
            server.post("en-vi/audit")
    for index, value in enumerate(({"action": "drop"}, {"action": "edit", "new_target": "Đã sửa."})):
        with server.measure(f"{value['action']}, and refresh"):
            server.post("en-vi/decide", [{"conditions": page["pairs"][index]["conditions"], "values": [value]}])
            server.post("en-vi/summary")
            server.post("en-vi/pairs", selection)
    with server.measure("apply, and reload"):
        server.post("apply")
        server.post("en-vi/page", {})
    with server.measure("indexes again (background)"):
        server.wait_until_idle()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--pairs", type=int, default=1_000_000)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary_directory:
        directory = Path(temporary_directory) / "corpus"
        write_corpus(directory, arguments.pairs)
        command = [Path(sys.executable).with_name("corpuskit"), "review", directory]
        start = time.perf_counter()
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
            try:
                server = Server(process)
                server.print_row("startup", time.perf_counter() - start, server.get_cpu_seconds())
                measure_requests(server)
            finally:
                process.terminate()


if __name__ == "__main__":
    main()
