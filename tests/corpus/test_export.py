import csv
import json
import subprocess
import sys
import zipfile

import fastexcel
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from lxml import etree
from support.exports import write_dataset
from support.stored_corpus import make_shard, write_corpus
from translate.storage.tmx import tmxfile

from corpuskit.corpus import workbook
from corpuskit.corpus.export import export
from corpuskit.corpus.export_formats import FORMATS
from corpuskit.corpus.read import is_corpus, open_corpus
from corpuskit.corpus.schema import PAIR_COLUMNS
from corpuskit.errors import CorpuskitError
from corpuskit.inputs.bitext import find_bitexts
from corpuskit.inputs.discovery import discover_files
from corpuskit.text.language_codes import parse_language_pair

PAIRS = [
    ('"Wait," she said.', '"Chờ đã," cô nói.'),
    ('"An open quotation', '"Lời nói còn dở'),
    ("=SUM(A1) is a formula.", "=SUM(A1) là công thức."),
    (r"Open C:\new\table, please.", r"Mở C:\new\table nhé."),
    ("Write <b>&amp;</b> or ]]> here.", "Viết <b>&amp;</b> hoặc ]]> ở đây 🙂."),
]


def make_corpus(directory, splits, **stats):
    provenance = {"document": "<Ferry>.en.srt", "target_document": "Phà.vi.srt", "origin": "https://a.test/?a&b"}
    shards = {
        split: [make_shard(pairs, position=[10 * (index + 1) for index in range(len(pairs))], **provenance)]
        for split, pairs in splits.items()
    }
    return write_corpus(directory, shards, **stats)


def read_pairs(path, langs="en-vi"):
    bitexts, rejected = find_bitexts(discover_files([path]).bitexts, parse_language_pair(langs))
    assert not rejected
    return pl.concat(batch for bitext in bitexts for batch in bitext.read_batches(100)).drop("kind")


@pytest.fixture
def corpus(tmp_path):
    return make_corpus(tmp_path / "corpus", {"train": PAIRS})


def test_other_tools_read_each_format(command, corpus, tmp_path):
    for name, path in {"moses": "corpus", "tsv": "a.tsv", "jsonl": "a.jsonl", "tmx": "a.tmx"}.items():
        assert "5 pairs" in command("export", corpus, "--format", name, "-o", tmp_path / path).stderr

    def read_lines(name):
        return (tmp_path / name).read_bytes().decode("utf-8").split("\n")[:-1]

    assert list(zip(read_lines("corpus.en"), read_lines("corpus.vi"), strict=True)) == PAIRS
    assert list(map(tuple, csv.reader(read_lines("a.tsv"), delimiter="\t", quoting=csv.QUOTE_NONE))) == PAIRS
    assert [tuple(json.loads(line)["translation"].values()) for line in read_lines("a.jsonl")] == PAIRS
    assert [(unit.source, unit.target) for unit in tmxfile.parsefile(str(tmp_path / "a.tmx")).units] == PAIRS


SENTENCE = st.lists(st.sampled_from([*"aệ\"'\\<>&=,;|#", "&amp;", "\\t", "x y", "🙂"]), min_size=1).map("".join)


@pytest.mark.parametrize("format", FORMATS)
@settings(max_examples=25)
@given(pairs=st.lists(st.tuples(SENTENCE, SENTENCE), max_size=6))
def test_text_survives_the_round_trip(tmp_path_factory, format, pairs):
    directory = tmp_path_factory.mktemp("trip")
    export(make_corpus(directory / "corpus", {"train": pairs + PAIRS}), f"{directory}/out/", format)
    assert read_pairs(directory / "out").select("source", "target").rows() == pairs + PAIRS


@pytest.mark.parametrize("suffix", [".gz", ".xz", ".bz2", ".zst"])
def test_a_compressed_name_gets_compressed_content(corpus, tmp_path, suffix):
    written = export(corpus, tmp_path / f"out/films{suffix}", "moses")
    assert [path.name for path in written] == [f"films.en{suffix}", f"films.vi{suffix}"]
    assert read_pairs(tmp_path / "out").select("source", "target").rows() == PAIRS


def test_a_corpus_and_its_jsonl_round_trip_in_either_direction(tmp_path):
    corpus = make_corpus(tmp_path / "corpus", {"train": [("Late , again .", "Lại muộn , rồi .")] * 3})
    (corpus / "README.md").write_text("# Card", encoding="utf-8")
    stored = pl.concat(open_corpus(corpus).batches("train")).select(*PAIR_COLUMNS)
    export(corpus, tmp_path / "a.jsonl", "jsonl")
    swapped = stored.with_columns(
        source="target", target="source", document="target_document", target_document="document"
    )
    for path in (corpus, tmp_path / "a.jsonl"):
        assert read_pairs(path).equals(stored)
        assert read_pairs(path, "vi-en").equals(swapped)


def test_tmx_keeps_provenance(corpus, tmp_path):
    export(corpus, tmp_path / "a.tmx", "tmx")
    provenance = read_pairs(tmp_path / "a.tmx").select("document", "origin", "license").unique().rows()
    assert provenance == [("<Ferry>.en.srt", "https://a.test/?a&b", "cc-by-4.0")]


def test_splits_have_separate_files(tmp_path):
    corpus = make_corpus(tmp_path / "corpus", {"test": PAIRS[:2], "train": PAIRS[2:]})
    assert export(corpus, tmp_path / "a.tsv", "tsv") == {tmp_path / "a.train.tsv": 3, tmp_path / "a.test.tsv": 2}
    assert export(corpus, tmp_path / "b.tsv", "tsv", split="test") == {tmp_path / "b.tsv": 2}
    with pytest.raises(CorpuskitError, match="it has train, test"):
        export(corpus, tmp_path / "c.tsv", "tsv", split="dev")


def test_overwriting_requires_force(corpuskit, corpus, tmp_path):
    original = tmp_path / "out/films.vi"
    original.parent.mkdir()
    original.write_bytes(b"the only copy\n")
    command = ("export", corpus, "--format", "moses", "-o", tmp_path / "out/films")
    assert "--force" in corpuskit(*command, fails=True).stderr
    assert [path.read_bytes() for path in original.parent.iterdir()] == [b"the only copy\n"]
    corpuskit(*command, "--force")
    assert set(export(corpus, tmp_path / "out/films", "moses").values()) == {5}
    with pytest.raises(CorpuskitError, match="outside"):
        export(corpus, corpus / "stats.json", "jsonl", force=True)


def test_a_damaged_corpus_leaves_no_file(corpus, tmp_path):
    (corpus / "data/train-00001.parquet").write_bytes(b"truncated")
    with pytest.raises(CorpuskitError, match=r"train-00001\.parquet is damaged"):
        export(corpus, tmp_path / "out/a.tsv", "tsv")
    assert not list((tmp_path / "out").iterdir())


def test_only_a_corpus_of_a_known_version_opens(tmp_path):
    newer = make_corpus(tmp_path / "newer", {"train": PAIRS}, format_version=2)
    assert is_corpus(newer)
    assert not is_corpus(tmp_path)
    with pytest.raises(CorpuskitError, match="format 2"):
        open_corpus(str(newer))
    assert "format 2" in discover_files([newer]).rejected[0].detail
    with pytest.raises(CorpuskitError, match="not a corpus"):
        open_corpus(tmp_path)


@pytest.mark.parametrize("output", ["-", "loop/films"])
def test_an_output_that_is_not_a_file_is_an_error(corpuskit, corpus, tmp_path, output):
    (tmp_path / "loop").symlink_to("loop")
    message = corpuskit("export", corpus, "--format", "moses", "-o", output, cwd=tmp_path, fails=True).stderr
    assert message.startswith(("error: export writes files", "error: loop: "))


def test_xlsx_has_text_cells_and_keeps_provenance(tmp_path):
    texts = ["=1+1", "{=A1}", "+84", "-5", "@A1", "007", "TRUE", "https://a.test/", "<r><t>a</t></r>", "_x0041_"]
    corpus = make_corpus(tmp_path / "corpus", {"train": PAIRS + [(text, text) for text in texts]})
    export(corpus, tmp_path / "a.xlsx", "xlsx")
    with zipfile.ZipFile(tmp_path / "a.xlsx") as archive:
        sheet = etree.fromstring(archive.read("xl/worksheets/sheet1.xml"))
    assert {cell.get("t") for cell in sheet.iter("{*}c") if cell.get("r")[0] in "AB"} == {"inlineStr"}
    assert not list(sheet.iter("{*}f", "{*}hyperlink"))
    assert read_pairs(tmp_path / "a.xlsx").equals(pl.concat(open_corpus(corpus).batches("train")).drop("score"))


def test_xlsx_is_reproducible_and_continues_on_further_sheets(corpus, tmp_path, monkeypatch):
    monkeypatch.setattr(workbook, "MAX_SHEET_PAIRS", 3)
    for _ in range(2):  # without --force, so the bytes must be equal
        assert export(corpus, tmp_path / "a.xlsx", "xlsx") == {tmp_path / "a.xlsx": 5}
    assert fastexcel.read_excel(tmp_path / "a.xlsx").sheet_names == ["pairs", "pairs 2"]
    assert read_pairs(tmp_path / "a.xlsx").select("source", "target").rows() == PAIRS


def test_xlsx_never_truncates_a_sentence(tmp_path):
    corpus = make_corpus(tmp_path / "corpus", {"train": [*PAIRS, ("🙂" * 17_000, "dài")]})
    with pytest.raises(CorpuskitError, match=r"pair 6 of a\.xlsx exceeds"):
        export(corpus, tmp_path / "out/a.xlsx", "xlsx")
    assert not list((tmp_path / "out").iterdir())


def test_each_language_pair_of_a_dataset_has_separate_files(tmp_path):
    splits = {"en-vi": {"train": PAIRS[2:], "test": PAIRS[:2]}, "en-pt_BR": {"train": [("Yes.", "Sim.")]}}
    dataset = write_dataset(tmp_path / "dataset", splits)

    def export_names(output, format, **options):
        return {path.name: count for path, count in export(dataset, f"{tmp_path}/{output}", format, **options).items()}

    assert export_names("out/", "tsv") == {"en-vi.train.tsv": 3, "en-vi.test.tsv": 2, "en-pt_BR.train.tsv": 1}
    assert export_names("a", "moses", split="test") == {"a.en-vi.en": 2, "a.en-vi.vi": 2}
    assert export_names("b.jsonl.gz", "chat", top=1) == {
        "b.en-vi.train.jsonl.gz": 1,
        "b.en-vi.test.jsonl.gz": 2,
        "b.en-pt_BR.train.jsonl.gz": 1,
    }
    for corpus in (dataset, dataset / "en-vi"):
        with pytest.raises(CorpuskitError, match="outside"):
            export(corpus, dataset / "a.tsv", "tsv")


@pytest.mark.parametrize(
    ("options", "expected_message"),
    [
        ("tsv --top 0", "--top must be"),
        ("tsv --min-score nan", "--min-score must be"),
        ("tsv --min-score 80", "--min-score must be"),
        ("tsv --min-score 0.6 --top 2", "no training pair"),
        ("tsv --context 2", "--context requires --format chat"),
        ("tmx --both-directions", "--both-directions requires --format chat"),
        ("chat --context 0", "--context must be"),
        ("chat --prompt Translate", "{text} once, not 0"),
        ("chat --prompt {text}{text}", "{text} once, not 2"),
        ("chat --prompt {text.upper}", "the placeholders are"),
        ("chat --prompt {}{text}", "the placeholders are"),
        ("chat --prompt {text", "invalid --prompt"),
        ("xlsx", "already compressed"),
    ],
)
def test_an_invalid_option_is_an_error(command, corpus, tmp_path, options, expected_message):
    result = command("export", corpus, "-o", tmp_path / "out/a.gz", "--format", *options.split(), fails=True)
    assert expected_message in result.stderr
    assert not list(tmp_path.glob("out/*"))


def test_rerun_deletes_the_partial_files_of_a_killed_export(tmp_path):
    corpus, output = write_corpus(tmp_path / "corpus", {"train": [make_shard(PAIRS)]}), tmp_path / "out" / "a.tsv"
    kill_before_rename = "import os, pathlib; pathlib.Path.replace = lambda *_: os._exit(9)"
    script = f"{kill_before_rename}; import corpuskit, sys; corpuskit.export(*sys.argv[1:], 'tsv')"
    assert subprocess.run([sys.executable, "-c", script, corpus, output]).returncode == 9
    assert list(output.parent.rglob(output.name))
    export(corpus, output, "tsv")
    assert list(output.parent.iterdir()) == [output]
