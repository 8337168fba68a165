"""The review server, through the requests that its page sends."""

import shutil
import signal
import socket
import subprocess
import sys
import time
import tomllib
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.stats import binomtest
from support.builders import snapshot_directory, write_file, write_moses
from support.grammar import generate_sentence_pairs
from support.review_client import ReviewClient
from support.stored_corpus import FORMAT_V1_CORPUS, make_shard, write_corpus

from corpuskit.corpus.read import open_corpus
from corpuskit.pipeline.decisions import normalize_value, read_decisions
from corpuskit.review.decisions_file import Change, DecisionsFile, DecisionValue

TIMEOUT_SECONDS = 60


def list_ids(pairs):
    return [pair["id"] for pair in pairs]


def test_search_filter_and_sort(client):
    pairs = client.find_pairs()
    assert list_ids(pairs) == list(range(120))
    word = pairs[5]["target"].split()[-2]
    expected = [pair for pair in pairs if word.lower() in f"{pair['source']}\n{pair['target']}".lower()]
    assert client.find_pairs(text=word.upper()) == expected
    assert client.find_pairs(text=".*") == []
    assert client.find_pairs(document="SECOND", status="kept") == pairs[60:117]
    assert client.find_pairs(reason="junk") == [pairs[118]]
    assert client.find_pairs(min_score=0.99, max_score=0.995) == [pairs[1], pairs[2], pairs[119]]
    assert list_ids(client.find_pairs(sort="score"))[:3] == [118, 117, 116]
    assert list_ids(client.find_pairs(sort="reason"))[:4] == [119, 118, 117, 0]
    prefixes = [pair["source"][:20].lower() for pair in client.find_pairs(sort="source", descending=True)]
    assert prefixes == sorted(prefixes, reverse=True)
    page = client.call("page", {"offset": 999})
    assert page["pairs"] == pairs[100:]
    details = client.call("details", {"version": page["version"], "ids": [61]})
    assert details == {"neighbors": pairs[60:65], "document_pairs": 60, "document_kept": 57}


def test_queue_has_the_undecided_pairs_that_are_most_likely_on_the_wrong_side(client):
    queue = client.find_pairs(view="queue")
    assert list_ids(queue)[:2] == [116, 115]
    assert list_ids(queue).index(117) < list_ids(queue).index(118)
    assert 119 not in list_ids(queue)
    client.decide(queue[0], "keep")
    assert client.find_pairs(view="queue") == queue[1:]


def test_threshold_lists_the_pairs_that_change_side(client):
    assert client.call("summary")["thresholds"] == {"score": 0.35, "junk": 0.5}
    assert client.find_pairs(view="threshold", threshold=0.35) == []
    assert list_ids(client.find_pairs(view="threshold", threshold=0.432)) == [114, 115, 116]
    assert list_ids(client.find_pairs(view="threshold", threshold=0)) == [117]
    assert list_ids(client.find_pairs(view="threshold", filter="junk", threshold=0.95)) == [118]
    assert sum(map(sum, client.call("threshold", "score")["histogram"])) == 120
    undo = client.call("record-threshold", {"threshold": 0.432})
    assert list_ids(client.find_pairs(reason="decision")) == [114, 115, 116]
    client.call("decide", undo)
    assert client.find_pairs(status="decided") == []


def test_words_without_a_counterpart_are_marked(connect, tmp_path):
    pairs = generate_sentence_pairs(1500, "lexicon")
    client = connect(write_corpus(tmp_path / "corpus", {"train": [make_shard(pairs)]}))
    (source, target), extra = pairs[0], pairs[1][0]
    deadline = time.monotonic() + TIMEOUT_SECONDS
    while (segments := client.call("words", [f"{source} {extra}", target])) is None and time.monotonic() < deadline:
        time.sleep(0.05)
    assert ["".join(text for text, _ in side) for side in segments] == [f"{source} {extra}", target]
    marked_words = {text for text, is_marked in segments[0] if is_marked}
    assert len(marked_words) > 1
    assert all(word in extra for word in marked_words)
    numbers = ["It rose 1.5 percent in 15 days, from 1000 to 1,000.", "Nó tăng."]
    assert ["".join(text for text, _ in side) for side in client.call("words", numbers)] == numbers


def test_applied_decision_is_undone_from_a_stale_page(client, directory):
    pairs = client.find_pairs()
    version = client.call("summary")["version"]
    undo = client.decide(pairs[3], "edit", new_target="Đã  sửa.") + client.decide(pairs[4], "drop")
    assert list_ids(client.find_pairs(status="pending")) == [3, 4]
    client.call("apply")
    assert client.call("summary")["pending"] == 0
    (edited,) = client.find_pairs(text="đã sửa.")
    assert (edited["conditions"], edited["is_pending"]) == (pairs[3]["conditions"], False)
    assert client.post("en-vi/pairs", {"version": version, "ids": [3]}).status_code == 409
    client.call("decide", undo)
    assert client.call("summary")["kept"] == 117
    client.call("apply")
    assert client.find_pairs() == pairs
    assert open_corpus(directory).stats["pairs"]["kept"] == 117


def test_edit_that_duplicates_a_pair_is_reported_as_overruled(client):
    first, second = client.find_pairs()[:2]
    client.decide(first, "edit", new_source=second["source"], new_target=second["target"])
    client.call("apply")
    assert client.call("summary")["overruled"] == 1
    assert [(pair["id"], pair["reason"]) for pair in client.find_pairs(status="overruled")] == [(0, "duplicate")]


def test_undo_does_not_overwrite_a_later_decision(client):
    pair = client.find_pairs()[0]
    undo = client.decide(pair, "drop")
    client.decide(pair, "edit", new_source="From another tab.")
    assert client.post("en-vi/decide", undo).status_code == 409
    assert client.find_pairs()[0]["source"] == "From another tab."


def test_two_servers_and_a_concurrent_apply_lose_no_decision(connect, directory):
    clients = [connect(directory), connect(directory)]
    pairs = clients[0].find_pairs()[:40]
    with ThreadPoolExecutor(5) as executor:
        applying = executor.submit(clients[0].call, "apply")
        list(executor.map(lambda pair: clients[pair["id"] % 2].decide(pair, "drop"), pairs))
        applying.result()
    stored_count = open_corpus(directory).stats["pairs"]["rejected"].get("decision", 0)
    assert clients[1].call("summary")["pending"] == 40 - stored_count
    clients[1].call("apply")
    assert open_corpus(directory).stats["pairs"]["rejected"]["decision"] == 40


@pytest.mark.parametrize(("stop_signal", "exit_code"), [(signal.SIGKILL, -9), (signal.SIGINT, 130)])
def test_decision_survives_a_stopped_server(directory, stop_signal, exit_code):
    command = [Path(sys.executable).with_name("corpuskit"), "review", "."]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, cwd=directory) as process:
        try:
            client = ReviewClient(process.stdout.readline().strip())
            pair = client.find_pairs()[0]
            client.decide(pair, "drop")
            process.send_signal(stop_signal)
            assert process.wait(TIMEOUT_SECONDS) == exit_code
        finally:
            process.kill()
    assert [entry.conditions for entry in read_decisions(directory / "decisions.toml").entries] == [pair["conditions"]]


def test_audit_estimates_precision_and_goes_on_the_card(client, directory):
    sample = []
    for index in range(12):
        sample.append(client.call("audit")["pair"])
        client.decide(sample[-1], "label", correct=index > 2)
    assert list_ids(sample) != sorted(list_ids(sample))
    # Neither a label on a chosen pair nor dropping the errors that were found may raise the estimate.
    next_id = client.call("audit")["pair"]["id"]
    chosen = next(pair for pair in client.find_pairs() if pair["id"] not in [*list_ids(sample), next_id])
    client.decide(chosen, "label", correct=True)
    client.decide(sample[0], "drop")
    interval = binomtest(9, 12).proportion_ci(method="wilson")
    expected = {"sample_size": 12, "correct": 9, "precision": 0.75, "interval": pytest.approx(interval, abs=1e-4)}
    assert client.call("audit")["estimate"] == expected
    client.call("apply")
    assert open_corpus(directory).stats["audit"] == expected
    assert "75.0% (95% Wilson interval: 46.8% to 91.1%)" in (directory / "README.md").read_text()


def test_server_follows_a_rerun_of_clean(connect, clean, tmp_path):
    pairs = generate_sentence_pairs(20)
    corpus = clean(write_moses(tmp_path / "in", pairs[:10]))
    client = connect(corpus.directory)
    client.decide(client.find_pairs()[2], "drop")
    assert clean(write_moses(tmp_path / "in", pairs), output=corpus.directory).reasons == {pairs[2]: "decision"}
    summary = client.call("summary")
    assert (summary["found"], summary["kept"], summary["pending"]) == (20, 19, 0)


def test_corpus_of_the_release_opens_unchanged(connect, tmp_path):
    directory = shutil.copytree(FORMAT_V1_CORPUS, tmp_path / "corpus")
    client = connect(directory)
    assert len(client.find_pairs()) == 148
    assert len(client.find_pairs(split="test")) == 15
    assert len(client.find_pairs(view="queue")) == 147
    assert len(client.find_pairs(view="threshold", threshold=1.1)) == 145
    assert client.call("summary")["thresholds"] == {"score": 0}
    assert snapshot_directory(directory) == snapshot_directory(FORMAT_V1_CORPUS)


@pytest.mark.parametrize(
    "text",
    [
        '# mine\n[[pin]] # why\ndocument = "a"\ntarget_document = "b"\n\n[[drop]]\ndocument = "first.srt"\n# last\n',
        'drop = [{document = "first.srt"}]\npin = [{document = "a", target_document = "b"}]',
    ],
)
def test_existing_tables_and_comments_are_kept(client, directory, text):
    path = write_file(directory / "decisions.toml", text)
    assert client.call("summary")["kept"] == 57
    client.decide({"conditions": {"document": "first.srt"}}, "keep")
    assert tomllib.loads(path.read_text()) == {"pin": tomllib.loads(text)["pin"], "keep": [{"document": "first.srt"}]}
    assert all(comment in path.read_text() for comment in ("# mine", "# why", "# last") if comment in text)


@settings(max_examples=15)
@given(st.lists(st.text() | st.sampled_from(['"""\n[[drop]]', "\\", "# \x7f"]), min_size=2, max_size=2))
def test_any_text_round_trips_through_the_file(tmp_path_factory, texts):
    directory = tmp_path_factory.mktemp("corpus")
    conditions = {"document": texts[0], "source": texts[1]}
    undo = DecisionsFile(directory).write([Change(conditions, [DecisionValue("drop")])])
    (entry,) = read_decisions(directory / "decisions.toml").entries
    assert entry.conditions == {name: normalize_value(name, value) for name, value in conditions.items()}
    DecisionsFile(directory).write(undo)
    assert not read_decisions(directory / "decisions.toml").entries


def test_requests_without_the_secret_or_from_another_site_are_refused(client, directory):
    change = [{"conditions": {"document": "first.srt"}, "values": [{"action": "drop"}]}]
    for headers in (
        {"authorization": ""},
        {"authorization": f"Bearer {client.secret[:-1]}"},
        {"origin": "http://other.example"},
        {"origin": "http://127.0.0.1:1"},
        {"origin": "null"},
        {"host": "rebound.example"},
    ):
        for path, body in (("en-vi/page", {}), ("en-vi/decide", change), ("apply", None), ("dataset", None)):
            response = client.post(path, body, **headers)
            assert response.status_code == 403
            assert "access-control-allow-origin" not in response.headers
    assert client.http.get("/api/en-vi/page").status_code in (404, 405)
    assert client.http.get("/%2e%2e/server.py").status_code == 404
    page = client.http.get("/")
    assert client.secret not in page.text
    assert "frame-ancestors 'none'" in page.headers["content-security-policy"]
    assert client.base_url.startswith("http://127.0.0.1:")
    assert not (directory / "decisions.toml").exists()


def test_invalid_request_gets_an_error_message(client, directory):
    for name, body in [
        ("page", {"limit": 10**6}),
        ("page", {"query": {"sort": "id"}}),
        ("page", {"query": {"text": "a" * 10**5}}),
        ("page", {"query": {"view": "threshold", "filter": "source"}}),
        ("threshold", "missing"),
        ("decide", [{"conditions": {}, "values": [{"action": "drop"}]}]),
        ("decide", [{"conditions": {"source": "a"}, "values": [{"action": "edit", "new_target": ""}]}]),
        ("decide", [{"conditions": {"source": "a"}, "values": [{"action": "label", "correct": True}]}]),
    ]:
        response = client.post(f"en-vi/{name}", body)
        assert (response.status_code, list(response.json())) == (400, ["error"]), (name, body)
    assert not (directory / "decisions.toml").exists()


def test_startup_errors_are_one_line(command, directory, tmp_path):
    assert "not a corpus" in command("review", tmp_path / "missing", fails=True).stderr
    with socket.create_server(("127.0.0.1", 0)) as listener:
        assert "--port" in command("review", directory, "--port", listener.getsockname()[1], fails=True).stderr
    write_file(directory / "decisions.toml", "[[drop]")
    assert "decisions.toml is not valid TOML" in command("review", directory, fails=True).stderr
