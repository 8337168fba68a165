"""The chat format, and --context."""

import json
from itertools import batched

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.builders import make_film, write_srt
from support.exports import write_alignments
from support.stored_corpus import make_shard, write_corpus

from corpuskit import export

PAIRS = [(f"Line {index}.", f"Dòng {index}.") for index in range(1, 13)]


def read_examples(path):
    examples = []
    for line in path.read_text(encoding="utf-8").split("\n")[:-1]:
        [(key, (user, assistant))] = json.loads(line).items()
        assert (key, user["role"], assistant["role"]) == ("messages", "user", "assistant")
        examples.append((user["content"], assistant["content"]))
    return examples


def export_groups(corpus, context, **options):
    """Return the 1-based indexes in PAIRS of the pairs of each example."""
    [path] = export(corpus, corpus.with_name("chat.jsonl"), "chat", prompt="{text}", context=context, **options)
    return [
        [PAIRS.index(pair) + 1 for pair in zip(user.split("\n"), assistant.split("\n"), strict=True)]
        for user, assistant in read_examples(path)
    ]


def test_both_directions_name_their_languages(command, tmp_path):
    langs = ["zh_TW", "pt_BR"]
    corpus = write_corpus(tmp_path / "corpus", {"train": [make_shard([("好。", "Bom.")], langs)]}, langs=langs)
    assert "2 examples" in command("export", corpus, "--format", "chat", "--both-directions", "-o", tmp_path).stderr
    assert read_examples(tmp_path / "train.jsonl") == [
        ("Translate from Chinese (Traditional) to Portuguese (Brazil):\n\n好。", "Bom."),
        ("Translate from Portuguese (Brazil) to Chinese (Traditional):\n\nBom.", "好。"),
    ]


def test_a_prompt_is_expanded_and_the_text_is_not(command, tmp_path):
    corpus = write_corpus(tmp_path / "corpus", {"train": [make_shard([(r"{target_code} $1 \n", '"{text}"')])]})
    prompt = r"{{{source_code}}} {text}\nIn {target_language}?"
    command("export", corpus, "--format", "chat", "--prompt", prompt, "-o", tmp_path)
    assert read_examples(tmp_path / "train.jsonl") == [("{en} {target_code} $1 \\n\nIn Vietnamese?", '"{text}"')]


@settings(max_examples=25)
@given(
    causes=st.lists(
        st.sampled_from([None, None, None, "dropped", "unaligned", "low_score", "document"]), min_size=11, max_size=11
    ),
    context=st.integers(2, 5),
    shard_size=st.integers(2, 12),
)
def test_context_joins_exactly_the_adjacent_pairs(tmp_path_factory, causes, context, shard_size):
    shards, gap_positions, runs, document = [], [], [[]], "film.en.srt"
    for position, cause in enumerate([None, *causes], 1):
        if cause == "unaligned" and document != "film.en.srt":
            cause = None
        if cause:
            runs.append([])
        if cause == "unaligned":
            gap_positions.append(position)
        elif cause == "document":
            document = f"text{position}.en"
        if cause not in ("dropped", "low_score"):
            runs[-1].append(position)
        if cause != "dropped":
            shards.append((position, document, 0.1 if cause == "low_score" else 0.9))
    frames = []
    for rows in batched(shards, shard_size, strict=False):
        positions, documents, scores = map(list, zip(*rows, strict=True))
        pairs = [PAIRS[position - 1] for position in positions]
        frames.append(make_shard(pairs, position=positions, document=documents, score=scores, start_ms=None))
    corpus = write_corpus(tmp_path_factory.mktemp("context") / "corpus", {"train": frames})
    write_alignments(corpus, gap_positions=gap_positions)
    expected = [list(group) for run in runs for group in batched(run, context, strict=False)]
    assert export_groups(corpus, context, min_score=0.5) == expected


@pytest.mark.parametrize(
    ("record", "is_joined"),
    [
        ({}, False),  # release 0.1.0
        ({"gap_positions": None}, False),
        ({"method": None}, False),  # subtitle pairs that were read from a table
        ({"paired_share": 1.0}, True),
        ({"gap_positions": []}, True),
    ],
)
def test_context_requires_a_record_of_the_unaligned_sentences(tmp_path, caplog, record, is_joined):
    corpus = write_corpus(tmp_path / "corpus", {"train": [make_shard(PAIRS[:2])]})
    write_alignments(corpus, **record)
    assert export_groups(corpus, 2) == ([[1, 2]] if is_joined else [[1], [2]])
    assert ("--context left 2 pairs" in caplog.text) != is_joined


def test_context_ends_at_a_sentence_that_only_one_subtitle_has(clean, tmp_path):
    film = make_film(1)
    write_srt(tmp_path / "films/film.en.srt", film.en[:40] + film.en[41:])
    write_srt(tmp_path / "films/film.vi.srt", film.vi[:20] + film.vi[21:])
    corpus = clean(tmp_path / "films", "--score-only").directory
    [path] = export(corpus, tmp_path / "chat.jsonl", "chat", prompt="{text}", context=100)
    sentences = [cue.text for cue in film.en]
    expected = [sentences[:20], sentences[21:40], sentences[41:]]
    assert [user.split("\n") for user, _ in read_examples(path)] == expected
