"""`push-hub`, as a Python function."""

import logging
import re
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import get_args

from corpuskit.corpus.card import CARD_NAME, count_pairs, is_card_edited
from corpuskit.corpus.read import Corpus, is_dataset, open_corpora
from corpuskit.corpus.stats import read_dataset_stats
from corpuskit.errors import CorpuskitError
from corpuskit.hub.card_merge import merge_card
from corpuskit.hub.sharding import hash_configs, write_merged_shards
from corpuskit.hub.upload_plan import LicensePolicy, Policies, PrivateDataPolicy, plan_upload
from corpuskit.hub_timeouts import limit_hub_timeouts
lazy from corpuskit.hub.upload import upload_corpus

logger = logging.getLogger(__name__)

_MAX_SHARD_SIZE_MB = 20_000
_REPO_ID = re.compile(r"\w[\w.-]*/\w[\w.-]*", re.ASCII)


@dataclass(frozen=True)
class PushResult:
    """What `push_hub` uploaded or, in a dry run, would upload."""

    url: str | None  # of the repository; None in a dry run
    pair_count: int
    file_sizes: dict[str, int]  # bytes, by each shard's path in the repository
    card: str
    is_private: bool
    has_changed: bool  # whether a commit was created


def push_hub(
    corpus: str | Path,
    repo: str,
    *,
    public: bool = False,
    only_shareable: bool = False,
    i_hold_the_rights: bool = False,
    private_data: PrivateDataPolicy | None = None,
    shard_size_mb: float = 300,
    dry_run: bool = False,
) -> PushResult:
    """Publish the corpus directory `corpus` in the Hugging Face dataset repository `repo` (USER/NAME), as one commit.

    If `corpus` has several language pairs, each becomes a config, and all are checked before anything is sent.
    After an interruption, the same call resumes: shards that the Hub has received are not sent again.

    Args:
        public: Create a public repository, or allow a push to one. Pairs whose license is unknown or forbids sharing
            then raise CorpuskitError, unless one of the next two arguments is true.
        only_shareable: Leave those pairs out.
        i_hold_the_rights: Publish those pairs.
        private_data: What to do with email addresses, phone, payment card and bank account numbers, and keys:
            "refuse" the push, "mask" them on both sides, "drop" those pairs, "warn" and send them, or "allow" them
            unchecked. Default: "refuse" if `public`, or "warn".
        shard_size_mb: The approximate size of each uploaded file. It is raised if the files would exceed 50.
        dry_run: Build the shards and the card, without a token or network access.

    >>> push_hub("corpus", "my-name/film-subtitles", dry_run=True).pair_count
    """
    if not _REPO_ID.fullmatch(repo):
        raise CorpuskitError(f"the repository must be USER/NAME, not {repo!r}")
    if only_shareable and i_hold_the_rights:
        raise CorpuskitError("--only-shareable and --i-hold-the-rights are mutually exclusive")
    license_policy: LicensePolicy = (
        "drop" if only_shareable else "refuse" if public and not i_hold_the_rights else "allow"
    )
    private_data = private_data or ("refuse" if public else "warn")
    if private_data not in (choices := get_args(PrivateDataPolicy.__value__)):
        raise CorpuskitError(f"private_data must be one of {', '.join(choices)}, not {private_data!r}")
    if not 0 < shard_size_mb <= _MAX_SHARD_SIZE_MB:
        raise CorpuskitError(
            f"the shard size must be above 0 and at most {_MAX_SHARD_SIZE_MB:,} MB, not {shard_size_mb}"
        )
    corpora = open_corpora(corpus)
    plan = plan_upload(corpora, Policies(license_policy, private_data))
    if plan.restricted_count:
        logger.warning(
            "left out %s whose license is unknown or forbids sharing", _format_pair_count(plan.restricted_count)
        )
    if plan.private_count and private_data == "warn":
        logger.warning(
            "private data in %s is not masked, and stays in the repository's history: "
            "if the repository may become public, add --private-data mask or drop",
            _format_pair_count(plan.private_count),
        )
    elif plan.private_count:
        verb = "masked" if private_data == "mask" else "left out"
        logger.warning("%s %s with private data", verb, _format_pair_count(plan.private_count))

    with tempfile.TemporaryDirectory(prefix="corpuskit-") as temporary_directory:
        pending_shards = write_merged_shards(plan, int(shard_size_mb * 1e6), Path(temporary_directory))
        if dry_run:
            shards = []
            for shard in pending_shards:
                shard.local_path.unlink()
                shards.append(shard)
            url, is_private, has_changed = None, not public, False
            card = merge_card("", plan.all_stats, hash_configs(shards), repo)
        else:
            with limit_hub_timeouts():  # also covers the lazy import of huggingface_hub
                upload = upload_corpus(pending_shards, plan.all_stats, repo, public, Path(temporary_directory))
            url, is_private, has_changed = upload.url, upload.is_private, upload.has_changed
            shards, card = upload.shards, upload.card
    file_sizes = {shard.path_in_repo: shard.size for shard in shards}
    result = PushResult(url, sum(map(count_pairs, plan.all_stats)), file_sizes, card, is_private, has_changed)
    if _has_edited_card(Path(corpus), corpora):
        logger.warning("edits to the corpus's README.md are not uploaded: edit the card on the Hub, where they persist")
    if public and result.is_private:
        logger.warning(
            "the repository stays private: making it public in its settings also exposes all earlier commits"
        )
    return result


def _format_pair_count(count: int) -> str:
    return "1 pair" if count == 1 else f"{count:,} pairs"


def _has_edited_card(directory: Path, corpora: list[Corpus]) -> bool:
    if is_dataset(directory) and is_card_edited(directory / CARD_NAME, read_dataset_stats(directory)):
        return True
    return any(is_card_edited(corpus.directory / CARD_NAME, corpus.stats) for corpus in corpora)
