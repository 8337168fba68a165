"""Property tests of `clean` and `align` on random input."""

import json
import random
import re
import tempfile
from itertools import pairwise
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.builders import (
    EXAMPLES_DIRECTORY,
    CorpusOutput,
    Cue,
    Film,
    make_film,
    snapshot_directory,
    write_file,
    write_moses,
)
from support.grammar import generate_sentence_pairs

import corpuskit

PAIRS = generate_sentence_pairs(12)
TEXT = st.text(st.characters(codec="utf-8", exclude_characters="\n\r"), max_size=30)
SIDES = [
    st.one_of(st.sampled_from(side), TEXT, st.sampled_from(["", " ", "...", "1", "&amp;", "<i>"]))
    for side in zip(*PAIRS, strict=True)
]
SAMPLES = {name.replace("/", " "): content for name, content in snapshot_directory(EXAMPLES_DIRECTORY).items()} | {
    "table.tsv": "".join(f"{en}\t{vi}\n" for en, vi in PAIRS).encode(),
    "sheet.csv": ("en,vi\r\n" + "".join(f'"{en}","{vi}"\r\n' for en, vi in PAIRS)).encode(),
    "rows.jsonl": "".join(json.dumps({"en": en, "vi": vi, "position": 1}) + "\n" for en, vi in PAIRS).encode(),
    "memory.tmx": '<tmx version="1.4"><body>{}</body></tmx>'.format(
        "".join(
            f'<tu><tuv xml:lang="en"><seg>{en}</seg></tuv><tuv xml:lang="vi"><seg>{vi}</seg></tuv></tu>'
            for en, vi in PAIRS
        )
    ).encode(),
}
SPECIAL_BYTES = [
    b"\n",
    b"\n\n",
    b"\r",
    b"\t",
    b"\0",
    b"\xff",
    b'"',
    b"-->",
    b"<",
    b"{",
    b"&#",
    b"-",
    b"9" * 25,
    b"...",
    b"\\ud800",
]


@settings(max_examples=15)
@given(st.lists(st.tuples(*SIDES), max_size=40))
def test_every_line_is_kept_or_dropped_once(clean, lines):
    lines = [*PAIRS[:6], *lines, *PAIRS[6:]]
    with tempfile.TemporaryDirectory() as directory:
        corpus = clean(write_moses(Path(directory), lines), output=Path(directory, "corpus"))
    assert sorted(row["position"] for row in corpus.kept + corpus.dropped) == list(range(1, len(lines) + 1))
    assert all(0 <= row["score"] <= 1 for row in corpus.kept + corpus.dropped)
    assert len(set(corpus.pairs)) == len(corpus.pairs)
    assert all(side.strip() for pair in corpus.pairs for side in pair)


@pytest.mark.parametrize("seed", range(12))
def test_links_never_cross_or_reuse_a_sentence(tmp_path, seed):
    rng = random.Random(seed)

    def perturb_cues(cues, numbers):
        """Jitter, rescale and drop cues, and prefix each sentence with a unique number in time order."""
        jitter, rate, drop_probability = (
            rng.choice([0, 500, 4000]),
            rng.choice([1, 0.96, 1.2]),
            rng.choice([0, 0.1, 0.5]),
        )
        perturbed = sorted(
            (start * rate + rng.uniform(0, jitter), end - start, text)
            for start, end, text in cues
            if rng.random() > drop_probability
        )
        return [
            Cue(start, start + duration, f"No{n} {text}")
            for n, (start, duration, text) in zip(numbers, perturbed, strict=False)
        ]

    film = make_film(seed, rng.choice([8, 40, 150]))
    Film(perturb_cues(film.en, range(1000, 2000)), perturb_cues(film.vi, range(5000, 6000))).write(tmp_path / "in")
    pins = write_file(tmp_path / "pins.toml", '[[pin]]\ndocument = "film.en.srt"\ntarget_document = "film.vi.srt"')
    pairs = corpuskit.align(tmp_path / "in", "en-vi", decisions=pins).pairs
    for side in ("source", "target"):
        numbers = [int(number) for number in re.findall(r"No(\d{4})", " ".join(pairs[side]))]
        assert len(numbers) >= len(pairs) > 0
        assert all(earlier < later for earlier, later in pairwise(numbers))
    assert (pairs["start_ms"] < pairs["end_ms"]).all()


def corrupt_bytes(content, rng):
    content = bytearray(content)
    for _ in range(rng.choice([0, 1, 5, 40])):
        offset = rng.randrange(len(content) + 1)
        content[offset : offset + rng.choice([0, 1, 30])] = rng.choice([*SPECIAL_BYTES, b"", rng.randbytes(3)])
    return bytes(content[: rng.randrange(len(content) + 1)] if rng.random() < 0.2 else content)


@pytest.mark.parametrize("seed", range(12))
def test_corrupt_files_are_used_or_listed(command, tmp_path, seed):
    rng = random.Random(seed)
    for name, content in SAMPLES.items():
        write_file(tmp_path / "in" / name, corrupt_bytes(content, rng))
    make_film("whole", 20).write(tmp_path / "in")
    command("clean", tmp_path / "in", "--langs", "en-vi", "-o", tmp_path / "corpus", "--jobs", 1)
    corpus = CorpusOutput(tmp_path / "corpus")
    used = {*corpus.pairings, *corpus.pairings.values()}
    assert sorted([*used, *corpus.skipped]) == sorted(snapshot_directory(tmp_path / "in"))
    assert {"film.en.srt", "film.vi.srt"} <= used
