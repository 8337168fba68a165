"""The decisions file."""

import unicodedata

import pytest
from support.builders import make_film, write_file, write_moses
from support.grammar import generate_sentence_pairs

FILMS = {name: make_film(name, 20) for name in ("good", "Đêm hè")}
COPIED = ("Hanoi Hilton.", "Hanoi Hilton.")
LINES = [*generate_sentence_pairs(10), COPIED]


@pytest.fixture
def input_directory(tmp_path):
    for name, film in FILMS.items():
        film.write(tmp_path / "in", name)
    return write_moses(tmp_path / "in", LINES)


def test_decisions_keep_and_drop_and_survive_reruns(clean, input_directory, tmp_path):
    kept_pair = FILMS["Đêm hè"].pairs[3]
    text = f"""
        [[drop]]
        document = "Đêm hè.en.srt"
        [[keep]]
        document = "Đêm hè.en.srt"
        source = "{kept_pair[0]}"
        [[drop]]
        document = "text.en"
        position = 2
        [[drop]]
        target = "{LINES[4][1].replace(" ", chr(0xA0))} "
        [[keep]]
        source = "{COPIED[0]}"
    """
    # NFD as in macOS file names, with a BOM as Notepad writes, and inside the input directory.
    decisions = write_file(input_directory / "decisions.toml", unicodedata.normalize("NFD", text).encode("utf-8-sig"))
    assert clean(input_directory, output=tmp_path / "corpus").reasons == {COPIED: "copied"}
    dropped_pairs = {*FILMS["Đêm hè"].pairs, LINES[1], LINES[4]} - {kept_pair}
    for seed in range(2):
        corpus = clean(input_directory, "--decisions", decisions, output=tmp_path / "corpus")
        assert corpus.reasons == dict.fromkeys(dropped_pairs, "decision")
        make_film(f"added {seed}", 20).write(input_directory, f"added {seed}")


def test_decision_matches_nfd_file_name(clean, tmp_path):
    name = unicodedata.normalize("NFD", "Đêm hè")
    FILMS["good"].write(FILMS["Đêm hè"].write(tmp_path / "in", name), "good")
    decisions = write_file(tmp_path / "decisions.toml", f'[[drop]]\ndocument = "{name}.en.srt"')
    assert clean(tmp_path / "in", "--decisions", decisions).pairs == FILMS["good"].pairs


def test_config_resolves_decisions_relative_to_itself(clean, input_directory, tmp_path):
    write_file(tmp_path / "project" / "mine.toml", '[[drop]]\ntarget_document = "good.vi.srt"')
    corpus = clean(
        input_directory, "--config", write_file(tmp_path / "project" / "clean.toml", 'decisions = "mine.toml"')
    )
    assert corpus.stats["pairs"]["rejected"]["decision"] == len(FILMS["good"].pairs)


def test_config_resolves_test_set_stem_with_glob_characters(clean, input_directory, tmp_path):
    write_moses(tmp_path / "project", LINES[:1], "test [v2]")
    corpus = clean(input_directory, "--config", write_file(tmp_path / "project" / "clean.toml", 'eval = "test [v2]"'))
    assert corpus.reasons[LINES[0]] == "test_overlap"


def test_keep_decision_does_not_override_decontamination(clean, input_directory, tmp_path):
    decisions = write_file(tmp_path / "decisions.toml", '[[keep]]\ndocument = "text.en"')
    corpus = clean(
        input_directory, "--decisions", decisions, "--eval", write_moses(tmp_path / "sets", LINES[:1], "test")
    )
    assert corpus.reasons == {LINES[0]: "test_overlap"}


def test_unmatched_decision_is_reported(clean, input_directory, tmp_path):
    decisions = write_file(tmp_path / "decisions.toml", '[[drop]]\ndocument = "renamed.en.srt"')
    assert "renamed.en.srt" in clean(input_directory, "--decisions", decisions).stderr


@pytest.mark.parametrize(
    ("text", "expected_message"),
    [
        ('[[remove]]\ndocument = "good.en.srt"', "remove"),
        ('[[drop]]\nfile = "good.en.srt"', "file"),
        ('drop = ["good.en.srt"]', "[[drop]]"),
        ("[[drop]]", "[[drop]]"),
        ("[[drop]]\nposition = 3", "document"),
        ('[[drop]]\ndocument = "text.en"\nposition = "3"', "position"),
        ('[[drop]]\ndocument = "text.en"\nposition = ' + "9" * 44, "position"),
        pytest.param("drop = " + "[" * 5000, "TOML", id="deep"),
        ('[[pin]]\ndocument = "good.en.srt"', "target_document"),
    ],
)
def test_invalid_decisions_file_is_an_error(clean, input_directory, tmp_path, text, expected_message):
    message = clean(input_directory, "--decisions", write_file(tmp_path / "decisions.toml", text), fails=True)
    assert expected_message in message
    assert "decisions.toml" in message
