"""The `wrong_language` and `partial` filters."""

import random

import pytest
from support.builders import write_moses
from support.grammar import generate_sentence_pairs

from corpuskit.language.identification import are_related_languages

LANGUAGE_REASONS = {"wrong_language", "partial"}
ENGLISH = [
    "The river froze early this winter.",
    "We could not find the children anywhere.",
    "Why did you sell your father's boat?",
    "The train was late again this morning.",
]
TRANSLATIONS = {
    "id": [
        "Sungai itu membeku lebih awal pada musim dingin ini.",
        "Kami tidak bisa menemukan anak-anak itu di mana pun.",
        "Kenapa kamu menjual perahu ayahmu?",
        "Keretanya terlambat lagi pagi ini.",
    ],
    "ms": [
        "Sungai itu membeku awal pada musim sejuk ini.",
        "Kami tidak dapat mencari kanak-kanak itu di mana-mana.",
        "Mengapa awak jual bot ayah awak?",
        "Kereta api lewat lagi pagi ini.",
    ],
    "hr": [
        "Rijeka se ove zime rano zaledila.",
        "Nigdje nismo mogli pronaći djecu.",
        "Zašto si prodao očev čamac?",
        "Vlak je jutros opet kasnio.",
    ],
    "sr": [
        "Reka se ove zime rano zaledila.",
        "Нигде нисмо могли да нађемо децу.",
        "Зашто си продао очев чамац?",
        "Voz je jutros ponovo kasnio.",
    ],
    "cs": [
        "Řeka letos v zimě zamrzla brzy.",
        "Děti jsme nikde nemohli najít.",
        "Proč jsi prodal otcovu loď?",
        "Vlak měl dnes ráno zase zpoždění.",
    ],
    "sk": [
        "Rieka túto zimu zamrzla skoro.",
        "Deti sme nikde nemohli nájsť.",
        "Prečo si predal otcovu loď?",
        "Vlak dnes ráno zase meškal.",
    ],
    "da": [
        "Floden frøs tidligt til i vinter.",
        "Vi kunne ikke finde børnene nogen steder.",
        "Hvorfor solgte du din fars båd?",
        "Toget var forsinket igen i morges.",
    ],
    "no": [
        "Elva frøs tidlig i vinter.",
        "Vi kunne ikke finne barna noe sted.",
        "Hvorfor solgte du båten til faren din?",
        "Toget var forsinket igjen i morges.",
    ],
    "fr": [
        "La rivière a gelé tôt cet hiver.",
        "Nous n'avons trouvé les enfants nulle part.",
        "Pourquoi as-tu vendu le bateau de ton père ?",
        "Le train était encore en retard ce matin.",
    ],
    "en": ENGLISH,
}
SIMPLIFIED = [
    "今年冬天这条河很早就结冰了。",
    "我们到处都找不到孩子们。",
    "你为什么卖掉父亲的船？",
    "火车今天早上又晚点了。",
]
TRADITIONAL = [
    "今年冬天這條河很早就結冰了。",
    "我們到處都找不到孩子們。",
    "你為什麼賣掉父親的船？",
    "火車今天早上又誤點了。",
]
GERMAN = "Mein Großvater hat gestern den ganzen Nachmittag im Garten gearbeitet."


@pytest.fixture
def find_language_rejects(clean, tmp_path):
    """Return the pairs that the two filters drop."""

    def run_clean(pairs, langs="en-vi"):
        corpus = clean(write_moses(tmp_path, pairs, langs=langs.split("-")), "--embeddings", "none", langs=langs)
        return {pair for pair, reason in corpus.reasons.items() if reason in LANGUAGE_REASONS}

    return run_clean


@pytest.mark.parametrize("langs", ["id-ms", "hr-sr", "cs-sk", "da-no", "en-ms", "en-sr", "en-no", "sk-en"])
def test_related_languages_are_not_confused(find_language_rejects, langs):
    pairs = list(zip(*(TRANSLATIONS[language] for language in langs.split("-")), strict=True))
    assert not find_language_rejects(pairs, langs)


def test_related_languages_are_symmetric_and_ignore_regions():
    assert are_related_languages("pt_BR", "gl")
    assert are_related_languages("gl", "pt_BR")
    assert not are_related_languages("pt_BR", "pt")
    assert not are_related_languages("id", "hr")


@pytest.mark.parametrize(
    ("language", "short_pairs"),
    [
        ("no", [("Good night.", "God natt."), ("Yeah.", "Ja."), ("Come in!", "Kom inn!"), ("Thank you.", "Takk.")]),
        ("da", [("Good day.", "God dag."), ("What?", "Hvad?"), ("Hello?", "Hallo?"), ("Go home.", "Gå hjem.")]),
        ("cs", [("No, no, no, no.", "Ne, ne, ne."), ("Mom!", "Mami!"), ("Okay.", "Dobře."), ("Geez.", "Jéje.")]),
        ("fr", [("Let's go.", "On y va."), ("Of course.", "Bien sûr."), ("Not yet.", "Pas encore.")]),
        ("id", [("Hurry up.", "Cepat."), ("Me too.", "Aku juga."), ("Whoa.", "Wah."), ("Why not?", "Kenapa tidak?")]),
    ],
)
def test_short_lines_are_kept(find_language_rejects, language, short_pairs):
    pairs = [*zip(ENGLISH, TRANSLATIONS[language], strict=True), *short_pairs]
    assert not find_language_rejects(pairs, f"en-{language}")


@pytest.mark.parametrize("line", ["Спасибо.", "Where are you?", "Vielen Dank für alles."])
def test_short_lines_in_another_language_are_dropped(find_language_rejects, line):
    pair = ("Thanks a lot.", line)
    assert find_language_rejects([*generate_sentence_pairs(20), pair]) == {pair}


@pytest.mark.parametrize(
    ("language", "majority", "minority", "is_dropped"),
    [
        ("zh_CN", SIMPLIFIED, TRADITIONAL, True),
        ("zh_TW", TRADITIONAL, SIMPLIFIED, True),
        ("zh", SIMPLIFIED, TRADITIONAL, False),
    ],
)
def test_chinese_script_must_match_the_region(find_language_rejects, language, majority, minority, is_dropped):
    minority_pair = (ENGLISH[3], minority[3])
    script_neutral_pair = ("The crowd is eating on the bed.", "人群在床上吃。")
    pairs = [*zip(ENGLISH[:3], majority, strict=False), script_neutral_pair, minority_pair]
    assert find_language_rejects(pairs, f"en-{language}") == ({minority_pair} if is_dropped else set())


@pytest.mark.parametrize("context_size", [10, 600])
def test_titles_and_code_are_not_partial_translations(find_language_rejects, context_size):
    spans = [
        "A Song for the Last of the Fishermen",
        "What We Do When It Rains",
        "Dancing with the Fishermen",
        '"Where is my kite?"',
        "search?for=all&in=this&sort=new",
        "/usr/share/the-list-of-all/index",
        "get_all_of_the_rows",
        "help.me.with.this@mail.example",
    ]
    pairs = [(f"Yesterday we looked at {span} again.", f"Hôm qua chúng tôi lại xem {span} lần nữa.") for span in spans]
    untranslated = (
        "We stayed at home because it was raining all day.",
        "Chúng tôi ở nhà because it was raining all day.",
    )
    assert find_language_rejects([*generate_sentence_pairs(context_size), *pairs, untranslated]) == {untranslated}


def test_language_without_a_profile_is_learned_from_the_corpus(find_language_rejects):
    """The corpus declares its Vietnamese side as Muong, for which langdetect has no profile."""
    pairs = generate_sentence_pairs(600)
    wrong_pairs = [(pairs[0][0], GERMAN), (pairs[1][0], pairs[2][0])]
    assert find_language_rejects([*pairs[3:], *wrong_pairs], "en-mtq") == set(wrong_pairs)


def test_misalignment_does_not_affect_the_language_filters(find_language_rejects):
    sources, targets = map(list, zip(*generate_sentence_pairs(900), strict=True))
    targets[300:] = random.Random(0).sample(targets[300:], 600)
    wrong_pair = (ENGLISH[0], GERMAN)
    assert find_language_rejects([*zip(sources, targets, strict=True), wrong_pair]) == {wrong_pair}
