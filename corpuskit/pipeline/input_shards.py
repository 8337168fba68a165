"""The step that reads all inputs of `clean` into shards, each with its initial split and whether to filter it."""

import re
from collections import Counter
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path, PurePath

import polars as pl

from corpuskit.corpus.schema import DocumentKind, RejectedFile
from corpuskit.corpus.shards import HELD_OUT_SPLITS, TRAIN
from corpuskit.errors import CorpuskitError, InvalidFileError
from corpuskit.inputs.bitext import INPUT_SPLIT_COLUMN, Bitext, find_bitexts
from corpuskit.inputs.discovery import DiscoveredFiles, discover_bitext_files
from corpuskit.inputs.files import InputFile
from corpuskit.inputs.readers.base import ColumnNames
from corpuskit.pipeline.aligning import AlignmentOptions, align_subtitles
from corpuskit.pipeline.bitexts import read_bitexts
from corpuskit.pipeline.cache import StepCache
from corpuskit.pipeline.config import CleanConfig
from corpuskit.pipeline.documents import align_documents
from corpuskit.pipeline.ingestion import IngestionResult, RawShard
from corpuskit.pipeline.script_conversion import convert_shards, strip_chinese_region
from corpuskit.pipeline.splitting import STATED_SPLIT, InitialSplit
from corpuskit.pipeline.stored_corpora import StoredFile, partition_stored_files, read_stored_files
from corpuskit.pipeline.tracks import TrackOptions
from corpuskit.testsets.loading import derive_set_name, read_test_set
from corpuskit.testsets.overlap import OverlapIndex
from corpuskit.testsets.split_names import NamedInput, find_held_out_directories, find_held_out_inputs
from corpuskit.text.language_codes import LanguagePair, find_language_code, get_base_language

# A file with one of these reasons was expected to produce pairs, so they explain an empty result best, in this order.
_INFORMATIVE_REASONS = (
    "missing_extra",
    "no_text_layer",
    "unequal_lines",
    "mismatch",
    "untranslated",
    "unreadable",
    "other_language",
    "no_partner",
)
_RETRIED_REASONS = ("no_partner", "mismatch")  # such a file may pair with one of a later generation
_MIN_EVAL_OVERLAP = 0.9  # the fraction of a file's pairs from which it counts as one of the `--eval` sets
_MAX_LISTED_FILES = 5


class MissingLexiconError(CorpuskitError):
    """The `lexicon` inputs have no pairs in the requested languages."""


@dataclass(frozen=True)
class InputShards:
    ingestion: IngestionResult  # earlier and stored pairs come first, so that deduplication keeps them
    generations: list[list[RawShard]]  # the shards of each generation that has any
    initial_splits: list[InitialSplit]  # one per shard
    stored_shards: list[RawShard]
    passed_shards: list[RawShard]  # stored shards that are not scored again
    test_set_names: list[str]  # sets that the pairs are checked against, other than those of `--eval`
    notes: list[str]


@dataclass(frozen=True)
class InputReader:
    langs: LanguagePair
    config: CleanConfig
    pins: Mapping[str, str]
    auxiliary_shards: list[RawShard]
    eval_index: OverlapIndex
    cache: StepCache
    options: TrackOptions

    def read_shards(self, files: DiscoveredFiles) -> InputShards:
        config, langs, files = self.config, self._input_langs, self._reject_other_pairs(files)
        stored_files, bitext_files = partition_stored_files(files.bitexts, langs)
        held_out_bitexts = (
            {} if config.score_only else _find_held_out_bitexts(bitext_files, langs, config.columns, self.eval_index)
        )
        held_out_files = {file for bitexts in held_out_bitexts.values() for bitext in bitexts for file in bitext.files}
        other_files = replace(files, bitexts=[file for file in bitext_files if file not in held_out_files])

        ingestion, generations = IngestionResult(rejected=files.rejected), []
        origins: dict[RawShard, StoredFile] = {}
        named_splits: dict[RawShard, str] = {}
        for generation in range(max(self.options.generations.values(), default=0) + 1):
            shard_count = len(ingestion.shards)
            new_files = [stored for stored in stored_files if self._get_generation(stored.file) == generation]
            stored, new_origins = read_stored_files(new_files, langs, config.chinese_script, self.cache)
            origins |= new_origins
            ingestion += stored
            ingestion += self._ingest_generation(other_files, generation, ingestion)
            for split, bitexts in held_out_bitexts.items():
                result = self._read_held_out_bitexts(bitexts, generation)
                named_splits |= dict.fromkeys(result.shards, split)
                ingestion += result
            if shards := ingestion.shards[shard_count:]:
                generations.append(shards)
        require_pairs(ingestion, self.langs)

        initial_splits = _assign_stored_splits(origins, langs, config)
        passed_shards = [shard for shard in origins if initial_splits[shard].is_exempt and not config.keep_scores]
        initial_splits |= {shard: InitialSplit(split, is_exempt=True) for shard, split in named_splits.items()}
        stated_splits = {shard: _list_stated_splits(shard) for shard in ingestion.shards if shard not in initial_splits}
        test_set_names, notes = _list_inherited_test_sets(ingestion.shards, origins, named_splits), []
        splits = {initial.split for initial in initial_splits.values()}.union(*stated_splits.values())
        if splits <= set(HELD_OUT_SPLITS):  # held-out sets without other input are the training data
            initial_splits = {shard: replace(initial_splits[shard], split=None) for shard in origins}
        else:
            for split, bitexts in held_out_bitexts.items():
                if names := [name for bitext in bitexts if (name := bitext.files[0].document) in ingestion.used]:
                    notes.append(_describe_held_out_files(names, split))
                    test_set_names += [derive_set_name(name, langs) for name in names]
            if any(not values.isdisjoint(HELD_OUT_SPLITS) for values in stated_splits.values()):
                table_shards = [shard for shard, values in stated_splits.items() if values != {None}]
                initial_splits |= dict.fromkeys(table_shards, InitialSplit(has_split_column=True))
                notes.append("A table's split column held out rows, whose overlap was removed from train.")
        if exempt_count := sum(shard.row_count for shard in origins if initial_splits[shard].is_exempt):
            notes.append(f"{exempt_count:,} pairs of a stored corpus were not filtered again; use --refilter to do so.")
        aligned_splits = {} if config.score_only else _find_held_out_aligned_files(files, ingestion, langs)
        for split in HELD_OUT_SPLITS:
            if names := [name for name, value in aligned_splits.items() if value == split]:
                notes.append(_describe_held_out_files(names, split))
        default_split = InitialSplit(by_document=aligned_splits, exempts_documents=False)
        shard_splits = [initial_splits.get(shard, default_split) for shard in ingestion.shards]
        return InputShards(ingestion, generations, shard_splits, list(origins), passed_shards, test_set_names, notes)

    @property
    def _input_langs(self) -> LanguagePair:
        return strip_chinese_region(self.langs, self.config.chinese_script)

    def _reject_other_pairs(self, files: DiscoveredFiles) -> DiscoveredFiles:
        """Reject a file such as news.en-vi.tsv, whose columns may have no names, for the other pairs of the run."""
        bitexts, rejected = [], list(files.rejected)
        for file in files.bitexts:
            named = [langs for langs in self.options.language_pairs if _names_language_pair(file.name, langs)]
            if named and self._input_langs not in named:
                rejected.append(RejectedFile(file.document, "other_language", f"its name says {named[0]}"))
            else:
                bitexts.append(file)
        return replace(files, bitexts=bitexts, rejected=rejected)

    def _get_generation(self, *files: InputFile) -> int:
        return max(map(self.options.get_generation, files))

    def _ingest_generation(self, files: DiscoveredFiles, generation: int, earlier: IngestionResult) -> IngestionResult:
        unpaired = {file.document for file in earlier.rejected if file.reason in _RETRIED_REASONS}

        def select_files(candidates: list[InputFile], is_retried: Callable[[InputFile], bool]) -> list[InputFile]:
            known = [file for file in candidates if self._get_generation(file) <= generation]
            new = {file for file in known if self._get_generation(file) == generation}
            return [file for file in known if file in new or is_retried(file)] if new else []

        selected = DiscoveredFiles(
            # A new subtitle file can be a second translation of one that is already used.
            subtitles=select_files(files.subtitles, lambda file: True),
            documents=select_files(files.documents, lambda file: file.document in unpaired),
            bitexts=select_files(files.bitexts, lambda file: file.document in unpaired),
        )
        generations = self.options.generations
        pins = {source: target for source, target in self.pins.items() if generations.get(source, 0) <= generation}
        auxiliary_shards = self.auxiliary_shards + earlier.shards
        arguments = self._input_langs, pins, auxiliary_shards, self.cache, self.config.columns, self.options
        alignment = AlignmentOptions(self.config.segmentation, self.config.embeddings, self.config.semantic)
        return self._convert_script(ingest_files(selected, *arguments, alignment))

    def _read_held_out_bitexts(self, bitexts: list[Bitext], generation: int) -> IngestionResult:
        files = [
            file for bitext in bitexts if self._get_generation(*bitext.files) == generation for file in bitext.files
        ]
        return self._convert_script(read_bitexts(files, self._input_langs, self.cache, columns=self.config.columns))

    def _convert_script(self, ingestion: IngestionResult) -> IngestionResult:
        shards = convert_shards(ingestion.shards, self.langs, self.config.chinese_script, self.cache)
        return replace(ingestion, shards=shards)


def ingest_files(
    files: DiscoveredFiles,
    langs: LanguagePair,
    pins: Mapping[str, str],
    auxiliary_shards: list[RawShard],
    cache: StepCache,
    columns: ColumnNames | None = None,
    options: TrackOptions | None = None,
    alignment: AlignmentOptions | None = None,
) -> IngestionResult:
    """Read the bitexts, and align the subtitles and the documents."""
    bitexts = read_bitexts(files.bitexts, langs, cache, columns=columns)
    # The bitext input also trains the aligner's lexicon.
    auxiliary_shards, alignment = bitexts.shards + auxiliary_shards, alignment or AlignmentOptions()
    document_names = {file.document for file in files.documents}
    document_pins = {source: target for source, target in pins.items() if source in document_names}
    subtitle_pins = {source: target for source, target in pins.items() if source not in document_names}
    subtitles = align_subtitles(files.subtitles, langs, subtitle_pins, auxiliary_shards, cache, options, alignment)
    documents = align_documents(files.documents, langs, document_pins, auxiliary_shards, alignment, cache, options)
    return IngestionResult(rejected=files.rejected) + subtitles + documents + bitexts


def require_pairs(ingestion: IngestionResult, langs: LanguagePair) -> None:
    if not ingestion.shards:
        raise CorpuskitError(f"found no {langs} pairs: {_describe_likely_cause(ingestion.rejected)}")


def read_auxiliary_shards(paths: Sequence[Path], langs: LanguagePair, cache: StepCache) -> list[RawShard]:
    """Read the `lexicon` inputs, whose pairs train the models and never enter the output."""
    if not paths:
        return []
    files = discover_bitext_files(paths)
    ingestion = read_bitexts(files.bitexts, langs, cache)
    if not ingestion.shards:
        cause = (
            "these are subtitles: clean them first"
            if files.subtitles
            else _describe_likely_cause(ingestion.rejected + files.rejected)
        )
        raise MissingLexiconError(f"--lexicon requires a corpus or line-parallel text in {langs}, but {cause}")
    return ingestion.shards


def _names_language_pair(file_name: str, langs: LanguagePair) -> bool:
    """Whether `file_name` has the two codes side by side, and no third language, as news.en-vi-ja.tsv does."""
    words = re.findall(r"[^\W_]+", file_name.lower().rpartition(".")[0])
    indexes = [index for index, word in enumerate(words) if len(word) == 2 and find_language_code(word)]
    is_pair = len(indexes) == 2 and indexes[1] - indexes[0] == 1
    return is_pair and {words[index] for index in indexes} == set(map(get_base_language, langs))


def _list_stated_splits(shard: RawShard) -> set[str | None]:
    """Return the splits that the `split` column of a table gives the rows of `shard`. None stands for no split."""
    rows = pl.scan_parquet(shard.path, glob=False)
    if INPUT_SPLIT_COLUMN not in rows.collect_schema():
        return {None}
    return set(rows.select(INPUT_SPLIT_COLUMN).unique().select(STATED_SPLIT).collect().to_series())


def _find_held_out_bitexts(
    files: list[InputFile], langs: LanguagePair, columns: ColumnNames | None, eval_index: OverlapIndex
) -> dict[str, list[Bitext]]:
    """Group the bitexts that are named like held-out sets by split, except for those that `--eval` removes."""
    named_inputs = (NamedInput(file.document, file.path / (file.member or "")) for file in files)
    if not (splits := find_held_out_inputs(named_inputs, langs)):
        return {}
    held_out: dict[str, list[Bitext]] = {}
    for bitext in find_bitexts(files, langs, columns)[0]:
        if (split := splits.get(bitext.files[0].document)) and not _is_eval_set(bitext, eval_index):
            held_out.setdefault(split, []).append(bitext)
    return held_out


def _find_held_out_aligned_files(
    files: DiscoveredFiles, ingestion: IngestionResult, langs: LanguagePair
) -> dict[str, str]:
    """Return the split of each aligned source file in a directory such as `test`, unless all are held out."""
    named_inputs = (
        NamedInput(file.document, file.path / (file.member or ""))
        for file in (*files.subtitles, *files.documents, *files.bitexts)
    )
    splits = find_held_out_directories(named_inputs, langs)
    documents = [record["document"] for record in ingestion.documents if record["document"] in splits]
    return {name: splits[name] for name in documents} if set(ingestion.used) - splits.keys() else {}


def _is_eval_set(bitext: Bitext, eval_index: OverlapIndex) -> bool:
    if not eval_index.test_sets:
        return False
    try:
        test_set = read_test_set(bitext)
    except InvalidFileError:
        return False  # it is rejected when it is read as an input
    matches = eval_index.find_matches(pl.DataFrame({"source": test_set.source, "target": test_set.target}))
    return matches["line"].count() >= _MIN_EVAL_OVERLAP * len(matches)


def _assign_stored_splits(
    origins: Mapping[RawShard, StoredFile], langs: LanguagePair, config: CleanConfig
) -> dict[RawShard, InitialSplit]:
    """A corpus without held-out splits is free to be sampled. One from `--score-only` has not been cleaned yet."""
    uncleaned_shards = [shard for shard, stored in origins.items() if stored.corpus.stats["settings"].get("score_only")]
    document_splits = {} if config.score_only else _find_held_out_documents(uncleaned_shards, langs)
    return {
        shard: InitialSplit(
            split=stored.split if stored.corpus.shards.keys() != {TRAIN} else None,
            by_document=document_splits if shard in uncleaned_shards else {},
            is_exempt=shard not in uncleaned_shards and not config.refilters_stored_pairs,
        )
        for shard, stored in origins.items()
    }


def _find_held_out_documents(shards: Sequence[RawShard], langs: LanguagePair) -> dict[str, str]:
    """Apply the rule for file names to the `document` column, unless it would hold out every pair."""
    if not shards:
        return {}
    documents = pl.scan_parquet([shard.path for shard in shards], glob=False).select("document", "kind").unique()
    kinds = dict(documents.collect().iter_rows())
    named_inputs = (NamedInput(name, PurePath(name)) for name, kind in kinds.items() if kind != DocumentKind.SUBTITLES)
    splits = find_held_out_inputs(named_inputs, langs)
    return splits if len(splits) < len(kinds) else {}


def _list_inherited_test_sets(
    shards: Sequence[RawShard], origins: Mapping[RawShard, StoredFile], ignored_shards: Collection[RawShard]
) -> list[str]:
    """Return the sets that every shard was checked against when it was stored."""
    names = [
        origins[shard].corpus.stats["test_sets"] if shard in origins else []
        for shard in shards
        if shard not in ignored_shards
    ]
    return [name for name in names[0] if all(name in other for other in names)] if names else []


def _describe_held_out_files(names: list[str], split: str) -> str:
    overflow = f" and {len(names) - _MAX_LISTED_FILES:,} more" if len(names) > _MAX_LISTED_FILES else ""
    return (
        f"{', '.join(names[:_MAX_LISTED_FILES])}{overflow}: held out by name as the {split} split, "
        "whose overlap was removed from train. Rename a file to train on it."
    )


def _describe_likely_cause(rejected: list[RejectedFile]) -> str:
    if not rejected:
        return "the input contains no files"
    counts = Counter(file.reason for file in rejected)
    reason = next((reason for reason in _INFORMATIVE_REASONS if reason in counts), counts.most_common(1)[0][0])
    example = next(file for file in rejected if file.reason == reason)
    summary = ", ".join(f"{count:,} {reason}" for reason, count in counts.most_common())
    return f"{example.document}: {example.detail} (files rejected: {summary})"
