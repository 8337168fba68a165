"""Reading a corpus directory, or a dataset directory with a corpus per language pair."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import polars as pl
lazy import pyarrow as pa
lazy import pyarrow.parquet as pq

from corpuskit.corpus.schema import PAIR_COLUMNS, SPLITS, RejectedFile
from corpuskit.corpus.stats import (
    DATASET_FORMAT_NAME,
    STATS_NAME,
    CorpusStats,
    is_stats_file,
    read_dataset_stats,
    read_stats,
)
from corpuskit.errors import CorpuskitError
from corpuskit.text.language_codes import LanguagePair


@dataclass(frozen=True)
class Corpus:
    directory: Path
    langs: LanguagePair
    stats: CorpusStats
    shards: dict[str, list[Path]]  # by split, in the order of SPLITS; a split without pairs is absent

    def batches(self, split: str, rows: int = 50_000) -> Iterator[pl.DataFrame]:
        """Yield the pairs of `split` in stored order, as frames of at most `rows` rows of PAIR_COLUMNS and `score`."""
        if split not in self.shards:
            raise CorpuskitError(f"{self.directory} has no split {split!r}; it has {', '.join(self.shards)}")
        translation = pl.col("translation").struct
        metadata_columns = [name for name in PAIR_COLUMNS if name not in ("source", "target")]
        for shard in self.shards[split]:
            with wrap_parquet_errors(shard), shard.open("rb") as stream:
                for batch in pq.ParquetFile(stream).iter_batches(
                    rows, columns=["translation", *metadata_columns, "score"]
                ):
                    yield pl.DataFrame(batch).select(
                        translation.field(self.langs.source).alias("source"),
                        translation.field(self.langs.target).alias("target"),
                        *(pl.col(name).cast(PAIR_COLUMNS[name]) for name in metadata_columns),
                        "score",
                    )

    def rejected_files(self) -> list[RejectedFile]:
        """Read the rows of `rejected/files.parquet`."""
        files = pl.read_parquet(self.directory / "rejected" / "files.parquet", glob=False)
        return [RejectedFile(**row) for row in files.iter_rows(named=True)]


def is_corpus(directory: Path) -> bool:
    """Whether `corpuskit clean` wrote `directory`, in any format version."""
    return is_stats_file(directory / STATS_NAME)


def is_dataset(directory: Path) -> bool:
    """Whether `corpuskit clean` wrote `directory` for several language pairs, in any format version."""
    return is_stats_file(directory / STATS_NAME, DATASET_FORMAT_NAME)


def open_corpora(directory: str | Path) -> list[Corpus]:
    """Open the corpus of each language pair of the dataset in `directory`, or the single corpus that it is."""
    directory = Path(directory)
    if not is_dataset(directory):
        return [open_corpus(directory)]
    paths = [directory / name for name in read_dataset_stats(directory)["configs"]]
    # Deleting a corpus directory removes its language pair. If none is left, opening the first reports the error.
    return list(map(open_corpus, list(filter(Path.exists, paths)) or paths))


def open_corpus(directory: str | Path) -> Corpus:
    """Validate the `stats.json` in `directory` and list the shards. Raise CorpuskitError if it is not a corpus."""
    directory = Path(directory)
    stats = read_stats(directory)
    return Corpus(directory, LanguagePair(*stats["langs"]), stats, _list_shards(directory))


@contextmanager
def wrap_parquet_errors(path: Path) -> Iterator[None]:
    """Convert an error in reading the Parquet file `path` to a one-line CorpuskitError."""
    try:
        yield
    except (OSError, pa.ArrowException, pl.exceptions.PolarsError) as error:
        raise CorpuskitError(f"{path} is damaged: {str(error).splitlines()[0]}") from error


def _list_shards(directory: Path) -> dict[str, list[Path]]:
    shards: dict[str, list[Path]] = {}
    for path in sorted((directory / "data").glob("[!.]*-[0-9]*.parquet")):
        shards.setdefault(path.name.partition("-")[0], []).append(path)
    if not shards:
        raise CorpuskitError(f"{directory} is damaged: its data directory has no Parquet files")
    return {split: shards[split] for split in (*SPLITS, *shards) if split in shards}
