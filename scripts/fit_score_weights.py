"""Fit the divergence regressions behind a pair's `score`, and write corpuskit/filters/quality_weights.json.

    python scripts/fit_score_weights.py DIRECTORY... [--clean FILE.tsv...] [--encoder MODEL] [--only NAME...]

Each DIRECTORY holds `[name.]SRC-TGT.tsv` files of source, target and label: V (valid) and F (free) are good;
A (misaligned), L (wrong language) and D (divergent) are bad; other labels are ignored. `--clean` files, named likewise,
hold only good pairs. The report scores each target language with weights that were fitted to the other languages.
Without `--encoder`, the stored regression for sentence encoders is kept.
"""

import argparse
import json
from dataclasses import dataclass, replace
from pathlib import Path
from unittest.mock import patch

import numpy as np
import polars as pl
from scipy.optimize import minimize
from scipy.stats import mannwhitneyu

from corpuskit.corpus.document_kind import add_kind_column
from corpuskit.filters import quality
from corpuskit.filters.batch import Batch
from corpuskit.filters.classifier import compute_logit, compute_sigmoid
from corpuskit.filters.fitting import fit_filter_state
from corpuskit.filters.presets import PRESETS
from corpuskit.inputs.pair_repair import repair_pairs
from corpuskit.language.embeddings import DEFAULT_STATIC_MODEL, resolve_model
from corpuskit.pipeline.sampling import prepare_sample, shuffle_blocks
from corpuskit.text.language_codes import parse_language_pair

GOOD_LABELS, BAD_LABELS = ("V", "F"), ("A", "L", "D")
L2_PENALTY = 50
MIN_BAD_RATE = 0.02
RELIABILITY_BINS = (0, 0.1, 0.3, 0.5, 0.7, 0.9, 0.97, 1.001)


@dataclass
class LabeledCorpus:
    path: Path
    batch: Batch
    labels: np.ndarray
    filter_scores: dict[str, np.ndarray]
    is_dropped: np.ndarray  # by a filter other than low_score
    features: dict[str, np.ndarray]  # centered on the corpus


def load_corpus(path, scores_adequacy, model):
    rows = [[*line.split("\t"), "V"][:3] for line in path.read_text(encoding="utf-8").split("\n") if line]
    rows.sort(key=lambda row: row[0][::-1])  # published files are sorted by label
    table = pl.DataFrame(rows, ["source", "target", "label"], orient="row")
    langs = parse_language_pair(path.stem.rpartition(".")[2])
    pairs = repair_pairs(add_kind_column(table.with_columns(document=pl.lit(""), start_ms=None), [""]), langs)
    sample = prepare_sample(shuffle_blocks(pairs.select("source", "target")).with_columns(is_in_domain=True))
    with patch("corpuskit.filters.fitting.calibrate_quality", return_value={}):
        batch = Batch(pairs, langs, fit_filter_state(sample, langs, scores_adequacy, model))
    filters = [rule for rule in PRESETS["default"] if rule is not quality.LOW_SCORE]
    scores = {rule.name: np.asarray(batch.get_or_compute(rule.score), np.float32) for rule in filters}
    is_dropped = np.any([scores[rule.name] > rule.threshold for rule in filters], axis=0)
    features = quality.collect_features(batch, batch.state.similarity is not None)
    centered = {name: values - np.mean(values[~is_dropped]) for name, values in features.items()}
    return LabeledCorpus(path, batch, table["label"].to_numpy(), scores, is_dropped, centered)


def fit_regression(corpora):
    """Fit log-likelihood ratios: each corpus's own rate of bad pairs is a fixed offset."""
    names = list(corpora[0].features)
    parts = []
    for corpus in corpora:
        is_used = np.isin(corpus.labels, GOOD_LABELS + BAD_LABELS)
        is_bad = np.isin(corpus.labels[is_used], BAD_LABELS)
        offsets = np.full(len(is_bad), compute_logit(max(is_bad.mean(), MIN_BAD_RATE)))
        example_weights = np.full(len(is_bad), (1000 / len(is_bad)) ** 0.5)  # large corpora must not dominate
        parts.append(
            (np.column_stack([corpus.features[name] for name in names])[is_used], is_bad, offsets, example_weights)
        )
    features, is_bad, offsets, example_weights = map(np.concatenate, zip(*parts, strict=True))
    scales = np.append(1, features.std(axis=0) + 0.02)
    features = np.column_stack([np.ones(len(features)), features]) / scales

    def compute_loss(weights):
        logits = features @ weights + offsets
        loss = example_weights @ (np.logaddexp(0, logits) - is_bad * logits) + L2_PENALTY / 2 * weights @ weights
        return loss, features.T @ (example_weights * (compute_sigmoid(logits) - is_bad)) + L2_PENALTY * weights

    bias, *weights = (minimize(compute_loss, np.zeros(len(scales)), jac=True, method="L-BFGS-B").x / scales).round(3)
    return {"bias": float(bias), "weights": {name: float(w) for name, w in zip(names, weights, strict=True) if w}}


def score_corpus(corpus, regression):
    """Return `score` as `clean` computes it, but with `regression`."""
    batch, state = corpus.batch, corpus.batch.state
    regressions = {name: {"bias": 0, "weights": {"log_length": 0}} for name in ("surface", "lexical")}
    regressions[quality.get_regression_name(state, True)] = regression
    with patch.object(quality, "load_regressions", return_value=regressions):
        batch.state = replace(state, quality_offsets=quality.calibrate_quality(batch))
        return quality.score_pairs(batch, corpus.filter_scores)


def report_held_out(labeled, clean):
    rows, outcomes = [], []
    for corpus in labeled:
        language = corpus.batch.langs.target
        scores = score_corpus(corpus, fit_regression([c for c in labeled + clean if c.batch.langs.target != language]))
        is_dropped = corpus.is_dropped | (1 - scores > quality.LOW_SCORE.threshold)
        is_valid, is_bad = corpus.labels == "V", np.isin(corpus.labels, BAD_LABELS)
        auc = mannwhitneyu(scores[is_valid], scores[is_bad]).statistic / is_valid.sum() / is_bad.sum()
        is_wrong = is_bad & (corpus.labels != "D")
        recall = is_dropped[is_wrong].mean() if is_wrong.any() else None
        rows.append((corpus.path.parent.name, corpus.path.stem, auc, recall, is_dropped[is_valid].mean()))
        outcomes.append(np.column_stack([scores, is_valid])[is_valid | is_bad])
    table = pl.DataFrame(rows, ["directory", "file", "AUC", "bad dropped", "good lost"], orient="row")
    scores, is_valid = np.concatenate(outcomes).T
    bins = pl.DataFrame({"bin": np.digitize(scores, RELIABILITY_BINS), "score": scores, "valid": is_valid})
    with pl.Config(tbl_rows=-1, float_precision=3, tbl_hide_dataframe_shape=True, tbl_hide_column_data_types=True):
        print(table, table.drop("file").group_by("directory", maintain_order=True).mean(), sep="\n")
        print(bins.group_by("bin").agg(pl.len(), pl.col("score", "valid").mean()).sort("bin"))


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("directories", type=Path, nargs="+")
    parser.add_argument("--clean", type=Path, nargs="*", default=[])
    parser.add_argument("--encoder", help="a sentence-transformers model")
    parser.add_argument("--only", nargs="+", help="fit only these regressions")
    options = parser.parse_args()
    paths = [path for directory in options.directories for path in sorted(directory.glob("*.tsv"))]
    settings = {"surface": (False, None), "lexical": (True, None)}
    settings["static"] = True, resolve_model(DEFAULT_STATIC_MODEL, is_static=True)
    if options.encoder:
        settings["encoder"] = True, resolve_model(options.encoder, is_static=False)
    for name in options.only or settings:
        labeled, clean = ([load_corpus(path, *settings[name]) for path in group] for group in (paths, options.clean))
        print(f"\n{name}, each language held out:")
        report_held_out(labeled, clean)
        regressions = json.loads(quality.WEIGHTS_PATH.read_bytes()) | {name: fit_regression(labeled + clean)}
        quality.WEIGHTS_PATH.write_text(json.dumps(regressions, indent=1) + "\n", encoding="utf-8")


if __name__ == "__main__":
    main()
