"""Candidate word translations between two documents: names, numbers, cognates and lexicon entries."""

import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import accumulate, pairwise

import numpy as np
import polars as pl
lazy from scipy.sparse import csr_array

from corpuskit.language.lexicon import Lexicon, Vocabulary
from corpuskit.text.factorize import factorize_keys, factorize_strings
from corpuskit.text.tokenization import tokenize_words

_MIN_COGNATE_LENGTH = 5  # letters; shorter lowercase words match by chance, such as English and Vietnamese "con"


@dataclass(frozen=True)
class StemIndex:
    """The distinct stems of each sentence of a document, in compressed sparse row (CSR) layout."""

    cognate_keys: np.ndarray  # [stems]: a hash of the spelling, or 0 if the same spelling does not count as a match
    vocabulary_ids: np.ndarray | None  # [stems]: in the lexicon, if there is one
    stem_ids: np.ndarray  # [entries]: sentence i has stem_ids[offsets[i]:offsets[i + 1]]
    sentence_ids: np.ndarray  # [entries]
    offsets: np.ndarray  # [sentences + 1]
    sentence_frequency: np.ndarray  # [stems]: the number of sentences that contain the stem
    token_stem_ids: np.ndarray  # [tokens], in reading order
    token_offsets: np.ndarray  # [sentences + 1]

    @property
    def stem_count(self) -> int:
        return len(self.sentence_frequency)

    @property
    def sentence_count(self) -> int:
        return len(self.offsets) - 1

    def to_matrix(self) -> csr_array:
        """Return [sentences, stems]: 1 where the sentence contains the stem."""
        shape = self.sentence_count, self.stem_count
        return csr_array((np.ones(len(self.stem_ids), np.float32), self.stem_ids, self.offsets), shape)


@dataclass(frozen=True)
class WordMatches:
    """Pairs of stems, sorted by source stem and then by descending score."""

    source: StemIndex
    target: StemIndex
    source_ids: np.ndarray  # [matches]
    target_ids: np.ndarray  # [matches]
    scores: np.ndarray  # [matches]: 0 to 1

    def to_matrix(self) -> csr_array:
        """Return [source stems, target stems]: the best score of each pair of stems."""
        _, best = np.unique(self.source_ids.astype(np.int64) << 32 | self.target_ids, return_index=True)
        shape = self.source.stem_count, self.target.stem_count
        return csr_array((self.scores[best], (self.source_ids[best], self.target_ids[best])), shape, np.float32)


def build_stem_indexes(
    text_pairs: Sequence[tuple[pl.Series, pl.Series]], lexicon: Lexicon | None
) -> list[tuple[StemIndex, StemIndex]]:
    """Index each source and target document in `text_pairs`. Each word type is processed once for all documents."""
    sources = _index_documents([source for source, _ in text_pairs], lexicon.source if lexicon else None)
    targets = _index_documents([target for _, target in text_pairs], lexicon.target if lexicon else None)
    return list(zip(sources, targets, strict=True))


def find_word_matches(source: StemIndex, target: StemIndex, lexicon: Lexicon | None) -> WordMatches:
    """Match stems that are spelled alike, and those that `lexicon`, the one of the indexes, lists as translations."""
    # In reverse order, the last stem with a key represents it.
    source_ids, target_ids = (np.flatnonzero(index.cognate_keys)[::-1] for index in (source, target))
    _, source_ranks, target_ranks = np.intersect1d(
        source.cognate_keys[source_ids], target.cognate_keys[target_ids], return_indices=True
    )
    source_ids, target_ids = source_ids[source_ranks], target_ids[target_ranks]
    frequencies = source.sentence_frequency[source_ids], target.sentence_frequency[target_ids]
    # A name has about the same frequency in both documents; a false cognate does not.
    scores = 0.9 * np.sqrt(np.minimum(*frequencies) / np.maximum(*frequencies))
    if lexicon is not None:
        lexicon_source_ids, lexicon_target_ids, lexicon_scores = lexicon.translation_table
        entry_source_ids = _map_vocabulary_to_stem_ids(lexicon.source, source)[lexicon_source_ids]
        entry_target_ids = _map_vocabulary_to_stem_ids(lexicon.target, target)[lexicon_target_ids]
        is_present = (entry_source_ids >= 0) & (entry_target_ids >= 0)
        source_ids = np.concatenate([source_ids, entry_source_ids[is_present]])
        target_ids = np.concatenate([target_ids, entry_target_ids[is_present]])
        scores = np.concatenate([scores, lexicon_scores[is_present]])
    order = np.lexsort((-scores, source_ids))
    return WordMatches(source, target, source_ids[order], target_ids[order], scores[order])


def _index_documents(documents: Sequence[pl.Series], vocabulary: Vocabulary | None) -> list[StemIndex]:
    words = tokenize_words(pl.concat(documents))
    form_stem_ids, first_forms = factorize_strings(words.stems)
    stems = [words.stems[form] for form in first_forms.tolist()]
    spelling_hashes = np.fromiter(map(hash, map(_strip_diacritics, stems)), np.int64, len(stems)) | 1
    vocabulary_ids = vocabulary.get_ids(stems) if vocabulary else None
    is_name = words.is_capitalized & (words.form_lengths > 1)
    is_cognate_form = words.is_number | (words.form_lengths >= _MIN_COGNATE_LENGTH) | is_name
    indexes = []
    for start, end in pairwise(accumulate(map(len, documents), initial=0)):
        token_offsets = words.offsets[start : end + 1] - words.offsets[start]
        form_ids = words.ids[words.offsets[start] : words.offsets[end]]
        token_stem_ids, first_tokens = factorize_keys(form_stem_ids[form_ids])
        shared_ids = form_stem_ids[form_ids[first_tokens]]  # of this document's stems, in `stems`
        is_cognate = np.bincount(token_stem_ids[is_cognate_form[form_ids]], minlength=len(shared_ids)) > 0
        entries = np.sort(np.repeat(np.arange(end - start) << 32, np.diff(token_offsets)) | token_stem_ids)
        entries = entries[np.diff(entries, prepend=-1) > 0]
        sentence_ids, stem_ids = entries >> 32, entries & 0xFFFFFFFF
        indexes.append(
            StemIndex(
                cognate_keys=spelling_hashes[shared_ids] * is_cognate,
                vocabulary_ids=None if vocabulary_ids is None else vocabulary_ids[shared_ids],
                stem_ids=stem_ids,
                sentence_ids=sentence_ids,
                offsets=np.searchsorted(sentence_ids, np.arange(end - start + 1)),
                sentence_frequency=np.bincount(stem_ids, minlength=len(shared_ids)),
                token_stem_ids=token_stem_ids,
                token_offsets=token_offsets,
            )
        )
    return indexes


@lru_cache(1 << 16)
def _strip_diacritics(stem: str) -> str:
    # Short stems keep them: diacritics alone distinguish short words, above all in Vietnamese.
    if stem.isascii() or len(stem) < _MIN_COGNATE_LENGTH:
        return stem
    return "".join(letter for letter in unicodedata.normalize("NFD", stem) if not unicodedata.combining(letter))


def _map_vocabulary_to_stem_ids(vocabulary: Vocabulary, index: StemIndex) -> np.ndarray:
    """Return the id in `index` of each word of `vocabulary`, or -1 where the document lacks it."""
    stem_ids = np.full(len(vocabulary.stems) + 1, -1, np.int32)
    stem_ids[index.vocabulary_ids] = np.arange(index.stem_count)
    return stem_ids
