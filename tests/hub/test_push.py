import logging
import os
import signal
import subprocess
import sys
import threading
from pathlib import Path

import huggingface_hub
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.builders import write_file
from support.loopback import DROP, Response
from support.mock_hub import MockRepository, load_datasets
from support.stored_corpus import make_shard, make_stats, write_corpus

from corpuskit.corpus.card import render_card
from corpuskit.corpus.licenses import get_hub_license_ids, is_shareable
from corpuskit.corpus.read import open_corpus
from corpuskit.hub.card_merge import merge_card
from corpuskit.hub.push import push_hub

FREE = ("https://free.example/a.srt", "cc-by-4.0")
TALK = ("https://reader:secret@Talks.Example:8443/b", "cc-by-nc-nd-4.0")
UNKNOWN = ("unknown", "unknown")


STATS = {
    "settings": {"inputs": ["/home/someone/raw"]},
    "pairs": {"found": 90, "kept": 3, "rejected": {"length_ratio": 87}},
    "filters": {"length_ratio": {"description": "One side is much longer.", "threshold": 2.5}},
    "test_sets": ["/home/someone/tst2013"],
    "sources": [{"origin": "free.example", "license": "cc-by-4.0", "pairs": 3}],
    "notes": ["/home/someone/raw/a.srt is empty."],
}


def make_corpus(directory, langs=("en", "vi"), **shards):
    """Each of `shards`, named like `train_0`, is a list with the origin and license of each pair."""
    frames = {}
    for name, sources in shards.items():
        pairs = [[f"{code} {name} {index}" for code in langs] for index in range(len(sources))]
        origins, licenses = map(list, zip(*sources, strict=True))
        frames.setdefault(name.partition("_")[0], []).append(make_shard(pairs, langs, origin=origins, license=licenses))
    write_corpus(directory, frames, langs=langs, **STATS)
    write_file(directory / "rejected" / "pairs-00000.parquet", b"rejected")
    write_file(directory / "README.md", render_card(open_corpus(directory).stats, directory.name))
    return directory


def test_pushes_are_single_commits_that_keep_other_pairs_and_prose(push, hub, tmp_path):
    first = make_corpus(tmp_path / "kho [1]", train_0=[FREE, TALK], train_1=[UNKNOWN], test_0=[FREE])
    assert push(first, "--shard-size", 0.001).stdout == f"{hub.url}/datasets/reader/films\n"
    repo = hub.repos["reader/films"]
    assert repo.private
    shards = ["en-vi/test-00000.parquet", "en-vi/train-00000.parquet", "en-vi/train-00001.parquet"]
    assert repo.commits == [[("file", "README.md"), *(("lfsFile", shard) for shard in shards)]]
    assert b"someone" not in b"".join(repo.files.values())
    for expected_text in (
        "| talks.example | cc-by-nc-nd-4.0 | 1 |",
        "| 2.5 | 87 |",
        "tst2013",
        'load_dataset("reader/films", "en-vi")',
    ):
        assert expected_text in repo.card
    assert "no commit" in push(first, "--shard-size", 0.001).stderr
    assert len(repo.commits) == 1

    edited = repo.card.replace("license:\n", "pretty_name: Films\nlicense:\n- mit\n").replace(
        "# films\n", "# Phim\n\nAbove.\n"
    )
    repo.files["README.md"] = (edited.replace("### Cleaning", "Within.\n\n### Cleaning") + "\nBelow.\n").encode()
    repo.files["en-vi/notes.md"] = b"Mine."
    push(make_corpus(tmp_path / "other", ("pt_BR", "no"), train_0=[("unknown", "Our own terms")]))
    push(make_corpus(tmp_path / "second", train_0=[FREE]))

    assert repo.commits[2] == [
        ("deletedFile", shards[0]),
        ("deletedFile", shards[2]),
        ("file", "README.md"),
        ("lfsFile", shards[1]),
    ]
    assert [
        repo.card.count(prose) for prose in ("# Phim", "Above.", "Within.", "Below.", "## en-vi", "## pt_BR-no")
    ] == [1] * 6
    assert (repo.header["pretty_name"], repo.header["license"]) == ("Films", ["mit", "cc-by-4.0", "other"])
    assert repo.header["language"] == ["en", "no", "pt", "vi"]
    default, other, local = load_datasets(
        hub, ["reader/films"], ["reader/films", "pt_BR-no"], [str(tmp_path / "second")]
    )
    assert default == local
    assert [row["translation"] for row in default["train"]] == [{"en": "en train_0 0", "vi": "vi train_0 0"}]
    assert other["train"][0]["translation"]["no"] == "no train_0 0"


def test_public_data_needs_the_option_and_a_license(corpuskit, push, hub, tmp_path):
    corpus = make_corpus(tmp_path / "kho ngữ", train_0=[FREE, TALK, TALK], train_1=[FREE], test_0=[UNKNOWN])
    message = push(corpus, "--public", fails=True).stderr
    assert "2  talks.example (cc-by-nc-nd-4.0)" in message
    assert "1  unknown (unknown)" in message
    assert not hub.log

    ascii_locale = {"LC_ALL": "C", "PYTHONUTF8": "0"}
    corpuskit("push-hub", corpus, "reader/films", "--public", "--only-shareable", env=hub.env | ascii_locale)
    repo = hub.repos["reader/films"]
    assert not repo.private
    assert pl.concat(map(pl.read_parquet, hub.objects.values()))["license"].to_list() == ["cc-by-4.0"] * 2
    assert repo.header["license"] == ["cc-by-4.0"]
    assert [files["split"] for files in repo.header["configs"][0]["data_files"]] == ["train"]
    assert "| train | 2 |" in repo.card

    hub.log.clear()
    assert "is public, so nothing was sent" in push(corpus, fails=True).stderr
    assert {request.method for request in hub.log} == {"GET"}

    hub.repos["reader/hidden"] = MockRepository(private=True)
    assert "stays private" in push(corpus, "--public", "--i-hold-the-rights", repo="reader/hidden").stderr
    assert "| train | 4 |" in hub.repos["reader/hidden"].card


def test_a_dry_run_needs_no_token_and_each_error_is_one_line(push, hub, tmp_path):
    corpus = make_corpus(tmp_path / "corpus", train_0=[FREE])
    result = push(corpus, "--dry-run", env={"HF_TOKEN": ""})
    assert "config_name: en-vi" in result.stdout
    assert "en-vi/train-00000.parquet" in result.stderr
    assert "edits to the corpus's README.md are not uploaded" in result.stderr
    assert not hub.log

    def assert_push_fails(text, **env):
        (line,) = push(corpus, env=env, fails=True).stderr.splitlines()
        assert text in line
        assert "hf_" not in line
        assert "secret" not in line

    def edit_concurrently(request):
        hub.repos["reader/films"].files["README.md"] = b"Written just now."
        return hub.respond(request)

    assert_push_fails("no Hugging Face token", HF_TOKEN="")
    assert_push_fails("the token is not valid", HF_TOKEN="hf_wrong")
    hub.script("/storage/", Response({"error": "Storage limit reached"}, 403))
    assert_push_fails("Storage limit reached")
    hub.script("/commit/", edit_concurrently)
    assert_push_fails("changed during the push")
    hub.repos["reader/films"].files["train.csv"] = b"a,b"
    assert_push_fails("such as train.csv")
    assert not hub.repos["reader/films"].commits


def test_ctrl_c_does_not_wait_for_an_upload_and_commits_nothing(hub, tmp_path):
    corpus = make_corpus(tmp_path / "corpus", train_0=[FREE], train_1=[FREE, TALK])
    has_ended = threading.Event()

    def interrupt_and_block(request):
        process.send_signal(signal.SIGINT)
        has_ended.wait(90)
        return DROP

    hub.script("/storage/", interrupt_and_block)
    command = [Path(sys.executable).with_name("corpuskit"), "push-hub", corpus, "reader/films", "--only-shareable"]
    with subprocess.Popen(command, env=os.environ | hub.env | {"TMPDIR": str(tmp_path)}) as process:
        assert process.wait(60) == 130
    has_ended.set()
    assert not hub.repos["reader/films"].commits
    assert not list(tmp_path.glob("corpuskit-*"))


@pytest.mark.parametrize(
    ("expression", "expected_shareable", "expected_ids"),
    [
        ("CC0 AND CC BY-SA 4.0", True, {"cc0-1.0", "cc-by-sa-4.0"}),
        ("cc-by-4.0 AND unknown", False, {"cc-by-4.0", "unknown"}),
        ("CC BY 2.0 FR", True, {"other"}),
        ("cc-by-nd-2.0", False, {"other"}),
        ("", False, {"other"}),
    ],
)
def test_a_pair_is_bound_by_the_licenses_of_both_sides(expression, expected_shareable, expected_ids):
    assert (is_shareable(expression), get_hub_license_ids(expression)) == (expected_shareable, expected_ids)


@given(st.text("ab#|<!>- \nở", max_size=60), st.sampled_from(["", "---\ntags: [mine]\n---\n", "\ufeff---\r\n---\r\n"]))
def test_any_prose_survives_and_merging_is_idempotent(prose, header):
    stats = make_stats(**STATS)
    once = merge_card(f"{header}My words {prose}", [stats], {}, "reader/films")
    assert f"My words {prose}".rstrip() in once
    assert merge_card(once, [stats], {}, "reader/films") == once


def test_the_function_restores_process_state(hub, tmp_path):
    def get_process_state():
        return (
            dict(os.environ),
            signal.getsignal(signal.SIGINT),
            huggingface_hub.get_session().timeout,
            huggingface_hub.constants.HF_HUB_DISABLE_XET,
            huggingface_hub.utils.are_progress_bars_disabled(),
            logging.getLogger("huggingface_hub").level,
        )

    expected_state = get_process_state()
    result = push_hub(make_corpus(tmp_path / "corpus", train_0=[FREE, TALK]), "reader/films", only_shareable=True)
    assert (result.url, result.pair_count, result.is_private) == (f"{hub.url}/datasets/reader/films", 1, True)
    assert result.card == hub.repos["reader/films"].card
    assert get_process_state() == expected_state
