"""numba JIT compilation with an on-disk cache that is invalidated by edits in other modules."""

import hashlib
import inspect
from collections.abc import Callable
from pathlib import Path
from types import CodeType, ModuleType
from typing import Any

import numba
import numpy as np
from numba.extending import is_jitted

_CONSTANT_TYPES = (int, float, str, bytes, tuple, np.generic)


def jit_compile(**options: Any) -> Callable[[Callable[..., Any]], Any]:
    """Return a `numba.njit` decorator with `options`. Caching is on if a cache directory is writable.

    numba invalidates its cache only when the kernel's own file changes, although it inlines the constants and kernels
    that are imported. Cache files are named after `__qualname__`, so a hash of those dependencies is appended to it.
    """

    def decorate(function: Callable[..., Any]) -> Any:
        function.__qualname__ += f"_{_hash_dependencies(function)}"
        try:
            return numba.njit(cache=True, nogil=True, **options)(function)
        except RuntimeError:
            return numba.njit(nogil=True, **options)(function)

    return decorate


def _hash_dependencies(function: Callable[..., Any]) -> str:
    """Hash the global constants and kernels that `function` refers to. They must be defined above it."""
    names = _list_referenced_names(function.__code__)
    values: list[Any] = [function.__globals__.get(name) for name in names]
    values += [vars(module).get(name) for module in values if isinstance(module, ModuleType) for name in names]
    digest = hashlib.sha256()
    for value in values:
        if is_jitted(value):
            digest.update(value.py_func.__qualname__.encode() + Path(inspect.getfile(value.py_func)).read_bytes())
        elif isinstance(value, np.ndarray):
            digest.update(value.tobytes())
        elif isinstance(value, _CONSTANT_TYPES):
            digest.update(repr(value).encode())
    return digest.hexdigest()[:12]


def _list_referenced_names(code: CodeType) -> list[str]:
    nested = (constant for constant in code.co_consts if isinstance(constant, CodeType))
    return [*code.co_names, *(name for inner in nested for name in _list_referenced_names(inner))]
