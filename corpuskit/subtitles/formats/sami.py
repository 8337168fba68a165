"""SAMI. Each paragraph class is a language and gets separate cues."""

import re

from corpuskit.errors import InvalidFileError
from corpuskit.file_format import FileFormat
from corpuskit.subtitles.cues import Cue
from corpuskit.subtitles.formats.base import OPEN_ENDED_DURATION_MS, create_xml_detector

_SYNC_TAG = re.compile(r"""<sync\s[^<>]{0,200}?start\s*=\s*["']?(-?\d{1,10})[^<>]*+>""", re.IGNORECASE)
_PARAGRAPH_TAG = re.compile(r"<p(?=[\s>])([^<>]*+)>", re.IGNORECASE)
_CLASS_ATTRIBUTE = re.compile(r"""class\s*=\s*["']?([\w-]+)""", re.IGNORECASE)
_SPEAKER_ATTRIBUTE = re.compile(r"""\bid\s*=\s*["']?source""", re.IGNORECASE)
_STRUCTURAL_MARKUP = re.compile(
    r"<!--.*?(?:-->|\Z)|</?(?:sync|body|sami|p|table|tr|td)\b[^<>]*+>", re.IGNORECASE | re.DOTALL
)
_NBSP_ENTITY = re.compile(r"&nbsp;?", re.IGNORECASE)
_detect_sami_root = create_xml_detector(r"<sami[\s>]")


def detect_sami(text: str) -> int | None:
    """Match a `<SAMI>` root element, or any other markup with a `<SYNC>` tag."""
    return 0 if text.startswith("\n<") and _SYNC_TAG.search(text) else _detect_sami_root(text)


def read_sami(text: str) -> list[Cue]:
    """A cue ends at the next paragraph of its class."""
    _, *fields = _SYNC_TAG.split(text)
    if not fields:
        raise InvalidFileError("The SAMI file has no cues.")
    cues: list[Cue] = []
    open_cue_indexes: dict[str, int] = {}  # by class
    for start, body in zip(fields[0::2], fields[1::2], strict=True):
        start_ms = max(int(start), 0)
        for class_name, cue_text in _parse_paragraphs(body).items():
            for closed_class in [class_name] if class_name or cue_text else list(open_cue_indexes):
                index = open_cue_indexes.pop(closed_class, None)
                if index is not None and start_ms > cues[index].start_ms:
                    cues[index] = cues[index]._replace(end_ms=start_ms)
            if cue_text:
                open_cue_indexes[class_name] = len(cues)
                cues.append(Cue(start_ms, start_ms + OPEN_ENDED_DURATION_MS, cue_text))
    return cues


def _parse_paragraphs(body: str) -> dict[str, str]:
    """Return the text of one `<SYNC>` element by class. Text without a class has the key ""."""
    leading_text, *fields = _PARAGRAPH_TAG.split(body)
    if not fields or _extract_text(leading_text):
        fields = ["", leading_text, *fields]
    lines_by_class: dict[str, list[str]] = {}
    for attributes, content in zip(fields[0::2], fields[1::2], strict=True):
        if not _SPEAKER_ATTRIBUTE.search(attributes):
            match = _CLASS_ATTRIBUTE.search(attributes)
            lines_by_class.setdefault(match[1].lower() if match else "", []).append(_extract_text(content))
    return {class_name: "\n".join(filter(None, lines)) for class_name, lines in lines_by_class.items()}


def _extract_text(content: str) -> str:
    return " ".join(_NBSP_ENTITY.sub(" ", _STRUCTURAL_MARKUP.sub("", content)).split())


FORMAT = FileFormat("SAMI", (".smi", ".sami"), detect_sami, read_sami)
