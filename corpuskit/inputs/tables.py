"""Selection of a table's header row and of its source and target columns, for all tabular formats."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import permutations

from corpuskit.errors import InvalidFileError
from corpuskit.inputs.column_content import (
    MIN_SAMPLE_ROWS,
    Cells,
    compute_non_sentence_fraction,
    contains_file_names,
    correlate_lengths,
    identify_column_sides,
    is_metadata,
    is_repetitive,
)
from corpuskit.inputs.columns import (
    SideIndexes,
    is_other_language_header,
    map_pair_columns,
    match_language_columns,
    match_requested_columns,
    match_role_columns,
)
from corpuskit.inputs.readers.base import ColumnNames
from corpuskit.text.language_codes import LanguagePair

type Row = Sequence[str]

SAMPLE_ROWS = 200
MAX_COLUMNS = 1000  # further columns are ignored
MIN_MODAL_FRACTION = 0.6  # of the sampled rows that must have the modal column count
_MAX_TITLE_ROWS = 20
_MAX_TEXT_COLUMNS = 30
_CORRELATION_MARGIN = 0.3
_COLUMNS_ADVICE = "select two with --columns SOURCE,TARGET"


@dataclass(frozen=True)
class TableLayout:
    header_rows: int  # the header and any title rows above it
    width: int
    columns: dict[str, int]  # cell index by PAIR_COLUMNS name
    side_names: ColumnNames  # as --columns accepts them


def infer_table_layout(rows: Sequence[Row], langs: LanguagePair, requested: ColumnNames | None) -> TableLayout:
    """Locate the header, if any, in `rows`, the first rows of a table, and select the columns."""
    header_index = find_header_index(rows, langs, requested)
    if header_index is not None:
        names = rows[header_index]
        columns = select_columns(names, rows[header_index + 1 :], langs, requested)
        side_names = names[columns["source"]].strip(), names[columns["target"]].strip()
        return TableLayout(header_index + 1, len(names), columns, side_names)
    width, fraction = find_modal_width(rows)
    if fraction < MIN_MODAL_FRACTION:
        raise InvalidFileError(
            f"not a table: fewer than {MIN_MODAL_FRACTION:.0%} of the sampled rows have the same column count "
            "(minimum 2)",
            "not_bitext",
        )
    columns = select_unnamed_columns([row for row in rows if len(row) == width], langs, requested)
    return TableLayout(0, width, columns, (str(columns["source"] + 1), str(columns["target"] + 1)))


def find_header_index(rows: Sequence[Row], langs: LanguagePair, requested: ColumnNames | None) -> int | None:
    """Return the index of the row that names the sides. Raise InvalidFileError for a header of other languages."""
    has_requested_names = requested is not None and not all(name.strip().isdecimal() for name in requested)
    has_earlier_data = False
    for index, full_row in enumerate(rows[:_MAX_TITLE_ROWS]):
        row = full_row[:MAX_COLUMNS]
        if requested and has_requested_names and match_requested_columns(row, requested):
            return index
        if match_language_columns(row, langs):
            # Without a header, columns of language codes also match, but they do so in each row.
            next_rows = rows[index + 1 : index + 3]
            is_data = next_rows and all(match_language_columns(other[:MAX_COLUMNS], langs) for other in next_rows)
            return None if is_data else index
        if match_role_columns(row):
            return index
        # After a row of data, cells such as ("it", "es") are words.
        if not has_earlier_data and is_other_language_header(row, langs):
            if requested:
                return index
            raise _make_missing_columns_error(row, langs)
        if sum(bool(cell.strip()) for cell in row) > 1:
            if index >= 5:
                break
            has_earlier_data = True
    return None


def find_modal_width(rows: Sequence[Row]) -> tuple[int, float]:
    """Return the modal column count above 1 of the non-blank `rows`, and the fraction of them that have it."""
    widths = [len(row) for row in rows if any(cell.strip() for cell in row)]
    counts = Counter(width for width in widths if width > 1)
    width, count = counts.most_common(1)[0] if counts else (0, 0)
    return width, count / max(len(widths), 1)


def select_columns(
    names: Row, rows: Sequence[Row], langs: LanguagePair, requested: ColumnNames | None
) -> dict[str, int]:
    """Map PAIR_COLUMNS to indexes in `names`. The content of `rows` must confirm an automatic selection."""
    names = names[:MAX_COLUMNS]
    if requested:
        return map_pair_columns(names, _require_columns(names, requested))
    language_candidates = match_language_columns(names, langs)
    candidates = language_candidates + match_role_columns(names)
    if not candidates:
        raise _make_missing_columns_error(names, langs)
    cells = _sample_columns(rows, len(names))
    if len(cells[0]) < MIN_SAMPLE_ROWS:
        # Too few rows for statistics, but language codes and identifiers are still recognizable.
        sides = min(candidates, key=lambda pair: any(compute_non_sentence_fraction(cells[i]) == 1 for i in pair))
    elif correlations := {
        pair: correlate_lengths(cells[pair[0]], cells[pair[1]]) for pair in candidates if _is_text_pair(cells, pair)
    }:
        # The preferred names lose only to a pair whose lengths correlate much better.
        threshold = max(correlations.values()) - _CORRELATION_MARGIN
        sides = next(pair for pair, correlation in correlations.items() if correlation >= threshold)
    elif content_sides := _select_by_content(cells, _list_text_columns(cells), langs):
        sides = content_sides
    elif language_candidates:
        sides = language_candidates[0]  # such names are explicit, and the filters reject the rows that are not text
    else:
        raise _make_metadata_error(names, cells, candidates[0])
    return map_pair_columns(names, sides)


def select_unnamed_columns(rows: Sequence[Row], langs: LanguagePair, requested: ColumnNames | None) -> dict[str, int]:
    """Map PAIR_COLUMNS to cell indexes for `rows`, which have no header."""
    numbers = [str(number) for number in range(1, min(max(map(len, rows)), MAX_COLUMNS) + 1)]
    if requested:
        return map_pair_columns(numbers, _require_columns(numbers, requested))
    cells = _sample_columns(rows, len(numbers))
    if len(numbers) == 2:
        fractions = sorted(map(compute_non_sentence_fraction, cells))
        if len(cells[0]) >= MIN_SAMPLE_ROWS and fractions[0] < 0.1 and fractions[1] > 0.8:
            raise _make_metadata_error(numbers, cells, (0, 1))
        return map_pair_columns(numbers, (0, 1))
    if len(numbers) == 3 and contains_file_names(cells[2]) and compute_non_sentence_fraction(cells[0]) < 1:
        return {"source": 0, "target": 1, "document": 2, "target_document": 2}  # as `corpuskit align` writes
    indexes = _list_text_columns(cells)
    sides = (indexes[0], indexes[1]) if len(indexes) == 2 else _select_by_content(cells, indexes, langs)
    if sides is None:
        raise InvalidFileError(
            f"has {len(indexes)} columns of text and no header: name two of them {langs.source} and {langs.target} "
            f"in a first row, or {_COLUMNS_ADVICE}",
            "not_bitext",
        )
    return map_pair_columns(numbers, sides)


def _sample_columns(rows: Sequence[Row], width: int) -> list[Cells]:
    """Return `width` columns of stripped cells from at most SAMPLE_ROWS evenly spaced non-blank `rows`."""
    sample = [row for row in rows[:: len(rows) // SAMPLE_ROWS + 1] if any(cell.strip() for cell in row)]
    return [[row[index].strip() if index < len(row) else "" for row in sample] for index in range(width)]


def _is_text_pair(cells: list[Cells], sides: SideIndexes) -> bool:
    source, target = (cells[index] for index in sides)
    has_text = min(map(compute_non_sentence_fraction, (source, target))) < 1
    return has_text and not is_metadata(source, target) and not is_metadata(target, source)


def _list_text_columns(cells: list[Cells]) -> list[int]:
    """Return the indexes of the columns that contain sentences. Repetitive ones are excluded if two others remain."""
    indexes = [index for index, column in enumerate(cells) if compute_non_sentence_fraction(column) < 0.5]
    del indexes[_MAX_TEXT_COLUMNS:]
    varied = [i for i in indexes if not any(is_repetitive(cells[i], cells[other]) for other in indexes)]
    return varied if len(varied) >= 2 else indexes


def _select_by_content(cells: list[Cells], indexes: list[int], langs: LanguagePair) -> SideIndexes | None:
    """Select two of `indexes` by language identification, then by length correlation. Return None if ambiguous."""
    if len(cells[0]) < MIN_SAMPLE_ROWS or len(indexes) < 2:
        return None
    languages = {index: identify_column_sides(cells[index], langs) for index in indexes}
    correlations = {
        (source, target): correlate_lengths(cells[source], cells[target])
        for source, target in permutations(indexes, 2)
        if languages[source][0] and languages[target][1] and _is_text_pair(cells, (source, target))
    }
    threshold = max(correlations.values(), default=0) - _CORRELATION_MARGIN
    best = [sides for sides, correlation in correlations.items() if correlation >= threshold]
    return best[0] if len(set(map(frozenset, best))) == 1 else None


def _require_columns(names: Row, requested: ColumnNames) -> SideIndexes:
    if (sides := match_requested_columns(names, requested)) is None:
        raise InvalidFileError(
            f"--columns {','.join(requested)} does not match two of its columns: {_format_names(names)}", "not_bitext"
        )
    return sides


def _make_missing_columns_error(names: Row, langs: LanguagePair) -> InvalidFileError:
    return InvalidFileError(
        f"needs columns named {langs.source} and {langs.target}, or source and target; "
        f"it has {_format_names(names)}: {_COLUMNS_ADVICE}",
        "other_language" if is_other_language_header(names, langs) else "not_bitext",
    )


def _make_metadata_error(names: Row, cells: list[Cells], sides: SideIndexes) -> InvalidFileError:
    source, target = sides
    index = target if is_metadata(cells[target], cells[source]) else source
    return InvalidFileError(
        f"column {names[index].strip()} contains metadata or nothing, not sentences; "
        f"it has columns {_format_names(names)}: {_COLUMNS_ADVICE}",
        "not_bitext",
    )


def _format_names(names: Row) -> str:
    return ", ".join(name[:30] for name in names[:12]) or "none"
