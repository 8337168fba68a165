"""PO and XLIFF files as bitext."""

import polars as pl
import pytest

from corpuskit.errors import InvalidFileError
from corpuskit.inputs.bitext import find_bitexts
from corpuskit.inputs.discovery import discover_files
from corpuskit.text.language_codes import parse_language_pair

PO = r"""msgid ""
msgstr "Language: vi_VN\nPlural-Forms: nplurals=1; plural=0;\n"

msgctxt "menu"
msgid "Open the "
"\"ferry\"\nmap"
msgstr "Mở bản đồ \"phà\""

#, fuzzy, c-format
msgid "Close"
msgstr "Mở"

msgid "Untranslated"
msgstr ""

msgid "One ticket"
msgid_plural "%d tickets"
msgstr[0] "Một vé"

#~ msgid "Old"
#~ msgstr "Cũ"
"""
XLIFF_1 = """<?xml version="1.0"?><xliff version="1.2" xmlns="urn:oasis:names:tc:xliff:document:1.2">
<file source-language="en-US" target-language="vi"><body>
<trans-unit><source>Open the<x ctype="lb"/><g>"ferry"</g> map</source>
  <target><bpt>&lt;b></bpt>Mở bản đồ "phà"</target>
  <alt-trans><source>Other</source><target>Khác</target></alt-trans></trans-unit>
<trans-unit><source>Close</source><target state="needs-review-translation">Mở</target></trans-unit>
<trans-unit><source>Close</source><target state-qualifier="fuzzy-match">Mở</target></trans-unit>
<trans-unit><source>Untranslated</source></trans-unit>
<group translate="no"><trans-unit><source>Name</source><target>Name</target></trans-unit></group>
<trans-unit><source>One ticket Two</source>
  <seg-source><mrk mtype="seg" mid="1">One ticket</mrk> <mrk mtype="seg" mid="2">Two</mrk></seg-source>
  <target><mrk mtype="seg" mid="1">Một vé</mrk><mrk mtype="seg" mid="2"/></target></trans-unit>
</body></file>
<file source-language="en" target-language="de"><trans-unit><source>No</source><target>Nein</target></trans-unit></file>
</xliff>"""
XLIFF_2 = """<xliff version="2.0" xmlns="urn:oasis:names:tc:xliff:document:2.0" srcLang="en" trgLang="vi"><file><unit>
<segment><source>Open the <pc id="1">"ferry"</pc> map</source><target>Mở bản đồ "phà"</target></segment>
<segment state="initial"><source>Close</source><target>Mở</target></segment>
<segment state="final"><source>One ticket</source><target>Một vé</target></segment>
</unit></file></xliff>"""
PAIRS = [('Open the "ferry" map', 'Mở bản đồ "phà"'), ("One ticket", "Một vé")]


def read_pairs(path, content, langs="en-vi"):
    path.write_text(content, encoding="utf-8")
    [bitext], _ = find_bitexts(discover_files([path]).bitexts, parse_language_pair(langs))
    return pl.concat(bitext.read_batches(100)).select("source", "target").rows()


@pytest.mark.parametrize(
    ("name", "content"), [("a.po", PO), ("a.xlf", XLIFF_1), ("a.xliff", XLIFF_2), ("a.xml", XLIFF_1)], ids=range(4)
)
def test_only_finished_units_are_read(tmp_path, name, content):
    assert read_pairs(tmp_path / name, content) == PAIRS
    assert read_pairs(tmp_path / name, content, "vi-en") == [pair[::-1] for pair in PAIRS]
    with pytest.raises(InvalidFileError) as error:
        read_pairs(tmp_path / name, content, "en-ja")
    assert error.value.reason == "other_language"


def test_string_of_many_continuation_lines_is_joined(tmp_path):
    content = 'msgid "Wait"\nmsgstr ""\n' + '"Đợi \\"đã\\" "\r\n' * 30 + '\nmsgid "Go"\nmsgstr "Đi"\n'
    [(_, translation), last_pair] = read_pairs(tmp_path / "vi.po", content)
    assert (translation.split(), last_pair) == (["Đợi", '"đã"'] * 30, ("Go", "Đi"))


def test_plural_forms_follow_the_catalog_header(tmp_path):
    content = r"""msgid ""
msgstr "Plural-Forms: nplurals=3; plural=n==0 ? 0 : n==1 ? 1 : 2;\n"

msgid "One ship"
msgid_plural "Many ships"
msgstr[0] "Nav kuģu"
msgstr[1] "Viens kuģis"
msgstr[2] "Daudz kuģu"
"""
    expected = [("One ship", "Viens kuģis"), ("Many ships", "Daudz kuģu")]
    assert read_pairs(tmp_path / "lv.po", content, "en-lv") == expected


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.po", 'msgid "Go"\nmsgstr "Đi"\nstray', "line 3"),
        ("a.po", 'msgid "Go"\nmsgstr ""\n', "no translated unit"),
        ("a.xlf", XLIFF_2[:-20], "not well-formed"),
        ("a.xlf", '<!DOCTYPE x [<!ENTITY a "b">]>' + XLIFF_2, "entities"),
    ],
    ids=range(4),
)
def test_invalid_files_are_rejected(tmp_path, name, content, message):
    with pytest.raises(InvalidFileError, match=message):
        read_pairs(tmp_path / name, content)
