"""The columns of a batch of pairs, and the record types of a corpus's metadata tables."""

from dataclasses import dataclass
from enum import StrEnum
from typing import Literal, NamedTuple, TypedDict

import polars as pl

FORMAT_NAME = "corpuskit-corpus"
FORMAT_VERSION = 1
UNKNOWN = "unknown"
EXPORT_LOG_NAME = ".corpuskit-exports"  # in an export's output directory
DOCUMENTS_NAME = "documents.parquet"
SPLITS = ("train", "validation", "test")

# In memory, the two sides are separate columns. On disk they are one `translation` struct, keyed by language.
PAIR_COLUMNS = pl.Schema(
    {
        "source": pl.String,
        "target": pl.String,
        "document": pl.String,
        "target_document": pl.String,
        "position": pl.Int64,
        "start_ms": pl.Int64,
        "end_ms": pl.Int64,
        "origin": pl.String,
        "license": pl.String,
    }
)


class DocumentKind(StrEnum):
    """What a pair's `document` names. Pairs have it in the `kind` column while they are processed; it is not stored."""

    SUBTITLES = "subtitles"  # a subtitle file; its pairs have `start_ms` and `end_ms`
    DOCUMENT = "document"  # a talk or an article without timing
    BITEXT = "bitext"  # a line-parallel file, whose pairs need not belong together


KIND_DTYPE = pl.Enum(DocumentKind)


class StepReason(NamedTuple):
    stage: str  # the label in the report's funnel
    description: str


# The reject reasons of the steps that follow the filters.
STEP_REASONS = {
    "test_overlap": StepReason(
        "After decontamination", "One side is a sentence of a test set, or shares a long n-gram with one."
    ),
    "test_document": StepReason("After decontamination", "The pair's document matches a talk of a test set."),
    "excluded": StepReason("After deduplication", "A corpus given with --exclude already has the pair."),
    "duplicate": StepReason("After deduplication", "Both sides repeat an earlier pair, ignoring case and punctuation."),
    "split_overlap": StepReason("After splitting", "Keeping the pair would put one sentence in two splits."),
}


@dataclass(frozen=True)
class RejectedFile:
    """A row of `rejected/files.parquet`."""

    document: str
    reason: str  # an identifier for aggregation, such as `unreadable`
    detail: str  # a human-readable message


class TimeMapPoint(TypedDict):
    source_ms: int
    target_ms: int


class PathPoint(TypedDict):
    """A point of an alignment path: the numbers of source and of target sentences before it."""

    source: int
    target: int


class AlignmentRecord(TypedDict):
    """How one pair of files was aligned: a row of `documents.parquet`, without `kept`."""

    document: str
    target_document: str
    confidence: float
    method: Literal["time", "text"]
    time_map: list[TimeMapPoint]  # empty without timing
    path: list[PathPoint]  # without timing only; it ends at the documents' sentence counts
    gap_positions: list[int]  # the `position` of each pair that follows an unaligned sentence on either side
    paired_share: float
    pairs: int
