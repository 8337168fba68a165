"""Nearest-neighbor search among the embeddings of sentences and of documents, without comparing all pairs."""

import numpy as np

_MAX_EXHAUSTIVE_PAIRS = 4_000_000
_MAX_PROBES = 2000
_MAX_PROBE_STRIDE = 32
_PROBES_PER_CHUNK = 16
_REGIONS_PER_CHUNK = 2
_PROBED_CLUSTERS = 8
_QUERY_BLOCK = 1024


def find_mutual_neighbors(
    source: np.ndarray, target: np.ndarray, source_lengths: np.ndarray
) -> tuple[np.ndarray, np.ndarray, int]:
    """Return the indexes of the `source` and `target` sentence vectors that are each other's nearest neighbor.

    The third value is the number of target sentences that each source sentence was compared with. In long documents,
    only probes, the longest sentences, are compared with the whole target. They vote for the regions to search.
    """
    if len(source) * len(target) <= _MAX_EXHAUSTIVE_PAIRS:
        return *_find_mutual_maxima(source @ target.T), len(target)
    stride = min(max(len(source) // _MAX_PROBES, 8), _MAX_PROBE_STRIDE)
    chunk_size = stride * _PROBES_PER_CHUNK
    target_regions = np.arange(len(target)) // chunk_size
    rows, columns = [], []
    for start in range(0, len(source), chunk_size):
        chunk = source[start : start + chunk_size]
        probes = np.argsort(-source_lengths[start : start + chunk_size], kind="stable")[:_PROBES_PER_CHUNK]
        votes = np.bincount(target_regions[(target @ chunk[probes].T).argmax(axis=0)])
        regions = np.argsort(-votes, kind="stable")[:_REGIONS_PER_CHUNK]
        searched = np.flatnonzero(np.abs(target_regions - regions[:, None]).min(axis=0) <= 1)
        chunk_rows, chunk_columns = _find_mutual_maxima(chunk @ target[searched].T)
        rows.append(start + chunk_rows)
        columns.append(searched[chunk_columns])
    return np.concatenate(rows), np.concatenate(columns), min(3 * chunk_size, len(target))


def find_nearest_neighbors(queries: np.ndarray, items: np.ndarray, count: int) -> np.ndarray:
    """Return [queries, count]: the indexes of the `items` with the highest dot product, best first, padded with -1.

    Large inputs use an inverted file: items are clustered around a sample, and a query searches the nearest clusters.
    """
    is_small = len(queries) * len(items) <= _MAX_EXHAUSTIVE_PAIRS
    centroids = items[:: len(items) if is_small else int(len(items) ** 0.5)]
    item_clusters, query_clusters = (_select_top(rows, centroids, _PROBED_CLUSTERS)[0] for rows in (items, queries))
    item_clusters = item_clusters[:, :2]
    best_indexes, best_scores = np.full((len(queries), count), -1), np.full((len(queries), count), -np.inf)
    for cluster in range(len(centroids)):
        members, probing = (np.flatnonzero((rows == cluster).any(axis=1)) for rows in (item_clusters, query_clusters))
        if not len(members) or not len(probing):
            continue
        indexes, scores = _select_top(queries[probing], items[members], count)
        scores[(members[indexes][:, :, None] == best_indexes[probing, None]).any(axis=2)] = -np.inf  # already found
        indexes = np.hstack([best_indexes[probing], members[indexes]])
        scores = np.hstack([best_scores[probing], scores])
        order = np.argsort(-scores, axis=1, kind="stable")[:, :count]
        best_indexes[probing], best_scores[probing] = (np.take_along_axis(rows, order, 1) for rows in (indexes, scores))
    return best_indexes


def _find_mutual_maxima(similarity: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    columns = similarity.argmax(axis=1)
    rows = np.flatnonzero(similarity.argmax(axis=0)[columns] == np.arange(len(columns)))
    return rows, columns[rows]


def _select_top(queries: np.ndarray, items: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the indexes and the dot products [queries, at most `count`] of each query's best items, best first."""
    indexes, scores = [], []
    for start in range(0, len(queries), _QUERY_BLOCK):
        products = queries[start : start + _QUERY_BLOCK] @ items.T
        indexes.append(np.argsort(-products, axis=1, kind="stable")[:, :count].copy())
        scores.append(np.take_along_axis(products, indexes[-1], 1))
    return np.concatenate(indexes), np.concatenate(scores)
