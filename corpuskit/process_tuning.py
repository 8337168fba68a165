"""Process-wide tuning for the command line and its workers. It is never applied to a Python caller's process."""

import atexit
import ctypes
import gc
import os
import platform
import sys
from contextvars import ContextVar

# These are read when polars and NumPy are imported.
LIBRARY_ENVIRONMENT = {
    # There is one process per core, so the libraries must not also start one thread per core.
    "POLARS_MAX_THREADS": "1",
    "OPENBLAS_NUM_THREADS": "1",
    # Consecutive shards allocate similar arrays. Memory that is returned to the operating system in between must be
    # page-faulted and zeroed again.
    "_RJEM_MALLOC_CONF": "dirty_decay_ms:10000",
    "NUMPY_MADVISE_HUGEPAGE": "0",
}
# Whether pool workers run tasks concurrently with this thread, which then has only one core.
shares_cores = ContextVar("shares_cores", default=False)
_M_TRIM_THRESHOLD, _M_MMAP_MAX = -1, -4  # from glibc's malloc.h
_TRIM_THRESHOLD_BYTES = 256 << 20
_GC_THRESHOLD = 500_000


def tune_process() -> None:
    """Configure thread counts, malloc and the garbage collector. Existing environment variables take precedence."""
    os.environ.update(LIBRARY_ENVIRONMENT | dict(os.environ))
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).mallopt(_M_MMAP_MAX, 0)
        ctypes.CDLL(None).mallopt(_M_TRIM_THRESHOLD, _TRIM_THRESHOLD_BYTES)
    # Imports create many long-lived objects, which the collector would traverse repeatedly, and once more at exit.
    gc.set_threshold(_GC_THRESHOLD)
    atexit.register(_skip_final_collection)


def _skip_final_collection() -> None:
    # PyTorch imports Triton, whose nanobind extension reports every type that is not collected as a leak.
    if "triton" not in sys.modules:
        gc.freeze()
