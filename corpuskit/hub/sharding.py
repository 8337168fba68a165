"""The second pass of a push, which merges a corpus's small shards into the large files that the Hub advises."""

import hashlib
import itertools
from collections import defaultdict
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

import polars as pl
import pyarrow.parquet as pq

from corpuskit.errors import CorpuskitError
from corpuskit.hub.upload_plan import Policies, UploadPlan, read_filtered_shard

# The Hub advises 50 to 100 files per commit, and one commit makes the update atomic.
_MAX_FILE_COUNT = 50


@dataclass(frozen=True)
class MergedShard:
    config_name: str
    path_in_repo: str
    local_path: Path
    size: int  # bytes
    sha256: str
    index: int
    total_count: int  # of files in the push


def write_merged_shards(plan: UploadPlan, target_size: int, directory: Path) -> Iterator[MergedShard]:
    """Write and yield one file of about `target_size` bytes at a time, so that the caller can delete each in turn.

    Memory holds one stored shard, which becomes one row group. The bytes are deterministic: a rerun produces the same
    hashes, and the Hub does not ask for the files that it has.
    """
    groups = _group_shards(plan, target_size)
    for index, ((config_name, name), row_counts) in enumerate(groups.items()):
        path = directory / f"{config_name}-{name}"
        try:
            _write_merged_shard(row_counts, plan.policies, path)
        except OSError as error:
            raise CorpuskitError(
                f"cannot write to {directory.parent}: {error.strerror or error}; set TMPDIR to another directory"
            ) from None
        with path.open("rb") as file:
            sha256 = hashlib.file_digest(file, "sha256").hexdigest()
        yield MergedShard(config_name, f"{config_name}/{name}", path, path.stat().st_size, sha256, index, len(groups))


def hash_configs(shards: list[MergedShard]) -> dict[str, str]:
    """Return a hash of the names and content of each config's `shards`."""
    listings: dict[str, str] = defaultdict(str)
    for shard in shards:
        listings[shard.config_name] += shard.path_in_repo + shard.sha256
    return {name: hashlib.sha256(listing.encode()).hexdigest()[:16] for name, listing in listings.items()}


def _group_shards(plan: UploadPlan, target_size: int) -> dict[tuple[str, str], dict[Path, int]]:
    """Assign consecutive stored shards to a config and file name by size, raising `target_size` for _MAX_FILE_COUNT."""
    sizes = {path: path.stat().st_size for row_counts in plan.shards.values() for path in row_counts}
    # The last file of each split may be smaller than `target_size`. Many splits exceed the limit by these files alone.
    max_full_file_count = max(_MAX_FILE_COUNT - len(plan.shards), _MAX_FILE_COUNT // 2)
    target_size = max(target_size, -(-sum(sizes.values()) // max_full_file_count))
    groups = {}
    for (config_name, split), row_counts in plan.shards.items():
        offsets = itertools.accumulate((sizes[path] for path in row_counts), initial=0)
        file_indexes = {path: offset // target_size for path, offset in zip(row_counts, offsets, strict=False)}
        for index, (_, paths) in enumerate(itertools.groupby(row_counts, file_indexes.get)):
            groups[config_name, f"{split}-{index:05}.parquet"] = {path: row_counts[path] for path in paths}
    return groups


def _write_merged_shard(row_counts: dict[Path, int], policies: Policies, output_path: Path) -> None:
    with ExitStack() as stack:
        file, writer = stack.enter_context(output_path.open("wb")), None
        for path, expected_count in row_counts.items():
            shard = read_filtered_shard(path, policies)
            if len(shard.pairs) != expected_count or shard.is_refused(policies):
                raise CorpuskitError(f"{path} changed during the push: rerun the command")
            table = shard.pairs.rechunk().to_arrow(compat_level=pl.CompatLevel.oldest())
            writer = writer or stack.enter_context(pq.ParquetWriter(file, table.schema, compression="zstd"))
            if table.schema != writer.schema:
                raise CorpuskitError(f"{path} is damaged: its columns differ from those of the other shards")
            writer.write_table(table)
