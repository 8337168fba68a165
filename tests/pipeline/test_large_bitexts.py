"""A bitext that is read in ranges of lines has the shards of one that is read by a single task."""

import gzip

import polars as pl
import pytest
from support.grammar import generate_sentence_pairs

from corpuskit.inputs import bitext, lines
from corpuskit.inputs.discovery import discover_bitext_files
from corpuskit.pipeline import bitexts, large_bitexts
from corpuskit.pipeline.cache import StepCache
from corpuskit.pipeline.executors import Workers
from corpuskit.text.language_codes import LanguagePair

ENGLISH, VIETNAMESE = map(list, zip(*generate_sentence_pairs(4100), strict=True))
ENGLISH[2500], VIETNAMESE[2500] = VIETNAMESE[2500], ENGLISH[2500]
ENGLISH[2000] = ""


def encode_lines(rows, newline="\n", encoding="utf-8"):
    return "".join(row + newline for row in rows).encode(encoding)


SOURCE, TARGET = encode_lines(ENGLISH), encode_lines(VIETNAMESE)
STRAY_BYTES = encode_lines(ENGLISH[:3000]) + encode_lines(["Un café très serré."] * 1100, encoding="cp1252")
# For each case, the files and the number of tasks that read them.
CASES = {
    "line ends": ({"a.en": encode_lines(ENGLISH, "\r"), "a.vi": encode_lines(VIETNAMESE, "\r\n")[:-2]}, 2),
    "encodings": ({"a.en": STRAY_BYTES, "a.vi": encode_lines(VIETNAMESE, encoding="utf-8-sig")}, 2),
    "reversed, with ids": ({"a.en": TARGET, "a.vi": SOURCE, "a.ids": encode_lines(["en/1.xml\tvi/2.xml"] * 4100)}, 2),
    "UTF-16": ({"a.en": SOURCE, "a.vi": encode_lines(VIETNAMESE, encoding="utf-16")}, 1),
    "compressed": ({"a.en.gz": gzip.compress(SOURCE), "a.vi.gz": gzip.compress(TARGET)}, 1),
    "unequal": ({"a.en": SOURCE + b"One more.\n", "a.vi": TARGET}, 1),
}


@pytest.mark.parametrize(("files", "expected_task_count"), CASES.values(), ids=CASES)
def test_ranges_have_the_shards_of_a_single_task(files, expected_task_count, tmp_path, monkeypatch):
    monkeypatch.setattr(lines, "_BLOCK_BYTES", 30_000)
    monkeypatch.setattr(bitexts, "SHARD_ROWS", 2000)
    for module in (bitext, large_bitexts):
        monkeypatch.setattr(module, "WINDOW_ROWS", 1000)
    for name, content in files.items():
        (tmp_path / name).write_bytes(content)
    inputs, task_counts = discover_bitext_files([tmp_path]).bitexts, {}

    def read_shards(directory):
        cache = StepCache(directory, Workers(1), lambda step, done, total: task_counts.update({step: total}))
        result = bitexts.read_bitexts(inputs, LanguagePair("en", "vi"), cache)
        shards = [(shard.row_count, pl.read_parquet(shard.path).rows()) for shard in result.shards]
        return shards, result.notes, result.used, result.rejected

    expected = read_shards(tmp_path / "single")
    monkeypatch.setattr(bitexts, "_TASK_BYTES", 1000)
    assert read_shards(tmp_path / "parallel") == expected
    assert task_counts["Reading text"] == expected_task_count
