"""`--eval`, `--validation` and `--test`."""

import re

import pytest
from support.builders import Film, make_film, write_file, write_moses
from support.grammar import generate_sentence_pairs

TRAINING = generate_sentence_pairs(200)
TEST_SET = [
    (
        "I'd never seen the river so high, and neither had my grandmother.",
        "Tôi chưa bao giờ thấy nước sông lên cao thế, bà tôi cũng vậy.",
    ),
    ("We carried the rice upstairs, one sack at a time.", "Chúng tôi vác gạo lên gác, từng bao một."),
    ("Then we waited for the boats to come.", "Rồi chúng tôi ngồi đợi thuyền đến."),
    ("By morning the whole village had turned into a lake.", "Đến sáng thì cả làng đã hóa thành một cái hồ."),
    ("Nobody who lived through that week will ever forget it.", "Ai đã sống qua tuần lễ ấy sẽ không bao giờ quên."),
    ("Thank you.", "Cảm ơn."),
]


@pytest.fixture(scope="module")
def test_sets(tmp_path_factory):
    tokenized = [
        [side.replace("'", " &apos;").replace(",", " ,").replace(".", " .") for side in pair] for pair in TEST_SET
    ]
    return write_moses(tmp_path_factory.mktemp("sets"), tokenized, "tst2030")


def replace_first_lines(film, pairs):
    """Return `film` with the text of its first cues replaced by `pairs`."""
    sides = zip(film, zip(*pairs, strict=True), strict=True)
    return Film(
        *(
            [cue._replace(text=text) for cue, text in zip(cues, texts, strict=False)] + cues[len(pairs) :]
            for cues, texts in sides
        )
    )


@pytest.mark.parametrize("stem", ["", "tst2030"])
def test_overlap_is_dropped_in_any_form(clean, test_sets, tmp_path, stem):
    contaminated_pairs = [
        (TEST_SET[0][0].upper(), "Cả tôi lẫn bà tôi đều chưa từng thấy con sông dâng cao đến vậy."),
        ("The entire village was under water by dawn.", TEST_SET[3][1].replace("hóa", "hoá")),
        tuple(f"{first} {second}" for first, second in zip(TEST_SET[1], TEST_SET[2], strict=True)),
        ("Nobody who lived through that week", "Ai đã sống qua tuần lễ ấy"),
    ]
    corpus = clean(write_moses(tmp_path, TRAINING + contaminated_pairs), "--eval", test_sets / stem)
    assert corpus.reasons == dict.fromkeys(contaminated_pairs, "test_overlap")
    for page in ("README.md", "report.html"):
        assert "tst2030" in (corpus.directory / page).read_text(encoding="utf-8")


def test_test_document_is_dropped_whole_unless_only_a_common_phrase_matches(clean, test_sets, tmp_path):
    replace_first_lines(make_film("talk", 30), TEST_SET).write(tmp_path, "talk")
    film = replace_first_lines(make_film("polite", 30), TEST_SET[-1:])
    film.write(tmp_path, "polite")
    assert clean(tmp_path, "--eval", test_sets).pairs == film.pairs[1:]


def test_card_states_that_no_set_was_checked(clean, tmp_path):
    card = (clean(write_moses(tmp_path, TRAINING)).directory / "README.md").read_text(encoding="utf-8")
    assert re.search(r"(?i)\b(no|not)\b.*test set", card)


def test_unreadable_test_set_is_an_error(clean, tmp_path):
    directory = write_moses(tmp_path / "in", TRAINING)
    assert "tst1999" in clean(directory, "--eval", tmp_path / "tst1999", fails=True)
    write_file(write_moses(tmp_path / "sets", TEST_SET, "test") / "test.vi", "Một dòng.\n")
    assert "test.vi" in clean(directory, "--eval", tmp_path / "sets", fails=True)


def assert_nothing_shared(corpus):
    for side in ("en", "vi"):
        sentences = [{row["translation"][side] for row in rows} for rows in corpus.splits.values()]
        assert sum(map(len, sentences)) == len(set().union(*sentences))


def test_films_are_held_out_whole(clean, tmp_path):
    for number in range(6):
        greeting = ("Thank you.", f"Cảm ơn {['anh', 'chị', 'em', 'bác', 'cô', 'chú'][number]}.")
        replace_first_lines(make_film(number, 30), [greeting]).write(tmp_path, f"film {number}")
    corpus = clean(tmp_path, "--validation", 25, "--test", 50)
    assert len(corpus.splits["validation"]) >= 25
    assert len(corpus.splits["test"]) >= 50
    assert sum(len({row["document"] for row in rows}) for rows in corpus.splits.values()) == 6
    assert_nothing_shared(corpus)


def test_lines_are_held_out_by_number_and_seed(clean, tmp_path):
    retranslated = [(en, vi.replace(" đã ", " vừa ")) for en, vi in TRAINING[:80]]
    directory = write_moses(tmp_path, TRAINING + retranslated)
    first, same, other = (clean(directory, "--validation", 20, "--test", 30, "--seed", seed) for seed in (1, 1, 2))
    assert first.stats["splits"] == {"train": 230, "validation": 20, "test": 30}
    assert first.splits == same.splits != other.splits
    assert_nothing_shared(first)


def test_splits_that_leave_no_training_data_are_an_error(clean, tmp_path):
    assert "train" in clean(write_moses(tmp_path, TRAINING), "--test", 1000, fails=True)
