import pytest
from hypothesis import given
from hypothesis import strategies as st

from corpuskit.subtitles.cues import Cue
from corpuskit.subtitles.dialogue import keep_dialogue


def extract_texts(*texts):
    return [cue.text for cue in keep_dialogue([Cue(3000 * n, 3000 * n + 2500, text) for n, text in enumerate(texts)])]


@pytest.mark.parametrize(
    ("text", "speech"),
    [
        ("(sighs) I left it there.", "I left it there."),
        ("I left it [coughs] there.", "I left it there."),
        ("Fine. (door\nslams)", "Fine."),
        ("BINH: Row faster!", "Row faster!"),
        ("MAN 2 (on radio):\nRow faster!", "Row faster!"),
        ("LAN: Ready?\nNAM: Not yet.", "Ready?\n- Not yet."),
        ("- [gulls cry]\n- [Lan] Look!", "- Look!"),
        ("- ♪ Down the river\n- Stop singing.", "- Stop singing."),
        ("♪ Down the river ♪\nStop singing.", "Stop singing."),
        ("Have some bánh mì.\nT/N: a filled baguette", "Have some bánh mì."),
        ("（船長(せんちょう)）港(みなと)へ行こう", "港へ行こう"),
        ("【船长】我们走吧", "我们走吧"),
        ("–Ready?\n—Not yet.", "- Ready?\n- Not yet."),
        ("-Ready? -Not yet.", "- Ready?\n- Not yet."),
        ("- Đi chưa - Chưa đâu", "- Đi chưa\n- Chưa đâu"),
        (">> Ready? >> Not yet.", "- Ready?\n- Not yet."),
        ("-and then it sank.", "and then it sank."),
        ("The boat\n- our only boat - sank.", "The boat -\nour only boat - sank."),
        ("[SPEAKER_00]: Row faster!", "Row faster!"),
        ("spk_0: Row faster!", "Row faster!"),
        ("[S1] : Ready?\n[S2]: Not yet.", "Ready?\n- Not yet."),
        ("- [Lan]: Ready? [Nam]: not yet.", "- Ready?\n- not yet."),
        ("(Speaker 2):\nand then it sank.", "and then it sank."),
        ("【船长】：我们走吧", "我们走吧"),
        ("📱（船長）港へ行こう", "港へ行こう"),
        ("（船長）☎\ufe0fもしもし\n⚟聞こえる？⚞", "もしもし\n聞こえる？"),
        ("Nam &amp; Minh", "Nam & Minh"),
    ],
)
def test_annotations_are_removed(text, speech):
    assert extract_texts(text) == [speech]


@pytest.mark.parametrize(
    "text",
    [
        "[thunder]",
        "( water\nsplashing )",
        "* Möwen schreien *",
        "♪ Down the river,\ndown to the sea ♪",
        "# Down the river #",
        "down to the sea ♪",
        "♪♪",
        "...",
        "",
        "HAI PHONG, 1984",
        "Synced and corrected by riverfan\nwww.example.org",
        "Subtitle translation by: Sao Mai",
        "Phụ đề dịch bởi nhóm Sao Mai",
        "Biên dịch: Sao Mai",
        "Subtítulos por Sao Mai",
        "Перевод: Sao Mai",
        "字幕翻译：小河",
        "Advertise your product or brand here",
        "-= www.example.org =-",
    ],
)
def test_non_speech_cue_is_dropped(text):
    assert extract_texts("Hello.", text, "Goodbye.") == ["Hello.", "Goodbye."]


@pytest.mark.parametrize(
    "text",
    [
        "Take the point (x, y) and f(x) on [1, 2], where a < b.",
        "(x, y)",
        "Read items[first] and sin(theta).",
        "The hull (the body of the boat) leaks.",
        "-1 is the answer.",
        "Remember: Boats sink.",
        "Step 1: Untie the rope.",
        "DNA: the code of life.",
        "She said: Go home.",
        "Ví dụ: Con thuyền này.",
        "他说：我们走吧",
        "We leave at 10:30.",
        "You are #1 at C# and 2 * 3 * 4.",
        "*Really* cold, I mean.",
        "Go to www.example.org for the timetable.",
        "Translation: he is not coming.",
        "The book was translated by my aunt.",
        "STOP THE BOAT!",
        "[1]: the first element.",
        "(b): the second option.",
        "📞 Call the harbor office.",
        "この📱のマークを押して",
        "It is a well-known trick - and an old one.",
    ],
)
def test_speech_resembling_an_annotation_is_kept(text):
    assert extract_texts("Hello.", text, "Goodbye.") == ["Hello.", text, "Goodbye."]


@pytest.mark.parametrize(
    "texts",
    [
        ["and then the point is", "translated by two units"],
        ["You will find it at", "www.example.org"],
        ["We query it with SQL every day.", "SQL: A language for tables."],
        ["WHERE IS THE BOAT", "I TOLD YOU: IT SANK", "OH NO"],
    ],
)
def test_context_disambiguates_speech(texts):
    assert extract_texts(*texts) == texts


def test_recurring_names_are_speaker_labels():
    texts = ["Beth: Hello.", "Nam: Hi.", "Beth: Look: It floats.", "Remember: Row.", "Minh: I will."]
    assert extract_texts(*texts) == ["Hello.", "Hi.", "Look: It floats.", "Remember: Row.", "I will."]


def test_inline_parenthetical_is_removed_if_file_parenthesizes_sounds():
    assert extract_texts("(wind)", "(gulls)", "(bell rings)", "We are (shivers) nearly there.") == [
        "We are nearly there."
    ]


def test_frames_and_layers_merge_but_repeated_replies_do_not():
    frames = [Cue(start, start + 40, "Hold on!") for start in range(0, 400, 40)]
    layers = [Cue(1000, 2000, "Pull!")] * 2
    typewriter_frames = [Cue(3000, 3100, "Ro"), Cue(3100, 3200, "Row n"), Cue(3200, 4000, "Row now.")]
    repeated_reply = [Cue(5000, 6000, "No."), Cue(6000, 7000, "No.")]
    merged = [Cue(0, 400, "Hold on!"), layers[0], Cue(3000, 4000, "Row now."), *repeated_reply]
    assert keep_dialogue(repeated_reply + typewriter_frames + layers + frames) == merged


def test_roll_up_captions_are_deduplicated():
    rolling = ["we left", "we left", "we left\nat dawn", "at dawn", "at dawn\nand rowed", "and rowed\nall day"]
    assert extract_texts(*rolling) == ["we left", "at dawn", "and rowed", "all day"]


def test_recognizer_loop_is_reduced_to_its_first_cue():
    looped_text = "The ferry leaves at dawn."
    texts = ["Hello.", looped_text, looped_text, looped_text.lower(), "The ferry leaves\nat dawn", "Goodbye."]
    cues = [Cue(2000 * index, 2000 * index + 2000, text) for index, text in enumerate(texts)]
    assert keep_dialogue(cues) == [cues[0], cues[1], cues[-1]]


@pytest.mark.parametrize(
    ("texts", "count", "expected_count"),
    [
        (["The ferry leaves at dawn."], 2, 2),
        (["The ferry leaves at dawn."], 3, 1),
        (["请大家订阅我的频道"], 3, 1),
        (["Pull!"], 4, 4),
        (["Thank you."], 30, 1),
        (["Where is the ferry?", "It left."], 2, 2),
        (["Where is the ferry?", "It left."], 4, 1),
    ],
)
def test_repetition_is_a_loop_only_above_a_minimum_count(texts, count, expected_count):
    assert extract_texts(*texts * count) == texts * expected_count


TOKENS = st.sampled_from(["Hello", "đi", "NAM", *"-–[]()（）*#♪:.?\n ", ">>", "&amp;"])


@given(st.lists(st.builds(Cue, st.integers(0, 9000), st.integers(0, 9000), st.lists(TOKENS).map("".join))))
def test_output_is_sorted_and_has_no_blank_lines(cues):
    dialogue = keep_dialogue(cues)
    starts = [cue.start_ms for cue in dialogue]
    assert starts == sorted(starts)
    assert set(starts) <= {cue.start_ms for cue in cues}
    assert all(line and line == line.strip() for cue in dialogue for line in cue.text.split("\n"))


def test_an_unpaired_hash_marks_lyrics_only_in_a_file_with_such_lyrics():
    texts = ["#metoo changed everything for us.", "Call the office.", "Now press #"]
    assert extract_texts(*texts) == texts
    assert extract_texts("# Down the river", "down to the sea #") == []
