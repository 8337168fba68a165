"""The interface of a document reader, and the size limits of a document."""

from collections.abc import Callable

from corpuskit.errors import InvalidFileError
from corpuskit.file_format import FileFormat

MAX_DOCUMENT_BYTES = 256 << 20  # of a PDF, DOCX or EPUB file, with its images
MAX_TEXT_BYTES = 32 << 20  # of the text or markup in one document; a long novel has 3 MB
MAX_LINES = 1_000_000
MAX_TAGS = 2_000_000  # of one HTML file

# `read` returns the paragraphs of the body, decoded and unwrapped but not repaired. It raises InvalidFileError.
type DocumentFormat = FileFormat[Callable[[bytes], list[str]]]


def check_text_size(size: int) -> None:
    """Raise InvalidFileError if `size`, in bytes or characters, exceeds MAX_TEXT_BYTES."""
    if size > MAX_TEXT_BYTES:
        raise InvalidFileError(f"a document can have at most {MAX_TEXT_BYTES >> 20} MB of text", "too_large")
