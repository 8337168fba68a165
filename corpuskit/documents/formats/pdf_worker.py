"""The child process that extracts positioned lines from a PDF with PDFium.

PDFium has no limit on decompression, and a crash in it would end the run, so it runs with a memory limit in its own
process. The PDF is standard input. Standard output is a JSON object with `pages`, or with `error` and `reason`.
This file is run as a script, and imports nothing from corpuskit.
"""

import ctypes
import json
import math
import re
import sys
import unicodedata
from itertools import pairwise
from typing import Any

import pypdfium2 as pdfium
import pypdfium2.raw as pdfium_c

MAX_PAGES = 10_000
MAX_CHARACTERS = 16_000_000
MAX_MEMORY_BYTES = 512 << 20  # in addition to the file

_END_OF_LINE_HYPHENS = "\x02\ufffe"  # PDFium replaces the hyphen and the line break with one of these
_LINE = re.compile(f"[^\\s{_END_OF_LINE_HYPHENS}][^\r\n{_END_OF_LINE_HYPHENS}]*[{_END_OF_LINE_HYPHENS}]?")
_RIGHT_TO_LEFT_WORD = re.compile("[\u0591-\u05f4\u0620-\u065f\u066e-\u06d3\ufb1d-\ufdff\ufe70-\ufefc]{2,}")
_DROP_CAP_RATIO = 1.5
_MONOSPACE_NAME = re.compile(rb"(?i)courier|mono(?!type)|consolas|menlo|cmtt|typewriter|code")


def _extract_lines(text_page: Any) -> list[list[Any]]:
    """Return the fields of `corpuskit.documents.formats.pdf.PdfLine` for each line, in content order."""
    # Unlike the text of a range, single characters keep the indexes that the position functions take.
    code_points = (pdfium_c.FPDFText_GetUnicode(text_page, index) for index in range(text_page.count_chars()))
    text = "".join(chr(code_point) if code_point <= sys.maxunicode else "\ufffd" for code_point in code_points)
    text = _RIGHT_TO_LEFT_WORD.sub(lambda match: _sort_right_to_left(text_page, match), text)
    lines = []
    for start, end in (span for match in _LINE.finditer(text) for span in _split_at_baselines(text_page, match)):
        line = text[start:end].rstrip()
        indexes = [start + offset for offset in (0, len(line) // 2, len(line) - 1)]
        indexes[1] -= text[indexes[1]].isspace()  # generated spaces have no font
        boxes = [text_page.get_charbox(index, loose=True) for index in (indexes[0], indexes[2])]
        sizes = sorted(_get_font_size(text_page, index) for index in indexes)
        geometry = [
            min(box[0] for box in boxes),
            max(box[2] for box in boxes),
            _get_baseline(text_page, indexes[1]),
            # Inline code is often smaller than the text, and a drop cap is much larger.
            sizes[2] if sizes[2] < _DROP_CAP_RATIO * sizes[1] else sizes[1],
        ]
        line = line[:-1] + "-" if line[-1] in _END_OF_LINE_HYPHENS else line
        lines.append(
            [
                line.encode("utf-16", "surrogatepass").decode("utf-16", "replace"),
                *(value if math.isfinite(value) else 0.0 for value in geometry),
                all(_is_monospace(text_page, index) for index in indexes),
            ]
        )
    return lines


def _sort_right_to_left(text_page: Any, word: re.Match[str]) -> str:
    """Return `word` in reading order. PDFium returns some Arabic and Hebrew words from left to right."""

    def get_position(index: int) -> float:
        is_mark = unicodedata.combining(word.string[index])
        left, _, right, _ = text_page.get_charbox(index, loose=not is_mark)
        return (left + right) / 2 if is_mark else right  # a mark follows the letter that it overlaps

    return "".join(word.string[index] for index in sorted(range(*word.span()), key=get_position, reverse=True))


def _split_at_baselines(text_page: Any, line: re.Match[str]) -> list[tuple[int, int]]:
    """Return the spans of the lines in `line`, because PDFium omits the break after some short lines."""
    indexes = [index for index in range(*line.span()) if not line.string[index].isspace()]
    starts = indexes[:1]
    min_distance = _get_font_size(text_page, indexes[-1])
    if _get_baseline(text_page, indexes[0]) - _get_baseline(text_page, indexes[-1]) > min_distance:
        for previous, index in pairwise(indexes):
            if _get_baseline(text_page, previous) - _get_baseline(text_page, index) > min_distance:
                starts.append(index)
    return list(pairwise([*starts, line.end()]))


def _get_baseline(text_page: Any, index: int) -> float:
    x, y = ctypes.c_double(), ctypes.c_double()
    pdfium_c.FPDFText_GetCharOrigin(text_page, index, x, y)
    return y.value


def _get_font_size(text_page: Any, index: int) -> float:
    matrix = pdfium_c.FS_MATRIX()
    pdfium_c.FPDFText_GetMatrix(text_page, index, matrix)
    return abs(pdfium_c.FPDFText_GetFontSize(text_page, index)) * math.hypot(matrix.c, matrix.d)


def _is_monospace(text_page: Any, index: int) -> bool:
    name = ctypes.create_string_buffer(256)
    pdfium_c.FPDFText_GetFontInfo(text_page, index, name, len(name), ctypes.c_int())
    return bool(_MONOSPACE_NAME.search(name.value.replace(b"Unicode", b"")))


def _extract_pages(data: bytes) -> dict[str, Any]:
    document = pdfium.PdfDocument(data)
    if len(document) > MAX_PAGES:
        return {"error": f"a PDF can have at most {MAX_PAGES:,} pages", "reason": "too_large"}
    pages, character_count = [], 0
    for page in document:
        text_page = page.get_textpage()
        if (character_count := character_count + text_page.count_chars()) > MAX_CHARACTERS:
            return {"error": f"a PDF can have at most {MAX_CHARACTERS:,} characters", "reason": "too_large"}
        pages.append(_extract_lines(text_page))
        page.close()
    return {"pages": pages}


def main() -> None:
    data = sys.stdin.buffer.read()
    if sys.platform == "linux":
        import resource

        _, hard_limit = resource.getrlimit(resource.RLIMIT_DATA)
        limit = MAX_MEMORY_BYTES + len(data)
        limit = limit if hard_limit == resource.RLIM_INFINITY else min(limit, hard_limit)
        resource.setrlimit(resource.RLIMIT_DATA, (limit, hard_limit))
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    try:
        result = _extract_pages(data)
    except pdfium.PdfiumError as error:
        if error.err_code in (pdfium_c.FPDF_ERR_PASSWORD, pdfium_c.FPDF_ERR_SECURITY):
            result = {"error": "the PDF is protected by a password", "reason": "encrypted"}
        else:
            result = {"error": f"not readable as PDF: {error}", "reason": "unreadable"}
    sys.stdout.write(json.dumps(result))


if __name__ == "__main__":
    main()
