"""Merging and validation of the settings of `clean`."""

import inspect
from dataclasses import fields
from pathlib import Path

import numpy as np
import pytest
from support.builders import write_file
from support.grammar import generate_sentence_pairs

import corpuskit
from corpuskit.pipeline.config import CleanConfig, load_config


def test_every_setting_is_a_keyword_of_clean():
    assert {field.name for field in fields(CleanConfig)} <= inspect.signature(corpuskit.clean).parameters.keys()


def test_overrides_replace_file_values_and_extend_thresholds_and_off(tmp_path):
    path = write_file(tmp_path / "clean.toml", 'test = 5\nseed = 2\noff = "junk"\n[thresholds]\ntoo_long = 70')
    config = load_config(path, {"test": 0, "seed": None, "off": ("copied",), "thresholds": {"numbers": 0.9}})
    assert (config.test, config.seed, config.off) == (0, 2, ["junk", "copied"])
    assert config.thresholds == {"too_long": 70, "numbers": 0.9}


def test_paths_iterators_and_numpy_scalars_are_accepted():
    config = load_config(None, {"eval": Path("a"), "lexicon": map(Path, "bc"), "test": np.int64(3), "min_score": 1})
    assert (config.eval, config.lexicon, config.test, config.min_score) == (["a"], ["b", "c"], 3, 1)


@pytest.mark.parametrize(("value", "is_path"), [("vectors", True), ("user/model", False), ("none", False)])
def test_embeddings_directory_is_resolved_beside_the_file(tmp_path, value, is_path):
    for name in ("vectors", "none"):
        (tmp_path / name).mkdir()
    config = load_config(write_file(tmp_path / "clean.toml", f'embeddings = "{value}"'), {})
    assert config.embeddings == (str(tmp_path / value) if is_path else value)


@pytest.mark.parametrize(
    ("text", "expected_message"),
    [
        ("keep_score = true", "Did you mean keep_scores"),
        ("filters = []", "unknown setting"),
        ("min_score = 1.5", "min_score in .* must be a number from 0 to 1, not 1.5"),
        ("min_score = nan", "from 0 to 1"),
        ("test = -1", "non-negative"),
        ("test = true", "whole number"),
        ("keep_scores = 1", "true or false"),
        ('columns = "en"', "two column names"),
        ('columns = ["en", "en"]', "two different columns"),
        ('columns = "en,"', "two different columns"),
        ("eval = [1]", "list of strings"),
        ("preset = 2024-01-01", "a string"),
    ],
)
def test_invalid_value_is_a_one_line_error(tmp_path, text, expected_message):
    with pytest.raises(corpuskit.CorpuskitError, match=expected_message) as error:
        load_config(write_file(tmp_path / "clean.toml", text), {})
    assert "\n" not in str(error.value)


@pytest.mark.parametrize("config_text", [None, 'columns = ["text", 3]', 'columns = "text, final"'])
def test_columns_apply_to_training_and_held_out_tables(clean, tmp_path, config_text):
    pairs = generate_sentence_pairs(30, "columns")
    for name, rows in (("train", pairs[:20]), ("test", pairs[20:])):
        lines = "".join(f"{en}\t{vi.replace(' đã ', ' vừa ')}\t{vi}\n" for en, vi in rows)
        write_file(tmp_path / "in" / f"{name}.tsv", f"text\tdraft\tfinal\n{lines}")
    options = ("--config", write_file(tmp_path / "c.toml", config_text)) if config_text else ("--columns", "text,3")
    corpus = clean(tmp_path / "in", *options)
    assert (corpus.pairs, corpus.stats["splits"]) == (pairs, {"train": 20, "test": 10})
