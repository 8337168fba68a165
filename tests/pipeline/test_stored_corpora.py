"""A stored corpus as an input of `clean`."""

import shutil

import polars as pl
import pytest
from support.builders import CorpusOutput, Film, make_film, snapshot_directory, write_file, write_moses
from support.grammar import generate_sentence_pairs
from support.stored_corpus import FORMAT_V1_CORPUS

COPIED = ("Hanoi Hilton.", "Hanoi Hilton.")
FILMS = [make_film(f"stored {number}", 20) for number in range(4)]


@pytest.fixture(scope="module")
def stored(clean, tmp_path_factory):
    """One film is the test split, and a decision has kept a pair that the filters drop."""
    directory = write_moses(tmp_path_factory.mktemp("raw"), [COPIED, COPIED[:1] * 2])
    for number, film in enumerate(FILMS):
        film.write(directory, f"film {number}")
    decisions = write_file(directory / "decisions.toml", f'[[keep]]\nsource = "{COPIED[0]}"')
    corpus = clean(directory, "--decisions", decisions, "--test", 20)
    assert COPIED in map(corpus.get_texts, corpus.splits["train"])
    return corpus


def read_alignments(corpus):
    return pl.read_parquet(corpus.directory / "documents.parquet").drop("pairs", "kept").sort("document")


def test_pairs_splits_and_time_maps_pass_through_unchanged(clean, stored):
    corpus = clean(stored.directory)
    assert corpus.splits == stored.splits
    assert read_alignments(corpus).equals(read_alignments(stored))
    assert "--refilter" in corpus.stderr


def test_cleaning_a_corpus_of_the_first_release_reaches_a_fixed_point(clean):
    original, first = CorpusOutput(FORMAT_V1_CORPUS), clean(FORMAT_V1_CORPUS)
    assert first.splits["test"] == original.splits["test"]
    assert all(row in original.splits[split] for split, rows in first.splits.items() for row in rows)
    assert set(first.reasons.values()) <= {"split_overlap"}
    assert read_alignments(first).select(read_alignments(original).columns).equals(read_alignments(original))
    second = clean(first.directory)
    assert snapshot_directory(second.directory / "data") == snapshot_directory(first.directory / "data")


def test_reverse_direction_swaps_documents_and_time_maps_reversibly(clean, stored):
    reverse = clean(stored.directory, langs="vi-en")
    assert reverse.pairings == {target: source for source, target in stored.pairings.items()}
    time_maps = [read_alignments(corpus)["time_map"][0].struct.unnest() for corpus in (stored, reverse)]
    assert time_maps[0]["source_ms"].to_list() == time_maps[1]["target_ms"].to_list()
    assert clean(reverse.directory).splits == stored.splits


@pytest.mark.parametrize(
    ("options", "is_refiltered"),
    [
        (["--refilter"], True),
        (["--threshold", "too_long=900"], True),
        (["--min-score", 0], True),
        (["--off", "duplicate"], False),
        (["--keep-scores"], False),
    ],
)
def test_only_filter_options_refilter(clean, stored, options, is_refiltered):
    corpus = clean(stored.directory, *options)
    assert corpus.reasons == ({COPIED: "copied"} if is_refiltered else {})
    assert list(map(corpus.get_texts, corpus.splits["test"])) == list(map(stored.get_texts, stored.splits["test"]))
    assert read_alignments(corpus).equals(read_alignments(stored))


def test_new_input_is_filtered_deduplicated_and_decontaminated(clean, stored, tmp_path):
    test_pairs, train_pair = (
        list(map(stored.get_texts, stored.splits["test"])),
        stored.get_texts(stored.splits["train"][0]),
    )
    test_film = next(film for film in FILMS if film.pairs == test_pairs)
    extra = make_film("extra", 23)
    # Another release of the test film, in which three lines differ.
    Film(*(cues[:17] + [a._replace(text=b.text) for a, b in zip(cues[17:], others, strict=False)]
           for cues, others in zip(test_film, extra, strict=True))).write(tmp_path, "a release")  # fmt: skip
    new_pairs, untranslated = generate_sentence_pairs(5, "new"), ("Saigon Sheraton.",) * 2
    corpus = clean(stored.directory, write_moses(tmp_path, [*new_pairs, train_pair, test_pairs[0], untranslated], "a"))
    assert corpus.splits["test"] == stored.splits["test"]
    assert corpus.splits["train"][:-5] == stored.splits["train"]
    assert list(map(corpus.get_texts, corpus.splits["train"][-5:])) == new_pairs
    assert set(corpus.reasons.values()) == {"duplicate", "copied", "test_document"}


def test_larger_size_is_sampled_from_new_pairs_first(clean, stored, tmp_path):
    corpus = clean(stored.directory, write_moses(tmp_path, generate_sentence_pairs(30, "new"), "new"), "--test", 25)
    assert corpus.splits["test"][:20] == stored.splits["test"]
    assert [row["document"] for row in corpus.splits["test"][20:]] == ["new.en"] * 5
    assert clean(stored.directory, "--validation", 20).stats["splits"] == {"train": 41, "validation": 20, "test": 20}


def test_drop_decision_applies_without_refiltering(clean, stored, tmp_path):
    pair = stored.get_texts(stored.splits["train"][0])
    decisions = write_file(tmp_path / "d.toml", f'[[drop]]\nsource = "{pair[0]}"\n[[drop]]\ndocument = "gone.srt"')
    corpus = clean(stored.directory, write_moses(tmp_path / "in", FILMS[0].pairs[-1:]), "--decisions", decisions)
    assert {text: reason for text, reason in corpus.reasons.items() if reason != "duplicate"} == {pair: "decision"}
    assert corpus.notes.count("No pair matches") == 1


def test_test_shard_alone_is_training_data(clean, stored):
    assert clean(stored.directory / "data" / "test-00000.parquet").splits["train"] == stored.splits["test"]


def test_damaged_files_of_a_corpus_are_reported(clean, stored, tmp_path):
    directory = shutil.copytree(stored.directory, tmp_path / "damaged")
    for name in ("data/train-00001.parquet", "documents.parquet"):
        write_file(directory / name, "truncated")
    corpus = clean(directory)
    assert corpus.skipped["data/train-00001.parquet"]["reason"] == "unreadable"
    assert "time maps are lost" in corpus.notes
    assert not any(str(tmp_path).encode() in content for content in snapshot_directory(corpus.directory).values())
