"""Language identification of subtitle files, and splitting of bilingual files."""

from collections.abc import Collection
from dataclasses import dataclass
from functools import lru_cache
from itertools import accumulate, compress, pairwise, product

import numpy as np
import polars as pl

from corpuskit.language.identification import (
    are_related_languages,
    get_profile_columns,
    list_known_languages,
    score_sentences,
    score_word_types,
)
from corpuskit.subtitles.cues import Cue
from corpuskit.text.language_codes import is_same_language
from corpuskit.text.tokenization import tokenize_words

_SAMPLE_CUE_COUNT = 80
_MIN_LOG_ODDS = 3.0  # nats; the minimum to assign a line to one of two languages
_EXPECTED_LOG_PRIOR = 6.0  # nats; decides for very short files and closely related languages
_SIMULTANEITY_TOLERANCE_MS = 200
_MIN_SECOND_LANGUAGE_FRACTION = 0.03  # of the sampled words; below it the file is treated as monolingual
_MIN_BILINGUAL_FRACTION = 0.3  # of the cues that contain both languages
# Content overrides a label that names a related language only if many lines contradict it and almost none support it.
_MIN_CONTRADICTING_LINE_COUNT = 5
_MIN_CONTRADICTING_LINE_FRACTION = 0.25
_MAX_SUPPORTING_LINE_RATIO = 0.1


@dataclass(frozen=True)
class LanguagePartition:
    """The cues of a file that are in one language."""

    language: str
    cues: list[Cue]
    second_language: str | None = None  # mixed into `cues`, as in an unfinished translation
    second_language_fraction: float = 0.0  # of the words


def split_by_language(cues: list[Cue], requested: Collection[str], label: str | None = None) -> list[LanguagePartition]:
    """Return one partition, or two if `cues` display two languages simultaneously.

    The `requested` languages and `label`, the file's declared language, get a higher prior. `label` also decides
    between related languages that the profiles cannot distinguish.
    """
    lines = [line for cue in cues[:: len(cues) // _SAMPLE_CUE_COUNT + 1] for line in cue.text.split("\n")]
    scores, word_counts = _score_lines(tuple(lines))
    first, second = _select_language_pair(scores, word_counts, [*requested, *filter(None, [label])])
    log_odds = scores[:, first] - scores[:, second]
    second_fraction = float(
        word_counts[log_odds < -_MIN_LOG_ODDS].sum() / max(word_counts[np.abs(log_odds) > _MIN_LOG_ODDS].sum(), 1)
    )
    detected = [list_known_languages()[first], list_known_languages()[second]]
    languages = [_resolve_related_language(scores, column, label) for column in (first, second)]
    if second_fraction < _MIN_SECOND_LANGUAGE_FRACTION or second in get_profile_columns(detected[0]):
        return [LanguagePartition(languages[0], cues)]

    # The lines of one language scatter over related profiles, or over arbitrary ones if it has no profile.
    is_requested = [any(is_same_language(language, code) for code in requested) for language in languages]
    is_unprofiled = label is not None and not get_profile_columns(label)
    is_confusable = are_related_languages(*detected) or (
        is_unprofiled and all(language == label for language in compress(languages, is_requested))
    )
    if is_confusable and (not all(is_requested) or languages[0] == languages[1]):
        return [LanguagePartition(languages[0], cues)]

    merged_cues = _merge_simultaneous_cues(cues)
    scores, _ = _score_lines(tuple(line for cue in merged_cues for line in cue.text.split("\n")))
    line_log_odds = (scores[:, first] - scores[:, second]).tolist()
    offsets = [0, *accumulate(cue.text.count("\n") + 1 for cue in merged_cues)]
    log_odds_by_cue = [line_log_odds[begin:end] for begin, end in pairwise(offsets)]
    bilingual_mask = [max(odds) > _MIN_LOG_ODDS and min(odds) < -_MIN_LOG_ODDS for odds in log_odds_by_cue]
    order_log_odds = sum(odds[0] - odds[-1] for odds in compress(log_odds_by_cue, bilingual_mask))
    splits = [
        _split_bilingual_cue(cue, odds, is_first_usually_above=order_log_odds >= 0)
        for cue, odds in zip(merged_cues, log_odds_by_cue, strict=True)
    ]
    if sum(bilingual_mask) >= _MIN_BILINGUAL_FRACTION * len(merged_cues):
        partitions = [
            LanguagePartition(language, [split[side] for split in splits if split[side].text])
            for side, language in enumerate(languages)
        ]
        return [partition for partition in partitions if partition.cues]
    if is_confusable:
        return [LanguagePartition(languages[0], cues)]
    # Equal final characters indicate a source line next to its translation. Otherwise the cue is partly translated.
    monolingual_cues = [
        primary if is_bilingual and primary.text[-1:] == secondary.text[-1:] and cue.text.count("- ") != 2 else cue
        for cue, is_bilingual, (primary, secondary) in zip(merged_cues, bilingual_mask, splits, strict=True)
    ]
    kept_cues = cues if monolingual_cues == merged_cues else monolingual_cues
    return [LanguagePartition(languages[0], kept_cues, languages[1], second_fraction)]


@lru_cache(maxsize=2)  # each language pair of a run scores the same lines
def _score_lines(lines: tuple[str, ...]) -> tuple[np.ndarray, np.ndarray]:
    """Return log-likelihoods of shape (lines, languages), and the word count of each line."""
    words = tokenize_words(pl.Series(lines, dtype=pl.String))
    return score_sentences(words, score_word_types(words)), words.lengths


def _resolve_related_language(scores: np.ndarray, column: int, label: str | None) -> str:
    """Return the language of `column` in `scores`, or `label` if it is related and the lines do not contradict it."""
    language = list_known_languages()[column]
    if label is None or not are_related_languages(language, label):
        return language
    if not (label_columns := get_profile_columns(label)):
        return label
    log_odds = scores[:, column] - scores[:, label_columns].max(axis=1)
    contradicting_count, supporting_count = (log_odds > _MIN_LOG_ODDS).sum(), (log_odds < -_MIN_LOG_ODDS).sum()
    min_count = max(_MIN_CONTRADICTING_LINE_COUNT, _MIN_CONTRADICTING_LINE_FRACTION * len(scores))
    is_contradicted = (
        contradicting_count >= min_count and supporting_count <= _MAX_SUPPORTING_LINE_RATIO * contradicting_count
    )
    return language if is_contradicted else label


def _select_language_pair(scores: np.ndarray, word_counts: np.ndarray, expected: Collection[str]) -> tuple[int, int]:
    """Return the two columns of `scores` whose mixture has the highest likelihood, the majority language first."""
    log_priors = np.zeros(scores.shape[1])
    for language in expected:
        log_priors[get_profile_columns(language)] += _EXPECTED_LOG_PRIOR
    votes = np.bincount(scores.argmax(axis=1), word_counts, len(log_priors))
    candidates = np.union1d(np.argsort(-votes, kind="stable")[:5], np.flatnonzero(log_priors))
    candidate_scores = scores[:, candidates]
    totals = (
        np.maximum(candidate_scores[:, :, None], candidate_scores[:, None, :] - _MIN_LOG_ODDS).sum(axis=0)
        + log_priors[candidates, None]
    )
    totals += log_priors[candidates] / 2
    np.fill_diagonal(totals, -np.inf)
    first, second = candidates[list(np.unravel_index(totals.argmax(), totals.shape))].tolist()
    log_odds = scores[:, first] - scores[:, second]
    is_first_majority = word_counts[log_odds > _MIN_LOG_ODDS].sum() >= word_counts[log_odds < -_MIN_LOG_ODDS].sum()
    return (first, second) if is_first_majority else (second, first)


def _merge_simultaneous_cues(cues: list[Cue]) -> list[Cue]:
    """Merge consecutive cues whose start and end times match within `_SIMULTANEITY_TOLERANCE_MS`."""
    groups = [[cues[0]]]
    for cue in cues[1:]:
        first_cue = groups[-1][0]
        difference_ms = max(abs(cue.start_ms - first_cue.start_ms), abs(cue.end_ms - first_cue.end_ms))
        if difference_ms <= _SIMULTANEITY_TOLERANCE_MS:
            groups[-1].append(cue)
        else:
            groups.append([cue])
    return [group[0]._replace(text="\n".join(cue.text for cue in group)) for group in groups]


def _split_bilingual_cue(cue: Cue, line_log_odds: list[float], is_first_usually_above: bool) -> tuple[Cue, Cue]:
    """Split `cue` at a line break into its first-language and second-language lines.

    `line_log_odds` is positive for the first language. Ambiguous lines are assigned so as to balance the line counts.
    """
    lines = cue.text.split("\n")
    cumulative_log_odds = [0, *accumulate(line_log_odds)]

    def score_split(choice: tuple[int, bool]) -> float:
        split_index, is_first_above = choice
        top_log_odds = cumulative_log_odds[split_index]
        log_odds = top_log_odds if is_first_above else cumulative_log_odds[-1] - top_log_odds
        imbalance_penalty = abs(2 * split_index - len(lines)) * _MIN_LOG_ODDS / 3
        return log_odds - imbalance_penalty - (is_first_above != is_first_usually_above) * _MIN_LOG_ODDS

    split_index, is_first_above = max(product(range(len(lines) + 1), (True, False)), key=score_split)
    top, bottom = cue._replace(text="\n".join(lines[:split_index])), cue._replace(text="\n".join(lines[split_index:]))
    return (top, bottom) if is_first_above else (bottom, top)
