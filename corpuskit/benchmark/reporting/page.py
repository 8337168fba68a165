"""The benchmark report: one self-contained HTML file without scripts."""

from collections.abc import Sequence
from dataclasses import dataclass
from importlib.resources import files
from pathlib import Path

from jinja2 import Environment, StrictUndefined

from corpuskit.benchmark.data.evaluation_sets import EvaluationSet
from corpuskit.benchmark.reporting.charts import Chart, build_learning_charts
from corpuskit.benchmark.reporting.published import build_published_tables
from corpuskit.benchmark.reporting.tables import Table, build_result_tables
from corpuskit.benchmark.results import BenchmarkResults, RunResult, write_text_atomically
from corpuskit.benchmark.scoring import read_scored_lines

_SAMPLE_COUNT = 5


@dataclass(frozen=True)
class _DirectionSection:
    direction: str
    run_names: list[str]
    charts: list[Chart]
    sample_set_name: str
    samples: dict[int, dict[str, str]]  # by 1-based line number, then row title


def write_report_page(path: Path, results: BenchmarkResults, sets_by_direction: dict[str, list[EvaluationSet]]) -> None:
    """Write the report to `path`, which must be in the benchmark's output directory."""
    sections = []
    for direction in dict.fromkeys(run["direction"] for run in results["runs"]):
        runs = [run for run in results["runs"] if run["direction"] == direction]
        scored_names = {scores["test_set"] for run in runs for scores in run["scores"]}
        evaluation_sets = [each for each in sets_by_direction[direction] if each.name in scored_names]
        sample_set = next((each for each in evaluation_sets if each.role == "test"), evaluation_sets[0])
        trainings = [run["training"] for run in runs if run["training"]]
        charts = build_learning_charts(trainings, evaluation_sets[0].name) if trainings else []
        sample_runs = [run for run in runs if any(scores["test_set"] == sample_set.name for scores in run["scores"])]
        samples = _read_samples(sample_runs, sample_set, path.parent)
        sections.append(_DirectionSection(direction, [run["folder"] for run in runs], charts, sample_set.name, samples))
    tables = [
        *build_result_tables(results),
        _build_speed_table(results),
        _build_data_table(results),
        *build_published_tables(results),
    ]
    environment = Environment(autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True)
    template = environment.from_string(files(__package__).joinpath("page.html").read_text(encoding="utf-8"))
    page = template.render(
        title="Benchmark" if results["data"] else "Evaluation",
        tables=[table for table in tables if table.rows],
        sections=sections,
        version=results["corpuskit"],
    )
    write_text_atomically(path, page)


def _build_speed_table(results: BenchmarkResults) -> Table:
    rows = []
    for run in results["runs"]:
        if not (training := run["training"]):
            continue
        main_scores = [scores for scores in run["scores"] if not scores["variant"]]
        decoding_seconds = max(sum(scores["decoding_seconds"] or 0 for scores in main_scores), 1e-9)
        rows.append(
            {
                "Run": run["folder"],
                "Hardware": training["hardware"],
                "Steps": f"{training['steps']:,}",
                "Epochs": f"{training['epochs']:.2f}",
                "Minutes": f"{training['seconds'] / 60:.1f}",
                "Target tokens/s": f"{training['target_tokens_per_second']:,.0f}",
                "Lines decoded/s": f"{sum(scores['lines'] for scores in main_scores) / decoding_seconds:,.1f}",
                "Long pairs dropped": f"{training['long_pairs_dropped']:,}",
            }
        )
    return Table("Speed", rows, 2, ["Target tokens/s counts unpadded target subwords, and excludes validation time."])


def _build_data_table(results: BenchmarkResults) -> Table:
    rows = [
        {
            "Corpus": summary["corpus"],
            "Languages": ", ".join(summary["languages"]),
            "Validation set": summary["validation"],
            "Pairs read": f"{summary['pairs_read']:,}",
            "Overlap removed": f"{sum(summary['overlap_removed'].values()):,}",
            "Empty or overlong": f"{summary['empty_or_overlong']:,}",
            "Pairs kept": f"{summary['pairs']:,}",
        }
        for summary in results["data"]
    ]
    return Table("Data", rows, 3)


def _read_samples(
    runs: Sequence[RunResult], evaluation_set: EvaluationSet, output_directory: Path
) -> dict[int, dict[str, str]]:
    """Return evenly spaced lines, detokenized: the source, the reference and each hypothesis of the first seed."""
    source, target = runs[0]["direction"].split("-")
    view = ".detok" if evaluation_set.formats[target].tokenised else ""

    def read_lines(run: RunResult, suffix: str) -> list[str]:
        return read_scored_lines(output_directory / run["folder"] / f"{evaluation_set.name}{view}.{suffix}")

    columns = {"Source": evaluation_set.detokenize_lines(source)} if any(evaluation_set.lines[source]) else {}
    columns["Reference"] = read_lines(runs[0], "ref")
    columns |= {run["folder"]: read_lines(run, "hyp") for run in runs if run["seed"] == runs[0]["seed"]}
    line_count = len(evaluation_set.lines[source])
    indexes = sorted({(2 * sample + 1) * line_count // (2 * _SAMPLE_COUNT) for sample in range(_SAMPLE_COUNT)})
    return {index + 1: {title: lines[index] for title, lines in columns.items()} for index in indexes}
