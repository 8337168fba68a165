import io
import json
import shutil
import unicodedata

import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sacremoses import MosesTokenizer
from support.mock_hub import MockHub, MockRepository
from support.mock_iwslt import serve_iwslt
from support.toy_corpus import (
    TINY_OPTIONS,
    decode_training_targets,
    generate_pairs,
    invoke_benchmark,
    invoke_cli,
    prepare_dataset,
    read_lines,
    write_pairs,
    write_toy_dataset,
)

from corpuskit.benchmark.data.subwords import BpeSegmenter, train_bpe
from corpuskit.benchmark.data.text_format import TextFormat
from corpuskit.errors import CorpuskitError


def test_raw_training_text_is_converted_to_the_reference_format(tmp_path):
    tokenized, raw = write_toy_dataset(tmp_path / "tokenized", 100), write_toy_dataset(tmp_path / "raw", 100)
    lines = generate_pairs(160, tokenized=False)[60:]
    write_pairs(
        raw / "train",
        [(source, unicodedata.normalize("NFD", target.replace("hoà", "hòa"))) for source, target in lines],
    )
    (raw / "train.vi").write_bytes(
        (raw / "train.vi").read_text(encoding="utf-8").replace("\n", "\r\n").encode("utf-16")
    )
    first, second = prepare_dataset(tokenized, tmp_path / "a"), prepare_dataset(raw, tmp_path / "b")
    assert first.fingerprint == second.fingerprint
    assert decode_training_targets(second) == [f"{target[:-1]} ." for _, target in lines]


def test_lowercase_corpus_is_recased_to_the_references_or_else_by_translate(tmp_path):
    lines = [(source.lower(), target.lower()) for source, target in generate_pairs(60)]
    write_pairs(tmp_path / "data" / "train", lines[10:])
    write_pairs(tmp_path / "data" / "dev", generate_pairs(10))
    assert all(
        line.startswith("Tôi")
        for line in decode_training_targets(prepare_dataset(tmp_path / "data", tmp_path / "runs"))
    )
    write_pairs(tmp_path / "data" / "dev", lines[:10])
    invoke_benchmark(tmp_path / "runs", tmp_path / "data", *TINY_OPTIONS, "--steps", 20, "--set", "rate=0.05")
    output = invoke_cli("translate", tmp_path / "runs/miniformer/en-vi", input="i cat dog.\nI Cat DOG.\n").stdout
    lower, upper = output.splitlines()
    assert (lower[:3], upper) == ("tôi", lower.capitalize())


def test_custom_tokenization_is_preserved(tmp_path):
    lines = [(source, target.replace("Tôi ", "Chúng_tôi @-@ ")) for source, target in generate_pairs(60)]
    write_pairs(tmp_path / "data" / "dev", lines[:10])
    write_pairs(tmp_path / "data" / "train", lines[10:])
    assert all(
        line.startswith("Chúng_tôi @-@ ")
        for line in decode_training_targets(prepare_dataset(tmp_path / "data", tmp_path / "runs"))
    )


def test_both_directions_with_raw_references_and_an_unspaced_script(tmp_path):
    characters = dict(
        zip(
            sorted({word for _, line in generate_pairs(99) for word in line.split()}),
            "。我猫狗鱼鸟饭水和红大吃看与也",
            strict=True,
        )
    )
    lines = [
        (source.replace(" .", "."), "".join(map(characters.get, target.split())))
        for source, target in generate_pairs(99)
    ]
    for name, split_pairs in {"newstest2013": lines[:5], "newstest2014": lines[5:10], "train": lines[10:]}.items():
        write_pairs(tmp_path / "data" / name, split_pairs, ("de", "zh"))
    options = [*TINY_OPTIONS, "--steps", 20, "--set", "rate=0.05", "--set", "embedding_rate_factor=1"]
    results = invoke_benchmark(tmp_path / "runs", tmp_path / "data", *options, langs="de-zh,zh-de")
    assert results["stderr"].count("subwords") == 1
    to_chinese, to_german = (run["scores"][1] for run in results["runs"])
    assert (to_german["test_set"], to_german["role"], results["data"][0]["validation"]) == (
        "newstest2014",
        "test",
        "newstest2013",
    )
    assert "tok:zh" in to_chinese["metrics"]["sacrebleu_uncased"]["signature"]
    assert " " not in "".join(read_lines(tmp_path / "runs/miniformer/de-zh/newstest2014.hyp"))
    assert all(
        line.endswith(".") and " ." not in line
        for line in read_lines(tmp_path / "runs/miniformer/zh-de/newstest2014.hyp")
    )
    assert all(line.endswith(" .") for line in read_lines(tmp_path / "runs/miniformer/zh-de/newstest2014.tok.ref"))


def test_missing_validation_set_is_sampled_from_the_training_pairs(tmp_path):
    write_pairs(tmp_path / "data" / "train", generate_pairs(210)[10:])
    write_pairs(tmp_path / "data" / "test", generate_pairs(10))
    dataset = prepare_dataset(tmp_path / "data", tmp_path / "runs")
    sampled_lines = dataset.get_references("held-out", "vi")
    assert (dataset.validation, len(sampled_lines), len(decode_training_targets(dataset))) == ("held-out", 10, 190)
    assert not set(sampled_lines) & set(decode_training_targets(dataset))


def test_sampled_validation_pairs_do_not_contaminate_their_document(tmp_path):
    lines = [(f"{source} {source}", f"{target} {target}") for source, target in generate_pairs(400, tokenized=False)]
    table = pl.DataFrame(lines, ["en", "vi"], orient="row").with_columns(document=pl.lit("film.srt"))
    table.write_parquet(tmp_path / "film.parquet")
    dataset = prepare_dataset(tmp_path / "film.parquet", tmp_path / "runs")
    assert len(decode_training_targets(dataset)) > 300
    assert not set(dataset.get_references("held-out", "vi")) & set(decode_training_targets(dataset))


def test_table_in_other_languages_is_rejected_with_the_missing_language(tmp_path):
    pl.DataFrame({"translation": [{"en": "Good day.", "fr": "Bonjour."}]}).write_parquet(tmp_path / "train.parquet")
    with pytest.raises(CorpuskitError, match=r"no readable training text: train\.parquet: .*\bvi\b"):
        prepare_dataset(tmp_path / "train.parquet", tmp_path / "runs")


def test_validation_option_accepts_a_name_or_a_stem(toy_directory, tmp_path):
    write_pairs(tmp_path / "custom", generate_pairs(100)[95:])
    assert prepare_dataset(toy_directory, tmp_path / "runs", "--validation", "tst2015").validation == "tst2015"
    custom = prepare_dataset(toy_directory, tmp_path / "runs", "--validation", tmp_path / "custom")
    assert (custom.validation, len(decode_training_targets(custom))) == ("custom", 1195)


def test_invalid_file_is_skipped_and_a_directory_without_valid_files_is_rejected(tmp_path):
    directory = write_toy_dataset(tmp_path / "data", 20)
    write_pairs(directory / "extra", generate_pairs(5))
    (directory / "extra.vi").write_text("Một dòng .\n", encoding="utf-8")
    (note,) = invoke_benchmark(tmp_path / "runs", directory, *TINY_OPTIONS, "--steps", 1)["data"][0]["notes"]
    assert "skipped extra.en: unequal numbers of lines" in note
    (directory / "train.vi").unlink()
    with pytest.raises(CorpuskitError, match="no readable training text"):
        invoke_benchmark(tmp_path / "runs", directory)
    with pytest.raises(CorpuskitError, match="does not exist"):
        invoke_benchmark(tmp_path / "runs", tmp_path / "absent")


def test_corpus_from_clean_trains_only_on_kept_pairs(tmp_path):
    lines = generate_pairs(80, tokenized=False)
    write_pairs(tmp_path / "text" / "talks", lines + lines[:7])
    options = ["--langs", "en-vi", "--validation", 5, "--test", 5, "--jobs", 1]
    invoke_cli("clean", tmp_path / "text", *options, "-o", tmp_path / "corpus")
    kept = {
        split: pl.read_parquet(tmp_path / "corpus" / "data" / f"{split}-00000.parquet")["translation"].struct["vi"]
        for split in ("train", "test")
    }
    assert len(pl.read_parquet(tmp_path / "corpus" / "rejected" / "pairs-00000.parquet")) >= 7
    results = invoke_benchmark(tmp_path / "runs", tmp_path / "corpus", *TINY_OPTIONS, "--steps", 1)
    (summary,) = results["data"]
    assert (summary["pairs_read"], summary["validation"], summary["notes"]) == (len(kept["train"]), "validation", [])
    assert read_lines(tmp_path / "runs/miniformer/en-vi/test.ref") == kept["test"].to_list()


def test_named_dataset_is_downloaded(toy_directory, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with serve_iwslt(toy_directory, tmp_path / "cache"):
        results = invoke_benchmark(tmp_path / "runs", "iwslt15", *TINY_OPTIONS, "--steps", 1, langs="vi-en")
    assert [score["test_set"] for score in results["runs"][0]["scores"]] == ["tst2012", "tst2013", "tst2015"]
    assert "This tst2015 is a truecased copy" in results["stdout"]


def test_hub_dataset_is_downloaded_despite_invalid_timeout_variables(corpuskit, tmp_path):
    lines = generate_pairs(60, tokenized=False)
    files = {}
    for split, split_pairs in {"train": lines[10:] + lines[5:7], "validation": lines[:5], "test": lines[5:10]}.items():
        table = io.BytesIO()
        pl.DataFrame({"translation": [{"vi": target, "en": source} for source, target in split_pairs]}).write_parquet(
            table
        )
        files[f"data/{split}-00000.parquet"] = table.getvalue()
    with MockHub(tmp_path / "home") as hub:
        hub.repos["someone/toy"] = MockRepository(private=True, files=files)
        corpuskit(
            "benchmark",
            "someone/toy",
            "--langs",
            "en-vi",
            *TINY_OPTIONS,
            "--steps",
            1,
            "--threads",
            1,
            env=hub.env | {"HF_HUB_ETAG_TIMEOUT": "1500000000", "HF_HUB_DOWNLOAD_TIMEOUT": "never"},
            cwd=tmp_path,
        )
    (summary,) = json.loads((tmp_path / "runs" / "results.json").read_bytes())["data"]
    assert (summary["pairs"], summary["overlap_removed"]) == (50, {"validation": 0, "test": 2})


@given(
    st.lists(
        st.lists(st.text("aB1.,'\"-&(é", min_size=1, max_size=5) | st.sampled_from(["Mr.", "No.", "U.S."]), max_size=5),
        max_size=4,
    )
)
def test_tokenizing_word_by_word_equals_moses(lines):
    text = [" ".join(words) for words in lines]
    expected = [" ".join(MosesTokenizer("en").tokenize(line, escape=False)) for line in text]
    assert TextFormat("en").to_tokens(pl.Series(text, dtype=pl.String)).to_list() == expected


@given(
    st.lists(st.text("ab@</w>ề#", min_size=1, max_size=9) | st.just("ab" * 130), min_size=1, max_size=8),
    st.integers(1, 60),
)
def test_subwords_concatenate_to_the_original_tokens(words, size):
    codes = train_bpe(pl.DataFrame({"word": words, "count": 2}).unique(), size)
    symbols = BpeSegmenter(codes).segment_line(words[0])
    for segmenter in (BpeSegmenter(codes), BpeSegmenter(codes, symbols)):
        assert "".join(segmenter.segment_line(" ".join(words))) == " ".join(words) + " "


def test_malformed_record_is_skipped_when_the_tokenization_is_preserved(tmp_path):
    pairs = [(source, target.replace("Tôi ", "Chúng_tôi @-@ ")) for source, target in generate_pairs(60)]
    write_pairs(tmp_path / "data" / "dev", pairs[:10])
    records = [json.dumps({"en": source, "vi": target}) for source, target in pairs[10:]]
    records[20] = records[20][:15]
    (tmp_path / "data" / "train.jsonl").write_text("\n".join(records), encoding="utf-8")
    expected = [target.replace("&amp;", "&") for _, target in pairs[10:30] + pairs[31:]]
    assert decode_training_targets(prepare_dataset(tmp_path / "data", tmp_path / "runs")) == expected


def test_edited_zip_member_invalidates_the_prepared_text(tmp_path):
    directory = write_toy_dataset(tmp_path / "data", 40)
    fingerprints = set()
    for word in (b"chim", b"chum"):
        (directory / "train.vi").write_bytes((directory / "train.vi").read_bytes().replace(b"chim", word))
        archive_path = shutil.make_archive(tmp_path / "archive", "zip", directory)
        fingerprints.add(prepare_dataset(archive_path, tmp_path / "runs").fingerprint)
    assert len(fingerprints) == 2
