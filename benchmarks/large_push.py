"""Push a large synthetic corpus to a loopback Hub, kill the push during an upload, resume it, and read it back.

Exits with an error unless the killed push left the repository unchanged, the second push sent only the missing files,
and `datasets` returns every pair in order. The server keeps the uploaded files in memory.

    python benchmarks/large_push.py --pairs 10000000
"""

import argparse
import hashlib
import os
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

import numpy as np
import polars as pl
import psutil

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

from support.loopback import DROP
from support.mock_hub import MockHub
from support.stored_corpus import write_stats

from corpuskit.hub_timeouts import limit_hub_timeouts

REPO_ID = "benchmark/large"
VOCABULARY_SIZE = 50_000
WORDS_PER_SENTENCE = 16
POLL_INTERVAL_SECONDS = 0.05


class PushCost(NamedTuple):
    exit_code: int
    seconds: float
    cpu_seconds: float
    peak_rss_mb: float


def write_corpus(directory: Path, pair_count: int, shard_rows: int) -> list[Path]:
    """Write `pair_count` pairs of random words, with Zipf frequencies, as training shards of `shard_rows` rows."""
    generator = np.random.default_rng(0)
    letters = generator.integers(ord("a"), ord("z") + 1, (VOCABULARY_SIZE, 6), np.uint8)
    vocabulary = pl.Series([row.tobytes().decode() for row in letters])

    def generate_sentences(count: int) -> pl.Series:
        word_ids = (VOCABULARY_SIZE ** generator.random(count * WORDS_PER_SENTENCE)).astype(int) - 1
        return vocabulary.gather(word_ids).reshape((count, WORDS_PER_SENTENCE)).arr.join(" ")

    (directory / "data").mkdir(parents=True)
    paths = []
    for index, start in enumerate(range(0, pair_count, shard_rows)):
        row_count = min(shard_rows, pair_count - start)
        shard = pl.DataFrame({code: generate_sentences(row_count) for code in ("en", "vi")}).select(
            translation=pl.struct("en", "vi"),
            document=pl.lit("large.en"),
            target_document=pl.lit("large.vi"),
            position=pl.int_range(start + 1, start + row_count + 1),
            start_ms=pl.lit(None, pl.Int64),
            end_ms=pl.lit(None, pl.Int64),
            score=pl.Series(generator.random(row_count, np.float32)),
            origin=pl.lit("https://corpus.example/large"),
            license=pl.lit("cc0-1.0"),
        )
        paths.append(directory / "data" / f"train-{index:05}.parquet")
        shard.write_parquet(paths[-1], compression_level=1)
    write_stats(
        directory, splits={"train": pair_count}, pairs={"found": pair_count, "kept": pair_count, "rejected": {}}
    )
    return paths


def compute_digest(batches: Iterable[pl.DataFrame]) -> str:
    """Return the row count and a hash of all columns, which depends on row order and not on batch boundaries."""
    digest, row_count = hashlib.sha256(), 0
    for batch in batches:
        digest.update(batch.unnest("translation").hash_rows().to_numpy().tobytes())
        row_count += len(batch)
    return f"{row_count:,} rows, SHA-256 {digest.hexdigest()[:16]}"


def run_push(hub: MockHub, directory: Path, shard_size_mb: float, kill_after_files: int | None) -> PushCost:
    """Run `push-hub`. Send SIGKILL on its first storage request once the Hub has `kill_after_files` files."""

    def handle_storage_request(request: object) -> object:
        if len(hub.objects) == kill_after_files:
            process.kill()
            return DROP
        hub.script("/storage/", handle_storage_request)
        return hub.respond(request)

    if kill_after_files is not None:
        hub.script("/storage/", handle_storage_request)
    command = [Path(sys.executable).with_name("corpuskit"), "push-hub", directory / "corpus", REPO_ID, "--public"]
    start_time, peak_rss, cpu_seconds = time.perf_counter(), 0, 0.0
    environment = os.environ | hub.env | {"TMPDIR": str(directory)}
    process = subprocess.Popen([*command, "--shard-size", str(shard_size_mb)], env=environment)
    monitor = psutil.Process(process.pid)
    while process.poll() is None:
        peak_rss, cpu_seconds = max(peak_rss, monitor.memory_info().rss), sum(monitor.cpu_times()[:2])
        time.sleep(POLL_INTERVAL_SECONDS)
    return PushCost(process.returncode, time.perf_counter() - start_time, cpu_seconds, peak_rss / 1e6)


def compute_hub_digest(hub: MockHub) -> str:
    os.environ.update(hub.env, HF_DATASETS_DISABLE_PROGRESS_BARS="1")
    with limit_hub_timeouts():
        import datasets  # reads HF_ENDPOINT on import

        dataset = datasets.load_dataset(REPO_ID, split="train").with_format("arrow")
    return compute_digest(map(pl.DataFrame, dataset.iter(100_000)))


def check_condition(condition: bool, message: str) -> None:
    if not condition:
        sys.exit(f"FAILED: {message}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--pairs", type=int, default=10_000_000, metavar="N")
    parser.add_argument("--shard-rows", type=int, default=50_000, metavar="N", help="rows in each stored shard")
    parser.add_argument("--shard-size", type=float, default=300, metavar="MB", help="size of each uploaded file")
    parser.add_argument("--kill-after", type=int, default=2, metavar="N", help="files uploaded before the kill")
    options = parser.parse_args()

    with tempfile.TemporaryDirectory() as name, MockHub(Path(name, "home")) as hub:
        paths = write_corpus(Path(name, "corpus"), options.pairs, options.shard_rows)
        expected_digest = compute_digest(map(pl.read_parquet, paths))
        print(f"corpus: {len(paths)} shards, {sum(path.stat().st_size for path in paths) / 1e6:,.0f} MB")

        killed = run_push(hub, Path(name), options.shard_size, options.kill_after)
        repo = hub.repos[REPO_ID]
        check_condition(killed.exit_code == -signal.SIGKILL, "the first push was not killed")
        check_condition(list(repo.files) == [".gitattributes"], "readers saw a partial update")
        uploaded_oids = set(hub.objects)
        hub.log.clear()

        resumed = run_push(hub, Path(name), options.shard_size, None)
        check_condition(resumed.exit_code == 0 and len(repo.commits) == 1, "the second push did not make one commit")
        sent_oids = {request.path.split("/")[2] for request in hub.log if request.path.startswith("/storage/")}
        check_condition(not sent_oids & uploaded_oids, "a file was uploaded twice")
        for label, cost, oids in (("killed", killed, uploaded_oids), ("resumed", resumed, sent_oids)):
            print(
                f"{label}: {len(oids)} files uploaded, {cost.seconds:.0f} s, {cost.cpu_seconds:.0f} s of CPU, "
                f"peak RSS {cost.peak_rss_mb:,.0f} MB"
            )
        actual_digest = compute_hub_digest(hub)
        check_condition(actual_digest == expected_digest, f"read {actual_digest}, expected {expected_digest}")
        print(f"read back with datasets: {actual_digest}, equal to the corpus")


if __name__ == "__main__":
    main()
