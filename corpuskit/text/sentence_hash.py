"""Sentence hashes that ignore case, punctuation, spacing and tone-mark placement.

A sentence is normalized to a sequence of 16-bit symbols, which is then hashed. Splits are assigned from the hashes, so
the hash function is implemented here and must be stable across releases.
"""

import unicodedata
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import polars as pl

from corpuskit.jit import jit_compile
from corpuskit.text.characters import CharacterTable, CodePoints, decode_code_points
from corpuskit.text.tones import TONE_MARKS

_BATCH_ROWS = 8192  # keeps a batch's symbols in the CPU cache
_MAX_SYMBOLS = 4  # per character
# The columns of _SYMBOL_TABLE after the symbols: their count, the last one, and when the character has a rule to check.
_SYMBOL_COUNT, _LAST_SYMBOL, _RULE = range(_MAX_SYMBOLS, _MAX_SYMBOLS + 3)
_ALWAYS, _AFTER_MARK = 1, 2
_QUESTION_MARK = ord("?")
_DIGIT_SEPARATOR = ord(".")
_TONE_CODE_POINTS = tuple(map(ord, TONE_MARKS))
_SIGNIFICANT_PUNCTUATION = "%+=?"  # these and currency signs change the meaning, unlike other punctuation
# The modifier apostrophe, the tatweel and two variation selectors, which Unicode classifies as letters or marks.
_IGNORED_CHARACTERS = "\u02bc\u0640\ufe0e\ufe0f"

# Signs that are significant only in context, with group 1 before the sign and group 2 after it. Elsewhere they are
# hyphens, dashes, markup or censoring. Each is hashed as the letter in its replacement, from an unused alphabet.
_MINUS = r"[-−–﹣－]"
_BEFORE_MINUS = r"^\s?|[^0-9]\s|[(\[\x22“«=:,;~$€£¥\u3000-\u9fff\uac00-\ud7a3，：（]"  # 2000 -2008 is a range
_CONTEXTUAL_SIGNS = {
    rf"({_BEFORE_MINUS}){_MINUS}([$€£¥]?[0-9٠-٩۰-۹０-９])": "${1}ⰰ${2}",
    r"((?-u:\b)[A-GJa-g]) ?[#＃♯]([^#0-9]|$)": "${1}ⰱ${2}",
    r"((?-u:\b)[A-G]) ?♭()": "${1}ⰲ",
    r"(^|[^0-9] )\.([0-9])": "${1}ⰳ${2}",
    r"([0-9]) ?[*×] ?([0-9])": "${1}ⰴ${2}",
    r"([0-9A-Za-z])\^([0-9])": "${1}ⰵ${2}",
    r"([^<])< ?([0-9])|((?-u:\b)[A-Za-z]) < (\S)": "${1}${3}ⰶ${2}${4}",
    r"([^>A-Za-z=-])> ?([0-9])|((?-u:\b)[A-Za-z]) > (\S)": "${1}${3}ⰷ${2}${4}",
    r"([0-9]) ?/ ?([0-9])": "${1}ⱀ${2}",
    r"([0-9])([⁰¹²³⁴-⁹])": "${1}ⰵ${2}",
    r"( (?:[A-DO]|AB))[-−]([ .,]|$)": "${1}ⰰ${2}",  # a grade or a blood type
}
_UNAMBIGUOUS_SIGNS = dict(zip("±÷≤≥≈√∞‰", "ⰸⰹⰺⰻⰼⰽⰾⰿ", strict=True))
_MAY_HAVE_SIGN = (
    rf"[#＃♯♭*×^<>{''.join(_UNAMBIGUOUS_SIGNS)}]|(?:^|[^0-9A-Za-z])[-−–﹣－.][$€£¥0-9٠-٩۰-۹０-９]"
    r"|[0-9](?: ?/|[⁰¹²³⁴-⁹])|[A-DO][-−](?:[ .,]|$)"
)


class NormalizedText(NamedTuple):
    """Sentence `i` is `symbols[bounds[i] : bounds[i + 1]]`. A symbol is about as informative as a Latin letter."""

    symbols: np.ndarray  # [symbols], uint16
    bounds: np.ndarray  # [sentences + 1]
    hashes: np.ndarray  # [sentences], uint64: of the symbols only
    is_question: np.ndarray  # [sentences]


def hash_sentences(text: pl.Series, decoded: CodePoints | None = None) -> pl.Series:
    """Return a UInt64 hash per row that ignores case, punctuation, spacing, Unicode form and tone-mark placement.

    Diacritics are significant, as are a final question mark and a separator between digits (3.5 is not 35), and
    mathematical signs (-5 is not 5, and C# is not C). `normalize_for_matching` ignores the signs, since tokenizers
    separate them from their context.

    `decoded` is `decode_code_points(text)`, if the caller has it.
    """
    text = text.cast(pl.String).fill_null("")
    hashes = _hash_rows(decoded or decode_code_points(text))
    if len(rows := text.str.contains(_MAY_HAVE_SIGN).arg_true()):
        hashes[rows.to_numpy()] = _hash_rows(decode_code_points(_replace_signs_with_letters(text.gather(rows))))
    return pl.Series(text.name, hashes)


def _hash_rows(text: CodePoints) -> np.ndarray:
    hashes = np.empty(len(text.offsets) - 1, np.uint64)
    for start in range(0, len(hashes), _BATCH_ROWS):
        batch = _normalize_code_points(text._replace(offsets=text.offsets[start : start + _BATCH_ROWS + 1]))
        hashes[start : start + _BATCH_ROWS] = batch.hashes ^ batch.is_question
    return hashes


def normalize_batches(text: pl.Series) -> Iterator[NormalizedText]:
    """Yield `normalize_for_matching` of consecutive slices of `text`."""
    for start in range(0, len(text), _BATCH_ROWS):
        yield normalize_for_matching(text.slice(start, _BATCH_ROWS))


def normalize_for_matching(text: pl.Series) -> NormalizedText:
    """Convert the rows of `text` to symbol sequences. A null is treated as an empty string."""
    return _normalize_code_points(decode_code_points(text.cast(pl.String).fill_null("")))


def _normalize_code_points(text: CodePoints) -> NormalizedText:
    # A digit yields one more symbol for the separator before it.
    symbols = np.empty((_MAX_SYMBOLS + 1) * int(text.offsets[-1] - text.offsets[0] + 2), np.uint16)
    row_count = len(text.offsets) - 1
    result = NormalizedText(
        symbols, np.zeros(row_count + 1, np.int64), np.empty(row_count, np.uint64), np.empty(row_count, np.bool_)
    )
    table = _SYMBOL_TABLE.get_values(text)
    packed_symbols = np.ndarray(len(symbols) - _MAX_SYMBOLS, np.uint64, symbols, strides=symbols.strides)
    packed_table = table.view(np.uint64)[:, 0]
    _normalize_and_hash(text.values, text.offsets, table, packed_table, packed_symbols, *result)
    return result._replace(symbols=symbols[: result.bounds[-1]])


def _replace_signs_with_letters(text: pl.Series) -> pl.Series:
    replaced = pl.first().str.replace_many(_UNAMBIGUOUS_SIGNS)
    for pattern, replacement in _CONTEXTUAL_SIGNS.items():
        replaced = replaced.str.replace_all(pattern, replacement)
    return text.to_frame().select(replaced).to_series()


def _compute_symbols(character: str) -> list[int]:
    parts = unicodedata.normalize("NFKD", unicodedata.normalize("NFKD", character).casefold()).replace("؟", "?")
    if unicodedata.category(character) == "Sk":  # a spacing accent, often typed for an apostrophe
        parts = ""
    symbols = []
    for part in parts:
        category = unicodedata.category(part)
        if category == "Nd":
            symbols.append(ord("0") + unicodedata.digit(part))
        elif (
            category[0] in "LMN" or category == "Sc" or part in _SIGNIFICANT_PUNCTUATION
        ) and part not in _IGNORED_CHARACTERS:
            # Code points above U+FFFF map into the surrogate and private-use ranges, which contain no letters.
            symbols += [ord(part) if part <= "\uffff" else 0xD800 + ord(part) % 0x2100] * _get_symbol_count(part)
    return symbols[:_MAX_SYMBOLS]


def _compute_table_row(character: str) -> list[int]:
    symbols = _compute_symbols(character)
    is_tone_carrier = [chr(symbol) in "aey" for symbol in symbols]
    if any(symbol <= _QUESTION_MARK for symbol in symbols) or any(is_tone_carrier[1:]):
        rule = _ALWAYS
    else:
        rule = _AFTER_MARK * any(is_tone_carrier)
    return [*symbols, *[0] * (_MAX_SYMBOLS - len(symbols)), len(symbols), [0, *symbols][-1], rule, 0]


def _get_symbol_count(letter: str) -> int:
    """Return the symbol count of `letter`: 3 for Han, 2 for kana, else 1. NFKD has already split Hangul into jamo."""
    if "\u3400" <= letter <= "\u9fff" or letter >= "\U00020000":
        return 3
    return 2 if "\u3041" <= letter <= "\u30ff" and not unicodedata.combining(letter) else 1


_SYMBOL_TABLE = CharacterTable(_compute_table_row, np.uint16, 2 * _MAX_SYMBOLS)  # padded with zeros


@jit_compile()
def _normalize_and_hash(
    code_points: np.ndarray,
    row_offsets: np.ndarray,
    table: np.ndarray,
    packed_table: np.ndarray,
    packed_symbols: np.ndarray,
    symbols: np.ndarray,
    bounds: np.ndarray,
    hashes: np.ndarray,
    is_question: np.ndarray,
) -> None:
    """Fill the fields of a `NormalizedText`. The packed arrays are views with _MAX_SYMBOLS symbols per element."""
    count = 0
    for row in range(len(hashes)):
        row_start, previous = count, np.int64(0)
        after_question_mark = after_separator = False
        for offset in range(row_offsets[row], row_offsets[row + 1]):
            code_point = code_points[offset]
            if not table[code_point, _RULE] & (_ALWAYS | _AFTER_MARK * np.int64(previous >> 6 == 0x300 >> 6)):
                # Most characters have no rule. This path is branchless, so a word boundary causes no misprediction.
                packed_symbols[np.uint64(count)] = packed_table[code_point]
                count += table[code_point, _SYMBOL_COUNT]
                after_separator = table[code_point, _SYMBOL_COUNT] == 0
                after_question_mark &= after_separator
                previous = previous & -np.int64(after_separator) | table[code_point, _LAST_SYMBOL]
                continue
            for part_index in range(_MAX_SYMBOLS):
                symbol = np.int64(table[code_point, part_index])
                if symbol == 0:
                    break
                if symbol == _QUESTION_MARK:
                    after_question_mark = after_separator = True
                    continue
                if 48 <= symbol <= 57 and 48 <= previous <= 57 and after_separator:
                    symbols[count] = _DIGIT_SEPARATOR
                    count += 1
                symbols[count] = symbol
                follows_mark = 0x300 <= previous <= 0x323 and not after_separator
                if follows_mark and previous in _TONE_CODE_POINTS and count - row_start >= 2:
                    vowel = symbols[count - 2]
                    if (vowel == 111 and (symbol == 97 or symbol == 101)) or (vowel == 117 and symbol == 121):
                        symbols[count - 1] = symbol  # o-tone-a becomes o-a-tone; likewise oe and uy
                        symbols[count] = previous
                count += 1
                previous = symbol
                after_question_mark = after_separator = False
        digest = np.uint64(0xCBF29CE484222325)
        for index in range(np.uint64(row_start), np.uint64(count)):
            digest = (digest ^ np.uint64(symbols[index])) * np.uint64(0x9E3779B97F4A7C15)
            digest ^= digest >> np.uint64(29)
        bounds[row + 1] = count
        hashes[row] = digest
        is_question[row] = after_question_mark
