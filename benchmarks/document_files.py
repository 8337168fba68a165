"""Generation of parallel documents in each format, and of videos with subtitle tracks, from the text of `inputs`."""

import io
import random
import textwrap
import zipfile
from collections.abc import Callable
from fractions import Fraction
from functools import cache
from html import escape
from itertools import batched, islice
from pathlib import Path

import av
import docx
import inputs
from inputs import SIDES

SENTENCES_PER_DOCUMENT = 30
SENTENCES_PER_PARAGRAPH = 3
OMISSION_PROBABILITY = 0.03  # of a target sentence
PDF_LINE_CHARACTERS, PDF_PAGE_LINES = 90, 55


def format_html(paragraphs: list[str]) -> bytes:
    body = "".join(f"<p>{escape(paragraph)}</p>\n" for paragraph in paragraphs)
    return f'<html><head><meta charset="utf-8"/></head><body><main>\n{body}</main></body></html>'.encode()


def format_text(paragraphs: list[str]) -> bytes:
    return "\n\n".join(paragraphs).encode()


def format_zip(members: dict[str, str | bytes]) -> bytes:
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, member in members.items():
            archive.writestr(name, member)
    return content.getvalue()


def format_docx(paragraphs: list[str]) -> bytes:
    body = "".join(f"<p><r><t>{escape(paragraph)}</t></r></p>" for paragraph in paragraphs)
    namespace = "http://schemas.openxmlformats.org/wordprocessingml/2006/main"
    return format_zip(
        load_docx_template() | {"word/document.xml": f'<document xmlns="{namespace}"><body>{body}</body></document>'}
    )


@cache
def load_docx_template() -> dict[str, str | bytes]:
    content = io.BytesIO()
    docx.Document().save(content)
    with zipfile.ZipFile(content) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def format_epub(paragraphs: list[str]) -> bytes:
    container = '<container><rootfiles><rootfile full-path="book.opf"/></rootfiles></container>'
    package = (
        '<package xmlns="http://www.idpf.org/2007/opf"><manifest>'
        '<item id="text" href="text.xhtml" media-type="application/xhtml+xml"/>'
        '</manifest><spine><itemref idref="text"/></spine></package>'
    )
    return format_zip({"META-INF/container.xml": container, "book.opf": package, "text.xhtml": format_html(paragraphs)})


def format_pdf(paragraphs: list[str]) -> bytes:
    """A ToUnicode map gives the character of each byte, so that the file needs no embedded font."""
    non_ascii = sorted({character for character in "".join(paragraphs) if "\x7f" < character <= "\uffff"})
    codes = dict(zip(non_ascii, [*range(161, 256), *range(128, 160), *range(14, 32)], strict=False))
    codes |= {chr(code): code for code in range(32, 127)}
    mappings = " ".join(f"<{code:02x}> <{ord(character):04x}>" for character, code in codes.items())
    lines = [line for paragraph in paragraphs for line in (*textwrap.wrap(paragraph, PDF_LINE_CHARACTERS), "")]
    pages = list(batched(lines, PDF_PAGE_LINES, strict=False))

    def format_stream(content: str) -> str:
        return f"<</Length {len(content)}>>\nstream\n{content}\nendstream"

    objects = [
        "<</Type /Catalog /Pages 2 0 R>>",
        f"<</Type /Pages /Count {len(pages)} /Kids [{' '.join(f'{5 + 2 * i} 0 R' for i in range(len(pages)))}]>>",
        f"<</Type /Font /Subtype /Type1 /BaseFont /Helvetica /Encoding /WinAnsiEncoding /ToUnicode 4 0 R"
        f" /FirstChar 0 /LastChar 255 /Widths [{'500 ' * 256}]>>",
        format_stream(f"begincmap {len(codes)} beginbfchar {mappings} endbfchar endcmap"),
    ]
    for page in pages:
        strings = (bytes(codes.get(character, 32) for character in line).hex() for line in page)
        objects += [
            "<</Type /Page /Parent 2 0 R /MediaBox [0 0 595 842] /Resources <</Font <</F 3 0 R>>>>"
            f" /Contents {len(objects) + 2} 0 R>>",
            format_stream(f"BT /F 10 Tf 12 TL 72 770 Td {' '.join(f'<{string}> Tj T*' for string in strings)} ET"),
        ]
    text, table = "%PDF-1.4\n", f"xref\n0 {len(objects) + 1}\n0000000000 65535 f \n"
    for number, content in enumerate(objects, 1):
        table += f"{len(text):010} 00000 n \n"
        text += f"{number} 0 obj\n{content}\nendobj\n"
    return f"{text}{table}trailer <</Size {len(objects) + 1} /Root 1 0 R>>\nstartxref\n{len(text)}\n%%EOF".encode()


DOCUMENT_FORMATS: dict[str, Callable[[list[str]], bytes]] = {
    "txt": format_text,
    "md": format_text,
    "html": format_html,
    "docx": format_docx,
    "epub": format_epub,
    "pdf": format_pdf,
}


def build_documents(data: Path, work: Path, count: int, suffix: str, is_tagged: bool = True) -> Path:
    """Return a directory with `count` pairs of documents. Unless `is_tagged`, their names do not reveal the pairs."""

    def write_files(directory: Path) -> None:
        pairs, rng = inputs.generate_distinct_pairs(data, count * SENTENCES_PER_DOCUMENT, False), random.Random(0)
        for number in range(count):
            source, target = zip(*islice(pairs, SENTENCES_PER_DOCUMENT), strict=True)
            target = tuple("" if rng.random() < OMISSION_PROBABILITY else sentence for sentence in target)
            names = (
                [f"article{number}.{side}.srt" for side in SIDES] if is_tagged else inputs.get_untagged_names(number)
            )
            for name, sentences in zip(names, (source, target), strict=True):
                groups = batched(sentences, SENTENCES_PER_PARAGRAPH, strict=False)
                paragraphs = ["".join(filter(str.isprintable, " ".join(group))) for group in groups]
                (directory / name).with_suffix(f".{suffix}").write_bytes(DOCUMENT_FORMATS[suffix](paragraphs))

    return inputs.build_once(work / f"documents-{count}-{suffix}{'' if is_tagged else '-untagged'}", write_files)


def build_videos(data: Path, work: Path, count: int) -> Path:
    """Return a directory with `count` Matroska files, each with both subtitle tracks of a film and one video frame."""

    def write_files(directory: Path) -> None:
        for number, tracks in enumerate(inputs.generate_film_tracks(data, [inputs.LINES_PER_FILM] * count)):
            with av.open(directory / f"film{number:04}.mkv", "w") as container:
                video = container.add_stream("mpeg4", rate=1, width=16, height=16)
                packets = []
                for language, cues in zip(("eng", "vie"), tracks, strict=True):
                    stream = container.add_stream("subrip")
                    stream.codec_context.subtitle_header = b"[Script Info]\nScriptType: v4.00+\n"
                    stream.metadata["language"], stream.time_base = language, Fraction(1, 1000)
                    for start, end, text in cues:
                        packet = av.Packet(text.encode())
                        packet.stream, packet.time_base = stream, Fraction(1, 1000)
                        packet.pts = packet.dts = round(1000 * start)
                        packet.duration = max(round(1000 * (end - start)), 1)
                        packets.append(packet)
                container.mux(video.encode(av.VideoFrame(16, 16, "yuv420p")) + video.encode())
                container.mux(sorted(packets, key=lambda packet: packet.pts))

    return inputs.build_once(work / f"videos-{count}", write_files)
