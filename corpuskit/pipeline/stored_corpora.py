"""Reading the shards of stored corpora that are among the inputs, with their text, scores and splits unchanged."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import cast

import polars as pl

from corpuskit.corpus.document_kind import add_kind_column
from corpuskit.corpus.provenance import sanitize_provenance
from corpuskit.corpus.read import Corpus, is_corpus, open_corpus, wrap_parquet_errors
from corpuskit.corpus.schema import DOCUMENTS_NAME, PAIR_COLUMNS, SPLITS, AlignmentRecord, RejectedFile
from corpuskit.corpus.shards import write_layer
from corpuskit.errors import CorpuskitError
from corpuskit.inputs.files import InputFile
from corpuskit.language.chinese_script import ScriptName
from corpuskit.pipeline.cache import StepCache
from corpuskit.pipeline.ingestion import IngestionResult, RawShard
from corpuskit.pipeline.script_conversion import convert_shards
from corpuskit.text.language_codes import LanguagePair, is_same_language
from corpuskit.text.sentence_hash import hash_sentences

_PAIRS_FILE = "pairs.parquet"
_SWAPPED_DOCUMENTS = {"document": "target_document", "target_document": "document"}


@dataclass(frozen=True)
class StoredFile:
    """An input file that is a data shard of `corpus`."""

    file: InputFile
    corpus: Corpus
    split: str


@dataclass(frozen=True)
class StoredShard(RawShard):
    """Its file also has `score` and the sentence hashes, so it can serve as a scored shard."""

    @property
    def needs_repair(self) -> bool:
        """The text was repaired before it was stored, and a second repair could change it."""
        return False


def partition_stored_files(files: Sequence[InputFile], langs: LanguagePair) -> tuple[list[StoredFile], list[InputFile]]:
    """Return the `files` that are data shards of a corpus in `langs`, in either direction, and the other files."""
    shards: dict[Path, tuple[Corpus, str]] = {}
    for directory in {file.path.parent.parent for file in files if file.suffix == ".parquet"}:
        if corpus := open_matching_corpus(directory, langs):
            shards |= {path: (corpus, split) for split in SPLITS for path in corpus.shards.get(split, ())}
    stored_files = [StoredFile(file, *shards[file.path]) for file in files if file.path in shards]
    return stored_files, [file for file in files if file.path not in shards]


def open_matching_corpus(directory: Path, langs: LanguagePair) -> Corpus | None:
    """Return the corpus in `directory`, if there is one whose languages are `langs` in either direction."""
    if not is_corpus(directory):
        return None
    corpus = open_corpus(directory)
    return corpus if matches_languages(corpus, langs) else None


def matches_languages(corpus: Corpus, langs: LanguagePair) -> bool:
    """Whether the languages of `corpus` are `langs`, in either direction."""
    return _has_languages(corpus.langs, langs) or _has_languages(corpus.langs[::-1], langs)


def find_corpus(corpora: Sequence[Corpus], langs: LanguagePair) -> Corpus | None:
    """Return the one of `corpora` with exactly `langs`, or else the first that matches them."""
    matches = (corpus for corpus in corpora if matches_languages(corpus, langs))
    return min(matches, key=lambda corpus: corpus.langs != langs, default=None)


def read_stored_files(
    stored_files: Sequence[StoredFile], langs: LanguagePair, script: ScriptName | None, cache: StepCache
) -> tuple[IngestionResult, dict[RawShard, StoredFile]]:
    """Return the shards with the alignment records of their documents, and the origin of each shard."""
    jobs = [(stored.file, stored.corpus.langs, langs) for stored in stored_files]
    ingestion, origins = IngestionResult(), dict[RawShard, StoredFile]()
    for stored, (directory, result) in zip(
        stored_files, cache.map_cached("Reading corpora", _copy_stored_shard, jobs), strict=True
    ):
        if isinstance(result, str):
            ingestion.rejected.append(RejectedFile(stored.file.document, "unreadable", result))
        else:
            origins[StoredShard(directory / _PAIRS_FILE, result, stored.corpus.directory.name)] = stored
            ingestion.used.add(stored.file.document)
    ingestion.shards = convert_shards(list(origins), langs, script, cache)
    origins = dict(zip(ingestion.shards, origins.values(), strict=True))
    for corpus in {stored.corpus.directory: stored.corpus for stored in origins.values()}.values():
        try:
            ingestion.documents += _read_alignment_records(corpus, langs)
        except CorpuskitError:
            ingestion.notes.append(f"{corpus.directory.name}: documents.parquet is unreadable; its time maps are lost.")
    return ingestion, origins


def read_stored_pairs(path: Path, stored_langs: LanguagePair, langs: LanguagePair) -> pl.DataFrame:
    """Return PAIR_COLUMNS, `kind`, `score` and the sentence hashes of the data shard `path`, oriented as `langs`."""
    with wrap_parquet_errors(path):
        scan = pl.scan_parquet(path, glob=False)
        source_code, target_code = stored_langs
        if not _has_languages(stored_langs, langs):
            source_code, target_code = target_code, source_code
            scan = scan.with_columns(**_SWAPPED_DOCUMENTS)
        translation = pl.col("translation").struct
        scan = scan.with_columns(source=translation.field(source_code), target=translation.field(target_code))
        pairs = scan.select(*(pl.col(name).cast(dtype) for name, dtype in PAIR_COLUMNS.items()), "score").collect()
    pairs = add_kind_column(sanitize_provenance(pairs), [], _list_aligned_files(path.parent.parent))
    return pairs.with_columns(source_hash=hash_sentences(pairs["source"]), target_hash=hash_sentences(pairs["target"]))


def _list_aligned_files(directory: Path) -> list[str]:
    """Return the files of both sides that were aligned for the corpus in `directory`."""
    path = directory / DOCUMENTS_NAME
    try:
        with wrap_parquet_errors(path):
            documents = pl.read_parquet(path, columns=["document", "target_document", "method"], glob=False)
    except CorpuskitError:
        return []  # `read_stored_files` adds a note
    return [name for column in documents.drop_nulls("method").drop("method") for name in column]


def _copy_stored_shard(job: tuple[InputFile, LanguagePair, LanguagePair], output_directory: Path) -> int | str:
    """Return the row count, or the reason why the file is unreadable."""
    file, stored_langs, langs = job
    try:
        pairs = read_stored_pairs(file.path, stored_langs, langs)
    except CorpuskitError as error:
        return str(error).replace(str(file.path), file.name)  # stored in the corpus, which contains no local paths
    write_layer(pairs, output_directory / _PAIRS_FILE)
    return len(pairs)


def _read_alignment_records(corpus: Corpus, langs: LanguagePair) -> list[AlignmentRecord]:
    path = corpus.directory / DOCUMENTS_NAME
    with wrap_parquet_errors(path):
        documents = pl.read_parquet(path, glob=False).drop_nulls("method").drop("kept")
    if not _has_languages(corpus.langs, langs):
        point = pl.element().struct
        documents = documents.with_columns(
            **_SWAPPED_DOCUMENTS,
            time_map=pl.col("time_map").list.eval(
                pl.struct(source_ms=point.field("target_ms"), target_ms=point.field("source_ms"))
            ),
        )
        if "path" in documents:  # an optional column
            swapped_point = pl.struct(source=point.field("target"), target=point.field("source"))
            documents = documents.with_columns(pl.col("path").list.eval(swapped_point))
    return cast(list[AlignmentRecord], sanitize_provenance(documents).to_dicts())


def _has_languages(codes: Sequence[str], langs: LanguagePair) -> bool:
    return all(map(is_same_language, codes, langs, strict=True))
