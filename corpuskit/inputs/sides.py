"""Pairing of the source and target files of a Moses bitext by file name."""

import re
from collections import defaultdict
from collections.abc import Iterator
from functools import lru_cache

from corpuskit.inputs.columns import SIDE_NAMES, find_language_index, resolve_language_name
from corpuskit.inputs.files import InputFile
from corpuskit.text.language_codes import LanguagePair, is_same_language

IDS_SUFFIX = ".ids"  # OPUS lists the source documents of each line in this file
_WORD = re.compile(r"[^\W_]+")


def pair_sides(files: list[InputFile], langs: LanguagePair) -> list[tuple[InputFile, ...]]:
    """Return (source, target) or (source, target, ids) for `files` whose names differ only in the language tag."""
    ids = {_normalize_name(file).removesuffix(IDS_SUFFIX): file for file in files if file.suffix == IDS_SUFFIX}
    files_by_pattern: dict[tuple[int, str], list[tuple[str, InputFile]]] = defaultdict(list)
    for file in files:
        if file.suffix != IDS_SUFFIX:
            for code, pattern in _generate_name_patterns(_normalize_name(file), langs):
                # Sort key: the language tag nearest to the end of the name has priority.
                files_by_pattern[len(pattern) - pattern.rindex("\0"), pattern].append((code, file))
    used_files: set[InputFile] = set()
    groups: list[tuple[InputFile, ...]] = []
    for (_, pattern), members in sorted(files_by_pattern.items()):
        members = [(code, file) for code, file in members if file not in used_files]
        codes = [code for code, _ in members]
        source, target = find_language_index(codes, *langs), find_language_index(codes, *langs[::-1])
        if source is not None and target is not None and source != target:
            sides = (members[source][1], members[target][1])
            used_files.update(sides)
            stem = pattern.removesuffix(".\0")
            groups.append((*sides, ids.pop(stem)) if stem in ids else sides)
    return groups


def find_side_language(file: InputFile, langs: LanguagePair) -> str | None:
    """Return the code of the last language tag in the name of `file` that matches one of `langs`."""
    return next((code for code, _ in _generate_name_patterns(_normalize_name(file), langs)), None)


def _normalize_name(file: InputFile) -> str:
    return file.document.lower().removesuffix(file.compression or "").removesuffix(".txt")


def _generate_name_patterns(name: str, langs: LanguagePair) -> Iterator[tuple[str, str]]:
    """Yield (code, `name` with the tag replaced by NUL) for each tag that matches `langs`, from right to left."""
    words = list(_WORD.finditer(name))
    codes = [_resolve_tag(word[0], langs) for word in words]
    for last in reversed(range(len(words))):
        for first in range(max(last - 2, 0), last + 1):  # a tag has up to three words: pt_BR, tiếng việt, sr-Latn-RS
            start, end = words[first].start(), words[last].end()
            code = _resolve_tag(name[start:end], langs)
            if not code or not any(is_same_language(code, requested) for requested in langs):
                continue
            if first < last and {codes[first], codes[last]} == set(langs):
                continue  # en-vi is a direction, not English with the region VI
            # In train.en-de.de the direction en-de is not the file's language tag.
            in_direction = (name[end : end + 1] == "-" and any(codes[last + 1 : last + 2])) or (
                name[start - 1 : start] == "-" and first > 0 and codes[first - 1]
            )
            if (in_direction or (first < last and codes[last])) and any(codes[last + 1 :][-1:]):
                continue
            pattern = f"{name[:start]}\0{name[end:]}"
            yield code, pattern
            # The tag can also be a directory name, as in en/train.en.
            directory, slash, base = pattern.rpartition("/")
            directory_pattern = "/".join(
                "\0" if _resolve_tag(part, langs) == code else part for part in directory.split("/")
            )
            if directory_pattern != directory:
                yield code, directory_pattern + slash + base


@lru_cache(maxsize=1024)
def _resolve_tag(word: str, langs: LanguagePair) -> str | None:
    """Return the code for a language name, or for a role name such as `src`."""
    role_codes = (code for code, names in zip(langs, SIDE_NAMES, strict=True) if word in names)
    return next(role_codes, None) or resolve_language_name(word, langs)
