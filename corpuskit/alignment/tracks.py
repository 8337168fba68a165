"""The unit of file pairing: the sentences of one subtitle file or document in one language, stored on disk."""

from collections import Counter
from compression import zstd
from dataclasses import dataclass
from pathlib import Path

import polars as pl

from corpuskit.alignment.aligner import Span
from corpuskit.alignment.vectors import DocumentVectors, StoredVectors
from corpuskit.corpus.schema import RejectedFile
from corpuskit.inputs.files import InputFile
from corpuskit.inputs.labels import PathLabels
from corpuskit.text.language_codes import LanguagePair


@dataclass(frozen=True)
class StoredTrack:
    file: InputFile
    labels: PathLabels
    path: Path  # see `save_sentences`
    side: int  # SOURCE or TARGET
    language: str
    sentence_count: int
    warning: str | None  # about text in a second language
    is_mislabeled: bool  # its path or its manifest entry names the pair's other language
    is_timed: bool = True
    vectors: StoredVectors | None = None

    @property
    def evidence(self) -> str:
        """What file pairing compares, for messages."""
        return "timing or text" if self.is_timed else "content"

    def load_sentences(self, span: Span | None = None) -> pl.DataFrame:
        sentences = pl.read_ipc_stream(zstd.decompress(self.path.read_bytes()))
        return sentences.slice(span.start, span.length) if span else sentences

    def load_vectors(self, span: Span | None = None) -> DocumentVectors | None:
        return self.vectors.load_vectors(*(span or (0, self.sentence_count))) if self.vectors else None


def save_sentences(sentences: pl.DataFrame, path: Path) -> None:
    """Write the output of `build_sentences` or `build_prose_sentences` as a compressed Arrow IPC stream."""
    # For a small frame, this is faster than the stream's own compression, which is per buffer.
    stream = sentences.write_ipc_stream(None, compat_level=pl.CompatLevel.oldest())
    path.write_bytes(zstd.compress(stream.getvalue(), level=2))


def select_chinese_script(
    tracks: list[StoredTrack], langs: LanguagePair
) -> tuple[list[StoredTrack], list[RejectedFile]]:
    """Resolve plain `zh` to the script with the most sentences, and reject the tracks in the other script."""
    sentence_counts: Counter[str] = Counter()
    for track in tracks:
        if langs[track.side] == "zh":
            sentence_counts[track.language] += track.sentence_count
    majority = max(sentence_counts, key=sentence_counts.__getitem__, default=None)
    selected, rejected = [], []
    for track in tracks:
        if langs[track.side] != "zh" or track.language == majority:
            selected.append(track)
        else:
            detail = f"is in {track.language}, but most of the input is in {majority}: name one of them in --langs"
            rejected.append(RejectedFile(track.file.document, "other_script", detail))
    return selected, rejected
