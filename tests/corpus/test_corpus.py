"""The corpus directory: its content, and what a run may and may not replace."""

import gzip
import json
import os
import re
import shutil
import zipfile

import pytest
from support.builders import CorpusOutput, format_srt, make_film, snapshot_directory, write_file, write_moses, write_srt
from support.grammar import generate_sentence_pairs

FILM, PAIRS = make_film("corpus", 30), generate_sentence_pairs(30)
COLUMNS = ["translation", "document", "target_document", "position", "start_ms", "end_ms", "score", "origin", "license"]


@pytest.fixture
def bitext_directory(tmp_path):
    return write_moses(tmp_path / "text", PAIRS)


def test_subtitles_and_bitext_have_one_schema(clean, tmp_path):
    directory = FILM.write(tmp_path / "in")
    write_moses(directory, [*PAIRS[:10], ("", "")][::-1])
    write_file(directory / "table.tsv.gz", gzip.compress("".join(f"{en}\t{vi}\n" for en, vi in PAIRS[10:20]).encode()))
    write_file(directory / "rows.jsonl", "".join(json.dumps({"vi": vi, "en": en}) + "\n" for en, vi in PAIRS[20:]))
    write_moses(directory, [("It &apos;s late , Mai .", "Muộn rồi , Mai ạ .")] * 5, "tokenized")
    corpus = clean(directory)

    assert sorted(corpus.pairs) == sorted([*FILM.pairs, *PAIRS, ("It's late, Mai.", "Muộn rồi, Mai ạ.")])
    assert corpus.stats["files"] == {"found": 8, "used": 8, "rejected": {}}
    assert corpus.stats["pairs"]["rejected"] == {"duplicate": 4, "empty": 1}
    assert list(corpus.kept[0]) == COLUMNS
    assert list(corpus.dropped[0]) == [*COLUMNS, "reason", "reason_score"]
    assert all((row["start_ms"] is not None) == (row["document"] == "film.en.srt") for row in corpus.kept)
    assert {(row["origin"], row["license"]) for row in corpus.kept} == {("unknown", "unknown")}
    assert "66 found = 61 kept + 5 rejected" in corpus.stderr
    assert not any(str(tmp_path).encode() in content for content in snapshot_directory(corpus.directory).values())


def test_files_with_reversed_language_tags_are_swapped(clean, tmp_path):
    corpus = clean(write_moses(tmp_path, PAIRS, langs=("vi", "en")))
    assert corpus.pairs == PAIRS
    assert "were reversed" in corpus.stderr


def test_a_corpus_can_be_cleaned_again(clean, bitext_directory):
    first = clean(FILM.write(bitext_directory))
    second = clean(first.directory)
    assert [{**row, "score": 0} for row in second.kept] == [{**row, "score": 0} for row in first.kept]


def test_load_dataset_opens_the_corpus_and_sees_a_second_run(clean, bitext_directory, tmp_path, monkeypatch):
    import datasets

    monkeypatch.setattr(datasets.config, "HF_HUB_OFFLINE", True)

    def assert_dataset_matches(corpus):
        loaded = datasets.load_dataset(str(corpus.directory), cache_dir=tmp_path / "cache")
        assert isinstance(loaded["train"].features["translation"], datasets.Translation)
        assert {split: rows.to_list() for split, rows in loaded.items()} == {
            split: rows for split, rows in corpus.splits.items() if rows
        }

    assert_dataset_matches(clean(bitext_directory, output=tmp_path / "corpus"))
    # The same row count, so that only the content differs.
    write_moses(bitext_directory, generate_sentence_pairs(len(PAIRS), "second"))
    assert_dataset_matches(clean(bitext_directory, output=tmp_path / "corpus"))
    assert_dataset_matches(
        clean(FILM.write(bitext_directory), "--keep-scores", "--validation", 5, "--test", 5, output=tmp_path / "corpus")
    )


def test_a_changed_input_is_read_again(clean, tmp_path):
    directory = FILM.write(tmp_path / "in")
    clean(directory, output=tmp_path / "corpus")
    # The same file size, and an mtime within the same second.
    write_srt(directory / "film.en.srt", [cue._replace(text=cue.text.replace(" the ", " our ")) for cue in FILM.en])
    assert clean(directory, output=tmp_path / "corpus").pairs == [
        (en.replace(" the ", " our "), vi) for en, vi in FILM.pairs
    ]


def test_an_output_inside_the_input_is_not_read_back(clean, bitext_directory):
    first = snapshot_directory(clean(bitext_directory, output=bitext_directory / "corpus").directory)
    assert snapshot_directory(clean(bitext_directory, output=bitext_directory / "corpus").directory) == first


def test_a_second_run_leaves_no_stale_split_and_keeps_the_users_files(clean, bitext_directory, tmp_path):
    output = clean(bitext_directory, "--test", 5, output=tmp_path / "corpus").directory
    write_file(output / "notes" / "todo.txt", "ask about licences")
    write_file(output / "README.md", (output / "README.md").read_bytes() + b"\nMy own section.\n")
    assert clean(bitext_directory, output=output).stats["splits"] == {"train": len(PAIRS)}
    files = snapshot_directory(output)
    assert files["notes/todo.txt"] == b"ask about licences"
    assert any(b"My own section." in content for content in files.values())


@pytest.mark.parametrize(
    "name", ["out/thesis.txt", "out/stats.json", "out/data/train-00000.parquet", "out/.git/HEAD", "out"]
)
def test_a_path_that_is_not_a_corpus_is_never_replaced(clean, bitext_directory, tmp_path, name):
    write_file(tmp_path / name, '{"years of work": true}')
    expected_snapshot = snapshot_directory(tmp_path)
    assert "not a corpus" in clean(bitext_directory, output=tmp_path / "out", fails=True)
    assert snapshot_directory(tmp_path) == expected_snapshot


def test_a_corpus_from_a_newer_release_is_not_replaced(clean, bitext_directory):
    corpus = clean(bitext_directory)
    write_file(corpus.directory / "stats.json", json.dumps(corpus.stats | {"format_version": 999}))
    expected_snapshot = snapshot_directory(corpus.directory)
    assert "upgrade" in clean(bitext_directory, output=corpus.directory, fails=True)
    assert snapshot_directory(corpus.directory) == expected_snapshot


def test_an_input_inside_the_output_is_refused(clean, bitext_directory):
    directory = clean(bitext_directory).directory
    expected_snapshot = snapshot_directory(directory)
    assert "another output" in clean(directory / "data", output=directory, fails=True)
    assert snapshot_directory(directory) == expected_snapshot


def test_a_symlinked_output_stays_a_symlink(clean, bitext_directory, tmp_path):
    (tmp_path / "disk").mkdir()
    (tmp_path / "link").symlink_to(tmp_path / "disk")
    for _ in range(2):
        clean(bitext_directory, output=tmp_path / "link")
    assert (tmp_path / "link").is_symlink()
    assert CorpusOutput(tmp_path / "disk").pairs == PAIRS


def test_the_working_directory_as_output_is_rejected_or_stays_valid(command, bitext_directory, tmp_path, monkeypatch):
    """A shell whose working directory was replaced would list nothing, and fail on every later command."""
    (tmp_path / "here").mkdir()
    monkeypatch.chdir(tmp_path / "here")
    result = command("clean", bitext_directory, "--langs", "en-vi", "-o", ".", fails=None)
    assert (tmp_path / "here").samefile(".")
    assert "current" in result.stderr if result.code else CorpusOutput(tmp_path / "here").pairs == PAIRS


@pytest.mark.parametrize(
    ("files", "expected_message"),
    [
        ({}, "no files"),
        ({"film.en.srt": format_srt(FILM.en)}, "no file in vi"),
        ({"film.en.srt": format_srt(FILM.en), "film.vi.srt": format_srt(make_film("other").vi)}, "does not match"),
        ({"film.en.srt": format_srt(FILM.en), "film.vi.srt": "<!DOCTYPE html><html>Not found</html>"}, "film.vi.srt"),
        ({"film.en.srt": format_srt(FILM.en), "film.vi.srt": format_srt(FILM.en)}, "is in en"),
        ({"a.en": "One.\nTwo.\nThree.\n", "a.vi": "Một.\nHai.\n"}, r"(?=.*a\.en)(?=.*a\.vi)(?=.*3)(?=.*2)"),
        ({"a.en": "Good morning.\n", "a.vi": "Good morning.\n"}, "copied"),
        ({"a.en": "", "a.vi": ""}, "empty"),
    ],
    ids=[
        "nothing",
        "one side",
        "two films",
        "a web page",
        "untranslated",
        "unequal lines",
        "all dropped",
        "empty files",
    ],
)
def test_zero_pairs_is_an_error_that_names_the_cause(clean, bitext_directory, tmp_path, files, expected_message):
    output = clean(bitext_directory, output=tmp_path / "corpus").directory
    expected_snapshot = snapshot_directory(output)
    (tmp_path / "in").mkdir()
    for name, content in files.items():
        write_file(tmp_path / "in" / name, content)
    assert re.search(expected_message, clean(tmp_path / "in", output=output, fails=True))
    assert snapshot_directory(output) == expected_snapshot


@pytest.mark.parametrize(
    ("langs", "expected_message"), [("en", "en-vi"), ("en-en", "en"), ("en-qq", "qq"), ("en-de", "is in vi")]
)
def test_wrong_languages_are_an_error(clean, tmp_path, langs, expected_message):
    assert expected_message in clean(FILM.write(tmp_path), langs=langs, fails=True)


def test_a_missing_input_is_an_error(clean, bitext_directory, tmp_path):
    assert "flims" in clean(bitext_directory, tmp_path / "flims", fails=True)


def test_invalid_files_are_listed_and_the_run_continues(clean, tmp_path):
    directory = FILM.write(tmp_path / "in")
    entities = "".join(f'<!ENTITY e{n + 1} "{f"&e{n};" * 10}">' for n in range(9))
    bomb = f'<?xml version="1.0"?><!DOCTYPE x [<!ENTITY e0 "ha">{entities}]>'
    unit = '<tu><tuv xml:lang="en"><seg>&e9;</seg></tuv><tuv xml:lang="vi"><seg>Chào.</seg></tuv></tu>'
    invalid_files = {
        "empty.srt": "",
        "binary.srt": bytes(range(256)) * 20,
        "cut.zip": b"PK\x03\x04" + bytes(40),
        "cut.tsv.gz": gzip.compress(b"a\tb\n" * 1000)[:-12],
        "poster.jpg": b"\xff\xd8\xff\xe0" + bytes(100),
        "broken.parquet": b"PAR1 and no more",
        "bomb.ttml": f'{bomb}<tt xmlns="http://www.w3.org/ns/ttml"><body><p begin="1s" end="2s">&e9;</p></body></tt>',
        "bomb.tmx": f'{bomb}<tmx version="1.4"><body>{unit}</body></tmx>',
        "unequal.en": "One.\nTwo.\n",
        "unequal.vi": "Một.\n",
    }
    for name, content in invalid_files.items():
        write_file(directory / name, content)
    (directory / "dangling.srt").symlink_to("nowhere")
    (directory / "itself.srt").symlink_to("itself.srt")
    (directory / "loop").symlink_to(directory)
    os.mkfifo(directory / "pipe.srt")
    corpus = clean(directory)
    assert corpus.pairs == FILM.pairs
    assert corpus.skipped.keys() >= {*invalid_files, "dangling.srt", "itself.srt", "pipe.srt"}
    assert all(file["detail"] for file in corpus.skipped.values())


def test_input_over_a_size_limit_is_rejected(clean, tmp_path):
    directory = FILM.write(tmp_path / "in")
    with zipfile.ZipFile(directory / "bomb.zip", "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        archive.writestr("huge.srt", b"1\n00:00:01,000 --> 00:00:02,000\n" + b"a" * (65 << 20))
    write_file(directory / "line.tsv", b"Hello.\tXin " + b"a" * (20 << 20))
    corpus = clean(directory)
    assert corpus.pairs == FILM.pairs
    assert all("MB" in corpus.skipped[name]["detail"] for name in ("bomb.zip/huge.srt", "line.tsv"))


def test_an_earlier_corpus_among_the_files_is_read_only_if_named(clean, tmp_path):
    directory = FILM.write(tmp_path / "in")
    other_film = make_film("deleted since", 20)
    earlier = clean(other_film.write(tmp_path / "other"), output=directory / "earlier").directory
    corpus = clean(directory)
    assert corpus.pairs == FILM.pairs
    assert "earlier corpus" in corpus.stderr
    assert set(clean(directory, earlier).pairs) == {*FILM.pairs, *other_film.pairs}


def test_an_archive_cannot_traverse_paths(clean, tmp_path):
    (tmp_path / "a" / "b").mkdir(parents=True)
    with zipfile.ZipFile(tmp_path / "a" / "b" / "pack.zip", "w") as archive:
        archive.writestr("../../escaped.en.srt", format_srt(FILM.en))
        archive.writestr(zipfile.ZipInfo(str(tmp_path / "escaped.vi.srt")), format_srt(FILM.vi))
    assert clean(tmp_path / "a" / "b", output=tmp_path / "a" / "b" / "corpus").pairs == FILM.pairs
    assert not list(tmp_path.rglob("escaped*"))


def test_special_characters_in_file_names_are_escaped(clean, command, tmp_path):
    name = "<img src=x onerror=alert(1)> [1080p] *\x1b[2J\t{0}"
    directory = FILM.write(tmp_path / "in [a-z]", name)
    write_file(directory / f"{name}.ass", "")
    corpus = clean(directory, output=tmp_path / "out [*] %s")
    assert corpus.pairs == FILM.pairs
    assert "<img" not in (corpus.directory / "report.html").read_text(encoding="utf-8")
    aligned = command("align", directory, "--langs", "en-vi")
    assert "\x1b" not in corpus.stderr + aligned.stderr + aligned.stdout
    assert {line.count("\t") for line in aligned.stdout.splitlines()} == {2}


def test_the_work_directory_may_be_deleted(clean, bitext_directory, tmp_path):
    output = clean(bitext_directory, output=tmp_path / "parent" / "corpus").directory
    expected_snapshot = snapshot_directory(output)
    [work_directory] = set(output.parent.iterdir()) - {output}
    shutil.rmtree(work_directory)
    assert snapshot_directory(clean(bitext_directory, output=output).directory) == expected_snapshot
