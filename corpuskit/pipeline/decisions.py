"""The decisions file: user overrides that keep, drop or edit pairs, pin file pairs, and label an audit sample."""

import unicodedata
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any

import msgspec
import polars as pl
from msgspec import Meta

from corpuskit.errors import CorpuskitError
from corpuskit.pipeline.validation import convert_fields, read_toml, validate_names

DECISION_REASON = "decision"
MATCH_COLUMNS = ("document", "target_document", "position", "source", "target")

# By table name: the fields that it has besides MATCH_COLUMNS. It needs at least one of them.
_VALUE_FIELDS = {"keep": (), "drop": (), "pin": (), "edit": ("new_source", "new_target"), "label": ("correct",)}
_SENTENCE_FIELDS = ("source", "target", "new_source", "new_target")

_Text = Annotated[str | None, Meta(description="a quoted string")]
_Position = Annotated[Annotated[int, Meta(ge=1, le=2**63 - 1)] | None, Meta(description="a line number from 1")]


@dataclass(frozen=True)
class Decision:
    """One table of the file. It matches the pairs whose MATCH_COLUMNS equal its fields that are not None."""

    action: str  # the table's name
    document: _Text = None
    target_document: _Text = None
    position: _Position = None
    source: _Text = None
    target: _Text = None
    new_source: _Text = None
    new_target: _Text = None
    correct: Annotated[bool | None, Meta(description="true or false")] = None

    @property
    def conditions(self) -> dict[str, str | int]:
        """The required value by column name."""
        return {name: value for name in MATCH_COLUMNS if (value := getattr(self, name)) is not None}

    @property
    def is_document_level(self) -> bool:
        return self.position is None and self.source is None and self.target is None


@dataclass(frozen=True)
class Decisions:
    entries: list[Decision] = field(default_factory=list)  # `keep`, `drop` and `edit`
    pins: dict[str, str] = field(default_factory=dict)  # source document -> target document
    labels: list[Decision] = field(default_factory=list)

    def match_pairs(self, pairs: pl.DataFrame) -> tuple[pl.Series, set[int]]:
        """Return True (keep), False (drop) or null for each pair, and the indexes of the entries that matched."""
        winners, matched_indexes = self._entry_matcher.match(pairs)
        return (winners["action"] != "drop").alias("keep"), matched_indexes

    def resolve_entries(self, pairs: pl.DataFrame) -> tuple[pl.DataFrame, set[int]]:
        """Like `match_pairs`, with `action`, `is_document_level`, `new_source` and `new_target` for each pair."""
        winners, matched_indexes = self._entry_matcher.match(pairs)
        return winners.drop("correct"), matched_indexes

    def resolve_labels(self, pairs: pl.DataFrame) -> pl.Series:
        """Return `correct` for each pair, or null if it has no label."""
        return _Matcher(self.labels).match(pairs)[0]["correct"]

    def describe_unmatched_entries(self, matched_indexes: set[int]) -> list[str]:
        """Return a note for each entry whose index is not in `matched_indexes`."""
        unmatched = (entry for index, entry in enumerate(self.entries) if index not in matched_indexes)
        texts = (", ".join(f"{name} = {value!r}" for name, value in entry.conditions.items()) for entry in unmatched)
        return [f"No pair matches this decision: {text}." for text in texts]

    @cached_property
    def _entry_matcher(self) -> _Matcher:
        return _Matcher(self.entries)


class _Matcher:
    """Finds the entry of highest precedence for each pair, with one join per set of condition columns."""

    def __init__(self, entries: Sequence[Decision]) -> None:
        self._indexes = sorted(range(len(entries)), key=lambda index: _get_precedence(entries[index]))
        ranked = [entries[index] for index in self._indexes]
        schema: dict[str, pl.DataType] = {
            "action": pl.Enum(list(_VALUE_FIELDS)),
            "is_document_level": pl.Boolean(),
            "new_source": pl.String(),
            "new_target": pl.String(),
            "correct": pl.Boolean(),
        }
        self._values = pl.DataFrame({name: [getattr(entry, name) for entry in ranked] for name in schema}, schema)
        rows_by_columns = defaultdict(list)
        for rank, entry in enumerate(ranked):
            conditions = entry.conditions
            rows_by_columns[tuple(conditions)].append((*conditions.values(), rank))
        self._conditions = {
            columns: pl.DataFrame(rows, [*columns, "rank"], orient="row") for columns, rows in rows_by_columns.items()
        }

    def match(self, pairs: pl.DataFrame) -> tuple[pl.DataFrame, set[int]]:
        ranks = pl.repeat(None, len(pairs), dtype=pl.Int64, eager=True)
        if not self._conditions:
            return self._values.clear(len(pairs)), set()
        matches = pl.concat(
            pairs.select(columns)
            .with_row_index()
            # A join on several columns copies their text, so first discard most rows by one column.
            .filter(pl.col(columns[-1]).is_in(conditions[columns[-1]].implode()))
            .join(conditions, on=columns)
            .select("index", "rank")
            for columns, conditions in self._conditions.items()
        )
        winners = matches.group_by("index").max()
        ranks.scatter(winners["index"], winners["rank"])
        return self._values.select(pl.all().gather(ranks)), {self._indexes[rank] for rank in matches["rank"].unique()}


def read_decisions(path: Path) -> Decisions:
    return parse_decisions(read_toml(path), path)


def parse_decisions(tables: Mapping[str, Any], path: Path) -> Decisions:
    """Validate the parsed TOML `tables`. `path` goes into error messages."""
    validate_names(f"table in {path}:", tables, _VALUE_FIELDS)
    decisions = Decisions()
    for action, value in tables.items():
        try:
            entries = msgspec.convert(value, list[Annotated[dict[str, Any], Meta(min_length=1)]])
        except msgspec.ValidationError as error:
            raise CorpuskitError(
                f"{path}: {action} must be [[{action}]] tables that name a document or pair"
            ) from error
        for entry in (create_decision(action, fields, path) for fields in entries):
            if action != "pin":
                (decisions.labels if action == "label" else decisions.entries).append(entry)
            elif tuple(entry.conditions) != MATCH_COLUMNS[:2] or entry.document in decisions.pins:
                raise CorpuskitError(f"{path}: a pin requires a document, pinned only once, and a target_document")
            else:
                decisions.pins[str(entry.document)] = str(entry.target_document)
    return decisions


def create_decision(action: str, fields: Mapping[str, Any], path: Path) -> Decision:
    """Validate and normalize the `fields` of one table named `action`. `path` goes into error messages."""
    value_fields = _VALUE_FIELDS[action]
    validate_names(f"field in {path}:", fields, (*MATCH_COLUMNS, *value_fields))
    fields = convert_fields(fields, Decision, "field", path)
    entry = Decision(action, **{name: normalize_value(name, value) for name, value in fields.items()})
    if tuple(entry.conditions) == ("position",):
        raise CorpuskitError(f"{path}: position {entry.position} requires a document")
    if not entry.conditions or (value_fields and entry.is_document_level):
        raise CorpuskitError(f"{path}: [[{action}]] must name a pair by its position, source or target")
    if value_fields and fields.keys().isdisjoint(value_fields):
        raise CorpuskitError(f"{path}: [[{action}]] requires {' or '.join(value_fields)}")
    if "" in (entry.new_source, entry.new_target):
        raise CorpuskitError(f"{path}: new_source and new_target must not be empty; use [[drop]] to remove a pair")
    return entry


def normalize_value(name: str, value: Any) -> Any:
    """Pairs are stored in NFC with single ASCII spaces, and pasted text often is not."""
    if name in _SENTENCE_FIELDS:
        value = " ".join(value.split())
    return unicodedata.normalize("NFC", value) if isinstance(value, str) else value


def _get_precedence(entry: Decision) -> tuple[bool, int, bool, bool]:
    """An entry for a pair overrides one for its document, more conditions override fewer, and then `drop` wins."""
    return not entry.is_document_level, len(entry.conditions), entry.action == "drop", entry.action == "edit"
