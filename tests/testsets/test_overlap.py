import pickle
import random
from collections import Counter

import polars as pl
import pytest
from support.shards import make_bitext_rows, make_subtitle_rows, read_statuses, write_shards

from corpuskit.testsets.decontamination import mark_contaminated_pairs
from corpuskit.testsets.loading import TestSet
from corpuskit.testsets.overlap import OverlapIndex

BEES = TestSet(
    "tst-bees",
    [
        "My grandmother didn &apos;t trust the weather forecast , "
        "so she asked her bees every morning before breakfast .",
        "They were rarely wrong .",
        "She called it &quot; the hive report &quot; at the café .",
        "Thank you .",
        "",
    ],
    [
        "Bà tôi không tin dự báo thời tiết , nên sáng nào bà cũng hỏi đàn ong trước bữa ăn .",
        "Chúng hiếm khi đoán sai .",
        "Bà gọi đó là &quot; bản tin hoà bình của tổ ong &quot; .",
        "Cảm ơn .",
        "",
    ],
)
UNRELATED_TARGET = "Một câu không liên quan."


def find_matching_set(test_sets, source, target=UNRELATED_TARGET):
    return (
        OverlapIndex(test_sets).find_matches(pl.DataFrame({"source": [source], "target": [target]}))["test_set"].item()
    )


@pytest.mark.parametrize(
    ("source", "target"),
    [
        ("THEY WERE RARELY WRONG!", UNRELATED_TARGET),
        pytest.param(f"They were rarely wrong &#{'9' * 5000};", UNRELATED_TARGET, id="overlong character reference"),
        ("She called it “the hive report” at the caf&eacute;.", UNRELATED_TARGET),
        ("she called it & amp ; quot ; the hive report & amp ; quot ; at the café", UNRELATED_TARGET),
        ("Unrelated.", 'Bà gọi đó là "bản tin hòa bình của tổ ong".'),
        ("My grandmother did n't trust the weather forecast,", UNRELATED_TARGET),
        ('They were rarely wrong. She called it "the hive report"', UNRELATED_TARGET),
        ("Listen. She called it the hive report at the café. Odd, no?", UNRELATED_TARGET),
        (
            "He wrote that she asked her bees every morning before breakfast. They were rarely wrong, he said.",
            UNRELATED_TARGET,
        ),
        ("every morning before breakfast", UNRELATED_TARGET),
        ("she asked her bees every", "nào bà cũng hỏi đàn ong"),
        ("Thank you!", UNRELATED_TARGET),
    ],
)
def test_overlap_is_found_in_any_form(source, target):
    assert find_matching_set([BEES], source, target) == "tst-bees"


@pytest.mark.parametrize(
    "source",
    [
        "Thank you for the soup.",
        "Sailors don't trust the weather forecast.",
        "before breakfast",
        "...",
        "",
    ],
)
def test_common_phrase_is_not_overlap(source):
    assert find_matching_set([BEES], source) is None


@pytest.mark.parametrize(
    ("line", "substring", "unrelated"),
    [
        (
            "我 奶奶 不 相信 天气 预报 ， 所以 她 每天 早上 都 去 问 蜜蜂 。",
            "所以她每天早上都去问蜜蜂",
            "水手不相信天气预报",
        ),
        (
            "คุณยาย ไม่ เชื่อ พยากรณ์ อากาศ จึง ไป ถาม ผึ้ง ทุก เช้า ก่อน กิน ข้าว",
            "พยากรณ์อากาศจึงไปถามผึ้งทุกเช้าก่อนกินข้าว",
            "ชาวเรือไม่เชื่อพยากรณ์อากาศ",
        ),
    ],
)
def test_overlap_is_found_in_scripts_without_spaces(line, substring, unrelated):
    test_sets = [BEES, TestSet("tst-other", ["Bees."], [line])]
    assert find_matching_set(test_sets, "Unrelated.", substring) == "tst-other"
    assert find_matching_set(test_sets, "Unrelated.", unrelated) is None


def test_an_index_can_be_pickled_or_empty():
    batch = pl.DataFrame({"source": ["They were rarely wrong.", None], "target": [UNRELATED_TARGET, None]})
    assert pickle.loads(pickle.dumps(OverlapIndex([BEES]))).find_matches(batch)["test_set"].to_list() == [
        "tst-bees",
        None,
    ]
    assert OverlapIndex([]).find_matches(batch)["test_set"].to_list() == [None, None]
    assert OverlapIndex([BEES]).find_matches(batch.clear()).is_empty()


def generate_random_pairs(count, seed):
    rng = random.Random(seed)
    return [tuple("".join(rng.choices("abcdefghij ", k=60)) for _ in range(2)) for _ in range(count)]


def test_opening_shared_by_a_series_does_not_contaminate_its_episodes(tmp_path):
    test_episode = generate_random_pairs(200, "test")
    index = OverlapIndex([TestSet("test", *map(list, zip(*test_episode, strict=True)))])
    rows = make_subtitle_rows(test_episode[:100] + generate_random_pairs(5, "release"), "other release.srt")
    for number in range(3):
        rows += make_subtitle_rows(test_episode[:12] + generate_random_pairs(150, number), f"{number}.srt")
    rows = read_statuses(mark_contaminated_pairs(write_shards(tmp_path, rows, 500), index, map, tmp_path))
    assert Counter(rows["reason"]) == {"test_overlap": 100 + 3 * 12, "test_document": 5, None: 3 * 150}


def test_contaminated_documents_are_dropped_whole(tmp_path):
    talks = generate_random_pairs(600, "talks")
    common_phrases = [
        ("Thank you.", "Cảm ơn."),
        ("Yes.", "Vâng."),
        ("Why not?", "Sao không?"),
        ("Good night.", "Ngủ ngon."),
    ]
    index = OverlapIndex([TestSet("tst-talks", *map(list, zip(*talks, *common_phrases, strict=True)))])
    retranslated = [(source, target[::-1]) for source, target in talks[:5]]
    rows = (
        make_subtitle_rows(retranslated + generate_random_pairs(20, 1), "talk.srt")
        + make_subtitle_rows(generate_random_pairs(400, 2) + talks[100:115], "compilation.srt")
        + make_subtitle_rows(common_phrases + generate_random_pairs(2, 3), "polite.srt")
        + make_subtitle_rows(talks[:2] + generate_random_pairs(5, 4), "quotes.srt")
        + make_subtitle_rows(talks[::40] + generate_random_pairs(400, 5), "scattered.srt")
        + make_bitext_rows(talks[:50] + generate_random_pairs(10, 6), "corpus")
        + make_bitext_rows(talks[:5] + generate_random_pairs(2, 7), "old/train.en.gz")
        + make_bitext_rows(talks[:5] + generate_random_pairs(2, 8), "train.tags.en-vi.en/1694")
    )
    rows = read_statuses(mark_contaminated_pairs(write_shards(tmp_path, rows, 70), index, map, tmp_path))
    assert Counter(rows.select("document", "reason").rows()) == {
        ("talk.srt", "test_overlap"): 5, ("talk.srt", "test_document"): 20,
        ("compilation.srt", "test_overlap"): 15, ("compilation.srt", "test_document"): 400,
        ("polite.srt", "test_overlap"): 4, ("polite.srt", None): 2,
        ("quotes.srt", "test_overlap"): 2, ("quotes.srt", None): 5,
        ("scattered.srt", "test_overlap"): 15, ("scattered.srt", None): 400,
        ("corpus", "test_overlap"): 50, ("corpus", None): 10,
        ("old/train.en.gz", "test_overlap"): 5, ("old/train.en.gz", None): 2,
        ("train.tags.en-vi.en/1694", "test_overlap"): 5, ("train.tags.en-vi.en/1694", "test_document"): 2,
    }  # fmt: skip
    assert rows["test_set"].equals(rows["reason"].str.replace(".+", "tst-talks"))
