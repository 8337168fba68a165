import json
import os
import subprocess
import sys
from itertools import pairwise
from pathlib import Path

import pytest
import torch
from filelock import FileLock
from lxml import html
from support.toy_corpus import (
    TINY_OPTIONS,
    generate_pairs,
    invoke_benchmark,
    invoke_cli,
    read_lines,
    write_pairs,
    write_toy_dataset,
)

from corpuskit import extras
from corpuskit.errors import CorpuskitError
from nmt_baselines.storage import read_checkpoint

SIZE_OVERRIDES = {
    "rnn": ["width=32"],
    "convs2s": ["encoder=[[2,32,3]]", "decoder=[[2,32,3]]", "embedding=32", "output_width=32"],
    "transformer": ["width=64", "feed_forward=64", "encoder_layers=1", "decoder_layers=2"],
    "miniformer": ["width=32", "embedding=32"],
}


@pytest.fixture(scope="module")
def trained_runs(toy_directory, tmp_path_factory):
    """Return the output directory, and the results by architecture."""
    output = tmp_path_factory.mktemp("runs") / "kết quả"
    results = {}
    for model, size_overrides in SIZE_OVERRIDES.items():
        common_overrides = ["batch_tokens=250", "rate=0.02", "embedding_rate_factor=1", "dropout=0"]
        overrides = (f"--set={override}" for override in (*common_overrides, *size_overrides))
        options = ["--models", model, "--steps", 250, "--precision", "fp32", "--sentence-scores", *overrides]
        results[model] = invoke_benchmark(output, toy_directory, *options)
    return output, results


def get_scores_by_set(results, run=0):
    return {score["test_set"]: score for score in results["runs"][run]["scores"]}


@pytest.mark.parametrize("model", SIZE_OVERRIDES)
def test_each_architecture_learns_the_toy_task(trained_runs, model):
    scores = get_scores_by_set(trained_runs[1][model])
    assert scores["tst2013"]["metrics"]["tokenised_bleu"]["score"] > 85
    assert scores["tst2015"]["metrics"]["tokenised_bleu_uncased"]["score"] > 85
    assert scores["tst2013"]["sentence_means"]["ROUGE-L-F"] > 0.9


def test_sets_have_roles_and_decontamination_counts_are_printed(trained_runs):
    results = trained_runs[1]["rnn"]
    scores = get_scores_by_set(results)
    assert {name: score["role"] for name, score in scores.items()} == {
        "tst2012": "validation",
        "tst2013": "test",
        "tst2015": "test",
    }
    assert all(name.endswith("_uncased") for name in scores["tst2015"]["metrics"])
    assert results["data"][0]["overlap_removed"] == {"tst2012": 0, "tst2013": 3, "tst2015": 0}
    assert (results["data"][0]["pairs_read"], results["data"][0]["pairs"]) == (1203, 1200)
    row = next(line for line in results["stdout"].splitlines() if "tst2013" in line)
    assert row.split()[-2:] == ["3", f"{results['runs'][0]['parameters']:,}"]
    for text in ("tst2012 (validation)", "tst2015 (uncased)", "case:mixed|eff:no|tok:none"):
        assert text in results["stdout"]


def test_sacrebleu_command_reproduces_the_scores(toy_directory, tmp_path):
    results = invoke_benchmark(tmp_path, toy_directory, *TINY_OPTIONS, "--steps", 40, "--set", "rate=0.03")
    metrics = get_scores_by_set(results)["tst2013"]["metrics"]
    hypotheses = tmp_path / "miniformer" / "en-vi" / "tst2013.hyp"
    assert len(read_lines(hypotheses)) == 20
    assert 0 < metrics["tokenised_bleu"]["score"] < 100
    for name, options in {
        "tokenised_bleu": ["-tok", "none"],
        "sacrebleu_uncased": ["-lc"],
        "chrf": ["-m", "chrf"],
    }.items():
        command = [
            sys.executable,
            "-m",
            "sacrebleu",
            toy_directory / "tst2013.vi",
            "-i",
            hypotheses,
            "-w",
            "4",
            "--confidence",
        ]
        expected = json.loads(subprocess.run([*command, *options], capture_output=True, check=True).stdout)
        low, high = metrics[name]["interval"]
        assert (metrics[name]["score"], (high - low) / 2) == pytest.approx(
            (expected["score"], expected["confidence_var"]), abs=1e-3
        )
        assert metrics[name]["signature"] == expected["signature"].replace("bs:1000|seed:12345|", "")


def test_hypotheses_are_tokenized_and_escaped_like_the_references(trained_runs):
    hypotheses = read_lines(trained_runs[0] / "miniformer" / "en-vi" / "tst2013.hyp")
    assert all(line.endswith(" .") and " & " not in line for line in hypotheses)
    assert any(" &amp; " in line for line in hypotheses)


def test_report_has_curves_samples_and_published_scores(trained_runs):
    page = html.parse(str(trained_runs[0] / "report.html"))
    assert len(page.xpath("//svg//polyline")) == 3
    assert len(page.xpath("//table[@class='sample']")) == 5
    for text in ("Target tokens/s", "Nguyen and Salazar", "Paper: Mini-Former", "Ours: miniformer", "Tôi"):
        assert text in page.getroot().text_content()


def test_translate_outputs_one_detokenized_line_per_input_line(corpuskit, trained_runs):
    (first, second) = generate_pairs(2, tokenized=False)
    lines = [first[0], "", " \t", " ".join([second[0]] * 30), "☃ " + "x" * 700, second[0]]
    environment = {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    result = corpuskit(
        "translate", trained_runs[0] / "miniformer" / "en-vi", "--threads", 1, input="\r\n".join(lines), env=environment
    )
    *translations, unknown_word_translation, last = result.stdout.splitlines()
    assert [*translations, last] == [first[1], "", "", " ".join([second[1]] * 30), second[1]]
    assert unknown_word_translation
    assert "line 4: translated in 30 segments" in result.stderr


def test_translate_decodes_utf16_and_suggests_an_existing_run(trained_runs):
    source, target = generate_pairs(1, tokenized=False)[0]
    assert (
        invoke_cli("translate", trained_runs[0] / "rnn" / "en-vi", input=f"{source}\n".encode("utf-16")).stdout
        == f"{target}\n"
    )
    assert invoke_cli("translate", trained_runs[0] / "rnn" / "en-vi", input="").stdout == ""
    with pytest.raises(CorpuskitError, match=r"such as .*convs2s.en-vi"):
        invoke_cli("translate", trained_runs[0], input="")


def test_killed_command_resumes_to_the_weights_of_an_uninterrupted_run(toy_directory, tmp_path):
    options = [toy_directory, *TINY_OPTIONS, "--steps", 150, "--set", "validate_times=10", "--threads", 1]
    command = [Path(sys.executable).with_name("corpuskit"), "benchmark", *map(str, options), "--langs", "en-vi"]
    with subprocess.Popen([*command, "-o", tmp_path / "killed"], stderr=subprocess.PIPE) as process:
        next(line for line in process.stderr if b"step 30," in line)
        process.kill()
    assert "resuming after step" in invoke_benchmark(tmp_path / "killed", *options)["stderr"]
    invoke_benchmark(tmp_path / "uninterrupted", *options)
    resumed, uninterrupted = (
        read_checkpoint(tmp_path / name / "miniformer/en-vi/model.pt")["weights"]
        for name in ("killed", "uninterrupted")
    )
    torch.testing.assert_close(resumed, uninterrupted, rtol=0, atol=0)


def test_run_is_reused_only_for_identical_data_and_settings(tmp_path):
    directory = write_toy_dataset(tmp_path / "data", 100)

    def capture_log(*options):
        return invoke_benchmark(directory / "runs", directory, *TINY_OPTIONS, "--steps", 2, *options)["stderr"]

    assert "subwords" in capture_log()
    rerun_log = capture_log("--beam", 2)
    assert "already trained" in rerun_log
    assert "subwords" not in rerun_log
    assert "the earlier run is now in" in capture_log("--set", "rate=0.1")
    assert "already trained" in capture_log()

    original_stat = (directory / "train.vi").stat()
    (directory / "train.vi").write_bytes((directory / "train.vi").read_bytes().replace(b"chim", b"chum"))
    os.utime(directory / "train.vi", ns=(original_stat.st_atime_ns, original_stat.st_mtime_ns))
    assert "already trained" not in capture_log()


def test_each_checkpoint_beam_and_length_penalty_is_scored(toy_directory, tmp_path):
    options = ["--beam", "1,2", "--length-penalty", "f1:0.6,f2:1", "--average", "3@1,2@5", "--steps", 6]
    for name in ("train", "tst2012"):
        write_pairs(tmp_path / "data" / name, generate_pairs(300)[3:] if name == "train" else generate_pairs(3))
    results = invoke_benchmark(tmp_path / "runs", tmp_path / "data", *TINY_OPTIONS, *options)
    scores = results["runs"][0]["scores"]
    assert [(score["weights"], score["beam"], score["length_penalty"]) for score in scores] == [
        (weights, beam, penalty)
        for weights in ("average3@1", "average2@5", "best")
        for beam in (1, 2)
        for penalty in ("f1:0.6", "f2:1")
    ]
    assert len({score["folder"] for score in scores}) == 12
    assert all((tmp_path / "runs" / score["folder"] / "tst2012.hyp").exists() for score in scores)


def test_compared_corpora_get_equal_steps_and_significance_requires_three_seeds(tmp_path):
    pairs = generate_pairs(900)
    write_pairs(tmp_path / "sets" / "dev", pairs[:5])
    write_pairs(tmp_path / "sets" / "test", pairs[5:35])
    write_pairs(tmp_path / "clean" / "train", pairs[35:])
    write_pairs(tmp_path / "raw" / "train", [(a[0], f"{b[1]} <b>") for a, b in pairwise(pairs[35:400])])
    options = [
        tmp_path / "raw",
        tmp_path / "clean",
        "--eval",
        tmp_path / "sets",
        *TINY_OPTIONS,
        "--set",
        "rate=0.04",
        "--epochs",
        5,
    ]

    (comparison,) = invoke_benchmark(tmp_path / "runs", *options)["comparisons"]
    assert (comparison["better"], comparison["p_value"] < 0.05) == (None, True)
    assert "--seeds is 1, minimum 3" in comparison["verdict"]
    results = invoke_benchmark(tmp_path / "runs", *options, "--seeds", 3)
    assert [(entry["test_set"], entry["better"]) for entry in results["comparisons"]] == [("test", "clean")]
    assert len({run["training"]["steps"] for run in results["runs"]}) == 1
    assert len({run["training"]["losses"][-1]["loss"] for run in results["runs"]}) == 6
    raw, clean = (read_checkpoint(tmp_path / "runs" / name / "miniformer/en-vi/model.pt") for name in ("raw", "clean"))
    assert (raw["text"]["codes"], set(raw["symbols"])) == (clean["text"]["codes"], set(clean["symbols"]))
    assert not html.parse(str(tmp_path / "runs" / "report.html")).xpath("//b")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--models", "lstm"], "unknown model 'lstm'.*Mini-Former"),
        (["--steps", "5", "--minutes", "1"], "only one of"),
        (["--minutes", "nan"], "must be positive"),
        (["--set", "drop=0.1"], "no setting 'drop'.*dropout"),
        (["--set", "dropout=1.5"], "below 1"),
        (["--set", "heads=7"], "multiple of heads"),
        (["--models", "convs2s", "--set", "encoder=[[1.5,8,3]]"], "odd kernel width"),
        (["--threads", "0"], "1 to 1024"),
        (["--set", f"width={2**36}"], "out of memory"),
        (["--beam", "0"], "1 to 1000"),
        (["--beam", "wide"], "list of integers"),
        (["--length-penalty", "f3:1"], "f1:ALPHA"),
        (["--average", "many"], "8@3"),
        (["--validation", "tst2099"], "none of the sets"),
        (["--langs", "en-fr"], "no en-fr training text"),
    ],
)
def test_invalid_option_raises_a_specific_error(toy_directory, tmp_path, options, message):
    with pytest.raises(CorpuskitError, match=message):
        invoke_cli("benchmark", toy_directory, "--langs", "en-vi", "-o", tmp_path, *options)


def test_output_directory_is_locked(toy_directory, tmp_path):
    with FileLock(tmp_path / ".lock"), pytest.raises(CorpuskitError, match="another run"):
        invoke_benchmark(tmp_path, toy_directory)


def test_missing_extra_is_reported_in_one_line(monkeypatch):
    monkeypatch.setattr(extras, "find_spec", lambda module: None if module == "torch" else object())
    with pytest.raises(
        CorpuskitError, match=r"^missing torch: run pip install '\.\[train\]' in your clone of corpuskit"
    ):
        invoke_cli("translate", "runs")
