"""HTML. The markup alone selects the body text, so a page and its translation lose the same parts.

A content extractor such as trafilatura decides by text length, and returns a short page as one paragraph.
"""

import re
from collections.abc import Iterator
from typing import Any

lazy from lxml import etree

from corpuskit.documents.formats.base import MAX_TAGS, DocumentFormat, check_text_size
from corpuskit.documents.unwrapping import join_lines, split_at_line_breaks
from corpuskit.errors import InvalidFileError
from corpuskit.file_format import FileFormat
from corpuskit.text.decoding import decode_text

type _Element = Any  # lxml has no type annotations

_PROLOG = r"(?:<[?!][^>]*+>\s*+)"
_SIGNATURE = re.compile(rf"(?is:{_PROLOG}*?<!doctype html|{_PROLOG}*+<html\b.*?<(?:head|body)\b)")
# XHTML allows <script/>, which an HTML parser would leave open until the end of the file.
_SELF_CLOSING_TAG = re.compile(r"<(?!br\b)([A-Za-z][\w:]*+)((?:\s[^<>]*+)?)(?<=/)>|<(?!br\b)([A-Za-z][\w:]*+)/>")
# Browsers keep what follows these tags in the body, whereas libxml2 would start a second tree.
_DOCUMENT_END_TAG = re.compile(r"(?i)</(?:html|body)\b[^<>]*+>")

_HEADING_TAGS = frozenset({"h1", "h2", "h3", "h4", "h5", "h6"})
_BLOCK_TAGS = _HEADING_TAGS | {
    "address", "article", "aside", "blockquote", "body", "caption", "center", "dd", "details", "div", "dl", "dt",
    "fieldset", "figcaption", "figure", "footer", "form", "header", "hr", "legend", "li", "main", "nav", "ol", "p",
    "pre", "section", "summary", "table", "td", "th", "tr", "ul",
}  # fmt: skip
_SKIPPED_TAGS = frozenset({
    "annotation", "audio", "button", "canvas", "del", "dialog", "head", "iframe", "nav", "noscript", "object", "pre",
    "rp", "rt", "script", "select", "style", "svg", "template", "textarea", "title", "video",
})  # fmt: skip
# Values of `role` and `epub:type`, without the prefix "doc-".
_SKIPPED_ROLES = frozenset({
    "banner", "backlink", "complementary", "contentinfo", "dialog", "landmarks", "menu", "menubar", "navigation",
    "noteref", "pagebreak", "search", "toc", "toolbar",
})  # fmt: skip
_SKIPPED_CLASSES = frozenset({"headerlink", "mw-editsection", "pagenum", "sr-only", "visually-hidden"})
_HIDDEN_STYLE = re.compile(r"display\s*:\s*none|visibility\s*:\s*hidden")
_TEMPLATE_TAGS = frozenset({"aside", "footer", "form", "header"})
_TEMPLATE_NAME = re.compile(
    r"(?i)(?<![a-z])(?:nav|navbar|navigation|menu|breadcrumbs?|sidebar|header|masthead|footer|toc|pagination|pager"
    r"|cookies?|consent|share|sharing|social|related|comments|newsletter|advertisement|ads)(?![a-z])"
)
_MAX_TEMPLATE_FRACTION = 0.5  # of the text; a larger element, such as <div class="has-sidebar">, wraps the body
_MAX_LINK_FRACTION = 0.8  # of the letters and digits in a paragraph


def detect_html(text: str) -> int | None:
    return 0 if _SIGNATURE.match(text) else None


def read_html(data: bytes) -> list[str]:
    check_text_size(len(data))
    return join_lines(extract_paragraph_lines(decode_text(data), is_web_page=True))


def extract_paragraph_lines(markup: str, is_web_page: bool = False) -> list[list[str]]:
    """Return the source lines of each paragraph. `is_web_page` also removes the site's template around the body."""
    if markup.count("<") > MAX_TAGS:
        raise InvalidFileError(f"a document can have at most {MAX_TAGS:,} tags", "too_large")
    markup = _SELF_CLOSING_TAG.sub(lambda tag: f"<{tag[1] or tag[3]}{tag[2] or ''}></{tag[1] or tag[3]}>", markup)
    markup = _DOCUMENT_END_TAG.sub("", markup)
    parser = etree.HTMLParser(encoding="utf-8", remove_comments=True, remove_pis=True, huge_tree=True)
    root = etree.fromstring(markup.replace("\0", "").encode("utf-8", "replace"), parser)
    if errors := parser.error_log.filter_from_fatals():
        raise InvalidFileError(f"not readable as HTML: {errors[0].message.partition(',')[0].strip()}")
    if root is None:
        return []
    template: set[_Element] = set()
    if is_web_page:
        lengths = _measure_text_lengths(root)
        root = max(root.xpath(".//main | .//*[@role='main']"), key=lengths.__getitem__, default=root)
        max_length = _MAX_TEMPLATE_FRACTION * lengths[root]
        template = {element for element in root.iter() if lengths[element] < max_length and _is_template(element)}
    return [lines for text in _generate_blocks(root, template) for lines in split_at_line_breaks(text)]


def _measure_text_lengths(root: _Element) -> dict[_Element, int]:
    lengths: dict[_Element, int] = {}
    for element in reversed(list(root.iter())):
        length = len((element.text or "").strip()) + sum(lengths[c] + len((c.tail or "").strip()) for c in element)
        lengths[element] = 0 if _is_skipped(element) else length
    return lengths


def _is_skipped(element: _Element) -> bool:
    if element.tag in _SKIPPED_TAGS:
        return True
    if element.tag == "sup" and not element.text and element.find("a") is not None:
        return True  # a footnote reference
    if not (attributes := element.attrib) or element.tag in ("html", "body"):
        return False
    roles = f"{attributes.get('role', '')} {attributes.get('epub:type', '')}".replace("doc-", "").split()
    return (
        "hidden" in attributes
        or attributes.get("aria-hidden") == "true"
        or not _SKIPPED_ROLES.isdisjoint(roles)
        or not _SKIPPED_CLASSES.isdisjoint(attributes.get("class", "").split())
        or bool(_HIDDEN_STYLE.search(attributes.get("style", "")))
    )


def _is_template(element: _Element) -> bool:
    names = f"{element.get('class', '')} {element.get('id', '')}"
    # The identifier of a section is often made from its heading, which can be any word.
    has_template_name = element.tag in ("div", "ul", "ol", "table", "td") and _TEMPLATE_NAME.search(names)
    if not (element.tag in _TEMPLATE_TAGS or has_template_name) or "section" in names.split():
        return False
    is_header = element.tag == "header" or "header" in names.lower()
    return not (is_header and next(element.iterancestors("article", "main", "section"), None) is not None)


def _generate_blocks(root: _Element, template: set[_Element]) -> Iterator[str]:
    """Yield the text between block tags, with NUL for <br>. Blocks that consist of links or of code are omitted."""
    parts: list[str] = []
    marked_parts: list[str] = []  # those inside a link or code
    marked_elements: list[_Element] = []
    heading_depth = 0
    walker = etree.iterwalk(root, events=("start", "end"))
    for event, element in walker:
        is_start = event == "start"
        if element.tag in _BLOCK_TAGS or (element is root and not is_start):
            text = "".join(parts)
            if heading_depth or _count_letters("".join(marked_parts)) <= _MAX_LINK_FRACTION * _count_letters(text):
                yield text
            parts, marked_parts = [], []
            heading_depth += (element.tag in _HEADING_TAGS) * (1 if is_start else -1)
        if not is_start:
            if marked_elements and marked_elements[-1] is element:
                marked_elements.pop()
            part = element.tail
        elif element in template or _is_skipped(element):
            walker.skip_subtree()
            continue
        else:
            if element.tag == "code" or (element.tag == "a" and "href" in element.attrib):
                marked_elements.append(element)
            part = "\0" if element.tag == "br" else element.text
        if part:
            parts.append(part)
            if marked_elements:
                marked_parts.append(part)


def _count_letters(text: str) -> int:
    return sum(map(str.isalnum, text))


HTML: DocumentFormat = FileFormat("HTML", (".html", ".htm", ".xhtml"), detect_html, read_html)
