"""Serialization of pairs as Moses text, TSV, JSON Lines, TMX, chat or xlsx."""

import bz2
import gzip
import lzma
from collections.abc import Callable, Iterable
from compression import zstd
from contextlib import ExitStack
from importlib.metadata import version
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple
from xml.sax.saxutils import quoteattr

import polars as pl

from corpuskit.corpus.chat import DEFAULT_PROMPT, build_chat_expression
from corpuskit.corpus.workbook import write_workbook
from corpuskit.text.language_codes import LanguagePair

FORMATS = ("moses", "tsv", "jsonl", "tmx", "chat", "xlsx")
_XML_ESCAPES = {"&": "&amp;", "<": "&lt;", ">": "&gt;"}
_INVALID_XML_CHARACTER = r"[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]"  # not representable in XML 1.0

COMPRESSORS: dict[str, Callable[[BinaryIO], Any]] = {
    ".gz": lambda stream: gzip.GzipFile("", "wb", compresslevel=6, fileobj=stream, mtime=0),
    ".xz": lambda stream: lzma.LZMAFile(stream, "wb"),  # noqa: SIM115
    ".bz2": lambda stream: bz2.BZ2File(stream, "wb"),
    ".zst": lambda stream: zstd.ZstdFile(stream, "wb"),
}


class OutputFormat(NamedTuple):
    name: str  # one of FORMATS
    prompt: str = DEFAULT_PROMPT  # for chat
    both_directions: bool = False  # for chat

    def list_suffixes(self, langs: LanguagePair) -> list[str]:
        """Return the default suffix, without a dot, of each file of one split."""
        return {"moses": list(langs), "chat": ["jsonl"]}.get(self.name, [self.name])


def write_batches(
    paths: list[Path], batches: Iterable[pl.DataFrame], output_format: OutputFormat, langs: LanguagePair
) -> int:
    """Write `batches` to `paths`, one for each suffix of `output_format`. Return the record count of each file."""
    if output_format.name == "xlsx":
        return write_workbook(paths[0], batches, langs)
    row_count, lines = 0, _build_line_expressions(output_format, langs)
    with ExitStack() as stack:
        streams: list[Any] = [stack.enter_context(path.open("wb")) for path in paths]
        if compressor := COMPRESSORS.get(paths[0].suffix.lower()):
            streams = [stack.enter_context(compressor(stream)) for stream in streams]
        if output_format.name == "tmx":
            streams[0].write(_render_tmx_header(langs).encode("utf-8"))
        for batch in batches:
            for stream, line in zip(streams, lines, strict=True):
                stream.write(batch.select((line + "\n").str.join().cast(pl.Binary)).item())
            row_count += len(batch)
        if output_format.name == "tmx":
            streams[0].write(b"</body>\n</tmx>\n")
    return 2 * row_count if output_format.both_directions else row_count


def _build_line_expressions(output_format: OutputFormat, langs: LanguagePair) -> list[pl.Expr]:
    """Return, for each file of `output_format`, an expression that serializes a pair without a final newline."""
    source, target = pl.col("source"), pl.col("target")
    if output_format.name == "moses":
        return [source, target]
    if output_format.name == "tsv":
        return [source + "\t" + target]
    if output_format.name == "jsonl":
        translation = pl.struct(source.alias(langs.source), target.alias(langs.target)).alias("translation")
        return [pl.struct(translation, pl.exclude("source", "target")).struct.json_encode()]
    if output_format.name == "chat":
        directions = (False, True) if output_format.both_directions else (False,)
        lines = [build_chat_expression(output_format.prompt, langs, is_reversed=value) for value in directions]
        return [pl.concat_str(lines, separator="\n")]
    properties = [
        _build_xml_element("prop", f' type="x-{name}"', pl.col(name)) for name in ("document", "origin", "license")
    ]
    variants = [
        f"<tuv xml:lang={_quote_language_tag(code)}>" + _build_xml_element("seg", "", side) + "</tuv>"
        for code, side in zip(langs, (source, target), strict=True)
    ]
    return ["<tu>" + pl.concat_str(*properties, *variants, ignore_nulls=True) + "</tu>"]


def _build_xml_element(tag: str, attributes: str, text: pl.Expr) -> pl.Expr:
    return (
        f"<{tag}{attributes}>"
        + text.str.replace_many(_XML_ESCAPES).str.replace_all(_INVALID_XML_CHARACTER, "\ufffd")
        + f"</{tag}>"
    )


def _quote_language_tag(code: str) -> str:
    return quoteattr(code.replace("_", "-"))


def _render_tmx_header(langs: LanguagePair) -> str:
    return (
        '<?xml version="1.0" encoding="UTF-8"?>\n<tmx version="1.4">\n'
        f'<header creationtool="corpuskit" creationtoolversion="{version("corpuskit-mt")}" segtype="sentence" '
        f'o-tmf="corpuskit" adminlang="en" srclang={_quote_language_tag(langs.source)} datatype="plaintext"/>\n<body>\n'
    )
