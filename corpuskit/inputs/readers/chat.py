"""Records of the chat format, as `export` writes them with its default prompt."""

import re
from collections.abc import Iterable, Iterator
from typing import Any

from corpuskit.corpus.chat import DEFAULT_PROMPT, get_language_name
from corpuskit.errors import InvalidFileError
from corpuskit.inputs.readers.base import BATCH_ROWS
from corpuskit.text.language_codes import LanguagePair

_USER_MESSAGE = re.compile(
    DEFAULT_PROMPT.format(source_language="(.{1,80}?)", target_language="(.{1,80}?)", text="((?s:.*))")
)


def convert_chat_records(records: Iterable[Any], langs: LanguagePair) -> Iterator[Any]:
    """Replace each chat record with `{language: text}`, or with `{}` if it is not a translation between `langs`.

    Other records are unchanged. Raise InvalidFileError if the first BATCH_ROWS chat records have no such translation.
    """
    names = [get_language_name(code) for code in langs]
    skipped_count, has_pairs = 0, False
    for record in records:
        if isinstance(record, dict) and len(record) == 1 and isinstance(record.get("messages"), list):
            record = _convert_record(record, langs, names)
            skipped_count += not record
            has_pairs = has_pairs or bool(record)
            if skipped_count == BATCH_ROWS and not has_pairs:
                break
        yield record
    if skipped_count and not has_pairs:
        raise InvalidFileError(f"chat messages without the default prompt of `export` for {langs}", "not_bitext")


def _convert_record(record: dict[str, Any], langs: LanguagePair, names: list[str]) -> dict[str, str]:
    match record["messages"]:
        case [{"role": "user", "content": str(request)}, {"role": "assistant", "content": str(translation)}]:
            if fields := _USER_MESSAGE.fullmatch(request):
                for step in (1, -1):
                    if all(map(_is_same_language_name, fields.group(1, 2), names[::step], strict=True)):
                        return dict(zip(langs[::step], (fields[3], translation), strict=True))
    return {}


def _is_same_language_name(name: str, other: str) -> bool:
    """A name without a region matches every region, as in `is_same_language`."""
    return name == other or name.startswith(f"{other} (") or other.startswith(f"{name} (")
