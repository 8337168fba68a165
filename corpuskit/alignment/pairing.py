"""File pairing (document alignment): match each source track with the target track that translates it.

File names and fingerprints only generate candidates. Each candidate is scored on its timing and text, and a greedy
bipartite matching selects among the confident ones. The matching is over spans of sentences, so a track can have
several partners if they translate different spans of it, as the parts (CD1, CD2) of a film do.
"""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Mapping
from dataclasses import dataclass
from itertools import pairwise, product
from typing import NamedTuple, Protocol

import polars as pl

from corpuskit.alignment.aligner import MIN_CONFIDENCE, DocumentAligner, Span
from corpuskit.alignment.fingerprints import retrieve_candidates
from corpuskit.alignment.tracks import StoredTrack
from corpuskit.corpus.schema import RejectedFile
from corpuskit.errors import CorpuskitError
from corpuskit.subtitles.track import SOURCE, TARGET
from corpuskit.text.language_codes import LanguagePair

_MAX_CANDIDATES_PER_NAME = 64
_MAX_EXHAUSTIVE_CANDIDATES = 400  # for comparing all remaining tracks with each other
_MAX_RETRIEVAL_ROUNDS = 6
_MAX_PART_OVERLAP = 0.5  # of the shorter span; two spans that overlap more are alternatives, not parts
_MAX_PART_FRACTION = 0.85  # of a track's sentences; a shorter partner may be one of several parts
_MAX_SHORT_PART_SENTENCES = 100

type Edge = tuple[int, int]  # the indexes of a source track and a target track


@dataclass(frozen=True)
class TrackPair:
    source: StoredTrack
    target: StoredTrack
    is_confirmed: bool  # if false, only paths or fingerprints suggest it, and it is scored again with the lexicon
    is_pinned: bool = False
    # The sentences to align, for a track that has several partners. None selects all.
    source_span: Span | None = None
    target_span: Span | None = None


class CandidateScore(NamedTuple):
    confidence: float
    priority: float  # orders the confident candidates in the greedy matching
    spans: tuple[Span, Span]  # the sentences of the source and of the target that correspond


class PairingBackend(Protocol):
    """Runs the expensive steps of file pairing, so that the caller controls parallelism and caching."""

    def score_candidates(self, candidates: list[tuple[StoredTrack, StoredTrack]]) -> list[CandidateScore]:
        """Apply `score_candidate` to each item."""

    def compute_fingerprints(self, tracks: dict[int, StoredTrack]) -> pl.DataFrame:
        """Return the rows of `compute_fingerprint` for all `tracks`, with their key as `track`, and their `side`."""


def score_candidate(source: StoredTrack, target: StoredTrack) -> CandidateScore:
    """The priority is the expected pair count, reduced for tracks that are mislabeled or partly in another language."""
    source_sentences, target_sentences = source.load_sentences(), target.load_sentences()
    aligner = DocumentAligner(source_sentences, target_sentences, None, (source.load_vectors(), target.load_vectors()))
    spans = aligner.estimate_shared_spans()
    # The time map pays for each transition into and out of the source's matched span, which a short part cannot
    # offset. With the part as the source, there are no such transitions.
    is_short_part = len(target_sentences) < min(_MAX_PART_FRACTION * len(source_sentences), _MAX_SHORT_PART_SENTENCES)
    if source.is_timed and is_short_part and aligner.timing_confidence < MIN_CONFIDENCE:
        reverse_aligner = DocumentAligner(target_sentences, source_sentences, None)
        if reverse_aligner.timing_confidence >= MIN_CONFIDENCE:
            aligner, spans = reverse_aligner, reverse_aligner.estimate_shared_spans()[::-1]
    priority = aligner.estimate_pair_count() / (1 + source.is_mislabeled + target.is_mislabeled)
    return CandidateScore(aligner.confidence, priority / (1 + bool(source.warning) + bool(target.warning)), spans)


def pair_tracks(
    tracks: list[StoredTrack], pins: Mapping[str, str], langs: LanguagePair, backend: PairingBackend
) -> tuple[list[TrackPair], list[RejectedFile]]:
    """Return the pairs, in source order, and the unpaired files. `pins` maps source documents to target documents."""
    pairs = _resolve_pins(tracks, pins, langs)
    pinned_paths = {track.path for pair in pairs for track in (pair.source, pair.target)}
    tracks = [track for track in tracks if track.path not in pinned_paths]
    graph = _CandidateGraph(tracks, backend)
    name_edges = graph.find_name_candidates()
    graph.score_edges(name_edges)
    graph.search_by_fingerprint()

    edges = graph.match_greedily()
    spans = graph.partition_tracks(edges)
    for edge in edges:
        source_span, target_span = (spans.get((edge, side)) for side in (SOURCE, TARGET))
        pairs.append(TrackPair(tracks[edge[SOURCE]], tracks[edge[TARGET]], True, False, source_span, target_span))
    partners = {index: partner for edge in reversed(edges) for index, partner in (edge, edge[::-1])}
    displaced = graph.find_displaced_tracks(partners)
    name_edges.sort(key=lambda edge: -graph.scores[edge].confidence)
    for edge in [*name_edges, *graph.find_directory_candidates(), *graph.closest_edges]:
        if not any(index in partners or index in displaced for index in edge):
            pairs.append(TrackPair(tracks[edge[SOURCE]], tracks[edge[TARGET]], False))
            partners.update([edge, edge[::-1]])

    rejected = []
    for index, track in enumerate(tracks):
        if index in partners:
            continue
        reason, detail = "no_partner", f"no file in {langs[1 - track.side]} matches it in {track.evidence}"
        if index in displaced:
            counterpart, selected = (tracks[i].file.document for i in (displaced[index], partners[displaced[index]]))
            reason, detail = "second_best", f"{selected} is a better match for {counterpart}"
        if track.is_mislabeled and track.side == SOURCE:
            reason, detail = "untranslated", f"is labeled {langs.target}, but its text is in {langs.source}"
        rejected.append(RejectedFile(track.file.document, reason, detail))
    return sorted(pairs, key=lambda pair: (pair.source.file.document, pair.source_span or Span(0, 0))), rejected


class _CandidateGraph:
    """A bipartite graph of source and target tracks, whose edges are scored on demand."""

    def __init__(self, tracks: list[StoredTrack], backend: PairingBackend) -> None:
        self.scores: dict[Edge, CandidateScore] = {}
        self.closest_edges: list[Edge] = []  # between documents without timing that are each other's top candidate
        self._tracks = tracks
        self._backend = backend
        # Tracks with a `work` from a crawl manifest are paired only within that work.
        self._searchable = [index for index, track in enumerate(tracks) if not track.file.work]

    def find_name_candidates(self) -> list[Edge]:
        """Return the edges within each crawled work, or each combination of directory and title."""
        groups = self._group_by_side(
            (index, track.file.work or (track.labels.directory, track.labels.title))
            for index, track in enumerate(self._tracks)
        )
        return [
            edge
            for sources, targets in groups
            if len(sources) * len(targets) <= _MAX_CANDIDATES_PER_NAME
            for edge in product(sources, targets)
        ]

    def find_directory_candidates(self) -> list[Edge]:
        """Return an edge for each directory with exactly one unmatched source and one unmatched target."""
        unmatched = self._filter_unmatched(self._searchable)
        groups = self._group_by_side((index, self._tracks[index].labels.directory) for index in unmatched)
        return [(sources[0], targets[0]) for sources, targets in groups if len(sources) == len(targets) == 1]

    def score_edges(self, edges: Iterable[Edge]) -> None:
        new_edges = sorted(set(edges) - self.scores.keys())
        candidates = [(self._tracks[source], self._tracks[target]) for source, target in new_edges]
        self.scores.update(zip(new_edges, self._backend.score_candidates(candidates), strict=True))

    def search_by_fingerprint(self) -> None:
        """Retrieve and score candidates for the tracks that have no confident edge, or only one for a part."""
        unmatched = self._filter_unmatched(self._searchable)
        if not self._filter_incomplete(self._searchable):
            return
        if len({self._tracks[index].side for index in self._searchable}) < 2:
            return
        fingerprints = self._backend.compute_fingerprints({index: self._tracks[index] for index in self._searchable})
        keys_by_side = [fingerprints.filter(side=side) for side in (SOURCE, TARGET)]
        if not self._tracks[0].is_timed:  # a short document has too few anchors for a confident edge
            is_closest = pl.all_horizontal(pl.col("source", "target").is_first_distinct())
            self.closest_edges = retrieve_candidates(*keys_by_side).filter(is_closest).select("source", "target").rows()
        for _ in range(_MAX_RETRIEVAL_ROUNDS):
            # Removing the matched tracks makes the remaining keys rarer, and so more discriminative.
            candidates = retrieve_candidates(*(keys.filter(pl.col("track").is_in(unmatched)) for keys in keys_by_side))
            previous_count = len(unmatched)
            for rank in sorted(candidates["rank"].unique()):
                self._score_retrieved(candidates.filter(rank=rank), unmatched, require_both=True)
                unmatched = self._filter_unmatched(unmatched)
            if len(unmatched) in (0, previous_count):
                break
        # A remaining track may be another release, possibly a better one, of a work that is already matched.
        self._score_retrieved(retrieve_candidates(*keys_by_side), unmatched, require_both=False)
        self._score_exhaustively(self._filter_unmatched(unmatched))
        # The missing parts of an incomplete track are among the unmatched tracks, or among other incomplete ones.
        incomplete = self._filter_incomplete(self._searchable)
        candidates = retrieve_candidates(*(keys.filter(pl.col("track").is_in(incomplete)) for keys in keys_by_side))
        self._score_retrieved(candidates, incomplete, require_both=True)
        self._score_exhaustively(self._filter_incomplete(incomplete))

    def match_greedily(self) -> list[Edge]:
        """Select confident edges in order of priority.

        An edge is skipped if one of its spans corresponds to a selected span, so that each work is used only once.
        """
        incident_edges = self._group_by_track(self._list_confident_edges())
        selected: list[Edge] = []
        selected_spans: dict[int, list[Span]] = defaultdict(list)
        for edge in sorted(self._list_confident_edges(), key=lambda edge: (-self.scores[edge].priority, edge)):
            is_used = any(
                _are_alternatives(self.scores[neighbor].spans[1 - side], span)
                for side, index in enumerate(edge)
                for neighbor in incident_edges[index]
                if _are_alternatives(self.scores[neighbor].spans[side], self.scores[edge].spans[side])
                for span in selected_spans[neighbor[1 - side]]
            )
            if not is_used:
                selected.append(edge)
                for index, span in zip(edge, self.scores[edge].spans, strict=True):
                    selected_spans[index].append(span)
        return selected

    def partition_tracks(self, edges: list[Edge]) -> dict[tuple[Edge, int], Span]:
        """Divide each track that has several of `edges` among them. The result's keys are an edge and a side.

        Sentences between two estimated spans go to both edges, and sentences within both go to the first.
        """
        partition = {}
        for index, track_edges in self._group_by_track(edges).items():
            if len(track_edges) < 2:
                continue
            track = self._tracks[index]
            spans, ordered_edges = zip(*sorted((self.scores[e].spans[track.side], e) for e in track_edges), strict=True)
            starts = [0, *(span.end for span in spans[:-1])]
            ends = [*(max(span.end, following.start) for span, following in pairwise(spans)), track.sentence_count]
            for edge, start, end in zip(ordered_edges, starts, ends, strict=True):
                partition[edge, track.side] = Span(start, end)
        return partition

    def find_displaced_tracks(self, partners: dict[int, int]) -> dict[int, int]:
        """Map each track outside `partners` to a track in `partners` with which it has a confident edge."""
        return {
            index: neighbor
            for edge in sorted(self._list_confident_edges())
            for index, neighbor in (edge, edge[::-1])
            if index not in partners and neighbor in partners
        }

    def _list_confident_edges(self) -> list[Edge]:
        return [edge for edge, score in self.scores.items() if score.confidence >= MIN_CONFIDENCE]

    def _filter_unmatched(self, indexes: list[int]) -> list[int]:
        """Keep the tracks that have no confident edge."""
        matched = {index for edge in self._list_confident_edges() for index in edge}
        return [index for index in indexes if index not in matched]

    def _filter_incomplete(self, indexes: list[int]) -> list[int]:
        """Keep the tracks of which the confident edges together span less than _MAX_PART_FRACTION."""
        incident_edges = self._group_by_track(self._list_confident_edges())
        incomplete = []
        for index in indexes:
            track, covered_count, covered_end = self._tracks[index], 0, 0
            for span in sorted(self.scores[edge].spans[track.side] for edge in incident_edges[index]):
                covered_count += max(span.end - max(span.start, covered_end), 0)
                covered_end = max(covered_end, span.end)
            if covered_count < _MAX_PART_FRACTION * track.sentence_count:
                incomplete.append(index)
        return incomplete

    @staticmethod
    def _group_by_track(edges: list[Edge]) -> dict[int, list[Edge]]:
        incident_edges = defaultdict(list)
        for edge in edges:
            for index in edge:
                incident_edges[index].append(edge)
        return incident_edges

    def _group_by_side(self, keyed_indexes: Iterable[tuple[int, Hashable]]) -> list[tuple[list[int], list[int]]]:
        """Return the source indexes and the target indexes for each distinct key."""
        groups: dict[Hashable, tuple[list[int], list[int]]] = defaultdict(lambda: ([], []))
        for index, key in keyed_indexes:
            groups[key][self._tracks[index].side].append(index)
        return list(groups.values())

    def _score_retrieved(self, candidates: pl.DataFrame, unmatched: list[int], require_both: bool) -> None:
        is_unmatched = pl.col("source", "target").is_in(unmatched)
        selected = candidates.filter((pl.all_horizontal if require_both else pl.any_horizontal)(is_unmatched))
        self.score_edges(selected.select("source", "target").iter_rows())

    def _score_exhaustively(self, indexes: list[int]) -> None:
        for sources, targets in self._group_by_side((index, None) for index in indexes):
            if len(sources) * len(targets) <= _MAX_EXHAUSTIVE_CANDIDATES:
                self.score_edges(product(sources, targets))


def _are_alternatives(first: Span, second: Span) -> bool:
    """Return whether two spans of one track overlap too much to be consecutive parts. An empty span overlaps all."""
    overlap = max(min(first.end, second.end) - max(first.start, second.start), 0)
    return overlap >= _MAX_PART_OVERLAP * min(first.length, second.length)


def _resolve_pins(tracks: list[StoredTrack], pins: Mapping[str, str], langs: LanguagePair) -> list[TrackPair]:
    by_document = {(track.file.document, track.side): track for track in tracks}
    for documents in pins.items():
        for side, document in enumerate(documents):
            if (document, side) not in by_document:
                raise CorpuskitError(f"cannot pin {document}: the input has no such file in {langs[side]}")
    return [
        TrackPair(by_document[source, SOURCE], by_document[target, TARGET], is_confirmed=True, is_pinned=True)
        for source, target in pins.items()
    ]
