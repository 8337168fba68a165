"""A real static embedding model that is tiny and knows only the words of the test grammar."""

import re
from collections import defaultdict

import numpy as np
from safetensors.numpy import save_file
from support.grammar import generate_sentence_pairs
from tokenizers import Tokenizer, models, normalizers, pre_tokenizers


def train_tiny_embeddings():
    """Return a tokenizer and its table. A word's vector sums a random vector for each pair that contains the word."""
    pairs, rows_by_word = generate_sentence_pairs(3000, "encoder"), defaultdict(list)
    for row, pair in enumerate(pairs):
        for word in dict.fromkeys(re.findall(r"\w+", " ".join(pair).lower())):
            rows_by_word[word].append(row)
    contexts = np.random.default_rng(0).normal(size=(len(pairs), 256))
    contexts -= contexts.mean(axis=0)
    vectors = [contexts[rows].sum(axis=0) / len(rows) ** 0.5 * (len(rows) < 600) for rows in rows_by_word.values()]
    tokenizer = Tokenizer(models.WordLevel({word: n for n, word in enumerate(["[UNK]", *rows_by_word])}, "[UNK]"))
    tokenizer.normalizer, tokenizer.pre_tokenizer = normalizers.Lowercase(), pre_tokenizers.Whitespace()
    return tokenizer, np.array([np.zeros(256), *vectors], np.float32)


def write_tiny_embeddings(directory):
    tokenizer, table = train_tiny_embeddings()
    directory.mkdir(parents=True, exist_ok=True)
    tokenizer.save(str(directory / "tokenizer.json"))
    save_file({"embeddings": table}, directory / "model.safetensors")
    return directory
