"""Generation of large English-Vietnamese inputs with distinct lines from real text, cached in the work directory.

The data directory contains the line-parallel files `text/NAME.en.xz` and `text/NAME.vi.xz` for each name in `CORPORA`,
and test sets in `TEST_SETS`.

Each real pair is reused with a different short prefix or suffix on both sides: `Well, ...` and `Chà, ...`.
The pairs remain translations of nearly their original length, and are not duplicates after normalization.
"""

import hashlib
import lzma
import random
import re
import shutil
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from functools import cache
from itertools import islice, pairwise, product
from pathlib import Path
from typing import NamedTuple

import polars as pl

from corpuskit.text.detokenization import detokenize_text, is_tokenized
from corpuskit.text.sentence_hash import hash_sentences

SIDES = ("en", "vi")
CORPORA = ("opensubtitles", "web-and-ted", "evbnews", "iwslt15/train")  # the first is film dialogue
TEST_SETS = "text/iwslt15"
LINES_PER_FILM = 735  # 1,500 films give about 1.1 million sentence pairs
LINES_PER_HOUR = 525

_PREFIXES = """
    Well:Chà, Oh:Ồ, Hey:Này, But:Nhưng, And:Và, So:Vậy, Now:Giờ, Yes:Vâng, No:Không, Look:Xem này, Listen:Nghe này,
    Okay:Được, Sorry:Xin lỗi, Actually:Thực ra, However:Tuy nhiên, Besides:Ngoài ra, Finally:Cuối cùng, Maybe:Có lẽ,
    Sadly:Tiếc là, Luckily:May là, Clearly:Rõ ràng, Remember:Nhớ nhé, Wait:Khoan, Right:Đúng, Then:Rồi, Ah:À,
    Anyway:Dù sao, Honestly:Nói thật, Naturally:Đương nhiên, Therefore:Do đó
"""
_SUFFIXES = """
    sir:thưa ngài, madam:thưa bà, doctor:bác sĩ, boss:sếp, captain:đại úy, professor:giáo sư, friends:các bạn,
    everyone:mọi người, Dad:bố ạ, Mom:mẹ ạ, son:con trai, darling:em yêu, kid:nhóc, buddy:anh bạn, teacher:thầy ạ,
    detective:thám tử, sergeant:trung sĩ, uncle:chú ạ, grandma:bà ạ, gentlemen:quý vị, too:nữa, really:thật đấy,
    probably:chắc vậy, apparently:hình như vậy, Anna:Anna, Peter:Peter, Linh:Linh, Nam:Nam, Maria:Maria, Sam:Sam
"""
_SENTENCE_PARTS = re.compile(r"(\W*)(\w+)(.*?)(\W*)", re.DOTALL)
_MAX_DIALOGUE_CHARACTERS = 55  # for a line of the other corpora to be used as dialogue
_MAX_LINE_CHARACTERS = 42  # per line of a cue, which has up to two lines

Pair = tuple[str, str]


class SentenceParts(NamedTuple):
    leading: str  # punctuation, such as a dash or a quote
    body: str
    uncapitalized_body: str  # `body` without its sentence-initial capital
    trailing: str

    def add_affixes(self, prefix: str, suffix: str) -> str:
        return f"{self.leading}{prefix}{self.uncapitalized_body if prefix else self.body}{suffix}{self.trailing}"


class Cue(NamedTuple):
    start: float  # seconds
    end: float
    text: str


def build_bitext(data: Path, work: Path, pair_count: int, dialogue_only: bool = False) -> Path:
    """Return a directory with `text.en` and `text.vi`. With `dialogue_only`, lines are as short as subtitles."""

    def write_files(directory: Path) -> None:
        with (
            (directory / "text.en").open("w", encoding="utf-8") as sources,
            (directory / "text.vi").open("w", encoding="utf-8") as targets,
        ):
            for source, target in generate_distinct_pairs(data, pair_count, dialogue_only):
                sources.write(f"{source}\n")
                targets.write(f"{target}\n")

    return build_once(work / f"{'dialogue' if dialogue_only else 'bitext'}-{pair_count}", write_files)


def build_films(data: Path, work: Path, count: int, lines: int = LINES_PER_FILM) -> Path:
    """Return a directory with `filmN.en.srt` and `filmN.vi.srt`."""

    def write_files(directory: Path) -> None:
        for number, tracks in enumerate(generate_film_tracks(data, [lines] * count)):
            for side, cues in zip(SIDES, tracks, strict=True):
                (directory / f"film{number:04}.{side}.srt").write_text(format_srt(cues), encoding="utf-8")

    return build_once(work / f"films-{count}x{lines}", write_files)


def build_untagged_clips(data: Path, work: Path, count: int) -> Path:
    """Return a directory with the subtitles of `count` clips of 2 to 10 minutes, named by `get_untagged_names`."""

    def write_files(directory: Path) -> None:
        lengths = random.Random(0).choices(range(15, 86), k=count)
        for number, tracks in enumerate(generate_film_tracks(data, lengths)):
            for name, cues in zip(get_untagged_names(number), tracks, strict=True):
                (directory / name).write_text(format_srt(cues), encoding="utf-8")

    return build_once(work / f"untagged-{count}", write_files)


def get_untagged_names(number: int) -> tuple[str, ...]:
    return tuple(f"{hashlib.sha256(f'{number}{side}'.encode()).hexdigest()[:12]}.srt" for side in SIDES)


def build_once(directory: Path, write_files: Callable[[Path], None]) -> Path:
    """Return `directory`, calling `write_files` if it is missing. It is renamed atomically, so it is never partial."""
    if not directory.exists():
        temporary_directory = directory.with_name(f"{directory.name}.partial")
        shutil.rmtree(temporary_directory, ignore_errors=True)
        temporary_directory.mkdir(parents=True)
        write_files(temporary_directory)
        temporary_directory.rename(directory)
    return directory


def generate_distinct_pairs(data: Path, count: int, dialogue_only: bool) -> Iterator[Pair]:
    """Yield `count` pairs from shuffled epochs over the real pairs. Memory use is independent of `count`."""
    real_pairs = _load_real_pairs(data, dialogue_only)
    prefixes, suffixes = _parse_affixes(_PREFIXES, "{}, "), _parse_affixes(_SUFFIXES, ", {}")
    affixes = [*product(prefixes, [("", "")]), *product([("", "")], [("", ""), *suffixes])]
    epoch_count = -(-count // len(real_pairs))
    affixes += islice(product(prefixes, suffixes), max(epoch_count - len(affixes), 0))
    if epoch_count > len(affixes):
        raise SystemExit(f"{data} has text for {len(real_pairs) * len(affixes):,} distinct pairs at most")
    order, rng = list(range(len(real_pairs))), random.Random(0)
    for epoch in range(epoch_count):
        rng.shuffle(order)
        for row in order[: count - epoch * len(real_pairs)]:
            (source, target), (prefix, suffix) = real_pairs[row], affixes[(row + epoch) % len(affixes)]
            yield source.add_affixes(prefix[0], suffix[0]), target.add_affixes(prefix[1], suffix[1])


def _parse_affixes(specification: str, template: str) -> list[Pair]:
    entries = (entry.strip().split(":") for entry in specification.split(","))
    return [(template.format(source), template.format(target)) for source, target in entries]


@cache
def _load_real_pairs(data: Path, dialogue_only: bool) -> list[tuple[SentenceParts, SentenceParts]]:
    dialogue, *others = (pl.DataFrame([_read_side(data, name, side) for side in SIDES]) for name in CORPORA)
    if dialogue_only:
        others = [pairs.filter(pl.col("en").str.len_chars() <= _MAX_DIALOGUE_CHARACTERS) for pairs in others]
    pairs = pl.concat([dialogue, *others]).filter(pl.all_horizontal(pl.all().str.contains(r"\pL")))
    for side in SIDES:
        pairs = pairs.filter(hash_sentences(pairs[side]).is_first_distinct())
    return list(zip(*(_split_into_parts(pairs[side].to_list()) for side in SIDES), strict=True))


def _read_side(data: Path, name: str, side: str) -> pl.Series:
    text = lzma.decompress((data / "text" / f"{name}.{side}.xz").read_bytes()).decode()
    lines = pl.Series(side, text.removesuffix("\n").split("\n")).str.replace_all(r"\s+", " ")
    return detokenize_text(lines, side) if is_tokenized(lines) else lines


def _split_into_parts(lines: list[str]) -> Iterator[SentenceParts]:
    inner_words = Counter(word for line in lines for word in line.split()[1:])
    for match in map(_SENTENCE_PARTS.fullmatch, lines):
        assert match  # every line has a letter
        leading, first, rest, end = match.groups()
        is_name = inner_words[first] >= inner_words[first.lower()]
        yield SentenceParts(leading, first + rest, (first if is_name else first.lower()) + rest, end)


def generate_film_tracks(data: Path, lengths: list[int]) -> Iterator[tuple[list[Cue], list[Cue]]]:
    """Yield source and target cues for films of `lengths` lines. The target timing is perturbed."""
    pairs = generate_distinct_pairs(data, sum(lengths), dialogue_only=True)
    for number, lines in enumerate(lengths):
        rng = random.Random(number)
        source, target = [], []
        start_time = rng.uniform(2, 90)
        for source_text, target_text in islice(pairs, lines):
            end = start_time + (0.6 + len(source_text) / 18) * rng.uniform(0.8, 1.3)
            source.append(Cue(start_time, end, source_text))
            target.append(Cue(start_time, end, target_text))
            is_answered = rng.random() < 0.55
            start_time = end + (rng.uniform(0.08, 0.4) if is_answered else rng.lognormvariate(1.4, 1.2))
        yield list(_wrap_cues(source)), list(_wrap_cues(_perturb_timing(target, rng)))


def _perturb_timing(cues: list[Cue], rng: random.Random) -> list[Cue]:
    """Add jitter, omissions and merges. With probability 0.1, also change the frame rate and the offset."""
    is_other_release = rng.random() < 0.1
    rate, offset = (25 / 23.976, rng.uniform(0, 20)) if is_other_release else (1, rng.uniform(-0.5, 0.5))
    retimed: list[Cue] = []
    for cue in cues:
        if rng.random() < 0.02:  # an untranslated cue
            continue
        start, end = (time * rate + offset + rng.uniform(-0.2, 0.2) for time in (cue.start, cue.end))
        if retimed:
            last = retimed[-1]
            start = max(start, last.end + 0.04)
            can_merge = max(len(last.text), len(cue.text)) <= _MAX_LINE_CHARACTERS and "\n" not in last.text
            if can_merge and start - last.end < 0.5 and rng.random() < 0.3:  # merge two cues
                retimed[-1] = Cue(last.start, end, f"{last.text}\n{cue.text}")
                continue
        retimed.append(Cue(start, end, cue.text))
    return retimed


def _wrap_cues(cues: Iterable[Cue]) -> Iterator[Cue]:
    """Wrap long text, and split it into cues of two lines."""
    for cue in cues:
        if len(cue.text) <= _MAX_LINE_CHARACTERS or "\n" in cue.text:
            yield cue
            continue
        words = cue.text.split()
        count = min(-(-len(cue.text) // _MAX_LINE_CHARACTERS), len(words))
        boundaries = (len(words) * row // count for row in range(count + 1))
        rows, step = [" ".join(words[start:end]) for start, end in pairwise(boundaries)], (cue.end - cue.start) / count
        for row in range(0, count, 2):
            end = cue.start + step * min(row + 2, count) - 0.04
            yield Cue(cue.start + step * row, end, "\n".join(rows[row : row + 2]))


def format_timestamp(seconds: float, decimal_separator: str = ".") -> str:
    whole_seconds, milliseconds = divmod(round(seconds * 1000), 1000)
    hours, minutes = divmod(whole_seconds // 60, 60)
    return f"{hours:02}:{minutes:02}:{whole_seconds % 60:02}{decimal_separator}{milliseconds:03}"


def format_srt(cues: list[Cue]) -> str:
    return "".join(
        f"{number}\n{format_timestamp(start, ',')} --> {format_timestamp(end, ',')}\n{text}\n\n"
        for number, (start, end, text) in enumerate(cues, 1)
    )
