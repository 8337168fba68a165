import json
import logging
import os
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from support.toy_corpus import MODEL_CONFIGS, prepare_dataset
from torch.utils._python_dispatch import TorchDispatchMode

from nmt_baselines.auto_config import resolve_training_config
from nmt_baselines.batches import BatchSampler, EncodedSentences
from nmt_baselines.config import AveragingConfig, Budget, DecodingConfig
from nmt_baselines.errors import BaselineError
from nmt_baselines.hardware import Hardware
from nmt_baselines.models import ARCHITECTURES
from nmt_baselines.presets import PRESETS, get_preset
from nmt_baselines.runs import train_model
from nmt_baselines.schedule import LearningRateSchedule
from nmt_baselines.storage import read_checkpoint
from nmt_baselines.training import Trainer, TrainingJob
from nmt_baselines.translator import Translator

CPU = Hardware(torch.device("cpu"), "fp32")


@pytest.fixture(scope="module")
def dataset(toy_directory, tmp_path_factory):
    return prepare_dataset(toy_directory, tmp_path_factory.mktemp("runs"))


def make_job(dataset, architecture="miniformer", steps=6, base_name="transformer", **overrides):
    config, budget = resolve_training_config(base_name, "en-vi", Budget(steps=steps), CPU, dataset.training_tokens)
    overrides = {
        "model_config": MODEL_CONFIGS[architecture],
        "batch_tokens": 200,
        "validate_times": 1,
        "validate_steps": 0,
    } | overrides
    return TrainingJob(dataset, ("en", "vi"), replace(config, **overrides), budget)


def read_weights(directory, file_name="model.pt"):
    return read_checkpoint(directory / file_name)["weights"]


@pytest.mark.parametrize(
    ("architecture", "base_name"),
    [("rnn", "RNN"), ("convs2s", "B_base"), ("transformer", "transformer"), ("miniformer", "C_base")],
)
def test_resumed_run_equals_an_uninterrupted_run(dataset, tmp_path, monkeypatch, caplog, architecture, base_name):
    # With four steps per epoch, the run resumes inside the second epoch, and the average spans the interruption.
    overrides = {"batch_sentences": 320, "validate_times": 3, "averages": (AveragingConfig(6, 1),)}
    if architecture in ("transformer", "miniformer"):
        overrides |= {"bpe_dropout": 0.2, "consistency": 1.0, "bidirectional_fraction": 0.9}
    job = make_job(dataset, architecture, 9, base_name, **overrides)
    uninterrupted = train_model(job, tmp_path / "uninterrupted", CPU)["training"]

    def interrupt_at_last_validation(record):
        if "step 9," in record.getMessage():
            raise KeyboardInterrupt

    caplog.set_level(logging.INFO, "nmt_baselines")
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(job.logger.logger, "filters", [interrupt_at_last_validation])
        train_model(job, tmp_path / "resumed", CPU)
    caplog.clear()
    resumed = train_model(job, tmp_path / "resumed", CPU)["training"]
    assert caplog.messages[0] == "resuming after step 6"
    assert resumed["losses"] == uninterrupted["losses"]
    assert resumed["averaged_steps"] == {"average6@1": [9, 8, 7, 6, 5, 4]}
    for file_name in ("model.pt", "best.pt"):
        torch.testing.assert_close(
            read_weights(tmp_path / "resumed", file_name),
            read_weights(tmp_path / "uninterrupted", file_name),
            rtol=0,
            atol=0,
        )


def test_gradient_accumulation_does_not_change_the_weights(dataset, tmp_path):
    job = make_job(dataset, base_name="B_base", architecture="convs2s")
    for micro_batch_count in (1, 3):
        train_model(
            replace(job, config=job.config.with_overrides([f"accumulate={micro_batch_count}", "dropout=0"])),
            tmp_path / f"{micro_batch_count}",
            CPU,
        )
    torch.testing.assert_close(read_weights(tmp_path / "1"), read_weights(tmp_path / "3"))


def test_two_ranks_produce_the_weights_of_one(dataset, tmp_path):
    # 1,200 pairs in batches of 109 leave a batch of one pair, in which one rank has no sentence.
    overrides = ["width=16", "dropout=0", "rate=0.1", "batch_sentences=109", "accumulate=2"]
    job = TrainingJob(dataset, ("en", "vi"), PRESETS["RNN_paper"].with_overrides(overrides), Budget(epochs=1))
    train_model(job, tmp_path / "one", CPU)
    command = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node", "2", "--rdzv-backend", "c10d"]
    command += ["--rdzv-endpoint", "127.0.0.1:0", "--local-addr", "127.0.0.1", "-m", "nmt_baselines", dataset.directory]
    command += ["--langs", "en-vi", "--model", "RNN", "--epochs", "1", "--precision", "fp32", "--device", "cpu"]
    command += ["-o", tmp_path / "two", *(f"--set={override}" for override in overrides)]
    environment = os.environ | ({"GLOO_SOCKET_IFNAME": "lo"} if sys.platform == "linux" else {})
    result = subprocess.run(command, capture_output=True, encoding="utf-8", env=environment, timeout=300)
    assert result.returncode == 0, result.stderr
    assert "2 processes" in result.stderr
    assert result.stdout.count("tst2013") == 1
    torch.testing.assert_close(read_weights(tmp_path / "two"), read_weights(tmp_path / "one"))


def test_an_average_is_the_mean_of_the_last_checkpoints(dataset, tmp_path):
    job = make_job(dataset, steps=5, schedule="constant", averages=(AveragingConfig(3, 1),))
    train_model(job, tmp_path / "mean", CPU)
    for steps in (3, 4, 5):
        train_model(make_job(dataset, steps=steps, schedule="constant"), tmp_path / f"{steps}", CPU)
    checkpoints = [read_weights(tmp_path / f"{steps}") for steps in (3, 4, 5)]
    torch.testing.assert_close(
        read_weights(tmp_path / "mean"),
        {name: sum(weights[name] for weights in checkpoints) / 3 for name in checkpoints[0]},
    )
    assert sorted(path.name for path in (tmp_path / "mean").iterdir()) == ["best.pt", "model.pt", "run.json"]


def test_the_best_checkpoint_is_kept_and_training_stops_early(dataset, tmp_path, monkeypatch):
    scores = iter([1.0, 5.0, 3.0, 4.0, 1.0, 5.0])
    monkeypatch.setattr(Trainer, "_compute_validation_bleu", lambda trainer: next(scores))
    options = {"schedule": "constant", "validate_steps": 1, "patience": 2}
    record = train_model(make_job(dataset, steps=50, **options), tmp_path / "long", CPU)["training"]
    assert (record["steps"], record["best_step"], record["stopped_early"]) == (4, 2, True)
    train_model(make_job(dataset, steps=2, **options), tmp_path / "short", CPU)
    torch.testing.assert_close(read_weights(tmp_path / "long"), read_weights(tmp_path / "short"))


def test_time_budget_ends_the_run(dataset, tmp_path):
    record = train_model(replace(make_job(dataset), budget=Budget(minutes=0.002)), tmp_path, CPU)["training"]
    assert record["seconds"] >= 0.12
    assert record["validations"][-1]["step"] == record["steps"]


def test_non_finite_loss_stops_the_run(dataset, tmp_path):
    with pytest.raises(BaselineError, match="not finite at step"):
        train_model(make_job(dataset, "transformer", base_name="RNN", rate=1e30, clip=0.0), tmp_path, CPU)
    assert not list(tmp_path.glob("*.pt"))


def test_word_dropout_applies_in_training_and_not_in_validation(dataset, tmp_path):
    # A learning rate of 0 leaves the weights unchanged.
    jobs = [make_job(dataset, steps=1, rate=0.0, word_dropout=probability) for probability in (0.0, 0.5)]
    baseline, with_dropout = (
        train_model(job, tmp_path / str(index), CPU)["training"] for index, job in enumerate(jobs)
    )
    assert baseline["losses"][0]["loss"] != with_dropout["losses"][0]["loss"]
    assert baseline["validations"][0]["loss"] == with_dropout["validations"][0]["loss"]


def test_bidirectional_training_reverses_every_other_batch_of_its_fraction(dataset, tmp_path):
    trainer = Trainer(make_job(dataset, steps=8, bidirectional_fraction=0.5), tmp_path, CPU)
    source, _, _ = dataset.load_training_pairs(("en", "vi"))
    english_ids = set(source.pad_rows(np.arange(len(source.lengths)), 100).flat)
    targets = []
    trainer.model_with_loss.register_forward_pre_hook(lambda _, inputs: targets.append(inputs[0].target_ids))
    trainer.train()
    is_reversed = [set(target_ids.flatten().tolist()) <= english_ids for target_ids in targets[:8]]
    assert is_reversed == [False, True, False, True, False, False, False, False]


@pytest.mark.parametrize("architecture", ["rnn", "rnn-no-input-feeding", "convs2s", "transformer", "miniformer"])
def test_bf16_loss_is_close_to_fp32_loss(dataset, tmp_path, architecture):
    job = make_job(dataset, architecture, steps=2)
    losses = [
        train_model(job, tmp_path / precision, replace(CPU, requested_precision=precision))["training"]["validations"][
            0
        ]["loss"]
        for precision in ("fp32", "bf16")
    ]
    assert losses[0] != losses[1]
    assert losses[0] == pytest.approx(losses[1], rel=0.02)


def test_automatic_precision_depends_on_cpu_capabilities(monkeypatch):
    for capabilities, precision in (({"avx2": True, "avx512_bf16": False}, "fp32"), ({"amx_bf16": True}, "bf16")):
        monkeypatch.setattr(torch.cpu, "get_capabilities", capabilities.copy)
        assert Hardware(torch.device("cpu")).precision == precision


@pytest.mark.parametrize("architecture", MODEL_CONFIGS)
def test_training_step_never_synchronizes_with_the_device(dataset, tmp_path, architecture):
    trainer = Trainer(make_job(dataset, architecture), tmp_path, CPU)
    operator_names = set()

    class OperatorRecorder(TorchDispatchMode):
        def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
            operator_names.add(operation.overloadpacket.__name__)
            return operation(*args, **(kwargs or {}))

    with OperatorRecorder():
        trainer._run_step()
    assert "mm" in operator_names
    assert not operator_names & {"_local_scalar_dense", "nonzero", "masked_select", "_pack_padded_sequence"}


class CodeExecutionPayload:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return Path.touch, (self.path,)


def test_unsafe_newer_and_truncated_checkpoints_are_rejected(tmp_path):
    torch.save({"format_version": 1, "weights": CodeExecutionPayload(tmp_path / "ran")}, tmp_path / "code.pt")
    torch.save({"format_version": 2}, tmp_path / "newer.pt")
    (tmp_path / "truncated.pt").write_bytes((tmp_path / "newer.pt").read_bytes()[:200])
    for name, message in (("code", "other than tensors"), ("newer", "format version 2"), ("truncated", "corrupt")):
        with pytest.raises(BaselineError, match=message):
            Translator.load(tmp_path / f"{name}.pt", CPU.device)
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize("name", PRESETS)
def test_every_paper_preset_takes_a_step_and_decodes(dataset, tmp_path, name):
    config = PRESETS[name].with_overrides(["batch_sentences=2"])
    if config.architecture == "transformer":  # its layers are identical, and test_parameter_counts checks their number
        config = config.with_overrides(["encoder_layers=2", "decoder_layers=2"])
    trainer = Trainer(TrainingJob(dataset, ("en", "vi"), config, Budget()), tmp_path, CPU)
    before = trainer.model.get_output_layer()[0].detach().clone()
    trainer._run_step()
    after = trainer.model.get_output_layer()[0]
    assert after.isfinite().all()
    assert not torch.equal(before, after)
    assert trainer.translator.translate_subwords([["cat "]], config.decoding, CPU)[0].text


def test_preset_schedules_match_the_papers():
    def compute_rates(name, *steps, budget=None):
        schedule = LearningRateSchedule(PRESETS[name], budget or Budget(), steps_per_epoch=1000)
        return [schedule.compute_learning_rate(step - 1, 0) for step in steps]

    assert compute_rates("RNN_paper", 1, 10_000, 10_001, 11_001) == [1, 1, 0.5, 0.25]
    assert compute_rates("B_base", 24_000, 24_001) == pytest.approx([0.25, 0.025])
    assert compute_rates("C_base", 400, 4000, 16_000) == pytest.approx([9.9e-5, 9.9e-4, 4.95e-4], rel=0.01)
    assert compute_rates("C1", 16_000) + compute_rates("C2", 16_000) == pytest.approx([3.5e-4, 2.5e-4], rel=0.02)
    assert [LearningRateSchedule(PRESETS[name], Budget(), 1).total_steps for name in ("B_base", "B1", "C1")] == [
        28,
        56,
        64,
    ]
    assert [get_preset("RNN_paper", direction).epochs for direction in ("en-vi", "vi-en")] == [32, 20]
    assert PRESETS["Combined"].decoding == DecodingConfig(5, "f1", 1.5)
    # A budget rescales the whole schedule.
    assert compute_rates("RNN_paper", 10, 11, 32, budget=Budget(steps=32)) == [1, 0.5, 0.5**22]
    assert compute_rates("C1", 30, budget=Budget(steps=100)) == pytest.approx([PRESETS["C1"].rate])


@pytest.mark.parametrize("name", ARCHITECTURES)
def test_automatic_config_scales_with_the_budget_the_corpus_and_the_device(name):
    def resolve_config(minutes, corpus_tokens=3_300_000, hardware=CPU):
        return resolve_training_config(name, "en-vi", Budget(minutes=minutes), hardware, corpus_tokens)[0]

    def count_parameters(config):
        with torch.device("meta"):
            return config.model_config.build_model(100, 100).count_parameters()

    short, long, on_gpu = (
        resolve_config(4),
        resolve_config(10_000),
        resolve_config(4, hardware=Hardware(torch.device("cuda"), "bf16")),
    )
    assert count_parameters(short) < count_parameters(long) < count_parameters(on_gpu)
    assert short.batch_tokens < long.batch_tokens < on_gpu.batch_tokens
    assert short.model_config.dropout == 0 < on_gpu.model_config.dropout
    assert count_parameters(resolve_config(10_000, corpus_tokens=10_000)) == count_parameters(short)
    assert resolve_config(10_000, corpus_tokens=10**8).subwords > long.subwords


def test_the_gpu_script_runs_on_a_cpu_without_corpuskit(dataset, tmp_path):
    import_blocker = "import runpy, sys; sys.modules.update(corpuskit=None, polars=None, subword_nmt=None); "
    command = [
        sys.executable,
        "-c",
        import_blocker + "runpy.run_module('benchmarks.gpu', run_name='__main__')",
        dataset.directory,
    ]
    command += ["--langs", "en-vi", "--steps", "3", "--set", "width=16", "--set", "batch_tokens=100", "-o", tmp_path]
    command += ["--device", "cpu", "--precision", "bf16", "--threads", "1"]
    result = subprocess.run(command, capture_output=True, encoding="utf-8", cwd=Path(__file__).parents[2])
    assert result.returncode == 0, result.stderr
    results = json.loads(result.stdout)
    assert results["relative_errors"]["fp32"]["gradient"] == 0 < results["relative_errors"]["bf16"]["gradient"]
    assert "tokenised_bleu" in results["sets"]["tst2013"]
    assert "tokenised_bleu_uncased" in results["sets"]["tst2015"]


def test_linear_schedule_warms_up_and_decays_with_elapsed_time():
    config, budget = resolve_training_config("transformer", "en-vi", Budget(minutes=10), CPU, 10**6)
    rates = [
        LearningRateSchedule(config, budget, 50).compute_learning_rate(10 * second, second) / config.rate
        for second in range(0, 601, 6)
    ]
    peak = rates.index(max(rates))
    assert (rates[0], rates[peak], rates[-1]) == pytest.approx((0, 1, 0), abs=0.02)
    assert rates[:peak] == sorted(rates[:peak])
    assert rates[peak:] == sorted(rates[peak:], reverse=True)


@given(st.lists(st.tuples(st.integers(1, 30), st.integers(1, 30)), max_size=60), st.integers(24, 200), st.booleans())
def test_epoch_contains_each_short_pair_once_within_the_token_limit(lengths, batch_tokens, round_lengths):
    lengths = [(1, 1), *lengths]
    source, target = (EncodedSentences.from_lists([[5] * pair[side] for pair in lengths]) for side in (0, 1))
    config = replace(PRESETS["C_base"], batch_tokens=batch_tokens, max_length=20, round_lengths=round_lengths)
    sampler = BatchSampler(source, target, config, seed=1)
    epoch = [sampler.get_rows(step) for step in range(len(sampler), 2 * len(sampler))]
    assert sorted(np.concatenate(epoch)) == [row for row, pair in enumerate(lengths) if max(pair) <= 20]
    for rows in epoch:
        batch = sampler.load_batch(rows, CPU.device)
        assert max(batch.source_ids.numel(), batch.target_ids.numel()) <= batch_tokens
        assert not round_lengths or batch.source_ids.shape[1] % 4 == batch.target_ids.shape[1] % 4 == 0
        assert batch.target_ids.count_nonzero() == sampler.count_target_tokens(rows)
