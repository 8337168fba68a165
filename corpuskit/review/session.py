"""The requests of the review page for one corpus, and their responses."""

import secrets
import threading
from pathlib import Path
from typing import Annotated, Any, TypedDict, cast

import msgspec
import polars as pl

from corpuskit.corpus.read import open_corpus
from corpuskit.corpus.stats import STATS_NAME, AuditRecord, describe_reason
from corpuskit.errors import CorpuskitError
from corpuskit.pipeline.decisions import DECISION_REASON, normalize_value
from corpuskit.review.decisions_file import (
    Change,
    Conditions,
    ConflictError,
    DecisionsFile,
    DecisionValue,
    get_file_signature,
)
from corpuskit.review.pair_table import IS_OVERRULED, PairTable, Query
from corpuskit.review.unmatched_words import Segments, WordMatcher

MAX_THRESHOLD_DECISIONS = 5000
_MAX_PAGE_SIZE = 200
_MAX_LISTED_DOCUMENTS = 1000
_NEIGHBOR_RADIUS = 3
_HISTOGRAM_BINS = 50


class PageRequest(msgspec.Struct):
    query: Query = Query()
    offset: Annotated[int, msgspec.Meta(ge=0)] = 0
    limit: Annotated[int, msgspec.Meta(ge=1, le=_MAX_PAGE_SIZE)] = 50


class PairsRequest(msgspec.Struct):
    """`version` is that of the response that the IDs came from."""

    version: str
    ids: Annotated[list[Annotated[int, msgspec.Meta(ge=0)]], msgspec.Meta(min_length=1, max_length=_MAX_PAGE_SIZE)]


class PairView(TypedDict):
    id: int
    conditions: Conditions  # identify the pair in the decisions file
    source: str  # after any edit
    target: str
    original: list[str]  # the two sides before any edit
    document: str
    position: int
    start_ms: int | None
    score: float | None
    split: str | None
    reason: str | None
    undecided_reason: str | None
    action: str | None
    is_document_level: bool | None
    is_pending: bool


class Page(TypedDict):
    version: str
    total: int
    kept: int  # of `total`
    offset: int
    pairs: list[PairView]


class PairDetails(TypedDict):
    neighbors: list[PairView]  # includes the pair
    document_pairs: int
    document_kept: int


class ThresholdView(TypedDict):
    range: tuple[float, float]
    histogram: list[tuple[int, int]]
    has_kept_scores: bool


class AuditView(TypedDict):
    version: str
    estimate: AuditRecord | None
    pair: PairView | None  # the next one to label


class Summary(TypedDict):
    version: str
    langs: list[str]
    found: int
    kept: int
    pending: int
    overruled: int
    reasons: dict[str, tuple[int, str]]  # the pair count and the description
    splits: list[str]
    documents: list[str]
    thresholds: dict[str, float]
    max_threshold_decisions: int


class ReviewSession:
    """Follows changes that other processes make to the corpus and to its decisions file. Methods are thread-safe."""

    def __init__(self, directory: Path) -> None:
        self._directory = directory
        self._file = DecisionsFile(directory)
        self._file.read()  # an invalid file is an error at startup
        self._lock = threading.RLock()
        self._table: PairTable | None = None
        self._signature: tuple[int, ...] = ()
        self._version = ""
        self._matcher: WordMatcher | None = None
        self._preparation: threading.Thread | None = None

    def write_changes(self, changes: list[Change]) -> list[Change]:
        """Return the changes that undo `changes`. Pairs are named by content, so a stale page cannot hit another."""
        with self._lock:
            return self._file.write(changes)

    def record_threshold(self, query: Query) -> list[Change]:
        """Keep or drop each pair that changes status in the threshold view `query`."""
        with self._lock:
            table = self.load_table()
            ids = table.find_pairs(msgspec.structs.replace(query, view="threshold"))
            if len(ids) > MAX_THRESHOLD_DECISIONS:
                raise CorpuskitError(f"{len(ids):,} pairs would change status, maximum {MAX_THRESHOLD_DECISIONS:,}")
            pairs = _describe_pairs(table, ids)
            return self._file.write(
                [Change(pair["conditions"], [DecisionValue("keep" if pair["reason"] else "drop")]) for pair in pairs]
            )

    def get_summary(self, _: Any = None) -> Summary:
        with self._lock:
            return self._build_summary(self.load_table())

    def get_page(self, request: PageRequest) -> Page:
        """An `offset` past the end gives the last page."""
        with self._lock:
            table = self.load_table()
            ids = table.find_pairs(request.query)
            offset = (
                request.offset if request.offset < len(ids) else max(len(ids) - 1, 0) // request.limit * request.limit
            )
            return {
                "version": self._version,
                "total": len(ids),
                "kept": int(table.rows["reason"].is_null().gather(ids).sum()),
                "offset": offset,
                "pairs": _describe_pairs(table, ids.slice(offset, request.limit)),
            }

    def get_pairs(self, request: PairsRequest) -> list[PairView]:
        with self._lock:
            return _describe_pairs(self._load_table_for(request), pl.Series(request.ids))

    def get_details(self, request: PairsRequest) -> PairDetails:
        with self._lock:
            table, pair_id = self._load_table_for(request), request.ids[0]
            is_in_document = table.rows["document"].eq_missing(table.rows[pair_id, "document"])
            return {
                "neighbors": _describe_pairs(table, table.find_neighbors(pair_id, _NEIGHBOR_RADIUS)),
                "document_pairs": int(is_in_document.sum()),
                "document_kept": int((is_in_document & table.rows["reason"].is_null()).sum()),
            }

    def mark_words(self, sides: tuple[str, str]) -> list[Segments] | None:
        """Return None while the lexicon is being trained."""
        self.load_table()
        return self._matcher.mark_words(*sides) if self._matcher else None

    def get_threshold(self, name: str) -> ThresholdView:
        with self._lock:
            table = self.load_table()
            histogram = table.compute_histogram(name, _HISTOGRAM_BINS)
            return {"range": table.get_score_range(name), "histogram": histogram, "has_kept_scores": name in table.rows}

    def get_audit(self, _: Any = None) -> AuditView:
        with self._lock:
            table = self.load_table()
            estimate, pair_id = table.get_audit()
            pair = None if pair_id is None else _describe_pairs(table, pl.Series([pair_id]))[0]
            return {"version": self._version, "estimate": estimate, "pair": pair}

    def load_table(self) -> PairTable:
        """Return the table of the corpus and the decisions that are now on disk."""
        with self._lock:
            signature = get_file_signature(self._directory / STATS_NAME)
            if self._table is None or signature != self._signature:
                self._load_corpus()
                self._signature = signature
            assert self._table
            if (decisions := self._file.read()) is not self._table.decisions:
                self._table.set_decisions(decisions)
            return self._table

    def _build_summary(self, table: PairTable) -> Summary:
        stats, rows = table.corpus.stats, table.rows
        counts = dict(rows["reason"].drop_nulls().value_counts(sort=True).iter_rows())
        descriptions = {name: describe_reason(stats, name)["description"] for name in (*stats["filters"], *counts)}
        descriptions[DECISION_REASON] = "A decision drops the pair or its document."
        return {
            "version": self._version,
            "langs": stats["langs"],
            "found": len(rows),
            "kept": rows["reason"].null_count(),
            "pending": table.count_pending_decisions(),
            "overruled": rows.select(IS_OVERRULED.sum()).item(),
            "reasons": {name: (counts.get(name, 0), descriptions[name]) for name in counts | descriptions},
            "splits": list(table.corpus.shards),
            "documents": table.documents.head(_MAX_LISTED_DOCUMENTS).to_list(),
            "thresholds": table.list_thresholds(),
            "max_threshold_decisions": MAX_THRESHOLD_DECISIONS,
        }

    def _load_corpus(self) -> None:
        if self._preparation:
            self._preparation.join()
        self._table = None  # frees its memory first
        self._table, self._version = PairTable(open_corpus(self._directory)), secrets.token_hex(8)
        self._preparation = threading.Thread(target=self._prepare_table, args=(self._table,), daemon=True)
        self._preparation.start()

    def _prepare_table(self, table: PairTable) -> None:
        """Do the slow work that the first page does not need."""
        self._matcher = self._matcher or WordMatcher(table.rows, table.corpus.langs)
        table.compute_slow_orders()

    def _load_table_for(self, request: PairsRequest) -> PairTable:
        table = self.load_table()
        if request.version != self._version or max(request.ids) >= len(table.rows):
            raise ConflictError("the corpus was rewritten since this page was loaded")
        return table


def _describe_pairs(table: PairTable, ids: pl.Series) -> list[PairView]:
    views = []
    for row in table.rows[ids].iter_rows(named=True):
        conditions = {name: row[name] for name in ("document", "source", "target") if row[name] is not None}
        if any(normalize_value(side, row[side]) != row[side] for side in ("source", "target")):
            conditions = {name: row[name] for name in ("document", "position")}  # a table cannot hold that text
        texts = {side: row[f"new_{side}"] or row[side] or "" for side in ("source", "target")}
        row |= texts | {"conditions": conditions, "original": [row["source"], row["target"]]}
        views.append(cast(PairView, {name: row[name] for name in PairView.__annotations__}))
    return views
