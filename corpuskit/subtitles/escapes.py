r"""Convert the literal `\n` or the `|` that some converters write for a line break inside a cue."""

import re

from corpuskit.subtitles.cues import Cue

# Spans in which a backslash is content.
_VERBATIM_SPAN = "|".join(
    [
        # A Windows path. A space continues it only before a capital, as in "Program Files".
        r"(?:(?<!\w)[A-Za-z]:|(?<!\S)(?:\\|\.\.?|~|%\w+%))(?:\\[^\\\s,]*+(?: [A-Z(][^\\\s,]*+(?=[\\ ]))*+)++",
        r"(?<!\S)[^\s\\]*+(?:\\[nr][^\s\\]*+)*+\\[^nr\s]\S*+",  # a token with another backslash sequence
        r"\\n[\w-]*+\.[a-z]{2,4}\b",  # a file name in a relative path
        r"(?<![\w,.!?:;])\\n(?:abla|eq?|eg|u|ot|otin|ew(?:line|page|command)|oindent|onumber)\b|\$[^$\s]++\$",  # TeX
        r"""\w\(f?["'][^()]*+|\\n["'`”’)](?![\w¿¡…]|\.\.)|`[^`]*+`""",  # source code, or a quoted escape sequence
    ]
)
_ESCAPE_OR_VERBATIM_SPAN = re.compile(rf"{_VERBATIM_SPAN}|(?P<escape>(?:(?:\\r)?\\n)++)")
_MIN_ESCAPED_CUE_FRACTION = 0.1
# Before a Latin, Greek or Cyrillic letter, `|` cannot stand for a danda.
_BAR_LINE_BREAK = re.compile(r"(?<=[^\s|(])\|(?=(?:- ?)?[¿¡A-Za-z\xc0-\u052f\u1e00-\u1eff])")


def unescape_line_breaks(cues: list[Cue]) -> list[Cue]:
    r"""Replace each literal `\n` or `\r\n` with a line feed, except in paths, TeX and source code.

    A `\n` between spaces can be the subject of the sentence. It is replaced only in a file that has no real line
    break and has the escape in at least `_MIN_ESCAPED_CUE_FRACTION` of its cues.
    """
    escaped_count = sum("\\n" in cue.text for cue in cues)
    if not escaped_count:
        return cues
    is_frequent = escaped_count >= max(2, _MIN_ESCAPED_CUE_FRACTION * len(cues))
    replaces_standalone = is_frequent and not any("\n" in cue.text for cue in cues)

    def replace_escape(match: re.Match[str]) -> str:
        before, after = match.string[match.start() - 1 : match.start()], match.string[match.end() : match.end() + 1]
        is_standalone = not before.strip() and after in ("", " ", "\n", ".", ",", "?")
        return "\n" if match["escape"] and (replaces_standalone or not is_standalone) else match[0]

    return [
        cue._replace(text=_ESCAPE_OR_VERBATIM_SPAN.sub(replace_escape, cue.text).strip()) if "\\n" in cue.text else cue
        for cue in cues
    ]


def convert_bar_line_breaks(cues: list[Cue]) -> list[Cue]:
    """Replace the `|` of MicroDVD with a line feed, if it is frequent in a file that has no real line break."""
    texts = [_BAR_LINE_BREAK.sub("\n", cue.text) for cue in cues]
    is_frequent = sum("\n" in text for text in texts) >= max(2, _MIN_ESCAPED_CUE_FRACTION * len(cues))
    if not is_frequent or any("\n" in cue.text for cue in cues):
        return cues
    return [cue._replace(text=text) for cue, text in zip(cues, texts, strict=True)]
