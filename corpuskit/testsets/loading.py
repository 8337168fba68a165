"""Finding and reading the test sets that `--eval` names."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import count
from pathlib import Path

import polars as pl

from corpuskit.corpus.read import is_dataset, open_corpora
from corpuskit.errors import CorpuskitError, InvalidFileError
from corpuskit.inputs.bitext import Bitext, find_bitexts
from corpuskit.inputs.columns import SIDE_NAMES, resolve_language_name
from corpuskit.inputs.discovery import DiscoveredFiles, discover_bitext_files
from corpuskit.inputs.formats import strip_bitext_suffixes
from corpuskit.inputs.readers.base import ReadOptions
from corpuskit.testsets.downloads import DATASETS, download_dataset, get_dataset_directory
from corpuskit.text.language_codes import LanguagePair, get_base_language

_TEST_WORD = re.compile(r"(?<![^\W_])(?:tst|test|newstest|newsdev|dev|valid|e?val(?![a-z]))", re.IGNORECASE)
_TRAIN_WORD = re.compile(r"(?<![^\W_])train", re.IGNORECASE)
_FIRST_SHARD_SUFFIX = re.compile(r"-0{5}(?:-of-0{4}1)?$")
# Any other rejection of a file that is named like a test set is an error, since the set would silently go unchecked.
_IGNORED_REASONS = frozenset({"not_bitext", "not_text", "hidden", "duplicate_file"})


@dataclass(frozen=True)
class TestSet:
    """The lines are as in the files: tokenization and escapes are preserved."""

    __test__ = False  # pytest would collect the class because of its name

    name: str  # unique among the sets loaded together, and valid as a file name
    source: list[str]
    target: list[str]
    documents: list[str] | None = None  # each line's talk or article, if the format records it
    langs: LanguagePair | None = None  # set if it was read from files


def load_test_sets(names: Sequence[str | Path], *language_pairs: LanguagePair) -> list[TestSet]:
    """Each of `names` is a directory or zip of test sets, the stem or a file of one set, or a key of DATASETS.

    It must have a set in at least one of `language_pairs`.
    """
    loaded: dict[str, TestSet] = {}
    for name in names:
        for test_set in _load_named_sets(name, language_pairs):
            if not any((other.source, other.target) == (test_set.source, test_set.target) for other in loaded.values()):
                candidates = (test_set.name if number == 1 else f"{test_set.name}-{number}" for number in count(1))
                unique_name = next(candidate for candidate in candidates if candidate not in loaded)
                loaded[unique_name] = replace(test_set, name=unique_name)
    return list(loaded.values())


def load_optional_sets(names: Sequence[str | Path], langs: LanguagePair) -> list[TestSet]:
    """Return the cached optional sets of the named datasets among `names`. Nothing is downloaded."""
    stems = [get_dataset_directory(name) / set_name for name, set_name in _list_optional_sets(names)]
    return load_test_sets([stem for stem in stems if _list_stem_files(stem, langs)], langs)


def describe_unchecked_sets(names: Sequence[str | Path], test_sets: Sequence[TestSet]) -> list[str]:
    """Return a note for each optional set of a named dataset that is not in `test_sets`."""
    return [
        f"{set_name} of {name} could not be downloaded and was not checked: add it with --eval, "
        "or put its two files beside the others in the cache."
        for name, set_name in _list_optional_sets(names)
        if not any(set_name in test_set.name for test_set in test_sets)
    ]


def _list_optional_sets(names: Sequence[str | Path]) -> list[tuple[str, str]]:
    """Return (dataset name, set name) for the keys of DATASETS among `names`."""
    dataset_names = dict.fromkeys(str(name) for name in names if _is_dataset_name(name))
    return [(name, set_name) for name in dataset_names for set_name in DATASETS[name].optional_sets]


def _is_dataset_name(name: str | Path) -> bool:
    return str(name) in DATASETS and not Path(name).exists()


def _load_named_sets(name: str | Path, language_pairs: Sequence[LanguagePair]) -> Iterator[TestSet]:
    path, (source, target), requested = Path(name), language_pairs[0], " or ".join(map(str, language_pairs))
    if _is_dataset_name(name):
        dataset_langs = DATASETS[str(name)].langs
        language_pairs = [langs for langs in language_pairs if set(map(get_base_language, langs)) == set(dataset_langs)]
        if not language_pairs:
            raise CorpuskitError(f"{name} has test sets for {dataset_langs}, not for {requested}")
        path = download_dataset(str(name))
    if path.is_dir() or (path.suffix.lower() == ".zip" and path.exists()):
        files = {
            langs: find_test_files(directory) for langs in language_pairs if (directory := select_corpus(path, langs))
        }
        hint = f"no files in it are named like tst2013.{source} and tst2013.{target} (or test, dev, valid)"
    else:
        files = {langs: discover_bitext_files(_list_stem_files(path, langs)) for langs in language_pairs}
        hint = f"expected a directory, a stem such as data/tst2013, or a dataset name ({', '.join(DATASETS)})"
    if not (bitexts := _find_test_bitexts(files, path)):
        raise CorpuskitError(f"no {requested} test set at {name}: {hint}")
    read_files = set()
    errors: dict[str, InvalidFileError] = {}
    for bitext in bitexts:
        try:
            yield read_test_set(bitext)
            read_files.add(bitext.files[0].document)
        except InvalidFileError as error:
            if error.reason not in ("other_language", "not_bitext"):
                raise CorpuskitError(f"test set {bitext.files[0].document} at {name}: {error}") from error
            errors.setdefault(bitext.files[0].document, error)
    for document, first_error in errors.items():
        if document not in read_files:  # a table needs the columns of only one language pair
            raise CorpuskitError(f"test set {document} at {name}: {first_error}") from first_error


def select_corpus(path: Path, langs: LanguagePair) -> Path | None:
    """If `path` is a dataset of several language pairs, return its corpus for `langs`, if any. Otherwise `path`."""
    if not is_dataset(path):
        return path
    base_languages = set(map(get_base_language, langs))
    corpora = [corpus for corpus in open_corpora(path) if set(map(get_base_language, corpus.langs)) == base_languages]
    corpora.sort(key=lambda corpus: (set(corpus.langs) != set(langs), corpus.langs != langs))
    return corpora[0].directory if corpora else None


def find_test_files(directory: Path) -> DiscoveredFiles:
    """Return the files below `directory` whose name, or else whose subdirectory, marks them as a test set."""

    def is_test_file(document: str) -> bool:
        parents, _, name = document.removeprefix(f"{directory.name}/").rpartition("/")
        deciding_part = name if _TEST_WORD.search(name) or _TRAIN_WORD.search(name) else parents
        return bool(_TEST_WORD.search(deciding_part)) and not _TRAIN_WORD.search(deciding_part)

    discovered = discover_bitext_files([directory])
    bitext_files = [file for file in discovered.bitexts if is_test_file(file.document)]
    return DiscoveredFiles([], bitext_files, [file for file in discovered.rejected if is_test_file(file.document)])


def is_unpaired_file(path: Path, langs: LanguagePair) -> bool:
    """Whether `path` is a file of plain lines: neither a table nor an archive, and without the other side's file."""
    if not path.is_file() or path.suffix.lower() == ".zip":
        return False
    bitexts, rejected = find_bitexts(discover_bitext_files(_list_stem_files(path, langs)).bitexts, langs)
    return not bitexts and any(file.reason in ("no_partner", "not_bitext") for file in rejected)


def _list_stem_files(stem: Path, langs: LanguagePair) -> list[Path]:
    try:
        files = [path for path in stem.parent.iterdir() if path.is_file()]
    except OSError:
        return []
    expected_name = strip_side_words(stem.name, langs)
    exact_matches = [path for path in files if strip_side_words(path.name, langs) == expected_name]
    return exact_matches or [path for path in files if derive_set_name(path.name, langs) == expected_name]


def _find_test_bitexts(files: Mapping[LanguagePair, DiscoveredFiles], path: Path) -> list[Bitext]:
    bitexts, rejected = [], []
    for langs, discovered in files.items():
        pair_bitexts, pair_rejected = find_bitexts(discovered.bitexts, langs)
        bitexts += pair_bitexts
        rejected += discovered.rejected + pair_rejected
    used_documents = {file.document for bitext in bitexts for file in bitext.files}
    for file in rejected:
        if file.reason not in _IGNORED_REASONS and file.document not in used_documents:
            raise CorpuskitError(f"test set {file.document} at {path}: {file.detail}")
    return bitexts


def read_test_set(bitext: Bitext) -> TestSet:
    frames = list(bitext.reader(bitext.files, bitext.langs, ReadOptions(bitext.columns)))
    if not sum(map(len, frames)):
        raise InvalidFileError("contains no sentence pairs", "empty")
    lines = pl.concat(frames, how="diagonal_relaxed")
    source, target = (lines[side].fill_null("").to_list() for side in ("source", "target"))
    document = bitext.files[0].document
    documents = None
    if "document" in lines and not lines["document"].has_nulls():
        documents = lines["document"].cast(pl.String).str.strip_prefix(f"{document}/").to_list()
    return TestSet(derive_set_name(document, bitext.langs), source, target, documents, bitext.langs)


def derive_set_name(document: str, langs: LanguagePair) -> str:
    """Return `tst2013` for IWSLT15.TED.tst2013.en-vi.en.xml, and `dev` for dev/en.txt."""
    names = (strip_side_words(part, langs) for part in reversed(document.split("/")))
    name = _FIRST_SHARD_SUFFIX.sub("", next(filter(None, names), "test"))
    return next((part for part in name.split(".") if _TEST_WORD.match(part)), name)


def strip_side_words(name: str, langs: LanguagePair) -> str:
    """Remove format suffixes, and the words that name a language or a side, from the file name `name`."""
    side_words = {*SIDE_NAMES[0], *SIDE_NAMES[1], *re.split("[-_]", str(langs).lower())}

    def is_side_word(word: str) -> bool:
        return word in side_words or get_base_language(resolve_language_name(word, langs) or "") in side_words

    words = re.findall(r"([._-]*)([^._-]+)", strip_bitext_suffixes(name))
    return "".join(separator + word for separator, word in words if not is_side_word(word.lower())).lstrip("._-")
