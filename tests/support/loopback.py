"""An HTTP server on the loopback interface, with scripted responses for fault injection."""

import json
import re
import ssl
import threading
import time
from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from email.message import Message
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, unquote, urlsplit

from cryptography import x509
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.hashes import SHA256
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat


@dataclass
class RecordedRequest:
    method: str
    target: str
    headers: Message
    body: bytes
    time: float

    @property
    def path(self):
        return unquote(urlsplit(self.target).path)

    @property
    def query(self):
        return dict(parse_qsl(urlsplit(self.target).query))

    @property
    def json(self):
        return json.loads(self.body)


@dataclass
class Response:
    body: object = b""  # bytes; a str is sent as HTML, and any other value as JSON
    status: int = 200
    headers: dict = field(default_factory=dict)
    truncate_at: int | None = None  # close the connection after this many bytes of the body
    before_disconnect: object = None  # called between the truncated body and the disconnect


def make_redirect(location, status=302):
    return Response(status=status, headers={"Location": location})


def make_rate_limit_response(seconds=0):
    return Response(status=429, headers={"Retry-After": str(seconds)})


NOT_FOUND = Response("<html><body>Not found</body></html>", 404)
ERROR_PAGE = Response("<!DOCTYPE html><html><body>Please log in.</body></html>")
DROP = Response(status=0)  # closes the connection without a response


class LoopbackServer(ThreadingHTTPServer):
    """Serves `pages` by path, and appends each request to `log`. A mock service overrides `respond`."""

    def __init__(self, host="127.0.0.1"):
        super().__init__((host, 0), _Handler)
        self.url = f"http://{host}:{self.server_port}"
        self.pages = {}
        self.log = []
        self._scripted_responses = defaultdict(list)
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def enable_tls(self, directory):
        """Serve HTTPS as `localhost`, and return the path of the self-signed certificate in `directory`."""
        key = ec.generate_private_key(ec.SECP256R1())
        name = x509.Name.from_rfc4514_string("CN=localhost")
        now, day = datetime.now(UTC), timedelta(days=1)
        builder = x509.CertificateBuilder(name, name, key.public_key(), 1, now - day, now + day)
        builder = builder.add_extension(x509.SubjectAlternativeName([x509.DNSName("localhost")]), critical=False)
        path = directory / "localhost.pem"
        path.write_bytes(
            builder.sign(key, SHA256()).public_bytes(Encoding.PEM)
            + key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption())
        )
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(path)
        self.socket = context.wrap_socket(self.socket, server_side=True)
        self.url = f"https://localhost:{self.server_port}"
        return path

    def respond(self, request):
        return self.pages.get(request.target, self.pages.get(request.path, NOT_FOUND))

    def script(self, substring, *responses):
        """Queue `responses` for the next requests whose URL has `substring`. A callable receives the request."""
        self._scripted_responses[substring] += responses

    def find_requests(self, substring):
        return [request for request in self.log if substring in request.target]

    def dispatch_request(self, request):
        self.log.append(request)
        queues = self._scripted_responses.items()
        queue = next((queue for substring, queue in queues if queue and substring in request.target), None)
        response = queue.pop(0) if queue else self.respond
        response = response(request) if callable(response) else response
        return response if isinstance(response, Response) else Response(response)


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle(self):
        with suppress(ConnectionError, ssl.SSLError):  # some clients are killed
            super().handle()

    def do_GET(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        target = re.sub(r"^http://[^/]+", "", self.path)  # a client sends an absolute URL to a proxy
        response = self.server.dispatch_request(
            RecordedRequest(self.command, target, self.headers, body, time.monotonic())
        )
        if not response.status:
            self.close_connection = True
            return
        if isinstance(response.body, bytes):
            content, media_type = response.body, "application/octet-stream"
        elif isinstance(response.body, str):
            content, media_type = response.body.encode(), "text/html; charset=utf-8"
        else:
            content, media_type = json.dumps(response.body).encode(), "application/json"
        self.send_response(response.status)
        for name, value in {"Content-Type": media_type, "Content-Length": len(content), **response.headers}.items():
            self.send_header(name, str(value))
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(content[: response.truncate_at])
        if response.truncate_at is not None:
            if response.before_disconnect:
                response.before_disconnect()
            self.close_connection = True

    do_POST = do_PUT = do_HEAD = do_GET

    def log_message(self, *_):
        pass


def make_range_response(content, request, etag='"v1"', **options):
    """Return `content`, or the part of it that the Range and If-Range headers of `request` select."""
    headers = {"ETag": etag, "Content-Type": "application/zip"}
    if "Range" not in request.headers or request.headers.get("If-Range", etag) != etag:
        return Response(content, headers=headers, **options)
    start = int(request.headers["Range"].removeprefix("bytes=").partition("-")[0])
    headers["Content-Range"] = f"bytes {start}-{len(content) - 1}/{len(content)}"
    return Response(content[start:], 206, headers, **options)
