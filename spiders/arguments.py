"""Parsing of spider arguments, which `scrapy crawl -a` passes as strings."""

from collections.abc import Sequence

from corpuskit.errors import CorpuskitError


def decode_argument(text: str) -> str:
    """Undo the surrogate escapes with which Python represents non-ASCII arguments in an ASCII locale."""
    return text.encode("utf-8", "surrogateescape").decode("utf-8", "replace").strip()


def parse_list(value: Sequence[object] | str) -> list[str]:
    """Return the items of `value` as strings. A string is split at `|`."""
    return [decode_argument(str(item)) for item in (value.split("|") if isinstance(value, str) else value)]


def parse_flag(value: bool | str) -> bool:
    return str(value).lower() in ("1", "true", "yes")


def parse_number[T: (int, float)](name: str, value: float | str, number_type: type[T], minimum: int) -> T:
    """Convert the argument `name` to `number_type`. Raise CorpuskitError unless it is finite and at least `minimum`."""
    try:
        if minimum <= (number := number_type(value)) < float("inf"):
            return number
    except ValueError, OverflowError:
        pass
    raise CorpuskitError(f"{name} must be a number of at least {minimum}, not {value!r}")
