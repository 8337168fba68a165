"""The HTTP routes of the review page, and the checks that keep other sites and other users out."""

import secrets
import threading
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, TypedDict

import msgspec
from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.middleware import Middleware
from starlette.middleware.base import BaseHTTPMiddleware, RequestResponseEndpoint
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Mount, Route
from starlette.staticfiles import StaticFiles

from corpuskit.corpus.read import open_corpora
from corpuskit.errors import CorpuskitError
from corpuskit.pipeline.corpus_decisions import apply_decisions
from corpuskit.review.decisions_file import Change, ConflictError
from corpuskit.review.pair_table import Query
from corpuskit.review.session import PageRequest, PairsRequest, ReviewSession

_STATIC_DIRECTORY = Path(__file__).with_name("static")
_MAX_REQUEST_BYTES = 32 << 20
_RESPONSE_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; img-src 'self'; "
        "base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'"
    ),
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    "Cache-Control": "no-store",
}
# By the last segment of `POST /api/CORPUS/NAME`: the method, and the type of the JSON body.
_SESSION_ROUTES: dict[str, tuple[Callable[[ReviewSession, Any], Any], Any]] = {
    "summary": (ReviewSession.get_summary, None),
    "page": (ReviewSession.get_page, PageRequest),
    "pairs": (ReviewSession.get_pairs, PairsRequest),
    "details": (ReviewSession.get_details, PairsRequest),
    "words": (ReviewSession.mark_words, tuple[str, str]),
    "threshold": (ReviewSession.get_threshold, str),
    "audit": (ReviewSession.get_audit, None),
    "decide": (ReviewSession.write_changes, list[Change]),
    "record-threshold": (ReviewSession.record_threshold, Query),
}


class DatasetView(TypedDict):
    name: str
    corpora: list[str]


class ReviewApplication:
    def __init__(self, directory: Path, eval_names: Sequence[str | Path]) -> None:
        self.secret = secrets.token_urlsafe(32)
        self.sessions = {str(corpus.langs): ReviewSession(corpus.directory) for corpus in open_corpora(directory)}
        self._directory, self._eval_names = directory, eval_names
        self._apply_lock = threading.Lock()
        self.asgi = Starlette(
            routes=[
                Route("/api/dataset", self._get_dataset, methods=["POST"]),
                Route("/api/apply", self._apply_decisions, methods=["POST"]),
                Route("/api/{corpus}/{name}", self._call_session, methods=["POST"]),
                Mount("/", StaticFiles(directory=_STATIC_DIRECTORY, html=True)),
            ],
            middleware=[Middleware(BaseHTTPMiddleware, dispatch=self._guard_request)],
        )

    async def _guard_request(self, request: Request, call_next: RequestResponseEndpoint) -> Response:
        try:
            response = self._check_request(request) or await call_next(request)
        except (CorpuskitError, msgspec.MsgspecError, UnicodeError) as error:
            response = _create_error(409 if isinstance(error, ConflictError) else 400, str(error))
        except OSError as error:
            response = _create_error(500, f"{error.filename or self._directory}: {error.strerror}")
        response.headers.update(_RESPONSE_HEADERS)
        return response

    def _check_request(self, request: Request) -> Response | None:
        """Return the refusal, if any. The secret is a header, since a cookie would go to every port of this host."""
        host = request.headers.get("host", "")
        # Any other name could be a site's own, rebound to this address. The port may differ behind an SSH tunnel.
        if host.partition(":")[0] not in ("127.0.0.1", "localhost"):
            return _create_error(403, "the Host header must be 127.0.0.1 or localhost")
        if request.headers.get("origin", f"http://{host}") != f"http://{host}":
            return _create_error(403, "requests from another origin are refused")
        if request.method in ("GET", "HEAD"):  # only the static files, which contain nothing of the corpus
            return None
        if not secrets.compare_digest(
            request.headers.get("authorization", "").encode(), f"Bearer {self.secret}".encode()
        ):
            return _create_error(403, "the secret is missing or outdated: open the URL that `corpuskit review` printed")
        if int(request.headers.get("content-length", 0)) > _MAX_REQUEST_BYTES:
            return _create_error(413, f"the request exceeds {_MAX_REQUEST_BYTES:,} bytes")
        return None

    def _get_dataset(self, _: Request) -> Response:
        return _create_response(DatasetView(name=self._directory.name, corpora=list(self.sessions)))

    def _apply_decisions(self, _: Request) -> Response:
        """Other requests are served meanwhile. A decision that comes too late stays in the file, as pending."""
        with self._apply_lock:
            apply_decisions(self._directory, eval=self._eval_names)
        return _create_response(None)

    async def _call_session(self, request: Request) -> Response:
        session, name = self.sessions.get(request.path_params["corpus"]), request.path_params["name"]
        if session is None or name not in _SESSION_ROUTES:
            return _create_error(404, "unknown corpus or request")
        method, body_type = _SESSION_ROUTES[name]
        body = msgspec.json.decode(await request.body() or b"null", type=body_type)
        return _create_response(await run_in_threadpool(method, session, body))


def _create_response(content: Any, status: int = 200) -> Response:
    return Response(msgspec.json.encode(content), status, media_type="application/json")


def _create_error(status: int, message: str) -> Response:
    return _create_response({"error": message}, status)
