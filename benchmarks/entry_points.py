"""Time `--eval`, `export`, `align` and the Python functions, one very long subtitle, and files with no language tags.

Each is compared with a default `clean`, or with a smaller input to detect superlinear growth.

Usage: python benchmarks/entry_points.py DATA WORK [--pairs N] [--films N] [--hours X] [--files N] [--only ...]
"""

import sys
from argparse import Namespace
from pathlib import Path

import inputs
import polars as pl
import timing
from timing import CORPUSKIT, LANGS, Measurement, format_pair_counts, format_time_ratio, print_measurement

PYTHON = sys.executable, "-c"
CLEAN_PROGRAM = "import corpuskit, sys; corpuskit.clean(sys.argv[1], 'en-vi', sys.argv[2])"
ALIGN_PROGRAM = "import corpuskit, sys; corpuskit.align(sys.argv[1], 'en-vi')"
EXPORT_PROGRAM = "import corpuskit, sys; corpuskit.export(sys.argv[1], sys.argv[2], 'tsv')"
READ_PROGRAM = """
import corpuskit, pathlib, sys
for batch in corpuskit.open_corpus(pathlib.Path(sys.argv[1])).batches("train"):
    pass
"""
SIZE_RATIO = 4  # size of the full input relative to the smaller one


def time_bitext_commands(options: Namespace, corpus: Path) -> None:
    text, rounds = inputs.build_bitext(options.data, options.work, options.pairs), options.rounds
    baseline = timing.measure_clean([text], corpus, rounds)
    print_measurement("clean, text", baseline, format_pair_counts(corpus))
    other = corpus.with_name("other")

    def print_against_baseline(name: str, measurement: Measurement, *notes: str) -> None:
        print_measurement(name, measurement, format_time_ratio(measurement, baseline, "clean"), *notes)

    def measure_with_output(*command: object) -> Measurement:
        """Measure `command` with an empty output directory appended as its last argument."""
        return timing.select_median_run(
            lambda: timing.measure_command(*command, f"{timing.remove_corpus(other)}/"), rounds
        )

    measurement = timing.measure_clean([text, "--eval", options.data / inputs.TEST_SETS], other, rounds)
    overlap = timing.load_stats(other)["pairs"]["rejected"].get("test_overlap", 0)
    print_against_baseline("--eval", measurement, f"{overlap:,} pairs overlap")
    print_against_baseline(
        "--validation and --test", timing.measure_clean([text, "--validation", 2000, "--test", 2000], other, rounds)
    )
    print_against_baseline("clean, a corpus", timing.measure_clean([corpus], other, rounds), format_pair_counts(other))
    for name in ("moses", "tsv", "jsonl", "tmx"):
        print_against_baseline(
            f"export {name}", measure_with_output(CORPUSKIT, "export", corpus, "--format", name, "-o")
        )
    print_against_baseline(
        "corpuskit.clean()", measure_with_output(*PYTHON, CLEAN_PROGRAM, text), format_pair_counts(other)
    )
    print_against_baseline("corpuskit.export()", measure_with_output(*PYTHON, EXPORT_PROGRAM, corpus))
    print_against_baseline(
        "corpuskit.open_corpus()", timing.measure_repeatedly([*PYTHON, READ_PROGRAM, corpus], rounds)
    )


def time_align(options: Namespace, corpus: Path) -> None:
    films = inputs.build_films(options.data, options.work, options.films)
    baseline = timing.measure_clean([films], corpus, options.rounds)
    print_measurement("clean, films", baseline, format_pair_counts(corpus))
    for name, command in (("align", (CORPUSKIT, "align", *LANGS)), ("corpuskit.align()", (*PYTHON, ALIGN_PROGRAM))):
        measurement = timing.measure_repeatedly([*command, films], options.rounds)
        print_measurement(name, measurement, format_time_ratio(measurement, baseline, "clean"))


def time_long_film(options: Namespace, corpus: Path) -> None:
    measurements = []
    for hours in (options.hours / SIZE_RATIO, options.hours):
        film = inputs.build_films(options.data, options.work, 1, round(hours * inputs.LINES_PER_HOUR))
        measurements.append(timing.measure_clean([film], corpus, options.rounds))
        print_measurement(
            f"one film of {hours:g} hours", measurements[-1], *format_growth(measurements), format_pair_counts(corpus)
        )


def time_untagged_files(options: Namespace, corpus: Path) -> None:
    measurements = []
    for clips in (options.files // 2 // SIZE_RATIO, options.files // 2):
        measurements.append(
            timing.measure_clean(
                [inputs.build_untagged_clips(options.data, options.work, clips)], corpus, options.rounds
            )
        )
        paired = set(pl.read_parquet(corpus / "documents.parquet", columns=["document", "target_document"]).rows())
        correct_count = len(paired & set(map(inputs.get_untagged_names, range(clips))))
        accuracy = f"{correct_count:,} of {clips:,} paired correctly, {len(paired) - correct_count:,} incorrectly"
        print_measurement(
            f"{2 * clips:,} untagged files",
            measurements[-1],
            *format_growth(measurements),
            accuracy,
            format_pair_counts(corpus),
        )


def format_growth(measurements: list[Measurement]) -> list[str]:
    return [
        format_time_ratio(measurement, measurements[0], f"1/{SIZE_RATIO} of the size")
        for measurement in measurements[1:]
    ]


def main() -> None:
    suites = {
        "text": time_bitext_commands,
        "align": time_align,
        "long": time_long_film,
        "untagged": time_untagged_files,
    }
    parser = timing.make_parser(__doc__)
    parser.add_argument("--pairs", type=int, default=1_000_000, metavar="N")
    parser.add_argument("--films", type=int, default=1500, metavar="N")
    parser.add_argument("--hours", type=float, default=10, metavar="X")
    parser.add_argument("--files", type=int, default=20_000, metavar="N")
    parser.add_argument("--only", nargs="+", choices=suites, default=list(suites))
    options = timing.parse_options(parser)
    corpus = options.work / "output" / "entry-points"
    timing.warm_up(options)
    for name in options.only:
        suites[name](options, corpus)


if __name__ == "__main__":
    main()
