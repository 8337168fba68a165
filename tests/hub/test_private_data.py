import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.stored_corpus import make_shard, write_corpus

from corpuskit import CorpuskitError
from corpuskit.hub.private_data import find_private_rows
from corpuskit.hub.push import push_hub

REPO_ID = "reader/films"
KEY_BODY = "aB3x" * 9
PAIRS = [
    ("It cost $1,250,000 on 12.03.2019.", "Giá là 1.250.000 đô vào 12/03/2019."),
    ("Write to ann@mail.example.", "Viết cho ann@mail.example."),
    ("Call 555-0142 or write to bo@mail.example.", "Số 555 0142 hoặc bo@mail.example."),
    ("Pay with 4111 1111 1111 1111.", "Trả bằng 4111 1111 1111 1111."),
    (f"Use ghp_{KEY_BODY} here.", "Dùng khóa này."),
]


def mask_text(text):
    rows = find_private_rows(pl.DataFrame({"text": [text]}))
    return rows[0].masked_texts[0] if rows else text


@pytest.mark.parametrize(
    ("template", "value", "kind"),
    [
        ("Write to {}.", "ann.lee+news@mail.example.org", "EMAIL"),
        ("请发邮件到{}联系", "ann＠mail.example", "EMAIL"),
        ("Write to {} .", "ann @ mail . com", "EMAIL"),
        ("({})", "jürgen [at] bücher [dot] de", "EMAIL"),
        ("Reach us on {}.", "+44 (0)20 7946 0958", "PHONE"),
        ("Llegue al {}.", "+34 912 345 678", "PHONE"),
        ("From abroad: {}", "0049-(0)30-23125000", "PHONE"),
        ("It is {}, I think.", "(212) 555-0142", "PHONE"),
        ("It is {}.", "1-800-555-0142", "PHONE"),
        ("Số của tôi là {} nhé.", "0912.345.678", "PHONE"),
        ("Số của tôi là {} nhé.", "0912345678", "PHONE"),
        ("C'est le {}.", "01 99 00 12 34", "PHONE"),
        ("Reach us on {} 24/7.", "0808 157 0192", "PHONE"),
        ("Fax: {}", "5550142", "PHONE"),
        ("Reach me on {}.", "415 555 0142", "PHONE"),
        ("My number is {}.", "4155550142", "PHONE"),
        ("Llámame al {}.", "612 345 678", "PHONE"),
        ("Liên hệ {}", "1900 1234", "PHONE"),
        ("Write to {}.", "Ann@Example.Org", "EMAIL"),
        ("邮箱：{}", "张三@mail.example", "EMAIL"),
        ("Card {}.", "4111.1111.1111.1111", "CARD"),
        ("My password is {}", "hunter2abc9", "KEY"),
        ("AccountKey={};", f"{KEY_BODY}==", "KEY"),
        ("{}までどうぞ", "０３－１２３４－５６７８", "PHONE"),
        ("我的号码是{}。", "13800138000", "PHONE"),
        ("رقمي {}", "٠٥٠١٢٣٤٥٦٧", "PHONE"),
        ("Card {} 12/29", "4111 1111 1111 1111", "CARD"),
        ("Card {}.", "5555-5555-5555-4444", "CARD"),
        ("Card {}.", "378282246310005", "CARD"),
        ("Pay to {} by Friday.", "DE89 3704 0044 0532 0130 00", "ACCOUNT"),
        ("IBAN: {} BIC GEBABEBB", "BE68 5390 0754 7034", "ACCOUNT"),
        ("Pay to {} now, or else", "BE68 5390 0754 7034", "ACCOUNT"),
        ("请汇款至{}。", "GB82WEST12345698765432", "ACCOUNT"),
        ("rib {} .", "fr14 2004 1010 0505 0001 3m02 606", "ACCOUNT"),
        ("The account number is {}.", "NL91-ABNA-0417-1643-00", "ACCOUNT"),
        ("The account number is {}.", "31926819", "ACCOUNT"),
        ("Số tài khoản: {}", "0071 0001 23456", "ACCOUNT"),
        ("Use {}.", f"sk-{KEY_BODY}", "KEY"),
        ("密钥是{}", "AKIA" + "AB12" * 4, "KEY"),
        ("Set api_key={} first.", "9f8e7d6c5b4a", "KEY"),
        ("Password: {}", "hunter2-x", "KEY"),
        ("Open https://{}@a.example/x", "ann:s3cret", "KEY"),
    ],
)
def test_private_data_is_masked_exactly(template, value, kind):
    assert mask_text(template.format(value)) == template.format(f"[{kind}]")


@pytest.mark.parametrize("separator", [" / ", ", ", " "])
def test_adjacent_phone_numbers_are_masked_separately(separator):
    assert mask_text(f"0912 345 678{separator}0913 345 679") == f"[PHONE]{separator}[PHONE]"


@pytest.mark.parametrize(
    "text",
    [
        "Call me on 2019-03-12 or 01.02.2020 at 10:30.",
        "From 01.02.2019 - 05.02.2019, 09.00-17.00.",
        "We call the years 1914-1918 the Great War.",
        "The mobile market grew to 12 500 000 in 2001 2002 2003 2004.",
        "They call it a gain of +44 000 000 000, or +3.14159265.",
        "It cost $2125550142, or 912.345.678 đồng.",
        "ISBN 978-0-306-40615-7, ISBN 0306406152, EAN 4006381333931.",
        "Version 10.0.19041.1 at 192.168.100.200.",
        "Pi is 3.4111111111111111, and the order is 4111 1111 1111 1112.",
        "Mobile sales rose to 12345678 units, and the cell count was 4500000.",
        "Part DE89 3704 0044 0532 0130 01X of the A380 will take more time than 1234567 did.",
        "The bank account held $12500000, then 12 500 000 euros, and the bank account closed 2019-03-12.",
        "Buses leave at 06.30 07.45 08.15.",
        "The password is required, and the secret is well-documented.",
        "Regulation 1782/2003, (2003) 1234-1245.",
        "10 apples @ 2.50 each, logo@2x.png, follow @ann.",
        "The password: required. A risk-assessment-and-management-plan.",
    ],
)
def test_ordinary_numbers_and_symbols_are_not_private(text):
    assert mask_text(text) == text


@settings(max_examples=300)
@given(
    st.dates(),
    st.sampled_from(["{:%Y-%m-%d}", "{:%d.%m.%Y}", "{:%m/%d/%Y}", "{:%d %m %Y}", "{:%d-%m-%Y}"]),
    st.integers(0, 10**16),
    st.sampled_from([",", ".", " ", "\u202f"]),
)
def test_no_date_or_grouped_amount_is_private(date, date_format, amount, separator):
    date = date.replace(year=1904 + date.year % 40 * 4)
    text = f"On {date_format.format(date)} 10:45 the total was {f'{amount:,}'.replace(',', separator)}."
    assert mask_text(text) == text


@pytest.fixture
def corpus(tmp_path):
    return write_corpus(tmp_path / "corpus", {"train": [make_shard(PAIRS[:2]), make_shard(PAIRS[2:])]})


def test_a_public_push_stops_with_counts_and_without_the_values(push, hub, corpus):
    message = push(corpus, "--public", "--i-hold-the-rights", fails=True).stderr
    assert "4 of 5 pairs have private data" in message
    assert "2  with an email address (first: film.en.srt, position 2)" in message
    for label in ("a phone number", "a payment card number", "a key"):
        assert f"1  with {label}" in message
    assert "mail.example" not in message
    assert not hub.log


@pytest.mark.parametrize(
    ("options", "expected_pairs"),
    [
        ([], PAIRS),
        (["--public", "--private-data", "allow"], PAIRS),
        (["--public", "--private-data", "drop"], PAIRS[:1]),
        (
            ["--public", "--private-data", "mask"],
            [
                PAIRS[0],
                ("Write to [EMAIL].", "Viết cho [EMAIL]."),
                ("Call [PHONE] or write to [EMAIL].", "Số [PHONE] hoặc [EMAIL]."),
                ("Pay with [CARD].", "Trả bằng [CARD]."),
                ("Use [KEY] here.", "Dùng khóa này."),
            ],
        ),
    ],
)
def test_private_data_is_allowed_dropped_or_masked(push, hub, corpus, options, expected_pairs):
    message = push(corpus, *options).stderr
    assert ("private data in 4 pairs is not masked" in message) == (not options)
    repo = hub.repos[REPO_ID]
    assert repo.read_pairs().select("en", "vi").rows() == expected_pairs
    assert f"| train | {len(expected_pairs)} |" in repo.card
    assert ("| private_data |" in repo.card) == ("drop" in options)


def test_an_unknown_policy_is_an_error(corpus):
    with pytest.raises(CorpuskitError, match="refuse, mask, drop, warn, allow"):
        push_hub(corpus, REPO_ID, public=True, private_data="redact")


def test_an_older_corpus_is_pushed_without_credentials_or_absolute_paths(push, hub, tmp_path):
    origins = ["https://ann:s3cret@a.example/x?token=s3cret", "/home/ann/raw/a.tsv", "file:///home/ann/b.tsv"]
    documents = ["/home/ann/1/film.srt", "/home/ann/2/film.srt", r"C:\Users\ann\film.srt"]
    shard = make_shard(PAIRS[:1] * 3, origin=origins, document=documents, target_document=documents)
    sources = [{"origin": origin, "license": "cc-by-4.0", "pairs": 1} for origin in origins]
    push(write_corpus(tmp_path / "corpus", {"train": [shard]}, sources=sources))
    repo = hub.repos[REPO_ID]
    pairs = repo.read_pairs()
    assert pairs["origin"].to_list() == ["https://a.example/x", "a.tsv", "b.tsv"]
    assert pairs["document"].n_unique() == 3
    for private_text in ("ann", "s3cret"):
        assert private_text not in pairs.write_csv() + repo.card
