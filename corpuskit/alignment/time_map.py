"""The time map between two releases' timelines: a frame rate ratio and a piecewise constant offset.

Peaks of an offset histogram over speech onsets give the candidate offsets. Viterbi decoding then assigns each sentence
one candidate or the null state, by the distance of its start and end to those of the other file. All scores are
log-likelihood ratios against unrelated timing, in nats.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import polars as pl

from corpuskit.jit import jit_compile

_FILM_FPS, _PAL_FPS, _NTSC_FPS = 24000 / 1001, 25, 30000 / 1001
_FRAME_RATE_RATIOS = tuple(
    ratio**sign
    for ratio in (_PAL_FPS / _FILM_FPS, _PAL_FPS / 24, 1.001, _NTSC_FPS / _FILM_FPS, _NTSC_FPS / _PAL_FPS)
    for sign in (1, -1)
)
_BIN_MS = 250
_SEARCH_MARGIN_MS = 20 * 60_000  # around the offsets that align the two files' first onsets, or their last
_MIN_BLOCK_SIZE = 12  # onsets per histogram
_MAX_ONSETS = 1500
_MIN_PAUSE_MS = 700  # an end time that the next start follows sooner carries no independent information

# The timing difference of one event in two files is a mixture of exponentials: (weight, scale in ms).
_JITTER_MIXTURE = ((0.2, 40.0), (0.45, 250.0), (0.35, 1000.0))
_MISSING_EVENT_PROBABILITY = 0.4
_MAX_DRIFT_MS = 1000
_OFFSET_RESOLUTION_MS = 15
# Transition costs in nats. A jump's cost is a correction for the thousands of offsets that were tested.
JUMP_COST, DRIFT_COST, NULL_STATE_COST = 13.0, 5.0, 7.0
# If ratio 1 reaches both values, no other frame rate ratio is tested.
_EARLY_EXIT_COVERAGE, _EARLY_EXIT_NATS_PER_SENTENCE = 0.9, 0.6


@dataclass(frozen=True)
class TimeMap:
    frame_rate_ratio: float
    offsets_ms: np.ndarray  # [source sentences]
    matched_mask: np.ndarray  # [source sentences]: false where Viterbi decoding chose the null state
    log_likelihood_ratio: float
    coverage: float  # the matched fraction of the source or of the target, whichever is greater

    def map_times(self, times_ms: np.ndarray) -> np.ndarray:
        """Map `times_ms` [source sentences] to the target's timeline."""
        return times_ms * self.frame_rate_ratio + self.offsets_ms


@dataclass(frozen=True)
class _Events:
    """Start times or end times that come from cues, as opposed to interpolated ones."""

    sentence_indexes: np.ndarray
    times_ms: np.ndarray  # sorted
    pauses_ms: np.ndarray  # the silence before a start or after an end


class _Timeline(NamedTuple):
    starts: _Events
    ends: _Events


def estimate_time_map(source: pl.DataFrame, target: pl.DataFrame) -> TimeMap:
    """`source` and `target` are from `build_sentences`."""
    source_timeline, target_timeline = _extract_timeline(source), _extract_timeline(target)
    onsets = _select_onsets(source_timeline.starts), _select_onsets(target_timeline.starts)

    def fit_offsets(ratio: float, offsets: np.ndarray) -> TimeMap:
        return _fit_time_map(len(source), source_timeline, target_timeline, ratio, offsets)

    time_map = fit_offsets(1.0, _find_candidate_offsets(*onsets, 1.0)[0])
    early_exit_score = _EARLY_EXIT_NATS_PER_SENTENCE * min(len(source), len(target))
    if time_map.coverage >= _EARLY_EXIT_COVERAGE and time_map.log_likelihood_ratio >= early_exit_score:
        return time_map
    candidates = [(*_find_candidate_offsets(*onsets, ratio), ratio) for ratio in _FRAME_RATE_RATIOS]
    candidates.sort(key=lambda candidate: -candidate[1])
    time_maps = [time_map, *(fit_offsets(ratio, offsets) for offsets, _, ratio in candidates[:2])]
    return max(time_maps, key=lambda candidate: candidate.log_likelihood_ratio)


def decode_offset_states(
    emissions: np.ndarray, offsets_ms: np.ndarray, initial_scores: np.ndarray
) -> tuple[np.ndarray, float]:
    """Return the Viterbi path [sentences] and its score, for `emissions` [sentences, states].

    There is a state for each of the sorted `offsets_ms`, followed by the null state. A transition costs NULL_STATE_COST
    into the null state, DRIFT_COST between offsets within 1 s, and JUMP_COST otherwise.
    """
    drift_ranges = np.searchsorted(offsets_ms, [offsets_ms - _MAX_DRIFT_MS, offsets_ms + _MAX_DRIFT_MS])
    path_scores, states = initial_scores.copy(), np.empty(len(emissions), np.int64)
    _run_viterbi(
        np.ascontiguousarray(emissions), drift_ranges, path_scores, np.empty(emissions.shape, np.int32), states
    )
    return states, float(path_scores.max())


def _extract_timeline(sentences: pl.DataFrame) -> _Timeline:
    starts, ends = sentences["start_ms"].to_numpy(), sentences["end_ms"].to_numpy()
    pauses = np.concatenate([[10_000], np.maximum(starts[1:] - ends[:-1], 0), [10_000]])
    # The first start and the last end are always events, so that neither list is empty.
    indexes = np.arange(len(sentences))
    start_mask = sentences["timed_start"].to_numpy() | (indexes == 0)
    end_mask = (sentences["timed_end"].to_numpy() & (pauses[1:] > _MIN_PAUSE_MS)) | (indexes == indexes[-1])

    def select_events(times: np.ndarray, mask: np.ndarray, adjacent_pauses: np.ndarray) -> _Events:
        unique_times, first_indexes = np.unique(times[mask], return_index=True)
        selected = np.flatnonzero(mask)[first_indexes]
        return _Events(selected, unique_times.astype(np.float64), adjacent_pauses[selected])

    return _Timeline(select_events(starts, start_mask, pauses[:-1]), select_events(ends, end_mask, pauses[1:]))


def _select_onsets(starts: _Events) -> _Events:
    """Keep the starts after the longest pauses, which independently timed files share; more if pauses are rare."""
    onset_count = min(max(len(starts.times_ms) // 4, 120), _MAX_ONSETS)
    if (starts.pauses_ms > _MIN_PAUSE_MS / 2).sum() < onset_count / 4:
        onset_count = _MAX_ONSETS
    selected = np.sort(np.argsort(-starts.pauses_ms, kind="stable")[:onset_count])
    return _Events(starts.sentence_indexes[selected], starts.times_ms[selected], starts.pauses_ms[selected])


def _find_candidate_offsets(source: _Events, target: _Events, frame_rate_ratio: float) -> tuple[np.ndarray, float]:
    """Return the sorted peak offsets of the histograms over blocks of source onsets, and the summed peak heights."""
    source_times, target_times = source.times_ms * frame_rate_ratio, target.times_ms
    edge_offsets = (target_times[0] - source_times[0], target_times[-1] - source_times[-1])
    min_offset = max(min(edge_offsets) - _SEARCH_MARGIN_MS, target_times[0] - source_times[-1]) - 2 * _BIN_MS
    max_offset = min(max(edge_offsets) + _SEARCH_MARGIN_MS, target_times[-1] - source_times[0]) + 2 * _BIN_MS
    column_ranges = (
        np.searchsorted(target_times, source_times + min_offset, "right"),
        np.searchsorted(target_times, source_times + max_offset),
    )
    log_pauses = np.log1p(source.pauses_ms / 500), np.log1p(target.pauses_ms / 500)
    histogram = np.empty(max(int((max_offset - min_offset) / _BIN_MS) + 2, 3))
    near_peak = np.empty(len(source_times) * len(target_times))
    arguments = source_times, target_times, *log_pauses, *column_ranges, min_offset, histogram, near_peak

    peak_offsets, peak_sum = [0.0], 0.0
    block_size = _MIN_BLOCK_SIZE
    while True:
        for start in range(0, len(source_times), block_size):
            height, count = _find_histogram_peak(start, min(start + block_size, len(source_times)), *arguments)
            if count:
                peak_offsets.append(np.sort(near_peak[:count])[count // 2])
                peak_sum += height * (block_size > _MIN_BLOCK_SIZE or len(source_times) <= _MIN_BLOCK_SIZE)
        if block_size >= len(source_times):
            break
        block_size *= 3
    candidates = np.array(peak_offsets[::-1])
    return candidates[np.unique(np.round(candidates / 100), return_index=True)[1]], peak_sum


def _find_nearest_events(times: np.ndarray, event_times: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the signed distance from each time to the nearest event, and the length of the enclosing interval."""
    padded = np.concatenate([[-1e12], event_times, [1e12]])
    next_indexes = np.searchsorted(padded, times)
    to_previous, to_next = padded[next_indexes - 1] - times, padded[next_indexes] - times
    residuals = np.where(to_next < -to_previous, to_next, to_previous)
    return residuals.astype(np.float32), (to_next - to_previous).astype(np.float32)


def _score_events(times: np.ndarray, event_times: np.ndarray) -> np.ndarray:
    """Return the log-likelihood ratio of each time: jitter around an event, against uniform within its interval."""
    residuals, intervals = _find_nearest_events(times, event_times)
    distance, radius = np.minimum(np.abs(residuals), 3000), np.minimum(intervals, 12_000) / 2
    density = sum(weight / scale * np.exp(-distance / scale) for weight, scale in _JITTER_MIXTURE)
    normalizer = sum(weight * -np.expm1(-radius / scale) for weight, scale in _JITTER_MIXTURE)
    return np.log(_MISSING_EVENT_PROBABILITY + (1 - _MISSING_EVENT_PROBABILITY) * density * radius / normalizer)


def _fit_time_map(
    sentence_count: int, source: _Timeline, target: _Timeline, frame_rate_ratio: float, offsets: np.ndarray
) -> TimeMap:
    """Assign one of `offsets` to each source sentence, then refine it by the running median of the residuals."""
    null_state = len(offsets)
    emissions = np.zeros((null_state + 1, sentence_count))
    for source_events, target_events in zip(source, target, strict=True):
        mapped_times = source_events.times_ms * frame_rate_ratio + offsets[:, None]
        emissions[:null_state, source_events.sentence_indexes] += _score_events(mapped_times, target_events.times_ms)
    # The identity map has a high prior, so that a few cues suffice to match two files of one release. Other offsets
    # share a uniform prior over the offsets at which the files overlap, which are fewer for short files.
    offset_range_ms = sum(side.ends.times_ms[-1] - side.starts.times_ms[0] for side in (source, target))
    entry_cost = min(np.log(max(offset_range_ms, 60_000) / _OFFSET_RESOLUTION_MS), JUMP_COST)
    initial_scores = np.append(np.where((np.abs(offsets) < 300) & (frame_rate_ratio == 1), -1, -entry_cost), 0.0)
    states, log_likelihood_ratio = decode_offset_states(emissions.T, offsets, initial_scores)

    matched_mask = states != null_state
    if not matched_mask.any():
        return TimeMap(1.0, np.zeros(sentence_count), matched_mask, 0.0, 0.0)
    indexes, matched_indexes = np.arange(sentence_count), np.flatnonzero(matched_mask)
    nearest_ranks = np.rint(np.interp(indexes, matched_indexes, np.arange(len(matched_indexes)))).astype(np.int64)
    sentence_offsets = offsets[states[matched_indexes[nearest_ranks]]]

    start_indexes = source.starts.sentence_indexes
    mapped_starts = source.starts.times_ms * frame_rate_ratio + sentence_offsets[start_indexes]
    residuals, _ = _find_nearest_events(mapped_starts, target.starts.times_ms)
    is_matched = matched_mask[start_indexes]
    if (is_inlier := (np.abs(residuals) < _MAX_DRIFT_MS) & is_matched).any():
        drift = _compute_running_median(residuals[is_inlier], 10)
        sentence_offsets += np.interp(indexes, start_indexes[is_inlier], drift)
    # Target events between two consecutive matched source events count as covered.
    event_counts = np.diff(np.searchsorted(target.starts.times_ms, mapped_starts)).clip(0, 8)
    target_coverage = (event_counts[is_matched[1:] & is_matched[:-1]].sum() + 1) / len(target.starts.times_ms)
    coverage = min(max(float(matched_mask.mean()), float(target_coverage)), 1.0)
    return TimeMap(frame_rate_ratio, sentence_offsets, matched_mask, log_likelihood_ratio, coverage)


def _compute_running_median(values: np.ndarray, radius: int) -> np.ndarray:
    windows = np.lib.stride_tricks.sliding_window_view(np.pad(values, radius, "reflect"), 2 * radius + 1)
    return np.sort(windows, axis=1)[:, radius]


@jit_compile(error_model="numpy")
def _find_histogram_peak(
    start: int,
    end: int,
    source_times: np.ndarray,
    target_times: np.ndarray,
    source_log_pauses: np.ndarray,
    target_log_pauses: np.ndarray,
    min_columns: np.ndarray,
    max_columns: np.ndarray,
    min_offset: float,
    histogram: np.ndarray,
    near_peak: np.ndarray,
) -> tuple[float, int]:
    """Find the peak of the smoothed offset histogram of the source onsets start:end, weighted by similar pauses.

    Returns its height, and the number of offsets near it, which are written to `near_peak`.
    """
    histogram.fill(0)
    last_bin = 2
    for row in range(start, end):
        for column in range(min_columns[row], max_columns[row]):
            index = int((target_times[column] - source_times[row] - min_offset) / _BIN_MS)
            source_pause, target_pause = source_log_pauses[row], target_log_pauses[column]
            difference = source_pause - target_pause
            histogram[index] += (0.5 + min(source_pause, target_pause, 2.0)) / (1 + 2 * difference * difference)
            last_bin = max(last_bin, index)
    height, peak = 0.0, 0
    one = np.uint64(1)  # unsigned indexes need no check for negative values
    for center in range(one, np.uint64(last_bin)):
        smoothed = histogram[center - one] + 1.5 * histogram[center] + histogram[center + one]
        if smoothed > height:
            height, peak = smoothed, int(np.int64(center))
    count = 0
    for row in range(start, end):
        min_time = source_times[row] + min_offset + (peak - 2) * _BIN_MS  # with a margin for rounding
        for column in range(max(np.searchsorted(target_times, min_time), min_columns[row]), max_columns[row]):
            offset = target_times[column] - source_times[row]
            distance = int((offset - min_offset) / _BIN_MS) - peak
            if distance > 1:
                break
            if distance >= -1:
                near_peak[count] = offset
                count += 1
    return height, count


@jit_compile()
def _run_viterbi(
    emissions: np.ndarray,
    drift_ranges: np.ndarray,
    path_scores: np.ndarray,
    backpointers: np.ndarray,
    states: np.ndarray,
) -> None:
    """Fill `states`. `path_scores` [states] holds the initial scores on entry and the final scores on return."""
    null_state = len(path_scores) - 1
    previous_scores = np.empty(null_state + 1)
    best_state = null_state
    for sentence in range(len(emissions) + 1):
        for state in range(null_state + 1):
            previous_scores[state] = path_scores[state]
            if path_scores[state] > path_scores[best_state]:
                best_state = state
        if sentence == len(emissions):
            break
        for state in range(null_state + 1):
            backpointer = best_state
            score = previous_scores[best_state] - (NULL_STATE_COST if state == null_state else JUMP_COST)
            if previous_scores[state] >= score:
                backpointer, score = state, previous_scores[state]
            if state < null_state:
                for neighbor in range(drift_ranges[0, state], drift_ranges[1, state]):
                    if previous_scores[neighbor] - DRIFT_COST > score:
                        backpointer, score = neighbor, previous_scores[neighbor] - DRIFT_COST
            backpointers[sentence, state] = backpointer
            path_scores[state] = score + emissions[sentence, state]
    for sentence in range(len(emissions) - 1, -1, -1):
        states[sentence] = best_state
        best_state = backpointers[sentence, best_state]
