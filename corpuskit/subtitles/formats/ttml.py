"""TTML, also called DFXP. Each `xml:lang` gets separate cues."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from corpuskit.errors import InvalidFileError
from corpuskit.file_format import FileFormat
from corpuskit.subtitles.cues import Cue
from corpuskit.subtitles.formats.base import OPEN_ENDED_DURATION_MS, create_xml_detector
from corpuskit.subtitles.formats.xml_parsing import Element, parse_xml
from corpuskit.subtitles.timestamps import parse_timestamp_ms

_OFFSET_TIME = re.compile(r"(\d{1,18}(?:\.\d{1,18})?)(h|ms|m|s|f|t|)")
_FRAME_TIME = re.compile(r"(\d+:\d\d:\d\d)[:;](\d{1,3}(?:\.\d+)?)")
_NON_SPEECH_ROLES = frozenset({"lyrics", "music", "sound", "title", "description", "action", "x-bg"})
_RUBY_ANNOTATION_TYPES = frozenset({"text", "textContainer", "delimiter"})


class _Scope(NamedTuple):
    """The properties that a TTML element inherits from its parent."""

    start_ms: int
    end_ms: int | None
    language: str
    preserves_space: bool


def read_ttml(text: str) -> list[Cue]:
    root = parse_xml(text, "TTML")
    cues = list(_TtmlReader(root).read_element(root, _Scope(0, None, "", False)))
    if not cues and not any(
        _strip_namespace(element.tag) == "p" and "".join(element.itertext()) for element in root.iter()
    ):
        raise InvalidFileError("The TTML file has no text cues.")
    return cues


def _strip_namespace(name: str) -> str:
    """TTML drafts differ only in their namespaces, so names are compared without them."""
    return name.rpartition("}")[2]


def _get_attributes(element: Element) -> dict[str, str]:
    return {_strip_namespace(name): value for name, value in element.items()}


def _parse_positive_number(number: str, default: float) -> float:
    return float(number) if re.fullmatch(r"[1-9]\d{0,11}(?:\.\d+)?", number) else default


class _TtmlReader:
    def __init__(self, root: Element) -> None:
        parameters = _get_attributes(root)
        numerator, _, denominator = parameters.get("frameRateMultiplier", "").replace(":", " ").partition(" ")
        frame_rate = (
            _parse_positive_number(parameters.get("frameRate", ""), 30)
            * _parse_positive_number(numerator, 1)
            / _parse_positive_number(denominator, 1)
        )
        tick_rate = _parse_positive_number(
            parameters.get("tickRate", ""), frame_rate if "frameRate" in parameters else 1
        )
        self.unit_ms = {"h": 3.6e6, "m": 6e4, "s": 1e3, "": 1e3, "ms": 1, "f": 1e3 / frame_rate, "t": 1e3 / tick_rate}
        styles = map(_get_attributes, root.iter("{*}style"))
        self.ruby_style_ids = {style.get("id") for style in styles if style.get("ruby") in _RUBY_ANNOTATION_TYPES}

    def read_element(self, element: Element, parent_scope: _Scope) -> Iterator[Cue]:
        attributes = _get_attributes(element)
        if self._is_non_speech(element, attributes):
            return
        scope = self._create_child_scope(attributes, parent_scope)
        if _strip_namespace(element.tag) == "p":
            yield from self._read_paragraph(element, scope, is_timed="begin" in attributes or "end" in attributes)
            return
        is_sequential = attributes.get("timeContainer") == "seq"
        for child in element:
            for cue in self.read_element(child, scope):
                yield cue
                if is_sequential:
                    scope = scope._replace(start_ms=cue.end_ms)

    def _read_paragraph(self, element: Element, scope: _Scope, is_timed: bool) -> Iterator[Cue]:
        # Spans are grouped by language only if the paragraph has no direct text: a foreign word stays in its sentence.
        has_direct_text = any((text or "").strip() for text in [element.text, *(child.tail for child in element)])
        runs: dict[tuple[int, int | None, str], list[str]] = {}
        if has_direct_text:
            runs[scope[:3]] = [self._extract_text(element, scope.preserves_space)]
        else:
            for child in element:
                child_scope = self._create_child_scope(_get_attributes(child), scope)
                key = (*(scope if is_timed else child_scope)[:2], child_scope.language)
                if _strip_namespace(child.tag) == "br":
                    key = next(reversed(runs), key)
                runs.setdefault(key, []).append(
                    self._extract_text(child, child_scope.preserves_space) + (" " if child.tail else "")
                )
        for (start_ms, end_ms, _), fragments in runs.items():
            lines = [" ".join(line.split()) for line in "".join(fragments).split("\n")]
            if any(lines):
                yield Cue(start_ms, end_ms or start_ms + OPEN_ENDED_DURATION_MS, "\n".join(filter(None, lines)))

    def _extract_text(self, element: Element, preserves_space: bool) -> str:
        if _strip_namespace(element.tag) == "br":
            return "\n"
        if self._is_non_speech(element, _get_attributes(element)):
            return ""
        line_feed = "\n" if preserves_space else " "
        fragments = [(element.text or "").replace("\n", line_feed)]
        for child in element:
            fragments += [self._extract_text(child, preserves_space), (child.tail or "").replace("\n", line_feed)]
        return "".join(fragments)

    def _is_non_speech(self, element: Element, attributes: dict[str, str]) -> bool:
        return (
            _strip_namespace(element.tag) not in ("tt", "body", "div", "p", "span")
            or attributes.get("role") in _NON_SPEECH_ROLES
            or "songPart" in attributes
            or attributes.get("ruby") in _RUBY_ANNOTATION_TYPES
            or not self.ruby_style_ids.isdisjoint(attributes.get("style", "").split())
        )

    def _create_child_scope(self, attributes: dict[str, str], parent_scope: _Scope) -> _Scope:
        """`begin` and `end` in `attributes` are relative to `parent_scope.start_ms`."""
        start_ms = parent_scope.start_ms + self._parse_time_ms(attributes.get("begin", "0"))
        end_ms = parent_scope.end_ms
        if "end" in attributes:
            end_ms = parent_scope.start_ms + self._parse_time_ms(attributes["end"])
        elif "dur" in attributes:
            end_ms = start_ms + self._parse_time_ms(attributes["dur"])
        preserves_space = attributes["space"] == "preserve" if "space" in attributes else parent_scope.preserves_space
        return _Scope(start_ms, end_ms, attributes.get("lang", parent_scope.language), preserves_space)

    def _parse_time_ms(self, time: str) -> int:
        time = time.strip()
        if offset := _OFFSET_TIME.fullmatch(time):
            return round(float(offset[1]) * self.unit_ms[offset[2]])
        frames = _FRAME_TIME.fullmatch(time)
        milliseconds = parse_timestamp_ms(frames[1] if frames else time)
        if milliseconds is None:
            raise InvalidFileError(f"The TTML file has an invalid timestamp: {time[:40]!r}.")
        return milliseconds + (round(float(frames[2]) * self.unit_ms["f"]) if frames else 0)


FORMAT = FileFormat("TTML", (".ttml", ".dfxp", ".itt"), create_xml_detector(r"<(?:[\w.-]{1,40}:)?tt[\s>]"), read_ttml)
