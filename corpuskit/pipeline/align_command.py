"""The Python function `align`."""

import tempfile
from dataclasses import dataclass
from pathlib import Path

import polars as pl

from corpuskit.corpus.schema import PAIR_COLUMNS, AlignmentRecord, RejectedFile
from corpuskit.errors import translate_write_errors
from corpuskit.extras import require_extra
from corpuskit.inputs.discovery import discover_files
from corpuskit.inputs.document_selection import Segmentation
from corpuskit.pipeline.aligning import AlignmentOptions, load_sentence_indexes
from corpuskit.pipeline.cache import ProgressCallback, StepCache
from corpuskit.pipeline.commands import Paths, list_paths
from corpuskit.pipeline.decisions import read_decisions
from corpuskit.pipeline.executors import Workers
from corpuskit.pipeline.input_shards import ingest_files, read_auxiliary_shards, require_pairs
from corpuskit.text.language_codes import parse_language_pair


@dataclass(frozen=True)
class Alignment:
    """The result of `align`."""

    pairs: pl.DataFrame  # source, target, document, target_document, position, start_ms, end_ms, origin, license
    documents: list[AlignmentRecord]  # one record per pair of aligned files
    rejected: list[RejectedFile]
    notes: list[str]
    links: pl.DataFrame  # for each row of `pairs`: source_sentences and target_sentences, lists of 0-based indexes


def align(
    inputs: Paths,
    langs: str,
    *,
    segmentation: Segmentation | None = None,
    embeddings: str | Path | None = None,
    semantic: str | Path | None = None,
    lexicon: Paths = (),
    decisions: str | Path | None = None,
    jobs: int | None = None,
    progress: ProgressCallback | None = None,
) -> Alignment:
    """Pair the subtitle files and documents in `inputs` and align their sentences, without filtering.

    The parameters are those of `clean`. Only the pins of `decisions` are used.

    >>> align("films/", "en-vi").pairs.select("source", "target")
    """
    options = AlignmentOptions(segmentation, *(str(name) if name else None for name in (embeddings, semantic)))
    if semantic:
        require_extra("semantic", "sentence_transformers")
    language_pair, files = parse_language_pair(langs), discover_files(list_paths(inputs), segmentation=segmentation)
    pins = read_decisions(Path(decisions)).pins if decisions else {}
    with (
        tempfile.TemporaryDirectory(prefix="corpuskit-") as directory,
        translate_write_errors(directory),
        Workers(jobs) as workers,
    ):
        cache = StepCache(Path(directory), workers, progress)
        auxiliary_shards = read_auxiliary_shards(list_paths(lexicon), language_pair, cache)
        ingestion = ingest_files(files, language_pair, pins, auxiliary_shards, cache, alignment=options)
        require_pairs(ingestion, language_pair)
        pairs = pl.concat(shard.load_pairs(language_pair).select(*PAIR_COLUMNS) for shard in ingestion.shards)
        links = pl.concat(map(load_sentence_indexes, ingestion.shards))
    return Alignment(pairs, ingestion.documents, ingestion.rejected, ingestion.notes, links)
