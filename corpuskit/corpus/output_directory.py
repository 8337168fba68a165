"""The output directory of `clean`: its work directory, its lock, and its replacement by a new corpus."""

import os
import re
import shutil
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path

from corpuskit.corpus.card import preserve_edited_card
from corpuskit.corpus.read import Corpus, is_corpus, is_dataset, open_corpora
from corpuskit.corpus.stats import read_dataset_stats
from corpuskit.errors import CorpuskitError
from corpuskit.filesystem import lock_directory

INPUTS_NAME = "inputs.parquet"

_GENERATED_FILE = re.compile(
    r"README\.md|stats\.json|report\.html|(?:documents|inputs)\.parquet|rejected/files\.parquet|\.review(?:/.*)?"
    r"|(?:data/(?:train|validation|test)|rejected/pairs)-\d{5}\.parquet"
)
_BACKUP_NAME = "previous"


def get_work_directory(output: Path) -> Path:
    return output.with_name(f".{output.name}.work")


def open_previous_corpora(output: Path) -> list[Corpus]:
    """Return the corpora that a run with `output` replaces."""
    return open_corpora(output) if is_corpus(output) or is_dataset(output) else []


@contextmanager
def lock_output_directory(output: Path) -> Iterator[Path]:
    """Validate that `output` may be replaced, lock it against other runs, and yield an empty build directory."""
    _validate_replaceable(output)
    if re.search("[\ud800-\udfff]", str(output)):
        raise CorpuskitError(f"the path {str(output)!a} is not UTF-8, which polars requires: choose another output")
    if Path.cwd().is_relative_to(output) or os.path.ismount(output):
        raise CorpuskitError(
            f"output directory {output} contains the current working directory or is a mount point, "
            "so it cannot be replaced: choose a subdirectory"
        )
    work_directory = get_work_directory(output)
    with lock_directory(output, work_directory / "lock"):
        (work_directory / ".gitignore").write_text("*\n", encoding="utf-8")
        _complete_replacement(output)
        build_directory = work_directory / "building"
        shutil.rmtree(build_directory, ignore_errors=True)
        build_directory.mkdir()
        yield build_directory
        shutil.rmtree(build_directory)


def replace_output_directory(new_corpus: Path, output: Path) -> None:
    """Rename `new_corpus` to `output`, preserving the files that the user added to a corpus already there.

    A rename cannot replace a non-empty directory, so the old corpus first moves to a backup in the work directory.
    """
    _validate_replaceable(output)
    if open_previous_corpora(output):
        output.rename(get_work_directory(output) / _BACKUP_NAME)
    elif output.exists():
        output.rmdir()
    new_corpus.rename(output)
    _complete_replacement(output)


def _validate_replaceable(output: Path) -> None:
    if is_dataset(output.parent) and output.name in read_dataset_stats(output.parent)["configs"]:
        raise CorpuskitError(
            f"{output} belongs to a dataset whose splits agree across language pairs: "
            f"write to {output.parent}, with all its pairs in --langs"
        )
    # Opening raises for a newer format version.
    if not open_previous_corpora(output) and output.exists() and (not output.is_dir() or any(output.iterdir())):
        raise CorpuskitError(f"{output} exists and is not a corpus, so it will not be replaced: choose another output")


def _complete_replacement(output: Path) -> None:
    """Move the user's files from the backup to `output` and delete it. Also recovers from a killed replacement."""
    backup = get_work_directory(output) / _BACKUP_NAME
    if not backup.exists():
        return
    if not output.exists():
        backup.rename(output)
        return
    destinations = {corpus.langs: corpus.directory for corpus in open_corpora(output)}
    corpora = open_corpora(backup)
    for corpus in corpora:
        preserve_edited_card(corpus.directory, corpus.stats)
        default = output / corpus.directory.relative_to(backup)
        _move_user_files(corpus.directory, destinations.get(corpus.langs, default))
    if is_dataset(backup):
        preserve_edited_card(backup, read_dataset_stats(backup))
        _move_user_files(backup, output, skip=[corpus.directory for corpus in corpora])
    discarded = backup.with_name("discarded")
    shutil.rmtree(discarded, ignore_errors=True)
    shutil.rmtree(backup.rename(discarded))


def _move_user_files(source: Path, destination: Path, skip: Collection[Path] = (), prefix: str = "") -> None:
    """Move all but the generated files and `skip`. `prefix` is the path of `source` within its corpus."""
    for path in sorted(set(source.iterdir()) - set(skip)):
        name, new_path = prefix + path.name, destination / path.name
        if path.is_dir() and (name in ("data", "rejected") or (new_path.is_dir() and not path.is_symlink())):
            _move_user_files(path, new_path, prefix=f"{name}/")
        elif not _GENERATED_FILE.fullmatch(name):
            destination.mkdir(parents=True, exist_ok=True)
            while os.path.lexists(new_path):  # a dataset and its corpus can both have a file of this name
                new_path = new_path.with_stem(f"{new_path.stem}-previous")
            path.rename(new_path)
