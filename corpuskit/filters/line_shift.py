"""The `slipped` filter: runs of lines in which one side of a bitext is shifted against the other."""

import numpy as np
import polars as pl

from corpuskit.corpus.schema import DocumentKind
from corpuskit.filters.batch import Batch, Filter

_SHIFTS = np.array([shift * sign for shift in range(1, 9) for sign in (1, -1)])
_WINDOW_LINES = 15
_MAX_LENGTH_ERROR = 0.7  # the absolute log length ratio is clipped to this
_MAX_ALIGNED_ERROR = 0.24  # the mean error of aligned lines is lower
_MIN_REPORTED_LINES = 8


def score_line_shift(batch: Batch) -> np.ndarray:
    return batch.get_or_compute(_find_best_shifts)[0]


def describe_line_shifts(batch: Batch) -> list[str]:
    gains, shifts = batch.get_or_compute(_find_best_shifts)
    is_shifted = pl.col("gain") > SLIPPED.threshold
    lines = batch.pairs.select("document", "position", gain=gains, shift=shifts).with_row_index().filter(is_shifted)
    # The score is noisy within a run, so short gaps are merged.
    starts_run = (pl.col("index").diff() > 4 * _WINDOW_LINES) | (pl.col("document") != pl.col("document").shift())
    runs = (
        lines.group_by(starts_run.fill_null(True).cum_sum(), maintain_order=True)
        .agg(
            pl.first("document"),
            first=pl.first("position"),
            last=pl.last("position"),
            shift=pl.col("shift").mode().min(),
        )
        .filter(pl.col("last") - pl.col("first") >= _MIN_REPORTED_LINES)
    )
    return [
        f"{document}: source and target are offset from about line {first} to {last}. "
        f"There, a line's translation is {abs(shift)} {'later' if shift > 0 else 'earlier'} "
        f"in the {batch.langs.target} file."
        for _, document, first, last, shift in runs.iter_rows()
    ]


def _find_best_shifts(batch: Batch) -> tuple[np.ndarray, np.ndarray]:
    """Return each line's best relative reduction in windowed length error, and the target shift that gives it."""
    gains, shifts = np.zeros(len(batch), np.float32), np.zeros(len(batch), np.int64)
    if len(batch) < 2 * _WINDOW_LINES or (batch.pairs["kind"] == DocumentKind.SUBTITLES).all():
        return gains, shifts
    source, target = (
        np.log(batch.source.character_counts * batch.state.length_ratio + 8),
        np.log(batch.target.character_counts + 8),
    )

    half_window = _WINDOW_LINES // 2
    rows = np.arange(len(batch))
    window_sizes = np.minimum(rows, half_window) + np.minimum(rows[::-1], half_window) + 1

    def compute_mean_errors(shift: int) -> np.ndarray:
        errors = np.minimum(np.abs(np.roll(target, -shift) - source), _MAX_LENGTH_ERROR)
        sums = np.cumsum(np.pad(errors, (half_window + 1, half_window)), dtype=np.float64)
        return ((sums[_WINDOW_LINES:] - sums[:-_WINDOW_LINES]) / window_sizes).astype(np.float32)

    unshifted = compute_mean_errors(0)
    for shift in _SHIFTS.tolist():
        shifted = compute_mean_errors(shift)
        gain = np.where(shifted < _MAX_ALIGNED_ERROR, 1 - (shifted + 0.05) / (unshifted + 0.05), 0)
        shifts[gain > gains] = shift
        gains = np.maximum(gains, gain)
    return gains, shifts


SLIPPED = Filter(
    "slipped", score_line_shift, 0.45, "How much better the lengths of nearby lines agree with one side shifted."
)
