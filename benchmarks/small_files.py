"""Compare `corpuskit clean` on many small files with the same lines in one file, and time nested empty directories.

Usage: python benchmarks/small_files.py DATA WORK [--files 50000] [--lines 1] [--depth 1500] [--only FORMAT...]
"""

import tempfile
from functools import partial
from itertools import batched
from pathlib import Path

import formats
import inputs
import timing
from inputs import SIDES
from timing import format_pair_counts, print_measurement

FORMATS = ("moses", "tsv", "csv", "jsonl", "json", "parquet", "tmx", "po", "xliff", "xlsx")


def write_parts(moses: Path, name: str, line_count: int, directory: Path) -> None:
    """Write each `line_count` lines of `moses` as a bitext in the format `name`."""
    with tempfile.TemporaryDirectory(dir=directory.parent) as temporary_directory:
        part, converted = Path(temporary_directory, "part"), Path(temporary_directory, "converted")
        part.mkdir()
        converted.mkdir()
        for number, rows in enumerate(batched(formats.read_moses(moses).rows(), line_count, strict=False)):
            for side, lines in zip(SIDES, zip(*rows, strict=True), strict=True):
                (part / f"text.{side}").write_text("\n".join(lines) + "\n", encoding="utf-8")
            if name != "moses":
                formats.TEXT_FORMATS[name](part, converted)
            for path in list((part if name == "moses" else converted).iterdir()):
                path.rename(directory / f"part{number}{path.suffix}")


def write_nested_directories(depth: int, directory: Path) -> None:
    for _ in range(depth):
        directory /= "d"
        directory.mkdir()


def main() -> None:
    parser = timing.make_parser(__doc__)
    parser.add_argument("--files", type=int, default=50_000, metavar="N", help="a Moses bitext counts as two")
    parser.add_argument("--lines", type=int, default=1, metavar="N", help="per file")
    parser.add_argument("--depth", type=int, default=1500, metavar="N")
    parser.add_argument("--only", nargs="+", choices=FORMATS, default=["moses"])
    options = timing.parse_options(parser)
    corpus = options.work / "output" / "small-files"
    timing.warm_up(options)

    for name in options.only:
        pair_count = options.files * options.lines // (2 if name == "moses" else 1)
        moses = single = inputs.build_bitext(options.data, options.work, pair_count)
        if name != "moses":
            single = inputs.build_once(Path(f"{moses}-{name}"), partial(formats.TEXT_FORMATS[name], moses))
        parts = inputs.build_once(
            Path(f"{single}-by-{options.lines}"), partial(write_parts, moses, name, options.lines)
        )
        baseline = timing.measure_clean([single], corpus, options.rounds)
        print_measurement(f"{name}, one bitext", baseline, format_pair_counts(corpus))
        measurement = timing.measure_clean([parts], corpus, options.rounds)
        ratio = timing.format_time_ratio(measurement, baseline, "one bitext")
        print_measurement(f"{name}, {options.files:,} files", measurement, ratio, format_pair_counts(corpus))

    film = inputs.build_films(options.data, options.work, 1)
    baseline = timing.measure_clean([film], corpus, options.rounds)
    nested = inputs.build_once(
        options.work / f"nested-{options.depth}", partial(write_nested_directories, options.depth)
    )
    measurement = timing.measure_clean([film, nested], corpus, options.rounds)
    ratio = timing.format_time_ratio(measurement, baseline, "the film beside them")
    print_measurement(f"{options.depth:,} nested directories", measurement, ratio)


if __name__ == "__main__":
    main()
