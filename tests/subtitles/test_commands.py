"""Subtitle formats, repairs and language labels, through `align` and `clean`."""

import json

import pytest
from support.builders import Cue, format_srt, make_film, write_file, write_srt

FILM = make_film(7, sentences=20)
DANISH = [
    "Hvornår sejler færgen i morgen?",
    "Jeg ved det ikke, men vi kan spørge kaptajnen.",
    "Han sidder nede på havnen og drikker kaffe.",
    "Hvad skal vi gøre, hvis det blæser for meget?",
    "Så bliver vi nødt til at vente nogle dage.",
    "Min søster har købt billetter til os alle sammen.",
    "Hun glæder sig meget til at møde dig.",
    "Lad os gå hjem og få noget at spise.",
]
NORWEGIAN = [
    "Når går ferga i morgen?",
    "Jeg vet ikke, men vi kan spørre kapteinen.",
    "Han sitter nede på havna og drikker kaffe.",
    "Hva skal vi gjøre hvis det blåser for mye?",
    "Da blir vi nødt til å vente noen dager.",
    "Søsteren min har kjøpt billetter til oss alle sammen.",
    "Hun gleder seg veldig til å møte deg.",
    "La oss gå hjem og få noe å spise.",
]
SWEDISH = [
    "När går färjan i morgon?",
    "Jag vet inte, men vi kan fråga kaptenen.",
    "Han sitter nere i hamnen och dricker kaffe.",
    "Vad ska vi göra om det blåser för mycket?",
    "Då blir vi tvungna att vänta några dagar.",
    "Min syster har köpt biljetter till oss allihop.",
    "Hon ser verkligen fram emot att träffa dig.",
    "Nu går vi hem och äter något.",
]
CROATIAN = [
    "Kada sutra polazi trajekt?",
    "Ne znam, ali možemo pitati kapetana.",
    "On sjedi dolje u luci i pije kavu.",
    "Što ćemo učiniti ako bude prejak vjetar?",
    "Onda ćemo morati čekati nekoliko dana.",
    "Moja sestra je kupila karte za sve nas.",
    "Jako se veseli što će te upoznati.",
    "Idemo kući nešto pojesti.",
]
SERBIAN = [
    "Kada sutra kreće trajekt?",
    "Ne znam, ali možemo da pitamo kapetana.",
    "On sedi dole u luci i pije kafu.",
    "Šta ćemo da radimo ako bude prejak vetar?",
    "Onda ćemo morati da čekamo nekoliko dana.",
    "Moja sestra je kupila karte za sve nas.",
    "Mnogo se raduje što će te upoznati.",
    "Hajdemo kući da nešto pojedemo.",
]
ENGLISH = [
    "When does the ferry leave tomorrow?",
    "I don't know, but we can ask the captain.",
    "It seems he is drinking coffee at the harbor.",
    "What will we do if the wind is too strong?",
    "Then I will have to wait a few days.",
    "My sister has bought tickets for all of us.",
    "I know that she wants to meet you.",
    "Let's go home and eat something.",
]


def create_cues(texts):
    return [Cue(cue.start_ms, cue.end_ms, text) for cue, text in zip(FILM.en, texts, strict=False)]


def format_json3(cues):
    events = [{"tStartMs": start, "dDurationMs": end - start, "segs": [{"utf8": text}]} for start, end, text in cues]
    return json.dumps({"wireMagic": "pb3", "events": events})


def format_srv3(cues):
    paragraphs = "".join(f'<p t="{start}" d="{end - start}">{text}</p>\n' for start, end, text in cues)
    return f'<?xml version="1.0"?>\n<timedtext format="3"><body>{paragraphs}</body></timedtext>'


def format_mpl2(cues):
    return "".join(f"[{start // 100}][{end // 100}]{text}\n" for start, end, text in cues)


def format_tmplayer(cues):
    return "".join(f"0:{start // 60_000:02}:{start // 1000 % 60:02}:{text}\n" for start, _, text in cues)


@pytest.mark.parametrize(
    ("suffix", "format_cues"),
    [("json", format_json3), ("xml", format_srv3), ("txt", format_mpl2), ("txt", format_tmplayer)],
)
def test_format_with_a_generic_suffix_is_aligned(align, tmp_path, suffix, format_cues):
    write_srt(tmp_path / "film.en.srt", FILM.en)
    write_file(tmp_path / f"film.vi.{suffix}", format_cues(FILM.vi))
    assert align(tmp_path) == FILM.pairs


def test_unsupported_formats_are_reported(clean, tmp_path):
    files = {
        "a.scc": ("Scenarist_SCC V1.0\n\n00:00:01:00\t9420 94ae\n", "SCC"),
        "b.txt": ("[ti:Ferry]\n[00:01.00]Row\n[00:02.00]the boat\n", "LRC"),
        "c.stl": (b"850STL25.01" + bytes(2000), "EBU STL"),
        "d.sub": (b"\x00\x00\x01\xba\x44\x00", "OCR"),
        "e.srt": ("<0:00:01> Row. <0:00:02>\n" * 5, "unknown format"),
    }
    for name, (content, _) in files.items():
        write_file(tmp_path / name, content)
    skipped = clean(FILM.write(tmp_path)).skipped
    for name, (_, expected_detail) in files.items():
        assert skipped[name]["reason"] == "unsupported"
        assert expected_detail in skipped[name]["detail"]


@pytest.mark.parametrize("pause_ms", [0, 200])
def test_recognizer_loop_is_not_paired_with_the_speech_that_it_replaced(align, tmp_path, pause_ms):
    looped_cues = [
        Cue(cue.start_ms, next_cue.start_ms - pause_ms, FILM.en[5].text)
        for cue, next_cue in zip(FILM.en[5:11], FILM.en[6:], strict=False)
    ]
    write_srt(tmp_path / "film.en.srt", [*FILM.en[:5], *looped_cues, *FILM.en[11:]])
    write_srt(tmp_path / "film.vi.srt", FILM.vi)
    assert align(tmp_path) == FILM.pairs[:6] + FILM.pairs[11:]


@pytest.mark.parametrize("count", [3, 6])
@pytest.mark.parametrize(
    "chant", [("Pull the oars together!", "Cùng nhau kéo mái chèo!"), ("Pull!", "Kéo mạnh lên nào mọi người!")]
)
def test_translated_chant_yields_its_pair(align, tmp_path, chant, count):
    for cues, text, language in zip(FILM, chant, ("en", "vi"), strict=True):
        chant_cues = [Cue(50_000 - 3000 * index, 52_500 - 3000 * index, text) for index in range(count, 0, -1)]
        write_srt(tmp_path / f"film.{language}.srt", chant_cues + cues)
    assert set(align(tmp_path)) == {chant, *FILM.pairs}


@pytest.mark.parametrize(
    ("langs", "files"),
    [
        ("hr-sr", {"film.hr.srt": CROATIAN, "film.sr.srt": SERBIAN}),
        ("sr-bs", {"film.sr.srt": SERBIAN, "film.bs.srt": CROATIAN}),
        ("nb-da", {"film.nb.srt": NORWEGIAN, "film.da.srt": DANISH}),
        ("en-sr", {"film.en.srt": ENGLISH, "film.sr-Latn.srt": SERBIAN}),
        pytest.param("da-sv", {"film.sv.srt": DANISH, "film.da.srt": SWEDISH}, id="content contradicts the labels"),
    ],
)
def test_related_languages_are_assigned_to_their_sides(align, tmp_path, langs, files):
    for name, texts in files.items():
        write_srt(tmp_path / name, create_cues(texts))
    assert align(tmp_path, langs=langs) == list(zip(*files.values(), strict=True))


def test_file_labeled_with_an_unrequested_related_language_is_skipped(clean, tmp_path):
    for language, texts in {"en": ENGLISH, "hr": CROATIAN, "sr": SERBIAN}.items():
        write_srt(tmp_path / f"film.{language}.srt", create_cues(texts))
    corpus = clean(tmp_path, langs="en-hr")
    assert corpus.pairings == {"film.en.srt": "film.hr.srt"}
    assert corpus.skipped["film.sr.srt"]["reason"] == "other_language"


def test_bilingual_file_with_an_unprofiled_language_is_split(align, tmp_path):
    write_file(tmp_path / "film.sr.srt", format_srt(create_cues(map("\n".join, zip(ENGLISH, SERBIAN, strict=True)))))
    assert align(tmp_path, langs="en-sr") == list(zip(ENGLISH, SERBIAN, strict=True))


VIETNAMESE = [
    "Ngày mai khi nào phà chạy?",
    "Tôi không biết, nhưng ta có thể hỏi thuyền trưởng.",
    "Hình như ông ấy đang uống cà phê ở cảng.",
    "Chúng ta sẽ làm gì nếu gió quá mạnh?",
]
LEGACY_VIETNAMESE = {
    "VNI": [
        "Ngaøy mai khi naøo phaø chaïy?",
        "Toâi khoâng bieát, nhöng ta coù theå hoûi thuyeàn tröôûng.",
        "Hình nhö oâng aáy ñang uoáng caø pheâ ôû caûng.",
        "Chuùng ta seõ laøm gì neáu gioù quaù maïnh?",
    ],
    "TCVN3": [
        "Ngµy mai khi nµo phµ ch¹y?",
        "T«i kh«ng biÕt, nh\xadng ta cã thÓ hái thuyÒn tr\xadëng.",
        "H×nh nh\xad «ng Êy ®ang uèng cµ phª ë c¶ng.",
        "Chóng ta sÏ lµm g× nÕu giã qu¸ m¹nh?",
    ],
    "VIQR": [
        "Nga`y mai khi na`o pha` cha.y\\?",
        "To^i kho^ng bie^'t, nhu+ng ta co' the^? ho?i thuye^`n tru+o+?ng.",
        "Hi`nh nhu+ o^ng a^'y ddang uo^'ng ca` phe^ o+? ca?ng.",
        "Chu'ng ta se~ la`m gi` ne^'u gio' qua' ma.nh?",
    ],
}


@pytest.mark.parametrize("legacy_encoding", LEGACY_VIETNAMESE)
@pytest.mark.parametrize("file_encoding", ["utf-8", "cp1252"])
def test_legacy_vietnamese_is_converted_before_language_identification(align, tmp_path, legacy_encoding, file_encoding):
    write_srt(tmp_path / "film.en.srt", create_cues(ENGLISH[:4]))
    write_file(tmp_path / "film.srt", format_srt(create_cues(LEGACY_VIETNAMESE[legacy_encoding])).encode(file_encoding))
    assert align(tmp_path) == list(zip(ENGLISH, VIETNAMESE, strict=False))


def test_ocr_errors_are_repaired_before_segmentation(align, tmp_path):
    damaged_texts = [text.replace("I", "l") for text in ENGLISH]
    first, second, third, *remaining = create_cues(damaged_texts)
    merged_cue = Cue(second.start_ms, third.end_ms, f"{second.text} {third.text}")
    write_srt(tmp_path / "film.en.srt", [first, merged_cue, *remaining])
    write_srt(tmp_path / "film.sv.srt", create_cues(SWEDISH))
    assert align(tmp_path, langs="en-sv") == list(zip(ENGLISH, SWEDISH, strict=True))


def test_rtl_punctuation_is_moved_before_segmentation(align, tmp_path):
    hebrew = [
        "מתי המעבורת יוצאת מחר?",
        "אני לא יודע, אבל אפשר לשאול את הקברניט.",
        "נראה שהוא שותה קפה בנמל.",
        "מה נעשה אם הרוח תהיה חזקה מדי?",
    ]
    first, second, *remaining = create_cues(text[-1] + text[:-1] for text in hebrew)
    merged_cue = Cue(first.start_ms, second.end_ms, f"{first.text}\n{second.text}")
    write_srt(tmp_path / "film.en.srt", create_cues(ENGLISH[:4]))
    write_srt(tmp_path / "film.he.srt", [merged_cue, *remaining])
    assert align(tmp_path, langs="en-he") == list(zip(ENGLISH, hebrew, strict=False))
