"""Compares corpuskit's trainer and decoder with its peers' on the same cores.

Install each peer in its own environment, since their requirements conflict:
  python3.11 -m venv eole && eole/bin/pip install torch==2.13.0 eole==0.6.4 aiohttp
  python3.11 -m venv joey && joey/bin/pip install torch==2.13.0 joeynmt==2.3.0 importlib_metadata
Example: python benchmarks/train.py data/iwslt15 --eole eole --joey joey
"""

import argparse
import json
import re
import statistics
import subprocess
import sys
import tempfile
import time
import timeit
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from peers import (
    BEAM_SIZE,
    LANGUAGES,
    LOG_INTERVAL_STEPS,
    MAX_LENGTH,
    TEST_SET,
    Eole,
    build_eole_transformer_config,
    run_command,
)
from same_weights import build_peer_decoders
from torch.utils.flop_counter import FlopCounterMode

from corpuskit.benchmark.results import RunResult
from nmt_baselines.auto_config import resolve_training_config
from nmt_baselines.batches import BatchSampler
from nmt_baselines.config import Budget
from nmt_baselines.hardware import Hardware, open_hardware, retain_freed_memory
from nmt_baselines.loss import ModelWithLoss
from nmt_baselines.prepared import PreparedDataset
from nmt_baselines.training import MODEL_FILE
from nmt_baselines.translator import Translator

CORPUSKIT = str(Path(sys.executable).with_name("corpuskit"))
PEER_TIME_FACTOR = 3
SUBWORDS_OVERRIDE = "subwords=8000"
# The training settings that eole gets too.
COMMON_OVERRIDES = [
    SUBWORDS_OVERRIDE,
    f"max_length={MAX_LENGTH}",
    "dropout=0.1",
    "batch_tokens=4096",
    "optimiser=adam",
    "rate=0.002",
]
SIZE_OVERRIDES = {
    "transformer": [
        *("encoder_layers=2", "decoder_layers=2", "width=256", "heads=4", "feed_forward=1024"),
        *("distance_bias=0", "diagonal_bias=0"),  # the peers have no such attention biases
    ],
    "rnn": ["width=256"],
    "convs2s": ["encoder=[[4,256,3]]", "decoder=[[3,256,3]]", "embedding=256", "output_width=256"],
}
# eole's closest RNN and ConvS2S need fewer operations than ours between the embeddings and the output layer.
EOLE_MODEL_CONFIGS = {
    name: {"hidden_size": 256, "embeddings": {"word_vec_size": 256}, "share_embeddings": True} | config
    for name, config in {
        "transformer": build_eole_transformer_config(layers=2, width=256, heads=4, feed_forward=1024),
        "rnn": {
            "architecture": "custom", "input_feed": 0,
            "encoder": {"encoder_type": "brnn", "layers": 2}, "decoder": {"decoder_type": "rnn", "layers": 2},
        },
        "convs2s": {"architecture": "cnn", "encoder": {"layers": 4}, "decoder": {"layers": 3}},
    }.items()
}  # fmt: skip
FLOP_SAMPLE_BATCHES = 8


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path, help="a directory with IWSLT'15's train, tst2012 and tst2013")
    parser.add_argument("--eole", type=Path, required=True, help="the virtual environment of eole and CTranslate2")
    parser.add_argument("--joey", type=Path, help="the virtual environment of Joey NMT, to include its decoder")
    parser.add_argument("--parts", nargs="+", choices=COMPARISONS, default=list(COMPARISONS))
    parser.add_argument("--minutes", type=float, default=4, help=f"training time; eole gets {PEER_TIME_FACTOR}x")
    parser.add_argument("--speed-steps", type=int, default=50, help="number of steps per throughput measurement")
    parser.add_argument("--rounds", type=int, default=3, help="number of decoding runs; the median is reported")
    options = parser.parse_args()
    retain_freed_memory()
    with tempfile.TemporaryDirectory() as work_directory, open_hardware("cpu") as hardware:
        print(hardware.description, flush=True)
        for name in options.parts:
            COMPARISONS[name](Harness(options, Path(work_directory), hardware))


@dataclass(frozen=True)
class Harness:
    options: argparse.Namespace
    work_directory: Path
    hardware: Hardware

    def build_command(self, output_name: str, model: str, *arguments: str, overrides: Sequence[str] = ()) -> list[Any]:
        command = [CORPUSKIT, "benchmark", self.options.data, "--langs", "-".join(LANGUAGES), "--device", "cpu"]
        command += ["-o", self.work_directory / output_name, "--models", model, *arguments]
        return [*command, *(f"--set={override}" for override in overrides)]

    def prepare_dataset(self, subwords_override: str = SUBWORDS_OVERRIDE) -> PreparedDataset:
        command = self.build_command("matched", "transformer", "--prepare-only", overrides=[subwords_override])
        return PreparedDataset.load(Path(run_command(command).stdout.strip()))

    def set_up_eole(self, dataset: PreparedDataset) -> Eole:
        _, _, vocabulary = dataset.load_training_pairs(LANGUAGES)
        eole = Eole(self.options.eole, self.work_directory / "eole", vocabulary)
        eole.prepare_data(dataset)
        return eole

    def train_transformer(self, output_name: str, overrides: Sequence[str] = ()) -> RunResult:
        budget = f"--minutes={self.options.minutes}"
        run_command(self.build_command(output_name, "transformer", budget, overrides=overrides))
        (run,) = json.loads((self.work_directory / output_name / "results.json").read_bytes())["runs"]
        return run


def measure_startup(harness: Harness) -> None:
    command = harness.build_command("default", "transformer", f"--minutes={harness.options.minutes}")
    for cache_state in ("cold cache", "warm cache"):
        start_time = time.monotonic()
        run_until_log_match(command, r"(\d) parameters, ")  # the last message before the first step
        print(f"Time to the first step, {cache_state}: {time.monotonic() - start_time:.1f} s", flush=True)


def compare_bleu(harness: Harness) -> None:
    options, run = harness.options, harness.train_transformer("default")
    print(f"corpuskit: {get_test_bleu(run):.1f} BLEU in {run['training']['seconds'] / 60:.1f} minutes", flush=True)
    # eole gets the settings that suit a short run too: our model size and vocabulary, small batches and no dropout.
    model_path = harness.work_directory / "default" / run["folder"] / MODEL_FILE
    config = Translator.load(model_path, harness.hardware.device).config
    dataset, size = harness.prepare_dataset(f"subwords={config.subwords}"), config.model_config
    eole = harness.set_up_eole(dataset)
    eole_config = build_eole_transformer_config(size.decoder_layers, size.width, size.heads, size.feed_forward)
    # eole's budget is in steps, so a short run measures the step time first.
    _, step_seconds = eole.train_model(eole_config, 2 * options.speed_steps, accumulate=1, dropout=0.0)
    steps = max(round(PEER_TIME_FACTOR * 60 * options.minutes / step_seconds), 2 * LOG_INTERVAL_STEPS)
    _, step_seconds = eole.train_model(eole_config, steps, accumulate=1, dropout=0.0)
    bleu = dataset.compute_bleu(TEST_SET, LANGUAGES[1], eole.translate_test_set().lines)
    print(f"eole: {bleu:.1f} BLEU in {steps * step_seconds / 60:.1f} minutes", flush=True)


def compare_throughput(harness: Harness) -> None:
    dataset, steps, hardware = harness.prepare_dataset(), harness.options.speed_steps, harness.hardware
    eole = harness.set_up_eole(dataset)
    for model, size_overrides in SIZE_OVERRIDES.items():
        overrides = [*COMMON_OVERRIDES, *size_overrides, *(["inner_dropout=0.1"] if model == "transformer" else [])]
        peer_throughput, _ = eole.train_model(EOLE_MODEL_CONFIGS[model], steps, accumulate=4, dropout=0.1)
        command = harness.build_command(
            "matched", model, "--steps=1000", overrides=[*overrides, f"validate_steps={steps}"]
        )
        initial_flops = measure_matmul_flops(hardware)
        throughput = float(run_until_log_match(command, r"([\d,]+) tokens/s").replace(",", ""))
        peak_flops = (initial_flops + measure_matmul_flops(hardware)) / 2
        flop_per_token = count_flop_per_token(model, overrides, dataset, hardware)
        print(
            f"{model}: {throughput:,.0f} target tokens/s, {throughput / peer_throughput:.2f} times eole's "
            f"{peer_throughput:,.0f}; {throughput * flop_per_token / peak_flops:.0%} of the matmul peak of "
            f"{peak_flops / 1e9:.0f} GFLOP/s, at {flop_per_token / 1e6:.1f} MFLOP per token",
            flush=True,
        )


def compare_decoding(harness: Harness) -> None:
    options = harness.options
    run = harness.train_transformer("matched", [SUBWORDS_OVERRIDE, *SIZE_OVERRIDES["transformer"]])
    run_directory, dataset = harness.work_directory / "matched" / run["folder"], harness.prepare_dataset()
    durations = []
    for _ in range(options.rounds):
        start_time = time.monotonic()
        with (options.data / f"{TEST_SET}.{LANGUAGES[0]}").open("rb") as lines:
            run_command([CORPUSKIT, "translate", run_directory, f"--beam={BEAM_SIZE}", "--device=cpu"], stdin=lines)
        durations.append(time.monotonic() - start_time)
    seconds = statistics.median(durations)
    print(f"corpuskit: {seconds:.1f} s to start and decode, {get_test_bleu(run):.1f} BLEU", flush=True)
    translator = Translator.load(run_directory / MODEL_FILE, harness.hardware.device)
    sources = dataset.sets[TEST_SET][LANGUAGES[0]]
    decoders = build_peer_decoders(translator, sources, options.eole, options.joey, harness.work_directory / "decoders")
    for name, decode in decoders.items():
        results = [decode()]
        if results[0].seconds < 10 * seconds:  # a factor of 10 exceeds any timing noise
            results += [decode() for _ in range(options.rounds - 1)]
        peer_seconds = statistics.median(result.seconds for result in results)
        bleu = dataset.compute_bleu(TEST_SET, LANGUAGES[1], results[0].lines)
        print(f"{name}: {peer_seconds:.1f} s, {peer_seconds / seconds:.2f} times as long, {bleu:.1f} BLEU", flush=True)


def get_test_bleu(run: RunResult) -> float:
    (scores,) = (scores for scores in run["scores"] if scores["test_set"] == TEST_SET)
    return scores["metrics"]["tokenised_bleu"]["score"]


def run_until_log_match(command: list[Any], pattern: str) -> str:
    """Kill `command` at the first stderr line that matches `pattern`, and return the pattern's first group."""
    with subprocess.Popen(command, stderr=subprocess.PIPE, encoding="utf-8") as process:
        for line in process.stderr or ():
            if match := re.search(pattern, line):
                process.kill()
                return match[1]
    sys.exit(f"{' '.join(map(str, command))} failed")


def measure_matmul_flops(hardware: Hardware) -> float:
    """Return the FLOP/s of a batch's multiplication with a feed-forward weight, at the training precision."""
    dtype = torch.bfloat16 if hardware.precision == "bf16" else torch.float32
    inputs, weight = torch.randn(4096, 256, dtype=dtype), torch.randn(256, 1024, dtype=dtype)
    seconds = statistics.median(timeit.repeat(lambda: inputs @ weight, number=20, repeat=15)) / 20
    return 2 * inputs.numel() * weight.shape[1] / seconds


def count_flop_per_token(model: str, overrides: list[str], dataset: PreparedDataset, hardware: Hardware) -> float:
    """Return the matmul FLOP of the forward and backward passes per unpadded target token."""
    config, _ = resolve_training_config(model, "-".join(LANGUAGES), Budget(steps=1), hardware, dataset.training_tokens)
    config = config.with_overrides([*overrides, "round_lengths=false"])
    source, target, vocabulary = dataset.load_training_pairs(LANGUAGES, config)
    sampler = BatchSampler(source, target, config, seed=1)
    network = config.model_config.build_model(len(vocabulary), vocabulary.target_size)
    model_with_loss = ModelWithLoss(network, config.smoothing)
    batch_rows = [sampler.get_rows(step) for step in range(FLOP_SAMPLE_BATCHES)]
    # FlopCounterMode does not count oneDNN's fused LSTM.
    with torch.backends.mkldnn.flags(enabled=False, allow_tf32=None), FlopCounterMode(display=False) as counter:
        for rows in batch_rows:
            model_with_loss(sampler.load_batch(rows, hardware.device)).backward()
    return counter.get_total_flops() / sum(map(sampler.count_target_tokens, batch_rows))


COMPARISONS = {
    "start": measure_startup,
    "bleu": compare_bleu,
    "speed": compare_throughput,
    "decoding": compare_decoding,
}

if __name__ == "__main__":
    main()
