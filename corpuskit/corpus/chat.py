"""The chat format: a user message with a prompt and the source text, and an assistant message with the translation."""

from string import Formatter
from typing import NamedTuple

import polars as pl
import pycountry

from corpuskit.errors import CorpuskitError
from corpuskit.text.language_codes import LanguagePair

DEFAULT_PROMPT = "Translate from {source_language} to {target_language}:\n\n{text}"
_REGION_NAMES = {"zh_CN": "Simplified", "zh_TW": "Traditional", "es_419": "Latin America"}


class PromptAffixes(NamedTuple):
    """The parts of a user message before and after the source text."""

    prefix: str
    suffix: str


def render_prompt(prompt: str, langs: LanguagePair) -> PromptAffixes:
    """Fill in the languages of the template `prompt`. Raise CorpuskitError if it is invalid."""
    values = {
        "source_language": get_language_name(langs.source),
        "target_language": get_language_name(langs.target),
        "source_code": langs.source,
        "target_code": langs.target,
    }
    try:
        prompt.encode()
        fields = list(Formatter().parse(prompt))
    except ValueError as error:
        raise CorpuskitError(f"invalid --prompt: {error}") from None
    parts = [""]
    for literal, name, format_spec, conversion in fields:
        parts[-1] += literal
        if format_spec or conversion or name not in (None, "text", *values):
            placeholders = ", ".join(f"{{{key}}}" for key in ("text", *values))
            raise CorpuskitError(f"invalid --prompt: the placeholders are {placeholders}; double a literal brace")
        if name == "text":
            parts.append("")
        elif name:
            parts[-1] += values[name]
    if len(parts) != 2:
        raise CorpuskitError(f"invalid --prompt: it must contain {{text}} once, not {len(parts) - 1} times")
    return PromptAffixes(*parts)


def get_language_name(code: str) -> str:
    """Return the English name of the language `code`: `Vietnamese`, `Portuguese (Brazil)`, `Chinese (Simplified)`."""
    base, _, region = code.partition("_")
    language = pycountry.languages.get(alpha_2=base) or pycountry.languages.get(alpha_3=base)
    name = language.name.partition(" (")[0] if language else base
    if not region:
        return name
    country = pycountry.countries.get(alpha_2=region)
    country_name = getattr(country, "common_name", country.name) if country else region
    return f"{name} ({_REGION_NAMES.get(code, country_name)})"


def build_chat_expression(prompt: str, langs: LanguagePair, *, is_reversed: bool = False) -> pl.Expr:
    """Return an expression that serializes `source` and `target` as one JSON line."""
    source, target = pl.col("source"), pl.col("target")
    if is_reversed:
        source, target, langs = target, source, LanguagePair(langs.target, langs.source)
    prefix, suffix = render_prompt(prompt, langs)
    messages = pl.concat_list(
        pl.struct(role=pl.lit("user"), content=pl.lit(prefix) + source + pl.lit(suffix)),
        pl.struct(role=pl.lit("assistant"), content=target),
    )
    return pl.struct(messages=messages).struct.json_encode()
