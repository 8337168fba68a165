"""The first pass of a push, which checks and counts the pairs to publish. Needs no token or network."""

import logging
from collections import Counter
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Literal

import polars as pl

from corpuskit.corpus.card import get_config_name
from corpuskit.corpus.licenses import is_shareable
from corpuskit.corpus.provenance import count_sources, sanitize_provenance
from corpuskit.corpus.read import Corpus, wrap_parquet_errors
from corpuskit.corpus.schema import UNKNOWN
from corpuskit.corpus.stats import CorpusStats, build_source_records
from corpuskit.errors import CorpuskitError
from corpuskit.hub.private_data import PrivateDataKind, PrivateRow, find_private_rows

logger = logging.getLogger(__name__)

type LicensePolicy = Literal["refuse", "drop", "allow"]  # for pairs whose license is unknown or forbids sharing
type PrivateDataPolicy = Literal["refuse", "mask", "drop", "warn", "allow"]

_MAX_LISTED_SOURCES = 10
_PROGRESS_INTERVAL = 50  # shards
_KIND_LABELS: dict[PrivateDataKind, str] = {
    "email": "an email address",
    "phone": "a phone number",
    "card": "a payment card number",
    "account": "a bank account number",
    "key": "a key or password",
}
_DROP_REASONS = {
    "license": "Its license is unknown or forbids sharing.",
    "private_data": "It has an email address, a phone, payment card or bank account number, or a key.",
}


@dataclass(frozen=True)
class Policies:
    license: LicensePolicy
    private_data: PrivateDataPolicy


@dataclass(frozen=True)
class FilteredShard:
    pairs: pl.DataFrame  # the rows to publish, unless a policy refuses
    restricted_sources: Counter[tuple[str, str]]  # pairs that may not be shared, by host and license
    private_rows: list[PrivateRow]
    first_private_locations: dict[PrivateDataKind, str]
    dropped_counts: Counter[str]  # by key of _DROP_REASONS

    def is_refused(self, policies: Policies) -> bool:
        return bool(
            (self.restricted_sources and policies.license == "refuse")
            or (self.private_rows and policies.private_data == "refuse")
        )


@dataclass(frozen=True)
class UploadPlan:
    # By config name and split: the number of rows to publish from each shard that has any.
    shards: dict[tuple[str, str], dict[Path, int]]
    policies: Policies
    all_stats: list[CorpusStats]  # of each config, recounted over those rows
    restricted_count: int  # pairs left out for their license
    private_count: int  # pairs with private data, unless the policy is `allow`


@dataclass
class _Findings:
    """What the policies apply to, in all corpora."""

    pair_count: int = 0  # checked, including those that are left out
    restricted_sources: Counter[tuple[str, str]] = field(default_factory=Counter)
    private_count: int = 0
    kind_counts: Counter[PrivateDataKind] = field(default_factory=Counter)
    first_locations: dict[PrivateDataKind, str] = field(default_factory=dict)

    def add_shard(self, shard: FilteredShard, location_prefix: str) -> None:
        self.pair_count += len(shard.pairs) + shard.dropped_counts.total()
        self.restricted_sources.update(shard.restricted_sources)
        self.private_count += len(shard.private_rows)
        self.kind_counts.update(kind for row in shard.private_rows for kind in row.kinds)
        for kind, location in shard.first_private_locations.items():
            self.first_locations.setdefault(kind, location_prefix + location)


def plan_upload(corpora: list[Corpus], policies: Policies) -> UploadPlan:
    """Apply `policies` to one shard at a time and count the results. Raise CorpuskitError if a policy refuses.

    A corpus with no pair to publish is left out, unless all are.
    """
    shards: dict[tuple[str, str], dict[Path, int]] = {}
    all_stats, empty_corpora, findings = [], [], _Findings()
    for corpus in corpora:
        config_name = get_config_name(corpus.stats)
        sources, dropped_counts, split_counts = Counter[tuple[str, str]](), Counter[str](), Counter[str]()
        for split, paths in corpus.shards.items():
            for index, path in enumerate(paths):
                if len(paths) > _PROGRESS_INTERVAL and index % _PROGRESS_INTERVAL == 0:
                    logger.info(
                        "checking the %s split of %s: shard %d of %d", split, config_name, index + 1, len(paths)
                    )
                shard = read_filtered_shard(path, policies)
                if len(shard.pairs):
                    shards.setdefault((config_name, split), {})[path] = len(shard.pairs)
                    split_counts[split] += len(shard.pairs)
                sources.update(count_sources(shard.pairs))
                dropped_counts += shard.dropped_counts
                findings.add_shard(shard, f"{config_name}, " if len(corpora) > 1 else "")
        if split_counts:
            all_stats.append(_recount_stats(corpus.stats, dict(split_counts), sources, dropped_counts))
        else:
            empty_corpora.append(f"{corpus.directory} has no pairs{' that may be shared' if dropped_counts else ''}")

    errors = []
    if findings.restricted_sources and policies.license == "refuse":
        errors.append(_format_license_error(findings.restricted_sources, findings.pair_count))
    if findings.private_count and policies.private_data == "refuse":
        errors.append(_format_private_data_error(findings))
    if errors:
        raise CorpuskitError("\n".join(errors) + " Nothing was sent.")
    if not all_stats:
        raise CorpuskitError("; ".join(empty_corpora))
    for message in empty_corpora:
        logger.warning("%s: its config is not pushed, and any earlier version stays in the repository", message)
    if policies.private_data == "warn":  # the second pass need not search again
        policies = replace(policies, private_data="allow")
    return UploadPlan(shards, policies, all_stats, findings.restricted_sources.total(), findings.private_count)


def read_filtered_shard(path: Path, policies: Policies) -> FilteredShard:
    """Read the shard at `path`, sanitize its provenance, and drop or mask rows. `refuse` is left to the caller."""
    with wrap_parquet_errors(path), path.open("rb") as file:  # polars rejects a path that the locale cannot encode
        pairs = sanitize_provenance(pl.read_parquet(file))
        restricted_sources, dropped_counts = Counter[tuple[str, str]](), Counter[str]()
        if policies.license != "allow":
            licenses = pairs["license"].fill_null(UNKNOWN)
            is_restricted = licenses.is_in([name for name in licenses.unique() if not is_shareable(name)])
            restricted_sources = count_sources(pairs.select("origin", "license").filter(is_restricted))
            if policies.license == "drop":
                pairs = pairs.filter(~is_restricted)
                dropped_counts["license"] = restricted_sources.total()
        sides = pairs["translation"].struct.unnest()
        private_rows = [] if policies.private_data == "allow" else find_private_rows(sides)

    first_indexes = {kind: row.row_index for row in reversed(private_rows) for kind in row.kinds}
    locations = {
        kind: f"{pairs[index, 'document']}, position {pairs[index, 'position']}"
        for kind, index in first_indexes.items()
    }
    indexes = [row.row_index for row in private_rows]
    if indexes and policies.private_data == "drop":
        pairs = pairs.filter(~pl.int_range(pl.len()).is_in(indexes))
        dropped_counts["private_data"] = len(indexes)
    elif indexes and policies.private_data == "mask":
        masked_sides = zip(*(row.masked_texts for row in private_rows), strict=True)
        columns = [side.scatter(indexes, list(texts)) for side, texts in zip(sides, masked_sides, strict=True)]
        pairs = pairs.with_columns(pl.DataFrame(columns).to_struct("translation"))
    return FilteredShard(pairs, restricted_sources, private_rows, locations, dropped_counts)


def _format_license_error(restricted: Counter[tuple[str, str]], pair_count: int) -> str:
    ranked = sorted(restricted.items(), key=lambda item: (-item[1], item[0]))
    lines = [f"  {count:>11,}  {host} ({name})" for (host, name), count in ranked[:_MAX_LISTED_SOURCES]]
    if unlisted := ranked[_MAX_LISTED_SOURCES:]:
        lines.append(f"  {sum(count for _, count in unlisted):>11,}  {len(unlisted):,} more sources")
    return "\n".join(
        [
            f"{restricted.total():,} of {pair_count:,} pairs have a license that is unknown or forbids sharing:",
            *lines,
            "Leave them out with --only-shareable, or add --i-hold-the-rights if you do.",
        ]
    )


def _format_private_data_error(findings: _Findings) -> str:
    """Give locations and not the values, which would otherwise reach terminal and CI logs."""
    return "\n".join(
        [
            f"{findings.private_count:,} of {findings.pair_count:,} pairs have private data:",
            *(
                f"  {findings.kind_counts[kind]:>11,}  with {label} (first: {findings.first_locations[kind]})"
                for kind, label in _KIND_LABELS.items()
                if findings.kind_counts[kind]
            ),
            "Add --private-data mask to replace it on both sides, drop to leave those pairs out, "
            "or allow if it may be published.",
        ]
    )


def _recount_stats(
    original: CorpusStats,
    split_counts: dict[str, int],
    sources: Counter[tuple[str, str]],
    dropped_counts: dict[str, int],
) -> CorpusStats:
    stats = original | {"splits": split_counts, "sources": build_source_records(sources)}
    stats["pairs"] = stats["pairs"] | {"kept": sources.total(), "rejected": stats["pairs"]["rejected"] | dropped_counts}
    stats["filters"] = stats["filters"] | {
        reason: {"description": _DROP_REASONS[reason], "threshold": None} for reason in dropped_counts
    }
    return stats
