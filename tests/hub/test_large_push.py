"""Merged shards, retries, resuming, and the LICENSE file."""

import subprocess
import sys
from pathlib import Path

import huggingface_hub
import pytest
from support.loopback import DROP, Response
from support.stored_corpus import make_shard, write_corpus

from corpuskit import CorpuskitError
from corpuskit.hub.push import push_hub

REPO_ID = "reader/films"


def make_corpus(directory, shard_count=1, langs=("en", "vi"), **columns):
    shards = [make_shard([(f"Line {index}.", f"Dòng {index}.")], langs, **columns) for index in range(shard_count)]
    return write_corpus(directory, {"train": shards}, langs=langs)


@pytest.fixture
def delays(monkeypatch):
    """Record the backoff delays instead of sleeping."""
    recorded = []
    monkeypatch.setattr("time.sleep", recorded.append)
    return recorded


def test_a_killed_push_resumes_and_datasets_reads_every_pair():
    script = Path(__file__).parents[2] / "benchmarks" / "large_push.py"
    options = ["--pairs", "6000", "--shard-rows", "500", "--shard-size", "0.2"]
    result = subprocess.run([sys.executable, script, *options], capture_output=True, encoding="utf-8")
    assert result.returncode == 0, result.stderr
    assert "killed: 2 files uploaded" in result.stdout
    assert "read back with datasets: 6,000 rows" in result.stdout
    assert "uploading en-vi/train-00002.parquet (3 of " in result.stderr


@pytest.mark.parametrize(("shard_size_mb", "expected_file_counts"), [(300, range(1, 2)), (1e-6, range(40, 51))])
def test_many_shards_become_few_files_in_one_commit(hub, tmp_path, shard_size_mb, expected_file_counts):
    result = push_hub(make_corpus(tmp_path / "corpus", 110), REPO_ID, shard_size_mb=shard_size_mb)
    assert len(result.file_sizes) in expected_file_counts
    assert len(hub.repos[REPO_ID].commits) == 1
    assert hub.repos[REPO_ID].read_pairs()["en"].to_list() == [f"Line {index}." for index in range(110)]


def test_transient_errors_are_retried_with_the_requested_delay(push, hub, tmp_path, delays):
    hub.script("/api/repos/create", Response(status=503))
    hub.script("/storage/", DROP, Response(status=502))
    hub.script("/commit/", Response(status=429, headers={"RateLimit": '"api";r=0;t=77'}), DROP)
    messages = push(make_corpus(tmp_path / "corpus")).stderr
    assert "HTTP 429; retrying in 77 s" in messages
    assert 77 in delays
    assert "signature" not in messages
    assert len(hub.repos[REPO_ID].commits) == 1


@pytest.mark.parametrize("substring", ["/tree/", "/preupload/", "/info/lfs/", "/validate-yaml"])
def test_every_request_of_a_push_is_retried(push, hub, tmp_path, delays, substring):
    hub.script(substring, Response(status=429), DROP, Response(status=503))
    push(make_corpus(tmp_path / "corpus"))
    assert len(hub.repos[REPO_ID].commits) == 1


def test_a_commit_whose_response_is_lost_is_not_repeated(push, hub, tmp_path, delays):
    def commit_and_disconnect(request):
        hub.respond(request)
        return DROP

    hub.script("/commit/", commit_and_disconnect)
    assert "pushed 1 pairs" in push(make_corpus(tmp_path / "corpus")).stderr
    assert len(hub.repos[REPO_ID].commits) == 1


def test_a_failed_update_leaves_the_previous_version_and_resumes(push, hub, tmp_path, delays):
    push(make_corpus(tmp_path / "old"))
    previous_files = dict(hub.repos[REPO_ID].files)
    corpus = make_corpus(tmp_path / "new", 3)
    hub.script("/commit/", *[DROP] * 4)
    assert "rerun the command to resume" in push(corpus, fails=True).stderr
    assert hub.repos[REPO_ID].files == previous_files

    hub.log.clear()
    push(corpus)
    assert not [request for request in hub.log if request.method == "PUT"]
    assert len(hub.repos[REPO_ID].read_pairs()) == 3


def test_a_corpus_that_changes_during_the_push_is_not_committed(hub, tmp_path):
    corpus = make_corpus(tmp_path / "corpus")

    def replace_shard(request):
        make_shard([("Write to ann@mail.example.", "Viết thư.")]).write_parquet(corpus / "data" / "train-00000.parquet")
        return hub.respond(request)

    hub.script("/api/repos/create", replace_shard)
    with pytest.raises(CorpuskitError, match="changed during the push"):
        push_hub(corpus, REPO_ID, public=True)
    assert not hub.objects


def test_a_huge_metadata_timeout_is_accepted(hub, tmp_path, monkeypatch):
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_ETAG_TIMEOUT", 1_500_000_000)
    corpus = make_corpus(tmp_path / "corpus")
    assert [push_hub(corpus, REPO_ID).has_changed for _ in range(2)] == [True, False]


def test_an_unlisted_license_gets_a_name_and_a_file(push, hub, tmp_path):
    push(make_corpus(tmp_path / "first", license="CC BY 2.0 FR AND mit"))
    repo = hub.repos[REPO_ID]
    assert [repo.header[key] for key in ("license", "license_name", "license_link")] == [
        ["mit", "other"],
        "cc-by-2.0-fr",
        "LICENSE",
    ]
    push(make_corpus(tmp_path / "second", langs=("en", "de"), license="House terms} --> v2"))
    assert repo.header["license_name"] == "mixed-sources"
    assert repo.files["LICENSE"].endswith(b"en-de:\n- House terms} --> v2\n\nen-vi:\n- CC BY 2.0 FR\n")

    push(make_corpus(tmp_path / "third"))
    push(make_corpus(tmp_path / "fourth", langs=("en", "de")))
    assert not {"license_name", "license_link", "LICENSE"} & {*repo.header, *repo.files}


def test_the_users_license_name_and_file_are_kept(push, hub, tmp_path):
    push(make_corpus(tmp_path / "first", license="House terms"))
    repo = hub.repos[REPO_ID]
    repo.files |= {"LICENSE": b"Full text.", "README.md": repo.card.replace("house-terms", "mine").encode()}
    push(make_corpus(tmp_path / "second", license="New terms"))
    assert (repo.header["license_name"], repo.files["LICENSE"]) == ("mine", b"Full text.")
