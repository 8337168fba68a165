import unicodedata

import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from corpuskit.text.markup import strip_markup
from corpuskit.text.repair import repair_for_language, repair_text

SENTENCE = "Đêm qua nước sông dâng lên rất cao."


def apply_to_string(function, text, *args):
    return function(pl.Series([text]), *args).item()


@pytest.mark.parametrize(
    ("damaged", "expected"),
    [
        (unicodedata.normalize("NFD", SENTENCE), SENTENCE),
        (b"n\xfd\xf5\xecc".decode("cp1258"), "nước"),
        (SENTENCE.encode("ascii", "xmlcharrefreplace").decode(), SENTENCE),
        (SENTENCE.encode("ascii", "xmlcharrefreplace").decode().replace("&", ""), SENTENCE),
        (SENTENCE.encode().decode("latin-1"), SENTENCE),
        ("Где моя лодка?".encode().decode("cp1251"), "Где моя лодка?"),
        ("Itâ€™s late.\nCafé?", "It’s late.\nCafé?"),
        ("It\x92s late.", "It’s late."),
        ("Nó vẫn lÃ con thuyền cũ.", "Nó vẫn là con thuyền cũ."),
        ('Trá"\x9di mÆ°a.', "Trời mưa."),
        ("Nam &amp;amp; Minh&nbsp;&#x2014; it&apos;s", "Nam & Minh — it's"),
        ("&amp; quot ; boats &amp; amp ; nets", '" boats & nets'),
        ("one&#10;line", "one line"),
        ("\ufeff\u202aboat\u200b\u200b\u200e.\x00", "boat."),
        (" a\xa0\tb\u2028c \r\n\n d ", "a b c\nd"),
        ("form 12\xad34 is un\xadsigned", "form 12-34 is unsigned"),
        ("\ufeb3\ufefc\ufee1 \ufb58\ufeaa\ufead", "سلام پدر"),
        ("\ufb01ne \ufb02our", "fine flour"),
    ],
)
def test_corrupted_text_is_repaired(damaged, expected):
    assert apply_to_string(repair_text, damaged) == expected


def test_clean_text_and_nulls_pass_unchanged():
    clean = [
        SENTENCE,
        "Rule #1; room #237; AT&T; R&D &notes; x=1&copy=2",
        "ĐÃ MÃ HÓA, NÃO É IRMÃ",
        "« Voilà », café… naïve ½ ²",
        "می\u200cخواهم",
        "क्\u200dष",
        "👩\u200d🌾",
        "ខ្ញុំ\u200bទៅ",
        "محمد \ufdfa، 5 \ufdfc",
        "two\nlines",
        "",
        None,
    ]
    assert repair_text(pl.Series(clean)).to_list() == clean


@given(st.lists(st.text(), max_size=5))
def test_output_is_nfc_and_stripped(rows):
    column = pl.Series("text", rows, dtype=pl.String)
    repaired = repair_text(column)
    assert column.to_list() == rows
    assert (repaired.name, len(repaired)) == ("text", len(rows))
    for before, after in zip(rows, repaired, strict=True):
        assert unicodedata.is_normalized("NFC", after)
        assert after == after.strip() and "  " not in after
        assert after.count("\n") <= before.count("\n")


@pytest.mark.parametrize(
    ("text", "language", "expected"),
    [
        ("Ðêm nay ði ðâu, Sigurður?", "vi", "Đêm nay đi đâu, Sigurður?"),
        (b"Ch\xfa \xf0i \xf0\xfd\xf5\xccng n\xe0o?".decode("cp1252"), "vi_VN", "Chú đi đường nào?"),
        ("Lý do là gì, võ sĩ?", "vi", "Lý do là gì, võ sĩ?"),
        ("Það er gott veður.", "is", "Það er gott veður."),
    ],
)
def test_language_specific_repairs(text, language, expected):
    assert apply_to_string(repair_for_language, text, language) == expected


@pytest.mark.parametrize(
    "tagged_text",
    [
        '<font color="#ff0000" size=3><I>Row</I></font> home.',
        r"{\an8}{\3cHFF1000\i1}Row\Nhome.{\r}",
        "{y:i}Row<br />home.",
        "<v Speaker 1>Row home.</v>",
        "310)}Row 310)}home.",
        "< i > Row < br / > home. < / i >",
        "&lt;i&gt;Row&lt;/i&gt; home.",
    ],
)
def test_markup_is_stripped(tagged_text):
    assert apply_to_string(strip_markup, tagged_text) == "Row home."


@pytest.mark.parametrize(
    "text",
    [
        "a < b and c > d",
        "a<b and c>d",
        "the set {x} or {(1, 2)}",
        "<u, v>",
        r"{\alpha} \hat{i}",
        r"in C:\New",
        "<name>",
    ],
)
def test_text_that_resembles_markup_is_preserved(text):
    assert apply_to_string(strip_markup, text) == text


@pytest.mark.parametrize(
    ("language", "rows", "expected"),
    [
        (
            "en",
            ["l think l'II caII the FBl.", "lt's AII right, lan. PIease Iook.", "lf McIntyre Ieaves Iowa, add 2 l."],
            ["I think I'll call the FBI.", "It's All right, Ian. Please look.", "If McIntyre leaves Iowa, add 2 l."],
        ),
        (
            "de",
            ["lch wiII aIIes.", "lm SaaI ist es vieI zu kaIt und aIIes Ieer."],
            ["Ich will alles.", "Im Saal ist es viel zu kalt und alles leer."],
        ),
        ("fr", ["ll voit I'eau et l'Italie.", "lls sont seuIs."], ["Il voit l'eau et l'Italie.", "Ils sont seuls."]),
        ("vi", ["Tôi Ià thợ Iặn.", "Anh Io Iắng gì?"], ["Tôi là thợ lặn.", "Anh lo lắng gì?"]),
        ("en", ["| think |'m late.", "Run ls | wc."], ["I think I'm late.", "Run ls | wc."]),
        ("hr", ["BiIo je Iijepo.", "ljudi su doIe."], ["Bilo je Iijepo.", "ljudi su dole."]),
        ("en", ["l'm home.", *["Henry VIII ran ls."] * 200], ["I'm home.", *["Henry VIII ran ls."] * 200]),
    ],
)
def test_ocr_errors_are_repaired(language, rows, expected):
    assert repair_for_language(pl.Series(rows), language).to_list() == expected


@pytest.mark.parametrize(
    ("language", "rows"),
    [
        ("en", ["Call getItem with userId.", "Run ls on LinkedIn.", "Ill winds hit Iowa in WWII.", "Take 5 l of HCl."]),
        ("en", ["ls lists files.", "ln makes links.", "l is the length."]),
        ("it", ["Io vedo l'Italia.", "Ieri Il Post era qui."]),
        ("es", ["llama a Ian.", "llueve mucho."]),
    ],
)
def test_text_without_ocr_errors_is_unchanged(language, rows):
    assert repair_for_language(pl.Series(rows), language).to_list() == rows


def test_rtl_punctuation_is_moved_to_its_logical_position():
    expected_by_row = {
        ".הסירה יוצאת": "הסירה יוצאת.",
        "?מי שם -\n!אני -": "- מי שם?\n- אני!",
        "- ?מי שם": "- מי שם?",
        ",אם תבוא\n...נחכה": "אם תבוא,\nנחכה...",
        '".בוא הביתה"': '"בוא הביתה."',
        '."הוא אמר "בוא': 'הוא אמר "בוא".',
        '.הוא אמר "בוא"': 'הוא אמר "בוא".',
        "؟هل وصل القارب": "هل وصل القارب؟",
        "?!מה": "מה?!",
        "בסדר.": "בסדר.",
        ".NET rocks": ".NET rocks",
    }
    assert repair_text(pl.Series(list(expected_by_row))).to_list() == list(expected_by_row.values())


def test_correct_rtl_rows_are_unchanged_beside_a_swapped_row():
    correct = ["...ואז הלכנו", "הסירה יוצאת.", "- מי שם?", "רציתי לומר -", '"בוא הביתה."']
    assert repair_text(pl.Series([*correct, "?מי שם"])).to_list() == [*correct, "מי שם?"]
