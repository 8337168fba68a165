"""A hash of the installed code and data, for the keys of cached results."""

import hashlib
from functools import cache
from pathlib import Path

PACKAGE_DIRECTORY = Path(__file__).parent


@cache
def hash_package_source(directory: Path = PACKAGE_DIRECTORY) -> str:
    """Hash the path and content of every file below `directory`, except for bytecode and numba caches."""
    digest = hashlib.sha256()
    for path in sorted(directory.rglob("*")):
        relative_path = path.relative_to(directory)
        if "__pycache__" not in relative_path.parts and path.is_file():
            digest.update(relative_path.as_posix().encode() + b"\0" + hashlib.sha256(path.read_bytes()).digest())
    return digest.hexdigest()
