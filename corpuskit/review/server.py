"""The Python function `open_review`, and the server thread that it starts."""

import os
import socket
import threading
from collections.abc import Iterable
from pathlib import Path
from typing import Self

import uvicorn

from corpuskit.errors import CorpuskitError
from corpuskit.pipeline.corpus_decisions import recover_output
from corpuskit.pipeline.decision_state import get_output_root
from corpuskit.review.application import ReviewApplication

_LOOPBACK = "127.0.0.1"
_MAX_PORT = 65535
_POLL_INTERVAL_SECONDS = 0.2


class ReviewServer:
    """A running review page. Use it as a context manager, or call `close`."""

    url: str  # contains the secret that grants access to the corpus

    def __init__(self, application: ReviewApplication, listener: socket.socket) -> None:
        self.url = f"http://{_LOOPBACK}:{listener.getsockname()[1]}/#{application.secret}"
        config = uvicorn.Config(
            application.asgi, log_config=None, access_log=False, lifespan="off", ws="none", proxy_headers=False
        )
        self._server = uvicorn.Server(config)
        self._thread = threading.Thread(target=self._server.run, args=([listener],), name="review", daemon=True)
        self._thread.start()

    def wait(self) -> None:
        """Block until another thread calls `close`, or until KeyboardInterrupt."""
        while self._thread.is_alive():  # polars installs a SIGINT handler that does not interrupt a blocking call
            self._thread.join(_POLL_INTERVAL_SECONDS)

    def close(self) -> None:
        """Finish the requests in progress, and stop. Every decision is already on disk."""
        self._server.should_exit = True
        self.wait()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def open_review(corpus: str | Path, *, port: int = 0, eval: str | Path | Iterable[str | Path] = ()) -> ReviewServer:
    """Serve the review page of a corpus or dataset on 127.0.0.1, in a background thread.

    Args:
        corpus: A directory that `clean` wrote.
        port: The TCP port. With 0, a free one is chosen.
        eval: As for `apply_decisions`.

    Raises:
        CorpuskitError: `corpus` or its decisions file is invalid, or `port` is unavailable.

    >>> with open_review("corpus") as server:
    ...     print(server.url)
    ...     server.wait()
    """
    if not 0 <= port <= _MAX_PORT:
        raise CorpuskitError(f"port must be from 0 to {_MAX_PORT}, not {port}")
    recover_output(get_output_root(Path(corpus)))
    application = ReviewApplication(Path(corpus).resolve(), [eval] if isinstance(eval, str | Path) else list(eval))
    next(iter(application.sessions.values())).load_table()
    try:
        listener = socket.create_server((_LOOPBACK, port))
    except OSError as error:
        cause = os.strerror(error.errno or 0)
        raise CorpuskitError(f"cannot listen on port {port}: {cause}. Choose another with --port") from error
    return ReviewServer(application, listener)
