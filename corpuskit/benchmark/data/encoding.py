"""Encoding of tokenized training text as prepared directories, with one BPE vocabulary for all corpora."""

import hashlib
import logging
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import polars as pl

from corpuskit.benchmark.data.evaluation_sets import EvaluationSet
from corpuskit.benchmark.data.subwords import BpeSegmenter, train_bpe
from corpuskit.benchmark.data.text_format import TextFormat, get_bleu_tokenizer
from corpuskit.benchmark.data.training_text import TrainingText
from nmt_baselines.prepared import MANIFEST_FILE, PreparedDataset
from nmt_baselines.storage import compute_fingerprint
from nmt_baselines.vocabulary import SPECIAL_TOKENS, Vocabulary

logger = logging.getLogger(__name__)


def encode_training_texts(
    texts: Sequence[TrainingText], evaluation_sets: Sequence[EvaluationSet], vocabulary_size: int, cache_directory: Path
) -> list[PreparedDataset]:
    """Return a dataset for each text, with about `vocabulary_size` subwords learned from all. The result is cached."""
    text_keys = [text.directory.name for text in texts]
    directories = [
        cache_directory / f"subwords{vocabulary_size}-{compute_fingerprint(text_keys, key)}" for key in text_keys
    ]
    if not all((directory / MANIFEST_FILE).exists() for directory in directories):
        logger.info(f"learning up to {vocabulary_size:,} subwords")
        _write_datasets(texts, directories, evaluation_sets, vocabulary_size)
    return [PreparedDataset.load(directory) for directory in directories]


def _write_datasets(
    texts: Sequence[TrainingText],
    directories: Sequence[Path],
    evaluation_sets: Sequence[EvaluationSet],
    vocabulary_size: int,
) -> None:
    word_counts = _count_words(texts)
    codes = train_bpe(word_counts, vocabulary_size)
    segmented_words = list(map(BpeSegmenter(codes).segment_word, word_counts["word"]))
    vocabulary = Vocabulary([*SPECIAL_TOKENS, *sorted({subword for word in segmented_words for subword in word})])
    encoded_words = pl.Series(list(map(vocabulary.encode_subwords, segmented_words)), dtype=pl.List(pl.Int32))
    word_ids = word_counts.select("word", ids=encoded_words)
    segmenter = BpeSegmenter(codes, vocabulary.symbols)
    validation_name = evaluation_sets[0].name
    for text, directory in zip(texts, directories, strict=True):
        formats = text.summary["forms"]
        training_arrays = {language: _encode_side(text, language, word_ids) for language in formats}
        segmented_sets = {
            evaluation_set.name: {
                language: list(map(segmenter.segment_line, evaluation_set.tokenize_lines(TextFormat(**record))))
                for language, record in formats.items()
            }
            for evaluation_set in evaluation_sets
        }
        # The fingerprint depends only on content. A finished run therefore stays valid after the data is moved or
        # renamed, the directions are reordered, or a code change invalidates the cache.
        digests = {
            language: [hashlib.sha256(array.data).hexdigest() for array in arrays]
            for language, arrays in training_arrays.items()
        }
        PreparedDataset(
            directory=directory,
            fingerprint=compute_fingerprint(
                digests, vocabulary.symbols, codes, formats, segmented_sets[validation_name]
            ),
            symbols=vocabulary.symbols,
            codes=codes,
            forms=formats,
            bleu_tokenisers={language: get_bleu_tokenizer(language) for language in formats},
            sets=segmented_sets,
            truecased={language: _list_truecased_sets(evaluation_sets, language) for language in formats},
            validation=validation_name,
            training_tokens=text.token_count,
        ).save(training_arrays)


def _list_truecased_sets(evaluation_sets: Sequence[EvaluationSet], language: str) -> list[str]:
    return [evaluation_set.name for evaluation_set in evaluation_sets if evaluation_set.formats[language].truecased]


def _count_words(texts: Sequence[TrainingText]) -> pl.DataFrame:
    """Return the `count` of each `word` over both languages of all `texts`."""
    counts = [
        side.str.split(" ").explode().rename("word").value_counts()
        for text in texts
        for shard in text.read_shards()
        for side in shard
    ]
    return pl.concat(counts).group_by("word").agg(pl.col("count").cast(pl.Int64).sum())


def _encode_side(text: TrainingText, language: str, word_ids: pl.DataFrame) -> tuple[np.ndarray, np.ndarray]:
    """Return the concatenated ids and the sentence lengths. `word_ids` maps each `word` to its subword `ids`."""
    ids, lengths = [], []
    for shard in text.read_shards():
        words = shard.select(word=pl.col(language).str.split(" ")).with_row_index("line").explode("word")
        words = words.join(word_ids, on="word", how="left", maintain_order="left")
        ids.append(words["ids"].explode().to_numpy())
        lines = words.group_by("line", maintain_order=True).agg(pl.col("ids").list.len().sum())
        lengths.append(lines["ids"].to_numpy())
    return np.concatenate(ids), np.concatenate(lengths)
