"""Wu and Xing's Table 1: trains Mini-Former and a Transformer on a 4:1 split of WMT14 English-German.

Prints our sentence-level BLEU and ROUGE beside theirs, with parameter counts. Rerunning the command resumes it.
Example: python benchmarks/wu_xing.py DATA WORK --models Mini-Former,transformer --epochs 3 --set subwords=4000
"""

import argparse
import random
import sys
from pathlib import Path

import polars as pl

from corpuskit import CorpuskitError, run_benchmark
from corpuskit.benchmark.reporting.published import build_wu_xing_table
from corpuskit.benchmark.reporting.tables import build_result_tables, format_table
from corpuskit.cli.terminal import print_log_messages
from corpuskit.testsets.loading import load_test_sets
from corpuskit.text.language_codes import LanguagePair

LANGS = LanguagePair("en", "de")
TRAINING_STEM = "text/wmt14-en-de/train"
MAX_WORD_COUNT = 31  # as in the authors' preparation script
TEST_FRACTION = 1 / 5
# The authors' length limit counts words, and `write_split` applies it. The presets' limits count subwords.
DEFAULT_OVERRIDES = ["max_length=100"]


def write_split(stem: Path, directory: Path) -> None:
    """Shuffle the pairs at `stem` that have at most MAX_WORD_COUNT words a side, and write `train` and `test`."""
    (bitext,) = load_test_sets([stem], LANGS)
    pairs = [
        pair
        for pair in zip(bitext.source, bitext.target, strict=True)
        if all(0 < len(line.split()) <= MAX_WORD_COUNT for line in pair)
    ]
    random.Random(0).shuffle(pairs)
    test_size = round(TEST_FRACTION * len(pairs))
    directory.mkdir(parents=True, exist_ok=True)
    for name, rows in {"test": pairs[:test_size], "train": pairs[test_size:]}.items():
        pl.DataFrame(rows, schema=list(LANGS), orient="row").write_parquet(directory / f"{name}.parquet")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path, help=f"a directory with {TRAINING_STEM}.en and .de, compressed or not")
    parser.add_argument("work", type=Path, help="the directory for the split, the models and the results")
    parser.add_argument(
        "--models",
        default="Mini-Former,C1",
        help="default: %(default)s; C1 has the layer count and the widths of the authors' Transformer",
    )
    parser.add_argument("--epochs", type=float, default=10, help="per model; default: %(default)s")
    parser.add_argument("--set", action="append", default=[], metavar="NAME=VALUE", help="as in corpuskit benchmark")
    arguments = parser.parse_args()
    write_split(arguments.data / TRAINING_STEM, arguments.work / "split")
    results = run_benchmark(
        arguments.work / "split",
        str(LANGS),
        arguments.work / "runs",
        models=arguments.models.split(","),
        epochs=arguments.epochs,
        overrides=DEFAULT_OVERRIDES + arguments.set,
        sentence_scores=True,
    )
    for table in (build_result_tables(results)[0], build_wu_xing_table(results)):
        print(format_table(table))


if __name__ == "__main__":
    try:
        with print_log_messages():
            main()
    except CorpuskitError as error:
        sys.exit(f"error: {error}")
