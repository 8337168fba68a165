"""The step of `--exclude`, which drops the pairs that other corpora have in any split."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path

from corpuskit.corpus.deduplication import mark_excluded_pairs
from corpuskit.corpus.partitions import hash_pairs, save_table
from corpuskit.corpus.read import Corpus, open_corpora
from corpuskit.corpus.shards import MapFunction, ScoredShard, create_step_paths
from corpuskit.errors import CorpuskitError
from corpuskit.pipeline.stored_corpora import matches_languages, read_stored_pairs
from corpuskit.text.language_codes import LanguagePair


def open_excluded_corpora(directories: Sequence[str], language_pairs: Sequence[LanguagePair]) -> list[Corpus]:
    """Open each corpus or dataset in `directories`, which must have one of `language_pairs`."""
    excluded = []
    for directory in directories:
        corpora = open_corpora(directory)
        if not any(matches_languages(corpus, langs) for corpus in corpora for langs in language_pairs):
            actual, expected = ", ".join(str(corpus.langs) for corpus in corpora), ", ".join(map(str, language_pairs))
            raise CorpuskitError(f"--exclude {directory} has {actual} pairs, not {expected}")
        excluded += corpora
    return excluded


def exclude_corpora(
    shards: Sequence[ScoredShard],
    corpora: Sequence[Corpus],
    langs: LanguagePair,
    map_function: MapFunction,
    directory: Path,
) -> list[ScoredShard]:
    stored_shards = [
        (path, corpus.langs)
        for corpus in corpora
        if matches_languages(corpus, langs)
        for paths in corpus.shards.values()
        for path in paths
    ]
    if not stored_shards:
        return list(shards)
    paths = create_step_paths(directory, "excluded-hashes", stored_shards)
    hash_tables = list(map_function(partial(_save_stored_hashes, langs), stored_shards, paths))
    return mark_excluded_pairs(shards, hash_tables, map_function, directory / "excluded")


def _save_stored_hashes(langs: LanguagePair, stored_shard: tuple[Path, LanguagePair], path: Path) -> Path:
    return save_table(path, hash_pairs(read_stored_pairs(*stored_shard, langs)))
