"""The file pairing step: runs the comparisons of `alignment.pairing` as cached tasks."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import polars as pl

from corpuskit.alignment.fingerprints import compute_fingerprint, compute_neighbor_keys
from corpuskit.alignment.pairing import CandidateScore, score_candidate
from corpuskit.alignment.tracks import StoredTrack
from corpuskit.pipeline.cache import StepCache, batch_by_size
from corpuskit.subtitles.track import SOURCE

_COMPARISON_BATCH_SENTENCES = 100_000
_FINGERPRINT_BATCH_SENTENCES = 400_000
_TRACK_OVERHEAD_SENTENCES = 400  # the fixed cost of processing a track, in sentences
_FINGERPRINTS_FILE = "fingerprints.parquet"


@dataclass(frozen=True)
class CachedPairingBackend:
    """A `PairingBackend` that runs on the workers of `cache`."""

    cache: StepCache

    def score_candidates(self, candidates: list[tuple[StoredTrack, StoredTrack]]) -> list[CandidateScore]:
        jobs = list(batch_by_size(candidates, lambda tracks: _estimate_cost(tracks[0]), _COMPARISON_BATCH_SENTENCES))
        results = self.cache.map_cached("Pairing files", _compare_batch, jobs)
        return [score for _, scores in results for score in scores]

    def compute_fingerprints(self, tracks: dict[int, StoredTrack]) -> pl.DataFrame:
        jobs = list(batch_by_size(tracks.items(), lambda item: _estimate_cost(item[1]), _FINGERPRINT_BATCH_SENTENCES))
        results = self.cache.map_cached("Fingerprinting files", _fingerprint_batch, jobs)
        fingerprints = pl.read_parquet([directory / _FINGERPRINTS_FILE for directory, _ in results], glob=False)
        vectors = [
            track.vectors.load_sentence_vectors(0, track.sentence_count).mean(axis=0)
            for track in tracks.values()
            if track.vectors
        ]
        if not vectors:
            return fingerprints
        return pl.concat([fingerprints, compute_neighbor_keys(np.array(vectors), _tabulate_tracks(tracks.items()))])


def _tabulate_tracks(tracks: Iterable[tuple[int, StoredTrack]]) -> pl.DataFrame:
    rows = [(index, track.side) for index, track in tracks]
    return pl.DataFrame(rows, {"track": pl.Int32, "side": pl.Int8}, orient="row")


def _estimate_cost(track: StoredTrack) -> int:
    return track.sentence_count + _TRACK_OVERHEAD_SENTENCES


def _compare_batch(job: tuple[tuple[StoredTrack, StoredTrack], ...], directory: Path) -> list[CandidateScore]:
    return [score_candidate(source, target) for source, target in job]


def _fingerprint_batch(job: tuple[tuple[int, StoredTrack], ...], directory: Path) -> None:
    fingerprints = [compute_fingerprint(track.load_sentences(), track.labels, track.side == SOURCE) for _, track in job]
    rows = [row for row, fingerprint in enumerate(fingerprints) for _ in range(len(fingerprint))]
    pl.concat(fingerprints).hstack(_tabulate_tracks(job)[rows]).write_parquet(directory / _FINGERPRINTS_FILE)
