"""Sentence segmentation of paragraphs, in any script.

Terminal punctuation proposes the boundaries. A period is ambiguous: it is a boundary only if both sentencex's rules
for the language and the abbreviations that Punkt learns from the documents allow it. sentencex sees only the words
around the period, because on whole paragraphs it never splits inside quotation marks.
"""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import pairwise

import polars as pl
lazy import sentencex
lazy from nltk.tokenize.punkt import PunktTrainer

from corpuskit.documents.thai import split_thai_sentences
from corpuskit.documents.unwrapping import SENTENCE_TERMINATORS
from corpuskit.text.language_codes import ORDINAL_PERIOD_LANGUAGES, get_base_language

_SCHEMA = {"text": pl.String, "paragraph": pl.Int32}

_QUOTES = "\"'“”‘’«»‹›"  # each can open or close a quotation, depending on the language
_CLOSING_BRACKETS = ")]}）］】〕」』》〉"
_WRAPPERS = _QUOTES + _CLOSING_BRACKETS + "„‚([{（¿¡*_"
_SPACED_TERMINATORS = ".!?…;։"  # these need a following space, except before Chinese or Japanese text
_SCRIPT_TERMINATORS = "।۔።։။។"
_TERMINATOR_RUN = f"[{SENTENCE_TERMINATORS}]++"
_CLOSER = (
    rf"[{re.escape(_CLOSING_BRACKETS)}]|[{_QUOTES}]"
    r"| [»›”](?= |$)"  # French spacing
    r"|\[\d{1,3}\]"  # a citation
)
_CANDIDATE = re.compile(rf"({_TERMINATOR_RUN})((?:{_CLOSER}|{_TERMINATOR_RUN})*+)( ?)")
_GREEK_CANDIDATE = re.compile(_CANDIDATE.pattern.replace(SENTENCE_TERMINATORS, SENTENCE_TERMINATORS + ";"))
_CJK_CHARACTER = re.compile("[\u3040-\u30ff\u3400-\u9fff\uf900-\ufaff]")
# The sentence continues: punctuation, a dash before a reporting clause, or a Japanese or Korean quotative particle.
_CONTINUATION = re.compile(r"[,;:，、；：،]|[-–—] ?[a-zà-öø-ÿа-яё]")
_QUOTATIVE = re.compile(
    "と(?!ころ|にかく|ても|きどき|もかく|りあえず|はいえ)|って|[をがはのに](?!い)|(?:이?라고|하고|라며)"
)
_ENUMERATOR = re.compile(r"\(?(?:\d{1,3}(?:\.\d{1,3})*|[A-Za-z]|[IVX]{1,5}|[ivx]{1,5})\.")
_BULLET = re.compile(r"^(?:[-*+·] |[•◦▪‣●■\uf0b7\uf0a7] ?)(?=\S)")
_INITIALS = re.compile(r"(?:\w\.-?)*\w")
_TITLE = re.compile(r"[B-DF-HJ-NP-TV-Z][b-df-hj-np-tv-xz]{1,3}")  # no vowel: Ms, Sgt, Bw
# sentencex has no rules for Vietnamese. These academic titles and place types precede a name.
_VIETNAMESE_ABBREVIATIONS = frozenset({"bs", "gs", "ks", "ls", "pgs", "ths", "tp", "ts", "tskh", "tx"})
_ORDINAL = re.compile(r"\d{1,2}|[IVX]{1,5}")
# These write an ordinal number with a period, as in "am 3. Mai".
_WORD = re.compile(r"\w+")
_ALPHANUMERIC = re.compile(r"[^\W_]")
_CONTEXT_LENGTH = 40  # characters on each side of a period

_MAX_TRAINING_CHARACTERS = 1_000_000
_MAX_ABBREVIATION_LENGTH = 6
_MIN_ABBREVIATION_COUNT = 2
_PERIOD_WORD = re.compile(rf"(?<![^\s{re.escape(_WRAPPERS)}])([^\s\d{re.escape(_WRAPPERS)}]++)(?<=\.)(?= \S)")


def segment_documents(documents: Sequence[list[str]], language: str) -> list[pl.DataFrame]:
    """Split the paragraphs of `documents`, which are all in `language`, into sentences.

    Each frame has the columns `text` and `paragraph`, the 0-based index into the document's paragraphs. The bullet
    of a list item is removed. Abbreviations are learned from all `documents` together.
    """
    segmenter = _Segmenter(_sample_text(documents), get_base_language(language))
    return [
        pl.DataFrame(
            [(sentence, index) for index, text in enumerate(paragraphs) for sentence in segmenter.split_text(text)],
            schema=_SCHEMA,
            orient="row",
        )
        for paragraphs in documents
    ]


def learn_abbreviations(text: str) -> frozenset[str]:
    """Return the abbreviations in `text`, in lower case and without the final period.

    Punkt alone also accepts rare short words that only occur at the end of a sentence. A word must therefore recur
    inside a paragraph, and be capitalized or precede a word that is not.
    """
    counts = Counter(
        match[1][:-1].lower()
        for match in _PERIOD_WORD.finditer(text)
        if len(match[1].replace(".", "")) <= _MAX_ABBREVIATION_LENGTH
        and not (match[1][0].islower() and text[match.end() + 1].isupper())
    )
    candidates = {word for word, count in counts.items() if count >= _MIN_ABBREVIATION_COUNT}
    if not candidates:
        return frozenset()  # importing nltk takes longer than segmenting a short document
    trainer = PunktTrainer()
    trainer.train(text.translate(dict.fromkeys(map(ord, _WRAPPERS), " ")), finalize=False)
    return frozenset(candidates & trainer.get_params().abbrev_types)


def _sample_text(documents: Sequence[list[str]]) -> str:
    paragraphs = [paragraph for document in documents for paragraph in document]
    step = sum(map(len, paragraphs)) // _MAX_TRAINING_CHARACTERS + 1
    return "\n\n".join(paragraphs[::step])[: 2 * _MAX_TRAINING_CHARACTERS]


class _Segmenter:
    def __init__(self, training_text: str, language: str) -> None:
        self._language = language
        self._candidate = _GREEK_CANDIDATE if language == "el" else _CANDIDATE
        self._abbreviations = learn_abbreviations(training_text)
        if language == "vi":
            self._abbreviations |= _VIETNAMESE_ABBREVIATIONS
        self._word_counts = Counter(_WORD.findall(training_text))
        # In Hindi, Urdu or Thai, a period after a short word marks an abbreviation.
        self._has_other_terminator = language in ("th", "lo") or training_text.count(". ") < sum(
            map(training_text.count, _SCRIPT_TERMINATORS)
        )

    def split_text(self, paragraph: str) -> list[str]:
        text = _BULLET.sub("", " ".join(paragraph.split()))
        offsets = [0, *self._find_boundaries(text), len(text)]
        sentences = filter(None, (text[start:end].strip() for start, end in pairwise(offsets)))
        return [part for sentence in sentences for part in split_thai_sentences(sentence)]

    def _find_boundaries(self, text: str) -> Iterator[int]:
        start = 0  # of the current sentence
        straight_quote_count = counted_offset = 0
        for match in self._candidate.finditer(text):
            terminators, closers, space = match.groups()
            end = match.end()
            if end == len(text):
                return
            if not space and closers:
                # Without spaces, a quote that follows the terminator can open the next sentence.
                straight_quote_count += text.count('"', counted_offset, end)
                counted_offset = end
                end -= closers[-1] in "“‘" or (closers[-1] == '"' and straight_quote_count % 2)
            before = text[max(start, match.start() - _CONTEXT_LENGTH) : match.start()]
            after = text[end : end + _CONTEXT_LENGTH]
            if not space and not _allows_no_space(before, terminators, after):
                continue
            if not _ALPHANUMERIC.search(before) or not _ALPHANUMERIC.search(after) or _CONTINUATION.match(after):
                continue
            if closers and (_QUOTATIVE.match(after) or (closers[-1] in ")]" and after[0].islower())):
                continue
            if self._is_boundary(before, terminators, bool(closers), after.lstrip(_WRAPPERS + " ")):
                yield (start := end)

    def _is_boundary(self, before: str, terminators: str, is_enclosed: bool, after: str) -> bool:
        """`before` and `after` are the text around `terminators`. `is_enclosed` means that a closing quote follows."""
        if terminators[-1] not in _SPACED_TERMINATORS:
            return True
        # Georgian letters are lowercase, but have no title case.
        if after[0].islower() and after[0].title() != after[0] and not after[1:2].isupper():
            return False
        if terminators.endswith(("..", "…")):
            return after[0].isupper() or is_enclosed
        if terminators != "." or is_enclosed or before[-1] in _WRAPPERS:
            return True
        if _ENUMERATOR.fullmatch(before + "."):
            return False
        word = before.rpartition(" ")[2].lstrip(_WRAPPERS)
        is_initial = bool(_INITIALS.fullmatch(word)) and (word.isupper() or "." in word) and not word[-1].isdigit()
        if word == before and word.isupper() and 1 < len(word) <= _MAX_ABBREVIATION_LENGTH and word != "OK":
            return self._is_sentence_starter(after)  # a title in capitals, since an acronym is rarely a sentence
        if is_initial or word.lower() in self._abbreviations or _TITLE.fullmatch(word):
            return (is_initial or "." in word) and self._is_sentence_starter(after)
        if self._has_other_terminator and len(word) <= _MAX_ABBREVIATION_LENGTH and not word.isascii():
            return False
        if self._language in ORDINAL_PERIOD_LANGUAGES and _ORDINAL.fullmatch(word):
            return self._is_sentence_starter(after)
        return self._is_rule_based_boundary(word, after)

    def _is_sentence_starter(self, text: str) -> bool:
        """Return whether `text` starts with a capitalized word that the documents usually have in lower case."""
        word = match[0] if (match := _WORD.match(text)) else ""
        return word.istitle() and self._word_counts[word.lower()] > self._word_counts[word] and len(word) > 1

    def _is_rule_based_boundary(self, word: str, after: str) -> bool:
        context = f"Text text {word}. "
        sentences = sentencex.segment(self._language, context + after.translate(dict.fromkeys(map(ord, _WRAPPERS))))
        return len(sentences[0]) <= len(context)


def _allows_no_space(before: str, terminators: str, after: str) -> bool:
    """Return whether `terminators` can end a sentence without a following space, as in Chinese and Japanese."""
    if terminators[-1] not in _SPACED_TERMINATORS:
        return True
    return all(map(_CJK_CHARACTER.match, (before[-1:], after.lstrip(_WRAPPERS)))) and terminators[-1] != "…"
