"""`clean` reads the chat files that `export` writes."""

import json

import pytest
from support.builders import write_file
from support.grammar import generate_sentence_pairs
from support.stored_corpus import make_shard, write_corpus

from corpuskit import export, open_corpus

PAIRS = list(dict.fromkeys(generate_sentence_pairs(20)))


@pytest.fixture
def corpus(tmp_path):
    return write_corpus(tmp_path / "corpus", {"train": [make_shard(PAIRS)]})


def read_kept_pairs(directory):
    return [row for batch in open_corpus(directory).batches("train") for row in batch["source", "target"].rows()]


@pytest.mark.parametrize("both_directions", [False, True])
def test_clean_reads_each_pair_once_without_the_prompt(clean, corpus, tmp_path, both_directions):
    [path] = export(corpus, tmp_path / "chat.jsonl", "chat", both_directions=both_directions)
    unrelated = {"messages": [{"role": "user", "content": "Hi!"}, {"role": "assistant", "content": "Hello."}]}
    write_file(path, f'{json.dumps(unrelated)}\n{{"messages": [1]}}\n'.encode() + path.read_bytes())
    clean(path, output=tmp_path / "reversed", langs="vi-en")
    assert read_kept_pairs(tmp_path / "reversed") == [pair[::-1] for pair in PAIRS]


@pytest.mark.parametrize(("prompt", "langs"), [("Please translate: {text}", "en-vi"), (None, "en-fr")])
def test_another_prompt_or_language_pair_is_rejected(clean, corpus, tmp_path, prompt, langs):
    [path] = export(corpus, tmp_path / "chat.jsonl", "chat", prompt=prompt)
    assert f"without the default prompt of `export` for {langs}" in clean(path, langs=langs, fails=True)
