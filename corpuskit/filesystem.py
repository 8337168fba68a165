"""Atomic replacement of files and directories, and directory locks."""

import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from corpuskit.errors import CorpuskitError

TEMPORARY_PREFIX = ".partial-"


@contextmanager
def replace_atomically(path: Path) -> Iterator[Path]:
    """Yield an unused sibling of `path`, and rename the file or directory created there to `path` on success.

    A file replaces an existing file. A directory never replaces a non-empty directory: the first of several concurrent
    writers wins. On an exception, `path` is unchanged and the temporary path is deleted.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary_path = path.with_name(f"{TEMPORARY_PREFIX}{uuid.uuid4().hex}")
    try:
        yield temporary_path
        try:
            temporary_path.replace(path)
        except OSError:
            if not (temporary_path.is_dir() and path.is_dir()):
                raise
    finally:
        if temporary_path.is_dir():
            shutil.rmtree(temporary_path, ignore_errors=True)
        else:
            temporary_path.unlink(missing_ok=True)


@contextmanager
def lock_directory(directory: Path, lock_path: Path) -> Iterator[None]:
    """Hold the lock file `lock_path`, which guards `directory`. Raise CorpuskitError if another process holds it."""
    lock_path.parent.mkdir(parents=True, exist_ok=True)
    try:
        lock = FileLock(lock_path, blocking=False).acquire()
    except Timeout:
        raise CorpuskitError(f"another run is writing {directory}") from None
    with lock:
        yield
