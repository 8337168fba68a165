"""Append-only JSON Lines files, and the journal from which an unfinished crawl resumes."""

import json
import time
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, BinaryIO

from corpuskit.inputs.manifest import format_versioned_line, read_versioned_lines

_JOURNAL_TTL_SECONDS = 7 * 24 * 3600


class AppendOnlyFile:
    """Writes one JSON object per line and flushes each, so a kill can truncate only the last line.

    The caller parses an existing file first: the constructor repairs it, and must not modify a foreign file.
    """

    def __init__(self, path: Path) -> None:
        self._path = path
        self._file: BinaryIO | None = None
        if path.exists():
            self._repair_last_line()

    def append(self, values: Mapping[str, object]) -> None:
        if self._file is None:
            self._file = self._path.open("ab")
        self._file.write(format_versioned_line(values))
        self._file.flush()

    def close(self) -> None:
        if self._file is not None:
            with suppress(OSError):  # the buffer holds only data for which `append` has already raised
                self._file.close()

    def _repair_last_line(self) -> None:
        """Terminate a complete last line that lacks its newline, and remove a truncated one."""
        data = self._path.read_bytes()
        line_start = data.rfind(b"\n") + 1
        if line_start == len(data):
            return
        with self._path.open("ab") as file:
            try:
                json.loads(data[line_start:])
            except ValueError, RecursionError:
                file.truncate(line_start)
            else:
                file.write(b"\n")


class Journal:
    """The visited pages and skipped works of an unfinished crawl.

    A finished crawl deletes its journal, so that the next run discovers new content.
    """

    def __init__(self, path: Path) -> None:
        if path.exists() and time.time() - path.stat().st_mtime > _JOURNAL_TTL_SECONDS:
            path.unlink()
        lines = read_versioned_lines(path) if path.exists() else []
        self.previous_entries: dict[str, Any] = {line["key"]: line["value"] for line in lines}
        self._path = path
        self._file = AppendOnlyFile(path)

    def add_entry(self, key: str, value: str | list[str]) -> None:
        self._file.append({"key": key, "value": value})

    def close(self, is_finished: bool) -> None:
        self._file.close()
        if is_finished:
            self._path.unlink(missing_ok=True)
