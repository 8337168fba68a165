"""The origin and license in the `.info.json` file that yt-dlp writes beside a video and its subtitles."""

import os
import re
from pathlib import Path

import msgspec

from corpuskit.corpus.schema import UNKNOWN
from corpuskit.inputs.manifest import Provenance

_SUFFIX = ".info.json"
_MAX_BYTES = 64 << 20
_MAX_STRIPPED_SUFFIXES = 3  # as in NAME.en.vtt.gz
_YOUTUBE_LICENSE = "Creative Commons Attribution license (reuse allowed)"
_CREATIVE_COMMONS_URL = re.compile(r"https?://(?:www\.)?creativecommons\.org/licenses/([a-z-]+)/(\d\.\d)/?")
# The values for YouTube and Vimeo state no version, so 3.0 is assumed.
_LICENSE_IDS = {_YOUTUBE_LICENSE: "cc-by-3.0", "cc0": "cc0-1.0"} | {
    name: f"cc-{name}-3.0" for name in ("by", "by-sa", "by-nd", "by-nc", "by-nc-sa", "by-nc-nd")
}


class _VideoInfo(msgspec.Struct):
    webpage_url: str | None = None
    license: str | None = None


def is_info_file(path: Path) -> bool:
    return path.name.endswith(_SUFFIX) and _read_provenance(path) is not None


def has_info_files(directory: str) -> bool:
    """Return False if `find_video_provenance` would find nothing for any file in `directory`."""
    try:
        return any(name.lower().endswith(_SUFFIX) for name in os.listdir(directory))  # noqa: PTH208
    except OSError:
        return True


def find_video_provenance(path: Path) -> Provenance | None:
    """Return the provenance in NAME.info.json for a `path` such as NAME.en.vtt, or None if there is no such file."""
    stem = path.name
    for _ in range(min(stem.count("."), _MAX_STRIPPED_SUFFIXES)):
        stem = stem.rpartition(".")[0]
        if provenance := _read_provenance(path.with_name(stem + _SUFFIX)):
            return provenance
    return None


def _read_provenance(path: Path) -> Provenance | None:
    try:
        if not path.is_file() or path.stat().st_size > _MAX_BYTES:
            return None
        info = msgspec.json.decode(path.read_bytes(), type=_VideoInfo)
    except OSError, ValueError, RecursionError:
        return None  # discovery then treats it as an ordinary file, and reports why it is unusable
    if not (info.webpage_url or info.license):
        return None
    license_name = (info.license or "").strip() or UNKNOWN
    if match := _CREATIVE_COMMONS_URL.fullmatch(license_name):
        license_name = f"cc-{match[1]}-{match[2]}"
    return Provenance(origin=info.webpage_url or UNKNOWN, license=_LICENSE_IDS.get(license_name, license_name))
