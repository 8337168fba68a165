"""The provenance columns of a pair: `document`, `target_document`, `origin` and `license`."""

import hashlib
import re
from collections import Counter
from collections.abc import Mapping

import polars as pl

from corpuskit.corpus.schema import UNKNOWN
from corpuskit.corpus.secret_keys import SECRET_KEY_PATTERN

_URL_HOST = r"^(?:[a-zA-Z][\w+.-]*:)?//(?:[^/?#]*@)?(\[[^\]]+\]|[^/?#:]+)"
# POSIX and UNC paths, a Windows drive, a home directory, or a file URL.
_PATH_ROOT = r"(?:[/\\]|[A-Za-z]:[/\\]|~[\w.-]*[/\\]|(?i:file):[/\\])"
_ABSOLUTE_PATH = re.compile(rf"\s*{_PATH_ROOT}")
_EMBEDDED_PATH = re.compile(rf"""(?<=[\s("'=]){_PATH_ROOT}[^\s"')]*[/\\][^\s"')]+""")
_HOME_DIRECTORY = re.compile(r"(?i)[/\\](?:home|users)$")
_URL = re.compile(r"(?<![\w+.-])[a-zA-Z][\w+.-]*://\S+")
_HOST_URL = re.compile(r"(?:[\w.-]+:[^\s@]+@[\w.-]+/|[\w-]+(?:\.[\w-]+)+/\S*\?[\w-]+=)")  # without a scheme
_SCHEMELESS_URL = re.compile(r"(?<!\S)(?=\S*\?[\w-]+=|[\w.-]+:\S+@\w)\S+")
# A password may contain an unescaped / ? or #. Digits after the colon are a port, and a later @ is then in the path.
_USER_INFO = re.compile(r"^((?:[\w+.-]+:)?//)?(?:[^/?#]*@|[^/?#:\[]+:(?!//|\d+[/?#])[^@]*@)")
_PATH_PARAMETER = re.compile(r";\w+=[^/]*")  # such as ;jsessionid=
_SECRET_KEY = re.compile(rf"(?<![A-Za-z0-9])(?:{SECRET_KEY_PATTERN})")
# An allowlist, since any parameter can hold a credential: names that identify a page or a file, unless the value is
# a nested URL; a short number, unless its name denotes a secret; and a word without a value.
_SAFE_PARAMETER = re.compile(
    r"(?:id|oldid|curid|title|name|file|filename|path|dir|lang|language|hl|format|p|page|offset|v|t)"
    r"=(?!.*(?:://|%3A%2F%2F|;\w+=)).*"
    r"|(?![^=]*(?:pass|pw|pin|otp|key|token|secret|auth|sig|code|sess|sid))[\w.-]+=\d{1,8}"
    r"|(?-i:[A-Za-z]?[a-z_-]{0,24}\d{0,6})",
    re.IGNORECASE,
)
_PASSWORD_PARAMETER = re.compile(r"[^=]*(?:pass|pw|pin|secret)", re.IGNORECASE)
# Matches every value that sanitizing changes, so that Python sees few others.
_CANDIDATE = rf"""[?;@#]|(?:^|[\s("'=]){_PATH_ROOT}|{SECRET_KEY_PATTERN}"""


def sanitize_origin(origin: str) -> str:
    """Remove credentials from the URLs in `origin`, and reduce absolute paths to their file names. Idempotent."""
    if _ABSOLUTE_PATH.match(origin):
        origin = _split_path(origin)[1]
    origin = _EMBEDDED_PATH.sub(lambda match: _split_path(match[0])[1], origin)
    for pattern in (_URL, _SCHEMELESS_URL):
        origin = pattern.sub(lambda match: _sanitize_url(match[0])[0], origin)
    return _SECRET_KEY.sub("REDACTED", origin)


def sanitize_provenance(pairs: pl.DataFrame) -> pl.DataFrame:
    """Sanitize whichever of `origin`, `document` and `target_document` are columns of `pairs`. Idempotent.

    A value's replacement depends on that value alone, so it is the same in every batch. Distinct documents stay
    distinct: a hash replaces the directory of an absolute path, or the parameters removed from a URL.
    """
    sanitizers = {"origin": sanitize_origin, "document": _sanitize_document, "target_document": _sanitize_document}
    for name, sanitize in sanitizers.items():
        if pairs.schema.get(name) == pl.String:
            values = pairs[name].unique()
            candidates = values.filter(values.str.contains(_CANDIDATE))
            if replacements := {old: new for old in candidates if (new := sanitize(old)) != old}:
                pairs = pairs.with_columns(pl.col(name).replace(replacements))
    return pairs


def fill_provenance(pairs: pl.DataFrame, labels: Mapping[str, str]) -> pl.DataFrame:
    """Replace `unknown` in each column that `labels` names, also as one term of a conjunction of licenses."""
    for name, label in labels.items():
        column = pairs[name].fill_null(UNKNOWN)
        values = column.unique()
        replacements = {
            value: " AND ".join(dict.fromkeys(label if term == UNKNOWN else term for term in value.split(" AND ")))
            for value in values.filter(values.str.contains(UNKNOWN, literal=True))
        }
        pairs = pairs.with_columns(column.replace(replacements))
    return pairs


def count_sources(pairs: pl.DataFrame) -> Counter[tuple[str, str]]:
    """Count `pairs` by the lowercase host of `origin` and by `license`. An origin that is not a URL is its own host."""
    origin = pl.col("origin").fill_null(UNKNOWN)
    host = pl.coalesce(origin.str.extract(_URL_HOST).str.strip_chars("[]").str.to_lowercase(), origin)
    counts = pairs.group_by("origin", "license").len()  # first, so that the regex runs once per distinct origin
    counts = counts.group_by(host, pl.col("license").fill_null(UNKNOWN)).agg(pl.col("len").sum())
    return Counter({(host_name, license_name): count for host_name, license_name, count in counts.iter_rows()})


def _sanitize_document(document: str) -> str:
    if _ABSOLUTE_PATH.match(document):
        directory, name = _split_path(document)
        return f"{_hash_text(directory)}/{name}"
    if not (_URL.match(document) or _HOST_URL.match(document)):
        return _EMBEDDED_PATH.sub(lambda match: _sanitize_document(match[0]), document)
    url, removed_parameters = _sanitize_url(document)
    # The hash of a password could be brute-forced.
    identifying = [parameter for parameter in removed_parameters if not _PASSWORD_PARAMETER.match(parameter)]
    url = _SECRET_KEY.sub(lambda match: _hash_text(match[0]), url)
    return f"{url}{'&' if '#' in url else '#'}id={_hash_text('&'.join(identifying))}" if identifying else url


def _sanitize_url(url: str) -> tuple[str, list[str]]:
    """Return `url` without its user info and unsafe path, query and fragment parameters, and those parameters."""
    url, _, fragment = _USER_INFO.sub(r"\1", url).partition("#")
    path, _, query = url.partition("?")
    url, removed = _PATH_PARAMETER.sub("", path), _PATH_PARAMETER.findall(path)
    for delimiter, component in (("?", query), ("#", fragment)):
        safe: list[str] = []
        for parameter in filter(None, component.split("&")):
            (safe if _SAFE_PARAMETER.fullmatch(parameter) else removed).append(parameter)
        url += delimiter + "&".join(safe) if safe else ""
    return url, removed


def _split_path(path: str) -> tuple[str, str]:
    """Split a POSIX or Windows path into directory and name. The name of a home directory is a user name: omit it."""
    directory, _, name = path.strip().replace("\\", "/").rstrip("/").rpartition("/")
    if (not directory and name.startswith("~")) or _HOME_DIRECTORY.search(directory) or not name:
        return path, UNKNOWN
    return directory, name


def _hash_text(text: str) -> str:
    return hashlib.blake2b(text.encode(errors="replace"), digest_size=6).hexdigest()
