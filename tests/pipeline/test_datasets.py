"""Several language pairs in one run, and conversion of Chinese to one script."""

import json
import shutil
import zlib

import datasets
import polars as pl
import pytest
from support.builders import CorpusOutput, make_film, snapshot_directory, write_file, write_moses, write_srt
from support.grammar import generate_sentence_pairs

from corpuskit.corpus.read import open_corpora
from corpuskit.language.chinese_script import convert_script

LANGS = "en-vi,en-zh,vi-zh"
SIMPLIFIED = "这个们来说国时会对学过发经现动还进样开实见问长点东车书门话电爱觉让认识间题"
TRADITIONAL = "這個們來說國時會對學過發經現動還進樣開實見問長點東車書門話電愛覺讓認識間題"


def encode_chinese(sentence, characters=SIMPLIFIED):
    """Replace each word with two characters that only one script has."""
    codes = (zlib.crc32(word.encode()) for word in sentence[:-1].lower().split())
    words = (characters[code % len(characters)] + characters[code // 100 % len(characters)] for code in codes)
    return "".join(words) + ("？" if sentence.endswith("?") else "。")


def write_films(directory, seeds, characters=SIMPLIFIED):
    for seed in seeds:
        film = make_film(seed, 30)
        film.write(directory, f"film{seed}")
        cues = [cue._replace(text=encode_chinese(cue.text, characters)) for cue in film.en]
        write_srt(directory / f"film{seed}.zh.srt", cues)
    return directory


def list_sentences(corpora, split):
    return {text for corpus in corpora.values() for row in corpus.splits[split] for text in corpus.get_texts(row)}


def list_films(corpus, split):
    return {row["document"].partition(".")[0] for row in corpus.splits[split]}


def assert_splits_disjoint(corpora):
    train, validation, test = (list_sentences(corpora, split) for split in ("train", "validation", "test"))
    assert test
    assert not test & (train | validation)
    assert not validation & train


@pytest.fixture(scope="module")
def clean_dataset(command):
    def run_command(*args, output, langs=LANGS):
        command("clean", *args, "--langs", langs, "-o", output, "--jobs", 1)
        return {name: CorpusOutput(output / name) for name in langs.split(",")}

    return run_command


@pytest.fixture(scope="module")
def films(tmp_path_factory):
    return write_films(tmp_path_factory.mktemp("films"), range(7))


@pytest.fixture(scope="module")
def dataset(clean_dataset, films, tmp_path_factory):
    return clean_dataset(films, "--test", 20, "--validation", 20, output=tmp_path_factory.mktemp("output") / "dataset")


def test_each_pair_equals_a_separate_run(clean, dataset, films):
    separate = clean(films, langs="en-zh")
    rows = dataset["en-zh"].kept + [row for row in dataset["en-zh"].dropped if row["reason"] == "split_overlap"]
    assert sorted(map(separate.get_texts, rows)) == sorted(separate.pairs)
    assert dataset["en-zh"].skipped == separate.skipped


def test_all_pairs_hold_out_the_same_documents(dataset):
    assert_splits_disjoint(dataset)
    for split in ("test", "validation"):
        assert len({frozenset(list_films(corpus, split)) for corpus in dataset.values()}) == 1
        assert all(len(corpus.splits[split]) >= 20 for corpus in dataset.values())


def test_dataset_has_a_config_per_pair_and_an_overview(dataset, tmp_path):
    root = dataset["en-vi"].directory.parent
    assert [str(corpus.langs) for corpus in open_corpora(root)] == LANGS.split(",")
    loaded = datasets.load_dataset(str(root), "vi-zh", cache_dir=str(tmp_path))
    assert loaded["test"]["translation"] == [row["translation"] for row in dataset["vi-zh"].splits["test"]]
    page = (root / "report.html").read_text(encoding="utf-8")
    assert all(f'href="{name}/report.html"' in page for name in dataset)


@pytest.mark.parametrize("seed", range(2))
def test_splits_agree_for_line_parallel_text(clean_dataset, tmp_path, seed):
    rows = [(en, vi, encode_chinese(en)) for en, vi in generate_sentence_pairs(200, seed)]
    write_moses(tmp_path / "in", rows, langs=("en", "vi", "zh"))
    corpora = clean_dataset(tmp_path / "in", "--test", 15, "--validation", 15, "--seed", seed, output=tmp_path / "out")
    assert_splits_disjoint(corpora)
    assert all(15 <= len(corpus.splits["test"]) <= 20 for corpus in corpora.values())


def test_test_set_of_one_pair_leaves_all_pairs(clean_dataset, films, tmp_path):
    test_pairs = make_film(0, 30).pairs
    write_moses(tmp_path / "sets", test_pairs, "tst2020")
    for inputs in ([films, "--eval", tmp_path / "sets"], [films, tmp_path / "sets"]):
        corpora = clean_dataset(*inputs, output=tmp_path / "out")
        assert not list_sentences(corpora, "train") & {text for pair in test_pairs for text in pair}


@pytest.mark.parametrize("is_stored", [False, True])
def test_growing_keeps_pairs_splits_and_user_files(clean_dataset, dataset, films, tmp_path, is_stored):
    output = shutil.copytree(dataset["en-vi"].directory.parent, tmp_path / "dataset")
    user_files = [write_file(output / name, name) for name in ("notes.txt", "en-zh/notes.txt")]
    added = write_films(tmp_path / "added", [20])
    inputs = [output] if is_stored else [films, "--test", 20, "--validation", 20]
    grown = clean_dataset(added, *inputs, output=output)
    assert_splits_disjoint(grown)
    for name, corpus in dataset.items():
        assert all(grown[name].splits[split] == corpus.splits[split] for split in ("test", "validation"))
        assert grown[name].splits["train"][: len(corpus.splits["train"])] == corpus.splits["train"]
        assert "film20" in list_films(grown[name], "train")
    assert [path.read_text() for path in user_files] == ["notes.txt", "en-zh/notes.txt"]


def test_adding_and_removing_a_pair(clean, clean_dataset, films, tmp_path):
    output = tmp_path / "out"
    first = clean(films, "--test", 20, output=output)
    write_file(output / "notes.txt", "mine")
    corpora = clean_dataset(films, "--test", 20, output=output, langs="en-vi,en-zh")
    assert corpora["en-vi"].splits["test"] == first.splits["test"]
    assert list_films(corpora["en-zh"], "test") == list_films(first, "test")
    assert (output / "en-vi" / "notes.txt").exists()
    assert clean(films, "--test", 20, output=output).splits == first.splits
    assert (output / "notes.txt").read_text() == "mine"
    assert not (output / "en-zh").exists()


def test_invalid_requests_leave_the_dataset_unchanged(clean, dataset, films):
    root = dataset["en-vi"].directory.parent
    snapshot = snapshot_directory(root)
    assert "would lose its en-zh pairs" in clean(root, output=root, fails=True)
    assert "belongs to a dataset" in clean(films, output=root / "en-vi", fails=True)
    assert "--columns" in clean(films, "--columns", "1,2", output=root, langs=LANGS, fails=True)
    assert "contradicts zh_TW" in clean(films, "--chinese-script", "simplified", langs="en-zh_TW", fails=True)
    assert "found no en-ko pairs" in clean(films, output=root, langs="en-vi,en-ko", fails=True)
    assert snapshot_directory(root) == snapshot


def test_config_name_cannot_leave_the_dataset(clean, tmp_path):
    stats = {"format": "corpuskit-dataset", "format_version": 1, "configs": ["../en-vi"], "card_sha256": ""}
    write_file(tmp_path / "dataset" / "stats.json", json.dumps(stats))
    assert "is damaged" in clean(tmp_path / "dataset", fails=True)


def test_table_that_names_one_pair_is_not_read_for_another(clean_dataset, films, tmp_path):
    table = write_file(
        tmp_path / "news.en-vi.tsv", "".join(f"{en}\t{vi}\n" for en, vi in generate_sentence_pairs(20, 5))
    )
    corpora = clean_dataset(films, table, output=tmp_path / "out", langs="en-vi,en-zh")
    assert table.name in corpora["en-vi"].pairings
    assert corpora["en-zh"].skipped[table.name]["reason"] == "other_language"


@pytest.mark.parametrize(
    ("langs", "script", "absent"), [("en-zh", "traditional", SIMPLIFIED), ("en-zh_CN", "simplified", TRADITIONAL)]
)
def test_chinese_is_converted_instead_of_rejected(clean, tmp_path, langs, script, absent):
    write_films(tmp_path / "in", [0, 1])
    write_films(tmp_path / "in", [2], TRADITIONAL)
    pairs = [(en, encode_chinese(en, absent)) for en, _ in generate_sentence_pairs(30, "text")]
    write_moses(tmp_path / "in", pairs, langs=("en", "zh"))
    corpus = clean(tmp_path / "in", "--chinese-script", script, langs=langs)
    assert list_films(corpus, "train") == {"film0", "film1", "film2", "text"}
    assert not set(absent) & set("".join(target for _, target in corpus.pairs))


def test_converted_pairs_are_decontaminated(clean, tmp_path):
    pairs = [(en, encode_chinese(en, TRADITIONAL)) for en, _ in generate_sentence_pairs(30, "text")]
    write_moses(tmp_path / "in", pairs, langs=("en", "zh"))
    write_moses(tmp_path / "sets", [("Another translation.", pairs[0][1])], "test", ("en", "zh"))
    corpus = clean(tmp_path / "in", "--chinese-script", "simplified", "--eval", tmp_path / "sets", langs="en-zh")
    assert [row["position"] for row in corpus.dropped if row["reason"] == "test_overlap"] == [1]


def test_conversion_uses_phrases_and_preserves_the_requested_script():
    simplified = pl.Series(["她的头发很干净。", "皇后发现了里面的面条。", "后面", "OK"])
    traditional = pl.Series(["她的頭髮很乾淨。", "皇后發現了裡面的麵條。", "後面", "OK"])
    for text in (simplified, traditional):
        assert convert_script(text, "traditional").to_list() == traditional.to_list()
        assert convert_script(text, "simplified").to_list() == simplified.to_list()
