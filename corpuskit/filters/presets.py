"""The built-in filters, in the order in which they name a dropped pair's reason."""

from corpuskit.filters import adequacy, heuristics, language, line_shift, numbers, paper, quality
from corpuskit.filters.batch import Filter

PRESETS: dict[str, list[Filter]] = {
    "default": [
        heuristics.EMPTY,
        heuristics.TOO_LONG,
        language.UNTRANSLATED_DOCUMENT,
        heuristics.COPIED,
        heuristics.ENCODING,
        heuristics.JUNK,
        heuristics.REPETITION,
        language.NO_ACCENTS,
        language.PARTIAL,
        language.WRONG_LANGUAGE,
        line_shift.SLIPPED,
        heuristics.LENGTH_RATIO,
        adequacy.CUT_OFF,
        adequacy.MISALIGNED,
        numbers.NUMBERS,
        quality.LOW_SCORE,
    ],
    "paper": [heuristics.EMPTY, paper.WORDNET, paper.LANGDETECT],
}
BUILT_IN_FILTERS = {rule.name: rule for rules in PRESETS.values() for rule in rules}
LEXICAL_FILTER_NAMES = frozenset({adequacy.MISALIGNED.name, adequacy.CUT_OFF.name, quality.LOW_SCORE.name})
