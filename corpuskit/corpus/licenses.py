"""Hugging Face Hub license ids, and which licenses permit redistribution of sentence pairs."""

import re

_SHAREABLE = frozenset({
    "cc0-1.0", "pddl", "unlicense", "wtfpl", "mit", "isc", "apache-2.0", "bsd", "bsd-2-clause", "bsd-3-clause",
    "cc-by-2.0", "cc-by-2.5", "cc-by-3.0", "cc-by-4.0", "cc-by-sa-3.0", "cc-by-sa-4.0",
    "cc-by-nc-2.0", "cc-by-nc-3.0", "cc-by-nc-4.0", "cc-by-nc-sa-2.0", "cc-by-nc-sa-3.0", "cc-by-nc-sa-4.0",
    "odc-by", "odbl", "cdla-sharing-1.0", "cdla-permissive-1.0", "cdla-permissive-2.0", "etalab-2.0", "eupl-1.1",
    "eupl-1.2", "gfdl", "gpl", "gpl-2.0", "gpl-3.0", "agpl-3.0", "lgpl", "lgpl-2.1", "lgpl-3.0", "mpl-2.0",
})  # fmt: skip
# Aligned and cleaned pairs are a derivative work, which the ND licenses forbid distributing. `cc` may be one of them.
_NOT_SHAREABLE = frozenset({"cc-by-nd-4.0", "cc-by-nc-nd-3.0", "cc-by-nc-nd-4.0", "cc", "unknown", "other"})
# Free licenses for which the Hub has no id, such as CC BY-SA 2.5 or CC BY 2.0 FR.
_UNLISTED_SHAREABLE = re.compile(r"cc-by(-nc)?(-sa)?-\d\.\d(-(?!nd)[a-z]{2})?|public-domain")
_ALIASES = {"cc0": "cc0-1.0", "odc-by-1.0": "odc-by", "odbl-1.0": "odbl"}


def is_shareable(expression: str) -> bool:
    """Whether every license in `expression`, a value of the `license` column, permits redistribution."""
    return all(name in _SHAREABLE or _UNLISTED_SHAREABLE.fullmatch(name) for name in _parse_licenses(expression))


def get_hub_license_ids(expression: str) -> set[str]:
    """Map the licenses in `expression` to Hub ids. Unlisted ones become `other`, since the Hub rejects unknown ids."""
    return {name if name in _SHAREABLE or name in _NOT_SHAREABLE else "other" for name in _parse_licenses(expression)}


def list_other_licenses(expression: str) -> list[str]:
    """Return the licenses in `expression` that the Hub knows only as `other`, as they are written."""
    return [" ".join(name.split()) for name in expression.split(" AND ") if get_hub_license_ids(name) == {"other"}]


def _parse_licenses(expression: str) -> list[str]:
    """Split and normalize a conjunction such as `cc0-1.0 AND CC BY 4.0`, which a pair has if its sides differ."""
    names = ("-".join(name.lower().split()) for name in expression.split(" AND "))
    return [_ALIASES.get(name, name) for name in names]
