"""A corpus written by corpuskit 0.1.0 opens completely, and a damaged stats.json gives a clear error."""

import json
import re
import shutil

import polars as pl
import pytest
from support.builders import CorpusOutput, snapshot_directory
from support.stored_corpus import FORMAT_V1_CORPUS, write_stats

from corpuskit import CorpuskitError, export, open_corpus
from corpuskit.corpus.report import write_report

STORED = CorpusOutput(FORMAT_V1_CORPUS)
STORED_PAIRS = {
    split: [(row["translation"]["en"], row["translation"]["vi"]) for row in rows]
    for split, rows in STORED.splits.items()
}


@pytest.fixture
def directory(tmp_path):
    return shutil.copytree(FORMAT_V1_CORPUS, tmp_path / "corpus")


def test_open_corpus_returns_all_pairs_stats_and_rejected_files():
    corpus = open_corpus(FORMAT_V1_CORPUS)
    assert corpus.stats == json.loads((FORMAT_V1_CORPUS / "stats.json").read_bytes())
    assert corpus.stats["splits"] == {"train": 115, "validation": 15, "test": 15}
    assert [(file.document, file.reason) for file in corpus.rejected_files()] == [("Kite.Season.en.srt", "no_partner")]
    assert list(corpus.shards) == ["train", "validation", "test"]
    for split, expected_pairs in STORED_PAIRS.items():
        assert pl.concat(corpus.batches(split)).select("source", "target").rows() == expected_pairs


def test_load_dataset_returns_all_rows(tmp_path, monkeypatch):
    import datasets

    monkeypatch.setattr(datasets.config, "HF_HUB_OFFLINE", True)
    dataset = datasets.load_dataset(str(FORMAT_V1_CORPUS), cache_dir=tmp_path)
    assert {split: rows.to_list() for split, rows in dataset.items()} == STORED.splits


def test_export_writes_all_pairs(tmp_path):
    export(FORMAT_V1_CORPUS, tmp_path, "tsv")
    for split, expected_pairs in STORED_PAIRS.items():
        lines = (tmp_path / f"{split}.tsv").read_text(encoding="utf-8").splitlines()
        assert [tuple(line.split("\t")) for line in lines] == expected_pairs


def test_the_report_is_rewritten(directory):
    (directory / "report.html").unlink()
    write_report(directory)
    page = (directory / "report.html").read_text(encoding="utf-8")
    for expected_text in ("145 of 148 pairs kept", "Good morning.", "Kite.Season.en.srt", "news.example", "<polyline"):
        assert expected_text in page


def test_a_dry_run_of_push_hub_counts_all_pairs(command):
    result = command("push-hub", FORMAT_V1_CORPUS, "reader/films", "--dry-run")
    for row in ("| train | 115 |", "| validation | 15 |", "| test | 15 |", "| news.example | cc-by-4.0 | 20 |"):
        assert row in result.stdout
    assert "would push 145 pairs" in result.stderr
    assert "edits" not in result.stderr


def test_clean_reads_all_pairs_and_replaces_the_directory(clean, directory):
    corpus = clean(FORMAT_V1_CORPUS, output=directory)
    assert sorted(corpus.pairs) == sorted(STORED.pairs)
    assert not any("edited" in name for name in snapshot_directory(directory))


@pytest.mark.parametrize(
    ("overrides", "expected_message"),
    [
        ({"langs": ["en"]}, "$.langs"),
        ({"pairs": {"found": 3}}, "missing required field `kept`"),
        ({"splits": {"train": "many"}}, "$.splits"),
        ({"sources": [{"origin": None, "license": "mit", "pairs": 1}]}, "$.sources[0].origin"),
    ],
)
def test_an_invalid_value_in_stats_is_named(directory, overrides, expected_message):
    write_stats(directory, **overrides)
    with pytest.raises(CorpuskitError, match=rf"stats\.json is invalid: .*{re.escape(expected_message)}"):
        open_corpus(directory)


def test_truncated_stats_are_reported_as_damaged(directory):
    (directory / "stats.json").write_bytes((directory / "stats.json").read_bytes()[:500])
    with pytest.raises(CorpuskitError, match=r"stats\.json is damaged"):
        open_corpus(directory)


def test_unknown_keys_and_infinite_thresholds_are_preserved(directory):
    overrides = {"added_later": [1], "filters": {"too_long": {"description": "", "threshold": float("inf")}}}
    write_stats(directory, **overrides)
    assert overrides.items() <= open_corpus(directory).stats.items()
