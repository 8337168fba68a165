import gzip
import shutil
import unicodedata

import pytest
from support.mock_iwslt import serve_iwslt

from corpuskit.errors import CorpuskitError
from corpuskit.testsets.downloads import DATASETS, download_dataset, join_tone_marks
from corpuskit.testsets.loading import describe_unchecked_sets, load_test_sets
from corpuskit.text.language_codes import LanguagePair

EN_VI = LanguagePair("en", "vi")


def make_lines(stem, language):
    return [f"It &apos;s {stem} , {language} .", "", f"Last  line , {language} ."]


def make_content(stem, language):
    return "\n".join([*make_lines(stem, language), ""]).encode()


def write_set(directory, stem):
    directory.mkdir(exist_ok=True)
    for language in EN_VI:
        (directory / f"{stem}.{language}").write_bytes(make_content(stem, language))


def load_set_names(*paths):
    return [test_set.name for test_set in load_test_sets(paths, EN_VI)]


@pytest.fixture
def sets_directory(tmp_path):
    sets_directory = tmp_path / "bộ thử"
    for stem in ("train", "train.dev", "vocab", "tst2013", "tst2013_extra", "valid"):
        write_set(sets_directory, stem)
    (sets_directory / "test.py").write_text("print()\n")
    for language in EN_VI:
        windows_bytes = b"\xef\xbb\xbf" + make_content("dev", language).replace(b"\n", b"\r\n")
        (sets_directory / f"DEV.en-vi.{language}.gz").write_bytes(gzip.compress(windows_bytes))
        talks = "".join(f'<doc docid="{talk}"><seg id="1"> {language} {talk} </seg></doc>\n' for talk in (7, 9))
        (sets_directory / f"IWSLT15.TED.tst2012.en-vi.{language}.xml").write_text(f"<mteval>\n{talks}</mteval>\n")
    return sets_directory


def test_directory_yields_its_test_sets_verbatim(sets_directory):
    test_sets = {test_set.name: test_set for test_set in load_test_sets([sets_directory], LanguagePair("vi", "en"))}
    assert set(test_sets) == {"DEV", "tst2012", "tst2013", "tst2013_extra", "valid"}
    assert (test_sets["tst2013"].source, test_sets["tst2013"].documents) == (make_lines("tst2013", "vi"), None)
    assert test_sets["DEV"].target == make_lines("dev", "en")
    assert (test_sets["tst2012"].source, test_sets["tst2012"].documents) == (["vi 7", "vi 9"], ["7", "9"])


def test_set_is_loaded_from_stem_file_or_zip(sets_directory, tmp_path):
    assert load_set_names(sets_directory / "tst2013") == load_set_names(sets_directory / "tst2013.vi") == ["tst2013"]
    assert (
        load_set_names(sets_directory / "tst2012")
        == load_set_names(sets_directory / "IWSLT15.TED.tst2012.en-vi")
        == ["tst2012"]
    )
    assert load_set_names(sets_directory / "vocab") == ["vocab"]
    assert load_set_names(shutil.make_archive(tmp_path / "test sets", "zip", sets_directory)) == load_set_names(
        sets_directory
    )


def test_a_set_is_loaded_once_and_names_stay_distinct(sets_directory, tmp_path):
    (tmp_path / "valid.tsv").write_text("en\tvi\nGood morning.\tChào buổi sáng.\n", encoding="utf-8")
    assert load_set_names(sets_directory / "valid", sets_directory / "valid.en", tmp_path / "valid.tsv") == [
        "valid",
        "valid-2",
    ]


def test_unreadable_set_is_an_error(sets_directory, tmp_path):
    write_set(tmp_path / "empty", "train")
    for path in (tmp_path / "empty", tmp_path / "missing" / "tst2013", sets_directory / "tst1999"):
        with pytest.raises(CorpuskitError, match="no en-vi test set at"):
            load_set_names(path)
    (sets_directory / "valid.vi").write_text("one\n")
    with pytest.raises(CorpuskitError, match=r"valid.en has 3 but valid.vi has 1"):
        load_set_names(sets_directory)
    (sets_directory / "valid.vi").unlink()
    with pytest.raises(CorpuskitError, match=r"test set valid.en at"):
        load_set_names(sets_directory)


@pytest.fixture
def mirror(tmp_path, monkeypatch):
    for stem in ("train", "tst2012", "tst2013", "tst2015"):
        write_set(tmp_path / "served", stem)
    (tmp_path / "served" / "tst2015.vi").write_text("ngươ \u0300 i la \u0323 .\n\nchào .\n", encoding="utf-8")
    monkeypatch.chdir(tmp_path)
    with serve_iwslt(tmp_path / "served", tmp_path / "cache") as server:
        yield server


def test_named_dataset_is_downloaded_once(mirror, tmp_path):
    test_sets = load_test_sets(["iwslt15"], EN_VI)
    assert [test_set.name for test_set in test_sets] == ["tst2012", "tst2013", "tst2015"]
    assert test_sets[2].target == ["người lạ .", "", "chào ."]
    assert not describe_unchecked_sets(["iwslt15"], test_sets)
    assert not (tmp_path / "cache" / "iwslt15" / "train.en").exists()
    assert (download_dataset("iwslt15", train=True) / "train.en").read_bytes() == make_content("train", "en")

    mirror.log.clear()
    assert load_test_sets(["iwslt15"], EN_VI) == test_sets
    assert not mirror.log


def test_own_copy_of_tst2015_is_not_replaced(mirror, tmp_path):
    (tmp_path / "cache").mkdir()
    write_set(tmp_path / "cache" / "iwslt15", "tst2015")
    assert load_test_sets(["iwslt15"], EN_VI)[2].target == make_lines("tst2015", "vi")


@pytest.mark.parametrize("failure", ["404", "checksum"])
def test_failed_download_of_tst2015_is_a_warning(mirror, caplog, failure):
    path = "/IWSLT15.TED.tst2015.en-vi.truecase.vi"
    mirror.pages[path] += b"edited"
    if failure == "404":
        del mirror.pages[path]
    test_sets = load_test_sets(["iwslt15"], EN_VI)
    assert [test_set.name for test_set in test_sets] == ["tst2012", "tst2013"]
    assert failure in caplog.text
    assert "tst2015 of iwslt15 could not be downloaded" in describe_unchecked_sets(["iwslt15"], test_sets)[0]


@pytest.mark.parametrize("text", ["người lạ đã về nhà ăn cơm .", "chú ấy dự án của cô ấy", "Hoà à , quý cô ở đâu ?"])
def test_split_tone_marks_are_joined(text):
    split_text = text
    for letter in set(text):
        parts = unicodedata.normalize("NFD", letter)
        for mark in set(parts) & set("\u0300\u0301\u0303\u0309\u0323"):
            split_text = split_text.replace(letter, f"{unicodedata.normalize('NFC', parts.replace(mark, ''))} {mark} ")
    assert join_tone_marks(" ".join(split_text.split())) == join_tone_marks(text) == text


def test_corrupt_cache_is_downloaded_again(mirror):
    (download_dataset("iwslt15") / "tst2013.vi").write_text("cut")
    assert (download_dataset("iwslt15") / "tst2013.vi").read_bytes() == make_content("tst2013", "vi")


@pytest.mark.parametrize("failure", ["404", "gzip", "checksum"])
def test_failed_download_explains_how_to_supply_the_files(mirror, tmp_path, failure):
    if failure == "404":
        del mirror.pages["/dev-2012-en-vi.tgz"]
    elif failure == "gzip":
        mirror.pages["/dev-2012-en-vi.tgz"] = "<html>Sign in to this network</html>"
    else:
        DATASETS["iwslt15"].sha256["tst2012.vi"] = "0" * 64
    with pytest.raises(CorpuskitError, match=f"{failure}.*Put tst2012.en and tst2012.vi in"):
        load_set_names("iwslt15")
    assert not list(tmp_path.glob("cache/iwslt15/*"))


def test_named_dataset_for_other_languages_is_an_error(mirror):
    with pytest.raises(CorpuskitError, match="for en-vi, not for en-de"):
        load_test_sets(["iwslt15"], LanguagePair("en", "de"))
