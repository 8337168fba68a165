"""A source's training pairs, tokenized like the references and decontaminated against every evaluation set."""

import logging
import shutil
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path

import msgspec
import polars as pl

from corpuskit.benchmark.data.evaluation_sets import EvaluationSet
from corpuskit.benchmark.data.sources import DataSource
from corpuskit.benchmark.data.text_format import TextFormat, is_truecased, uppercase_first_letter
from corpuskit.benchmark.results import PairCounts
from corpuskit.corpus.shards import IS_KEPT, ScoredShard
from corpuskit.errors import CorpuskitError, InvalidFileError
from corpuskit.filesystem import replace_atomically
from corpuskit.inputs.bitext import Bitext
from corpuskit.inputs.lines import rebatch_frames
from corpuskit.inputs.readers.base import ReadOptions
from corpuskit.source_hash import hash_package_source
from corpuskit.text.detokenization import is_tokenized
from corpuskit.text.language_codes import LanguagePair
from nmt_baselines.records import TextFormatRecord
from nmt_baselines.storage import compute_fingerprint, read_json, write_json
lazy from corpuskit.testsets.decontamination import mark_contaminated_pairs  # numba is slow to import
lazy from corpuskit.testsets.overlap import OverlapIndex

_SHARD_ROWS = 50_000
_MAX_LINE_LENGTH = 5000  # characters; far above the subword limit of any training config
_SUMMARY_FILE = "summary.json"
_SIDES = ("source", "target")

logger = logging.getLogger(__name__)


class TrainingTextSummary(PairCounts):
    """The content of `summary.json`."""

    unreadable: list[str]  # an error message per skipped file
    forms: dict[str, TextFormatRecord]  # by language


@dataclass(frozen=True)
class TrainingText:
    directory: Path  # named after the cache key
    summary: TrainingTextSummary

    @property
    def token_count(self) -> int:
        """The number of tokens on the longer side."""
        return max(self.summary["words"].values())

    def read_shards(self) -> Iterator[pl.DataFrame]:
        """Yield frames with one column of space-separated tokens per language."""
        return (pl.read_parquet(path, glob=False) for path in sorted(self.directory.glob("tokens-*.parquet")))


def prepare_training_text(
    source: DataSource, evaluation_sets: Sequence[EvaluationSet], langs: LanguagePair, cache_directory: Path
) -> TrainingText:
    """Return the training text of `source`, cached under a hash of the data, the sets and the package's code."""
    test_sets = [(asdict(each.to_test_set(langs)), each.is_decontaminated) for each in evaluation_sets]
    cache_key = compute_fingerprint(hash_package_source(), source.list_training_stamps(), test_sets, langs)
    directory = cache_directory / f"text-{cache_key}"
    if not (directory / _SUMMARY_FILE).exists():
        logger.info("%s: reading, tokenizing and decontaminating", source.name)
        shutil.rmtree(directory, ignore_errors=True)
        with replace_atomically(directory) as temporary_directory:
            summary = _write_training_text(source, evaluation_sets, langs, temporary_directory)
            write_json(temporary_directory / _SUMMARY_FILE, summary, indent=1)
    return TrainingText(directory, msgspec.convert(read_json(directory / _SUMMARY_FILE), TrainingTextSummary))


def _write_training_text(
    source: DataSource, evaluation_sets: Sequence[EvaluationSet], langs: LanguagePair, directory: Path
) -> TrainingTextSummary:
    validation_set = evaluation_sets[0]
    # Moses cannot reproduce a custom tokenization, so tokenized training text is then assumed to match the references.
    keep_tokenization = any(
        validation_set.formats[language].has_custom_tokenization(validation_set.lines[language]) for language in langs
    )
    reference_formats = [_get_reference_format(evaluation_sets, language) for language in langs]
    scratch_directory = directory / "scratch"
    scratch_directory.mkdir(parents=True)
    shards, read_errors = _write_raw_shards(source, keep_tokenization, scratch_directory)
    if not shards:
        raise CorpuskitError(f"{source.name} has no readable training text: {read_errors[0]}")

    read_count = kept_count = 0
    overlap_counts = Counter({evaluation_set.name: 0 for evaluation_set in evaluation_sets})
    word_counts: Counter[str] = Counter()
    formats: dict[str, TextFormat] = {}
    decontaminated_shards = _decontaminate_shards(shards, evaluation_sets, langs, scratch_directory)
    for shard_index, (pairs, removed_counts) in enumerate(decontaminated_shards):
        tokens = _tokenize_pairs(pairs, reference_formats, keep_tokenization)
        overlap_counts.update(removed_counts)
        read_count += len(pairs) + removed_counts.total()
        kept_count += len(tokens)
        if tokens.is_empty():
            continue
        tokens.write_parquet(directory / f"tokens-{shard_index:06}.parquet")
        for language, reference_format in zip(langs, reference_formats, strict=True):
            word_counts[language] += int(tokens[language].str.count_matches(" ", literal=True).sum()) + len(tokens)
            if language not in formats:
                truecased = is_truecased(tokens[language], language)
                formats[language] = TextFormat(language, truecased=truecased, tones=reference_format.tones)
    shutil.rmtree(scratch_directory)
    if not kept_count:
        raise CorpuskitError(
            f"{source.name} has no training pair left: of {read_count:,}, {overlap_counts.total():,} overlap "
            "the validation and test sets, and the rest are empty or too long"
        )
    return TrainingTextSummary(
        pairs_read=read_count,
        overlap_removed=dict(overlap_counts),
        empty_or_overlong=read_count - kept_count - overlap_counts.total(),
        pairs=kept_count,
        words=dict(word_counts),
        unreadable=read_errors,
        forms=msgspec.to_builtins(formats),
    )


def _get_reference_format(evaluation_sets: Sequence[EvaluationSet], language: str) -> TextFormat:
    """Return the validation set's format, with the tone style of the first set that has one."""
    formats = [evaluation_set.formats[language] for evaluation_set in evaluation_sets]
    return replace(formats[0], tones=next((text_format.tones for text_format in formats if text_format.tones), None))


def _decontaminate_shards(
    shards: list[ScoredShard], evaluation_sets: Sequence[EvaluationSet], langs: LanguagePair, scratch_directory: Path
) -> Iterator[tuple[pl.DataFrame, Counter[str]]]:
    """Yield the remaining pairs of each shard, and the number of pairs removed per evaluation set."""
    evaluation_sets = [each for each in evaluation_sets if each.is_decontaminated]
    provided_index = OverlapIndex([each.to_test_set(langs) for each in evaluation_sets if not each.is_sampled])
    # Pairs sampled from a film would mark the whole film as contaminated, so they remove single pairs only.
    sampled_index = OverlapIndex([each.to_test_set(langs) for each in evaluation_sets if each.is_sampled])
    for shard in mark_contaminated_pairs(shards, provided_index, map, scratch_directory):
        pairs = shard.read_columns(*_SIDES)
        removed_counts = Counter(pairs.filter(~IS_KEPT)["test_set"] if provided_index.test_sets else ())
        pairs = pairs.filter(IS_KEPT)
        if sampled_index.test_sets:
            matched_sets = sampled_index.find_matches(pairs)["test_set"]
            removed_counts.update(matched_sets.drop_nulls())
            pairs = pairs.filter(matched_sets.is_null())
        yield pairs, removed_counts


def _tokenize_pairs(pairs: pl.DataFrame, reference_formats: list[TextFormat], keep_tokenization: bool) -> pl.DataFrame:
    """Return a column of tokens per language, without the pairs that have an empty or overlong side."""
    pairs = pairs.filter(*(pl.col(side).str.len_chars() <= _MAX_LINE_LENGTH for side in _SIDES))
    columns = []
    for side, reference_format in zip(_SIDES, reference_formats, strict=True):
        text = pairs[side].rename(reference_format.language)
        tokens = replace(reference_format, tokenised=keep_tokenization and is_tokenized(text)).to_tokens(text)
        needs_recasing = not reference_format.truecased and is_truecased(tokens, reference_format.language)
        columns.append(uppercase_first_letter(tokens) if needs_recasing else tokens)
    return pl.DataFrame(columns).filter(pl.all_horizontal(pl.all() != ""))


def _write_raw_shards(
    source: DataSource, keep_tokenization: bool, directory: Path
) -> tuple[list[ScoredShard], list[str]]:
    """Return the shards, and an error message for each unreadable file. Such a file contributes no shard."""
    shards: list[ScoredShard] = []
    read_errors = []
    for bitext in source.training_bitexts:
        first_shard_index = len(shards)
        try:
            for batch in _read_batches(bitext, keep_tokenization):
                path = directory / f"{len(shards)}.parquet"
                batch.select(*_SIDES, "document", "kind", reason=pl.lit(None, pl.String)).write_parquet(path)
                shards.append(ScoredShard(path, path))
        except InvalidFileError as error:
            del shards[first_shard_index:]
            read_errors.append(f"{bitext.files[0].document}: {error}")
    return shards, read_errors


def _read_batches(bitext: Bitext, keep_tokenization: bool) -> Iterator[pl.DataFrame]:
    """Yield the batches of `bitext`. With `keep_tokenization`, their text is verbatim instead of detokenized."""
    batches = bitext.read_batches(_SHARD_ROWS)
    if not keep_tokenization:
        return batches
    # A malformed record becomes a row without a target, as in `read_batches`, which logs it.
    options = ReadOptions(on_malformed_record=lambda position, description: None)
    verbatim_batches = rebatch_frames(bitext.reader(bitext.files, bitext.langs, options), _SHARD_ROWS)
    return (
        batch.with_columns(verbatim[side].fill_null("") for side in _SIDES)
        for batch, verbatim in zip(batches, verbatim_batches, strict=True)
    )
