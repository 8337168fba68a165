"""Measures `export --top`: cleans noisy IWSLT, then trains on the top 30% and on a random 30% of the kept pairs.

Usage: python benchmarks/selection.py DATA WORK [--steps 1500] [options of corpuskit benchmark]
"""

import subprocess
from pathlib import Path

import cleaning
import inputs
import polars as pl
import timing

import corpuskit

SELECTED_FRACTION = 0.3


def write_moses(directory: Path, pairs: list[inputs.Pair]) -> None:
    directory.mkdir(parents=True, exist_ok=True)
    for side, column in zip(inputs.SIDES, zip(*pairs, strict=True), strict=True):
        (directory / f"train.{side}").write_text("".join(f"{line}\n" for line in column), encoding="utf-8")


def main() -> None:
    parser = timing.make_parser(__doc__)
    parser.add_argument("--steps", metavar="N", default="1500", help="optimizer steps of each of the six runs")
    options, benchmark_options = parser.parse_known_args()
    work_directory = options.work / "selection"
    cleaned_directory, random_directory, top_directory = (
        work_directory / name for name in ("cleaned", "random", "top")
    )
    eval_options = [f"--eval={options.data / inputs.TEST_SETS / name}" for name in ("tst2012", "tst2013")]

    raw_directory = inputs.build_once(
        work_directory / "raw", lambda path: write_moses(path, list(cleaning.generate_noisy_pairs(options.data)))
    )
    # Decontamination comes before the selection, so that both models train on the same number of pairs.
    timing.measure_clean([raw_directory, *eval_options], cleaned_directory)
    kept = pl.concat(corpuskit.open_corpus(cleaned_directory).batches("train")).select("source", "target")
    selected_count = round(SELECTED_FRACTION * len(kept))
    write_moses(random_directory, kept.sample(selected_count, seed=0).rows())
    corpuskit.export(cleaned_directory, f"{top_directory}/", "moses", top=selected_count, force=True)

    command = [timing.CORPUSKIT, "benchmark", random_directory, top_directory, *timing.LANGS, *eval_options]
    command += ["--seeds", "3", "--steps", options.steps, *benchmark_options, "-o", work_directory / "runs"]
    subprocess.run(command, check=True)


if __name__ == "__main__":
    main()
