"""Resuming on a cluster. test_processes.py covers worker failure, and resuming on one machine."""

import signal
import subprocess
import sys

import pytest
from support.builders import make_film, snapshot_directory, write_moses
from support.grammar import generate_sentence_pairs

import corpuskit

# Cleans argv[1] into argv[2] on the cluster at argv[3], and is killed once the first shard is scored.
KILLED_RUN_SCRIPT = """
import os, signal, sys
import corpuskit

def kill_process(step, done, total):
    if step == "Scoring pairs" and done == 1:
        os.kill(os.getpid(), signal.SIGKILL)

corpuskit.clean(sys.argv[1], "en-vi", sys.argv[2], scheduler=sys.argv[3], progress=kill_process)
"""


def test_killed_cluster_run_resumes_from_cached_shards(tmp_path):
    distributed = pytest.importorskip("distributed")
    inputs = write_moses(make_film("cluster", 100).write(tmp_path / "inputs"), generate_sentence_pairs(600))
    # The workers cannot import this filter, so it must be sent to them.
    filters = [corpuskit.Filter("wordy", lambda batch: batch.pairs["source"].str.count_matches(" "), 12)]
    fresh_tasks, resumed_tasks = {}, {}

    def run_clean(output, task_counts, **options):
        def record_task_count(step, done, total):
            task_counts[step] = total

        return corpuskit.clean(
            inputs, "en-vi", tmp_path / output, filters=filters, progress=record_task_count, **options
        )

    local = run_clean("local", fresh_tasks, jobs=1)
    assert local.stats["pairs"]["rejected"]["wordy"]
    assert fresh_tasks["Scoring pairs"] > 1, "a single shard would run inline"

    with distributed.LocalCluster(
        n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address="127.0.0.1:0"
    ) as cluster:
        address = cluster.scheduler_address
        killed = subprocess.run(
            [sys.executable, "-c", KILLED_RUN_SCRIPT, inputs, tmp_path / "corpus", address], timeout=120
        )
        assert killed.returncode == -signal.SIGKILL
        assert not (tmp_path / "corpus").exists()
        corpus = run_clean("corpus", resumed_tasks, scheduler=address)

    assert not [step for step in resumed_tasks if step.startswith(("Reading", "Pairing", "Aligning", "Learning"))]
    assert resumed_tasks.get("Scoring pairs", 0) < fresh_tasks["Scoring pairs"]
    assert snapshot_directory(corpus.directory) == snapshot_directory(local.directory)
