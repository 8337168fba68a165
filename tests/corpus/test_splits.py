from itertools import combinations

import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.shards import make_bitext_rows, make_subtitle_rows, read_statuses, write_shards

from corpuskit.errors import CorpuskitError
from corpuskit.pipeline.splitting import SplitJob, assign_splits


def make_distinct_pairs(count, name="line"):
    return [(f"{name} {number}", f"câu {name} {number}") for number in range(count)]


def run_splits(directory, rows, shard_size=1000, **sizes):
    job = SplitJob("en-vi", write_shards(directory, rows, shard_size), directory)
    assign_splits([job], map, **sizes)
    return read_statuses(job.shards)


def count_splits(rows):
    return dict(rows["split"].drop_nulls().value_counts().iter_rows())


def assert_no_sentence_is_shared(rows):
    sentences = [{*part["source"], *part["target"]} for part in rows.drop_nulls("split").partition_by("split")]
    assert all(one.isdisjoint(other) for one, other in combinations(sentences, 2))
    assert rows["split"].is_null().equals(rows["reason"].is_not_null())


def test_without_sizes_every_kept_pair_is_in_train(tmp_path):
    rows = run_splits(
        tmp_path, make_bitext_rows(make_distinct_pairs(2)) + make_bitext_rows(make_distinct_pairs(1), reason="junk")
    )
    assert rows["split"].to_list() == ["train", "train", None]


def test_lines_are_split_exactly_and_none_is_lost(tmp_path):
    pairs = make_distinct_pairs(100) + [("yes", f"vâng {number}") for number in range(100)]
    rows = run_splits(tmp_path, make_bitext_rows(pairs), validation=20, test=30)
    assert count_splits(rows) == {"train": 150, "validation": 20, "test": 30}
    assert_no_sentence_is_shared(rows)


def test_sample_depends_on_the_seed_and_not_on_sharding_or_order(tmp_path):
    def sample_test_sources(pairs, **options):
        return set(run_splits(tmp_path, make_bitext_rows(pairs), test=3, **options).filter(split="test")["source"])

    # Fixed for every release: a user's test set must not drift into training after an upgrade.
    assert (
        sample_test_sources(make_distinct_pairs(60))
        == sample_test_sources(make_distinct_pairs(60)[::-1], shard_size=5)
        == {"line 15", "line 17", "line 51"}
    )
    assert sample_test_sources(make_distinct_pairs(60), seed=1) != sample_test_sources(make_distinct_pairs(60))


def test_documents_stay_whole_and_their_common_lines_stay_in_training(tmp_path):
    films = [
        make_subtitle_rows([*make_distinct_pairs(20, f"film {name}"), ("yes", f"vâng {name}")], f"{name}.srt")
        for name in "abcdefgh"
    ]
    rows = run_splits(tmp_path, [row for pairs in films for row in pairs], shard_size=13, validation=40, test=10)
    assert count_splits(rows) == {"train": 5 * 21, "validation": 40, "test": 20}
    assert rows["reason"].drop_nulls().to_list() == ["split_overlap"] * 3
    assert rows.drop_nulls("split").group_by("document").agg(pl.col("split").n_unique())["split"].max() == 1
    assert_no_sentence_is_shared(rows)


def test_film_with_several_releases_is_not_held_out(tmp_path):
    releases = [
        make_subtitle_rows([*make_distinct_pairs(9), (f"only {name}", f"chỉ {name}")], f"{name}.srt")
        for name in "abcdef"
    ]
    for name in "ghijkl":
        repeats = [(*row[:-1], "duplicate") for row in make_subtitle_rows(make_distinct_pairs(9), f"{name}.srt")]
        releases.append(repeats + make_subtitle_rows(make_distinct_pairs(2, name), f"{name}.srt"))
    rows = run_splits(
        tmp_path,
        [row for pairs in releases for row in pairs] + make_subtitle_rows(make_distinct_pairs(5, "z"), "z.srt"),
        test=2,
    )
    assert set(rows.filter(split="test")["document"]) == {"z.srt"}


def test_duplicated_opening_is_not_held_out_and_costs_no_episode(tmp_path):
    opening = [(f"this is line number {n} of the opening song", f"đây là câu số {n} của bài hát") for n in range(12)]
    rows = make_subtitle_rows(opening + make_distinct_pairs(20, "first"), "first.srt")
    for name in "ab":
        rows += [(*row[:-1], "duplicate") for row in make_subtitle_rows(opening, f"{name}.srt")]
        rows += make_subtitle_rows(make_distinct_pairs(40, name), f"{name}.srt")
    assert count_splits(run_splits(tmp_path, rows, test=20)) == {"train": 80, "test": 20}


def test_shared_sentences_are_held_out_if_all_have_two_translations(tmp_path):
    pairs = [(source, target + ending) for source, target in make_distinct_pairs(50) for ending in (" nhé", " đấy")]
    rows = run_splits(tmp_path, make_bitext_rows(pairs), validation=5, test=5)
    assert count_splits(rows) == {"train": 80, "validation": 5, "test": 5}
    assert_no_sentence_is_shared(rows)


@pytest.mark.parametrize(
    "rows",
    [
        [],
        make_bitext_rows(make_distinct_pairs(9)),
        make_bitext_rows(make_distinct_pairs(10)),
        make_subtitle_rows(make_distinct_pairs(500), "only.srt"),
    ],
)
def test_leaving_no_training_data_is_an_error(tmp_path, rows):
    with pytest.raises(CorpuskitError, match=f"no training data: {len(rows)} pairs were kept"):
        run_splits(tmp_path, rows, validation=4, test=6)


@settings(max_examples=8)
@given(st.lists(st.tuples(st.integers(0, 40), st.integers(0, 40), st.sampled_from([None, *"abcd"])), min_size=20))
def test_no_sentence_is_ever_shared(tmp_path_factory, numbers):
    rows = make_bitext_rows(make_distinct_pairs(6))
    for source, target, document in numbers:
        pair = [(f"s {source}", f"s {target}")]
        rows += make_subtitle_rows(pair, document) if document else make_bitext_rows(pair)
    rows = run_splits(tmp_path_factory.mktemp("splits"), rows, shard_size=25, validation=2, test=3)
    assert count_splits(rows)["validation"] >= 2 and count_splits(rows)["test"] >= 3
    assert_no_sentence_is_shared(rows)
