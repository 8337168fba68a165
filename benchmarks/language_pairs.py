"""Compare the CPU time of one `clean` run for several language pairs with that of one run per pair.

Usage: python benchmarks/language_pairs.py INPUT en-vi,en-ja,en-zh,ja-zh [options of corpuskit clean]
"""

import argparse
import statistics
import tempfile
from itertools import permutations
from pathlib import Path

import timing

import corpuskit


def measure_clean(arguments: list[str], langs: str, output: Path) -> float:
    return timing.measure_command(timing.CORPUSKIT, "clean", *arguments, "--langs", langs, "-o", output).cpu_seconds


def count_leaks(corpora: list[corpuskit.Corpus]) -> int:
    """Count the distinct test sentences that are in the training data of another of `corpora`."""

    def read_sentences(corpus: corpuskit.Corpus, split: str) -> set[str]:
        batches = corpus.batches(split) if split in corpus.shards else ()
        return {text for batch in batches for side in ("source", "target") for text in batch[side]}

    leaks = (
        read_sentences(first, "test") & read_sentences(other, "train") for first, other in permutations(corpora, 2)
    )
    return len(set().union(*leaks))


def measure_round(arguments: list[str], langs: str) -> float:
    """Print both times and leak counts, and return the ratio of the times."""
    names = langs.split(",")
    with tempfile.TemporaryDirectory() as directory:
        root = Path(directory)
        separate_seconds = sum(measure_clean(arguments, name, root / name) for name in names)
        joint_seconds = measure_clean(arguments, langs, root / "joint")
        for label, parent, seconds in (("separate", root, separate_seconds), ("joint", root / "joint", joint_seconds)):
            leak_count = count_leaks([corpuskit.open_corpus(parent / name) for name in names])
            print(f"{label}: {seconds:.1f} CPU s, {leak_count} test sentences in another pair's training data")
    return joint_seconds / separate_seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("input")
    parser.add_argument("langs")
    parser.add_argument("--rounds", type=int, default=3, help="the median ratio is reported")
    options, other_arguments = parser.parse_known_args()
    arguments = [options.input, *other_arguments]
    with tempfile.TemporaryDirectory() as directory:
        measure_clean(arguments, options.langs, Path(directory) / "warm-up")  # compiles the kernels
    ratios = [measure_round(arguments, options.langs) for _ in range(options.rounds)]
    print(f"median ratio: {statistics.median(ratios):.0%}")


if __name__ == "__main__":
    main()
