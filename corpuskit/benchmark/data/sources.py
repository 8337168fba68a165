"""Resolution of a DATA argument to training files and the validation and test sets that come with them."""

import glob
import re
from dataclasses import dataclass
from pathlib import Path

from corpuskit.benchmark.data.hub_datasets import download_hub_dataset
from corpuskit.corpus.schema import RejectedFile
from corpuskit.errors import CorpuskitError
from corpuskit.inputs.bitext import Bitext, find_bitexts
from corpuskit.inputs.discovery import discover_bitext_files
from corpuskit.testsets.downloads import DATASETS, download_dataset
from corpuskit.testsets.loading import TestSet, find_test_files, load_test_sets, select_corpus
from corpuskit.text.language_codes import LanguagePair, get_base_language

_HUB_NAME_PATTERN = re.compile(
    r"(?:hf://datasets/|hf:)?(?P<repo_id>\w[\w.-]*/\w[\w.-]*)(?::(?P<config>[\w.-]+))?", re.ASCII
)


@dataclass(frozen=True)
class DataSource:
    name: str
    training_bitexts: list[Bitext]
    test_sets: list[TestSet]
    rejected_files: list[RejectedFile]

    def list_training_stamps(self) -> list[list[tuple[str, str]]]:
        """Return the name and the content hash of each file of each training bitext, for a cache key."""
        return [[(file.document, file.content_hash) for file in bitext.files] for bitext in self.training_bitexts]


def open_data_source(data: str, langs: LanguagePair, output_directory: Path, cache_directory: Path) -> DataSource:
    """Open a corpus, a directory, file or stem of line-parallel text, a named dataset, or a Hub dataset.

    Files in `output_directory` are never training data. A Hub dataset is stored in `cache_directory`.
    """
    path = Path(data)
    if path.exists():
        if not (directory := select_corpus(path, langs)):
            raise CorpuskitError(f"the dataset {data} has no {langs} corpus")
        name, paths = path.resolve().name, [directory]
    elif paths := sorted(path.parent.glob(f"{glob.escape(path.name)}.*")):
        name = path.name
    elif data in DATASETS:
        if set(map(get_base_language, langs)) != set(DATASETS[data].langs):
            raise CorpuskitError(f"{data} contains {DATASETS[data].langs}, not {langs}")
        name, paths = data, [download_dataset(data, train=True)]
    # A mistyped path below an existing directory is not sent to the Hub.
    elif (match := _HUB_NAME_PATTERN.fullmatch(data)) and not Path(path.parts[0]).exists():
        name = match["repo_id"].partition("/")[2]
        paths = [download_hub_dataset(match["repo_id"], match["config"], langs, cache_directory)]
    else:
        raise CorpuskitError(
            f"{data} does not exist: pass a corpus, a directory of line-parallel files, hf:USER/NAME "
            f"or {', '.join(DATASETS)}"
        )
    return _open_files(name, paths, langs, output_directory)


def _open_files(name: str, paths: list[Path], langs: LanguagePair, output_directory: Path) -> DataSource:
    files = discover_bitext_files(paths, skip=[output_directory])
    is_collection = paths[0].is_dir() or paths[0].suffix.lower() == ".zip"
    test_documents = {file.document for file in find_test_files(paths[0]).bitexts} if is_collection else set()
    training_files = [file for file in files.bitexts if file.document not in test_documents]
    training_bitexts, rejected_training_files = find_bitexts(training_files, langs)
    if not training_bitexts:
        reasons = [f"{file.document}: {file.detail}" for file in rejected_training_files + files.rejected][:2]
        if files.subtitles:
            reasons.insert(0, "build a corpus from subtitles with corpuskit clean first")
        hint = "; ".join(reasons) or f"name the files like train.{langs.source} and train.{langs.target}"
        raise CorpuskitError(f"no {langs} training text in {paths[0]} ({hint})")
    test_files = [file for file in files.bitexts if file.document in test_documents]
    test_bitexts, rejected_test_files = find_bitexts(test_files, langs)
    test_sets = []
    if test_bitexts:
        # The hypotheses of an earlier run are named like test sets, so a directory that contains them is not searched.
        contains_output = output_directory.resolve().is_relative_to(paths[0].resolve())
        locations = [bitext.files[0].path for bitext in test_bitexts] if contains_output else paths
        test_sets = load_test_sets(locations, langs)
    rejected_files = files.rejected + rejected_training_files + rejected_test_files
    return DataSource(name, training_bitexts, test_sets, [file for file in rejected_files if file.reason != "hidden"])
