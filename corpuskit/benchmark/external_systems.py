"""Scoring of translations that other systems produced. Nothing here imports PyTorch."""

import json
import logging
import re
import tempfile
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from importlib.metadata import version
from itertools import chain, count
from pathlib import Path

import polars as pl

from corpuskit.benchmark.comparison import compare_external_systems
from corpuskit.benchmark.data.evaluation_sets import EvaluationSet, create_evaluation_set
from corpuskit.benchmark.data.text_format import TextFormat
from corpuskit.benchmark.hypothesis_files import (
    SystemOutput,
    is_source_side,
    read_named_system,
    read_systems,
    read_text_lines,
)
from corpuskit.benchmark.reporting.page import write_report_page
from corpuskit.benchmark.results import (
    REPORT_FILE,
    RESULTS_FILE,
    BenchmarkResults,
    DecodingRecord,
    RunResult,
    lock_results_directory,
    write_results,
)
from corpuskit.benchmark.scoring import Hypotheses, score_system
from corpuskit.errors import CorpuskitError
from corpuskit.testsets.loading import TestSet, derive_set_name, is_unpaired_file, load_test_sets
from corpuskit.text.detokenization import detokenize_text, is_tokenized
from corpuskit.text.language_codes import LanguagePair
from corpuskit.text.tones import normalize_tone_placement

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class ExternalSystem:
    """A `TranslationSystem` whose translations already exist."""

    name: str
    outputs: Mapping[str, SystemOutput]  # by set name
    langs: LanguagePair

    def translate_set(self, evaluation_set: EvaluationSet) -> Hypotheses:
        output = self.outputs[evaluation_set.name]
        text = pl.Series(output.lines, dtype=pl.String).str.replace_all(r"[\r\n]", " ")
        for problem in _list_problems(text, evaluation_set, self.langs):
            logger.warning("%s on %s: %s", self.name, evaluation_set.name, problem)
        text, changes = _convert_to_reference_format(text, evaluation_set, self.langs.target)
        if changes:
            logger.info("%s on %s: %s like the references", self.name, evaluation_set.name, " and ".join(changes))
        decoding = DecodingRecord(
            weights=None,
            beam=None,
            length_penalty=None,
            lines_translated_in_pieces=None,
            lines_at_length_limit=None,
            decoding_seconds=None,
        )
        return Hypotheses(text, decoding)


def evaluate_systems(
    hypotheses: Sequence[Path] | Mapping[str, str | Path | Iterable[str]],
    evals: Sequence[str],
    langs: LanguagePair,
    output_directory: Path | None,
    sentence_scores: bool,
) -> BenchmarkResults:
    """Read and validate all input, then score it. Without `output_directory`, no file is kept."""
    evaluation_sets = _load_evaluation_sets(evals, langs)
    line_counts = {each.name: len(each.lines[langs.target]) for each in evaluation_sets}
    if isinstance(hypotheses, Mapping):
        outputs = {name: read_named_system(name, value, line_counts, langs) for name, value in hypotheses.items()}
    else:
        outputs = read_systems(hypotheses, line_counts, langs)
    systems: dict[str, ExternalSystem] = {}  # by the first component of `folder`
    for name, system_outputs in outputs.items():
        system = ExternalSystem(name, {output.set_name: output for output in system_outputs}, langs)
        systems[_choose_directory_name(name, systems)] = system
    if output_directory is None:
        with tempfile.TemporaryDirectory() as directory:
            return _score_systems(systems, evaluation_sets, Path(directory), sentence_scores)
    _validate_output_directory(output_directory, systems)
    with lock_results_directory(output_directory):
        results = _score_systems(systems, evaluation_sets, output_directory, sentence_scores)
        write_results(output_directory, results)
        write_report_page(output_directory / REPORT_FILE, results, {str(langs): evaluation_sets})
        return results


def _load_evaluation_sets(evals: Sequence[str], langs: LanguagePair) -> list[EvaluationSet]:
    """Load sets as `benchmark` does. A file without a partner is a set of references, whose source lines are empty."""
    reference_paths = [
        path for path in map(Path, evals) if is_unpaired_file(path, langs) and not is_source_side(path, langs)
    ]
    test_sets = load_test_sets([name for name in evals if Path(name) not in reference_paths], langs)
    for path in dict.fromkeys(reference_paths):
        if (name := derive_set_name(path.name, langs)) in {test_set.name for test_set in test_sets}:
            raise CorpuskitError(f"--eval has two sets named {name}: rename {path}")
        references = read_text_lines(path, langs)
        test_sets.append(TestSet(name, [""] * len(references), references))
    return [create_evaluation_set(each.name, _strip_final_blank_pairs(each, langs), langs) for each in test_sets]


def _strip_final_blank_pairs(test_set: TestSet, langs: LanguagePair) -> TestSet:
    """Remove the blank lines that editors leave at the end of both files, which a system does not translate."""
    if not any(map(str.strip, test_set.target)):
        raise CorpuskitError(f"the {langs.target} side of the set {test_set.name} is empty")
    end = len(test_set.target)
    while not (test_set.source[end - 1] + test_set.target[end - 1]).strip():
        end -= 1
    return TestSet(test_set.name, test_set.source[:end], test_set.target[:end])


def _choose_directory_name(system_name: str, used_names: Iterable[str]) -> str:
    """Return a file name that differs from `used_names`, also on a case-insensitive file system."""
    name = re.sub(r"[^\w.-]+", "_", system_name)[-60:].strip(".") or "system"
    reserved_names = {RESULTS_FILE, REPORT_FILE, *map(str.lower, used_names)}
    candidates = chain([name], (f"{name}-{number}" for number in count(2)))
    return next(candidate for candidate in candidates if candidate.lower() not in reserved_names)


def _validate_output_directory(output_directory: Path, systems: Mapping[str, ExternalSystem]) -> None:
    """Raise CorpuskitError if scoring would overwrite an input, or results that `evaluate` did not write."""
    if output_directory.exists() and not output_directory.is_dir():
        raise CorpuskitError(f"{output_directory} is a file: --output must be a directory")
    destinations = {(output_directory / name / str(system.langs)).resolve() for name, system in systems.items()}
    for output in (output for system in systems.values() for output in system.outputs.values()):
        if output.path and output.path.resolve().parent in destinations:
            raise CorpuskitError(f"{output.path} could be overwritten: pass another --output than {output_directory}")
    if (results_path := output_directory / RESULTS_FILE).exists():
        with suppress(ValueError, LookupError, TypeError):
            if json.loads(results_path.read_bytes())["runs"][0]["training"] is None:
                return
        raise CorpuskitError(f"{results_path} was not written by corpuskit evaluate: pass another --output")


def _score_systems(
    systems: Mapping[str, ExternalSystem], evaluation_sets: list[EvaluationSet], directory: Path, sentence_scores: bool
) -> BenchmarkResults:
    runs = []
    for directory_name, system in systems.items():
        run_path = f"{directory_name}/{system.langs}"
        translated_sets = [each for each in evaluation_sets if each.name in system.outputs]
        scores = score_system(system, translated_sets, system.langs.target, directory, run_path, sentence_scores)
        runs.append(
            RunResult(
                corpus=system.name,
                model=system.name,
                direction=str(system.langs),
                seed=1,
                folder=run_path,
                parameters=None,
                scores=scores,
                recipe=None,
                budget=None,
                training=None,
            )
        )
    comparisons = compare_external_systems(runs, directory)
    return BenchmarkResults(corpuskit=version("corpuskit-mt"), changes=[], data=[], runs=runs, comparisons=comparisons)


def _convert_to_reference_format(
    text: pl.Series, evaluation_set: EvaluationSet, language: str
) -> tuple[pl.Series, list[str]]:
    """Return the converted hypotheses, and a description of each change. A copy of the references is unchanged."""
    references = pl.Series(evaluation_set.lines[language], dtype=pl.String)
    reference_format, own_format = evaluation_set.formats[language], TextFormat.from_lines(text.to_list(), language)
    changes = []
    normalized = text
    for form in ("NFD", "NFC"):  # NFC is last, so it applies where a reference is valid in both forms
        normalized = text.str.normalize(form).zip_with(references.str.normalize(form) == references, normalized)
    if (normalized != text).any():
        changes.append("Unicode-normalized")
    text = normalized
    if reference_format.tones and own_format.tones not in (None, reference_format.tones):
        text = normalize_tone_placement(text, reference_format.tones)
        changes.append("tone marks placed")
    if own_format.tokenised and not reference_format.tokenised:
        text = detokenize_text(text, language)
        changes.append("detokenized")
    elif (own_format.tokenised, own_format.escaped) != (reference_format.tokenised, reference_format.escaped):
        text = replace(reference_format, tones=None).from_tokens(replace(own_format, tones=None).to_tokens(text))
        changes.append("escaped" if own_format.tokenised else "tokenized")
    return text, changes


def _list_problems(text: pl.Series, evaluation_set: EvaluationSet, langs: LanguagePair) -> list[str]:
    """Describe the signs that `text` is not what the user meant to score, or that its scores are too low."""
    references, text = pl.Series(evaluation_set.lines[langs.target], dtype=pl.String), text.str.strip_chars()
    problems = []
    if empty_count := int(((text == "") & (references.str.strip_chars() != "")).sum()):
        problems.append(f"{empty_count:,} of {len(text):,} lines are empty")
    sources = pl.Series(evaluation_set.lines[langs.source], dtype=pl.String).str.strip_chars()
    if 2 * (copy_count := int(((text == sources) & (text != "")).sum())) > len(text):
        problems.append(f"{copy_count:,} of {len(text):,} lines equal their source: is --langs {langs} the direction?")
    if 2 * (text.str.contains("\t") & ~references.str.contains("\t")).sum() > len(text):
        problems.append("most lines contain a tab, and all their columns are scored as text")
    if escape_count := int(text.str.contains("\x1b[", literal=True).sum()):
        problems.append(f"{escape_count:,} of {len(text):,} lines contain terminal escape sequences")
    reference_format = evaluation_set.formats[langs.target]
    if not is_tokenized(text) and reference_format.has_custom_tokenization(references.to_list()):
        problems.append("the references are not in Moses's tokenization, which lowers BLEU: compare sacreBLEU")
    return problems
