"""The format registry, and the classification of input files by suffix and signature."""

import re
from collections.abc import Collection
from dataclasses import dataclass
from enum import Enum, auto

import polars as pl

from corpuskit.documents.formats.base import MAX_DOCUMENT_BYTES, MAX_TEXT_BYTES, DocumentFormat
from corpuskit.documents.formats.docx import DOCX
from corpuskit.documents.formats.epub import EPUB
from corpuskit.documents.formats.html import HTML
from corpuskit.documents.formats.markdown import MARKDOWN
from corpuskit.documents.formats.pdf import PDF
from corpuskit.documents.formats.plain_text import PLAIN_TEXT, decode_lines
from corpuskit.errors import InvalidFileError
from corpuskit.file_format import FileFormat, normalize_head
from corpuskit.inputs.files import COMPRESSION_SUFFIXES, InputFile
from corpuskit.inputs.lines import detect_wide_encoding
from corpuskit.inputs.readers.base import BitextReader
from corpuskit.inputs.readers.delimited import CSV, TSV
from corpuskit.inputs.readers.json_records import JSON, JSON_LINES
from corpuskit.inputs.readers.moses import MOSES
from corpuskit.inputs.readers.parquet import PARQUET
from corpuskit.inputs.readers.po import PO
from corpuskit.inputs.readers.tmx import TMX
from corpuskit.inputs.readers.xliff import XLIFF
from corpuskit.inputs.readers.xlsx import XLSX
from corpuskit.subtitles.formats import SUBTITLE_FORMATS, SUBTITLE_SUFFIXES, has_subtitle_signature
from corpuskit.subtitles.formats.unsupported import UNSUPPORTED_SUBTITLE_SUFFIXES
from corpuskit.subtitles.video import VIDEO_SUFFIXES
from corpuskit.text.repair import repair_text

# Formats that store both languages in one file, in the order in which their signatures are tested.
SINGLE_FILE_FORMATS = (TMX, XLIFF, PO, JSON, JSON_LINES, PARQUET, XLSX, TSV, CSV)
BITEXT_FORMATS = (*SINGLE_FILE_FORMATS, MOSES)
# Plain text is not listed, because it is a document only in some contexts: see `document_selection`.
DOCUMENT_FORMATS = (MARKDOWN, HTML, DOCX, EPUB, PDF)
FORMATS = (*SUBTITLE_FORMATS, *BITEXT_FORMATS, *DOCUMENT_FORMATS, PLAIN_TEXT)
_BINARY_FORMATS = (PARQUET, XLSX, DOCX, EPUB, PDF)


class FileKind(Enum):
    SUBTITLE = auto()
    VIDEO = auto()
    DOCUMENT = auto()
    BITEXT = auto()  # a format that stores both languages in one file
    TEXT = auto()  # a Moses side, a plain-text document, or a table with an unregistered suffix


@dataclass(frozen=True)
class _UnreadFormat:
    """A format that is recognized only to reject it with advice. Otherwise it could be paired as Moses text."""

    name: str
    suffixes: str  # separated by spaces
    signature: bytes | None  # matched at the start of the file, without NUL bytes, byte order mark and whitespace
    advice: str
    reason: str = "unsupported"


_TO_TEXT = "convert it to DOCX, EPUB, HTML, Markdown or plain text"
_TO_TMX = "convert it to TMX, XLIFF, PO or TSV"
_TO_CSV = "save it as xlsx or CSV"
_UNREAD_FORMATS = (
    _UnreadFormat("word processor", ".doc .odt .rtf .pages .wpd", rb"\{\\rtf1", _TO_TEXT),
    _UnreadFormat("presentation", ".ppt .pptx .odp", None, _TO_TEXT),
    _UnreadFormat("e-book", ".mobi .azw3 .fb2 .djvu", None, _TO_TEXT),
    _UnreadFormat("web archive", ".mhtml .mht", None, _TO_TEXT),
    _UnreadFormat("markup", ".rst .adoc .tex .ipynb", None, _TO_TEXT),
    _UnreadFormat(
        "gettext",
        ".pot .mo",
        rb'(?:#.*+\s++)*+msg(?:id|ctxt) "|\xde\x12\x04\x95',
        "only translated catalogs with the suffix .po are read",
    ),
    _UnreadFormat("localization", ".tbx .sdltm .ttx .resx .strings .properties .ftl .yaml .yml", None, _TO_TMX),
    _UnreadFormat("spreadsheet", ".xls .xlsb .ods .numbers", None, _TO_CSV),
    _UnreadFormat("legacy Microsoft Office", "", rb"\xd0\xcf\x11\xe0", "save it as xlsx, CSV or plain text"),
    _UnreadFormat(
        "binary data",
        ".arrow .feather .avro .orc .pkl .pickle .npy .npz .h5 .tfrecord .db .sqlite",
        rb"ARROW1|SQLite format 3",
        "convert it to Parquet or JSON Lines",
    ),
    _UnreadFormat("archive", ".rar .7z .tar .tgz", rb"Rar!\x1a|7z\xbc\xaf", "extract it, or use a zip archive"),
    _UnreadFormat(
        "compressed",
        ".lz4 .lzma",
        rb"PK\x03\x04|\x1f\x8b\x08|\xfd7zXZ|BZh\d1AY&SY|\x28\xb5\x2f\xfd",
        f"extract it, or give it the suffix of its format (.zip, .xlsx, .docx, {', '.join(COMPRESSION_SUFFIXES)})",
    ),
    _UnreadFormat(
        "XML",
        "",
        rb"(?s:<\?xml(?!.*<(?:(?:\w+:)?tmx|(?:\w+:)?xliff|mteval|srcset|refset|tstset|seg)\b))",
        "only TMX, XLIFF, WIT3 test sets and XML subtitles are read",
    ),
    _UnreadFormat("nested archive", ".zip", None, "extract the outer archive first", "nested_archive"),
    _UnreadFormat(
        "video, audio, image or font",
        ".avi .wmv .flv .mpg .mpeg .m2ts .vob .mp3 .m4a .mka .aac .flac .wav .ogg .opus "
        ".jpg .jpeg .png .gif .webp .ttf .otf .ttc",
        None,
        "it contains no text",
        "not_text",
    ),
)

_FORMATS_BY_SUFFIX = {suffix: file_format for file_format in SINGLE_FILE_FORMATS for suffix in file_format.suffixes}
_DOCUMENT_FORMATS_BY_SUFFIX = {suffix: entry for entry in DOCUMENT_FORMATS for suffix in entry.suffixes}
_UNREAD_FORMATS_BY_SUFFIX = {suffix: entry for entry in _UNREAD_FORMATS for suffix in entry.suffixes.split()}
_BITEXT_SUFFIXES = frozenset(suffix for file_format in BITEXT_FORMATS for suffix in file_format.suffixes)
# Subtitle and bitext formats both use these suffixes, so the signature decides.
_GENERIC_SUFFIXES = frozenset({".txt", ".xml", ".json"})
_SUBTITLE_ONLY_SUFFIXES = (SUBTITLE_SUFFIXES | UNSUPPORTED_SUBTITLE_SUFFIXES) - _GENERIC_SUFFIXES
_UNREAD_SIGNATURES = [(re.compile(entry.signature), entry) for entry in _UNREAD_FORMATS if entry.signature]
_DOCUMENTATION_NAME = re.compile(r"(?i)(?:readme|licen[cs]e|changelog|contributing)\.(?:md|rst|html|pdf|txt)")

_EXPECTED_SIGNATURES = ((TMX, "XML"), (XLIFF, "XML"), (PO, "gettext"))
_SIGNATURE_BYTES = 4096
_CONTROL_BYTE = re.compile(rb"[\x01-\x08\x0e-\x1a\x1c-\x1f]")
_MAX_CONTROL_BYTE_FRACTION = 0.05  # random bytes have 0.1


def is_documentation(file: InputFile) -> bool:
    """Return whether `file` is named like a README or a license, which often accompanies other inputs."""
    return bool(_DOCUMENTATION_NAME.fullmatch(file.name))


def classify_file(file: InputFile) -> FileKind:
    """Classify `file` by its suffix and signature. Raise InvalidFileError if no reader supports it."""
    if unread_format := _UNREAD_FORMATS_BY_SUFFIX.get(file.suffix):
        if is_documentation(file):
            raise InvalidFileError("a documentation file", "not_bitext")
        raise _make_unread_format_error(unread_format)
    if file.suffix in _SUBTITLE_ONLY_SUFFIXES:
        return FileKind.SUBTITLE
    if file.suffix in VIDEO_SUFFIXES:
        return FileKind.VIDEO
    if file.suffix in _DOCUMENT_FORMATS_BY_SUFFIX:
        return FileKind.DOCUMENT
    file_format = get_format_by_suffix(file.suffix)
    if file_format in _BINARY_FORMATS:
        return FileKind.BITEXT
    head = file.read_head(_SIGNATURE_BYTES)
    if (file_format is None or file.suffix in _GENERIC_SUFFIXES) and has_subtitle_signature(head):
        return FileKind.SUBTITLE
    if document_format := _detect_document_format(head):
        if file_format:  # usually the error page of a failed download
            raise InvalidFileError(f"contains {document_format.name}, not {file_format.name}", "unsupported")
        return FileKind.DOCUMENT
    normalized_head = normalize_head(head)
    for signature, entry in _UNREAD_SIGNATURES:
        if signature.match(normalized_head) and (file_format, entry.name) not in _EXPECTED_SIGNATURES:
            raise _make_unread_format_error(entry)
    control_count = len(_CONTROL_BYTE.findall(head))
    if control_count > max(8, _MAX_CONTROL_BYTE_FRACTION * len(head)) and detect_wide_encoding(head) is None:
        raise InvalidFileError("not a text file", "not_text")
    return FileKind.BITEXT if file_format else FileKind.TEXT


def read_document(file: InputFile, keep_lines: bool = False, languages: Collection[str] = ()) -> list[str]:
    """Return the paragraphs of the body of `file`, unwrapped and repaired. Raise InvalidFileError if it has no text.

    With `keep_lines`, plain text has one entry per line, blank lines included. `languages` are the codes of the
    languages that `file` may be in; they enable the repair of legacy encodings.
    """
    file_format = (
        _DOCUMENT_FORMATS_BY_SUFFIX.get(file.suffix)
        or _detect_document_format(file.read_head(_SIGNATURE_BYTES))
        or PLAIN_TEXT
    )
    data = file.read_bytes(MAX_DOCUMENT_BYTES if file_format in _BINARY_FORMATS else MAX_TEXT_BYTES)
    texts = decode_lines(data) if keep_lines and file_format is PLAIN_TEXT else file_format.read(data)
    texts = repair_text(pl.Series(texts, dtype=pl.String), languages).to_list()
    if not any(texts):
        raise InvalidFileError("contains no text", "empty")
    return texts if keep_lines else [text for text in texts if text]


def get_format_by_suffix(suffix: str) -> FileFormat[BitextReader] | None:
    """Return the single-file bitext format that registers `suffix`."""
    return _FORMATS_BY_SUFFIX.get(suffix)


def detect_bitext_format(text: str) -> FileFormat[BitextReader] | None:
    """Return the first single-file bitext format whose signature occurs in `text`, the start of a file."""
    return next((file_format for file_format in SINGLE_FILE_FORMATS if file_format.detect(text) is not None), None)


def strip_bitext_suffixes(name: str) -> str:
    """Remove all trailing bitext and compression suffixes from the file name `name`: `dev.en.txt.gz` gives `dev.en`."""
    stem, dot, suffix = name.rpartition(".")
    is_known = dot and f".{suffix.lower()}" in (*_BITEXT_SUFFIXES, *COMPRESSION_SUFFIXES)
    return strip_bitext_suffixes(stem) if is_known else name


def _detect_document_format(head: bytes) -> DocumentFormat | None:
    text = normalize_head(head).decode("latin-1")
    return next((file_format for file_format in DOCUMENT_FORMATS if file_format.detect(text) is not None), None)


def _make_unread_format_error(entry: _UnreadFormat) -> InvalidFileError:
    return InvalidFileError(f"unsupported format ({entry.name} file): {entry.advice}", entry.reason)
