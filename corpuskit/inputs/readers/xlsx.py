"""Excel workbooks. Each visible sheet is a separate table."""

import io
import re
import zipfile
from collections.abc import Iterator

import numpy as np
import polars as pl
lazy import fastexcel

from corpuskit.errors import InvalidFileError
from corpuskit.file_format import FileFormat, detect_no_signature
from corpuskit.inputs.files import InputFile, compute_decompression_limit, convert_read_errors
from corpuskit.inputs.readers.base import STRICT, ReadOptions
from corpuskit.inputs.row_limits import apply_row_limits
from corpuskit.inputs.tables import TableLayout, infer_table_layout
from corpuskit.text.language_codes import LanguagePair

MAX_WORKBOOK_BYTES = 512 << 20  # decompressed; the parser loads a sheet into memory
MAX_SHEET_CELLS = 20_000_000  # in the bounding box of the values, which the parser allocates densely
_LAYOUT_ROWS = 2000
_OLE_SIGNATURE = b"\xd0\xcf\x11\xe0"

# Each pattern allows a namespace prefix. A self-closing cell has only a style, so it is not allocated.
_ROW_TAG = re.compile(rb"<(?:\w++:)?row\b([^<>]*+)(?<!/)>")
_CELL_TAG = re.compile(rb"<(?:\w++:)?c(\s[^<>]*+)?(?<!/)>")
_CELL_REFERENCE = r"""\br\s*=\s*["']([A-Za-z]*)([0-9]+)"""
_INTEGER_VALUE = re.compile(rb"<(?:\w++:)?v\b[^<>]*+>\s*+0*(\d{1,9})\s*+<")
_SHARED_STRING_TAG = re.compile(rb"<(?:\w++:)?si\b")


@apply_row_limits
def read_xlsx(
    files: tuple[InputFile, ...], langs: LanguagePair, options: ReadOptions = STRICT
) -> Iterator[pl.DataFrame]:
    """Read each visible sheet that contains a bitext. `position` is the row number in the sheet."""
    tables: dict[str, pl.DataFrame] = {}
    errors: dict[str, InvalidFileError] = {}
    for name, cells in _load_sheets(files[0]):
        try:
            layout = infer_table_layout(cells.drop("position").head(_LAYOUT_ROWS).rows(), langs, options.columns)
        except InvalidFileError as error:
            errors[name] = error
        else:
            options.on_columns_selected(layout.side_names)
            tables[name] = _select_pair_columns(cells, layout)
    for name, sheet_error in errors.items():
        if not tables:
            raise InvalidFileError(f"sheet {name}: {sheet_error.detail}", sheet_error.reason)
        options.on_sheet_skipped(f"{name} ({sheet_error.detail})")
    for name, table in tables.items():
        yield table.with_columns(sheet=pl.lit(name)) if len(tables) > 1 else table


def _select_pair_columns(cells: pl.DataFrame, layout: TableLayout) -> pl.DataFrame:
    columns = {name: pl.nth(index + 1) for name, index in layout.columns.items()}
    return cells.slice(layout.header_rows).select(**{"position": pl.col("position")} | columns)


def _load_sheets(file: InputFile) -> Iterator[tuple[str, pl.DataFrame]]:
    """Yield the name and non-blank rows of each non-empty visible sheet: `position`, then the cells as strings."""
    content = file.read_head(MAX_WORKBOOK_BYTES + 1)
    if content.startswith(_OLE_SIGNATURE):
        raise InvalidFileError("a password-protected or legacy workbook: save it as unprotected xlsx", "unsupported")
    _validate_workbook_size(content, file)
    try:
        workbook = fastexcel.read_excel(content)
        # The size limits count each part once, but a sheet is loaded as often as the workbook lists it.
        if len(workbook.sheet_names) > len(zipfile.ZipFile(io.BytesIO(content)).namelist()):
            raise InvalidFileError("not readable as xlsx: it lists more sheets than it contains")
        for name in workbook.sheet_names:
            sheet = workbook.load_sheet(name, header_row=None, skip_rows=0, dtypes="string")
            if sheet.visible == "visible" and sheet.width and sheet.height:
                cells = sheet.to_polars().select(pl.all().cast(pl.String).fill_null("")).with_row_index("position", 1)
                yield name, cells.filter(pl.any_horizontal(pl.exclude("position").str.contains(r"\S")))
    except BaseException as error:
        # A Rust panic is raised as pyo3's PanicException, which is not an Exception and cannot be imported.
        if not isinstance(error, fastexcel.FastExcelError) and type(error).__name__ != "PanicException":
            raise
        raise InvalidFileError(f"not readable as xlsx: {str(error).partition('\n')[0]}") from error


def _validate_workbook_size(content: bytes, file: InputFile) -> None:
    """Reject a workbook that would exhaust memory. A failed allocation in the parser would abort the process."""
    limit = min(MAX_WORKBOOK_BYTES, compute_decompression_limit(file.stored_size, file.archive_fraction))
    error = InvalidFileError(f"the workbook expands to more than {limit >> 20} MB: save it as CSV", "too_large")
    if len(content) > limit:
        raise error
    with convert_read_errors(), zipfile.ZipFile(io.BytesIO(content)) as archive:
        if sum(member.file_size for member in archive.infolist()) > limit:
            raise error
        string_sizes, string_indexes = np.zeros(0, np.int64), []
        for member in archive.infolist():
            with archive.open(member) as stream:
                part = stream.read(member.file_size + 1)  # fails the CRC check if the declared size is too small
            if member.filename.lower().endswith("sharedstrings.xml"):
                string_sizes = np.diff([*(match.start() for match in _SHARED_STRING_TAG.finditer(part)), len(part)])
            elif b"sheetData" in part:
                if _count_allocated_cells(part) > MAX_SHEET_CELLS:
                    raise InvalidFileError(
                        f"a sheet spans more than {MAX_SHEET_CELLS:,} cells: delete stray cells", "too_large"
                    )
                string_indexes.append(np.fromiter(map(int, _INTEGER_VALUE.findall(part)), np.int64))
    # Each reference to a shared string becomes a copy. Counting all integer values as references is an upper bound.
    if sum(string_sizes[indexes[indexes < len(string_sizes)]].sum() for indexes in string_indexes) > limit:
        raise error


def _count_allocated_cells(sheet_xml: bytes) -> float:
    """Return an upper bound of the number of cells between A1 and the last row and column that have a value."""
    cell_references, row_references = (
        pl.Series(b">".join([*tag.findall(sheet_xml), b""]).decode("latin-1").split(">")[:-1], dtype=pl.String)
        .str.extract_groups(_CELL_REFERENCE)
        .struct.unnest()
        .select(letters=pl.nth(0).str.to_uppercase(), row=pl.nth(1).cast(pl.Float64))
        for tag in (_CELL_TAG, _ROW_TAG)
    )
    row_numbers = pl.concat([cell_references["row"], row_references["row"]]).fill_null(0).to_numpy()
    height = row_numbers.max(initial=0) + row_references["row"].null_count()
    last_letters = max(cell_references["letters"].drop_nulls().unique(), key=lambda s: (len(s), s), default="")
    width = sum((ord(letter) - ord("A") + 1) * 26**i for i, letter in enumerate(reversed(last_letters[:8])))
    if cell_references["letters"].has_nulls():  # a cell without a reference follows the previous cell of its row
        width += max(len(re.findall(rb"<(?:\w++:)?c\b", row)) for row in _ROW_TAG.split(sheet_xml))
    return height * width


XLSX = FileFormat("Excel", (".xlsx", ".xlsm"), detect_no_signature, read_xlsx)
