"""English noun, verb, adjective and adverb lemmas from Princeton's WordNet 3.0, licensed as in wordnet.LICENSE."""

import gzip
from functools import cache
from pathlib import Path

WORD_LIST_PATH = Path(__file__).with_name("wordnet.txt.gz")

# (inflectional suffix, lemma suffix)
_SUFFIX_RULES = (("s", ""), ("es", ""), ("ies", "y"), ("ed", ""), ("ed", "e"), ("ing", ""), ("ing", "e"))


@cache
def load_lemmas() -> frozenset[str]:
    return frozenset(gzip.decompress(WORD_LIST_PATH.read_bytes()).decode().split("\n"))


def is_content_word(word: str) -> bool:
    """Return whether the lowercase `word` is a lemma or a regular inflection of one."""
    lemmas = load_lemmas()
    return word in lemmas or any(
        word.endswith(suffix) and word.removesuffix(suffix) + replacement in lemmas
        for suffix, replacement in _SUFFIX_RULES
    )
