"""Recognition of test and validation sets among the inputs of `clean`, by whole words in their paths."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import chain
from pathlib import PurePath
from typing import NamedTuple

from corpuskit.corpus.shards import TEST, TRAIN, VALIDATION
from corpuskit.testsets.loading import strip_side_words
from corpuskit.text.language_codes import LanguagePair


def _compile_word(pattern: str) -> re.Pattern[str]:
    """Match `pattern` where no letter precedes it and no letter or digit follows it."""
    return re.compile(rf"(?<![^\W\d_])(?:{pattern})(?![^\W_])", re.IGNORECASE)


_YEAR = r"[-_]?(?:19|20)\d\d"
_TRAIN_WORD = _compile_word(r"train(?:ing)?(?:set|data)?\d*")
_DEVTEST_WORD = _compile_word("devtest")
_FLORES_WORD = _compile_word(r"flores[-_]?(?:101|200|plus)")
_CAMEL_CASE_SPLIT_WORD = re.compile(r"(?<=[a-z])(?=Train|Test|Dev|Val)")
# The sets of IWSLT, WMT, MuST-C, Tatoeba and FLORES, which are held out wherever they are.
_KNOWN_NAMES = {
    TEST: _compile_word(
        rf"tst{_YEAR}|tst-(?:common|he)|(?:news(?:discuss)?|nc|wmt|general)[-_]?testb?{_YEAR}|newstest\d\d"
        rf"|newssyscomb{_YEAR}|devtest|tatoeba-test"
    ),
    VALIDATION: _compile_word(rf"dev2010|(?:news(?:discuss)?|nc)[-_]?dev{_YEAR}|flores\d*[-_.]dev|tatoeba-dev"),
}
# These are also ordinary words, so they count only beside a file of another split.
_GENERIC_WORDS = {
    TEST: _compile_word(r"(?:test(?:ing)?|tst|eval|held[-_]?out)(?:set|data)?\d*"),
    VALIDATION: _compile_word(r"(?:dev|val|valid|validation)(?:set|data)?\d*"),
}

# A part of each of the names and words above.
_HELD_OUT_HINT = re.compile("te?st|dev|val|held|syscomb", re.IGNORECASE)
# A capitalized split word that starts a title, as in Val_Kilmer or Test_cricket.
_TITLE = re.compile(r"[A-Z][a-z]+[ _-](?!(?i:set|data|split)\b)[^\W\d_]")


class NamedInput(NamedTuple):
    document: str
    path: PurePath  # ends with the parts of `document`; for a zip member, the archive's path and the member's name


class _PathComponent(NamedTuple):
    name: str  # without suffixes and language codes
    directories: tuple[PurePath, ...]  # its parent on disk, and its parent in the document name


@dataclass
class _Siblings:
    """The split words among the names in one directory."""

    stems: dict[str, set[str]] = field(default_factory=dict)  # by split: the names without their split word
    has_capitalized_train_word: bool = False
    has_flores_layout: bool = False  # `dev` and `devtest`, without `train`

    def add_name(self, name: str) -> None:
        self.has_flores_layout |= bool(_DEVTEST_WORD.search(name))
        for split, pattern in {TRAIN: _TRAIN_WORD, **_GENERIC_WORDS}.items():
            if pattern.search(name):
                self.stems.setdefault(split, set()).add(pattern.sub("", name))
                self.has_capitalized_train_word |= split == TRAIN and name.istitle() and not _TITLE.match(name)
                break

    def confirms_split(self, name: str, split: str) -> bool:
        """Return whether the generic word of `split` in `name` denotes that split."""
        pattern = _GENERIC_WORDS[split]
        stem = pattern.sub("", name)
        if any(stem in stems for other_split, stems in self.stems.items() if other_split != split):
            return True
        if TRAIN not in self.stems and not self.has_flores_layout:
            return False
        # Without a sibling of the same stem, a word inside a phrase (blood_test_results) or a title does not count.
        return any(
            match.end() == len(part)
            or (match.start() == 0 and (self.has_capitalized_train_word or not _TITLE.match(part)))
            for part in name.split(".")
            for match in pattern.finditer(part)
        )


def find_held_out_inputs(inputs: Iterable[NamedInput], langs: LanguagePair) -> dict[str, str]:
    """Map the `document` of each input that is named like a held-out set to `test` or `validation`.

    The file name decides first, then each parent directory up to the one that the user passed.
    """
    inputs = list(inputs)
    # The parts that `_list_components` reads: those of the document name, and one more.
    paths = ("/".join([entry.document, *entry.path.parts[-entry.document.count("/") - 2 :]]) for entry in inputs)
    if not any(map(_HELD_OUT_HINT.search, paths)):
        return {}  # the usual case, which needs no name normalized
    components = {entry.document: list(_list_components(entry, langs)) for entry in inputs}
    siblings: dict[PurePath, _Siblings] = defaultdict(_Siblings)
    for name, directories in dict.fromkeys(chain.from_iterable(components.values())):
        for directory in directories:
            siblings[directory].add_name(name)
    splits = {}
    for document, path_components in components.items():
        is_flores = any(_FLORES_WORD.search(name) for name, _ in path_components)
        for name, directories in path_components:
            sibling_groups = [_Siblings(has_flores_layout=is_flores), *(siblings[path] for path in directories)]
            if split := _classify_name(name, sibling_groups):
                if split != TRAIN:
                    splits[document] = split
                break
    return splits


def find_held_out_directories(inputs: Iterable[NamedInput], langs: LanguagePair) -> dict[str, str]:
    """Like `find_held_out_inputs`, for subtitles and documents, whose names are titles such as The Train.

    Only a directory counts whose whole name is a split word, and which is beside a `train` directory.
    """
    inputs = list(inputs)
    if not any(map(_TRAIN_WORD.fullmatch, {part for entry in inputs for part in entry.path.parts[:-1]})):
        return {}  # the usual case, which needs no name normalized
    components = {entry.document: list(_list_components(entry, langs))[1:] for entry in inputs}
    train_parents = {
        parent
        for name, parents in chain.from_iterable(components.values())
        if _TRAIN_WORD.fullmatch(name)
        for parent in parents
    }
    patterns = {TRAIN: _TRAIN_WORD, **_GENERIC_WORDS}
    splits = {}
    for document, directories in components.items():
        names = (name for name, parents in directories if not train_parents.isdisjoint(parents))
        split = next((split for name in names for split, pattern in patterns.items() if pattern.fullmatch(name)), TRAIN)
        if split != TRAIN:
            splits[document] = split
    return splits


def _list_components(entry: NamedInput, langs: LanguagePair) -> Iterator[_PathComponent]:
    path, document = entry.path, PurePath(entry.document)
    while document.name:
        yield _PathComponent(_normalize_name(document.name, langs), (path.parent, document.parent))
        path, document = path.parent, document.parent
    yield _PathComponent(_normalize_name(path.name, langs), (path.parent,))


def _normalize_name(name: str, langs: LanguagePair) -> str:
    return _CAMEL_CASE_SPLIT_WORD.sub("_", strip_side_words(name, langs))


def _classify_name(name: str, sibling_groups: list[_Siblings]) -> str | None:
    if _TRAIN_WORD.search(name):
        return TRAIN
    for split, pattern in _KNOWN_NAMES.items():
        if pattern.search(name):
            return split
    for split, pattern in _GENERIC_WORDS.items():
        if pattern.search(name) and any(siblings.confirms_split(name, split) for siblings in sibling_groups):
            return split
    return None
