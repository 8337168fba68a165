"""Inference of the DocumentKind of pairs whose format does not record it."""

from collections.abc import Sequence

import polars as pl

from corpuskit.corpus.schema import KIND_DTYPE, DocumentKind
from corpuskit.subtitles.formats import SUBTITLE_SUFFIXES

# The kind of a name in a `document` column, as in a stored corpus, is inferred from its suffix.
_FILE_NAME = r"(?i)\.[a-z]{2,10}(?:[-_][a-z]{2,4})?$"
_DOCUMENT_SUFFIXES = sorted({*SUBTITLE_SUFFIXES, ".xml", ".html", ".htm", ".pdf", ".docx", ".epub", ".md"})
DOCUMENT_NAME = rf"(?i)\.(?:{'|'.join(suffix[1:] for suffix in _DOCUMENT_SUFFIXES)})(?:\.(?:gz|xz|bz2|zst))?$"


def add_kind_column(pairs: pl.DataFrame, bitext_names: list[str], aligned_names: Sequence[str] = ()) -> pl.DataFrame:
    """Add `kind` to `pairs` that were read from the line-parallel files `bitext_names`.

    `aligned_names` are known to be documents, whatever their suffix.
    """
    names = pairs["document"].unique()
    is_file_name = names.is_in(bitext_names) | (names.str.contains(_FILE_NAME) & ~names.str.contains(DOCUMENT_NAME))
    is_file_name &= ~names.is_in(list(aligned_names))
    return pairs.with_columns(
        kind=pl.when(pl.col("start_ms").is_not_null())
        .then(pl.lit(DocumentKind.SUBTITLES, KIND_DTYPE))
        .when(pl.col("document").is_in(names.filter(is_file_name).implode()))
        .then(pl.lit(DocumentKind.BITEXT, KIND_DTYPE))
        .otherwise(pl.lit(DocumentKind.DOCUMENT, KIND_DTYPE))
    )
