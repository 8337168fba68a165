"""Checkpoint averaging. Snapshots are stored on disk, since sixteen copies of a large model would not fit in memory."""

from pathlib import Path

from nmt_baselines.config import AveragingConfig
from nmt_baselines.models.base import Model
from nmt_baselines.storage import read_checkpoint, write_checkpoint

SNAPSHOT_PATTERN = "[0-9]*.pt"


class SnapshotStore:
    """The weight snapshots in `directory` that `averages` need, each named after its step."""

    def __init__(self, directory: Path, averages: tuple[AveragingConfig, ...], steps_per_epoch: int) -> None:
        self._directory = directory
        self._intervals = {averaging: averaging.compute_interval(steps_per_epoch) for averaging in averages}

    def is_snapshot_due(self, step: int, remaining_steps: float) -> bool:
        """Whether an average could include `step`. `remaining_steps` is an estimate, hence the margin of 2."""
        return any(
            step % interval == 0 and remaining_steps <= 2 * averaging.count * interval
            for averaging, interval in self._intervals.items()
        )

    def save_snapshot(self, model: Model, step: int) -> None:
        write_checkpoint(self._get_path(step), {"weights": model.state_dict()})

    def prune_snapshots(self, *last_steps: int) -> None:
        """Keep only the snapshots that the averages need if training ends at, or resumes from, one of `last_steps`."""
        required_paths = {
            self._get_path(step)
            for averaging in self._intervals
            for last_step in last_steps
            for step in self.list_steps(averaging, last_step)
        }
        for path in set(self._directory.glob(SNAPSHOT_PATTERN)) - required_paths:
            path.unlink()

    def list_steps(self, averaging: AveragingConfig, last_step: int) -> list[int]:
        """Return `last_step` and the preceding multiples of the interval, latest first, if they have snapshots."""
        interval = self._intervals[averaging]
        earlier_steps = range((last_step - 1) // interval * interval, 0, -interval)[: averaging.count - 1]
        return [step for step in (last_step, *earlier_steps) if self._get_path(step).exists()]

    def load_average(self, model: Model, steps: list[int]) -> None:
        """Set the weights of `model` to the mean of the snapshots of `steps`, computed as a running mean."""
        weights = model.state_dict()
        for snapshot_count, step in enumerate(steps, 1):
            for name, value in read_checkpoint(self._get_path(step))["weights"].items():
                weights[name].lerp_(value.to(weights[name].device), 1 / snapshot_count)

    def _get_path(self, step: int) -> Path:
        return self._directory / f"{step}.pt"
