"""Column-level mojibake repair: UTF-8 that was decoded with any single-byte code page.

ftfy classifies one line at a time, so it can safely try only a few code pages. A majority vote over many lines
identifies any of them.
"""

import re
from collections import Counter

import polars as pl

SINGLE_BYTE_CODE_PAGES = (
    *(f"cp{number}" for number in (*range(1250, 1259), 437, 720, 737, 775, 850, 852, *range(855, 859))),
    *(f"cp{number}" for number in (*range(860, 867), 869, 874, 1006, 1125)),
    *(f"iso8859-{number}" for number in (*range(1, 11), *range(13, 17))),
    *(f"mac-{script}" for script in ("roman", "latin2", "cyrillic", "greek", "iceland", "turkish")),
    *("koi8-r", "koi8-u", "koi8-t", "kz1048", "ptcp154", "hp-roman8"),
)
_MIN_SAMPLE_LINES = 16  # plus one line in 500
_MIN_VOTES = 2
# Fractions of the non-ASCII lines that are valid UTF-8. In a legacy encoding, a few short lines are valid by chance.
_MIN_UTF8_FRACTION = 0.2
_MIN_PURE_UTF8_FRACTION = 0.9  # above it, the other lines have stray bytes, not a second encoding
# UTF-8 encodes each non-ASCII character in two bytes or more, so mojibake has no isolated one.
_ISOLATED_NON_ASCII = re.compile(r"(?<![^\x00-\x7f])[^\x00-\x7f](?![^\x00-\x7f])")
# The bytes of one short Russian word can be valid UTF-8 by chance.
_SUFFICIENT_EVIDENCE = re.compile(r"[A-Za-z]|[^\x00-\x7f].*[^\x00-\x7f].*[^\x00-\x7f]")


def repair_misdecoded_utf8(text: pl.Series) -> pl.Series:
    """Detect the code page from a sample of the non-ASCII rows of `text`, and redecode the rows that it explains."""
    indices = (text.str.len_bytes() != text.str.len_chars()).arg_true()
    sample = text.gather(indices.gather_every(len(indices) // (_MIN_SAMPLE_LINES + len(indices) // 500) + 1))
    votes = Counter(
        code_page
        for line in {line[:200] for line in sample.to_list() if not _ISOLATED_NON_ASCII.search(line)}
        for code_page in SINGLE_BYTE_CODE_PAGES
        if (repaired := _redecode_as_utf8(line, code_page))
        and "\ufffd" not in repaired[:-1]
        and _SUFFICIENT_EVIDENCE.search(repaired[:200])
    )
    code_pages = [code_page for code_page, count in votes.most_common() if count >= max(_MIN_VOTES, *votes.values())]
    if not code_pages:
        return text
    lines = [
        next(filter(None, (_redecode_as_utf8(line, code_page) for code_page in code_pages)), line)
        for line in text.gather(indices)
    ]
    return text.clone().scatter(indices, lines)


def repair_misdetected_utf8(text: str, encoding: str) -> str:
    """Restore the UTF-8 lines of `text`, which was decoded as `encoding`. One stray byte makes a detector reject UTF-8.

    In a concatenation of UTF-8 and `encoding`, the other lines are unchanged.
    """
    if encoding.startswith("utf") or text.isascii():
        return text
    lines = text.split("\n")
    repairs = {index: _redecode_as_utf8(line, encoding) for index, line in enumerate(lines) if not line.isascii()}
    utf8_count = sum(1 for repaired in repairs.values() if repaired and _SUFFICIENT_EVIDENCE.search(repaired))
    if utf8_count < _MIN_UTF8_FRACTION * len(repairs):
        return text
    is_pure_utf8 = utf8_count >= _MIN_PURE_UTF8_FRACTION * len(repairs)
    for index, repaired in repairs.items():
        if repaired:
            lines[index] = repaired
        elif is_pure_utf8:  # `encoding` was inferred from the UTF-8 bytes, so its reading of this line is arbitrary
            lines[index] = lines[index].encode(encoding, "replace").decode("utf-8", "replace")
    return "\n".join(lines)


def _redecode_as_utf8(line: str, code_page: str) -> str | None:
    """Encode `line` in `code_page` and decode it as UTF-8; return None if the bytes are not UTF-8.

    One invalid byte may remain as U+FFFD, since such a byte is what causes a UTF-8 file to be misdetected.
    """
    try:
        repaired = line.encode(code_page).decode("utf-8", "replace")
    except UnicodeEncodeError:
        return None
    invalid_count = repaired.count("\ufffd")
    restored_count = len(repaired) - len(repaired.encode("ascii", "ignore")) - invalid_count
    return repaired if invalid_count <= 1 and restored_count > invalid_count else None
