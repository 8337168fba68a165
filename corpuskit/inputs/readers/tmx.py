"""TMX translation memories.

The text is split at `<tu>` tags before it is parsed, so that a malformed translation unit affects only itself.
"""

import re
from collections.abc import Iterator
from functools import lru_cache
from html.entities import html5
from itertools import chain, pairwise
from typing import Any

import polars as pl
from lxml import etree

from corpuskit.errors import InvalidFileError
from corpuskit.file_format import FileFormat
from corpuskit.inputs.columns import find_language_index, resolve_language_name
from corpuskit.inputs.files import InputFile
from corpuskit.inputs.lines import MAX_LINE_BYTES, add_positions, read_text_blocks
from corpuskit.inputs.readers.base import STRICT, ReadOptions
from corpuskit.inputs.readers.inline_codes import XML_LANG, extract_inline_text
from corpuskit.inputs.row_limits import apply_row_limits
from corpuskit.text.language_codes import LanguagePair

_PROPERTY_COLUMNS = {"x-document": "document", "x-origin": "origin", "x-license": "license"}
_SCHEMA = dict.fromkeys(["source", "target", *_PROPERTY_COLUMNS.values()], pl.String)
_SIGNATURE_CHARACTERS = 4096
_MAX_EXCERPT_CHARACTERS = 1000

_LEGACY_ENCODING = re.compile(rb"""\s*<\?xml[^>]*?encoding\s*=\s*["'](?!utf|ucs|us-ascii)([\w.-]+)""", re.IGNORECASE)
_UNIT_START = re.compile(r"<(?:\w++:)?tu[\s>/]")
_UNIT_END = re.compile(r"</(?:\w++:)?tu\s*+>")
_COMMENT = re.compile(r"<!--.*?(?:-->|\Z)", re.DOTALL)
_INTERNAL_SUBSET = re.compile(r"<!DOCTYPE[^\[>]*+(\[.*\])\s*>", re.DOTALL)
_NAMESPACE_DECLARATION = re.compile(r"""\s(xmlns:[\w.-]+)\s*=\s*("[^"<]*"|'[^'<]*')""")
# XML 1.0 forbids these characters, literally or as references, but CAT tools copy them from Word documents.
_ILLEGAL_CHARACTER_OR_REFERENCE = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]|&(#?\w{1,31});")
_WHITESPACE_CONTROLS = "\x0b\x0c\x1c\x1d\x1e\x1f"


@apply_row_limits
def read_tmx(
    files: tuple[InputFile, ...], langs: LanguagePair, options: ReadOptions = STRICT
) -> Iterator[pl.DataFrame]:
    return add_positions(_read_frames(files[0], langs, options))


def detect_tmx(text: str) -> int | None:
    return offset if (offset := text.find("<tmx", 0, _SIGNATURE_CHARACTERS)) >= 0 else None


def _read_frames(file: InputFile, langs: LanguagePair, options: ReadOptions) -> Iterator[pl.DataFrame]:
    labels: set[str] = set()
    has_pair = False
    position = 0
    for units in _parse_units(file):
        rows = []
        for unit in units:
            position += 1
            if isinstance(unit, str):
                options.on_malformed_record(position, f"translation unit {position} is not well-formed XML")
                rows.append((unit[:_MAX_EXCERPT_CHARACTERS], *[None] * (len(_SCHEMA) - 1)))
                continue
            variants: dict[str | None, Any] = {}
            properties = {}
            for child in unit.iterchildren("{*}tuv", "{*}prop"):
                if child.tag.endswith("prop"):
                    properties[child.get("type")] = child.text
                else:
                    variants.setdefault(child.get(XML_LANG) or child.get("lang") or "", child)
            source, target = map(variants.get, _select_side_labels(tuple(variants), langs))
            if not has_pair:
                labels.update(filter(None, variants))
                has_pair = source is not None and target is not None
            texts = _extract_segment_text(source, langs.source), _extract_segment_text(target, langs.target)
            rows.append((*texts, *map(properties.get, _PROPERTY_COLUMNS)))
        yield pl.DataFrame(rows, schema=_SCHEMA, orient="row")
    if labels and not has_pair:
        label_list = ", ".join(sorted(labels)[:12])
        raise InvalidFileError(
            f"no translation unit contains both {langs.source} and {langs.target}; it has {label_list}",
            "other_language",
        )


def _parse_units(file: InputFile) -> Iterator[list[Any]]:
    """Yield the `<tu>` elements of each block of `file`. A malformed unit is represented by its source text."""
    declaration = _LEGACY_ENCODING.match(file.read_head(_SIGNATURE_CHARACTERS))
    blocks = read_text_blocks(file, separator=b">", declared_encoding=declaration[1].decode() if declaration else None)
    opening_tag = None
    text = ""
    for block in chain(blocks, [""]):
        text += block
        if len(text) > MAX_LINE_BYTES:
            raise InvalidFileError(f"a translation unit exceeds {MAX_LINE_BYTES >> 20} MB", "too_large")
        if "<!--" in text:
            if block and text.rfind("<!--") > text.rfind("-->"):
                continue
            text = _COMMENT.sub("", text)
        offsets = [match.start() for match in _UNIT_START.finditer(text)]
        if not offsets:
            continue
        opening_tag = opening_tag or _build_opening_tag(text[: offsets[0]])
        if not block:
            offsets.append(len(text))
        # The last unit can continue in the next block.
        chunk, text = text[: offsets[-1]], text[offsets[-1] :]
        if block and (root := _parse_fragment(opening_tag, chunk[offsets[0] :])) is not None:
            yield list(root.iter("{*}tu"))
        else:
            yield [_parse_single_unit(opening_tag, chunk[start:end]) for start, end in pairwise(offsets)]


def _build_opening_tag(prolog: str) -> str:
    """Return the start of a document for fragments, with the entities and namespace prefixes declared in `prolog`."""
    subset = _INTERNAL_SUBSET.search(prolog[: 1 << 16])
    namespaces = "".join(f" {name}={uri}" for name, uri in dict(_NAMESPACE_DECLARATION.findall(prolog)).items())
    return f"<!DOCTYPE body {subset[1] if subset else ''}><body{namespaces}>"


def _parse_fragment(opening_tag: str, fragment: str) -> Any:
    """Return the root element around `fragment`, or None if it is malformed. External entities are never loaded."""
    parser = etree.XMLParser(resolve_entities="internal", no_network=True, remove_pis=True)
    try:
        return etree.fromstring(f"{opening_tag}{fragment}</body>".encode(), parser)
    except etree.XMLSyntaxError:
        return None


def _parse_single_unit(opening_tag: str, text: str) -> Any:
    if end_tag := _UNIT_END.search(text):
        text = text[: end_tag.end()]
    root = _parse_fragment(opening_tag, _ILLEGAL_CHARACTER_OR_REFERENCE.sub(_replace_illegal_character, text))
    return text if root is None else root[0]


def _replace_illegal_character(match: re.Match[str]) -> str:
    """Remove a control character, or replace it with a space. Convert an HTML entity to character references."""
    character, name = match[0], match[1]
    if name and f"{name};" in html5:
        return "".join(f"&#{ord(part)};" for part in html5[f"{name};"])
    if name:
        number = re.fullmatch(r"#(?:([0-9]+)|x([0-9A-Fa-f]+))", name)
        code_point = (int(number[1]) if number[1] else int(number[2], 16)) if number else None
        if code_point is None or code_point >= 0x20 or chr(code_point) in "\t\n\r":
            return match[0]
        character = chr(code_point)
    return " " if character in _WHITESPACE_CONTROLS else ""


@lru_cache(maxsize=256)
def _select_side_labels(labels: tuple[str, ...], langs: LanguagePair) -> list[str | None]:
    codes = [
        resolve_language_name(label, langs) or resolve_language_name(label.partition("-")[0], langs) for label in labels
    ]
    indexes = find_language_index(codes, *langs), find_language_index(codes, *langs[::-1])
    return [None if index is None else labels[index] for index in indexes]


def _extract_segment_text(variant: Any, language: str) -> str | None:
    """Return the text of the `<tuv>` element `variant`."""
    if variant is None:
        return None
    for segment in variant.iterchildren("{*}seg"):
        return extract_inline_text(segment, language)
    return ""


TMX = FileFormat("TMX", (".tmx",), detect_tmx, read_tmx)
