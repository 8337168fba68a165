"""Column selection, JSON documents and workbooks."""

import csv
import io
import json
import re
import zipfile

import polars as pl
import pytest
import xlsxwriter
from support.builders import write_file
from support.grammar import generate_sentence_pairs

from corpuskit.errors import InvalidFileError
from corpuskit.inputs.bitext import ReadReport, find_bitexts
from corpuskit.inputs.discovery import discover_files
from corpuskit.text.language_codes import parse_language_pair

PAIRS = generate_sentence_pairs(30)
RECORDS = [{"en": en, "vi": vi} for en, vi in PAIRS]
UNRELATED = [en for en, _ in generate_sentence_pairs(30, "other")]
GERMAN = [
    "Der Zug fährt heute nicht, weil es stark geschneit hat.",
    "Wir haben die Schlüssel gestern im Garten gefunden.",
    "Meine Schwester arbeitet seit einem Jahr in der Stadt.",
]


def read_file(path, content, columns=None, report=None):
    (bitext,), _ = find_bitexts(
        discover_files([write_file(path, content)]).bitexts, parse_language_pair("en-vi"), columns
    )
    return pl.concat(bitext.read_batches(1000, report))


def get_pairs(frame):
    return frame.select("source", "target").rows()


def format_workbook(sheets, hidden=()):
    content = io.BytesIO()
    with xlsxwriter.Workbook(content, {"in_memory": True}) as workbook:
        for name, rows in sheets.items():
            sheet = workbook.add_worksheet(name)
            for index, row in rows.items() if isinstance(rows, dict) else enumerate(rows):
                sheet.write_row(index, 0, row)
            if name in hidden:
                sheet.hide()
    return content.getvalue()


def format_table(suffix, header, rows):
    if suffix == "xlsx":
        return format_workbook({"Sheet": [header, *rows] if header else rows})
    records = [dict(zip(header, row, strict=True)) for row in rows] if header else rows
    if suffix == "jsonl":
        return "".join(json.dumps(record) + "\n" for record in records)
    if suffix == "parquet":
        pl.DataFrame(records).write_parquet(content := io.BytesIO())
        return content.getvalue()
    csv.writer(text := io.StringIO()).writerows([header, *rows] if header else rows)
    return text.getvalue()


NAMED_LAYOUTS = {
    "label": (("source", "text", "translation"), lambda i, en, vi: (("Wiki", "City News")[i % 2], en, vi)),
    "url": (("source", "text", "target"), lambda i, en, vi: (f"https://a.test/{i}", en, vi)),
    "title": (("source", "input", "output"), lambda i, en, vi: (UNRELATED[i], en, vi)),
    "codes": (("src", "tgt", "srcText", "tgtText"), lambda i, en, vi: ("eng_Latn", "vie_Latn", en, vi)),
    "scores": (("en", "vi", "en_text", "vi_text"), lambda i, en, vi: (i / 7, i / 9, en, vi)),
    "unknown name": (("source", "body", "target"), lambda i, en, vi: ("Wiki", en, vi)),
}


@pytest.mark.parametrize("suffix", ["csv", "jsonl", "parquet", "xlsx"])
@pytest.mark.parametrize("layout", NAMED_LAYOUTS)
def test_content_overrides_column_names(tmp_path, suffix, layout):
    header, make_row = NAMED_LAYOUTS[layout]
    content = format_table(suffix, header, [make_row(i, *pair) for i, pair in enumerate(PAIRS)])
    assert get_pairs(read_file(tmp_path / f"x.{suffix}", content, report=(report := ReadReport()))) == PAIRS
    assert report.columns == [header[-2:]]


@pytest.mark.parametrize("suffix", ["csv", "jsonl", "xlsx"])
@pytest.mark.parametrize(
    "make_row",
    [
        lambda i, en, vi: (f"Shared under CC0 by user {i} ({en[-9:]})", en, vi),
        lambda i, en, vi: (en, vi, ("news", "film talk", "law")[i % 3]),
        lambda i, en, vi: ("en", "vi", en, vi),
        lambda i, en, vi: (f"doc-{i}", vi, f"{en.split()[-1]} {GERMAN[i % 3]}", en),
    ],
    ids=["attribution", "domain", "language codes", "third language"],
)
def test_headerless_columns_are_selected_by_content(tmp_path, suffix, make_row):
    content = format_table(suffix, None, [make_row(i, *pair) for i, pair in enumerate(PAIRS)])
    assert get_pairs(read_file(tmp_path / f"x.{suffix}", content)) == PAIRS


def test_a_sentence_with_many_translations_is_not_metadata(tmp_path):
    rows = [(PAIRS[0][0], vi) for _, vi in PAIRS]
    assert get_pairs(read_file(tmp_path / "x.csv", format_table("csv", ("source", "target"), rows))) == rows


@pytest.mark.parametrize(("header", "value"), [(("source", "target"), "Wiki"), (("id", "vi"), 7)])
def test_monolingual_table_is_rejected(tmp_path, header, value):
    content = format_table("csv", header, [(value, vi) for _, vi in PAIRS])
    with pytest.raises(InvalidFileError, match=r"column (source|1) contains metadata.*--columns"):
        read_file(tmp_path / "x.csv", content)


@pytest.mark.parametrize("suffix", ["csv", "jsonl", "parquet", "xlsx"])
def test_requested_columns_override_the_selection(tmp_path, suffix):
    content = format_table(suffix, ("en", "vi", "Final", "Draft"), [("a", "b", vi, en) for en, vi in PAIRS])
    for columns in [("draft", "Final"), ("4", "3"), ("Draft", "3")]:
        assert get_pairs(read_file(tmp_path / f"x.{suffix}", content, columns)) == PAIRS
    for columns in [("Draft", "Missing"), ("1", "5"), ("0", "1"), ("Draft", "4")]:
        with pytest.raises(InvalidFileError, match="does not match two of its columns: en, vi, Final, Draft"):
            read_file(tmp_path / f"x.{suffix}", content, columns)


def test_summary_has_one_note_per_layout(clean, tmp_path):
    for index, start in enumerate(range(0, 30, 10)):
        rows = [("Wiki", *pair) for pair in PAIRS[start : start + 10]]
        write_file(tmp_path / f"{index}.jsonl", format_table("jsonl", ("source", "text", "translation"), rows))
    corpus = clean(tmp_path)
    assert corpus.notes.count("from column") == 2
    assert '0.jsonl and 2 more: read en from column "text" and vi from column "translation".' in corpus.notes


JSON_DOCUMENTS = {
    "indented": json.dumps(RECORDS, indent=2),
    "one line": json.dumps(RECORDS, ensure_ascii=False),
    "record per line": "[\n" + ",\n".join(map(json.dumps, RECORDS)) + ",\n]",
    "nested": json.dumps([{"id": 1, "translation": record} for record in RECORDS]),
    "wrapped": json.dumps({"version": [1, 2], "info": {"a": "b"}, "data": RECORDS, "count": 30}, indent=1),
    "arrays": json.dumps(PAIRS),
    "arrays with header": json.dumps([("vi", "en"), *(pair[::-1] for pair in PAIRS)]),
    "columns": json.dumps({"en": [en for en, _ in PAIRS], "vi": [vi for _, vi in PAIRS]}),
    "pandas": json.dumps({key: {i: record[key] for i, record in enumerate(RECORDS)} for key in ("en", "vi")}),
    "by identifier": json.dumps(dict(enumerate(RECORDS))),
    "sequence": "\n".join(json.dumps(record, indent=1) for record in RECORDS),
    "code fence": f"```json\n// Phrases\n{json.dumps(RECORDS)}\n```\n",
    "utf-16": json.dumps(RECORDS, ensure_ascii=False).encode("utf-16"),
}


@pytest.mark.parametrize("name", JSON_DOCUMENTS)
def test_json_documents_give_the_same_pairs(tmp_path, name):
    assert get_pairs(read_file(tmp_path / "x.json", JSON_DOCUMENTS[name])) == PAIRS


def test_json_array_can_exceed_the_line_limit(tmp_path):
    pairs = [(f"{index}, " * 1000, "ệ, }]" * 1000) for index in range(1500)]
    content = json.dumps([{"en": en, "vi": vi} for en, vi in pairs], ensure_ascii=False).encode()
    assert len(content) > 16 << 20
    (bitext,), _ = find_bitexts(
        discover_files([write_file(tmp_path / "x.json", content)]).bitexts, parse_language_pair("en-vi")
    )
    assert get_pairs(pl.concat(bitext.reader(bitext.files, bitext.langs))) == pairs


def test_json_splits_are_not_merged(tmp_path):
    with pytest.raises(InvalidFileError, match="several arrays"):
        read_file(tmp_path / "x.json", json.dumps({"train": RECORDS, "test": RECORDS}))


def test_each_visible_sheet_has_its_own_layout(tmp_path):
    sheets = {
        "About": [["Phrases for the ferry"]],
        "First": [[], ["Phrases"], [], ["No.", "English", "Vietnamese"], *([1, *pair] for pair in PAIRS[:20])],
        "Empty": [],
        "Second": [["", "vi", "en"], *(["", vi, en] for en, vi in PAIRS[20:]), ["", 7, 7.5]],
        "Old": [["en", "vi"], *PAIRS],
    }
    frame = read_file(tmp_path / "x.xlsx", format_workbook(sheets, ["Old"]), report=(report := ReadReport()))
    assert get_pairs(frame) == [*PAIRS, ("7.5", "7")]
    assert frame.select("document", "position", "kind")[[0, 20]].rows() == [
        ("x.xlsx/First", 5, "bitext"),
        ("x.xlsx/Second", 2, "bitext"),
    ]
    assert [description.split()[0] for description in report.skipped_sheets] == ["About"]


def edit_workbook_part(part_name, edit_part):
    content = format_workbook({"A": PAIRS})
    with zipfile.ZipFile(io.BytesIO(content)) as old, zipfile.ZipFile(result := io.BytesIO(), "w") as new:
        for name in old.namelist():
            new.writestr(name, edit_part(old.read(name)) if name.endswith(part_name) else old.read(name))
    return result.getvalue()


def repeat_sheet_entry(xml):
    return re.sub(rb"<sheet [^>]*>", lambda match: match[0] * 3000, xml)


@pytest.mark.parametrize(
    ("make_content", "message"),
    [
        (lambda: format_workbook({"A": {0: ["en", "vi"], 1_000_000: [None] * 99 + ["x"]}}), "spans more than"),
        (lambda: format_workbook({"A": [["long " * 6000] * 10] * 400}), "expands to more than"),
        (lambda: edit_workbook_part("sheet1.xml", lambda xml: xml[:900]), "not readable as xlsx"),
        (lambda: edit_workbook_part("workbook.xml", repeat_sheet_entry), "more sheets than it contains"),
        (lambda: format_workbook({"A": PAIRS})[:-100], "cannot be decompressed"),
        (lambda: format_workbook({"A": []}), "no sentence pairs"),
        (lambda: format_workbook({"A": [["de", "fr"], ["Ja", "Oui"]]}), "sheet A: needs columns"),
        (lambda: b"\xd0\xcf\x11\xe0" + bytes(500), "password-protected"),
    ],
)
def test_unusable_workbooks_are_rejected(tmp_path, make_content, message):
    with pytest.raises(InvalidFileError, match=message):
        read_file(tmp_path / "x.xlsx", make_content())


def test_words_that_are_language_codes_after_a_data_row_are_not_a_header(tmp_path):
    pairs = [*PAIRS[:2], ("to", "ta"), *PAIRS[2:]]
    assert get_pairs(read_file(tmp_path / "a.tsv", "".join(f"{en}\t{vi}\n" for en, vi in pairs))) == pairs
