"""Resumable download of an archive, with HTTP range requests."""

import os
import re
import zipfile
from pathlib import Path
from typing import BinaryIO

from scrapy import Request
from scrapy.http import Headers

from corpuskit.errors import InvalidFileError
from spiders.store import VALIDATOR_SUFFIX, hash_text
from spiders.validation import SIGNATURE_BYTES, detect_archive_suffix

_CONTENT_RANGE = re.compile(rb"bytes (?P<start>\d+|\*)(?:-\d+)?/(?P<total>\d+|\*)")
_INITIAL_TIMEOUT_SECONDS = 300


class PartialArchive:
    """A `.part` file in `state_directory` that resumes from its last byte after a retry or a kill.

    Scrapy truncates its `body_file` at each attempt, so that is the null device and the chunks are written here.
    """

    def __init__(self, state_directory: Path, key: str, max_bytes: int | None = None) -> None:
        self.path = state_directory / f"{hash_text(key)}.part"
        self._validator_path = self.path.with_suffix(VALIDATOR_SUFFIX)
        self._max_bytes = max_bytes
        self._file: BinaryIO | None = None
        self._head: bytes | None = None  # buffers the start of a full body until its signature can be checked
        self._validator = b""  # the strong ETag or the Last-Modified value of the current response
        self._total_bytes: int | None = None
        self._initial_size = 0
        self._is_accepted = False

    def get_request_meta(self) -> dict[str, object]:
        return {"archive": self, "body_file": os.devnull, "download_maxsize": 0, "handle_httpstatus_list": [416]}

    def prepare_request(self, request: Request) -> None:
        """Request the missing bytes. If the remote file has changed, If-Range makes the server send all of it."""
        self._initial_size = self._get_size()
        self._is_accepted, self._head, self._total_bytes = False, None, None
        request.headers["Accept-Encoding"] = "identity"
        for header in ("Range", "If-Range"):
            request.headers.pop(header, None)
        if self._initial_size and self._validator_path.exists() and (validator := self._validator_path.read_bytes()):
            # Including the last stored byte keeps the range satisfiable if the file is already complete.
            request.headers.update({"Range": f"bytes={self._initial_size - 1}-", "If-Range": validator})
        # The timeout covers the whole body, so a server without range support needs a longer one at each retry.
        request.meta["download_timeout"] = _INITIAL_TIMEOUT_SECONDS * 4 ** request.meta.get("retry_times", 0)

    def process_headers(self, headers: Headers) -> None:
        etag = headers.get("ETag") or b""
        self._validator = etag if etag.startswith(b'"') else headers.get("Last-Modified") or b""
        content_range = _CONTENT_RANGE.fullmatch(headers.get("Content-Range") or b"")
        if content_range is None or content_range["start"] == b"0":
            self._head = b""
        elif self._can_resume(content_range["start"]):
            self._file = self.path.open("r+b")
            self._file.seek(int(content_range["start"]))
            self._is_accepted = True
        else:
            self._delete_files()
        if content_range and content_range["total"].isdigit():
            self._total_bytes = int(content_range["total"])

    def write_chunk(self, data: bytes) -> None:
        if self._head is not None:
            self._head += data
            if len(self._head) >= SIGNATURE_BYTES:
                self._restart_file()
        elif self._file is not None:
            self._file.write(data)
            if self._max_bytes and self._file.tell() > self._max_bytes:
                self._delete_files()
                raise InvalidFileError(f"the archive is larger than {self._max_bytes // 2**30} GB")

    def end_attempt(self) -> bool:
        """Close the file, and return whether the attempt added bytes from which the next can resume."""
        if self._head:
            self._restart_file()
        self._close_file()
        return self._get_size() > self._initial_size and bool(self._validator)

    def verify_file(self) -> Path:
        """Return the path of the archive after a successful response. Raise InvalidFileError if it is incomplete."""
        if not self._is_accepted:
            raise InvalidFileError("the response is not an archive")
        with self.path.open("rb") as file:
            is_zip = detect_archive_suffix(file.read(SIGNATURE_BYTES)) == ".zip"
        if self._total_bytes not in (None, self._get_size()) or (is_zip and not zipfile.is_zipfile(self.path)):
            self._delete_files()
            raise InvalidFileError("the archive is truncated")
        return self.path

    def _delete_files(self) -> None:
        self._close_file()
        self._is_accepted = False
        self.path.unlink(missing_ok=True)
        self._validator_path.unlink(missing_ok=True)

    def _can_resume(self, start: bytes) -> bool:
        """Compare the validator too, because some servers implement Range but ignore If-Range."""
        if not (start.isdigit() and int(start) <= self._get_size() and self._validator_path.exists()):
            return False
        return self._validator in (b"", self._validator_path.read_bytes())

    def _restart_file(self) -> None:
        """Overwrite the file with `_head` if that has an archive signature. An error page leaves the file unchanged."""
        head, self._head = self._head, None
        if head and detect_archive_suffix(head):
            self._file = self.path.open("wb")
            self._validator_path.write_bytes(self._validator)
            self._file.write(head)
            self._is_accepted = True

    def _close_file(self) -> None:
        file, self._file = self._file, None
        if file is not None:
            file.close()

    def _get_size(self) -> int:
        return self.path.stat().st_size if self.path.exists() else 0
