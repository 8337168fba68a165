import csv
import gzip
import io
import json
import pickle
import zipfile
from compression import zstd

import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from corpuskit import CorpuskitError, clean
from corpuskit.corpus.schema import PAIR_COLUMNS
from corpuskit.errors import InvalidFileError
from corpuskit.inputs.bitext import find_bitexts
from corpuskit.inputs.discovery import discover_files
from corpuskit.text.language_codes import parse_language_pair

PAIRS = [
    ("The ferry leaves at six, not seven.", "Phà chạy lúc sáu giờ, không phải bảy."),
    ('"Wait," she said; "it is raining."', '"Chờ đã," cô nói; "trời đang mưa."'),
    ("NA", "007"),
    ("Bring a coat.", "Mang theo áo khoác."),
]
EN, VI = ("".join(f"{line}\n" for line in side) for side in zip(*PAIRS, strict=True))


def find_in_files(directory, files, langs="en-vi"):
    for name, content in files.items():
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        (directory / name).write_bytes(content.encode("utf-8") if isinstance(content, str) else content)
    return find_bitexts(discover_files([directory]).bitexts, parse_language_pair(langs))


def read_files(directory, files, langs="en-vi"):
    (bitext,), _ = find_in_files(directory, files, langs)
    frame = pl.concat(pickle.loads(pickle.dumps(bitext)).read_batches(1000))
    assert frame.drop("kind").schema == PAIR_COLUMNS
    return frame


def get_pairs(frame):
    return [pair for pair in frame.select("source", "target").rows() if any(pair)]


def format_csv(rows, **dialect):
    text = io.StringIO()
    csv.writer(text, **dialect).writerows(rows)
    return text.getvalue()


def join_rows(rows, delimiter="\t"):
    return "".join(delimiter.join(map(str, row)) + "\n" for row in rows)


def format_parquet(records):
    content = io.BytesIO()
    pl.DataFrame(records).write_parquet(content)
    return content.getvalue()


def format_jsonl(records):
    return "".join(json.dumps(record) + "\n" for record in records)


@pytest.mark.parametrize(
    ("source", "target"),
    [
        ("x.en", "x.vi"),
        ("x.EN.txt", "x.vie"),
        ("train.en-vi.en", "train.en-vi.vi"),
        ("train.vi-en.en", "train.vi-en.vi"),
        ("en/it.txt", "vi/it.txt"),
        ("English/train.en", "Vietnamese/train.vi"),
        ("en-vi/en.txt", "en-vi/vi.txt"),
        ("en-news.txt", "vi-news.txt"),
        ("sách - Tiếng Anh.txt", "sách - Tiếng Việt.txt"),
        ("x_en-US.txt", "x_vi-VN.txt"),
        ("train.src", "train.tgt"),
        ("dev.eng_Latn", "dev.vie_Latn"),
        ("x.en-Latn-US.txt", "x.vi.txt"),
    ],
)
def test_sides_pair_by_name(tmp_path, source, target):
    frame = read_files(tmp_path, {source: EN, target: VI})
    assert get_pairs(frame) == PAIRS
    assert frame.select("document", "target_document", "position").row(-1) == (source, target, 4)


def test_only_matching_file_names_pair(tmp_path):
    names = ["a.en", "a.pt_BR", "a.pt_PT", "a.de", "b.en", "c.en-de.de", "c.pt-de.de", "README", "d.ids"]
    bitexts, rejected = find_in_files(tmp_path, dict.fromkeys(names, EN), "en-pt_BR")
    assert [[file.document for file in bitext.files] for bitext in bitexts] == [["a.en", "a.pt_BR"]]
    assert sorted(file.document for file in rejected) == sorted(names[2:])
    assert {file.document: file.reason for file in rejected}["b.en"] == "no_partner"


@pytest.mark.parametrize(
    "encode",
    [
        lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
        lambda text: text.replace("\n", "\r\n").encode("utf-16"),
        lambda text: text.encode("utf-16-le"),
        lambda text: text.encode("utf-32"),
        lambda text: text.replace("\n", "\r"),
        lambda text: text.removesuffix("\n"),
        lambda text: text + "\n \n",
    ],
)
def test_encodings_and_newlines_give_the_same_pairs(tmp_path, encode):
    assert read_files(tmp_path, {"x.en": EN, "x.vi": encode(VI)}).select("source", "target").rows() == PAIRS


@given(st.lists(st.text("aệ \t\r\x0b\x0c\x1c\x85\u2028\u2029").map("ệ{}ệ".format) | st.just(""), min_size=1))
def test_only_lf_ends_a_line(tmp_path_factory, lines):
    lines = ["Phà chạy lúc sáu giờ.", *lines]
    text = "".join(f"{line}\n" for line in lines)
    assert read_files(tmp_path_factory.mktemp("lines"), {"x.en": text, "x.vi": text})["target"].to_list() == lines


def test_batch_size_is_exact_across_blocks(tmp_path):
    count = 60_001
    files = {
        "x.en": "".join(f"Ferry {number}\n" for number in range(1, count + 1)),
        "x.vi": "".join(f"Chuyến phà 上 số {number}\n" for number in range(1, count + 1)).encode("utf-16"),
    }
    (bitext,), _ = find_in_files(tmp_path, files)
    batches = list(bitext.read_batches(7000))
    assert [len(batch) for batch in batches] == [7000] * 8 + [4001]
    frame = pl.concat(batches)
    assert (frame["source"] == "Ferry " + frame["position"].cast(str)).all()
    assert (frame["target"] == "Chuyến phà 上 số " + frame["position"].cast(str)).all()


SWAPPED = [(vi, en) for en, vi in PAIRS]
TABLES = {
    "plain.tsv": join_rows(PAIRS),
    "plain.txt": join_rows(PAIRS),
    "train.en-vi": join_rows(PAIRS, " ||| "),
    "header.tsv": join_rows([("vi", "en"), *SWAPPED]),
    "scored.tsv": join_rows((1.25, "https://a.test/", *pair) for pair in PAIRS),
    "trailing.tsv": join_rows((*pair, "") for pair in PAIRS),
    "quoted.tsv": format_csv(PAIRS, delimiter="\t"),
    "unicode.txt": format_csv([("English", "Vietnamese"), *PAIRS], delimiter="\t").encode("utf-16"),
    "plain.csv": format_csv(PAIRS),
    "semicolons.csv": format_csv(PAIRS, delimiter=";"),
    "all-quoted.csv": format_csv([("Source", "Target"), *PAIRS], quoting=csv.QUOTE_ALL),
    "titled.CSV": format_csv([("Ferry phrases", "", ""), (), ("", "Tiếng Việt ", "Tiếng Anh")], delimiter=";")
    + format_csv([("", *pair) for pair in SWAPPED] + [("", "", "")], delimiter=";"),
    "extra.csv": format_csv([("id", "source", "text_en", "text_vi"), *((1, "web", *pair) for pair in PAIRS)]),
    "flat.jsonl": format_jsonl({"vi": vi, "en": en, "tags": [1]} for en, vi in PAIRS) + "\n",
    "roles.json": format_jsonl({"src": en, "tgt": vi} for en, vi in PAIRS),
    "nested.jsonl.gz": gzip.compress(format_jsonl({"translation": {"en": en, "vi": vi}} for en, vi in PAIRS).encode()),
    "flat.parquet": format_parquet([{"eng_Latn": en, "vie_Latn": vi} for en, vi in PAIRS]),
    "nested.parquet.gz": gzip.compress(format_parquet([{"translation": {"vi": vi, "en": en}} for en, vi in PAIRS])),
}


@pytest.mark.parametrize("name", TABLES)
def test_tables_give_the_same_pairs(tmp_path, name):
    assert get_pairs(read_files(tmp_path, {name: TABLES[name]})) == PAIRS


def test_position_is_the_line_number_and_a_ragged_row_has_no_target(tmp_path):
    frame = read_files(tmp_path, {"x.tsv": "en\tvi\nOne.\tMột.\n\nTwo\tor three.\tHai.\nFour.\n"})
    assert frame.select("position", "source", "target").rows() == [
        (2, "One.", "Một."),
        (3, "", ""),
        (4, "Two\tor three.\tHai.", ""),
        (5, "Four.", ""),
    ]


def test_a_sentence_with_language_names_is_not_a_header(tmp_path):
    rows = [("Languages: French, English, Vietnamese, Lao.", "Tiếng Pháp, Anh, Việt, Lào."), *PAIRS]
    assert get_pairs(read_files(tmp_path, {"x.tsv": join_rows(rows)})) == rows


def test_the_output_of_align_keeps_its_documents(tmp_path):
    frame = read_files(tmp_path, {"x.tsv": join_rows((*pair, "films/Ferry 2.en.srt") for pair in PAIRS)})
    assert get_pairs(frame) == PAIRS
    assert set(frame["document"]) == {"films/Ferry 2.en.srt"}


def test_tmx_gives_text_without_formatting_codes(tmp_path):
    tmx = """<?xml version="1.0" encoding="UTF-16"?><!DOCTYPE tmx SYSTEM "tmx14.dtd"><tmx version="1.4"><body>
    <tu><tuv xml:lang="vi-VN"><seg>Mang <hi>áo</hi> &amp; mũ.</seg></tuv><tuv xml:lang="de"><seg>Nein</seg></tuv>
    <tuv lang="EN-US"><note>n</note><seg>Bring <bpt i="1">&lt;b></bpt>a coat<ept i="1">&lt;/b></ept>.</seg></tuv></tu>
    <tu><tuv xml:lang="en"><seg>Alone.</seg></tuv></tu></body></tmx>"""
    frame = read_files(tmp_path, {"memory.tmx": tmx.encode("utf-16")})
    assert get_pairs(frame) == [("Bring a coat.", "Mang áo & mũ."), ("Alone.", "")]


def test_tmx_does_not_resolve_external_entities(tmp_path):
    (tmp_path / "private").write_text("private words", encoding="utf-8")
    tmx = f"""<!DOCTYPE tmx [<!ENTITY x SYSTEM "{(tmp_path / "private").as_uri()}">]><tmx><body><tu>
    <tuv xml:lang="en"><seg>&x;</seg></tuv><tuv xml:lang="vi"><seg>Chào.</seg></tuv></tu></body></tmx>"""
    with pytest.raises(InvalidFileError, match="not well-formed"):
        read_files(tmp_path / "inputs", {"memory.tmx": tmx})


def test_an_opus_zip_gives_its_documents_in_either_direction(tmp_path):
    with zipfile.ZipFile(tmp_path / "en-vi.txt.zip", "w") as archive:
        ids = "".join(f"en/{film}.xml.gz\tvi/{film}.xml.gz\t1\t1 2\n" for film in (7, 7, 8, 8))
        for name, content in {"F.en-vi.en": EN, "F.en-vi.vi": VI, "F.en-vi.ids": ids, "README": "Films\n"}.items():
            archive.writestr(name, content)
    frame = read_files(tmp_path, {}, "vi-en")
    assert get_pairs(frame) == SWAPPED
    assert frame["document"].str.strip_prefix("en-vi.txt.zip/F.en-vi.vi/").to_list() == [
        f"vi/{film}.xml.gz" for film in (7, 7, 8, 8)
    ]


def format_wit3_xml(talks):
    documents = "".join(
        f'<doc docid="{talk}" genre="lectures">\n<title>Boats</title>\n'
        + "".join(f'<seg id="1"> {line} </seg>\n' for line in lines)
        + "</doc>\n"
        for talk, lines in talks.items()
    )
    return f'<?xml version="1.0"?>\n<mteval><srcset>\n{documents}</srcset></mteval>'


def test_wit3_talks_are_documents(tmp_path):
    files = {
        "dev.en-vi.en.xml": format_wit3_xml({5: ["Salt &amp; rice.", "R&D&notes"], 6: ["Go."]}),
        "dev.en-vi.vi.xml": format_wit3_xml({5: ["Muối và gạo.", "Ghi chú"], 6: ["Đi."]}),
    }
    assert read_files(tmp_path, files).select("source", "document", "position").rows() == [
        ("Salt & rice.", "dev.en-vi.en.xml/5", 1),
        ("R&D&notes", "dev.en-vi.en.xml/5", 2),
        ("Go.", "dev.en-vi.en.xml/6", 3),
    ]


def test_wit3_metadata_lines_are_removed(tmp_path):
    tags = "<url>https://a.test/</url>\n<talkid>{}</talkid>\n<title>Boats</title>\n"
    files = {
        "train.tags.en-vi.en": f"{tags.format(5)}Go.\n{tags.format(6)}Stay.\n",
        "train.tags.en-vi.vi": f"{tags.format(5)}Đi.\n<reviewer></reviewer>\n{tags.format(6)}Ở lại.\n",
    }
    assert read_files(tmp_path, files).select("source", "target", "document", "position").rows() == [
        ("Go.", "Đi.", "train.tags.en-vi.en/5", 4),
        ("Stay.", "Ở lại.", "train.tags.en-vi.en/6", 8),
    ]


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"x.en": EN + "More.\n", "x.vi": VI}, "x.en has 5 but x.vi has 4"),
        ({"x.en": EN, "x.vi": ""}, "x.en has 4 but x.vi has 0"),
        ({"x.en": "", "x.vi": ""}, "no sentence pairs"),
        ({"x.en.gz": gzip.compress(EN.encode() * 2000)[:-9], "x.vi": VI}, "x.en.gz: cannot be decompressed"),
        ({"x.en.xml": format_wit3_xml({5: ["Go."]}), "x.vi.xml": format_wit3_xml({6: ["Đi."]})}, "different talks"),
        ({"x.csv": "en,de\nYes,Ja\n"}, "it has en, de"),
        ({"x.csv": 'en,vi\n"No,Không\n'}, "all records are malformed: row 2"),
        ({"x.tsv": "Yes\tJa\tVâng\n"}, "3 columns of text"),
        ({"x.tsv": "Yes\nNo\n"}, "not a table"),
        ({"x.jsonl": '{"en": "Yes", "vi": "Vâng"}\n' + '{"en": "N\n' * 2000}, "most records are malformed: line 2"),
        ({"x.jsonl": '{"question": "Yes"}\n'}, "it has question"),
        ({"x.parquet": b"PAR1 cut"}, "Parquet"),
        ({"x.tmx": "<tmx><body><tu>"}, "not well-formed"),
        ({"x.tmx": '<tmx><tu><tuv xml:lang="de"><seg>Ja</seg></tuv></tu></tmx>'}, "it has de"),
    ],
)
def test_error_messages_name_the_cause(tmp_path, files, message):
    with pytest.raises(InvalidFileError, match=message):
        read_files(tmp_path, files)


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("x.en.gz", gzip.compress(EN.encode() * 200, mtime=0)[:-9]),
        ("x.en.zst", zstd.compress(EN.encode() * 200)[:-9]),
        ("x.en.zst", EN.encode()),
    ],
    ids=["truncated gz", "truncated zst", "not zst"],
)
def test_error_names_a_corrupt_compressed_file(tmp_path, name, content):
    (tmp_path / "text").mkdir()
    (tmp_path / "text" / name).write_bytes(content)
    (tmp_path / "text" / "x.vi").write_text(VI, encoding="utf-8")
    with pytest.raises(CorpuskitError, match=f"{name}: cannot be decompressed"):
        clean(tmp_path / "text", "en-vi", tmp_path / "corpus")


TOKENIZED = ("It &apos;s late , Mai .", "Muộn rồi , Mai .")
DETOKENIZED = ("It's late, Mai.", "Muộn rồi, Mai.")
RAW = ("Yes / no, she said.", "Có / không, cô nói.")


@pytest.mark.parametrize(("tokenized_count", "raw_count"), [(40, 0), (40, 4), (12, 60)])
def test_only_tokenized_pairs_are_detokenized(tmp_path, tokenized_count, raw_count):
    frame = read_files(tmp_path, {"x.tsv": join_rows([TOKENIZED] * tokenized_count + [RAW] * raw_count)})
    assert get_pairs(frame) == [DETOKENIZED] * tokenized_count + [RAW] * raw_count


def test_spaces_before_punctuation_on_one_side_are_not_tokenization(tmp_path):
    rows = [RAW] * 30 + [(DETOKENIZED[0], TOKENIZED[1])] * 20
    assert get_pairs(read_files(tmp_path, {"x.tsv": join_rows(rows)})) == rows


def test_excel_quotes_around_cells_with_commas_are_removed(tmp_path):
    rows = [PAIRS[0], PAIRS[3]]
    content = join_rows([f'"{cell}"' if "," in cell else cell for cell in row] for row in rows)
    assert get_pairs(read_files(tmp_path, {"sheet.txt": content})) == rows


def test_position_column_is_ignored_without_a_document_column(tmp_path):
    records = [{"en": en, "vi": vi, "position": "top"} for en, vi in PAIRS]
    assert read_files(tmp_path, {"a.jsonl": format_jsonl(records)})["position"].to_list() == [1, 2, 3, 4]
