"""Command-line wrappers of eole and Joey NMT. They get the pairs of a prepared directory, with subword ids as text."""

import os
import re
import statistics
import subprocess
import sys
import time
from collections.abc import Iterable
from datetime import datetime
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
import yaml

from nmt_baselines.hardware import Hardware
from nmt_baselines.prepared import PreparedDataset
from nmt_baselines.vocabulary import Vocabulary

LANGUAGES = ("en", "vi")
TEST_SET = "tst2013"
BEAM_SIZE = 5
MAX_LENGTH = 70  # subwords
LOG_INTERVAL_STEPS = 5
# The closest equivalents of the settings that corpuskit applies to its own process.
PEER_ENVIRONMENT = {"MALLOC_MMAP_MAX_": "0", "MALLOC_TRIM_THRESHOLD_": str(2**34), "OMP_WAIT_POLICY": "ACTIVE"}


class DecodingResult(NamedTuple):
    seconds: float  # wall time, including startup
    lines: list[str]  # space-separated tokens


def run_command(command: list[Any], **options: Any) -> subprocess.CompletedProcess[str]:
    result = subprocess.run(command, capture_output=True, encoding="utf-8", **options)
    if result.returncode:
        sys.exit(f"{' '.join(map(str, command))} failed:\n{result.stderr[-3000:]}")
    return result


class Peer:
    def __init__(self, environment: Path, work_directory: Path, vocabulary: Vocabulary) -> None:
        self.bin_directory, self.work_directory, self.vocabulary = (
            environment.absolute() / "bin",
            work_directory,
            vocabulary,
        )
        work_directory.mkdir(parents=True, exist_ok=True)

    def write_token_file(self, name: str, lines: Iterable[Iterable[object]]) -> None:
        (self.work_directory / name).write_text(
            "".join(" ".join(map(str, line)) + "\n" for line in lines), encoding="utf-8"
        )

    def write_settings(self, settings: dict[str, Any]) -> str:
        (self.work_directory / "settings.yaml").write_text(yaml.safe_dump(settings), encoding="utf-8")
        return "settings.yaml"

    def run_program(self, program: str, *arguments: str, **options: Any) -> subprocess.CompletedProcess[str]:
        command = [self.bin_directory / program, *arguments]
        return run_command(command, cwd=self.work_directory, env=os.environ | PEER_ENVIRONMENT, **options)

    def run_decoder(self, program: str, *arguments: str, output: str | None = None) -> DecodingResult:
        """Time a program that reads the file `test`, also passed as stdin, and writes to stdout or to `output`."""
        started = time.monotonic()
        with (self.work_directory / "test").open("rb") as test:
            stdout = self.run_program(program, *arguments, stdin=test).stdout
        seconds = time.monotonic() - started
        lines = ((self.work_directory / output).read_text(encoding="utf-8") if output else stdout).splitlines()
        return DecodingResult(
            seconds, [self.vocabulary.decode_ids(map(int, filter(str.isdecimal, line.split()))) for line in lines]
        )


class Eole(Peer):
    def prepare_data(self, dataset: PreparedDataset) -> None:
        source, target, _ = dataset.load_training_pairs(LANGUAGES)
        rows = np.flatnonzero(np.maximum(source.lengths, target.lengths) <= MAX_LENGTH)
        for language, side in zip(LANGUAGES, (source, target), strict=True):
            self.write_token_file(
                f"train.{language}", (side.pad_rows(np.array([row]), MAX_LENGTH)[0, :-1] for row in rows)
            )
        self.write_token_file("test", map(self.vocabulary.encode_subwords, dataset.sets[TEST_SET][LANGUAGES[0]]))
        self.run_program(
            "eole", "build_vocab", "-config", self.write_settings(_build_corpus_settings()), "-n_sample", "-1"
        )

    def train_model(self, model: dict[str, Any], steps: int, accumulate: int, dropout: float) -> tuple[float, float]:
        """Return the median of the logged target tokens per second, and the seconds per step."""
        bf16 = Hardware(torch.device("cpu")).precision == "bf16"
        training = {
            "model_path": "model", "world_size": 1, "gpu_ranks": [], "num_workers": 0, "bucket_size": 32_768,
            "compute_dtype": "bf16" if bf16 else "fp32", "use_amp": not bf16, "self_attn_backend": "pytorch",
            "torch_compile": False, "log_attention_entropy": False,
            "batch_type": "tokens", "batch_size": 1024, "accum_count": [accumulate], "normalization": "tokens",
            "optim": "adam", "adam_beta2": 0.98, "decay_method": "noam", "learning_rate": 0.64,
            "warmup_steps": 400, "max_grad_norm": 0, "label_smoothing": 0.1, "dropout": [dropout],
            "attention_dropout": [dropout], "param_init_method": "xavier_uniform",
            "train_steps": steps, "save_checkpoint_steps": steps,
        }  # fmt: skip
        settings = _build_corpus_settings() | {"report_every": LOG_INTERVAL_STEPS, "training": training, "model": model}
        log = self.run_program("eole", "train", "-config", self.write_settings(settings)).stderr
        log_entries = re.findall(r"\[(\S+ \S+) INFO\] Step .*?/\s*(\d+) tok/s", log)
        first, last = (datetime.fromisoformat(log_entries[index][0].replace(",", ".")) for index in (0, -1))
        step_seconds = (last - first).total_seconds() / (LOG_INTERVAL_STEPS * (len(log_entries) - 1))
        return statistics.median(int(speed) for _, speed in log_entries[1:]), step_seconds

    def translate_test_set(self) -> DecodingResult:
        settings = {
            "model_path": "model", "src": "test", "output": "hypotheses", "beam_size": BEAM_SIZE,
            "max_length_ratio": 2, "length_penalty": "wu", "alpha": 1.0, "batch_size": 2000,
            "batch_type": "tokens", "self_attn_backend": "pytorch", "compute_dtype": "fp32",
        }  # fmt: skip
        return self.run_decoder("eole", "predict", "-config", self.write_settings(settings), output="hypotheses")


def build_eole_transformer_config(layers: int, width: int, heads: int, feed_forward: int) -> dict[str, Any]:
    return {
        "architecture": "transformer", "layers": layers, "hidden_size": width, "heads": heads,
        "transformer_ff": feed_forward, "share_embeddings": True, "share_decoder_embeddings": True,
        "embeddings": {"word_vec_size": width, "position_encoding_type": "SinusoidalInterleaved"},
    }  # fmt: skip


def _build_corpus_settings() -> dict[str, Any]:
    return {
        "seed": 1, "save_data": "samples", "overwrite": True, "src_vocab": "vocabulary", "share_vocab": True,
        "src_vocab_size": 10_000, "tgt_vocab_size": 10_000, "vocab_size_multiple": 8,
        "data": {"corpus_1": {"path_src": f"train.{LANGUAGES[0]}", "path_tgt": f"train.{LANGUAGES[1]}"}},
    }  # fmt: skip
