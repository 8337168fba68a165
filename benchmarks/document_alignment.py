"""Time `corpuskit align` on documents, beside a sentence encoder that embeds each sentence once.

DIRECTORY has `NAME.SRC` and `NAME.TGT` files with one sentence per line.

Usage: python benchmarks/document_alignment.py DIRECTORY SRC-TGT [--encoder NAME]
"""

import argparse
import shutil
import sys
import tempfile
from functools import partial
from pathlib import Path

import timing

DEFAULT_MODEL_ROUNDS = 3
EMBEDDING_PROGRAM = """
import pathlib, sys
from sentence_transformers import SentenceTransformer
paths = sorted(pathlib.Path(sys.argv[2]).iterdir())
SentenceTransformer(sys.argv[1]).encode([line for path in paths for line in path.read_text("utf-8").splitlines()])
"""


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("directory", type=Path, metavar="DIRECTORY")
    parser.add_argument("langs", metavar="SRC-TGT")
    parser.add_argument("--encoder", default="sentence-transformers/LaBSE", metavar="NAME", help="default: %(default)s")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as directory:
        for language in options.langs.split("-"):
            for path in options.directory.glob(f"*.{language}"):
                shutil.copyfile(path, Path(directory, f"{path.name}.txt"))  # `NAME.SRC` would be read as Moses text
        command = timing.CORPUSKIT, "align", directory, "--langs", options.langs, "--segmentation", "lines"
        measure_alignment = partial(timing.measure_command, *command)
        baseline = timing.measure_command(sys.executable, "-c", EMBEDDING_PROGRAM, options.encoder, directory)
        timing.print_measurement("embedding once", baseline)
        default = timing.select_median_run(measure_alignment, DEFAULT_MODEL_ROUNDS)
        timing.print_measurement("align", default, f"{baseline.seconds / default.seconds:.0f} times as fast")
        semantic = measure_alignment("--semantic", options.encoder)
        timing.print_measurement("--semantic", semantic, f"{semantic.seconds / baseline.seconds:.2f} times as long")


if __name__ == "__main__":
    main()
