"""The `huggingface_hub` client: process-wide settings, retries, and one-line error messages."""

import logging
import os
import re
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from json import JSONDecodeError

import httpx2
from huggingface_hub import HfApi, constants, get_token, set_client_factory
from huggingface_hub.errors import HfHubHTTPError, OfflineModeIsEnabled
from huggingface_hub.utils import _http, disable_progress_bars

from corpuskit.errors import CorpuskitError

logger = logging.getLogger(__name__)

TIMEOUT_SECONDS = 120
_RETRY_DELAYS_SECONDS = (1, 4, 16)
_MAX_RETRY_DELAY_SECONDS = 300  # the Hub's rate limits have a window of 5 minutes
_TRANSIENT_STATUSES = (408, 429, 500, 502, 503, 504)


@contextmanager
def open_hub_client(repo_id: str) -> Iterator[HfApi]:
    """Yield an authenticated client. Its errors become CorpuskitError, without the token or signed URLs."""
    token = get_token()
    if not token:
        raise CorpuskitError("no Hugging Face token: run `hf auth login`, or set HF_TOKEN to a token with write access")
    try:
        with _override_client_settings():
            yield HfApi(token=token)
    except (OSError, httpx2.HTTPError, RuntimeError, ValueError) as error:
        raise CorpuskitError(" ".join(_format_error(error, repo_id).replace(token, "***").split())) from error


def call_with_retries[T](function: Callable[[], T], retry_function: Callable[[], T] | None = None) -> T:
    """Call `function`, and after a transient error `retry_function` (by default the same), with exponential backoff.

    For the requests that the client does not retry itself, such as a commit.
    """
    for backoff_seconds in _RETRY_DELAYS_SECONDS:
        try:
            return function()
        except httpx2.TransportError:
            cause, delay_seconds = "the connection to the Hub failed", backoff_seconds
        except JSONDecodeError:  # the client parses the card validator's response before it checks the status
            cause, delay_seconds = "the Hub's response is not JSON", backoff_seconds
        except HfHubHTTPError as error:
            if error.response.status_code not in _TRANSIENT_STATUSES:
                raise
            cause = f"the Hub returned HTTP {error.response.status_code}"
            delay_seconds = max(backoff_seconds, _parse_retry_delay(error.response.headers))
        logger.warning("%s; retrying in %d s", cause, delay_seconds)
        time.sleep(delay_seconds)
        function = retry_function or function
    return function()


def _parse_retry_delay(headers: httpx2.Headers) -> int:
    """Return the seconds in `Retry-After`, or in an exhausted `RateLimit: "api";r=0;t=SECONDS`, or 0."""
    match = re.fullmatch(r"(\d+)", headers.get("Retry-After", "")) or re.search(
        r"r=0; ?t=(\d+)", headers.get("RateLimit", "")
    )
    return min(int(match[1]), _MAX_RETRY_DELAY_SECONDS) if match else 0


@contextmanager
def _override_client_settings() -> Iterator[None]:
    """Override the client's global settings, and restore them on exit. The user's environment variables come first."""
    original_factory = _http._GLOBAL_CLIENT_FACTORY  # `set_client_factory` has no public getter

    def create_client() -> httpx2.Client:
        client = original_factory()
        if client.timeout.read is None:  # the default, which blocks forever on a stalled connection
            client.timeout = httpx2.Timeout(TIMEOUT_SECONDS)
        return client

    with ExitStack() as stack:
        stack.callback(set_client_factory, original_factory)
        set_client_factory(create_client)
        if "HF_HUB_DISABLE_XET" not in os.environ:  # Git LFS works with the Hub and with its mirrors
            stack.callback(setattr, constants, "HF_HUB_DISABLE_XET", constants.HF_HUB_DISABLE_XET)
            constants.HF_HUB_DISABLE_XET = True
        if "HF_HUB_VERBOSITY" not in os.environ:  # the client's retry warnings contain signed URLs
            client_logger = logging.getLogger("huggingface_hub")
            stack.callback(client_logger.setLevel, client_logger.level)
            client_logger.setLevel(logging.ERROR)
        if "HF_HUB_DISABLE_PROGRESS_BARS" not in os.environ and not os.isatty(2):
            stack.enter_context(disable_progress_bars())
        yield


def _format_error(error: BaseException, repo_id: str) -> str:
    """Describe the root cause: the client wraps a failed upload in other errors, whose text can have signed URLs."""
    cause: BaseException | None = error
    while cause is not None:
        if isinstance(cause, OfflineModeIsEnabled):
            return "HF_HUB_OFFLINE is set, so the Hub cannot be reached"
        if isinstance(cause, httpx2.TransportError | ConnectionError):
            return "the connection to the Hub failed or was lost: rerun the command to resume"
        if isinstance(cause, JSONDecodeError):
            return "the Hub's response is not JSON: retry later"
        if isinstance(cause, HfHubHTTPError) and cause.response.status_code != 400:
            return _format_http_error(cause.response.status_code, cause.server_message, repo_id)
        cause = cause.__cause__
    return f"the push failed: {re.sub(r'[?][^ ]+', '', str(error))}"


def _format_http_error(status: int, server_message: str | None, repo_id: str) -> str:
    advice = {
        401: "the token is not valid: run `hf auth login`, or correct HF_TOKEN",
        403: f"check that the token has write access to {repo_id}",
        412: f"{repo_id} changed during the push: rerun the command",
    }.get(status, "retry later" if status == 429 or status >= 500 else "")
    message = f"the Hub returned HTTP {status}" + (f" ({server_message[:200]})" if server_message else "")
    return f"{message}: {advice}" if advice else message
