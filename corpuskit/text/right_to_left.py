"""Repair of right-to-left lines whose final punctuation is stored first.

Players without bidirectional layout display punctuation at the edge of a line on the wrong side, so subtitlers swap the
two edges: the period is stored first, and the dialogue dash last.
"""

import re

import polars as pl

from corpuskit.text.rows import map_matching_rows, vectorize_transform

RTL_LANGUAGES = frozenset({"ar", "arz", "ckb", "fa", "he", "ku", "prs", "ps", "sd", "ug", "ur", "yi"})

_RTL_LETTER = "[\u05d0-\u05ea\u0620-\u064a\u066e-\u06d3]"
_MARK = "[.,!?:;…،؛؟۔]"
_SINGLE_MARK = "(?:[.,:;،؛۔]|[!?؟]+)"  # an ellipsis can start a correct line
_LEADING_MARK = rf'(?m)^(?:- ?)?"?{_SINGLE_MARK}"? ?{_RTL_LETTER}'
_TRAILING_MARK = rf'(?m){_RTL_LETTER}"?{_SINGLE_MARK}"?$'
# A line that is swapped whatever the rest of the column is like. With a space, it could be badly split text.
_SWAPPED_LINE = rf"(?m)^{_SINGLE_MARK}{_RTL_LETTER}.*{_RTL_LETTER}$"
_LINE_PARTS = re.compile(
    rf'(?P<dash>[-–] ?(?="?{_MARK}))?(?P<head>(?:{_MARK}|")*) ?(?P<body>.*?)'
    r'(?P<tail>(?:\.\.\.|…|")*)(?P<end_dash> ?[-–])?'
)
_MAX_LINE_CHARACTERS = 500  # far above a subtitle line; _LINE_PARTS takes quadratic time on a run of quotation marks
_MIN_EVIDENCE_ROWS = 2


def repair_rtl_punctuation(text: pl.Series) -> pl.Series:
    """Move the punctuation of swapped lines to its logical position. A row can hold several lines."""
    leading_count = text.str.contains(_LEADING_MARK).sum()
    if not leading_count:
        return text
    if leading_count >= _MIN_EVIDENCE_ROWS and leading_count > text.str.contains(_TRAILING_MARK).sum():
        return map_matching_rows(text, _RTL_LETTER, vectorize_transform(_restore_row))
    return map_matching_rows(text, _SWAPPED_LINE, vectorize_transform(_restore_row))


def _restore_row(row: str) -> str:
    return "\n".join(map(_restore_line, row.split("\n")))


def _restore_line(line: str) -> str:
    parts = _LINE_PARTS.fullmatch(line) if len(line) <= _MAX_LINE_CHARACTERS else None
    if not parts or not re.search(_RTL_LETTER, line) or re.search(f"{_MARK}$", parts["body"]):
        return line
    head, body, tail = parts["head"], parts["body"], parts["tail"]
    if not head.strip('"') and not parts["end_dash"]:
        return line
    prefix, suffix = tail[::-1], head[::-1].replace("!?", "?!")
    # Some tools move only the sentence punctuation. The quote inside `body` shows which edge its partner belongs to.
    if (head + tail).count('"') == 1 and body.count('"') == 1:
        if tail == '"' and re.search(r'(?:^| )"\S', body):
            prefix, suffix = "", '"' + suffix
        elif '"' in head and re.search(r'\S"(?:$|\W)', body):
            prefix, suffix = '"' + prefix, suffix.replace('"', "")
    dash = parts["dash"] or (parts["end_dash"] or "")[::-1]
    return f"{dash}{prefix}{body}{suffix}"
