import pytest
from hypothesis import given
from hypothesis import strategies as st

from corpuskit.subtitles.cues import Cue
from corpuskit.subtitles.dialogue import keep_dialogue
from corpuskit.subtitles.sentences import build_sentences, join_sentence_spans


def segment_texts(language, *texts, pause_ms=80):
    cues = [Cue(3000 * index, 3000 * (index + 1) - pause_ms, text) for index, text in enumerate(texts)]
    return build_sentences(keep_dialogue(cues), language)


def get_sentences(language, *texts):
    return segment_texts(language, *texts)["text"].to_list()


@pytest.mark.parametrize(
    ("language", "first", "second"),
    [
        ("ur", "کشتی دیر سے آئی۔", "ہم انتظار کرتے رہے۔"),
        ("hi", "नाव देर से आई।", "हम रुके रहे।"),
        ("hi", "नाव देर से आई|", "हम रुके रहे|"),
        ("hi", "नाव देर से आई ||", "हम रुके रहे ||"),
        ("bn", "নৌকা দেরিতে এল |", "আমরা অপেক্ষা করলাম |"),
        ("am", "ጀልባው ዘገየ።", "እኛ ጠበቅን።"),
        ("am", "ጀልባው ዘገየ፡፡", "እኛ ጠበቅን፡፡"),
        ("hy", "Նավը ուշացավ:", "Մենք սպասեցինք:"),
        ("my", "လှေနောက်ကျတယ်။", "စောင့်နေတယ်။"),
        ("km", "ទូកមកយឺត។", "យើងរង់ចាំ។"),
        ("ja", "船が遅れた｡", "本当に⁉"),
    ],
)
@pytest.mark.parametrize("separator", [" ", "\n"])
def test_terminators_of_other_scripts_end_a_sentence(language, first, second, separator):
    assert get_sentences(language, first + separator + second) == [first, second]


@pytest.mark.parametrize(
    ("language", "text"),
    [
        ("hi", "समाचार | खेल देखिए।"),
        ("en", "Run ls | sort and wait."),
        ("ur", "وہ ڈی۔سی سے آیا۔"),
        ("ja", "３．５倍だ。"),
    ],
)
def test_terminator_lookalikes_do_not_split(language, text):
    assert get_sentences(language, text) == [text]


@pytest.mark.parametrize(("trailing", "leading"), [("-", "-"), (" -", "- "), (" –", "– "), (" -", "")])
def test_continuation_dashes_are_removed(trailing, leading):
    texts = ["Färjan går inte>", "<om det blåser.", "Vi väntar,>", "<och sedan>", "<ror vi.", "Jag åker med>", "<Anna."]
    marked_texts = [text.replace(">", trailing).replace("<", leading) for text in texts]
    assert get_sentences("sv", *marked_texts) == [
        "Färjan går inte om det blåser.",
        "Vi väntar, och sedan ror vi.",
        "Jag åker med Anna.",
    ]


def test_continuation_can_precede_a_second_turn():
    assert get_sentences("da", "Færgen sejler ikke -", "- når det blæser.\n- Jo.") == [
        "Færgen sejler ikke når det blæser.",
        "Jo.",
    ]


@pytest.mark.parametrize(
    ("texts", "expected"),
    [
        (["I was only-", "-Be quiet."], ["I was only-", "Be quiet."]),
        (["I was--", "-no, wait."], ["I was-- no, wait."]),
        (
            ["We took,", "as always,", "that old,", "slow ferry-", "-the red one."],
            ["We took, as always, that old, slow ferry- the red one."],
        ),
        (["Zwischen Nord-", "und Südufer."], ["Zwischen Nord- und Südufer."]),
        (["Det koster 50,-", "-og det er dyrt."], ["Det koster 50,- og det er dyrt."]),
    ],
)
def test_other_trailing_dashes_are_kept(texts, expected):
    assert get_sentences("en", *texts) == expected


@pytest.mark.parametrize(
    ("language", "text", "expected"),
    [
        ("zh", "渡船今天\n不会开了。", "渡船今天不会开了。"),
        ("zh_TW", "渡船今天\n不會開了", "渡船今天不會開了"),
        ("zh", "我用GPS\n找到了New\nYork号。", "我用GPS找到了New York号。"),
        ("ja", "フェリーは\nもう出ました。", "フェリーはもう出ました。"),
        ("zh", "船长 快看\n渡船来了", "船长 快看 渡船来了"),
        ("ko", "배가 벌써\n떠났어요.", "배가 벌써 떠났어요."),
    ],
)
def test_line_break_becomes_a_space_only_where_spaces_are_written(language, text, expected):
    assert get_sentences(language, text) == [expected]


@pytest.mark.parametrize(
    ("language", "texts", "expected"),
    [
        ("zh", ["我们已经", "等了一天。", "走吧。"], "我们已经等了一天。走吧。"),
        ("zh", ["天黑了", "我们走吧"], "天黑了 我们走吧"),
        ("en", ["We waited.", "Then we left."], "We waited. Then we left."),
    ],
)
def test_joined_spans_use_the_separator_of_the_file(language, texts, expected):
    sentences = segment_texts(language, *texts, pause_ms=1000)
    assert len(sentences) == len(texts)
    assert join_sentence_spans(sentences, [(0, len(texts)), (0, 1)]) == [expected, texts[0]]


def test_japanese_caption_marks_are_removed():
    texts = ["＜船が出るのは➡", "明日の朝だ。＞", "≪（船長）乗ってください。", "《東京→大阪か。》", "｟待って！｠"]
    assert get_sentences("ja", *texts) == ["船が出るのは明日の朝だ。", "乗ってください。", "東京→大阪か。", "待って！"]


TOKENS = st.sampled_from(["Boat", "row", "船", "नाव", *"-.。।|۔《》➡\n ", "..."])


@given(st.lists(st.lists(TOKENS).map("".join)), st.sampled_from(["en", "zh", "ja", "hi"]))
def test_segmentation_preserves_every_letter(texts, language):
    texts = ["Row.", *texts]
    cues = keep_dialogue([Cue(3000 * index, 3000 * index + 2900, text) for index, text in enumerate(texts)])
    sentences = build_sentences(cues, language)["text"].to_list()
    assert [*filter(str.isalpha, "".join(sentences))] == [*filter(str.isalpha, "".join(cue.text for cue in cues))]
    assert all(sentence == sentence.strip() and "\n" not in sentence for sentence in sentences)
