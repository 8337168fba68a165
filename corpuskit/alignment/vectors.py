"""The embeddings of a document's sentences and tokens, and their storage between pipeline steps."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Literal, NamedTuple

import numpy as np

from corpuskit.language.embeddings import EmbeddedText, EmbeddingModel

type EmbeddingKind = Literal["static", "neural"]

_MAX_TOKEN_DIMENSIONS = 256  # token vectors are truncated, which bounds the storage and the cost of comparing them
_STATIC_CHUNK_SENTENCES, _NEURAL_CHUNK_SENTENCES = 8000, 1000
_CENTER_PRIOR_SENTENCES = 3  # shrinks the mean of a short document, which is mostly content rather than language
_CENTER_PRIOR_TOKENS = 50
_OFFSETS_FILE, _TOKEN_IDS_FILE = "token-offsets.npy", "token-ids.npy"
_SENTENCES_FILE, _TOKENS_FILE = "sentence-vectors.npy", "token-vectors.f16"


@dataclass(frozen=True)
class DocumentVectors:
    """Unit vectors, centered on the document's mean to remove the language and the topic."""

    kind: EmbeddingKind
    sentence_vectors: np.ndarray  # [sentences, dimensions]
    token_vectors: np.ndarray  # [distinct tokens, token dimensions]
    token_ids: np.ndarray  # [tokens]: sentence i has token_ids[offsets[i]:offsets[i + 1]]
    offsets: np.ndarray  # [sentences + 1]

    def reverse_sentences(self) -> DocumentVectors:
        token_ids = np.concatenate(np.split(self.token_ids, self.offsets[1:-1])[::-1])
        offsets = self.offsets[-1] - self.offsets[::-1]
        return DocumentVectors(self.kind, self.sentence_vectors[::-1].copy(), self.token_vectors, token_ids, offsets)


class VectorLayout(NamedTuple):
    kind: Literal["static", "neural"]
    token_dimensions: int
    first_sentence: int


@dataclass(frozen=True)
class StoredVectors:
    """Refers to one document's sentences among those that `store_vectors` wrote to `directory`."""

    directory: Path
    layout: VectorLayout

    def load_sentence_vectors(self, start: int, end: int) -> np.ndarray:
        """Return the unit vectors, not centered, of the document's sentences start:end."""
        vectors = _map_arrays(self.directory).sentence_vectors
        return np.array(vectors[self.layout.first_sentence :][start:end], np.float32)

    def load_vectors(self, start: int, end: int) -> DocumentVectors:
        """Return the vectors of the document's sentences start:end."""
        arrays = _map_arrays(self.directory)
        offsets = arrays.offsets[self.layout.first_sentence :][start : end + 1]
        stored_ids = arrays.token_ids[offsets[0] : offsets[-1]]
        rows, token_ids, counts = np.unique(stored_ids, return_inverse=True, return_counts=True)
        table = arrays.token_vectors.reshape(-1, self.layout.token_dimensions)
        return DocumentVectors(
            self.layout.kind,
            _center_rows(self.load_sentence_vectors(start, end), np.ones(end - start), _CENTER_PRIOR_SENTENCES),
            _center_rows(np.array(table[rows], np.float32), counts, _CENTER_PRIOR_TOKENS),
            token_ids,
            np.array(offsets - offsets[0]),
        )


class _MappedArrays(NamedTuple):
    sentence_vectors: np.ndarray
    offsets: np.ndarray
    token_ids: np.ndarray
    token_vectors: np.ndarray  # flat


@lru_cache(maxsize=2)  # a source and a target; opening the files takes longer than reading a short document
def _map_arrays(directory: Path) -> _MappedArrays:
    arrays = [np.load(directory / name, mmap_mode="r") for name in (_SENTENCES_FILE, _OFFSETS_FILE, _TOKEN_IDS_FILE)]
    return _MappedArrays(*map(np.asarray, [*arrays, np.memmap(directory / _TOKENS_FILE, np.float16, "r")]))


def store_vectors(documents: Sequence[Sequence[str]], model: EmbeddingModel, directory: Path) -> list[StoredVectors]:
    """Embed each sentence of `documents` once, and write the vectors to `directory`."""
    sentences = [sentence for document in documents for sentence in document]
    chunk_size = _STATIC_CHUNK_SENTENCES if model.is_static else _NEURAL_CHUNK_SENTENCES
    sentence_vectors, token_ids, token_counts, row_count = [], [], [], 0
    with (directory / _TOKENS_FILE).open("wb") as token_file:
        for start in range(0, len(sentences), chunk_size):
            chunk: EmbeddedText = model.embed_sentences(sentences[start : start + chunk_size])
            token_vectors = normalize_rows(chunk.token_vectors[:, :_MAX_TOKEN_DIMENSIONS])
            token_file.write(token_vectors.astype(np.float16).tobytes())
            sentence_vectors.append(normalize_rows(chunk.sentence_vectors).astype(np.float16))
            token_ids.append(chunk.token_ids + row_count)
            token_counts.append(np.diff(chunk.offsets))
            row_count += len(token_vectors)
        token_file.write(np.zeros(token_vectors.shape[1], np.float16).tobytes())  # an empty file cannot be mapped
    np.save(directory / _SENTENCES_FILE, np.concatenate(sentence_vectors))
    np.save(directory / _TOKEN_IDS_FILE, np.concatenate(token_ids).astype(np.int32))
    np.save(directory / _OFFSETS_FILE, np.cumsum(np.concatenate([[0], *token_counts])))
    kind: EmbeddingKind = "static" if model.is_static else "neural"
    first_sentences = np.cumsum([0, *map(len, documents)])[:-1].tolist()
    return [StoredVectors(directory, VectorLayout(kind, token_vectors.shape[1], first)) for first in first_sentences]


def normalize_rows(vectors: np.ndarray) -> np.ndarray:
    return vectors / np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), np.float32(1e-6))


def _center_rows(vectors: np.ndarray, counts: np.ndarray, prior_count: int) -> np.ndarray:
    vectors -= (counts / (counts.sum() + prior_count)).astype(np.float32) @ vectors
    return normalize_rows(vectors)
