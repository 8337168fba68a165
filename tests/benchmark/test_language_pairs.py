"""A dataset of several language pairs as training data and as `--eval`."""

import pytest
from support.stored_corpus import make_shard, write_corpus

from corpuskit import CorpuskitError
from corpuskit.benchmark.data.sources import open_data_source
from corpuskit.corpus.dataset import write_dataset_files
from corpuskit.testsets.loading import load_test_sets
from corpuskit.text.language_codes import LanguagePair


def test_only_the_corpus_of_the_requested_pair_is_read(tmp_path):
    for code, tea, rice in (("de", "Tee.", "Reis."), ("vi", "Trà.", "Gạo.")):
        langs = ["en", code]
        splits = {"train": [make_shard([("Tea.", tea)], langs)], "test": [make_shard([("Rice.", rice)], langs)]}
        write_corpus(tmp_path / f"en-{code}", splits, langs=langs)
    write_dataset_files(tmp_path, ["en-de", "en-vi"])
    langs, runs = LanguagePair("vi", "en"), tmp_path.with_name("runs")
    source = open_data_source(str(tmp_path), langs, runs, runs)
    assert len(source.training_bitexts) == 1
    assert [(each.name, each.source) for each in source.test_sets] == [("test", ["Gạo."])]
    assert load_test_sets([tmp_path], langs, LanguagePair("en", "ja")) == source.test_sets
    with pytest.raises(CorpuskitError, match="no en-ja corpus"):
        open_data_source(str(tmp_path), LanguagePair("en", "ja"), runs, runs)
