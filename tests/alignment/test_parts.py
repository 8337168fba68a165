"""Films that are split into several files, and short files."""

from itertools import pairwise

import pytest
from support.builders import Film, compute_recall, make_film, retime_cues, write_srt

import corpuskit


def write_parts(directory, name_template, cues, boundaries, overlap=0):
    """Each part's times restart near zero. `overlap` cues of the previous part are repeated."""
    for number, (start, end) in enumerate(pairwise([0, *boundaries, len(cues)]), 1):
        part = cues[max(start - overlap, 0) : end]
        offset_ms = part[0].start_ms - 1500 if start else 0
        write_srt(directory / name_template.format(number), retime_cues(part, lambda ms, shift=offset_ms: ms - shift))


def copy_timestamps(film):
    return Film(film.en, [en._replace(text=vi.text) for en, vi in zip(*film, strict=True)])


@pytest.mark.parametrize("split_side", ["en", "vi"])
@pytest.mark.parametrize(
    ("name_template", "sentence_count", "boundaries"),
    [
        ("Film.CD{}.srt", 12, [6]),
        ("Film - Part {} of 3.srt", 18, [6, 12]),
        ("disc {}/subtitle.srt", 300, [270]),
        ("x{}f3.srt", 300, [90, 200]),
    ],
)
def test_parts_are_paired_with_the_whole_file(tmp_path, split_side, name_template, sentence_count, boundaries):
    film = make_film("parts", sentence_count)
    for language, cues in film._asdict().items():
        if language == split_side:
            write_parts(tmp_path, name_template, cues, boundaries)
        else:
            write_srt(tmp_path / f"Film.{language}.srt", cues)
    result = corpuskit.align(tmp_path, "en-vi", jobs=1)
    assert result.pairs.select("source", "target").rows() == film.pairs
    assert len(result.documents) == len(boundaries) + 1
    assert not result.rejected
    for document in result.pairs.partition_by("document"):
        assert document["position"].to_list() == list(range(1, len(document) + 1))


def test_parts_are_ordered_by_content_and_their_overlap_is_used_once(tmp_path, align):
    film = make_film("overlap", 120)
    write_srt(tmp_path / "film.en.srt", film.en)
    write_parts(tmp_path, "{}.srt", film.vi, [60], overlap=3)
    (tmp_path / "1.srt").rename(tmp_path / "3.srt")
    assert align(tmp_path) == film.pairs


def test_both_sides_may_be_split_at_different_points(tmp_path, align):
    film = make_film("both sides", 300)
    write_parts(tmp_path, "film.cd{}.en.srt", film.en, [150])
    write_parts(tmp_path, "film.cd{}.vi.srt", film.vi, [100, 200])
    pairs = align(tmp_path)
    assert compute_recall(pairs, film.pairs) >= 0.98
    assert len(pairs) <= len(film.pairs)


def test_a_whole_file_is_preferred_to_its_parts(tmp_path):
    film = make_film("whole and parts", 120)
    write_parts(film.write(tmp_path), "film.CD{}.vi.srt", film.vi, [60])
    result = corpuskit.align(tmp_path, "en-vi", jobs=1)
    assert result.pairs.select("source", "target").rows() == film.pairs
    assert [file.reason for file in result.rejected] == ["second_best"] * 2


def test_parts_are_found_among_many_films(tmp_path, align):
    films = [make_film(f"collection {index}", 120) for index in range(24)]
    for index, film in enumerate(films):
        write_srt(tmp_path / f"a{index}.srt", film.en)
        write_parts(tmp_path, f"b{{}}x{index}.srt", film.vi, [60])
    assert compute_recall(align(tmp_path), [pair for film in films for pair in film.pairs]) >= 0.99


def test_a_part_of_another_film_is_rejected(tmp_path):
    film = make_film("first half", 60)
    write_srt(tmp_path / "film.en.srt", film.en)
    write_srt(tmp_path / "film.CD1.vi.srt", film.vi[:30])
    write_srt(tmp_path / "film.CD2.vi.srt", make_film("unrelated", 30).vi)
    result = corpuskit.align(tmp_path, "en-vi", jobs=1)
    assert set(film.pairs[:25]) <= set(result.pairs.select("source", "target").rows()) <= set(film.pairs[:30])
    assert [file.document for file in result.rejected] == ["film.CD2.vi.srt"]


@pytest.mark.parametrize("cue_count", [10, 20, 40])
@pytest.mark.parametrize("seed", range(3))
def test_one_free_translation_does_not_reject_a_short_file(tmp_path, align, cue_count, seed):
    film = copy_timestamps(make_film(f"short {seed}", cue_count))
    longest = max(range(cue_count), key=lambda index: len(film.en[index].text))
    film.vi[longest] = film.vi[longest]._replace(text="Ừ.")
    assert len(set(align(film.write(tmp_path))) & set(film.pairs)) >= cue_count - 2


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize("has_copied_timestamps", [False, True])
def test_unrelated_short_files_are_rejected(tmp_path, seed, has_copied_timestamps):
    film = Film(make_film(f"source {seed}", 20).en, make_film(f"target {seed}", 20).vi)
    (copy_timestamps(film) if has_copied_timestamps else film).write(tmp_path)
    with pytest.raises(corpuskit.CorpuskitError, match="mismatch"):
        corpuskit.align(tmp_path, "en-vi", jobs=1)
