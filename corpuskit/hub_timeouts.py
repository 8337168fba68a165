"""Valid timeouts for `huggingface_hub`, whatever the environment variables hold."""

import math
import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

# Each name is both an environment variable and an attribute of `huggingface_hub.constants`.
_TIMEOUT_NAMES = ("HF_HUB_ETAG_TIMEOUT", "HF_HUB_DOWNLOAD_TIMEOUT")
_DEFAULT_TIMEOUT_SECONDS = 10
# A socket rejects a timeout above 2**31 milliseconds, about 25 days.
_MAX_TIMEOUT_SECONDS = 3600


def _normalize_timeout(value: str | float) -> int:
    """Convert `value` to whole seconds, at most `_MAX_TIMEOUT_SECONDS`. Use the default unless it is positive."""
    try:
        seconds = float(value)
    except ValueError:
        return _DEFAULT_TIMEOUT_SECONDS
    return math.ceil(min(seconds, _MAX_TIMEOUT_SECONDS)) if seconds > 0 else _DEFAULT_TIMEOUT_SECONDS


@contextmanager
def limit_hub_timeouts() -> Iterator[None]:
    """Replace invalid Hub timeouts with valid ones inside the block, and restore them afterwards.

    Import `huggingface_hub`, and libraries that import it such as `datasets`, inside the block: it parses the
    environment variables on import, and raises ValueError if one is not an integer.
    """
    with ExitStack() as restore:
        for name in _TIMEOUT_NAMES:
            if (value := os.environ.get(name)) is not None:
                restore.callback(os.environ.__setitem__, name, value)
                os.environ[name] = str(_normalize_timeout(value))

        from huggingface_hub import constants

        # The calling program may have imported the library earlier, with the original values.
        for name in _TIMEOUT_NAMES:
            seconds = getattr(constants, name)
            restore.callback(setattr, constants, name, seconds)
            setattr(constants, name, _normalize_timeout(seconds))
        yield
