"""The validation and test sets of a benchmark, and the choice of the set that selects checkpoints."""

import re
import zlib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import chain, count

import polars as pl

from corpuskit.benchmark.data.text_format import TextFormat, uppercase_first_letter
from corpuskit.benchmark.results import SetRole
from corpuskit.errors import CorpuskitError, InvalidFileError
from corpuskit.testsets.loading import TestSet, load_test_sets
from corpuskit.text.detokenization import detokenize_text
from corpuskit.text.language_codes import LanguagePair
lazy from corpuskit.benchmark.data.sources import DataSource

# By convention, tst2012 is the validation set of IWSLT'15, and newstest2013 that of WMT'14.
_VALIDATION_NAME_PATTERN = re.compile(
    r"(?:^|[-_.])(?:tst2012|newstest2013|newsdev|valid|val(?![a-z])|dev(?!test))", re.IGNORECASE
)
_SAMPLED_SET_NAME = "held-out"
_MAX_SAMPLE_PAIRS = 1000
_SAMPLE_FRACTION = 0.05
_SAMPLE_POOL_SIZE = 200_000


@dataclass(frozen=True)
class EvaluationSet:
    name: str
    role: SetRole
    lines: dict[str, list[str]]  # by language, verbatim
    formats: dict[str, TextFormat]  # by language
    documents: list[str] | None
    is_sampled: bool = False  # from the training pairs, because the data has no validation set
    is_decontaminated: bool = True  # whether the pairs that overlap it are removed from training

    def to_test_set(self, langs: LanguagePair) -> TestSet:
        return TestSet(self.name, self.lines[langs.source], self.lines[langs.target], self.documents)

    def detokenize_lines(self, language: str) -> list[str]:
        lines = self.lines[language]
        return detokenize_text(pl.Series(lines), language).to_list() if self.formats[language].tokenised else lines

    def tokenize_lines(self, training_format: TextFormat) -> pl.Series:
        """Return the side in the language of `training_format`, as input for a model trained on that format."""
        text_format = self.formats[training_format.language]
        lines = pl.Series(self.lines[text_format.language], dtype=pl.String)
        tokens = replace(text_format, tones=training_format.tones).to_tokens(lines)
        return uppercase_first_letter(tokens) if text_format.truecased and not training_format.truecased else tokens


def collect_evaluation_sets(
    sources: Sequence[DataSource], evals: Sequence[str], validation: str | None, langs: LanguagePair
) -> list[EvaluationSet]:
    """Return the distinct sets of `evals` and `sources`.

    The first selects checkpoints. It is a test set only if `validation` names one.
    """
    sets: dict[str, TestSet] = {}
    for test_set in load_test_sets(evals, langs):
        _register_set(sets, test_set, test_set.name)
    for source in sources:
        for test_set in source.test_sets:
            _register_set(sets, test_set, f"{source.name}-{test_set.name}" if test_set.name in sets else test_set.name)
    sampled_name = None
    if validation is None:
        validation = next((name for name in sets if _VALIDATION_NAME_PATTERN.search(name)), None)
        if validation is None:
            validation = sampled_name = _register_set(sets, _sample_validation_set(sources[0]), _SAMPLED_SET_NAME)
    elif validation not in sets:
        validation_set = _load_validation_set(validation, list(sets), langs)
        validation = _register_set(sets, validation_set, validation_set.name)
    evaluation_sets = []
    for name in sorted(sets, key=lambda name: name != validation):
        if not all(any(map(str.strip, side)) for side in (sets[name].source, sets[name].target)):
            raise CorpuskitError(f"one side of the set {name} is empty")
        evaluation_set = create_evaluation_set(name, sets[name], langs)
        role: SetRole = "validation" if name == validation else evaluation_set.role
        evaluation_sets.append(replace(evaluation_set, role=role, is_sampled=name == sampled_name))
    return evaluation_sets


def create_evaluation_set(name: str, test_set: TestSet, langs: LanguagePair) -> EvaluationSet:
    """Detect the formats of `test_set`, and derive its role from `name`."""
    lines = dict(zip(langs, (test_set.source, test_set.target), strict=True))
    formats = {language: TextFormat.from_lines(side, language) for language, side in lines.items()}
    role: SetRole = "validation" if _VALIDATION_NAME_PATTERN.search(name) else "test"
    return EvaluationSet(name, role, lines, formats, test_set.documents)


def _register_set(sets: dict[str, TestSet], test_set: TestSet, preferred_name: str) -> str:
    """Add `test_set` to `sets` under a unique name, unless its lines are already there. Return its key."""
    for name, existing in sets.items():
        if (existing.source, existing.target) == (test_set.source, test_set.target):
            return name
    candidates = chain([preferred_name], (f"{preferred_name}-{number}" for number in count(2)))
    name = next(candidate for candidate in candidates if candidate not in sets)
    sets[name] = test_set
    return name


def _load_validation_set(location: str, known_names: list[str], langs: LanguagePair) -> TestSet:
    try:
        validation_set, *other_sets = load_test_sets([location], langs)
    except CorpuskitError as error:
        raise CorpuskitError(f"--validation is none of the sets ({', '.join(known_names)}), and: {error}") from error
    if other_sets:
        raise CorpuskitError(f"--validation {location} contains several sets: pass the stem of one")
    return validation_set


def _sample_validation_set(source: DataSource) -> TestSet:
    """Sample pairs by hash from the start of each training file. Decontamination then removes them from training."""
    pairs: set[tuple[str, str]] = set()
    read_errors = []
    for bitext in source.training_bitexts:
        try:
            batch = next(bitext.read_batches(max(_SAMPLE_POOL_SIZE // len(source.training_bitexts), 1)))
        except InvalidFileError as error:
            read_errors.append(f"{bitext.files[0].document}: {error}")
            continue
        pairs.update(pair for pair in batch.select("source", "target").iter_rows() if all(map(str.strip, pair)))
    if read_errors and not pairs:
        raise CorpuskitError(f"{source.name} has no readable training text: {read_errors[0]}")
    if len(pairs) < 2:
        raise CorpuskitError(f"cannot sample a validation set: {source.name} has {len(pairs)} usable pairs, minimum 2")
    sample_size = max(1, min(_MAX_SAMPLE_PAIRS, int(_SAMPLE_FRACTION * len(pairs))))
    sample = sorted(pairs, key=lambda pair: (zlib.crc32(pair[0].encode("utf-8")), pair))[:sample_size]
    return TestSet(_SAMPLED_SET_NAME, [pair[0] for pair in sample], [pair[1] for pair in sample])
