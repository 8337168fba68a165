import polars as pl
import pytest
from sacremoses import MosesTokenizer

from corpuskit.text.detokenization import detokenize_text, is_tokenized

RAW_SENTENCES = {
    "en": [
        "It's late, and the boys' ferry doesn't wait.",
        'She said, "Bring a coat (a warm one)," and left.',
        '"This quotation goes on.',
        'and ends here," he said. "Then another."',
        'So it ended."',
        "Tickets cost $3.50, or 20% less at 10:30!",
        "O'Brien calls it 'the tub' [laughs] & waves...",
        "Is a well-known rule still true?",
    ],
    "vi": ['Cô nói: "Mang áo khoác, nhé!"', "Giá tăng 20%, phải không?", "Quán John's đóng cửa (từ hôm qua)."],
    "fr": ["L'homme qu'on attend, est-il là ?", "Il dit : « Non, merci. »"],
    "de": ["Sie sagte: „Komm, bitte.“", "Es sind 20 % mehr, oder?"],
}


@pytest.mark.parametrize("language", RAW_SENTENCES)
def test_moses_tokenization_is_detected_and_reversed(language):
    tokenizer = MosesTokenizer(language)
    raw = pl.Series(RAW_SENTENCES[language])
    tokenized = pl.Series([tokenizer.tokenize(line, aggressive_dash_splits=True, return_str=True) for line in raw])
    assert is_tokenized(tokenized)
    assert not is_tokenized(raw)
    assert detokenize_text(tokenized, language).to_list() == RAW_SENTENCES[language]


@pytest.mark.parametrize(
    ("language", "tokenized", "expected"),
    [
        ("en", "I do n't know , and she ca n't say .", "I don't know, and she can't say."),
        ("en", "`` Go , '' he said -LRB- twice -RRB- .", '"Go," he said (twice).'),
        ("en", "Salt &amp; amp ; rice weigh .5 kg .", "Salt & rice weigh .5 kg."),
        ("en", "Write &amp;lt; for it .", "Write &lt; for it."),
        ("nl", "Hij komt 's avonds .", "Hij komt 's avonds."),
        ("vi", "Học_sinh đi Hà_Nội .", "Học sinh đi Hà Nội."),
        ("zh_CN", "我 喜欢 New York ， 你 呢 ？", "我喜欢New York，你呢？"),
        ("en", "", ""),
    ],
)
def test_other_tokenization_styles_are_reversed(language, tokenized, expected):
    assert detokenize_text(pl.Series([tokenized]), language).to_list() == [expected]


def test_text_without_evidence_is_raw():
    assert not is_tokenized(pl.Series([], dtype=pl.String))
    assert not is_tokenized(pl.Series(["no marks here", "Vraiment ?", "Well . . .", "Oh ..."] * 5))
