"""Pushing a dataset of several language pairs."""

import json

from support.builders import write_file
from support.crawl_content import make_sentences, make_subtitle
from support.mock_hub import load_datasets
from support.stored_corpus import make_shard, write_corpus

REPO_ID = "reader/films"


def write_dataset(directory, shards, **stats):
    """`shards` has the frame of each config name."""
    for name, shard in shards.items():
        write_corpus(directory / name, {"train": [shard]}, langs=name.split("-"), **stats)
    root_stats = {"format": "corpuskit-dataset", "format_version": 1, "configs": list(shards), "card_sha256": ""}
    write_file(directory / "stats.json", json.dumps(root_stats))
    return directory


def test_cleaned_dataset_becomes_one_commit_with_a_config_per_pair(command, push, hub, tmp_path):
    for language in ("en", "vi", "zh"):
        write_file(tmp_path / "raw" / f"film.{language}.srt", make_subtitle(12, language))
    dataset = tmp_path / "dataset"
    command("clean", tmp_path / "raw", "--langs", "en-vi,en-zh", "-o", dataset, "--jobs", 1)

    messages = push(dataset).stderr

    assert "pushed 12 pairs" in messages
    assert "edits" not in messages
    assert len(hub.repos[REPO_ID].commits) == 1
    default, chinese = load_datasets(hub, [REPO_ID], [REPO_ID, "en-zh"])
    assert [row["translation"]["vi"] for row in default["train"]] == make_sentences(12, "vi")
    assert [row["translation"]["zh"] for row in chinese["train"]] == make_sentences(12, "zh")
    assert "no commit" in push(dataset / "en-zh").stderr
    write_file(dataset / "README.md", "My own words.")
    assert "edits to the corpus's README.md are not uploaded" in push(dataset).stderr


def test_checks_cover_every_pair_before_anything_is_sent(push, hub, tmp_path):
    shards = {
        "en-vi": make_shard([("Hello.", "Xin chào.")]),
        "en-de": make_shard([("Hello.", "Hallo.")], ("en", "de"), license="unknown"),
        "en-fr": make_shard([("Write to ann@mail.example.", "Écrivez à ann@mail.example.")], ("en", "fr")),
    }
    dataset = write_dataset(tmp_path / "dataset", shards)
    message = push(dataset, "--public", fails=True).stderr
    assert "1 of 3 pairs have a license" in message
    assert "with an email address (first: en-fr, film.en.srt, position 1)" in message
    assert not hub.log

    message = push(dataset, "--public", "--only-shareable", "--private-data", "mask").stderr
    assert "en-de has no pairs that may be shared" in message
    repo = hub.repos[REPO_ID]
    assert [config["config_name"] for config in repo.header["configs"]] == ["en-vi", "en-fr"]
    assert repo.header["language"] == ["en", "fr", "vi"]


def test_the_users_audit_reaches_the_card(push, hub, tmp_path):
    audit = {"sample_size": 100, "correct": 97, "precision": 0.97, "interval": [0.915, 0.99]}
    push(write_dataset(tmp_path / "dataset", {"en-vi": make_shard([("Hello.", "Xin chào.")])}, audit=audit))
    assert "97.0%" in hub.repos[REPO_ID].card
