"""Sentence segmentation. In the examples, a bar marks each expected boundary."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from corpuskit.documents.segmentation import segment_documents


def split_paragraph(paragraph, language, context=()):
    return segment_documents([[paragraph], list(context)], language)[0]["text"].to_list()


@pytest.mark.parametrize(
    ("language", "text"),
    [
        ("en", "Dr. Lan met Ms. Reed at 9 a.m. on Monday. |J. K. Moss paid $3.50. |Was it enough? |Yes!"),
        ("en", '"The walls are good. |The roof is not," she said. |"Why?" he asked. |"Rain." |He left.'),
        (
            "en",
            "1. Open example.com, e.g. in a browser. |Wait... and see (it is slow.) |Close it.",
        ),
        ("en", "It opened in 1897.[2] |It closed (why?) in May. |Who knew?"),
        ("de", "Am 3. Mai kam sie z. B. zum 25. Geburtstag. |„Wer ist da?“, fragte er. |»Niemand.« |Er ging."),
        ("fr", "M. Roux a dit : « Partons ! » |Il pleuvait. |— Déjà ? demanda-t-elle."),
        ("vi", "PGS.TS. Lan sống ở TP. Huế cùng GS. Nam. |Bà làm cho BBC. |Ông thì không."),
        ("es", "La Sra. Vega llegó. |¿Dónde está? |¡Aquí!"),
        ("ru", "Он жил в г. Твери. |— Где? — спросил А. С. Петров."),
        ("el", "Πού είναι το πλοίο; |Έφυγε νωρίς."),
        ("ka", "გემი წავიდა. |ჩვენ დავრჩით."),
        ("zh", "他说：“船走了。|我们回家吧。”|她问：“为什么？”|“下雨了。”|价格是3.5元!|真的吗?"),
        ("ja", "「船はまだですか？」と彼は聞いた。|「もう出ました。」|とても残念だ。"),
        ("ko", "배가 떠났다. |우리는 남았다."),
        ("hi", "डॉ. शर्मा आए। |नाव कहाँ है? |वह चली गई।"),
        ("ar", "أين السفينة؟ |لقد غادرت. |سنبقى هنا."),
        ("ur", "کشتی چلی گئی۔ |ہم رک گئے۔"),
        ("am", "መርከቡ ሄደ። |እኛ ቀረን።"),
        ("ceb", "Milarga ang barko. |Nagpabilin kami."),
        (
            "th",
            "เรือข้ามฟากออกจากท่าเรือเวลาหกโมงเช้าทุกวัน และกลับมาถึงก่อนเที่ยงเล็กน้อยเมื่ออากาศดีและทะเลสงบไม่มีคลื่นลมแรง "
            "|อย่างไรก็ตาม ในฤดูหนาวทะเลมีคลื่นสูงมากจนกัปตันต้องยกเลิกการเดินทางอยู่บ่อยครั้งโดยไม่ได้แจ้งผู้โดยสารล่วงหน้า",
        ),
    ],
)
def test_sentence_boundaries(language, text):
    assert split_paragraph(text.replace("|", ""), language) == [part.strip() for part in text.split("|")]


def test_abbreviations_are_learned_from_the_other_documents():
    text = "Tulimwona Mhe. Juma bandarini."
    context = [f"Jana Mhe. {name} alifika kisiwani kwa meli. Watu wengi walifurahi sana." for name in ("Ali", "Asha")]
    assert len(split_paragraph(text, "sw")) == 2
    assert split_paragraph(text, "sw", context * 3) == [text]


def test_paragraph_indexes_and_bullets():
    sentences, empty = segment_documents([["One. Two.", "", "• Three"], []], "en")
    assert sentences.rows() == [("One.", 0), ("Two.", 0), ("Three", 2)]
    assert empty.is_empty() and empty.schema == sentences.schema


@given(st.text('aB1 .!?…。"“”»()[]_,;船とเรือ।', max_size=80), st.sampled_from(["en", "de", "el", "zh", "th"]))
def test_segmentation_preserves_the_text(text, language):
    assert "".join(split_paragraph(text, language)).replace(" ", "") == text.replace(" ", "")
