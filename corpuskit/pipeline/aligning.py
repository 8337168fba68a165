"""The step that turns tracks, from subtitle files or documents, into shards of sentence pairs.

Alignment has two passes. The first aligns a sample without a lexicon, and its pairs train the lexicon for the second.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import chain, groupby
from pathlib import Path

import msgspec
import numpy as np
import polars as pl

from corpuskit.alignment.pairing import TrackPair, pair_tracks
from corpuskit.alignment.sentence_pairs import LINKED_PAIR_COLUMNS, Mismatch, align_track_pairs
from corpuskit.alignment.tracks import StoredTrack
from corpuskit.corpus.schema import KIND_DTYPE, AlignmentRecord, DocumentKind, RejectedFile
from corpuskit.corpus.shards import write_layer
from corpuskit.errors import CorpuskitError
from corpuskit.inputs.document_selection import Segmentation
from corpuskit.inputs.files import InputFile
from corpuskit.language.embeddings import EmbeddingModel, resolve_model, validate_model_options
from corpuskit.language.lexicon import load_lexicon, train_lexicon
from corpuskit.pipeline.cache import StepCache, batch_by_size
from corpuskit.pipeline.ingestion import ALIGNED_DOMAINS, DOCUMENTS_DOMAIN, SUBTITLES_DOMAIN, IngestionResult, RawShard
from corpuskit.pipeline.pairing import CachedPairingBackend
from corpuskit.pipeline.sampling import sample_pairs
from corpuskit.pipeline.tracks import TrackOptions, embed_tracks, store_tracks
from corpuskit.subtitles.track import SOURCE, TARGET
from corpuskit.text.language_codes import LanguagePair
from corpuskit.text.tokenization import tokenize_words

_SAMPLE_SENTENCES = 60_000
_BATCH_SENTENCES = 30_000
_FILE_OVERHEAD_SENTENCES = 200  # the fixed cost of aligning a file, in sentences
_PAIRS_FILE, _INDEXES_FILE, _LEXICON_FILE = "pairs.parquet", "index-ranges.parquet", "lexicon.npz"


@dataclass(frozen=True)
class AlignmentOptions:
    segmentation: Segmentation | None = None  # of documents; None is "sentences"
    embeddings: str | None = None  # a static model or "none"; None selects the default model, for documents only
    semantic: str | None = None  # a sentence encoder

    def __post_init__(self) -> None:
        if self.segmentation not in (None, "sentences", "lines"):
            raise CorpuskitError(f"segmentation must be sentences or lines, not {self.segmentation!r}")
        validate_model_options(self.embeddings, self.semantic)

    def resolve_requested_model(self) -> EmbeddingModel | None:
        name = self.semantic or self.embeddings
        return resolve_model(name, is_static=not self.semantic) if name and name != "none" else None


@dataclass(frozen=True)
class _AlignmentJob:
    track_pairs: tuple[TrackPair, ...]
    lexicon_path: Path | None


class _AlignmentResult(msgspec.Struct):
    """The result for one pair of tracks. Exactly one field is set."""

    record: AlignmentRecord | None = None
    mismatch: Mismatch | None = None


def align_subtitles(
    files: list[InputFile],
    langs: LanguagePair,
    pins: Mapping[str, str],
    auxiliary_shards: Sequence[RawShard],
    cache: StepCache,
    options: TrackOptions | None = None,
    alignment: AlignmentOptions | None = None,
) -> IngestionResult:
    """`pins` maps source documents to target documents. `auxiliary_shards` are extra training data for the lexicon."""
    options = options or TrackOptions()
    tracks, unreadable = store_tracks(files, langs, cache, options)
    model = alignment.resolve_requested_model() if alignment and tracks else None
    ingestion = align_tracks(files, tracks, langs, pins, auxiliary_shards, cache, options, model)
    return replace(ingestion, rejected=unreadable + ingestion.rejected)


def align_tracks(
    files: list[InputFile],
    tracks: list[StoredTrack],
    langs: LanguagePair,
    pins: Mapping[str, str],
    auxiliary_shards: Sequence[RawShard],
    cache: StepCache,
    options: TrackOptions,
    model: EmbeddingModel | None = None,
) -> IngestionResult:
    """Pair and align the `tracks` of `files`; all or none are timed. `model` embeds those that have a partner."""
    if len(options.language_pairs) > 1:  # a pin applies to the language pair of its files
        sides = {(track.file.document, track.side) for track in tracks}
        pins = {source: target for source, target in pins.items() if {(source, SOURCE), (target, TARGET)} <= sides}
    track_pairs, unpaired = pair_tracks(tracks, pins, langs, CachedPairingBackend(cache))
    # The files of earlier generations are already aligned with each other.
    generation = max(map(options.get_generation, files), default=0)
    track_pairs = [
        pair for pair in track_pairs if generation in map(options.get_generation, (pair.source.file, pair.target.file))
    ]
    if model:
        paired = {track.path: track for pair in track_pairs for track in (pair.source, pair.target)}
        embedded = {track.path: track for track in embed_tracks(list(paired.values()), model, cache)}
        track_pairs = [
            replace(pair, source=embedded[pair.source.path], target=embedded[pair.target.path]) for pair in track_pairs
        ]
    lexicon_path = _bootstrap_lexicon(track_pairs, langs, auxiliary_shards, cache)
    shards, results = _run_alignment_pass("Aligning sentences", track_pairs, lexicon_path, cache)
    ingestion = IngestionResult([shard for shard in shards if shard.row_count], rejected=unpaired)
    for pair, result in zip(track_pairs, results, strict=True):
        documents = pair.source.file.document, pair.target.file.document
        if result.record:
            ingestion.used.update(documents)
            ingestion.documents.append(result.record)
            both_tracks = pair.source, pair.target
            ingestion.notes += [f"{track.file.document}: {track.warning}." for track in both_tracks if track.warning]
        elif result.mismatch:
            for document, other in (documents, documents[::-1]):
                detail = f"does not match {other} {result.mismatch.detail}"
                ingestion.rejected.append(RejectedFile(document, "mismatch", detail))
    ingestion.notes = list(dict.fromkeys(ingestion.notes))  # a track with several partners repeats its warning
    return ingestion


def load_sentence_indexes(shard: RawShard) -> pl.DataFrame:
    """Return the `source_sentences` and `target_sentences` of each pair. A line-parallel pair has its position."""
    if shard.domain in ALIGNED_DOMAINS:
        ranges = pl.read_parquet(shard.path.with_name(_INDEXES_FILE), glob=False).to_numpy()
    else:
        ranges = pl.read_parquet(shard.path, columns=["position"], glob=False).to_numpy() - [1, 0, 1, 0]
    return pl.DataFrame(ranges, orient="row").select(
        source_sentences=pl.int_ranges(pl.nth(0), pl.nth(1)), target_sentences=pl.int_ranges(pl.nth(2), pl.nth(3))
    )


def _bootstrap_lexicon(
    track_pairs: list[TrackPair], langs: LanguagePair, auxiliary_shards: Sequence[RawShard], cache: StepCache
) -> Path | None:
    """Align a sample and train a lexicon on it. Return its path, or None if there is no training data."""
    # Without timing or a lexicon, few pairs are confirmed before the CRF has run.
    confirmed = [pair for pair in track_pairs if pair.is_confirmed or not pair.source.is_timed]
    stride = sum(pair.source.sentence_count for pair in confirmed) // _SAMPLE_SENTENCES + 1
    shards, _ = _run_alignment_pass("Aligning a sample", confirmed[::stride], None, cache)
    if not track_pairs or not sum(shard.row_count for shard in [*shards, *auxiliary_shards]):
        return None
    [(directory, _)] = cache.map_cached("Training a lexicon", _train_lexicon, [(shards, auxiliary_shards, langs)])
    return directory / _LEXICON_FILE


def _run_alignment_pass(
    step: str, track_pairs: list[TrackPair], lexicon_path: Path | None, cache: StepCache
) -> tuple[list[RawShard], list[_AlignmentResult]]:
    """Return a shard for each task and a result for each of `track_pairs`."""
    # The pairs of one source track are in one task, which numbers their rows consecutively.
    groups = [list(group) for _, group in groupby(track_pairs, lambda pair: pair.source.path)]
    batches = batch_by_size(
        groups, lambda group: group[0].source.sentence_count + _FILE_OVERHEAD_SENTENCES, _BATCH_SENTENCES
    )
    jobs = [_AlignmentJob(tuple(chain.from_iterable(batch)), lexicon_path) for batch in batches]
    shards, results = [], []
    for directory, batch_results in cache.map_cached(step, _align_batch, jobs):
        domain = SUBTITLES_DOMAIN if track_pairs[0].source.is_timed else DOCUMENTS_DOMAIN
        row_count = sum(result.record["pairs"] for result in batch_results if result.record)
        shards.append(RawShard(directory / _PAIRS_FILE, row_count, domain))
        results += batch_results
    return shards, results


def _train_lexicon(job: tuple[list[RawShard], Sequence[RawShard], LanguagePair], directory: Path) -> None:
    pairs = sample_pairs(*job)
    train_lexicon(tokenize_words(pairs["source"]), tokenize_words(pairs["target"])).save(directory / _LEXICON_FILE)


def _align_batch(job: _AlignmentJob, directory: Path) -> list[_AlignmentResult]:
    """Write the sentence pairs and their sentence indexes. Return a result for each pair of tracks."""
    lexicon = load_lexicon(job.lexicon_path) if job.lexicon_path else None
    results, frames = [], [pl.DataFrame(schema=LINKED_PAIR_COLUMNS)]
    index_ranges = [np.zeros((0, 4), np.int64)]
    for result in align_track_pairs(job.track_pairs, lexicon):
        match result:
            case Mismatch() as mismatch:
                results.append(_AlignmentResult(mismatch=mismatch))
            case rows, ranges, record:
                index_ranges.append(ranges)
                frames.append(rows)
                results.append(_AlignmentResult(record))
    kind = DocumentKind.SUBTITLES if job.track_pairs[0].source.is_timed else DocumentKind.DOCUMENT
    pairs = pl.concat(frames).with_columns(kind=pl.lit(kind, KIND_DTYPE))
    write_layer(pairs, directory / _PAIRS_FILE)
    write_layer(pl.DataFrame(np.concatenate(index_ranges), orient="row"), directory / _INDEXES_FILE)
    return results
