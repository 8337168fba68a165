"""Overlap between splits, and the retention of splits when `clean` runs again."""

import random

import pytest
from support.builders import make_film, snapshot_directory, write_file, write_moses
from support.grammar import generate_sentence_pairs

SIZES = "--test", 40, "--validation", 20


@pytest.fixture
def films(tmp_path):
    for number in range(6):
        make_film(f"split {number}", 20).write(tmp_path / "raw", f"film {number}")
    return tmp_path / "raw"


def get_held_out_pairs(corpus):
    return {split: set(map(corpus.get_texts, corpus.splits[split])) for split in ("test", "validation")}


@pytest.mark.parametrize("seed", range(3))
def test_eval_on_a_held_out_split_finds_no_overlap_in_the_others(clean, tmp_path, seed):
    rng, pairs = random.Random(seed), generate_sentence_pairs(100, seed)
    joined_pairs = [tuple(map(" ".join, zip(*rng.sample(pairs, 2), strict=True))) for _ in range(60)]
    corpus = clean(write_moses(tmp_path, pairs + joined_pairs), "--test", 15, "--validation", 15, "--seed", seed)
    assert (len(corpus.splits["test"]), len(corpus.splits["validation"])) == (15, 15)
    assert "split_overlap" in corpus.reasons.values()
    data = corpus.directory / "data"
    for held_out, others in (("test", "[tv][ra]*"), ("validation", "train*")):
        assert not clean(*data.glob(others), "--eval", data / f"{held_out}-00000.parquet").dropped


def test_rerun_with_the_same_input_writes_the_same_corpus(clean, films, tmp_path):
    lines = generate_sentence_pairs(40)
    write_moses(films, lines + lines[:10] + make_film("split 1", 20).pairs[:3])
    first = snapshot_directory(clean(films, *SIZES, output=tmp_path / "corpus").directory)
    assert snapshot_directory(clean(films, *SIZES, output=tmp_path / "corpus").directory) == first


def test_rerun_keeps_the_documents_until_the_seed_or_a_size_changes(clean, films, tmp_path):
    first = get_held_out_pairs(clean(films, *SIZES, output=tmp_path / "corpus"))
    for number in range(8):
        make_film(f"added {number}", 20).write(films, f"added {number}")
    resampled = get_held_out_pairs(clean(films, *SIZES))
    assert resampled != first
    rerun = clean(films, *SIZES, output=tmp_path / "corpus")
    assert get_held_out_pairs(rerun) == first
    assert "keeping the test" in rerun.stderr

    (tmp_path / "moved").mkdir()
    films.rename(tmp_path / "moved" / "season 1")
    assert get_held_out_pairs(clean(tmp_path / "moved", *SIZES, output=tmp_path / "corpus")) == first
    reseeded = clean(tmp_path / "moved", *SIZES, "--seed", 1, output=tmp_path / "corpus")
    assert get_held_out_pairs(reseeded) != first
    assert "may now be in train" in reseeded.stderr


def test_rerun_keeps_single_pairs_and_drops_their_new_variants(clean, tmp_path):
    directory = write_moses(tmp_path / "raw", generate_sentence_pairs(150))
    first = get_held_out_pairs(clean(directory, *SIZES, output=tmp_path / "corpus"))
    duplicate, (source, target) = sorted(first["test"])[:2]
    variant = source, target.replace(" đã ", " vừa ")
    write_moses(directory, [duplicate, variant, *generate_sentence_pairs(150, "added")], "added")
    rerun = clean(directory, *SIZES, output=tmp_path / "corpus")
    assert get_held_out_pairs(rerun) == first
    assert (rerun.reasons[duplicate], rerun.reasons[variant]) == ("duplicate", "split_overlap")


def test_rerun_samples_again_if_the_held_out_input_is_gone_or_unreadable(clean, films, tmp_path):
    for row in clean(films, *SIZES, output=tmp_path / "corpus").splits["test"]:
        for column in ("document", "target_document"):
            (films / row[column]).unlink(missing_ok=True)
    assert len(clean(films, *SIZES, output=tmp_path / "corpus").splits["test"]) == 40
    write_file(tmp_path / "corpus" / "data" / "test-00000.parquet", "truncated")
    assert "sampled again" in clean(films, *SIZES, output=tmp_path / "corpus").stderr
