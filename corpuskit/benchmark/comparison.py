"""Significance tests between models that were trained on different corpora, and between external systems."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Literal

from corpuskit.benchmark.data.text_format import get_bleu_tokenizer
from corpuskit.benchmark.results import CorpusComparison, RunResult, SetRole, SetScores, get_metric
from corpuskit.benchmark.scoring import read_scored_lines
from nmt_baselines.metrics import create_bleu
from nmt_baselines.significance import MIN_SEEDS, SIGNIFICANCE_LEVEL, SignificanceResult, compare_systems

# The scores of one set in one direction: by the name of a corpus or system, with an entry per seed.
_ComparedScores = dict[str, list[tuple[RunResult, SetScores]]]


def compare_corpora(runs: Sequence[RunResult], output_directory: Path) -> list[CorpusComparison]:
    """For each model, direction and test set, compare the tokenized BLEU of each corpus with that of the first.

    Only the first variant is compared, and a validation set only if there is no test set.
    """
    groups: dict[tuple[str, str, str], _ComparedScores] = defaultdict(lambda: defaultdict(list))
    for run in runs:
        main_scores = [scores for scores in run["scores"] if not scores["variant"]]
        for scores in [scores for scores in main_scores if scores["role"] == "test"] or main_scores:
            groups[run["model"], run["direction"], scores["test_set"]][run["corpus"]].append((run, scores))
    return [each for group in groups.values() for each in _compare_group(group, output_directory, _check_corpora)]


def compare_external_systems(runs: Sequence[RunResult], output_directory: Path) -> list[CorpusComparison]:
    """For each set, compare the tokenized BLEU of each system with that of the first that translated the set."""
    groups: dict[str, _ComparedScores] = defaultdict(dict)
    for run in runs:
        for scores in run["scores"]:
            groups[scores["test_set"]][run["corpus"]] = [(run, scores)]
    return [each for group in groups.values() for each in _compare_group(group, output_directory, _check_bootstrap)]


def _compare_group(
    group: _ComparedScores, output_directory: Path, check_result: Callable[[SignificanceResult, SetRole], str | None]
) -> Iterator[CorpusComparison]:
    """`check_result` returns the reason why a result is inconclusive, or None."""

    def read_lines(name: str, side: Literal["hypotheses", "references"]) -> list[list[str]]:
        return [
            read_scored_lines(output_directory / scores["folder"] / get_metric(scores, "tokenised_bleu")[side])
            for _, scores in group[name]
        ]

    baseline, *candidates = group
    for candidate in candidates:
        run, scores = group[candidate][0]
        bleu = create_bleu(get_bleu_tokenizer(run["direction"].partition("-")[2]), lowercase=scores["uncased_only"])
        references = read_lines(baseline, "references")[0]
        result = compare_systems(
            read_lines(baseline, "hypotheses"), read_lines(candidate, "hypotheses"), references, bleu
        )
        reason = check_result(result, scores["role"])
        better = None if reason else candidate if result.bleu_delta > 0 else baseline
        yield CorpusComparison(
            model=run["model"],
            direction=run["direction"],
            test_set=scores["test_set"],
            corpora=[baseline, candidate],
            first=result.baseline_scores,
            second=result.candidate_scores,
            gain=result.bleu_delta,
            interval=result.interval,
            p_value=result.p_value,
            beyond_seeds=result.t_test_significant,
            better=better,
            verdict=reason or f"{better} is better",
        )


def _check_corpora(result: SignificanceResult, role: SetRole) -> str | None:
    if role != "test":  # the validation set selected the checkpoints, so its scores are biased
        return "significance not tested on a validation set: add a test set with --eval"
    if result.t_test_significant is None:
        return f"significance not tested: --seeds is {len(result.baseline_scores)}, minimum {MIN_SEEDS}"
    if result.is_significant:
        return None
    failed_test = "paired bootstrap over sentences" if result.t_test_significant else "t-test over seeds"
    return f"not significant ({failed_test})"


def _check_bootstrap(result: SignificanceResult, _role: SetRole) -> str | None:
    return None if result.p_value < SIGNIFICANCE_LEVEL else "not significant"
