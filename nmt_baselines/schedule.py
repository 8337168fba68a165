"""Training progress and the learning-rate schedule."""

import math

from nmt_baselines.config import Budget, TrainingConfig

# With a budget, the inverse_sqrt warmup is shortened to at most this fraction of it.
_MAX_WARMUP_FRACTION = 0.3


class LearningRateSchedule:
    """The schedule of `config`. If `budget` is set, the schedule is rescaled to span it."""

    def __init__(self, config: TrainingConfig, budget: Budget, steps_per_epoch: int) -> None:
        self._config = config
        self._budget = budget
        self._epochs = config.epochs
        if config.schedule == "anneal":
            while self._epochs > 1 and self._compute_annealed_rate(self._epochs) < config.min_rate:
                self._epochs -= 1
        self.total_steps = budget.steps or math.ceil((budget.epochs or self._epochs) * steps_per_epoch)

    def compute_progress(self, steps: int, seconds: float) -> float:
        """Return the fraction of the budget that is used after `steps` steps and `seconds` seconds."""
        return seconds / (60 * self._budget.minutes) if self._budget.minutes else steps / self.total_steps

    def compute_learning_rate(self, steps: int, seconds: float) -> float:
        """Return the learning rate of the step that follows `steps` steps and `seconds` seconds."""
        config = self._config
        progress = self.compute_progress(steps, seconds)
        next_progress = self.compute_progress(steps + 1, seconds + seconds / max(steps, 1))
        match config.schedule:
            case "anneal":
                return self._compute_annealed_rate(math.floor(progress * self._epochs + 1e-9) + 1)
            case "inverse_sqrt":
                min_warmup_ratio = next_progress / _MAX_WARMUP_FRACTION if self._budget else 0
                warmup_ratio = max((steps + 1) / config.warmup_steps, min_warmup_ratio)
                return config.rate * min(warmup_ratio, warmup_ratio**-0.5)
            case "linear":
                warmup_ratio = next_progress / config.warmup_share if config.warmup_share else 1
                return config.rate * max(0, min(1, warmup_ratio, (1 - progress) / (1 - config.warmup_share)))
        return config.rate

    def _compute_annealed_rate(self, epoch: int) -> float:
        return self._config.rate * self._config.anneal_factor ** max(0, epoch - self._config.anneal_after)
