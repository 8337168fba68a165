"""Conversion between text formats. Models read and write tokens: NFC, unescaped, space-separated, in one tone style."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, lru_cache
from typing import Any

import polars as pl
lazy from sacremoses import MosesTokenizer

from corpuskit.text.detokenization import MOSES_ESCAPES, MOSES_UNESCAPES, detokenize_text, is_tokenized
from corpuskit.text.language_codes import get_base_language, uses_word_spacing
from corpuskit.text.tones import ToneStyle, detect_tone_style, normalize_tone_placement

_ALPHANUMERIC_WORD_PATTERN = r"^[\pL\pN]+$"
_MAX_WORD_LENGTH = 200  # characters; Moses's regular expressions take quadratic time on some longer strings
# In a script without word spacing, BPE segments these tokens further, and a space is a token of its own.
_UNSPACED_TOKEN_PATTERN = r"[\pL\pM\pN]+|\S"
_SPACE_TOKEN = "▁"
# Detokenizing and retokenizing Moses's own output changes less than 1% of the lines.
_MAX_RETOKENIZATION_MISMATCH_RATIO = 0.05


@dataclass(frozen=True)
class TextFormat:
    """The conventions of some lines of one language. The field names are stored in checkpoints."""

    language: str
    tokenised: bool = False
    escaped: bool = False  # with Moses's XML escapes
    truecased: bool = False  # sentences start in lowercase, so case cannot be scored
    tones: ToneStyle | None = None

    @classmethod
    def from_lines(cls, lines: Sequence[str], language: str) -> TextFormat:
        """Detect the format of `lines`."""
        text = pl.Series(lines, dtype=pl.String).str.normalize("NFC")
        tokenized = uses_word_spacing(language) and is_tokenized(text)
        escaped_count = text.str.contains_any(list(MOSES_UNESCAPES)).sum()
        unescaped_count = text.str.contains(r"""['"]""").sum()
        escaped = tokenized and escaped_count > unescaped_count
        tones = detect_tone_style(text) if get_base_language(language) == "vi" else None
        return cls(language, tokenized, escaped, is_truecased(text, language), tones)

    def to_tokens(self, text: pl.Series) -> pl.Series:
        """Convert `text` in this format to model input."""
        text = text.fill_null("").str.normalize("NFC").str.replace_all(r"[\s\p{Cc}\ufeff]+", " ").str.strip_chars(" ")
        if self.tones:
            text = normalize_tone_placement(text, self.tones)
        return text.str.replace_many(MOSES_UNESCAPES) if self.tokenised else _tokenize_text(text, self.language)

    def from_tokens(self, tokens: pl.Series) -> pl.Series:
        """Convert model output to this format."""
        if self.tones:
            tokens = normalize_tone_placement(tokens, self.tones)
        if self.tokenised:
            return tokens.str.replace_many(MOSES_ESCAPES) if self.escaped else tokens
        if uses_word_spacing(self.language):
            return detokenize_text(tokens, self.language)
        return tokens.str.replace_many({" ": "", _SPACE_TOKEN: " "}).str.strip_chars(" ")

    def has_custom_tokenization(self, lines: Sequence[str]) -> bool:
        """Whether `lines` have a tokenization that Moses does not reproduce, such as `@-@` or `Việt_Nam`."""
        if not self.tokenised:
            return False
        tokens = self.to_tokens(pl.Series(lines, dtype=pl.String))
        retokenized = _tokenize_text(detokenize_text(tokens, self.language), self.language)
        return (retokenized != tokens).sum() > _MAX_RETOKENIZATION_MISMATCH_RATIO * len(lines)


def get_bleu_tokenizer(language: str) -> str:
    """Return the sacreBLEU tokenizer for tokenized BLEU: `none`, unless the script has no word spacing."""
    return "none" if uses_word_spacing(language) else "zh" if get_base_language(language) in ("zh", "yue") else "char"


def is_truecased(text: pl.Series, language: str) -> bool:
    """Whether more lines start with a lowercase letter than with an uppercase one."""
    lowercase_count, uppercase_count = (int(text.str.contains(rf"^\p{{{case}}}").sum()) for case in ("Ll", "Lu"))
    return lowercase_count > uppercase_count and get_base_language(language) != "ka"  # Georgian is all lowercase


def lowercase_first_letter(text: pl.Series) -> pl.Series:
    return text.str.head(1).str.to_lowercase() + text.str.slice(1)


def uppercase_first_letter(text: pl.Series) -> pl.Series:
    return text.str.head(1).str.to_uppercase() + text.str.slice(1)


def _tokenize_text(text: pl.Series, language: str) -> pl.Series:
    """Return the unescaped Moses tokens of `text`, whose words are separated by single spaces.

    Moses's context ends at the first character of the next word, so each distinct word is tokenized only once per
    class of context.
    """
    if not uses_word_spacing(language):
        text = text.str.replace_all(" ", _SPACE_TOKEN, literal=True)
        return text.str.extract_all(_UNSPACED_TOKEN_PATTERN).list.join(" ")
    word, line = pl.col("word"), pl.col("line")
    words = pl.DataFrame({"word": text.str.split(" ")}).with_row_index("line").explode("word")
    next_character = word.shift(-1).str.head(1)
    words = words.with_columns(
        left_context=pl.when(line.shift(1) == line).then(pl.lit("A ")).otherwise(pl.lit("")),
        right_context=pl.when(line.shift(-1).ne_missing(line))
        .then(pl.lit(""))
        .when(next_character.str.contains(r"\p{Ll}"))
        .then(pl.lit(" a"))
        .when(next_character.str.contains("[0-9]"))
        .then(pl.lit(" 1"))
        .otherwise(pl.lit(" A")),
    )
    key_columns = ["left_context", "word", "right_context"]
    punctuated = words.filter(~word.str.contains(_ALPHANUMERIC_WORD_PATTERN), word.str.len_chars() <= _MAX_WORD_LENGTH)
    punctuated = punctuated.select(key_columns).unique()
    tokens = [_tokenize_word(get_base_language(language), *row) for row in punctuated.iter_rows()]
    punctuated = punctuated.with_columns(tokens=pl.Series(tokens, dtype=pl.String))
    words = words.join(punctuated, on=key_columns, how="left", maintain_order="left")
    lines = words.group_by("line", maintain_order=True).agg(pl.coalesce("tokens", "word"))
    return lines["tokens"].list.join(" ").alias(text.name)


@lru_cache(maxsize=500_000)
def _tokenize_word(language: str, left_context: str, word: str, right_context: str) -> str:
    tokens = _get_moses_tokenizer(language).tokenize(left_context + word + right_context, escape=False)
    return " ".join(tokens[bool(left_context) : len(tokens) - bool(right_context)])


@cache
def _get_moses_tokenizer(language: str) -> Any:
    return MosesTokenizer(language)
