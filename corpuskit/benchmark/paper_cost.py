"""The cost of reproducing Phan-Vu et al. (2019), which `corpuskit reproduce` states before it starts."""

from collections.abc import Sequence

import torch
from rich.filesize import decimal

from corpuskit.benchmark.reporting.tables import Table
from corpuskit.text.language_codes import LanguagePair
from nmt_baselines.auto_config import resolve_training_config
from nmt_baselines.config import Budget, TrainingConfig
from nmt_baselines.hardware import Hardware

# The training times that the paper reports on one Titan X (Tables 4, 5 and 7), for en-vi and for vi-en.
# Combined trains as C2 does.
_PAPER_HOURS = {
    "RNN_paper": (84, 60),
    "B_base": (4, 4),
    "B1": (20, 20),
    "B2": (48, 48),
    "B3": (78, 78),
    "C_base": (5, 5),
    "C1": (36, 36),
    "C2": (72, 72),
    "Combined": (72, 72),
}
_PAPER_PAIR_COUNT = 886_224
_PAPER_TOKEN_COUNT = 11_454_886
_BYTES_PER_PARAMETER = 4


def build_cost_table(
    models: Sequence[str],
    directions: Sequence[LanguagePair],
    budget: Budget,
    overrides: Sequence[str],
    seed_count: int,
    hardware: Hardware,
) -> Table:
    """Return a row per model and direction. Raise BaselineError for an unknown model or an invalid override."""
    rows = {}
    total_hours = total_minutes = total_bytes = 0.0
    for model_name in models:
        for direction in directions:
            config, run_budget = resolve_training_config(
                model_name, str(direction), budget, hardware, _PAPER_TOKEN_COUNT
            )
            config = config.with_overrides(overrides)
            if (config.name, direction) in rows:
                continue
            parameter_count = _count_parameters(config)
            hours = _PAPER_HOURS.get(config.name, (0, 0))[direction.source == "vi"]
            rows[config.name, direction] = {
                "Model": config.name,
                "Direction": str(direction),
                "Parameters": f"{parameter_count / 1e6:,.1f}M",
                "Budget": _format_budget(run_budget or Budget(epochs=config.epochs)),
                "Paper's hours": str(hours or ""),
            }
            total_hours += seed_count * hours
            total_minutes += seed_count * (run_budget.minutes or 0)
            checkpoint_count = 2 if config.averages else 1
            total_bytes += seed_count * checkpoint_count * parameter_count * _BYTES_PER_PARAMETER
    notes = [
        f"Training runs: {len(rows) * seed_count}, on {hardware.description}.",
        f"Finished models take {decimal(int(total_bytes))}. A run in progress needs several times its model's size.",
    ]
    if total_minutes:
        notes.append(f"The budgets in minutes add up to {total_minutes / 60:,.1f} hours, without decoding.")
    if total_hours and not budget:
        notes.append(
            f"The paper needed {total_hours:,.0f} hours of a Titan X GPU for these runs, on {_PAPER_PAIR_COUNT:,} "
            "pairs. Time is proportional to the corpus size."
        )
        notes.append("To spend less, set a limit per run with --minutes, or select runs with --models and --langs.")
    return Table("Cost", list(rows.values()), 2, notes)


def _count_parameters(config: TrainingConfig) -> int:
    with torch.device("meta"):  # allocates no memory
        model = config.model_config.build_model(config.subwords, config.subwords)
    return sum(parameter.numel() for parameter in model.parameters())


def _format_budget(budget: Budget) -> str:
    return next(f"{value:,g} {unit}" for unit, value in budget.to_record().items() if value)
