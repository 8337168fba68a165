"""Interpretation of a table's column names: languages, source and target roles, and PAIR_COLUMNS."""

import re
from collections.abc import Sequence
from itertools import product

from corpuskit.corpus.schema import PAIR_COLUMNS
from corpuskit.errors import InvalidFileError
from corpuskit.inputs.readers.base import ColumnNames
from corpuskit.text.language_codes import LanguagePair, find_language_code, is_same_language

type SideIndexes = tuple[int, int]  # of the source column and the target column

TRANSLATION_FIELD = "translation"  # the Hugging Face convention: an object with one key per language
SIDE_NAMES = (frozenset({"source", "src"}), frozenset({"target", "tgt", "trg"}))
_OTHER_ROLE_NAMES = (
    frozenset({"input", "original", "text", "sentence"}),
    frozenset({"output", "translation", "translated"}),
)
_MAX_NAME_LENGTH = 100  # a candidate header row can contain arbitrarily long text
_MAX_CANDIDATES = 4  # per side and kind of name
_METADATA_COLUMNS = [name for name in PAIR_COLUMNS if name not in ("source", "target")] + ["split"]
# Affixes around a language name, as in `text_en`, `English sentence`, `translation.vi` and `eng_Latn`.
_LANGUAGE_AFFIX = re.compile(
    r"^(?:translation|text|sentence|sent|segment|source|target|src|tgt)[\W_]+"
    r"|[\W_]+(?:translation|text|sentences?|sent|segment|latn|cyrl|arab|deva)$"
)
# Affixes around a role name, as in `source_text`, `sourceText` and `sentence_tgt`.
_ROLE_AFFIX = re.compile(
    r"^(?:text|sentence)[\W_]+(?=\w)|(?<=[^\W_])[\W_]*(?:text|sentences?|sent|segment|string|content)$"
)
_TRAILING_PARENTHESES = re.compile(r"\s*\(([^()]*)\)$")


def resolve_language_name(name: str, langs: LanguagePair) -> str | None:
    """Return the code for `name`. Unlike `find_language_code`, also accept any ISO 639-3 code that is in `langs`."""
    return next((code for code in langs if code.lower() == name.lower()), None) or find_language_code(name)


def find_language_index(codes: Sequence[str | None], language: str, other: str) -> int | None:
    """Return the index of `language` in `codes`, or else of a regional variant of it that is not `other`."""
    return next(iter(_list_language_indexes(codes, language, other)), None)


def match_language_columns(names: Sequence[str], langs: LanguagePair) -> list[SideIndexes]:
    """Return the pairs of columns that are named after `langs`, in order of preference."""
    codes = _parse_language_codes(_normalize_names(names), langs)
    return _combine_candidates(_list_language_indexes(codes, *langs), _list_language_indexes(codes, *langs[::-1]))


def match_role_columns(names: Sequence[str]) -> list[SideIndexes]:
    """Return the pairs of columns with names such as `source` and `target`, in order of preference."""
    roles = [_ROLE_AFFIX.sub("", _TRAILING_PARENTHESES.sub("", name)) for name in _normalize_names(names)]
    return _combine_candidates(
        *(
            [index for role_names in side for index, role in enumerate(roles) if role in role_names]
            for side in zip(SIDE_NAMES, _OTHER_ROLE_NAMES, strict=True)
        )
    )


def match_requested_columns(names: Sequence[str], requested: ColumnNames) -> SideIndexes | None:
    """Resolve each of `requested` as a 1-based number, or as one of `names`, preferring the same letter case."""
    exact_names, normalized_names = [name.strip() for name in names], _normalize_names(names)
    indexes = []
    for name, normalized_name in zip(requested, _normalize_names(requested), strict=True):
        if normalized_name.isdecimal() and 1 <= int(normalized_name) <= len(names):
            indexes.append(int(normalized_name) - 1)
        elif normalized_name in normalized_names:
            indexes.append(exact_names.index(name) if name in exact_names else normalized_names.index(normalized_name))
    return (indexes[0], indexes[1]) if len(set(indexes)) == 2 else None


def map_pair_columns(names: Sequence[str], sides: SideIndexes) -> dict[str, int]:
    """Map `source` and `target` to `sides`, and the other PAIR_COLUMNS to their indexes in `names`."""
    names = _normalize_names(names)
    columns = {name: names.index(name) for name in _METADATA_COLUMNS if name in names}
    columns = {name: index for name, index in columns.items() if index not in sides}
    if "target_document" in columns and "reason" in names:
        raise InvalidFileError("a table of pairs that an earlier run rejected", "not_bitext")
    if "document" not in columns:
        columns.pop("position", None)  # not written by corpuskit, so the row number is used
    if sides[0] > sides[1] and {"document", "target_document"} <= set(columns):  # opposite to the stored direction
        columns["document"], columns["target_document"] = columns["target_document"], columns["document"]
    return {"source": sides[0], "target": sides[1]} | columns


def is_other_language_header(cells: Sequence[str], langs: LanguagePair) -> bool:
    """Return whether `cells` is the header of a pair other than `langs`. The words ("It", "Es") are not a header."""
    codes = _parse_language_codes(_normalize_names(cells), langs)
    cells_by_code = {code: cell for code, cell in zip(codes, cells, strict=True) if code}
    return len(cells_by_code) > 1 and (
        any(code in langs for code in cells_by_code) or all(map(str.islower, cells_by_code.values()))
    )


def _normalize_names(names: Sequence[str]) -> list[str]:
    return [name.strip()[:_MAX_NAME_LENGTH].lower() for name in names]


def _list_language_indexes(codes: Sequence[str | None], language: str, other: str) -> list[int]:
    indexes = [i for i, code in enumerate(codes) if code and code != other and is_same_language(code, language)]
    return sorted(indexes, key=lambda index: codes[index] != language)


def _combine_candidates(sources: list[int], targets: list[int]) -> list[SideIndexes]:
    return [sides for sides in product(sources[:_MAX_CANDIDATES], targets[:_MAX_CANDIDATES]) if sides[0] != sides[1]]


def _parse_language_codes(names: Sequence[str], langs: LanguagePair) -> list[str | None]:
    codes = []
    for name in names:
        bare_name = _TRAILING_PARENTHESES.sub("", name)
        if bare_name != name and any(bare_name in role_names for role_names in SIDE_NAMES + _OTHER_ROLE_NAMES):
            bare_name = name.removeprefix(bare_name).strip("( )")  # "Source (English)"
        codes.append(resolve_language_name(_LANGUAGE_AFFIX.sub("", bare_name), langs))
    # `id` and `no` are also Indonesian and Norwegian: beside two other languages they are row identifiers.
    for index, name in enumerate(names):
        if name in ("id", "no") and (codes[index] not in langs or codes.count(codes[index]) > 1):
            codes[index] = None
    return codes
