"""Detection of files from an earlier export that would leak sentences across the splits of a new one.

After a corpus is split again, an old `test.en` can consist of lines of the new `train.en`. Candidates are the files in
the output directory whose names differ from the new ones only in language pair, split, format or compression. Only
a file that the export log lists, with an unchanged hash, is known to be an export's and may be deleted.
"""

import bz2
import gzip
import hashlib
import logging
import lzma
import os
import re
import zlib
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from compression import zstd
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import quote, unquote

import polars as pl

from corpuskit.corpus.chat import DEFAULT_PROMPT, render_prompt
from corpuskit.corpus.read import Corpus
from corpuskit.corpus.schema import EXPORT_LOG_NAME, SPLITS
from corpuskit.corpus.workbook import read_workbook_sentences
from corpuskit.errors import CorpuskitError
from corpuskit.filesystem import replace_atomically
from corpuskit.text.language_codes import LanguagePair

logger = logging.getLogger(__name__)

_OPENERS: dict[str, Callable[..., Any]] = {
    ".gz": gzip.open,
    ".xz": lzma.open,
    ".bz2": bz2.open,
    ".zst": zstd.open,
}
_TABLE_SUFFIXES = (".tsv", ".jsonl", ".tmx", ".xlsx")
_FILE_NAME = re.compile(rf"(.*?)(?:(?:^|[._-])({'|'.join(SPLITS)}))?(\.[^.]+)?", re.DOTALL)
_PAIR_INFIX = re.compile(r"(?:^|\.)([a-z]{2,3}(?:_[A-Z\d]+)?)-([a-z]{2,3}(?:_[A-Z\d]+)?)\Z")
_LOG_LINE = re.compile(r"^([0-9a-f]{64}) ([^\s:]+)(?::(\S+))? (.+)$", re.MULTILINE)  # HASH SPLIT[:PROMPT] NAME
_ZIP_SIGNATURE = b"PK\x03\x04"
_XML_UNESCAPES = {"&amp;": "&", "&lt;": "<", "&gt;": ">"}
# Of the smaller file's distinct sentences. Unrelated sets share a few short sentences, which is not staleness.
_MIN_STALE_OVERLAP = 0.1
_CHUNK_SIZE = 1 << 23  # characters


class _LogEntry(NamedTuple):
    split: str
    sha256: str
    prompt: str  # of a chat file, to separate it from the source text


class _FileName(NamedTuple):
    """The parts of a name such as `films.test.en.gz`."""

    prefix: str
    split: str | None
    suffix: str
    compression: str


def find_stale_exports(corpora: Sequence[Corpus], new_splits: Mapping[Path, str], force: bool) -> list[Path]:
    """Return the earlier exports to delete before writing the paths in `new_splits`, which maps each to its split.

    Raise CorpuskitError if there are any and `force` is false, or if a file that is not known to be an export's leaks
    and could be taken for a part of the new export. Log a warning for any other overlap.
    """
    log = _read_log(next(iter(new_splits)).parent)
    groups = _group_candidates(corpora, new_splits, log)
    new_suffixes = {_parse_name(path).suffix for path in new_splits}
    new_hashes: dict[str, pl.Series] = {}
    stale_paths: list[Path] = []
    for paths in groups:
        name = _parse_name(paths[0])
        is_export = all(_matches_log(path, log) for path in paths)
        old_split = log[paths[0].name].split if is_export else name.split
        if not (other_splits := [split for split in dict.fromkeys(new_splits.values()) if split != old_split]):
            continue
        for split in set(other_splits) - new_hashes.keys():
            new_hashes[split] = _hash_distinct(
                batch[side]
                for corpus in corpora
                if split in corpus.shards
                for batch in corpus.batches(split)
                for side in ("source", "target")
            )
        prompt = log[paths[0].name].prompt if paths[0].name in log else DEFAULT_PROMPT
        language_pairs = _list_language_pairs(name, corpora)
        old_hashes = _hash_distinct(batch for path in paths for batch in _read_sentences(path, language_pairs, prompt))
        counts = {split: int(new_hashes[split].is_in(old_hashes.implode()).sum()) for split in other_splits}
        counts = {split: count for split, count in counts.items() if count}
        if len(counts) < (1 if old_split else 2):  # a file of unknown split leaks only if it mixes splits
            continue
        overlaps = " and ".join(f"{count:,} sentences of the new {split} split" for split, count in counts.items())
        description = f"{' with '.join(map(str, paths))} contains {overlaps}"
        is_stale = any(
            count >= _MIN_STALE_OVERLAP * min(len(old_hashes), len(new_hashes[split]))
            for split, count in counts.items()
        )
        if is_stale and is_export:
            if not force:
                raise CorpuskitError(
                    f"{description}: add --force to delete that earlier export, or choose another name"
                )
            stale_paths += paths
        elif is_stale and old_split and name.suffix in new_suffixes:
            raise CorpuskitError(
                f"{description}, and is not known to be an export, so --force does not delete it: "
                "move or delete it, or choose another name"
            )
        else:
            logger.warning("%s: do not use them together for training and evaluation", description)
    return stale_paths


def update_export_log(corpora: Sequence[Corpus], new_splits: Mapping[Path, str], prompt: str) -> None:
    """Record the files just written, and forget deleted ones. An export that involves no splits creates no log."""
    directory = next(iter(new_splits)).parent
    log = _read_log(directory)
    has_splits = any(len(corpus.shards) > 1 for corpus in corpora)
    if not log and not has_splits and not any(_parse_name(path).split for path in new_splits):
        return
    log = {name: entry for name, entry in log.items() if (directory / name).exists()}
    log |= {path.name: _LogEntry(split, _hash_file(path), prompt) for path, split in new_splits.items()}
    lines = []
    for name, entry in sorted(log.items()):
        prompt_field = "" if entry.prompt == DEFAULT_PROMPT else f":{quote(entry.prompt)}"
        lines.append(f"{entry.sha256} {entry.split}{prompt_field} {name}\n")
    with replace_atomically(directory / EXPORT_LOG_NAME) as temporary_path:
        temporary_path.write_bytes(os.fsencode("".join(lines)))


def _read_log(directory: Path) -> dict[str, _LogEntry]:
    """Return the log's entries by file name. Ignoring a damaged line is safe: an unlisted file is never deleted."""
    try:
        text = os.fsdecode((directory / EXPORT_LOG_NAME).read_bytes())
    except OSError:
        return {}
    return {
        name: _LogEntry(split, sha256, unquote(prompt) or DEFAULT_PROMPT)
        for sha256, split, prompt, name in _LOG_LINE.findall(text)
    }


def _matches_log(path: Path, log: Mapping[str, _LogEntry]) -> bool:
    return path.name in log and not path.is_symlink() and log[path.name].sha256 == _hash_file(path)


def _hash_file(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _parse_name(path: Path) -> _FileName:
    compression = path.suffix if path.suffix.lower() in _OPENERS else ""
    match = _FILE_NAME.fullmatch(path.name.removesuffix(compression))
    assert match is not None
    return _FileName(match[1], match[2], match[3] or "", compression.lower())


def _list_language_pairs(name: _FileName, corpora: Sequence[Corpus]) -> list[LanguagePair]:
    """Return the language pairs that a file may have: the one in its `name`, and those of `corpora`."""
    named_pairs = [LanguagePair(*codes) for codes in _PAIR_INFIX.findall(name.prefix)]
    return [*named_pairs, *(corpus.langs for corpus in corpora)]


def _group_candidates(
    corpora: Sequence[Corpus], new_paths: Iterable[Path], log: Mapping[str, _LogEntry]
) -> list[list[Path]]:
    """List the files named like `new_paths` that the export does not replace. A Moses file pair is one group."""
    new_names = {path: _parse_name(path) for path in new_paths}
    prefixes = {name.prefix for name in new_names.values()}
    if len(corpora) > 1:
        prefixes |= {_PAIR_INFIX.sub("", prefix) for prefix in prefixes}
    suffixes = {*_TABLE_SUFFIXES, *(name.suffix for name in new_names.values())}
    groups: dict[_FileName, list[Path]] = {}
    for path in sorted(next(iter(new_names)).parent.iterdir()):
        name = _parse_name(path)
        is_moses = any(name.suffix[1:] in langs for langs in _list_language_pairs(name, corpora))
        has_prefix = name.prefix in prefixes or _PAIR_INFIX.sub("", name.prefix) in prefixes
        has_suffix = is_moses or name.suffix in suffixes or path.name in log
        if has_prefix and has_suffix and path not in new_names and path.is_file():
            groups.setdefault(name._replace(suffix=".*") if is_moses else name, []).append(path)
    return list(groups.values())


def _read_sentences(path: Path, language_pairs: list[LanguagePair], prompt: str) -> Iterator[pl.Series]:
    """Yield batches of the sentences in `path`. The content determines the format, since any suffix is allowed."""
    open_file = _OPENERS.get(_parse_name(path).compression, open)
    try:
        with path.open("rb") as file:
            is_workbook = file.read(len(_ZIP_SIGNATURE)) == _ZIP_SIGNATURE
        if is_workbook:
            yield from read_workbook_sentences(path)
            return
        parsers = _build_line_parsers(language_pairs, prompt)
        with open_file(path, "rt", encoding="utf-8", errors="replace") as file:
            while chunk := file.read(_CHUNK_SIZE):
                lines = pl.DataFrame({"line": (chunk + file.readline(_CHUNK_SIZE)).split("\n")})
                for is_selected, sentences in parsers:
                    yield lines.filter(is_selected).select(sentences.explode()).to_series().drop_nulls()
    except (OSError, EOFError, ValueError, CorpuskitError, lzma.LZMAError, zlib.error, zstd.ZstdError) as error:
        logger.warning("%s was not checked for overlap with the export: %s", path, error)


def _build_line_parsers(language_pairs: list[LanguagePair], prompt: str) -> list[tuple[pl.Expr, pl.Expr]]:
    """Return, for each line-based format, expressions for whether `line` has it and for the list of its sentences."""
    line = pl.col("line")
    codes = sorted({code for langs in language_pairs for code in langs})
    json_sides = pl.concat_list(line.str.json_path_match(f"$.translation.{code}") for code in codes)
    tmx_segments = line.str.extract_all("<seg>[^<]*").list.eval(
        pl.element().str.strip_prefix("<seg>").str.replace_many(_XML_UNESCAPES)
    )
    user, assistant = (line.str.json_path_match(f"$.messages[{index}].content") for index in (-2, -1))
    directions = {direction for langs in language_pairs for direction in (langs, LanguagePair(*langs[::-1]))}
    prefixes, suffixes = (
        "|".join(map(pl.escape_regex, sorted(set(affixes), key=len, reverse=True)))
        for affixes in zip(*(render_prompt(prompt, direction) for direction in directions), strict=True)
    )
    source = user.str.replace(f"^(?:{prefixes})", "").str.replace(f"(?:{suffixes})$", "")
    chat_lines = pl.concat_str(source, assistant, separator="\n", ignore_nulls=True).str.split("\n")
    parsers = [
        (line.str.starts_with('{"translation"'), json_sides),
        (line.str.starts_with("<tu>"), tmx_segments),
        (line.str.starts_with('{"messages"'), chat_lines),
    ]
    return [*parsers, (~pl.any_horizontal(is_selected for is_selected, _ in parsers), line.str.split("\t"))]


def _hash_distinct(batches: Iterable[pl.Series]) -> pl.Series:
    hashes = [batch.filter(batch != "").hash().unique() for batch in batches]
    return pl.concat([pl.Series(dtype=pl.UInt64), *hashes]).unique()
