"""Small bitexts are normalized together, which must not change the result for any of them."""

import json
import random

import polars as pl
from polars.testing import assert_frame_equal
from support.builders import write_file, write_moses

from corpuskit.inputs.discovery import discover_files
from corpuskit.pipeline.bitexts import read_bitexts
from corpuskit.pipeline.cache import StepCache
from corpuskit.pipeline.executors import Workers
from corpuskit.text.language_codes import LanguagePair

PAIRS = [
    ("The ferry leaves at six, not at seven.", "Chuyến phà chạy lúc sáu giờ, không phải bảy giờ."),
    ("My brother, who lives nearby, repairs bicycles.", "Anh trai tôi, người sống gần đây, sửa xe đạp."),
    ("If it rains tomorrow, we will stay at home.", "Nếu ngày mai trời mưa, chúng tôi sẽ ở nhà."),
    ("Yes, the children are already asleep.", "Vâng, bọn trẻ đã ngủ hết cả rồi."),
    ("Please, close the window before you leave.", "Làm ơn, hãy đóng cửa sổ trước khi bạn đi."),
    ("Well, nobody knows the answer to that.", "Chà, không ai biết câu trả lời cho điều đó."),
]


def tokenize_sentence(text):
    return text.replace(",", " ,").replace(".", " .")


VARIANTS = {
    "raw": PAIRS,
    "one-line": PAIRS[:1],
    "long": PAIRS * 60,
    "tokenized": [tuple(map(tokenize_sentence, pair)) for pair in PAIRS],
    "segmented": [(source, tokenize_sentence("_".join(target.rsplit(" ", 1)))) for source, target in PAIRS],
    "quoted": [(f'"{source}"', target) for source, target in PAIRS],
    "quotation": [(f'"{PAIRS[0][0]}"', PAIRS[0][1]), *PAIRS[1:]],
    "reversed": [pair[::-1] for pair in PAIRS],
    "one-swapped": [*PAIRS, PAIRS[1][::-1]],
    "reversed-but-one": [*(pair[::-1] for pair in PAIRS), PAIRS[1]],
    "empty": [],
}


def write_jsonl(directory, pairs, stem):
    records = ({"en": source, "vi": target, "license": "mit", "split": "train"} for source, target in pairs)
    write_file(directory / f"{stem}.jsonl", "".join(json.dumps(record) + "\n" for record in records))


def read_directories(directories, cache):
    ingestion = read_bitexts(discover_files(directories).bitexts, LanguagePair("en", "vi"), cache)
    notes = [note for note in ingestion.notes if "from column" not in note]
    return [pl.read_parquet(shard.path) for shard in ingestion.shards], notes, ingestion.rejected


def test_bitexts_are_read_alike_together_and_separately(tmp_path):
    cases = [(write, name) for write in (write_moses, write_jsonl) for name in VARIANTS]
    random.Random(0).shuffle(cases)
    directories = [tmp_path / f"{index:02}" for index in range(len(cases))]
    for directory, (write, name) in zip(directories, cases, strict=True):
        write(directory, VARIANTS[name], f"{directory.name}-{name}")
    with Workers(1) as workers:
        cache = StepCache(tmp_path / "work", workers)
        frames, notes, rejected = read_directories(directories, cache)
        separate_results = [read_directories([directory], cache) for directory in directories]
    expected_frames, expected_notes, expected_rejected = (
        [item for items in column for item in items] for column in zip(*separate_results, strict=True)
    )
    [pairs] = frames
    assert_frame_equal(pairs, pl.concat(expected_frames, how="diagonal"), check_column_order=False)
    assert (notes, rejected) == (expected_notes, expected_rejected)
    assert (len(notes), len(rejected)) == (8, 3)
    assert set(pairs.filter(~pl.col("document").str.contains("quotation")).select("source", "target").rows()) == {
        *PAIRS
    }
