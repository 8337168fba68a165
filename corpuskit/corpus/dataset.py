"""The root files of a dataset, which has a corpus directory for each of several language pairs."""

import hashlib
from collections.abc import Sequence
from pathlib import Path

import jinja2

from corpuskit.corpus.card import CARD_NAME, preserve_edited_card, render_dataset_card
from corpuskit.corpus.read import Corpus, open_corpora, open_corpus
from corpuskit.corpus.schema import FORMAT_VERSION, SPLITS
from corpuskit.corpus.stats import DATASET_FORMAT_NAME, DatasetStats, read_dataset_stats, write_stats
from corpuskit.filesystem import replace_atomically

_TEMPLATE_DIRECTORY = Path(__file__).with_name("templates")


def write_dataset_files(directory: Path, config_names: Sequence[str] | None = None) -> None:
    """Write the card, the overview page and `stats.json` in `directory`, from the corpora named `config_names`.

    Without `config_names`, `directory` is an existing dataset whose corpora have changed.
    """
    if config_names is None:
        corpora = open_corpora(directory)
    else:
        corpora = [open_corpus(directory / name) for name in config_names]
    card = render_dataset_card([corpus.stats for corpus in corpora]).encode()
    if config_names is None:
        preserve_edited_card(directory, read_dataset_stats(directory), new_card=card)
    with replace_atomically(directory / CARD_NAME) as temporary_path:
        temporary_path.write_bytes(card)
    (directory / "report.html").write_text(_render_overview(corpora), encoding="utf-8", errors="replace", newline="\n")
    stats = DatasetStats(
        format=DATASET_FORMAT_NAME,
        format_version=FORMAT_VERSION,
        configs=[corpus.directory.name for corpus in corpora],
        card_sha256=hashlib.sha256(card).hexdigest(),
    )
    write_stats(directory, stats)


def _render_overview(corpora: Sequence[Corpus]) -> str:
    environment = jinja2.Environment(autoescape=True, trim_blocks=True, lstrip_blocks=True)
    environment.filters["format_count"] = "{:,}".format
    template = environment.from_string((_TEMPLATE_DIRECTORY / "overview.html").read_text(encoding="utf-8"))
    return template.render(
        corpora=corpora,
        splits=[split for split in SPLITS if any(split in corpus.stats["splits"] for corpus in corpora)],
        reasons=list(dict.fromkeys(reason for corpus in corpora for reason in corpus.stats["pairs"]["rejected"])),
        style=(_TEMPLATE_DIRECTORY / "report.css").read_text(encoding="utf-8"),
    )
