"""Write the list of English words that corpuskit ships, from WordNet 3.0 through nltk.

apt-get install wordnet-base
python scripts/build_wordnet_list.py /usr/share/wordnet
"""

import argparse
import gzip
import shutil
import tempfile
import warnings
from pathlib import Path

import nltk
from nltk.corpus.reader.wordnet import WordNetCorpusReader

from corpuskit.language.wordnet import WORD_LIST_PATH

LEXICOGRAPHER_FILE_COUNT = 45


class PlainWordNet(WordNetCorpusReader):
    def map_wn(self, version: str = "wordnet") -> None:
        """Skip nltk's sense-number mapping, which downloads WordNet and is not needed for a lemma list."""


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("directory", type=Path, help="contains index.noun and the other database files")
    with tempfile.TemporaryDirectory() as temporary_directory:
        directory = Path(shutil.copytree(parser.parse_args().directory, Path(temporary_directory, "wordnet")))
        # Debian omits the table of lexicographer files. nltk needs one, but lemmas do not depend on its names.
        (directory / "lexnames").write_text("".join(f"{n:02}\tfile{n}\t0\n" for n in range(LEXICOGRAPHER_FILE_COUNT)))
        nltk.data.path.append(temporary_directory)
        with warnings.catch_warnings(action="ignore"):  # about the missing multilingual data
            lemmas = set(PlainWordNet(str(directory), None).all_lemma_names())
    words = sorted(lemma for lemma in lemmas if lemma.isalpha())
    WORD_LIST_PATH.write_bytes(gzip.compress("\n".join(words).encode(), mtime=0))
    print(f"{len(words):,} single words of {len(lemmas):,} lemmas")


if __name__ == "__main__":
    main()
