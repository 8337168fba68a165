"""Time documents, videos, structured bitext formats, embeddings and exports, each at two sizes a factor of 10 apart.

Linear growth gives a time ratio of at most 10. It is lower by the startup and the model fitting, which are constant.

Usage: python benchmarks/scaling.py DATA WORK [--documents 10000] [--pairs 1000000] [--films 300] [--only CASE...]
"""

from argparse import Namespace
from collections.abc import Callable
from functools import partial

import document_files
import formats
import inputs
import timing
from timing import Measurement, format_pair_counts, print_measurement

from corpuskit.language.embeddings import DEFAULT_STATIC_MODEL

SIZE_RATIO = 10
BITEXT_FORMATS = ("po", "xliff", "xlsx", "chat", "json")
EXPORTS = {
    "export-chat": ("--format", "chat"),
    "export-xlsx": ("--format", "xlsx"),
    "export-context": ("--format", "chat", "--context", 5),
    "export-top": ("--format", "tsv", "--top"),  # half of the pairs
}

type Result = tuple[Measurement, str]  # and a description of the output


def measure_clean(options: Namespace, *arguments: object) -> Result:
    corpus = options.work / "output" / "scaling"
    return timing.measure_clean(arguments, corpus, options.rounds), format_pair_counts(corpus)


def measure_documents(options: Namespace, suffix: str, is_tagged: bool, count: int) -> Result:
    return measure_clean(options, document_files.build_documents(options.data, options.work, count, suffix, is_tagged))


def measure_videos(options: Namespace, count: int) -> Result:
    return measure_clean(options, document_files.build_videos(options.data, options.work, count))


def measure_bitext(options: Namespace, name: str, pair_count: int) -> Result:
    moses = inputs.build_bitext(options.data, options.work, pair_count)
    write_files = partial(formats.TEXT_FORMATS[name], moses)
    return measure_clean(options, inputs.build_once(moses.with_name(f"{moses.name}-{name}"), write_files))


def measure_embeddings(options: Namespace, pair_count: int) -> Result:
    moses = inputs.build_bitext(options.data, options.work, pair_count)
    return measure_clean(options, moses, "--embeddings", DEFAULT_STATIC_MODEL)


def measure_export(options: Namespace, name: str, pair_count: int) -> Result:
    """The corpus is from films, whose consecutive pairs `--context` can join."""
    film_count = max(pair_count // inputs.LINES_PER_FILM, 1)
    corpus, output = options.work / "output" / f"films-{film_count}", options.work / "output" / "export"
    if not corpus.exists():
        timing.measure_clean([inputs.build_films(options.data, options.work, film_count)], corpus)
    arguments = (*EXPORTS[name], pair_count // 2) if name == "export-top" else EXPORTS[name]
    command = timing.CORPUSKIT, "export", corpus, *arguments, "-o"
    measurement = timing.select_median_run(
        lambda: timing.measure_command(*command, f"{timing.remove_corpus(output)}/"), options.rounds
    )
    return measurement, f"{sum(path.stat().st_size for path in output.iterdir()) / 2**20:.1f} MB written"


def list_cases(options: Namespace) -> dict[str, tuple[int, Callable[[int], Result]]]:
    """Return the full size of each case, and the function that measures it at a size."""
    cases: dict[str, tuple[int, Callable[[int], Result]]] = {
        suffix: (options.documents, partial(measure_documents, options, suffix, True))
        for suffix in document_files.DOCUMENT_FORMATS
    }
    cases["untagged"] = options.documents, partial(measure_documents, options, "html", False)
    cases["video"] = options.films, partial(measure_videos, options)
    for name in BITEXT_FORMATS:
        limit = formats.MAX_LOCALIZATION_PAIRS if name in formats.LOCALIZATION_FORMATS else options.pairs
        cases[name] = min(options.pairs, limit), partial(measure_bitext, options, name)
    cases["embeddings"] = options.pairs, partial(measure_embeddings, options)
    return cases | {name: (options.pairs, partial(measure_export, options, name)) for name in EXPORTS}


def main() -> None:
    parser = timing.make_parser(__doc__)
    parser.add_argument("--documents", type=int, default=10_000, metavar="N", help="pairs of documents")
    parser.add_argument("--pairs", type=int, default=1_000_000, metavar="N", help="sentence pairs")
    parser.add_argument("--films", type=int, default=300, metavar="N", help="video files")
    parser.add_argument("--only", nargs="+", metavar="CASE")
    options = timing.parse_options(parser)
    cases = list_cases(options)
    if unknown_names := set(options.only or ()) - cases.keys():
        parser.error(f"unknown cases {sorted(unknown_names)}: choose from {list(cases)}")
    timing.warm_up(options)
    if not {*document_files.DOCUMENT_FORMATS, "untagged", "embeddings"}.isdisjoint(options.only or cases):
        measure_documents(options, "html", False, 3)  # compiles the kernels for documents
    for name in options.only or cases:
        size, measure_case = cases[name]
        baseline, description = measure_case(size // SIZE_RATIO)
        print_measurement(f"{name}, {size // SIZE_RATIO:,}", baseline, description)
        measurement, description = measure_case(size)
        ratio = timing.format_time_ratio(measurement, baseline, f"1/{SIZE_RATIO} of the size")
        print_measurement(f"{name}, {size:,}", measurement, ratio, description)


if __name__ == "__main__":
    main()
