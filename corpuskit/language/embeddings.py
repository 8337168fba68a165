"""Multilingual sentence and token embeddings: static tables without PyTorch, and neural sentence encoders."""

import logging
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import lru_cache
from itertools import batched, chain
from pathlib import Path
from typing import Any, NamedTuple, Protocol

import numpy as np
lazy import huggingface_hub
lazy import torch
lazy from safetensors import safe_open
lazy from sentence_transformers import SentenceTransformer
lazy from tokenizers import Tokenizer
lazy from transformers.utils.logging import set_tqdm_hook

from corpuskit.errors import CorpuskitError
from corpuskit.hub_timeouts import limit_hub_timeouts
from corpuskit.process_tuning import shares_cores

DEFAULT_STATIC_MODEL = "minishlab/potion-multilingual-128M"
MAX_EMBEDDED_TOKENS = 256  # per sentence

_TABLE_FILE, _TOKENIZER_FILE = "model.safetensors", "tokenizer.json"
_TABLE_KEYS = ("embeddings", "embedding.weight")  # as model2vec and sentence-transformers save the table
_PROBE_TIMEOUT_SECONDS = 4
_ROWS_PER_MAPPING = 2000
_CPU_BATCH_SIZE, _GPU_BATCH_SIZE = 24, 128  # sentences; on a CPU, padding costs more than a small batch
_MAX_CACHED_SEGMENTS = 200_000
_ID_DTYPE = np.dtype(np.int32)
_PROBE_SENTENCE = "This is one of the  sentences, với 2 ngôn ngữ."  # the two spaces yield an empty word
_MAX_CACHED_SENTENCES = 5000  # so that the pairs that calibrate an encoder are not encoded again when scored

logger = logging.getLogger(__name__)


class EmbeddedText(NamedTuple):
    """Sentence `i` has the token vectors `token_vectors[token_ids[offsets[i] : offsets[i + 1]]]`."""

    sentence_vectors: np.ndarray  # [sentences, dimensions], not normalized
    token_vectors: np.ndarray  # [distinct tokens, token dimensions], not normalized
    token_ids: np.ndarray  # [tokens]
    offsets: np.ndarray  # [sentences + 1]


class Embedder(Protocol):
    def embed_sentences(self, sentences: Sequence[str]) -> EmbeddedText: ...


@dataclass(frozen=True)
class EmbeddingModel:
    """Names a model. It is small enough to send to a worker, which loads the model once."""

    name: str  # a Hub repository or a directory
    is_static: bool
    revision: str = ""  # changes with the model's files, to invalidate cached results

    def embed_sentences(self, sentences: Sequence[str]) -> EmbeddedText:
        return _load_embedder(self).embed_sentences(sentences)


def validate_model_options(embeddings: str | None, semantic: str | None) -> None:
    if semantic and embeddings not in (None, "none"):
        raise CorpuskitError("--semantic replaces the static embeddings: pass either it or --embeddings")


def resolve_model(name: str, is_static: bool) -> EmbeddingModel:
    """Return the model `name`. A static model is downloaded if it is not cached; CorpuskitError if that fails."""
    name = str(Path(name).resolve()) if Path(name).is_dir() else name  # a worker has another working directory
    paths = _locate_static_files(name) if is_static else sorted(Path(name).rglob("*"))
    revision = ",".join(f"{path.stat().st_size}:{path.stat().st_mtime_ns}" for path in paths if path.is_file())
    return EmbeddingModel(name, is_static, revision)


@lru_cache(maxsize=1)
def _load_embedder(model: EmbeddingModel) -> Embedder:
    return _StaticEmbedder(model.name) if model.is_static else _NeuralEmbedder(model.name)


def _locate_static_files(name: str) -> list[Path]:
    """Return the paths of the table and the tokenizer. A cached model needs no network request."""
    file_names = (_TABLE_FILE, _TOKENIZER_FILE)
    if Path(name).is_dir():
        if missing := [file_name for file_name in file_names if not Path(name, file_name).is_file()]:
            raise CorpuskitError(f"{name} is not a static embedding model: it has no {missing[0]}")
        return [Path(name, file_name) for file_name in file_names]
    with limit_hub_timeouts():
        try:
            cached = [huggingface_hub.try_to_load_from_cache(name, file_name) for file_name in file_names]
            if all(isinstance(path, str) for path in cached):
                return [Path(str(path)) for path in cached]
            # Unlike a download, this request is not retried, so a machine without a network fails in seconds.
            url = huggingface_hub.hf_hub_url(name, _TABLE_FILE)
            size = huggingface_hub.get_hf_file_metadata(url, timeout=_PROBE_TIMEOUT_SECONDS).size or 0
            logger.info("downloading the embedding model %s once (%.0f MB)", name, size / 1e6)
            return [Path(huggingface_hub.hf_hub_download(name, file_name)) for file_name in file_names]
        except Exception as error:  # the client's errors share no narrower base class
            cause = type(error).__name__  # the message may hold a signed URL
            raise CorpuskitError(f"cannot download the embedding model {name} ({cause})") from error


class _StaticEmbedder:
    """A model2vec table. A sentence vector is the sum of its token vectors."""

    def __init__(self, name: str) -> None:
        self._table_path, tokenizer_path = _locate_static_files(name)
        try:
            self._tokenizer = Tokenizer.from_file(str(tokenizer_path))
            tensors: Any = safe_open(self._table_path, "numpy")
            keys = tensors.keys()
            self._table_key = next(key for key in _TABLE_KEYS if key in keys)
            row_count, dimension_count = tensors.get_slice(self._table_key).get_shape()
            # A model with a quantized vocabulary maps each token to a row and a weight.
            self._mapping = tensors.get_tensor("mapping") if "mapping" in keys else None
            self._weights = tensors.get_tensor("weights") if "weights" in keys else None
        except Exception as error:  # tokenizers raises plain Exception
            cause = str(error) or f"{_TABLE_FILE} has no embedding table; pass a sentence encoder to --semantic"
            raise CorpuskitError(f"{name} is not a static embedding model: {cause}") from error
        self._cached_rows = np.empty((0, dimension_count), np.float32)
        self._cache_indexes = np.full(row_count, -1)  # for each row of the table
        self._tokenizer.no_padding()
        self._tokenizer.enable_truncation(MAX_EMBEDDED_TOKENS)
        # Most tokenizers encode each word independently of the others, so its IDs can be reused. Byte-level BPE does
        # not, and then a segment is a whole sentence.
        whole, *words = self._encode_segments([_PROBE_SENTENCE, *_PROBE_SENTENCE.split(" ")])
        self._max_splits = -1 if whole == b"".join(words) else 0
        self._ids_by_segment: dict[str, bytes] = {}

    def embed_sentences(self, sentences: Sequence[str]) -> EmbeddedText:
        ids, offsets = self._tokenize_sentences(sentences)
        distinct_ids, token_ids = np.unique(ids, return_inverse=True)
        vectors = self._get_rows(distinct_ids if self._mapping is None else self._mapping[distinct_ids])
        if self._weights is not None:
            vectors *= self._weights[distinct_ids, None]
        sums = np.zeros((len(sentences), vectors.shape[1]), np.float32)
        for index in range(len(sentences)):
            vectors[token_ids[offsets[index] : offsets[index + 1]]].sum(axis=0, out=sums[index])
        return EmbeddedText(sums, vectors, token_ids, offsets)

    def _tokenize_sentences(self, sentences: Sequence[str]) -> tuple[np.ndarray, np.ndarray]:
        """Return the concatenated token IDs, and the offsets [sentences + 1]."""
        if len(self._ids_by_segment) > _MAX_CACHED_SEGMENTS:
            self._ids_by_segment = {}
        cached_ids = self._ids_by_segment
        segment_lists = [sentence.split(" ", self._max_splits) for sentence in sentences]
        new_segments = list(set(chain.from_iterable(segment_lists)).difference(cached_ids))
        cached_ids.update(zip(new_segments, self._encode_segments(new_segments), strict=True))
        max_bytes = MAX_EMBEDDED_TOKENS * _ID_DTYPE.itemsize
        rows = [b"".join(map(cached_ids.__getitem__, segments))[:max_bytes] for segments in segment_lists]
        return np.frombuffer(b"".join(rows), _ID_DTYPE), np.cumsum([0, *map(len, rows)]) // _ID_DTYPE.itemsize

    def _encode_segments(self, segments: list[str]) -> list[bytes]:
        """Return the token IDs of each segment as packed _ID_DTYPE values."""
        encodings = self._tokenizer.encode_batch_fast(segments, add_special_tokens=False)
        return [np.array(encoding.ids, _ID_DTYPE).tobytes() for encoding in encodings]

    def _get_rows(self, rows: np.ndarray) -> np.ndarray:
        """Return a copy of `rows` of the table. The file is mapped only briefly, or most of it would stay resident."""
        missing_rows = np.unique(rows[self._cache_indexes[rows] < 0])
        parts = [self._cached_rows]
        for batch in batched(missing_rows.tolist(), _ROWS_PER_MAPPING, strict=False):
            tensors: Any = safe_open(self._table_path, "numpy")
            table = tensors.get_slice(self._table_key)
            parts.append(np.array([table[row] for row in batch], np.float32))
        if len(missing_rows):
            first_index, self._cached_rows = len(self._cached_rows), np.concatenate(parts)
            self._cache_indexes[missing_rows] = np.arange(first_index, len(self._cached_rows))
        return self._cached_rows[self._cache_indexes[rows]]


@contextmanager
def _silence_model_loading() -> Iterator[None]:
    """Hide the "Loading weights" bar and the Hub client's warnings. A terminal still shows a download's progress."""
    with ExitStack() as restore:
        restore.callback(set_tqdm_hook, set_tqdm_hook(_create_disabled_bar))
        hub_logger = logging.getLogger("huggingface_hub")
        restore.callback(hub_logger.setLevel, hub_logger.level)
        hub_logger.setLevel(logging.ERROR)
        yield


def _create_disabled_bar(factory: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    return factory(*args, **kwargs | {"disable": True})


@contextmanager
def _limit_torch_threads() -> Iterator[None]:
    """Use one thread while pool workers occupy the other cores, since idle OpenMP threads busy-wait."""
    thread_count = torch.get_num_threads()
    torch.set_num_threads(1 if shares_cores.get() else thread_count)
    try:
        yield
    finally:
        torch.set_num_threads(thread_count)


class _NeuralEmbedder:
    """A sentence-transformers model, on a GPU if there is one. Token vectors come from its last layer."""

    def __init__(self, name: str) -> None:
        self._cache: dict[str, tuple[np.ndarray, np.ndarray]] = {}
        try:
            with limit_hub_timeouts(), _silence_model_loading():
                self._model = SentenceTransformer(name)
        except (OSError, ValueError) as error:
            cause = str(error).partition("\n")[0]
            raise CorpuskitError(
                f"cannot load the sentence encoder {name} as a directory or a name: {cause}"
            ) from error

    def embed_sentences(self, sentences: Sequence[str]) -> EmbeddedText:
        vectors = {sentence: self._cache[sentence] for sentence in sentences if sentence in self._cache}
        if new_sentences := [sentence for sentence in dict.fromkeys(sentences) if sentence not in vectors]:
            for batch in self._batch_by_token_count(new_sentences):
                vectors |= zip(batch, self._encode(list(batch)), strict=True)
            self._cache = dict(list((self._cache | vectors).items())[-_MAX_CACHED_SENTENCES:])
        sentence_vectors, token_vectors = zip(*map(vectors.__getitem__, sentences), strict=True)
        offsets = np.cumsum([0, *map(len, token_vectors)])
        all_token_vectors = np.concatenate(token_vectors, dtype=np.float32)
        return EmbeddedText(np.array(sentence_vectors), all_token_vectors, np.arange(offsets[-1]), offsets)

    def _batch_by_token_count(self, sentences: list[str]) -> Iterator[tuple[str, ...]]:
        """The library sorts by character count, which pads English to four times its tokens in a batch with Chinese."""
        token_counts: dict[str, int] = {}
        for batch in batched(sentences, _GPU_BATCH_SIZE, strict=False):
            if (mask := self._model.preprocess(list(batch)).get("attention_mask")) is not None:
                token_counts.update(zip(batch, mask.sum(dim=1).tolist(), strict=True))
        batch_size = _CPU_BATCH_SIZE if self._model.device.type == "cpu" else _GPU_BATCH_SIZE
        return batched(sorted(sentences, key=lambda text: token_counts.get(text, 0)), batch_size, strict=False)

    def _encode(self, sentences: list[str]) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Yield each sentence's vector and its [tokens, dimensions] vectors, without the start and end tokens."""
        with _limit_torch_threads():
            outputs: Any = self._model.encode(
                sentences, output_value=None, batch_size=len(sentences), show_progress_bar=False
            )
        for output in outputs:
            sentence_vector = output["sentence_embedding"].float().cpu()
            token_vectors = sentence_vector[None]
            if "token_embeddings" in output:
                token_vectors = output["token_embeddings"][output["attention_mask"].bool()][1:-1]
            yield sentence_vector.numpy(), token_vectors.half().cpu().numpy()
