"""Execution of a step's tasks, with a content-addressed cache of their results in the work directory."""

import hashlib
import json
import shutil
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, get_type_hints

import msgspec

from corpuskit.filesystem import replace_atomically
from corpuskit.pipeline.executors import Workers
from corpuskit.source_hash import hash_package_source

ProgressCallback = Callable[[str, int, int], None]  # arguments: step name, completed tasks, total tasks

_RESULT_FILE = "result.json"


class StepCache:
    def __init__(self, directory: Path, workers: Workers, progress: ProgressCallback | None = None) -> None:
        self.directory = directory
        self.workers = workers
        self._progress = progress or (lambda step, done, total: None)
        self._used_directories: set[Path] = set()

    def map_tasks[Result](
        self, function: Callable[..., Result], *arguments: Iterable[Any], step: str = "Comparing pairs"
    ) -> list[Result]:
        """Like `Executor.map`, without caching. A single task runs inline, so small inputs start no other process."""
        tasks = list(zip(*arguments, strict=False))
        if not tasks:
            return []
        self._progress(step, 0, len(tasks))
        return self.workers.run_tasks(function, tasks, lambda done: self._progress(step, done, len(tasks)))

    def map_cached[Job, Result](
        self, step: str, function: Callable[[Job, Path], Result], jobs: Sequence[Job]
    ) -> list[tuple[Path, Result]]:
        """Call `function(job, output_directory)` for each job that is not cached, and return (directory, result) pairs.

        A result is stored as JSON, and msgspec converts it back to the return annotation of `function`.
        The cache key is the `repr` of the job, which must therefore include everything that affects the result. A path
        into the cache meets that condition, since it contains the key of the job that produced it.
        """
        return self.map_cached_calls(step, [(function, job) for job in jobs])

    def map_cached_calls(
        self, step: str, calls: Sequence[tuple[Callable[[Any, Path], Any], Any]]
    ) -> list[tuple[Path, Any]]:
        """Like `map_cached`, for (function, job) pairs. Different functions can then run concurrently."""
        directories = [
            self.directory / "steps" / f"{function.__name__.strip('_')}-{_compute_cache_key(job)}"
            for function, job in calls
        ]
        self._used_directories.update(directories)
        pending_calls = {
            directory: call
            for directory, call in zip(directories, calls, strict=True)
            if not (directory / _RESULT_FILE).exists()
        }
        for directory in pending_calls:
            shutil.rmtree(directory, ignore_errors=True)  # invalidated, or left by an interrupted `prune_cache`
        self.map_tasks(_run_call, pending_calls.values(), pending_calls, step=step)
        result_types = {function: get_type_hints(function)["return"] for function in {call[0] for call in calls}}
        return [
            (directory, _load_result(directory, result_types[function]))
            for directory, (function, _) in zip(directories, calls, strict=True)
        ]

    def invalidate_result(self, directory: Path) -> None:
        """Make the next call of this job run it again. Until then, the files in `directory` remain readable."""
        (directory / _RESULT_FILE).unlink(missing_ok=True)

    def release_results(self, directories: Iterable[Path]) -> None:
        """Let `prune_cache` delete `directories`. Results that were computed from them stay cached."""
        self._used_directories.difference_update(directories)

    def prune_cache(self) -> None:
        """Delete the cached results that this run did not use."""
        for directory in set((self.directory / "steps").glob("*")) - self._used_directories:
            self.invalidate_result(directory)
            shutil.rmtree(directory, ignore_errors=True)  # Windows cannot delete a memory-mapped file


def batch_by_size[Item](items: Iterable[Item], size: Callable[[Item], int], limit: int) -> Iterator[tuple[Item, ...]]:
    """Yield batches of consecutive items whose sizes sum to at most `limit`. A larger item is a batch by itself."""
    batch: list[Item] = []
    batch_size = 0
    for item in items:
        if batch and batch_size + size(item) > limit:
            yield tuple(batch)
            batch, batch_size = [], 0
        batch.append(item)
        batch_size += size(item)
    if batch:
        yield tuple(batch)


def _run_call(call: tuple[Callable[[Any, Path], Any], Any], directory: Path) -> None:
    function, job = call
    # A worker that outlived its run, or that the scheduler considers lost, may execute the same job concurrently.
    with replace_atomically(directory) as temporary_directory:
        temporary_directory.mkdir()
        result = msgspec.to_builtins(function(job, temporary_directory))
        # Unlike msgspec.json, the json module preserves NaN and lone surrogates.
        (temporary_directory / _RESULT_FILE).write_text(json.dumps(result), encoding="utf-8")


def _load_result(directory: Path, result_type: Any) -> Any:
    return msgspec.convert(json.loads((directory / _RESULT_FILE).read_bytes()), result_type, str_keys=True)


def _compute_cache_key(job: object) -> str:
    return hashlib.sha256(f"{hash_package_source()}\0{job!r}".encode("utf-8", "surrogateescape")).hexdigest()[:24]
