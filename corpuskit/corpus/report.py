"""`report.html`: a self-contained page of bounded size that summarizes the kept and rejected files and pairs."""

import base64
import hashlib
import json
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import NamedTuple

import jinja2
import numpy as np
import polars as pl

from corpuskit.corpus.read import open_corpus
from corpuskit.corpus.schema import DOCUMENTS_NAME, STEP_REASONS, PathPoint, RejectedFile, TimeMapPoint
from corpuskit.corpus.stats import CorpusStats, PairCounts, describe_reason
from corpuskit.text.language_codes import LanguagePair

_MAX_DOCUMENTS = 2000
_MAX_REJECTED_FILES = 500
_MAX_LIST_LENGTH = 50  # of notes, and of sources
_EXAMPLES_PER_REASON = 8
_MAX_SAMPLE_PAIRS = 20_000  # of kept pairs, and again of rejected pairs
_MAX_SAMPLE_SHARDS = 4

_BIN_COUNT = 40
_SPARKLINE_WIDTH, _SPARKLINE_HEIGHT, _MAX_SPARKLINE_POINTS = 120, 24, 24
_TEMPLATE_DIRECTORY = Path(__file__).with_name("templates")
_FILTER_STAGE = "After filters"


@dataclass(frozen=True)
class _Example:
    source: str
    target: str
    document: str
    position: int
    start_ms: int | None
    score: float | None
    reason: str  # empty for a kept pair
    reason_score: float | None  # the score of the filter that `reason` names


@dataclass(frozen=True)
class _Sample:
    pairs: pl.DataFrame  # `score`, and the lengths of `source` and `target` in characters
    population_size: int
    examples: dict[str, list[_Example]]  # by reason


class _FunnelStage(NamedTuple):
    label: str
    remaining_count: int
    rejected_count: int


@dataclass(frozen=True)
class _ReasonSummary:
    name: str
    pair_count: int
    description: str
    threshold: float | None


@dataclass(frozen=True)
class _Histogram:
    title: str
    unit: str
    ticks: list[str]
    bins: list[tuple[int, int]]  # the kept and the rejected count

    @property
    def max_count(self) -> int:
        return max(1, *map(sum, self.bins))


@dataclass(frozen=True)
class _Sparkline:
    points: str  # the attribute of an SVG polyline
    label: str
    max_deviation: float  # from the reference line; the column is sorted by it


def write_report(directory: Path) -> None:
    """Write `report.html` in the corpus `directory`, from the other files there. The output is deterministic."""
    corpus = open_corpus(directory)
    stats, langs = corpus.stats, corpus.langs
    kept = _sample_shards([path for paths in corpus.shards.values() for path in paths], langs, stats["pairs"]["kept"])
    rejected_shards = sorted((directory / "rejected").glob("pairs-*.parquet"))
    rejected = _sample_shards(rejected_shards, langs, sum(stats["pairs"]["rejected"].values()))
    documents = _read_optional_table(directory / DOCUMENTS_NAME)
    rejected_files = _read_optional_table(directory / "rejected" / "files.parquet")
    script = (_TEMPLATE_DIRECTORY / "report.js").read_text(encoding="utf-8")
    page = _load_template().render(
        stats=stats,
        langs=langs,
        settings={name: json.dumps(value, ensure_ascii=False) for name, value in stats["settings"].items()},
        funnel=_build_funnel(stats["pairs"]),
        reasons=_summarize_reasons(stats),
        kept=kept,
        rejected=rejected,
        histograms=_build_histograms(kept, rejected, langs),
        documents=_select_documents(documents).to_dicts(),
        has_alignments=not documents.is_empty() and documents["method"].is_not_null().any(),
        document_count=len(documents),
        rejected_files=_select_rejected_files(rejected_files),
        rejected_file_count=len(rejected_files),
        max_list_length=_MAX_LIST_LENGTH,
        style=(_TEMPLATE_DIRECTORY / "report.css").read_text(encoding="utf-8"),
        script=script,
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    )
    (directory / "report.html").write_text(page, encoding="utf-8", errors="replace", newline="\n")


@cache
def _load_template() -> jinja2.Template:
    environment = jinja2.Environment(autoescape=True, trim_blocks=True, lstrip_blocks=True, optimized=False)
    environment.filters.update(
        format_count="{:,}".format,
        format_percentage=_format_percentage,
        format_timestamp=_format_timestamp,
        format_filter_score=_format_filter_score,
        truncate_middle=_truncate_middle,
        build_sparkline=_build_sparkline,
        plot_path=_plot_path,
    )
    return environment.from_string((_TEMPLATE_DIRECTORY / "report.html").read_text(encoding="utf-8"))


def _format_percentage(numerator: float, denominator: float = 1) -> str:
    percent = 100 * numerator / denominator if denominator else 0
    return "<0.1%" if 0 < percent < 0.1 else ">99.9%" if 99.9 < percent < 100 else f"{percent:.1f}%"


def _format_filter_score(score: float, threshold: float) -> str:
    """Round `score` to 2 decimals, or to as many more as it takes to differ visibly from `threshold`."""
    decimals = next((count for count in range(2, 8) if round(score, count) > threshold), 2)
    return f"{round(score, decimals):.10g}"


def _format_timestamp(milliseconds: int) -> str:
    minutes, seconds = divmod(max(milliseconds, 0) // 1000, 60)
    return f"{minutes // 60}:{minutes % 60:02}:{seconds:02}"


def _truncate_middle(text: str | None, max_length: int = 400) -> str:
    """Keep both ends of `text`: paths differ there, and a truncated translation shows there."""
    text = text or ""
    return text if len(text) <= max_length else f"{text[: max_length // 2]} […] {text[-max_length // 2 :]}"


def _read_optional_table(path: Path) -> pl.DataFrame:
    return pl.read_parquet(path, glob=False) if path.exists() else pl.DataFrame()


def _build_funnel(counts: PairCounts) -> list[_FunnelStage]:
    """List the stages that rejected any pairs, in pipeline order."""
    rejected_counts = dict.fromkeys([_FILTER_STAGE, *(step.stage for step in STEP_REASONS.values())], 0)
    for reason, count in counts["rejected"].items():
        rejected_counts[STEP_REASONS[reason].stage if reason in STEP_REASONS else _FILTER_STAGE] += count
    remaining = counts["found"]
    return [
        _FunnelStage(stage, remaining := remaining - count, count) for stage, count in rejected_counts.items() if count
    ]


def _summarize_reasons(stats: CorpusStats) -> list[_ReasonSummary]:
    """List the reject reasons by descending pair count."""
    return [
        _ReasonSummary(name, count, record["description"], record["threshold"])
        for name, count in sorted(stats["pairs"]["rejected"].items(), key=lambda item: (-item[1], item[0]))
        if count and (record := describe_reason(stats, name))
    ]


def _sample_shards(shards: Sequence[Path], langs: LanguagePair, population_size: int) -> _Sample:
    """Take a systematic sample of rows from a systematic sample of `shards`, and examples of every reason."""
    scans = [pl.scan_parquet(path, glob=False) for path in shards]
    scans = [scan if "reason" in scan.collect_schema() else scan.with_columns(reason=pl.lit("")) for scan in scans]
    reason_counts = pl.collect_all(scan.group_by("reason").len() for scan in scans)
    row_counts = np.array([counts["len"].sum() for counts in reason_counts], np.int64)
    # Weighted by row count, so that a small validation shard is selected less often than a large training shard.
    row_offsets = (np.arange(_MAX_SAMPLE_SHARDS) + 0.5) * row_counts.sum() / _MAX_SAMPLE_SHARDS
    sampled_indexes = set(
        np.flatnonzero(row_counts)
        if len(shards) <= _MAX_SAMPLE_SHARDS
        else row_counts.cumsum().searchsorted(row_offsets)
    )
    stride = -(-int(row_counts[list(sampled_indexes)].sum()) // _MAX_SAMPLE_PAIRS)
    covered_reasons = {reason for index in sampled_indexes for reason in reason_counts[index]["reason"]}

    translation = pl.col("translation").struct
    sides = [translation.field(langs.source).alias("source"), translation.field(langs.target).alias("target")]
    samples = [pl.DataFrame(schema=dict.fromkeys(("score", "source", "target"), pl.Float64))]
    candidates: dict[str, list[_Example]] = {}
    for index, scan in enumerate(scans):
        if index not in sampled_indexes and covered_reasons.issuperset(reason_counts[index]["reason"]):
            continue
        covered_reasons.update(reason_counts[index]["reason"])
        reason_score = _select_reason_score(scan.collect_schema(), reason_counts[index]["reason"])
        rows = scan.select(*sides, "document", "position", "start_ms", "score", "reason", reason_score).collect()
        for row in _sample_per_reason(rows, _EXAMPLES_PER_REASON).iter_rows(named=True):
            candidates.setdefault(row["reason"], []).append(_Example(**row))
        if index in sampled_indexes:
            lengths = pl.col("source", "target").str.len_chars()
            samples.append(rows.gather_every(stride).select("score", lengths).cast(pl.Float64))
    examples = {reason: _thin_examples(reason_examples) for reason, reason_examples in candidates.items()}
    return _Sample(pl.concat(samples), population_size, examples)


def _select_reason_score(schema: pl.Schema, reasons: pl.Series) -> pl.Expr:
    """A corpus of release 0.1.0 has no `reason_score`, and has a column per filter only with `--keep-scores`."""
    if "reason_score" in schema:
        return pl.col("reason_score")
    scores = (pl.when(pl.col("reason") == name).then(pl.col(name)) for name in reasons if name in schema)
    return pl.coalesce(*scores, pl.lit(None, pl.Float32)).alias("reason_score")


def _sample_per_reason(rows: pl.DataFrame, max_count: int) -> pl.DataFrame:
    """Select at most `max_count` evenly spaced rows of each reason."""
    phase = pl.int_range(pl.len()).cast(pl.Int64) * max_count % pl.len()
    return rows.filter(phase.over("reason") < max_count)


def _thin_examples(examples: list[_Example]) -> list[_Example]:
    indexes = {rank * len(examples) // _EXAMPLES_PER_REASON for rank in range(_EXAMPLES_PER_REASON)}
    return [examples[index] for index in sorted(indexes)]


def _build_histograms(kept: _Sample, rejected: _Sample, langs: LanguagePair) -> list[_Histogram]:
    lengths = pl.concat([sample.pairs[side] for sample in (kept, rejected) for side in ("source", "target")])
    # A multiple of _BIN_COUNT, so that every bin covers the same number of integers.
    max_length = _BIN_COUNT * int((lengths.quantile(0.99) or 0) // _BIN_COUNT + 1)
    length_ticks = [*(str(max_length * quarter // 4) for quarter in range(4)), f"{max_length}+"]
    log_ratio = (pl.col("target").clip(1) / pl.col("source").clip(1)).log(2)
    ratio_unit = f"{langs.target} to {langs.source}, in characters"
    specifications = [
        ("Pair score", "probability of a full translation", pl.col("score"), (0, 1), ["0", "0.25", "0.5", "0.75", "1"]),
        ("Length ratio", ratio_unit, log_ratio, (-2, 2), ["¼", "½", "1", "2", "4"]),
        (f"Length, {langs.source}", "characters", pl.col("source"), (0, max_length), length_ticks),
        (f"Length, {langs.target}", "characters", pl.col("target"), (0, max_length), length_ticks),
    ]
    histograms = []
    for title, unit, values, value_range, ticks in specifications:
        counts = (_estimate_bin_counts(sample, values, value_range) for sample in (kept, rejected))
        histograms.append(_Histogram(title, unit, ticks, list(zip(*counts, strict=True))))
    return histograms


def _estimate_bin_counts(sample: _Sample, values: pl.Expr, value_range: tuple[float, float]) -> list[int]:
    """Scale the histogram of `values` in `sample` to its population. Values are clipped to `value_range`."""
    observations = sample.pairs.select(values).to_series().drop_nulls().drop_nans().to_numpy()
    counts = np.histogram(observations.clip(*value_range), _BIN_COUNT, value_range)[0]
    return np.rint(counts * sample.population_size / max(len(sample.pairs), 1)).astype(int).tolist()


def _select_documents(documents: pl.DataFrame) -> pl.DataFrame:
    """Add `kept_fraction`, and select the _MAX_DOCUMENTS rows where it is lowest, which most need review."""
    if documents.is_empty():
        return documents
    name_columns = ["document", "target_document"]
    documents = documents.with_columns(kept_fraction=pl.col("kept") / pl.col("pairs").clip(1))
    return documents.sort("kept_fraction", *name_columns).head(_MAX_DOCUMENTS).sort(name_columns)


def _build_sparkline(time_map: list[TimeMapPoint]) -> _Sparkline:
    """Plot target time minus source time against source time: a constant is an offset, and a slope is a drift."""
    times_ms = [point["source_ms"] for point in time_map]
    offsets = [(point["target_ms"] - point["source_ms"]) / 1000 for point in time_map]  # seconds
    min_offset, max_offset = min(offsets), max(offsets)
    y_limit = max(-min_offset, max_offset, 2.0)  # seconds; the minimum keeps jitter flat
    ranks = range(_MAX_SPARKLINE_POINTS)
    indexes = sorted({round(rank * (len(time_map) - 1) / (_MAX_SPARKLINE_POINTS - 1)) for rank in ranks})
    duration_ms = max(times_ms[-1] - times_ms[0], 1)
    points = [
        (
            (times_ms[index] - times_ms[0]) / duration_ms * _SPARKLINE_WIDTH,
            (1 - offsets[index] / y_limit) * _SPARKLINE_HEIGHT / 2,
        )
        for index in indexes
    ]
    if len(points) == 1:
        points.append((_SPARKLINE_WIDTH, points[0][1]))
    is_constant = max_offset - min_offset < 0.1
    return _Sparkline(
        " ".join(f"{x:.0f},{y:.0f}" for x, y in points),
        f"{min_offset:+z.1f} s" if is_constant else f"{min_offset:+z.1f} to {max_offset:+z.1f} s",
        max(-min_offset, max_offset),
    )


def _plot_path(path: list[PathPoint]) -> _Sparkline:
    """Plot target sentences against source sentences: a flat or a vertical step is text that one side lacks."""
    source_count, target_count = path[-1]["source"], path[-1]["target"]
    fractions = [(point["source"] / max(source_count, 1), point["target"] / max(target_count, 1)) for point in path]
    return _Sparkline(
        " ".join(f"{x * _SPARKLINE_WIDTH:.1f},{(1 - y) * _SPARKLINE_HEIGHT:.1f}" for x, y in fractions),
        f"{source_count:,} : {target_count:,} sentences",
        max(abs(x - y) for x, y in fractions),
    )


def _select_rejected_files(files: pl.DataFrame) -> list[RejectedFile]:
    """Select _MAX_REJECTED_FILES rows, round-robin over reasons, so that a common reason does not hide a rare one."""
    if files.is_empty():
        return []
    interleaved = files.sort("document").sort(pl.int_range(pl.len()).over("reason"), "reason")
    return [RejectedFile(**row) for row in interleaved.head(_MAX_REJECTED_FILES).sort("reason", "document").to_dicts()]
