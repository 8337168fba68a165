"""Extraction of the body's paragraphs from each document format."""

import gc
import io
import random
import sys
import textwrap
import zlib
from functools import partial
from pathlib import Path

import docx
import pytest
from support.documents import build_epub, build_pdf, draw_lines, read_content
from support.grammar import generate_sentence_pairs

from corpuskit import clean
from corpuskit.errors import InvalidFileError

PARAGRAPHS = [
    "The ferry leaves the harbor at six every morning, and it returns shortly before noon. Most of the passengers "
    "work on the island. They sleep during the crossing or read the local newspaper.",
    "In winter the sea is rough, so the captain sometimes cancels the trip at short notice. A well-known song "
    "describes one such day in 1987. Nobody remembers who wrote it.",
]


def get_rejection(directory, name, content):
    with pytest.raises(InvalidFileError) as error:
        read_content(directory, name, content)
    return error.value


@pytest.mark.parametrize("width", [40, 60, 72, 80])
@pytest.mark.parametrize(("separator", "indent"), [("\n\n", ""), ("\r\n\r\n", ""), ("\n", "    ")])
def test_hard_wrapping_is_undone(tmp_path, width, separator, indent):
    blocks = [textwrap.fill(paragraph, width, initial_indent=indent) for paragraph in PARAGRAPHS]
    assert read_content(tmp_path, "a.txt", separator.join(["The ferry", *blocks])) == ["The ferry", *PARAGRAPHS]


def test_wrapped_random_paragraphs_round_trip(tmp_path):
    rng = random.Random(0)
    words = " ".join(PARAGRAPHS).split()
    for _ in range(30):
        paragraphs = [" ".join(rng.choices(words, k=rng.randint(20, 80))) for _ in range(rng.randint(2, 6))]
        width = rng.randint(35, 100)
        text = "\n\n".join(textwrap.fill(paragraph, width) for paragraph in paragraphs)
        assert read_content(tmp_path, "a.txt", text) == paragraphs


def test_chinese_lines_are_joined_without_spaces(tmp_path):
    paragraph = "渡轮每天早上六点离开港口，中午之前返回。大多数乘客在岛上工作，他们在途中睡觉或者阅读当地的报纸。" * 2
    assert read_content(tmp_path, "a.txt", textwrap.fill(paragraph, 22)) == [paragraph]


def test_word_division_is_undone_and_compounds_keep_their_hyphen(tmp_path):
    text = (
        "A well-known captain wrote the first trans-\nlation of the old song, and it is still well-\n"
        "known on the island. The pre- and post-war ver-\nsions differ, as does the newer Anglo-\nFrench translation."
    )
    assert read_content(tmp_path, "a.txt", text) == [
        "A well-known captain wrote the first translation of the old song, and it is still well-known on the island. "
        "The pre- and post-war versions differ, as does the newer Anglo-French translation."
    ]


def test_unwrapped_lines_stay_separate(tmp_path):
    lines = ["A heading without a period", *PARAGRAPHS, "- first item", "- second item"]
    assert read_content(tmp_path, "a.txt", "\n".join(lines).encode("utf-16")) == lines


def test_keep_lines_preserves_line_indexes(tmp_path):
    content = "\nOne. Two\u2028three\r\n\n  cafe\u0301\x0c\nlast"
    assert read_content(tmp_path, "a.txt", content, keep_lines=True) == ["", "One. Two three", "", "café", "last"]


def test_markdown(tmp_path):
    text = """---
title: Hidden
---
#\xa0The *ferry*\0 {#ferry}

[English](a.md) | [Tiếng Việt](b.md) ![badge](c.svg)

Run `ferry start` and read
the [manual](d.md).[^1]

```python
print("code")
```

    indented code

- First item
  1. Nested item

| Port | Time |
|---|---|
| North | Noon |

<!-- a comment -->
> A quotation.
"""
    assert read_content(tmp_path, "a.md", text) == [
        *("The ferry", "Run ferry start and read the manual.", "First item", "Nested item"),
        *("Port", "Time", "North", "Noon", "A quotation."),
    ]


@pytest.mark.parametrize("name", ["a.html", "a.txt"])
@pytest.mark.parametrize("container", ["main", 'div class="has-sidebar"', "form"])
def test_html_body_without_the_site_template(tmp_path, name, container):
    page = f"""<!DOCTYPE html><html><head><title>Site</title><style>p {{}}</style></head><body>
    <header>Ferry company</header><nav>Go to the start</nav><div id="cookie-banner">We use cookies.</div>
    <{container}><article><header><h1><a href="/">The ferry</a></h1></header>
    <p>{PARAGRAPHS[0].replace("harbor", "<b>har</b>bor")}<sup><a href="#n">1</a></sup></p><pre>x = 1</pre>
    <div>Fish &amp; chips<br>are sold.<br>Tea is free.<p hidden>Hidden</p><ruby>船<rt>ふね</rt></ruby></div>
    <ul><li><a href="/a">Next page</a></li></ul><script>run()</script></article></{container.split()[0]}>
    <footer>All rights reserved.</footer></body></html>"""
    expected = ["The ferry", PARAGRAPHS[0], "Fish & chips are sold.", "Tea is free.", "船"]
    assert read_content(tmp_path, name, page) == expected


@pytest.mark.parametrize("tail", ["<main><p>{}</p></main>", "<p>{}</p>", "<html><body><p>{}</p></body></html>"])
def test_html_text_after_the_closing_tag_is_read(tmp_path, tail):
    page = f"<html><body><p>{PARAGRAPHS[0]}</p></body></html>{tail.format(PARAGRAPHS[1])}"
    assert read_content(tmp_path, "a.html", page) == (PARAGRAPHS[1:] if "main" in tail else PARAGRAPHS)


def test_docx(tmp_path):
    document = docx.Document()
    document.sections[0].header.paragraphs[0].text = "Running header"
    document.add_heading("The ferry")
    for style in ("toc 1", "Source Code"):
        document.add_paragraph("Omitted", document.styles.add_style(style, docx.enum.style.WD_STYLE_TYPE.PARAGRAPH))
    paragraph = document.add_paragraph("It leaves\tat ")
    paragraph.add_run("hidden").font.hidden = True
    for tag, text in (("del", "five"), ("ins", "six.")):
        change = docx.oxml.OxmlElement(f"w:{tag}")
        change.append(paragraph.add_run(text)._element)
        paragraph._element.append(change)
    document.add_table(1, 1).cell(0, 0).text = "A cell"
    document.add_paragraph("The end.")
    document.save(buffer := io.BytesIO())
    assert read_content(tmp_path, "a.docx", buffer.getvalue()) == [
        "The ferry",
        "It leaves at six.",
        "A cell",
        "The end.",
    ]


def test_docx_files_do_not_accumulate_in_memory(tmp_path):
    document = docx.Document()
    document.add_paragraph(PARAGRAPHS[0])
    document.save(buffer := io.BytesIO())

    def count_packages():
        return sum(type(value) is docx.package.Package for value in gc.get_objects())

    initial_count = count_packages()
    gc.disable()
    try:
        for _ in range(6):
            read_content(tmp_path, "a.docx", buffer.getvalue())
        assert count_packages() <= initial_count + 1
    finally:
        gc.enable()


def test_epub_follows_the_spine(tmp_path):
    chapters = [f'<p>{paragraph}<span epub:type="pagebreak">7</span></p>' for paragraph in PARAGRAPHS]
    assert read_content(tmp_path, "a.epub", build_epub(chapters)) == PARAGRAPHS


def test_epub_with_a_missing_chapter_keeps_the_others(tmp_path):
    package = '<package><item id="a" href="gone.xhtml"/><item id="b" href="text/part%200.xhtml"/>'
    package += '<itemref idref="a"/><itemref idref="b"/></package>'
    book = build_epub([f"<p>{PARAGRAPHS[0]}</p>"], {"book/a.opf": package})
    assert read_content(tmp_path, "a.epub", book) == PARAGRAPHS[:1]


def test_markdown_references_do_not_multiply_their_url(tmp_path):
    text = f"[a]: /{'x' * 1_000_000}\n\n" + "See [this][a]![map][a] page.\n\n" * 3000  # 6 GB with the URLs
    assert read_content(tmp_path, "a.md", text) == ["See this page."] * 3000


def test_pdf_without_running_lines_code_and_footnote_breaks(tmp_path):
    first, second = (textwrap.wrap(paragraph, 60, break_on_hyphens=False) for paragraph in PARAGRAPHS)
    first[0], first[1] = f"{first[0]} {first[1][:2]}-", first[1][2:]
    bodies = [
        draw_lines(["The ferry"], 740, size=16)
        + draw_lines([*first, "", *second[:2]], 700)
        + draw_lines(["A footnote."], 120, size=7),
        draw_lines(second[2:], 740) + draw_lines(["x = start + 1"], 690, font="Code"),
        draw_lines(["Timetable . . . . . . . . 12", "", "The end."], 740),
    ]
    pages = [
        draw_lines([f"Harbor report, part {number}"], 800) + body + draw_lines([f"- {number} -"], 40, left=290)
        for number, body in enumerate(bodies, 1)
    ]
    expected = ["The ferry", PARAGRAPHS[0], "A footnote.", PARAGRAPHS[1], "The end."]
    assert read_content(tmp_path, "a.pdf", build_pdf(pages)) == expected


def test_pdf_columns(tmp_path):
    lines = [line for paragraph in PARAGRAPHS for line in [*textwrap.wrap(paragraph, 40), ""]]
    page = draw_lines(lines[:8], 740) + draw_lines(lines[8:], 740, left=320)
    assert read_content(tmp_path, "a.pdf", build_pdf([page])) == PARAGRAPHS


def test_a_pdf_that_timed_out_is_retried_by_the_next_run(tmp_path, monkeypatch):
    (tmp_path / "in").mkdir()
    for language, lines in zip(("en", "vi"), zip(*generate_sentence_pairs(8), strict=True), strict=True):
        page = "".join(f"<p>{line}</p>" for line in lines)
        (tmp_path / f"in/page.{language}.html").write_text(page, encoding="utf-8")
    (tmp_path / "in/report.en.pdf").write_bytes(build_pdf([draw_lines(textwrap.wrap(PARAGRAPHS[0], 60), 740)]))
    run_clean = partial(clean, tmp_path / "in", "en-vi", tmp_path / "out", embeddings="none", jobs=1)
    with monkeypatch.context() as patch:
        patch.setattr("corpuskit.documents.formats.pdf._TIMEOUT_SECONDS", 0)
        assert "too_large" in run_clean().stats["files"]["rejected"]
    assert "too_large" not in run_clean().stats["files"]["rejected"]


def test_a_scanned_pdf_needs_ocr(tmp_path):
    rejection = get_rejection(tmp_path, "a.pdf", build_pdf(["0 0 500 800 re f" + draw_lines(["1"], 40)]))
    assert (rejection.reason, "OCR" in rejection.detail) == ("no_text_layer", True)


@pytest.mark.skipif(sys.platform != "linux", reason="the memory limit needs Linux")
def test_a_pdf_decompression_bomb_is_rejected(tmp_path):
    compressor = zlib.compressobj()
    start, block = (compressor.compress(b" " * (1 << 20)) + compressor.flush(zlib.Z_FULL_FLUSH) for _ in range(2))
    assert "memory limit" in get_rejection(tmp_path, "a.pdf", build_pdf([start + block * 1000])).detail


@pytest.mark.parametrize(
    ("name", "content", "reason"),
    [
        ("a.txt", " \n\n", "empty"),
        ("a.txt", "\n" * 1_100_000, "too_large"),
        ("a.html", "<p>" * 2_100_000, "too_large"),
        ("a.html", "", "empty"),
        ("a.html", "<div>" * 3000 + "Text", "unreadable"),
        ("a.pdf", "%PDF-1.7\ntruncated", "unreadable"),
        ("a.docx", "Text", "unreadable"),
        ("a.docx", b"\xd0\xcf\x11\xe0", "encrypted"),
        ("a.docx", build_epub(["Text"]), "unreadable"),
        ("a.docx", build_epub([" " * (8 << 20)]), "too_large"),
        ("a.epub", build_epub(["Text"], {"book/a.opf": "<package>"}), "unreadable"),
        (
            "a.epub",
            build_epub(["?"], {"META-INF/encryption.xml": '<a><CipherReference URI="book/text/part%200.xhtml"/></a>'}),
            "encrypted",
        ),
    ],
    ids=lambda value: value if isinstance(value, str) and len(value) < 12 else "",
)
def test_invalid_documents_are_rejected(tmp_path, name, content, reason):
    assert get_rejection(tmp_path, name, content).reason == reason


def test_the_sample_pair_is_aligned(align):
    pairs = dict(align(Path(__file__).parents[2] / "docs" / "sample-documents"))
    assert pairs["Dr. Lan Pham has studied the building since 2015."].startswith("TS. Phạm Lan")
    assert pairs["Adults pay 5 euros."] == "Người lớn trả 5 euro."
