"""The dataset card: a YAML header that `datasets` and the Hub read, and a Markdown section per language pair."""

import hashlib
import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import yaml

from corpuskit.corpus.licenses import get_hub_license_ids
from corpuskit.corpus.stats import CorpusStats, DatasetStats, SourceRecord, describe_reason
from corpuskit.text.language_codes import get_base_language

CARD_NAME = "README.md"

type YamlMapping = dict[str, Any]  # users may add any field to a card's header

_COLUMN_TYPES = {
    "document": "string",
    "target_document": "string",
    "position": "int64",
    "start_ms": "int64",
    "end_ms": "int64",
    "score": "float32",
    "origin": "string",
    "license": "string",
}
_SIZE_LABELS = ["1K", "10K", "100K", "1M", "10M", "100M", "1B", "10B", "100B", "1T"]
_MAX_LISTED_SOURCES = 50
_MARKDOWN_METACHARACTER = re.compile(r"[\\`*\[\]<>|&!#~$]|(?<![^\W_])_|_(?![^\W_])")


def render_card(stats: CorpusStats, content_hash: str) -> str:
    """Render the README.md of a local corpus directory."""
    licenses = (source["license"] for source in stats["sources"])
    header = {
        **build_search_metadata(stats["langs"], licenses, count_pairs(stats)),
        "configs": [build_config_entry(stats, "data", content_hash) | {"default": True}],
        "dataset_info": [build_features_entry(stats)],
    }
    return join_card(header, f"# Parallel corpus\n\n{render_section(stats, 'path/to/this/directory')}")


def render_dataset_card(corpus_stats: Sequence[CorpusStats]) -> str:
    """Render the README.md of a local dataset directory, with a config for each of `corpus_stats`."""
    languages = (code for stats in corpus_stats for code in stats["langs"])
    licenses = (source["license"] for stats in corpus_stats for source in stats["sources"])
    header = {
        **build_search_metadata(languages, licenses, sum(map(count_pairs, corpus_stats))),
        # The card of a corpus contains the hash of its content.
        "configs": [
            build_config_entry(stats, f"{get_config_name(stats)}/data", stats.get("card_sha256", ""))
            for stats in corpus_stats
        ],
        "dataset_info": list(map(build_features_entry, corpus_stats)),
    }
    sections = (render_section(stats, "path/to/this/directory") for stats in corpus_stats)
    return join_card(header, "\n".join(["# Parallel corpus\n", *sections]))


def preserve_edited_card(directory: Path, stats: CorpusStats | DatasetStats, new_card: bytes | None = None) -> None:
    """Rename the card in `directory` if the user has edited it, so that it counts as one of the user's files.

    A card that equals `new_card` is not edited: a killed run wrote it, but not its hash.
    """
    path = directory / CARD_NAME
    if is_card_edited(path, stats) and path.read_bytes() != new_card:
        path.rename(directory / f"README.edited-{hashlib.sha256(path.read_bytes()).hexdigest()[:8]}.md")


def is_card_edited(path: Path, stats: CorpusStats | DatasetStats) -> bool:
    """Whether the card at `path` differs from the one that `clean` wrote."""
    return path.exists() and hashlib.sha256(path.read_bytes()).hexdigest() != stats.get("card_sha256")


def join_card(header: Mapping[str, Any], body: str) -> str:
    return f"---\n{yaml.safe_dump(dict(header), sort_keys=False, allow_unicode=True)}---\n\n{body}"


def get_config_name(stats: CorpusStats) -> str:
    return "-".join(stats["langs"])


def count_pairs(stats: CorpusStats) -> int:
    return sum(stats["splits"].values())


def build_search_metadata(languages: Iterable[str], licenses: Iterable[str], pair_count: int) -> dict[str, list[str]]:
    """Build the header fields that the Hub indexes. `language` takes no region subtags; `language_bcp47` does."""
    codes = sorted(set(languages))
    regional_tags = [code.replace("_", "-") for code in codes if "_" in code]
    return {
        "language": sorted({get_base_language(code) for code in codes}),
        **({"language_bcp47": regional_tags} if regional_tags else {}),
        "license": sorted({name for expression in licenses for name in get_hub_license_ids(expression)}) or ["unknown"],
        "task_categories": ["translation"],
        "multilinguality": ["translation"],
        "size_categories": [_get_size_category(pair_count)],
    }


def build_config_entry(stats: CorpusStats, data_directory: str, content_hash: str) -> YamlMapping:
    """Build an element of the header's `configs`, for shards in `data_directory`."""
    # `datasets` keys its cache by this entry: without `content_hash` it would return the rows of an earlier run.
    # It also rejects a split without rows.
    splits = [split for split, pair_count in stats["splits"].items() if pair_count] or ["train"]
    return {
        "config_name": get_config_name(stats),
        "description": f"content {content_hash}",
        "data_files": [{"split": split, "path": f"{data_directory}/{split}-*.parquet"} for split in splits],
    }


def build_features_entry(stats: CorpusStats) -> YamlMapping:
    """Build an element of the header's `dataset_info`, which declares the column types."""
    dtypes = {
        "translation": {"translation": {"languages": sorted(stats["langs"])}},
        **_COLUMN_TYPES,
        **dict.fromkeys(stats["score_columns"], "float32"),
    }
    features = [{"name": name, "dtype": dtype} for name, dtype in dtypes.items()]
    return {"config_name": get_config_name(stats), "features": features}


def render_section(stats: CorpusStats, dataset_path: str) -> str:
    """Render the Markdown for one language pair. `dataset_path` is the `load_dataset` argument in its example.

    The settings and notes are omitted, since they may name local files.
    """
    config_name = get_config_name(stats)
    source, target = stats["langs"]
    first_split = next((split for split, pair_count in stats["splits"].items() if pair_count), "train")
    paragraphs = [
        f"## {config_name}",
        f"{count_pairs(stats):,} sentence pairs, made with corpuskit.",
        "```python\nfrom datasets import load_dataset\n\n"
        f'corpus = load_dataset("{dataset_path}", "{config_name}")\n'
        f'pair = corpus["{first_split}"][0]["translation"]\n'
        f'print(pair["{source}"], pair["{target}"])\n```',
        _render_table(["Split", "Pairs"], stats["splits"].items()),
        "### Sources and licenses",
        "Each pair has an `origin` and a `license`. `unknown` means that none was stated, not that the text is free.",
        _render_sources_table(stats["sources"]),
        "### Cleaning",
        f"Of {stats['pairs']['found']:,} pairs found, {stats['pairs']['kept']:,} were kept.",
        _render_filters_table(stats),
        *_render_review_statements(stats),
        "### Test sets",
        _render_decontamination_statement(stats["test_sets"]),
    ]
    return "\n\n".join(paragraphs) + "\n"


def _get_size_category(pair_count: int) -> str:
    index = len(str(pair_count)) - 3
    return "n<1K" if index < 1 else f"{_SIZE_LABELS[index - 1]}<n<{_SIZE_LABELS[index]}"


def _render_sources_table(sources: list[SourceRecord]) -> str:
    ranked = sorted(sources, key=lambda source: (-source["pairs"], source["origin"], source["license"]))
    rows = [(source["origin"], source["license"], source["pairs"]) for source in ranked[:_MAX_LISTED_SOURCES]]
    unlisted_counts = Counter[str]()
    for source in ranked[_MAX_LISTED_SOURCES:]:
        unlisted_counts[source["license"]] += source["pairs"]
    rows += [("other sources", license_name, pair_count) for license_name, pair_count in unlisted_counts.items()]
    return _render_table(["Source", "License", "Pairs"], rows)


def _render_filters_table(stats: CorpusStats) -> str:
    rejected_counts = stats["pairs"]["rejected"]
    rows = []
    for reason in dict.fromkeys([*stats["filters"], *rejected_counts]):
        record = describe_reason(stats, reason)
        threshold = "" if record["threshold"] is None else f"{record['threshold']:g}"
        rows.append((reason, record["description"], threshold, rejected_counts.get(reason, 0)))
    return _render_table(["Filter", "Description", "Threshold", "Dropped"], rows)


def _render_review_statements(stats: CorpusStats) -> list[str]:
    paragraphs = []
    if "decisions" in stats and stats["decisions"]["edited"]:
        paragraphs.append(f"Pairs that the corpus's author edited: {stats['decisions']['edited']:,}.")
    if audit := stats.get("audit"):
        low, high = audit["interval"]
        paragraphs += [
            "### Audit",
            f"In the author's own audit of a random sample of the kept pairs, {audit['correct']:,} of "
            f"{audit['sample_size']:,} were labeled correct: a precision of {audit['precision']:.1%} "
            f"(95% Wilson interval: {low:.1%} to {high:.1%}).",
        ]
    return paragraphs


def _render_decontamination_statement(test_sets: list[str]) -> str:
    if not test_sets:
        return "No test set was checked for overlap. Check yours before you score a model trained on these pairs."
    names = ", ".join(_escape_markdown(re.split(r"[/\\]", name.rstrip("/\\"))[-1]) for name in test_sets)
    return f"Pairs that overlap these test sets were removed: {names}. No other test set was checked."


def _render_table(headings: list[str], rows: Iterable[tuple[str | int, ...]]) -> str:
    cells = [[f"{cell:,}" if isinstance(cell, int) else _escape_markdown(cell) for cell in row] for row in rows]
    return "\n".join(f"| {' | '.join(row)} |" for row in [headings, ["---"] * len(headings), *cells])


def _escape_markdown(text: str) -> str:
    """Names come from users and from remote sites, so they must not be interpreted as Markdown or HTML."""
    return _MARKDOWN_METACHARACTER.sub(r"\\\g<0>", " ".join(text.split()))
