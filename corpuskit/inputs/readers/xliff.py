"""XLIFF 1.2 and 2, without the units that are untranslated or still need a review."""

import re
from collections.abc import Iterator
from typing import Any

import polars as pl

from corpuskit.errors import InvalidFileError
from corpuskit.file_format import FileFormat
from corpuskit.inputs.files import InputFile
from corpuskit.inputs.readers.base import STRICT, ReadOptions
from corpuskit.inputs.readers.inline_codes import XML_LANG, extract_inline_text
from corpuskit.inputs.readers.localization import MAX_LOCALIZATION_BYTES, Unit, convert_units
from corpuskit.inputs.row_limits import apply_row_limits
from corpuskit.subtitles.formats.xml_parsing import parse_xml
from corpuskit.text.decoding import decode_text
from corpuskit.text.language_codes import LanguagePair, find_language_code

_SIGNATURE = re.compile(r"\s*+(?:<[?!][^>]*+>\s*+)*+<(?:\w+:)?xliff\b")
_UNFINISHED_STATE = re.compile(r"new|initial|needs-.*")
_SUGGESTION_QUALIFIER = re.compile(r"fuzzy-match|.*-suggestion|rejected-.*")


def detect_xliff(text: str) -> int | None:
    return 0 if _SIGNATURE.match(text) else None


@apply_row_limits
def read_xliff(
    files: tuple[InputFile, ...], langs: LanguagePair, options: ReadOptions = STRICT
) -> Iterator[pl.DataFrame]:
    """`position` is the number of the `<trans-unit>` or `<segment>` element."""
    root = parse_xml(decode_text(files[0].read_bytes(MAX_LOCALIZATION_BYTES)), "XLIFF")
    if root.tag.rpartition("}")[2] != "xliff":
        raise InvalidFileError("not XLIFF: the root element is not <xliff>")
    return convert_units(_generate_units(root), langs)


def _generate_units(root: Any) -> Iterator[Unit]:
    for position, unit in enumerate(root.iter("{*}trans-unit", "{*}segment"), 1):
        source, target = unit.find("{*}source"), unit.find("{*}target")
        if source is None or target is None or not _is_finished(unit, target):
            continue
        file = next(unit.iterancestors("{*}file"), root)
        labels = (
            file.get("source-language") or root.get("srcLang") or source.get(XML_LANG),
            file.get("target-language") or root.get("trgLang") or target.get(XML_LANG),
        )
        source_language, target_language = (find_language_code(label or "") or "" for label in labels)
        for original, translation in _pair_segments(unit, source, target):
            texts = extract_inline_text(original, source_language), extract_inline_text(translation, target_language)
            yield Unit(*texts, position, labels)


def _is_finished(unit: Any, target: Any) -> bool:
    flags = (element.get("translate") for element in (unit, *unit.iterancestors()))
    if next(filter(None, flags), None) == "no":
        return False
    if unit.get("approved") == "yes":
        return True
    if state := target.get("state") or unit.get("state"):
        return not _UNFINISHED_STATE.fullmatch(state)
    return not _SUGGESTION_QUALIFIER.fullmatch(target.get("state-qualifier", ""))


def _pair_segments(unit: Any, source: Any, target: Any) -> list[tuple[Any, Any]]:
    """Return the sentences that CAT tools mark inside an XLIFF 1.2 unit, or else the whole unit."""
    if not (originals := unit.findall("{*}seg-source//{*}mrk[@mtype='seg']")):
        return [(source, target)]
    translations = {mark.get("mid"): mark for mark in target.iterfind(".//{*}mrk[@mtype='seg']")}
    pairs = [(mark, translations[mark.get("mid")]) for mark in originals if mark.get("mid") in translations]
    return pairs if translations else [(source, target)]


XLIFF = FileFormat("XLIFF", (".xlf", ".xliff", ".sdlxliff", ".mqxliff", ".mxliff"), detect_xliff, read_xliff)
