"""EPUB 2 and 3: the XHTML files of the spine, in reading order."""

import posixpath
import zipfile
from typing import Any
from urllib.parse import unquote

from corpuskit.documents.formats.base import DocumentFormat, check_text_size
from corpuskit.documents.formats.html import extract_paragraph_lines
from corpuskit.documents.formats.packages import open_package
from corpuskit.documents.unwrapping import join_lines
from corpuskit.errors import InvalidFileError
from corpuskit.file_format import FileFormat, detect_no_signature
from corpuskit.subtitles.formats.xml_parsing import parse_xml
from corpuskit.text.decoding import decode_text

_ENCRYPTION_PATH = "META-INF/encryption.xml"


def read_epub(data: bytes) -> list[str]:
    with open_package(data, "EPUB") as package:
        names, paths = set(package.namelist()), _list_chapter_paths(package)
        paths = [path for path in paths if path in names] or paths  # a sample or an edited book lacks some chapters
        if _ENCRYPTION_PATH in names:  # it often lists only fonts
            references = _parse_part(package, _ENCRYPTION_PATH).iter("{*}CipherReference")
            if {unquote(reference.get("URI", "")) for reference in references}.intersection(paths):
                raise InvalidFileError("the book is protected by DRM", "encrypted")
        check_text_size(sum(package.getinfo(path).file_size for path in paths))
        chapters = [decode_text(package.read(path)) for path in paths]
    return join_lines([lines for chapter in chapters for lines in extract_paragraph_lines(chapter)])


def _list_chapter_paths(package: zipfile.ZipFile) -> list[str]:
    """Return the distinct text files of the spine, without the table of contents and nonlinear content."""
    root_file = _parse_part(package, "META-INF/container.xml").find(".//{*}rootfile")
    package_path = "" if root_file is None else root_file.get("full-path", "")
    root = _parse_part(package, package_path)
    contents_pages = {item.get("href") for item in root.iter("{*}reference") if item.get("type") == "toc"}
    references = {
        item.get("id"): item.get("href", "")
        for item in root.iter("{*}item")
        if "html" in item.get("media-type", "html")
        and "nav" not in item.get("properties", "").split()
        and item.get("href") not in contents_pages
    }
    identifiers = [item.get("idref") for item in root.iter("{*}itemref") if item.get("linear") != "no"]
    directory = posixpath.dirname(package_path)
    names = (unquote(references[identifier]) for identifier in identifiers if identifier in references)
    return list(dict.fromkeys(posixpath.normpath(posixpath.join(directory, name)) for name in names))


def _parse_part(package: zipfile.ZipFile, path: str) -> Any:
    check_text_size(package.getinfo(path).file_size)
    return parse_xml(decode_text(package.read(path)), "EPUB")


EPUB: DocumentFormat = FileFormat("EPUB", (".epub",), detect_no_signature, read_epub)
