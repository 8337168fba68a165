"""Process-level timing, and the options and output format common to the `clean` benchmarks."""

import argparse
import compileall
import os
import shutil
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import inputs
import psutil

import corpuskit
from corpuskit.corpus.stats import CorpusStats

CORPUSKIT = str(Path(sys.executable).with_name("corpuskit"))
LANGS = ("--langs", "en-vi")
WARM_UP_PAIRS = 5000


class Measurement(NamedTuple):
    seconds: float
    cpu_seconds: float
    peak_megabytes: float  # RSS summed over the process tree, so shared libraries count once per process


def make_parser(description: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path, metavar="DATA", help="directory of real text, as described in inputs.py")
    parser.add_argument("work", type=Path, metavar="WORK", help="directory for cached inputs and for outputs")
    parser.add_argument(
        "--cores", type=int, default=2, metavar="N", help="CPU cores to pin all processes to (default: 2)"
    )
    parser.add_argument("--rounds", type=int, default=1, metavar="N", help="runs per command; the median is reported")
    return parser


def parse_options(parser: argparse.ArgumentParser) -> argparse.Namespace:
    """Parse the arguments, and pin this process and its children to `--cores` cores."""
    options = parser.parse_args()
    options.data, options.work = options.data.resolve(), options.work.resolve()
    process = psutil.Process()
    process.cpu_affinity(process.cpu_affinity()[: options.cores])
    options.cores = len(process.cpu_affinity())
    return options


def measure_command(*command: object, **environment: str) -> Measurement:
    arguments = list(map(str, command))
    with tempfile.TemporaryFile() as error_log:
        start_time = time.perf_counter()
        process = subprocess.Popen(arguments, env=os.environ | environment, stdout=subprocess.DEVNULL, stderr=error_log)
        finished, rss_samples = threading.Event(), [0]
        monitor = threading.Thread(
            target=_sample_memory, args=(psutil.Process(process.pid), finished, rss_samples), daemon=True
        )
        monitor.start()
        _, process.returncode, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - start_time
        finished.set()
        monitor.join()
        if process.returncode:
            error_log.seek(0)
            sys.exit(f"failed: {' '.join(arguments)}\n{error_log.read().decode(errors='replace')[-4000:]}")
    return Measurement(seconds, usage.ru_utime + usage.ru_stime, max(rss_samples) / 2**20)


def _sample_memory(root: psutil.Process, finished: threading.Event, rss_samples: list[int]) -> None:
    # Polling uses the measured cores, so the interval is short only for the first 0.5 s.
    while not finished.wait(0.02 if len(rss_samples) < 25 else 0.1):
        with suppress(psutil.NoSuchProcess):
            rss_samples.append(sum(process.memory_info().rss for process in (root, *root.children(recursive=True))))


def select_median_run(run: Callable[[], Measurement], rounds: int) -> Measurement:
    """Return the median-time result of `rounds` calls to `run`, with the maximum peak memory of all calls."""
    measurements = sorted(run() for _ in range(rounds))
    return measurements[rounds // 2]._replace(
        peak_megabytes=max(measurement.peak_megabytes for measurement in measurements)
    )


def measure_repeatedly(command: Sequence[object], rounds: int) -> Measurement:
    return select_median_run(lambda: measure_command(*command), rounds)


def get_work_directory(corpus: Path) -> Path:
    return corpus.with_name(f".{corpus.name}.work")


def remove_corpus(corpus: Path) -> Path:
    """Delete `corpus` and its work directory, so that the next run has no cached steps."""
    for directory in (corpus, get_work_directory(corpus)):
        if directory.exists():
            shutil.rmtree(directory)
    corpus.parent.mkdir(parents=True, exist_ok=True)
    return corpus


def measure_clean(arguments: Sequence[object], corpus: Path, rounds: int = 1, **environment: str) -> Measurement:
    """Measure `corpuskit clean` without cached steps. `environment` is added to the process environment."""
    command = CORPUSKIT, "clean", *arguments, *LANGS
    return select_median_run(lambda: measure_command(*command, "-o", remove_corpus(corpus), **environment), rounds)


def warm_up(options: argparse.Namespace) -> None:
    """Run `clean` untimed on subtitles and bitext, so that numba compiles every kernel."""
    compileall.compile_dir(Path(corpuskit.__file__).parent, quiet=1)  # as pip does, but not in an editable install
    film = inputs.build_films(options.data, options.work, 1)
    text = inputs.build_bitext(options.data, options.work, WARM_UP_PAIRS)
    measure_clean([film, text, "--eval", options.data / inputs.TEST_SETS], options.work / "output" / "warm-up")


def load_stats(corpus: Path) -> CorpusStats:
    return corpuskit.open_corpus(corpus).stats


def format_pair_counts(corpus: Path) -> str:
    """Format the pair counts, which show that a run was not fast because it rejected its input."""
    pairs = load_stats(corpus)["pairs"]
    kept_fraction = pairs["kept"] / pairs["found"]
    duplicate_fraction = pairs["rejected"].get("duplicate", 0) / pairs["found"]
    return f"{pairs['found']:,} pairs, {kept_fraction:.1%} kept, {duplicate_fraction:.1%} duplicates"


def format_time_ratio(measurement: Measurement, other: Measurement, name: str) -> str:
    return f"{measurement.seconds / other.seconds:.2f} times as long as {name}"


def print_measurement(name: str, measurement: Measurement, *notes: str) -> None:
    columns = f"{measurement.seconds:7.2f} s {measurement.cpu_seconds:7.1f} CPU s {measurement.peak_megabytes:5.0f} MB"
    print(f"{name:26} {columns}  {'; '.join(notes)}".rstrip(), flush=True)
