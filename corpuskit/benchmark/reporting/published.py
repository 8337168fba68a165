"""Tables that compare the benchmark's scores with published ones."""

import csv
from dataclasses import replace
from importlib.resources import files
from statistics import fmean

from corpuskit.benchmark.reporting.tables import (
    ScoreGroup,
    Table,
    average_sentence_means,
    format_sentence_means,
    group_scores,
)
from corpuskit.benchmark.results import BenchmarkResults, RunResult, get_metric
lazy from nmt_baselines.presets import PRESETS  # imports PyTorch, which `evaluate` does not need

_IWSLT_SETS = ("tst2012", "tst2013", "tst2015")
# English to Vietnamese on tst2013, trained only on IWSLT'15.
_IWSLT_PUBLISHED_BLEU = {
    "Luong and Manning 2015, LSTM with attention": 23.3,
    "tensorflow/nmt, BiLSTM with attention, beam 10": 26.1,
    "stefan-it/nmt-en-vi, Transformer base (t2t-bleu)": 28.54,
    "Nguyen and Salazar 2019, Transformer": 32.8,
}
_WU_XING_METRICS = [
    *(f"BLEU-{order}" for order in range(1, 5)),
    *(f"ROUGE-{variant}-{measure}" for variant in "12L" for measure in "PRF"),
]
_WU_XING_SCORES = {
    "Mini-Former": (0.42, 0.22, 0.14, 0.09, 0.59, 0.44, 0.49, 0.28, 0.23, 0.25, 0.57, 0.42, 0.46),
    "Transformer": (0.39, 0.20, 0.12, 0.07, 0.61, 0.40, 0.47, 0.30, 0.20, 0.23, 0.58, 0.38, 0.45),
}

# The paper's tables of results, by architecture or by preset.
_PHAN_VU_TITLES = {
    "rnn": "Table 4: RNN",
    "convs2s": "Table 6: ConvS2S",
    "transformer": "Table 8: Transformer",
    "Combined": "Table 11: the combined model",
}
_PHAN_VU_NOTES = [
    "Case-insensitive sacreBLEU. The paper trained on 886,224 unpublished pairs. It does not state its RNN's beam.",
    "Its largest models score up to 17 more on tst2012 and tst2013 than on tst2015. That suggests, without "
    "proving, that its corpus contained the test talks, so these figures are not targets.",
]

_RowKey = tuple[str, str, int]  # system, direction, beam size


def build_published_tables(results: BenchmarkResults) -> list[Table]:
    tables = [_build_iwslt_table(results), *build_phan_vu_tables(results), build_wu_xing_table(results)]
    return [table for table in tables if table.rows]


def _format_system_name(group: ScoreGroup) -> str:
    labels = (label for title, label in group.labels.items() if title not in ("Direction", "Set", "Beam"))
    return ("Ours: " if group.first_run["training"] else "") + ", ".join(labels)


def _compute_mean_score(group: ScoreGroup, metric_name: str) -> float:
    return fmean(get_metric(scores, metric_name)["score"] for scores in group.seed_scores)


def _build_iwslt_table(results: BenchmarkResults) -> Table:
    bleu_by_system = {}
    for group in group_scores(results):
        scores = group.seed_scores[0]
        if (group.first_run["direction"], scores["test_set"], scores["variant"]) == ("en-vi", "tst2013", ""):
            bleu_by_system[_format_system_name(group)] = _compute_mean_score(group, "tokenised_bleu")
    if bleu_by_system:
        bleu_by_system |= _IWSLT_PUBLISHED_BLEU
    rows = [{"System": system, "BLEU": f"{bleu:.2f}"} for system, bleu in bleu_by_system.items()]
    note = "Tokenized, cased BLEU. The published systems trained only on IWSLT'15's 133K pairs."
    return Table("English to Vietnamese on tst2013", rows, 1, [note])


def build_phan_vu_tables(results: BenchmarkResults) -> list[Table]:
    """Return the paper's tables that have a trained system. Each of ours is followed by the comparable rows."""
    csv_lines = files(__package__).joinpath("phan_vu.csv").read_text(encoding="utf-8").splitlines()
    paper_scores = {(row["preset"], row["direction"], int(row["beam"])): row for row in csv.DictReader(csv_lines)}
    scores_by_title: dict[str, dict[_RowKey, dict[str, str]]] = {title: {} for title in _PHAN_VU_TITLES.values()}
    notes = list(_PHAN_VU_NOTES)
    for group in group_scores(results):
        run, scores = group.first_run, group.seed_scores[0]
        title = _PHAN_VU_TITLES.get(run["model"]) or _PHAN_VU_TITLES.get(_get_architecture(run))
        beam = scores["beam"]
        if not (title and beam) or run["direction"] not in ("en-vi", "vi-en") or scores["test_set"] not in _IWSLT_SETS:
            continue
        scores_by_key = scores_by_title[title]
        our_scores = scores_by_key.setdefault((_format_system_name(group), run["direction"], beam), {})
        our_scores[scores["test_set"]] = f"{_compute_mean_score(group, 'sacrebleu'):.2f}"
        for key in _list_comparable_rows(run, beam):
            if key in paper_scores:
                scores_by_key[f"Paper: {key[0]}", *key[1:]] = paper_scores[key]
        if scores["test_set"] == "tst2015" and scores["uncased_only"]:
            notes[len(_PHAN_VU_NOTES) :] = ["Our tst2015 is a truecased copy, not the official file."]
    tables = [
        Table(f"Phan-Vu et al. 2019, {title}", [_format_phan_vu_row(*item) for item in scores_by_key.items()], 2)
        for title, scores_by_key in scores_by_title.items()
        if scores_by_key
    ]
    return tables[:-1] + [replace(table, notes=notes) for table in tables[-1:]]


def _format_phan_vu_row(key: _RowKey, scores_by_set: dict[str, str]) -> dict[str, str]:
    labels = dict(zip(("System", "Direction", "Beam"), map(str, key), strict=True))
    return labels | {set_name: scores_by_set.get(set_name, "") for set_name in _IWSLT_SETS}


def _get_architecture(run: RunResult) -> str:
    """Return an empty string for a system that `evaluate` scored."""
    return run["recipe"]["architecture"] if run["recipe"] else ""


def _list_comparable_rows(run: RunResult, beam: int) -> list[_RowKey]:
    """Return a preset's own row at `beam`, or for an automatic config, the rows of its architecture's presets."""
    if run["model"] in PRESETS:
        return [(run["model"], run["direction"], beam)]
    return [
        (name, run["direction"], preset.decoding.beam)
        for name, preset in PRESETS.items()
        if preset.architecture == _get_architecture(run)
    ]


def build_wu_xing_table(results: BenchmarkResults) -> Table:
    """Return the paper's rows if a run has their model or metrics, after our rows on English-German test sets."""
    rows = []
    for group in group_scores(results):
        run, means = group.first_run, average_sentence_means(group)
        if means and run["direction"] in ("en-de", "de-en") and group.seed_scores[0]["role"] == "test":
            labels = (label for title, label in group.labels.items() if title in ("Direction", "Set"))
            name = f"{_format_system_name(group)} ({', '.join(labels)})"
            parameters = f"{run['parameters']:,}" if run["parameters"] else ""
            rows.append({"System": name, "Parameters": parameters} | format_sentence_means(means))
    if any(_get_architecture(run) == "miniformer" or "sentence_means" in run["scores"][0] for run in results["runs"]):
        rows += [
            {"System": f"Paper: {name}", "Parameters": ""}
            | format_sentence_means(dict(zip(_WU_XING_METRICS, scores, strict=True)))
            for name, scores in _WU_XING_SCORES.items()
        ]
    notes = [
        "The paper: English-German, on the authors' own split of WMT14. --sentence-scores computes the same metrics.",
        "It gives no parameter counts, and states that Mini-Former has 40% of the size of its Transformer.",
    ]
    return Table("Wu and Xing, Table 1", rows, 1, notes)
