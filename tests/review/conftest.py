import shutil
from contextlib import ExitStack

import polars as pl
import pytest
from support.grammar import generate_sentence_pairs
from support.review_client import start_client
from support.stored_corpus import make_shard, write_corpus

FILTERS = {
    "junk": {"description": "Symbols.", "threshold": 0.5},
    "low_score": {"description": "1 - score.", "threshold": 0.65},
}


@pytest.fixture(scope="session")
def template(tmp_path_factory):
    """Two films of 60 pairs, whose scores fall from 1. Of the second, pairs 58 to 60 are rejected."""
    pairs, directory = generate_sentence_pairs(120, "review"), tmp_path_factory.mktemp("review") / "corpus"
    scores = [round(1 - index / 200, 3) for index in range(117)]
    first = make_shard(pairs[:60], document="first.srt", score=scores[:60])
    second = make_shard(pairs[60:117], document="second.srt", score=scores[60:])
    write_corpus(directory, {"train": [first, second]}, filters=FILTERS)
    rejected = make_shard(
        pairs[117:],
        document="second.srt",
        position=[58, 59, 60],
        score=[0.3, 0.0, 0.99],
        reason=["low_score", "junk", "duplicate"],
        reason_score=[0.7, 0.9, None],
    )
    (directory / "rejected").mkdir()
    rejected.cast({"reason_score": pl.Float32}).write_parquet(directory / "rejected" / "pairs-00000.parquet")
    return directory


@pytest.fixture
def directory(template, tmp_path):
    return shutil.copytree(template, tmp_path / "corpus")


@pytest.fixture
def connect():
    with ExitStack() as exit_stack:
        yield lambda directory, **options: start_client(exit_stack, directory, **options)


@pytest.fixture
def client(connect, directory):
    return connect(directory)
