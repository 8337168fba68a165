"""Streaming of text files as blocks of complete lines, and rebatching of frames."""

import codecs
from bisect import bisect_left, bisect_right
from collections.abc import Generator, Iterable, Iterator
from dataclasses import dataclass
from functools import lru_cache
from itertools import pairwise

import numpy as np
import polars as pl

from corpuskit.errors import InvalidFileError
from corpuskit.inputs.files import InputFile, convert_read_errors
from corpuskit.text.decoding import decode_text, detect_encoding

MAX_LINE_BYTES = 16 << 20
_BLOCK_BYTES = 1 << 20
_DETECTION_BYTES = 1 << 16
_MIN_POLARS_CHARACTERS = 10_000  # below this, the fixed cost of a polars expression exceeds the cost of splitting


@dataclass(frozen=True)
class LineIndex:
    """The boundaries of consecutive blocks of a file, in bytes and in lines."""

    byte_offsets: list[int]
    line_offsets: list[int]
    uses_cr_newlines: bool

    def select_blocks(self, rows: range) -> LineIndex:
        """Return the index of the blocks that contain the lines at the 0-based `rows`."""
        blocks = slice(bisect_right(self.line_offsets, rows.start) - 1, bisect_left(self.line_offsets, rows.stop) + 1)
        return LineIndex(self.byte_offsets[blocks], self.line_offsets[blocks], self.uses_cr_newlines)


def read_text_blocks(file: InputFile, separator: bytes = b"", declared_encoding: str | None = None) -> Generator[str]:
    """Yield decoded blocks of about 1 MB that end in LF. CRLF becomes LF, and so does CR in a file without LF.

    In a format whose lines can have any length, a block without LF ends at the ASCII punctuation `separator` instead.
    `declared_encoding` is the name of an ASCII-compatible encoding that the file states for itself.
    """
    for block in _read_line_blocks(file, separator):
        yield _decode_block(block, declared_encoding)


def index_lines(file: InputFile) -> LineIndex | None:
    """Return the layout of the blocks of `read_text_blocks`, or None if they cannot be read by seeking in `file`."""
    if file.compression or file.member is not None:
        return None
    head = file.read_head(_BLOCK_BYTES)
    if detect_wide_encoding(head[:_DETECTION_BYTES]):
        return None
    byte_offsets, line_offsets = [0], [0]
    for block in _read_line_blocks(file):
        byte_offsets.append(byte_offsets[-1] + len(block))
        line_offsets.append(line_offsets[-1] + int(np.count_nonzero(np.frombuffer(block, np.uint8) == ord("\n"))))
    return LineIndex(byte_offsets, line_offsets, _uses_cr_newlines(head))


def read_line_range(file: InputFile, index: LineIndex, rows: range) -> Iterator[pl.DataFrame]:
    """Yield `text` and `position` of the lines at the 0-based `rows`. `index` is from `LineIndex.select_blocks`.

    The encoding is detected per block, so the lines are those of `read_text_blocks`.
    """
    with convert_read_errors(), file.path.open("rb") as stream:
        stream.seek(index.byte_offsets[0])
        for (start, first_row), (end, end_row) in pairwise(zip(index.byte_offsets, index.line_offsets, strict=True)):
            block = stream.read(end - start).ljust(end - start, b"\n")  # the last line can lack its line feed
            lines = split_lines(_decode_block(block.replace(b"\r", b"\n") if index.uses_cr_newlines else block, None))
            if len(lines) != end_row - first_row:
                raise InvalidFileError("decoding changed the number of lines")
            frame = lines.to_frame().with_columns(position=pl.int_range(first_row + 1, end_row + 1, dtype=pl.Int64))
            yield frame[max(rows.start - first_row, 0) : rows.stop - first_row]


def detect_wide_encoding(head: bytes) -> str | None:
    """Return the codec name if `head`, the start of a file, is UTF-16 or UTF-32."""
    if b"\0" not in head and not head.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return None  # these encodings have a NUL byte in every line feed
    encoding = detect_encoding(head)
    return encoding if encoding.startswith(("utf-16", "utf-32")) else None


def split_lines(block: str) -> pl.Series:
    if len(block) < _MIN_POLARS_CHARACTERS:
        return pl.Series("text", block.split("\n")[:-1], pl.String)
    return pl.Series("text", [block]).str.split("\n").explode().head(-1)


def add_positions(frames: Iterable[pl.DataFrame]) -> Iterator[pl.DataFrame]:
    """Add `position`, the 1-based row number across all `frames`."""
    row_count = 0
    for frame in frames:
        yield frame.hstack([_build_positions(row_count + 1, len(frame))])
        row_count += len(frame)


@lru_cache(maxsize=8)  # small files often have equal lengths
def _build_positions(start: int, row_count: int) -> pl.Series:
    return pl.Series("position", np.arange(start, start + row_count))


def rebatch_frames(frames: Iterable[pl.DataFrame], batch_size: int) -> Iterator[pl.DataFrame]:
    """Yield the rows of `frames` in frames of `batch_size` rows. The last frame can be shorter."""
    buffer: list[pl.DataFrame] = []
    row_count = 0
    for frame in frames:
        buffer.append(frame)
        row_count += len(frame)
        if row_count >= batch_size:
            combined = pl.concat(buffer, how="diagonal_relaxed")
            for start in range(0, row_count - batch_size + 1, batch_size):
                yield combined.slice(start, batch_size).rechunk()
            row_count %= batch_size
            buffer = [combined.tail(row_count)] if row_count else []
    if row_count:
        yield (pl.concat(buffer, how="diagonal_relaxed") if len(buffer) > 1 else buffer[0]).rechunk()


def _read_line_blocks(file: InputFile, separator: bytes = b"") -> Iterator[bytes]:
    """Yield the undecoded blocks of `read_text_blocks`."""
    tail = b""
    uses_cr_newlines = None
    for block in _read_byte_blocks(file):
        if uses_cr_newlines is None:
            uses_cr_newlines = _uses_cr_newlines(block)
        block = tail + (block.replace(b"\r", b"\n") if uses_cr_newlines else block)
        end = block.rfind(b"\n") + 1
        if separator and len(block) - end >= _BLOCK_BYTES // 2:
            end = max(end, block.rfind(separator) + 1)
        tail = block[end:]
        if len(tail) > MAX_LINE_BYTES:
            raise InvalidFileError(f"a line exceeds {MAX_LINE_BYTES >> 20} MB", "too_large")
        if end:
            yield block[:end]
    if tail:
        yield tail + b"\n"


def _uses_cr_newlines(first_block: bytes) -> bool:
    return b"\n" not in first_block and first_block.count(b"\r") > 1


def _read_byte_blocks(file: InputFile) -> Iterator[bytes]:
    """Yield blocks in which 0x0A always means LF. UTF-16 and UTF-32 use it in other characters, and become UTF-8."""
    with file.open() as stream:
        block = stream.read(_BLOCK_BYTES)
        encoding = detect_wide_encoding(block[:_DETECTION_BYTES])
        decoder = codecs.getincrementaldecoder(encoding)("replace") if encoding else None
        while block:
            yield decoder.decode(block).encode("utf-8") if decoder else block
            block = stream.read(_BLOCK_BYTES)


def _decode_block(block: bytes, declared_encoding: str | None) -> str:
    lines = block.replace(b"\r\n", b"\n") if b"\r" in block else block
    if declared_encoding:
        try:
            return lines.decode(declared_encoding, "replace")
        except LookupError, UnicodeError:
            raise InvalidFileError(f"declares the unknown encoding {declared_encoding}", "unsupported") from None
    # The final byte is excluded: after a truncated multibyte sequence, it would make the detector reject UTF-8.
    return decode_text(lines[:-1]).removeprefix("\ufeff") + chr(lines[-1])
