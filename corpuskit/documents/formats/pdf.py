"""PDFs with a text layer. Paragraphs are reconstructed from the positions of the lines."""

import re
import subprocess
import sys
from collections import Counter, defaultdict
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

import msgspec

from corpuskit.documents.formats.base import DocumentFormat
from corpuskit.documents.unwrapping import ends_sentence, is_full_line, join_lines, starts_list_item
from corpuskit.errors import InvalidFileError, TransientFileError
from corpuskit.file_format import FileFormat

_TIMEOUT_SECONDS = 60
_TIMEOUT_SECONDS_PER_MB = 20
_MIN_LETTERS_PER_PAGE = 5  # a scan can have a stamp or page numbers as text
_MAX_UNMAPPED_FRACTION = 0.3  # of the characters
_UNMAPPED_CHARACTER = re.compile("[\x00-\x08\x0e-\x1f\ue000-\uf8ff\ufffd]")

_MARGIN_LINES = 3  # at the top and at the bottom of a page
_MIN_REPETITIONS = 3
_PAGE_NUMBER = re.compile(r"[\W_]*(?:\d{1,4}(?: ?/ ?\d{1,4})?|[ivx]{1,6})[\W_]*")
_CONTENTS_ENTRY = re.compile(r"(?:[.·…_] ?){5}\s*(?:\d{1,4}|[ivx]{1,6})(?:, \d+)*$")
_MAX_CODE_FRACTION = 0.7  # of the characters; above it, the body itself is set in a monospace font
_SIZE_TOLERANCE = 0.08
_PARAGRAPH_SPACING = 1.2  # relative to the usual distance between baselines
_MIN_INDENT = 0.7  # in font sizes
_COLUMN_WINDOW = 4  # lines on each side that determine the width of a column


class PdfLine(NamedTuple):
    """Coordinates are in points, from the bottom left corner of the page."""

    text: str
    left: float
    right: float
    baseline: float
    font_size: float
    is_monospace: bool


class _WorkerResult(msgspec.Struct):
    pages: list[list[PdfLine]] = []
    error: str | None = None
    reason: str = ""


def detect_pdf(text: str) -> int | None:
    return 0 if re.match(r"%PDF-\d", text) else None


def read_pdf(data: bytes) -> list[str]:
    pages = _run_worker(data)
    text = "".join(line.text for page in pages for line in page)
    if len(_UNMAPPED_CHARACTER.findall(text)) > _MAX_UNMAPPED_FRACTION * len(text):
        raise InvalidFileError("the PDF's fonts do not map to Unicode: run OCR on it first", "no_text_layer")
    if sum(map(str.isalpha, text)) < _MIN_LETTERS_PER_PAGE * max(len(pages), 1):
        raise InvalidFileError("the PDF has no text layer, as in a scan: run OCR on it first", "no_text_layer")
    spacing = _estimate_line_spacing(pages)
    pages = _remove_running_lines(pages, spacing)
    code_length = sum(len(line.text) for page in pages for line in page if line.is_monospace)
    has_code = code_length < _MAX_CODE_FRACTION * sum(len(line.text) for page in pages for line in page)
    paragraphs = _group_paragraphs([line for page in pages for line in page], spacing)
    return join_lines(
        [
            [line.text for line in lines]
            for lines in paragraphs
            if not (has_code and all(line.is_monospace for line in lines))
            and not _CONTENTS_ENTRY.search(lines[-1].text[-100:])
        ]
    )


def _run_worker(data: bytes) -> list[list[PdfLine]]:
    # -P keeps the script's directory, whose html.py would shadow the standard library, out of sys.path.
    command = [sys.executable, "-P", str(Path(__file__).with_name("pdf_worker.py"))]
    timeout_seconds = _TIMEOUT_SECONDS + _TIMEOUT_SECONDS_PER_MB * (len(data) >> 20)
    try:
        process = subprocess.run(command, input=data, capture_output=True, timeout=timeout_seconds)
    except subprocess.TimeoutExpired:
        raise TransientFileError(f"reading the PDF took more than {timeout_seconds} seconds", "too_large") from None
    if process.returncode:
        cause = process.stderr.decode(errors="replace").strip().rpartition("\n")[2] or f"status {process.returncode}"
        raise TransientFileError(f"the PDF is corrupt, or exceeds the reader's memory limit ({cause[:100]})")
    result = msgspec.json.decode(process.stdout, type=_WorkerResult)
    if result.error:
        raise InvalidFileError(result.error, result.reason)
    return result.pages


def _estimate_line_spacing(pages: list[list[PdfLine]]) -> float:
    """Return the usual distance between the baselines inside a paragraph, in font sizes."""
    distances: Counter[float] = Counter()
    for line, following in (pair for page in pages for pair in pairwise(page)):
        if line.font_size and line.font_size / 2 < (distance := line.baseline - following.baseline):
            # A line that ends inside a sentence is better evidence of a continued paragraph.
            is_continued = following.text[0].islower() and not ends_sentence(line.text)
            distances[round(distance / line.font_size, 1)] += len(line.text) * (10 if is_continued else 1)
    return max(distances, key=distances.__getitem__, default=1.2)


def _remove_running_lines(pages: list[list[PdfLine]], spacing: float) -> list[list[PdfLine]]:
    """Remove page numbers, and margin lines that recur at the same height with only their numbers changed."""

    def get_key(line: PdfLine) -> tuple[str, int]:
        return re.sub(r"[\d\s]+", "", line.text), round(line.baseline / 4)

    margins = [_find_margin_lines(page, spacing) for page in pages]
    counts = Counter(key for lines in margins for key in set(map(get_key, lines)))
    min_count = max(2, min(_MIN_REPETITIONS, len(pages) - 1))
    lines_by_height = defaultdict(list)
    for line in (line for page in pages for line in page):
        lines_by_height[get_key(line)[1]].append(line)
    # A running title changes with the chapter, so a height at which most lines recur is a margin on every page.
    running_heights = {
        height
        for height, lines in lines_by_height.items()
        if 2 * sum(counts[get_key(line)] >= min_count for line in lines) > len(lines)
    }
    body_size = _find_body_size(pages)

    def is_running(line: PdfLine) -> bool:
        if _PAGE_NUMBER.fullmatch(line.text):
            return True
        is_heading = line.font_size > body_size * (1 + 2 * _SIZE_TOLERANCE)  # as in "Chapter 2"
        if is_heading and counts[get_key(line)] < len(pages):
            return False
        return counts[get_key(line)] >= min_count or get_key(line)[1] in running_heights

    return [
        [line for line in page if not (line in margin_lines and is_running(line))]
        for page, margin_lines in zip(pages, margins, strict=True)
    ]


def _find_margin_lines(page: list[PdfLine], spacing: float) -> set[PdfLine]:
    """Return the top and bottom lines of `page` that a gap separates from the others."""
    lines = sorted(page, key=lambda line: line.baseline)
    margin_lines = set(lines if len(lines) == 1 else ())
    for edge in (lines[: _MARGIN_LINES + 1], lines[: -_MARGIN_LINES - 2 : -1]):
        for count, (line, following) in enumerate(pairwise(edge), 1):
            if abs(line.baseline - following.baseline) > _PARAGRAPH_SPACING * spacing * line.font_size:
                margin_lines.update(edge[:count])
                break
    return margin_lines


def _find_body_size(pages: list[list[PdfLine]]) -> float:
    lengths: Counter[float] = Counter()
    for line in (line for page in pages for line in page):
        lengths[round(line.font_size, 1)] += len(line.text)
    return max(lengths, key=lengths.__getitem__, default=0.0)


def _group_paragraphs(lines: list[PdfLine], spacing: float) -> list[list[PdfLine]]:
    """Group `lines`, in reading order. A paragraph continues in the next column or page, also after footnotes."""
    paragraphs: list[list[PdfLine]] = []
    interrupted: list[PdfLine] | None = None  # the last paragraph before smaller text
    for index, line in enumerate(lines):
        neighbors = lines[max(index - 1 - _COLUMN_WINDOW, 0) : index + _COLUMN_WINDOW]
        if paragraphs and _continues_paragraph(paragraphs[-1], line, neighbors, spacing):
            paragraphs[-1].append(line)
            continue
        if interrupted and _has_same_size(interrupted[-1], line):
            resumed, interrupted = interrupted, None
            if line.text[0].islower() and line.baseline > lines[index - 1].baseline:
                paragraphs.append([*resumed, line])
                resumed.clear()
                continue
        previous = paragraphs[-1][-1] if paragraphs else line
        if line.font_size < previous.font_size * (1 - _SIZE_TOLERANCE) and not ends_sentence(previous.text):
            interrupted = paragraphs[-1]
        paragraphs.append([line])
    return [paragraph for paragraph in paragraphs if paragraph]


def _has_same_size(line: PdfLine, other: PdfLine) -> bool:
    return abs(line.font_size - other.font_size) <= _SIZE_TOLERANCE * line.font_size


def _continues_paragraph(paragraph: list[PdfLine], line: PdfLine, neighbors: list[PdfLine], spacing: float) -> bool:
    previous = paragraph[-1]
    distance = previous.baseline - line.baseline
    if abs(distance) < previous.font_size / 2 and line.left >= previous.left:
        return True  # PDFium breaks a line at a superscript
    if not _has_same_size(previous, line) or distance > _PARAGRAPH_SPACING * spacing * previous.font_size:
        return False
    if _CONTENTS_ENTRY.search(previous.text[-100:]):
        return False
    column = [other for other in neighbors if other.left < previous.right and other.right > previous.left] or [previous]
    left, right = min(other.left for other in column), max(other.right for other in column)
    # The lengths are in characters, as in plain text. An indent reduces the width on the starting side.
    character_width = max(previous.right - previous.left, 1) / len(previous.text)
    available_width = right - (left if _is_right_to_left(previous.text) else previous.left)
    is_full = is_full_line(previous.text, line.text, available_width / character_width)
    if starts_list_item(previous.text, line.text, is_full):
        return False
    if line.is_monospace != previous.is_monospace and not is_full:
        return False
    if not ends_sentence(previous.text):
        return is_full or line.text[0].islower()
    indent = previous.right - line.right if _is_right_to_left(line.text) else line.left - previous.left
    is_indented = distance > 0 and indent > _MIN_INDENT * line.font_size
    return is_full and not is_indented


def _is_right_to_left(text: str) -> bool:
    return bool(re.search("[\u0590-\u08ff\ufb1d-\ufefc]", text))


PDF: DocumentFormat = FileFormat("PDF", (".pdf",), detect_pdf, read_pdf)
