"""Scoring of translation systems. Each score comes from two files, on which the `sacrebleu` command reproduces it."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path, PurePosixPath
from typing import NamedTuple, Protocol

import polars as pl
from sacrebleu.metrics import CHRF
from sacrebleu.metrics.base import Metric

from corpuskit.benchmark.data.evaluation_sets import EvaluationSet
from corpuskit.benchmark.data.text_format import TextFormat, get_bleu_tokenizer
from corpuskit.benchmark.results import DecodingRecord, MetricScore, SetMetrics, SetScores, write_text_atomically
from corpuskit.text.detokenization import detokenize_text
from corpuskit.text.language_codes import uses_word_spacing
from nmt_baselines.metrics import bootstrap_score, compute_confidence_interval, compute_sentence_means, create_bleu


class Hypotheses(NamedTuple):
    lines: pl.Series  # one per line of the set, in the format of its references
    decoding: DecodingRecord


class TranslationSystem(Protocol):
    """A checkpoint with a decoding config, or the output files of another system."""

    def translate_set(self, evaluation_set: EvaluationSet) -> Hypotheses: ...


def score_system(
    system: TranslationSystem,
    evaluation_sets: Sequence[EvaluationSet],
    language: str,
    output_directory: Path,
    run_path: str,
    sentence_scores: bool,
    variant: str = "",
) -> list[SetScores]:
    """Score translations into `language`. The scored text is written to `output_directory / run_path / variant`."""
    variant_path = str(PurePosixPath(run_path, variant))
    scores: list[SetScores] = []
    for evaluation_set in evaluation_sets:
        lines, decoding = system.translate_set(evaluation_set)
        scores.append(
            {
                "test_set": evaluation_set.name,
                "role": evaluation_set.role,
                "variant": variant,
                "folder": variant_path,
                "lines": len(lines),
                **decoding,
                **_score_hypotheses(lines, evaluation_set, language, output_directory / variant_path, sentence_scores),
            }
        )
    return scores


def _score_hypotheses(
    hypotheses: pl.Series, evaluation_set: EvaluationSet, language: str, directory: Path, sentence_scores: bool
) -> SetMetrics:
    """Write `NAME.hyp` and `NAME.ref` in the references' format, and a `.tok` or `.detok` view of both; score them.

    A truecased set gets only case-insensitive metrics, whose names end in `_uncased`.
    """
    text_format = evaluation_set.formats[language]
    references = pl.Series(evaluation_set.lines[language], dtype=pl.String).str.replace_all(r"[\r\n]", " ")
    views = _build_views(hypotheses, references, text_format)
    for view, sides in views.items():
        for suffix, lines in zip(("hyp", "ref"), sides, strict=True):
            path = directory / f"{evaluation_set.name}{view}.{suffix}"
            write_text_atomically(path, "".join(f"{line}\n" for line in lines))

    lowercase, tokenizer = text_format.truecased, get_bleu_tokenizer(language)
    standard_tokenizer = "13a" if uses_word_spacing(language) else tokenizer
    tokenized_view, detokenized_view = (view if view in views else "" for view in (".tok", ".detok"))
    case_suffix = "_uncased" if lowercase else ""
    metrics: dict[str, tuple[str, Metric]] = {
        f"tokenised_bleu{case_suffix}": (tokenized_view, create_bleu(tokenizer, lowercase)),
        "sacrebleu_uncased": ("", create_bleu(standard_tokenizer, lowercase=True)),
        f"chrf{case_suffix}": ("", CHRF(lowercase=lowercase)),
        f"detokenised_bleu{case_suffix}": (detokenized_view, create_bleu(standard_tokenizer, lowercase)),
    }
    result = SetMetrics(uncased_only=lowercase, metrics={})
    for name, (view, metric) in metrics.items():
        score, resampled_scores = bootstrap_score(metric, *(lines.to_list() for lines in views[view]))
        result["metrics"][name] = MetricScore(
            score=score,
            interval=compute_confidence_interval(resampled_scores),
            signature=str(metric.get_signature()),
            hypotheses=f"{evaluation_set.name}{view}.hyp",
            references=f"{evaluation_set.name}{view}.ref",
        )
    if sentence_scores:
        tokenize_line = create_bleu(tokenizer).tokenizer
        token_lists = (
            [tokenize_line(line.lower() if lowercase else line).split() for line in lines]
            for lines in views[tokenized_view]
        )
        result["sentence_means"] = compute_sentence_means(*token_lists)
    return result


def read_scored_lines(path: Path) -> list[str]:
    """Read a `.hyp` or `.ref` file, in which only LF ends a line."""
    return path.read_bytes().decode("utf-8").split("\n")[:-1]


def _build_views(
    hypotheses: pl.Series, references: pl.Series, text_format: TextFormat
) -> dict[str, tuple[pl.Series, pl.Series]]:
    """Map a file name infix to hypotheses and references: as given, and detokenized or tokenized."""
    views = {"": (hypotheses, references)}
    language = text_format.language
    if text_format.tokenised:
        views[".detok"] = detokenize_text(hypotheses, language), detokenize_text(references, language)
    elif uses_word_spacing(language):
        verbatim_format = replace(text_format, tones=None)  # the spelling of references is never changed
        views[".tok"] = verbatim_format.to_tokens(hypotheses), verbatim_format.to_tokens(references)
    return views
