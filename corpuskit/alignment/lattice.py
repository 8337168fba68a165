"""The banded alignment lattice, with per-sentence attributes and the lexical similarity of sentence pairs."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import polars as pl

from corpuskit.alignment.vectors import DocumentVectors
from corpuskit.alignment.word_matches import WordMatches
from corpuskit.jit import jit_compile
from corpuskit.subtitles.sentences import BoundaryType

BAND_MARGIN = 8  # sentences outside the band that a link may span

# Columns of a sentence table, which has a row per sentence.
START = 0  # seconds, on the target's timeline
END = 1
START_ESTIMATED = 2  # 1 if the time is interpolated within a cue
END_ESTIMATED = 3
TIMING_RELIABLE = 4  # 1 if the time features apply; source only
END_MARK = 5  # a value of _END_MARKS, or 0
BOUNDARY = 6  # a BoundaryType
LOG_PAUSE = 7  # log(1 + seconds until the next sentence)
LOG_FIRST_CLAUSE_LENGTH = 8
LOG_LAST_CLAUSE_LENGTH = 9
PREFIX_REPEATED = 10  # 1 if the next sentence starts with the same characters
LOG_COUNT_RATIO = 11  # log(sentences of this document / sentences of the other)
# These columns are prefix sums over the preceding sentences, so the table has one extra row.
LENGTH_SUM = 12  # characters
MAX_SIMILARITY_SUM = 13  # the similarity that the words would reach if all were matched
STOP_SUM = 14  # unambiguous sentence boundaries
COMMA_SUM = 15

QUESTION_MARK = 1
_END_MARKS = dict.fromkeys("?？؟", QUESTION_MARK) | dict.fromkeys("!！", 2) | dict.fromkeys(("…", "..", "-", "—"), 3)


@dataclass(frozen=True)
class DocumentSentences:
    sentences: pl.DataFrame  # see `build_sentences` and `build_prose_sentences`
    start_times: np.ndarray  # seconds, on the target's timeline; 0 without timing
    end_times: np.ndarray
    lengths: np.ndarray  # characters
    vectors: DocumentVectors | None

    @cached_property
    def texts(self) -> list[str]:
        return self.sentences["text"].to_list()


class AlignmentLattice(NamedTuple):
    """Node (i, j) follows i source and j target sentences. Row i has the nodes min_columns[i] to max_columns[i]."""

    source_table: np.ndarray  # [sentences + 1, columns]
    target_table: np.ndarray
    min_columns: np.ndarray  # [rows]
    max_columns: np.ndarray  # [rows], inclusive
    row_offsets: np.ndarray  # [rows + 1]: node (i, j) has the index row_offsets[i] + j - min_columns[i]
    similarity: np.ndarray  # of sentences i and j, at the index of node (i, j) + (2 * i + 1) * BAND_MARGIN

    @property
    def node_count(self) -> int:
        return self.row_offsets[-1]

    def get_node_coordinates(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the row and the column of each node."""
        rows = np.repeat(np.arange(len(self.min_columns)), np.diff(self.row_offsets))
        return rows, np.arange(len(rows)) - self.row_offsets[rows] + self.min_columns[rows]


def build_lattice(
    source: DocumentSentences,
    target: DocumentSentences,
    length_ratio: float,
    timing_reliable_mask: np.ndarray,
    band: tuple[np.ndarray, np.ndarray],
    matches: WordMatches,
) -> AlignmentLattice:
    """`length_ratio` is target characters per source character.

    `band` has the minimum and maximum column of each row. It is widened until it contains a complete path.
    """
    last_column = len(target.texts)
    min_columns = np.minimum.accumulate(np.clip(band[0], 0, last_column)[::-1])[::-1].copy()
    min_columns[0] = 0
    max_columns = np.maximum.accumulate(np.clip(band[1], 0, last_column))
    max_columns = np.maximum(max_columns, np.append(min_columns[1:], last_column))
    row_offsets = np.append(0, np.cumsum(max_columns - min_columns + 1))

    # The shorter side is scaled up, so that the length features have the same unit in every language pair.
    source_table = _build_sentence_table(source, target, max(length_ratio, 1))
    target_table = _build_sentence_table(target, source, max(1 / length_ratio, 1))
    source_table[:-1, TIMING_RELIABLE] = timing_reliable_mask
    # Each match score is weighted by an inverse document frequency, with sentences as documents.
    relative_frequency = np.maximum(
        matches.source.sentence_frequency[matches.source_ids] / len(source_table),
        matches.target.sentence_frequency[matches.target_ids] / len(target_table),
    )
    match_weights = matches.scores * np.log1p(0.25 / np.maximum(relative_frequency, 0.005))
    for table, index, stem_ids in (
        (source_table, matches.source, matches.source_ids),
        (target_table, matches.target, matches.target_ids),
    ):
        max_weights = np.zeros(index.stem_count)
        np.maximum.at(max_weights, stem_ids, match_weights)
        max_similarity = np.bincount(index.sentence_ids, max_weights[index.stem_ids], index.sentence_count)
        table[1:, MAX_SIMILARITY_SUM] = np.cumsum(max_similarity)
    similarity = np.zeros(row_offsets[-1] + 2 * BAND_MARGIN * len(source_table))
    match_offsets = np.searchsorted(matches.source_ids, np.arange(matches.source.stem_count + 1))
    _compute_similarity(
        matches.source.stem_ids, matches.source.offsets, matches.target.stem_ids, matches.target.offsets,
        match_offsets, matches.target_ids, match_weights, min_columns, max_columns,
        np.zeros(matches.target.stem_count), similarity,
    )  # fmt: skip
    return AlignmentLattice(source_table, target_table, min_columns, max_columns, row_offsets, similarity)


def _build_sentence_table(document: DocumentSentences, other: DocumentSentences, length_scale: float) -> np.ndarray:
    table = np.zeros((len(document.texts) + 1, COMMA_SUM + 1))
    rows, prefix_sums = table[:-1], table[1:]
    rows[:, START], rows[:, END] = document.start_times, document.end_times
    if "timed_start" in document.sentences:
        rows[:, START_ESTIMATED] = ~document.sentences["timed_start"].to_numpy()
        rows[:, END_ESTIMATED] = ~document.sentences["timed_end"].to_numpy()
    rows[:, BOUNDARY] = document.sentences["cut"].to_numpy()
    suffixes = [text.rstrip("\"'”’» 」")[-2:] for text in document.texts]
    rows[:, END_MARK] = [_END_MARKS.get(suffix[-1:]) or _END_MARKS.get(suffix, 0) for suffix in suffixes]
    rows[:-1, LOG_PAUSE] = np.log1p(np.maximum(document.start_times[1:] - document.end_times[:-1], 0))
    prefixes = np.array(document.texts, "U4")
    rows[:-1, PREFIX_REPEATED] = prefixes[:-1] == prefixes[1:]
    rows[:, LOG_COUNT_RATIO] = np.clip(np.log(len(document.texts) / len(other.texts)), -0.3, 0.3)
    first_lengths, last_lengths, prefix_sums[:, COMMA_SUM] = _measure_clauses(document)
    rows[:, LOG_FIRST_CLAUSE_LENGTH] = np.log(first_lengths * length_scale + 6)
    rows[:, LOG_LAST_CLAUSE_LENGTH] = np.log(last_lengths * length_scale + 6)
    prefix_sums[:, LENGTH_SUM] = np.cumsum(document.lengths * length_scale)
    prefix_sums[:, STOP_SUM] = np.cumsum(rows[:, BOUNDARY] <= BoundaryType.STOP)
    return table


def _measure_clauses(document: DocumentSentences) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the lengths of each sentence's first and last clause, and the number of commas up to its end."""
    characters = np.frombuffer(("\n".join(document.texts) + "\n").encode("utf-32-le"), np.uint32)
    is_spaced_comma = (characters[:-1] == ord(",")) & (characters[1:] == ord(" "))
    commas = np.flatnonzero(is_spaced_comma | (characters[:-1] == ord("，")) | (characters[:-1] == ord("、")))
    ends = np.cumsum(document.lengths) - 1
    starts, comma_sums = ends + 1 - document.lengths, np.searchsorted(commas, ends)
    first_ends = np.minimum(np.append(commas, len(characters))[np.searchsorted(commas, starts)], ends)
    last_starts = np.maximum(np.append(0, commas + 1 + is_spaced_comma[commas])[comma_sums], starts)
    return first_ends - starts, ends - last_starts, comma_sums


@jit_compile()
def _compute_similarity(
    source_stem_ids: np.ndarray,
    source_offsets: np.ndarray,
    target_stem_ids: np.ndarray,
    target_offsets: np.ndarray,
    match_offsets: np.ndarray,
    match_target_ids: np.ndarray,
    match_weights: np.ndarray,
    min_columns: np.ndarray,
    max_columns: np.ndarray,
    stem_weights: np.ndarray,
    similarity: np.ndarray,
) -> None:
    """Fill `similarity` with the sum, over a target sentence's stems, of their best match in a source sentence.

    `stem_weights` [target stems] is a zeroed scratch buffer.
    """
    cell = 0
    for i in range(len(source_offsets) - 1):
        for entry in range(source_offsets[i], source_offsets[i + 1]):
            for match in range(match_offsets[source_stem_ids[entry]], match_offsets[source_stem_ids[entry] + 1]):
                stem_weights[match_target_ids[match]] = max(stem_weights[match_target_ids[match]], match_weights[match])
        for j in range(min_columns[i] - BAND_MARGIN, max_columns[i] + BAND_MARGIN + 1):
            if 0 <= j < len(target_offsets) - 1:
                for entry in range(target_offsets[j], target_offsets[j + 1]):
                    similarity[cell] += stem_weights[target_stem_ids[entry]]
            cell += 1
        for entry in range(source_offsets[i], source_offsets[i + 1]):
            for match in range(match_offsets[source_stem_ids[entry]], match_offsets[source_stem_ids[entry] + 1]):
                stem_weights[match_target_ids[match]] = 0
