"""The HYPOTHESIS arguments of `evaluate`: reading them, matching each to a set, and grouping them by system."""

import logging
import os
import re
import shutil
import sys
import tempfile
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from pathlib import Path

from corpuskit.errors import CorpuskitError, InvalidFileError
from corpuskit.inputs.files import InputFile
from corpuskit.inputs.formats import get_format_by_suffix
from corpuskit.inputs.readers.base import STRICT
from corpuskit.inputs.readers.moses import MOSES
from corpuskit.inputs.sides import find_side_language
from corpuskit.testsets.loading import strip_side_words
from corpuskit.text.language_codes import LanguagePair, is_same_language

STANDARD_INPUT = Path("-")

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class SystemOutput:
    """One system's translation of one set."""

    set_name: str
    lines: list[str]  # as many as the set has
    path: Path | None  # None for lines that were passed in memory


def read_systems(
    paths: Iterable[Path], line_counts: Mapping[str, int], langs: LanguagePair
) -> dict[str, list[SystemOutput]]:
    """Group files into systems, each named by the shortest end of its path that distinguishes it.

    `line_counts` is by set name. Files whose paths differ only in a set's name belong to the same system.
    """
    files = [file for path in paths for file in _list_files(path, line_counts, langs)]
    outputs = [_read_output(file, line_counts, langs) for file in files]
    keys = [_derive_name_parts(file, list(line_counts), langs) for file in files]
    key_counts = Counter((key, output.set_name) for key, output in zip(keys, outputs, strict=True))
    systems: dict[tuple[str, ...], list[SystemOutput]] = {}
    for key, file, output in zip(keys, files, outputs, strict=True):
        if key_counts[key, output.set_name] > 1:  # as for out.txt and out.vi, or a file that is passed twice
            key = (*key[:-1], file.name if (*key[:-1], file.name) not in systems else f"{file.name}-{len(systems) + 1}")
        systems.setdefault(key, []).append(output)
    return {_shorten_name(key, list(systems)): outputs for key, outputs in systems.items()}


def read_named_system(
    name: str, hypotheses: str | Path | Iterable[str], line_counts: Mapping[str, int], langs: LanguagePair
) -> list[SystemOutput]:
    """Read a file, a directory with a file per set, or the lines of one set."""
    if not isinstance(hypotheses, str | Path):
        lines = list(hypotheses)
        if not all(isinstance(line, str) for line in lines):
            raise CorpuskitError(f"the hypotheses of {name} must be a path or strings")
        set_name = _match_set(name, lines, line_counts)
        return [SystemOutput(set_name, lines[: line_counts[set_name]], None)]
    outputs = [_read_output(file, line_counts, langs) for file in _list_files(Path(hypotheses), line_counts, langs)]
    set_name, file_count = Counter(output.set_name for output in outputs).most_common(1)[0]
    if file_count > 1:
        raise CorpuskitError(f"{hypotheses} has {file_count} files for {set_name}: pass one for {name}")
    return outputs


def read_text_lines(path: Path, langs: LanguagePair) -> list[str]:
    """Read one side of a line-parallel text. `path` may be a pipe, or `-` for standard input."""
    if _is_stream(path):
        with (
            nullcontext(sys.stdin.buffer) if path == STANDARD_INPUT else path.open("rb") as stream,
            tempfile.TemporaryDirectory() as directory,
        ):
            with (seekable_path := Path(directory, "lines")).open("wb") as seekable_file:
                shutil.copyfileobj(stream, seekable_file)
            return read_text_lines(seekable_path, langs)
    if not path.exists():
        raise CorpuskitError(f"{path} does not exist")
    file = InputFile(str(path), path, size=path.stat().st_size)
    if file_format := get_format_by_suffix(file.suffix):
        raise CorpuskitError(f"{path} is a {file_format.name} file: expected plain text with one translation per line")
    try:
        lines = [line for frame in MOSES.read((file, file), langs, STRICT) for line in frame["target"]]
    except InvalidFileError as error:
        raise CorpuskitError(str(error)) from error
    if any("\0" in line for line in lines):
        raise CorpuskitError(f"{path} is not a text file: expected plain text with one translation per line")
    return lines


def is_source_side(path: Path, langs: LanguagePair) -> bool:
    """Whether the file name has the tag of the source language, as `test.en` does for en-vi."""
    language = find_side_language(InputFile(path.name, path), langs)
    return language is not None and not is_same_language(language, langs.target)


def _is_stream(path: Path) -> bool:
    return path == STANDARD_INPUT or (path.exists() and not path.is_file())


def _list_files(path: Path, set_names: Iterable[str], langs: LanguagePair) -> list[Path]:
    """Return `path`, or a directory's `SET.hyp` files, or else all its files but hidden ones and sources."""
    if not path.is_dir():
        return [path]
    if files := [file for name in set_names if (file := path / f"{name}.hyp").is_file()]:
        return files
    for file in sorted(path.iterdir()):
        if file.is_file() and not file.name.startswith("."):
            if is_source_side(file, langs):
                logger.info("skipped %s, which is named like %s text", file, langs.source)
            else:
                files.append(file)
    if not files:
        raise CorpuskitError(f"{path} contains no file of {langs.target} hypotheses")
    return files


def _read_output(path: Path, line_counts: Mapping[str, int], langs: LanguagePair) -> SystemOutput:
    """The set is the one that the file or its directory is named after, or else the one with its line count."""
    lines = read_text_lines(path, langs)
    for text in () if _is_stream(path) else (path.name, path.parent.name):
        if named_sets := [name for name in line_counts if _compile_word_pattern([name]).search(text)]:
            line_counts = {(name := max(named_sets, key=len)): line_counts[name]}
            break
    set_name = _match_set("standard input" if path == STANDARD_INPUT else str(path), lines, line_counts)
    return SystemOutput(set_name, lines[: line_counts[set_name]], path)


def _match_set(origin: str, lines: Sequence[str], line_counts: Mapping[str, int]) -> str:
    """Return the only set with as many lines as `lines`. Blank lines after the set's end are ignored."""
    min_count = next((index + 1 for index in reversed(range(len(lines))) if lines[index].strip()), 0)
    names = [name for name, count in line_counts.items() if count == len(lines)] or [
        name for name, count in line_counts.items() if min_count <= count < len(lines)
    ]
    if not names:
        expected = ", ".join(f"{name} has {count:,}" for name, count in line_counts.items())
        raise CorpuskitError(f"{origin} has {len(lines):,} lines, but {expected}: expected one line per source line")
    if len(names) > 1:
        raise CorpuskitError(
            f"{origin} has the line count of {' and '.join(names)}: put the set's name in the file name, "
            "or pass one set to --eval"
        )
    return names[0]


def _derive_name_parts(path: Path, set_names: Sequence[str], langs: LanguagePair) -> tuple[str, ...]:
    """Return the components of the absolute `path`, without set names, language tags and format suffixes."""
    if _is_stream(path):
        return ("stdin" if path == STANDARD_INPUT else f"pipe-{path.name}",)
    set_pattern = _compile_word_pattern(set_names)
    parts = Path(os.path.abspath(path)).parts[1:]  # noqa: PTH100 - `resolve` would rename a symbolic link
    names = (set_pattern.sub("", strip_side_words(part, langs).removesuffix(".hyp")).strip("._- ") for part in parts)
    return tuple(filter(None, names)) or (path.name,)


def _shorten_name(key: tuple[str, ...], keys: Sequence[tuple[str, ...]]) -> str:
    lengths = (length for length in range(1, len(key)) if sum(other[-length:] == key[-length:] for other in keys) == 1)
    return "/".join(key[-next(lengths, len(key)) :])


def _compile_word_pattern(words: Sequence[str]) -> re.Pattern[str]:
    """Match the longest of `words` between separators, together with the separator before it."""
    alternatives = "|".join(map(re.escape, sorted(words, key=len, reverse=True)))
    return re.compile(rf"(?:^|[\W_])(?:{alternatives})(?![^\W_])", re.IGNORECASE)
