"""Download of a Hugging Face Hub dataset as local Parquet files."""

import hashlib
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

lazy import datasets

from corpuskit.errors import CorpuskitError
from corpuskit.filesystem import replace_atomically
from corpuskit.hub_timeouts import limit_hub_timeouts
from corpuskit.text.language_codes import LanguagePair


def download_hub_dataset(repo_id: str, config_name: str | None, langs: LanguagePair, cache_directory: Path) -> Path:
    """Return a directory in `cache_directory` with one Parquet file per split, named after a hash of the content.

    The default `config_name` is the first that ends in `langs`, in either order.
    """
    with limit_hub_timeouts(), _limit_progress_bars_to_terminal():
        try:
            splits = datasets.load_dataset(repo_id, config_name or _find_config(repo_id, langs), keep_in_memory=False)
        except Exception as error:  # the client, its HTTP library and Arrow have no common exception type
            reason = str(error).strip().partition("\n")[0] or type(error).__name__
            raise CorpuskitError(
                f"{repo_id} is not a local path, and cannot be loaded from the Hub: {reason}"
            ) from error
        directory = cache_directory / f"hub-{_hash_splits(splits)}"
        if not directory.exists():
            with replace_atomically(directory) as temporary_directory:
                temporary_directory.mkdir()
                for name, split in splits.items():
                    split.to_parquet(temporary_directory / f"{name}.parquet")
    return directory


def _find_config(repo_id: str, langs: LanguagePair) -> str | None:
    suffixes = tuple(separator.join(order) for separator in "-_" for order in (langs, langs[::-1]))
    return next((name for name in datasets.get_dataset_config_names(repo_id) if name.endswith(suffixes)), None)


def _hash_splits(splits: datasets.DatasetDict) -> str:
    """Hash the name and the Arrow cache files of each split."""
    digest = hashlib.sha256()
    for name, split in splits.items():
        digest.update(f"{name}\0".encode())
        for cache_file in split.cache_files:
            with Path(cache_file["filename"]).open("rb") as stream:
                digest.update(hashlib.file_digest(stream, "sha256").digest())
    return digest.hexdigest()[:16]


@contextmanager
def _limit_progress_bars_to_terminal() -> Iterator[None]:
    """Disable the progress bars of `datasets` inside the block if stderr is not a terminal."""
    if sys.stderr.isatty() or datasets.are_progress_bars_disabled():
        yield
        return
    datasets.disable_progress_bars()
    try:
        yield
    finally:
        datasets.enable_progress_bars()
