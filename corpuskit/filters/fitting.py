"""Fitting of a FilterState to a sample: word counts, lengths, the lexicon, the classifiers and the noise rate."""

from dataclasses import replace

import numpy as np
import polars as pl
from threadpoolctl import threadpool_limits

from corpuskit.filters import adequacy, heuristics, language
from corpuskit.filters.batch import Batch
from corpuskit.filters.classifier import NoiseClassifier, compute_logit, compute_sigmoid, fit_noise_classifier
from corpuskit.filters.features import extract_features
from corpuskit.filters.negatives import apply_final_period_dropout, draw_unrelated_rows, truncate_side
from corpuskit.filters.noise_prior import find_boilerplate_candidates
from corpuskit.filters.quality import calibrate_quality
from corpuskit.filters.similarity import calibrate_similarity, compare_sentences
from corpuskit.filters.state import FilterState
from corpuskit.language.embeddings import EmbeddingModel
from corpuskit.language.lexicon import train_lexicon
from corpuskit.text.language_codes import LanguagePair

MIN_EMBEDDED_PAIRS = 30  # with fewer, the classifier drops correct pairs
MIN_LEXICON_PAIRS = 500
_MIN_IN_DOMAIN_PAIRS = 1000
_MAX_FITTING_PAIRS = 12_000
_MAX_STATIC_FITTING_PAIRS, _MAX_ENCODER_FITTING_PAIRS = 4000, 1000
_MIN_NEGATIVES = 1000  # per class
_LEXICON_BUDGET = 30_000_000  # token pairs
_MAX_ROUNDS = 6
_CONVERGED_FRACTION = 0.1  # of the lexicon's training pairs that the next round would add or remove
_MIN_KEPT_PAIRS = 50
_MIN_SIGNAL_Z_SCORE = 4.0
_MIN_EMBEDDING_SEPARATION = 1.5
_MIN_SIGNAL_TEST_PAIRS = 50  # fewer pairs are never declared to contain no translations
_MIN_PARALLEL_LENGTH_CORRELATION = 0.5


def fit_filter_state(
    sample: pl.DataFrame, langs: LanguagePair, scores_adequacy: bool, embedding_model: EmbeddingModel | None = None
) -> FilterState:
    """Fit to `sample`, which is from `sample_pairs`. Without `scores_adequacy`, train no lexicon or classifier.

    Auxiliary pairs train the lexicon. They enter the length statistics and the classifiers only if fewer than
    _MIN_IN_DOMAIN_PAIRS pairs are in-domain.
    """
    usable = _select_usable_pairs(sample, langs)
    fitting_count = min(max(int(usable.pairs["is_in_domain"].sum()), _MIN_IN_DOMAIN_PAIRS), _MAX_FITTING_PAIRS)
    state = heuristics.fit_length_model(_slice_batch(usable, fitting_count, usable.state))
    if scores_adequacy and len(usable) >= (MIN_EMBEDDED_PAIRS if embedding_model else MIN_LEXICON_PAIRS):
        usable.set_state(state)
        with threadpool_limits(1):  # the order of a threaded sum would make the result depend on the machine
            state = _SelfTraining(usable, fitting_count, embedding_model).run()
    if not len(usable):
        return state
    calibration = _slice_batch(usable, min(fitting_count, _get_max_embedded_pairs(embedding_model)), state)
    return replace(state, quality_offsets=calibrate_quality(calibration))


def _select_usable_pairs(sample: pl.DataFrame, langs: LanguagePair) -> Batch:
    """Return the pairs that are fit for training, with a state that has the word counts."""
    batch = Batch(sample.with_columns(document=pl.lit("")), langs, FilterState())
    batch.set_state(language.fit_word_counts(batch))
    # Copies and untranslated text would teach the lexicon that words translate themselves.
    is_usable = (language.score_wrong_language(batch) < 0.5) & (
        language.score_partial_translation(batch) < language.PARTIAL.threshold
    )
    is_usable &= ~heuristics.score_copied(batch).to_numpy() & ~heuristics.score_empty(batch)
    # Boilerplate would appear in every fold, and so be scored with its own counts.
    is_distinct = is_usable & ~find_boilerplate_candidates(batch).any(axis=0)
    if is_distinct.sum() >= min(MIN_LEXICON_PAIRS, is_usable.sum() / 3):
        is_usable = is_distinct
    return Batch(batch.pairs.filter(is_usable), langs, replace(batch.state, pair_count=int(is_usable.sum())))


def _get_max_embedded_pairs(model: EmbeddingModel | None) -> int:
    return _MAX_ENCODER_FITTING_PAIRS if model and not model.is_static else _MAX_STATIC_FITTING_PAIRS


def _slice_batch(batch: Batch, row_count: int, state: FilterState) -> Batch:
    return Batch(batch.pairs.head(row_count), batch.langs, state)


class _SelfTraining:
    """Trains the lexicon and the classifiers again on the pairs that survive, until that set converges."""

    def __init__(self, sample: Batch, fitting_count: int, embedding_model: EmbeddingModel | None) -> None:
        self._sample = sample
        self._initial_state = self._state = sample.state
        self._real = _slice_batch(sample, fitting_count, self._state)
        if embedding_model:
            self._embedded_pairs = self._real.pairs.head(_get_max_embedded_pairs(embedding_model))
            similarity, self._embeddings = calibrate_similarity(embedding_model, self._embedded_pairs)
            self._state = replace(self._state, similarity=similarity)

    def run(self) -> FilterState:
        keep_mask = np.ones(len(self._sample), np.bool_)
        if self._state.similarity:  # embeddings need no training, so they select the first lexicon's pairs
            log_ratios = self._fit_similarity_classifier(keep_mask)
            if self._has_signal():
                keep_mask = self._compute_keep_mask(log_ratios)
        for _ in range(_MAX_ROUNDS):
            self._fit_lexical_classifier(keep_mask)
            log_ratios = self._fit_similarity_classifier(keep_mask)
            if not self._has_signal():
                break
            if keep_mask.all() and self._get_classifier().noise_rate < _CONVERGED_FRACTION:
                break
            previous, keep_mask = keep_mask, self._compute_keep_mask(log_ratios)
            if (
                keep_mask != previous
            ).sum() < _CONVERGED_FRACTION * previous.sum() or keep_mask.sum() < _MIN_KEPT_PAIRS:
                break
        self._adapt_noise_rate()
        return self._validate_state()

    def _adapt_noise_rate(self) -> None:
        """Estimate the noise rate from the in-domain pairs alone, since auxiliary pairs would dilute it."""
        pairs, classifier = self._real.pairs.filter("is_in_domain"), self._state.lexical_classifier
        if classifier and not self._state.similarity and 0 < len(pairs) < len(self._real):
            features = extract_features(Batch(pairs, self._real.langs, self._state))
            self._state = replace(self._state, lexical_classifier=classifier.adapt_priors(features))

    def _get_classifier(self) -> NoiseClassifier:
        classifier = self._state.similarity_classifier or self._state.lexical_classifier
        assert classifier is not None
        return classifier

    def _has_signal(self) -> bool:
        return self._get_classifier().signal_z_score >= _MIN_SIGNAL_Z_SCORE

    def _validate_state(self) -> FilterState:
        """Return the fitted state, or one that does not check meaning, or one that has no translations.

        Without a lexicon, weak evidence on pairs whose lengths agree means that the embeddings lack the language.
        """
        has_signal = self._has_signal()
        separation = self._state.similarity.separation if self._state.similarity else 0
        if not self._state.lexicon and not (has_signal and separation >= _MIN_EMBEDDING_SEPARATION):
            lengths = pl.DataFrame([np.log(side.character_counts) for side in self._real.sides], ["source", "target"])
            correlation = lengths.select(pl.corr("source", "target").fill_nan(1)).item()
            if correlation > _MIN_PARALLEL_LENGTH_CORRELATION or len(self._real) < _MIN_SIGNAL_TEST_PAIRS:
                return self._initial_state
        return replace(self._state, has_translations=has_signal)

    def _compute_keep_mask(self, embedded_log_ratios: np.ndarray) -> np.ndarray:
        """Return a mask over the sample. `embedded_log_ratios` replace the lexical ones of its first pairs."""
        noise_rate = self._get_classifier().noise_rate
        self._sample.set_state(replace(self._state, similarity=None, similarity_classifier=None))
        log_ratios, _, _ = adequacy.compute_log_ratios(self._sample)
        log_ratios[: len(embedded_log_ratios)] = embedded_log_ratios
        # Under heavy noise, few pairs are more likely good than bad until the lexicon has improved.
        return compute_sigmoid(-log_ratios - compute_logit(noise_rate)) > min(0.5, 2 * (1 - noise_rate))

    def _fit_lexical_classifier(self, keep_mask: np.ndarray) -> None:
        langs = self._sample.langs
        kept_real_pairs = self._real.pairs.filter(keep_mask[: len(self._real)]).select("source", "target")
        self._state = heuristics.fit_length_model(Batch(kept_real_pairs, langs, self._state))
        if len(self._sample) < MIN_LEXICON_PAIRS:
            return
        training = self._sample if keep_mask.all() else Batch(self._sample.pairs.filter(keep_mask), langs, self._state)
        self._state = replace(
            self._state,
            lexicon=train_lexicon(training.source.words, training.target.words, _choose_model_count(training)),
        )
        self._real.set_state(self._state)
        classes = [
            apply_final_period_dropout(self._real.pairs.select("source", "target")),
            *(
                apply_final_period_dropout(_pair_rows(self._real, *rows))
                for rows in draw_unrelated_rows(self._real, max(len(self._real) // 2, _MIN_NEGATIVES))
            ),
            truncate_side(kept_real_pairs, "target", langs.target, _MAX_FITTING_PAIRS // 3),
            truncate_side(kept_real_pairs, "source", langs.source, _MAX_FITTING_PAIRS // 3),
        ]
        features = extract_features(Batch(pl.concat(classes), langs, self._state))
        real, *negatives = np.split(features, np.cumsum(list(map(len, classes)))[:-1])
        self._state = replace(
            self._state,
            lexical_classifier=fit_noise_classifier(real, negatives, keep_mask[: len(real)].astype(np.float32)),
        )

    def _fit_similarity_classifier(self, keep_mask: np.ndarray) -> np.ndarray:
        """Return the log-likelihood ratios of misalignment for the embedded pairs, the first of the sample."""
        if not (similarity := self._state.similarity):
            return np.zeros(0, np.float32)
        real = Batch(self._embedded_pairs, self._sample.langs, self._state)
        rows = np.arange(len(real))
        classes = []
        for source_rows, target_rows in [(rows, rows), *draw_unrelated_rows(real, max(len(real), _MIN_NEGATIVES))]:
            similarities = compare_sentences(self._embeddings[0], source_rows, self._embeddings[1], target_rows)
            batch = Batch(_pair_rows(real, source_rows, target_rows), real.langs, self._state)
            classes.append(
                adequacy.join_similarity_features(batch, similarity.scale_features(similarities), np.arange(len(batch)))
            )
        classifier = fit_noise_classifier(classes[0], classes[1:], keep_mask[: len(real)].astype(np.float32))
        self._state = replace(self._state, similarity_classifier=classifier)
        return classifier.mix_log_ratios(classifier.compute_log_ratios(classes[0]), adequacy.UNRELATED)


def _choose_model_count(training: Batch) -> int:
    """Return the most cross-fitted lexicons whose training stays within _LEXICON_BUDGET."""
    cost = int((training.source.words.lengths * training.target.words.lengths).sum())
    return next((count for count in (12, 6, 4) if (count - 1) * cost <= _LEXICON_BUDGET), 3)


def _pair_rows(batch: Batch, source_rows: np.ndarray, target_rows: np.ndarray) -> pl.DataFrame:
    return pl.DataFrame([batch.source.text[source_rows], batch.target.text[target_rows]])
