"""Sentence alignment of files that differ in encoding, timing or cue segmentation."""

import random
import re

import pytest
from support.builders import CASES_DIRECTORY, Cue, Film, compute_recall, make_film, retime_cues

import corpuskit

FILM = make_film("long", 400)
FIRST_BREAK, SECOND_BREAK = FILM.vi[130].start_ms - 1.5, FILM.vi[290].start_ms - 1.5


def assert_precision_and_recall(actual, expected, minimum=0.97):
    assert compute_recall(actual, expected) >= minimum
    assert compute_recall(expected, actual) >= minimum


@pytest.mark.parametrize("case", sorted(path.name for path in CASES_DIRECTORY.iterdir() if path.is_dir()))
def test_file_variants_give_the_same_pairs(align, case):
    expected = (CASES_DIRECTORY / "expected.tsv").read_text(encoding="utf-8").splitlines()
    assert ["\t".join(pair) for pair in align(CASES_DIRECTORY / case)] == expected


@pytest.mark.parametrize(
    "map_time",
    [
        pytest.param(lambda ms: ms - 45_000, id="early"),
        pytest.param(lambda ms: ms + 600_000, id="ten minutes late"),
        pytest.param(lambda ms: ms * 23.976 / 25, id="PAL"),
        pytest.param(lambda ms: ms * 25 / 23.976 + 12_000, id="from PAL, and late"),
        pytest.param(lambda ms: ms * 1.001, id="NTSC"),
        pytest.param(lambda ms: ms + 90_000 * (ms > FIRST_BREAK), id="a break"),
        pytest.param(
            lambda ms: ms * 0.96 - 20_000 + 8_000 * (ms > FIRST_BREAK) + 150_000 * (ms > SECOND_BREAK),
            id="rate, offset and breaks",
        ),
    ],
)
def test_retimed_release_is_aligned(tmp_path, align, map_time):
    assert_precision_and_recall(align(Film(FILM.en, retime_cues(FILM.vi, map_time)).write(tmp_path)), FILM.pairs, 0.99)


def test_deleted_scene_stays_unaligned(tmp_path, align):
    scene_duration_ms = FILM.vi[190].start_ms - FILM.vi[150].start_ms
    remaining_cues = FILM.vi[:150] + retime_cues(FILM.vi[190:], lambda ms: ms - scene_duration_ms)
    assert_precision_and_recall(
        align(Film(FILM.en, remaining_cues).write(tmp_path)), FILM.pairs[:150] + FILM.pairs[190:], 0.99
    )


@pytest.mark.parametrize("shift", [1, 7, 25])
def test_shifted_text_gives_correct_pairs_or_none(tmp_path, shift):
    make_film("valid", 300).write(tmp_path, "valid")
    shifted_cues = [cue._replace(text=vi.text) for cue, vi in zip(FILM.en, FILM.vi[shift:], strict=False)]
    Film(FILM.en, shifted_cues).write(tmp_path)
    pairs = corpuskit.align(tmp_path, "en-vi", jobs=1).pairs.filter(document="film.en.srt")
    assert len(set(pairs.select("source", "target").rows()) - set(FILM.pairs)) <= 0.03 * len(pairs)


def test_unrelated_text_with_copied_timestamps_is_rejected(tmp_path, clean):
    for seed in range(3):
        make_film(f"valid {seed}", 300).write(tmp_path, f"valid {seed}")
    film, other = make_film("copied", 100), make_film("unrelated", 100)
    Film(film.en, [en._replace(text=vi.text) for en, vi in zip(film.en, other.vi, strict=True)]).write(tmp_path)
    assert sum(row["document"] == "film.en.srt" for row in clean(tmp_path).kept) <= 2


def test_alignment_is_invariant_to_cue_segmentation(tmp_path, align):
    rng = random.Random(0)

    def split_cues(cues):
        for start, end, text in cues:
            words = text.split()
            if len(words) < 6 or rng.random() < 0.5:
                yield Cue(start, end, text)
                continue
            split_index = rng.randrange(2, len(words) - 1)
            middle = start + (end - start) * split_index / len(words)
            yield Cue(start, middle - 40, " ".join(words[:split_index]))
            yield Cue(middle, end, " ".join(words[split_index:]))

    assert_precision_and_recall(
        align(Film(list(split_cues(FILM.en)), list(split_cues(FILM.vi))).write(tmp_path)), FILM.pairs
    )


@pytest.mark.parametrize(
    ("side", "comma_form", "stop_form"), [("en", ", but ", ". But "), ("vi", ", nhưng ", ". Nhưng ")]
)
def test_one_to_two_links_are_found(tmp_path, align, side, comma_form, stop_form):
    film = FILM._replace(
        **{side: [cue._replace(text=cue.text.replace(comma_form, stop_form)) for cue in getattr(FILM, side)]}
    )
    assert_precision_and_recall(align(film.write(tmp_path)), film.pairs)


def test_omitted_sentences_get_null_links(tmp_path, align):
    film = Film([cue for n, cue in enumerate(FILM.en) if n % 17], [cue for n, cue in enumerate(FILM.vi) if n % 11])
    assert_precision_and_recall(
        align(film.write(tmp_path)), [pair for n, pair in enumerate(FILM.pairs) if n % 17 and n % 11], 0.95
    )


def test_unpunctuated_file_is_aligned(tmp_path, align):
    film = Film(FILM.en, [cue._replace(text=re.sub(r"[.,?]", "", cue.text.lower())) for cue in FILM.vi])
    assert_precision_and_recall(align(film.write(tmp_path)), film.pairs, 0.9)


def test_cues_out_of_order_are_sorted(tmp_path, align):
    film = make_film("shuffled")
    assert align(Film(film.en, random.Random(0).sample(film.vi, len(film.vi))).write(tmp_path)) == film.pairs


def test_pairs_have_source_times_and_positions(tmp_path):
    film = make_film("times")
    result = corpuskit.align(Film(film.en, retime_cues(film.vi, lambda ms: ms + 30_000)).write(tmp_path), "en-vi")
    assert result.pairs.select("start_ms", "end_ms", "source").rows() == film.en
    assert result.pairs["position"].to_list() == list(range(1, len(film.en) + 1))
    [document] = result.documents
    assert 0.5 < document["confidence"] <= 1
    assert document["time_map"]
    for point in document["time_map"]:
        assert point["target_ms"] - point["source_ms"] == pytest.approx(30_000, abs=300)
