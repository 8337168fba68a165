"""Builders of small PDF, EPUB and video files."""

import io
import zipfile
import zlib
from fractions import Fraction

import av

from corpuskit.inputs.files import InputFile
from corpuskit.inputs.formats import read_document


def read_content(directory, name, content, **options):
    path = directory / name
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return read_document(InputFile(name, path, size=path.stat().st_size), **options)


def draw_lines(lines, top, left=72, size=10, font="Body"):
    """Return the PDF operators for `lines`. An empty line leaves a gap."""
    return "".join(
        f"BT /{font} {size} Tf {left} {top - 1.2 * size * index} Td ({line}) Tj ET\n"
        for index, line in enumerate(lines)
        if line
    )


def build_pdf(pages):
    """Each of `pages` is a string of operators, or a compressed content stream."""
    fonts = b"".join(
        b"/%b <</Type /Font /Subtype /Type1 /BaseFont /%b /Encoding /WinAnsiEncoding>>" % names
        for names in ((b"Body", b"Helvetica"), (b"Code", b"Courier"))
    )
    children = b" ".join(b"%d 0 R" % (3 + 2 * index) for index in range(len(pages)))
    objects = [b"<</Type /Catalog /Pages 2 0 R>>", b"<</Type /Pages /Kids [%b] /Count %d>>" % (children, len(pages))]
    for page in pages:
        stream = zlib.compress(page.encode("cp1252")) if isinstance(page, str) else page
        objects += [
            b"<</Type /Page /Parent 2 0 R /MediaBox [0 0 595 842] /Resources <</Font <<%b>>>> /Contents %d 0 R>>"
            % (fonts, len(objects) + 2),
            b"<</Length %d /Filter /FlateDecode>>\nstream\n%b\nendstream" % (len(stream), stream),
        ]
    data, table = b"%PDF-1.4\n", b"xref\n0 %d\n0000000000 65535 f \n" % (len(objects) + 1)
    for number, content in enumerate(objects, 1):
        table += b"%010d 00000 n \n" % len(data)
        data += b"%d 0 obj\n%b\nendobj\n" % (number, content)
    return data + table + b"trailer <</Size %d /Root 1 0 R>>\nstartxref\n%d\n%%%%EOF" % (len(objects) + 1, len(data))


def build_epub(chapters, extra_members=None):
    """`chapters` are the bodies in reading order. The archive stores them in reverse, after a table of contents."""
    items = "".join(
        f'<item id="c{index}" href="text/part%20{index}.xhtml" media-type="application/xhtml+xml"/>'
        for index in range(len(chapters))
    )
    spine = "".join(f'<itemref idref="c{index}"/>' for index in range(len(chapters)))
    members = {
        "META-INF/container.xml": '<container><rootfiles><rootfile full-path="book/a.opf"/></rootfiles></container>',
        "book/a.opf": '<package xmlns="http://www.idpf.org/2007/opf"><manifest>'
        f'<item id="nav" href="nav.xhtml" media-type="application/xhtml+xml" properties="nav"/>{items}</manifest>'
        f'<spine><itemref idref="nav"/>{spine}</spine></package>',
        "book/nav.xhtml": "<html><body><h1>Contents</h1></body></html>",
    }
    for index, body in reversed(list(enumerate(chapters))):
        members[f"book/text/part {index}.xhtml"] = (
            f'<?xml version="1.0"?><html><head><title/><script src="a.js"/></head><body>{body}</body></html>'
        )
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in (members | (extra_members or {})).items():
            archive.writestr(name, content)
    return buffer.getvalue()


def write_video(path, tracks):
    """Each of `tracks` is (codec, language, texts). A text is shown every three seconds."""
    with av.open(str(path), "w") as container:
        video = container.add_stream("mpeg4", rate=1, width=16, height=16)
        streams = []
        for codec, language, _ in tracks:
            stream = container.add_stream(codec)
            stream.codec_context.subtitle_header = b"[Script Info]\nScriptType: v4.00+\n"
            stream.metadata["language"] = language
            stream.time_base = Fraction(1, 1000)
            streams.append(stream)
        container.mux(video.encode(av.VideoFrame(16, 16, "yuv420p")) + video.encode())
        for stream, (codec, _, texts) in zip(streams, tracks, strict=True):
            for index, text in enumerate(texts):
                payload = text.encode()
                prefixes = {"ass": b"%d,0,Default,,0,0,0,," % index, "mov_text": len(payload).to_bytes(2)}
                packet = av.Packet(prefixes.get(codec, b"") + payload)
                packet.stream, packet.time_base, packet.duration = stream, Fraction(1, 1000), 2500
                packet.pts = packet.dts = 3000 * index
                container.mux(packet)
    return path
