"""Uploading shards to a dataset repository one at a time, and then publishing them in one commit."""

import logging
import re
from collections.abc import Iterable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from huggingface_hub import CommitOperation, CommitOperationAdd, CommitOperationDelete, DatasetInfo, HfApi
from huggingface_hub.errors import RepositoryNotFoundError

from corpuskit.corpus.card import CARD_NAME, count_pairs, get_config_name
from corpuskit.corpus.stats import CorpusStats
from corpuskit.errors import CorpuskitError
from corpuskit.hub.card_merge import merge_card, read_other_licenses, split_card
from corpuskit.hub.client import TIMEOUT_SECONDS, call_with_retries, open_hub_client
from corpuskit.hub.license_file import LICENSE_NAME, render_license_file
from corpuskit.hub.sharding import MergedShard, hash_configs

logger = logging.getLogger(__name__)

_DATA_SUFFIXES = (".parquet", ".arrow", ".csv", ".tsv", ".json", ".jsonl", ".txt", ".gz", ".zip")


@dataclass(frozen=True)
class UploadResult:
    url: str
    shards: list[MergedShard]
    card: str
    is_private: bool
    has_changed: bool


@dataclass(frozen=True)
class _RepoState:
    sha: str | None
    is_private: bool
    paths: list[str]
    card: str
    license_text: str | None


def upload_corpus(
    shards: Iterable[MergedShard], all_stats: list[CorpusStats], repo_id: str, public: bool, cache_directory: Path
) -> UploadResult:
    """Upload `shards` to LFS storage, which readers do not see, then commit them with the card and stale deletions.

    An existing repository keeps its visibility: making it public would also expose its history and other files.
    """
    with open_hub_client(repo_id) as api:
        fetch_state = partial(_fetch_repo_state, api, repo_id, public, cache_directory)
        state = call_with_retries(fetch_state)
        config_pattern = "|".join(re.escape(get_config_name(stats)) for stats in all_stats)
        shard_pattern = re.compile(rf"({config_pattern})/(train|validation|test)-[^/]*\.parquet")
        other_data = [path for path in state.paths if _is_data_file(path) and not shard_pattern.fullmatch(path)]
        if other_data and not split_card(state.card)[0].get("configs"):
            raise CorpuskitError(
                f"{repo_id} has data that its card does not list, such as {other_data[0]}, and a new config would "
                "hide it from load_dataset: list it under `configs` in the card, or name another repository"
            )
        merge_card(state.card, all_stats, {}, repo_id)  # so that a damaged card fails before a long upload

        uploaded_shards: list[MergedShard] = []
        operations: list[CommitOperation] = []
        for shard in shards:
            operations.append(_upload_shard(api, repo_id, shard))
            uploaded_shards.append(shard)
        card = merge_card(state.card, all_stats, hash_configs(uploaded_shards), repo_id)
        stale_paths = set(filter(shard_pattern.fullmatch, state.paths)) - {
            shard.path_in_repo for shard in uploaded_shards
        }
        operations += [CommitOperationAdd(CARD_NAME, card.encode()), *map(CommitOperationDelete, sorted(stale_paths))]
        operations += _build_license_operations(state, card)

        pair_counts = ", ".join(f"{count_pairs(stats):,} {get_config_name(stats)}" for stats in all_stats)

        def create_commit() -> str | None:
            return api.create_commit(
                repo_id,
                operations,
                commit_message=f"Upload {pair_counts} pairs",
                repo_type="dataset",
                parent_commit=state.sha,  # a concurrent edit on the Hub fails the commit instead of being overwritten
            ).oid

        def retry_commit() -> str | None:
            """The commit may have succeeded with only its response lost. The card has the hash of all shards."""
            current = fetch_state()
            return current.sha if current.sha != state.sha and current.card == card else create_commit()

        # The client omits unchanged files, and creates no commit if none remains.
        has_changed = call_with_retries(create_commit, retry_commit) != state.sha
        return UploadResult(f"{api.endpoint}/datasets/{repo_id}", uploaded_shards, card, state.is_private, has_changed)


def _fetch_repo_state(api: HfApi, repo_id: str, public: bool, cache_directory: Path) -> _RepoState:
    repo = _get_or_create_repo(api, repo_id, public)
    if not repo.private and not public:
        raise CorpuskitError(f"{repo_id} is public, so nothing was sent: add --public, or name another repository")
    paths = api.list_repo_files(repo_id, repo_type="dataset", revision=repo.sha)

    def download_text(name: str) -> str | None:
        if name not in paths:
            return None
        path = api.hf_hub_download(repo_id, name, repo_type="dataset", revision=repo.sha, cache_dir=cache_directory)
        return Path(path).read_text(encoding="utf-8", errors="strict" if name == CARD_NAME else "replace")

    return _RepoState(repo.sha, bool(repo.private), paths, download_text(CARD_NAME) or "", download_text(LICENSE_NAME))


def _get_or_create_repo(api: HfApi, repo_id: str, public: bool) -> DatasetInfo:
    try:
        return api.dataset_info(repo_id, timeout=TIMEOUT_SECONDS)
    except RepositoryNotFoundError:
        api.create_repo(repo_id, repo_type="dataset", private=not public, exist_ok=True)
        return api.dataset_info(repo_id, timeout=TIMEOUT_SECONDS)


def _upload_shard(api: HfApi, repo_id: str, shard: MergedShard) -> CommitOperationAdd:
    """Upload `shard` unless the Hub has its hash, and delete the local file. The client retries each request."""
    if shard.total_count > 1:
        logger.info(
            "uploading %s (%d of %d, %.1f MB)", shard.path_in_repo, shard.index + 1, shard.total_count, shard.size / 1e6
        )
    addition = CommitOperationAdd(shard.path_in_repo, shard.local_path)
    api.preupload_lfs_files(repo_id, [addition], repo_type="dataset")
    if not addition.path_or_fileobj:  # cleared after an LFS upload; any other file is sent inside the commit
        shard.local_path.unlink()
    return addition


def _build_license_operations(state: _RepoState, card: str) -> list[CommitOperation]:
    """Add, update or delete the generated LICENSE file. One that the user wrote or edited is never changed."""
    if state.license_text not in (None, render_license_file(read_other_licenses(state.card))):
        return []
    if text := render_license_file(read_other_licenses(card)):
        return [CommitOperationAdd(LICENSE_NAME, text.encode())]
    return [CommitOperationDelete(LICENSE_NAME)] if state.license_text else []


def _is_data_file(path: str) -> bool:
    return path.lower().endswith(_DATA_SUFFIXES) and not re.match(r"licen[cs]e|notice|readme", path, re.IGNORECASE)
