"""Errors that the user can fix. The command line prints them as one line, without a traceback."""

import errno
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager

_OUT_OF_SPACE_CODES = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
_POLARS_ERROR_CODE = re.compile(r"\(os error (\d+)\)")
_POLARS_METADATA_WRITE_ERROR = "Invalid thrift: transport error"  # has no error code


class CorpuskitError(Exception):
    """A fatal error. The message names the cause and, if there is one, the fix."""


class InvalidFileError(CorpuskitError):
    """One input file is unusable. It is recorded as rejected with `reason` and `detail`, and the run continues."""

    def __init__(self, detail: str, reason: str = "unreadable") -> None:
        super().__init__(detail, reason)
        self.detail = detail
        self.reason = reason

    def __str__(self) -> str:
        return self.detail


class TransientFileError(InvalidFileError):
    """Reading one input file exceeded a time or memory limit. The next run retries it."""


@contextmanager
def translate_write_errors(destination: str | os.PathLike[str]) -> Iterator[None]:
    """Raise CorpuskitError that names `destination` if a write fails for lack of space.

    The error of a write to an open file has no file name, and polars has the error code only in its message.
    """
    try:
        yield
    except CorpuskitError:
        raise
    except Exception as error:
        match = _POLARS_ERROR_CODE.search(str(error))
        code = int(match[1]) if match else getattr(error, "errno", None)
        if code in _OUT_OF_SPACE_CODES:
            raise CorpuskitError(f"cannot write to {destination}: {os.strerror(code)}") from error
        if _POLARS_METADATA_WRITE_ERROR in str(error):
            raise CorpuskitError(f"cannot write to {destination}: a write failed; the disk may be full") from error
        if match:
            raise CorpuskitError(str(error).splitlines()[0]) from error
        raise
