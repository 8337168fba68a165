"""JSON Lines, and JSON documents that contain an array of records."""

import json
import re
from collections.abc import Iterator
from contextlib import closing
from itertools import batched, chain
from typing import Any

import polars as pl

from corpuskit.errors import InvalidFileError
from corpuskit.file_format import FileFormat
from corpuskit.inputs.files import InputFile
from corpuskit.inputs.lines import add_positions, read_text_blocks
from corpuskit.inputs.readers.base import BATCH_ROWS, STRICT, ReadOptions
from corpuskit.inputs.readers.chat import convert_chat_records
from corpuskit.inputs.readers.json_stream import MalformedRecord, parse_json_document, parse_json_line
from corpuskit.inputs.row_limits import apply_row_limits
from corpuskit.inputs.tables import MAX_COLUMNS, SAMPLE_ROWS, infer_table_layout, select_columns
from corpuskit.text.language_codes import LanguagePair

type _KeyPath = tuple[str | int, ...]  # the keys or indexes that lead from a record to a value

_SIGNATURE = re.compile(r'\s*+((?:\[\s*+)?\{\s*+"[^"\n]*+"\s*+:|\[\s*+\[\s*+")')
_SURROGATE = re.compile("[\ud800-\udfff]")
_DETECTION_LINES = 20
_MAX_DEPTH = 3


@apply_row_limits
def read_json(
    files: tuple[InputFile, ...], langs: LanguagePair, options: ReadOptions = STRICT
) -> Iterator[pl.DataFrame]:
    """Read records that are objects, whose keys are the column names, or arrays, which are the rows of a table."""
    file = files[0]
    records: Iterator[Any]
    if _is_line_delimited(file):
        unit = "line"
        records = (parse_json_line(line) for block in read_text_blocks(file) for line in block.split("\n")[:-1])
    else:
        unit = "record"
        records = parse_json_document(read_text_blocks(file, separator=b","))
    batches = batched(convert_chat_records(records, langs), BATCH_ROWS, strict=False)
    first_batch = next(batches, ())
    paths, header_rows = _select_key_paths(first_batch, langs, options)

    def convert_batch(batch_index: int, batch: tuple[Any, ...]) -> pl.DataFrame:
        columns = {name: [_extract_text(record, path) for record in batch] for name, path in paths.items()}
        for index, record in enumerate(batch):
            if isinstance(record, MalformedRecord):
                position = batch_index * BATCH_ROWS + index + 1
                options.on_malformed_record(position, f"{unit} {position} is not a complete JSON record")
                columns["source"][index] = record.text
        return pl.DataFrame(columns, schema=dict.fromkeys(columns, pl.String))

    frames = (convert_batch(index, batch) for index, batch in enumerate(chain([first_batch], batches)))
    for index, frame in enumerate(frames if "position" in paths else add_positions(frames)):
        yield frame if index else frame.slice(header_rows)


def detect_json(text: str) -> int | None:
    return match.start(1) if (match := _SIGNATURE.match(text)) else None


def _is_line_delimited(file: InputFile) -> bool:
    """Return whether `file` has one record per line. Its suffix alone is unreliable."""
    with closing(read_text_blocks(file, separator=b",")) as blocks:
        lines = next(blocks, "").lstrip().split("\n", _DETECTION_LINES)[:_DETECTION_LINES]
    records = [parse_json_line(line) for line in lines if line.strip()]
    record_count = sum(not isinstance(record, MalformedRecord) for record in records)
    if file.suffix in JSON_LINES.suffixes and lines[0].strip() != "{" and not lines[0].startswith("["):
        return True
    return record_count >= max(2, len(records) / 2) and not isinstance(records[0], MalformedRecord)


def _select_key_paths(
    records: tuple[Any, ...], langs: LanguagePair, options: ReadOptions
) -> tuple[dict[str, _KeyPath], int]:
    """Map PAIR_COLUMNS to key paths in `records`. Also return the number of leading records that are a header."""
    objects = [record for record in records if record and isinstance(record, dict)]
    arrays = [record for record in records if isinstance(record, list)]
    if len(arrays) > len(objects):
        rows = [
            [_convert_to_text(value) or "" for value in record] if isinstance(record, list) else []
            for record in records
        ]
        layout = infer_table_layout(rows, langs, options.columns)
        options.on_columns_selected(layout.side_names)
        return {name: (index,) for name, index in layout.columns.items()}, layout.header_rows
    if not objects:
        if any(isinstance(record, MalformedRecord) for record in records):
            raise InvalidFileError("contains no complete JSON record")
        raise InvalidFileError("contains no JSON records", "empty")
    # A key can be absent from most records, so all of them are searched for keys.
    key_sets = {tuple(record): record for record in objects}
    sample = objects[:: len(objects) // SAMPLE_ROWS + 1]
    all_paths = chain.from_iterable(map(_list_key_paths, [*sample, *key_sets.values()]))
    paths = list(dict.fromkeys(all_paths))[:MAX_COLUMNS]
    names = [_SURROGATE.sub("\ufffd", ".".join(map(str, path))) for path in paths]
    rows = [[_extract_text(record, path) or "" for path in paths] for record in sample]
    columns = select_columns(names, rows, langs, options.columns)
    options.on_columns_selected((names[columns["source"]], names[columns["target"]]))
    return {name: paths[index] for name, index in columns.items()}, 0


def _list_key_paths(record: dict[str, Any], prefix: _KeyPath = ()) -> Iterator[_KeyPath]:
    for key, value in record.items():
        if not isinstance(value, dict):
            yield (*prefix, key)
        elif len(prefix) + 1 < _MAX_DEPTH:
            yield from _list_key_paths(value, (*prefix, key))


def _extract_text(record: Any, path: _KeyPath) -> str | None:
    try:
        for key in path:
            record = record[key]
    except LookupError, TypeError:
        return None
    return _convert_to_text(record)


def _convert_to_text(value: object) -> str | None:
    if isinstance(value, list) and len(value) == 1 and isinstance(value[0], str):
        value = value[0]
    if isinstance(value, str):
        # JSON can encode a lone surrogate, which is invalid in UTF-8.
        return value if value.isprintable() else _SURROGATE.sub("\ufffd", value)
    # pandas writes NaN for a missing string.
    return json.dumps(value) if isinstance(value, int | float) and value == value else None


JSON_LINES = FileFormat("JSON Lines", (".jsonl", ".ndjson"), detect_json, read_json)
JSON = FileFormat("JSON", (".json",), detect_json, read_json)
