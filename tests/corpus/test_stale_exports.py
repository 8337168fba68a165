"""An export never leaves an earlier test set beside training files that contain its sentences."""

import itertools

import pytest
from support.builders import snapshot_directory, write_file, write_moses
from support.exports import write_alignments, write_dataset
from support.grammar import generate_sentence_pairs
from support.stored_corpus import make_shard, write_corpus

from corpuskit import CorpuskitError, export
from corpuskit.corpus.export_formats import FORMATS

PAIRS = [
    (f'{source} <{index}> & "x"', f"{target} <{index}>")
    for index, (source, target) in enumerate(generate_sentence_pairs(60))
]


@pytest.fixture(scope="module")
def corpora(tmp_path_factory):
    directory = tmp_path_factory.mktemp("corpora")
    layouts = {
        "split": {"train": PAIRS[20:], "test": PAIRS[:20]},
        "resplit": {"train": PAIRS[:40], "test": PAIRS[40:]},
        "unsplit": {"train": PAIRS},
    }
    return {
        name: write_corpus(directory / name, {split: [make_shard(pairs)] for split, pairs in splits.items()})
        for name, splits in layouts.items()
    }


def list_names(directory):
    return sorted(path.name for path in directory.glob("[!.]*"))


@pytest.mark.parametrize(
    ("old_format", "new_format", "name"),
    [
        (*formats, name)
        for formats in [*zip(FORMATS, FORMATS, strict=True), ("moses", "tmx"), ("jsonl", "moses"), ("xlsx", "chat")]
        for name in ("", "films.{}", "films.{}.gz")
        if not ("xlsx" in formats and name.endswith(".gz"))
    ],
)
def test_a_stale_test_set_stops_the_export_or_is_deleted_by_force(corpora, tmp_path, old_format, new_format, name):
    def build_output(format):
        return f"{tmp_path}/{name.format(format).replace('.moses', '')}"

    old_paths = export(corpora["split"], build_output(old_format), old_format)
    old_files = snapshot_directory(tmp_path)
    with pytest.raises(CorpuskitError, match=r"test\..* contains 40 sentences of the new train split: add --force"):
        export(corpora["unsplit"], build_output(new_format), new_format)
    assert snapshot_directory(tmp_path) == old_files

    new_paths = export(corpora["unsplit"], build_output(new_format), new_format, force=True)
    old_training_paths = {path for path in old_paths if "test" not in path.name}
    assert list_names(tmp_path) == sorted(path.name for path in {*new_paths, *old_training_paths})


def test_exporting_one_split_deletes_the_stale_other_split(command, corpora, tmp_path):
    export(corpora["split"], tmp_path, "moses")
    result = command("export", corpora["resplit"], "--format", "moses", "--split", "test", "-o", tmp_path, "--force")
    assert f"deleted {tmp_path / 'train.en'}" in result.stderr
    assert list_names(tmp_path) == ["test.en", "test.vi"]


def test_splits_and_formats_of_one_corpus_coexist(command, corpora, tmp_path):
    for format, split in itertools.product(("tsv", "tmx"), ("train", "test")):
        output = tmp_path / f"{split}.{format}"
        result = command("export", corpora["split"], "--format", format, "--split", split, "-o", output)
        assert len(result.stderr.splitlines()) == 1
    export(corpora["split"], tmp_path, "jsonl", force=True)
    assert len(list_names(tmp_path)) == 6


@pytest.mark.parametrize("is_edited_export", [False, True])
def test_a_file_that_is_not_an_export_is_never_deleted(corpora, tmp_path, is_edited_export):
    if is_edited_export:
        export(corpora["split"], tmp_path, "moses")
    write_moses(tmp_path, PAIRS[:19], "test")
    old_files = snapshot_directory(tmp_path)
    with pytest.raises(CorpuskitError, match="move or delete it"):
        export(corpora["unsplit"], tmp_path, "moses", force=True)
    assert snapshot_directory(tmp_path) == old_files


def test_other_files_stay_and_their_overlap_is_a_warning(command, corpora, tmp_path):
    write_moses(tmp_path, PAIRS, "films")
    write_moses(tmp_path, [PAIRS[-1], *generate_sentence_pairs(30, "other")], "films.validation")
    write_moses(tmp_path, PAIRS, "news.test")
    write_file(tmp_path / "films.test.tsv.gz", b"not gzip")
    write_file(tmp_path / ".corpuskit-exports", b"{damaged")
    old_names = list_names(tmp_path)
    messages = command("export", corpora["split"], "--format", "moses", "-o", tmp_path / "films", "--force").stderr
    assert "films.vi contains 80 sentences of the new train split and 40 sentences of the new test split" in messages
    assert "films.validation.vi contains 2 sentences of the new train split" in messages
    assert "films.test.tsv.gz was not checked" in messages
    assert "news" not in messages
    assert set(old_names) < set(list_names(tmp_path))


def test_an_export_without_splits_writes_no_log(corpora, tmp_path):
    export(corpora["unsplit"], tmp_path / "films.tsv", "tsv")
    assert list(snapshot_directory(tmp_path)) == ["films.tsv"]


@pytest.mark.parametrize("prompt", [None, 'Say "{text}" in {target_language}. 100% $1', "{source_code}\n({text})"])
def test_a_stale_chat_file_is_found_whatever_its_options(tmp_path, prompt):
    columns = {"document": "text.en", "start_ms": None}
    old = write_corpus(tmp_path / "old", {"test": [make_shard(PAIRS[:20], **columns)]})
    write_alignments(old)
    export(old, f"{tmp_path}/out/", "chat", prompt=prompt, context=3, both_directions=prompt is None)
    same_sources = [(source, f"khác {index}") for index, (source, _) in enumerate(PAIRS)]
    new = write_corpus(tmp_path / "new", {"train": [make_shard(same_sources)]})
    with pytest.raises(CorpuskitError, match=r"test\.jsonl contains 20 sentences of the new train split"):
        export(new, tmp_path / "out", "xlsx")


@pytest.mark.parametrize("format", ["moses", "jsonl", "chat"])
def test_a_stale_test_set_of_another_language_pair_is_found(tmp_path, format):
    french = [(source, f"phrase {index}") for index, (source, _) in enumerate(PAIRS)]
    old = write_dataset(
        tmp_path / "old", {"en-vi": {"train": PAIRS[20:]}, "en-fr": {"train": french[20:], "test": french[:20]}}
    )
    new = write_dataset(tmp_path / "new", {"en-vi": {"train": PAIRS}, "de-vi": {"train": [("Hallo.", "Chào.")]}})
    export(old, f"{tmp_path}/out/", format)
    with pytest.raises(CorpuskitError, match=r"en-fr\.test\..* contains 20 sentences of the new train split"):
        export(new, tmp_path / "out", format)
    export(new, tmp_path / "out", format, force=True)
    assert {name.rpartition(".")[0] for name in list_names(tmp_path / "out")} == {
        "de-vi.train",
        "en-fr.train",
        "en-vi.train",
    }


def test_a_damaged_workbook_is_reported_and_kept(command, corpora, tmp_path):
    write_file(tmp_path / "test.xlsx", b"PK\x03\x04 truncated")
    messages = command("export", corpora["unsplit"], "--format", "xlsx", "-o", tmp_path, "--force").stderr
    assert "test.xlsx was not checked" in messages
    assert list_names(tmp_path) == ["test.xlsx", "train.xlsx"]
