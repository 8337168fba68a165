"""Test and validation sets that are recognized by name among the inputs of `clean`."""

import shutil
from pathlib import PurePath

import pytest
from support.builders import make_film, write_file, write_moses
from support.grammar import generate_sentence_pairs

from corpuskit.testsets.split_names import NamedInput, find_held_out_inputs
from corpuskit.text.language_codes import LanguagePair

TRAINING = generate_sentence_pairs(40)
TEST_SET = [
    ("We carried the rice upstairs, one sack at a time.", "Chúng tôi vác gạo lên gác, từng bao một."),
    ("By morning the whole village had turned into a lake.", "Đến sáng thì cả làng đã hóa thành một cái hồ."),
    ("Hanoi Hilton.", "Hanoi Hilton."),  # the `copied` filter would drop this pair
]
VALIDATION_SET = [("Then we waited for the boats to come.", "Rồi chúng tôi ngồi đợi thuyền đến.")]
LEAK = (f"Listen. {TEST_SET[0][0]}", "Nghe này. Bọn tôi khiêng từng bao gạo lên tầng trên.")


@pytest.mark.parametrize(
    ("document", "other_document", "expected_split"),
    [
        ("tst2013.en.xz", "news.tsv", "test"),
        ("IWSLT15.TED.tst2012.en-vi.en.xml", "news.tsv", "test"),
        ("IWSLT15.TED.dev2010.en-vi.en.xml", "news.tsv", "validation"),
        ("sets.zip/newstest2014-envi-src.en.sgm", "news.tsv", "test"),
        ("newsdev2020.vi", "news.tsv", "validation"),
        ("tst-COMMON.en", "news.tsv", "test"),
        ("tst2013/en.txt", "news.tsv", "test"),
        ("flores200_devtest.tsv", "news.tsv", "test"),
        ("flores200_dataset/devtest/vie_Latn.devtest", "news.tsv", "test"),
        ("wmttest2024.en-vi.en", "news.tsv", "test"),
        ("generaltest2023.en-vi.src.en", "news.tsv", "test"),
        ("news-test2008.en", "news.tsv", "test"),
        ("newsTest2014.en", "news.tsv", "test"),
        ("wmt14_newstest14.en", "news.tsv", "test"),
        ("Tatoeba-test-v2021-08-07.tsv", "news.tsv", "test"),
        ("tedTest.en", "tedTrain.en", "test"),
        ("heldout.en", "train.en", "test"),
        ("NewTestament.en", "train.en", None),
        ("test.en", "train.en", "test"),
        ("DEV.csv", "Train.csv", "validation"),
        ("valid.en-vi.en", "train.en-vi.en", "validation"),
        ("opus.en-vi-test.en", "opus.en-vi-train.en", "test"),
        ("films.validation.jsonl", "films.train.jsonl", "validation"),
        ("ted_test_clean.tsv", "ted_train_clean.tsv", "test"),
        ("data/test-00000-of-00001.parquet", "data/train-00000-of-00003.parquet", "test"),
        ("dev/en.txt", "train/en.txt", "validation"),
        ("test/ted/part1.tsv", "training/ted/part1.tsv", "test"),
        ("test2.en", "train1.en", "test"),
        ("flores200_dataset/dev/vie_Latn.dev", "news.tsv", "validation"),
        ("flores_plus/dev/vie_Latn.jsonl", "news.tsv", "validation"),
        ("Test_Medical.en", "Train_Medical.en", "test"),
        ("Test_Medical.en", "Train.en", "test"),
        ("Test Set.en", "train.en", "test"),
        ("test_medical.en", "train.en", "test"),
        ("Medical_Test.en", "train.en", "test"),
        ("Val_Kilmer.en", "train.en", None),
        ("Dev Patel.en", "Train station.en", None),
        ("Test_cricket.en", "train.en", None),
        ("test.en", "news.en", None),
        ("a/test.en", "b/train.en", None),
        ("test.en", "constraints.en", None),
        ("New_Testament.en", "train.en", None),
        ("latest.en", "train.en", None),
        ("contest2014.en", "train.en", None),
        ("devices.en", "train.en", None),
        ("blood_test_results.en", "train.en", None),
        ("évaluation.en", "train.en", None),
        ("tst20135.en", "news.tsv", None),
        ("newstest2014/train.en", "news.tsv", None),
    ],
)
def test_split_is_recognized_by_whole_words(document, other_document, expected_split):
    inputs = [NamedInput(name, PurePath("/home/dev/test", name)) for name in (document, other_document)]
    expected = {document: expected_split} if expected_split else {}
    assert find_held_out_inputs(inputs, LanguagePair("en", "vi")) == expected


@pytest.mark.parametrize(
    ("validation_document", "test_document"),
    [
        ("dev/eng_Latn.dev", "devtest/eng_Latn.devtest"),
        ("sets/dev/en.txt", "sets/devtest/en.txt"),
        ("dev.en", "test.en"),
        ("ted_valid.tsv", "ted_test.tsv"),
    ],
)
def test_validation_and_test_sets_confirm_each_other_without_a_train_file(validation_document, test_document):
    inputs = [NamedInput(name, PurePath("/data", name)) for name in (validation_document, test_document, "corpus.en")]
    expected = {validation_document: "validation", test_document: "test"}
    assert find_held_out_inputs(inputs, LanguagePair("en", "vi")) == expected


def test_flores_directories_are_held_out(clean, tmp_path):
    write_moses(tmp_path, [LEAK, *TRAINING], "news")
    for name, pairs in (("dev", VALIDATION_SET), ("devtest", TEST_SET)):
        for code, lines in zip(("eng_Latn", "vie_Latn"), zip(*pairs, strict=True), strict=True):
            write_file(tmp_path / name / f"{code}.{name}", "\n".join(lines))
    assert get_split_pairs(clean(tmp_path)) == {"train": TRAINING, "validation": VALIDATION_SET, "test": TEST_SET}


@pytest.fixture(scope="module")
def collection(tmp_path_factory):
    directory = write_moses(tmp_path_factory.mktemp("collection"), [TEST_SET[1], LEAK, *TRAINING], "train")
    write_moses(directory, [*VALIDATION_SET, LEAK], "dev")
    return write_moses(directory, [*TEST_SET, ("", "Chỉ có một vế.")], "tst2013")


def get_split_pairs(corpus):
    return {split: list(map(corpus.get_texts, rows)) for split, rows in corpus.splits.items()}


def test_named_sets_become_unfiltered_splits_and_their_overlap_is_dropped(clean, collection):
    corpus = clean(collection)
    assert get_split_pairs(corpus) == {"train": TRAINING, "validation": VALIDATION_SET, "test": TEST_SET}
    assert "tst2013.en: held out by name as the test split" in corpus.stderr
    assert "dev.en: held out by name as the validation split" in corpus.stderr
    assert sorted(corpus.stats["test_sets"]) == ["dev", "tst2013"]


def test_split_directories_are_recognized_as_inputs_and_in_a_zip(clean, tmp_path):
    for name, pairs in (("train", [LEAK, *TRAINING]), ("test", TEST_SET)):
        write_file(tmp_path / "data" / name / f"{len(pairs)}.tsv", "".join(f"{en}\t{vi}\n" for en, vi in pairs))
    archive = shutil.make_archive(tmp_path / "data", "zip", tmp_path / "data")
    for inputs in ([tmp_path / "data" / "train", tmp_path / "data" / "test"], [archive]):
        assert get_split_pairs(clean(*inputs)) == {"train": TRAINING, "validation": [], "test": TEST_SET}


@pytest.mark.parametrize(("file_format", "output"), [("moses", "films"), ("tmx", "films.tmx"), ("jsonl", "")])
def test_exported_corpus_keeps_its_splits(clean, command, collection, tmp_path, file_format, output):
    corpus = clean(collection)
    command("export", corpus.directory, "--format", file_format, "-o", tmp_path / output)
    assert get_split_pairs(clean(tmp_path)) == get_split_pairs(corpus)


def test_named_set_is_training_data_only_without_other_pairs(clean, tmp_path):
    write_file(write_moses(tmp_path, TRAINING, "tst2013") / "README.md", "A test set.\n")
    assert clean(tmp_path).stats["splits"] == {"train": len(TRAINING)}
    make_film("other", 20).write(tmp_path)
    assert clean(tmp_path).stats["splits"]["test"] == len(TRAINING)


def test_eval_takes_precedence_for_the_sets_that_it_names(clean, collection):
    corpus = clean(collection, "--eval", collection / "tst2013")
    assert get_split_pairs(corpus) == {"train": TRAINING, "validation": VALIDATION_SET, "test": []}


def test_score_only_holds_nothing_out_until_its_corpus_is_cleaned(clean, collection):
    scored = clean(collection, "--score-only")
    assert scored.stats["splits"] == {"train": scored.stats["pairs"]["found"]}
    assert get_split_pairs(clean(scored.directory)) == get_split_pairs(clean(collection))


def test_size_option_extends_a_named_split(clean, collection):
    test_pairs = get_split_pairs(clean(collection, "--test", 10))["test"]
    assert len(test_pairs) == 10
    assert set(TEST_SET) < set(test_pairs)
