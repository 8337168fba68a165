"""Runs that release 0.1.0 wrote still load, translate, resume and count as finished."""

import json
import shutil
from pathlib import Path

import msgspec
import pytest
from support.toy_corpus import invoke_cli

from corpuskit.benchmark.reporting.tables import build_result_tables
from corpuskit.benchmark.results import BenchmarkResults
from nmt_baselines.config import TrainingConfig
from nmt_baselines.prepared import PreparedDataset
from nmt_baselines.records import RunRecord
from nmt_baselines.runs import read_run_record
from nmt_baselines.storage import read_checkpoint, read_json

FIXTURE_DIRECTORY = Path(__file__).parents[1] / "data" / "format_v1" / "benchmark"
COMMANDS = json.loads((FIXTURE_DIRECTORY / "commands.json").read_bytes())
ARCHITECTURES = ["rnn", "convs2s", "miniformer", "transformer"]


@pytest.fixture
def working_copy(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(FIXTURE_DIRECTORY, tmp_path / "copy"))


def assert_expected_translations(run_directory, name):
    result = invoke_cli("translate", run_directory, input=(FIXTURE_DIRECTORY / "input.en").read_bytes())
    assert result.stdout == (FIXTURE_DIRECTORY / "expected" / f"{name}.vi").read_text(encoding="utf-8")


def read_files(directory):
    return {path.relative_to(directory): path.read_bytes() for path in directory.rglob("*") if path.is_file()}


@pytest.mark.parametrize("run", [*(f"finished/{name}" for name in ARCHITECTURES), "interrupted/miniformer"])
def test_run_record_matches_its_type_and_config_round_trips(run):
    record = read_run_record(FIXTURE_DIRECTORY / run / "en-vi")
    assert msgspec.convert(record, RunRecord) == record
    assert json.loads(json.dumps(TrainingConfig.from_dict(record["recipe"]).to_dict())) == record["recipe"]


def test_results_match_their_type_and_render():
    results = read_json(FIXTURE_DIRECTORY / "finished" / "results.json")
    assert msgspec.convert(results, BenchmarkResults) == results
    assert [len(table.rows) for table in build_result_tables(results)] == [3, 3]


def test_prepared_directory_loads():
    (directory,) = (FIXTURE_DIRECTORY / "finished" / "prepared").glob("subwords*")
    dataset = PreparedDataset.load(directory)
    source, target, _ = dataset.load_training_pairs(("en", "vi"))
    assert (len(source.lengths), len(target.lengths), list(dataset.sets)) == (
        500,
        500,
        ["tst2012", "tst2013", "tst2015"],
    )


@pytest.mark.parametrize("architecture", ARCHITECTURES)
def test_model_translates_as_in_the_release(architecture):
    assert_expected_translations(FIXTURE_DIRECTORY / "finished" / architecture / "en-vi", architecture)


@pytest.mark.usefixtures("working_copy")
def test_finished_runs_are_not_trained_again():
    for architecture in ARCHITECTURES:
        assert "already trained" in invoke_cli(*COMMANDS[architecture].split()).stderr
        model_directory = Path("finished", architecture)
        assert read_files(model_directory) == read_files(FIXTURE_DIRECTORY / model_directory)
    # The release's prepared text is stale, since the code has changed.
    assert len(list(Path("finished/prepared").glob("text-*"))) == 2
    actual, expected = (read_json(root / "finished" / "results.json") for root in (Path(), FIXTURE_DIRECTORY))
    assert actual["data"] == expected["data"]
    (actual_run,), (expected_run,) = actual["runs"], expected["runs"]
    assert actual_run | {"scores": None} == expected_run | {"scores": None}
    for actual_scores, expected_scores in zip(actual_run["scores"], expected_run["scores"], strict=True):
        assert actual_scores.keys() == expected_scores.keys()
        for name, metric in expected_scores["metrics"].items():
            assert actual_scores["metrics"][name]["score"] == pytest.approx(metric["score"])


@pytest.mark.usefixtures("working_copy")
def test_interrupted_run_resumes():
    run_directory = Path("interrupted/miniformer/en-vi")
    saved_losses = read_checkpoint(run_directory / "state.pt")["progress"]["losses"]
    assert "resuming after step 170" in invoke_cli(*COMMANDS["interrupted"].split()).stderr
    training = read_run_record(run_directory)["training"]
    assert training["losses"][: len(saved_losses)] == saved_losses
    assert (training["steps"], training["averaged_steps"]) == (200, {"average3@100": [200, 195, 180]})
    assert_expected_translations(run_directory, "interrupted")
