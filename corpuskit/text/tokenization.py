"""Word tokenization into arrays of type IDs, so that each word type is looked up or scored once."""

import unicodedata
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl

from corpuskit.jit import jit_compile
from corpuskit.text.characters import CharacterTable, CodePoints, decode_code_points
from corpuskit.text.factorize import factorize_keys

# Stemming by truncation: inflection mostly changes suffixes, and a lexicon trained on little text must pool forms.
STEM_LENGTH = 5

# Character classes. Unspaced scripts do not mark word boundaries, so a Han character, a run of katakana or a Thai
# consonant with its vowels is one token.
SPACE, SYMBOL, NUMBER_SEPARATOR, DIGIT, LETTER, MARK, SYLLABLE, KATAKANA, LEADING_VOWEL = range(9)
_CONTINUES_TOKEN = np.zeros((16, 16), np.bool_)  # [previous character's class, current character's class]
_CONTINUES_TOKEN[[DIGIT, LETTER, KATAKANA, LEADING_VOWEL], [DIGIT, LETTER, KATAKANA, SYLLABLE]] = True
_CONTINUES_TOKEN[LETTER:, MARK] = True
_FNV_PRIME = 0x100000001B3
_SYLLABIC_SCRIPTS = ("CJK", "HIRAGANA", "THAI", "LAO", "KHMER", "MYANMAR")


def _classify_character(character: str) -> int:
    category, name = unicodedata.category(character), unicodedata.name(character, "")
    if category[0] == "M" or character in "ะาำະາຳ":
        return MARK
    if character in "เแโใไເແໂໃໄ":
        return LEADING_VOWEL
    if category[0] == "L":
        return KATAKANA if "KATAKANA" in name else SYLLABLE if name.startswith(_SYLLABIC_SCRIPTS) else LETTER
    if category == "Nd":
        return DIGIT
    return NUMBER_SEPARATOR if character in ".," else SPACE if character.isspace() else SYMBOL


_CHARACTER_CLASSES = CharacterTable(_classify_character, np.uint8)


@dataclass(frozen=True)
class TokenizedText:
    """Tokenized sentences in CSR layout. A form is a word type, and a token is one occurrence of a form."""

    forms: list[str]  # case-sensitive
    ids: np.ndarray  # [tokens]: indices into `forms`
    offsets: np.ndarray  # [sentences + 1]: sentence i has the tokens offsets[i]:offsets[i + 1]
    after_symbol: np.ndarray  # [tokens]: whether the token follows punctuation or starts its sentence

    def __len__(self) -> int:
        return len(self.offsets) - 1

    @cached_property
    def lengths(self) -> np.ndarray:
        """[sentences]: token counts."""
        return np.diff(self.offsets)

    @cached_property
    def sentence_ids(self) -> np.ndarray:
        """[tokens]: the index of each token's sentence."""
        return np.repeat(np.arange(len(self), dtype=np.int32), self.lengths)

    @cached_property
    def lowercase_forms(self) -> list[str]:
        return "\n".join(self.forms).lower().split("\n") if self.forms else []

    @cached_property
    def form_lengths(self) -> np.ndarray:
        """[forms]: lengths in characters."""
        return np.fromiter(map(len, self.forms), np.int32, len(self.forms))

    @cached_property
    def is_number(self) -> np.ndarray:
        """[forms]: whether the form consists of digits."""
        return np.strings.isdecimal(np.array(self.forms, "U1"))

    @cached_property
    def is_capitalized(self) -> np.ndarray:
        """[forms]: whether the form contains an uppercase letter."""
        return np.fromiter(map(str.__ne__, self.forms, self.lowercase_forms, strict=True), np.bool_, len(self.forms))

    @cached_property
    def stems(self) -> list[str]:
        """[forms]: the first `STEM_LENGTH` letters in lowercase, or a number's digits in ASCII."""
        stems = [form[:STEM_LENGTH] for form in self.lowercase_forms]
        for index in np.flatnonzero(self.is_number).tolist():
            digits = self.forms[index].replace(",", "").replace(".", "")
            stems[index] = digits if digits.isascii() else "".join(str(int(digit)) for digit in digits)
        return stems

    def sum_by_sentence(self, token_values: np.ndarray) -> np.ndarray:
        """Sum `token_values`, [tokens], over each sentence. Return float32 [sentences]."""
        sums = np.empty(len(self), np.float32)
        _sum_segments(token_values.astype(np.float32, copy=False), self.offsets, sums)
        return sums

    def sum_form_values(self, form_values: np.ndarray, sentences: np.ndarray | slice = np.s_[:]) -> np.ndarray:
        """Sum `form_values`, [forms], over the tokens of each of `sentences`. Return float32 [sentences]."""
        starts, ends = self.offsets[:-1][sentences], self.offsets[1:][sentences]
        sums = np.empty(len(starts), np.float32)
        _sum_gathered_segments(form_values.astype(np.float32), self.ids, starts, ends, sums)
        return sums

    def list_tokens(self, sentences: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the tokens of `sentences`, and each one's index into `sentences`."""
        lengths = self.lengths[sentences]
        indexes = np.repeat(np.arange(len(sentences)), lengths)
        return np.arange(len(indexes)) + (self.offsets[sentences + 1] - np.cumsum(lengths))[indexes], indexes

    def find_sentences(self, tokens: np.ndarray) -> np.ndarray:
        """Return the sentence of each of `tokens`, without computing all `sentence_ids`."""
        return np.searchsorted(self.offsets, tokens, "right") - 1


def tokenize_words(sentences: pl.Series) -> TokenizedText:
    """Split `sentences` into words and numbers. Punctuation and symbols yield no tokens."""
    return tokenize_code_points(decode_code_points(sentences))


def tokenize_code_points(text: CodePoints) -> TokenizedText:
    # The upper bound is one token per character. Memory pages that are never written are not allocated.
    capacity = len(text.values)
    hashes, spans = np.empty(capacity, np.int64), np.empty((capacity, 2), np.uint32)
    after_symbol, offsets = np.empty(capacity, np.bool_), np.zeros(len(text.offsets), np.int64)
    _scan_tokens(text.values, text.offsets, _CHARACTER_CLASSES.get_values(text), hashes, spans, after_symbol, offsets)
    ids, first_indices = factorize_keys(hashes[: offsets[-1]])
    spans = spans[first_indices]
    lines = np.full(int((spans[:, 1] - spans[:, 0]).sum()) + len(spans), ord("\n"), np.uint32)
    _copy_spans(text.values, spans, lines)
    forms = lines.tobytes().decode("utf-32-le").split("\n")[:-1]
    return TokenizedText(forms, ids, offsets, after_symbol[: offsets[-1]].copy())


@jit_compile()
def _scan_tokens(
    code_points: np.ndarray,
    row_offsets: np.ndarray,
    classes: np.ndarray,
    hashes: np.ndarray,
    spans: np.ndarray,
    after_symbol: np.ndarray,
    offsets: np.ndarray,
) -> None:
    """Write each token's FNV-style hash, character span and `after_symbol` flag, and each row's token offset."""
    one = np.uint64(1)  # numba would add an unsigned and a signed integer as floats
    token = np.uint64(0)
    for row in range(len(row_offsets) - 1):
        offset, row_end, follows_symbol = row_offsets[row], row_offsets[row + 1], True
        while offset < row_end:
            token_class = classes[code_points[offset]]
            if token_class < DIGIT:
                follows_symbol |= token_class != SPACE
                offset += one
                continue
            spans[token, 0], after_symbol[token], follows_symbol = offset, follows_symbol, False
            digest = np.int64(code_points[offset]) * _FNV_PRIME
            offset += one
            while offset < row_end:
                current_class = classes[code_points[offset]]
                if _CONTINUES_TOKEN[token_class, current_class]:
                    digest = (digest ^ code_points[offset]) * _FNV_PRIME
                    if current_class == SYLLABLE:  # after a leading vowel
                        token_class = current_class
                elif not (
                    token_class == DIGIT
                    and current_class == NUMBER_SEPARATOR  # 1,000 and 1.000 hash like 1000
                    and offset + one < row_end
                    and classes[code_points[offset + one]] == DIGIT
                ):
                    break
                offset += one
            hashes[token], spans[token, 1] = digest, offset
            token += one
        offsets[row + 1] = token


@jit_compile()
def _copy_spans(code_points: np.ndarray, spans: np.ndarray, lines: np.ndarray) -> None:
    """Copy `spans` of `code_points` to `lines`, and skip one character of `lines` after each."""
    length = 0
    for index in range(len(spans)):
        for offset in range(spans[index, 0], spans[index, 1]):
            lines[length] = code_points[offset]
            length += 1
        length += 1


@jit_compile()
def _sum_segments(values: np.ndarray, offsets: np.ndarray, sums: np.ndarray) -> None:
    for segment in range(len(sums)):
        total = np.float32(0)
        for index in range(np.uint64(offsets[segment]), np.uint64(offsets[segment + 1])):
            total += values[index]
        sums[segment] = total


@jit_compile()
def _sum_gathered_segments(
    values: np.ndarray, ids: np.ndarray, starts: np.ndarray, ends: np.ndarray, sums: np.ndarray
) -> None:
    for segment in range(len(sums)):
        total = np.float32(0)
        for index in range(np.uint64(starts[segment]), np.uint64(ends[segment])):
            total += values[np.uint64(ids[index])]
        sums[segment] = total
