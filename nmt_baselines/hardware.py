"""The device, the numeric precision, and the process group of a `torchrun` job."""

import ctypes
import logging
import os
import platform
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from datetime import timedelta

import torch
import torch.distributed as dist

from nmt_baselines.errors import BaselineError

_M_TRIM_THRESHOLD, _M_MMAP_MAX = -1, -4  # from glibc's malloc.h
# The other ranks block while the main process prepares data, validates or decodes.
_PROCESS_GROUP_TIMEOUT = timedelta(days=1)
_MAX_THREADS = 1024


@dataclass(frozen=True)
class Hardware:
    device: torch.device
    requested_precision: str = "auto"
    rank: int = 0
    world_size: int = 1

    @property
    def is_main_process(self) -> bool:
        """Whether this process validates and writes files."""
        return self.rank == 0

    @property
    def precision(self) -> str:
        """The precision of matrix multiplications in training. Weights are always stored in fp32."""
        if self.requested_precision != "auto":
            return self.requested_precision
        return "bf16" if has_native_bf16(self.device) else "fp32"

    @property
    def decoding_precision(self) -> str:
        """fp32 unless bf16 was requested: with bf16 rounding, a translation can depend on the rest of its batch."""
        return "bf16" if self.requested_precision == "bf16" else "fp32"

    @property
    def description(self) -> str:
        if self.device.type == "cuda":
            name = torch.cuda.get_device_name(self.device)
        else:
            name = f"{torch.cpu.get_capabilities().get('cpu_name', 'CPU')}, {torch.get_num_threads()} thread(s)"
        return f"{name}, {self.precision}" + (f", {self.world_size} processes" if self.world_size > 1 else "")

    def autocast(self, precision: str) -> torch.autocast:
        return torch.autocast(self.device.type, torch.bfloat16, enabled=precision == "bf16")

    def set_seed(self, seed: int) -> None:
        torch.default_generator.manual_seed(seed)
        if self.device.type == "cuda":
            torch.cuda.manual_seed(seed)

    def broadcast_scalar(self, value: float) -> float:
        """Return the main process's `value` on every rank. It is sent as a CPU tensor, which synchronizes no GPU."""
        if self.world_size == 1:
            return value
        tensor = torch.tensor(value, dtype=torch.float64)
        dist.broadcast(tensor, 0)
        return tensor.item()

    def all_reduce_sum(self, value: torch.Tensor) -> float:
        """Return the sum of the scalar `value` over all ranks."""
        value = value.to("cpu", copy=True)
        if self.world_size > 1:
            dist.all_reduce(value)
        return value.item()

    def barrier(self) -> None:
        """Block until the main process has reached the matching call."""
        self.broadcast_scalar(0)


@contextmanager
def open_hardware(
    device: str = "auto", precision: str = "auto", threads: int | None = None, distributed: bool = True
) -> Iterator[Hardware]:
    """Select the device and configure PyTorch. If `distributed` is set, join the `torchrun` job, if there is one.

    On exit, the thread count, random generators, current CUDA device and backend flags are restored.
    """
    if precision not in ("auto", "fp32", "bf16"):
        raise BaselineError(f"unknown precision {precision!r}: use auto, fp32 or bf16")
    if threads is not None and not 1 <= threads <= _MAX_THREADS:
        raise BaselineError(f"--threads must be 1 to {_MAX_THREADS}, got {threads}")
    selected_device = _select_device(device)
    world_size = int(os.environ.get("WORLD_SIZE", 1)) if distributed and "RANK" in os.environ else 1
    with ExitStack() as stack:
        stack.enter_context(_configure_torch(selected_device, threads))
        rank = stack.enter_context(_join_process_group(selected_device)) if world_size > 1 else 0
        try:
            yield Hardware(selected_device, precision, rank, world_size)
        except (RuntimeError, MemoryError) as error:
            # Only the CUDA allocator has a dedicated exception type.
            if not isinstance(error, torch.OutOfMemoryError | MemoryError) and "DefaultCPUAllocator" not in str(error):
                raise
            message = "out of memory: use a smaller model or beam, or train with --set accumulate=4"
            raise BaselineError(message) from error


def _select_device(name: str) -> torch.device:
    if name not in ("auto", "cpu", "cuda"):
        raise BaselineError(f"unknown device {name!r}: use auto, cpu or cuda")
    if name != "cpu" and torch.cuda.is_available():
        return torch.device("cuda", int(os.environ.get("LOCAL_RANK", 0)))
    if name == "cuda":
        raise BaselineError("no CUDA device is available: use --device cpu, or install a CUDA build of PyTorch")
    return torch.device("cpu")


@contextmanager
def _configure_torch(device: torch.device, threads: int | None) -> Iterator[None]:
    with ExitStack() as restore:
        if device.type == "cuda":
            restore.callback(torch.cuda.set_device, torch.cuda.current_device())
            torch.cuda.set_device(device)
            restore.callback(torch.cuda.set_rng_state, torch.cuda.get_rng_state(device), device)
            # cuDNN attention takes half a second to plan each new shape, and is then no faster than PyTorch's kernel.
            restore.callback(torch.backends.cuda.enable_cudnn_sdp, torch.backends.cuda.cudnn_sdp_enabled())
            torch.backends.cuda.enable_cudnn_sdp(False)
        restore.callback(torch.set_rng_state, torch.get_rng_state())
        if threads:
            restore.callback(torch.set_num_threads, torch.get_num_threads())
            torch.set_num_threads(threads)
        # Denormal numbers, which saturated gates and softmaxes produce, are many times slower to multiply.
        # PyTorch has no getter for this mode, so the previous value is read from a denormal result.
        restore.callback(torch.set_flush_denormal, sys.float_info.min / 2 == 0)
        torch.set_flush_denormal(True)
        yield


@contextmanager
def _join_process_group(device: torch.device) -> Iterator[int]:
    """Yield this process's rank. Other ranks than 0 log no progress, since it would repeat the main process's."""
    dist.init_process_group("cpu:gloo,cuda:nccl" if device.type == "cuda" else "gloo", timeout=_PROCESS_GROUP_TIMEOUT)
    rank, disabled_level = dist.get_rank(), logging.root.manager.disable
    if rank:
        logging.disable(max(disabled_level, logging.INFO))
    try:
        yield rank
    finally:
        logging.disable(disabled_level)
        dist.destroy_process_group()


def has_native_bf16(device: torch.device) -> bool:
    """Whether `device` has bf16 instructions. PyTorch's emulation is up to 100 times slower than fp32."""
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    capabilities = torch.cpu.get_capabilities()
    return torch.backends.mkldnn.is_available() and any(capabilities.get(name) for name in ("avx512_bf16", "amx_bf16"))


def get_matmul_dtype(weight: torch.Tensor) -> torch.dtype:
    """Return the autocast dtype if autocast is enabled on the device of `weight`, and otherwise its own dtype."""
    device_type = weight.device.type
    return torch.get_autocast_dtype(device_type) if torch.is_autocast_enabled(device_type) else weight.dtype


def retain_freed_memory() -> None:
    """Stop glibc from unmapping each large tensor, whose pages the kernel would zero again at every step.

    The previous settings cannot be read back, so only command-line entry points call this.
    """
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        libc.mallopt(_M_MMAP_MAX, 0)
        libc.mallopt(_M_TRIM_THRESHOLD, 2**31 - 1)
