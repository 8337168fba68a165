"""Decoding, and the repairs that depend on the language: Vietnamese legacy encodings and wrong code pages."""

import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.corruptions import encode_tcvn3, encode_viqr, encode_vni

from corpuskit.text.decoding import decode_text
from corpuskit.text.repair import repair_for_language, repair_text

VIETNAMESE = [
    "Đêm qua nước sông dâng lên rất cao.",
    "Ở chợ, người ta bảo cầu đã sập rồi.",
    "Chị Lan sẽ đợi chúng ta ở Huế.",
    "Cô có.",
    "Anh muốn ăn gì trước khi đi?",
    "Mẹ dặn phải giữ kỹ những chiếc thuyền nhỏ.",
    "CẤM BƠI Ở KHÚC SÔNG NÀY!",
    "Joe's Reddit và site.com đều mất điện...",
    "Bà nghĩ ngợi mãi, rồi lặng lẽ bước ra.",
]
ENCODERS = [encode_vni, encode_tcvn3, encode_viqr]
SENTENCES = {
    "hr": ["Noćas će brod doći u luku.", "Čekaj me, Petroviću!", "Među nama nema tajni, reče."],
    "pl": ["Łódź odpływa o świcie.", "Proszę zamknąć okno.", "Może później pójdę nad rzekę."],
    "cs": ["Loď připluje večer.", "Děkuji, ještě ne.", "Můžeš zavřít dveře?"],
    "hu": ["A hajó délelőtt indul.", "Gyönyörű idő van.", "Ő még nem jött meg."],
    "ro": ["Barca pleacă mâine şi vine joi.", "Mulţumesc, ştiu.", "Închide uşa, te rog."],
    "tr": ["Gemi yarın sabah kalkıyor.", "Teşekkür ederim, değil mi?", "İşte kapı açık."],
    "lt": ["Laivas išplaukia rytą.", "Ačiū, aš žinau.", "Prašau uždaryti langą."],
    "fr": ["Le bateau est très en retard.", "Où est la fenêtre ?", "Mon frère reste à bord."],
    "ru": ["Лодка уходит утром.", "Да.", "Закрой окно, пожалуйста."],
    "el": ["Το πλοίο φεύγει αύριο.", "Κλείσε το παράθυρο.", "Ναι."],
    "he": ["הסירה יוצאת בבוקר.", "סגור את החלון.", "כן."],
    "ar": ["يغادر القارب في الصباح.", "أغلق النافذة، من فضلك.", "نعم؟"],
}


def repair_rows(rows, *languages):
    return repair_text(pl.Series(rows, dtype=pl.String), languages).to_list()


@given(
    st.sampled_from([VIETNAMESE, *SENTENCES.values(), ["船明天早上开。", "请关上窗户。", "谢谢你的帮助。"]]),
    st.integers(0x80, 0xFF),
    st.data(),
)
def test_a_stray_byte_affects_only_its_line(lines, byte, data):
    encoded = [line.encode() for line in lines]
    index = data.draw(st.integers(0, len(lines) - 1))
    offset = data.draw(st.integers(0, len(encoded[index])))
    encoded[index] = encoded[index][:offset] + bytes([byte]) + encoded[index][offset:]
    decoded = decode_text(b"\n".join(encoded)).split("\n")
    assert decoded[:index] + decoded[index + 1 :] == lines[:index] + lines[index + 1 :]


@pytest.mark.parametrize(
    "text", ["", "Itâ€™s a\xa0b\r\ne\u0301 &amp;", "1 +AGE- 2 +AOk-", "~{<:Ky2;S{#,NpJ)l6HK!#~}", "\x00\x01é"]
)
def test_valid_utf8_is_unchanged(text):
    assert decode_text(text.encode()) == text


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        ("Add ½ cup of sugar.\nStir well.", "cp1252"),
        ("The ferry takes 1½ hours.", "cp1252"),
        ("\n".join(SENTENCES["ru"]), "cp1251"),
        ("\n".join(SENTENCES["pl"]), "iso8859-2"),
        ("\n".join(VIETNAMESE), "utf-16"),
    ],
)
def test_other_encodings_are_decoded(text, encoding):
    assert decode_text(text.encode(encoding)) == text


def test_latin_9_is_repaired_after_decoding():
    rows = ["Ma sœur a payé 5 € pour un œuf.", "Il a très bon cœur, à mon avis."]
    assert repair_rows(decode_text("\n".join(rows).encode("iso8859-15")).split("\n")) == rows


@pytest.mark.parametrize("code_page", [None, "cp1252", "cp1258", "iso8859-2", "cp866", "mac-roman"])
@pytest.mark.parametrize("encode", ENCODERS)
def test_legacy_vietnamese_is_converted_from_any_code_page(encode, code_page):
    data = encode("\n".join(VIETNAMESE))
    text = data.decode(code_page) if code_page else decode_text(data)
    assert repair_rows(text.split("\n"), "en", "vi") == VIETNAMESE


@pytest.mark.parametrize("encode", ENCODERS)
def test_a_legacy_row_among_unicode_rows_is_converted(encode):
    rows = [*VIETNAMESE * 5, None, encode(VIETNAMESE[0]).decode("cp1252")]
    assert repair_rows(rows, "vi") == [*rows[:-1], VIETNAMESE[0]]


def test_viqr_escapes_and_variants():
    rows = [r"Ba.n te^n gi`\? To^i ddi\.", "Ngu*o*`i ta ddo*.i mo.^t la't...", "Ddu+`ng ddi...", "Ca?m o+n me...."]
    assert repair_rows(rows, "vi") == ["Bạn tên gì? Tôi đi.", "Người ta đợi một lát...", "Đừng đi...", "Cảm ơn mẹ..."]


@pytest.mark.parametrize(
    "rows",
    [
        ["Ban di dau? Toi ve nha.", "Sao the? co gi khong?", "Ai do? me oi.", "Da. vang a."],
        ["He's Joe's son, isn't he?", "Add a(n) apple to a+b.", "So? no. It's `do`, not a^2 or o+."],
        ["Cô có.", "Tôi là ai?", "Ba má vào nhà.", "Anh Müller và cô Françoise."],
        *SENTENCES.values(),
    ],
)
def test_other_text_is_not_converted_to_vietnamese(rows):
    assert repair_rows(rows, "vi") == rows


@pytest.mark.parametrize(
    ("language", "code_page", "wrong_code_page"),
    [
        *((language, "cp1250", "cp1252") for language in ("hr", "pl", "cs", "hu", "ro")),
        ("pl", "cp1250", "latin-1"),
        ("cs", "cp1250", "latin-1"),
        ("fr", "cp1252", "cp1251"),
        ("pl", "iso8859-2", "cp1252"),
        ("pl", "iso8859-2", "cp1250"),
        ("tr", "cp1254", "cp1252"),
        ("lt", "cp1257", "cp1252"),
        ("fr", "cp1252", "cp1250"),
        ("ru", "cp1251", "cp1252"),
        ("el", "cp1253", "cp1252"),
        ("he", "cp1255", "cp1252"),
        ("ar", "cp1256", "cp1252"),
    ],
)
def test_wrong_code_page_is_repaired(language, code_page, wrong_code_page):
    rows = [row.encode(code_page).decode(wrong_code_page) for row in SENTENCES[language]]
    assert repair_rows(rows, "en", language) == SENTENCES[language]


def test_misdecoded_rows_among_correct_rows_are_repaired():
    correct = [*SENTENCES["hr"] * 5, "Molière je pisao komedije."]
    assert repair_rows([*correct, "Doði kuæi.", "Veæ je noæ."], "hr") == [*correct, "Dođi kući.", "Već je noć."]


@pytest.mark.parametrize("language", SENTENCES)
def test_correct_text_is_unchanged_for_any_second_language(language):
    for other_language in SENTENCES:
        assert repair_rows(SENTENCES[language], language, other_language) == SENTENCES[language]


def test_units_and_names_are_not_evidence_of_a_wrong_code_page():
    rows = ["To jest 5 m³ wody.", "Tam jest 2 km³ lodu.", "Pan Muñoz ma £5.", "Pani Peña ma £7."]
    assert repair_rows(rows, "pl") == rows


@given(
    st.lists(st.none() | st.text('adeilouIDN .?!"-\n^`(+\\¹®«Õ\xadæèÐáðוש'), max_size=8),
    st.sampled_from(["vi", "hr", "he", "en", "fr"]),
)
def test_repairs_preserve_rows_nulls_and_line_counts(rows, language):
    repaired = repair_for_language(repair_text(pl.Series(rows * 2, dtype=pl.String), [language]), language)
    for before, after in zip(rows * 2, repaired, strict=True):
        assert (before is None) == (after is None)
        assert (after or "").count("\n") <= (before or "").count("\n")
