"""The evidence behind the content features: token likelihoods, sentence cosines, paragraphs and quotations."""

import re
from functools import partial
from typing import NamedTuple

import numpy as np
lazy from scipy.sparse import csr_array

from corpuskit.alignment.lattice import AlignmentLattice, DocumentSentences
from corpuskit.alignment.token_evidence import MAX_SPAN, Tokens, Windows, build_windows, compute_token_evidence
from corpuskit.alignment.vectors import DocumentVectors
from corpuskit.alignment.word_matches import StemIndex, WordMatches
from corpuskit.language.embeddings import MAX_EMBEDDED_TOKENS

# Columns of ContentSide.attributes.
VECTOR_WEIGHT = 0  # of the sentence's vector in the sum for a span
BEST_COSINE = 1  # with a sentence of its window
BEST_EVIDENCE = 2  # and 3: the signed square root of the best token evidence, for each channel
ANCHOR_DISTANCE = 4  # log(1 + sentences to the nearest anchor), scaled by the documents' anchor density
PARAGRAPH_END = 5  # if the sentence ends a paragraph, the agreement of the two documents' paragraphs; otherwise 0
OPENS_QUOTE = 6
CLOSES_QUOTE = 7
HAS_QUOTE = 8
LOG_WORD_FRACTION = 9  # of the characters that are letters

CHANNELS = ("word", "token")  # the token evidence from word matches, and from embeddings
_TEMPERATURES = {"static": 0.1, "neural": 0.1}  # the affinity of two tokens is exp(cosine / temperature)
_WORD_MATCH_AFFINITY = 300  # of a word match with the score 1
_WINDOW_MARGIN = 1  # sentences outside the band
_MAX_ANCHOR_DISTANCE = 12
_PARAGRAPH_PRIOR_ANCHORS = 4
_QUOTES = "\"'“”‘’«»„‚‹›「」『』"
_QUOTE = re.compile(rf"(?<!\w)[{_QUOTES}]|[{_QUOTES}](?![a-zà-ÿ])")  # not an apostrophe within a word


class ContentSide(NamedTuple):
    windows: Windows
    evidence: np.ndarray  # [channels, cells, columns]; see `compute_token_evidence`
    attributes: np.ndarray  # [sentences, columns]
    inverse_norms: np.ndarray  # [sentences, MAX_SPAN]: of the vector of the n + 1 sentences that end with this one


class ContentEvidence(NamedTuple):
    source: ContentSide
    target: ContentSide
    cosines: np.ndarray  # [source cells]


def build_content_evidence(
    documents: tuple[DocumentSentences, DocumentSentences],
    lattice: AlignmentLattice,
    matches: WordMatches,
    anchor_indexes: tuple[np.ndarray, np.ndarray],
) -> ContentEvidence:
    """`documents` and `anchor_indexes` are the source's and the target's."""
    source, target = documents
    starts = np.maximum(lattice.min_columns[:-1] - _WINDOW_MARGIN, 0)
    ends = np.minimum(lattice.max_columns[1:] + _WINDOW_MARGIN, len(target.texts))
    columns = np.arange(len(target.texts))
    transposed = np.searchsorted(ends, columns, "right"), np.searchsorted(starts, columns, "right")
    windows = build_windows(starts, ends), build_windows(*transposed)
    cosines = np.zeros(windows[0].cell_count, np.float32)
    if source.vectors and target.vectors:
        for index, (start, end, base) in enumerate(zip(*windows[0], strict=True)):
            row = target.vectors.sentence_vectors[start:end] @ source.vectors.sentence_vectors[index]
            cosines[base + start : base + end] = row
    cell_rows = np.repeat(np.arange(len(starts)), ends - starts)
    cell_sentences = cell_rows, np.arange(len(cosines)) - windows[0].bases[cell_rows]
    paragraph_agreement = _measure_paragraph_agreement(documents, anchor_indexes)
    match_table = matches.to_matrix()
    words = _list_words(matches.source), _list_words(matches.target)

    sides = []
    for side, (own, other) in enumerate((documents, documents[::-1])):
        affinity = partial(_compute_word_affinity, match_table if side else match_table.T.tocsr())
        word_evidence = compute_token_evidence(words[side], words[1 - side], windows[side], affinity)
        evidence = np.stack([word_evidence, _compute_embedding_evidence(own, other, windows[side], word_evidence)])
        attributes = _build_attributes(own, anchor_indexes[side], paragraph_agreement)
        np.maximum.at(attributes[:, BEST_COSINE], cell_sentences[side], cosines)
        best = np.maximum.reduceat(evidence[:, :, 0], windows[side].bases + windows[side].starts, axis=1).T
        attributes[:, BEST_EVIDENCE : BEST_EVIDENCE + len(CHANNELS)] = np.sign(best) * np.sqrt(np.abs(best))
        inverse_norms = _compute_inverse_norms(own.vectors, attributes[:, VECTOR_WEIGHT])
        sides.append(ContentSide(windows[side], evidence, attributes, inverse_norms))
    return ContentEvidence(sides[0], sides[1], cosines)


def _list_words(index: StemIndex) -> Tokens:
    """Return the first MAX_EMBEDDED_TOKENS stems of each sentence, which bounds the size of an affinity matrix."""
    counts = np.diff(index.token_offsets)
    positions = np.arange(len(index.token_stem_ids)) - np.repeat(index.token_offsets[:-1], counts)
    offsets = np.append(0, np.cumsum(np.minimum(counts, MAX_EMBEDDED_TOKENS)))
    return Tokens(index.token_stem_ids[positions < MAX_EMBEDDED_TOKENS], offsets)


def _compute_word_affinity(table: csr_array, other_types: np.ndarray, own_types: np.ndarray) -> np.ndarray:
    return 1 + _WORD_MATCH_AFFINITY * table[other_types][:, own_types].toarray()


def _compute_embedding_evidence(
    own: DocumentSentences, other: DocumentSentences, windows: Windows, word_evidence: np.ndarray
) -> np.ndarray:
    if not own.vectors or not other.vectors:
        return np.zeros_like(word_evidence)
    own_vectors, other_vectors = own.vectors.token_vectors, other.vectors.token_vectors
    temperature = np.float32(_TEMPERATURES[own.vectors.kind])

    def compute_affinity(other_types: np.ndarray, own_types: np.ndarray) -> np.ndarray:
        return np.exp(other_vectors[other_types] @ (own_vectors[own_types].T / temperature))

    tokens = (Tokens(vectors.token_ids, vectors.offsets) for vectors in (own.vectors, other.vectors))
    return compute_token_evidence(next(tokens), next(tokens), windows, compute_affinity)


def _build_attributes(document: DocumentSentences, anchors: np.ndarray, paragraph_agreement: float) -> np.ndarray:
    attributes = np.zeros((len(document.texts), LOG_WORD_FRACTION + 1))
    attributes[:, VECTOR_WEIGHT] = np.sqrt(document.lengths)
    if len(anchors):
        indexes = np.arange(len(attributes))
        nearest = anchors[np.rint(np.interp(indexes, anchors, np.arange(len(anchors)))).astype(np.int64)]
        # Where anchors are rare, their absence means little.
        spacing = max(float(np.median(np.diff(anchors))), 1) if len(anchors) > 3 else len(attributes)
        attributes[:, ANCHOR_DISTANCE] = np.log1p(np.minimum(np.abs(indexes - nearest) / spacing, _MAX_ANCHOR_DISTANCE))
    attributes[:, PARAGRAPH_END] = _mark_paragraph_ends(document) * paragraph_agreement
    attributes[:, OPENS_QUOTE] = [text[:1] in _QUOTES for text in document.texts]
    attributes[:, CLOSES_QUOTE] = [text[-1:] in _QUOTES for text in document.texts]
    attributes[:, HAS_QUOTE] = [bool(_QUOTE.search(text)) for text in document.texts]
    letter_counts = document.sentences["text"].str.count_matches(r"[\pL\pM]").to_numpy()
    attributes[:, LOG_WORD_FRACTION] = np.log((letter_counts + 1) / document.lengths)
    return attributes


def _mark_paragraph_ends(document: DocumentSentences) -> np.ndarray:
    if "ends_paragraph" not in document.sentences:
        return np.zeros(len(document.texts), np.bool_)
    return document.sentences["ends_paragraph"].to_numpy()


def _measure_paragraph_agreement(
    documents: tuple[DocumentSentences, DocumentSentences], anchor_indexes: tuple[np.ndarray, np.ndarray]
) -> float:
    """Return the correlation, from 0 to 1, of paragraph ends at the anchors. A translation may have its own layout."""
    source, target = (_mark_paragraph_ends(document) for document in documents)
    if not source.any() or not target.any():
        return 0.0
    source, target = source[anchor_indexes[0]], target[anchor_indexes[1]]
    if len(source) < 2 or not source.std() * target.std():
        return 0.0
    return max(float(np.corrcoef(source, target)[0, 1]), 0) * len(source) / (len(source) + _PARAGRAPH_PRIOR_ANCHORS)


def _compute_inverse_norms(vectors: DocumentVectors | None, weights: np.ndarray) -> np.ndarray:
    inverse_norms = np.zeros((len(weights), MAX_SPAN))
    if vectors:
        weighted = vectors.sentence_vectors * weights[:, None].astype(np.float32)
        sums = np.zeros_like(weighted)
        for span in range(min(MAX_SPAN, len(weights))):
            sums[span:] += weighted[: len(weights) - span]
            inverse_norms[:, span] = 1 / np.sqrt(np.einsum("ij,ij->i", sums, sums) + 1e-6)
    return inverse_norms
