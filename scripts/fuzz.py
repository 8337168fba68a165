"""Mutation-based fuzzer for the parsers. Saves each input that crashes a parser or exceeds the CPU time limit.

Example: python scripts/fuzz.py subtitles --minutes 10 --seeds my-subtitles/ -o crashes/
"""

import argparse
import logging
import os
import random
import re
import sys
import tempfile
import traceback
import zipfile
from collections.abc import Callable
from pathlib import Path

import polars as pl
from fuzz_targets import TARGETS, Files

from corpuskit.errors import CorpuskitError

MAX_CPU_SECONDS = 3
MAX_SEED_BYTES = 6000
MUTATION_TOKENS = [
    *(bytes([byte]) for byte in b"\0\t\n\r \"'&,-.:;<=>[\\]{|}\xff"),
    *b"-1 0 0.0 1e999 nan 999999999999999999 99999999999999999999999".split(),
    *b"null true [] {} &#0; &#xD800; \\ud800 \\u0000 <!-- <![CDATA[".split(),
    *(character.encode() for character in "\ufeff\u2028\u0301²٣İ"),
]
_TOKEN = re.compile(rb"\w+|\"[^\"\n]*\"|<[^<>\n]*>|.*\n")


def mutate_bytes(data: bytes, splice_source: bytes, rng: random.Random) -> bytes:
    for _ in range(rng.choice([1, 1, 2, 4, 8])):
        start = rng.randrange(len(data) + 1)
        token = _TOKEN.search(data, start)
        start, end = token.span() if token and rng.random() < 0.6 else (start, start + rng.choice([0, 1, 9, 999]))
        old = data[start:end]
        repeated = old[:40] * rng.choice([2, 2, 30, 3000])
        spliced_tokens = rng.choices(_TOKEN.findall(splice_source) or [b""], k=2)
        new = rng.choice([b"", rng.randbytes(1), repeated, *spliced_tokens, *rng.choices(MUTATION_TOKENS, k=3)])
        data = data.replace(old, new[:40]) if old and rng.random() < 0.15 else data[:start] + new + data[end:]
        data = data[:200_000]
    return data


def write_files(files: Files, directory: Path) -> Path:
    directory.mkdir(parents=True, exist_ok=True)
    for name, data in files.items():
        name, _, member = name.partition("/")
        if member:
            with zipfile.ZipFile(directory / name, "a") as archive:
                archive.writestr(member, data)
        else:
            (directory / name).write_bytes(data)
    return directory


def get_cpu_seconds() -> float:
    """Include child processes, such as the PDF reader."""
    return sum(os.times()[:4])


def find_failure(parse: Callable[[Path], None], files: Files) -> str | None:
    with tempfile.TemporaryDirectory() as directory:
        start = get_cpu_seconds()
        try:
            parse(write_files(files, Path(directory)))
        except CorpuskitError:
            pass
        except (Exception, pl.exceptions.PanicException) as error:
            frames = traceback.extract_tb(error.__traceback__)
            last_frame = [frame for frame in frames if "site-packages" not in frame.filename][-1]
            return f"{type(error).__name__}-{Path(last_frame.filename).stem}-{last_frame.lineno}"
        return f"slow-{min(files)}" if get_cpu_seconds() - start > MAX_CPU_SECONDS else None


def fuzz_group(group: str, extra_seeds: list[Files], cpu_seconds: float, rng: random.Random, output: Path) -> int:
    """Return the number of distinct failures."""
    parse, seeds = TARGETS[group]
    for seed in seeds:  # a seed must be valid, and JIT compilation must not count against the limit
        with tempfile.TemporaryDirectory() as directory:
            parse(write_files(seed, Path(directory)))
    seeds, failures, run_count, start = seeds + extra_seeds, set(), 0, get_cpu_seconds()
    while get_cpu_seconds() - start < cpu_seconds:
        files, splice_source = dict(rng.choice(seeds)), max(rng.choice(seeds).values(), key=len)
        name = rng.choice(list(files))
        files[name] = mutate_bytes(files[name], splice_source, rng)
        run_count += 1
        if (failure := find_failure(parse, files)) and failure not in failures:
            failures.add(failure)
            print(write_files(files, output / group / failure.replace("/", "-")), flush=True)
    print(
        f"{group}: {run_count:,} inputs in {get_cpu_seconds() - start:.0f} s of CPU, {len(failures)} failures",
        flush=True,
    )
    return len(failures)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("groups", choices=TARGETS, nargs="+")
    parser.add_argument("--minutes", type=float, default=10, metavar="N", help="CPU time for each group")
    parser.add_argument("--seed", type=int, default=0, metavar="N", help="random seed")
    parser.add_argument("--seeds", type=Path, metavar="PATH", help="directory of additional small seed files")
    parser.add_argument(
        "-o",
        "--output",
        type=Path,
        required=True,
        metavar="PATH",
        help="output directory; one subdirectory per failure",
    )
    options = parser.parse_args()
    logging.disable(logging.WARNING)  # the readers log each malformed record
    paths = sorted(path for path in options.seeds.rglob("*") if path.is_file()) if options.seeds else []
    extra_seeds = [{path.name: path.read_bytes()} for path in paths if path.stat().st_size < MAX_SEED_BYTES]
    rng = random.Random(options.seed)
    failure_count = sum(
        fuzz_group(group, extra_seeds, 60 * options.minutes, rng, options.output) for group in options.groups
    )
    sys.exit(bool(failure_count))


if __name__ == "__main__":
    main()
