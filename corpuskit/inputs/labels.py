"""Parsing of a subtitle file's path into language, directory and title."""

import re
from dataclasses import dataclass

from corpuskit.inputs.files import COMPRESSION_SUFFIXES
from corpuskit.subtitles.formats import SUBTITLE_SUFFIXES
from corpuskit.text.language_codes import LanguagePair, find_language_code, is_same_language

_WORD = re.compile(r"[^\W_]+")
_SUBTITLE_SUFFIX = "|".join(map(re.escape, sorted(SUBTITLE_SUFFIXES)))
_SUFFIXES = re.compile(
    rf"(?:{_SUBTITLE_SUFFIX}|\.[a-z0-9]{{2,4}})?(?:{'|'.join(map(re.escape, COMPRESSION_SUFFIXES))})?$"
)
_GROUP_OR_CHECKSUM = re.compile(r"^\[[^\]]*\]|\[[0-9a-f]{8}\]")
_EPISODE = re.compile(r"(?<![^\W_])(?:s(\d{1,2})[ ._-]?e|(\d{1,2})x(?=\d\d\b))(\d{1,3})(?!\d)")
# Tags that distinguish releases and tracks of one title. The title ends at the first release tag.
_RELEASE_TAG = re.compile(r"\d{3,4}p|[xh]26[45]|hevc|xvid|bluray|b[dr]rip|web(?:dl|rip)|hdtv|dvdrip|hdrip|amzn")
_TRACK_TAGS = frozenset({
    "sub", "subs", "subtitle", "subtitles", "captions", "sdh", "cc", "forced", "full", "signs", "songs", "dialogue",
    "default", "zip",
})  # fmt: skip


@dataclass(frozen=True)
class PathLabels:
    language: str | None
    directory: str  # without components that are only a language name
    title: str  # without language, release and track tags


def parse_path_labels(document: str, langs: LanguagePair) -> PathLabels:
    """Parse the path `document`. A language tag in the file name overrides one in a directory name."""
    *directories, name = document.lower().split("/")
    language, title = _parse_component(_SUFFIXES.sub("", name, count=1), langs)
    directory_titles = []
    for directory in reversed(directories):
        directory_language, directory_title = _parse_component(directory, langs)
        language = language or directory_language
        directory_titles.append(directory_title)
    return PathLabels(language, "/".join(filter(None, reversed(directory_titles))), title)


def _parse_component(name: str, langs: LanguagePair) -> tuple[str | None, str]:
    """Split the path component `name` into its language code and its normalized title."""
    name = _EPISODE.sub(lambda match: f" s{int(match[1] or match[2])}e{int(match[3])} ", name)
    words = [word for word in _WORD.findall(_GROUP_OR_CHECKSUM.sub(" ", name)) if word not in _TRACK_TAGS]
    language = None
    # Only a prefix or suffix can be a language tag. Inside a title, "it", "no" and "French" are ordinary words.
    for span in (slice(-3, None), slice(-2, None), slice(-1, None), slice(3), slice(2), slice(1)):
        code = _parse_language_tag(words[span], langs)
        if code and (span.stop is None or any(is_same_language(code, requested) for requested in langs)):
            language = code
            del words[span]
            break
    title_end = next((index for index, word in enumerate(words) if _RELEASE_TAG.fullmatch(word)), len(words))
    return language, " ".join(word.lstrip("0") or word for word in words[:title_end])


def _parse_language_tag(words: list[str], langs: LanguagePair) -> str | None:
    if len(words) == 1:
        return words[0] if words[0] in langs else find_language_code(words[0])
    # In `Up.To.Me.en` the last word is the language, but in `pt-pt` and `es_LA` it is a region.
    last = find_language_code(words[-1]) if words else None
    if last and last != find_language_code(words[0]) and any(is_same_language(last, requested) for requested in langs):
        return None
    return find_language_code(" ".join(words)) or find_language_code("_".join(words))
