"""Checks of a rerun against the output that it replaces: lost pairs or test sets, and a license that would spread."""

import logging
import os
import shutil
from collections.abc import Sequence
from pathlib import Path

import polars as pl

from corpuskit.corpus.output_directory import get_work_directory, open_previous_corpora
from corpuskit.corpus.read import Corpus, open_corpora, wrap_parquet_errors
from corpuskit.corpus.schema import DOCUMENTS_NAME
from corpuskit.errors import CorpuskitError
from corpuskit.filesystem import replace_atomically

logger = logging.getLogger(__name__)

_BACKUP_NAME = "replaced"


def back_up_lost_pairs(output: Path, new_output: Path) -> None:
    """Copy `output` to its work directory if it has documents or language pairs that `new_output` lacks.

    Their input files may no longer exist, as after growing a corpus in place.
    """
    new_corpora = {frozenset(corpus.langs): corpus for corpus in open_corpora(new_output)}
    try:
        lost_count = sum(
            _count_lost_pairs(corpus, new_corpora.get(frozenset(corpus.langs)))
            for corpus in open_previous_corpora(output)
        )
    except CorpuskitError:
        return  # a damaged corpus must remain replaceable
    if not lost_count:
        return
    backup = get_work_directory(output) / _BACKUP_NAME
    shutil.rmtree(backup, ignore_errors=True)
    with replace_atomically(backup) as temporary_directory:
        shutil.copytree(output, temporary_directory, symlinks=True, copy_function=_link_or_copy)
    logger.warning(
        "%s had %s pairs from files or language pairs that this run lacks, so it was saved as %s. "
        "To add to a corpus, name it among the inputs.",
        output.name,
        f"{lost_count:,}",
        backup,
    )


def warn_if_license_relabels_files(license: str | None, previous_corpora: Sequence[Corpus], new_output: Path) -> None:
    """Warn if a rerun that adds documents has a new `license`, which the user may intend only for those."""
    new_corpora = {corpus.langs: corpus for corpus in open_corpora(new_output)}
    for corpus in previous_corpora if license else ():
        previous_license = corpus.stats["settings"].get("license")
        is_relabeled = previous_license != license and any(
            source["license"] == (previous_license or "unknown") for source in corpus.stats["sources"]
        )
        new_corpus = new_corpora.get(corpus.langs)
        if is_relabeled and new_corpus and new_corpus.stats["files"]["used"] > corpus.stats["files"]["used"]:
            logger.warning(
                "--license %s also labels the earlier files that state no license. To label only the new files, "
                "rerun as before without them, and then pass the corpus and the new files as the inputs.",
                license,
            )
            return


def warn_of_unchecked_sets(earlier_corpora: Sequence[Corpus], new_output: Path) -> None:
    """Warn if one of `earlier_corpora` was built with `--eval`, but `new_output` with none of those sets."""
    checked_names = {name for corpus in open_corpora(new_output) for name in corpus.stats["test_sets"]}
    for corpus in earlier_corpora:
        if (eval_names := corpus.stats["settings"].get("eval")) and checked_names.isdisjoint(corpus.stats["test_sets"]):
            logger.warning(
                "%s was decontaminated against %s, but the new corpus is not: add --eval to keep those sets out of it",
                corpus.directory.resolve().name,
                ", ".join(eval_names),
            )
            return


def _count_lost_pairs(corpus: Corpus, new_corpus: Corpus | None) -> int:
    documents = _read_documents(corpus)
    if new_corpus:
        new_documents = _read_documents(new_corpus)
        names = pl.concat([new_documents["document"], new_documents["target_document"]]).implode()
        documents = documents.filter(~pl.col("document").is_in(names))
    return int(documents["kept"].sum())


def _read_documents(corpus: Corpus) -> pl.DataFrame:
    path = corpus.directory / DOCUMENTS_NAME
    with wrap_parquet_errors(path):
        return pl.read_parquet(path, columns=["document", "target_document", "kept"], glob=False)


def _link_or_copy(source: str, destination: str) -> None:
    try:
        os.link(source, destination)
    except OSError:
        shutil.copy2(source, destination)
