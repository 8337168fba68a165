"""Merging language pairs into a repository's dataset card, preserving all other content."""

import hashlib
import json
import re
from collections.abc import Collection, Iterable, Mapping
from typing import Any, NotRequired, TypedDict

import msgspec
import yaml

from corpuskit.corpus import card
from corpuskit.corpus.card import YamlMapping
from corpuskit.corpus.licenses import get_hub_license_ids, list_other_licenses
from corpuskit.corpus.stats import CorpusStats
from corpuskit.errors import CorpuskitError
from corpuskit.hub.license_file import LICENSE_NAME, build_license_name

_FORMAT_VERSION = 1
_HEADER = re.compile(r"\s*---[ \t]*\n(.*?)^---[ \t]*(?:\n+|\Z)", re.DOTALL | re.MULTILINE)
_SECTION = re.compile(
    r"<!-- corpuskit (?P<name>\S+) (?P<record>\{.*?\}) -->(?P<text>.*?)<!-- /corpuskit (?P=name) -->", re.DOTALL
)


class _SectionRecord(TypedDict):
    """The JSON in a section's opening comment, which distinguishes generated content from the user's edits."""

    format: int
    langs: list[str]
    licenses: list[str]  # Hub ids
    pairs: int
    paragraphs: list[str]  # the hash of each generated paragraph
    other_licenses: NotRequired[list[str]]  # the names behind the id `other`; release 0.1.0 did not record them


def merge_card(
    existing_card: str, all_stats: Iterable[CorpusStats], content_hashes: Mapping[str, str], repo_id: str
) -> str:
    """Add or replace the section and config of each of `all_stats`. `content_hashes` is keyed by config name.

    `existing_card` is empty for a new repository.
    """
    for stats in all_stats:
        existing_card = _merge_pair(existing_card, stats, content_hashes.get(card.get_config_name(stats), ""), repo_id)
    return existing_card


def _merge_pair(existing_card: str, stats: CorpusStats, content_hash: str, repo_id: str) -> str:
    header, body = split_card(existing_card)
    config_name = card.get_config_name(stats)
    sections = {section["name"]: section for section in _SECTION.finditer(body)}
    old_records = {name: _parse_record(section) for name, section in sections.items()}

    text = card.render_section(stats, repo_id)
    record: _SectionRecord = {
        "format": _FORMAT_VERSION,
        "langs": stats["langs"],
        "licenses": sorted({name for source in stats["sources"] for name in get_hub_license_ids(source["license"])}),
        "pairs": card.count_pairs(stats),
        "paragraphs": [_hash_paragraph(paragraph) for paragraph in _split_paragraphs(text)],
    }
    if other_licenses := {name for source in stats["sources"] for name in list_other_licenses(source["license"])}:
        record["other_licenses"] = sorted(other_licenses)
    record_json = json.dumps(record).replace(">", "\\u003e")  # a license name must not close the comment
    section = f"<!-- corpuskit {config_name} {record_json} -->\n\n{text}\n<!-- /corpuskit {config_name} -->"
    if old_section := sections.get(config_name):
        user_paragraphs = [
            paragraph
            for paragraph in _split_paragraphs(old_section["text"])
            if _hash_paragraph(paragraph) not in old_records[config_name]["paragraphs"]
        ]
        body = body[: old_section.start()] + "\n\n".join([section, *user_paragraphs]) + body[old_section.end() :]
    else:
        title = f"# {repo_id.partition('/')[2]}"
        body = f"{body.rstrip() or title}\n\n{section}\n"

    new_records = old_records | {config_name: record}
    _merge_search_metadata(header, old_records.values(), new_records.values())
    _merge_license_fields(header, _collect_other_licenses(old_records), _collect_other_licenses(new_records))
    _merge_configs(header, stats, content_hash)
    return card.join_card(header, body)


def read_other_licenses(card_text: str) -> dict[str, list[str]]:
    """Return, by config name, the licenses that the generated sections of `card_text` declare as `other`."""
    return _collect_other_licenses(
        {section["name"]: _parse_record(section) for section in _SECTION.finditer(card_text)}
    )


def split_card(text: str) -> tuple[YamlMapping, str]:
    """Split a card into its parsed YAML header and its Markdown body."""
    text = text.removeprefix("\ufeff").replace("\r\n", "\n")
    match = _HEADER.match(text)
    if match is None:
        return {}, text
    try:
        header = yaml.safe_load(match[1]) or {}
    except yaml.YAMLError:
        header = None
    if not isinstance(header, dict):
        raise CorpuskitError("the header of the repository's README.md is not valid YAML: fix it on the Hub first")
    return header, text[match.end() :]


def _parse_record(section: re.Match[str]) -> _SectionRecord:
    try:
        record = msgspec.json.decode(section["record"])
        if isinstance(version := record.get("format"), int) and version > _FORMAT_VERSION:
            raise CorpuskitError("the repository was written by a newer corpuskit: upgrade it")
        return msgspec.convert(record, _SectionRecord)
    except msgspec.DecodeError:
        raise CorpuskitError(
            f"the comment that opens {section['name']} in the repository's README.md is damaged: delete it"
        ) from None


def _merge_search_metadata(
    header: YamlMapping, old_records: Collection[_SectionRecord], new_records: Collection[_SectionRecord]
) -> None:
    """Replace the values of `header` that `old_records` generated, and keep those that the user added."""
    old_metadata = _aggregate_records(old_records) if old_records else {}
    for key, values in _aggregate_records(new_records).items():
        user_values = [value for value in _ensure_list(header.get(key)) if value not in old_metadata.get(key, [])]
        if key == "size_categories" and user_values:
            header[key] = user_values
        else:
            header[key] = user_values + [value for value in values if value not in user_values]


def _aggregate_records(records: Collection[_SectionRecord]) -> dict[str, list[str]]:
    languages = [code for record in records for code in record["langs"]]
    licenses = [name for record in records for name in record["licenses"]]
    return card.build_search_metadata(languages, licenses, sum(record["pairs"] for record in records))


def _collect_other_licenses(records: dict[str, _SectionRecord]) -> dict[str, list[str]]:
    return {
        name: record.get("other_licenses", [f"see the table of sources for {name} in README.md"])
        for name, record in records.items()
        if "other" in record["licenses"]
    }


def _merge_license_fields(
    header: YamlMapping, old_licenses: dict[str, list[str]], new_licenses: dict[str, list[str]]
) -> None:
    """Replace the generated `license_name` and `license_link`, and keep values that the user set."""
    old_fields, new_fields = (
        {"license_name": build_license_name(licenses), "license_link": LICENSE_NAME} if licenses else {}
        for licenses in (old_licenses, new_licenses)
    )
    for key in old_fields | new_fields:
        if header.get(key) in (None, old_fields.get(key)):
            if key in new_fields:
                header[key] = new_fields[key]
            else:
                header.pop(key, None)


def _merge_configs(header: YamlMapping, stats: CorpusStats, content_hash: str) -> None:
    name = card.get_config_name(stats)
    configs, dataset_infos = (_index_by_config_name(header.get(key)) for key in ("configs", "dataset_info"))
    was_default = configs.get(name, {}).get("default")
    configs[name] = card.build_config_entry(stats, name, content_hash) | ({"default": True} if was_default else {})
    dataset_infos[name] = card.build_features_entry(stats)
    # `load_dataset(repo_id)` must still return the config that it returned before this push.
    if "default" not in configs and not any(config.get("default") for config in configs.values()):
        next(iter(configs.values()))["default"] = True
    header["configs"], header["dataset_info"] = list(configs.values()), list(dataset_infos.values())


def _index_by_config_name(entries: Any) -> dict[str, YamlMapping]:
    named_entries = ({"config_name": "default"} | entry for entry in _ensure_list(entries) if isinstance(entry, dict))
    return {entry["config_name"]: entry for entry in named_entries}


def _ensure_list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [] if value is None else [value]


def _split_paragraphs(text: str) -> list[str]:
    return [paragraph for paragraph in text.strip("\n").split("\n\n") if paragraph.strip()]


def _hash_paragraph(paragraph: str) -> str:
    return hashlib.sha256(paragraph.strip().encode("utf-8")).hexdigest()[:8]
