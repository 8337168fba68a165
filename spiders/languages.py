"""Mapping between corpuskit's language codes and those of each service."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field

from corpuskit.text.language_codes import LanguagePair, find_language_code, get_base_language

# Bare `zh` means Mandarin in Simplified script. Other regions differ in script or in language.
_SIMPLIFIED_CHINESE = ("zh_CN", "zh_SG", "zh_MY")


@dataclass(frozen=True)
class LanguageCodes:
    """The language codes of one service."""

    # Lowercase service code -> corpuskit code, where the service departs from BCP 47.
    overrides: Mapping[str, str] = field(default_factory=dict)

    def get_override(self, service_code: str) -> str | None:
        return self.overrides.get(service_code.lower().replace("_", "-"))

    def normalize_code(self, service_code: str) -> str:
        """Return corpuskit's code for `service_code`, such as `pt_BR` for `pt-br`."""
        if code := self.get_override(service_code) or find_language_code(service_code):
            return code
        base, _, region = service_code.replace("-", "_").partition("_")
        return f"{base.lower()}_{region.upper()}" if region else base.lower()

    def match_languages(self, languages: Iterable[str], service_codes: Iterable[str]) -> list[str] | None:
        """Return a distinct item of `service_codes` for each of `languages`, or None if one has no match.

        A code without a region falls back to a regional variant: `pt` matches `pt`, then `pt-pt`, then `pt-br`.
        """
        languages = list(languages)
        available = {self.normalize_code(code): code for code in sorted(service_codes, reverse=True)}
        matches = []
        for language in languages:
            variants = _list_variants(language, available.keys() - set(languages))
            match = next((available[code] for code in (language, *variants) if code in available), None)
            if match is None or match in matches:
                return None
            matches.append(match)
        return matches

    def match_pairs(
        self, pairs: Iterable[LanguagePair], service_codes: Collection[str]
    ) -> dict[LanguagePair, list[str]]:
        """Return the two `service_codes` of each of `pairs` that has both."""
        return {pair: codes for pair in pairs if (codes := self.match_languages(pair, service_codes))}

    def select_codes(self, pairs: Iterable[LanguagePair], service_codes: Collection[str]) -> dict[str, str]:
        """Map the `service_codes` that belong to a complete pair to the languages of `pairs` that they match."""
        matches = self.match_pairs(pairs, service_codes)
        return {code: language for pair, codes in matches.items() for code, language in zip(codes, pair, strict=True)}


def _list_variants(language: str, codes: set[str]) -> list[str]:
    """Return the regional variants of `language` in `codes`, in order of preference."""
    if language == "zh":
        return [code for code in _SIMPLIFIED_CHINESE if code in codes]
    primary_variant = f"{language}_{language.upper()}"
    variants = (code for code in codes if get_base_language(code) == language)
    return sorted(variants, key=lambda code: (code != primary_variant, code))


STANDARD_CODES = LanguageCodes()
# TED's translators worked on Amara, so the two share codes. Bare `zh` is "Chinese, Yue".
AMARA_CODES = LanguageCodes({"zh": "yue"})
COMMONS_CODES = LanguageCodes({"zh-yue": "yue", "zh-min-nan": "nan", "zh-classical": "lzh"})
OPENSUBTITLES_CODES = LanguageCodes({
    "at": "ast", "az-zb": "azb", "ea": "es_419", "ex": "ext", "ma": "mni", "me": "cnr", "pm": "pt_MZ", "pr": "prs",
    "sp": "es_ES", "sx": "sat", "sy": "syr", "tm-td": "tet", "tp": "tok", "zh-ca": "yue",
})  # fmt: skip
