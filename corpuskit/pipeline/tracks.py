"""The steps that store the sentences of each subtitle file's tracks in the requested languages, and embed tracks."""

from collections.abc import Mapping
from copy import copy
from dataclasses import dataclass, field, replace
from itertools import chain, groupby
from pathlib import Path

import msgspec

from corpuskit.alignment.tracks import StoredTrack, save_sentences, select_chinese_script
from corpuskit.alignment.vectors import StoredVectors, VectorLayout, store_vectors
from corpuskit.corpus.schema import RejectedFile
from corpuskit.errors import InvalidFileError
from corpuskit.inputs.files import InputFile
from corpuskit.inputs.labels import PathLabels, parse_path_labels
from corpuskit.language.embeddings import EmbeddingModel
from corpuskit.pipeline.cache import StepCache, batch_by_size
from corpuskit.pipeline.executors import Workers
from corpuskit.subtitles.cues import Cue
from corpuskit.subtitles.track import Track, build_tracks, read_dialogue
from corpuskit.text.language_codes import LanguagePair, find_language_code, is_same_language

_BATCH_BYTES = 4 << 20
_FILE_OVERHEAD_BYTES = 20_000  # the fixed cost of reading a file, in bytes
_STATIC_BATCH_SENTENCES, _NEURAL_BATCH_SENTENCES = 30_000, 1500


@dataclass(frozen=True)
class TrackOptions:
    language_pairs: tuple[LanguagePair, ...] = ()  # all pairs of the run, so that a file is parsed once for them
    accepts_both_scripts: bool = False  # of Chinese, which a later step converts
    generations: Mapping[str, int] = field(default_factory=dict)  # see `corpuskit.pipeline.generations`

    def batch_files(self, files: list[InputFile], overhead_bytes: int) -> list[tuple[InputFile, ...]]:
        """A batch is within one generation, so that it stays cached when files are added."""
        return [
            batch
            for _, group in groupby(sorted(files, key=self.get_generation), self.get_generation)
            for batch in batch_by_size(group, lambda file: file.size + overhead_bytes, _BATCH_BYTES)
        ]

    def get_generation(self, file: InputFile) -> int:
        return self.generations.get(file.document, 0)


class TrackRecord(msgspec.Struct):
    """The fields of a `StoredTrack` that its task computes. `file_name` is relative to the task's directory."""

    file_name: str
    side: int
    language: str
    sentence_count: int
    warning: str | None
    is_mislabeled: bool

    def to_stored_track(self, file: InputFile, labels: PathLabels, directory: Path, is_timed: bool) -> StoredTrack:
        fields = msgspec.structs.asdict(self)
        return StoredTrack(file, labels, directory / fields.pop("file_name"), **fields, is_timed=is_timed)


class _ReadResult(msgspec.Struct):
    labels: PathLabels
    tracks: list[TrackRecord]
    rejection: RejectedFile | None = None


def store_tracks(
    files: list[InputFile], langs: LanguagePair, cache: StepCache, options: TrackOptions
) -> tuple[list[StoredTrack], list[RejectedFile]]:
    language_pairs = options.language_pairs or (langs,)
    batches = options.batch_files(files, _FILE_OVERHEAD_BYTES)
    tracks, rejected = [], []
    outputs = cache.map_cached("Reading subtitles", _read_batch, [(batch, language_pairs) for batch in batches])
    for batch, (directory, results) in zip(batches, outputs, strict=True):
        for file, file_results in zip(batch, results, strict=True):
            result = file_results[language_pairs.index(langs)]
            if result.rejection:
                rejected.append(result.rejection)
            tracks += [record.to_stored_track(file, result.labels, directory, True) for record in result.tracks]
    if options.accepts_both_scripts:
        return tracks, rejected
    tracks, other_script = select_chinese_script(tracks, langs)
    return tracks, rejected + other_script


def embed_tracks(tracks: list[StoredTrack], model: EmbeddingModel, cache: StepCache) -> list[StoredTrack]:
    """Return `tracks` with their `vectors`."""
    limit = _STATIC_BATCH_SENTENCES if model.is_static else _NEURAL_BATCH_SENTENCES
    batches = list(batch_by_size(tracks, lambda track: track.sentence_count, limit))
    if model.is_static:
        # Each worker would hold about 1 GB for the model. Embedding is a small part of the alignment time.
        cache = copy(cache)
        cache.workers = Workers(jobs=1)
    outputs = cache.map_cached("Embedding sentences", _embed_batch, [(batch, model) for batch in batches])
    if model.is_static:  # the vectors are ten times the size of their text, and quick to compute again
        cache.release_results(directory for directory, _ in outputs)
    return [
        replace(track, vectors=StoredVectors(directory, layout))
        for batch, (directory, layouts) in zip(batches, outputs, strict=True)
        for track, layout in zip(batch, layouts, strict=True)
    ]


def _embed_batch(job: tuple[tuple[StoredTrack, ...], EmbeddingModel], directory: Path) -> list[VectorLayout]:
    tracks, model = job
    documents = [track.load_sentences()["text"].to_list() for track in tracks]
    return [vectors.layout for vectors in store_vectors(documents, model, directory)]


def _read_batch(
    job: tuple[tuple[InputFile, ...], tuple[LanguagePair, ...]], directory: Path
) -> list[list[_ReadResult]]:
    files, language_pairs = job
    labels = [[parse_path_labels(file.document, langs) for langs in language_pairs] for file in files]
    # Each stage processes all files before the next one starts, so that its compiled regexes stay cached.
    dialogues = [_read_file(file, file_labels, language_pairs) for file, file_labels in zip(files, labels, strict=True)]
    return [
        [
            _store_dialogue(file, dialogue, pair_labels, langs, directory / str(index))
            for langs, pair_labels in zip(language_pairs, file_labels, strict=True)
        ]
        for index, (file, dialogue, file_labels) in enumerate(zip(files, dialogues, labels, strict=True))
    ]


def get_declared_language(file: InputFile, labels: PathLabels) -> str | None:
    """Return the language in the manifest entry of `file`, or else in its path."""
    return (find_language_code(file.language) or file.language) if file.language else labels.language


def _read_file(
    file: InputFile, path_labels: list[PathLabels], language_pairs: tuple[LanguagePair, ...]
) -> list[Cue] | RejectedFile:
    declared_languages = filter(None, (get_declared_language(file, labels) for labels in path_labels))
    try:
        return read_dialogue(file.read_bytes(), file.name, [*chain(*language_pairs), *declared_languages])
    except InvalidFileError as error:
        return RejectedFile(file.document, error.reason, error.detail)


def _store_dialogue(
    file: InputFile, dialogue: list[Cue] | RejectedFile, labels: PathLabels, langs: LanguagePair, path_prefix: Path
) -> _ReadResult:
    if isinstance(dialogue, RejectedFile):
        return _ReadResult(labels, [], dialogue)
    language = get_declared_language(file, labels)
    try:
        tracks = build_tracks(dialogue, language, langs)
    except InvalidFileError as error:
        return _ReadResult(labels, [], RejectedFile(file.document, error.reason, error.detail))
    return _ReadResult(labels, [_store_track(track, language, langs, path_prefix) for track in tracks])


def _store_track(track: Track, label: str | None, langs: LanguagePair, path_prefix: Path) -> TrackRecord:
    path = path_prefix.with_name(f"{path_prefix.name}-{langs}-{track.side}.arrow.zst")
    save_sentences(track.sentences, path)
    is_mislabeled = bool(label and is_same_language(label, langs[1 - track.side]))
    return TrackRecord(path.name, track.side, track.language, len(track.sentences), track.warning, is_mislabeled)
