"""Checks for optional dependencies."""

from importlib.util import find_spec

from corpuskit.errors import CorpuskitError


def require_extra(extra: str, *modules: str) -> None:
    """Raise CorpuskitError with the install command of `extra` if a top-level module is missing. Imports nothing."""
    if missing := [module for module in modules if find_spec(module) is None]:
        raise CorpuskitError(
            f"missing {', '.join(missing)}: run pip install '.[{extra}]' in your clone of corpuskit, "
            f"or without a clone pip install 'corpuskit-mt[{extra}]'"
        )
