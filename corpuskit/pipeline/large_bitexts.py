"""Reading of a large Moses bitext in parallel: each task seeks to a range of lines.

The shards equal those of a single task. A bitext for which that is not certain, because it is compressed or its sides
have unequal lengths, is left to a single task, which also reports the errors.
"""

import math
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

import polars as pl

from corpuskit.corpus.shards import write_layer
from corpuskit.errors import InvalidFileError
from corpuskit.inputs.bitext import WINDOW_ROWS, Bitext, normalize_windows
from corpuskit.inputs.lines import LineIndex, index_lines, read_line_range, rebatch_frames
from corpuskit.inputs.readers.moses import MOSES, has_plain_lines, join_sides
from corpuskit.inputs.swapped_sides import SideCorrector
from corpuskit.pipeline.cache import StepCache

_MIN_MEAN_LINE_BYTES = 8  # a file with shorter lines may exceed the limit on blank rows, which spans all ranges


class ShardedBitext(NamedTuple):
    shards: list[tuple[Path, int]]  # with their row counts
    corrector: SideCorrector


@dataclass(frozen=True)
class _LineRange:
    start: int
    stop: int
    indexes: list[LineIndex]  # for each file, the blocks that contain these lines


@dataclass(frozen=True)
class _Plan:
    ranges: list[_LineRange]
    is_reversed: bool  # the first shard decides it for all ranges


class _RangeResult(NamedTuple):
    row_counts: list[int]  # by shard
    swapped_row_count: int


def read_large_bitexts(bitexts: Sequence[Bitext], shard_rows: int, cache: StepCache) -> dict[Bitext, ShardedBitext]:
    """Write shards of `shard_rows` rows for those of `bitexts` that can be read in ranges."""
    bitexts = [bitext for bitext in bitexts if bitext.reader is MOSES.read]
    plans = cache.map_cached("Reading line offsets", _plan_ranges, [(bitext, shard_rows) for bitext in bitexts])
    jobs, sharded = [], {}
    for bitext, (_, plan) in zip(bitexts, plans, strict=True):
        if plan:
            jobs += [(bitext, lines, shard_rows, plan.is_reversed) for lines in plan.ranges]
            sharded[bitext] = ShardedBitext([], SideCorrector(bitext.langs, plan.is_reversed))
    outcomes = cache.map_cached("Reading text", _shard_range, jobs)
    for (bitext, *_), (directory, result) in zip(jobs, outcomes, strict=True):
        if result is None:
            sharded.pop(bitext, None)
        elif bitext in sharded:
            shards, corrector = sharded[bitext]
            shards += [(directory / f"{index}.parquet", count) for index, count in enumerate(result.row_counts)]
            corrector.swapped_row_count += result.swapped_row_count
    return sharded


def _plan_ranges(job: tuple[Bitext, int], directory: Path) -> _Plan | None:
    bitext, shard_rows = job
    with suppress(InvalidFileError):
        if ranges := _divide_lines(bitext, shard_rows):
            corrector = SideCorrector(bitext.langs)
            corrector.correct_batch(next(_read_batches(bitext, ranges[0], shard_rows)))
            return _Plan(ranges, bool(corrector.is_reversed))
    return None


def _divide_lines(bitext: Bitext, shard_rows: int) -> list[_LineRange]:
    """Return no ranges if `bitext` must be read by a single task."""
    indexes = [index for file in bitext.files if has_plain_lines(file) and (index := index_lines(file))]
    if len(indexes) < len(bitext.files) or len({index.line_offsets[-1] for index in indexes}) > 1:
        return []
    row_count = indexes[0].line_offsets[-1]
    if min(file.size for file in bitext.files) < _MIN_MEAN_LINE_BYTES * row_count:
        return []
    # A range has whole windows and whole shards. A partial last window is classified with the one before it.
    starts = range(0, row_count - WINDOW_ROWS + 1, math.lcm(WINDOW_ROWS, shard_rows))
    return [
        _LineRange(start, stop, [index.select_blocks(range(start, stop)) for index in indexes])
        for start, stop in pairwise([*starts, row_count])
    ]


def _read_batches(bitext: Bitext, lines: _LineRange, row_count: int) -> Iterator[pl.DataFrame]:
    rows = range(lines.start, lines.stop)
    streams = [read_line_range(file, index, rows) for file, index in zip(bitext.files, lines.indexes, strict=True)]
    windows = rebatch_frames(join_sides(bitext.files, bitext.langs, streams), WINDOW_ROWS)
    return rebatch_frames(normalize_windows(windows, [bitext]), row_count)


def _shard_range(job: tuple[Bitext, _LineRange, int, bool], directory: Path) -> _RangeResult | None:
    bitext, lines, shard_rows, is_reversed = job
    corrector, row_counts = SideCorrector(bitext.langs, is_reversed), []
    try:
        for index, pairs in enumerate(_read_batches(bitext, lines, shard_rows)):
            write_layer(corrector.correct_batch(pairs), directory / f"{index}.parquet")
            row_counts.append(len(pairs))
    except InvalidFileError:
        return None
    return _RangeResult(row_counts, corrector.swapped_row_count)
