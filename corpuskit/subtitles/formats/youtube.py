"""YouTube's timed text: json3, and the XML formats srv1, srv2 and srv3. All four serialize the same event model."""

import re
from collections.abc import Iterable
from typing import Annotated, NamedTuple

import msgspec

from corpuskit.errors import InvalidFileError
from corpuskit.file_format import FileFormat
from corpuskit.subtitles.cues import Cue
from corpuskit.subtitles.formats.base import DEFAULT_DURATION_MS, create_xml_detector
from corpuskit.subtitles.formats.xml_parsing import Element, parse_xml
from corpuskit.text.entities import unescape_html

type _Milliseconds = Annotated[float, msgspec.Meta(ge=-1e15, le=1e15)]  # the bounds exclude NaN and infinity

_JSON_OBJECT_START = re.compile(r"\s*+\{")
_JSON_SIGNATURE = re.compile(r'"wireMagic"\s*+:|"events"\s*+:\s*+\[\s*+\{[^{}]*?"(?:tStartMs|dDurationMs|segs)"')
_DECIMAL = re.compile(r"-?\d{1,15}(?:\.\d*)?", re.ASCII)
_INDENTATION = re.compile(r"\n[ \t]++")


class _Event(NamedTuple):
    start_ms: int
    duration_ms: int | None
    text: str
    is_append: bool  # adds `text` to the displayed caption instead of starting a new one


class _JsonSegment(msgspec.Struct):
    utf8: str = ""


class _JsonEvent(msgspec.Struct):
    start_ms: _Milliseconds = msgspec.field(default=0, name="tStartMs")
    duration_ms: _Milliseconds | None = msgspec.field(default=None, name="dDurationMs")
    append_flag: int = msgspec.field(default=0, name="aAppend")
    segments: list[_JsonSegment] | None = msgspec.field(default=None, name="segs")


class _JsonDocument(msgspec.Struct):
    events: list[_JsonEvent] = []


def detect_json3(text: str) -> int | None:
    return 0 if _JSON_OBJECT_START.match(text) and _JSON_SIGNATURE.search(text) else None


def read_json3(text: str) -> list[Cue]:
    try:
        document = msgspec.json.decode(text, type=_JsonDocument, strict=False)
    except (msgspec.DecodeError, RecursionError) as error:
        raise InvalidFileError(f"The YouTube json3 file is invalid: {error}.") from error
    return _build_cues(
        _Event(
            round(event.start_ms),
            None if event.duration_ms is None else round(event.duration_ms),
            "".join(segment.utf8 for segment in event.segments or []),
            bool(event.append_flag),
        )
        for event in document.events
    )


def read_srv(text: str) -> list[Cue]:
    """Read srv1 (`<text start dur>` in seconds), srv2 (`<text t d>` in milliseconds) or srv3 (`<p t d>`)."""
    root = parse_xml(text, "YouTube timed text")
    return _build_cues(map(_parse_element, root.iter("text", "p")))


def _parse_element(element: Element) -> _Event:
    for line_break in element.iter("br"):
        line_break.text = "\n"
    text = _INDENTATION.sub(" ", "".join(element.itertext()))
    if "start" in element.attrib:
        start_ms, duration_ms = _parse_time_ms(element.get("start"), 1000), _parse_time_ms(element.get("dur"), 1000)
        text = unescape_html(text)  # srv1 text is HTML inside XML, so it is escaped twice
    else:
        start_ms, duration_ms = _parse_time_ms(element.get("t"), 1), _parse_time_ms(element.get("d"), 1)
    return _Event(start_ms or 0, duration_ms, text, "1" in (element.get("a"), element.get("append")))


def _parse_time_ms(value: str | None, unit_ms: int) -> int | None:
    if value is None:
        return None
    if not _DECIMAL.fullmatch(value.strip()):
        raise InvalidFileError(f"The YouTube timed text file has an invalid timestamp: {value[:40]!r}.")
    return round(float(value) * unit_ms)


def _build_cues(events: Iterable[_Event]) -> list[Cue]:
    """Merge append events into their line, and end each cue no later than the start of the next.

    An automatic caption stays on screen while the next line rolls in, so its duration exceeds that of its speech.
    """
    cues: list[Cue] = []
    is_line_open = False
    for start_ms, duration_ms, text, is_append in events:
        start_ms = max(start_ms, 0)
        end_ms = start_ms + (DEFAULT_DURATION_MS if duration_ms is None else max(duration_ms, 0))
        if is_append and is_line_open:
            previous = cues[-1]
            end_ms = max(previous.end_ms, end_ms) if text.strip() else previous.end_ms
            cues[-1] = Cue(previous.start_ms, end_ms, previous.text + text)
        elif text.strip():
            if cues and cues[-1].start_ms < start_ms < cues[-1].end_ms:
                cues[-1] = cues[-1]._replace(end_ms=start_ms)
            cues.append(Cue(start_ms, end_ms, text))
        else:
            continue
        is_line_open = not text.endswith("\n")
    if not cues:
        raise InvalidFileError("The YouTube timed text file has no cues.")
    return [cue._replace(text=cue.text.strip()) for cue in cues]


JSON3_FORMAT = FileFormat("YouTube json3", (".json3",), detect_json3, read_json3)
SRV_FORMAT = FileFormat(
    "YouTube timed text",
    (".srv1", ".srv2", ".srv3", ".ytt"),
    create_xml_detector(r"<timedtext[\s>/]|<transcript>\s*+(?:<text\s[^<>]*?start=|</transcript>)"),
    read_srv,
)
