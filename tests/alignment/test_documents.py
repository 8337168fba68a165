"""Pairing and sentence alignment of documents without timing."""

import json
import random
from itertools import batched

import numpy as np
import polars as pl
import pytest
from support.builders import Cue, compute_recall, make_film, write_file, write_srt
from support.grammar import generate_sentence_pairs
from support.tiny_embeddings import write_tiny_embeddings

import corpuskit
from corpuskit.alignment.neighbors import find_mutual_neighbors, find_nearest_neighbors
from corpuskit.alignment.vectors import normalize_rows

PAIRS = generate_sentence_pairs(200, "book")
EN, VI = map(list, zip(*PAIRS, strict=True))


@pytest.fixture(scope="module")
def embeddings(tmp_path_factory):
    return write_tiny_embeddings(tmp_path_factory.mktemp("embeddings"))


@pytest.fixture(params=["static", "none"])
def model(request, embeddings):
    return embeddings if request.param == "static" else "none"


def write_prose(path, sentences):
    return write_file(path, "\n\n".join(map(" ".join, batched(sentences, 3, strict=False))) + "\n")


def write_book(directory, english, vietnamese):
    write_prose(directory / "book.en.txt", english)
    write_prose(directory / "book.vi.txt", vietnamese)
    return directory


def list_pairs(directory, model, **options):
    return corpuskit.align(directory, "en-vi", embeddings=model, jobs=1, **options).pairs["source", "target"].rows()


@pytest.mark.parametrize("reverses_sides", [False, True])
def test_missing_chapter_is_skipped(tmp_path, model, reverses_sides):
    def omit_chapter(items):
        return items[:60] + items[130:]

    write_book(tmp_path, *((omit_chapter(EN), VI) if reverses_sides else (EN, omit_chapter(VI))))
    actual = list_pairs(tmp_path, model)
    assert compute_recall(actual, omit_chapter(PAIRS)) > 0.93
    assert compute_recall(omit_chapter(PAIRS), actual) > 0.93


def test_passage_that_recurs_later_does_not_hide_the_text_before_it(tmp_path, embeddings):
    english = EN[:40] + EN[180:190] + EN[40:]
    assert compute_recall(list_pairs(write_book(tmp_path, english, VI), embeddings), PAIRS) > 0.93


def test_untranslated_passage_gives_no_pairs(tmp_path, model):
    actual = list_pairs(write_book(tmp_path, EN, VI[:50] + EN[50:100] + VI[100:]), model)
    assert all(source != target for source, target in actual)
    assert compute_recall(actual, PAIRS[:50] + PAIRS[100:]) > 0.93


def test_links_index_lines_including_blank_ones(tmp_path, command, embeddings):
    write_file(tmp_path / "a.en.txt", "\n".join([*EN[:2], "", *EN[2:40]]))
    write_file(tmp_path / "a.vi.txt", "\n".join([f"{VI[0]} {VI[1]}", *VI[2:40]]))
    options = "--segmentation", "lines", "--format", "links", "--embeddings", embeddings
    lines = command("align", tmp_path, "--langs", "en-vi", "-j", 1, *options).stdout.splitlines()
    assert lines == ["[0, 1]:[0]\ta.en.txt", *(f"[{n + 2}]:[{n}]\ta.en.txt" for n in range(1, 39))]


def test_unnamed_documents_are_paired_by_content(tmp_path, embeddings):
    rng, expected = random.Random(0), {}
    for index in range(14):
        names = [f"{rng.getrandbits(32):x}.txt" for _ in range(2)]
        sides = list(zip(*generate_sentence_pairs(20, f"article {index}"), strict=True))
        for side in {0: [0], 1: [1]}.get(index, [0, 1]):
            write_prose(tmp_path / names[side], sides[side])
        if index > 1:
            expected[names[0]] = names[1]
    result = corpuskit.align(tmp_path, "en-vi", embeddings=embeddings, jobs=1)
    assert {record["document"]: record["target_document"] for record in result.documents} == expected
    assert len(result.rejected) == 2


def test_unrelated_documents_are_refused(tmp_path, model):
    write_book(tmp_path / "input", EN[:60], VI[100:160])
    with pytest.raises(corpuskit.CorpuskitError, match="does not match"):
        list_pairs(tmp_path / "input", model)


def test_one_sentence_documents_are_aligned(tmp_path, model):
    assert list_pairs(write_book(tmp_path, EN[:1], VI[:1]), model, segmentation="sentences") == PAIRS[:1]


def test_clean_without_a_network_notes_it_and_reports_the_path(tmp_path, clean):
    stderr = clean(write_book(tmp_path / "input", EN, VI), output=tmp_path / "corpus").stderr
    assert "aligned without embeddings" in stderr
    [record] = pl.read_parquet(tmp_path / "corpus" / "documents.parquet").to_dicts()
    assert record["path"][-1]["source"] == 200
    assert pl.read_parquet(tmp_path / "corpus" / "data")["start_ms"].is_null().all()
    assert f"200 : {record['path'][-1]['target']} sentences" in (tmp_path / "corpus" / "report.html").read_text(
        encoding="utf-8"
    )
    assert json.loads((tmp_path / "corpus" / "stats.json").read_bytes())["pairs"]["kept"] > 180


def test_static_vectors_are_deleted_and_a_rerun_does_not_align_again(tmp_path, embeddings):
    directory = write_book(tmp_path / "input", EN, VI)
    corpuskit.clean(directory, "en-vi", tmp_path / "corpus", embeddings=embeddings, jobs=1)
    assert not list(tmp_path.rglob("sentence-vectors.npy"))
    pairs, steps = pl.read_parquet(tmp_path / "corpus" / "data"), set()
    options = {"embeddings": embeddings, "jobs": 1, "progress": lambda step, done, total: steps.add(step)}
    corpuskit.clean(directory, "en-vi", tmp_path / "corpus", **options)
    assert "Embedding sentences" in steps
    assert "Aligning sentences" not in steps
    assert pl.read_parquet(tmp_path / "corpus" / "data").equals(pairs)


def test_subtitles_use_requested_embeddings(tmp_path, embeddings):
    film = make_film(0)
    assert compute_recall(list_pairs(film.write(tmp_path), embeddings), film.pairs) > 0.95


@pytest.mark.parametrize("caption_side", [0, 1])
def test_automatic_captions_take_the_punctuated_boundaries(tmp_path, caption_side):
    def remove_punctuation(text):
        return text.lower().translate(str.maketrans("", "", ".,?"))

    tracks, words, end_ms = ([], []), [], 0
    for pair in PAIRS:  # continuous speech
        start_ms, sentence_words = end_ms + 100, remove_punctuation(pair[caption_side]).split()
        end_ms = start_ms + 330 * len(sentence_words)
        tracks[1 - caption_side].append(Cue(start_ms, end_ms, pair[1 - caption_side]))
        words += [Cue(start_ms + 330 * n, start_ms + 330 * (n + 1), word) for n, word in enumerate(sentence_words)]
    for cue in batched(words, 7, strict=False):
        tracks[caption_side].append(Cue(cue[0].start_ms, cue[-1].end_ms, " ".join(word.text for word in cue)))
    write_srt(tmp_path / "talk.en.srt", tracks[0])
    write_srt(tmp_path / "talk.vi.srt", tracks[1])
    actual, expected = (
        [tuple(map(remove_punctuation, p)) for p in pairs] for pairs in (list_pairs(tmp_path, None), PAIRS)
    )
    assert compute_recall(actual, expected) > 0.8


def test_approximate_search_finds_the_neighbors_of_large_inputs():
    rng = np.random.default_rng(0)
    source = normalize_rows(rng.normal(size=(2600, 32)).astype(np.float32))
    target = normalize_rows(source + rng.normal(scale=0.05, size=source.shape).astype(np.float32))[600:]
    rows, columns, _ = find_mutual_neighbors(source, target, np.ones(len(source)))
    assert (rows - columns == 600).sum() > 0.95 * len(target)
    assert (find_nearest_neighbors(target, source, 3)[:, 0] == np.arange(600, 2600)).mean() > 0.95
