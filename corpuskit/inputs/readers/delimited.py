"""TSV and CSV, with inference of the delimiter and the quoting, and recovery from malformed records."""

import csv
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import lru_cache
from itertools import chain

import numpy as np
import polars as pl
lazy import pyarrow as pa

from corpuskit.errors import InvalidFileError
from corpuskit.file_format import FileFormat, detect_no_signature
from corpuskit.inputs.files import InputFile
from corpuskit.inputs.lines import MAX_LINE_BYTES, add_positions, read_text_blocks, split_lines
from corpuskit.inputs.readers.base import STRICT, ColumnNames, ReadOptions
from corpuskit.inputs.row_limits import apply_row_limits
from corpuskit.inputs.tables import (
    MIN_MODAL_FRACTION,
    SAMPLE_ROWS,
    find_header_index,
    find_modal_width,
    infer_table_layout,
)
from corpuskit.text.language_codes import LanguagePair

_TAB, _TRIPLE_BAR = "\t", " ||| "  # these never occur in a sentence, so they need no quoting and no header
_CSV_DELIMITERS = (";", ",", "|")
_LAYOUT_LINES = 5000  # the columns are selected from a sample of this many lines
_MAX_RECORD_LINES = 200  # a quoted cell that is still open after this many lines is malformed
# The lookbehind follows the opening quote, because a pattern that starts with a literal is searched much faster.
_QUOTED_CELL = re.compile(r'"(?<![^\t\n]")((?:[^"]++|"")*+)"(?=[\t\n])')


@apply_row_limits
def read_delimited(
    files: tuple[InputFile, ...], langs: LanguagePair, options: ReadOptions = STRICT
) -> Iterator[pl.DataFrame]:
    blocks = read_text_blocks(files[0])
    first_block = next(blocks, "")
    delimiter = infer_delimiter(first_block, files[0].suffix, langs, options.columns)
    layout = infer_table_layout(_parse_sample(first_block, delimiter, _LAYOUT_LINES), langs, options.columns)
    options.on_columns_selected(layout.side_names)
    columns = _build_column_expressions(tuple(layout.columns.items()), layout.width, delimiter)
    header_rows = layout.header_rows
    for frame in add_positions(_parse_blocks(chain([first_block], blocks), delimiter, layout.width)):
        frame, header_rows = frame.slice(header_rows), max(header_rows - len(frame), 0)
        for position in frame["position"].filter(frame["is_malformed"]):
            options.on_malformed_record(position, f"row {position} has an unbalanced or unescaped quote")
        yield frame.select(**columns)


@lru_cache(maxsize=64)
def _build_column_expressions(indexes: tuple[tuple[str, int], ...], width: int, delimiter: str) -> dict[str, pl.Expr]:
    cells = pl.col("cells").list
    # With an extra delimiter, the column boundaries are ambiguous. The whole row becomes a source without a target.
    is_ragged = cells.slice(width).list.join("").str.contains(r"\S")
    is_intact = ~is_ragged & ~pl.col("is_malformed")
    columns: dict[str, pl.Expr] = {name: pl.when(is_intact).then(cells.get(i, null_on_oob=True)) for name, i in indexes}
    columns["source"] = pl.when(is_intact).then(columns["source"]).otherwise(cells.join(delimiter))
    return {"position": pl.col("position")} | columns


def infer_delimiter(block: str, suffix: str, langs: LanguagePair, requested: ColumnNames | None) -> str:
    """Return the delimiter that gives `block`, the start of a file, a header or else the most regular column count.

    Raise InvalidFileError if `block` is empty, or has the header of other languages.
    """
    if not block.strip():
        raise InvalidFileError("contains no text", "empty")
    fractions = {}
    for delimiter in (_TAB, _TRIPLE_BAR, *_CSV_DELIMITERS):
        rows = _parse_sample(block, delimiter, SAMPLE_ROWS)
        if find_header_index(rows, langs, requested) is not None:
            return delimiter
        if delimiter not in _CSV_DELIMITERS or suffix in CSV.suffixes + TSV.suffixes:
            fractions[delimiter] = find_modal_width(rows)[1]
        if suffix in CSV.suffixes and delimiter not in block.partition("\n")[0]:
            continue  # it can occur inside quoted cells
        if delimiter not in _CSV_DELIMITERS and fractions[delimiter] >= MIN_MODAL_FRACTION:
            break  # otherwise a sentence such as "English, Vietnamese" would match as a CSV header
    return max(fractions, key=fractions.__getitem__)


def is_table(block: str, langs: LanguagePair, requested: ColumnNames | None) -> bool:
    """Return whether `block`, the start of a file with an unregistered suffix, has a header or regular columns."""
    delimiter = infer_delimiter(block, "", langs, requested)
    rows = _parse_sample(block, delimiter, SAMPLE_ROWS)
    return find_header_index(rows, langs, requested) is not None or find_modal_width(rows)[1] >= MIN_MODAL_FRACTION


def _detect_quoting(block: str, delimiter: str, default: bool) -> bool:
    """Return whether `block` uses CSV quoting, or `default` without evidence. In most TSV files, quotes are text."""
    if delimiter != _TAB:
        return delimiter in _CSV_DELIMITERS
    if '"' not in block:
        return default
    cells = _QUOTED_CELL.findall(block)
    unquoted_text = _QUOTED_CELL.sub("", block)
    # A block can start or end inside a quoted cell.
    if unquoted_text.count('"') > len(cells) // 20 + (2 if default else 0):
        return False
    quotes_all_cells = len(cells) >= 6 and not any(map(str.isalpha, unquoted_text))
    # Excel quotes a cell that contains a comma, even between tabs.
    quotes_commas = len(cells) >= 2 and "," not in unquoted_text and all("," in c and "\t" not in c for c in cells)
    has_escapes = any('""' in cell or ("\n" in cell and "\t" not in cell) for cell in cells)
    return default or quotes_all_cells or quotes_commas or has_escapes


def _parse_sample(block: str, delimiter: str, line_count: int) -> list[list[str]]:
    """Parse the first `line_count` lines of `block`."""
    lines = [line.replace("\r", " ") for line in block.split("\n", line_count)[:-1]]
    if _detect_quoting(block, delimiter, default=False):
        return _parse_csv_records(lines, delimiter, None, is_final=True)[0]
    return [line.split(delimiter) for line in lines]


def _parse_blocks(blocks: Iterable[str], delimiter: str, width: int) -> Iterator[pl.DataFrame]:
    """Yield frames with the list column `cells` and the Boolean column `is_malformed`, one row per record.

    Quoting is detected per block, because the first quote of a TSV file can occur anywhere.
    """
    is_quoted = False
    open_lines: list[str] = []  # the start of a record that continues in the next block
    for block in chain(blocks, [""]):
        is_quoted = bool(open_lines) or _detect_quoting(block, delimiter, is_quoted)
        if is_quoted:
            lines = open_lines + block.replace("\r", " ").split("\n")[:-1]  # the parser rejects a lone CR
            rows, malformed_indexes, open_lines = _parse_csv_records(lines, delimiter, width, is_final=not block)
            cells = pl.Series(pa.array(rows, pa.list_(pa.string())))
        elif block:
            cells, malformed_indexes = split_lines(block).str.split(delimiter), []
        else:
            return
        is_malformed = np.zeros(len(cells), np.bool_)
        is_malformed[malformed_indexes] = True
        yield pl.DataFrame([cells.alias("cells"), pl.Series("is_malformed", is_malformed)])


def _parse_csv_records(
    lines: list[str], delimiter: str, width: int | None, is_final: bool
) -> tuple[list[list[str]], list[int], list[str]]:
    """Return the records in `lines`, the indexes of the malformed ones, and the lines of an incomplete last record.

    A malformed record is its first line as one cell, and parsing resumes at the next line. A multiline record with
    other than `width` cells is malformed too: an unbalanced quote has consumed the following records.
    """
    rows: list[list[str]] = []
    malformed_indexes = []
    start = end = 0  # the line range of the current record

    def generate_lines() -> Iterator[str]:
        nonlocal end
        while end < len(lines) and end - start < _MAX_RECORD_LINES:
            end += 1
            yield lines[end - 1] + "\n"

    with _raise_field_size_limit():
        while start < len(lines):
            try:
                for row in csv.reader(generate_lines(), delimiter=delimiter, strict=True, skipinitialspace=True):
                    if end - start > 1 and width not in (None, len(row)):
                        raise csv.Error
                    rows.append(row)
                    start = end
            except csv.Error:
                if end == len(lines) and not is_final:
                    break
                malformed_indexes.append(len(rows))
                rows.append([lines[start]])
                start = end = start + 1
    return rows, malformed_indexes, lines[start:]


@contextmanager
def _raise_field_size_limit() -> Iterator[None]:
    previous_limit = csv.field_size_limit(MAX_LINE_BYTES)
    try:
        yield
    finally:
        csv.field_size_limit(previous_limit)


TSV = FileFormat("TSV", (".tsv", ".tab"), detect_no_signature, read_delimited)
CSV = FileFormat("CSV", (".csv",), detect_no_signature, read_delimited)
