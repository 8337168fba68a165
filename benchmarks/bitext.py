"""Compare `corpuskit clean` with OpusFilter on bitext, then time new thresholds and a larger input.

Install OpusFilter in a separate environment, with Python 3.11: pip install opusfilter pycld2

Usage: python benchmarks/bitext.py DATA WORK [--opusfilter COMMAND] [--pairs 1000000] [--dialogue]
"""

import shutil
from pathlib import Path

import inputs
import timing
import yaml
from timing import Measurement, format_pair_counts, print_measurement

from corpuskit.filters.presets import PRESETS

PEER_FILTERS = {
    "LengthFilter": {"unit": "word", "min_length": 1, "max_length": 100},
    "LengthRatioFilter": {"unit": "word", "threshold": 3},
    "LongWordFilter": {"threshold": 40},
    "HtmlTagFilter": {},
    "CharacterScoreFilter": {"scripts": ["Latin", "Latin"], "thresholds": [1, 1]},
    "TerminalPunctuationFilter": {"threshold": -2},
    "NonZeroNumeralsFilter": {"threshold": 0.5},
    "Cld2Filter": {"languages": ["en", "vi"], "thresholds": [0, 0]},  # among its fastest language identifiers
}
# The equivalent corpuskit filters. Both tools also normalize spaces and drop duplicates. Only OpusFilter compares final
# punctuation, and only corpuskit repairs text and writes the rejected pairs and a report. All other filters are off,
# including `low_score`, which has no counterpart and needs the lexicon.
EQUIVALENT_FILTERS = {"empty", "too_long", "length_ratio", "junk", "encoding", "numbers", "wrong_language"}
NEW_THRESHOLDS = ("--threshold", "misaligned=0.1", "--threshold", "length_ratio=3")


def measure_opusfilter(command: str, text: Path, output: Path, cores: int) -> Measurement:
    shutil.rmtree(output, ignore_errors=True)  # it skips a step whose output exists
    output.mkdir(parents=True)
    steps: tuple[tuple[str, str | Path, str, dict[str, object]], ...] = (
        ("preprocess", text / "text", "spaced", {"preprocessors": [{"WhitespaceNormalizer": {}}]}),
        ("remove_duplicates", "spaced", "distinct", {}),
        ("filter", "distinct", "kept", {"filters": [{name: values} for name, values in PEER_FILTERS.items()]}),
    )
    settings = {
        "common": {"output_directory": str(output), "default_n_jobs": cores},
        "steps": [
            {
                "type": kind,
                "parameters": {
                    "inputs": list_side_paths(input_stem),
                    "outputs": list_side_paths(output_stem),
                    **parameters,
                },
            }
            for kind, input_stem, output_stem, parameters in steps
        ],
    }
    (output / "settings.yaml").write_text(yaml.safe_dump(settings), encoding="utf-8")
    return timing.measure_command(command, output / "settings.yaml")


def list_side_paths(stem: str | Path) -> list[str]:
    return [f"{stem}.{side}" for side in inputs.SIDES]


def measure_threshold_change(text: Path, corpus: Path, first_run: Measurement) -> None:
    def list_cached_steps() -> set[tuple[Path, int]]:
        return {(step, step.stat().st_mtime_ns) for step in (timing.get_work_directory(corpus) / "steps").iterdir()}

    before = list_cached_steps()
    measurement = timing.measure_command(timing.CORPUSKIT, "clean", text, *timing.LANGS, "-o", corpus, *NEW_THRESHOLDS)
    reused = f"{len(before & list_cached_steps())} of {len(before)} cached steps reused"
    print_measurement(
        "new thresholds",
        measurement,
        f"{measurement.seconds / first_run.seconds:.0%} of the first run",
        reused,
        format_pair_counts(corpus),
    )


def main() -> None:
    parser = timing.make_parser(__doc__)
    parser.add_argument("--opusfilter", metavar="COMMAND", default="opusfilter", help="'' skips OpusFilter")
    parser.add_argument("--pairs", type=int, default=1_000_000, metavar="N")
    parser.add_argument(
        "--large", type=int, default=10_000_000, metavar="N", help="pairs in the larger input; 0 skips it"
    )
    parser.add_argument("--dialogue", action="store_true", help="use lines as short as subtitles")
    options = timing.parse_options(parser)
    if options.opusfilter and not shutil.which(options.opusfilter):
        parser.error(f"cannot find {options.opusfilter}: pass OpusFilter's command with --opusfilter")
    text = inputs.build_bitext(options.data, options.work, options.pairs, options.dialogue)
    corpus, filtered = options.work / "output" / "bitext", options.work / "output" / "opusfilter"

    peer = None
    if options.opusfilter:
        warm_up_input = inputs.build_bitext(options.data, options.work, timing.WARM_UP_PAIRS)
        measure_opusfilter(options.opusfilter, warm_up_input, filtered, options.cores)  # warm-up
        peer = measure_opusfilter(options.opusfilter, text, filtered, options.cores)  # one run: its variance is low
        with (filtered / "kept.en").open("rb") as kept:
            print_measurement(
                "OpusFilter", peer, f"{options.pairs:,} pairs, {sum(1 for _ in kept) / options.pairs:.1%} kept"
            )
    timing.warm_up(options)

    disabled_filters = ",".join(
        filter_.name for filter_ in PRESETS["default"] if filter_.name not in EQUIVALENT_FILTERS
    )
    for name, flags in (("equivalent filters", ["--off", disabled_filters]), ("full default", [])):
        measurement = timing.measure_clean([text, *flags], corpus, options.rounds)
        ratio = [f"{peer.seconds / measurement.seconds:.1f} times as fast"] if peer else []
        print_measurement(name, measurement, *ratio, format_pair_counts(corpus))
    measure_threshold_change(text, corpus, measurement)

    if options.large:
        large = timing.measure_clean(
            [inputs.build_bitext(options.data, options.work, options.large, options.dialogue)], corpus
        )
        growth = timing.format_time_ratio(large, measurement, f"{options.pairs:,} pairs")
        print_measurement("full default, larger", large, growth, format_pair_counts(corpus))


if __name__ == "__main__":
    main()
