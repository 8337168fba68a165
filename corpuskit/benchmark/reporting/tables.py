"""Result tables, for both the terminal and the HTML report."""

from collections import defaultdict
from dataclasses import dataclass, field
from statistics import fmean, stdev
from typing import NamedTuple

from corpuskit.benchmark.results import BenchmarkResults, MetricScore, RunResult, SetScores, get_metric

_METRIC_TITLES = {
    "tokenised_bleu": "BLEU",
    "detokenised_bleu": "sacreBLEU",
    "sacrebleu": "sacreBLEU lc",
    "chrf": "chrF",
}


@dataclass(frozen=True)
class Table:
    title: str
    rows: list[dict[str, str]]  # all with the same keys
    label_column_count: int  # the leading, left-aligned columns; the others are numeric
    notes: list[str] = field(default_factory=list)


class ScoreGroup(NamedTuple):
    """The scores behind one table row: one model, direction, corpus, variant and set."""

    labels: dict[str, str]  # by column title
    first_run: RunResult
    seed_scores: list[SetScores]


def build_result_tables(results: BenchmarkResults) -> list[Table]:
    tables = [_build_score_table(results), _build_sentence_mean_table(results), _build_comparison_table(results)]
    return [table for table in tables if table.rows]


def format_table(table: Table) -> str:
    """Render `table` as plain text. Rows are never wrapped or truncated to the terminal width."""
    rows = [list(table.rows[0]), *(list(row.values()) for row in table.rows)]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    rows.insert(1, ["-" * width for width in widths])
    lines = (
        "  ".join(
            cell.ljust(widths[index]) if index < table.label_column_count else cell.rjust(widths[index])
            for index, cell in enumerate(row)
        )
        for row in rows
    )
    return "\n".join(["", table.title, "", *lines, "", *table.notes])


def group_scores(results: BenchmarkResults) -> list[ScoreGroup]:
    """Group the scores that differ only by seed. Corpus and variant labels appear only if there are several."""
    members_by_key = defaultdict(list)
    for run in results["runs"]:
        for scores in run["scores"]:
            key = run["model"], run["direction"], run["corpus"], scores["variant"], scores["test_set"]
            members_by_key[key].append((run, scores))
    has_several_corpora = len({run["corpus"] for run in results["runs"] if run["training"]}) > 1
    has_variants = any(variant for _, _, _, variant, _ in members_by_key)
    groups = []
    for members in members_by_key.values():
        run, scores = members[0]
        labels = {"Corpus": run["corpus"]} if has_several_corpora else {}
        labels |= {"Model" if run["training"] else "System": run["model"], "Direction": run["direction"]}
        if has_variants:
            labels |= {
                "Weights": str(scores["weights"]),
                "Beam": str(scores["beam"]),
                "Penalty": str(scores["length_penalty"]),
            }
        tags = ["validation"] * (scores["role"] == "validation") + ["uncased"] * scores["uncased_only"]
        labels["Set"] = scores["test_set"] + (f" ({', '.join(tags)})" if tags else "")
        groups.append(ScoreGroup(labels, run, [scores for _, scores in members]))
    return groups


def _build_score_table(results: BenchmarkResults) -> Table:
    summaries = {(summary["corpus"], *summary["languages"]): summary for summary in results["data"]}
    rows, signatures = [], set()
    for labels, run, seed_scores in group_scores(results):
        row = dict(labels)
        for name, title in _METRIC_TITLES.items():
            metric_scores = [get_metric(scores, name) for scores in seed_scores]
            row[title] = _format_score(metric_scores)
            signatures.add(f"{title}: {metric_scores[0]['signature']}")
        if run["training"]:
            summary = summaries[run["corpus"], *sorted(run["direction"].split("-"))]
            overlap_count = summary["overlap_removed"][seed_scores[0]["test_set"]]
            row |= {"Overlap": f"{overlap_count:,}", "Parameters": f"{run['parameters']:,}"}
        rows.append(row)
    return Table("Scores", rows, _find_column_index(rows, "BLEU"), _list_score_notes(results) + sorted(signatures))


def _list_score_notes(results: BenchmarkResults) -> list[str]:
    seed_count = len({run["seed"] for run in results["runs"]})
    notes = [
        "BLEU is tokenized and cased; sacreBLEU is detokenized and cased; sacreBLEU lc is Phan-Vu et al.'s metric.",
        f"Means of {seed_count} seeds ± their standard deviation; results.json has each seed's confidence interval."
        if seed_count > 1
        else "± is half the width of the 95% bootstrap interval.",
    ]
    if results["data"]:
        notes.append("Overlap counts the pairs removed from training.")
    uncased_sets = {scores["test_set"] for run in results["runs"] for scores in run["scores"] if scores["uncased_only"]}
    if uncased_sets:
        notes.append("A set marked uncased has truecased references, so all of its scores ignore case.")
    if "tst2015" in uncased_sets:
        notes.append("This tst2015 is a truecased copy, not the official file.")
    if results["changes"]:
        notes.append(f"Overridden settings: {', '.join(results['changes'])}.")
    return notes + [f"{summary['corpus']}: {note}" for summary in results["data"] for note in summary["notes"]]


def _format_score(seed_scores: list[MetricScore]) -> str:
    """Return the mean ± standard deviation of several seeds, or one score ± half of its confidence interval."""
    if len(seed_scores) > 1:
        values = [score["score"] for score in seed_scores]
        return f"{fmean(values):.2f} ± {stdev(values):.2f}"
    low, high = seed_scores[0]["interval"]
    return f"{seed_scores[0]['score']:.2f} ± {(high - low) / 2:.2f}"


def _build_sentence_mean_table(results: BenchmarkResults) -> Table:
    rows = [
        group.labels | format_sentence_means(means)
        for group in group_scores(results)
        if (means := average_sentence_means(group))
    ]
    note = (
        "Means of sentence scores, from 0 to 1. Each BLEU-n uses one n-gram order alone; ROUGE is precision/recall/F1."
    )
    return Table("Wu and Xing's scores", rows, _find_column_index(rows, "BLEU-1"), [note])


def average_sentence_means(group: ScoreGroup) -> dict[str, float]:
    """Return the means over seeds. The result is empty without `--sentence-scores`."""
    names = group.seed_scores[0].get("sentence_means", {})
    return {name: fmean(scores["sentence_means"][name] for scores in group.seed_scores) for name in names}


def format_sentence_means(means: dict[str, float]) -> dict[str, str]:
    cells = {f"BLEU-{order}": f"{means[f'BLEU-{order}']:.2f}" for order in range(1, 5)}
    for variant in "12L":
        cells[f"ROUGE-{variant}"] = "/".join(f"{means[f'ROUGE-{variant}-{measure}']:.2f}" for measure in "PRF")
    return cells


def _build_comparison_table(results: BenchmarkResults) -> Table:
    compares_corpora = bool(results["data"])
    rows = [
        ({"Model": comparison["model"]} if compares_corpora else {})
        | {
            "Direction": comparison["direction"],
            "Set": comparison["test_set"],
            "Corpora" if compares_corpora else "Systems": " → ".join(comparison["corpora"]),
            "Verdict": comparison["verdict"],
            "BLEU": f"{fmean(comparison['first']):.2f} → {fmean(comparison['second']):.2f}",
            "Gain": f"{comparison['gain']:+.2f}",
            "95% interval": "{:+.2f} to {:+.2f}".format(*comparison["interval"]),
            "p": f"{comparison['p_value']:.3f}",
        }
        for comparison in results["comparisons"]
    ]
    if compares_corpora:
        title = "Comparison of corpora"
        note = "Equal steps and one vocabulary. The interval and p come from a paired bootstrap of the mean over seeds."
    else:
        title = "Comparison of systems"
        note = "The interval and the two-sided p come from a paired bootstrap over sentences. A verdict needs p < 0.05."
    return Table(title, rows, _find_column_index(rows, "BLEU"), [note])


def _find_column_index(rows: list[dict[str, str]], title: str) -> int:
    return list(rows[0]).index(title) if rows else 0
