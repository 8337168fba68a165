"""Decoding of HTML character references in untrusted text."""

import html
import re

# `html.unescape` raises ValueError for a number above Python's limit of 4,300 digits.
_OVERLONG_REFERENCE = re.compile(r"&#[0-9]{100,};?")


def unescape_html(text: str) -> str:
    """Like `html.unescape`. An overlong number becomes U+FFFD, as does any number outside Unicode."""
    return html.unescape(_OVERLONG_REFERENCE.sub("\ufffd", text))
