"""The run directory. Its content is reused only for identical data and settings, and is archived otherwise."""

import glob
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import cast

from nmt_baselines.averaging import SNAPSHOT_PATTERN
from nmt_baselines.config import TrainingConfig
from nmt_baselines.errors import BaselineError
from nmt_baselines.hardware import Hardware
from nmt_baselines.records import RunRecord, RunSettings
from nmt_baselines.storage import compute_fingerprint, read_json, write_json
from nmt_baselines.training import MODEL_FILE, SNAPSHOT_DIRECTORY, STATE_FILE, Trainer, TrainingJob

RUN_FILE = "run.json"


def train_model(job: TrainingJob, run_directory: Path, hardware: Hardware) -> RunRecord:
    """Start or resume `job` in `run_directory`, unless it has finished there. Return the content of `run.json`."""
    if hardware.is_main_process:
        _initialize_run_directory(run_directory, _build_run_record(job, hardware), job)
    hardware.barrier()
    run = read_run_record(run_directory)
    if "training" in run and (run_directory / MODEL_FILE).exists():
        job.logger.info("already trained with these data and settings")
        return run
    run["training"] = Trainer(job, run_directory, hardware).train()
    if hardware.is_main_process:
        write_json(run_directory / RUN_FILE, run, indent=1)
        _delete_training_state(run_directory)
    hardware.barrier()
    return read_run_record(run_directory)


def select_stored_config(
    configs: Sequence[TrainingConfig],
    build_job: Callable[[TrainingConfig], TrainingJob],
    run_directory: Path,
    hardware: Hardware,
) -> TrainingConfig:
    """Return the first of `configs` whose job has a run in `run_directory` or its archives, or else the first of all.

    `build_job` may have to prepare data, so it is called only for a config that a stored run has.
    """
    archive_path = _get_archive_path(run_directory, "")
    runs = [
        read_run_record(directory)
        for directory in (*archive_path.parent.glob(f"{glob.escape(archive_path.name)}*"), run_directory)
        if (directory / RUN_FILE).exists()
    ]
    stored_recipes = {compute_fingerprint(run["recipe"]) for run in runs}
    for config in configs:
        if compute_fingerprint(config.to_dict()) in stored_recipes:
            fingerprint = _build_run_record(build_job(config), hardware)["fingerprint"]
            if any(run["fingerprint"] == fingerprint for run in runs):
                return config
    return configs[0]


def read_run_record(run_directory: Path) -> RunRecord:
    record = read_json(run_directory / RUN_FILE)
    if missing_keys := RunRecord.__required_keys__ - record.keys():
        raise BaselineError(f"{run_directory / RUN_FILE} is corrupt: missing {', '.join(sorted(missing_keys))}")
    return cast(RunRecord, record)


def _build_run_record(job: TrainingJob, hardware: Hardware) -> RunRecord:
    settings = RunSettings(
        data=job.dataset.fingerprint,
        languages=list(job.languages),
        recipe=job.config.to_dict(),
        budget=job.budget.to_record(),
        seed=job.seed,
        precision=hardware.requested_precision,
    )
    return {"fingerprint": compute_fingerprint(settings), **settings}


def _initialize_run_directory(run_directory: Path, run: RunRecord, job: TrainingJob) -> None:
    """Archive a run with another fingerprint, then restore `run` from its archive or write its `run.json`."""
    if (run_directory / RUN_FILE).exists():
        stored_fingerprint = read_run_record(run_directory)["fingerprint"]
        if stored_fingerprint == run["fingerprint"]:
            return
        destination = run_directory.rename(_get_archive_path(run_directory, stored_fingerprint))
        job.logger.info("the data or settings have changed; the earlier run is now in %s", destination)
    archive_path = _get_archive_path(run_directory, run["fingerprint"])
    if not run_directory.exists() and archive_path.exists():
        archive_path.rename(run_directory)
    else:
        _delete_training_state(run_directory)  # state without a run.json may belong to any run
        write_json(run_directory / RUN_FILE, run, indent=1)


def _delete_training_state(run_directory: Path) -> None:
    (run_directory / STATE_FILE).unlink(missing_ok=True)
    for snapshot_path in (run_directory / SNAPSHOT_DIRECTORY).glob(SNAPSHOT_PATTERN):
        snapshot_path.unlink()
    with suppress(OSError):
        (run_directory / SNAPSHOT_DIRECTORY).rmdir()


def _get_archive_path(run_directory: Path, fingerprint: str) -> Path:
    run_directory = run_directory.resolve()
    return run_directory.with_name(f"{run_directory.name}.earlier-{fingerprint[:8]}")
