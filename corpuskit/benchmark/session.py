"""Hardware setup and error translation for `nmt_baselines`, which does not depend on corpuskit."""

from collections.abc import Iterator
from contextlib import contextmanager

from corpuskit.errors import CorpuskitError
from corpuskit.extras import require_extra
from nmt_baselines.errors import BaselineError
lazy from nmt_baselines.hardware import Hardware, open_hardware, retain_freed_memory

_TRAIN_MODULES = ("torch", "subword_nmt")


@contextmanager
def open_session(device: str, precision: str, threads: int | None, distributed: bool = True) -> Iterator[Hardware]:
    """Wrap `open_hardware`. Inside the block, BaselineError is raised as CorpuskitError."""
    require_extra("train", *_TRAIN_MODULES)
    try:
        with open_hardware(device, precision, threads, distributed) as hardware:
            yield hardware
    except BaselineError as error:
        raise CorpuskitError(str(error)) from error


def tune_allocator() -> None:
    """Configure `malloc` for large tensors. This is irreversible, so it is for the command line's process only."""
    require_extra("train", *_TRAIN_MODULES)
    retain_freed_memory()
