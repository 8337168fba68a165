"""The `export` command: validation of the options, output names, and replacement of the files."""

import filecmp
import logging
import os
import shutil
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import polars as pl

from corpuskit.corpus.chat import DEFAULT_PROMPT, render_prompt
from corpuskit.corpus.context import join_consecutive_pairs
from corpuskit.corpus.export_formats import COMPRESSORS, FORMATS, OutputFormat, write_batches
from corpuskit.corpus.read import Corpus, is_dataset, open_corpora
from corpuskit.corpus.selection import BATCH_ROWS, select_training_pairs
from corpuskit.corpus.stale_exports import find_stale_exports, update_export_log
from corpuskit.errors import CorpuskitError
from corpuskit.filesystem import lock_directory

logger = logging.getLogger(__name__)


class _ExportTask(NamedTuple):
    corpus: Corpus
    split: str
    paths: list[Path]  # two for Moses, otherwise one


def export(
    corpus: str | Path,
    output: str | Path,
    format: str,
    *,
    split: str | None = None,
    min_score: float | None = None,
    top: int | None = None,
    prompt: str | None = None,
    both_directions: bool = False,
    context: int = 1,
    force: bool = False,
) -> dict[Path, int]:
    """Write `corpus` as `format`, and return the number of pairs or chat examples in each file written.

    Args:
        corpus: A directory that `clean` wrote. With several language pairs, each has separate files.
        output: A file path, a prefix for Moses, or a directory.
        format: `moses`, `tsv`, `jsonl`, `tmx`, `chat` or `xlsx`.
        split: The only split to write. By default, each split has separate files.
        min_score: The minimum `score` of a training pair.
        top: The number of training pairs to keep per language pair, ranked by score and information.
        prompt: For chat, the template of the user message. It contains `{text}`, and optionally `{source_language}`,
            `{target_language}`, `{source_code}` and `{target_code}`.
        both_directions: For chat, whether to follow each example with its reverse.
        context: For chat, the maximum number of consecutive pairs of a document in one example.
        force: Whether to replace a file with different content, and delete an earlier export whose sentences are now
            in another split. Otherwise either case raises CorpuskitError.

    >>> export("corpus", "out/", "chat", top=50_000, both_directions=True)
    """
    _validate_options(format, min_score, top, prompt, both_directions, context)
    output_format = OutputFormat(format, DEFAULT_PROMPT if prompt is None else prompt, both_directions)
    corpora = open_corpora(corpus)
    render_prompt(output_format.prompt, corpora[0].langs)  # an invalid template fails before any work
    tasks = _plan_tasks(Path(corpus), corpora, output, output_format, split)
    new_splits = {path: task.split for task in tasks for path in task.paths}
    if (min_score is not None or top is not None) and "train" not in new_splits.values():
        logger.warning("--min-score and --top have no effect: they apply only to the train split")
    _create_output_directory(list(new_splits), Path(corpus))
    stale_paths = find_stale_exports(corpora, new_splits, force)
    record_counts = {}
    with _lock_staging_directory(tasks[0].paths[0]) as staging_directory:
        staged = {path: staging_directory / path.name for path in new_splits}
        for task in tasks:
            batches = _read_examples(task, min_score, top, context)
            count = write_batches([staged[path] for path in task.paths], batches, output_format, task.corpus.langs)
            record_counts.update(dict.fromkeys(task.paths, count))
        for path, staged_path in staged.items():
            if not force and path.exists() and not filecmp.cmp(path, staged_path, shallow=False):
                raise CorpuskitError(f"{path} exists with different content: choose another name, or add --force")
        for path in stale_paths:  # first, so that an interruption leaves none beside a new file
            path.unlink()
            logger.warning("deleted %s, an earlier export that overlaps another split of this one", path)
        for path, staged_path in staged.items():
            staged_path.replace(path)
    update_export_log(corpora, new_splits, output_format.prompt)
    return record_counts


def _validate_options(
    format: str, min_score: float | None, top: int | None, prompt: str | None, both_directions: bool, context: int
) -> None:
    if format not in FORMATS:
        raise CorpuskitError(f"unknown format {format!r}: choose from {', '.join(FORMATS)}")
    if min_score is not None and not 0 <= min_score <= 1:
        raise CorpuskitError(f"--min-score must be from 0 to 1, got {min_score}")
    for option, count in {"--top": top, "--context": context}.items():
        if count is not None and not (isinstance(count, int) and count >= 1):
            raise CorpuskitError(f"{option} must be an integer of at least 1, got {count!r}")
    chat_options = {"--prompt": prompt is not None, "--both-directions": both_directions, "--context": context > 1}
    for option, is_set in chat_options.items():
        if is_set and format != "chat":
            raise CorpuskitError(f"{option} requires --format chat, got {format}")


def _plan_tasks(
    directory: Path, corpora: list[Corpus], output: str | Path, output_format: OutputFormat, split: str | None
) -> list[_ExportTask]:
    """Return a task for each selected split of each of the `corpora` in `directory`."""
    if output == "-":
        raise CorpuskitError("export writes files, not standard output: pass a path")
    all_splits = list(dict.fromkeys(name for corpus in corpora for name in corpus.shards))
    if split is not None and split not in all_splits:
        raise CorpuskitError(f"{directory} has no split {split!r}; it has {', '.join(all_splits)}")
    path = Path(output)
    # `export films --format moses -o films` means films.en beside the corpus.
    is_prefix = output_format.name == "moses" and path.name and path.is_dir() and path.samefile(directory)
    is_directory = (path.is_dir() and not is_prefix) or str(output).endswith(("/", os.sep))
    if output_format.name == "xlsx" and not is_directory and path.suffix.lower() in COMPRESSORS:
        raise CorpuskitError(f"xlsx is already compressed: remove {path.suffix} from {path}")
    has_split_infix = is_directory or (split is None and len(all_splits) > 1)
    tasks = []
    for corpus in corpora:
        if split is not None and split not in corpus.shards:
            logger.warning("skipped %s, which has no split %r", corpus.directory, split)
            continue
        pair_infixes = [str(corpus.langs)] if is_dataset(directory) else []
        suffixes = output_format.list_suffixes(corpus.langs)
        for name in [split] if split else corpus.shards:
            infixes = [*pair_infixes, name] if has_split_infix else pair_infixes
            tasks.append(_ExportTask(corpus, name, _build_output_paths(path, is_directory, infixes, suffixes)))
    return tasks


def _build_output_paths(path: Path, is_directory: bool, infixes: list[str], suffixes: list[str]) -> list[Path]:
    """Return one path for each of `suffixes`. A file name keeps its own suffix, unless it is a Moses prefix."""
    if is_directory:
        return [path / ".".join([*infixes, suffix]) for suffix in suffixes]
    compression = path.suffix if path.suffix.lower() in COMPRESSORS else ""
    uncompressed_name = Path(path.name.removesuffix(compression))
    infix = "".join(f".{name}" for name in infixes)
    if len(suffixes) > 1:
        return [path.with_name(f"{uncompressed_name}{infix}.{suffix}{compression}") for suffix in suffixes]
    return [path.with_name(f"{uncompressed_name.stem}{infix}{uncompressed_name.suffix}{compression}")]


def _create_output_directory(paths: list[Path], corpus_directory: Path) -> None:
    """Validate that `paths` may be written, and create their common directory."""
    directory = paths[0].parent
    real_directory = Path(os.path.realpath(directory))  # `resolve` raises on a symlink loop
    if is_dataset(corpus_directory.resolve().parent):
        corpus_directory = corpus_directory.resolve().parent
    if real_directory.is_relative_to(corpus_directory.resolve()):
        raise CorpuskitError(f"export to a path outside {corpus_directory}: the next `clean` replaces that directory")
    for path in paths:
        if path.is_symlink() or (path.exists() and not path.is_file()):
            raise CorpuskitError(f"{path} is not a regular file, so it cannot be replaced")
    directory.mkdir(parents=True, exist_ok=True)


@contextmanager
def _lock_staging_directory(output_path: Path) -> Iterator[Path]:
    """Yield an empty directory beside `output_path`. Its name is fixed, so a rerun deletes a killed export's files."""
    directory = output_path.with_name(f".export-{zlib.crc32(os.fsencode(output_path.name)):08x}")
    with lock_directory(output_path, directory / "lock"):
        try:
            shutil.rmtree(directory / "files", ignore_errors=True)
            (directory / "files").mkdir()
            yield directory / "files"
        finally:
            shutil.rmtree(directory, ignore_errors=True)


def _read_examples(task: _ExportTask, min_score: float | None, top: int | None, context: int) -> Iterable[pl.DataFrame]:
    if task.split == "train":
        batches = select_training_pairs(task.corpus, min_score, top)
    else:
        batches = task.corpus.batches(task.split, BATCH_ROWS)
    return join_consecutive_pairs(task.corpus, batches, context) if context > 1 else batches
