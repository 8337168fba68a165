"""Subtitle formats that are recognized only so that their rejection can name them."""

import re
from typing import NamedTuple


class UnsupportedFormat(NamedTuple):
    name: str
    suffixes: tuple[str, ...]  # only those that no other kind of input uses
    signature: bytes | None  # a regular expression that matches at the start of the file
    is_bitmap: bool = False

    @property
    def message(self) -> str:
        remedy = "these are bitmaps, so convert them to SRT with OCR" if self.is_bitmap else "convert them to SRT"
        return f"{self.name} subtitles are not supported; {remedy}."


_TIMECODE = rb"\d\d:\d\d:\d\d[:;.]\d\d"
_UNSUPPORTED_FORMATS = (
    UnsupportedFormat("VobSub", (".idx",), rb"\x00\x00\x01\xba|# VobSub index", is_bitmap=True),
    UnsupportedFormat("Blu-ray", (".sup",), rb"PG\x00", is_bitmap=True),
    UnsupportedFormat("EBU STL", (".stl",), rb"\d{3}STL\d\d\.01"),
    UnsupportedFormat("Spruce STL", (), rb"(?:(?:\$\w+\s*=|//).*+\s++)*+%s\s*,\s*%s\s*," % (_TIMECODE, _TIMECODE)),
    UnsupportedFormat("Scenarist SCC", (".scc",), rb"Scenarist_SCC"),
    UnsupportedFormat("MacCaption", (".mcc",), rb"File Format=MacCaption"),
    UnsupportedFormat("LRC", (".lrc",), rb"(?:\[[a-z]+:[^\]\n]*+\]\s*+)*+(?:\[\d+:\d\d(?:[.:]\d+)?\].*+\s*+){2}"),
    UnsupportedFormat("Whisper console", (), rb"\[[\d:.]{9,12} --> [\d:.]{9,12}\]"),
    UnsupportedFormat("RealText", (".rt",), rb"(?is:<window\b.*?<time\s)"),
    UnsupportedFormat("USF", (".usf",), rb"(?:<[?!][^>]*+>\s*+)*+<USFSubtitles"),
    UnsupportedFormat("AQTitle", (".aqt",), rb"-->> \d+\s"),
    UnsupportedFormat("MPSub", (), rb"(?:[A-Z]+=.*+\s++)*?FORMAT=(?:TIME|[\d.]+)\s"),
    UnsupportedFormat("JACOsub", (".jss",), None),
    UnsupportedFormat("Phoenix", (".pjs",), None),
    UnsupportedFormat("PAC", (".pac",), None),
    UnsupportedFormat("Cavena", (".890",), None),
)
_FORMATS_BY_SUFFIX = {suffix: entry for entry in _UNSUPPORTED_FORMATS for suffix in entry.suffixes}
_SIGNATURES = [(re.compile(entry.signature), entry) for entry in _UNSUPPORTED_FORMATS if entry.signature]
UNSUPPORTED_SUBTITLE_SUFFIXES = frozenset(_FORMATS_BY_SUFFIX)
_SIGNATURE_BYTES = 4096


def detect_unsupported_format(data: bytes, suffix: str = "") -> UnsupportedFormat | None:
    """Identify a format by its signature at the start of `data`, or else by the lowercase `suffix`."""
    head = data[:_SIGNATURE_BYTES].removeprefix(b"\xef\xbb\xbf").lstrip()
    matches = (entry for signature, entry in _SIGNATURES if signature.match(head))
    return next(matches, _FORMATS_BY_SUFFIX.get(suffix))
