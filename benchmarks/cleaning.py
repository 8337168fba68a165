"""Measures the effect of cleaning on BLEU: corrupts part of IWSLT, then trains raw, after OpusFilter and `clean`.

Usage: python benchmarks/cleaning.py DATA WORK [--opusfilter COMMAND] [--noise 0.5] [--steps 1500]
       [options of corpuskit benchmark]
"""

import lzma
import random
import subprocess
from bisect import bisect_left
from collections.abc import Iterator
from pathlib import Path

import bitext
import inputs
import timing

NOISE_WEIGHTS = {"copied": 2, "english": 2, "half_translated": 3, "german": 1, "misaligned": 5, "truncated": 2}
GERMAN_PATH = "text/wmt14-en-de/newstest2013.de"


def generate_noisy_pairs(data: Path, noise_rate: float = 1 / 3) -> Iterator[inputs.Pair]:
    """Corrupt only the Vietnamese side. A replacement line has about the length of the original."""
    english, vietnamese = (read_lines(data / inputs.TEST_SETS / f"train.{side}.xz") for side in inputs.SIDES)
    rng = random.Random(0)
    noise_types = rng.choices(list(NOISE_WEIGHTS), list(NOISE_WEIGHTS.values()), k=len(english))
    noise_types = [noise_type if rng.random() < noise_rate else "" for noise_type in noise_types]
    # Misaligned lines come from other corrupted pairs, so that deduplication cannot detect them.
    replaced_lines = [line for line, noise_type in zip(vietnamese, noise_types, strict=True) if noise_type]
    pools = {"english": english, "misaligned": replaced_lines, "german": read_lines(data / GERMAN_PATH)}
    pools = {noise_type: sorted(pool, key=len) for noise_type, pool in pools.items()}
    for source, target, noise_type in zip(english, vietnamese, noise_types, strict=True):
        source_words, target_words = source.split(), target.split()
        if noise_type in pools:
            index = bisect_left(pools[noise_type], len(target), key=len)
            candidates = pools[noise_type][max(index - 200, 0) : index + 200]
            yield source, rng.choice([line for line in candidates if line != target])
        elif noise_type == "half_translated":
            yield source, " ".join(target_words[: len(target_words) // 2] + source_words[len(source_words) // 2 :])
        elif noise_type == "truncated":
            yield source, " ".join(target_words[: max(1, len(target_words) * 2 // 5)])
        else:
            yield source, source if noise_type == "copied" else target


def read_lines(path: Path) -> list[str]:
    with (lzma.open if path.suffix == ".xz" else open)(path, "rt", encoding="utf-8") as file:
        return [line.rstrip("\n") for line in file]


def main() -> None:
    parser = timing.make_parser(__doc__)
    parser.add_argument("--opusfilter", metavar="COMMAND", default="opusfilter")
    parser.add_argument("--noise", type=float, default=0.5, metavar="X", help="the fraction of corrupted pairs")
    parser.add_argument("--steps", metavar="N", default="1500", help="optimizer steps of each of the nine runs")
    options, benchmark_options = parser.parse_known_args()
    work_directory = options.work / f"cleaning-{options.noise}"

    def write_noisy_text(directory: Path) -> None:
        for side, column in zip(
            inputs.SIDES, zip(*generate_noisy_pairs(options.data, options.noise), strict=True), strict=True
        ):
            (directory / f"text.{side}").write_text("".join(f"{line}\n" for line in column), encoding="utf-8")

    raw_directory = inputs.build_once(work_directory / "raw", write_noisy_text)
    opusfilter_directory, cleaned_directory = work_directory / "opusfilter", work_directory / "cleaned"
    bitext.measure_opusfilter(
        options.opusfilter, raw_directory.resolve(), opusfilter_directory.resolve(), options.cores
    )
    timing.measure_clean([raw_directory], cleaned_directory)
    command = [timing.CORPUSKIT, "benchmark", raw_directory, opusfilter_directory / "kept", cleaned_directory]
    command += [*timing.LANGS, "--eval", options.data / inputs.TEST_SETS, "--seeds", "3", "--steps", options.steps]
    subprocess.run([*command, *benchmark_options, "-o", work_directory / "runs"], check=True)


if __name__ == "__main__":
    main()
