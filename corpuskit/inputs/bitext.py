"""A bitext in any registered format, read as batches of sentence pairs."""

import logging
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, field

import numpy as np
import polars as pl

from corpuskit.corpus.document_kind import add_kind_column
from corpuskit.corpus.provenance import sanitize_provenance
from corpuskit.corpus.schema import PAIR_COLUMNS, RejectedFile
from corpuskit.errors import InvalidFileError
from corpuskit.inputs.files import InputFile, join_licenses
from corpuskit.inputs.formats import detect_bitext_format, get_format_by_suffix
from corpuskit.inputs.lines import read_text_blocks, rebatch_frames
from corpuskit.inputs.readers.base import BitextReader, ColumnNames, ReadOptions
from corpuskit.inputs.readers.delimited import TSV, is_table
from corpuskit.inputs.readers.moses import MOSES
from corpuskit.inputs.serialization_artifacts import remove_serialization_artifacts
from corpuskit.inputs.sides import IDS_SUFFIX, find_side_language, pair_sides
from corpuskit.text.detokenization import detokenize_text, find_tokenized_groups, has_split_punctuation, is_untokenized
from corpuskit.text.language_codes import LanguagePair, is_same_language
from corpuskit.text.rows import broadcast_to_rows, count_by_group

INPUT_SPLIT_COLUMN = "input_split"

# Tokenization is detected per window, because corpora are often concatenated. The window size is constant, so that
# the output does not depend on the caller's batch size.
WINDOW_ROWS = 20_000
_SAMPLE_ROWS = 1000
_MIN_TOKENIZED_FRACTION = 0.05
_MIN_TOKENIZED_ROWS = 10
_MAX_UNCONDITIONAL_MALFORMED = 1000

_logger = logging.getLogger(__name__)


@dataclass
class ReadReport:
    """The events of reading one bitext that the user must be told."""

    columns: list[ColumnNames] = field(default_factory=list)  # the selected columns of each table or sheet
    skipped_sheets: list[str] = field(default_factory=list)
    malformed_count: int = 0
    first_malformed: str = ""

    def add_malformed_record(self, position: int, description: str) -> None:
        """Count a record. Raise InvalidFileError if most records are malformed, which indicates another format."""
        self.malformed_count += 1
        self.first_malformed = self.first_malformed or description
        if self.malformed_count >= max(_MAX_UNCONDITIONAL_MALFORMED, position / 2):
            raise InvalidFileError(f"most records are malformed: {self.first_malformed}")

    def describe_skipped_content(self, document: str) -> list[str]:
        """Return a sentence for each kind of content that was skipped in `document`."""
        notes = [f"{document}: skipped sheet {description}." for description in self.skipped_sheets]
        if count := self.malformed_count:
            records = "1 malformed record:" if count == 1 else f"{count:,} malformed records, the first because"
            notes.append(f"{document}: skipped {records} {self.first_malformed}.")
        return notes


@dataclass(frozen=True)
class Bitext:
    """The files of one bitext, and the reader of their format."""

    files: tuple[InputFile, ...]  # one table, or (source, target), or (source, target, OPUS `.ids`)
    langs: LanguagePair
    # Yields the decoded text without any repair. The other fields determine it, and a cache key must have no address.
    reader: BitextReader = field(repr=False)
    columns: ColumnNames | None = None  # the user's selection

    def read_batches(self, row_count: int, report: ReadReport | None = None) -> Iterator[pl.DataFrame]:
        """Yield unquoted and detokenized frames of `row_count` rows, with PAIR_COLUMNS and `kind`.

        The `split` column of a table is added as INPUT_SPLIT_COLUMN.
        A malformed record becomes a row without a target, and is added to `report`, or else logged.
        InvalidFileError can be raised after some batches were yielded. The caller must then discard them.
        """
        events = report or ReadReport()
        yield from rebatch_frames(normalize_windows(self.read_windows(events), [self]), row_count)
        for note in [] if report else events.describe_skipped_content(self.files[0].document):
            _logger.warning("%s", note)

    def read_windows(self, report: ReadReport) -> Iterator[pl.DataFrame]:
        """Yield the reader's rows in frames of constant size, for `normalize_windows`."""
        options = ReadOptions(
            self.columns, report.columns.append, report.skipped_sheets.append, report.add_malformed_record
        )
        row_count = 0
        for window in rebatch_frames(self.reader(self.files, self.langs, options), WINDOW_ROWS):
            row_count += len(window)
            yield window
        if not row_count:
            raise InvalidFileError("contains no sentence pairs", "empty")
        if row_count == report.malformed_count:
            raise InvalidFileError(f"all records are malformed: {report.first_malformed}")


def normalize_windows(
    windows: Iterable[pl.DataFrame], bitexts: Sequence[Bitext], groups: np.ndarray | None = None
) -> Iterator[pl.DataFrame]:
    """Convert the `windows` of one bitext to the frames that `Bitext.read_batches` describes.

    With `groups`, the only window is the concatenation of several `bitexts`, and `groups` has the index of each row's.
    """
    langs, sample = bitexts[0].langs, None
    for window in windows:
        is_cleaned = {"target_document", "start_ms"} <= set(window.columns)
        window = _fill_default_columns(window, bitexts, groups)
        if is_cleaned:
            yield window
            continue
        window = remove_serialization_artifacts(window, langs, groups)
        stride = len(window) // _SAMPLE_ROWS + 1 if groups is None else 1
        window_sample = window.select("source", "target").gather_every(stride)
        # A short final window is classified together with the previous one.
        sample = window_sample if sample is None or len(window) >= _SAMPLE_ROWS else sample.vstack(window_sample)
        yield _detokenize_window(window, sample, langs, groups)


def _fill_default_columns(frame: pl.DataFrame, bitexts: Sequence[Bitext], groups: np.ndarray | None) -> pl.DataFrame:
    """Cast `frame` to PAIR_COLUMNS, and fill missing values from the files' names and provenance."""
    sides = [(bitext.files[0], bitext.files[:2][-1]) for bitext in bitexts]
    provenance = {
        "document": [source.document for source, _ in sides],
        "target_document": [target.document for _, target in sides],
        "origin": [source.origin for source, _ in sides],
        "license": [join_licenses(source, target) for source, target in sides],
    }
    defaults = {
        name: pl.lit(values[0] if groups is None else pl.Series(values).gather(groups))
        for name, values in provenance.items()
    } | dict.fromkeys(("source", "target"), pl.lit(""))
    bitext_names = [file.document for bitext in bitexts for file in bitext.files]
    # Only stored values need sanitizing: the defaults come from discovery.
    stored_columns = [name for name in ("origin", "document", "target_document") if name in frame]
    frame = sanitize_provenance(frame.with_columns(pl.col(stored_columns).cast(pl.String, strict=False)))
    if "sheet" in frame:
        sheets = frame.select(defaults["document"] + "/" + pl.col("sheet")).to_series()
        bitext_names += sheets.unique().to_list()
        frame = frame.with_columns(document=pl.coalesce(pl.col("^document$"), sheets))
    if "document" in frame and "target_document" not in frame:
        frame = frame.with_columns(target_document="document")
    columns = []
    for name, dtype in PAIR_COLUMNS.items():
        default = defaults.get(name, pl.lit(None, dtype))
        if name not in frame:
            columns.append(default.alias(name))
        elif name in ("source", "target") or dtype != pl.String:
            columns.append(pl.col(name).cast(dtype, strict=False).fill_null(default))
        else:
            columns.append(pl.col(name).cast(dtype, strict=False).replace("", None).fill_null(default))
    if "split" in frame:
        columns.append(pl.col("split").cast(pl.String, strict=False).alias(INPUT_SPLIT_COLUMN))
    return add_kind_column(frame.select(columns), bitext_names)


def find_bitexts(
    files: list[InputFile], langs: LanguagePair, columns: ColumnNames | None = None
) -> tuple[list[Bitext], list[RejectedFile]]:
    """Group `files` into bitexts, sorted by document. Each file is in exactly one bitext or in the rejected list."""
    bitexts, unclassified = [], []
    for file in files:
        if file_format := get_format_by_suffix(file.suffix):
            bitexts.append(Bitext((file,), langs, file_format.read, columns))
        else:
            unclassified.append(file)
    bitexts += [Bitext(sides, langs, MOSES.read) for sides in pair_sides(unclassified, langs)]
    used_files = {file for bitext in bitexts for file in bitext.files}
    rejected = []
    for file in unclassified:
        if file not in used_files:
            try:
                bitexts.append(Bitext((file,), langs, _select_reader_by_content(file, langs, columns), columns))
            except InvalidFileError as error:
                rejected.append(RejectedFile(file.document, error.reason, error.detail))
    return sorted(bitexts, key=lambda bitext: bitext.files[0].document), rejected


def _select_reader_by_content(file: InputFile, langs: LanguagePair, columns: ColumnNames | None) -> BitextReader:
    if file.suffix == IDS_SUFFIX:
        raise InvalidFileError("an OPUS .ids file without its two text files", "no_partner")
    with closing(read_text_blocks(file, separator=b",")) as blocks:
        block = next(blocks, "")
    if file_format := detect_bitext_format(block):
        return file_format.read
    if "\0" in block[:4096]:
        raise InvalidFileError("not a text file", "not_text")
    if is_table(block, langs, columns) or "\t" in block.partition("\n")[0]:
        return TSV.read
    if language := find_side_language(file, langs):
        other_language = langs.source if is_same_language(language, langs.target) else langs.target
        raise InvalidFileError(
            f"found no file of the same name with {other_language} instead of {language}", "no_partner"
        )
    raise InvalidFileError(
        f"not a subtitle, a table, or one of two files named like NAME.{langs.source} and NAME.{langs.target}",
        "not_bitext",
    )


def _detokenize_window(
    window: pl.DataFrame, sample: pl.DataFrame, langs: LanguagePair, groups: np.ndarray | None
) -> pl.DataFrame:
    """Detokenize the sides of `window` that are tokenized in `sample`, separately for each of `groups`."""
    is_tokenized = {side: find_tokenized_groups(sample[side], groups) for side in ("source", "target")}
    # A shuffled mixture of corpora. Typists also put a space before a comma, but rarely on both sides of a pair.
    row_counts = len(sample) if groups is None else np.bincount(groups)
    min_counts = np.maximum(_MIN_TOKENIZED_ROWS, _MIN_TOKENIZED_FRACTION * row_counts)
    is_mixture = count_by_group(_is_tokenized_pair(sample), groups) >= min_counts
    is_mixture &= ~is_tokenized["source"] & ~is_tokenized["target"]
    mixture_mask = broadcast_to_rows(is_mixture, groups)
    if is_mixture.any():
        mixture_mask &= _is_tokenized_pair(window)
    columns = []
    for (side, is_side_tokenized), language in zip(is_tokenized.items(), langs, strict=True):
        text, mask = window[side], mixture_mask
        if is_side_tokenized.any():
            mask = mask | (~is_untokenized(text) & broadcast_to_rows(is_side_tokenized, groups))
        if mask.any():
            columns.append(detokenize_text(text, language, groups).zip_with(mask, text))
    return window.with_columns(columns)


def _is_tokenized_pair(pairs: pl.DataFrame) -> pl.Series:
    return has_split_punctuation(pairs["source"]) & has_split_punctuation(pairs["target"])
