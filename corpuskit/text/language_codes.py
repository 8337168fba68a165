"""Normalization of language names and codes to ISO 639, with an optional region."""

import re
import unicodedata
from functools import cache
from typing import NamedTuple

import pycountry

from corpuskit.errors import CorpuskitError

# Languages that write an ordinal number with a period, as in "3. Mai".
ORDINAL_PERIOD_LANGUAGES = frozenset(
    {"bs", "cs", "da", "de", "et", "eu", "fi", "fo", "hr", "hu", "is", "lv", "nn", "no", "pl", "sk", "sl", "sr", "tr"}
)

# Names that ISO 639 lacks: country codes used for languages, subtitle sites' own codes, and native names.
_ALIASES = {
    "jp": "ja", "jap": "ja", "gr": "el", "vn": "vi", "viet": "vi", "vietsub": "vi", "engsub": "en", "cn": "zh",
    "cz": "cs", "dk": "da", "ua": "uk", "esp": "es", "farsi": "fa", "greek": "el", "malay": "ms", "nb": "no",
    "pob": "pt_BR", "ptbr": "pt_BR", "brazilian": "pt_BR", "chs": "zh_CN", "cht": "zh_TW", "zhs": "zh_CN",
    "zht": "zh_TW", "tiếng việt": "vi", "tieng viet": "vi", "tiếng anh": "en", "tieng anh": "en", "việt": "vi",
    "deutsch": "de", "español": "es", "français": "fr", "italiano": "it", "nederlands": "nl", "polski": "pl",
    "português": "pt", "русский": "ru", "日本語": "ja", "中文": "zh", "한국어": "ko", "ไทย": "th",
    "scc": "sr", "scr": "hr", "serbian latin": "sr", "serbian cyrillic": "sr", "portuguese brazil": "pt_BR",
    "chinese simplified": "zh_CN", "simplified chinese": "zh_CN",
    "chinese traditional": "zh_TW", "traditional chinese": "zh_TW",
    # ISO 639-3 members of macrolanguages, as OPUS and FLORES use them.
    "cmn": "zh", "pes": "fa", "zsm": "ms", "swh": "sw", "arb": "ar",
}  # fmt: skip
_SCRIPT_REGIONS = {"hans": "CN", "hant": "TW"}
# ISO 15924 codes are listed, since any four letters would also match words. "thai" is also a language name: en-thai.
_SCRIPTS = (
    "hans|hant|latn|cyrl|arab|deva|beng|grek|hebr|jpan|kore|hang|geor|armn|ethi|khmr|laoo|mymr|sinh|taml|telu|knda|mlym"
    "|gujr|guru|orya|tibt|tfng|(?<=th[-_])thai|(?<=tha[-_])thai"
)
_LANGUAGE_TAG = re.compile(
    rf"(?P<language>[a-z]{{2,3}})(?:[-_](?P<script>{_SCRIPTS}))?(?:[-_](?P<region>[a-z]{{2}}|\d{{3}}))?"
)
_UNSPACED_LANGUAGES = frozenset({"zh", "ja", "th", "lo", "km", "my", "bo", "yue"})


class LanguagePair(NamedTuple):
    source: str
    target: str

    def __str__(self) -> str:
        return f"{self.source}-{self.target}"


def parse_language_pair(text: str) -> LanguagePair:
    """Parse `en-vi` or `en-pt_BR`. Names and three-letter codes are normalized to ISO 639-1 where one exists."""
    names = text.strip().split("-")
    if len(names) != 2:
        raise CorpuskitError(f"invalid language pair {text!r}: expected two languages, as in en-vi or en-pt_BR")
    pair = LanguagePair(*map(_parse_language_code, names))
    if pair.source == pair.target:
        raise CorpuskitError(f"invalid language pair {text!r}: source and target are the same language")
    return pair


def parse_language_pairs(text: str) -> list[LanguagePair]:
    """Parse comma-separated pairs such as `en-vi,en-ja`, in order and without repetitions."""
    return list(dict.fromkeys(map(parse_language_pair, text.split(","))))


def find_language_code(name: str) -> str | None:
    """Return the code for a `name` such as `vie`, `Vietnamese`, `pt-BR` or `sr-Latn`; None if not in ISO 639-1.

    A script subtag is dropped, except that Hans and Hant select the regions CN and TW.
    """
    name = unicodedata.normalize("NFC", name.strip().lower())
    codes = _load_codes_by_name()
    if name in codes:
        return codes[name]
    if not (tag := _LANGUAGE_TAG.fullmatch(name)) or tag["language"] not in codes:
        return None
    code = codes[tag["language"]]
    region = _SCRIPT_REGIONS.get(tag["script"], tag["region"])
    return f"{get_base_language(code)}_{region.upper()}" if region else code


def get_base_language(code: str) -> str:
    """Return `code` without its region: `pt` for `pt_BR`."""
    return code.partition("_")[0]


def is_same_language(code: str, other: str) -> bool:
    """Return whether two codes match. A code without a region matches every region."""
    return code == other or get_base_language(code) == other or code == get_base_language(other)


def uses_word_spacing(code: str) -> bool:
    """Return whether the language `code` separates words with spaces."""
    return get_base_language(code) not in _UNSPACED_LANGUAGES


def _parse_language_code(name: str) -> str:
    if code := find_language_code(name):
        return code
    # Many languages have only an ISO 639-3 code. `find_language_code` excludes these: too many are ordinary words.
    base, _, region = name.partition("_")
    if pycountry.languages.get(alpha_3=base.lower()) is None:
        raise CorpuskitError(f"unknown language {name!r}: use an ISO 639 code such as en, vi or pt_BR")
    return f"{base.lower()}_{region.upper()}" if region else base.lower()


@cache
def _load_codes_by_name() -> dict[str, str]:
    codes = {}
    for language in pycountry.languages:
        if code := getattr(language, "alpha_2", None):
            english_name = language.name.partition(" (")[0].lower()
            for name in (code, language.alpha_3, getattr(language, "bibliographic", code), english_name):
                codes[name] = code
    return codes | _ALIASES
