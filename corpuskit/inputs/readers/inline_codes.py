"""The text of a TMX or XLIFF segment, without its inline codes."""

import re
from collections.abc import Iterator
from typing import Any

from corpuskit.text.language_codes import uses_word_spacing

XML_LANG = "{http://www.w3.org/XML/1998/namespace}lang"

# Native formatting codes and placeholders, not text.
_INLINE_CODE_TAGS = frozenset({"bpt", "ept", "it", "ph", "ut", "x", "bx", "ex", "sc", "ec", "cp"})
_BREAK_TYPE = re.compile(r"(?i)(?:^|[\W_])(?:[lpc]b|br|tab|lf|cr|crlf|newline|line|\w*break|space|nbsp)(?:$|[\W_])")
_BREAK_CODE = re.compile(
    r"(?i)\A\s+\Z|</?(?:\w+:|x-)?(?:br|lb|p|div|li|t[dhr]|h[1-6]|tab|cr|lf|\w*break|\w*return)\b"
    r"|\\(?:[nrt]|line|par|tab)\b|&(?:nbsp|#(?:9|10|13|160|x[9AD]));|\{?\\r\\n|<:(?:hr|t)>"
)
_WORD_BOUNDARY = "\0"  # marks an inline code that separates words; XML text cannot contain it
_MARKED_BOUNDARY = re.compile(r"(?<=\S)\0+(?=[^\s\0.,;:!?)])")


def extract_inline_text(segment: Any, language: str) -> str:
    """Return the text of the element `segment`, with a space for each inline code that separates words."""
    if not len(segment):
        return segment.text or ""
    text = "".join(_generate_text_parts(segment))
    if uses_word_spacing(language):
        text = _MARKED_BOUNDARY.sub(" ", text)
    else:
        text = re.sub(r"(?<=[A-Za-z0-9])\0+(?=[A-Za-z0-9])", " ", text)
    return text.replace(_WORD_BOUNDARY, "")


def _generate_text_parts(element: Any) -> Iterator[str]:
    yield element.text or ""
    for child in element.iterchildren():
        tag = child.tag.rpartition("}")[2] if isinstance(child.tag, str) else "ph"
        code_type = child.get("subType") or child.get("ctype") or child.get("type") or ""
        if tag not in _INLINE_CODE_TAGS:
            yield from _generate_text_parts(child)
        elif tag in ("ph", "x") and not child.text and not code_type:
            yield _WORD_BOUNDARY  # a standalone code with omitted content rarely occurs inside a word
        elif _BREAK_TYPE.search(code_type) or _BREAK_CODE.search(child.text or ""):
            yield _WORD_BOUNDARY
        yield child.tail or ""
    if element.tag.rpartition("}")[2] == "br":
        yield _WORD_BOUNDARY
