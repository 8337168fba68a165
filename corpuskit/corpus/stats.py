"""The typed record of `stats.json`."""

import json
from collections import Counter
from pathlib import Path
from typing import Annotated, Any, NotRequired, TypedDict, cast

import msgspec

from corpuskit.corpus.schema import FORMAT_NAME, FORMAT_VERSION, STEP_REASONS
from corpuskit.errors import CorpuskitError
from corpuskit.filesystem import replace_atomically

STATS_NAME = "stats.json"
DATASET_FORMAT_NAME = "corpuskit-dataset"


class FileCounts(TypedDict):
    """`found` is `used` plus the sum of `rejected`."""

    found: int
    used: int
    rejected: dict[str, int]  # by reason


class PairCounts(TypedDict):
    """`found` is `kept` plus the sum of `rejected`."""

    found: int
    kept: int
    rejected: dict[str, int]  # by reason


class SourceRecord(TypedDict):
    """The number of kept pairs with one host and license."""

    origin: str  # the host, or the whole origin if it is not a URL
    license: str
    pairs: int


class FilterRecord(TypedDict):
    description: str
    threshold: float | None  # None with `--score-only`


class NoiseEstimate(TypedDict):
    input: str  # the kind of input
    pairs: int
    noise_rate: float  # the estimated fraction of bad pairs, from 0 to 1


class EmbeddingsRecord(TypedDict):
    """The models that compared the meaning of the two sides; None if not used."""

    model: str | None  # static embeddings
    encoder: str | None  # the sentence encoder of `--semantic`


class DecisionCounts(TypedDict):
    """The pairs that the corpus's own decisions file has changed."""

    changed: int
    edited: int  # of `changed`


class AuditRecord(TypedDict):
    """The user's labels of a random sample of the kept pairs."""

    sample_size: int
    correct: int
    precision: float
    interval: Annotated[list[float], msgspec.Meta(min_length=2, max_length=2)]  # 95% Wilson score interval


class CorpusStats(TypedDict):
    """The content of `stats.json`. docs/corpus.md describes the keys."""

    format: str
    format_version: int
    langs: Annotated[list[str], msgspec.Meta(min_length=2, max_length=2)]
    files: FileCounts
    pairs: PairCounts
    splits: dict[str, int]
    sources: list[SourceRecord]
    settings: dict[str, Any]
    filters: dict[str, FilterRecord]
    score_columns: list[str]
    test_sets: list[str]
    notes: list[str]
    noise_estimates: NotRequired[list[NoiseEstimate]]
    embeddings: NotRequired[EmbeddingsRecord]
    decisions: NotRequired[DecisionCounts]
    audit: NotRequired[AuditRecord]
    card_sha256: NotRequired[str]


class DatasetStats(TypedDict):
    """The content of the `stats.json` of a dataset: a directory with a corpus for each of several language pairs."""

    format: str
    format_version: int
    # The names of the corpus directories, which are also the config names.
    configs: Annotated[list[Annotated[str, msgspec.Meta(pattern=r"^\w+-\w+\Z")]], msgspec.Meta(min_length=1)]
    card_sha256: str


def build_source_records(counts: Counter[tuple[str, str]]) -> list[SourceRecord]:
    """Convert pair counts by host and license to sorted records."""
    return [{"origin": host, "license": name, "pairs": count} for (host, name), count in sorted(counts.items())]


def describe_reason(stats: CorpusStats, reason: str) -> FilterRecord:
    """Return the description and threshold of a reject reason, which names a filter or a later step."""
    step_description = STEP_REASONS[reason].description if reason in STEP_REASONS else ""
    return stats["filters"].get(reason, {"description": step_description, "threshold": None})


def is_stats_file(path: Path, format_name: str = FORMAT_NAME) -> bool:
    """Whether `path` holds a JSON object with `format_name`, in any version and with any other content."""
    return _parse_stats(path, format_name) is not None


def read_stats(directory: Path) -> CorpusStats:
    """Read and validate the `stats.json` in `directory`. Raise CorpuskitError if it is missing, newer or invalid."""
    if is_stats_file(directory / STATS_NAME, DATASET_FORMAT_NAME):
        name = read_dataset_stats(directory)["configs"][0]
        raise CorpuskitError(f"{directory} has a corpus per language pair: name one, such as {directory / name}")
    return _read_record(directory, FORMAT_NAME, CorpusStats)


def read_dataset_stats(directory: Path) -> DatasetStats:
    """Like `read_stats`, for the root directory of a dataset."""
    return _read_record(directory, DATASET_FORMAT_NAME, DatasetStats)


def write_stats(directory: Path, stats: CorpusStats | DatasetStats) -> None:
    text = json.dumps(stats, indent=1, ensure_ascii=False)
    with replace_atomically(directory / STATS_NAME) as temporary_path:
        temporary_path.write_text(text + "\n", encoding="utf-8", errors="replace")


def _read_record[Record](directory: Path, format_name: str, record_type: type[Record]) -> Record:
    path = directory / STATS_NAME
    stats = _parse_stats(path, format_name)
    if stats is None:
        if path.is_file():
            cause = f"its {STATS_NAME} is damaged or was not written by `corpuskit clean`"
        else:
            cause = f"it has no {STATS_NAME} from `corpuskit clean`" if directory.exists() else "it does not exist"
        raise CorpuskitError(f"{directory} is not a corpus: {cause}")
    if isinstance(version := stats.get("format_version"), int) and version > FORMAT_VERSION:
        raise CorpuskitError(
            f"{directory} has corpus format {version}, and this corpuskit reads up to {FORMAT_VERSION}: upgrade it"
        )
    try:
        msgspec.convert(stats, record_type)
    except msgspec.ValidationError as error:
        raise CorpuskitError(f"{directory} is damaged: its {STATS_NAME} is invalid: {error}") from None
    return cast(Record, stats)  # not the converted copy, which lacks the keys that a later release has added


def _parse_stats(path: Path, format_name: str) -> dict[str, Any] | None:
    try:
        # msgspec's decoder would reject `Infinity`, which is a valid threshold.
        stats = json.loads(path.read_bytes()) if path.is_file() else None
    except OSError, ValueError, RecursionError:
        return None
    return stats if isinstance(stats, dict) and stats.get("format") == format_name else None
