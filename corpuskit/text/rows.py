"""Apply a transformation to the few rows of a string column that need it."""

from collections.abc import Callable

import numpy as np
import polars as pl

type ColumnTransform = Callable[[pl.Series], pl.Series]


def map_matching_rows(text: pl.Series, pattern: str, transform: ColumnTransform) -> pl.Series:
    """Return `text` with `transform` applied to the rows that match the polars regex `pattern`.

    `transform` receives the matching rows as one column and returns as many. It is not called if no row matches.
    """
    return map_masked_rows(text, text.str.contains(pattern), transform)


def map_masked_rows(text: pl.Series, mask: pl.Series, transform: ColumnTransform) -> pl.Series:
    """Return `text` with `transform` applied to the rows where the Boolean column `mask` is true."""
    indices = mask.arg_true()
    return text if indices.is_empty() else text.clone().scatter(indices, transform(text.gather(indices)))


def count_by_group(mask: pl.Series | np.ndarray, groups: np.ndarray | None) -> np.ndarray:
    """Count the true rows of `mask` for each index in `groups`, which has one per row. None is a single group."""
    return np.array([mask.sum()]) if groups is None else np.bincount(groups, np.asarray(mask))


def broadcast_to_rows(group_mask: np.ndarray, groups: np.ndarray | None) -> pl.Series:
    """Return the value of each row's group in `group_mask`. The single value for None broadcasts in polars."""
    return pl.Series(group_mask if groups is None else group_mask[groups])


def match_masked_rows(text: pl.Series, mask: pl.Series, pattern: str) -> pl.Series:
    """Return `mask & text.str.contains(pattern)`, without searching the other rows."""
    indices = mask.arg_true()
    return mask if indices.is_empty() else mask.clone().scatter(indices, text.gather(indices).str.contains(pattern))


def vectorize_transform(transform: Callable[[str], str]) -> ColumnTransform:
    """Lift a function of one string to a function of a column without nulls."""
    return lambda text: pl.Series([transform(row) for row in text.to_list()], dtype=pl.String)
