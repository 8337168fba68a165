"""Vietnamese syllable orthography, used to verify that a conversion produced Vietnamese."""

import re
import unicodedata
from functools import cache

from corpuskit.text.tones import TONE_MARKS

ONSETS = "ngh|ng|nh|ch|gh|gi|kh|ph|qu|th|tr|[bcdđghklmnprstvx]"
# In these patterns, an apostrophe follows the vowel that can carry the tone mark.
_NUCLEUS_BEFORE_CODA = "(?:[aăâeêioôơuưy]|[iy]ê|o[aăeo]|u[âêôy]|ươ|uyê)'?"
_OPEN_RHYME = (
    "(?:[aeêioôơuưy]|o[ae]|u[êơy])'?|o'[ae]|u'y"
    "|o?a'?[ioy]|a'?u|u?â'?[uy]|o?e'?o|[iy]?ê'?u|(?:i|uy)'?[au]|[oôơ]'?i|[uư]'?[ai]|ư'?u|uô'?i|ươ'?[iu]"
)
_SYLLABLE = re.compile(f"(?:{ONSETS})?(?:{_NUCLEUS_BEFORE_CODA}(?:ch|ng|nh|[cmnpt])|{_OPEN_RHYME})")
_STOP_CODAS = ("c", "ch", "p", "t")
_TONES_BEFORE_STOPS = ("\u0301", "\u0323")  # sắc and nặng


def is_vietnamese_syllable(word: str) -> bool:
    """Return whether the NFC `word`, in any letter case, is well formed, with its tone mark on a permitted vowel."""
    letters = [_split_tone_mark(letter) for letter in word.lower()]
    tones = "".join(tone for _, tone in letters)
    spelling = "".join(f"{base}'" if tone else base for base, tone in letters)
    if len(tones) > 1 or (spelling.endswith(_STOP_CODAS) and tones not in _TONES_BEFORE_STOPS):
        return False
    return bool(_SYLLABLE.fullmatch(spelling))


@cache
def _split_tone_mark(letter: str) -> tuple[str, str]:
    """Return `letter` without its tone mark, and the mark or an empty string: ê and U+0301 for ế."""
    parts = unicodedata.normalize("NFD", letter)
    base = "".join(part for part in parts if part not in TONE_MARKS)
    return unicodedata.normalize("NFC", base), "".join(part for part in parts if part in TONE_MARKS)
