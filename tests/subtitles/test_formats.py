import pytest
from hypothesis import given
from hypothesis import strategies as st

from corpuskit.errors import InvalidFileError
from corpuskit.subtitles.cues import Cue
from corpuskit.subtitles.dialogue import keep_dialogue
from corpuskit.subtitles.formats import has_subtitle_signature
from corpuskit.subtitles.read import read_cues

CUES = [Cue(1000, 2520, "The ferry was built in\n1984"), Cue(3000, 4000, "Phà đã cũ rồi.")]
SRT = f"1\n00:00:01,000 --> 00:00:02,520\n{CUES[0].text}\n\n2\n00:00:03,000 --> 00:00:04,000\n{CUES[1].text}\n"
ASS_HEADER = """[Script Info]
[V4+ Styles]
Format: Name, Fontname
Style: Main,Arial
Style: Other,Arial
Style: Fancy,Brush
[Events]
Format: Layer, Start, End, Style, Name, MarginL, MarginR, MarginV, Effect, Text
"""
FILES = {
    "srt": SRT,
    "srt, blank line in a cue": SRT.replace("built in\n", "built in\n\n"),
    "srt, no blank lines": SRT.replace("\n\n", "\n"),
    "srt, double spaced": SRT.replace("\n", "\n\n"),
    "srt, no counters": SRT[2:].replace("\n2\n", "\n"),
    "srt, counters that jump": SRT.replace("\n2\n", "\n17\n"),
    "srt, short times": SRT.replace("00:00:02,520", "0:0:2.52").replace("00:00:03,000", "00:00:03"),
    "srt, title and position": "My film\n\n" + SRT.replace("02,520", "02,520 X1:40 X2:600"),
    "srt, tags": SRT.replace("ferry", r"{\an8}<i>ferry</i>"),
    "webvtt": """WEBVTT - a title

STYLE
::cue { color: red }

opening
00:01.000 --> 00:02.520 align:start
<v Lan>The <00:01.500><c.red>ferry</c> was built in
1984

NOTE check this
with the captain

second cue
00:03.000 --> 00:04.000
Phà đã <ruby>cũ<rt>old</rt></ruby> rồi.""",
    "srt, escaped line break": SRT.replace("built in\n", "built in\\n"),
    "json3": """{"wireMagic": "pb3", "pens": [{}], "events": [{"tStartMs": 0, "dDurationMs": 9000, "id": 1},
{"tStartMs": 1000, "dDurationMs": 1520, "segs": [{"utf8": "The ferry"}, {"utf8": " was built in\\n1984"}]},
{"tStartMs": "3000", "dDurationMs": 1000.0, "segs": [{"utf8": "Phà đã cũ rồi."}]}]}""",
    "whisper": '{"text": "'
    + "A long transcript. " * 300
    + """", "segments": [
{"id": 0, "seek": 0, "start": 1.0, "end": 2.52, "text": " The ferry was built in\\n1984", "tokens": [1, 2]},
{"id": 1, "avg_logprob": NaN, "start": 3, "end": 4, "text": " Phà đã cũ rồi."}], "language": "en"}""",
    "whisper.cpp": """{"systeminfo": "AVX = 1", "transcription": [
{"timestamps": {"from": "00:00:01,000"}, "offsets": {"from": 1000, "to": 2520},
"text": "The ferry was built in\\n1984"},
{"offsets": {"from": 3000, "to": 4000}, "text": " Phà đã cũ rồi."}]}""",
    "whisper, transformers": """{"text": "The ferry", "chunks": [
{"timestamp": [1.0, 2.52], "text": " The ferry was built in\\n1984"},
{"timestamp": [3, 4], "text": "Phà đã cũ rồi."}]}""",
    "srv3, control characters": """<timedtext format="3"><body>
<p t="1000" d="1520">The&#xB;fer&#31;ry was built in<br/>1984</p>
<p t="3000" d="1000">Phà\x0bđã\x01 cũ rồi.</p></body></timedtext>""",
    "srv1": """<?xml version="1.0" encoding="utf-8" ?><transcript>
<text start="1" dur="1.52">The &lt;i&gt;ferry&lt;/i&gt; was built in
1984</text><text start="3.0" dur="1">Ph&amp;#224; đã cũ rồi.</text></transcript>""",
    "srv2": """<timedtext><window id="1" t="0"/><text t="1000" d="1520">The ferry was built in
1984</text><text t="3000" d="500">Phà đã</text><text t="3400" d="600" append="1"> cũ rồi.</text></timedtext>""",
    "srv3": """<timedtext format="3"><head><pen id="1" b="1"/></head><body>
<p t="1000" d="1520">The <s p="1">ferry</s> was built in<br/>1984</p>
<p t="3000" d="1000"><s>Phà</s><s t="200"> đã cũ rồi.</s></p></body></timedtext>""",
    "sbv": "0:00:01.000,0:00:02.520\nThe ferry was built in[br]1984\n\n0:00:03.000,0:00:04.000\nPhà đã cũ rồi.",
    "microdvd": "{1}{1}25.000\n{25}{63}{y:i}The ferry was built in|/1984\n{75}{100}{C:$0000ff}Phà đã cũ rồi.",
    "ass": ASS_HEADER
    + r"""Dialogue: 0,0:00:01.00,0:00:02.52,Main,Lan,0,0,0,,The {\i1}ferry{\i0} was {check this}built in\N1984
Comment: 0,0:00:02.00,0:00:03.00,Main,,0,0,0,,An older wording.
Dialogue: a broken line
Dialogue: 0,0:00:03.00,0:00:04.00,Main,,0,0,0,,Phà\hđã cũ rồi.""",
    "ass, other fields": "[Events]\nFormat: Start, End, Text\n"
    "Dialogue: 0:00:01.00,0:00:02.52,The ferry was built in\\N1984\nDialogue: 0:00:03.00,0:00:04.00,Phà đã cũ rồi.",
    "ttml": """<?xml version="1.0" encoding="utf-8"?>
<tt xmlns="http://www.w3.org/ns/ttml" xmlns:p="http://www.w3.org/ns/ttml#parameter" p:frameRate="25" p:tickRate="100">
<head><metadata>A title</metadata></head><body><div begin="1s">
<p begin="0s" end="00:00:01:13"><span>The ferry
   was built in<br/>1984</span></p>
<p begin="200t" dur="1000ms">Phà <span xml:lang="x">đã</span> cũ<!-- why? --> rồi.</p></div></body></tt>""",
    "sami": """<SAMI><HEAD><TITLE>A title</TITLE><STYLE><!-- .ENCC {lang: en} --></STYLE></HEAD><BODY>
<SYNC Start=1000><P Class=ENCC ID=Source>Lan<P Class=ENCC>The <i>ferry</i>
was built in<br>1984
<SYNC Start=2520><P Class=ENCC>&nbsp;
<sync start="3000"><p class="ENCC">Phà đã cũ rồi.</p></sync><SYNC Start=4000>&nbsp</BODY></SAMI>""",
}


def parse_text(text):
    return read_cues(text.encode(), "film.txt")


def parse_cue_texts(text):
    return [cue.text for cue in parse_text(text)]


def format_timestamp(ms):
    return f"{ms // 3600000:02}:{ms // 60000 % 60:02}:{ms // 1000 % 60:02},{ms % 1000:03}"


def format_event(second, text, style="Main", effect="", seconds=2):
    start, end = (format_timestamp(time * 1000).replace(",000", ".00") for time in (second, second + seconds))
    return f"Dialogue: 0,{start},{end},{style},,0,0,0,{effect},{text}\n"


@pytest.mark.parametrize("variant", FILES)
@pytest.mark.parametrize(("line_end", "encoding"), [("\n", "utf-8"), ("\r\n", "utf-16"), ("\r", "utf-8-sig")])
def test_every_format_yields_the_same_cues(variant, line_end, encoding):
    assert read_cues(FILES[variant].replace("\n", line_end).encode(encoding), "misnamed.srt") == CUES


@pytest.mark.parametrize("variant", [variant for variant in FILES if "title" not in variant])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_every_format_has_a_signature(variant, encoding):
    assert has_subtitle_signature(FILES[variant].encode(encoding))


@pytest.mark.parametrize(
    "text",
    [
        "10:30:15: the ferry left.\nIt was late.\nNobody minded.\n",
        "[1][2] The ferry was built in 1984.\nIt is old.\n",
        "00:00:01\tHello.\tChào.\n" * 9,
        "Hello.\n00:00:01,000 --> 00:00:02,000\nGoodbye.\n",
        '{"en": "List the \\"events\\": [{", "vi": "wireMagic", "events": [{"id": 1}]}\n',
        '{"segments": [{"start": 1, "en": "Hello.", "vi": "Chào."}]}',
        '{"text": "Hello.", "translation": "Chào."}\n{"text": "Good',
        "<transcript><seg>Hello.</seg></transcript>",
    ],
)
def test_bitext_has_no_subtitle_signature(text):
    assert not has_subtitle_signature(text.encode())


def test_overlong_character_reference_becomes_a_replacement_character():
    text = f'<transcript><text start="1" dur="1">Hi &amp;#{"9" * 5000};</text></transcript>'
    assert parse_text(text) == [Cue(1000, 2000, "Hi \ufffd")]


def test_mpl2_times_are_tenths_of_a_second():
    assert parse_text("[10][25]The ferry|/is late.\n[30][]Why?") == [
        Cue(1000, 2500, "The ferry\nis late."),
        Cue(3000, 6000, "Why?"),
    ]


@pytest.mark.parametrize(
    "text",
    [
        "00:00:01:The ferry|is late.\n00:00:02:12 minutes.\n00:00:03:\n01:00:00:Why?",
        "0:00:01=The ferry|is late.\n\n0:00:02=12 minutes.\n\n0:00:03=\n\n1:00:00=Why?",
        "0:00:01,1=The ferry\n0:00:01,2=is late.\n0:00:02,1=12 minutes.\n0:00:02,2=\n0:00:03,1=\n1:00:00,1=Why?",
    ],
)
def test_tmplayer_cue_ends_at_next_timestamp_or_after_reading_time(text):
    *cues, last_cue = parse_text(text)
    assert cues == [Cue(1000, 2000, "The ferry\nis late."), Cue(2000, 3000, "12 minutes.")]
    assert 3_600_000 == last_cue.start_ms < last_cue.end_ms < 3_603_000


@pytest.mark.parametrize(
    "text",
    [
        """{"events": [{"dDurationMs": 4000, "wWinId": 1, "segs": [{"utf8": "we"}, {"utf8": " left"}]},
{"tStartMs": 1990, "dDurationMs": 2010, "aAppend": 1, "segs": [{"utf8": "\\n"}]},
{"tStartMs": 2000, "dDurationMs": 3000, "wWinId": 1, "segs": [{"utf8": "at dawn"}]}]}""",
        """<timedtext format="3"><body><w t="0" id="1"/><p t="0" d="4000" w="1"><s>we</s><s t="300"> left</s></p>
<p t="1990" w="1" a="1">\n</p><p t="2000" d="3000" w="1"><s>at dawn</s></p></body></timedtext>""",
        '<transcript><text start="0" dur="4">we left</text><text start="2" dur="3">at dawn</text></transcript>',
    ],
)
def test_rolling_automatic_captions_do_not_overlap(text):
    assert parse_text(text) == [Cue(0, 2000, "we left"), Cue(2000, 5000, "at dawn")]


def format_srt(*texts):
    return "".join(f"00:00:0{index},000 --> 00:00:0{index},900\n{text}\n\n" for index, text in enumerate(texts))


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (r"Chiamo mio fratello\ne poi parto.", "Chiamo mio fratello\ne poi parto."),
        (r"- Ready?\r\n- Not yet.\n", "- Ready?\n- Not yet."),
        (r'She said: \n"Row."', 'She said: \n"Row."'),
        (r"渡船\n来了", "渡船\n来了"),
        (r"Open C:\new and then\nclose it,\nnow.", "Open C:\\new and then\nclose it,\nnow."),
    ],
)
def test_escaped_line_break_is_converted(text, expected):
    assert parse_cue_texts(format_srt(text)) == [expected]


@pytest.mark.parametrize(
    "text",
    [
        r"Save it in C:\new.",
        r"Open d:\Program Files\nginx now.",
        r"It is on \\nas\news or in ..\node_modules.",
        r"Edit docs\notes.txt and src\main\nav first.",
        r"Here \nabla f \neq 0 and $a\nu$ holds.",
        r'Type print("one\ntwo") or "\n".',
        r"End each line with \n and go on.",
    ],
)
def test_backslash_that_is_content_is_kept(text):
    assert parse_cue_texts(format_srt(text)) == [text]


def test_escape_between_spaces_is_converted_if_frequent():
    assert parse_cue_texts(format_srt(r"We left \n at dawn.", r"It was \n cold.")) == [
        "We left \n at dawn.",
        "It was \n cold.",
    ]


LINES = st.lists(
    st.sampled_from(["Yes.", "42", "- Đi đâu?", "a < b", "10:30 -> 11:00", "NOTE", "[Events]"]), min_size=1
)


@given(st.lists(st.tuples(st.integers(0, 10**8), LINES), min_size=1), st.sampled_from(["\n", "\n\n", "\n \n\n"]))
def test_srt_round_trip(entries, gap):
    cues = [Cue(start, start + 900, "\n".join(lines)) for start, lines in entries]
    blocks = [
        f"{number}\n{format_timestamp(cue[0])} --> {format_timestamp(cue[1])}\n{cue.text}"
        for number, cue in enumerate(cues, 1)
    ]
    assert parse_text(gap.join(blocks)) == cues


def test_invalid_timestamp_is_interpolated():
    blocks = [
        f"{n}\n{format_timestamp(n * 4000)} --> {format_timestamp(n * 4000 + 2000)}\nLine {n}.\n" for n in range(1, 21)
    ]
    cues = parse_text("\n".join(blocks).replace("00:00:20,000", "00:00:2O,000"))
    assert [cue.text for cue in cues] == [f"Line {n}." for n in range(1, 21)]
    assert cues[3].end_ms <= cues[4].start_ms < cues[4].end_ms == 22000


def test_out_of_range_timestamp_is_clamped():
    lines = "".join(f'<p begin="{time}">Hello.</p>' for time in ["1s"] * 10 + ["999999999999999999h"])
    assert parse_text(f"<tt><body>{lines}</body></tt>")[-1] == Cue(360_000_000, 360_000_000, "Hello.")


def test_webvtt_voices_are_turns():
    (cue,) = keep_dialogue(parse_text("WEBVTT\n\n00:01.000 --> 00:02.000\n<v Lan>Ready?</v> <v Nam>Not yet.</v>"))
    assert cue.text == "- Ready?\n- Not yet."


def test_each_language_gets_separate_cues():
    sami = """<SAMI><BODY><SYNC Start=1000><P Class=EN>Good morning.<P Class=VI>Chào buổi sáng.
<SYNC Start=2000><P Class=EN>&nbsp;<SYNC Start=2500><P Class=VI>&nbsp;</BODY></SAMI>"""
    ttml = """<tt><body><p begin="1s" end="2s"><span xml:lang="en">Good</span> <span xml:lang="en">morning.</span>
<span xml:lang="vi">Chào buổi sáng.</span></p></body></tt>"""
    assert parse_text(sami) == [Cue(1000, 2000, "Good morning."), Cue(1000, 2500, "Chào buổi sáng.")]
    assert parse_cue_texts(ttml) == ["Good morning.", "Chào buổi sáng."]


SIGNS = [
    format_event(5, r"{\p1}m 0 0 l 10 10{\p0}"),
    format_event(5, r"{\k20}ka{\k30}wa"),
    format_event(5, "ka", effect="fx"),
    format_event(5, r"{\pos(10,20)\frz12\fnBrush}Harbour Office"),
    format_event(5, "Closed today.", style="sign_04"),
]


def test_ass_keeps_dialogue_and_drops_signs_and_songs():
    speech = [f"This is what I said the {n}th time." for n in range(30)]
    thoughts = [f"And this is what I thought, part {n}." for n in range(8)]
    lines = [format_event(100 + 3 * n, text) for n, text in enumerate(speech)]
    lines += [format_event(200 + 3 * n, rf"{{\i1}}{text}", "Other") for n, text in enumerate(thoughts)]
    lines += [format_event(300, r"{\pos(640,80)}Mind the sign.")]
    song = [format_event(10 + 5 * n, f"over the water {n}", "Fancy", seconds=5) for n in range(10)]
    assert parse_cue_texts(ASS_HEADER + "".join(SIGNS + song + lines)) == [*speech, *thoughts, "Mind the sign."]


def test_a_signs_track_has_no_cues():
    assert parse_text(ASS_HEADER + "".join(SIGNS)) == []


def test_positioned_broadcast_captions_are_dialogue():
    lines = [format_event(3 * n, rf"{{\pos({n},900)\fs40}}Line {n}.") for n in range(40)]
    assert len(parse_text(ASS_HEADER + "".join(lines))) == 40


@pytest.mark.parametrize(
    ("data", "expected_message"),
    [
        (b" \n", "empty"),
        (b"Just some words.", "no timed lines"),
        (bytes(range(256)) * 4, "no timed lines"),
        (b'{"error": "quota"}', "no timed lines"),
        (b"<!DOCTYPE html><html><body><tt>429</tt> Too many requests</body></html>", "web page"),
        (b"\x00\x00\x01\xba\x44\x00", "VobSub"),
        (b"PK\x03\x04abc", "archive"),
        (b"WEBVTT\n", "no cues"),
        (b'{"wireMagic": "pb3"}', "no cues"),
        (b'{"wireMagic": "pb3", "events": [{"tStartMs": 1', "json3 file is invalid"),
        (b'{"events": [{"tStartMs": "nan", "segs": []}]}', "json3 file is invalid"),
        (b'<timedtext><body><p t="1e999">Hello.</p></body></timedtext>', "invalid timestamp"),
        (b"<tt><body><p begin='50000000t'>Ticks of no stated length.</p></body></tt>", "100 hours"),
        pytest.param(SRT.encode() + b"on and " * 1_500_000, "characters", id="endless cue"),
        (b"1\n00:00:01,000 --> 00:00:02,000\n", "no text"),
        (b"1\n00:00:0x,000 --> 00:00:02,000\nHello.", "invalid timestamp"),
        (b"[Script Info]\nTitle: nothing", "no Dialogue"),
        (b"<tt><body><p begin='1s'>Cut sho", "not well-formed"),
        (b"<tt><body><p begin='soon'>Hello.</p></body></tt>", "invalid timestamp"),
        (b'<!DOCTYPE tt [<!ENTITY a "aa"><!ENTITY b "&a;&a;">]><tt><body><p>&b;</p></body></tt>', "entities"),
    ],
)
def test_invalid_file_is_rejected_with_a_message(data, expected_message):
    with pytest.raises(InvalidFileError, match=expected_message):
        read_cues(data, "film.srt")


def test_xml_parser_loads_no_external_dtd(tmp_path):
    definitions = tmp_path / "definitions.dtd"
    definitions.write_text('<!ENTITY word "private">', encoding="utf-8")
    ttml = f'<!DOCTYPE tt SYSTEM "{definitions.as_uri()}"><tt><body><p begin="1s">A &word;</p></body></tt>'
    assert parse_cue_texts(ttml) == ["A &word;"]


@given(st.sampled_from(list(FILES.values())), st.data())
def test_corrupted_file_is_parsed_or_rejected(text, data):
    start = data.draw(st.integers(0, len(text)))
    end = data.draw(st.integers(start, len(text)))
    try:
        cues = keep_dialogue(parse_text(text[:start] + data.draw(st.text("{}<>:,-\n\\09", max_size=4)) + text[end:]))
    except InvalidFileError as error:
        assert str(error).endswith(".")
    else:
        assert all(cue.text and cue.start_ms >= 0 for cue in cues)


@pytest.mark.parametrize(
    ("texts", "expected"),
    [
        (["Row|home.", "- Now?|- Yes."], ["Row\nhome.", "- Now?\n- Yes."]),
        (["Let P(a|b) be small.", "Row\nhome.", "So a|b."], ["Let P(a|b) be small.", "Row\nhome.", "So a|b."]),
        (["नाव आ गई|चलो|", "देर हो गई|चलो|"], ["नाव आ गई|चलो|", "देर हो गई|चलो|"]),
    ],
)
def test_bar_is_a_line_break_in_a_converted_file(texts, expected):
    blocks = (f"00:00:0{index},000 --> 00:00:0{index},900\n{text}\n\n" for index, text in enumerate(texts))
    assert [cue.text for cue in parse_text("".join(blocks))] == expected


def test_srt_sequence_number_with_a_separator_character():
    text = "1\n00:00:01,000 --> 00:00:02,000\n{}Hi.\n\n\x1c2\n00:00:03,000 --> 00:00:04,000\nBye.\n"
    assert [cue.text for cue in parse_text(text)] == ["Hi.", "Bye."]
