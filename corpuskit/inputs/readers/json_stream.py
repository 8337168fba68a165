"""Incremental extraction of records from JSON text, with recovery from malformed records.

A streaming parser such as ijson stops at the first syntax error. Here the standard decoder parses one record at a
time, and after an error the search resumes at the start of the next record.
"""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain
from typing import Any

from corpuskit.errors import InvalidFileError
from corpuskit.inputs.lines import MAX_LINE_BYTES

_DECODER = json.JSONDecoder(strict=False)  # accepts literal tabs and newlines in strings
_SEPARATORS = re.compile(r"(?:[\s,:]++|(?://|```).*+)*+")  # also line comments and Markdown code fences
_RECORD_ARRAY = re.compile(r"\[\s*+[{\[]")
_FIRST_KEY = re.compile(r'\{\s*+("[^"\n]{0,100}+")')
_MAX_EXCERPT_CHARACTERS = 1000
_LOOKAHEAD_CHARACTERS = 4096


@dataclass(frozen=True)
class MalformedRecord:
    text: str


def parse_json_line(line: str) -> Any:
    """Return the object or array in `line`, an empty object if it is blank, and otherwise a MalformedRecord."""
    try:
        record = _DECODER.decode(line.rstrip(", \t\r")) if line.strip() else {}
    except ValueError, RecursionError:
        record = None
    return record if isinstance(record, dict | list) else MalformedRecord(line[:_MAX_EXCERPT_CHARACTERS])


def parse_json_document(blocks: Iterator[str]) -> Iterator[Any]:
    """Yield the records in the text `blocks`, and a MalformedRecord for each one that cannot be parsed.

    The text is an array of records, an object that contains one such array, an object of columns or of records, or
    a sequence of records. Memory use is bounded by the size of a record only for arrays and sequences.
    """
    scanner = _JsonScanner(blocks)
    while character := scanner.peek_character():
        if scanner.is_at_record_array():
            yield from scanner.read_array()
        elif character == "{":
            yield from _read_top_level_object(scanner)
        else:
            raise InvalidFileError("not a JSON array of records or JSON Lines", "not_bitext")


def _read_top_level_object(scanner: _JsonScanner) -> Iterator[Any]:
    members: dict[str, Any] = {}
    array_key = None
    scanner.offset += 1
    while scanner.peek_character() not in ("}", ""):
        key = scanner.read_value()
        if scanner.is_at_record_array():
            if array_key is not None:
                # They can be splits, and merging those would put test data into the training data.
                raise InvalidFileError(
                    f"contains several arrays of records ({array_key!a}, {key!a}): save each as a file", "unsupported"
                )
            array_key = key
            yield from scanner.read_array()
        elif isinstance(key, str) and not isinstance(value := scanner.read_value(), MalformedRecord):
            members[key] = value
        else:
            raise InvalidFileError("not valid JSON")
    scanner.offset += 1
    if array_key is None:
        yield from _expand_object(members)


def _expand_object(members: dict[str, Any]) -> Iterator[Any]:
    """Yield the records of an object of columns, of an object of records, or else `members` as one record."""
    values = list(members.values())
    if len(values) > 1 and all(isinstance(value, list) for value in values):
        if len(set(map(len, values))) > 1:
            raise InvalidFileError("its arrays differ in length", "not_bitext")
        yield from (dict(zip(members, row, strict=True)) for row in zip(*values, strict=True))
    elif len(values) > 1 and all(isinstance(value, dict) for value in values):
        if all(key.isdecimal() for key in values[0]):  # the default orientation of pandas: {column: {index: value}}
            indexes = dict.fromkeys(chain.from_iterable(values))
            yield from ({name: column.get(index) for name, column in members.items()} for index in indexes)
        else:
            yield from values
    else:
        yield members


class _JsonScanner:
    """A cursor over a buffer that is refilled from `blocks`. Each block ends at a newline or a comma."""

    def __init__(self, blocks: Iterator[str]) -> None:
        self._blocks = blocks
        self._text = ""
        self.offset = 0

    def peek_character(self) -> str:
        """Skip whitespace and separators, and return the next character, or "" at the end of the input."""
        while True:
            if separators := _SEPARATORS.match(self._text, self.offset):
                self.offset = separators.end()
            if len(self._text) - self.offset > _LOOKAHEAD_CHARACTERS or not self._refill_buffer():
                return self._text[self.offset : self.offset + 1]

    def is_at_record_array(self) -> bool:
        return self.peek_character() == "[" and bool(_RECORD_ARRAY.match(self._text, self.offset))

    def read_value(self) -> Any:
        """Return the next value. If it is malformed, return a MalformedRecord and stay at its start."""
        self.peek_character()
        while True:
            try:
                value, self.offset = _DECODER.raw_decode(self._text, self.offset)
                return value
            except json.JSONDecodeError as error:
                is_incomplete = error.msg.startswith("Unterminated") or error.pos >= len(self._text) - 1
                if is_incomplete and self._refill_buffer():
                    continue
            except RecursionError:  # resuming at each nested bracket would take quadratic time
                raise InvalidFileError("a JSON value is nested too deeply") from None
            except ValueError:  # an integer above the interpreter's limit
                pass
            return MalformedRecord(self._text[self.offset : self.offset + _MAX_EXCERPT_CHARACTERS])

    def read_array(self) -> Iterator[Any]:
        """Yield the elements of the array at the cursor. A missing closing bracket is tolerated."""
        self.offset += 1
        record_start = re.compile(r"\[" if self.peek_character() == "[" else r'\{\s*+"')
        if first_key := _FIRST_KEY.match(self._text, self.offset):
            record_start = re.compile(rf"\{{\s*+{re.escape(first_key[1])}")  # does not match nested objects
        while self.peek_character() not in ("]", ""):
            record = self.read_value()
            if isinstance(record, MalformedRecord):
                record = MalformedRecord(self._skip_to(record_start)[:_MAX_EXCERPT_CHARACTERS])
            yield record if isinstance(record, dict | list | MalformedRecord) else {}
        self.offset += 1

    def _skip_to(self, pattern: re.Pattern[str]) -> str:
        """Move to the next match of `pattern` after the cursor, or to the end, and return the skipped text."""
        while not (match := pattern.search(self._text, self.offset + 1)) and self._refill_buffer():
            pass
        start, self.offset = self.offset, match.start() if match else len(self._text)
        return self._text[start : self.offset]

    def _refill_buffer(self) -> bool:
        """Append the next block to the unread text. Return False at the end of the input."""
        if len(self._text) - self.offset > MAX_LINE_BYTES:
            raise InvalidFileError(f"a JSON value exceeds {MAX_LINE_BYTES >> 20} MB: use JSON Lines", "too_large")
        if (block := next(self._blocks, None)) is None:
            return False
        self._text, self.offset = self._text[self.offset :] + block, 0
        return True
