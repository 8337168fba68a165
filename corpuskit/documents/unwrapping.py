"""Detection and reversal of hard wrapping and end-of-line hyphenation."""

import re
from collections import Counter
from collections.abc import Sequence
from itertools import groupby, pairwise

SENTENCE_TERMINATORS = ".!?…。！？｡।॥؟۔።։။។"
CLOSING_PUNCTUATION = "\"'”’“«»›)]）」』】》"
_LIST_MARKER = re.compile(r"\s*(?:[-*+•◦▪‣●■·\uf0b7\uf0a7]\s+|[•◦▪‣●■]|\(?(?:\d{1,2}|[a-z])\)\s+|\d{1,2}\.\s+)")

# Scripts without word spacing: Thai, Lao, Tibetan, Myanmar, Khmer, CJK punctuation, kana, Han, full-width forms.
_UNSPACED = "\u0e00-\u0fff\u1000-\u109f\u1780-\u17ff\u3000-\u30ff\u3400-\u9fff\uf900-\ufaff\uff00-\uff9f"
_UNSPACED_CHARACTER = re.compile(f"[{_UNSPACED}]")
_WIDE_PUNCTUATION = re.compile("[\u3000-\u303f\uff01-\uff0f\uff1a-\uff1f]")
_FIRST_TOKEN = re.compile(rf"[{_UNSPACED}]|[^\s{_UNSPACED}]*")
_WORD = re.compile(r"[^\W\d_]+(?:-[^\W\d_]+)*")
_HYPHENATED_END = re.compile(r"([^\W\d_]+)[-\u2010]$")
# These follow a suspended hyphen, as in "pre- and post-war".
_CONJUNCTIONS = frozenset({"and", "or", "und", "oder", "bzw", "sowie", "og", "och", "eller", "és"})
_MAX_WORD_LENGTH = 60

_MIN_WIDTH, _MIN_UNSPACED_WIDTH, _MAX_WIDTH = 30, 15, 160  # in characters
_WIDTH_QUANTILE = 0.9
_FULL_LINE_FRACTION = 0.85  # of the width; proportional fonts and manual wrapping make it inexact
_BLOCK_WIDTH_FRACTION = 0.5  # between blank lines, only a very short line ends a paragraph
_MAX_BLOCK_LINES = 15  # on average; longer blocks are chapters or pages
_MIN_WRAPPED_FRACTION = 0.5  # of the line breaks between two lines of text
_MIN_WRAPPED_COUNT = 2


def ends_sentence(text: str) -> bool:
    """Return whether `text` ends in a sentence terminator or a colon, apart from closing quotes and brackets."""
    return text.rstrip(CLOSING_PUNCTUATION + " \xa0").endswith((*SENTENCE_TERMINATORS, ":", "："))


def detect_wrap_width(lines: Sequence[str]) -> int | None:
    """Return the width in characters at which `lines` are hard-wrapped, or None if they are not."""
    lines = [line.rstrip() for line in lines]
    breaks = [(line, following) for line, following in pairwise(lines) if line and following]
    if not breaks:
        return None
    width = sorted(len(line) for line, _ in breaks)[int(_WIDTH_QUANTILE * len(breaks))]
    is_unspaced = 2 * sum(bool(_UNSPACED_CHARACTER.match(line[-1])) for line, _ in breaks) > len(breaks)
    if not (_MIN_UNSPACED_WIDTH if is_unspaced else _MIN_WIDTH) <= width <= _MAX_WIDTH:
        return None
    wrapped_count = sum(is_full_line(line, following, width) and not ends_sentence(line) for line, following in breaks)
    has_evidence = wrapped_count >= max(_MIN_WRAPPED_COUNT, _MIN_WRAPPED_FRACTION * len(breaks))
    return width if has_evidence else None


def unwrap_lines(lines: Sequence[str]) -> list[str]:
    """Return the paragraphs of plain text. Without hard wrapping, each nonblank line is a paragraph."""
    width = detect_wrap_width(lines)
    if width and _has_blank_line_paragraphs(lines):
        width = round(_BLOCK_WIDTH_FRACTION * width)
    paragraphs: list[list[str]] = []
    previous = ""
    for line in map(str.rstrip, lines):
        if line and previous and width and _continues_paragraph(previous, line, width):
            paragraphs[-1].append(line)
        elif line:
            paragraphs.append([line])
        previous = line
    return join_lines(paragraphs)


def split_at_line_breaks(block: str) -> list[list[str]]:
    """Return the lines of each paragraph of `block`. NUL marks a manual break, which ends one outside a sentence."""
    paragraphs: list[list[str]] = []
    previous = ""
    for text in map(str.strip, block.split("\0")):
        if previous and text[:1].islower() and not ends_sentence(previous):
            paragraphs[-1] += text.splitlines()
        elif text:
            paragraphs.append(text.splitlines())
        previous = text
    return paragraphs


def join_lines(paragraphs: Sequence[Sequence[str]]) -> list[str]:
    """Join the nonblank lines of each of a document's `paragraphs`, and remove the hyphens of divided words."""
    stripped = [[line.strip() for line in lines if line.strip()] for lines in paragraphs]
    hyphenation = _Hyphenation(stripped)
    return [
        "".join(_join_line(line, following, hyphenation) for line, following in pairwise(lines)) + lines[-1]
        for lines in stripped
        if lines
    ]


def is_full_line(line: str, following: str, width: float) -> bool:
    """Return whether the first word of `following` would not have fit on `line`."""
    first_token = _FIRST_TOKEN.match(following.lstrip())
    return len(line) + 1 + len(first_token[0] if first_token else "") > _FULL_LINE_FRACTION * width


def starts_list_item(line: str, following: str, is_full: bool) -> bool:
    """Return whether `following` starts a list item. After a full `line`, a number or a dash can be running text."""
    if not (marker := _LIST_MARKER.match(following)):
        return False
    is_ambiguous = any(character.isalnum() or character == "-" for character in marker[0])
    return not is_ambiguous or not is_full or ends_sentence(line) or bool(_LIST_MARKER.match(line))


def _has_blank_line_paragraphs(lines: Sequence[str]) -> bool:
    blocks = [list(block) for is_text, block in groupby(lines, lambda line: bool(line.strip())) if is_text]
    return len(blocks) > 2 and sum(map(len, blocks)) <= _MAX_BLOCK_LINES * len(blocks)


def _continues_paragraph(line: str, following: str, width: int) -> bool:
    is_full = is_full_line(line, following, width)
    if starts_list_item(line, following, is_full):
        return False
    if not any(map(str.isalnum, following)) and len(following) > 3:
        return False  # the underline of a heading
    if not ends_sentence(line):
        return is_full or following.lstrip()[0].islower()
    is_indented = len(following) - len(following.lstrip()) > len(line) - len(line.lstrip())
    return is_full and (not is_indented or bool(_LIST_MARKER.match(line)))


def _split_hyphenated_word(line: str, following: str) -> tuple[str, str] | None:
    """Return the letters before and after a hyphen at the end of `line`."""
    if line[-1] in "-\u2010" and (head := _HYPHENATED_END.search(line[-_MAX_WORD_LENGTH:])):
        tail = _WORD.match(following[:_MAX_WORD_LENGTH])
        return (head[1], tail[0].partition("-")[0]) if tail else None
    return None


class _Hyphenation:
    """Distinguishes a word division (`trans-lation`) from a compound (`well-known`) by the document's other words."""

    def __init__(self, paragraphs: list[list[str]]) -> None:
        splits = [
            (parts[0].lower(), parts[1].lower())
            for lines in paragraphs
            for line, following in pairwise(lines)
            if (parts := _split_hyphenated_word(line, following))
        ]
        self._counts: Counter[str] = Counter()  # of words, and of adjacent parts of compounds
        for word in _WORD.findall("\n".join(map("\n".join, paragraphs)).lower()) if splits else ():
            components = word.split("-")
            self._counts.update([*components, *map("-".join, pairwise(components))])
        self._counts.subtract(part for parts in splits for part in parts)
        division_count = sum(self._counts[head + tail] > 0 for head, tail in splits)
        compound_count = sum(self._counts[f"{head}-{tail}"] > 0 for head, tail in splits)
        self._divides_words = division_count >= compound_count

    def is_word_division(self, head: str, tail: str) -> bool:
        joined_count, compound_count = self._counts[(head + tail).lower()], self._counts[f"{head}-{tail}".lower()]
        if joined_count or compound_count:
            return joined_count > compound_count
        if len(head) == 1 or (tail[0].isupper() != head[-1].isupper()):
            return False
        are_words = all(len(part) > 2 and self._counts[part.lower()] > 0 for part in (head, tail))
        return self._divides_words and not are_words


def _join_line(line: str, following: str, hyphenation: _Hyphenation) -> str:
    """Return `line` with the separator that precedes `following`."""
    if line[-1] == "\xad":
        return line[:-1]
    if parts := _split_hyphenated_word(line, following):
        if parts[1] in _CONJUNCTIONS:
            return line + " "
        return line[:-1] if hyphenation.is_word_division(*parts) else line
    if line[-1] in "-—" and line[-2:-1].isalnum():
        return line
    ends = line[-1] + following[0]
    is_unspaced = _WIDE_PUNCTUATION.search(ends) or len(_UNSPACED_CHARACTER.findall(ends)) == len(ends)
    return line if is_unspaced else line + " "
