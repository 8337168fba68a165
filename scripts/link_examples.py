"""Training examples for fit_link_weights.py, from reference alignments of subtitles and of documents."""

import json
import random
import re
import tempfile
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import batched
from pathlib import Path

import numpy as np
import polars as pl

from corpuskit.alignment.aligner import DocumentAligner
from corpuskit.alignment.content import ContentEvidence
from corpuskit.alignment.content_features import extract_content_features
from corpuskit.alignment.crf import compute_link_posteriors
from corpuskit.alignment.features import FEATURE_NAMES, IMPOSSIBLE_SCORE, LINK_TYPES, NULL_LINK_TYPE_COUNT, score_links
from corpuskit.alignment.lattice import AlignmentLattice
from corpuskit.alignment.prose import build_prose_sentences
from corpuskit.alignment.vectors import store_vectors
from corpuskit.alignment.weights import PROSE_MODE, TIMED_MODES
from corpuskit.language.embeddings import EmbeddingModel
from corpuskit.language.lexicon import Lexicon, train_lexicon
from corpuskit.subtitles.sentences import build_sentences
from corpuskit.subtitles.track import read_dialogue
from corpuskit.text.repair import repair_text
from corpuskit.text.tokenization import tokenize_words

ORACLE_SCORE = 12.0  # nats for a reference link, and against any other non-null link
MAX_ORACLE_DISTANCE = 3  # sentences; links of documents that end farther from the oracle path are not trained on
OMISSION_PROBABILITY = 0.04  # for each side of a link, in the "edited" variant
PASSAGE_LINKS = 8
EXCERPT_LINKS = 48

type Reference = Counter[tuple[str, ...]]  # (source, target) keys
type IndexLink = tuple[list[int], list[int]]


@dataclass
class Example:
    title: str
    mode: str
    variant: str  # "default", "no_lexicon", "unpunctuated" or "edited"
    lattice: AlignmentLattice
    content: ContentEvidence | None
    keys: list[list[str]]  # by side: strings that identify the sentences, and concatenate to the keys of `reference`
    reference: Reference
    link_indexes: np.ndarray  # [links]: the possible links, as flat indexes into [nodes, link types]
    features: np.ndarray  # [links, features]
    allowed_mask: np.ndarray  # [links]: whether the link is consistent with the reference
    corpus_weight: float = 1.0


def load_subtitle_examples(directories: Sequence[Path], model: EmbeddingModel | None) -> Iterator[Example]:
    paths_by_languages = defaultdict(list)
    for directory in directories:
        for path in sorted(directory.glob("*/gold.*.tsv")):
            paths_by_languages[path.name.split(".")[1]].append(path)
    for languages, paths in paths_by_languages.items():
        subtitle_paths = [[path.with_name(f"{code}.srt") for code in languages.split("-")] for path in paths]
        documents = [[read_subtitle_sentences(path) for path in pair] for pair in subtitle_paths]
        lexicon = bootstrap_lexicon(documents, model)
        for path, (_, target_path), (source, target) in zip(paths, subtitle_paths, documents, strict=True):
            lines = path.read_text(encoding="utf-8").splitlines()
            reference = Counter(tuple(map(normalize_text, line.split("\t"))) for line in lines)
            variants: dict[str, tuple[pl.DataFrame, Lexicon | None]] = {"default": (target, lexicon)}
            if not model:
                variants["no_lexicon"] = target, None
            if not model or model.is_static:
                variants["unpunctuated"] = read_subtitle_sentences(target_path, strip_punctuation=True), lexicon
            for variant, (variant_target, variant_lexicon) in variants.items():
                aligner = create_aligner([source, variant_target], variant_lexicon, model)
                keys = [[normalize_text(text) for text in side["text"]] for side in (source, variant_target)]
                for mode in TIMED_MODES:
                    yield build_example(path.parent.name, mode, variant, aligner, keys, reference)


def load_document_examples(directory: Path, model: EmbeddingModel | None) -> Iterator[Example]:
    if not (paths := sorted(directory.glob("*.gold"))):
        return
    references = [read_document_reference(path) for path in paths]
    documents = [
        [build_prose_sentences(pl.DataFrame({"text": lines}), language) for language, lines in sides.items()]
        for sides, _ in references
    ]
    lexicon = bootstrap_lexicon(documents, model)
    for path, (sides, links) in zip(paths, references, strict=True):
        rng = random.Random(path.name)
        all_indexes = [list(range(len(lines))) for lines in sides.values()]
        excerpts = [("default", all_indexes, links, lexicon), ("no_lexicon", all_indexes, links, None)]
        for excerpt_links in batched(links, EXCERPT_LINKS, strict=False):
            kept_links = omit_passages(excerpt_links, rng)
            indexes = [sorted({index for link in kept_links for index in link[side]}) for side in (0, 1)]
            excerpts += [("edited", indexes, kept_links, rng.choice([lexicon, None]))] * all(indexes)
        if not model or model.is_static:
            excerpts.append(("unpunctuated", all_indexes, links, lexicon))
        for variant, indexes, excerpt_links, excerpt_lexicon in excerpts:
            segments = list_segments(list(sides.values()), indexes, variant)
            if variant == "edited":
                segments = add_paragraphs(segments, excerpt_links, rng)
            keys = [side["key"].to_list() for side in segments]
            line_keys = [dict(side.group_by("line").agg(pl.col("key").str.join()).iter_rows()) for side in segments]
            reference = Counter(
                tuple("".join(line_keys[side][index] for index in link[side]) for side in (0, 1))
                for link in excerpt_links
                if all(link)
            )
            aligner = create_aligner(
                list(map(build_prose_sentences, segments, sides, strict=True)), excerpt_lexicon, model
            )
            yield build_example(path.stem, PROSE_MODE, variant, aligner, keys, reference)


def read_document_reference(path: Path) -> tuple[dict[str, list[str]], list[IndexLink]]:
    """Return the lines by language, source first, and the links. The line counts tell which side is the source."""
    link_lines = (line.split(":") for line in path.read_text(encoding="utf-8").splitlines() if line)
    links = [(json.loads(source), json.loads(target)) for source, target, *_ in link_lines]
    sides = {
        side.suffix[1:]: repair_text(pl.Series(side.read_text(encoding="utf-8").splitlines())).to_list()
        for side in path.parent.glob(f"{path.stem}.*")
        if side != path
    }
    source_count = max(index for source, _ in links for index in source) + 1
    return dict(sorted(sides.items(), key=lambda side: abs(len(side[1]) - source_count))), links


def omit_passages(links: Sequence[IndexLink], rng: random.Random) -> list[IndexLink]:
    """Empty one side of a few links, and of a passage. Sometimes the next passage loses its other side."""
    start, side, passage_count = rng.randrange(len(links)), rng.randrange(2), rng.randrange(3)
    edited = []
    for index, link in enumerate(links):
        passage = (index - start) // PASSAGE_LINKS
        omitted_side = (side + passage) % 2 if 0 <= passage < passage_count else rng.random() // OMISSION_PROBABILITY
        edited.append(([] if omitted_side == 0 else link[0], [] if omitted_side == 1 else link[1]))
    return edited


def list_segments(lines: list[list[str]], indexes: list[list[int]], variant: str) -> list[pl.DataFrame]:
    """Return each side's `line`, `text` and `key`. An unpunctuated target is split into clauses."""
    sides = [
        pl.DataFrame({"line": side_indexes, "text": [side_lines[index] for index in side_indexes]})
        for side_lines, side_indexes in zip(lines, indexes, strict=True)
    ]
    if variant == "unpunctuated":
        clauses = pl.col("text").str.replace_all(r"(.{40,}?), ", "$1\n").str.split("\n")
        sides[1] = sides[1].with_columns(clauses).explode("text")
        sides[1] = sides[1].with_columns((pl.col("text").str.replace_all(r"[.,!?;:…]", "") + " _").str.to_lowercase())
    return [side.with_columns(key=pl.format("<{}>", pl.int_range(pl.len()))) for side in sides]


def add_paragraphs(segments: list[pl.DataFrame], links: Sequence[IndexLink], rng: random.Random) -> list[pl.DataFrame]:
    """Start a paragraph at some links on both sides, and at some sentences on one side."""
    starting_links, noise = [link for link in links if rng.random() < 0.35], rng.choice([0.02, 0.05, 0.4])
    sides = []
    for side, side_segments in enumerate(segments):
        starts = {link[side][0] for link in starting_links if link[side]}
        is_start = [(line in starts) != (rng.random() < noise) for line in side_segments["line"]]
        sides.append(side_segments.with_columns(paragraph=np.cumsum(is_start)))
    return sides


def normalize_text(text: str) -> str:
    return re.sub(r"[\W_]+", "", text.casefold())


def read_subtitle_sentences(path: Path, strip_punctuation: bool = False) -> pl.DataFrame:
    cues = read_dialogue(path.read_bytes(), path.name, [path.stem])
    if strip_punctuation:
        cues = [cue._replace(text=re.sub(r"[.,!?…¿¡]", "", cue.text).lower()) for cue in cues]
    return build_sentences(cues, path.stem)


def create_aligner(sides: list[pl.DataFrame], lexicon: Lexicon | None, model: EmbeddingModel | None) -> DocumentAligner:
    if not model:
        return DocumentAligner(sides[0], sides[1], lexicon)
    with tempfile.TemporaryDirectory() as directory:
        source, target = store_vectors([side["text"].to_list() for side in sides], model, Path(directory))
        vectors = source.load_vectors(0, len(sides[0])), target.load_vectors(0, len(sides[1]))
    return DocumentAligner(sides[0], sides[1], lexicon, vectors)


def bootstrap_lexicon(documents: list[list[pl.DataFrame]], model: EmbeddingModel | None) -> Lexicon:
    """Train a lexicon on an alignment of `documents` that uses none, with the current weights."""
    sides: tuple[list[str], list[str]] = [], []
    for pair in documents:
        spans = create_aligner(pair, None, model).find_links().spans
        for side, sentences, side_spans in zip(sides, pair, (spans[:, :2], spans[:, 2:]), strict=True):
            texts = sentences["text"].to_list()
            side.extend(" ".join(texts[start:end]) for start, end in side_spans)
    return train_lexicon(*(tokenize_words(pl.Series(side)) for side in sides))


def compute_posteriors(
    lattice: AlignmentLattice, link_indexes: np.ndarray, link_scores: np.ndarray
) -> tuple[np.ndarray, float]:
    """Return the posteriors of the links at `link_indexes`, and the log partition function."""
    scores = np.full((lattice.node_count, len(LINK_TYPES)), IMPOSSIBLE_SCORE)
    scores.ravel()[link_indexes] = link_scores
    posteriors, log_partition = compute_link_posteriors(lattice, scores)
    return posteriors.take(link_indexes), log_partition


def mark_allowed_links(
    lattice: AlignmentLattice, link_indexes: np.ndarray, keys: list[list[str]], reference: Reference
) -> tuple[np.ndarray, np.ndarray]:
    """Return whether each link is consistent with `reference`, and whether it ends near the oracle path.

    The oracle path has as many reference links as the lattice permits. Sentences of reference pairs that no link can
    reproduce are latent: any link among them is allowed.
    """
    nodes, link_types = np.divmod(link_indexes, len(LINK_TYPES))
    is_null = link_types < NULL_LINK_TYPE_COUNT
    ends = np.stack(lattice.get_node_coordinates(), axis=1)[nodes]
    spans = np.stack([ends - LINK_TYPES[link_types], ends], axis=2)  # [links, side, start and end]
    span_keys = [
        pl.Series(["".join(side[max(end - size, 0) : end]) for end in range(len(side) + 1) for size in range(9)])
        for side in keys
    ]
    pairs = pl.DataFrame({str(s): span_keys[s].gather(ends[:, s] * 9 + LINK_TYPES[link_types, s]) for s in (0, 1)})
    is_correct = (pairs["0"] + "\t" + pairs["1"]).is_in(list(map("\t".join, reference))).to_numpy()
    oracle_scores = np.where(is_correct, ORACLE_SCORE, np.where(is_null, 0.0, -ORACLE_SCORE))
    oracle_posteriors = compute_posteriors(lattice, link_indexes, oracle_scores)[0]
    is_oracle = is_correct & (oracle_posteriors > 0.05)
    reachable_pairs = set(pairs.filter(is_correct).iter_rows())
    is_latent, is_allowed_null = np.ones(len(pairs), bool), np.zeros(len(pairs), bool)
    for side, side_keys in enumerate(keys):
        is_linked = np.zeros(len(side_keys) + 1, bool)
        for start, end in spans[is_oracle, side]:
            is_linked[start:end] = True
        unreachable_text = "|".join(pair[side] for pair in reference if pair not in reachable_pairs)
        latent_mask = [not is_linked[index] and key in unreachable_text for index, key in enumerate(side_keys)]
        latent_sums = np.append(0, np.cumsum(latent_mask))
        is_latent &= latent_sums[spans[:, side, 1]] - latent_sums[spans[:, side, 0]] == LINK_TYPES[link_types, side]
        is_allowed_null |= is_null & (LINK_TYPES[link_types, side] == 1) & ~is_linked[spans[:, side, 0]]
    # The oracle path passes each row between the end of one of its links and the start of the next.
    oracle_ends = np.vstack([[0, 0], ends[is_oracle], ends[-1]])
    lowest = oracle_ends[np.searchsorted(oracle_ends[:, 0], spans[:, 0, 0], "right") - 1, 1]
    highest = oracle_ends[np.searchsorted(oracle_ends[:, 0], ends[:, 0], "right").clip(max=len(oracle_ends) - 1), 1]
    is_near = (spans[:, 1, 0] >= lowest - MAX_ORACLE_DISTANCE) & (ends[:, 1] < highest + MAX_ORACLE_DISTANCE)
    return is_correct | is_latent | is_allowed_null, is_near | is_null


def build_example(
    title: str, mode: str, variant: str, aligner: DocumentAligner, keys: list[list[str]], reference: Reference
) -> Example:
    lattice = aligner.build_lattice(np.full(len(keys[0]), mode == "by_time"))
    content = aligner.build_content(lattice)
    scores = score_links(lattice, np.zeros((len(TIMED_MODES), len(FEATURE_NAMES))))
    columns = [extract_content_features(lattice, content, scores)] if content else []
    link_indexes = np.flatnonzero(scores > IMPOSSIBLE_SCORE)
    allowed_mask, is_near = mark_allowed_links(lattice, link_indexes, keys, reference)
    is_kept = is_near | (mode != PROSE_MODE)
    link_indexes = link_indexes[is_kept]
    # The score is linear in the weights, so a one-hot weight vector extracts a feature.
    one_hot_weights = (np.stack([one_hot] * len(TIMED_MODES)) for one_hot in np.eye(len(FEATURE_NAMES)))
    surface = np.stack([score_links(lattice, weights).take(link_indexes) for weights in one_hot_weights], 1)
    features = np.hstack([surface, *(column[is_kept] for column in columns)], dtype=np.float32)
    return Example(
        title, mode, variant, lattice, content, keys, reference, link_indexes, features, allowed_mask[is_kept]
    )
