"""Formats with one file per language: Moses text, with an optional OPUS `.ids` file, and WIT3 talks."""

import re
from collections.abc import Iterator
from contextlib import closing
from itertools import chain, zip_longest

import polars as pl

from corpuskit.errors import InvalidFileError
from corpuskit.file_format import FileFormat, detect_no_signature
from corpuskit.inputs.files import InputFile
from corpuskit.inputs.lines import MAX_LINE_BYTES, add_positions, read_text_blocks, rebatch_frames, split_lines
from corpuskit.inputs.readers.base import STRICT, ReadOptions
from corpuskit.inputs.row_limits import limit_rows
from corpuskit.inputs.sides import IDS_SUFFIX
from corpuskit.text.entities import unescape_html
from corpuskit.text.language_codes import LanguagePair

_ZIP_ROWS = 50_000
_NO_LINES = pl.DataFrame(schema={"text": pl.String})
_TALK_TAG = r"^\s*</?(?:url|keywords|speaker|talkid|title|description|reviewer|translator|doc|transcript)[ >]"
_TALK_ID = r"^\s*<talkid>\s*([^<\s]+)"
_XML_START = re.compile(r"\s*<(?:\?xml|mteval|srcset|refset|tstset)\b")
_DOCUMENT_OR_SEGMENT = re.compile(
    r"""<doc\b[^<>]*\bdocid=["']([^"'<>]*)|<seg\b[^<>]*?(?:/>|>((?:(?!</?seg\b).)*+)</seg>)""", re.DOTALL
)
_XML_ENTITY = re.compile(r"&#?\w+;")


def read_moses(
    files: tuple[InputFile, ...], langs: LanguagePair, options: ReadOptions = STRICT
) -> Iterator[pl.DataFrame]:
    """Read `files`: (source, target) or (source, target, ids)."""
    streams = [limit_rows(_read_side(file), file) for file in files[:2]]
    return join_sides(files, langs, [*streams, *map(_read_lines, files[2:])])


def has_plain_lines(file: InputFile) -> bool:
    """Return whether each line of `file` is a row, which is not so in the WIT3 formats."""
    with closing(read_text_blocks(file)) as blocks:
        first_block = next(blocks, "")
    return not (_XML_START.match(first_block) or _has_talk_tags(first_block))


def join_sides(
    files: tuple[InputFile, ...], langs: LanguagePair, streams: list[Iterator[pl.DataFrame]]
) -> Iterator[pl.DataFrame]:
    """Yield the pairs of `streams`, which have the `text` and `position` of the rows of each of `files`."""
    source_file, target_file = files[:2]
    for source, target, *ids in _zip_streams(files, streams):
        pairs = pl.DataFrame([source["text"].alias("source"), target["text"].alias("target"), source["position"]])
        if ids:
            # OPUS orders the two document columns by language code, independently of `langs`.
            names = ids[0]["text"].str.split_exact("\t", 1).struct.unnest().get_columns()
            documents = names if langs.source < langs.target else names[::-1]
        elif "talk" in source and "talk" in target:
            documents = [source["talk"], target["talk"]]
            if (mismatches := (documents[0] != documents[1]).arg_true()).len():
                index = mismatches[0]
                raise InvalidFileError(
                    f"{source_file.document} and {target_file.document} contain different talks from sentence "
                    f"{source['position'][index]:,} on: {documents[0][index]} and {documents[1][index]}",
                    "unequal_lines",
                )
        else:
            yield pairs
            continue
        yield pairs.with_columns(
            document=f"{source_file.document}/" + documents[0],
            target_document=f"{target_file.document}/" + documents[1],
        )


def _zip_streams(files: tuple[InputFile, ...], streams: list[Iterator[pl.DataFrame]]) -> Iterator[list[pl.DataFrame]]:
    """Yield one frame of equal length per stream. Blank lines after the end of the shortest file are ignored."""
    line_counts = [0] * len(files)
    is_unequal = False
    batched_streams = (
        rebatch_frames(_prefix_errors(*file_and_stream), _ZIP_ROWS)
        for file_and_stream in zip(files, streams, strict=True)
    )
    for frames in zip_longest(*batched_streams, fillvalue=_NO_LINES):
        line_counts = [count + len(frame) for count, frame in zip(line_counts, frames, strict=True)]
        common_length = min(map(len, frames))
        excess_lines = (frame["text"].slice(common_length) for frame in frames if len(frame) > common_length)
        is_unequal = is_unequal or any(lines.str.contains(r"\S").any() for lines in excess_lines)
        if common_length and not is_unequal:
            yield [frame.head(common_length) for frame in frames]
    if is_unequal:
        sizes = " but ".join(f"{file.document} has {count}" for file, count in zip(files, line_counts, strict=True))
        raise InvalidFileError(
            f"unequal numbers of lines: {sizes}; to align them as documents, use --segmentation lines", "unequal_lines"
        )


def _prefix_errors(file: InputFile, frames: Iterator[pl.DataFrame]) -> Iterator[pl.DataFrame]:
    try:
        yield from frames
    except InvalidFileError as error:
        raise InvalidFileError(f"{file.document}: {error.detail}", error.reason) from error


def _read_lines(file: InputFile) -> Iterator[pl.DataFrame]:
    return (split_lines(block).to_frame() for block in read_text_blocks(file))


def _read_side(file: InputFile) -> Iterator[pl.DataFrame]:
    """Yield frames with `text` and `position`, and for WIT3 files also `talk`."""
    blocks: Iterator[str] = read_text_blocks(file)
    first_block = next(blocks, "")
    blocks = chain([first_block], blocks)
    if _XML_START.match(first_block):
        yield from add_positions(_parse_segments(blocks))
        return
    lines = add_positions(split_lines(block).to_frame() for block in blocks)
    yield from _strip_talk_tags(lines) if _has_talk_tags(first_block) else lines


def _has_talk_tags(first_block: str) -> bool:
    return bool(re.match(_TALK_TAG, first_block)) and "<talkid>" in first_block


def _strip_talk_tags(frames: Iterator[pl.DataFrame]) -> Iterator[pl.DataFrame]:
    """Remove the metadata lines that precede each talk in a WIT3 `train.tags` file, and add the `talk` column."""
    talk = None
    for frame in frames:
        talks = frame["text"].str.extract(_TALK_ID).forward_fill()
        frame = frame.with_columns(talk=talks if talk is None else talks.fill_null(talk))
        talk = frame["talk"][-1]
        yield frame.filter(~pl.col("text").str.contains(_TALK_TAG)).with_columns(pl.col("text").str.strip_chars())


def _parse_segments(blocks: Iterator[str]) -> Iterator[pl.DataFrame]:
    """Extract the `<seg>` elements of a WIT3 or WMT test set. An XML parser would reject their unescaped `&`."""
    talk, tail, count = None, "", 0
    for block in blocks:
        text, end, rows = tail + block, 0, []
        for match in _DOCUMENT_OR_SEGMENT.finditer(text):
            end = match.end()
            if match[1] is not None:
                talk = match[1]
            else:
                rows.append((_XML_ENTITY.sub(lambda entity: unescape_html(entity[0]), match[2] or "").strip(), talk))
        tail = text[end:]
        count += len(rows)
        if not count or len(tail) > MAX_LINE_BYTES:
            raise InvalidFileError(
                "XML without <seg> sentences: only TMX and WIT3's aligned sets are read", "unsupported"
            )
        yield pl.DataFrame(rows, schema={"text": pl.String, "talk": pl.String}, orient="row")


# A Moses file can have any suffix. These are the conventional ones, apart from language codes.
MOSES = FileFormat("Moses", (".txt", ".xml", ".sgm", IDS_SUFFIX), detect_no_signature, read_moses)
