"""XML parsing for the XML subtitle formats, without entity expansion or external resources."""

import re
from typing import Any

lazy from lxml import etree

from corpuskit.errors import InvalidFileError

type Element = Any  # lxml has no type annotations

# XML 1.0 forbids control characters, also as references. CAT tools copy them from Word files, as in &#xB;.
_CONTROL_CHARACTER = re.compile(
    r"[\x00-\x08\x0b\x0c\x0e-\x1f]|&#(?:0{0,8}(?:[0-8]|1[124-9]|2\d|3[01])|x0{0,8}(?:[0-8bcefBCEF]|1[0-9a-fA-F]));"
)


def parse_xml(text: str, format_name: str) -> Element:
    """Return the root element of `text`. `format_name` is for error messages."""
    # `text` is already decoded, so the declared encoding does not apply. Manually edited files often contain a bare
    # "&" or HTML entities. Escaping them keeps them as text, and no declared entity is ever expanded.
    source = re.sub(r"\A\s*<\?xml[^>]*+>", "", text)
    source = re.sub(r"&(?!(?:amp|lt|gt|quot|apos|#\d+|#x[0-9A-Fa-f]+);)", "&amp;", source)
    source = _CONTROL_CHARACTER.sub(_replace_control_character, source)
    if "<!ENTITY" in source:
        raise InvalidFileError(f"The {format_name} file declares XML entities, which are unsafe to expand.")
    parser = etree.XMLParser(
        resolve_entities=False, no_network=True, remove_comments=True, remove_pis=True, collect_ids=False
    )
    try:
        return etree.fromstring(source.encode("utf-8", "replace"), parser)
    except etree.XMLSyntaxError as error:
        raise InvalidFileError(f"The {format_name} file is not well-formed XML: {error.msg}.") from error


def _replace_control_character(match: re.Match[str]) -> str:
    """Return a space for a line or record separator, and nothing for the others, such as Word's optional hyphen."""
    digits = match[0][2:-1]
    code_point = int(digits.removeprefix("x"), 16 if digits.startswith("x") else 10) if digits else ord(match[0])
    return " " if chr(code_point) in "\x0b\x0c\x1c\x1d\x1e" else ""
