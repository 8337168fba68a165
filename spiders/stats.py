"""The progress and the result of a crawl. This module does not import Scrapy."""

from collections import Counter
from dataclasses import dataclass, field


@dataclass(frozen=True)
class CorpusListing:
    """One corpus that OPUS has for a language pair."""

    corpus: str
    version: str
    pairs: int | None  # None if OPUS reports no count
    megabytes: float
    license: str
    langs: str  # the requested pair, such as en-vi


@dataclass
class CrawlStats:
    """Counts and final status of one run."""

    work_count: int = 0  # distinct films, episodes, talks, videos or corpora
    new_file_count: int = 0
    existing_file_count: int = 0  # downloaded by an earlier run
    failure_count: int = 0
    streamed_bytes: int = 0  # of archives
    skipped: Counter[str] = field(default_factory=Counter)  # by reason
    listing: list[CorpusListing] = field(default_factory=list)  # set by `opus` without targets
    pause_message: str | None = None  # set if a quota or rate limit ended the run; says when to resume
    error_message: str | None = None

    @property
    def file_count(self) -> int:
        return self.new_file_count + self.existing_file_count

    def __str__(self) -> str:
        files = f"{_format_count(self.file_count, 'file')} ({self.new_file_count:,} new)"
        return f"{_format_count(self.work_count, 'work')}, {files}, {_format_count(self.failure_count, 'failure')}"


def _format_count(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
