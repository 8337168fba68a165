"""Gettext PO catalogs, without fuzzy, obsolete and untranslated messages."""

import gettext
import re
from collections.abc import Iterator
from typing import Any

import polars as pl
lazy import polib

from corpuskit.errors import InvalidFileError
from corpuskit.file_format import FileFormat, detect_no_signature
from corpuskit.inputs.files import InputFile
from corpuskit.inputs.labels import parse_path_labels
from corpuskit.inputs.readers.base import STRICT, ReadOptions
from corpuskit.inputs.readers.localization import MAX_LOCALIZATION_BYTES, Unit, convert_units
from corpuskit.inputs.row_limits import apply_row_limits
from corpuskit.text.decoding import decode_text
from corpuskit.text.language_codes import LanguagePair

_PLURAL_EXPRESSION = re.compile(r"\bplural\s*=([^;]*)")
_LONG_STRING = re.compile(r'^(?:[ \t]*+".*"[ \t\r]*+\n\s*+){20,}+', re.MULTILINE)
_PLURAL_COUNT = 5  # selects the general plural in languages with a dual or a paucal


@apply_row_limits
def read_po(files: tuple[InputFile, ...], langs: LanguagePair, options: ReadOptions = STRICT) -> Iterator[pl.DataFrame]:
    """`position` is the number of the message. A message with plural forms gives up to two pairs."""
    text = decode_text(files[0].read_bytes(MAX_LOCALIZATION_BYTES))
    # polib splits lines with `str.splitlines`, which also splits inside a string at these characters.
    text = re.sub("[\x0b\x0c\x1c-\x1e\x85\u2028\u2029]", " ", text)
    text = _LONG_STRING.sub(_join_string_lines, text)
    try:
        catalog = polib.pofile(f"#\n{text}\n", encoding="utf-8")  # the comment keeps the text from being a path
    except (OSError, ValueError, IndexError) as error:
        detail = re.sub(r"\(line (\d+)\)", lambda match: f"(line {int(match[1]) - 1})", str(error))
        raise InvalidFileError(f"not readable as PO: {detail}") from error
    language = catalog.metadata.get("Language") or parse_path_labels(files[0].document, langs).language
    return convert_units(_generate_units(catalog, (catalog.metadata.get("X-Source-Language"), language)), langs)


def _join_string_lines(match: re.Match[str]) -> str:
    """polib's time is quadratic in the continuation lines of a string. Blank lines preserve the line numbers."""
    lines = match[0].split("\n")
    return '"' + "".join(line.strip()[1:-1] for line in lines) + '"' + "\n" * (len(lines) - 1)


def _generate_units(catalog: Any, labels: tuple[str | None, str | None]) -> Iterator[Unit]:
    singular_index, plural_index = _find_plural_indexes(catalog.metadata.get("Plural-Forms", ""))
    for position, entry in enumerate(catalog, 1):
        if entry.obsolete or entry.fuzzy:
            continue
        yield Unit(entry.msgid, entry.msgstr or entry.msgstr_plural.get(singular_index, ""), position, labels)
        if plural_index != singular_index and entry.msgid_plural:
            yield Unit(entry.msgid_plural, entry.msgstr_plural.get(plural_index, ""), position, labels)


def _find_plural_indexes(plural_forms: str) -> tuple[int, int]:
    """Return the indexes of the `msgstr` forms that translate `msgid` and `msgid_plural`."""
    match = _PLURAL_EXPRESSION.search(plural_forms)
    try:
        select_form = gettext.c2py(match[1] if match else "")
        return select_form(1), select_form(_PLURAL_COUNT)
    except ValueError, ZeroDivisionError, SyntaxError:
        return 0, 1


PO = FileFormat("PO", (".po",), detect_no_signature, read_po)
