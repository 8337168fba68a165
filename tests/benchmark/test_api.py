import logging
import os
import subprocess
import sys
from pathlib import Path

import msgspec
import pytest
import torch
from support.toy_corpus import TINY_OPTIONS, TINY_OVERRIDES, invoke_benchmark, read_lines, write_toy_dataset

from corpuskit.benchmark.commands import prepare_benchmark, run_benchmark, translate
from corpuskit.benchmark.data import training_text
from corpuskit.benchmark.results import BenchmarkResults
from corpuskit.errors import CorpuskitError
from nmt_baselines.storage import read_json, write_json

FIXTURE_DIRECTORY = Path(__file__).parents[1] / "data" / "format_v1" / "benchmark"
TRAINED_RUN = FIXTURE_DIRECTORY / "finished" / "convs2s" / "en-vi"
TINY_ARGUMENTS = {"models": "miniformer", "overrides": TINY_OVERRIDES, "precision": "fp32"}
LIBRARY_VARIABLES = {"KMP_INIT_AT_FORK", "TORCHINDUCTOR_CACHE_DIR"}  # dependencies set these when first imported


@pytest.fixture
def data_directory(tmp_path):
    return write_toy_dataset(tmp_path / "data", 60)


def get_process_state():
    flushes_denormals = sys.float_info.min / 2 == 0
    environment = {name: value for name, value in os.environ.items() if name not in LIBRARY_VARIABLES}
    return torch.get_num_threads(), torch.get_rng_state().tolist(), flushes_denormals, environment


def test_run_benchmark_returns_the_results_logs_progress_and_restores_process_state(
    data_directory, tmp_path, caplog, capfd
):
    caplog.set_level(logging.INFO)
    initial_state = get_process_state()
    results = run_benchmark(data_directory, "en-vi", tmp_path / "runs", epochs=1, threads=2, **TINY_ARGUMENTS)
    assert get_process_state() == initial_state
    assert capfd.readouterr() == ("", "")
    assert any(message.startswith("miniformer/en-vi: 100%") for message in caplog.messages)
    assert results == read_json(tmp_path / "runs" / "results.json") == msgspec.convert(results, BenchmarkResults)
    assert (
        "already trained" in invoke_benchmark(tmp_path / "runs", data_directory, *TINY_OPTIONS, "--epochs", 1)["stderr"]
    )


def test_code_change_invalidates_prepared_text_and_keeps_the_finished_run(data_directory, tmp_path, monkeypatch):
    arguments = tmp_path / "runs", data_directory, *TINY_OPTIONS, "--steps", 1
    first = invoke_benchmark(*arguments)
    assert "tokenizing" not in invoke_benchmark(*arguments)["stderr"]
    monkeypatch.setattr(training_text, "hash_package_source", lambda: "edited")
    second = invoke_benchmark(*arguments)
    assert "tokenizing" in second["stderr"]
    assert "already trained" in second["stderr"]
    assert second["runs"] == first["runs"]


def test_temporary_directory_of_a_killed_process_is_deleted(data_directory, tmp_path):
    stale_directory = tmp_path / "runs" / "prepared" / ".partial-0123"
    stale_directory.mkdir(parents=True)
    (prepared_directory,) = prepare_benchmark(data_directory, ["en-vi", "vi-en"], tmp_path / "runs")
    assert (prepared_directory / "prepared.json").exists()
    assert not stale_directory.exists()


def test_corrupt_run_record_is_reported(data_directory, tmp_path):
    write_json(tmp_path / "miniformer" / "en-vi" / "run.json", {"seed": 1})
    with pytest.raises(CorpuskitError, match=r"run\.json is corrupt: missing budget"):
        run_benchmark(data_directory, "en-vi", tmp_path, steps=1, **TINY_ARGUMENTS)


@pytest.mark.parametrize(
    ("arguments", "message"), [({"models": []}, "models must not be empty"), ({"seeds": 0}, "at least 1")]
)
def test_invalid_argument_is_rejected(data_directory, tmp_path, arguments, message):
    with pytest.raises(CorpuskitError, match=message):
        run_benchmark(data_directory, "en-vi", tmp_path, **arguments)


def test_translate_reads_blocks_lazily_and_restores_process_state_between_them(caplog):
    sources, expected = (
        read_lines(FIXTURE_DIRECTORY / "input.en"),
        read_lines(FIXTURE_DIRECTORY / "expected/convs2s.vi"),
    )
    initial_state, source_iterator = get_process_state(), iter(sources)
    translations = translate(TRAINED_RUN, source_iterator, block_size=3, threads=2)
    assert next(translations) == expected[0]
    assert get_process_state() == initial_state
    assert next(source_iterator) == sources[3]
    assert list(translate(str(TRAINED_RUN), sources[1])) == [expected[1]]
    lines = ["", " ".join([sources[1]] * 30)]
    assert list(translate(TRAINED_RUN, lines, block_size=1)) == ["", " ".join([expected[1]] * 30)]
    assert caplog.messages == ["line 2: translated in 30 segments"]


def test_translate_rejects_a_missing_model_before_iteration(tmp_path):
    with pytest.raises(CorpuskitError, match="contains no trained model"):
        translate(tmp_path, [])


def test_importing_the_functions_does_not_load_pytorch():
    program = "import sys, corpuskit.benchmark.commands; print('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", program], capture_output=True, text=True).stdout == "False\n"
