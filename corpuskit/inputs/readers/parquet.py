"""Parquet, including the shards of a corpus."""

import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO

import polars as pl
lazy import pyarrow as pa
lazy import pyarrow.parquet as pq

from corpuskit.corpus.read import is_corpus, open_corpus
from corpuskit.errors import InvalidFileError
from corpuskit.file_format import FileFormat, detect_no_signature
from corpuskit.inputs.columns import TRANSLATION_FIELD
from corpuskit.inputs.files import InputFile
from corpuskit.inputs.lines import add_positions
from corpuskit.inputs.readers.base import BATCH_ROWS, STRICT, ReadOptions
from corpuskit.inputs.row_limits import apply_row_limits
from corpuskit.inputs.tables import MAX_COLUMNS, SAMPLE_ROWS, select_columns
from corpuskit.text.language_codes import LanguagePair


@apply_row_limits
def read_parquet(
    files: tuple[InputFile, ...], langs: LanguagePair, options: ReadOptions = STRICT
) -> Iterator[pl.DataFrame]:
    try:
        with _open_seekable(files[0]) as stream:
            table = pq.ParquetFile(stream, buffer_size=1 << 20, pre_buffer=False)
            fields = table.schema_arrow.empty_table().flatten().schema
            names = [field.name for field in fields if not pa.types.is_nested(field.type)]
            is_corpus_shard = is_corpus(directory := files[0].path.parent.parent)
            if is_corpus_shard:
                # `document` belongs to the corpus's source language, which need not be the struct's first field.
                source_name = f"{TRANSLATION_FIELD}.{open_corpus(directory).langs.source}"
                names.sort(key=lambda name: name != source_name)
            rows = [] if is_corpus_shard else _read_sample_rows(table, fields, names[:MAX_COLUMNS])
            columns = select_columns(names, rows, langs, None if is_corpus_shard else options.columns)
            keys = {column: names[index] for column, index in columns.items()}
            if not is_corpus_shard:
                options.on_columns_selected((keys["source"], keys["target"]))
            frames = (
                pl.DataFrame(pa.table(batch).flatten().select(list(keys.values())).rename_columns(list(keys)))
                for batch in table.iter_batches(BATCH_ROWS, columns=list(keys.values()))
            )
            for frame in frames if "position" in keys else add_positions(frames):
                yield frame.cast({"source": pl.String, "target": pl.String})
    except (OSError, UnicodeError, pa.ArrowException, pl.exceptions.PolarsError) as error:
        raise InvalidFileError(f"not readable as Parquet: {str(error).splitlines()[0]}") from error


def _read_sample_rows(table: pq.ParquetFile, fields: pa.Schema, names: list[str]) -> list[tuple[str, ...]]:
    """Return the first rows of the columns `names`. A column that is not text, such as embedded audio, is empty."""
    string_types = (pa.string(), pa.large_string(), pa.string_view())
    text_names = [
        field.name
        for field in fields
        if (field.type.value_type if pa.types.is_dictionary(field.type) else field.type) in string_types
    ]
    batch = next(table.iter_batches(10 * SAMPLE_ROWS, columns=text_names), None) if text_names else None
    if batch is None:
        return []
    frame = pl.DataFrame(pa.table(batch).flatten().select(text_names)).cast(pl.String).fill_null("")
    columns = [frame[name].to_list() if name in frame else [""] * len(frame) for name in names]
    return list(zip(*columns, strict=True))


@contextmanager
def _open_seekable(file: InputFile) -> Iterator[IO[bytes]]:
    """Open `file` for random access, which Parquet needs. A compressed stream is copied to a temporary file."""
    if file.member is None and not file.compression:
        with file.path.open("rb") as stream:
            yield stream
    else:
        with tempfile.TemporaryFile() as copy, file.open() as stream:
            shutil.copyfileobj(stream, copy)
            yield copy


PARQUET = FileFormat("Parquet", (".parquet",), detect_no_signature, read_parquet)
