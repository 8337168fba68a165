"""Task execution in a local process pool or on a dask cluster. The pool starts at the first step with several tasks."""

import operator
import os
import signal
import sys
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import BrokenExecutor, CancelledError, Executor, ThreadPoolExecutor
from contextlib import ExitStack, suppress
from functools import cached_property, partial
from multiprocessing import resource_tracker
from typing import Any

import loky
lazy from distributed import Client, KilledWorker

from corpuskit.errors import CorpuskitError
from corpuskit.extras import require_extra
from corpuskit.process_tuning import LIBRARY_ENVIRONMENT, shares_cores, tune_process
lazy from corpuskit.language.identification import load_profiles  # the import is faster after `tune_process`

_WORKER_ENVIRONMENT = {
    **LIBRARY_ENVIRONMENT,
    "OMP_NUM_THREADS": "1",
    "LOKY_MAX_MEMORY_LEAK_SIZE": "1e15",  # loky would restart a worker that retains memory for the next shard
}
_PARENT_POLL_SECONDS = 0.5


class Workers(ExitStack):
    """A context manager that runs tasks in `jobs` local processes, or on the dask cluster at `scheduler`."""

    def __init__(self, jobs: int | None = None, scheduler: str | None = None) -> None:
        super().__init__()
        if jobs is not None and jobs < 1:
            raise CorpuskitError(f"jobs must be at least 1, not {jobs}")
        self._process_count = jobs or loky.cpu_count()
        self.push(_translate_pool_error)
        self._cluster = self._connect_to_scheduler(scheduler) if scheduler else None

    def run_tasks[Result](
        self, function: Callable[..., Result], tasks: list[tuple], report_progress: Callable[[int], None]
    ) -> list[Result]:
        """Return `function(*task)` for each task, in order. `report_progress` gets the number of completed tasks."""
        results: dict[int, Result] = {}
        if self._cluster and len(tasks) > 1:
            for index, result in enumerate(self._cluster.map(function, *zip(*tasks, strict=True))):
                results[index] = result
                report_progress(len(results))
            return list(results.values())

        # The main process is one of the workers, since its startup cost is already paid.
        queue = deque(enumerate(tasks))

        def consume_queue(call: Callable[..., Result], on_task_done: Callable[[], None]) -> None:
            try:
                for index, task in _drain_queue(queue):
                    results[index] = call(function, *task)
                    on_task_done()
            finally:
                queue.clear()  # a failure cancels the remaining tasks

        dispatchers = [
            self._dispatch_threads.submit(consume_queue, partial(_call_in_pool, self._process_pool), lambda: None)
            for _ in range(min(self._process_count, len(tasks)) - 1)
        ]
        with shares_cores.set(bool(dispatchers)):
            consume_queue(operator.call, lambda: report_progress(len(results)))
        for dispatcher in dispatchers:
            dispatcher.result()
        if dispatchers:
            report_progress(len(results))
        return [results[index] for index in range(len(tasks))]

    def warm_up(self) -> None:
        """Start the worker processes in the background, while the main process runs a single long task."""
        if self._process_count > 1 and not self._cluster:
            self._dispatch_threads.submit(self._process_pool.submit, int)

    @cached_property
    def _process_pool(self) -> Executor:
        # `fork` deadlocks once the parent has used polars, and `spawn` re-executes a script without a __main__ guard.
        pool = loky.ProcessPoolExecutor(
            self._process_count - 1, initializer=_initialize_worker, initargs=(os.getpid(),), env=_WORKER_ENVIRONMENT
        )
        self.callback(pool.shutdown, kill_workers=True)
        return pool

    @cached_property
    def _dispatch_threads(self) -> Executor:
        """Each thread submits one task at a time, so no task is queued in the pool while the main process is idle."""
        threads = ThreadPoolExecutor(self._process_count - 1, initializer=_block_sigint)
        self.callback(threads.shutdown, wait=False)
        return threads

    def _connect_to_scheduler(self, scheduler: str) -> Executor:
        require_extra("cluster", "distributed")

        def translate_cluster_error(error_type: object, error: BaseException | None, traceback: object) -> None:
            if isinstance(error, KilledWorker):
                raise CorpuskitError("a task killed several workers, possibly by running out of memory") from error
            if isinstance(error, CancelledError):
                raise CorpuskitError(f"lost the scheduler at {scheduler}: rerun the command to resume") from error

        try:
            client = Client(scheduler, set_as_default=False)
        except ValueError as error:
            raise CorpuskitError(f"invalid scheduler address {scheduler!r}: expected tcp://HOST:8786") from error
        self.push(translate_cluster_error)
        return self.enter_context(client).get_executor(pure=False)


def _drain_queue[Item](queue: deque[Item]) -> Iterator[Item]:
    """Pop items until `queue` is empty. Thread-safe."""
    with suppress(IndexError):
        while True:
            yield queue.popleft()


def _block_sigint() -> None:
    """A worker inherits the signal mask of the thread that starts it, so Ctrl-C prints no traceback during startup."""
    if sys.platform != "win32":
        resource_tracker.ensure_running()  # otherwise the first worker's start calls this, which unblocks SIGINT
        signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT})


def _call_in_pool(pool: Executor, function: Callable[..., Any], *arguments: Any) -> Any:
    return pool.submit(function, *arguments).result()


def _initialize_worker(parent_pid: int) -> None:
    def exit_with_parent() -> None:  # a killed parent cannot stop its workers, which would wait for tasks forever
        while os.getppid() == parent_pid:
            time.sleep(_PARENT_POLL_SECONDS)
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C signals the whole process group; the parent handles it
    threading.Thread(target=exit_with_parent, daemon=True).start()
    tune_process()
    load_profiles()


def _translate_pool_error(error_type: object, error: BaseException | None, traceback: object) -> None:
    if isinstance(error, BrokenExecutor):
        raise CorpuskitError("a worker was killed, possibly for running out of memory: use fewer --jobs") from error
