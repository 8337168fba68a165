"""The parameters that the filters fit to a sample of one domain."""

import pickle
from compression import zstd
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache
from itertools import repeat
from pathlib import Path

import numpy as np

from corpuskit.filters.classifier import NoiseClassifier
from corpuskit.filters.similarity import SimilarityModel
from corpuskit.language.lexicon import Lexicon
from corpuskit.text.factorize import StringIndex

_STATE_FILE = "state.pickle.zst"


@dataclass(frozen=True)
class FilterState:
    """The defaults are the state before fitting."""

    pair_count: int = 0  # usable pairs in the sample, auxiliary ones included
    length_ratio: float = 1.0  # target characters per source character
    length_deviation: float = 0.0  # see `compute_length_z_score`; 0 if the sample was too small
    word_counts: list[dict[str, int]] = field(default_factory=lambda: [{}, {}])  # by side, in lower case
    lexicon: Lexicon | None = None
    lexical_classifier: NoiseClassifier | None = None
    similarity: SimilarityModel | None = None
    similarity_classifier: NoiseClassifier | None = None
    has_translations: bool = True  # false if the sample cannot be told from unrelated pairs
    quality_offsets: dict[str, float] = field(default_factory=dict)  # see `calibrate_quality`

    @property
    def scores_adequacy(self) -> bool:
        return self.lexical_classifier is not None or self.similarity_classifier is not None

    @cached_property
    def count_table(self) -> tuple[StringIndex, np.ndarray]:
        """`word_counts` as a column index for each word and a [sides, words + 1] table, whose last column is zeros."""
        words = [*(self.word_counts[0] | self.word_counts[1]), ""]
        counts = np.array(
            [list(map(side_counts.get, words, repeat(0))) for side_counts in self.word_counts], np.float32
        )
        return StringIndex(words[:-1]), counts

    def save(self, directory: Path) -> None:
        content = pickle.dumps(replace(self))  # the copy has no cached properties
        (directory / _STATE_FILE).write_bytes(zstd.compress(content, level=1))


@lru_cache(maxsize=1)
def load_filter_state(directory: Path) -> FilterState:
    return pickle.loads(zstd.decompress((directory / _STATE_FILE).read_bytes()))
