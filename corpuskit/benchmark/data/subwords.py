"""Joint BPE with subword-nmt. Segmentation is cached per distinct word."""

import io
from contextlib import redirect_stderr
from functools import lru_cache

import polars as pl
from subword_nmt.apply_bpe import BPE
from subword_nmt.learn_bpe import learn_bpe

from nmt_baselines.vocabulary import SPECIAL_TOKENS

_MAX_WORD_LENGTH = 100  # characters; BPE takes quadratic time in the word length, so longer words are split first
_MAX_TRAINING_CHARACTERS = 3_000_000  # merges come from the most frequent words up to this total, to bound the cost


def train_bpe(word_counts: pl.DataFrame, vocabulary_size: int) -> str:
    """Return merges for about `vocabulary_size` symbols. `word_counts` has the columns `word` and `count`."""
    length = pl.col("word").str.len_chars()
    word_counts = word_counts.filter(length.is_between(1, _MAX_WORD_LENGTH)).sort("count", "word", descending=True)
    word_counts = word_counts.filter(length.cum_sum() <= _MAX_TRAINING_CHARACTERS)
    codes = io.StringIO()
    if not word_counts.filter(length > 1).is_empty():
        lines = (f"{word} {count}" for word, count in word_counts.select("word", "count").iter_rows())
        words = word_counts["word"]
        alphabet_size = len(set(words.str.head(-1).str.join("").item())) + words.str.tail(1).n_unique()
        # Without the minimum, Chinese characters could fill the vocabulary and leave the other language no merges.
        merge_count = max(vocabulary_size - len(SPECIAL_TOKENS) - alphabet_size, vocabulary_size // 2)
        with redirect_stderr(io.StringIO()):  # suppresses its progress bar
            learn_bpe(lines, codes, merge_count, is_dict=True)
    return codes.getvalue()


class BpeSegmenter:
    """Segments tokens into subwords. A word-final subword ends with a space."""

    def __init__(self, codes: str, symbols: list[str] | None = None) -> None:
        """If `symbols` is given, merges are undone until each subword is one of them or a single character."""
        vocabulary = symbols and {symbol[:-1] if symbol.endswith(" ") else f"{symbol}\t" for symbol in symbols}
        # subword-nmt rejects codes without a merge. Tokens contain no tab, so this merge and separator have no effect.
        self._bpe = BPE(io.StringIO((codes or "#version: 0.2\n") + "\t \t\n"), separator="\t", vocab=vocabulary)
        self.segment_word = lru_cache(maxsize=200_000)(self._segment_word)

    def segment_line(self, tokens: str) -> list[str]:
        return [subword for word in tokens.split(" ") if word for subword in self.segment_word(word)]

    def _segment_word(self, word: str) -> list[str]:
        chunks = [word[start : start + _MAX_WORD_LENGTH] for start in range(0, len(word), _MAX_WORD_LENGTH)]
        subwords = [subword.removesuffix("\t") for subword in self._bpe.segment_tokens(chunks)]
        self._bpe.cache.clear()  # subword-nmt's own cache is unbounded
        return [*subwords[:-1], f"{subwords[-1]} "]
