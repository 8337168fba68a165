"""Adding input to a corpus, `--exclude`, provenance labels, and a table's own splits."""

import json
import random
import shutil

import pytest
from support.builders import make_film, snapshot_directory, write_file, write_moses, write_srt
from support.grammar import generate_sentence_pairs


def write_films(directory, seeds):
    for seed in seeds:
        make_film(seed).write(directory, f"film{seed}")
    return directory


def list_provenance(corpus):
    return {row["document"]: (row["origin"], row["license"]) for row in corpus.kept}


def test_rerun_with_added_files_keeps_earlier_rows_and_steps(clean, tmp_path):
    films, output, steps = write_films(tmp_path / "in", range(10)), tmp_path / "out", tmp_path / ".out.work" / "steps"
    first = clean(films, output=output)
    first_steps = set(steps.iterdir())
    write_films(films, [-1, 10])
    grown = clean(films, output=output)
    assert grown.kept[: len(first.kept)] == first.kept
    assert {"film-1.en.srt", "film10.en.srt"} <= grown.pairings.keys()
    assert first_steps < set(steps.iterdir())
    assert [estimate["input"] for estimate in grown.stats["noise_estimates"]] == ["subtitles"]

    snapshot = snapshot_directory(output)
    shutil.rmtree(steps.parent)
    clean(films, output=output)
    assert snapshot_directory(output) == snapshot
    assert clean(films, "--refilter", output=output).kept == clean(films).kept


def test_added_file_pairs_with_an_earlier_one(clean, tmp_path):
    directory, output = write_films(tmp_path / "in", [0]), tmp_path / "out"
    film, pairs = make_film(1), generate_sentence_pairs(20, "text")
    write_srt(directory / "film1.en.srt", film.en)
    write_moses(directory, pairs, langs=["en"])
    assert clean(directory, output=output).skipped.keys() == {"film1.en.srt", "text.en"}
    film.write(directory, "film1")
    write_moses(directory, pairs)
    grown = clean(directory, output=output)
    assert not grown.skipped
    assert sorted(grown.pairs) == sorted(clean(directory).pairs)


def test_corpus_grows_in_place_and_drops_input_without_translations(clean, tmp_path):
    output = tmp_path / "out"
    first = clean(write_films(tmp_path / "in", range(3)), "--test", 30, output=output)
    sources, targets = map(list, zip(*generate_sentence_pairs(1200, "text"), strict=True))
    random.Random(0).shuffle(targets)
    shuffled = write_moses(tmp_path / "shuffled", list(zip(sources, targets, strict=True)))
    grown = clean(output, shuffled, output=output)
    assert grown.splits == first.splits
    assert "no translations were detected" in grown.notes


def test_stored_documents_are_held_out_whole(clean, tmp_path):
    for seed in range(4):
        for language, sentences in zip(("en", "vi"), zip(*generate_sentence_pairs(30, seed), strict=True), strict=True):
            write_file(tmp_path / "in" / f"article{seed}.{language}.txt", " ".join(sentences))
    corpus = clean(clean(tmp_path / "in", "--segmentation", "sentences").directory, "--test", 10)
    test_documents, train_documents = ({row["document"] for row in corpus.splits[name]} for name in ("test", "train"))
    assert len(test_documents) == 1
    assert not test_documents & train_documents


def test_exclude_drops_the_pairs_of_every_split_in_either_direction(clean, tmp_path):
    held = clean(write_films(tmp_path / "in", range(3)), "--test", 30, langs="vi-en")
    assert "nothing new" in clean(held.directory, "--exclude", held.directory, fails=True)
    write_films(tmp_path / "in", [3])
    everything, corpus = clean(tmp_path / "in"), clean(tmp_path / "in", "--exclude", held.directory)
    assert set(corpus.pairs) == set(everything.pairs) - {pair[::-1] for pair in held.pairs}
    assert corpus.stats["pairs"]["rejected"]["excluded"] >= len(held.pairs)
    assert "has vi-en pairs, not en-de" in clean(
        tmp_path / "in", "--exclude", held.directory, langs="en-de", fails=True
    )
    assert "is not a corpus" in clean(tmp_path / "in", "--exclude", tmp_path / "in", fails=True)


def test_added_input_is_decontaminated_against_the_sets_of_input_and_excluded_corpora(clean, tmp_path):
    pairs, options = generate_sentence_pairs(28), ("--embeddings", "none")
    write_moses(tmp_path, pairs[:20], "old")
    write_moses(tmp_path, pairs[20:22], "tst2013")
    stored = clean(*tmp_path.glob("old.*"), "--eval", tmp_path / "tst2013", "--test", 2, *options)
    held_out_source = stored.get_texts(stored.splits["test"][0])[0]
    leaked_pairs = [pairs[20], (held_out_source, pairs[22][1])]
    write_moses(tmp_path, leaked_pairs + pairs[23:], "new")
    new_paths = sorted(tmp_path.glob("new.*"))

    extra = clean(*new_paths, "--exclude", stored.directory, *options)
    assert [extra.reasons.get(pair) for pair in leaked_pairs] == ["test_overlap"] * 2
    regrown = clean(extra.directory, *new_paths, *options)
    assert [regrown.reasons.get(pair) for pair in leaked_pairs] == ["test_overlap"] * 2
    grown = clean(stored.directory, *new_paths, output=stored.directory)
    assert [grown.reasons.get(pair) for pair in leaked_pairs] == ["test_overlap", "split_overlap"]
    assert grown.stats["test_sets"] == ["tst2013"]
    assert "--eval" not in grown.stderr
    assert pairs[21] in clean(grown.directory, *tmp_path.glob("tst2013.*")).pairs


def test_rerun_without_eval_warns(clean, tmp_path):
    films = write_films(tmp_path / "in", [0])
    write_moses(tmp_path, generate_sentence_pairs(2), "tst2013")
    output = clean(films, "--eval", tmp_path / "tst2013").directory
    assert "decontaminated against tst2013, but the new corpus is not" in clean(films, output=output).stderr


def test_labels_apply_only_where_the_input_states_none(clean, tmp_path):
    films = write_films(tmp_path / "in", range(4))
    license_name = "Creative Commons Attribution license (reuse allowed)"
    write_file(
        films / "film0.info.json", json.dumps({"webpage_url": "https://v.test/watch?v=a", "license": license_name})
    )
    write_file(films / "film1.info.json", json.dumps({"webpage_url": "https://v.test/watch?v=b", "license": None}))
    write_file(films / "film2.info.json", '{"webpage_url": ')
    corpus = clean(films, "--license", "mit", "--origin", "https://user:secret@example.test/films")
    assert list_provenance(corpus) == {
        "film0.en.srt": ("https://v.test/watch?v=a", "cc-by-3.0"),
        "film1.en.srt": ("https://v.test/watch?v=b", "mit"),
        "film2.en.srt": ("https://example.test/films", "mit"),
        "film3.en.srt": ("https://example.test/films", "mit"),
    }
    assert corpus.skipped.keys() == {"film2.info.json"}
    assert not any(b"secret" in content for content in snapshot_directory(corpus.directory).values())
    assert "one line" in clean(films, "--license", " ", fails=True)


def test_labels_reach_stored_pairs_only_without_new_input(clean, tmp_path):
    stored = clean(write_films(tmp_path / "old", [0])).directory
    mixed = clean(stored, write_films(tmp_path / "new", [1]), "--license", "mit")
    assert list_provenance(mixed) == {"film0.en.srt": ("unknown", "unknown"), "film1.en.srt": ("unknown", "mit")}
    assert list_provenance(clean(stored, "--license", "mit")) == {"film0.en.srt": ("unknown", "mit")}


@pytest.mark.parametrize("suffix", ["tsv", "jsonl"])
def test_split_column_of_a_table_is_kept(clean, tmp_path, suffix):
    pairs = list(dict(generate_sentence_pairs(60, "text")).items())
    splits = ["Test"] * 5 + ["dev"] * 5 + ["train"] * 20 + ["", "latest"] * 5
    rows = [(*pair, split) for pair, split in zip(pairs, splits, strict=False)] + [(*pairs[0], "train")]
    if suffix == "tsv":
        lines = list(map("\t".join, [("en", "vi", "split"), *rows]))
    else:
        lines = [json.dumps(dict(zip(("en", "vi", "split"), row, strict=True))) for row in rows]
    write_file(tmp_path / "in" / f"table.{suffix}", "\n".join(lines) + "\n")
    write_moses(tmp_path / "in", [pairs[1], *pairs[40:]])
    corpus = clean(tmp_path / "in")
    assert list(map(corpus.get_texts, corpus.splits["test"])) == pairs[:5]
    assert list(map(corpus.get_texts, corpus.splits["validation"])) == pairs[5:10]
    assert not set(map(corpus.get_texts, corpus.splits["train"])) & set(pairs[:10])
    assert "split column" in corpus.notes


def test_table_with_only_test_rows_is_training_data(clean, tmp_path):
    lines = [f"{en}\t{vi}\ttest\n" for en, vi in generate_sentence_pairs(20, "text")]
    assert clean(write_file(tmp_path / "table.tsv", "en\tvi\tsplit\n" + "".join(lines))).stats["splits"].keys() == {
        "train"
    }
