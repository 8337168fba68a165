"""The result of reading the inputs: shards of unscored pairs, and the status of every file."""

from dataclasses import dataclass, field
from pathlib import Path

import polars as pl

from corpuskit.corpus.schema import AlignmentRecord, RejectedFile
from corpuskit.inputs.pair_repair import repair_pairs
from corpuskit.text.language_codes import LanguagePair

SUBTITLES_DOMAIN = "/subtitles"  # the domain of subtitle pairs; no document name starts with a slash
DOCUMENTS_DOMAIN = "/documents"  # the domain of the pairs from documents without timing
ALIGNED_DOMAINS = (SUBTITLES_DOMAIN, DOCUMENTS_DOMAIN)


@dataclass(frozen=True)
class RawShard:
    path: Path  # Parquet with PAIR_COLUMNS and `kind`; if aligned, also `link`, the posterior probability
    row_count: int
    domain: str  # one of ALIGNED_DOMAINS, or the name of a group of similar bitext files. Each has its own FilterState.

    @property
    def needs_repair(self) -> bool:
        return self.domain not in ALIGNED_DOMAINS

    def load_pairs(self, langs: LanguagePair) -> pl.DataFrame:
        """Return the pairs with repaired text."""
        return self.repair_pairs(pl.read_parquet(self.path, glob=False), langs)

    def repair_pairs(self, pairs: pl.DataFrame, langs: LanguagePair) -> pl.DataFrame:
        """Repair some rows of this shard."""
        return repair_pairs(pairs, langs) if self.needs_repair else pairs


@dataclass
class IngestionResult:
    shards: list[RawShard] = field(default_factory=list)
    used: set[str] = field(default_factory=set)  # the `document` of each input file that produced pairs
    rejected: list[RejectedFile] = field(default_factory=list)
    documents: list[AlignmentRecord] = field(default_factory=list)  # how each pair of files was aligned
    notes: list[str] = field(default_factory=list)

    def __add__(self, other: IngestionResult) -> IngestionResult:
        used = self.used | other.used
        # A bilingual file counts as used if either track is used, and is otherwise rejected only once.
        rejected = {file.document: file for file in self.rejected + other.rejected if file.document not in used}
        files = [rejected[document] for document in sorted(rejected)]
        return IngestionResult(
            self.shards + other.shards, used, files, self.documents + other.documents, self.notes + other.notes
        )
