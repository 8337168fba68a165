from hypothesis import given, settings
from hypothesis import strategies as st
from support.shards import make_bitext_rows, read_statuses, write_shards

from corpuskit.corpus.deduplication import mark_duplicates


def test_duplicate_must_repeat_both_sides_of_a_kept_pair(tmp_path):
    rows = make_bitext_rows([("It is a draw.", "Hòa rồi.")], reason="junk") + make_bitext_rows(
        [
            ("It is a draw.", "Hòa rồi."),
            ("it is a DRAW !", "hoà rồi"),
            ("It is a draw?", "Hòa rồi?"),
            ("It is a draw.", "Trận này hòa."),
            ("Hòa rồi.", "It is a draw."),
        ]
    )
    shards = mark_duplicates(write_shards(tmp_path, rows, 2), map, tmp_path)
    assert read_statuses(shards)["reason"].to_list() == ["junk", None, "duplicate", None, None, None]


@settings(max_examples=15)
@given(st.lists(st.tuples(st.sampled_from("abcd"), st.sampled_from("abc")), max_size=45), st.integers(1, 4))
def test_first_occurrence_is_kept_for_any_shard_size(tmp_path_factory, pairs, shard_size):
    directory = tmp_path_factory.mktemp("duplicates")
    rows = read_statuses(mark_duplicates(write_shards(directory, make_bitext_rows(pairs), shard_size), map, directory))
    assert rows["reason"].to_list() == ["duplicate" if pair in pairs[:n] else None for n, pair in enumerate(pairs)]
