"""Score sentence segmentation on NTREX-128: join the lines of each article, split the text, and compare boundaries.

NTREX has `document-ids.txt` and `news.LANGUAGE.xz`. The rules were developed on the articles with an even index,
and the others are scored.

Usage: python benchmarks/segmentation.py NTREX
"""

import argparse
import lzma
from itertools import accumulate, groupby
from pathlib import Path

import sentencex
from nltk.tokenize.punkt import PunktSentenceTokenizer

from corpuskit.documents.segmentation import segment_documents


def split_with_punkt(texts: list[str], language: str) -> list[list[str]]:
    return list(map(PunktSentenceTokenizer("\n\n".join(texts)).tokenize, texts))


def split_with_sentencex(texts: list[str], language: str) -> list[list[str]]:
    return [sentencex.segment(language, text) for text in texts]


def split_with_corpuskit(texts: list[str], language: str) -> list[list[str]]:
    return [frame["text"].to_list() for frame in segment_documents([[text] for text in texts], language)]


def list_boundaries(articles: list[list[str]]) -> set[tuple[int, int]]:
    """Return (article index, offset) for each inner boundary. Offsets ignore whitespace."""
    return {
        (index, offset)
        for index, sentences in enumerate(articles)
        for offset in accumulate(len("".join(sentence.split())) for sentence in sentences[:-1])
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("ntrex", type=Path)
    directory = parser.parse_args().ntrex
    document_ids = (directory / "document-ids.txt").read_text().splitlines()
    print("| Language | Punkt | sentencex | corpuskit |\n|---|---|---|---|")
    for path in sorted(directory.glob("news.*.xz")):
        language = path.name.split(".")[1]
        lines = lzma.decompress(path.read_bytes()).decode().split("\n")
        groups = groupby(range(len(document_ids)), document_ids.__getitem__)
        articles = [[lines[index].strip() for index in indexes] for _, indexes in groups][1::2]
        texts = [("" if language in ("ja", "zh") else " ").join(article) for article in articles]
        expected, scores = list_boundaries(articles), []
        for split_texts in (split_with_punkt, split_with_sentencex, split_with_corpuskit):
            actual = list_boundaries(split_texts(texts, language))
            scores.append(f"{2 * len(actual & expected) / (len(actual) + len(expected)):.3f}")
        print(f"| {language} | {' | '.join(scores)} |")


if __name__ == "__main__":
    main()
