"""Trains all four architectures in both directions on one GPU, and prints the scores on every set as JSON.

It requires only PyTorch, NumPy and sacreBLEU: run `python -m benchmarks.gpu_architectures` from the repository root.
The default budget leaves time to score the eight models within 10 minutes. A rerun skips finished models.
"""

import argparse
import json
import logging
from itertools import permutations, product
from pathlib import Path

from nmt_baselines.auto_config import resolve_training_config
from nmt_baselines.config import Budget
from nmt_baselines.hardware import open_hardware
from nmt_baselines.models import ARCHITECTURES
from nmt_baselines.prepared import PreparedDataset
from nmt_baselines.standalone import train_and_score
from nmt_baselines.training import TrainingJob


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("prepared", type=Path, help="a directory that `corpuskit benchmark --prepare-only` printed")
    parser.add_argument("--output", "-o", type=Path, required=True, help="the directory for the runs")
    parser.add_argument("--minutes", type=float, default=0.9, help="training time per model")
    options = parser.parse_args()
    logging.basicConfig(format="%(message)s", level=logging.INFO)
    dataset, budget, results = PreparedDataset.load(options.prepared), Budget(options.minutes), {}
    with open_hardware(distributed=False) as hardware:
        for architecture, (source, target) in product(ARCHITECTURES, permutations(dataset.forms)):
            direction = f"{source}-{target}"
            config, _ = resolve_training_config(architecture, direction, budget, hardware, dataset.training_tokens)
            job = TrainingJob(dataset, (source, target), config, budget, run_name=f"{architecture}/{direction}")
            results[job.run_name] = train_and_score(job, options.output / job.run_name, hardware)
    print(json.dumps(results, indent=1))


if __name__ == "__main__":
    main()
