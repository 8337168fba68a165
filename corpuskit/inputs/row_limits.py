"""Limits on the number of rows that one file can produce.

A limit on decompressed bytes is insufficient: 80 MB of newlines compress to 12 KB and are 80 million rows.
"""

from collections.abc import Iterable, Iterator
from functools import wraps

import polars as pl

from corpuskit.errors import InvalidFileError
from corpuskit.inputs.files import InputFile
from corpuskit.inputs.readers.base import STRICT, BitextReader, ReadOptions
from corpuskit.text.language_codes import LanguagePair

# Compressed sentences need 10 or more bytes per row.
MAX_ROWS_PER_BYTE = 5
UNCONDITIONAL_ROWS = 200_000
UNCONDITIONAL_BLANK_ROWS = 10_000
# This applies to uncompressed files too. It exceeds the 1,048,576 rows to which Excel can pad a CSV file.
MAX_BLANK_ROWS = 2_000_000
_MAX_BLANK_FRACTION = 0.9
_BLANK_CELL = r"^\s*(?:[\x00-\x7f]{0,2}|[\x80-\u07ff])\s*$"  # at most two bytes, without surrounding whitespace
_UNCOUNTED_ROWS = 300  # a file that is no longer, and within its limit, is not searched for blank rows
_BLANK_COUNT = pl.all_horizontal(pl.col("^(?:source|target|text)$").str.contains(_BLANK_CELL).fill_null(True)).sum()


def limit_rows(frames: Iterable[pl.DataFrame], file: InputFile) -> Iterator[pl.DataFrame]:
    """Yield `frames`, which were read from `file`. Raise InvalidFileError as soon as they exceed a limit."""
    max_rows = max(int(UNCONDITIONAL_ROWS * file.archive_fraction), MAX_ROWS_PER_BYTE * file.stored_size)
    max_blank_rows = max(int(UNCONDITIONAL_BLANK_ROWS * file.archive_fraction), file.stored_size)
    row_count = blank_count = 0
    for frame in frames:
        row_count += len(frame)
        if row_count > min(_UNCOUNTED_ROWS, max_blank_rows):
            blank_count += frame.select(_BLANK_COUNT).item()
        blank_limit = min(max_blank_rows, max(MAX_BLANK_ROWS, int(_MAX_BLANK_FRACTION * row_count)))
        if blank_count > blank_limit:
            raise InvalidFileError(
                f"more than {blank_limit:,} blank or nearly blank rows in {file.stored_size:,} bytes: remove them",
                "too_large",
            )
        if row_count > max_rows:
            raise InvalidFileError(
                f"expands to more than {max_rows:,} rows from {file.stored_size:,} bytes: "
                "if the content is intended, pass it as uncompressed text",
                "too_large",
            )
        yield frame


def apply_row_limits(reader: BitextReader) -> BitextReader:
    """Decorate the reader of a single-file format with `limit_rows`."""

    @wraps(reader)
    def read_with_limits(
        files: tuple[InputFile, ...], langs: LanguagePair, options: ReadOptions = STRICT
    ) -> Iterator[pl.DataFrame]:
        return limit_rows(reader(files, langs, options), files[0])

    return read_with_limits
