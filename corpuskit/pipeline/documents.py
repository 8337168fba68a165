"""The step that turns documents without timing into shards of sentence pairs."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from urllib.parse import urlsplit

import msgspec
import polars as pl

from corpuskit.alignment.prose import build_prose_sentences
from corpuskit.alignment.tracks import StoredTrack, save_sentences, select_chinese_script
from corpuskit.corpus.schema import RejectedFile
from corpuskit.documents.segmentation import segment_documents
from corpuskit.errors import CorpuskitError, InvalidFileError, TransientFileError
from corpuskit.inputs.files import InputFile
from corpuskit.inputs.formats import read_document
from corpuskit.inputs.labels import PathLabels, parse_path_labels
from corpuskit.language.embeddings import DEFAULT_STATIC_MODEL, EmbeddingModel, resolve_model
from corpuskit.pipeline.aligning import AlignmentOptions, align_tracks
from corpuskit.pipeline.cache import StepCache
from corpuskit.pipeline.ingestion import IngestionResult, RawShard
from corpuskit.pipeline.tracks import TrackOptions, TrackRecord, embed_tracks, get_declared_language
from corpuskit.subtitles.track import SOURCE, TARGET, identify_prose_language
from corpuskit.text.language_codes import LanguagePair, is_same_language
from corpuskit.text.repair import repair_for_language

_FILE_OVERHEAD_BYTES = 4000  # the fixed cost of reading a file, in bytes


class _ReadResult(msgspec.Struct):
    labels: PathLabels
    track: TrackRecord | None = None
    rejection: RejectedFile | None = None
    should_retry: bool = False


def align_documents(
    files: list[InputFile],
    langs: LanguagePair,
    pins: Mapping[str, str],
    auxiliary_shards: Sequence[RawShard],
    options: AlignmentOptions,
    cache: StepCache,
    track_options: TrackOptions | None = None,
) -> IngestionResult:
    """`pins` maps source documents to target documents. `auxiliary_shards` are extra training data for the lexicon."""
    track_options = track_options or TrackOptions()
    tracks, rejected = _store_documents(files, langs, options.segmentation == "lines", track_options, cache)
    model, notes = _select_model(options) if {track.side for track in tracks} == {SOURCE, TARGET} else (None, [])
    if model:  # before pairing, which also uses the embeddings
        tracks = embed_tracks(tracks, model, cache)
    ingestion = align_tracks(files, tracks, langs, pins, auxiliary_shards, cache, track_options)
    return replace(ingestion, rejected=rejected + ingestion.rejected, notes=notes + ingestion.notes)


def _select_model(options: AlignmentOptions) -> tuple[EmbeddingModel | None, list[str]]:
    """Return the model and notes. Only the default model may be unavailable."""
    if options.embeddings or options.semantic:
        return options.resolve_requested_model(), []
    try:
        return resolve_model(DEFAULT_STATIC_MODEL, is_static=True), []
    except CorpuskitError as error:
        return None, [
            f"Documents were aligned without embeddings, which is less accurate: {error}. "
            "To work offline, pass --embeddings DIRECTORY."
        ]


def _store_documents(
    files: list[InputFile], langs: LanguagePair, keep_lines: bool, options: TrackOptions, cache: StepCache
) -> tuple[list[StoredTrack], list[RejectedFile]]:
    batches = options.batch_files(files, _FILE_OVERHEAD_BYTES)
    outputs = cache.map_cached("Reading documents", _read_documents, [(batch, langs, keep_lines) for batch in batches])
    tracks, rejected = [], []
    for batch, (directory, results) in zip(batches, outputs, strict=True):
        if any(result.should_retry for result in results):
            cache.invalidate_result(directory)
        for file, result in zip(batch, results, strict=True):
            if result.track:
                tracks.append(result.track.to_stored_track(file, result.labels, directory, is_timed=False))
            elif result.rejection:
                rejected.append(result.rejection)
    tracks, other_script = (tracks, []) if options.accepts_both_scripts else select_chinese_script(tracks, langs)
    return tracks, rejected + other_script


def _read_documents(job: tuple[tuple[InputFile, ...], LanguagePair, bool], directory: Path) -> list[_ReadResult]:
    files, langs, keep_lines = job
    results = [_ReadResult(_parse_labels(file, langs)) for file in files]
    paragraphs_by_side: dict[int, list[tuple[TrackRecord, _ReadResult, InputFile, list[str]]]] = defaultdict(list)
    for index, (file, result) in enumerate(zip(files, results, strict=True)):
        label = get_declared_language(file, result.labels)
        try:
            paragraphs = read_document(file, keep_lines, langs)
            side, language, warning = identify_prose_language(paragraphs, label, langs)
        except InvalidFileError as error:
            result.rejection = RejectedFile(file.document, error.reason, error.detail)
            result.should_retry = isinstance(error, TransientFileError)
            continue
        is_mislabeled = bool(label and is_same_language(label, langs[1 - side]))
        record = TrackRecord(f"{index}.arrow.zst", side, language, 0, warning, is_mislabeled)
        paragraphs = repair_for_language(pl.Series(paragraphs, dtype=pl.String), langs[side]).to_list()
        paragraphs_by_side[side].append((record, result, file, paragraphs))

    for side, entries in paragraphs_by_side.items():
        texts = [paragraphs for *_, paragraphs in entries]
        frames = (
            [pl.DataFrame({"text": lines}) for lines in texts] if keep_lines else segment_documents(texts, langs[side])
        )
        for (record, result, file, _), segments in zip(entries, frames, strict=True):
            sentences = build_prose_sentences(segments, langs[side])
            if sentences.is_empty():
                result.rejection = RejectedFile(file.document, "empty", "contains no sentences")
            else:
                save_sentences(sentences, directory / record.file_name)
                result.track = msgspec.structs.replace(record, sentence_count=len(sentences))
    return results


def _parse_labels(file: InputFile, langs: LanguagePair) -> PathLabels:
    """Use the URL of a page instead of its file name, if only the URL names a language."""
    labels = parse_path_labels(file.document, langs)
    if labels.language or not file.origin.startswith(("http://", "https://")):
        return labels
    try:
        url = urlsplit(file.origin)
    except ValueError:
        return labels
    url_labels = parse_path_labels(f"{url.hostname}{url.path}/{url.query}", langs)
    return url_labels if url_labels.language else labels
