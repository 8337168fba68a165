"""What a corpus stores so that its decisions file can be applied, and undone, without the inputs.

    corpus/decisions.toml             the user's file
    corpus/.review/applied.json       the decisions that the shards now reflect
    corpus/.review/overrides.parquet  each row that those changed, as it was before
    corpus/.review/eval_sets.json     the `--eval` sets

"Undecided" shards are the shards without the effect of the corpus's own decisions. They are reconstructed exactly,
so applying decisions is a function of the undecided shards and the decisions file, whatever was applied before.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath

import msgspec
import polars as pl
from filelock import FileLock

from corpuskit.corpus.output_directory import get_work_directory
from corpuskit.corpus.read import Corpus, is_dataset, wrap_parquet_errors
from corpuskit.corpus.schema import SPLITS
from corpuskit.errors import CorpuskitError
from corpuskit.filesystem import replace_atomically
from corpuskit.pipeline.decisions import Decision, Decisions, read_decisions
from corpuskit.testsets.loading import TestSet
from corpuskit.text.language_codes import LanguagePair

DECISIONS_NAME = "decisions.toml"
STATE_DIRECTORY = ".review"
APPLIED_NAME = f"{STATE_DIRECTORY}/applied.json"
OVERRIDES_NAME = f"{STATE_DIRECTORY}/overrides.parquet"
_EVAL_SETS_NAME = f"{STATE_DIRECTORY}/eval_sets.json"

# A row is identified by its shard's relative path and its index in that shard.
LOCATION = ["shard", "row"]


@dataclass(frozen=True)
class AppliedDecisions:
    entries: list[Decision] = field(default_factory=list)
    labels: list[Decision] = field(default_factory=list)
    # The entries of corpora that were inputs of `clean`, and the edits of its `--decisions` file.
    external_entries: list[Decision] = field(default_factory=list)

    def merge_entries(self, entries: list[Decision]) -> Decisions:
        """Return `entries`, and the external entries whose conditions none of them has."""
        if not self.external_entries:
            return Decisions(entries)
        conditions = {tuple(entry.conditions.items()) for entry in entries}
        external = [entry for entry in self.external_entries if tuple(entry.conditions.items()) not in conditions]
        return Decisions(external + entries)


class StoredShards:
    """Reads the kept and the rejected shards of `corpus` with the same columns, as stored or undecided."""

    def __init__(self, corpus: Corpus) -> None:
        self.corpus = corpus
        paths = [path for paths in corpus.shards.values() for path in paths]
        paths += sorted((corpus.directory / "rejected").glob("pairs-*.parquet"))
        self.stored_names = [path.relative_to(corpus.directory).as_posix() for path in paths]
        # The undecided rows, with LOCATION and their present `stored_shard` and `stored_row`.
        self.overrides = pl.DataFrame(schema={"shard": pl.String, "stored_shard": pl.String, "stored_row": pl.UInt32})
        self.applied = AppliedDecisions()
        # Release 0.1.0 carries the state directory over to a corpus that it does not describe.
        if "decisions" in corpus.stats and (corpus.directory / APPLIED_NAME).exists():
            self.applied = _read_json(corpus.directory / APPLIED_NAME, AppliedDecisions)
            if (path := corpus.directory / OVERRIDES_NAME).exists():
                with wrap_parquet_errors(path):
                    self.overrides = pl.read_parquet(path, glob=False)
        self.changed_names = {*self.overrides["shard"].unique(), *self.overrides["stored_shard"].unique()}
        self.names = sorted({*self.stored_names, *self.changed_names}, key=_get_shard_order)

    def read_stored(self, name: str) -> pl.DataFrame:
        """Return the stored columns with `source` and `target` for `translation`, and `reason` and `reason_score`."""
        path = self.corpus.directory / name
        with wrap_parquet_errors(path):
            rows = pl.read_parquet(path, glob=False)
            sides = zip(("source", "target"), self.corpus.langs, strict=True)
            rows = rows.select(
                *(pl.col("translation").struct.field(code).alias(side) for side, code in sides),
                pl.exclude("translation", "reason", "reason_score"),
                reason=pl.col("reason") if "reason" in rows else pl.lit(None, pl.String),
                reason_score=pl.col("reason_score") if "reason_score" in rows else pl.lit(None, pl.Float32),
            )
        return rows.with_columns(shard=pl.lit(name), row=pl.int_range(pl.len(), dtype=pl.UInt32))

    def read_undecided(self, name: str) -> pl.DataFrame:
        """Like `read_stored`, for any of `names`."""
        restored = self.overrides.filter(shard=name).drop("stored_shard", "stored_row")
        if name not in self.stored_names:
            return restored.sort("row")
        changed_rows = self.overrides.filter(stored_shard=name)["stored_row"]
        rows = self.read_stored(name).filter(~pl.col("row").is_in(changed_rows.implode()))
        if restored.is_empty():
            return rows.with_columns(row=pl.int_range(pl.len(), dtype=pl.UInt32))
        indexes = pl.int_range(len(rows) + len(restored), dtype=pl.UInt32, eager=True)
        free_indexes = indexes.filter(~indexes.is_in(restored["row"].implode()))
        return pl.concat([rows.with_columns(row=free_indexes), restored.select(rows.columns)]).sort("row")

    def write_shard(self, rows: pl.DataFrame, name: str, directory: Path) -> Path:
        """Write `rows` to `name` below `directory`, with the columns of the corpus's other shards of that kind."""
        is_kept = get_split(name) is not None
        template = next((other for other in self.stored_names if (get_split(other) is not None) == is_kept), None)
        columns = pl.scan_parquet(self.corpus.directory / (template or self.stored_names[0]), glob=False)
        names = [*columns.collect_schema(), *(() if template else ("reason", "reason_score"))]
        path = directory / name
        path.parent.mkdir(parents=True, exist_ok=True)
        rows = rows.with_columns(translation=_build_translation(self.corpus.langs)).select(names)
        rows.rechunk().write_parquet(path, compression_level=1)
        return path


def get_split(shard_name: str) -> str | None:
    """Return the split of a data shard, or None for a shard of rejected pairs."""
    path = PurePosixPath(shard_name)
    return path.name.partition("-")[0] if path.parent.name == "data" else None


def read_corpus_decisions(directory: Path) -> Decisions:
    """Read the decisions file of the corpus in `directory`, which need not have one."""
    path = directory / DECISIONS_NAME
    return read_decisions(path) if path.exists() else Decisions()


def save_eval_sets(directory: Path, test_sets: Sequence[TestSet]) -> None:
    if test_sets:
        with replace_atomically(directory / _EVAL_SETS_NAME) as path:
            path.write_bytes(msgspec.json.encode(test_sets))


def load_eval_sets(directory: Path) -> list[TestSet] | None:
    path = directory / _EVAL_SETS_NAME
    return _read_json(path, list[TestSet]) if path.exists() else None


def get_output_root(directory: Path) -> Path:
    """Return the directory that `clean` wrote: the dataset that the corpus in `directory` belongs to, or itself."""
    directory = directory.resolve()
    return directory.parent if is_dataset(directory.parent) else directory


@contextmanager
def lock_decisions(output: Path) -> Iterator[None]:
    """Wait for the lock that is held while a decisions file in `output` is changed, or moved to a new corpus."""
    work_directory = get_work_directory(output)
    if not work_directory.exists():
        work_directory.mkdir(exist_ok=True)
        (work_directory / ".gitignore").write_text("*\n", encoding="utf-8")
    with FileLock(work_directory / "decisions.lock"):
        yield


def _get_shard_order(name: str) -> tuple[int, str]:
    split = get_split(name)
    return SPLITS.index(split) if split in SPLITS else len(SPLITS), name


def _build_translation(langs: LanguagePair) -> pl.Expr:
    sides = sorted(zip(langs, ("source", "target"), strict=True))
    return pl.struct(pl.col(side).alias(code) for code, side in sides)


def _read_json[Record](path: Path, record_type: type[Record]) -> Record:
    try:
        return msgspec.json.decode(path.read_bytes(), type=record_type)
    except msgspec.DecodeError as error:
        raise CorpuskitError(f"{path} is damaged: {error}") from error
