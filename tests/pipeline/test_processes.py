"""Multiprocess and cluster runs, and interrupted runs."""

import json
import os
import resource
import shutil
import signal
import subprocess
import sys
import time
from collections import Counter
from contextlib import contextmanager, suppress
from pathlib import Path

import pytest
from rich.filesize import decimal
from support.builders import EXAMPLES_DIRECTORY, CorpusOutput, make_film, snapshot_directory, write_file, write_moses
from support.grammar import generate_sentence_pairs

from corpuskit import clean as clean_in_python

PROGRAM = Path(sys.executable).with_name("corpuskit")
TIMEOUT_SECONDS = 120
# Cleans argv[1] into argv[2], and waits for a line on stdin when it is about to write.
PAUSING_RUN_SCRIPT = """
import sys
import corpuskit

def pause_run(step, done, total):
    if step == "Writing" and done == 0:
        print("paused", flush=True)
        input()

corpuskit.clean(sys.argv[1], "en-vi", sys.argv[2], jobs=1, progress=pause_run)
"""


@contextmanager
def start_process(*command, **options):
    """Start `command` in a new process group, which is killed on exit."""
    with subprocess.Popen(list(map(str, command)), start_new_session=True, **options) as process:
        try:
            yield process
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)


def wait_until(condition):
    deadline = time.monotonic() + TIMEOUT_SECONDS
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def count_executed_tasks(*arguments, **options):
    """Run `clean`, and return the number of executed tasks by step."""
    tasks = Counter()
    clean_in_python(*arguments, jobs=1, progress=lambda step, done, total: tasks.update({step: done > 0}), **options)
    return +tasks


def select_cached_steps(tasks):
    return {step for step in tasks if step.startswith(("Reading", "Pairing", "Aligning", "Learning", "Scoring"))}


@pytest.fixture(scope="module")
def mixed_input(tmp_path_factory):
    """Subtitles and bitext, which produce separate shards, with duplicates between them."""
    directory = tmp_path_factory.mktemp("mixed")
    films = [make_film(seed, 100) for seed in range(4)]
    for number, film in enumerate(films):
        film.write(directory, f"film {number}")
    return write_moses(directory, generate_sentence_pairs(600) + films[0].pairs[:20])


@pytest.fixture(scope="module")
def local_snapshot(clean, mixed_input):
    corpus = clean(mixed_input, "--validation", 50)
    assert len(list(corpus.directory.glob("data/train-*"))) > 1, "a single shard would run inline"
    return snapshot_directory(corpus.directory)


def test_corpus_is_independent_of_job_count(mixed_input, local_snapshot, tmp_path):
    """From a script without a `__main__` guard, and with the start method of macOS and Windows."""
    script = f"""
import multiprocessing, corpuskit
multiprocessing.set_start_method("spawn")
corpuskit.clean({str(mixed_input)!r}, "en-vi", "corpus", jobs=2, validation=50)
print("done")
"""
    run = subprocess.run(
        [sys.executable, write_file(tmp_path / "script.py", script)], cwd=tmp_path, capture_output=True
    )
    assert (run.stdout, run.stderr) == (b"done\n", b"")
    assert snapshot_directory(tmp_path / "corpus") == local_snapshot


def test_new_thresholds_reuse_cached_alignment_and_scores(clean, mixed_input, tmp_path):
    assert {"Aligning sentences", "Scoring pairs"} <= select_cached_steps(
        count_executed_tasks(mixed_input, "en-vi", tmp_path / "corpus")
    )
    assert not select_cached_steps(
        count_executed_tasks(mixed_input, "en-vi", tmp_path / "corpus", thresholds={"too_long": 70.0}, test=20)
    )
    assert snapshot_directory(tmp_path / "corpus") == snapshot_directory(
        clean(mixed_input, "--threshold", "too_long=70", "--test", 20).directory
    )


def test_killed_run_preserves_previous_corpus_and_resumes(clean, mixed_input, local_snapshot, tmp_path):
    output = clean(EXAMPLES_DIRECTORY, output=tmp_path / "corpus").directory
    previous_snapshot = snapshot_directory(output)
    with start_process(
        sys.executable, "-c", PAUSING_RUN_SCRIPT, mixed_input, output, stdin=subprocess.PIPE, stdout=subprocess.PIPE
    ) as run:
        assert run.stdout.readline() == b"paused\n"
        assert "another run" in clean(EXAMPLES_DIRECTORY, output=output, fails=True)
        run.kill()
    assert snapshot_directory(output) == previous_snapshot
    assert not select_cached_steps(count_executed_tasks(mixed_input, "en-vi", output, validation=50))
    assert snapshot_directory(output) == local_snapshot


def test_sigint_exits_without_traceback(clean, mixed_input, tmp_path):
    output = clean(EXAMPLES_DIRECTORY, output=tmp_path / "corpus").directory
    previous_snapshot, existing_paths = snapshot_directory(output), set(tmp_path.rglob("*.parquet"))
    command = PROGRAM, "clean", mixed_input, "--langs", "en-vi", "-o", output, "--jobs", 2
    # A shell's background job inherits SIGINT as ignored.
    with start_process(
        *command, stderr=subprocess.PIPE, preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)
    ) as run:
        wait_until(
            lambda: any(
                Path(directory, name) not in existing_paths
                for directory, _, names in os.walk(tmp_path)
                for name in names
                if name.endswith(".parquet")
            )
        )
        os.killpg(run.pid, signal.SIGINT)
        stderr = run.communicate(timeout=TIMEOUT_SECONDS)[1]
    assert run.returncode in (130, -signal.SIGINT)
    assert b"Traceback" not in stderr
    assert snapshot_directory(output) == previous_snapshot


def test_full_disk_is_reported_and_preserves_previous_corpus(corpuskit, clean, mixed_input, local_snapshot, tmp_path):
    output = clean(EXAMPLES_DIRECTORY, output=tmp_path / "corpus").directory
    previous_snapshot = snapshot_directory(output)
    arguments = mixed_input, "--langs", "en-vi", "-o", output, "--jobs", 1
    result = corpuskit(
        "clean", *arguments, fails=True, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (20_000, 20_000))
    )
    assert f"cannot write to {tmp_path / '.corpus.work'}: File too large" in result.stderr
    assert snapshot_directory(output) == previous_snapshot
    assert snapshot_directory(clean(mixed_input, "--validation", 50, output=output).directory) == local_snapshot


def test_write_errors_name_the_destination(corpuskit, clean, tmp_path):
    corpus = clean(EXAMPLES_DIRECTORY).directory
    result = corpuskit(
        *("export", corpus, "--format", "tsv", "-o", tmp_path / "pairs.tsv"),
        fails=True,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000)),
    )
    assert f"cannot write to {tmp_path / 'pairs.tsv'}: File too large" in result.stderr


def test_summary_names_the_work_directory_and_its_size(clean, tmp_path):
    stderr = clean(EXAMPLES_DIRECTORY, output=tmp_path / "corpus").stderr
    size = sum(map(len, snapshot_directory(tmp_path / ".corpus.work").values()))
    assert f"work directory: {tmp_path / '.corpus.work'} ({decimal(size)})" in stderr


def test_invalid_output_path_is_an_error(clean, tmp_path):
    assert "plain file" in clean(
        EXAMPLES_DIRECTORY, output=write_file(tmp_path / "plain file", "") / "corpus", fails=True
    )
    assert "UTF-8" in clean(EXAMPLES_DIRECTORY, output=tmp_path / os.fsdecode(b"caf\xe9"), fails=True)


def test_align_exits_silently_on_closed_pipe():
    with start_process(
        PROGRAM, "align", EXAMPLES_DIRECTORY, "--langs", "en-vi", stdout=subprocess.PIPE, stderr=subprocess.PIPE
    ) as run:
        run.stdout.close()
        stderr = run.stderr.read()
    assert b"Traceback" not in stderr
    assert b"pipe" not in stderr


def test_ascii_locale_produces_the_same_corpus(corpuskit, clean, tmp_path):
    directory = make_film("locale", 20).write(shutil.copytree(EXAMPLES_DIRECTORY, tmp_path / "phụ đề"), "Đêm hè")
    ascii_locale = {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    corpuskit("clean", "phụ đề", "--langs", "en-vi", "-o", "kho ngữ liệu", cwd=tmp_path, env=ascii_locale)
    assert snapshot_directory(tmp_path / "kho ngữ liệu") == snapshot_directory(clean(directory).directory)


def test_cluster_with_killed_worker_matches_local_run(mixed_input, local_snapshot, tmp_path):
    distributed = pytest.importorskip("distributed")
    loopback = "--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"
    scheduler_file = tmp_path / "scheduler.json"
    scheduler = sys.executable, "-m", "dask", "scheduler", *loopback, "--port", 0, "--scheduler-file", scheduler_file
    with start_process(*scheduler, cwd=tmp_path):
        wait_until(lambda: scheduler_file.exists() and scheduler_file.read_text().rstrip().endswith("}"))
        address = json.loads(scheduler_file.read_bytes())["address"]
        # The workers have another working directory, as on another machine, so only absolute paths existing_paths.
        worker = sys.executable, "-m", "dask", "worker", address, *loopback, "--nthreads", 1, "--no-nanny"
        with (
            start_process(*worker, cwd="/"),
            start_process(*worker, cwd="/"),
            distributed.Client(address, set_as_default=False) as client,
        ):
            client.wait_for_workers(2, timeout=TIMEOUT_SECONDS)
            worker_pids = client.run(os.getpid)
            arguments = (
                os.path.relpath(mixed_input, tmp_path),
                "--langs",
                "en-vi",
                "--validation",
                50,
                "--scheduler",
                address,
            )
            with start_process(PROGRAM, "clean", *arguments, cwd=tmp_path, stderr=subprocess.PIPE) as run:
                busy_workers = []
                wait_until(
                    lambda: (
                        busy_workers.extend(name for name, tasks in client.processing().items() if tasks)
                        or busy_workers
                        or run.poll() is not None
                    )
                )
                assert busy_workers, run.stderr.read()
                os.kill(worker_pids[busy_workers[0]], signal.SIGKILL)
                stderr = run.communicate(timeout=TIMEOUT_SECONDS)[1]
            assert run.returncode == 0, stderr
            assert len(client.nthreads()) == 1
    assert snapshot_directory(CorpusOutput(tmp_path / "corpus").directory) == local_snapshot
