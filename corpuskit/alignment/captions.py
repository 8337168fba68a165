"""Sentence boundaries for automatic captions, projected from the punctuated side.

Such captions break cues at arbitrary words, so the CRF's links begin and end in mid-sentence. Within each run of links,
Viterbi decoding selects a word boundary for each sentence end of the other side. Its evidence is length and word
matches, and from the previous iteration the time offset and the words that begin and end sentences.
"""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import polars as pl

from corpuskit.alignment.crf import MIN_LINK_POSTERIOR, Links
from corpuskit.alignment.lattice import DocumentSentences
from corpuskit.alignment.word_matches import build_stem_indexes, find_word_matches
from corpuskit.language.lexicon import Lexicon
from corpuskit.subtitles.sentences import BoundaryType
from corpuskit.text.factorize import factorize_strings

_MIN_WORDS_PER_CUE = 3  # fewer indicate a script without word spacing
_SYNC_TOLERANCE_SECONDS = 0.3
_MAX_SYNCHRONOUS_FRACTION = 0.55  # of the sentence ends; with more at cue ends, a person chose the cue boundaries
_MAX_BRIDGED_SEGMENTS = 3  # unlinked segments within a run
_SEARCH_RADIUS_WORDS = 12
_ITERATIONS = 3
_OFFSET_WINDOW_LINKS = 41
# Costs and gains in nats.
_TIME_COST = 2.0  # per log(1 + seconds)
_LENGTH_COST = 1.5
_WORD_MATCH_GAIN = 2.5
_PAUSE_GAIN = 2.0
_OMISSION_COST = 6.0
_BOUNDARY_PRIOR_COUNT = 6


def find_caption_side(source: DocumentSentences, target: DocumentSentences) -> int | None:
    """Return the side whose cues are unpunctuated and unrelated to the other side's sentence ends, if there is one."""
    is_unpunctuated = [(side.sentences["cut"].to_numpy() == BoundaryType.CUE).mean() > 0.5 for side in (source, target)]
    if sum(is_unpunctuated) != 1:
        return None
    side = is_unpunctuated.index(True)
    captions, punctuated = (source, target)[side], (target, source)[side]
    if np.mean([text.count(" ") + 1 for text in captions.texts]) < _MIN_WORDS_PER_CUE:
        return None
    cue_ends = np.sort(captions.end_times)
    first, last = (np.searchsorted(cue_ends, punctuated.end_times + sign * _SYNC_TOLERANCE_SECONDS) for sign in (-1, 1))
    return side if (last > first).mean() < _MAX_SYNCHRONOUS_FRACTION else None


def project_boundaries(
    documents: tuple[DocumentSentences, DocumentSentences],
    side: int,
    links: Links,
    lexicon: Lexicon | None,
) -> tuple[pl.DataFrame, Links]:
    """Return the sentences of `documents[side]`, the captions, with the new boundaries, and the links to them."""
    spans = np.roll(links.spans, 2 - 2 * side, axis=1)  # the punctuated side first
    projector = _Projector(documents[1 - side], documents[side], side, spans, lexicon)
    gaps = (spans[1:, ::2] - spans[:-1, 1::2]).max(axis=1)
    runs = np.split(spans, np.flatnonzero(gaps > _MAX_BRIDGED_SEGMENTS) + 1)
    boundary_gains = np.zeros(len(projector.words.texts) + 1)
    for _ in range(_ITERATIONS):
        word_spans = np.vstack([projector.segment_run(run, boundary_gains) for run in runs])
        boundary_gains = _estimate_boundary_gains(projector.words.texts, word_spans[:, 2:])
        projector.synchronize_times(word_spans)
    boundaries = np.unique([0, len(projector.words.texts), *word_spans[:, 2:].ravel()])
    new_spans = np.hstack([word_spans[:, :2], np.searchsorted(boundaries, word_spans[:, 2:])])
    enclosing = np.searchsorted(spans[:, 0], word_spans[:, 0], "right") - 1
    posteriors = np.where(word_spans[:, 0] < spans[enclosing, 1], links.posteriors[enclosing], MIN_LINK_POSTERIOR)
    sentences = _join_words(documents[side].sentences, projector.words, boundaries)
    return sentences, Links(np.roll(new_spans, 2 - 2 * side, axis=1), posteriors)


@dataclass(frozen=True)
class _Words:
    texts: list[str]
    offsets: np.ndarray  # [cues + 1]: the index of each cue's first word
    character_offsets: np.ndarray  # [words + 1]

    def interpolate_times(self, cue_starts: np.ndarray, cue_ends: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return each word's start and end. Automatic captions stay on screen after the next cue has begun."""
        cue_ends = np.maximum(np.minimum(cue_ends, np.append(cue_starts[1:], np.inf)), cue_starts)
        cues = np.repeat(np.arange(len(cue_starts)), np.diff(self.offsets))
        cue_offsets = self.character_offsets[self.offsets]
        speeds = ((cue_ends - cue_starts) / np.diff(cue_offsets))[cues]
        starts = cue_starts[cues] + (self.character_offsets[:-1] - cue_offsets[cues]) * speeds
        return starts, starts + np.diff(self.character_offsets) * speeds


class _Projector:
    def __init__(
        self,
        punctuated: DocumentSentences,
        captions: DocumentSentences,
        side: int,
        spans: np.ndarray,
        lexicon: Lexicon | None,
    ) -> None:
        cue_words = [text.split(" ") for text in captions.texts]
        texts = [word for words in cue_words for word in words]
        character_offsets = np.cumsum([0, *(len(word) + 1 for word in texts)])
        self.words = _Words(texts, np.cumsum([0, *map(len, cue_words)]), character_offsets)
        starts, ends = self.words.interpolate_times(*_read_times(captions))
        self._word_times = np.append(starts, ends[-1]), np.append(starts[0], ends)  # after and before each boundary
        self._punctuated = punctuated
        self._sentence_times: np.ndarray | None = None  # [2, sentences]: starts and ends on the captions' timeline
        self._sentence_offsets = np.append(0, np.cumsum(punctuated.lengths))
        # A boundary is expected at the same fraction of its link on both sides.
        link_offsets = self._sentence_offsets[spans[:, :2]], character_offsets[self.words.offsets[spans[:, 2:]]]
        self._length_ratio = np.diff(link_offsets[1]).sum() / np.diff(link_offsets[0]).sum()
        expected_offsets = np.interp(self._sentence_offsets, *(offsets.ravel() for offsets in link_offsets))
        self._expected_boundaries = np.searchsorted(character_offsets, expected_offsets)

        sentence_texts, word_texts = punctuated.sentences["text"], pl.Series(texts)
        text_pair = (sentence_texts, word_texts) if side else (word_texts, sentence_texts)
        [(source_index, target_index)] = build_stem_indexes([text_pair], lexicon)
        indexes = (source_index, target_index) if side else (target_index, source_index)
        table = find_word_matches(source_index, target_index, lexicon).to_matrix()
        sentence_stems, word_stems = (index.to_matrix() for index in indexes)
        # A frequent word matches every sentence, so it is weighted by its inverse frequency.
        rarity = np.log1p(0.25 * len(captions.texts) / indexes[1].sentence_frequency).clip(max=3)
        self._stem_matches = (sentence_stems @ (table if side else table.T)).minimum(1).multiply(rarity).tocsr()
        self._word_stems = word_stems

    def synchronize_times(self, word_spans: np.ndarray) -> None:
        """Estimate the time offset as a running median. The time map is too coarse, since these cues have no onsets."""
        times = _read_times(self._punctuated)
        offsets = self._word_times[0][word_spans[:, 2]] - times[0, word_spans[:, 0]]
        medians = pl.Series(offsets).rolling_median(_OFFSET_WINDOW_LINKS, min_samples=1, center=True).to_numpy()
        self._sentence_times = times + np.interp(np.arange(times.shape[1]), word_spans[:, 0], medians)

    def segment_run(self, run: np.ndarray, boundary_gains: np.ndarray) -> np.ndarray:
        """Return [links, 4]: the sentence range and the word range of each link that replaces those of `run`."""
        first, last = run[0, 0], run[-1, 1]
        first_word, last_word = self.words.offsets[[run[0, 2], run[-1, 3]]]
        is_certain = self._punctuated.sentences["cut"].to_numpy()[first : last - 1] <= BoundaryType.TRAIL
        sentence_bounds = [first, *(first + 1 + np.flatnonzero(is_certain)), last]
        candidates, backpointers, scores = [np.array([first_word])], [], np.zeros(1)
        for start, end in pairwise(sentence_bounds):
            window = self._expected_boundaries[end] + np.arange(-_SEARCH_RADIUS_WORDS, _SEARCH_RADIUS_WORDS + 1)
            ends = np.unique(window.clip(first_word, last_word)) if end < last else np.array([last_word])
            totals = scores[:, None] + self._score_segments(start, end, candidates[-1], ends)
            backpointers.append(totals.argmax(axis=0))
            scores = totals.max(axis=0) + boundary_gains[ends]
            candidates.append(ends)
        path = [0]
        for pointers in reversed(backpointers):
            path.append(pointers[path[-1]])
        word_bounds = [ends[index] for ends, index in zip(candidates, reversed(path), strict=True)]
        spans = np.array([sentence_bounds[:-1], sentence_bounds[1:], word_bounds[:-1], word_bounds[1:]]).T
        return spans[spans[:, 2] < spans[:, 3]]

    def _score_segments(self, start: int, end: int, starts: np.ndarray, ends: np.ndarray) -> np.ndarray:
        """Score [starts, ends]: the sentences start:end as the translation of the words between two boundaries."""
        offsets, lowest, highest = self.words.character_offsets, starts[0], max(ends[-1], starts[-1])
        expected_length = (self._sentence_offsets[end] - self._sentence_offsets[start]) * self._length_ratio
        lengths = offsets[ends] - offsets[starts, None]
        scores = -_LENGTH_COST * np.abs(lengths - expected_length) / np.sqrt(np.abs(lengths) + expected_length + 10)
        stem_matches = self._stem_matches[start:end].toarray().max(axis=0)
        match_sums = np.append(0, np.cumsum(self._word_stems[lowest:highest] @ stem_matches))
        scores += _WORD_MATCH_GAIN * (match_sums[(ends - lowest).clip(0)] - match_sums[starts - lowest, None])
        next_starts, previous_ends = self._word_times
        if self._sentence_times is not None:
            start_errors = np.abs(next_starts[starts, None] - self._sentence_times[0, start])
            end_errors = np.abs(previous_ends[ends] - self._sentence_times[1, end - 1])
            scores -= _TIME_COST * (np.log1p(start_errors) + np.log1p(end_errors))
        scores += _PAUSE_GAIN * (next_starts[ends] - previous_ends[ends]).clip(0, 1)
        return np.select([lengths > 0, lengths == 0], [scores, -_OMISSION_COST - np.sqrt(expected_length)], -np.inf)


def _read_times(document: DocumentSentences) -> np.ndarray:
    """Return [2, sentences]: the start and end times in seconds, on the document's own timeline."""
    return np.stack([document.sentences[column].to_numpy() for column in ("start_ms", "end_ms")]) / 1000


def _estimate_boundary_gains(words: list[str], word_spans: np.ndarray) -> np.ndarray:
    """Return [words + 1]: the log odds ratio of a boundary given its two words, from their other occurrences."""
    word_ids, _ = factorize_strings(words)
    gains = np.zeros(len(words) + 1)
    for indexes, adjacent_gains in ((word_spans[:, 0], gains[:-1]), (word_spans[:, 1] - 1, gains[1:])):
        is_edge = np.bincount(indexes, minlength=len(words))
        rate = max(is_edge.mean(), 1e-3)
        edge_counts, counts = np.bincount(word_ids, is_edge)[word_ids] - is_edge, np.bincount(word_ids)[word_ids] - 1
        adjacent_gains += np.log((edge_counts / rate + _BOUNDARY_PRIOR_COUNT) / (counts + _BOUNDARY_PRIOR_COUNT))
    return gains


def _join_words(cues: pl.DataFrame, words: _Words, boundaries: np.ndarray) -> pl.DataFrame:
    starts_ms, ends_ms = words.interpolate_times(cues["start_ms"].to_numpy(), cues["end_ms"].to_numpy())
    return pl.DataFrame(
        {
            "text": [" ".join(words.texts[start:end]) for start, end in pairwise(boundaries)],
            "start_ms": starts_ms[boundaries[:-1]].astype(np.int64),
            "end_ms": np.maximum(ends_ms[boundaries[1:] - 1], starts_ms[boundaries[:-1]]).astype(np.int64),
            "separator": " ",
        }
    )
