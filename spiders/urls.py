"""URL validation, origins, and removal of credentials from URLs."""

import os
import re
from typing import NamedTuple
from urllib.parse import urlsplit, urlunsplit

from corpuskit.errors import CorpuskitError

_DEFAULT_PORTS = {"http": 80, "https": 443}
LANGUAGE_PARAMETER_NAME = r"(?:use|set|ui)?_?lang(?:uage)?(?:_?code)?|locale|culture|hl|lng|lc|l"
# An allowlist, because any query parameter can hold a credential. These identify a page or a file.
_SAFE_PARAMETER = re.compile(
    r"(id|oldid|title|name|file|filename|path|dir|lang|language|format|p|page|page_id|offset)="
    rf"|({LANGUAGE_PARAMETER_NAME})=[a-z]{{2,3}}([-_]\w{{2,4}})?$",
    re.I,
)
# A value of fewer than 10 characters is more likely an id than a token.
_TOKEN_PARAMETER = re.compile(
    r"(\w*token|\w*sess(ion)?(_?id)?|sid|sig|signature|expires?|nonce|policy|x-(amz|goog)-[\w-]+)=.{10}", re.I
)
_LONG_PARAMETER = re.compile(r"[^=]*=.{10}|[^=]{10,}$")
_CREDENTIAL_DELIMITER = re.compile("[?;@#]")
_PATH_PARAMETER = re.compile(r";\w+=[^/]*")  # such as ;jsessionid=


class Origin(NamedTuple):
    """A web origin (RFC 6454): the scope of a credential."""

    scheme: str
    host: str
    port: int


def is_http_url(url: str) -> bool:
    try:
        parts = urlsplit(url)
        return parts.scheme in _DEFAULT_PORTS and bool(parts.hostname) and parts.port != 0
    except ValueError:
        return False


def get_origin(url: str) -> Origin:
    parts = urlsplit(url)
    return Origin(parts.scheme, parts.hostname or "", parts.port or _DEFAULT_PORTS[parts.scheme])


def sanitize_url(url: str) -> str:
    """Return `url` in a form that is safe to log, store and publish: without user info, session ids or tokens."""
    if not _CREDENTIAL_DELIMITER.search(url):
        return url
    parts = urlsplit(url)
    query = "&".join(filter(_SAFE_PARAMETER.match, parts.query.split("&")))
    return urlunsplit((parts.scheme, parts.netloc.rpartition("@")[2], _PATH_PARAMETER.sub("", parts.path), query, ""))


def may_have_token(url: str) -> bool:
    """Return whether `sanitize_url` removes more from `url` than query parameters that are too short to be tokens."""
    base_url, _, query = url.partition("?")
    long_parameters = (parameter for parameter in query.split("&") if _LONG_PARAMETER.match(parameter))
    return sanitize_url(base_url) != base_url or not all(map(_SAFE_PARAMETER.match, long_parameters))


def strip_session_tokens(url: str) -> str:
    """Return `url` without the parameters that are known to change between visits."""
    if not _CREDENTIAL_DELIMITER.search(url):
        return url
    path, _, query = url.partition("?")
    query = "&".join(parameter for parameter in query.split("&") if not _TOKEN_PARAMETER.match(parameter))
    return _PATH_PARAMETER.sub("", path) + (f"?{query}" if query else "")


def get_service_url(name: str, default: str) -> str:
    """Return the value of CORPUSKIT_<NAME>_URL if it is set, else `default`, without a trailing slash."""
    variable = f"CORPUSKIT_{name.upper()}_URL"
    url = os.environ.get(variable, "").strip() or default
    if not is_http_url(url):
        raise CorpuskitError(f"{variable} must be an http or https URL")
    return url.rstrip("/")
