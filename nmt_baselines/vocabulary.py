"""Subwords and their ids. A word-final subword ends with a space, so concatenating subwords restores the tokens."""

from collections.abc import Iterable, Sequence

PAD_ID, UNK_ID, BOS_ID, EOS_ID = range(4)
# The inner space prevents a collision with any subword of real text.
SPECIAL_TOKENS = ("< pad>", "< unknown>", "< start>", "< end>")


class Vocabulary:
    """A joint vocabulary of both languages. Only the first `target_size` symbols have logits."""

    def __init__(self, symbols: Sequence[str], target_size: int | None = None) -> None:
        self.symbols = list(symbols)
        self.target_size = target_size or len(symbols)
        self._symbol_ids = {symbol: index for index, symbol in enumerate(symbols)}

    def __len__(self) -> int:
        return len(self.symbols)

    def encode_subwords(self, subwords: Iterable[str]) -> list[int]:
        return [self._symbol_ids.get(subword, UNK_ID) for subword in subwords]

    def decode_ids(self, ids: Iterable[int]) -> str:
        """Return the space-separated tokens that `ids` spell."""
        return "".join(self.symbols[index] for index in ids).rstrip(" ")
