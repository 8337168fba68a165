"""Plain text, and the detection of prose as opposed to one sentence per line."""

import re
from collections.abc import Sequence
from itertools import pairwise

from corpuskit.documents.formats.base import MAX_LINES, DocumentFormat, check_text_size
from corpuskit.documents.unwrapping import CLOSING_PUNCTUATION, SENTENCE_TERMINATORS, detect_wrap_width, unwrap_lines
from corpuskit.errors import InvalidFileError
from corpuskit.file_format import FileFormat, detect_no_signature
from corpuskit.text.decoding import decode_text

_CLOSERS = f"[{re.escape(CLOSING_PUNCTUATION)}]{{0,3}}"
# A sentence boundary inside a line. A short word before a period can be an abbreviation, and is no evidence.
_INNER_BOUNDARY = re.compile(
    rf"(?:[^\s.]{{4}}\.|[^\s.A-Z]{{2}}\.(?<![A-Z]...)|\S[!?]){_CLOSERS} +[^\sa-z\d]"
    rf"|[{SENTENCE_TERMINATORS[4:]}]{_CLOSERS} *\w"
)
_MIN_PARAGRAPH_BOUNDARIES = 2  # a line of bitext often has two sentences, and rarely three
_MIN_PARAGRAPH_BYTES = 200
_MIN_PARAGRAPH_FRACTION = 0.5  # of the text
_MIN_SEPARATED_FRACTION = 0.6  # of the lines
_MIN_MULTISENTENCE_FRACTION = 0.2  # of the lines


def decode_lines(data: bytes) -> list[str]:
    """Return the lines of `data`. They end at LF or CRLF, or at CR in a file without LF."""
    check_text_size(len(data))
    text = decode_text(data)
    lines = text.split("\n" if "\n" in text else "\r", MAX_LINES + 1)
    if len(lines) > MAX_LINES + 1:
        raise InvalidFileError(f"a document can have at most {MAX_LINES:,} lines", "too_large")
    return [line.rstrip("\r") for line in (lines if lines[-1] else lines[:-1])]


def read_plain_text(data: bytes) -> list[str]:
    return unwrap_lines(decode_lines(data))


def has_blank_separators(lines: Sequence[str]) -> bool:
    """Return whether a blank line follows most lines of text, other than the last."""
    is_text = [bool(line.strip()) for line in lines]
    while is_text and not is_text[-1]:
        is_text.pop()
    is_separated = [not following for current, following in pairwise(is_text) if current]
    return sum(is_separated) > _MIN_SEPARATED_FRACTION * len(is_separated)


def is_prose(lines: Sequence[str]) -> bool:
    """Return whether `lines` are hard-wrapped, or are paragraphs of several sentences."""
    texts = [line for line in lines if line.strip()]
    boundary_counts = [len(_INNER_BOUNDARY.findall(text)) for text in texts]
    if not any(boundary_counts):
        return False
    if detect_wrap_width(lines):
        return True
    if has_blank_separators(lines) and sum(map(bool, boundary_counts)) >= _MIN_MULTISENTENCE_FRACTION * len(texts):
        return True
    sizes = [len(text.encode()) for text in texts]
    paragraph_size = sum(
        size
        for size, count in zip(sizes, boundary_counts, strict=True)
        if count >= _MIN_PARAGRAPH_BOUNDARIES and size >= _MIN_PARAGRAPH_BYTES
    )
    return paragraph_size > _MIN_PARAGRAPH_FRACTION * sum(sizes)


PLAIN_TEXT: DocumentFormat = FileFormat("plain text", (".txt", ".text"), detect_no_signature, read_plain_text)
