"""Train the sentence aligner's CRF on reference alignments, and update corpuskit/alignment/weights.json.

    python scripts/fit_link_weights.py GOLD... [--embeddings NAME | --semantic NAME] [--cross-validate]

A GOLD directory of subtitles has a subdirectory per title, with `LANG.srt` files and `gold.SRC-TGT.tsv`. One of
documents has `NAME.LANG` files with a sentence per line, and `NAME.gold` with a link per line, as in `[0, 1]:[0]`.
Each title is also used without a lexicon and without the target's punctuation, and documents also with omissions and
paragraphs, so that one set of weights fits all conditions. Fit without embeddings, then with static ones, then with an
encoder: each is the prior mean of the next.
`--cross-validate` writes nothing: it scores each title with weights from the other folds.
"""

import argparse
import json
from collections import Counter
from dataclasses import replace
from pathlib import Path

import numpy as np
from link_examples import Example, compute_posteriors, load_document_examples, load_subtitle_examples
from scipy.optimize import minimize

from corpuskit.alignment.crf import predict_links
from corpuskit.alignment.weights import ALL_FEATURE_NAMES, PROSE_MODE, WEIGHTS_PATH, format_weights_key
from corpuskit.language.embeddings import resolve_model

L2_PENALTY = 0.5
VARIANT_WEIGHTS = {"default": 1.0, "no_lexicon": 0.4, "edited": 0.5, "unpunctuated": 0.15}
REFERENCE_VIOLATION_COST = 6.0  # nats; finite, because the references contain errors
MAX_ITERATIONS = 40


def get_example_weight(example: Example) -> float:
    return VARIANT_WEIGHTS[example.variant] * example.corpus_weight


def balance_corpora(corpora: list[list[Example]]) -> list[Example]:
    """Give each corpus the total weight of the largest, so that no genre dominates."""
    link_counts = [sum(example.reference.total() for example in corpus) for corpus in corpora]
    return [
        replace(example, corpus_weight=max(link_counts) / link_count)
        for corpus, link_count in zip(corpora, link_counts, strict=True)
        for example in corpus
    ]


def fit_weights(examples: list[Example], prior_mean: np.ndarray, initial_weights: np.ndarray) -> np.ndarray:
    """Minimize the L2-regularized negative log-likelihood of the allowed paths with L-BFGS."""
    # The features are correlated and differ widely in scale, so the optimizer works on whitened weights.
    hessian = 2 * L2_PENALTY * np.eye(len(prior_mean))
    for example in examples:
        posteriors, _ = compute_posteriors(example.lattice, example.link_indexes, example.features @ initial_weights)
        variances = get_example_weight(example) * posteriors * (1 - posteriors)
        features = example.features[variances > 1e-4]
        hessian += features.T * variances[variances > 1e-4] @ features / 4
    whitening = np.linalg.inv(np.linalg.cholesky(hessian)).T

    def compute_loss_and_gradient(step: np.ndarray) -> tuple[float, np.ndarray]:
        weights = initial_weights + whitening @ step
        loss, gradient = L2_PENALTY * np.sum((weights - prior_mean) ** 2), 2 * L2_PENALTY * (weights - prior_mean)
        for example in examples:
            scores = (example.features @ weights.astype(np.float32)).astype(np.float64)
            (free, free_log_partition), (clamped, clamped_log_partition) = (
                compute_posteriors(example.lattice, example.link_indexes, scores - cost * ~example.allowed_mask)
                for cost in (0.0, REFERENCE_VIOLATION_COST)
            )
            links = np.flatnonzero(np.abs(free - clamped) > 1e-6)
            loss += get_example_weight(example) * (free_log_partition - clamped_log_partition)
            gradient += get_example_weight(example) * ((free - clamped)[links] @ example.features[links])
        return loss, gradient @ whitening

    options = {"maxiter": MAX_ITERATIONS, "ftol": 1e-4, "maxcor": MAX_ITERATIONS}
    result = minimize(compute_loss_and_gradient, 0 * prior_mean, jac=True, method="L-BFGS-B", options=options)
    return initial_weights + whitening @ result.x


def compute_f1_counts(example: Example, weights: np.ndarray) -> np.ndarray:
    """Return the numerator and the denominator of F1."""
    source, target = example.keys
    links, _ = predict_links(example.lattice, example.content, np.stack([weights, weights]), example.mode == PROSE_MODE)
    predicted = Counter(("".join(source[i0:i]), "".join(target[j0:j])) for i0, i, j0, j in links.spans)
    return np.array([2 * (predicted & example.reference).total(), predicted.total() + example.reference.total()])


def cross_validate(examples: list[Example], prior_mean: np.ndarray, fold_count: int = 3) -> dict[str, np.ndarray]:
    """Return the F1 counts of each title."""
    titles = list(dict.fromkeys(example.title for example in examples))
    counts = {title: np.zeros(2) for title in titles}
    for fold in range(fold_count):
        held_out = titles[fold::fold_count]
        weights = fit_weights(
            [example for example in examples if example.title not in held_out], prior_mean, prior_mean
        )
        for example in examples:
            if example.title in held_out and example.variant == "default":
                counts[example.title] += compute_f1_counts(example, weights)
    return counts


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("gold", type=Path, nargs="+", metavar="GOLD", help="a directory of reference alignments")
    parser.add_argument("--embeddings", metavar="NAME", help="fit the weights for static embeddings")
    parser.add_argument("--semantic", metavar="NAME", help="fit the weights for a sentence encoder")
    parser.add_argument("--cross-validate", action="store_true", help="print held-out F1 instead of writing weights")
    args = parser.parse_args()
    name = args.semantic or args.embeddings
    model = resolve_model(name, is_static=not args.semantic) if name else None
    examples = list(load_subtitle_examples(args.gold, model))
    examples += balance_corpora([list(load_document_examples(directory, model)) for directory in args.gold])
    stored = json.loads(WEIGHTS_PATH.read_bytes())
    for mode in dict.fromkeys(example.mode for example in examples):
        mode_examples = [example for example in examples if example.mode == mode]
        names = ALL_FEATURE_NAMES[: mode_examples[0].features.shape[1]]
        key = format_weights_key(mode, model and ("static" if model.is_static else "neural"))
        base_key = format_weights_key(mode, "static" if args.semantic else None)
        base_weights, weights = (np.array([stored[k].get(name, 0.0) for name in names]) for k in (base_key, key))
        prior_mean = base_weights * bool(model)
        if args.cross_validate:
            counts = cross_validate(mode_examples, prior_mean)
            for title, (numerator, denominator) in (counts | {"all": sum(counts.values(), np.zeros(2))}).items():
                print(f"{key} {title}: held-out F1 {numerator / denominator:.3f}")
        else:
            weights = fit_weights(mode_examples, prior_mean, weights).round(3)
            stored[key] = {name: weight for name, weight in zip(names, weights.tolist(), strict=True) if weight}
            WEIGHTS_PATH.write_text(json.dumps(stored, indent=1) + "\n", encoding="utf-8")


if __name__ == "__main__":
    main()
