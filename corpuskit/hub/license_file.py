"""The `license_name` field and the LICENSE file, which the Hub requires with `license: other`."""

import re
from collections.abc import Mapping

LICENSE_NAME = "LICENSE"

_MAX_NAME_LENGTH = 60


def build_license_name(other_licenses: Mapping[str, list[str]]) -> str:
    """Name the licenses in `other_licenses`, which is keyed by config, with lowercase letters, digits, `.` and `-`."""
    names = {name for config_names in other_licenses.values() for name in config_names}
    if len(names) > 1:
        return "mixed-sources"
    slug = re.sub(r"[^a-z0-9.]+", "-", "".join(names).lower()).strip("-.")
    return slug if 0 < len(slug) <= _MAX_NAME_LENGTH and slug != "other" else "custom"


def render_license_file(other_licenses: Mapping[str, list[str]]) -> str | None:
    """List the licenses in `other_licenses` by config. Return None if there are none."""
    if not other_licenses:
        return None
    sections = [
        "\n".join([f"{config_name}:", *(f"- {name}" for name in names)])
        for config_name, names in sorted(other_licenses.items())
    ]
    introduction = (
        "Each sentence pair is under the terms in its `license` column, and its `origin` column names the source.\n"
        "These terms have no Hugging Face license id, so the dataset card lists them as `other`."
    )
    return "\n\n".join([introduction, *sections]) + "\n"
