"""Word documents. Headers, footers, footnotes and comments are separate parts, which are not read."""

import gc
import io
import re
from collections.abc import Iterator
from typing import Any

lazy import docx
lazy from docx.opc.exceptions import OpcError
lazy from lxml import etree

from corpuskit.documents.formats.base import DocumentFormat
from corpuskit.documents.formats.packages import open_package
from corpuskit.documents.unwrapping import join_lines, split_at_line_breaks
from corpuskit.errors import InvalidFileError
from corpuskit.file_format import FileFormat, detect_no_signature

_W = "{http://schemas.openxmlformats.org/wordprocessingml/2006/main}"
# Tracked deletions, ruby text, properties, and the second copy of a text box.
_SKIPPED_TAGS = frozenset({
    f"{_W}del", f"{_W}moveFrom", f"{_W}rt", f"{_W}pPr",
    "{http://schemas.openxmlformats.org/markup-compatibility/2006}Fallback",
})  # fmt: skip
_CHARACTER_TAGS = {f"{_W}tab": " ", f"{_W}br": "\0", f"{_W}cr": "\0", f"{_W}noBreakHyphen": "-"}
_SKIPPED_STYLE = re.compile(r"(?i)^toc\b|^index \d|table of figures|\bcode(?:\b|block)|preformatted|verbatim")


def read_docx(data: bytes) -> list[str]:
    """Return the paragraphs of the body, its tables and its text boxes, with tracked changes accepted."""
    # python-docx leaves reference cycles, whose few objects hold megabytes of XML but never trigger a collection.
    gc.collect(generation=1)
    with open_package(data, "DOCX"):
        try:
            document = docx.Document(io.BytesIO(data))
            skipped_styles = {style.style_id for style in document.styles if _SKIPPED_STYLE.search(style.name or "")}
            body = document.element.body
        # python-docx raises the last two for XML with unexpected elements.
        except (OpcError, docx.exceptions.PythonDocxError, AttributeError, TypeError) as error:
            raise InvalidFileError(f"not readable as DOCX: {error}") from error
    texts = [] if body is None else _generate_paragraphs(body, skipped_styles)
    return join_lines([lines for text in texts for lines in split_at_line_breaks(text)])


def _generate_paragraphs(body: Any, skipped_styles: set[str]) -> Iterator[str]:
    """Yield the text of each paragraph, with NUL for a line break."""
    open_paragraphs: list[list[str]] = []  # a text box nests paragraphs
    walker = etree.iterwalk(body, events=("start", "end"))
    for event, element in walker:
        if element.tag == f"{_W}p":
            if event == "start":
                open_paragraphs.append([])
                continue
            text, style = "".join(open_paragraphs.pop()), element.find(f"{_W}pPr/{_W}pStyle")
            if style is None or style.get(f"{_W}val") not in skipped_styles:
                yield text
        elif event == "start":
            if element.tag in _SKIPPED_TAGS or _is_hidden_run(element):
                walker.skip_subtree()
            elif open_paragraphs:
                is_text = element.tag == f"{_W}t"
                open_paragraphs[-1].append((element.text or "") if is_text else _CHARACTER_TAGS.get(element.tag, ""))


def _is_hidden_run(element: Any) -> bool:
    flag = element.find(f"{_W}rPr/{_W}vanish") if element.tag == f"{_W}r" else None
    return flag is not None and flag.get(f"{_W}val") not in ("0", "false", "off")


DOCX: DocumentFormat = FileFormat("Word", (".docx",), detect_no_signature, read_docx)
