"""Compare `corpuskit clean` on many films with parsing them in pysrt, then time one film and `--help`.

Usage: python benchmarks/films.py DATA WORK [--films 1500]
"""

import sys
import tempfile
from pathlib import Path

import inputs
import timing
from timing import Measurement, format_pair_counts, print_measurement

# Parses and discards. It is given the encoding, which corpuskit must detect.
PYSRT_PROGRAM = """
import sys
from pathlib import Path
import pysrt

for path in Path(sys.argv[1]).iterdir():
    pysrt.open(path, encoding="utf-8")
"""
SHORT_ROUNDS = 5  # for commands that take about a second, where one run is too noisy


def measure_first_run(film: Path, corpus: Path) -> Measurement:
    """Measure `clean` as after installation: with compiled bytecode and an empty numba cache."""
    with tempfile.TemporaryDirectory() as cache:
        return timing.measure_clean([film], corpus, NUMBA_CACHE_DIR=cache)


def main() -> None:
    parser = timing.make_parser(__doc__)
    parser.add_argument(
        "--films", type=int, default=1500, metavar="N", help="pairs of files; 0 times only the short commands"
    )
    options = timing.parse_options(parser)
    film, corpus = inputs.build_films(options.data, options.work, 1), options.work / "output" / "films"
    timing.warm_up(options)

    if options.films:
        films = inputs.build_films(options.data, options.work, options.films)
        peer = timing.measure_repeatedly([sys.executable, "-c", PYSRT_PROGRAM, films], options.rounds)
        print_measurement("pysrt.open", peer, f"{2 * options.films:,} files")
        measurement = timing.measure_clean([films], corpus, options.rounds)
        used = f"{timing.load_stats(corpus)['files']['used']:,} files used"
        print_measurement(
            f"{options.films:,} films",
            measurement,
            timing.format_time_ratio(measurement, peer, "pysrt"),
            used,
            format_pair_counts(corpus),
        )

    rounds = max(options.rounds, SHORT_ROUNDS)
    print_measurement("one film", timing.measure_clean([film], corpus, rounds), format_pair_counts(corpus))
    print_measurement(
        "one film, first run", timing.select_median_run(lambda: measure_first_run(film, corpus), options.rounds)
    )
    print_measurement("--help", timing.measure_repeatedly([timing.CORPUSKIT, "--help"], rounds))


if __name__ == "__main__":
    main()
