import gzip
import json
import random
import shutil
import subprocess
import sys
import unicodedata
from pathlib import Path

import msgspec
import pytest
import sacrebleu
from lxml import html
from sacrebleu.significance import PairedTest
from support.grammar import generate_sentence_pairs
from support.toy_corpus import read_lines, write_pairs

from corpuskit import BenchmarkResults, CorpuskitError, evaluate

RELEASE_DIRECTORY = Path(__file__).parents[1] / "data" / "format_v1" / "benchmark"
PAIRS = list(generate_sentence_pairs(40))
REFERENCES = [target for _, target in PAIRS]


def delete_words(lines, probability, seed=0):
    rng = random.Random(seed)
    return [" ".join(word for word in line.split() if rng.random() > probability) for line in lines]


def write_lines(path, lines):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_text("".join(f"{line}\n" for line in lines), encoding="utf-8")
    return path


def get_scores(results, run=0):
    return {name: metric["score"] for name, metric in results["runs"][run]["scores"][0]["metrics"].items()}


@pytest.fixture(autouse=True)
def working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_pairs(Path("sets/test"), PAIRS)


def test_scores_and_paired_bootstrap_agree_with_sacrebleu(command):
    systems = {
        "base": delete_words(REFERENCES, 0.2),
        "close": delete_words(REFERENCES, 0.2, seed=1),
        "<b>good": delete_words(REFERENCES, 0.02),
    }
    paths = [write_lines(f"{name}.vi", lines) for name, lines in systems.items()]
    result = command("evaluate", *paths, "--eval", "sets", "--langs", "en-vi", "-o", "kết quả", "--sentence-scores")
    results = json.loads(Path("kết quả/results.json").read_bytes())
    assert results.pop("format_version") == 1
    assert msgspec.convert(results, BenchmarkResults) == results
    assert [run["model"] for run in results["runs"]] == list(systems)
    scores = get_scores(results)
    assert (scores["detokenised_bleu"], scores["sacrebleu_uncased"], scores["chrf"]) == (
        sacrebleu.corpus_bleu(systems["base"], [REFERENCES]).score,
        sacrebleu.corpus_bleu(systems["base"], [REFERENCES], lowercase=True).score,
        sacrebleu.corpus_chrf(systems["base"], [REFERENCES]).score,
    )
    assert [comparison["better"] for comparison in results["comparisons"]] == [None, "<b>good"]
    directories = [Path("kết quả", run["folder"]) for run in results["runs"]]
    _, expected = PairedTest(
        [(str(directory), read_lines(directory / "test.tok.hyp")) for directory in directories],
        {"BLEU": sacrebleu.BLEU(tokenize="none", force=True)},
        [read_lines(directories[0] / "test.tok.ref")],
        test_type="bs",
    )()
    assert [each["second"] for each in results["comparisons"]] == [[each.score] for each in expected["BLEU"][1:]]
    assert [each.p_value < 0.05 for each in expected["BLEU"][1:]] == [False, True]
    assert "<b>good is better" in result.stdout
    assert "ROUGE-L" in result.stdout
    page = html.parse("kết quả/report.html")
    assert (len(page.xpath("//table[@class='sample']")), page.xpath("//b | //svg")) == (5, [])


def test_raw_text_gets_the_scores_and_the_record_shape_of_benchmark():
    (expected_run,) = (expected := json.loads((RELEASE_DIRECTORY / "finished/results.json").read_bytes()))["runs"]
    run_directory = RELEASE_DIRECTORY / "finished" / expected_run["folder"]
    for name in ("tst2012", "tst2013", "tst2015"):
        shutil.copy(run_directory / f"{name}.detok.hyp", f"raw.{name}.vi")
    results = evaluate([run_directory, *sorted(Path().glob("raw.*"))], "en-vi", evals=RELEASE_DIRECTORY / "text")
    assert [run["model"] for run in results["runs"]] == [expected_run["model"], "raw"]
    assert results.keys() == expected.keys() - {"format_version"}
    for run in results["runs"]:
        assert run.keys() == expected_run.keys()
        for scores, expected_scores in zip(run["scores"], expected_run["scores"], strict=True):
            assert scores.keys() == expected_scores.keys() - {"sentence_means"}
            assert (scores["role"], scores["metrics"]) == (expected_scores["role"], expected_scores["metrics"])
    assert [comparison["p_value"] for comparison in results["comparisons"]] == [1, 1, 1]


def test_command_runs_without_pytorch_and_reads_standard_input():
    program = """
import sys
sys.modules.update(torch=None, subword_nmt=None, numba=None, datasets=None)  # importing one raises ImportError
from corpuskit.cli import main
main()
"""
    arguments = ["evaluate", "-", "sets/test.vi", "--eval", "sets", "--langs", "en-vi", "-o", "results"]
    text = Path("sets/test.vi").read_bytes()
    result = subprocess.run([sys.executable, "-c", program, *arguments], input=text, capture_output=True)
    assert result.returncode == 0, result.stderr
    assert result.stdout.decode().splitlines()[5].split()[:4] == ["stdin", "en-vi", "test", "100.00"]
    assert Path("results/report.html").exists()


SAVED_FILES = {
    "bom-crlf.txt": lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
    "utf-16.txt": lambda text: text.encode("utf-16"),
    "cr.txt": lambda text: text.replace("\n", "\r").encode(),
    "no-final-newline.txt": lambda text: text.rstrip().encode(),
    "trailing-blank-lines.txt": lambda text: f"{text}\n \n".encode(),
    "nfd.txt": lambda text: unicodedata.normalize("NFD", text).encode(),
    "other-tone-placement.txt": lambda text: text.replace("oà", "òa").encode(),
    "line-separator.txt": lambda text: text.replace(" ", "\u2028", 1).encode(),
    "tokenized.txt": lambda text: text.replace(".", " .").replace(",", " ,").encode(),
    "compressed.txt.gz": lambda text: gzip.compress(text.encode()),
}


def test_the_way_a_file_is_saved_does_not_change_its_score():
    references = [f"Hoà bình ở nhà số {number}, rất xa đây." for number in range(5)]
    for name, encode_text in SAVED_FILES.items():
        Path("outputs").mkdir(exist_ok=True)
        Path("outputs", name).write_bytes(encode_text("\n".join([*references, ""])))
    results = evaluate("outputs", "en-vi", evals=write_lines("reference.txt", [*references, ""]))
    minimum_scores = {
        run["model"]: min(get_scores(results, index).values()) for index, run in enumerate(results["runs"])
    }
    assert minimum_scores == {name.partition(".")[0]: pytest.approx(100) for name in SAVED_FILES}


@pytest.mark.parametrize(
    ("language", "references", "tokenizer"),
    [
        ("zh", ["我已经在这里等了三天。", "我们学校有五百名学生。"], "zh"),
        ("ja", ["私はここで三日間待っています。", "学校には五百人の生徒がいます。"], "char"),
        ("pt_BR", ["Eu estou esperando aqui há três dias.", "Nossa escola tem quinhentos alunos."], "13a"),
    ],
)
def test_any_target_language(language, references, tokenizer):
    write_pairs(Path("news"), list(zip(["Three days.", "Our school."], references, strict=True)), ("en", language))
    hypotheses = [line[3:] for line in references]
    results = evaluate({"org/model": iter(hypotheses)}, f"en-{language}", evals="news")
    expected = sacrebleu.corpus_bleu(hypotheses, [references], tokenize=tokenizer).score
    assert (results["runs"][0]["model"], get_scores(results)["detokenised_bleu"]) == ("org/model", expected)


def test_files_are_matched_to_sets_and_grouped_into_systems():
    write_pairs(Path("sets/dev"), PAIRS[:3])
    write_pairs(Path("sets/test2"), PAIRS[3:6])
    paths = {"a/out.dev.en-vi.txt": 3, "a/out.txt": 40, "b/out.txt": 40, "test2/llm.vi": 3, "llm.txt": 40, "llm.vi": 40}
    paths = [write_lines(path, REFERENCES[:count]) for path, count in paths.items()]
    results = evaluate(paths, "en-vi", "results", evals="sets")
    assert {run["model"]: [scores["test_set"] for scores in run["scores"]] for run in results["runs"]} == {
        "a/out": ["dev", "test"],
        "b/out": ["test"],
        "llm": ["test2"],
        "llm.txt": ["test"],
        "llm.vi": ["test"],
    }
    with pytest.raises(CorpuskitError, match="has the line count of dev and test2"):
        evaluate({"llm": REFERENCES[:3]}, "en-vi", evals="sets")


@pytest.mark.parametrize(
    ("name", "lines", "message"),
    [
        ("short.vi", REFERENCES[1:], "short.vi has 39 lines, but test has 40"),
        ("preamble.vi", ["Here is the translation:", *REFERENCES], "has 41 lines, but test has 40"),
        ("blank.vi", ["", *REFERENCES], "has 41 lines, but test has 40"),
        ("empty.vi", [], "has 0 lines"),
        ("replies.jsonl", ['{"text": "Chào."}'] * 40, "expected plain text"),
        ("missing.vi", None, "missing.vi does not exist"),
        ("results/own/en-vi/test.hyp", REFERENCES, "could be overwritten"),
    ],
)
def test_invalid_hypotheses_are_an_error_before_any_output(command, name, lines, message):
    if lines is not None:
        write_lines(name, lines)
    result = command("evaluate", "sets/test.vi", name, "--eval=sets", "--langs=en-vi", "-o", "results", fails=True)
    assert message in result.stderr
    assert not Path("results/results.json").exists()


def test_only_results_of_evaluate_are_replaced():
    assert evaluate("sets/test.vi", "en-vi", "out", evals="sets") == evaluate(
        "sets/test.vi", "en-vi", "out", evals="sets"
    )
    shutil.copy(RELEASE_DIRECTORY / "finished/results.json", "out")
    with pytest.raises(CorpuskitError, match="was not written by corpuskit evaluate"):
        evaluate("sets/test.vi", "en-vi", "out", evals="sets")


def test_suspicious_hypotheses_get_warnings(caplog):
    systems = {
        "copy": [source for source, _ in PAIRS],
        "empty": [""] * 40,
        "colored": [f"\x1b[32m{REFERENCES[0]}\x1b[0m", *REFERENCES[1:]],
        "numbered": [f"{index}\t{line}" for index, line in enumerate(REFERENCES)],
    }
    assert set(get_scores(evaluate(systems, "en-vi", evals="sets"), 1).values()) == {0}
    assert [message.split(",")[0].split(": ")[1] for message in caplog.messages] == [
        "40 of 40 lines equal their source",
        "40 of 40 lines are empty",
        "1 of 40 lines contain terminal escape sequences",
        "most lines contain a tab",
    ]
