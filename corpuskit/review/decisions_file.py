"""Changing single tables of a corpus's decisions file. The user's other tables and comments are left as they are."""

import os
import re
import tomllib
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, Literal

import msgspec
import tomli_w

from corpuskit.errors import CorpuskitError
from corpuskit.filesystem import replace_atomically
from corpuskit.pipeline.decision_state import DECISIONS_NAME, get_output_root, lock_decisions
from corpuskit.pipeline.decisions import Decision, Decisions, create_decision, parse_decisions
from corpuskit.pipeline.validation import read_toml
from corpuskit.text.decoding import decode_text

type Conditions = dict[str, str | int]
type _Key = tuple[bool, frozenset[tuple[str, str | int]]]  # whether it is a label, and the conditions

_HEADER = "# Decisions for this corpus. `corpuskit review` writes them, and `corpuskit clean` applies them.\n"
_TABLE_START = re.compile(r"^(?=[ \t]*\[\[)", re.MULTILINE)
_COMMENT_LINE = re.compile(r"^[ \t]*#.*\n?", re.MULTILINE)


class ConflictError(CorpuskitError):
    """A change was based on a state that is no longer current."""


class DecisionValue(msgspec.Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True):
    """A table without its conditions."""

    action: Literal["keep", "drop", "edit", "label"]
    new_source: str | None = None
    new_target: str | None = None
    correct: bool | None = None


class Change(msgspec.Struct, forbid_unknown_fields=True):
    """Replaces the label, or else the `keep`, `drop` and `edit` tables, that have exactly these `conditions`."""

    conditions: Conditions
    values: list[DecisionValue]
    is_label: bool = False
    expected: list[DecisionValue] | None = None  # if given, the tables that must be there


@dataclass(frozen=True)
class _Block:
    text: str
    entry: Decision | None = None  # None for a pin, and for the text before the first table


class DecisionsFile:
    def __init__(self, directory: Path) -> None:
        self.path = directory / DECISIONS_NAME
        self._output_root = get_output_root(directory)
        self._signature: tuple[int, ...] | None = None
        self._blocks: list[_Block] = []
        self._decisions = Decisions()

    def read(self) -> Decisions:
        """Return the file's keep, drop, edit and label tables: the same object until the file changes."""
        if (signature := get_file_signature(self.path)) != self._signature:
            self._set_blocks(_read_blocks(self.path) if signature else [_Block(_HEADER)], signature)
        return self._decisions

    def write(self, changes: Sequence[Change]) -> list[Change]:
        """Make all `changes` or none, durably, and return the changes that undo them."""
        with lock_decisions(self._output_root):
            self.read()
            replacements = {self._get_change_key(change): change for change in changes}
            replaced: dict[_Key, list[DecisionValue]] = {key: [] for key in replacements}
            blocks = []
            for block in self._blocks:
                if block.entry and (key := _get_key(block.entry)) in replaced:
                    replaced[key].append(_get_decision_value(block.entry))
                    blocks += [_Block(comment) for comment in _COMMENT_LINE.findall(block.text)]
                else:
                    blocks.append(block)
            inverse = []
            for key, change in replacements.items():
                if change.expected is not None and change.expected != replaced[key]:
                    raise ConflictError("this decision was changed in another tab or in the file, so it is unchanged")
                entries = [self._create_entry(change.conditions, value) for value in change.values]
                blocks += [_Block(_format_table(entry.action, _get_fields(entry)), entry) for entry in entries]
                inverse.append(
                    Change(change.conditions, replaced[key], key[0], list(map(_get_decision_value, entries)))
                )
            _write_durably(self.path, "\n".join(block.text.rstrip() + "\n" for block in blocks if block.text.strip()))
            self._set_blocks(blocks, get_file_signature(self.path))
        return inverse

    def _get_change_key(self, change: Change) -> _Key:
        if any((value.action == "label") != change.is_label for value in change.values):
            raise CorpuskitError("is_label must be true for a label, and only for a label")
        return change.is_label, _get_key(create_decision("keep", change.conditions, Path(DECISIONS_NAME)))[1]

    def _create_entry(self, conditions: Conditions, value: DecisionValue) -> Decision:
        fields = msgspec.to_builtins(value)
        return create_decision(fields.pop("action"), conditions | fields, Path(DECISIONS_NAME))

    def _set_blocks(self, blocks: list[_Block], signature: tuple[int, ...]) -> None:
        entries = [block.entry for block in blocks if block.entry]
        self._blocks, self._signature = blocks, signature
        self._decisions = Decisions(
            entries=[entry for entry in entries if entry.action != "label"],
            labels=[entry for entry in entries if entry.action == "label"],
        )


def get_file_signature(path: Path) -> tuple[int, ...]:
    """Return a value that changes when the file is written or replaced. It is empty if the file does not exist."""
    try:
        status = path.stat()
    except FileNotFoundError:
        return ()
    return status.st_ino, status.st_size, status.st_mtime_ns


def _read_blocks(path: Path) -> list[_Block]:
    """Split the file at its table headers. If it has inline tables, it is reformatted instead."""
    tables = read_toml(path)
    parse_decisions(tables, path)
    preamble, *texts = _TABLE_START.split(decode_text(path.read_bytes()))
    try:
        if not tomllib.loads(preamble):
            return [_Block(preamble), *(_parse_block(text, path) for text in texts)]
    except tomllib.TOMLDecodeError:
        pass  # a line of a multi-line value looked like a header
    texts = [_format_table(action, fields) for action, entries in tables.items() for fields in entries]
    return [_Block(_HEADER), *(_parse_block(text, path) for text in texts)]


def _parse_block(text: str, path: Path) -> _Block:
    ((action, (fields,)),) = tomllib.loads(text).items()
    return _Block(text, None if action == "pin" else create_decision(action, fields, path))


def _format_table(action: str, fields: dict[str, Any]) -> str:
    return f"[[{action}]]\n{tomli_w.dumps(fields)}"


def _get_fields(entry: Decision) -> dict[str, Any]:
    return {name: value for name, value in asdict(entry).items() if name != "action" and value is not None}


def _get_key(entry: Decision) -> _Key:
    return entry.action == "label", frozenset(entry.conditions.items())


def _get_decision_value(entry: Decision) -> DecisionValue:
    return msgspec.convert(entry, DecisionValue, from_attributes=True)


def _write_durably(path: Path, text: str) -> None:
    # Resolved, so that a symlink to a file under version control stays one.
    with replace_atomically(path.resolve()) as temporary_path, temporary_path.open("wb") as file:
        file.write(text.encode())
        file.flush()
        os.fsync(file.fileno())
