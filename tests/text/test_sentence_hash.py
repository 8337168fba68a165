import unicodedata

import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from corpuskit.text.sentence_hash import hash_sentences, normalize_for_matching
from corpuskit.text.tones import detect_tone_style, normalize_tone_placement


def compute_hashes(*sentences):
    return hash_sentences(pl.Series(sentences, dtype=pl.String)).to_list()


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ("Well, I don't know.", "well i don ’t KNOW !"),
        ("Hòa rất khỏe, Thúy ạ.", "HOÀ RẤT KHOẺ THUÝ Ạ"),
        ("Đường về nhà", unicodedata.normalize("NFD", "đường về nhà")),
        ('"Is it 3.5?"', "is it 3 . 5 ?!"),
        ("Why? Because.", "Why. Because."),
        ("It is -5 in C#.", "it is −5 in c # ."),
        ("COVID-19, pages 3-5", "covid 19 pages 3 – 5"),
        ("- 5 boats, #1 and f*** it", "5 boats 1 and f it"),
        (">> Row <i>home</i>", "Row i home i"),
        ("Menu > Help, 2000 -2008", "Menu, Help, 2000-2008"),
        ("Die Straße", "DIE STRASSE"),
        ("ΟΔΟΣ", "οδος"),
        ("你好，ＡＢ吗？", "你好 ab 吗?"),
        ("♪ don´t ♪", "don't"),
    ],
)
def test_equivalent_sentences_have_equal_hashes(first, second):
    assert compute_hashes(first) == compute_hashes(second)


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ("ma", "má"),
        ("hòa", "hóa"),
        ("có ai", "co ái"),
        ("You came.", "You came?"),
        ("3.5", "35"),
        ("It is -5 outside.", "It is 5 outside."),
        ("from −5 to 3", "from 5 to −3"),
        ("气温-5度", "气温5度"),
        ("a loss of -$5", "a loss of $5"),
        ("I know C#.", "I know C."),
        ("in B♭ major", "in B major"),
        ("x < 3", "x > 3"),
        ("3*4", "3^4"),
        ("1/2", "1.2"),
        ("10²", "102"),
        ("She got an A- today.", "She got an A today."),
        ("5 ± 2", "5 ÷ 2"),
        ("add .5 kg", "add 5 kg"),
        ("$5", "5%"),
        ("ป่า", "ปา"),
        ("दिन", "दीन"),
        ("かき", "かぎ"),
        ("𠀀", "𠀁"),
    ],
)
def test_distinct_sentences_have_different_hashes(first, second):
    assert compute_hashes(first) != compute_hashes(second)


def test_hashes_are_stable_because_splits_depend_on_them():
    assert compute_hashes("hoà bình") == [1825272416662422258]


def test_overlap_matching_ignores_signs_because_tokenizers_detach_them():
    raw, tokenized = normalize_for_matching(pl.Series(["It is -5 in C#.", "It is - 5 in C # ."])).hashes
    assert raw == tokenized


@given(st.lists(st.none() | st.text(st.characters(max_codepoint=0x3400, codec="utf-8"))))
def test_hash_is_independent_of_adjacent_rows(sentences):
    assert compute_hashes(*sentences) == [compute_hashes(sentence)[0] for sentence in sentences]


def test_tone_placement_is_detected_and_converted():
    old = pl.Series(["Hòa HÒA hòa, thúy ủy ủy khỏe-òa", "quý QUÝ hoàn khuỷu ngoài", None])
    new = pl.Series(["Hoà HOÀ hoà, thuý uỷ uỷ khoẻ-oà", "quý QUÝ hoàn khuỷu ngoài", None])
    assert normalize_tone_placement(old, "new").equals(new)
    assert normalize_tone_placement(new, "old").equals(old)
    assert normalize_tone_placement(new, "new").equals(new)
    assert [detect_tone_style(text) for text in (old, new, old[1:])] == ["old", "new", None]
