"""The parsers that fuzz.py runs, and the seed files of each."""

from collections.abc import Callable
from pathlib import Path

import polars as pl
from scrapy.http import HtmlResponse

from corpuskit.corpus.schema import PAIR_COLUMNS
from corpuskit.documents.segmentation import segment_documents
from corpuskit.hub.private_data import find_private_rows
from corpuskit.inputs.bitext import find_bitexts
from corpuskit.inputs.discovery import discover_files
from corpuskit.inputs.formats import read_document
from corpuskit.pipeline.config import load_config
from corpuskit.pipeline.decisions import read_decisions
from corpuskit.subtitles.dialogue import keep_dialogue
from corpuskit.subtitles.formats import has_subtitle_signature
from corpuskit.subtitles.read import read_cues
from corpuskit.subtitles.sentences import build_sentences
from corpuskit.subtitles.track import build_tracks, read_dialogue
from corpuskit.text.language_codes import parse_language_pair
from spiders.pages.content import parse_page
from spiders.responses import parse_sitemap

Files = dict[str, bytes]  # a name such as a.epub/a.opf is a member of a zip archive

EXAMPLES_DIRECTORY = Path(__file__).parents[1] / "examples"
DOCUMENTS_DIRECTORY = Path(__file__).parents[1] / "docs" / "sample-documents"
PAIRS = [("The ferry is late.", "Phà đến trễ."), ('She said "wait", twice.', "Cô ấy bảo đợi."), ("Why?", "Sao?")] * 3
JSON3_EVENT = '{{"tStartMs": {n}000, "dDurationMs": 1500, "aAppend": 0, "segs": [{{"utf8": "{0}"}}]}},'
SRV3_EVENT = '<p t="{n}000" d="1500" w="1"><s>{0}</s><br/></p><p t="{n}900" a="1">\n</p>'
CHAT_RECORD = (
    '{{"messages": [{{"role": "user", "content": "Translate from English to Vietnamese:\\n\\n{0}"}}, '
    '{{"role": "assistant", "content": "{1}"}}]}}'
)
OPENXML = "http://schemas.openxmlformats.org"
PDF_HEADER = """%PDF-1.4
1 0 obj <</Type /Catalog /Pages 2 0 R>> endobj
2 0 obj <</Type /Pages /Kids [3 0 R 3 0 R] /Count 2>> endobj
3 0 obj <</Type /Page /MediaBox [0 0 595 842] /Contents 4 0 R
/Resources <</Font <</F <</Type /Font /Subtype /Type1 /BaseFont /Helvetica>>>>>>>> endobj
4 0 obj <<>> stream
"""


def render_rows(template: str, header: str = "", footer: str = "", quote: str = '"') -> bytes:
    lines = (template.format(*(side.replace('"', quote) for side in pair), n=n) for n, pair in enumerate(PAIRS, 1))
    return (header + "".join(f"{line}\n" for line in lines) + footer).encode()


def render_moses_files(template: str, header: str = "", footer: str = "") -> Files:
    return {
        f"a.{code}": render_rows(template.replace("@", f"{{{n}}}"), header, footer)
        for n, code in enumerate(["en", "vi"])
    }


def render_relationship(kind: str, target: str) -> bytes:
    return (
        f'<Relationships xmlns="{OPENXML}/package/2006/relationships"><Relationship Id="r" '
        f'Type="{OPENXML}/officeDocument/2006/relationships/{kind}" Target="{target}"/></Relationships>'
    ).encode()


def parse_subtitles(directory: Path) -> None:
    for path in directory.iterdir():
        data = path.read_bytes()
        has_subtitle_signature(data[:4096])
        langs = parse_language_pair("en-vi")
        for track in build_tracks(read_dialogue(data, path.name, langs), None, langs):
            assert (track.sentences["start_ms"] >= 0).all()
        build_sentences(keep_dialogue(read_cues(data, path.name)), "ja")  # segmentation without word spacing


def parse_bitexts(directory: Path) -> None:
    for bitext in find_bitexts(discover_files([directory]).bitexts, parse_language_pair("en-vi"))[0]:
        for batch in bitext.read_batches(1000):
            assert batch.select(*PAIR_COLUMNS).schema == PAIR_COLUMNS
            assert not batch.select("source", "target", "document", "target_document").null_count().sum_horizontal()[0]


def parse_documents(directory: Path) -> None:
    discover_files([directory])
    for file in discover_files([directory], segmentation="sentences").documents:
        [sentences] = segment_documents([read_document(file)], "en")
        assert not sentences["text"].str.contains("^$|\n").any()


def parse_web_page(directory: Path) -> None:
    [path] = directory.iterdir()
    if path.suffix == ".xml":
        parse_sitemap(path.read_bytes())
    elif page := parse_page(HtmlResponse("https://a.example/en/a", body=path.read_bytes())):
        page.has_text_in("en")


def mask_private_data(directory: Path) -> None:
    lines = (directory / "a.txt").read_bytes().decode(errors="replace").split("\n")
    for row in find_private_rows(pl.DataFrame({"source": lines, "target": lines[::-1]})):
        assert row.masked_texts != (lines[row.row_index], lines[-1 - row.row_index])


def parse_toml(directory: Path) -> None:
    [path] = directory.iterdir()
    if path.stem == "settings":
        load_config(path, {}).to_record()
    else:
        read_decisions(path).match_pairs(pl.DataFrame(schema=PAIR_COLUMNS))


TARGETS: dict[str, tuple[Callable[[Path], None], list[Files]]] = {
    "subtitles": (
        parse_subtitles,
        [
            *({path.name: path.read_bytes()} for path in sorted(EXAMPLES_DIRECTORY.rglob("*.[asv][rst][st]"))),
            {"a.smi": render_rows('<SYNC Start={n}000><P Class=EN>{0}<br>&nbsp;<P Class="VI">{1}', "<SAMI><BODY>\n")},
            {
                "a.ttml": render_rows(
                    '<p begin="{n}s" dur="20f"><span>{0}</span><br/></p>', "<tt><body>\n", "</body></tt>"
                )
            },
            {"a.sub": render_rows("{{{n}00}}{{{n}50}}{0}|/{1}", "{1}{1}25\n")},
            {"a.mpl": render_rows("[{n}00][{n}50]{0}|/{1}")},
            {"a.txt": render_rows("00:00:0{n}:{0}|C:\\new\\n{1}")},
            {"a.json3": render_rows(JSON3_EVENT, '{"wireMagic": "pb3", "events": [', "{}]}", quote='\\"')},
            {
                "a.srv1": render_rows(
                    '<text start="{n}.5" dur="2">{0} &amp;#39;</text>', "<transcript>", "</transcript>"
                )
            },
            {
                "a.json": render_rows(
                    '{{"start": {n}, "end": {n}.5, "text": "{0}"}},', '{"segments": [', '{"text": ""}]}', quote='\\"'
                )
            },
            {"a.srv3": render_rows(SRV3_EVENT, '<timedtext format="3"><body>', "</body></timedtext>")},
            {"a.srt": render_rows("0:0:{n},0 --> 0:0:{n},9\n-{0}\n[S1]: 📱《船は➡ नाव| och-\n")},
            {"a.sbv": render_rows("0:00:0{n}.000,0:00:0{n}.900\n{0}\n")},
        ],
    ),
    "delimited": (
        parse_bitexts,
        [
            {"a.tsv": render_rows("{0}\t{1}")},
            {"a.tsv": render_rows("{0}\t{1}\tfilm.srt")},
            {"a.txt": render_rows("{0} ||| {1}")},
            {"a.csv": render_rows('{n},"{0}","{1}",film,{n}', "id,en,vi,document,position\n", quote='""')},
            {"a.csv": render_rows('"{0}";"{1}";{n}', "Title\n\nsource;target;start_ms\n", quote='""')},
        ],
    ),
    "records": (
        parse_bitexts,
        [
            {"a.jsonl": render_rows('{{"translation": {{"en": "{0}", "vi": "{1}"}}, "position": {n}}}', quote='\\"')},
            {"a.json": render_rows('{{"source": "{0}", "target": "{1}", "document": "a", "end_ms": 5}}', quote='\\"')},
            {"a.json": render_rows('{{"en": "{0}", "vi": "{1}"}},', '{"a": 1, "data": [', "{}]}", quote='\\"')},
            {"a.json": render_rows('["{0}", "{1}"],', "[", '["a", "b"]]', quote='\\"')},
            {"a.jsonl": render_rows(CHAT_RECORD, quote='\\"')},
            {
                "a.xlsx/_rels/.rels": render_relationship("officeDocument", "xl/workbook.xml"),
                "a.xlsx/xl/_rels/workbook.xml.rels": render_relationship("worksheet", "worksheets/sheet1.xml"),
                "a.xlsx/xl/workbook.xml": b'<workbook><sheets><sheet name="a" r:id="r"/></sheets></workbook>',
                "a.xlsx/xl/worksheets/sheet1.xml": render_rows(
                    '<row r="{n}"><c r="A{n}" t="str"><v>{0}</v></c><c r="B{n}" t="str"><v>{1}</v></c></row>',
                    "<worksheet><sheetData>",
                    "</sheetData></worksheet>",
                ),
            },
            {
                "a.tmx": render_rows(
                    '<tu><prop type="x-document">a</prop><tuv xml:lang="en-US"><seg>{0}<ph>b</ph></seg></tuv>'
                    '<tuv lang="vi"><seg><hi>{1}</hi></seg></tuv></tu>',
                    '<?xml version="1.0" encoding="UTF-8"?>\n<tmx version="1.4"><header/><body>\n',
                    "</body></tmx>",
                )
            },
        ],
    ),
    "localization": (
        parse_bitexts,
        [
            {
                "a.po": render_rows(
                    '#, c-format\nmsgid "{0}"\nmsgid_plural "{0}"\nmsgstr[0] ""\n"{1}"\nmsgstr[1] "{1}"\n',
                    'msgid ""\nmsgstr "Language: vi\\nPlural-Forms: nplurals=2; plural=n != 1;\\n"\n\n',
                    quote='\\"',
                )
            },
            {
                "a.xlf": render_rows(
                    '<trans-unit><source>{0}<x id="1"/></source><target state="final"><g>{1}</g></target></trans-unit>',
                    '<xliff version="1.2"><file source-language="en" target-language="vi">\n',
                    "</file></xliff>",
                )
            },
        ],
    ),
    "documents": (
        parse_documents,
        [
            *({path.name: path.read_bytes()} for path in sorted(DOCUMENTS_DIRECTORY.iterdir())),
            {"a.txt": render_rows("{n}. Dr. Le said {0} So did the U.S. trans-\nlator… {1} 「船。」と")},
            {"a.html": render_rows('<div class="nav"><a href="a">{0}</a></div><p>{0}<br>{1}</p>', "<html><body>")},
        ],
    ),
    "packages": (
        parse_documents,
        [
            {
                "a.epub/META-INF/container.xml": b'<container><rootfile full-path="a.opf"/></container>',
                "a.epub/a.opf": b'<package><item id="a" href="a.xhtml"/><itemref idref="a" linear="yes"/></package>',
                "a.epub/a.xhtml": render_rows('<p epub:type="a">{0}<a id="b"/><br/>{1}</p>', "<html><body>"),
            },
            {
                "a.docx/[Content_Types].xml": f'<Types xmlns="{OPENXML}/package/2006/content-types"><Default '
                'Extension="xml" ContentType="application/vnd.openxmlformats-officedocument.wordprocessingml.'
                'document.main+xml"/></Types>'.encode(),
                "a.docx/_rels/.rels": render_relationship("officeDocument", "word/document.xml"),
                "a.docx/word/document.xml": render_rows(
                    '<p><pPr><pStyle val="a"/></pPr><r><t>{0}</t><br/></r><del><r><t>{1}</t></r></del></p>',
                    f'<document xmlns="{OPENXML}/wordprocessingml/2006/main"><body>',
                    "</body></document>",
                ),
            },
        ],
    ),
    "pdf": (
        parse_documents,
        [
            {
                "a.pdf": render_rows(
                    "BT /F 10 Tf 1 0 0 1 72 7{n}0 Tm ({0} trans-) Tj ET",
                    PDF_HEADER,
                    "endstream endobj\ntrailer <</Root 1 0 R>>",
                )
            }
        ],
    ),
    "pages": (
        parse_web_page,
        [
            {
                "a.html": render_rows(
                    '<link rel="alternate" hreflang="vi" href="//a:80/vi?{n}"><a href="../b#c">{0}</a>'
                )
            },
            {
                "a.xml": render_rows(
                    '<url><loc>https://a.example/{n}</loc><link rel="alternate" hreflang="vi" href="/vi/{n}"/></url>',
                    "<urlset>",
                    "</urlset>",
                )
            },
        ],
    ),
    "private-data": (
        mask_private_data,
        [
            {"a.txt": b"Tel. +44 (0)20 7946 0958 / 0912 345 678 on 12.03.2019, a.b @ mail . com, password: a1b2c3d4e5"},
            {"a.txt": b"BE68 5390 0754 7034 or account number 31926819\n4111 1111 1111 1111, https://a:b@c.example"},
        ],
    ),
    "moses": (
        parse_bitexts,
        [
            render_moses_files("@"),
            render_moses_files("@ &apos;s , &quot; ."),
            render_moses_files("@") | {"a.ids": render_rows("en/1.xml.gz\tvi/2.xml.gz\t{n}\t{n}")},
            render_moses_files("@", "<url>a</url>\n<talkid>7</talkid>\n<title>Ferries</title>\n"),
            render_moses_files(
                '<seg id="{n}"> @ &amp; </seg>', '<?xml version="1.0"?>\n<mteval><doc docid="7">\n', "</doc>"
            ),
        ],
    ),
    "toml": (
        parse_toml,
        [
            {"settings.toml": b'preset = "default"\noff = ["numbers"]\nseed = 1\n[thresholds]\nmisaligned = 0.5\n'},
            {"settings.toml": b'eval = "iwslt15"\nlexicon = ["a/b"]\nsemantic = "c"\ndecisions = "d"\ntest = 5\n'},
            {"decisions.toml": b'[[keep]]\ndocument = "a"\nposition = 3\n[[drop]]\nsource = "b"\ntarget = "c"\n'},
            {"decisions.toml": b'[[edit]]\nsource = "a"\nnew_target = "b"\n[[label]]\nsource = "a"\ncorrect = true\n'},
            {"decisions.toml": b'[[pin]]\ndocument = "a"\ntarget_document = "b"\n[[drop]]\ndocument = "a"\n'},
        ],
    ),
}
