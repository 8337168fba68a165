"""The CRF's weights, which scripts/fit_link_weights.py fits: one vector for each kind of evidence."""

import json
from functools import cache
from pathlib import Path

import numpy as np

from corpuskit.alignment.content_features import CONTENT_FEATURE_NAMES
from corpuskit.alignment.features import FEATURE_NAMES
from corpuskit.alignment.vectors import EmbeddingKind

WEIGHTS_PATH = Path(__file__).with_name("weights.json")
TIMED_MODES = ("by_text", "by_time")  # for each value of the lattice's TIMING_RELIABLE column
PROSE_MODE = "prose"
ALL_FEATURE_NAMES = (*FEATURE_NAMES, *CONTENT_FEATURE_NAMES)


def format_weights_key(mode: str, embedding_kind: EmbeddingKind | None) -> str:
    return f"{mode}+{embedding_kind}" if embedding_kind else mode


@cache
def load_weights(is_timed: bool = True, embedding_kind: EmbeddingKind | None = None) -> np.ndarray:
    """Return [timed modes, ALL_FEATURE_NAMES]. The file omits the weights that are 0."""
    weights = json.loads(WEIGHTS_PATH.read_bytes())
    modes = TIMED_MODES if is_timed else (PROSE_MODE, PROSE_MODE)
    vectors = (weights[format_weights_key(mode, embedding_kind)] for mode in modes)
    return np.array([[vector.get(name, 0) for name in ALL_FEATURE_NAMES] for vector in vectors], np.float64)
