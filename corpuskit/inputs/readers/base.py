"""The interface of a bitext reader."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Protocol

import polars as pl

from corpuskit.errors import InvalidFileError
from corpuskit.inputs.files import InputFile
from corpuskit.text.language_codes import LanguagePair

BATCH_ROWS = 10_000  # rows per frame, for readers that parse one record at a time

type ColumnNames = tuple[str, str]  # of the source and the target: header names or 1-based numbers


def _raise_malformed_record(position: int, description: str) -> None:
    raise InvalidFileError(description)


def _ignore_event(event: object) -> None:
    pass


@dataclass(frozen=True)
class ReadOptions:
    """The user's column selection, and callbacks for the events that the caller can report."""

    columns: ColumnNames | None = None  # None selects the columns by name and content
    on_columns_selected: Callable[[ColumnNames], None] = _ignore_event
    on_sheet_skipped: Callable[[str], None] = _ignore_event
    # Receives the position and a description. If it returns, the reader yields the record as a row without a target.
    on_malformed_record: Callable[[int, str], None] = _raise_malformed_record


STRICT = ReadOptions()  # a malformed record raises InvalidFileError, as a test set requires


class BitextReader(Protocol):
    def __call__(
        self, files: tuple[InputFile, ...], langs: LanguagePair, options: ReadOptions = STRICT
    ) -> Iterator[pl.DataFrame]:
        """Yield frames with `source`, `target`, `position` and any other PAIR_COLUMNS that the format stores.

        The text is decoded but not repaired. A workbook with several sheets adds the column `sheet`.
        """
