import json
import re
from pathlib import Path

import pytest
from support.crawl_content import make_zip
from support.grammar import generate_sentence_pairs
from support.mock_iwslt import serve_iwslt
from support.mock_services import MockOpus
from support.toy_corpus import write_pairs

from corpuskit import open_corpus

OPTIONS = ["--models", "C_base", "--steps", 2, "--beam", 1, "--set", "width=16", "--set", "feed_forward=16", "-j", 1]


@pytest.fixture
def services(tmp_path, monkeypatch):
    """Serve IWSLT and OpenSubtitles, which contains one pair of each test set. Yield both servers."""
    pairs = list(generate_sentence_pairs(130))
    for index, name in enumerate(("tst2012", "tst2013", "tst2015")):
        write_pairs(tmp_path / "iwslt" / name, pairs[index:9:3])
    write_pairs(tmp_path / "iwslt" / "train", pairs[9:60])
    sides = ("\n".join(side) for side in zip(*pairs[:3], *pairs[60:], strict=True))
    monkeypatch.chdir(tmp_path)
    with serve_iwslt(tmp_path / "iwslt", tmp_path / "cache") as mirror, MockOpus() as opus:
        opus.add_corpus(73, "OpenSubtitles")
        (archive_path,) = opus.pages
        opus.pages[archive_path] = make_zip(
            dict(zip(("OpenSubtitles.en-vi.en", "OpenSubtitles.en-vi.vi"), sides, strict=True))
        )
        for name, value in opus.env.items():
            monkeypatch.setenv(name, value)
        yield mirror, opus


def test_recipe_runs_end_to_end_and_resumes(command, services):
    mirror, opus = services
    first = command("reproduce", *OPTIONS, "--langs", "en-vi")
    assert opus.find_requests("opusapi")[0].query["version"] == "v2018"
    stats = open_corpus("paper/corpus").stats
    assert (stats["files"]["used"], stats["pairs"]["rejected"]["test_overlap"] >= 3) == (4, True)
    assert first.stdout.index("Cost") < first.stdout.index("Table 8")

    mirror.log.clear(), opus.log.clear()
    second = command("reproduce", *OPTIONS)
    assert (mirror.log, opus.log) == ([], [])
    assert re.findall(r"(\S+): already trained", second.stderr) == ["C_base/en-vi"]
    results = json.loads(Path("paper/runs/results.json").read_bytes())
    assert results["data"][0]["pairs"] == stats["pairs"]["kept"] > 73
    our_rows = [
        ["Ours: C_base", run["direction"], "1"]
        + [f"{scores['metrics']['sacrebleu_uncased']['score']:.2f}" for scores in run["scores"]]
        for run in results["runs"]
    ]
    assert [re.split(r"  +", line) for line in second.stdout.splitlines() if re.match("Ours|Paper:", line)] == [
        our_rows[0],
        ["Paper: C_base", "en-vi", "1", "31.88", "33.70", "31.16"],
        our_rows[1],
        ["Paper: C_base", "vi-en", "1", "27.71", "29.32", "25.35"],
    ]


def test_dry_run_states_the_cost_and_downloads_nothing(command, services):
    text = command("reproduce", "--dry-run", "--seeds", 3).stdout
    assert re.search(r"C2 +vi-en +255.5M +64 epochs +72\n", text)
    assert "Training runs: 54" in text
    assert "2,442 hours" in text
    assert "unknown model" in command("reproduce", "--models", "C3", fails=True).stderr
    assert ([server.log for server in services], Path("paper").exists()) == ([[], []], False)


def test_missing_tst2015_ends_the_recipe_before_the_crawl(command, services):
    mirror, opus = services
    del mirror.pages["/IWSLT15.TED.tst2015.en-vi.truecase.en"]
    assert "the paper needs tst2015" in command("reproduce", *OPTIONS, fails=True).stderr
    assert not opus.log
