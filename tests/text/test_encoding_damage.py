import polars as pl
import pytest

from corpuskit.text.encoding_damage import has_encoding_damage


@pytest.mark.parametrize(
    ("language", "text"),
    [
        ("vi", "B?n nên ?i ng?"),
        ("vi", "Tôi s? v? nhà."),
        ("vi_VN", "Hai ngư?i."),
        ("vi", "?ó là ai?"),
        ("vi", "Chuyeán phaø"),
        ("de", "Die Stra?e ist leer."),
        ("fr", "Il est ?tudiant."),
        ("en", "It doesn?t float."),
        ("en", "Mr. M?ller left."),
        ("ru", "????? ?????? ?????."),
        ("zh", "????2020???"),
        ("en", "A \ufffd here."),
    ],
)
def test_lost_characters_are_detected(language, text):
    assert has_encoding_damage(pl.Series([text]), language).item()


@pytest.mark.parametrize("language", ["en", "vi", "de"])
def test_questions_and_urls_are_not_damage(language):
    rows = [
        "Why? Because it's late, isn't it?",
        "What?No way!",
        'She asked "why?" and left.',
        "Sao??? Ai đó? anh à?",
        "Quoi ??? Non ?",
        "Plan B? vitamin C?",
        "你去吗?我不去。",
        "???",
        "Open page?id=1&copy=2 now.",
        "See https://example.org/a?b and example.org/find?q or index.php?top",
        "",
    ]
    text = pl.Series(rows)
    assert text.filter(has_encoding_damage(text, language)).to_list() == []


@pytest.mark.parametrize(("language", "text"), [("en", "Are you sure?yes I am."), ("vi", "Anh đi không?tôi đợi.")])
def test_a_missing_space_after_a_question_is_not_damage(language, text):
    assert not has_encoding_damage(pl.Series([text]), language).item()
