"""Synthetic negative examples for the adequacy classifier."""

import numpy as np
import polars as pl

from corpuskit.filters.batch import Batch
from corpuskit.language.lexicon import assign_folds
from corpuskit.text.language_codes import uses_word_spacing

_MIN_TRUNCATED_CHARACTERS = 25
_FINAL_STOP_DROPOUT_PERIOD = 16
_NEARBY_QUANTILE = 0.15


def draw_unrelated_rows(pairs: Batch, max_count: int) -> list[tuple[np.ndarray, np.ndarray]]:
    """Return source rows and target rows for three classes of misaligned pairs, with at most `max_count` in each.

    In the first the targets have about the right length, like the errors of an aligner. In the second they come from
    nearby lines, so that topic and names may agree. In the third they are random. Both rows are in one fold, so the
    lexicon has seen neither.
    """
    random = np.random.default_rng(0)
    lexicon = pairs.state.lexicon
    groups = assign_folds(pairs.source.words) % (lexicon.group_count if lexicon else 1)
    log_lengths = np.log(pairs.target.character_counts) + 0.05 * random.normal(size=len(pairs))
    input_order = pairs.pairs["input_order"].to_numpy().astype(np.int64)
    offsets = range(1, min(max_count // len(pairs), len(pairs) // 4) + 2)
    classes = []
    for key in (log_lengths, input_order, random.random(len(pairs))):
        order = np.lexsort((key, groups))
        rows = np.concatenate([[order[:-offset], order[offset:]] for offset in offsets], axis=1)
        rows = rows[:, groups[rows[0]] == groups[rows[1]]]
        if key is input_order:
            distances = input_order[rows[1]] - input_order[rows[0]]
            rows = rows[:, distances <= np.quantile(distances, _NEARBY_QUANTILE)]
        rows = np.concatenate([rows, rows[::-1]], axis=1)  # in one direction only, the target would always be longer
        source_rows, target_rows = random.permutation(rows, axis=1)[:, :max_count]
        classes.append((source_rows, target_rows))
    return classes


def truncate_side(pairs: pl.DataFrame, side: str, language: str, max_count: int) -> pl.DataFrame:
    """Return up to `max_count` of `pairs` with the column `side` cut to its first clause or its first 25 to 60%."""
    random, text = np.random.default_rng(0), pl.col(side)
    min_length = _MIN_TRUNCATED_CHARACTERS / (1 if uses_word_spacing(language) else 3)
    pairs = pairs.filter(text.str.len_chars() >= min_length).head(max_count)
    kept_fraction = pl.lit(pl.Series(random.uniform(0.25, 0.6, len(pairs))))
    prefix = text.str.head((text.str.len_chars() * kept_fraction).cast(pl.Int64) + 2)
    prefix = prefix.str.replace(r" \S*$", "") if uses_word_spacing(language) else prefix
    first_clause = text.str.extract(r"^(.{12,}?)[,;，、].{12}")
    is_short_clause = first_clause.str.len_chars() < 0.65 * text.str.len_chars()
    uses_clause = pl.Series(random.random(len(pairs)) < 0.4)
    prefix = pl.coalesce(pl.when(uses_clause, is_short_clause).then(first_clause), prefix)
    # A translator who omits the rest still ends the sentence.
    final_mark = pl.when(pl.Series(random.random(len(pairs)) < 0.25)).then(text.str.extract(r"([.!?。！？])$"))
    return pairs.with_columns((prefix + final_mark.fill_null("")).alias(side))


def apply_final_period_dropout(pairs: pl.DataFrame) -> pl.DataFrame:
    """Augment true pairs. If all of them ended in a stop, a missing stop would be learned as proof of truncation."""
    phase = pl.int_range(pl.len()) % _FINAL_STOP_DROPOUT_PERIOD
    return pairs.with_columns(
        pl.when(phase == index).then(pl.col(side).str.replace(r"(.)[.。]$", "$1")).otherwise(side).alias(side)
        for index, side in enumerate(("source", "target"))
    )
