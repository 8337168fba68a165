"""The decision whether a text file is a document or a side of a Moses bitext, which depends on the other inputs."""

import csv
import re
from collections import defaultdict
from collections.abc import Sequence
from typing import Literal, NamedTuple

import pycountry

from corpuskit.documents.formats.base import MAX_TEXT_BYTES
from corpuskit.documents.formats.plain_text import PLAIN_TEXT, decode_lines, has_blank_separators, is_prose
from corpuskit.errors import InvalidFileError
from corpuskit.inputs.columns import SIDE_NAMES
from corpuskit.inputs.files import InputFile
from corpuskit.inputs.formats import detect_bitext_format, is_documentation
from corpuskit.inputs.readers.moses import MOSES
from corpuskit.text.language_codes import find_language_code

type Segmentation = Literal["sentences", "lines"]

_SAMPLE_BYTES = 1 << 16
_WORD = re.compile(r"[^\W_]+")
_COLUMN_SEPARATOR = re.compile(r"\S *\t+ *\S| \|\|\| ")
_CSV_HEADER = re.compile(r"[^.!?,;|]{0,40}([,;|])(?:[^.!?,;|]{0,40}\1)*[^.!?,;|]{1,40}")
_MIN_TABLE_FRACTION = 0.6  # of the lines
_MIN_CSV_FRACTION = 0.9  # of the lines


class _Layout(NamedTuple):
    is_prose: bool
    has_blank_separators: bool
    line_count: int | None  # None if the file is longer than the sample


def select_documents(
    documents: Sequence[InputFile], text_files: Sequence[InputFile], has_other_input: bool, is_forced: bool
) -> set[InputFile]:
    """Return those of `documents`, which have a document format, and of `text_files` that are to be aligned.

    `has_other_input` says whether there are subtitles or tables. `is_forced` makes all plain text a document.
    """
    layouts = {file: layout for file in text_files if (layout := _detect_layout(file, is_forced))}
    # The other side of x.en can be x.vi.txt.
    moses_names = {_strip_language_tags(file) for file in text_files if _is_language_tag(file.suffix[1:])}
    groups: dict[tuple[str, ...], list[InputFile]] = defaultdict(list)
    for file in (*documents, *layouts):
        groups[_strip_language_tags(file)].append(file)
    selected: set[InputFile] = set()
    # Files that are usually notes beside other inputs: a README, and untagged text with one sentence per line.
    ambiguous_files: list[InputFile] = []
    for name, group in groups.items():
        if len(group) == 1 and is_documentation(group[0]):
            ambiguous_files += group
        elif is_forced or (name not in moses_names and _is_document_group(group, layouts)):
            selected.update(group)
        elif len(group) == 1 and not _has_language_tag(group[0]):
            ambiguous_files += group
        else:
            selected.update(file for file in group if file not in layouts)
    unselected_count = len(documents) + len(text_files) - len(selected) - len(ambiguous_files)
    if not has_other_input and not unselected_count and len(selected) + len(ambiguous_files) > 1:
        selected.update(ambiguous_files)
    return selected


def _is_document_group(group: list[InputFile], layouts: dict[InputFile, _Layout]) -> bool:
    """Return whether the files of `group`, whose names differ only in language tags and suffixes, are documents."""
    text_files = [file for file in group if file in layouts]
    if len(group) > 1 and sum(map(_has_language_tag, text_files)) < 2:
        return True  # no two of them can be Moses sides
    text_layouts = [layouts[file] for file in text_files]
    if not text_layouts or any(layout.is_prose for layout in text_layouts):
        return True
    # Double-spaced sentences are Moses text only if the line counts agree.
    line_counts = {layout.line_count for layout in text_layouts}
    is_line_parallel = len(line_counts) == 1 and (len(group) > 1 or _has_language_tag(group[0]))
    return any(layout.has_blank_separators for layout in text_layouts) and not is_line_parallel


def _detect_layout(file: InputFile, is_forced: bool) -> _Layout | None:
    """Return None if `file` cannot be a document: a table, structured data, or a Moses side by its suffix or size."""
    if file.suffix not in PLAIN_TEXT.suffixes and (not is_forced or file.suffix in MOSES.suffixes):
        return None
    if file.size > MAX_TEXT_BYTES and not is_forced:
        return None
    try:
        head = file.read_head(_SAMPLE_BYTES)
    except InvalidFileError:
        return None  # the bitext reader reports the error
    lines = decode_lines(head)
    if detect_bitext_format("\n".join(lines)) or _is_table([line for line in lines if line.strip()]):
        return None
    line_count = len("\n".join(lines).rstrip().split("\n")) if len(head) < _SAMPLE_BYTES else None
    return _Layout(not is_forced and is_prose(lines), has_blank_separators(lines), line_count)


def _is_table(lines: list[str]) -> bool:
    if sum(bool(_COLUMN_SEPARATOR.search(line)) for line in lines) > _MIN_TABLE_FRACTION * len(lines):
        return True
    if len(lines) < 2 or not (header := _CSV_HEADER.fullmatch(lines[0][:1000])):
        return False
    try:
        widths = [len(row) for row in csv.reader(lines, delimiter=header[1], skipinitialspace=True)]
    except csv.Error:
        return False
    return widths.count(widths[0]) >= _MIN_CSV_FRACTION * len(widths)


def _list_name_words(file: InputFile) -> list[str]:
    """Return the words in the path of `file`, without the suffix of a format."""
    words = _WORD.findall(file.document.lower().removesuffix(file.compression or ""))
    return words[:-1] if file.suffix else words


def _is_language_tag(word: str) -> bool:
    return find_language_code(word) is not None or any(word in names for names in SIDE_NAMES)


def _has_language_tag(file: InputFile) -> bool:
    """Unlike `_is_language_tag`, also accept ISO 639-3 codes, since the requested languages are not known here."""
    return any(_is_language_tag(word) or pycountry.languages.get(alpha_3=word) for word in _list_name_words(file))


def _strip_language_tags(file: InputFile) -> tuple[str, ...]:
    """Return the words in the path of `file` that are neither a language tag nor the region or script of one."""
    words = _list_name_words(file)
    return tuple(
        word
        for previous, word in zip(["", *words], words, strict=False)
        if not _is_language_tag(word) and not find_language_code(f"{previous}_{word}")
    )
