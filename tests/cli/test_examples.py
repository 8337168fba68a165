"""The corpus that `make demo` builds from examples/."""

import shutil

import pytest
from support.builders import EXAMPLES_DIRECTORY, snapshot_directory

import corpuskit

FILE_PAIRS = {
    "The.Last.Ferry.BluRay.en.srt": "The.Last.Ferry.DVD_vi.srt",
    "Night.Market.S01E03.eng.srt": "[Lantern] Night Market - 03 (1080p).ass",
    "english/Tea Hills.vtt": "vietnamese/Tea Hills.srt",
}


@pytest.fixture(scope="module")
def demo(clean):
    return clean(EXAMPLES_DIRECTORY)


def test_every_file_is_paired_or_listed(demo):
    assert demo.pairings == FILE_PAIRS
    assert demo.skipped["Kite.Season.en.srt"]["reason"] == "no_partner"
    assert {*FILE_PAIRS, *FILE_PAIRS.values(), *demo.skipped} == snapshot_directory(EXAMPLES_DIRECTORY).keys()
    assert "Kite.Season.en.srt" in demo.stderr


@pytest.mark.parametrize(
    "pair",
    [
        ("Then you'd better hold the lamp.", "Thế thì cô cầm đèn giúp tôi đi."),
        ("How old is this boat, Mr. Binh?", "Con tàu này bao nhiêu tuổi rồi hả bác Bình?"),
        ("Can you swim?", "Cô biết bơi chứ?"),
        ("Save me a piece of the wedding cake.", "Cứ để phần tôi một miếng bánh cưới là được."),
        ("He sells beef noodles for 25,000 a bowl.", "Ông ta bán bún bò 25.000 một bát."),
        (
            "They grow so tall that the pickers have to climb them.",
            "Cây mọc cao đến mức người hái phải trèo lên mới tới.",
        ),
    ],
)
def test_sentences_are_reassembled_from_cues(demo, pair):
    assert pair in demo.pairs


def test_only_dialogue_is_paired(demo):
    text = " ".join(side for pair in [*demo.pairs, *demo.reasons] for side in pair)
    for non_dialogue in (
        "Advertise",
        "Biên dịch",
        "thunder",
        "chuckles",
        "BINH",
        "Row me",
        "gia truyền",
        "phố nhỏ",
        "<",
        "{",
    ):
        assert non_dialogue not in text


def test_only_the_untranslated_line_is_dropped(demo):
    line = "All boats must return to the harbour before midnight."
    assert demo.reasons == {(line, line): "copied"}


def test_arbitrary_file_names_produce_the_same_pairs(demo, clean, tmp_path):
    for number, name in enumerate(sorted([*FILE_PAIRS, *FILE_PAIRS.values(), "Kite.Season.en.srt"], key=len)):
        shutil.copy(
            EXAMPLES_DIRECTORY / name, tmp_path / f"{'qzxwkjf'[number] * 5}{(EXAMPLES_DIRECTORY / name).suffix}"
        )
    assert sorted(clean(tmp_path).pairs) == sorted(demo.pairs)


def test_reverse_direction_produces_the_same_pairs(demo, clean):
    corpus = clean(EXAMPLES_DIRECTORY, langs="vi-en")
    assert corpus.pairings == {target: source for source, target in FILE_PAIRS.items()}
    assert sorted(corpus.pairs) == sorted(pair[::-1] for pair in demo.pairs)


def test_python_api_matches_command_line_defaults(demo, align, tmp_path):
    corpus = corpuskit.clean(str(EXAMPLES_DIRECTORY), "en-vi", str(tmp_path / "corpus"))
    assert corpus.stats == demo.stats
    assert snapshot_directory(corpus.directory) == snapshot_directory(demo.directory)

    alignment = corpuskit.align(EXAMPLES_DIRECTORY, "en-vi")
    assert alignment.pairs.select("source", "target").rows() == align(EXAMPLES_DIRECTORY)
    assert len(alignment.pairs) == demo.stats["pairs"]["found"]
    assert {file.document for file in alignment.rejected} == demo.skipped.keys()


def test_report_describes_the_run(demo):
    page = (demo.directory / "report.html").read_text(encoding="utf-8")
    for expected_text in (
        *FILE_PAIRS,
        "Kite.Season.en.srt",
        "copied",
        "All boats must return",
        "<svg",
        "Meaning was not checked",
    ):
        assert expected_text in page
