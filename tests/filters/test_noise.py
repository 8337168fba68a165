"""Noise rate estimation, boilerplate, numbers in other notations, and `low_score`."""

import itertools
import random

import numpy as np
import pytest
from support.builders import write_file, write_moses
from support.grammar import generate_sentence_pairs

from corpuskit.filters import noise_prior

PAIRS = generate_sentence_pairs(3000, "noise")


def shuffle_targets(pairs, fraction):
    """Return the pairs with `fraction` of the targets shuffled, and the set of the changed pairs."""
    rows = random.Random(0).sample(range(len(pairs)), round(fraction * len(pairs)))
    noisy = list(pairs)
    for row, donor in zip(rows, rows[1:] + rows[:1], strict=True):
        noisy[row] = pairs[row][0], pairs[donor][1]
    return noisy, {noisy[row] for row in rows}


def compute_dropped_fraction(corpus, pairs):
    return len(set(pairs) - set(corpus.pairs)) / len(set(pairs))


@pytest.mark.parametrize("fraction", [0, 0.3, 0.7, 0.9])
def test_the_noise_rate_is_estimated_and_the_noise_is_dropped(clean, tmp_path, fraction):
    pairs, noise = shuffle_targets(PAIRS, fraction)
    corpus = clean(write_moses(tmp_path, pairs))
    [estimate] = corpus.stats["noise_estimates"]
    assert estimate == {"input": "text.en", "pairs": len(PAIRS), "noise_rate": pytest.approx(fraction, abs=0.05)}
    assert f"estimated noise: {estimate['noise_rate']:.1%}" in corpus.stderr
    assert not noise or compute_dropped_fraction(corpus, noise) >= 0.95
    assert compute_dropped_fraction(corpus, set(pairs) - noise) <= 0.01 + 0.15 * fraction**2


def test_input_without_translations_is_an_error_unless_other_input_has_some(clean, tmp_path):
    junk = write_moses(tmp_path / "junk", shuffle_targets(PAIRS, 1)[0], "junk")
    assert "junk.en: no translations were detected" in clean(junk, fails=True)
    assert len(clean(junk, "--off", "misaligned").pairs) > 0.9 * len(PAIRS)
    good = generate_sentence_pairs(3000, "other")
    corpus = clean(junk, write_moses(tmp_path / "good", good, "good"))
    assert {row["document"] for row in corpus.kept} == {"good.en"}
    assert compute_dropped_fraction(corpus, good) <= 0.02


def test_boilerplate_is_dropped_and_a_common_reply_is_kept(clean, tmp_path):
    boilerplate = [(english, "Cô giáo đã mua cái đồng hồ ở chợ.") for english, _ in PAIRS[1000:1300]]
    replies = [("Yes.", reply) for reply in ("Vâng.", "Có.", "Dạ.", "Ừ.", "Phải.", "Đúng.")]
    pairs = PAIRS[:1000] + boilerplate + 4 * replies
    random.Random(0).shuffle(pairs)
    corpus = clean(write_moses(tmp_path, pairs))
    assert compute_dropped_fraction(corpus, boilerplate) >= 0.98
    assert compute_dropped_fraction(corpus, replies) == 0
    assert compute_dropped_fraction(corpus, PAIRS[:1000]) <= 0.02


def test_a_number_word_translated_as_a_digit_costs_nothing(clean, tmp_path):
    numbers = [("two", "hai", 2), ("three", "ba", 3), ("seven", "bảy", 7), ("twenty-three", "hai mươi ba", 23)]
    words, digits = [], []
    for (english, vietnamese), (word, translation, digit) in zip(PAIRS[:200], itertools.cycle(numbers)):
        words.append((f"{english[:-1]} {word} times.", f"{vietnamese[:-1]} {translation} lần."))
        digits.append((f"{english[:-1]} {word} times.", f"{vietnamese[:-1]} {digit} lần."))
    corpus = clean(write_moses(tmp_path, PAIRS[200:1200] + words[::2] + digits[1::2] + words[1::2]), "--score-only")
    scores = {corpus.get_texts(row): row["score"] for row in corpus.kept}
    assert (
        np.median([scores[digit] - scores[word] for word, digit in zip(words[1::2], digits[1::2], strict=True)]) > -0.01
    )


@pytest.mark.parametrize(
    ("language", "english", "translation", "is_kept"),
    [
        ("fr", "They sold 1,250,000 books in the town.", "Ils ont vendu 1 250 000 livres dans la ville.", True),
        ("fr", "They sold 1,250,000 books in the town.", "Ils ont vendu 1 370 000 livres dans la ville.", False),
        ("zh", "The city has 120,500 buses on its streets.", "这座城市的街道上有12万500辆公交车。", True),
        ("ko", "The ticket costs 35,000 won at the door.", "표는 입구에서 3만 5천 원입니다.", True),
        ("de", "The shop closes at 8 in the evening.", "Der Laden schließt um 20 Uhr.", True),
        ("de", "The shop closes at 8 in the evening.", "Der Laden schließt um 17 Uhr.", False),
        ("fi", "The church dates from the 15th century.", "Tämä kirkko on peräisin 1400-luvulta.", True),
        ("th", "The school was opened in 1998.", "โรงเรียนเปิดในปี 2541", True),
        ("es", "I bought 3 apples and four pears.", "Compré tres manzanas y 4 peras.", True),
        ("es", "I bought 3 apples and four pears.", "Compré seis manzanas y 9 peras.", False),
    ],
)
def test_numbers_match_across_notations(clean, tmp_path, language, english, translation, is_kept):
    write_moses(tmp_path, [(english, translation)], langs=("en", language))
    [row] = clean(tmp_path, "--score-only", langs=f"en-{language}").kept
    assert row["numbers"] == (0 if is_kept else 1)


@pytest.fixture(scope="module")
def divergent_input(tmp_path_factory):
    """Pairs that differ in a number, in a name and a number, or altogether, among good ones."""
    numbers = [(f"{en[:-1]} {n + 31} times.", f"{vi[:-1]} {n + 452} lần.") for n, (en, vi) in enumerate(PAIRS[:60])]
    additions = [(en, f"{vi[:-1]} (Zorblat {n + 77}): Quexford") for n, (en, vi) in enumerate(PAIRS[60:120])]
    pairs, noise = shuffle_targets(PAIRS[120:1200], 0.1)
    directory = write_moses(tmp_path_factory.mktemp("divergent"), pairs + numbers + additions)
    return directory, {"numbers": numbers, "low_score": additions, "misaligned": noise}


def test_low_score_drops_divergent_pairs_and_follows_min_score(clean, divergent_input):
    directory, noise = divergent_input
    corpus = clean(directory)
    assert compute_dropped_fraction(corpus, noise["low_score"]) >= 0.8
    assert corpus.stats["pairs"]["rejected"]["low_score"] >= 20
    assert min(row["score"] for row in corpus.kept) >= 0.35
    assert min(row["score"] for row in clean(directory, "--min-score", 0.8, output=corpus.directory).kept) >= 0.7999
    for options in (["--min-score", 0], ["--off", "low_score"]):
        assert "low_score" not in clean(directory, *options, output=corpus.directory).stats["pairs"]["rejected"]


@pytest.mark.parametrize("name", ["numbers", "misaligned"])
@pytest.mark.parametrize("is_off", [True, False], ids=["off", "loosened"])
def test_low_score_exempts_the_pairs_of_a_relaxed_filter(clean, divergent_input, name, is_off):
    directory, _ = divergent_input
    dropped = [pair for pair, reason in clean(directory).reasons.items() if reason == name]
    corpus = clean(directory, *(["--off", name] if is_off else ["--threshold", f"{name}=1"]))
    reasons = [corpus.reasons.get(pair) for pair in dropped]
    assert not {name, "low_score"} & set(reasons)
    assert reasons.count(None) >= 0.7 * len(reasons) > 30


def test_min_score_conflicts_with_other_settings_of_low_score(clean, divergent_input, tmp_path):
    config = write_file(tmp_path / "settings.toml", 'off = ["low_score"]')
    assert "--min-score" in clean(divergent_input[0], "--config", config, "--min-score", 0.5, fails=True)


@pytest.mark.parametrize("seed", range(3))
def test_the_regime_smoother_matches_brute_force(seed):
    ratios = np.exp(np.random.default_rng(seed).normal(0, 2, 6))
    documents, rates, priors = np.array([0, 0, 0, 0, 1, 1]), np.array([0.02, 0.2, 0.9]), np.array([0.2, 0.5, 0.3])
    switch = noise_prior._REGIME_SWITCH_PROBABILITY
    paths = np.array(list(itertools.product(range(3), repeat=len(ratios))))
    transitions = priors[paths]
    is_continued = np.flatnonzero(np.diff(documents) == 0) + 1
    stays = paths[:, is_continued] == paths[:, is_continued - 1]
    transitions[:, is_continued] = (1 - switch) * stays + switch * priors[paths[:, is_continued]]
    emissions = 1 + rates[paths] * (ratios - 1)
    weights = (transitions * emissions).prod(axis=1, keepdims=True) / emissions  # without the pair's own evidence
    expected = (weights * rates[paths]).sum(axis=0) / weights.sum(axis=0)
    assert noise_prior._smooth_noise_rates(ratios, documents, rates, priors) == pytest.approx(expected)
