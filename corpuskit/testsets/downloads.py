"""Named public datasets: their URLs and checksums, and their download into the user's cache."""

import hashlib
import http.client
import io
import logging
import os
import re
import tarfile
import unicodedata
import urllib.request
import zlib
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import platformdirs

from corpuskit.errors import CorpuskitError
from corpuskit.filesystem import replace_atomically
from corpuskit.text.language_codes import LanguagePair
from corpuskit.text.tones import TONE_MARKS

_TIMEOUT_SECONDS = 60
_OPTIONAL_TIMEOUT_SECONDS = 10  # an offline machine waits this long in every command
_MAX_BYTES = 100 << 20  # per archive and per member; the largest real file has 18 MB
_DOWNLOAD_ERRORS = (OSError, EOFError, ValueError, KeyError, zlib.error, tarfile.TarError, http.client.HTTPException)
# A tone mark as a token, and the space before the rest of its syllable. A token that has a tone mark of its own
# starts another syllable.
_SPLIT_TONE_MARK = re.compile(rf" ([{TONE_MARKS}])(?: (?=(?:ch|ng|nh|[acimnoptuy])\b(?! [{TONE_MARKS}])))?")

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class OptionalSet:
    """A test set from another repository than its dataset. A failed download is a warning, not an error."""

    url: str  # of the directory that contains the files
    stem: str  # of the upstream files, whose suffix is the language
    repair_text: Callable[[str], str]


@dataclass(frozen=True)
class DatasetSpec:
    langs: LanguagePair
    url: str  # of the directory that contains the archives
    archives: dict[str, str]  # stem of a pair of files -> name of the archive that contains it
    optional_sets: dict[str, OptionalSet]  # by the stem of the cached files
    sha256: dict[str, str]  # upstream file name -> checksum


def join_tone_marks(text: str) -> str:
    """Return Vietnamese `text` in NFC, after undoing a tokenization that treated combining marks as punctuation."""
    return unicodedata.normalize("NFC", _SPLIT_TONE_MARK.sub(r"\1", text))


DATASETS = {
    # Stanford's tokenized files, from a fixed commit of the copy that is in common use.
    "iwslt15": DatasetSpec(
        LanguagePair("en", "vi"),
        "https://raw.githubusercontent.com/stefan-it/nmt-en-vi/93193ddf269449c98495e3455b2bb261b4851234/data",
        {"tst2012": "dev-2012-en-vi.tgz", "tst2013": "test-2013-en-vi.tgz", "train": "train-en-vi.tgz"},
        {
            # JAIST's tokenized and truecased copy. The official files have no stable public URL.
            "tst2015": OptionalSet(
                "https://raw.githubusercontent.com/nguyenlab/MT-LowRes/9d75c61e450e55c604c706feaf90a6e0aa49a507"
                "/en-vi/in-domain/data",
                "IWSLT15.TED.tst2015.en-vi.truecase",
                join_tone_marks,
            )
        },
        {
            "tst2012.en": "b8fbcd0d4199d41276421d1f7228298df67dd9e2c5c134c2ee8cdf3ec27801e2",
            "tst2012.vi": "01004078b3f36b0c46e81b65fc6851230b3c823405c76d1d82ef3b786b512ff0",
            "tst2013.en": "3860ce60bc5b85d96cc2d3d580cf1bc9d62440e939c1b964676d3607c4e8f1df",
            "tst2013.vi": "29af16842808da2812b8fd4d47fc05d082ba870e60ab7755090ad04b380994cd",
            "train.en": "c26dfeed74b6bf3752f5ca552f2412456f0de153f7c804df8717931fb3a5c78a",
            "train.vi": "707206edf2dc0280273952c7b70544ea8a1363aa69aaeb9d70514b888dc3067d",
            "IWSLT15.TED.tst2015.en-vi.truecase.en": "21de8b467ad1b36c6fc4156925d671a2fb9f2cefee69f1fbffd7535f35a5bc3e",
            "IWSLT15.TED.tst2015.en-vi.truecase.vi": "9de44bd5dd59fcb2151fe7d9643f2d0d364974e012038350fe0cd89125f07bb5",
        },
    )
}


def get_dataset_directory(name: str) -> Path:
    """Return the directory of a dataset in the user's cache, whose location CORPUSKIT_CACHE overrides."""
    return Path(os.environ.get("CORPUSKIT_CACHE") or platformdirs.user_cache_dir("corpuskit")) / name


def download_dataset(name: str, train: bool = False) -> Path:
    """Return the cache directory with the dataset's test sets and, if `train` is set, its training set.

    Only missing or corrupt files are downloaded. The files of an optional set are never replaced, since they may be
    the user's own copy. CORPUSKIT_MIRROR overrides the URL of every file's directory.
    """
    if name not in DATASETS:
        raise CorpuskitError(f"unknown dataset {name!r}. Choose from: {', '.join(DATASETS)}")
    dataset, directory = DATASETS[name], get_dataset_directory(name)
    for stem, archive in dataset.archives.items():
        checksums = {f"{stem}.{language}": dataset.sha256[f"{stem}.{language}"] for language in dataset.langs}
        if (stem == "train" and not train) or all(
            _has_checksum(directory / file, checksums[file]) for file in checksums
        ):
            continue
        try:
            _write_files(directory, _extract_files(_fetch_bytes(dataset.url, archive, _TIMEOUT_SECONDS), checksums))
        except _DOWNLOAD_ERRORS as error:
            raise CorpuskitError(
                f"cannot fetch {archive} for {name} ({error}). Put {' and '.join(checksums)} in {directory}, "
                "pass a directory with your own copies instead, or set CORPUSKIT_MIRROR"
            ) from error
    for stem in dataset.optional_sets:
        if not all((directory / f"{stem}.{language}").is_file() for language in dataset.langs):
            try:
                _write_files(directory, _download_optional_set(dataset, stem))
            except _DOWNLOAD_ERRORS as error:
                logger.warning("cannot fetch %s for %s into %s (%s)", stem, name, directory, error)
    return directory


def _download_optional_set(dataset: DatasetSpec, stem: str) -> dict[str, bytes]:
    """Return the repaired content of each side, by the name of its cached file."""
    optional_set, contents = dataset.optional_sets[stem], {}
    for language in dataset.langs:
        file_name = f"{optional_set.stem}.{language}"
        content = _fetch_bytes(optional_set.url, file_name, _OPTIONAL_TIMEOUT_SECONDS)
        _verify_checksum(file_name, content, dataset.sha256[file_name])
        contents[f"{stem}.{language}"] = optional_set.repair_text(content.decode()).encode()
    return contents


def _fetch_bytes(directory_url: str, file_name: str, timeout_seconds: float) -> bytes:
    url = f"{(os.environ.get('CORPUSKIT_MIRROR') or directory_url).rstrip('/')}/{file_name}"
    with urllib.request.urlopen(url, timeout=timeout_seconds) as response:
        return response.read(_MAX_BYTES)


def _extract_files(archive_bytes: bytes, checksums: dict[str, str]) -> dict[str, bytes]:
    """Return the content of each member of a `.tgz` archive that is a key of `checksums`."""
    contents = {}
    with tarfile.open(fileobj=io.BytesIO(archive_bytes), mode="r:gz") as archive:
        for file_name, digest in checksums.items():
            contents[file_name] = (archive.extractfile(file_name) or io.BytesIO()).read(_MAX_BYTES)
            _verify_checksum(file_name, contents[file_name], digest)
    return contents


def _write_files(directory: Path, contents: dict[str, bytes]) -> None:
    for file_name, content in contents.items():
        with replace_atomically(directory / file_name) as temporary_path:
            temporary_path.write_bytes(content)


def _verify_checksum(file_name: str, content: bytes, digest: str) -> None:
    if hashlib.sha256(content).hexdigest() != digest:
        raise ValueError(f"{file_name} has the wrong checksum")


def _has_checksum(path: Path, digest: str) -> bool:
    return path.is_file() and hashlib.sha256(path.read_bytes()).hexdigest() == digest
