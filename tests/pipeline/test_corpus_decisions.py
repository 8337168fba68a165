"""The decisions file that a corpus holds: applying it in place, undoing it, and later runs of `clean`."""

import random
import shutil
from pathlib import Path

import polars as pl
import pytest
import tomli_w
from support.builders import CorpusOutput, make_film, snapshot_directory, write_file, write_moses
from support.grammar import generate_sentence_pairs
from support.stored_corpus import FORMAT_V1_CORPUS

from corpuskit.corpus.output_directory import get_work_directory

LINES = generate_sentence_pairs(60, "reviewed")
EVAL_PAIRS = generate_sentence_pairs(3, "evaluation")
COPIED = ("Hanoi Hilton.", "Hanoi Hilton.")
DUPLICATE = (LINES[0][0].lower(), LINES[0][1])
NEW_TARGET = "Một bản dịch hoàn toàn mới."


def name_pair(pair):
    return {"source": pair[0], "target": pair[1]}


def write_decisions(directory, **tables):
    write_file(directory / "decisions.toml", tomli_w.dumps(tables))


@pytest.fixture(scope="module")
def template(clean, tmp_path_factory):
    directory = tmp_path_factory.mktemp("template")
    write_moses(directory / "in", [*LINES[:30], COPIED, *LINES[30:], DUPLICATE])
    write_moses(directory / "sets", EVAL_PAIRS, "test")
    clean(directory / "in", "--eval", directory / "sets", "--test", 8, output=directory / "corpus")
    return directory


@pytest.fixture
def corpus(template, tmp_path):
    """A copy without its inputs, its test sets and its work directory."""
    return CorpusOutput(shutil.copytree(template / "corpus", tmp_path / "corpus"))


@pytest.fixture
def apply(command):
    def apply_tables(corpus, *options, **tables):
        write_decisions(corpus.directory, **tables)
        command("review", corpus.directory, "--apply", *options)
        return CorpusOutput(corpus.directory)

    return apply_tables


def list_texts(corpus, split):
    return list(map(corpus.get_texts, corpus.splits[split]))


def test_decisions_are_applied_and_undone_exactly(corpus, apply):
    dropped, edited = list_texts(corpus, "test")[0], list_texts(corpus, "train")[3]
    edits = [name_pair(edited) | {"new_target": NEW_TARGET}]
    result = apply(corpus, drop=[name_pair(dropped)], keep=[name_pair(COPIED)], edit=edits)
    assert result.reasons == {DUPLICATE: "duplicate", dropped: "decision"}
    assert list_texts(result, "train")[3] == (edited[0], NEW_TARGET)
    positions = [row["position"] for row in result.splits["train"]]
    assert 31 in positions
    assert positions == sorted(positions)
    assert result.stats["decisions"] == {"changed": 3, "edited": 1}
    assert pl.read_parquet(corpus.directory / "documents.parquet")["kept"].sum() == len(result.kept)
    assert (corpus.directory / "report.html").read_text().count("decision")

    undone = apply(corpus)
    assert (undone.splits, undone.dropped) == (corpus.splits, corpus.dropped)


def test_result_depends_only_on_the_last_decisions(corpus, apply, template, tmp_path):
    rng, pairs = random.Random(0), [*LINES, COPIED]
    for round_index in range(4):
        tables = {action: list(map(name_pair, rng.sample(pairs, 9))) for action in ("keep", "drop", "edit")}
        for table in tables["edit"]:
            table |= dict(zip(("new_source", "new_target"), rng.choice([*LINES, *EVAL_PAIRS, COPIED]), strict=True))
        fresh = CorpusOutput(shutil.copytree(template / "corpus", tmp_path / f"fresh {round_index}"))
        actual, expected = apply(corpus, **tables), apply(fresh, **tables)
        assert (actual.splits, actual.dropped) == (expected.splits, expected.dropped)
        assert len(set(actual.pairs)) == len(actual.pairs)
        assert not set(actual.pairs) & set(EVAL_PAIRS)


def test_edited_pairs_are_deduplicated_and_decontaminated(corpus, apply):
    train, test = list_texts(corpus, "train"), list_texts(corpus, "test")
    edits = [
        name_pair(train[1]) | {"new_source": train[2][0].upper(), "new_target": train[2][1]},
        name_pair(train[3]) | {"new_source": EVAL_PAIRS[0][0]},
        name_pair(train[4]) | {"new_target": test[0][1]},
        name_pair(test[1]) | {"new_source": train[5][0]},
    ]
    result = apply(corpus, edit=edits)
    assert result.reasons == corpus.reasons | {
        (train[2][0].upper(), train[2][1]): "duplicate",
        (EVAL_PAIRS[0][0], train[3][1]): "test_overlap",
        (train[4][0], test[0][1]): "split_overlap",
        train[5]: "split_overlap",
    }
    assert list_texts(result, "test")[1] == (train[5][0], test[1][1])


def test_duplicates_replace_a_dropped_document_but_not_a_dropped_pair(clean, apply, tmp_path):
    write_moses(write_moses(tmp_path / "in", LINES[:10], "a"), LINES[5:15], "b")
    corpus = clean(tmp_path / "in")
    assert apply(corpus, drop=[{"document": "a.en"}]).pairs == LINES[5:15]
    assert LINES[5] not in apply(corpus, drop=[{"document": "a.en", "position": 6}]).pairs


def test_restored_pair_joins_the_split_of_its_document(clean, apply, tmp_path):
    for name in "abc":
        film = make_film(name, 20)
        film.vi[7] = film.vi[7]._replace(text=film.en[7].text)
        film.write(tmp_path / "in", name)
    corpus = clean(tmp_path / "in", "--test", 10)
    document = corpus.splits["test"][0]["document"]
    result = apply(corpus, keep=[{"document": document}])
    assert len(result.splits["test"]) > len(corpus.splits["test"])
    assert result.splits["train"] == corpus.splits["train"]
    emptied = apply(corpus, drop=[{"document": document}])
    assert list(emptied.stats["splits"]) == ["train"]
    assert apply(corpus).splits == corpus.splits


def test_later_runs_apply_the_decisions_and_they_can_still_be_undone(corpus, apply, clean, template, tmp_path):
    test, train = list_texts(corpus, "test"), list_texts(corpus, "train")
    tables = {"drop": [name_pair(test[0])], "keep": [name_pair(COPIED)]}
    expected = apply(corpus, **tables, edit=[name_pair(test[1]) | {"new_target": NEW_TARGET}])
    arguments = template / "in", "--eval", template / "sets", "--test", 8
    for options in ((), ("--decisions", corpus.directory / "decisions.toml")):
        assert clean(*arguments, *options, output=corpus.directory).splits == expected.splits

    write_decisions(tmp_path, drop=[name_pair(train[1])], edit=[name_pair(train[2]) | {"new_source": "Quite new."}])
    rerun = clean(*arguments, "--decisions", tmp_path / "decisions.toml", output=corpus.directory)
    assert rerun.reasons == expected.reasons | {train[1]: "decision"}
    undone = apply(corpus)
    assert undone.splits["test"] == corpus.splits["test"]
    assert undone.reasons == corpus.reasons | {train[1]: "decision"}
    assert ("Quite new.", train[2][1]) in undone.pairs


def test_growing_and_merging_keep_the_decisions(corpus, apply, clean, tmp_path):
    test, train = list_texts(corpus, "test"), list_texts(corpus, "train")
    edits = [name_pair(train[1]) | {"new_target": NEW_TARGET}]
    apply(corpus, drop=[{"document": "text.en"}], keep=list(map(name_pair, [COPIED, test[0]])), edit=edits)
    added = generate_sentence_pairs(5, "added")
    write_moses(tmp_path / "added", added, "more")
    expected = {COPIED, test[0], (train[1][0], NEW_TARGET), *added}
    assert set(clean(corpus.directory, tmp_path / "added").pairs) == expected
    mirrored = clean(corpus.directory, tmp_path / "added", langs="vi-en")
    assert {pair[::-1] for pair in mirrored.pairs} == expected
    assert set(clean(corpus.directory, tmp_path / "added", output=corpus.directory).pairs) == expected
    assert list_texts(apply(corpus), "test") == test


def test_edit_is_decontaminated_across_the_pairs_of_a_dataset(command, apply, tmp_path):
    write_moses(tmp_path / "in", LINES[:30], "a")
    write_moses(
        tmp_path / "in",
        [(source, f"Satz {index} hier.") for index, (source, _) in enumerate(LINES[30:])],
        "b",
        ("en", "de"),
    )
    dataset = tmp_path / "dataset"
    command(
        "clean",
        tmp_path / "in",
        "--langs",
        "en-vi,en-de",
        "--test",
        5,
        "--off",
        "wrong_language,numbers,low_score",
        "-j",
        1,
        "-o",
        dataset,
    )
    vietnamese, german = CorpusOutput(dataset / "en-vi"), CorpusOutput(dataset / "en-de")
    card, pair = (dataset / "README.md").read_text(), list_texts(vietnamese, "train")[0]
    held_out_source = list_texts(german, "test")[0][0]
    result = apply(vietnamese, edit=[name_pair(pair) | {"new_source": held_out_source}])
    assert result.reasons[held_out_source, pair[1]] == "split_overlap"
    assert (dataset / "README.md").read_text() != card


def test_corpus_of_the_release_is_applied_and_undone(apply, tmp_path):
    corpus = CorpusOutput(shutil.copytree(FORMAT_V1_CORPUS, tmp_path / "corpus"))
    copied = next(pair for pair, reason in corpus.reasons.items() if reason == "copied")
    result = apply(corpus, keep=[name_pair(copied)], drop=[name_pair(list_texts(corpus, "validation")[0])])
    assert copied in result.pairs
    assert len(result.splits["validation"]) == len(corpus.splits["validation"]) - 1
    assert len(pl.read_parquet(corpus.directory / "rejected" / "pairs-*.parquet")) == len(result.dropped)
    undone = apply(corpus)
    assert (undone.splits, undone.dropped) == (corpus.splits, corpus.dropped)


def test_test_sets_that_are_not_stored_must_be_passed(corpus, apply, command, template):
    shutil.rmtree(corpus.directory / ".review")
    assert apply(corpus, drop=[name_pair(LINES[1])]).reasons[LINES[1]] == "decision"
    edits = [name_pair(LINES[1]) | {"new_source": EVAL_PAIRS[0][0]}]
    write_decisions(corpus.directory, edit=edits)
    assert "--eval" in command("review", corpus.directory, "--apply", fails=True).stderr
    assert "test_overlap" in apply(corpus, "--eval", template / "sets", edit=edits).reasons.values()


@pytest.mark.parametrize("completed_moves", [0, 2, 5])
def test_interrupted_apply_is_completed_by_the_next_run(corpus, apply, command, monkeypatch, completed_moves):
    replace, moves = Path.replace, iter(range(completed_moves))

    def replace_until_interrupt(path, target):
        if next(moves, None) is None:
            raise KeyboardInterrupt
        return replace(path, target)

    write_decisions(corpus.directory, drop=[name_pair(LINES[1])], keep=[name_pair(COPIED)])
    with monkeypatch.context() as patch:
        patch.setattr(Path, "replace", replace_until_interrupt)
        assert command("review", corpus.directory, "--apply", fails=True).code == 130
    shutil.rmtree(get_work_directory(corpus.directory))
    undone = apply(corpus)
    assert (undone.splits, undone.dropped) == (corpus.splits, corpus.dropped)


@pytest.mark.parametrize(
    ("tables", "expected_message"),
    [
        ({"drop": [{"document": "text.en"}]}, "every pair"),
        ({"edit": [{"document": "text.en", "new_source": "All."}]}, "must name a pair"),
        ({"edit": [{"source": "One."}]}, "new_source or new_target"),
        ({"edit": [{"source": "One.", "new_target": " "}]}, "must not be empty"),
        ({"keep": [{"source": "One.", "new_target": "Hai."}]}, "new_target"),
        ({"label": [{"source": "One.", "correct": "yes"}]}, "true or false"),
    ],
)
def test_invalid_decisions_change_nothing(corpus, command, tables, expected_message):
    write_decisions(corpus.directory, **tables)
    before = snapshot_directory(corpus.directory)
    assert expected_message in command("review", corpus.directory, "--apply", fails=True).stderr
    assert snapshot_directory(corpus.directory) == before


def test_a_pending_keep_of_a_rejected_pair_survives_growing(corpus, clean, tmp_path):
    write_decisions(corpus.directory, keep=[name_pair(COPIED)])
    added = write_moses(tmp_path / "added", generate_sentence_pairs(5, "added"), "added")
    assert "--apply" in clean(corpus.directory, added, fails=True)
    assert COPIED in clean(corpus.directory, added, output=corpus.directory).pairs


def test_a_document_decision_does_not_affect_another_corpus_with_the_same_document_name(corpus, apply, clean, tmp_path):
    other = clean(write_moses(tmp_path / "other", generate_sentence_pairs(8, "same name")))
    kept = list_texts(corpus, "train")[0]
    apply(corpus, drop=[{"document": "text.en"}], keep=[{"document": "text.en", **name_pair(kept)}])
    assert sorted(clean(corpus.directory, other.directory).pairs) == sorted([kept, *other.pairs])


def test_reversing_the_direction_of_an_output_with_decisions_is_an_error(corpus, apply, clean):
    apply(corpus, drop=[name_pair(LINES[5])])
    assert "keep that direction" in clean(corpus.directory, output=corpus.directory, langs="vi-en", fails=True)
