"""Candidate retrieval for file pairing: an inverted index over hashed keys, instead of all-pairs comparison."""

import zlib
from itertools import combinations

import numpy as np
import polars as pl

from corpuskit.alignment.neighbors import find_nearest_neighbors
from corpuskit.alignment.vectors import normalize_rows
from corpuskit.inputs.labels import PathLabels

_FRAME_RATE_RATIOS = (1.0, 25 / 23.976, 23.976 / 25)
_LANDMARK_RADIUS = 4  # sentences; a landmark follows the longest pause within this radius
_MAX_LANDMARKS = 400  # enough for a whole film, so that it shares keys with each of its parts
_MAX_SHORT_FILE_SENTENCES = 40
_FAN_OUT = np.array(list(combinations(range(1, 5), 3)))  # each landmark is hashed with three of the next four
_QUANTIZATION_STEP_MS = 700
_MAX_NAMES = 150
_PATH_KEY_WEIGHT = 4
_MAX_KEY_FREQUENCY = 12  # tracks of one side; a more frequent key is uninformative and makes the join expensive
_CANDIDATES_PER_TRACK = 3
_NEIGHBOR_KEY_WEIGHTS = (24, 8, 4)  # by rank


def compute_fingerprint(sentences: pl.DataFrame, labels: PathLabels, vary_frame_rate: bool) -> pl.DataFrame:
    """Return the columns `key` and `weight`: hashes of path labels, names, numbers and timing landmarks.

    With `vary_frame_rate`, landmarks are hashed at each common frame rate ratio. One side of a pair needs it.
    """
    words = sentences["text"].str.extract_all(r"\pL \p{Lu}\p{Ll}{2,}|\d{2,}").explode().drop_nulls()
    names = words.str.replace(r"^\pL ", "").unique(maintain_order=True).head(_MAX_NAMES).to_list()
    title_words = labels.title.split()
    title_numbers = [word for word in title_words if word[-1].isdigit()]
    path_keys = [
        f"/{labels.directory}",
        f"={labels.title}",
        f"#{labels.directory} {title_numbers}",
        *(f"#{word}" for word in title_words),
    ]
    ratios = _FRAME_RATE_RATIOS if vary_frame_rate else _FRAME_RATE_RATIOS[:1]
    landmark_keys = np.unique([_hash_landmarks(sentences, ratio) for ratio in ratios if "start_ms" in sentences])
    keys = np.concatenate([[zlib.crc32(text.encode()) for text in path_keys + names], landmark_keys]).astype(np.uint32)
    weights = np.where(np.arange(len(keys)) < len(path_keys), _PATH_KEY_WEIGHT, 1).astype(np.uint8)
    return pl.DataFrame({"key": keys, "weight": weights})


def compute_neighbor_keys(vectors: np.ndarray, tracks: pl.DataFrame) -> pl.DataFrame:
    """Return fingerprint rows that give a shared key to each document and its nearest neighbors in the other language.

    `vectors` [documents, dimensions] are their mean sentence vectors, and `tracks` has their `track` and `side`.
    """
    indexes = [np.flatnonzero(tracks["side"].to_numpy() == side) for side in (0, 1)]
    centered = [normalize_rows(vectors[rows] - vectors[rows].sum(axis=0) / (len(rows) + 1)) for rows in indexes]
    edges = []  # (document, neighbor, weight)
    for side in (0, 1):
        neighbors = find_nearest_neighbors(centered[side], centered[1 - side], len(_NEIGHBOR_KEY_WEIGHTS))
        rows, ranks = np.nonzero(neighbors >= 0)
        weights = np.take(_NEIGHBOR_KEY_WEIGHTS, ranks)
        edges.append(np.stack([indexes[side][rows], indexes[1 - side][neighbors[rows, ranks]], weights]))
    documents, neighbors, weights = np.hstack(edges)
    keys = pl.DataFrame({"key": np.arange(len(weights), dtype=np.uint32), "weight": weights.astype(np.uint8)})
    return pl.concat([keys.hstack(tracks[documents]), keys.hstack(tracks[neighbors])])


def retrieve_candidates(source_keys: pl.DataFrame, target_keys: pl.DataFrame) -> pl.DataFrame:
    """Return each track's top candidates by inverse key frequency, as the columns `source`, `target` and `rank`.

    Both arguments hold fingerprints with a `track` index column.
    """
    source_keys, target_keys = (
        keys.with_columns(frequency=pl.len().over("key")).filter(pl.col("frequency") <= _MAX_KEY_FREQUENCY)
        for keys in (source_keys, target_keys)
    )
    # Integer arithmetic, so that the sum does not depend on the order of its terms.
    key_score = 1000 * pl.col("weight").cast(pl.Int64) // pl.max_horizontal("frequency", "frequency_right")
    candidates = (
        source_keys.join(target_keys, on="key")
        .group_by(source="track", target="track_right")
        .agg(key_score.sum().alias("score"))
        .sort("score", "source", "target", descending=[True, False, False])
    )
    ranks = [pl.int_range(pl.len()).over(side) for side in ("source", "target")]
    return candidates.with_columns(rank=pl.min_horizontal(ranks)).filter(pl.col("rank") < _CANDIDATES_PER_TRACK)


def _hash_landmarks(sentences: pl.DataFrame, frame_rate_ratio: float) -> np.ndarray:
    """Each key packs the three intervals between four landmarks, so it is invariant to the time offset."""
    starts = sentences["start_ms"].to_numpy()
    pauses = starts - np.append(-60_000, sentences["end_ms"].to_numpy()[:-1])
    windows = np.lib.stride_tricks.sliding_window_view(np.pad(pauses, _LANDMARK_RADIUS), 2 * _LANDMARK_RADIUS + 1)
    # A short file has too few long pauses, so each of its starts is a landmark.
    is_landmark = (windows.argmax(axis=1) == _LANDMARK_RADIUS) | (len(starts) <= _MAX_SHORT_FILE_SENTENCES)
    landmarks = starts[is_landmark][:_MAX_LANDMARKS] * frame_rate_ratio
    indexes = np.arange(len(landmarks) - _FAN_OUT.max())[:, None, None]
    intervals = ((landmarks[indexes + _FAN_OUT] - landmarks[indexes]) / _QUANTIZATION_STEP_MS).astype(np.int64)
    return (intervals @ [1 << 20, 1 << 10, 1]).ravel() & 0xFFFFFFFF
