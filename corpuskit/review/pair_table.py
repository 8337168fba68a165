"""All kept and rejected pairs of a corpus in memory, with the status that its decisions file gives them."""

import threading
from collections import defaultdict
from functools import cached_property
from typing import Annotated, Literal

import msgspec
import numpy as np
import polars as pl

from corpuskit.corpus.read import Corpus
from corpuskit.corpus.schema import STEP_REASONS
from corpuskit.corpus.stats import AuditRecord
from corpuskit.errors import CorpuskitError
from corpuskit.filters.quality import LOW_SCORE
from corpuskit.pipeline.audit import IS_AUDITED, compute_audit_keys, estimate_precision
from corpuskit.pipeline.decision_changes import predict_reason
from corpuskit.pipeline.decision_state import LOCATION, StoredShards, get_split
from corpuskit.pipeline.decisions import DECISION_REASON, MATCH_COLUMNS, Decisions, normalize_value

SCORE = "score"  # the name of the threshold on the pair score, which drops the pairs below it

_SIDES = ("source", "target")
_SORT_PREFIX_LENGTH = 32  # characters
_SORT_BATCH_ROWS = 50_000
_IS_KEPT = pl.col("reason").is_null()
# A pair that the user kept or edited, and that deduplication or decontamination drops.
IS_OVERRULED = (pl.col("action") != "drop") & ~pl.col("is_document_level") & ~_IS_KEPT

_SearchText = Annotated[str, msgspec.Meta(max_length=2000)]


class Query(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    view: Literal["all", "queue", "threshold"] = "all"
    text: _SearchText = ""
    document: _SearchText = ""
    status: Literal["", "kept", "dropped", "decided", "pending", "overruled"] = ""
    reason: str = ""
    split: str = ""
    min_score: float | None = None
    max_score: float | None = None
    sort: Literal["document", "score", "reason", "source", "target"] = "document"
    descending: bool = False
    filter: str = SCORE  # with `threshold`, for that view
    threshold: float = 0


class PairTable:
    """`rows` is in document order, and a pair's `id` is its index there.

    The MATCH_COLUMNS and `undecided_reason` are from before the corpus's decisions. `reason`, `action`, `new_source`
    and `new_target` follow the decisions file, and `is_pending` marks the rows that applying it would still change.
    """

    def __init__(self, corpus: Corpus) -> None:
        self.corpus = corpus
        shards = StoredShards(corpus)
        self.applied = shards.applied
        self._stored = _sort_by_document(pl.concat(self._read_shard(shards, name) for name in shards.stored_names))
        self.documents = self._stored["document"].unique(maintain_order=True).drop_nulls()
        self._applied_entries = self._resolve_entries(Decisions(self.applied.entries))
        self._orders: dict[str, pl.Series] = {}
        self._order_locks = defaultdict[str, threading.Lock](threading.Lock)
        self._last_search = "", pl.Series(dtype=pl.Boolean)
        self.set_decisions(Decisions(self.applied.entries, labels=self.applied.labels))

    def set_decisions(self, decisions: Decisions) -> None:
        entries = self._resolve_entries(decisions)
        is_pending = pl.any_horizontal(
            pl.col(name).ne_missing(self._applied_entries[name]) for name in ("action", "new_source", "new_target")
        )
        self.decisions = decisions
        self.rows = (
            self._stored.hstack(entries)
            .with_columns(decisions.resolve_labels(self._stored), is_pending=is_pending)
            .with_columns(
                reason=pl.when("is_pending").then(predict_reason(pl.col("undecided_reason"))).otherwise("stored_reason")
            )
        )

    def count_pending_decisions(self) -> int:
        """Count the pairs and documents whose tables differ between the file and the shards."""
        current, applied = self.decisions, self.applied
        different = {*current.entries, *current.labels} ^ {*applied.entries, *applied.labels}
        return len({(entry.action == "label", *entry.conditions.items()) for entry in different})

    def find_pairs(self, query: Query) -> pl.Series:
        """Return the IDs of the pairs that match `query`, in its order."""
        mask = self.rows.select(pl.col("id").is_not_null() & self._build_condition(query)).to_series().fill_null(False)
        if query.view == "all":
            order = self._get_order(query.sort)
            order = order.reverse() if query.descending else order
        elif query.view == "queue":
            order = self._get_order("error_probability")
        else:  # the pairs next to the threshold come first, since they decide whether it is right
            distance = (self._get_filter_scores(query.filter) - query.threshold).abs()
            rows = self.rows.select("id", distance=distance).filter(mask)
            return rows.sort("distance", maintain_order=True)["id"]
        return order.filter(mask.gather(order))

    def find_neighbors(self, pair_id: int, radius: int) -> pl.Series:
        """Return the IDs of the pair and of up to `radius` pairs on either side of it in its document."""
        window = self.rows[max(pair_id - radius, 0) : pair_id + radius + 1]
        return window.filter(pl.col("document").eq_missing(self.rows[pair_id, "document"]))["id"]

    def list_thresholds(self) -> dict[str, float]:
        """Return the current value of each threshold for which the corpus stores scores."""
        filters, reasons = self.corpus.stats["filters"], self._scored_reasons
        low_score = filters[LOW_SCORE.name]["threshold"] if LOW_SCORE.name in filters else None
        thresholds = {SCORE: 0 if low_score is None else round(1 - low_score, 6)}
        for name, record in filters.items():
            if name != LOW_SCORE.name and (name in self.corpus.stats["score_columns"] or name in reasons):
                thresholds[name] = self.get_score_range(name)[1] if record["threshold"] is None else record["threshold"]
        return thresholds

    def get_score_range(self, name: str) -> tuple[float, float]:
        """Return the thresholds of `name` whose effect is known. Without a column, only dropped pairs have a score."""
        if name == SCORE:
            return 0, 1
        scores = self._get_filter_scores(name)
        scores = scores.filter(scores.is_finite())
        low, high = self.rows.select(low=scores.min(), high=scores.max()).row(0)
        current = self.corpus.stats["filters"][name]["threshold"]
        if current is None:
            return low or 0, high or 0
        return min(low or 0, current) if name in self.rows else current, max(high or 0, current)

    def compute_histogram(self, name: str, bin_count: int) -> list[tuple[int, int]]:
        """Return the kept and the dropped count of each bin of `get_score_range`."""
        low, high = self.get_score_range(name)
        bins = ((self._get_filter_scores(name) - low) / (high - low or 1) * bin_count).clip(0, bin_count - 1)
        counts = self.rows.group_by(bin=bins.cast(pl.Int32), is_kept=_IS_KEPT).len()
        by_bin = {(index, is_kept): count for index, is_kept, count in counts.iter_rows()}
        return [(by_bin.get((index, True), 0), by_bin.get((index, False), 0)) for index in range(bin_count)]

    def get_audit(self) -> tuple[AuditRecord | None, int | None]:
        """Return the estimate from the labels so far, and the ID of the pair to label next."""
        rows = self.rows.select("id", "correct", is_audited=IS_AUDITED)[self._get_order("audit")].filter("is_audited")
        unlabeled = rows.filter(pl.col("correct").is_null())["id"]
        return estimate_precision(rows["correct"]), unlabeled[0] if len(unlabeled) else None

    def compute_slow_orders(self) -> None:
        """Cache the orders that take seconds on a large corpus. Another thread may use the table meanwhile."""
        for key in (*_SIDES, "audit"):
            self._get_order(key)

    @cached_property
    def _scored_reasons(self) -> set[str]:
        return set(self._stored.filter(pl.col("reason_score").is_not_null())["undecided_reason"].unique())

    def _read_shard(self, shards: StoredShards, name: str) -> pl.DataFrame:
        rows = shards.read_stored(name).with_columns(stored_reason="reason", split=pl.lit(get_split(name), pl.String))
        if len(overrides := shards.overrides.filter(stored_shard=name)):
            restored = overrides.select(*_SIDES, "score", "reason", "reason_score", row="stored_row")
            rows = rows.update(restored, on=LOCATION[1], include_nulls=True)
        return rows.select(
            *MATCH_COLUMNS,
            "start_ms",
            "score",
            "stored_reason",
            "reason_score",
            *self.corpus.stats["score_columns"],
            pl.col("split").cast(pl.Categorical),
            undecided_reason="reason",
        )

    def _resolve_entries(self, decisions: Decisions) -> pl.DataFrame:
        return self.applied.merge_entries(decisions.entries).resolve_entries(self._stored)[0]

    def _build_condition(self, query: Query) -> pl.Expr:
        statuses = {
            "kept": _IS_KEPT,
            "dropped": ~_IS_KEPT,
            "decided": pl.col("action").is_not_null(),
            "pending": pl.col("is_pending"),
            "overruled": IS_OVERRULED,
        }
        conditions = [pl.lit(True)]
        if query.view == "queue":  # a decision to keep would not restore a pair that a later step dropped
            is_final = pl.col("reason").is_in([*STEP_REASONS, DECISION_REASON]).fill_null(False)
            conditions += [pl.col("action").is_null(), ~is_final]
        if query.view == "threshold":
            conditions.append(self._build_status_change_mask(query.filter, query.threshold))
        if query.text.strip():
            conditions.append(self._search_text(normalize_value("source", query.text)))
        if query.document:
            names, name = self.documents, normalize_value("document", query.document)
            matches = names.filter(names == name if name in names else names.str.contains(_build_pattern(name)))
            conditions.append(pl.col("document").is_in(matches.implode()))
        if query.status:
            conditions.append(statuses[query.status])
        if query.reason:
            conditions.append(pl.col("reason") == query.reason)
        if query.split:
            conditions += [pl.col("split") == query.split, _IS_KEPT]
        if query.min_score is not None:
            conditions.append(pl.col("score") >= query.min_score)
        if query.max_score is not None:
            conditions.append(pl.col("score") <= query.max_score)
        return pl.all_horizontal(conditions)

    def _search_text(self, text: str) -> pl.Expr:
        """Match either side, before or after an edit, as a substring without case."""
        pattern = _build_pattern(text)
        if self._last_search[0] != text:
            matches = self._stored.select(pl.any_horizontal(pl.col(_SIDES).str.contains(pattern)))
            self._last_search = text, matches.to_series()
        return pl.any_horizontal(pl.lit(self._last_search[1]), pl.col("new_source", "new_target").str.contains(pattern))

    def _get_filter_scores(self, name: str) -> pl.Expr:
        if name == SCORE or name in self.corpus.stats["score_columns"]:
            return pl.col(name)
        if name not in self._scored_reasons:
            raise CorpuskitError(f"the corpus stores no scores of the filter {name!r}")
        return pl.when(pl.col("undecided_reason") == name).then("reason_score")

    def _build_status_change_mask(self, name: str, threshold: float) -> pl.Expr:
        """Whether `clean` would move an undecided pair with this threshold, as far as the stored scores tell."""
        scores, filters = self._get_filter_scores(name), self.corpus.stats["filters"]
        exceeds = scores < threshold if name == SCORE else scores > threshold
        reason = LOW_SCORE.name if name == SCORE else name
        passes_others = [
            pl.col(other) <= filters[other]["threshold"]
            for other in self.corpus.stats["score_columns"]
            if other not in (reason, LOW_SCORE.name) and filters[other]["threshold"] is not None
        ]
        is_restored = pl.all_horizontal(pl.col("reason") == reason, ~exceeds, *passes_others)
        return pl.col("action").is_null() & (_IS_KEPT & exceeds | is_restored)

    def _get_order(self, key: str) -> pl.Series:
        """Return all IDs, sorted by `key` and then in document order."""
        if key == "document":
            return self._stored["id"]
        if key == "reason":  # not cached, since each decision changes it
            return _rank_strings(self.rows["reason"]).arg_sort(nulls_last=True)
        with self._order_locks[key]:
            if key not in self._orders:
                batches = self._stored.iter_slices(_SORT_BATCH_ROWS)
                values = pl.concat(self._compute_sort_values(rows, key) for rows in batches)
                self._orders[key] = values.arg_sort(nulls_last=True)
            return self._orders[key]

    def _compute_sort_values(self, rows: pl.DataFrame, key: str) -> pl.Series:
        if key == "audit":
            return compute_audit_keys(rows)
        if key in _SIDES:
            return rows[key].str.head(_SORT_PREFIX_LENGTH).str.to_lowercase()
        if key != "error_probability":
            return rows[key]
        # The probability that the pair is on the wrong side. The score of a pair that a filter dropped is often near 0
        # for that very reason, so such a pair is also doubtful if the filter decided narrowly.
        reason, score = pl.col("undecided_reason"), pl.col("score")
        thresholds = {name: record["threshold"] for name, record in self.corpus.stats["filters"].items()}
        threshold = reason.replace_strict(thresholds, default=None, return_dtype=pl.Float64)
        threshold_proximity = (0.5 * (threshold / pl.col("reason_score")) ** 4).clip(0, 0.5).fill_nan(None)
        error_probability = (
            pl.when(reason.is_null()).then(1 - score).otherwise(pl.max_horizontal(score, threshold_proximity))
        )
        return rows.select(-error_probability).to_series()


def _sort_by_document(rows: pl.DataFrame) -> pl.DataFrame:
    """Consume `rows` one column at a time, to limit the peak memory, and return them sorted, with `id`."""
    order = np.lexsort([rows["position"].to_numpy(), _rank_strings(rows["document"]).to_numpy()]).astype(np.uint32)
    return pl.DataFrame([rows.drop_in_place(name).rechunk().gather(order) for name in rows.columns]).with_row_index(
        "id"
    )


def _rank_strings(values: pl.Series) -> pl.Series:
    """Return integers with the order of `values`, which sort much faster if few are distinct."""
    return values.cast(pl.Enum(values.unique().drop_nulls().sort())).to_physical()


def _build_pattern(text: str) -> str:
    return f"(?i){pl.escape_regex(text)}"
