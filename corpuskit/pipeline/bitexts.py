"""The pipeline step that reads bitexts and writes them as shards."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable
from itertools import chain, groupby
from pathlib import Path
from typing import NamedTuple

import msgspec
import numpy as np
import polars as pl

from corpuskit.corpus.schema import RejectedFile
from corpuskit.corpus.shards import write_layer
from corpuskit.errors import InvalidFileError
from corpuskit.inputs.bitext import Bitext, ReadReport, find_bitexts, normalize_windows
from corpuskit.inputs.files import InputFile
from corpuskit.inputs.lines import rebatch_frames
from corpuskit.inputs.readers.base import ColumnNames
from corpuskit.inputs.swapped_sides import SideCorrector, correct_small_bitexts
from corpuskit.pipeline.cache import StepCache, batch_by_size
from corpuskit.pipeline.ingestion import IngestionResult, RawShard
from corpuskit.pipeline.large_bitexts import read_large_bitexts
from corpuskit.text.language_codes import LanguagePair

SHARD_ROWS = 50_000
_TASK_BYTES = 32 << 20
_FILE_OVERHEAD_BYTES = 16_000  # the fixed cost of one bitext, expressed as input size
# A column operation costs about as much for one row as for hundreds, so shorter bitexts are normalized together.
_MAX_POOLED_ROWS = 300
_POOL_ROWS = 20_000
_MIN_DOMAIN_BYTES = 200_000
_MAX_DOMAINS = 6
_MAX_COLUMN_NOTES = 10


class _ShardingResult(msgspec.Struct):
    """The result of one task."""

    shards: list[tuple[str, int]] = []  # file name and row count
    rejected: list[RejectedFile] = []
    notes: list[str] = []
    columns: list[tuple[str, str, str]] = []  # per table: its document, and the names of the source and target columns


class _SmallBitext(NamedTuple):
    bitext: Bitext
    report: ReadReport
    rows: pl.DataFrame  # not normalized


def read_bitexts(
    files: list[InputFile], langs: LanguagePair, cache: StepCache, *, columns: ColumnNames | None = None
) -> IngestionResult:
    """Read the bitexts among `files` into shards of at most SHARD_ROWS unrepaired pairs, stored in `cache`.

    `columns` selects the source and target columns of tables, by header name or 1-based number.
    """
    bitexts, rejected = find_bitexts(files, langs, columns)
    ingestion = IngestionResult(rejected=rejected)
    domains = _assign_domains(bitexts)
    batches = [
        (domain, batch)
        for domain, group in groupby(bitexts, lambda bitext: domains[bitext.files[0].document])
        for batch in batch_by_size(group, lambda bitext: _sum_sizes(bitext.files) + _FILE_OVERHEAD_BYTES, _TASK_BYTES)
    ]
    if _sum_sizes(files) > _TASK_BYTES:
        cache.workers.warm_up()
    large_bitexts = [bitext for bitext in bitexts if _sum_sizes(bitext.files) > _TASK_BYTES]  # each is a batch
    sharded = read_large_bitexts(large_bitexts, SHARD_ROWS, cache)
    jobs = [batch for _, batch in batches if batch[0] not in sharded]
    results = cache.map_cached("Reading text", _shard_bitexts, jobs)
    remaining_results = iter(results)
    for domain, (bitext, *_) in batches:
        if bitext in sharded:
            ingestion.shards += [RawShard(path, row_count, domain) for path, row_count in sharded[bitext].shards]
            ingestion.notes += _describe_bitext(bitext, ReadReport(), sharded[bitext].corrector)
            continue
        directory, result = next(remaining_results)
        ingestion.shards += [RawShard(directory / name, row_count, domain) for name, row_count in result.shards]
        ingestion.notes += result.notes
        ingestion.rejected += result.rejected
    ingestion.used = {file.document for file in files} - {file.document for file in ingestion.rejected}
    ingestion.notes += _describe_columns([item for _, result in results for item in result.columns], langs)
    return ingestion


def _assign_domains(bitexts: list[Bitext]) -> dict[str, str]:
    """Map each bitext's first document to a domain: its name without digits, or "" for all small domains."""
    names = {bitext.files[0].document: re.sub(r"\d+", "", bitext.files[0].document) for bitext in bitexts}
    sizes: Counter[str] = Counter()
    for bitext, name in zip(bitexts, names.values(), strict=True):
        sizes[name] += _sum_sizes(bitext.files)
    large_domains = {name for name, size in sizes.most_common(_MAX_DOMAINS) if size >= _MIN_DOMAIN_BYTES}
    return {document: name if name in large_domains else "" for document, name in names.items()}


def _sum_sizes(files: Iterable[InputFile]) -> int:
    return sum(file.size for file in files)


def _shard_bitexts(bitexts: tuple[Bitext, ...], output_directory: Path) -> _ShardingResult:
    writer = _ShardWriter(output_directory)
    for bitext in bitexts:
        try:
            writer.add_bitext(bitext)
        except InvalidFileError as error:
            writer.result.rejected += [RejectedFile(file.document, error.reason, error.detail) for file in bitext.files]
    writer.close()
    return writer.result


class _ShardWriter:
    """Writes the pairs of consecutive bitexts as shards, in order."""

    def __init__(self, directory: Path) -> None:
        self.result = _ShardingResult()
        self._directory = directory
        self._buffer: list[pl.DataFrame] = []  # the rows of the next shard
        self._pool: list[_SmallBitext] = []
        self._pool_row_count = 0

    def add_bitext(self, bitext: Bitext) -> None:
        """Raise InvalidFileError if `bitext` is invalid, and keep none of its rows."""
        report = ReadReport()
        windows = bitext.read_windows(report)
        first_window = next(windows)
        if len(first_window) < _MAX_POOLED_ROWS:
            next(windows, None)  # the only window is validated after it is yielded
            self._pool.append(_SmallBitext(bitext, report, first_window))
            self._pool_row_count += len(first_window)
            if self._pool_row_count >= _POOL_ROWS:
                self._flush_pool()
            return
        self._flush_pool()
        shard_count, saved_buffer, corrector = len(self.result.shards), list(self._buffer), SideCorrector(bitext.langs)
        try:
            for pairs in rebatch_frames(normalize_windows(chain([first_window], windows), [bitext]), SHARD_ROWS):
                self._append_pairs(corrector.correct_batch(pairs))
        except InvalidFileError:
            self.result.shards[shard_count:], self._buffer = [], saved_buffer
            raise
        self._record_events(bitext, report, corrector)

    def close(self) -> None:
        self._flush_pool()
        if self._buffer:
            self._write_shard()

    def _flush_pool(self) -> None:
        if not self._pool:
            return
        pairs, groups = _normalize_pool(self._pool)
        pairs, correctors = correct_small_bitexts(pairs, groups, self._pool[0].bitext.langs)
        self._append_pairs(pairs)
        for (bitext, report, _), corrector in zip(self._pool, correctors, strict=True):
            self._record_events(bitext, report, corrector)
        self._pool, self._pool_row_count = [], 0

    def _append_pairs(self, pairs: pl.DataFrame) -> None:
        if sum(map(len, self._buffer)) + len(pairs) > SHARD_ROWS:
            self._write_shard()
        self._buffer.append(pairs)

    def _write_shard(self) -> None:
        name = f"{len(self.result.shards)}.parquet"
        pairs = pl.concat(self._buffer, how="diagonal")  # only some tables have a split column
        write_layer(pairs, self._directory / name)
        self.result.shards.append((name, len(pairs)))
        self._buffer = []

    def _record_events(self, bitext: Bitext, report: ReadReport, corrector: SideCorrector) -> None:
        self.result.notes += _describe_bitext(bitext, report, corrector)
        for source, target in dict.fromkeys(report.columns):
            sides = (target, source) if corrector.is_reversed else (source, target)
            self.result.columns.append((bitext.files[0].document, *sides))


def _normalize_pool(pool: list[_SmallBitext]) -> tuple[pl.DataFrame, np.ndarray]:
    """Return the normalized rows of `pool` in order, and the index of each row's bitext."""
    indexes_by_schema = defaultdict(list)
    for index, entry in enumerate(pool):
        indexes_by_schema[*entry.rows.columns, *entry.rows.dtypes].append(index)
    frames: list[pl.DataFrame] = []
    pool_indexes = []
    for indexes in indexes_by_schema.values():
        bitexts, _, windows = zip(*(pool[index] for index in indexes), strict=True)
        groups = np.repeat(np.arange(len(indexes)), list(map(len, windows)))
        frames += normalize_windows([pl.concat(windows, rechunk=True)], bitexts, groups)
        pool_indexes.append(np.array(indexes)[groups])
    groups = np.concatenate(pool_indexes)
    order = np.argsort(groups, kind="stable")
    return pl.concat(frames, how="diagonal")[order], groups[order]


def _describe_bitext(bitext: Bitext, report: ReadReport, corrector: SideCorrector) -> list[str]:
    document = bitext.files[0].document
    notes = report.describe_skipped_content(document)
    if corrector.is_reversed:
        notes.append(f"{document}: its {bitext.langs} sides were reversed, and have been swapped.")
    if corrector.swapped_row_count:
        notes.append(f"{document}: swapped the two sides of {corrector.swapped_row_count:,} of its rows.")
    return notes


def _describe_columns(selections: list[tuple[str, str, str]], langs: LanguagePair) -> list[str]:
    """Return one sentence per distinct pair of columns in `selections`, for the most frequent pairs."""
    documents: dict[tuple[str, str], list[str]] = defaultdict(list)
    for document, source, target in selections:
        documents[source, target].append(document)
    notes = []
    for (source, target), names in sorted(documents.items(), key=lambda item: -len(item[1])):
        others = f" and {len(names) - 1:,} more" if len(names) > 1 else ""
        notes.append(
            f'{names[0]}{others}: read {langs.source} from column "{source}" and {langs.target} from column "{target}".'
        )
    if (omitted_count := len(notes) - _MAX_COLUMN_NOTES) > 0:
        notes[_MAX_COLUMN_NOTES:] = [f"Other table layouts not listed: {omitted_count:,}."]
    return notes
