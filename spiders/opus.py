"""The spider for OPUS: sentence-aligned corpora, each a zip archive of two line-parallel files in Moses format."""

import re
from collections.abc import AsyncIterator
from dataclasses import dataclass
from functools import partial
from itertools import product
from typing import Any

from corpuskit.errors import InvalidFileError
from corpuskit.text.language_codes import LanguagePair
from spiders.arguments import decode_argument
from spiders.items import UNKNOWN_LICENSE, Download, FileMetadata
from spiders.partial_archive import PartialArchive
from spiders.responses import JsonObject, get_field
from spiders.service import CrawlTask, ServiceSpider
from spiders.stats import CorpusListing

# The API reports no licenses. These come from the corpora's own pages; --license covers the others.
_LICENSES = {
    "tatoeba": "cc-by-2.0-fr",
    "wikimatrix": "cc-by-sa-4.0",
    "wikimedia": "cc-by-sa-4.0",
    "ted2013": "cc-by-nc-nd-4.0",
    "ted2020": "cc-by-nc-nd-4.0",
    "neulab-tedtalks": "cc-by-nc-nd-4.0",
}
_DEFAULT_CITATION = "OPUS (Tiedemann, 2012)"
_CITATIONS = {"opensubtitles": "OPUS (Lison and Tiedemann, 2016), from www.opensubtitles.org"}
# OPUS keeps the language codes of each corpus's source, so one language has several.
_ALTERNATIVE_CODES = {
    "fa": ("pes",),
    "ms": ("zsm",),
    "no": ("nb",),
    "sw": ("swh",),
    "zh": ("zh_CN", "zh_cn", "zhs", "cmn"),
    "zh_CN": ("zhs",),
    "zh_TW": ("zht",),
}
_CORPORA_WITH_CANTONESE_ZH = frozenset({"ted2020", "neulab-tedtalks"})  # they have TED's codes


@dataclass(frozen=True)
class OpusCorpus:
    name: str
    version: str
    codes: tuple[str, str]  # OPUS's language codes, in the order of the archive name
    url: str
    pair_count: int | None
    kilobytes: float


class OpusSpider(ServiceSpider):
    name = "opus"
    default_base_url = "https://opus.nlpl.eu/opusapi"

    def __init__(self, langs: str | None = None, license: str = "", **arguments: Any) -> None:
        super().__init__(langs, **arguments)
        self.user_license = decode_argument(license)
        self.writes_files = bool(self.targets)
        # `self.langs` has `no` for both `nb` and `no`, which name different archives in some corpora.
        self._preferred_codes = set(re.split(r"[-,\s]", (langs or "").lower()))

    async def generate_output(self) -> AsyncIterator[object]:
        if self.targets:
            async for download in super().generate_output():
                yield download
            return
        try:
            for pair in self.language_pairs:
                corpora = await self._fetch_corpora(pair, "latest")
                self.stats.listing += [_create_listing(corpus, pair) for corpus in corpora.values()][: self.limit]
        except InvalidFileError as error:
            self.report_failure(self.base_url, str(error))
        for listing in self.stats.listing:
            yield listing

    async def discover_tasks(self) -> AsyncIterator[CrawlTask]:
        listings: dict[tuple[LanguagePair, str], dict[str, OpusCorpus]] = {}  # by pair and version
        for target, pair in product(self.targets, self.language_pairs):
            name, _, version = target.partition("@")
            if (pair, version) not in listings:
                listings[pair, version] = await self._fetch_corpora(pair, version or "latest")
            if corpus := listings[pair, version].get(name.casefold()):
                yield CrawlTask(f"{target} ({'-'.join(corpus.codes)})", partial(self._download_corpus, corpus))
            else:
                self.report_failure(target, f"OPUS has no such corpus for {pair}: omit the name to list them")

    async def _fetch_corpora(self, pair: LanguagePair, version: str) -> dict[str, OpusCorpus]:
        """Return one archive per corpus, by case-folded name, in descending order of pair count."""
        archives = []
        for codes in product(*map(_list_opus_codes, pair)):
            source, target = sorted(codes)
            query = {"source": source, "target": target, "preprocessing": "moses", "version": version}
            for item in get_field(await self.fetch_json(f"{self.base_url}/", query), "corpora", list):
                corpus = _parse_corpus(item)
                is_cantonese = "zh" in codes and corpus.name.casefold() in _CORPORA_WITH_CANTONESE_ZH
                if set(corpus.codes) == set(codes) and not is_cantonese:
                    archives.append(corpus)
        best_archives = {corpus.name.casefold(): corpus for corpus in sorted(archives, key=self._rank_archive)}
        return dict(sorted(best_archives.items(), key=lambda item: -(item[1].pair_count or 0)))

    def _rank_archive(self, corpus: OpusCorpus) -> tuple[bool, int, int]:
        """Prefer a non-empty archive, then one with the codes in --langs, then the largest."""
        preferred_code_count = sum(code.lower() in self._preferred_codes for code in corpus.codes)
        return bool(corpus.pair_count), preferred_code_count, corpus.pair_count or 0

    async def _download_corpus(self, corpus: OpusCorpus) -> AsyncIterator[Download]:
        pair = "-".join(corpus.codes)
        work = f"opus:{corpus.name}:{corpus.version}:{pair}"
        license = _LICENSES.get(corpus.name.casefold(), self.user_license)
        if self.reuse_file(work, license):
            return
        archive = PartialArchive(self.store.state_directory, work)
        await self.fetch_response(corpus.url, meta=archive.get_request_meta())
        metadata = FileMetadata(
            key=work,
            path_segments=(corpus.name, corpus.version, f"{pair}.txt.zip"),
            url=corpus.url,
            license=license or UNKNOWN_LICENSE,
            work=work,
            attribution=f"{corpus.name} {corpus.version}, {_CITATIONS.get(corpus.name.casefold(), _DEFAULT_CITATION)}",
        )
        yield Download(metadata, archive.verify_file())


def _list_opus_codes(language: str) -> list[str]:
    """Return every code under which OPUS files `language`. Regions occur in both cases: `pt_BR` and `pt_br`."""
    return list(dict.fromkeys([language, language.lower(), *_ALTERNATIVE_CODES.get(language, ())]))


def _parse_corpus(item: JsonObject) -> OpusCorpus:
    return OpusCorpus(
        name=get_field(item, "corpus", str),
        version=get_field(item, "version", str),
        codes=(get_field(item, "source", str), get_field(item, "target", str)),
        url=get_field(item, "url", str),
        pair_count=get_field(item, "alignment_pairs", int, None),  # an unknown count is ""
        kilobytes=get_field(item, "size", (int, float), 0),
    )


def _create_listing(corpus: OpusCorpus, pair: LanguagePair) -> CorpusListing:
    license = _LICENSES.get(corpus.name.casefold(), UNKNOWN_LICENSE)
    megabytes = round(corpus.kilobytes / 1024, 1)
    return CorpusListing(corpus.name, corpus.version, corpus.pair_count, megabytes, license, str(pair))
