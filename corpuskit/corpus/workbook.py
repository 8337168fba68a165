"""Writing pairs as an Excel workbook, and streaming the sentences of one."""

import zipfile
from collections.abc import Iterable, Iterator
from datetime import UTC, datetime
from itertools import batched
from pathlib import Path

import polars as pl
lazy import xlsxwriter
lazy from lxml import etree

from corpuskit.errors import CorpuskitError
from corpuskit.text.language_codes import LanguagePair

MAX_SHEET_PAIRS = (1 << 20) - 1  # Excel's row limit, minus the header
_MAX_CELL_LENGTH = 32_767  # Excel's limit, in UTF-16 code units
_CREATION_TIME = datetime(1980, 1, 1, tzinfo=UTC)  # constant, so that equal content gives equal bytes
_SENTENCE_COLUMN_WIDTH = 60
_BATCH_ROWS = 20_000


def write_workbook(path: Path, batches: Iterable[pl.DataFrame], langs: LanguagePair) -> int:
    """Write the frames of `Corpus.batches` to `path`, on as many sheets as they need. Return the pair count."""
    pair_count = 0
    options = {"constant_memory": True, "tmpdir": path.parent, "use_zip64": True, "nan_inf_to_errors": True}
    try:
        with xlsxwriter.Workbook(path, options) as workbook:
            workbook.set_properties({"created": _CREATION_TIME})
            # With the number format Text, a cell also stays text when it is edited.
            text_format = workbook.add_format({"num_format": "@"})
            sentence_format = workbook.add_format({"num_format": "@", "text_wrap": True, "valign": "top"})
            header_format = workbook.add_format({"bold": True})
            for batch in batches:
                for row in batch.iter_rows():
                    sheet_index, row_index = divmod(pair_count, MAX_SHEET_PAIRS)
                    if row_index == 0:
                        sheet = workbook.add_worksheet(f"pairs {sheet_index + 1}" if sheet_index else "pairs")
                        sheet.set_column(0, 1, _SENTENCE_COLUMN_WIDTH, sentence_format)
                        sheet.freeze_panes(1, 0)
                        sheet.write_row(0, 0, [*langs, *batch.columns[2:]], header_format)
                    for column_index, value in enumerate(row):
                        if isinstance(value, str):
                            cell_format = sentence_format if column_index < 2 else text_format
                            if sheet.write_string(row_index + 1, column_index, value, cell_format):
                                raise CorpuskitError(
                                    f"pair {pair_count + 1:,} of {path.name} exceeds the {_MAX_CELL_LENGTH:,} "
                                    "characters of an xlsx cell: choose another format"
                                )
                        elif value is not None:
                            sheet.write_number(row_index + 1, column_index, value)
                    pair_count += 1
    except xlsxwriter.exceptions.FileCreateError as error:
        raise error.args[0] from None  # the OSError, as for the other formats
    return pair_count


def read_workbook_sentences(path: Path) -> Iterator[pl.Series]:
    """Yield batches of the inline text in the first two columns, and of all shared strings.

    Unlike the xlsx input format, this needs constant memory. Raise ValueError if the workbook is damaged.
    """
    try:
        with zipfile.ZipFile(path) as archive:
            for strings in batched(_iterate_strings(archive), _BATCH_ROWS, strict=False):
                yield pl.Series(strings, dtype=pl.String)
    except (zipfile.BadZipFile, etree.XMLSyntaxError, RuntimeError) as error:  # RuntimeError: an encrypted member
        raise ValueError(error) from error


def _iterate_strings(archive: zipfile.ZipFile) -> Iterator[str]:
    for name in archive.namelist():
        if name.startswith(("xl/worksheets/sheet", "xl/sharedStrings")):
            with archive.open(name) as stream:
                for _, element in etree.iterparse(stream, tag=("{*}row", "{*}si"), resolve_entities=False):
                    for cell in [element] if element.tag.endswith("si") else element[:2]:
                        yield "".join(cell.itertext("{*}t"))
                    element.clear()
                    while element.getprevious() is not None:
                        del element.getparent()[0]
