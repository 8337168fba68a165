"""Removal of HTML, ASS and MicroDVD tags. Text such as "a < b" and "{x}" is preserved."""

import polars as pl

from corpuskit.text.rows import map_matching_rows

_TAG_NAME = "(?:[ibusp]|em|strong|font|span|div|center|small|big|sub|sup|ruby|rb|a)"
_ATTRIBUTE = r"""\s+[a-z:-]+\s*=\s*(?:"[^"<>]*"|'[^'<>]*'|[^<>]*)"""
_ASS_TAG_NAME = (
    r"(?:[1-4]?[ca]&?H|[1-4]?c\\|alpha[&H]|an?[0-9]|[ibusqp][0-9]|[ibusr]\\|[kK][fo]?[0-9]|fn|fs|fr[xyz0-9-]|fa[xy]"
    r"|fe[0-9]|be[0-9]|blur|[xy]?bord|[xy]?shad|(?:pos|move|org|fade?|i?clip|t) ?\()"
)
_LINE_BREAK = r"(?i:<\s*/?br\s*/?\s*>)"
_WINDOWS_PATH = r"(?:^|[\s\x22(])[A-Z]:\\"
_HARD_SPACES = r"(?:\\h){2,}|\\h([^a-z]|$)"  # not the start of a TeX command such as \hat
# The remainder of {\pos(x,y)} after a converter has split the line at its comma.
_TRUNCATED_POSITION_TAG = r"(^|[^,+=*/-] )[0-9.]+\)\}"
_TAG = "|".join(
    [
        r"(?i:<r[tp]>[^<]*(?:</r[tp]>)?)",  # ruby annotation
        rf"(?i:</?{_TAG_NAME}(?:{_ATTRIBUTE})*\s*/?>|<font[ =][^<>]*>)",
        rf"(?i:<\s*/\s*{_TAG_NAME}\s*>|< (?:i|em) >|&lt;/?[ibu]&gt;)",  # tokenized or escaped
        r"</?c(?:\.[0-9A-Za-z_.-]+)?>|<[0-9]+:[0-9:]+\.[0-9]+>",
        rf"\{{[^{{}}]*\\{_ASS_TAG_NAME}[^{{}}]*\}}|\{{\\(?:[cibusr]|r[A-Z][^{{}}]*|\*[^{{}}]*)\}}",
        r"\{(?:[yYcCfFsSPoH]:[^\s{}][^{}]*|/?[ibu]\}\{/?[ibu]|/[ibu]|=[0-9]+)\}",
        r"(?m:^\{[ibu]\})",
        r"(?m:^<v[ .][^<>]*>)|</v>",  # a WebVTT voice that a conversion left
        rf"\{{\\{_ASS_TAG_NAME}[^\s{{}}]*",  # an unclosed override block
    ]
)


def strip_markup(text: pl.Series, line_break: str = " ") -> pl.Series:
    """Remove tags from `text`. Line-break tags are replaced with `line_break`."""
    line = pl.first()
    stripped = (
        pl.when(line.str.contains(_WINDOWS_PATH))
        .then(line)
        .otherwise(line.str.replace_all(r"\\N", line_break).str.replace_all(_HARD_SPACES, " $1"))
        .str.replace_all(_TAG, "")
        .str.replace_all(_TRUNCATED_POSITION_TAG, "$1")
        .str.replace_all(_LINE_BREAK, line_break)
        .str.replace_all(r"<[A-Za-z]+>([^<>]*)</[A-Za-z]+>", "$1")
        .str.replace_all(" {2,}", " ")
        .str.strip_chars()
    )
    return map_matching_rows(text, r"[<{}\\]|&lt;", lambda rows: rows.to_frame().select(stripped).to_series())
