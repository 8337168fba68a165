"""Reading TOML, and validating user-supplied values against typed records with one-line error messages."""

import os
import tomllib
from collections.abc import Collection, Iterable, Mapping
from difflib import get_close_matches
from pathlib import Path
from typing import Any, get_type_hints

import msgspec
import numpy as np

from corpuskit.errors import CorpuskitError
from corpuskit.text.decoding import decode_text


def read_toml(path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(decode_text(path.read_bytes()))
    except (ValueError, RecursionError) as error:
        raise CorpuskitError(f"{path} is not valid TOML: {error}") from error


def validate_names(kind: str, names: Iterable[str], valid_names: Collection[str]) -> None:
    """Raise CorpuskitError, with the closest valid name as a hint, if one of `names` is not in `valid_names`."""
    for name in names:
        if name not in valid_names:
            matches = get_close_matches(str(name).lower(), valid_names, 1)
            hint = f" Did you mean {matches[0]}?" if matches else ""
            raise CorpuskitError(f"unknown {kind} {name!r}.{hint} Choose from: {', '.join(valid_names)}")


def convert_fields(values: Mapping[str, Any], record_type: type, kind: str, path: Path | None = None) -> dict[str, Any]:
    """Validate and convert `values` as fields of `record_type`. `kind` and the source file `path` go into errors.

    A field is accepted only if it is `Annotated` with a `msgspec.Meta` whose description names the expected type.
    """
    annotations = get_type_hints(record_type, include_extras=True)
    field_types = {name: annotation for name, annotation in annotations.items() if hasattr(annotation, "__metadata__")}
    location = f" in {path}" if path else ""
    validate_names(f"{kind}{location}:", values, field_types)
    converted = {}
    for name, value in values.items():
        try:
            converted[name] = msgspec.convert(_to_plain_value(value), field_types[name])
        except msgspec.ValidationError as error:
            expected = field_types[name].__metadata__[-1].description
            raise CorpuskitError(f"{name}{location} must be {expected}, not {value!r}") from error
    return converted


def _to_plain_value(value: Any) -> Any:
    """Replace the paths, NumPy scalars and collections that a Python caller may pass with TOML's types."""
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if isinstance(value, np.generic):
        return value.item()
    if isinstance(value, Mapping):
        return {key: _to_plain_value(item) for key, item in value.items()}
    if isinstance(value, Iterable) and not isinstance(value, str | bytes):
        return list(map(_to_plain_value, value))
    return value
