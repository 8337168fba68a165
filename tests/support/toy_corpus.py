"""A task that small models learn in seconds: word-for-word translation, with the last two words swapped."""

import json
import random
from pathlib import Path

import numpy as np
from typer.testing import CliRunner

from corpuskit.cli import app
from corpuskit.cli.terminal import print_log_messages
from corpuskit.errors import CorpuskitError
from nmt_baselines.models import ConvS2SConfig, MiniFormerConfig, RnnConfig, TransformerConfig
from nmt_baselines.prepared import PreparedDataset

LEXICON = {
    "cat": "mèo", "dog": "chó", "fish": "cá", "bird": "chim", "rice": "cơm", "water": "nước", "peace": "hoà",
    "red": "đỏ", "big": "to", "eats": "ăn", "sees": "thấy", "and": "và &",
}  # fmt: skip

MODEL_CONFIGS = {
    "rnn": RnnConfig(16, dropout=0.1),
    "rnn-no-input-feeding": RnnConfig(16, dropout=0.1, input_feeding=False),
    "convs2s": ConvS2SConfig(((1, 16, 3), (1, 24, 5)), ((1, 16, 3), (1, 24, 3), (1, 32, 1)), 12, 20, dropout=0.1),
    "transformer": TransformerConfig(2, 2, 16, 2, 32, dropout=0.1, inner_dropout=0.1, distance_bias=1, diagonal_bias=1),
    "transformer-post-norm": TransformerConfig(1, 1, 16, 2, 32, dropout=0.1, pre_norm=False),
    "miniformer": MiniFormerConfig(8, 16, dropout=0.1),
}
TINY_OVERRIDES = ["width=16", "embedding=16", "batch_tokens=200", "validate_times=1"]
# The options for the fastest run of the complete command.
TINY_OPTIONS = ["--models", "miniformer", "--precision", "fp32", *(f"--set={override}" for override in TINY_OVERRIDES)]


def generate_pairs(count, seed=0, tokenized=True):
    """Return distinct pairs. A source has at most 19 letters, too few for a common substring to be contamination."""
    rng, pairs = random.Random(seed), {}
    while len(pairs) < count:
        words = rng.sample(list(LEXICON), rng.randint(3, 5))
        translated = [LEXICON[word] for word in (*words[:-2], words[-1], words[-2])]
        source, target = f"I {' '.join(words)}", f"Tôi {' '.join(translated)}"
        if len("".join(words)) < 19:
            pairs[source] = (
                (f"{source} .", f"{target} .".replace("&", "&amp;")) if tokenized else (f"{source}.", f"{target}.")
            )
    return list(pairs.values())


def write_pairs(stem, pairs, languages=("en", "vi")):
    stem.parent.mkdir(parents=True, exist_ok=True)
    for index, language in enumerate(languages):
        text = "".join(f"{pair[index]}\n" for pair in pairs)
        stem.with_name(f"{stem.name}.{language}").write_text(text, encoding="utf-8")


def write_toy_dataset(directory, pair_count=1200, **options):
    """Write the layout of IWSLT'15. Three pairs of tst2013 are also in the training set, and tst2015 is truecased."""
    pairs = generate_pairs(pair_count + 60, **options)
    write_pairs(directory / "tst2012", pairs[:20])
    write_pairs(directory / "tst2013", pairs[20:40])
    write_pairs(directory / "tst2015", [(source.lower(), target.lower()) for source, target in pairs[40:60]])
    write_pairs(directory / "train", pairs[60:] + pairs[20:23])
    return directory


def read_lines(path):
    return path.read_text(encoding="utf-8").splitlines()


def invoke_cli(*arguments, **options):
    """Run the command in-process, to import PyTorch only once. Any error is raised as CorpuskitError."""
    with print_log_messages():
        result = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False, **options)
    if result.exit_code:
        raise CorpuskitError(result.output)
    return result


def invoke_benchmark(output_directory, *arguments, langs="en-vi"):
    """Return the content of `results.json`, plus the command's `stdout` and `stderr`."""
    result = invoke_cli("benchmark", *arguments, "--langs", langs, "-o", output_directory)
    results = json.loads((output_directory / "results.json").read_bytes())
    return results | {"stdout": result.stdout, "stderr": result.stderr}


def prepare_dataset(data, output_directory, *options):
    result = invoke_cli("benchmark", data, "--langs", "en-vi", "--prepare-only", "-o", output_directory, *options)
    return PreparedDataset.load(Path(result.stdout.strip()))


def decode_training_targets(dataset):
    _, target, vocabulary = dataset.load_training_pairs(("en", "vi"))
    rows = target.pad_rows(np.arange(len(target.lengths)), 100)
    return [vocabulary.decode_ids(row[:length]) for row, length in zip(rows, target.lengths, strict=True)]
