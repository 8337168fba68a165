"""What `clean` drops from line-parallel text, and how users steer that."""

import re
import unicodedata
from collections import Counter

import polars as pl
import pytest
from support.builders import CorpusOutput, Film, make_film, write_file, write_moses
from support.grammar import generate_sentence_pairs

import corpuskit

GOOD = generate_sentence_pairs(1500)
UNUSED = sorted(set(generate_sentence_pairs(400, "unused")) - set(GOOD))
COMPOUND = [pair for pair in UNUSED if ", but " in pair[0]][:40]
MISALIGNED = [
    (first[0], second[1])
    for plain in [sorted((pair for pair in UNUSED if ", but " not in pair[0]), key=lambda pair: len(pair[0]))]
    for first, second in zip(plain[:240:6], plain[1::6], strict=False)
]
CUT_OFF = [(en, vi.partition(", nhưng")[0]) for en, vi in COMPOUND]
DEFECTS = {
    "empty": ("The nurse washed the blanket at the hospital.", ""),
    "too_long": tuple(" ".join(side) for side in zip(*GOOD[:40], strict=True)),
    "copied": ("The captain sold the boat.", "the captain sold the boat"),
    "encoding": ("The doctor bought the bicycle in the city.", "Bác sĩ đã mua chi\ufffdc xe đạp trong thành phố."),
    "junk": ("=== *** >>> ### map ### <<< *** === +++ ///", "=== *** >>> ### bản đồ ### <<< *** === +++ ///"),
    "repetition": ("The girl drew the kite in the garden yesterday.", "Cô bé đã vẽ con diều" + " diều" * 9 + "."),
    "no_accents": ("The farmer hid the basket in the forest.", "Nguoi nong dan da giau cai gio trong rung."),
    "partial": (
        "The teacher sold the clock because the money had run out.",
        "Cô giáo đã bán cái đồng hồ because the money had run out.",
    ),
    "wrong_language": ("My father repaired the door last week.", "Mein Vater hat letzte Woche die Tür repariert."),
    "length_ratio": ("Nam left.", max((vi for _, vi in COMPOUND), key=len)),
    "numbers": ("The tailor sold 14 shirts at the market.", "Thợ may đã bán 73 chiếc áo ở chợ."),
}
OTHER_ENGLISH = ("The singer rented the boat.", "We have never been to that part of the country.")
VALID_PAIRS = [
    (
        "The student borrowed The Lord of the Rings in the library.",
        "Sinh viên đã mượn The Lord of the Rings trong thư viện.",
    ),
    ("The engineer checked the user data last night.", "Kỹ sư đã kiểm tra user data đêm qua."),
    ("The lawyer bought the camera in New York.", "Luật sư đã mua chiếc máy ảnh ở New York."),
    ("The cook bought 1,500 bowls at the market.", "Người đầu bếp đã mua 1.500 cái bát ở chợ."),
    ("The boy sold 2 kites on the beach.", "Cậu bé đã bán hai con diều trên bãi biển."),
]


def scatter_pairs(pairs, other_pairs):
    lines = list(other_pairs)
    for number, pair in enumerate(pairs):
        lines.insert((number + 1) * len(other_pairs) // len(pairs), pair)
    return lines


LINES = scatter_pairs([*DEFECTS.values(), OTHER_ENGLISH, *VALID_PAIRS, *MISALIGNED, *CUT_OFF], GOOD)


def compute_dropped_fraction(corpus, pairs):
    return len(corpus.reasons.keys() & pairs) / len(pairs)


@pytest.fixture(scope="module")
def noisy(tmp_path_factory):
    return write_moses(tmp_path_factory.mktemp("noisy"), LINES)


@pytest.fixture(scope="module")
def default(clean, noisy):
    return clean(noisy, "--keep-scores")


@pytest.fixture
def rerun_clean(clean, noisy, default):
    """Another run on the same output, as when thresholds are tuned."""
    return lambda *options, **keywords: clean(noisy, *options, output=default.directory, **keywords)


@pytest.mark.parametrize("name", DEFECTS)
def test_each_defect_is_dropped_under_its_name(default, name):
    assert default.reasons.get(DEFECTS[name]) == name


def test_other_english_is_not_a_translation(default):
    assert default.reasons.get(OTHER_ENGLISH) == "wrong_language"


@pytest.mark.parametrize("pair", VALID_PAIRS)
def test_names_titles_terms_and_number_formats_are_kept(default, pair):
    assert default.reasons.get(pair) is None


def test_the_lexicon_finds_misaligned_and_cut_off_pairs(default):
    assert compute_dropped_fraction(default, GOOD) <= 0.04
    for name, pairs in (("misaligned", MISALIGNED), ("cut_off", CUT_OFF)):
        assert compute_dropped_fraction(default, pairs) >= 0.9
        assert Counter(map(default.reasons.get, pairs)).most_common(1)[0][0] == name


def test_position_is_the_line_number(default):
    assert {row["position"]: default.get_texts(row) for row in default.kept + default.dropped} == dict(
        enumerate(LINES, 1)
    )


def test_score_ranks_translations_above_defects(default):
    scores = {default.get_texts(row): row["score"] for row in default.kept + default.dropped}
    assert all(0 <= score <= 1 for score in scores.values())
    good_decile = sorted(scores[pair] for pair in GOOD)[len(GOOD) // 10]
    defects = [*MISALIGNED, *CUT_OFF, *(DEFECTS[name] for name in ("empty", "copied", "partial", "wrong_language"))]
    assert sum(scores[pair] < good_decile for pair in defects) >= 0.95 * len(defects)


def test_the_reason_is_a_filter_whose_score_passes_its_threshold(default):
    limits = {name: rule["threshold"] for name, rule in default.stats["filters"].items()}
    assert all(row[name] <= limit for row in default.kept for name, limit in limits.items())
    assert all(row[row["reason"]] > limits[row["reason"]] for row in default.dropped)


@pytest.mark.parametrize("name", [*DEFECTS, "misaligned", "cut_off"])
def test_each_filter_takes_a_threshold(rerun_clean, default, name):
    assert name in default.stats["pairs"]["rejected"]
    corpus = rerun_clean("--threshold", f"{name}=1e6")
    assert corpus.stats["pairs"]["rejected"].keys() >= default.stats["pairs"]["rejected"].keys() - {name, "low_score"}
    assert name not in corpus.stats["pairs"]["rejected"]
    assert set(corpus.pairs) >= set(default.pairs)


def test_a_lower_threshold_drops_more(rerun_clean):
    corpus = rerun_clean("--threshold", "too_long=60")
    assert max(len(side) for pair in corpus.pairs for side in pair) == 60


def test_every_filter_can_be_switched_off(rerun_clean, default):
    names = [*default.stats["filters"], "duplicate"]
    assert rerun_clean("--off", ",".join(names[:3]), "--off", ",".join(names[3:])).pairs == LINES


def test_one_filter_goes_off_alone(rerun_clean, default):
    corpus = rerun_clean("--off", "numbers")
    assert corpus.reasons == {pair: reason for pair, reason in default.reasons.items() if reason != "numbers"}


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_settings_file_does_what_the_flags_do(rerun_clean, tmp_path, encoding):
    text = '# Chỉnh tay\r\noff = ["numbers"]\r\nkeep_scores = true\r\n[thresholds]\r\ntoo_long = 70\r\njunk = 1\r\n'
    by_file = rerun_clean("--config", write_file(tmp_path / "settings.toml", text.encode(encoding)))
    by_flags = rerun_clean("--off", "numbers", "--keep-scores", "--threshold", "too_long=70", "--threshold", "junk=1")
    assert (by_file.kept, by_file.dropped) == (by_flags.kept, by_flags.dropped)


def test_flags_override_the_settings_file(rerun_clean, tmp_path):
    settings = write_file(tmp_path / "settings.toml", "[thresholds]\ntoo_long = 70\njunk = 1\n")
    filters = rerun_clean("--config", settings, "--threshold", "too_long=90").stats["filters"]
    assert (filters["too_long"]["threshold"], filters["junk"]["threshold"]) == (90, 1)


@pytest.mark.parametrize(
    ("options", "expected_message"),
    [
        (["--off", "number"], "numbers"),
        (["--threshold", "misalinged=0.5"], "misaligned"),
        (["--threshold", "junk"], "FILTER=NUMBER"),
        (["--threshold", "junk=nan"], "junk"),
        (["--preset", "papers"], "paper"),
        (["--preset", "paper", "--off", "junk"], "junk"),
        (["--score-only", "--test", "10"], "score-only"),
        (["--config", "no-such-file.toml"], "no-such-file.toml"),
    ],
)
def test_a_wrong_option_is_an_error(clean, noisy, tmp_path, options, expected_message):
    assert expected_message in clean(noisy, *options, output=tmp_path / "corpus", fails=True)
    assert not any(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("text", "expected_message"),
    [
        ("treshold = 1", "treshold"),
        ("[thresholds]\njunkk = 1", "junkk"),
        ('[thresholds]\njunk = "high"', "junk"),
        ('off = ["nothing"]', "nothing"),
        ('validation = "many"', "validation"),
        ("off = [", "settings.toml"),
    ],
)
def test_a_wrong_settings_file_is_an_error(clean, noisy, tmp_path, text, expected_message):
    assert expected_message in clean(noisy, "--config", write_file(tmp_path / "settings.toml", text), fails=True)


def test_an_unknown_python_option_is_an_error(noisy, tmp_path):
    with pytest.raises(TypeError, match="thresholds"):
        corpuskit.clean(noisy, "en-vi", tmp_path / "corpus", threshold={"junk": 1})


@pytest.mark.parametrize(
    ("option", "expected_message"), [({"filters": [len]}, "Filter"), ({"validation": "3"}, "whole number")]
)
def test_a_python_option_of_the_wrong_kind_is_an_error(tmp_path, option, expected_message):
    with pytest.raises(corpuskit.CorpuskitError, match=expected_message):
        corpuskit.clean(tmp_path, "en-vi", tmp_path / "corpus", **option)


def test_score_only_drops_nothing(rerun_clean, default):
    corpus = rerun_clean("--score-only")
    assert corpus.pairs == LINES
    scored = sorted(default.kept + default.dropped, key=lambda row: row["position"])
    assert corpus.kept == [
        {name: value for name, value in row.items() if not name.startswith("reason")} for row in scored
    ]


def test_filters_scores_are_added_only_on_request(rerun_clean, default):
    assert default.kept[0].keys() - rerun_clean().kept[0].keys() == default.stats["filters"].keys()


@pytest.mark.parametrize(
    "score",
    [
        lambda batch: [text.count("kite") for text in batch.pairs["source"]],
        lambda batch: pl.col("source").str.contains("kite"),
    ],
    ids=["a list", "an expression"],
)
def test_users_add_filters_from_python(noisy, default, score):
    rule = corpuskit.Filter("kites", score, 0.5, "No kites.")
    corpus = CorpusOutput(
        corpuskit.clean(noisy, "en-vi", default.directory, filters=[rule], keep_scores=True).directory
    )
    with_kites = {pair for pair in default.pairs if "kite" in pair[0]}
    assert {pair for pair, reason in corpus.reasons.items() if reason == "kites"} == with_kites != set()
    assert {row["kites"] for row in corpus.kept} == {0}
    assert "No kites." in (corpus.directory / "report.html").read_text(encoding="utf-8")
    for options in ({"off": ["kites"]}, {"thresholds": {"kites": 9}}):
        corpuskit.clean(noisy, "en-vi", default.directory, filters=[rule], **options)
        assert CorpusOutput(default.directory).pairs == default.pairs


@pytest.mark.parametrize(("name", "scores"), [("junk", None), ("score", None), ("short", [0.0])])
def test_an_invalid_filter_is_named(noisy, default, name, scores):
    with pytest.raises(corpuskit.CorpuskitError, match=name):
        corpuskit.clean(noisy, "en-vi", default.directory, filters=[corpuskit.Filter(name, lambda batch: scores, 0.5)])


def test_the_length_ratio_is_learned_from_the_corpus(clean, tmp_path):
    wordy = [(en, f"{vi} Tôi xin nhắc lại: {vi} Một lần nữa: {vi}") for en, vi in GOOD[:150]]
    terse = max(GOOD[150:300], key=lambda pair: len(pair[0]))
    corpus = clean(write_moses(tmp_path, [*wordy, terse]))
    assert corpus.reasons == {terse: "length_ratio"}


def test_a_small_input_needs_auxiliary_pairs_for_a_lexicon(clean, default, rerun_clean, tmp_path):
    good, misaligned = sorted(set(generate_sentence_pairs(60, "small")) - set(GOOD)), MISALIGNED[::4]
    small = write_moses(tmp_path, scatter_pairs(misaligned, good))
    without_lexicon = clean(small)
    assert not {"misaligned", "cut_off"} & without_lexicon.stats["pairs"]["rejected"].keys()
    assert "--lexicon" in without_lexicon.stderr
    assert "--lexicon" in without_lexicon.notes

    with_lexicon = clean(small, "--lexicon", rerun_clean().directory)
    assert compute_dropped_fraction(with_lexicon, misaligned) >= 0.9
    assert compute_dropped_fraction(with_lexicon, good) <= 0.04
    assert with_lexicon.stats["pairs"]["found"] == without_lexicon.stats["pairs"]["found"]
    assert "--lexicon" not in with_lexicon.notes


def test_shifted_lines_are_reported_and_dropped(clean, tmp_path):
    english, vietnamese = map(list, zip(*GOOD[:1000], strict=True))
    del vietnamese[200], english[300]
    directory = write_moses(tmp_path, list(zip(english, vietnamese, strict=True)))
    corpus = clean(directory)
    assert sum(201 <= row["position"] <= 300 for row in corpus.kept) <= 5
    assert all(190 <= row["position"] <= 310 for row in corpus.dropped if row["reason"] == "slipped")
    [lines] = re.findall(r"text\.en: .*offset\D+(\d+) to (\d+)", corpus.stderr)
    assert list(map(int, lines)) == pytest.approx([201, 300], abs=15)
    assert "slipped" not in clean(directory, "--off", "slipped").stats["pairs"]["rejected"]


def test_a_mostly_untranslated_subtitle_goes_whole(clean, tmp_path):
    make_film("translated").write(tmp_path, "good")
    film = make_film("half")
    Film(film.en, [vi if n % 5 < 2 else en for n, (en, vi) in enumerate(zip(*film, strict=True))]).write(tmp_path)
    corpus = clean(tmp_path)
    assert {row["document"] for row in corpus.kept} == {"good.en.srt"}


def test_duplicates_repeat_on_both_sides(clean, tmp_path):
    first = ("The painter hid the key.", "Họa sĩ đã giấu chiếc chìa khóa.")
    repeats = [
        ("the painter hid the key", "họa sĩ đã giấu chiếc chìa khóa"),
        ("The painter hid the key!", "Hoạ sĩ đã giấu chiếc chìa khoá!"),
        (first[0], unicodedata.normalize("NFD", first[1])),
    ]
    distinct = [
        ("The painter hid the key?", "Họa sĩ đã giấu chiếc chìa khóa?"),
        (first[0], "Họa sĩ đã giấu chiếc chìa khoa."),
        (first[0], "Ông họa sĩ cất chìa khóa đi rồi."),
    ]
    write_moses(tmp_path, [first, *distinct], "a")
    write_moses(tmp_path, repeats, "b")
    corpus = clean(tmp_path)
    assert corpus.pairs == [first, *distinct]
    assert corpus.stats["pairs"]["rejected"] == {"duplicate": len(repeats)}
    assert not clean(tmp_path, "--off", "duplicate").dropped


def test_the_papers_preset_applies_its_two_rules_alone(clean, tmp_path):
    english = ("The captain sold boats.", "Captain sold green boat.")
    passed = [DEFECTS["numbers"], MISALIGNED[-1], COMPOUND[0], COMPOUND[0]]
    corpus = clean(write_moses(tmp_path, [english, DEFECTS["wrong_language"], *passed]), "--preset", "paper")
    assert corpus.reasons == {english: "wordnet", DEFECTS["wrong_language"]: "langdetect"}
    assert corpus.pairs == passed
    assert "English" in clean(tmp_path, "--preset", "paper", langs="fr-vi", fails=True)


def test_a_corpus_is_not_judged_by_the_standard_of_a_larger_one(clean, tmp_path):
    """The smaller one's translations are all wordy, which is valid."""
    padding = ", và chuyện đó thì ai ai ở quanh đây cũng đều đã biết rõ từ lâu lắm rồi"
    pairs = generate_sentence_pairs(7000, "mixed")
    wordy = [(en, vi[:-1] + padding + vi[-1]) for en, vi in pairs[:1200]]
    for name, domain_pairs in (("wordy", wordy), ("literal", pairs[1200:])):
        write_file(tmp_path / "mixed" / f"{name}.tsv", "".join(f"{en}\t{vi}\n" for en, vi in domain_pairs))
    assert compute_dropped_fraction(clean(tmp_path / "mixed"), wordy) <= 0.02
