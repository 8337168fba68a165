"""Repairs of bitext that use both sides of a pair, or a whole column."""

import csv
import io
import random

import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.builders import write_moses
from support.grammar import generate_sentence_pairs

from corpuskit.inputs.labels import parse_path_labels
from corpuskit.inputs.pair_repair import repair_pairs
from corpuskit.inputs.serialization_artifacts import remove_serialization_artifacts
from corpuskit.inputs.swapped_sides import SideCorrector
from corpuskit.text.language_codes import parse_language_pair

LANGS = parse_language_pair("en-vi")
PAIRS = generate_sentence_pairs(20)


def apply_repair(repair, pairs, langs=LANGS):
    return repair(pl.DataFrame(pairs, schema=["source", "target"], orient="row"), langs).rows()


def quote_field(text, **dialect):
    csv.writer(result := io.StringIO(), lineterminator="", **dialect).writerow([text])
    return result.getvalue()


@pytest.mark.parametrize("dialect", [{}, {"delimiter": "\t"}, {"quoting": csv.QUOTE_ALL}])
@given(texts=st.lists(st.text('ab ,."', min_size=1), max_size=10))
def test_a_csv_quoted_column_is_unquoted(dialect, texts):
    pairs = [(text, "Vâng.") for text in ['He said "no"', *texts]]
    quoted = [(quote_field(en, **dialect), vi) for en, vi in pairs]
    assert apply_repair(remove_serialization_artifacts, quoted) == pairs


def test_quoted_commas_alone_are_evidence():
    pairs = [("Yes, go.", "Vâng, đi."), ("Go.", "Đi."), ("No, Mai.", "Không, Mai."), ("Well, no.", "À, không.")]
    assert apply_repair(remove_serialization_artifacts, [tuple(map(quote_field, pair)) for pair in pairs]) == pairs


LITERAL_PAIRS = [
    ('"Wait," she said.', '"Chờ đã," cô nói.'),
    ('"Come here, Mai."', '"Lại đây, Mai."'),
    ('"Go.""Now.""Run."', '"Đi.""Ngay.""Chạy."'),
    (r"Open C:\new\xa0 now.", r"Viết \xa0 vào đây."),
    ("['a', 'b']", '["Moon River"]'),
    ("['One.', print(1)]", r"['Một hai\q.']"),
]


def test_literal_text_is_unchanged_in_a_mixture():
    quoted = ('"He said ""no"""', '"Anh nói ""không"""')
    assert apply_repair(remove_serialization_artifacts, LITERAL_PAIRS) == LITERAL_PAIRS
    expected = [*LITERAL_PAIRS, ('He said "no"', 'Anh nói "không"')]
    assert apply_repair(remove_serialization_artifacts, [*LITERAL_PAIRS, quoted]) == expected


@pytest.mark.parametrize("export_format", ["moses", "tsv", "jsonl", "tmx"])
def test_cleaning_an_export_gives_the_same_text(clean, command, tmp_path, export_format):
    pairs = [
        *PAIRS,
        *LITERAL_PAIRS[:3],
        (r"Please save the letter in C:\new before you go home.", r"Hãy lưu lá thư vào C:\new trước khi bạn về nhà."),
    ]
    corpus = clean(write_moses(tmp_path / "text", pairs))
    command("export", corpus.directory, "--format", export_format, "-o", f"{tmp_path}/export/")
    assert clean(tmp_path / "export").pairs == corpus.pairs == pairs


@given(st.lists(st.text("aệ '\"\\\xa0,][🙂\u200b").map("A {}.".format), min_size=1, max_size=3))
def test_python_lists_are_joined(sentences):
    pairs = [(repr(sentences), repr(["はい。", "行く。"]))]
    repaired = apply_repair(remove_serialization_artifacts, pairs, parse_language_pair("en-ja"))
    assert repaired == [(" ".join(sentences), "はい。行く。")]


@pytest.mark.parametrize(
    ("source", "target", "expected"),
    [
        ("- Go home.", "Về nhà đi.", "Go home."),
        ("<i>-Go home.</i>", "Về nhà đi.", "Go home."),
        ("— Ready? - Yes.", "Xong chưa? Rồi.", "Ready? Yes."),
        ("- Ready? - Yes.", "Xong chưa? - Rồi.", "Ready? - Yes."),
        ("- 5 minutes.", "5 phút.", "5 minutes."),
        (">> Go home.", "Về nhà đi.", "Go home."),
        ("CAPTAIN: Go home at 10:30.", "Về nhà lúc 10:30.", "Go home at 10:30."),
        ("- MAN 2 (on radio): Go home.", "Về nhà đi.", "Go home."),
        ("[SPEAKER_01]: Go home.", "Về nhà đi.", "Go home."),
        ("Narrator: They went home.", "Họ về nhà.", "They went home."),
        ("- Go home.", "– Về nhà đi.", None),
        ("— Go home.", '"Về nhà đi."', None),
        ("-5 degrees.", "Âm 5 độ.", None),
        ("- 5 degrees.", "Âm 5 độ.", None),
        ("-V prints the version.", "Dùng -V để in phiên bản.", None),
        ("CAPTAIN: Go home.", "THUYỀN TRƯỞNG: Về nhà đi.", None),
        ("NASA: The launch is delayed.", "NASA hoãn vụ phóng.", None),
        ("Remember: Go home.", "Nhớ về nhà nhé.", None),
        ("He said: Go home.", "Anh bảo về nhà đi.", None),
    ],
)
def test_only_one_sided_dialogue_markers_are_removed(source, target, expected):
    repaired = apply_repair(repair_pairs, [*PAIRS, (source, target), (target, source)])[-2:]
    assert repaired == [(expected or source, target), (target, expected or source)]


def test_recurring_names_are_speaker_labels():
    labeled = [(f"{('Orla', 'Finn Reyes')[index % 2]}: {en}", vi) for index, (en, vi) in enumerate(PAIRS)]
    assert apply_repair(repair_pairs, labeled) == PAIRS


def test_recurring_headline_prefixes_are_not_speaker_labels():
    pairs = [("Treatment: Rest.", "Chữa bằng nghỉ ngơi."), ("Cause: Dust.", "Nguyên nhân là bụi.")] * 2 + PAIRS * 10
    assert apply_repair(repair_pairs, pairs) == pairs


@pytest.mark.parametrize("swapped_fraction", [0, 0.002, 0.5, 0.95])
def test_swapped_rows_are_corrected(swapped_fraction):
    pairs = generate_sentence_pairs(2000)
    generator = random.Random(0)
    mixed = [pair[::-1] if generator.random() < swapped_fraction else pair for pair in pairs]
    frame = pl.DataFrame(mixed, schema=["source", "target"], orient="row")
    corrected = SideCorrector(LANGS).correct_batch(frame.with_columns(document=1, target_document=2))
    wrong = [i for i, pair in enumerate(corrected.select("source", "target").rows()) if pair != pairs[i]]
    assert len(wrong) <= 0.01 * min(swapped_fraction, 1 - swapped_fraction) * len(pairs)


def test_clean_swaps_rows_but_not_untranslated_ones(clean, tmp_path):
    untranslated = ("Il pleut beaucoup sur la ville ce matin.", "It is raining hard in the city this morning.")
    corpus = clean(write_moses(tmp_path, [*PAIRS[:-1], PAIRS[-1][::-1], untranslated]))
    assert corpus.pairs == PAIRS
    assert list(corpus.reasons) == [untranslated]
    assert "swapped the two sides of 1 of its rows" in corpus.notes


@pytest.mark.parametrize(
    ("name", "language"),
    [
        ("Ferry.sr-Latn.srt", "sr"),
        ("Ferry.sr_Cyrl_RS.webvtt.gz", "sr_RS"),
        ("Ferry.eng_Latn.json3", "en"),
        ("Ferry.zh-Hans-CN.srt", "zh_CN"),
        ("sr-Latn/Ferry.srt", "sr"),
    ],
)
def test_script_subtags_belong_to_the_language_label(name, language):
    labels = parse_path_labels(name, parse_language_pair("en-sr"))
    assert (labels.language, labels.directory, labels.title) == (language, "", "ferry")


def test_format_placeholders_are_preserved():
    pairs = [("Found {} files in {}", "Tìm thấy {} tệp trong {}")]
    assert apply_repair(repair_pairs, pairs) == pairs


def test_irish_prefixes_are_not_ocr_errors():
    pairs = [("The coast of Italy.", "Cósta na hIodáile.")] * 3
    assert apply_repair(repair_pairs, pairs, parse_language_pair("en-ga")) == pairs
