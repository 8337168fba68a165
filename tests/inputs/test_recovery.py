"""Malformed records, resource limits, unsupported formats and cache keys."""

import bz2
import csv
import gzip
import io
import json
import lzma
import os
import random
import zipfile
from compression import zstd

import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.builders import write_file, write_moses
from support.grammar import generate_sentence_pairs

from corpuskit.errors import InvalidFileError
from corpuskit.inputs import lines
from corpuskit.inputs.bitext import ReadReport, find_bitexts
from corpuskit.inputs.discovery import discover_files
from corpuskit.text.language_codes import parse_language_pair

LANGS = parse_language_pair("en-vi")
PAIRS = generate_sentence_pairs(20)


def find_bitext(path):
    (bitext,), _ = find_bitexts(discover_files([path]).bitexts, LANGS)
    return bitext


def read_pairs(path, report=None):
    frame = pl.concat(find_bitext(path).read_batches(1000, report))
    return [pair for pair in frame.select("source", "target").rows() if pair[1]]


def format_unit(en, vi):
    return f'<tu><tuv xml:lang="en"><seg>{en}</seg></tuv><tuv xml:lang="vi"><seg>{vi}</seg></tuv></tu>'


def format_object(en, vi):
    return json.dumps({"en": en, "vi": vi}, ensure_ascii=False)


# By suffix: the text before, between and after the records, a function that formats one, and malformed records.
FORMATS = {
    "jsonl": ("", "\n", "\n", format_object, ['{"en": "The ferry', '{"en": "a "b" c", "vi": "d"}', "null"]),
    "json": ("[", ", ", "]", format_object, ['{"en": "The ferry', '{"en": "a "b" c", "vi": "d"}']),
    "csv": ("en,vi\n", "\n", "\n", '"{}","{}"'.format, ['"The ferry,Phà', '"a "b" c",d', 'Ferry,"Phà']),
    "tmx": (
        "<tmx><body>",
        "",
        "</body></tmx>",
        format_unit,
        [format_unit("R&D", "a"), format_unit("a < b", "c"), "<tu><tuv"],
    ),
}


@pytest.mark.parametrize("index", [0, 7, 20])
@pytest.mark.parametrize(
    ("suffix", "malformed"), [(suffix, record) for suffix, parts in FORMATS.items() for record in parts[-1]]
)
def test_a_malformed_record_affects_only_itself(tmp_path, suffix, malformed, index):
    start, separator, end, format_record, _ = FORMATS[suffix]
    records = [format_record(*pair) for pair in PAIRS]
    records.insert(index, malformed)
    path = write_file(tmp_path / f"x.{suffix}", start + separator.join(records) + end)
    report = ReadReport()
    assert read_pairs(path, report) == PAIRS
    assert report.malformed_count == 1
    assert f" {index + 1 + (suffix == 'csv')} " in report.first_malformed
    bitext = find_bitext(path)
    with pytest.raises(InvalidFileError, match=report.first_malformed):  # as a test set is read
        list(bitext.reader(bitext.files, LANGS))


def test_clean_reports_a_malformed_record(clean, tmp_path):
    corpus = clean(write_file(tmp_path / "x.jsonl", "\n".join(format_object(*pair) for pair in PAIRS)[:-9]))
    assert corpus.pairs == PAIRS[:-1]
    assert [row["position"] for row in corpus.dropped] == [20]
    assert "x.jsonl: skipped 1 malformed record: line 20" in corpus.notes


CELL = st.text('ab ,"\n\t&<]}', max_size=12).map("a{}b".format)


@pytest.mark.parametrize("suffix", ["csv", "json", "tmx"])
@given(pairs=st.lists(st.tuples(CELL, CELL), min_size=1, max_size=12), block_size=st.integers(64, 200))
def test_records_can_span_blocks(tmp_path_factory, suffix, pairs, block_size):
    if suffix == "csv":
        csv.writer(text := io.StringIO()).writerows([("en", "vi"), *pairs])
        content = text.getvalue()
    else:
        start, separator, end, format_record, _ = FORMATS[suffix]
        escapes = str.maketrans({"&": "&amp;", "<": "&lt;"} if suffix == "tmx" else {})
        content = start + separator.join(format_record(*(side.translate(escapes) for side in p)) for p in pairs) + end
    bitext = find_bitext(write_file(tmp_path_factory.mktemp("blocks") / f"x.{suffix}", content))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(lines, "_BLOCK_BYTES", block_size * (4 if suffix == "csv" else 1))
        assert pl.concat(bitext.reader(bitext.files, LANGS)).select("source", "target").rows() == pairs


def test_excel_quoting_is_detected_in_a_later_block(tmp_path):
    pairs = [(f"The ferry number {index} is late", "Phà đến muộn " * 5) for index in range(12_000)]
    pairs += [('He said "no"', 'Anh nói "không"'), ("Two\nlines", "Hai\ndòng"), *pairs[:5]]
    csv.writer(text := io.StringIO(), dialect="excel-tab").writerows(pairs)
    assert text.getvalue().encode().index(b'"') > 1 << 20
    assert read_pairs(write_file(tmp_path / "x.tsv", text.getvalue())) == pairs


@pytest.mark.parametrize(
    ("segment", "expected"),
    [
        ("Stay<ph>&lt;br/&gt;</ph>here.", "Stay here."),
        ('Stay.<ph x="1" type="lb"/>Wait.', "Stay. Wait."),
        ("Stay<ph>{\\line}</ph>here <ph>\\n</ph>now<ph/>.", "Stay here now."),
        ('Stay<ept i="1">&lt;/p&gt;</ept><bpt i="2">&lt;p&gt;</bpt>here', "Stay here"),
        ('<bpt i="1">&lt;b&gt;</bpt>S<ept i="1">&lt;/b&gt;</ept>t<ph>&lt;i&gt;</ph>ay', "Stay"),
        ("St\x02ay\x0bhere&#x1F;now&#3;.", "Stay here now."),
        ("Caf&eacute; &amp; <!-- <tu> -->tea &lt;3", "Café & tea <3"),
    ],
)
def test_tmx_inline_codes_and_control_characters(tmp_path, segment, expected):
    units = format_unit(segment, "Ở lại.") + format_unit(*PAIRS[0])
    path = write_file(tmp_path / "x.tmx", f"<tmx><body>{units}</body></tmx>")
    assert read_pairs(path) == [(expected, "Ở lại."), PAIRS[0]]


def test_tmx_declarations_apply_to_each_unit(tmp_path):
    unit = format_unit("&ship; ½", "Phà").replace("<tu>", '<tu a:id="1">')
    prolog = '<?xml version="1.0" encoding="windows-1252"?><!DOCTYPE tmx [<!ENTITY ship "Ferry">]><tmx xmlns:a="b">'
    path = write_file(tmp_path / "x.tmx", f"{prolog}<body>{unit * 2}</body></tmx>".encode("cp1252"))
    assert read_pairs(path) == [("Ferry ½", "Phà")] * 2


def compress_zip(content):
    with zipfile.ZipFile(result := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("x.tsv", content)
    return result.getvalue()


def format_blank_parquet():
    pl.select(en=pl.repeat("", 1_000_000), vi=pl.repeat("", 1_000_000)).write_parquet(content := io.BytesIO())
    return content.getvalue()


@pytest.mark.parametrize(
    ("names", "make_content"),
    [
        (["x.en.xz", "x.vi.xz"], lambda: lzma.compress(b"\n" * 3_000_000, preset=0)),
        (["x.en.zst", "x.vi.zst"], lambda: zstd.compress(b" .\r\n" * 100_000)),
        (["x.en.gz", "x.vi.gz"], lambda: gzip.compress(b"Hello\n" * 500_000)),
        (["x.csv.bz2"], lambda: bz2.compress(b"en,vi\n" + b",\n" * 20_000)),
        (["x.json.gz"], lambda: gzip.compress(b'[{"en":"a","vi":"b"}' + b",{}" * 100_000)),
        (["x.zip"], lambda: compress_zip("a\tb\n" * 500_000)),
        (["x.parquet"], format_blank_parquet),
        (["x.en", "x.vi"], lambda: b"\n" * 2_100_000),
    ],
)
def test_row_bombs_are_rejected(tmp_path, names, make_content):
    for name in names:
        write_file(tmp_path / name, make_content())
    with pytest.raises(InvalidFileError, match="rows") as error:
        read_pairs(tmp_path)
    assert error.value.reason == "too_large"


def test_archive_members_divide_the_unconditional_limit(tmp_path):
    with zipfile.ZipFile(tmp_path / "x.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        for index in range(100):
            archive.writestr(f"{index}.tsv", "en\tvi\n" + "\n" * 9000)
    bitexts, _ = find_bitexts(discover_files([tmp_path]).bitexts, LANGS)
    with pytest.raises(InvalidFileError, match="blank"):
        list(bitexts[0].read_batches(1000))


@pytest.mark.parametrize(
    ("suffix", "content", "reason"),
    [
        *((suffix, "One.\n", "unsupported") for suffix in ("odt", "RTF", "rst.gz", "pot", "xls", "mobi")),
        ("tsv", "<!DOCTYPE html>\n<p>One.</p>\n".encode("utf-16"), "unsupported"),
        ("txt", '# Catalog\nmsgid "One."\nmsgstr "Một."\n', "unsupported"),
        ("xml", '<?xml version="1.0"?>\n<resources>\n</resources>', "unsupported"),
        ("csv", compress_zip("a\tb\n"), "unsupported"),
        ("csv", b"%PDF-1.7\n", "unsupported"),
        ("bin", random.Random(0).randbytes(2000), "not_text"),
    ],
    ids=lambda value: value if isinstance(value, str) and value.isidentifier() else "",
)
def test_unsupported_files_are_never_paired(tmp_path, suffix, content, reason):
    for name in ("a.en", "a.vi", "b.en"):
        write_file(tmp_path / f"{name}.{suffix}", content)
    assert [file.reason for file in discover_files([tmp_path]).rejected] == [reason] * 3


@pytest.mark.parametrize("is_archive", [False, True])
def test_an_edit_with_the_same_size_and_mtime_is_read(clean, tmp_path, is_archive):
    path = tmp_path / ("x.zip" if is_archive else "x.tsv")
    for number in ("12", "34"):
        pairs = [*PAIRS, (f"We sold {number} tickets.", f"Chúng tôi đã bán {number} vé.")]
        content = "".join(f"{en}\t{vi}\n" for en, vi in pairs)
        if is_archive:
            with zipfile.ZipFile(path, "w") as archive:
                archive.writestr("x.tsv", content)
        else:
            write_file(path, content)
        os.utime(path, ns=(10**18, 10**18))
        assert clean(path, output=tmp_path / "corpus").pairs == pairs


def test_manifest_edits_are_read_and_sanitized(clean, tmp_path):
    write_moses(tmp_path / "crawl", PAIRS)
    for host in ("a.test", "b.test"):
        record = {"format": 1, "path": "text.en", "url": f"https://mai:secret@{host}/text?token=secret"}
        write_file(tmp_path / "crawl/manifest.jsonl", json.dumps(record))
        corpus = clean(tmp_path / "crawl", output=tmp_path / "corpus")
        assert {row["origin"] for row in corpus.kept} == {f"https://{host}/text"}


@pytest.mark.parametrize("extra_columns", [{}, {"target_document": "C:\\Users\\mai\\b.srt", "start_ms": 5}])
def test_stored_provenance_is_sanitized(tmp_path, extra_columns):
    record = {"en": "Go.", "vi": "Đi.", "document": "/home/mai/films/a.srt", "origin": "https://mai:pw@a.test/a"}
    path = write_file(tmp_path / "x.jsonl", json.dumps(record | extra_columns))
    (row,) = pl.concat(find_bitext(path).read_batches(10)).to_dicts()
    assert "mai" not in repr(row)
    assert (row["origin"], row["document"].rpartition("/")[2]) == ("https://a.test/a", "a.srt")


def test_deeply_nested_json_is_rejected(tmp_path):
    write_file(tmp_path / "x.json", "[" * 500_000)
    with pytest.raises(InvalidFileError, match="nested too deeply"):
        read_pairs(tmp_path)
